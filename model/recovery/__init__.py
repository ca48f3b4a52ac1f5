"""Journals: the unsaved state of each open model, kept on disk for after a crash."""
