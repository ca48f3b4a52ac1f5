"""FINNLoop, and finn-plus's containers."""

import json

import numpy as np
import onnx
import pytest

import stitchboard
from stitchboard.model.ir.edits import Assignment, SetAttributes
from stitchboard.model.support.progress import Progress
from stitchboard.passes.execution.run import run_model
from support.builders import LAYERS, attributes, graph, layer, model, node, problems, workspace
from support.finn_plus import ask, needs_finn_plus
from support.loops import TURNS, WEIGHTS, looped, turn_by_turn

SAMPLES = np.random.default_rng(1).integers(0, 4, (40, 1, 8)).astype(np.float32)


def loop_of(space):
    return next(iter(space.analyse().main.nodes.values()))


def test_a_loop_runs_its_body_with_each_slice_of_the_parameters(tmp_path):
    onnx.save(looped(), file := tmp_path / "loop.onnx")
    document, expected = stitchboard.open(file), np.concatenate([*map(turn_by_turn, SAMPLES)])
    assert len(np.unique(expected)) == 4
    for count in (1, len(SAMPLES)):
        outputs = document.run({"x": SAMPLES[:count].reshape(count, 8)})
        np.testing.assert_array_equal(outputs["y"], expected[:count])


def test_a_run_keeps_the_tensors_of_each_iteration():
    run = run_model(workspace(looped()).analyse(), {"x": SAMPLES[0]}, Progress()).succeeded()
    np.testing.assert_array_equal(run.values["loop_iter_0_sums"], SAMPLES[0] @ WEIGHTS[0])
    assert f"loop_iter_{TURNS - 1}_sums" in run.values


def test_its_cycles_follow_the_folding_of_its_body():
    space = workspace(looped("_hls"))
    assert space.analyse().errors == []
    # The product takes 4 x 2 cycles and the thresholds 4. Each turn costs 40 more.
    assert loop_of(space).layer.cycles == (8 + 4) + (TURNS - 1) * 8 + TURNS * 40
    assert [stream.width for stream in loop_of(space).layer.streams_in] == [4 * 2]
    product = loop_of(space).node.get("body").nodes[0]
    space.do(SetAttributes((Assignment(product.id, "SIMD", 1),)))
    assert loop_of(space).layer.cycles == (32 + 4) + (TURNS - 1) * 32 + TURNS * 40
    assert loop_of(space).evaluation.counts["op_mac_2bx3b"] == TURNS * 64


def test_the_dev_branch_runs_one_turn_after_another():
    onnx.helper.set_model_props(proto := looped("_hls"), {"finn_dialect": "dev"})
    assert loop_of(workspace(proto)).layer.cycles == TURNS * (8 + 4 + 40)


@needs_finn_plus
def test_its_cycles_and_outputs_are_finn_pluss():
    built, abstract = looped("_hls"), looped().SerializeToString()
    (figures,) = ask("layers.figures", [built.SerializeToString()], "xczu7ev-ffvc1156-2-e")
    assert figures["cycles"] == loop_of(workspace(built)).layer.cycles
    for sample in SAMPLES[:3]:
        theirs = ask("designs.execute", abstract, {"x": sample})["y"]
        np.testing.assert_array_equal(theirs, turn_by_turn(sample))


def body_of(proto):
    return {item.op_type: attributes(item) for item in attributes(proto.graph.node[0])["body"].node}


def cycles_of(document):
    return loop_of(document._workspace).layer.cycles


@pytest.mark.parametrize("dialect", ["dev", "finn-plus"])
@pytest.mark.parametrize("target", [126, 150, 400])
def test_auto_fold_folds_the_body_for_the_loops_cycles(dialect, target):
    onnx.helper.set_model_props(proto := looped(), {"finn_dialect": dialect})
    document = stitchboard.open(proto)
    document.apply("auto-fold", target_cycles=target)
    product = body_of(document.to_onnx())["MVAU"]
    lanes = product["PE"] * product["SIMD"]
    assert cycles_of(document) <= target and (lanes == 1 if target == 400 else lanes >= 8)
    np.testing.assert_array_equal(document.run({"x": SAMPLES[0]})["y"], turn_by_turn(SAMPLES[0]))


def test_a_loop_can_go_no_faster_than_its_body_or_its_lock_allows():
    document = stitchboard.open(looped("_hls"))
    with pytest.raises(stitchboard.PassError, match=f"The best is {2 + 2 * 1 + TURNS * 40} cycles"):
        document.apply("auto-fold", target_cycles=100)
    with pytest.raises(stitchboard.PassError, match="loop is locked"):
        document.apply("auto-fold", target_cycles=140, lock="loop")


def test_a_config_carries_the_folding_of_a_body(tmp_path):
    folded, other = stitchboard.open(looped("_hls")), stitchboard.open(looped("_hls"))
    folded.apply("auto-fold", target_cycles=130)
    folded.estimate(part="ZCU104", export_config=tmp_path / "config.json")
    other.apply("apply-config", path=str(tmp_path / "config.json"))
    assert cycles_of(other) == cycles_of(folded) <= 130


@needs_finn_plus
def test_finn_pluss_builder_takes_an_exported_loop_with_its_folding(tmp_path):
    document = stitchboard.open(looped())
    document.export_finn(tmp_path, part="VCK190", dialect="finn-plus")
    exported = body_of(onnx.load(tmp_path / "model.onnx"))
    assert {name: own["inFIFODepths"] for name, own in exported.items()} == {
        "MVAU_hls": [2, 2], "Thresholding_rtl": [2, 2],
    }  # fmt: skip
    config = json.loads((file := tmp_path / "folding_config.json").read_text())
    config["FINNLoop_0_body_FINNLoop_0_MVAU_hls_0"]["PE"] = 8
    file.write_text(json.dumps(config))
    assert ask("builds.run", str(tmp_path), "step_generate_estimate_reports") == 0
    built = tmp_path / "output" / "intermediate_models" / "step_generate_estimate_reports.onnx"
    product = body_of(onnx.load(built))["MVAU_hls"]
    assert (product["PE"], product["SIMD"]) == (8, 4)


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"iteration": TURNS + 1}, "shape.attributes"),
        ({"outputDataType": "INT4"}, "layer.datatypes"),
        ({"inputDataType": "INT4", "outputDataType": "INT4"}, "datatype.stream"),
        ({"body": graph([], {}, {})}, "node.inputs"),
        ({"body": None}, "attribute.missing"),
    ],
)
def test_a_faulty_loop_is_reported(changes, code):
    assert code in {item.code for item in workspace(looped(**changes)).analyse().errors}


def test_containers_are_described_and_keep_their_recorded_outputs():
    body = graph([node("Relu", "a", "b")], {"a": [1, 4]}, {"b": [1, 4]})
    shared = layer("NodeContainer", "h", "y", bodies=2, multi_dnn_type="selectable_weights")
    shared.domain += ".rtl"
    shared.attribute.extend(onnx.helper.make_attribute(f"body_{n}", body) for n in range(2))
    nodes = [node("DNNContainer", "x", "h", domain=LAYERS, body=body, io_map="{}"), shared]
    proto = model(nodes, {"x": [1, 4]}, {"y": [1, 4]}, recorded={"h": [1, 4]})
    assert not problems(proto) and not problems(proto, "warning")
    assert workspace(proto).analyse().main.tensor("y").shape == (1, 4)
