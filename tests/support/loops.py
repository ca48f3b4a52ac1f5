"""A FINNLoop of a product and thresholds, and the same in numpy."""

import numpy as np
from onnx import helper

from support.builders import graph, layer, model

TURNS = 3
_RANDOM = np.random.default_rng(0)
WEIGHTS = _RANDOM.integers(-3, 4, (TURNS, 8, 8)).astype(np.float32)
THRESHOLDS = np.sort(_RANDOM.integers(-12, 12, (TURNS, 8, 3))).astype(np.float32)


def turn_by_turn(values):
    for weights, thresholds in zip(WEIGHTS, THRESHOLDS, strict=True):
        values = ((values @ weights)[..., None] >= thresholds).sum(-1)
    return values


def looped(form="", **changes):
    """The body's tensors have the names of the outer graph's, as in FINN's own files."""
    shared = {"PE": 2, "mlo_max_iter": TURNS}
    product = layer(
        f"MVAU{form}", "x w", "sums", "product", MW=8, MH=8, SIMD=4, noActivation=1, **shared,
        inputDataType="UINT2", weightDataType="INT3", outputDataType="INT16",
    )  # fmt: skip
    steps = layer(
        f"Thresholding{form}", "sums t", "y", "steps", NumChannels=8, numSteps=3, **shared,
        inputDataType="INT16", weightDataType="INT16", outputDataType="UINT2",
    )  # fmt: skip
    types = {"x": "UINT2", "w": "INT3", "t": "INT16"}
    inputs, inner = {"x": [1, 8], "w": [8, 8], "t": [8, 3]}, {"sums": [1, 8]}
    body = graph([product, steps], inputs, {"y": [1, 8]}, None, types, inner)
    own = {"body": body, "iteration": TURNS, "inputDataType": "UINT2", "outputDataType": "UINT2"}
    loop = layer("FINNLoop", "x w t", "y", "loop", **own | changes)
    loop.domain += ".rtl"
    whole = model([loop], {"x": [1, 8]}, {"y": [1, 8]}, {"w": WEIGHTS, "t": THRESHOLDS}, types)
    whole.opset_import.append(helper.make_opsetid(product.domain, 1))
    return whole
