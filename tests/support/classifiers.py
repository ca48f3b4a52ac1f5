"""Small classifiers whose answers numpy can work out, and a trained one with its test set."""

import numpy as np

from stitchboard.resources import examples
from support.builders import QONNX, model, node

DIGITS, DIGITS_TEST = examples.DIGITS / "digits.onnx", examples.DIGITS / "digits_test.npz"


def weights(features, classes):
    values = np.random.default_rng(features).normal(size=(features, classes))
    return np.float32(values - values.mean(0))


def linear(shape, classes=3, batch=1, unit_quantiser=False):
    """A product with `weights`, behind a quantiser of 0 to 1 if that is asked for."""
    size = int(np.prod(shape))
    first = node("Identity", "x", "q")
    if unit_quantiser:
        first = node("Quant", "x scale zero bits", "q", domain=QONNX, signed=0, narrow=0)
    nodes = [first, node("Flatten", "q", "f"), node("MatMul", "f w", "y")]
    constants = {"w": weights(size, classes)}
    constants |= {"scale": 1 / 255, "zero": 0, "bits": 8} if unit_quantiser else {}
    return model(nodes, {"x": [batch, *shape]}, {"y": [batch, classes]}, constants)


def labelled(samples, classes=3):
    """The labels on which `linear` is right for these samples, but for every fourth."""
    flat = samples.reshape(len(samples), -1)
    labels = (flat @ weights(flat.shape[1], classes)).argmax(1)
    labels[::4] = (labels[::4] + 1) % classes
    return labels
