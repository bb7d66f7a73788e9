"""The posterior layer: Density + Prior -> Metric -> Chain -> Draws. It knows no model.

A model supplies a likelihood (`_density`), a prior (`_prior`) and names (`_blocks`).
`_builder` finds the mode (`_mode`), takes the curvature there as a `_metric`, and
chooses the proposals. `_mixin` runs the chains, and `_draws` summarises them.
"""
