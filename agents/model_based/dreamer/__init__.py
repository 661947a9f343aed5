"""A compact DreamerV3 (Hafner, Pasukonis, Ba and Lillicrap, 2023)."""
