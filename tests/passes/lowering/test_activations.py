"""Activations, sums of unlike branches and ranked scores, on every input that they can get."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

import stitchboard
from stitchboard.model.ir.datatypes import parse_datatype
from stitchboard.passes.lowering.multipliers import whole_sum
from support.builders import ints
from support.quantised_networks import Net, software
from support.transforms import op_types

erf = np.vectorize(math.erf)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gated(n, x, gate):
    return n.op("Mul", x, gate)


# Each as nodes, and in numpy.
FUNCTIONS = {
    "silu": (lambda n, x: gated(n, x, n.op("Sigmoid", x)), lambda x: x * sigmoid(x)),
    "hardswish": (lambda n, x: n.op("HardSwish", x), lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    "gelu": (lambda n, x: n.op("Gelu", x), lambda x: x * (1 + erf(x / 2**0.5)) / 2),
    "mish": (lambda n, x: n.op("Mish", x), lambda x: x * np.tanh(np.log1p(np.exp(x)))),
    "elu": (lambda n, x: n.op("Elu", x), lambda x: np.where(x < 0, np.expm1(x), x)),
    "prelu of both signs": (
        lambda n, x: n.op("PRelu", x, [0.25, -0.5, 0]),
        lambda x: np.where(x < 0, x * [0.25, -0.5, 0], x),
    ),
    "falling": (lambda n, x: n.op("Exp", n.op("Neg", x)), lambda x: np.exp(-x)),
    "wave": (lambda n, x: n.op("Sin", x), np.sin),
    "root": (lambda n, x: n.op("Sqrt", n.op("Abs", x)), lambda x: np.sqrt(abs(x))),
    "narrow spike": (
        lambda n, x: n.op("Relu", n.op("Sub", 1, n.op("Abs", n.op("Mul", n.op("Sub", x, 5), 256)))),
        lambda x: np.maximum(1 - abs(x - 5) * 256, 0),
    ),
    "jump": (
        lambda n, x: n.op("Where", n.op("Greater", x, 1), n.op("Neg", x), x),
        lambda x: np.where(x > 1, -x, x),
    ),
    "quantised gate": (
        lambda n, x: gated(n, x, n.quant(n.op("Sigmoid", x), 1 / 64, 6, signed=0)),
        lambda x: x * np.rint(sigmoid(x) * 64).clip(0, 63) / 64,
    ),
}


def lowered(net, *outputs):
    document = stitchboard.open(net.finish(*outputs))
    document.apply("lower", verify=False)
    return document


def single(values):
    return np.float32(values).astype(np.float64)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("bits, step", [(4, 0.2), (8, 0.031)])
def test_an_activation_gives_the_right_level_for_every_sum(name, bits, step):
    build, function = FUNCTIONS[name]
    gains, biases = single([0.0021, -0.0013, 0.0034]), single([0.3, -0.21, 0.07])
    sums = np.arange(-(2**12), 2**12)[:, None].repeat(3, 1)
    net = Net(opset=20)
    x = net.op("Add", net.op("Mul", net.input(len(sums), 3, datatype="INT13"), gains), biases)
    net.quant(build(net, x), step, bits)
    document, top = lowered(net), 2 ** (bits - 1)
    (found,) = document.run({"x0": np.float32(sums)}).values()
    expected = np.rint(function(sums * gains + biases) / single(step)).clip(-top, top - 1)
    assert (np.rint(found / step) == expected).all()
    assert set(software(document.to_onnx())) <= {"Reshape", "Mul"}


@pytest.mark.parametrize("signed, layers", [(0, []), (1, ["ElementwiseAbsDiff", "ElementwiseAdd"])])
def test_only_a_level_below_zero_costs_silu_a_table(signed, layers):
    net = Net()
    x = net.op("MatMul", net.input(1, 6, datatype="INT4"), net.quant(net.normal(6, 6), 0.03))
    net.quant(gated(net, x, net.op("Sigmoid", x)), 0.2, signed=signed)
    made = lowered(net).to_onnx()
    assert op_types(made) == ["MVAU", *layers, "Mul"]


def test_a_dip_that_barely_reaches_a_level_is_found():
    step = 0.278464542 * 2 * (1 - 1e-6)  # SiLU's least value is just beyond half a step
    net = Net()
    x = net.input(1, 3)
    net.quant(gated(net, x, net.op("Sigmoid", x)), step)
    (found,) = lowered(net).run({"x0": np.float32([[-1.29, -1.27846, -1.27]])}).values()
    assert np.rint(found / step).tolist() == [[0, -1, 0]]


@pytest.mark.parametrize("datatype", ["INT6", "INT20"])
@pytest.mark.parametrize("rounding, function", [("ROUND", np.rint), ("FLOOR", np.floor)])
def test_ties_on_a_falling_side_go_as_the_quantiser_sends_them(datatype, rounding, function):
    net, given = Net(), np.arange(-32.0, 32)[None]
    x = net.op("Add", net.op("Mul", net.input(1, 64, datatype=datatype), 0.25), 0.5)
    net.quant(net.op("Abs", x), 0.5, 5, signed=0, rounding=rounding)
    (found,) = lowered(net).run({"x0": np.float32(given)}).values()
    assert (found == function(abs(given / 2 + 1)) / 2).all()


@pytest.mark.parametrize(
    "op_type, options",
    [("Softmax", {}), ("Hardmax", {}), ("Transpose", {}), ("LpNormalization", {})],
)
def test_an_op_that_mixes_values_is_not_taken_for_an_activation(op_type, options):
    net = Net()
    net.quant(net.op(op_type, net.input(4, 4), **options), 0.1)
    assert op_type in op_types(lowered(net).to_onnx())


@pytest.mark.parametrize(
    "types, scales",
    [
        (("UINT4", "INT4"), (0.1758, 0.1516)),
        (("INT8", "UINT8"), (0.03634, -0.02617)),
        (("UINT4", "INT12"), (0.1758, 0.00317)),
        (("INT3", "INT6"), (0.09, 0.0)),
        (("INT3", "INT6"), (0.0913, 1e-12)),
        (("INT4", "INT4"), (0.09, 0.0731)),  # with the second at 0, every other sum is a tie
        (("INT3", "UINT3", "INT4"), (0.1758, 0.1516, 0.2031)),
    ],
)
def test_branches_with_unrelated_scales_keep_every_level(types, scales):
    ranges = [parse_datatype(name) for name in types]
    points = np.array(list(product(*(range(t.minimum, t.maximum + 1) for t in ranges))))
    net, total = Net(), None
    for datatype, scale in zip(types, scales, strict=True):
        term = net.op("Mul", net.input(len(points), 1, datatype=datatype), scale)
        total = net.op("Add", total, term) if total else term
    net.quant(total, 0.18, 6)
    document = lowered(net)
    (found,) = document.run(
        {f"x{n}": np.float32(v[:, None]) for n, v in enumerate(points.T)}
    ).values()
    ratios = [Fraction(float(single(scale))) / Fraction(float(single(0.18))) for scale in scales]
    rough = points @ np.array(ratios, float)
    expected = np.rint(rough)
    for at in np.flatnonzero(abs(rough % 1 - 0.5) < 1e-6):
        expected[at] = round(sum(int(n) * r for n, r in zip(points[at], ratios, strict=True)))
    assert (np.rint(found.ravel() / 0.18) == expected.clip(-32, 31)).all()
    assert software(document.to_onnx()) == ["Mul"]


@pytest.mark.parametrize(
    "ranges, spread", [(((-128, 127), (0, 255)), 2), (((0, 15), (-2000, 2000)), 100)]
)
def test_whole_multipliers_are_found_and_right_for_any_scales(ranges, spread):
    random = np.random.default_rng(0)
    u, v = np.meshgrid(*(np.arange(low, high + 1) for low, high in ranges))
    for _ in range(100):
        scales = random.uniform(0.3, 1.7, 2) * random.choice([-1, 1], 2) / [1, spread]
        thresholds = (np.arange(255) - 100.5) * random.uniform(0.5, 1.5)
        (p, q), restated = whole_sum(scales, ranges, thresholds)
        expected = np.searchsorted(thresholds, scales[0] * u + scales[1] * v, "right")
        assert (np.searchsorted(restated, p * u + q * v, "right") == expected).all()


def test_a_layers_sums_are_added_by_the_layer_that_has_a_datatype_for_each_input():
    net = Net()
    x = net.op("Mul", net.input(1, 6, datatype="UINT4"), 0.17)
    net.quant(net.op("Add", x, net.op("MatMul", x, net.quant(net.normal(6, 6), 0.37))), 0.9)
    assert "StreamingEltwise" in op_types(lowered(net).to_onnx())


def test_scores_with_a_scale_for_each_class_rank_as_in_float32():
    net = Net()
    scales, biases = np.float32(net.positive(10) / 17), np.float32(net.normal(10))
    x = net.op("Add", net.op("Mul", net.input(5000, 10, datatype="INT10"), scales), biases)
    document = lowered(net, net.op("TopK", x, ints(10), outputs=2)[1])
    sums = np.float32(net.random.integers(-512, 512, (5000, 10)))
    (found,) = document.run({"x0": sums}).values()
    assert (found == np.argsort(-(sums * scales + biases), kind="stable")).all()
    assert op_types(document.to_onnx()) == ["ChannelwiseOp", "ChannelwiseOp", "LabelSelect"]
