"""Scoring agents, and the values to score them against."""
