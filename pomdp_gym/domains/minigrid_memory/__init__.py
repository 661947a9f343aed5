"""Minigrid's Memory task."""
