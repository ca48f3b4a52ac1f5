"""What the canvas shows and where, with no drawing."""
