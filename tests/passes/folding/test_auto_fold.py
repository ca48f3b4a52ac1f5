import json

import numpy as np
import onnx
import pytest

import stitchboard
from stitchboard.model.ir.edits import RunPass
from support.builders import REFERENCE, dense_pair, needs_reference, parent_and_child
from support.hardware import Net, estimate, faults, outputs, residual, settings

BASELINE = REFERENCE / "corpus/folding_baseline.json"
NETWORKS = json.loads(BASELINE.read_text())["networks"] if BASELINE.exists() else {}
# By place among the runs: FINN leaves an MVAU's SIMD below MW/1024 there.
UNBUILDABLE = {"cnv_w1a1": (3, 4), "cnv_w2a2_full": (2, 3, 4)}


@pytest.mark.parametrize("name", NETWORKS)
def test_no_more_luts_than_finn_at_its_speed(name):
    document = stitchboard.open(BASELINE.parent / NETWORKS[name]["model"])
    for place, run in enumerate(NETWORKS[name]["runs"]):
        document.apply("auto-fold", target_cycles=run["max_cycles"])
        found = estimate(document)
        assert found.max_cycles <= run["max_cycles"]
        unplumbed = {"stream.width", *["stream.join"] * name.startswith("resnet")}
        assert {code for _, code in faults(document)} <= {*unplumbed, "model.opset-import"}
        if place not in UNBUILDABLE.get(name, ()):
            assert found.built_total["LUT"] <= run["totals"]["LUT"]


@needs_reference
@pytest.mark.parametrize("stage", ["specialized", "folded"])
def test_mobilenet_is_sound_and_gives_the_same_outputs(stage):
    document = stitchboard.open(REFERENCE / f"corpus/mobilenet_w4a4.{stage}.onnx")
    document.apply("auto-fold", target_cycles=20_000, objective="weighted")
    document.apply("insert-converters")
    assert {code for _, code in faults(document)} <= {"model.opset-import"}
    samples = np.load(REFERENCE / "corpus/mobilenet_w4a4.io.npz")
    name = document.to_onnx().graph.input[0].name
    (result,) = document.run({name: samples[f"{stage}.in"][0]}).values()
    assert np.array_equal(result, samples[f"{stage}.out"][0])


def test_a_layer_may_take_exactly_the_target():
    document = stitchboard.open(dense_pair())
    document.apply("auto-fold", target_fps=1e9 / 4 / 48 - 1, clock_ns=4)
    assert [row.cycles for row in estimate(document).rows] == [48, 48]


def test_simd_is_high_enough_for_ip_generation():
    document = Net(1, 4096).dense(2).open()
    document.apply("auto-fold", target_cycles=10**9)
    assert settings(document)["MVAU_hls_0"]["SIMD"] == 4
    with pytest.raises(stitchboard.Error, match=r"MVAU_hls_0 .* max_weight_bits=12"):
        document.apply("auto-fold", target_cycles=10**9, max_weight_bits=12)


def test_no_stream_is_too_wide_for_hls():
    document = Net(1, 64).dense(64).open()  # 4 bits of weights in each of 64 x 64 lanes
    with pytest.raises(stitchboard.Error, match="The best is 4 cycles"):
        document.apply("auto-fold", target_cycles=2, max_weight_bits=0)


@pytest.mark.parametrize(
    "options, words",
    [
        ({"target_cycles": 10, "lock": "first"}, "first is locked. The best is 96 cycles"),
        ({"target_cycles": 1, "max_weight_bits": 4}, "second .* max_weight_bits=4"),
        ({"target_cycles": 10, "lock": "frist"}, "Did you mean first"),
        ({"share": 0.001}, "at least .* LUT"),
        ({"target_fps": 1e9}, "reaches 1,000,000,000 frames/s, because"),
        ({}, "give a target"),
        ({"target_cycles": 0}, "above 0"),
        ({"target_fps": float("nan")}, "above 0"),
        ({"target_fps": 1, "target_cycles": 1}, "not both"),
        ({"share": 70}, "from 0 to 1"),
        ({"share": 0.5, "part": "xc7a35t"}, "not known"),
        ({"target_cycles": 50, "part": "ZCU105"}, "Did you mean"),
    ],
)
def test_a_refusal_says_why_and_changes_nothing(options, words):
    document = stitchboard.open(dense_pair({"SIMD": 1, "MW": 8}))
    before = settings(document)
    with pytest.raises(stitchboard.Error, match=words):
        document.apply("auto-fold", **options)
    assert settings(document) == before


def test_only_a_changed_layer_loses_its_generated_ip():
    built = {"ip_path": "/build/ip", "cycles_estimate": 9}
    document = stitchboard.open(dense_pair(built, built))
    document.apply("auto-fold", target_cycles=48)
    assert ["ip_path" in own for own in settings(document).values()] == [False, True]


def test_the_outcome_marks_lower_bounds_and_says_what_limits_it():
    sums = {"noActivation": 1, "outputDataType": "INT32"}
    workspace = Net(1, 24).dense(8, "MVAU_rtl", **sums).open()._workspace
    figures, limit = workspace.do(RunPass("auto-fold", {"share": 1.0})).notes
    assert "for 3 cycles" in figures and ": ≥ 0 LUT" in figures  # SIMD=8 is 32 bits of weights
    assert "MVAU_rtl_0 can go no faster with max_weight_bits=36" in limit
    assert len(workspace.do(RunPass("auto-fold", {"share": 0.003})).notes) == 1  # 5 DSPs


def test_an_illegal_folding_is_mended():
    document = stitchboard.open(dense_pair({"PE": 5}))
    document.apply("auto-fold", target_cycles=1000)
    assert faults(document) == []


@pytest.mark.parametrize("target", [64, 100, 400, 5000])
def test_refolding_keeps_converters_and_fifos_right(target):
    document, fresh = residual().open(), residual().open()
    expected = outputs(document, (1, 4, 4, 6))
    document.apply("auto-fold", target_cycles=200)
    document.apply("insert-fifos", shallow=True)
    for each in (document, fresh):
        each.apply("auto-fold", target_cycles=target)
    assert faults(document) == []
    assert outputs(document, (1, 4, 4, 6)) == expected
    document.apply("remove-fifos")
    assert estimate(document).total == estimate(fresh).built_total


def test_a_parent_folds_its_partition(tmp_path):
    document = stitchboard.open(parent_and_child(tmp_path))
    document.apply("auto-fold", target_cycles=12)
    assert estimate(document).max_cycles == 12
    document.save(tmp_path / "parent.onnx")
    assert estimate(stitchboard.open(onnx.load(tmp_path / "child.onnx"))).max_cycles == 12
