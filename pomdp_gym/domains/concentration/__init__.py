"""POPGym's game of pairs."""
