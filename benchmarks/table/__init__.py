"""The rows of speed.py. Each has a `measure(report)`, and starts its probes in fresh processes."""
