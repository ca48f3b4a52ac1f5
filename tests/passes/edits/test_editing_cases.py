"""What cases.json asks of an editor, case by case."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import stitchboard
from stitchboard.model.ir import edits
from stitchboard.model.ir.edits import Assignment, RunPass, SetAttributes
from stitchboard.passes.edits.structure.constants import uses
from support.builders import REFERENCE, attributes, needs_reference, run_in_onnxruntime
from support.edited_models import Edited, shape_of

pytestmark = needs_reference


def case(name):
    return Edited(onnx.load(REFERENCE / "cases" / f"{name}.onnx", load_external_data=False))


def arrays(name, side):
    with np.load(REFERENCE / "cases" / f"{name}.npz") as stored:
        return {key.split("/", 1)[1]: stored[key] for key in stored if key.startswith(side)}


def assert_same_outputs(edited, name):
    """By position, since an edit may have renamed them."""
    names = edited.opened.model.graph.index.fed_inputs
    feeds = dict(zip(names, arrays(name, "in/").values(), strict=True))
    found = stitchboard.Document(edited.opened).run(feeds)
    for ours, expected in zip(found.values(), arrays(name, "out/").values(), strict=False):
        np.testing.assert_allclose(ours, expected, atol=1e-5)


def reopened(edited, folder):
    edited.opened.save(folder / "saved.onnx")
    return onnx.load(folder / "saved.onnx", load_external_data=False)


def set_attribute(edited, label, name, value):
    edited.opened.do(SetAttributes((Assignment(edited.id(label), name, value),)))


def test_unnamed_nodes_are_edited_one_by_one():
    edited = case("unnamed_nodes")
    ops = [item.op_type for item in edited.proto.graph.node]
    first = ops.index("Relu")
    assert edited.do(edits.ChangeOp, edited.ids(f"#{first}"), "", "Tanh").title == (
        f"Change #{first} to Tanh"
    )
    assert [item.op_type for item in edited.proto.graph.node] == [
        *ops[:first], "Tanh", *ops[first + 1 :],
    ]  # fmt: skip
    assert ops.count("Relu") == 2


def test_duplicate_node_names_are_made_unique():
    edited = case("duplicate_node_names")
    assert edited.fix() == "Rename to proj_1"
    assert edited.codes == [] and edited.run(x=np.float32([[1, 2, 3]])) == [[[5, 4]]]


def test_unsorted_nodes_stay_as_stored_until_they_are_sorted():
    edited = case("unsorted_nodes")
    stored = [item.name for item in edited.proto.graph.node]
    edited.do(edits.RenameTensor, "a", "renamed")
    assert [item.name for item in edited.proto.graph.node] == stored
    edited.fix()
    assert [item.name for item in edited.proto.graph.node] == ["first", "middle", "last"]
    onnx.checker.check_model(edited.proto)


def test_brevitas_tensors_become_outputs_with_their_inferred_shapes():
    edited = case("brevitas_no_value_info")
    edited.do(edits.MakeOutputs, ("xq", "wq"))
    assert [shape_of(item) for item in edited.proto.graph.output[1:]] == [[1, 4], [4, 2]]
    assert_same_outputs(edited, "brevitas_no_value_info")


def test_ir3_rises_when_initializers_leave_the_inputs():
    edited = case("ir3_initializers_as_inputs")
    for name in "wb":
        edited.do(edits.RemovePort, name, False)
    assert [item.name for item in edited.proto.graph.input] == ["x"]
    assert edited.proto.ir_version >= 4
    onnx.checker.check_model(edited.proto, full_check=True)
    assert_same_outputs(edited, "ir3_initializers_as_inputs")


def test_a_dynamic_batch_reaches_a_new_output(tmp_path):
    edited = case("dynamic_batch")
    edited.do(edits.MakeOutputs, ("a",))
    saved = reopened(edited, tmp_path)
    assert [shape_of(item) for item in saved.graph.output] == [["N", 3], ["N", 2, 2, 2]]
    assert run_in_onnxruntime(saved, arrays("dynamic_batch", "in/"))[1].shape == (3, 2, 2, 2)


def test_resize_keeps_its_gap(tmp_path):
    edited = case("resize_empty_roi")
    edited.opened.do(RunPass("tidy"))
    edited.opened.do(RunPass("name-tensors"))
    resize = next(item for item in edited.opened.model.graph.nodes if item.op_type == "Resize")
    edited.do(edits.RenameTensor, resize.inputs[2], "factors")
    clip = edited.copy(resize.name)
    edited.do(edits.Delete, (resize.id,))
    edited.do(edits.Paste, clip)
    pasted = next(
        item for item in reopened(edited, tmp_path).graph.node if item.op_type == "Resize"
    )
    assert pasted.input[1:] == ["", "factors"]
    assert_same_outputs(edited, "resize_empty_roi")


def test_a_newer_ir_version_stays_until_the_user_changes_it(tmp_path):
    edited = case("ir_newer_than_runtime")
    edited.do(edits.RenameTensor, "a", "renamed")
    assert reopened(edited, tmp_path).ir_version == 20
    edited.fix()
    assert edited.codes == [] and reopened(edited, tmp_path).ir_version == onnx.IR_VERSION


def test_missing_external_data_is_kept_never_invented_and_can_be_replaced(tmp_path):
    edited = case("external_data_missing")
    edited.do(edits.RenameTensor, "w", "weights")
    stored = reopened(edited, tmp_path).graph.initializer[0]
    assert stored.external_data[0].value == "absent_weights.bin"
    for attempt in (
        lambda: edited.do(edits.SetElement, "weights", (0, 0), "1"),
        lambda: edited.copy("#0"),
    ):
        with pytest.raises(stitchboard.EditError, match="absent_weights"):
            attempt()
    edited.do(edits.SetConstant, "weights", np.ones(stored.dims))
    assert edited.codes == []


def test_a_missing_import_is_added():
    edited = case("domain_without_import")
    edited.do(edits.SetOpset, "com.microsoft", 1)
    assert "model.opset-import" not in edited.codes
    onnx.checker.check_model(edited.proto)
    assert_same_outputs(edited, "domain_without_import")


def test_the_legacy_domain_keeps_its_three_annotations(tmp_path):
    edited = case("legacy_general_domain")
    before = {
        i.tensor_name: i.quant_parameter_tensor_names
        for i in edited.proto.graph.quantization_annotation
    }
    edited.do(edits.RenameTensor, "x", "image")
    before["image"] = before.pop("x")
    saved = reopened(edited, tmp_path).graph.quantization_annotation
    assert len(saved) == 3
    assert {item.tensor_name: item.quant_parameter_tensor_names for item in saved} == before
    assert_same_outputs(edited, "legacy_general_domain")


def test_renames_reach_both_branches_of_an_if():
    edited = case("if_captures_outer")
    edited.do(edits.RenameTensor, "r", "active")
    edited.enter("#1", "then_branch")
    edited.do(edits.RenameTensor, "k", "offset")
    edited.opened.do(RunPass("remove-unused"))
    graph = edited.proto.graph
    assert (graph.node[0].name, graph.initializer[0].name) == ("act", "offset")
    for branch in attributes(graph.node[1]).values():
        assert set(branch.node[0].input) == {"active", "offset"}
    feeds = {**arrays("if_captures_outer", "in/"), "cond": np.array(False)}
    assert edited.run(**feeds) == [[-2, -1, -1]]


def test_a_shared_initializer_outlives_one_user():
    edited = case("shared_initializer")
    model = edited.opened.model
    assert [len(list(uses(model, model.scopes[edited.graph], name))) for name in "ws"] == [2, 2]
    edited.do(edits.Delete, edited.ids("fc1"))
    assert {item.name for item in edited.proto.graph.initializer} == {"w", "s"}
    edited.do(edits.Delete, edited.ids("fc2"))
    assert [item.name for item in edited.proto.graph.initializer] == ["s"]


def test_a_binary_attribute_survives_an_edit_and_a_paste(tmp_path):
    edited = case("binary_string_attribute")
    label = next(item.name for item in edited.proto.graph.node if item.domain)
    set_attribute(edited, label, "gain", 3)
    edited.do(edits.Paste, edited.copy(label))
    vendors = [
        item for item in reopened(edited, tmp_path).graph.node if item.domain == "org.example"
    ]
    assert [(attributes(item)["blob"].hex(), attributes(item)["gain"]) for item in vendors] == [
        ("ff00c328809a", 3)
    ] * 2


def test_a_sparse_initializer_stays_sparse_until_a_value_is_changed(tmp_path):
    edited = case("sparse_initializer")
    edited.do(edits.RenameTensor, "w", "weights")
    assert reopened(edited, tmp_path).graph.sparse_initializer[0].values.name == "weights"
    assert_same_outputs(edited, "sparse_initializer")
    edited.do(edits.SetElement, "weights", (1, 1), "7")
    assert numpy_helper.to_array(edited.proto.graph.initializer[0]).tolist() == [
        [0, 1.5, 0], [0, 7, 0], [-2, 0, 0], [0, 0, 4],
    ]  # fmt: skip


def test_a_local_function_goes_along_with_its_calls():
    source, target = case("local_function"), case("local_function").proto
    del target.functions[:], target.graph.node[:]
    edited = Edited(target)
    edited.do(edits.Paste, source.copy("#0 #1"))
    assert edited.run(**arrays("local_function", "in/")) == [[[-2, -0.5, 8]]]


def test_int4_stays_int4_when_a_value_is_changed(tmp_path):
    edited = case("int4_odd_count")
    with pytest.raises(stitchboard.EditError, match="int4 cannot hold 8"):
        edited.do(edits.SetElement, "q", (2,), "8")
    edited.do(edits.SetElement, "q", (2,), "-3")
    stored = next(item for item in reopened(edited, tmp_path).graph.initializer if item.name == "q")
    assert stored.data_type == onnx.TensorProto.INT4
    assert numpy_helper.to_array(stored).astype(int).tolist() == [-8, -1, -3, 3, 7]


def test_a_legal_pe_clears_the_error():
    edited = case("pe_not_dividing_mh")
    set_attribute(edited, "MVAU_hls_0", "PE", 4)
    analysis = edited.opened.analyse()
    assert not analysis.errors and list(analysis.main.cycles.values()) == [12, 8]


def test_undo_brings_the_folded_split_back():
    edited = case("constant_split")
    original = edited.proto
    edited.opened.do(RunPass("fold-constants"))
    stored = [numpy_helper.to_array(item).tolist() for item in edited.proto.graph.initializer]
    assert len(edited.proto.graph.node) == 3 and sorted(stored) == [[1, 2], [3, 4], [5, 6]]
    edited.opened.history.jump(0)
    assert edited.proto == original


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_stale_output_shape_is_recomputed_or_typed_in(by_hand):
    edited = case("stale_output_shape")
    edited.do(edits.MakeOutputs, ("a",))
    assert edited.codes == ["shape.recorded"]
    edited.do(edits.SetTensorType, "y", shape="1x2x6x6") if by_hand else edited.fix()
    assert edited.codes == [] and shape_of(edited.proto.graph.output[0]) == [1, 2, 6, 6]


def test_the_software_node_between_layers_is_bypassed():
    edited = case("software_node_between_layers")
    edited.do(edits.Bypass, edited.ids("reorder"))
    first, second = edited.proto.graph.node
    assert second.input[0] == first.output[0] and not edited.opened.analyse().errors
