"""From hardware layers to a board: the shell, the driver, their proof, and the bitfile."""
