"""Matches two models, and finds where their structure or values part."""
