"""Branches that meet again: the depths that they get, and the warning for FINN's layers."""

import numpy as np
import onnx
import pytest

import stitchboard
from stitchboard.model.design_target import BUILTIN_LAYERS, FINN_LAYERS
from stitchboard.model.ir.edits import Assignment, SetAttributes
from stitchboard.model.parts import find_part
from stitchboard.model.support.progress import Progress
from stitchboard.passes.rtl.netlist import build_netlist
from stitchboard.passes.simulation.simulate import simulate
from stitchboard.passes.stitching.preparation import prepare
from stitchboard.passes.stitching.request import StitchRequest
from support import hardware
from support.builders import REFERENCE, attributes, layer, model, needs_reference, node, workspace
from support.hardware import faults
from support.quantised_networks import Net
from support.simulation import needs_verilator, residual


def join_depths(proto):
    """Of the FIFO before each input of each join, as the design is built."""
    netlist = build_netlist(workspace(proto).analyse(), Progress())
    makers = {block.outputs[0]: block for block in netlist.fifos}
    joins = (block for block in netlist.blocks if len(block.inputs) > 1)
    return [[makers[wire].depth for wire in block.inputs] for block in joins]


def pooled_skip(side, channels=4):
    """An image, and its 3x3 maximum: that comes a row and a pixel later."""
    net = Net()
    x = net.input(1, channels, side, side, datatype="UINT4")
    pooled = net.op("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4)
    document = stitchboard.open(net.finish(net.op("Concat", x, pooled, axis=1)))
    document.apply("lower")
    return document


def bare(document):
    return [name for name, code in faults(document) if code == "stream.join"]


def test_a_skip_holds_the_rows_that_it_waits_for_and_not_a_frame():
    ((skip, main),) = join_depths(pooled_skip(224).to_onnx())
    assert main == 2 and 224 + 1 <= skip <= 3 * 224


@pytest.mark.parametrize(("stated", "built"), [(None, 16), (2, 16), (4, 16), (16, 16), (99, 99)])
def test_a_stated_depth_is_raised_only_if_it_is_too_small(stated, built):
    assert join_depths(residual(stated)) == [[2, built]]


def test_a_fifo_node_stays_as_it_is():
    assert join_depths(residual(skip_fifo=4)) == [[2, 4]]


def test_only_a_fifo_outside_the_branches_may_be_spare():
    """The way from 1 lane to 16 needs a converter that widens, in a branch and after the join."""
    net = hardware.Net(1, 16)
    skip = net.fork()
    net.dense(16, SIMD=16).join(skip)  # which ends with thresholds
    netlist = build_netlist(workspace(net.dense(4, SIMD=16).finish()).analyse(), Progress())
    spare = [block.label for block in netlist.fifos if block.module.parameters.get("SPARE")]
    assert spare == ["FIFO after Thresholding_rtl_0"]


def test_a_skip_round_software_holds_a_frame():
    sizes = {"NumChannels": 4, "PE": 1, "inputDataType": "INT4", "numInputVectors": [1, 50]}
    nodes = [
        layer("DuplicateStreams", "x", "out skip", NumOutputStreams=2, **sizes),
        node("Identity", "out", "back"),
        layer("AddStreams", "back skip", "y", **sizes),
    ]
    assert join_depths(model(nodes, {"x": [1, 50, 4]}, {"y": None}, {}, {"x": "INT4"})) == [
        [2, 200]
    ]


@needs_verilator
def test_two_inputs_that_wait_for_each_other_crosswise():
    sizes = {"NumChannels": 64, "PE": 1, "inputDataType": "UINT2"}
    dense = {"MW": 64, "MH": 64, "PE": 1, "SIMD": 1, "weightDataType": "INT2"}
    dense |= {"inputDataType": "UINT2", "outputDataType": "UINT2"}
    nodes = [
        *(layer("DuplicateStreams", n, f"{n}0 {n}1", NumOutputStreams=2, **sizes) for n in "ab"),
        *(layer("MVAU", f"{n}0 w t", f"{n}2", **dense) for n in "ab"),
        layer("AddStreams", "a2 b1", "y", inFIFODepths=[2, 2], **sizes),
        layer("AddStreams", "b2 a1", "z", inFIFODepths=[2, 2], **sizes),
    ]
    constants = {"w": np.eye(64, dtype=np.float32), "t": [[1, 2, 3]] * 64}
    types, inputs = dict.fromkeys("ab", "UINT2"), {name: [1, 64] for name in "ab"}
    proto = model(nodes, inputs, {"y": None, "z": None}, constants, types)
    a, b = np.float32(np.random.default_rng(0).integers(0, 4, (2, 1, 64)))
    result = simulate(workspace(proto).analyse(), {"a": a, "b": b})
    assert result.exact and all(np.array_equal(result.outputs[name], a + b) for name in "yz")


@needs_reference
def test_a_freshly_lowered_concat_waits_for_its_longest_branch():
    """Each of three 5x5 pools of an 8x8 image is two rows and two pixels behind its input."""
    document = stitchboard.open(REFERENCE / "networks" / "concat_deadlock.onnx")
    document.apply("lower")
    assert bare(document) == ["StreamingConcat_0"]
    (depths,) = join_depths(document.to_onnx())
    assert all(18 * pools <= depth <= 64 for pools, depth in zip((3, 2, 1, 0), depths, strict=True))


@pytest.mark.parametrize("shallow", [False, True])
def test_inserted_fifos_are_deep_enough_and_follow_a_refolding(shallow):
    def deepest():
        return max(attributes(item).get("depth", 0) for item in document.to_onnx().graph.node)

    document = stitchboard.open(residual())
    document.apply("set-folding", values="join.PE=4 fork.PE=4")
    document.apply("insert-fifos", shallow=shallow)
    assert deepest() == 4 and bare(document) == []
    document.apply("set-folding", values="join.PE=2 fork.PE=2")
    assert deepest() == 8
    document.apply("auto-fold", target_cycles=1000, lock="dense")
    assert deepest() == 16


def test_a_join_without_fifos_or_depths_is_warned_of():
    (found,) = (d for d in workspace(residual(2)).analyse().diagnostics if d.code == "stream.join")
    assert not found.is_error and found.fix.edit.name == "size-fifos"
    for proto in (residual(16), residual(skip_fifo=2)):
        assert bare(stitchboard.open(proto)) == []


def test_the_warning_follows_a_depth_far_up_a_branch():
    opened = workspace(pooled_skip(6).to_onnx())
    assert "stream.join" in {item.code for item in opened.analyse().diagnostics}
    padding = opened.find_node("FMPadding_0").id
    opened.do(SetAttributes((Assignment(padding, "inFIFODepths", (8,)),)))
    assert "stream.join" not in {item.code for item in opened.analyse().diagnostics}


def test_depths_of_the_wrong_kind_are_only_an_error():
    proto = residual()
    proto.graph.node[-1].attribute.append(onnx.helper.make_attribute("inFIFODepths", "deep"))
    assert ("join", "attribute.kind") in faults(stitchboard.open(proto))


def test_only_a_stitch_of_finns_layers_is_warned(tmp_path):
    def codes(layers):
        request = StitchRequest(tmp_path / "p", find_part("Pynq-Z2"), 10.0, layers=layers)
        prepared = prepare(workspace(residual()).analyse(), request, Progress())
        return {item.code for item in prepared.diagnostics}

    assert "stream.join" in codes(FINN_LAYERS) - codes(BUILTIN_LAYERS)


@needs_verilator
def test_sizing_ends_the_warning_even_where_no_fifo_is_needed():
    sizes = {"NumChannels": 4, "PE": 1, "inputDataType": "INT4"}
    nodes = [
        layer("DuplicateStreams", "x", "a b", NumOutputStreams=2, **sizes),
        layer("AddStreams", "a b", "y", "join", **sizes),
    ]
    document = stitchboard.open(model(nodes, {"x": [1, 4]}, {"y": None}, {}, {"x": "INT4"}))
    assert bare(document) == ["join"]
    document.apply("size-fifos")
    assert bare(document) == []
