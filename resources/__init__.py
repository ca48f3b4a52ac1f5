"""Data: themes and examples."""
