"""What each op means: its attributes, outputs and checks."""
