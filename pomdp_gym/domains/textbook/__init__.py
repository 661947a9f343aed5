"""Five small models of the classic literature."""
