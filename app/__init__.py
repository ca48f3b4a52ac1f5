"""Wiring: the command line, the Python interface, the main window and background tasks."""
