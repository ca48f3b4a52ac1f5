"""Blocks as PyTorch's users write them. Each must lower to one piece, with qonnx's outputs."""

import numpy as np
import pytest

import stitchboard
from support.builders import ints
from support.quantised_networks import Net, agree, feeds_for, is_one_piece, outputs_of

IDIOMS = {}


def idiom(build):
    IDIOMS[build.__name__] = build


def activated(n, x, scale=0.23):
    return n.quant(n.op("Relu", x), scale, signed=0)


def conv(n, x, outputs=4, size=1):
    _, channels, *sides = n.shape(x)
    kernel = [size] * len(sides)
    weights = n.quant(n.normal(outputs, channels, *kernel) / size, n.positive() / 4)
    return n.op("Conv", x, weights, kernel_shape=kernel, pads=[size // 2] * 2 * len(sides))


def dense(n, x, outputs):
    weights = n.quant(n.normal(outputs, n.shape(x)[-1]) / 2, n.positive(outputs, 1) / 8)
    return n.op("Gemm", x, weights, n.normal(outputs) / 4, transB=1)


def features(n, *sides):
    return activated(n, conv(n, n.quant(n.input(1, 3, *sides), 0.03, 8)))


def doubled(n, x):
    return n.op("Resize", x, np.zeros(0), [1, 1, 2, 2])


@idiom
def squeeze_and_excite_with_linear_layers_and_expand_as(n):
    x = features(n, 4, 5)
    pooled = n.quant(n.op("Flatten", n.op("GlobalAveragePool", x)), 0.051, signed=0)
    gate = n.op("Sigmoid", dense(n, activated(n, dense(n, pooled, 2)), 4))
    gate = n.op("Reshape", n.quant(gate, 0.067, signed=0), ints(1, 4, 1, 1))
    return conv(n, n.quant(n.op("Mul", x, n.op("Expand", gate, ints(1, 4, 4, 5))), 0.11))


@idiom
def gate_that_is_reshaped_before_its_sigmoid(n):
    x = features(n, 7)
    pooled = n.quant(n.op("ReduceMean", x, axes=[2], keepdims=0), 0.051, signed=0)
    gate = n.op("Sigmoid", n.op("Unsqueeze", dense(n, pooled, 4), ints(2)))
    return conv(n, n.op("Mul", x, n.quant(gate, 0.067, signed=0)))


@idiom
def attention_to_places_by_the_largest_channel(n):
    x = features(n, 4, 5)
    gate = n.op("Sigmoid", conv(n, n.op("ReduceMax", x, axes=[1]), 1, 3))
    return conv(n, n.op("Mul", x, n.quant(gate, 0.067, signed=0)))


@idiom
def generator_with_a_batch_norm_after_the_view(n):
    x = n.op("Reshape", dense(n, n.quant(n.input(1, 5), 0.03, 8), 24), ints(1, 4, 2, 3))
    return conv(n, n.quant(doubled(n, n.batch_norm(x, 4)), 0.21), size=3)


@idiom
def generator_that_starts_from_one_pixel(n):
    x = n.op(
        "Reshape", activated(n, dense(n, n.quant(n.input(1, 5), 0.03, 8), 4)), ints(1, 4, 1, 1)
    )
    for options in ({}, {"strides": [2, 2], "pads": [1] * 4}):
        weights = n.quant(n.normal(4, 4, 4, 4) / 3, n.positive(1, 4, 1, 1) / 8)
        x = activated(n, n.batch_norm(n.op("ConvTranspose", x, weights, **options), 4))
    return x


@idiom
def unet_that_quantises_the_input_of_each_convolution(n):
    skip = n.op("Relu", conv(n, features(n, 4, 4)))
    pooled = n.op("MaxPool", skip, kernel_shape=[2, 2], strides=[2, 2])
    inner = doubled(n, n.op("Relu", conv(n, n.quant(pooled, 0.31, signed=0))))
    padded = n.op("Pad", inner, ints(*[0] * 8))
    return conv(n, n.quant(n.op("Concat", skip, padded, axis=1), 0.37, signed=0), size=3)


@idiom
def unet_that_crops_its_skip(n):
    skip = features(n, 8, 8)
    inner = doubled(n, n.op("MaxPool", skip, kernel_shape=[4, 4], strides=[2, 2]))
    for axis in (2, 3):
        skip = n.op("Slice", skip, ints(1), ints(7), ints(axis))
    return conv(n, n.op("Concat", skip, inner, axis=1))


@idiom
def temporal_network_that_keeps_its_last_step(n):
    x = activated(n, conv(n, features(n, 9), size=3))
    x = n.op("Slice", x, ints(0), ints(-2), ints(2))
    return dense(n, n.op("Gather", x, np.array(-1), axis=2), 3)


@idiom
def mean_of_embeddings(n):
    tokens = n.op("Cast", n.input(1, 5, datatype="UINT3"), to=7)
    rows = n.op("Gather", n.quant(n.normal(8, 6), 0.3), tokens)
    return dense(n, n.quant(n.op("ReduceMean", rows, axes=[1], keepdims=0), 0.17), 3)


@idiom
def difference_of_unrelated_scales(n):
    x = features(n, 4, 4)
    one, other = (activated(n, conv(n, x), scale) for scale in (0.23, 0.3171))
    return conv(n, n.quant(n.op("Abs", n.op("Sub", one, other)), 0.27, signed=0))


@idiom
def maximum_before_the_quantiser(n):
    x = n.op("Relu", n.batch_norm(conv(n, features(n, 9)), 4))
    return dense(n, n.quant(n.op("ReduceMax", x, axes=[-1], keepdims=0), 0.27, signed=0), 3)


@idiom
def gated_linear_unit(n):
    values, gates = n.op("Split", conv(n, features(n, 6), 8), axis=1, outputs=2)
    gates = n.quant(n.op("Sigmoid", gates), 0.067, signed=0)
    return conv(n, n.op("Mul", n.quant(values, 0.29), gates))


@idiom
def detector_that_joins_its_levels(n):
    fine = features(n, 4, 4)
    coarse = n.op("MaxPool", fine, kernel_shape=[2, 2], strides=[2, 2])
    levels = [n.op("Reshape", conv(n, x, 6), ints(1, 6, -1)) for x in (fine, coarse)]
    boxes, classes = n.op("Split", n.op("Concat", *levels, axis=2), ints(4, 2), axis=1, outputs=2)
    return n.op("Concat", boxes, n.op("Sigmoid", classes), axis=1)


@pytest.mark.parametrize("name", IDIOMS)
def test_an_idiom_lowers_to_one_piece(name):
    net = Net()
    export = net.finish(IDIOMS[name](net))
    document, feeds = stitchboard.open(export), feeds_for(export)
    notes = document.apply("lower", verify=False)
    (expected,) = (outputs := outputs_of(export, feeds)).values()
    assert len(np.unique(expected)) > 2 and agree(document.run(feeds), outputs)
    assert is_one_piece(document.to_onnx()), notes
