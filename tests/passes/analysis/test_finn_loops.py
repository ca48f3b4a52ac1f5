"""FINNLoop, and finn-plus's containers."""

import numpy as np
import onnx
import pytest

import stitchboard
from stitchboard.model.ir.edits import Assignment, SetAttributes
from stitchboard.model.support.progress import Progress
from stitchboard.passes.execution.run import run_model
from support.builders import LAYERS, graph, layer, model, node, problems, workspace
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
