"""The passes, one to a module."""
