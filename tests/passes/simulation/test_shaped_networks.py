"""Networks with splits, gates and upsampled skips simulate exactly, and never deadlock.

STITCHBOARD_BRANCHED_NETWORKS=N tries N of them instead of one.
"""

import os
from functools import partial

import numpy as np
import pytest

import stitchboard
from stitchboard.passes.hardware.streams import Design
from stitchboard.passes.rtl import netlist
from stitchboard.passes.simulation.simulate import SimulationSettings, simulate
from support.builders import workspace
from support.quantised_networks import Net, feeds_for, outputs_of
from support.shaped_networks import ShapedNet, blocks_for
from support.simulation import needs_verilator

BRANCHING = ("split", "gate", "upsample", "pixel shuffle")


def branched(seed):
    net = ShapedNet(seed)
    net.rank, net.is_channels_last = 2, False
    x = net.input(1, 2, 4, net.pick(2, 4), datatype="INT4")
    for name in net.random.permutation(BRANCHING):
        x = blocks_for(net, x).get(name, lambda _, x: x)(net, x)
    return net, net.finish(x)


def random_folding(net, document):
    """For set-folding. A depthwise window follows its reader."""
    stages = Design(workspace(document.to_onnx()).analyse(), as_written=True).layers
    return " ".join(
        f"{stage.label}.{folding.attribute}={net.pick(*folding.divisors[:3])}"
        for stage in stages
        for folding in stage.layer.foldings
        if not (stage.layer.window_out and stage.layer.window_out.is_depthwise)
    )


@needs_verilator
@pytest.mark.parametrize("seed", range(int(os.environ.get("STITCHBOARD_BRANCHED_NETWORKS", 1))))
def test_the_least_safe_depths_suffice_at_any_folding(seed, monkeypatch):
    net, export = branched(seed)
    document, feeds = stitchboard.open(export), feeds_for(export)
    document.apply("lower", verify=False)
    document.apply("set-folding", values=random_folding(net, document))
    monkeypatch.setattr(netlist, "safe_depths", partial(netlist.safe_depths, has_headroom=False))
    for stalls in (0, 60):
        settings = SimulationSettings(stall_percent=stalls)
        result = simulate(workspace(document.to_onnx()).analyse(), feeds, settings)
        assert result.headline == "Exact", result.verdict
    for name, expected in outputs_of(export, feeds).items():
        np.testing.assert_array_equal(result.outputs[name], expected)


def join_depths(net):
    document = stitchboard.open(net.finish())
    document.apply("lower", verify=False)
    design = Design(workspace(document.to_onnx()).analyse(), as_written=True)
    return {end.port: depth for end, depth in netlist.safe_depths(design, False).items()}


def image_of(net, side):
    x = net.input(1, 2, side, side, datatype="UINT4")
    return net.thresholds(net.op("Conv", x, net.integers(4, 2, 1, 1), kernel_shape=[1, 1]))


def test_a_split_that_is_joined_again_waits_for_rows_and_not_for_a_frame():
    """The pooled half comes a row and a pixel late, and the other half has two beats to a pixel."""
    net = Net()
    kept, pooled = net.op("Split", image_of(net, 40), axis=1, outputs=2)
    pooled = net.op("MaxPool", pooled, kernel_shape=[3, 3], pads=[1] * 4)
    net.op("Concat", kept, pooled, axis=1)
    ((port, depth),) = join_depths(net).items()
    assert port == 0 and 2 * 41 - 4 <= depth <= 2 * 44


def test_a_gate_makes_its_image_wait_whole():
    net = Net()
    x = image_of(net, 10)
    net.op("Mul", x, net.op("GlobalMaxPool", x))
    ((port, depth),) = join_depths(net).items()
    assert port == 0 and 390 <= depth <= 400
