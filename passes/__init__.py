"""What can be computed from a model or done to it."""
