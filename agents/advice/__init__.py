"""Advice from a solved policy: histories, priors and recommendations."""
