"""Counts, titles, warnings and a run's values are about the model that is on show."""

import json
import os

import numpy as np
import onnx
import pytest

from stitchboard.app.features.run import RunFeature
from stitchboard.model.ir.edits import Bypass, Delete, RenameTensor, RunPass
from stitchboard.passes.edits.recipes.recipe import Recipe
from stitchboard.resources.examples import quantised_export
from stitchboard.views.diagram.overlay import Measure
from stitchboard.views.dialogs.compare import CompareRequest
from support.builders import graph, ints, model, node, workspace
from support.quantised_networks import with_final

MINILM = os.environ.get("STITCHBOARD_MINILM")
FLOAT, INT64, BOOL = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL


def constant(name, values):
    return node("Constant", "", name, name, value=onnx.numpy_helper.from_array(values))


def embedding():
    """A table of 400, one matrix of 16 used twice, a bias of 4 and a branch's 4: 424."""
    ones = np.ones(4, np.float32)
    adding = graph([node("Add", "f extra", "t")], {}, {"t": [1, 4]}, {"extra": ones})
    passing = graph([node("Add", "f bias", "u")], {}, {"u": [1, 4]})
    nodes = [
        node("Gather", "table ids", "a", "lookup"),
        node("MatMul", "a w", "b"),
        node("MatMul", "b w", "c"),
        constant("bias", ones),
        node("Add", "c bias", "d"),
        node("Mul", "d half", "e"),
        node("Reshape", "e shape", "f"),
        node("If", "flag", "y", then_branch=adding, else_branch=passing),
    ]
    stored = {"table": np.ones((100, 4), "f"), "w": np.ones((4, 4), "f"), "half": 0.5}
    inputs = {"ids": (INT64, [1]), "flag": (BOOL, [])}
    return model(nodes, inputs, {"y": [1, 4]}, {**stored, "shape": ints(1, 4)})


def test_the_window_counts_every_parameter_once(user):
    user.open(embedding())
    assert "424 (1.7 kB)" in user.text_of(user.window.docks.panels["Inspector"])
    user.click_node("lookup")
    assert "400 (1.6 kB)" in user.text_of(user.window.docks.panels["Inspector"])
    user.run_from_palette("colour by parameters")
    assert user.document.state.overlay.texts[user.node("lookup").id] == "400"


def test_info_counts_every_parameter_once(cli, tmp_path):
    onnx.save(embedding(), tmp_path / "m.onnx")
    assert " 424 parameters" in cli("info", tmp_path / "m.onnx")[1]


@pytest.mark.skipif(not MINILM, reason="STITCHBOARD_MINILM is not set")
def test_the_parameters_of_minilm(cli):
    weights = (item for item in onnx.load(MINILM).graph.initializer if item.data_type == FLOAT)
    assert sum(np.prod(item.dims) for item in weights) == 22_565_376
    assert " 22,565,376 parameters" in cli("info", MINILM)[1]


def test_an_integer_constant_is_not_called_float(user):
    nodes = [node("DequantizeLinear", "w scale", "y")]
    user.open(model(nodes, {}, {"y": [2]}, {"w": np.uint8([1, 2]), "scale": 0.5}))
    for name, shown in (("w", "none: plain uint8"), ("scale", "FLOAT32 (assumed)")):
        user.document.state.select([name])
        user.settle()
        assert user.editor("Datatype").placeholderText() == shown


@pytest.mark.parametrize(
    ("edit", "names", "title", "removed"),
    [
        (Delete, "one two three", "Delete 5 nodes", 5),
        (Delete, "one", "Delete one, removing 1 Constant node", 2),
        (Bypass, "one two", "Bypass 2 nodes, removing 2 Constant nodes", 4),
        (Delete, "three", "Delete three", 1),
    ],
)
def test_a_title_counts_the_constant_nodes_that_go_too(edit, names, title, removed):
    nodes = [constant(name, np.float32([1])) for name in "pq"]
    nodes += [node("Add", "x p", "a", "one"), node("Add", "a q", "b", "two")]
    nodes += [node("Add", "b w", "y", "three")]
    document = workspace(model(nodes, {"x": [1]}, {"y": [1]}, {"w": [1]}))
    ids = tuple(document.find_node(name).id for name in names.split())
    step = document.do(edit(document.model.graph.id, ids))
    assert (step.title, len(nodes) - len(step.model.graph.nodes)) == (title, removed)
    assert ("1 constant (w)" in " ".join(step.notes)) == ("three" in names)


def test_a_runs_values_follow_their_node_and_not_its_name(user):
    nodes = [node("Abs", "x", "a", "first"), node("Neg", "a", "y", "second")]
    user.open(model(nodes, {"x": [8]}, {"y": [8]}))
    main = user.document.workspace.model.graph.id
    user.press("F5")
    for old, new in (("a", "b"), ("y", "a")):
        user.document.edit(RenameTensor(main, old, new))
    user.settle()
    for name, sign in (("first", 1), ("second", -1)):
        user.click_node(name)
        assert (np.sign(user.window.docks.panels["Tensors"].subject.values) == sign).all()


def test_lowering_again_leaves_no_values_or_errors_on_the_new_nodes(user):
    user.open(quantised_export())
    document, state = user.document, user.document.state
    document.edit(RunPass("lower"), verify=False)
    document.compare_request = CompareRequest(0)
    user.window.feature(RunFeature).compare(document)
    user.settle()
    assert state.overlay.texts and "MVAU_0_out0" in state.run.values
    user.press("Ctrl+Z")
    document.edit(RunPass("lower", {"standalone_thresholds": True}), verify=False)
    user.settle()
    for measure in (Measure.ERROR, Measure.RANGE, Measure.ZEROS):
        state.colour_by(measure)
        assert not state.overlay.texts
    state.select(["MVAU_0_out0"])
    user.settle()
    assert user.window.docks.panels["Tensors"].subject is None


def test_warnings_of_nodes_that_later_steps_replaced_are_gone(cli, tmp_path):
    export = with_final(quantised_export(), "Hardmax")

    def warnings(*names):
        recipe = Recipe("r", tuple({"pass": name} for name in names))
        step = workspace(export).do(recipe, verify=False)
        assert all(step.model.find(item.node) for item in step.diagnostics)
        return [item.message for item in step.diagnostics]

    early = ("import-qonnx", "to-hardware")
    expected = warnings("import-qonnx", "streamline", "to-hardware")
    assert len(warnings(*early)) > len(expected) > 0
    flow = (*early, "streamline", "to-hardware")
    assert warnings(*flow) == expected
    onnx.save(export, tmp_path / "m.onnx")
    report = cli("apply", tmp_path / "m.onnx", "-o", tmp_path / "o.onnx", *flow, "--json")[1]
    said = [item["message"] for item in json.loads(report)["diagnostics"]]
    assert [text for text in said if "stays in software" in text] == expected
