"""Widgets that show state and send commands."""
