"""The Tensors panel: the values of weights and activations."""
