"""FINN's hardware layers, in all dialects."""
