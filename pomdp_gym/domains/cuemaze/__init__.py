"""The passive and active T-mazes of Ni et al."""
