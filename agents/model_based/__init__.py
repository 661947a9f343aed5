"""What the agents that learn a model share."""
