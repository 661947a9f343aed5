"""POPGym's MineSweeper."""
