"""Models of rankings, their mixtures, the consensus, and checks of their fit."""
