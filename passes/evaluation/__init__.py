"""Scores a model on a test set, in software or in RTL."""
