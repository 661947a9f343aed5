"""LatentPlan: learn a latent model from experience, and plan in it."""
