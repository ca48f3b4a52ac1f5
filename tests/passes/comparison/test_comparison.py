import numpy as np
import pytest

from stitchboard.model.ir.datatypes import FLOAT32, parse_datatype
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.tensor_slices import Axes, mosaic, natural_axes
from stitchboard.passes.analysis.tensor_statistics import statistics
from stitchboard.passes.comparison.runs import compare_models
from stitchboard.passes.comparison.structure import compare_structure
from stitchboard.passes.comparison.values import Tolerance, is_rescaled
from stitchboard.passes.execution.inputs import random_inputs
from support.builders import branching, dense_pair, model, node, workspace


def analysed(*protos):
    return [workspace(proto).analyse() for proto in protos]


def compared(first, second, tolerance=None):
    one, other = analysed(first, second)
    return compare_models(one, other, random_inputs(one), "B", tolerance or Tolerance(), Progress())


def adders(constants, names):
    """A chain of Adds; `names` is used for both nodes and tensors."""
    tensors = ["x", *names[:-1], "y"]
    nodes = [
        node("Add", f"{tensors[n]} c{n}", tensors[n + 1], name) for n, name in enumerate(names)
    ]
    return model(
        nodes, {"x": [1, 4]}, {"y": None}, {f"c{n}": value for n, value in enumerate(constants)}
    )


def test_structure_is_trusted_over_names():
    assert not compare_structure(*analysed(adders([1, 2, 3], "abc"), adders([1, 2, 3], "cab")))
    longer = compare_structure(*analysed(adders([1, 2, 3], "abc"), adders([1, 9, 2, 3], "abcd")))
    assert [(change.verb, change.label) for change in longer.entries()] == [("added", "b")]


def test_attributes_defaults_and_bodies():
    same = compare_structure(*analysed(dense_pair(), dense_pair({"ram_style": "auto"})))
    other = compare_structure(*analysed(dense_pair(), dense_pair(None, {"PE": 2})))
    assert not same and [change.detail for change in other.entries()] == ["PE: 1 to 2"]
    changed = branching()
    changed.graph.node[1].attribute[0].g.node[0].op_type = "Mul"
    assert [n.name for n in compare_structure(*analysed(branching(), changed)).changed] == [
        "choose"
    ]


def test_the_first_tensor_that_differs_and_tolerances():
    first, second = adders([1, 2, 3], "abc"), adders([1, 2.001, 3], "cab")
    found = compared(first, second)
    assert (found.first, found.gaps["a"].differing, found.gaps["b"].differing) == ("b", 0, 4)
    assert found.gaps["b"].largest == pytest.approx(0.001, rel=1e-2)
    assert compared(first, second, Tolerance(0.01, 0)).first is None


def test_a_difference_that_cancels_out_counts_unless_the_graph_was_rewritten():
    assert compared(adders([1, 2], "ab"), adders([2, 1], "ab")).first == "a"
    assert compared(adders([1, 2, 3], "abc"), adders([4, 2], "ab")).first is None


@pytest.mark.parametrize("shape", [[1, 2, 3, 4], [1, 3, 3, 3]])
def test_a_change_of_layout_is_no_difference(shape):
    plain = [node("Relu", "x", "a"), node("Neg", "a", "y")]
    turned = [node("Transpose", "x", "t", perm=[0, 2, 3, 1]), node("Relu", "t", "r")]
    turned += [node("Transpose", "r", "u", perm=[0, 3, 1, 2]), node("Neg", "u", "y")]
    found = compared(*(model(nodes, {"x": shape}, {"y": None}) for nodes in (plain, turned)))
    assert (found.first, found.gaps["a"].counterpart) == (None, "r")


def stages(offset, limit):
    """Relu of a shifted input, then Min against `limit`. With no offset, the Add is left out."""
    shift = [node("Add", "a k", "s")] if offset else []
    nodes = [node("Abs", "x", "a"), *shift, node("Relu", "s" if offset else "a", "r")]
    nodes += [node("Sub", "r k", "u")] if offset else []
    nodes += [node("Min", f"{'u' if offset else 'r'} limit", "m"), node("Neg", "m", "y")]
    return model(nodes, {"x": [1, 32]}, {"y": None}, {"k": offset, "limit": limit})


def test_a_tensor_that_is_only_shifted_between_stages_is_not_blamed():
    found = compared(stages(0, 0.3), stages(128, 0.6), Tolerance(1e-3, 0))
    assert found.gaps["r"].differing == 32 and found.first == "m"
    assert "merely scaled or shifted: r" in found.doubts[0]
    assert compared(stages(0, 0.3), stages(0, 0.6)).doubts == ()


def test_rescaling_by_tensor_and_by_channel():
    bits = np.random.default_rng(0).integers(0, 2, (1, 3, 4, 4)).astype(np.float32)
    scaled, stuck = bits * np.array([2, -1, 5]).reshape(3, 1, 1), bits.copy()
    stuck[:, 1] = 0
    assert is_rescaled(bits, 2 * bits - 1, ()) and is_rescaled(bits, scaled, tuple("NCHW"))
    assert not is_rescaled(bits, scaled, ()) and not is_rescaled(stuck, bits, tuple("NCHW"))


def test_doubts_about_unlike_inputs_and_the_budget():
    one, other = analysed(adders([1, 2, 3], "abc"), adders([5, 2, 3], "abc"))
    found = compare_models(one, other, random_inputs(one), "B", Tolerance(), Progress(), 1)
    assert found.first == "y" and "memory budget" in found.doubts[0]
    typed = model([node("Neg", "x", "y")], {"x": [1, 4]}, {"y": None}, {}, {"x": "INT4"})
    plain = model([node("Abs", "x", "y")], {"x": [1, 4]}, {"y": None})
    assert "x is FLOAT32 here and INT4 there" in compared(plain, typed).doubts[0]


def test_statistics_by_hand():
    values = np.array([0, 0, 1, 3, np.nan, np.inf], np.float32)
    found = statistics(values, parse_datatype("UINT2"), Progress())
    assert (found.zeros, found.nans, found.infinities, found.mean) == (2, 1, 1, 1)
    assert found.deviation == pytest.approx(1.5**0.5)
    assert found.histogram.counts.tolist() == [2, 1, 0, 1]


@pytest.mark.parametrize(
    ("values", "needed"),
    [([0, 5], "UINT3"), ([-4, 4], "INT4"), ([-1, 1], "BIPOLAR"), ([-1, 0], "TERNARY")],
)
def test_the_bits_that_values_really_need(values, needed):
    assert statistics(np.array(values), FLOAT32, Progress()).needed.name == needed


def test_a_histogram_over_several_blocks_is_numpys():
    values = np.random.default_rng(0).normal(size=2_500_000)
    found = statistics(values, FLOAT32, Progress())
    assert found.histogram.counts.tolist() == np.histogram(values, 64)[0].tolist()


@pytest.mark.parametrize(
    "axes", [natural_axes((2, 4, 5, 7), tuple("NHWC")), Axes(3, None, 0, {1: 2})]
)
def test_each_pixel_of_a_mosaic_knows_its_index(axes):
    values = np.arange(280).reshape(2, 4, 5, 7)
    picture = mosaic(values, axes)
    for place in np.ndindex(picture.pixels.shape):
        index = picture.index_at(*place)
        assert (
            np.isnan(picture.pixels[place])
            if index is None
            else picture.pixels[place] == values[index]
        )
    assert natural_axes((1, 7, 4, 5), tuple("NCHW")) == Axes(2, 3, 1)
