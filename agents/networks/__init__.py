"""Plain torch modules, shared by the sb3 learners, Dreamer and LatentPlan."""
