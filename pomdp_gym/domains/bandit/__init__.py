"""POPGym's multi-armed bandits."""
