"""TensorFlow Lite files: read whole, and written only where a version changes."""
