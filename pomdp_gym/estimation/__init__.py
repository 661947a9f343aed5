"""Fit a POMDP to recorded steps: EM, the choice of its states, and `fit_model`."""
