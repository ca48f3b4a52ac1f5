"""The inspector: typed editors for a node, a tensor or the model."""
