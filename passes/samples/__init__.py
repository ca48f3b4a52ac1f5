"""Test sets as people keep them, brought into the form that a model takes."""
