"""Agents that learn: Stable-Baselines3's, and Dreamer."""
