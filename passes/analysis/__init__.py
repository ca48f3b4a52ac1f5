"""Live analyses. They never modify the model."""
