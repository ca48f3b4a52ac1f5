"""Estimates and folding for the built-in layers."""

import json
from itertools import product

import numpy as np
import onnx
import pytest

import stitchboard
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.parts import Part, find_part, save_user_parts
from stitchboard.model.support.progress import Progress
from stitchboard.passes.builtin.contract import Module
from stitchboard.passes.builtin.costs import MODELS, cost_of
from stitchboard.passes.folding.auto_fold import AutoFold
from stitchboard.passes.folding.estimates import estimate_of
from stitchboard.passes.rtl.modules import layer_module
from stitchboard.passes.stitching.preparation import prepare
from stitchboard.passes.stitching.request import StitchRequest
from support.builders import attributes, layer, model, workspace
from support.deployment import prepared_for
from support.hardware import Net, faults
from support.layer_zoo import zoo
from support.simulation import needs_yosys

KINDS = ("LUT", "BRAM_18K", "URAM", "DSP")
BUILTIN = {"layers": "builtin", "part": "Pynq-Z2"}


def estimated(document, part="Pynq-Z2"):
    return estimate_of(document._workspace.analyse(), find_part(part), "builtin")


def small_part(**resources):
    save_user_parts([Part("xc7tiny", "", {"FF": 10**6, "URAM": 0, **resources})])
    return "xc7tiny"


def test_every_layer_has_a_cost_and_a_plug_ins_has_none(tmp_path):
    modules = list(map(layer_module, workspace(zoo(0)).analyse().main.nodes.values()))
    assert {module.name for module in modules} == MODELS.keys()
    assert all(cost_of(module).lut > 0 for module in modules if module.name != "sb_lookup")
    assert cost_of(Module("mine", {}, source=tmp_path / "mine.v")) is None
    assert cost_of(Module("sb_fifo", {"WIDTH": 8})) is None


@needs_yosys
def test_the_estimate_is_near_yosys_and_unchanged_blocks_are_reused(cli, tmp_path):
    net = Net(12, 8).convolution(16, PE=8, SIMD=2, resType="dsp", ram_style="block")
    document = net.dense(8, SIMD=4).open()
    document.save(path := tmp_path / "m.onnx")
    made = json.loads(cli("synthesize", path, "--part", "Pynq-Z2", "--json")[1])
    guess = json.loads(cli("estimate", path, "--part=Pynq-Z2", "--layers=builtin", "--json")[1])
    assert guess["layers"] == "builtin" and guess["total"].items() <= made["estimate"].items()
    assert guess["total"]["DSP"] == made["total"]["DSP"] > 0
    assert guess["total"]["BRAM_18K"] == made["total"]["BRAM_18K"] > 0
    assert guess["total"]["LUT"] == pytest.approx(made["total"]["LUT"], rel=0.15)
    assert guess["total"]["LUT"] == sum(row["LUT"] for row in guess["nodes"] + guess["added"])

    assert not any(block["reused"] for block in made["nodes"])
    document.apply("set-folding", values="MVAU_hls_1.ram_style=block")
    again = document.synthesize("Pynq-Z2")
    assert [block.name for block in again.nodes if not block.reused] == ["MVAU_hls_1"]
    status, printed, said = cli("synthesize", path, "--part", "Pynq-Z2")
    assert f"{made['total']['LUT']:,} ({guess['total']['LUT']:,})" in printed
    assert status == 0 and "Reusing" in said


def test_estimate_says_whose_layers_it_means(cli, tmp_path):
    Net(4, 4).dense(4).open().save(path := tmp_path / "m.onnx")
    command = ("estimate", path, "--part", "Pynq-Z2")
    assert "Estimated for FINN's layers" in cli(*command)[1]
    assert "Estimated for built-in layers" in cli(*command, "--layers", "builtin")[1]
    assert "finn or builtin" in cli(*command, "--layers", "mine")[2]
    cli("apply", path, "-o", path, "auto-fold:layers=builtin,part=KV260,target_cycles=99")
    assert "Estimated for FINN's layers" in cli(*command)[1]
    assert "Estimated for built-in layers" in cli("estimate", path)[1]


def test_a_layer_that_cannot_be_built_leaves_the_others_their_figures():
    found = estimated(Net(4, 4).dense(4, runtime_writeable_weights=1).dense(4).open())
    assert [row.resources is None for row in found.rows] == [True, False]
    assert "software rewrites" in found.rows[0].caveat("LUT") and found.use_text("LUT")[0] == "≥"
    assert found.obstacles[0].startswith("The built-in layers cannot make this model.")


@pytest.mark.parametrize("adapters", [(), ("insert-converters",), ("insert-fifos",)])
def test_the_search_costs_what_is_built(adapters):
    net = Net(6, 4).convolution(6, inFIFODepths=[40]).depthwise().pool().dense(4, SIMD=2)
    document, random = net.thresholds("UINT2").open(), np.random.default_rng(0)
    for name in adapters:
        document.apply(name)
    for target in 2 ** random.uniform(5.5, 11, 2):
        chosen = AutoFold(**BUILTIN, target_cycles=int(target), objective="lut")
        _, found = chosen.solve(document._workspace.analyse(), Progress())
        document.apply("auto-fold", **BUILTIN, target_cycles=int(target), objective="lut")
        assert tuple(estimated(document).total.values()) == found.use


