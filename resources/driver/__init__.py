"""The files that are copied to a board. They import nothing of Stitchboard, and suit Python 3.8."""
