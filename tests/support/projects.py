"""A small network that can be trained again, and what tests ask of its designs."""

from itertools import pairwise

import numpy as np

import stitchboard
from stitchboard.resources.examples import Builder

FOLD = {"clock_ns": 5, "target_fps": 2e6}


def trained(seed, sizes=(24, 16, 8, 4)):
    net = Builder("mlp", [1, sizes[0]])
    net.random = np.random.default_rng(seed)
    net.quant(net.last, 0.125, 4)
    for width, height in pairwise(sizes):
        activations = net.last
        net.node(
            "MatMul", activations, net.quant(net.random.normal(0, 0.25, (width, height)), 0.25, 2)
        )
        if height != sizes[-1]:
            net.activate(height, 0.5, 2)
    net.node("Add", net.last, np.arange(sizes[-1]) / 100)  # so that no two scores are equal
    return net.finish([1, sizes[-1]])


def write_test_set(model, path):
    """Samples whose labels are the model's own answers."""
    inputs = np.random.default_rng(0).uniform(-1, 1, (64, 1, 24)).astype(np.float32)
    (scores,) = stitchboard.open(model).run(inputs).values()
    np.savez(path, inputs=inputs[:, 0], labels=scores.reshape(64, -1).argmax(1))


def metadata(proto):
    return {item.key: item.value for item in proto.metadata_props}


def folding(doc):
    names = ("PE", "SIMD", "inWidth", "outWidth")
    return [(n.name, *map(n.attributes.get, names)) for n in doc.all_nodes()]