def test_the_search_equals_trying_every_attribute():
    def build(pe, simd, *kinds):
        names = ("resType", "ram_style", "ram_style_thresholds")
        net = Net(1, 9).dense(9, PE=3, SIMD=3)
        return net.dense(9, PE=pe, SIMD=simd, **dict(zip(names, kinds, strict=True))).finish()

    memories, part = ("block", "distributed"), find_part("Pynq-Z2")
    tried = []
    for settings in product((1, 3, 9), (1, 3, 9), ("lut", "dsp"), memories, memories):
        found = estimate_of(workspace(build(*settings)).analyse(), part, "builtin")
        tried.append((found.max_cycles, *found.total.values()))
    for target, blocks, dsps in product((9, 27, 81), (1, 30), (1, 30)):
        tiny = small_part(LUT=10**5, BRAM_18K=blocks, DSP=dsps)
        document = stitchboard.open(build(1, 1, "auto", "auto", "auto"))
        aims = {"target_cycles": target, "share": 1, "objective": "lut", "lock": "MVAU_hls_0"}
        document.apply("auto-fold", layers="builtin", part=tiny, **aims)
        fitting = (t[1] for t in tried if t[0] <= target and t[2] <= blocks and t[4] <= dsps)
        assert estimated(document).total["LUT"] == min(fitting)


def test_the_search_is_free_of_finns_limits():
    document = Net(1, 2048).dense(4).open()
    document.apply("auto-fold", **BUILTIN, target_cycles=10**6)
    assert attributes(document.to_onnx().graph.node[0])["SIMD"] == 1  # HLS wants MW / 1024
    document.apply("auto-fold", layers="builtin", part="U250", target_cycles=1)
    assert (
        estimated(document).max_cycles == 1
        and "fold.too-wide" not in dict(faults(document)).values()
    )


def test_a_share_holds_with_the_fifos_of_a_join():
    net = Net(24, 8)
    skip = net.fork()
    net.dense(8).dense(8).join(skip)
    document, tiny = net.open(), small_part(LUT=1500, BRAM_18K=4, DSP=4)
    document.apply("auto-fold", layers="builtin", part=tiny, share=0.8)
    total = estimated(document, tiny).total
    assert 600 < total["LUT"] <= 1200 and total["BRAM_18K"] <= 3 and total["DSP"] <= 3


def test_stitching_and_deploying_refuse_what_cannot_fit_and_the_fix_refolds(cli, tmp_path):
    proto = Net(2, 64).dense(64, PE=64, SIMD=32, resType="dsp").finish()
    space, request = workspace(proto), StitchRequest(tmp_path, find_part("Pynq-Z2"), 10)
    refused = prepare(space.analyse(), request, Progress())
    (fault,) = refused.errors
    assert "do not fit Pynq-Z2" in fault.message and "DSP of its 220" in fault.message
    assert refused.plan is None
    assert [item.code for item in prepared_for(proto).errors] == [fault.code]
    onnx.save(proto, path := tmp_path / "m.onnx")
    flags = ("--part=Pynq-Z2", "--clock-ns=10", "--script-only")
    status, *texts = cli("stitch", path, "-o", tmp_path / "ip", *flags)
    assert status and "auto-fold:layers=builtin" in "".join(texts)
    assert not (tmp_path / "ip").exists()
    space.do(fault.fix.edit)
    assert prepare(space.analyse(), request, Progress()).plan is not None


@pytest.mark.parametrize(("fps", "kept"), [(1000, 1000), (10**8, None)])
def test_the_fix_keeps_the_frame_rate_if_that_can_fit(tmp_path, fps, kept):
    space = workspace(Net(2, 64).dense(64, PE=64, SIMD=32, resType="dsp").finish())
    space.do(RunPass("set-target", {"target_fps": fps}))
    request = StitchRequest(tmp_path, find_part("Pynq-Z2"), 10)
    (fault,) = prepare(space.analyse(), request, Progress()).errors
    assert fault.fix.edit.options.get("target_fps") == kept
    assert ("target_fps=1000" in fault.message) == bool(kept)


def test_estimate_names_the_flip_flops_and_what_does_not_fit(cli, tmp_path):
    onnx.save(Net(2, 64).dense(64, PE=64, SIMD=32, resType="dsp").finish(), tmp_path / "m.onnx")
    printed = cli("estimate", tmp_path / "m.onnx", "--part=Pynq-Z2", "--layers=builtin")[1]
    assert "\nFF: " in printed and "That is more DSP than Pynq-Z2 has." in printed


def test_a_fifo_has_its_ram_style_before_and_after_it_is_specialised():
    shapes = {"folded_shape": [1, 4, 1], "normal_shape": [1, 4], "dataType": "UINT8"}
    queue = layer("StreamingFIFO", "x", "y", depth=16, ram_style="block", **shapes)
    document = stitchboard.open(model([queue], {"x": [1, 4]}, {"y": None}, {}, {"x": "UINT8"}))
    assert estimated(document).total["BRAM_18K"] == 1
    document.apply("specialize", part="Pynq-Z2")
    assert attributes(document.to_onnx().graph.node[0])["impl_style"] == b"vivado"
    assert estimated(document).total["BRAM_18K"] == 1
