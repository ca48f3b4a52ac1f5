"""Runs a model: a plan made here, carried out in a worker process."""
