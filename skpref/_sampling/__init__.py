"""The posterior layer: Density + Prior -> Metric -> Chain -> Draws. It knows no model.

A model supplies a likelihood (`_density`), and names and a prior (`_posterior`).
`_builder` finds the mode, takes the curvature there as a `_metric`, and chooses the
proposals. `_chain` runs the chains, and `_draws` summarises them.
"""
