"""Other opsets, input shapes and domains."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import stitchboard
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.support.errors import PassError
from support.builders import (
    QONNX,
    REFERENCE,
    calling,
    graph,
    ints,
    model,
    needs_reference,
    node,
    run_in_onnxruntime,
    workspace,
)
from support.transforms import applied, assert_same, datatypes, kept, op_types, random_feeds, shapes

UP, DOWN = [1, 1, 1.5, 2.5], [1, 1, 0.6, 0.7]
NONE, ASYMMETRIC = np.zeros(0, np.float32), {"coordinate_transformation_mode": "asymmetric"}
POOL = {"kernel_shape": [2, 2], "pads": [1, 0, 1, 0]}
# Op, its opset, constant inputs, attributes, and opsets that it must reach.
OPS = [
    *(
        (n, 11, [], {"axis": a}, [13, 21])
        for n in ("Softmax", "LogSoftmax", "Hardmax")
        for a in (1, 3)
    ),
    ("Softmax", 9, [], {}, [7, 13]),
    ("Softmax", 13, [], {}, [11]),
    ("Softmax", 13, [], {"axis": 3}, [9]),
    ("Clip", 9, [], {"min": -0.5}, [11, 21]),
    ("Clip", 9, [], {"max": 0.5}, [13]),
    ("Clip", 13, [-0.5, 0.5], {}, [11]),
    ("Pad", 9, [], {"pads": [0, 0, 1, 1] * 2, "value": 2.0}, [11, 21]),
    ("Pad", 13, [ints(0, 0, 1, 1, 0, 0, 1, 1), 2], {}, [11]),
    ("Slice", 9, [], {"starts": [1], "ends": [3], "axes": [2]}, [10, 21]),
    ("Slice", 13, [ints(1), ints(3), ints(2)], {}, [11]),
    ("Squeeze", 11, [], {"axes": [0]}, [13, 21]),
    ("Unsqueeze", 13, [ints(0)], {}, [11, 21]),
    ("ReduceSum", 11, [], {"axes": [1]}, [13, 21]),
    ("ReduceMean", 13, [], {"axes": [1]}, [11, 18]),
    ("ReduceMax", 18, [ints(1)], {}, [13, 21]),
    ("Dropout", 9, [], {"ratio": 0.3}, [13, 21]),
    ("Upsample", 9, [UP], {}, [7, 10, 13]),
    ("Upsample", 7, [], {"scales": [1.0, 1.0, 2.0, 2.0], "mode": "linear"}, [9, 13]),
    *(
        ("Resize", 10, [s], {"mode": m}, [11, 19])
        for s in (UP, DOWN)
        for m in ("nearest", "linear")
    ),
    ("Reshape", 14, [ints(1, -1)], {}, [9, 21]),
    ("Flatten", 13, [], {}, [9, 21]),
    ("Cast", 13, [], {"to": 1}, [9, 21]),
    ("MaxPool", 9, [], POOL, [13, 22]),
    ("AveragePool", 19, [], POOL, [11]),
    ("Conv", 13, [np.ones((2, 4, 2, 2), np.float32)], POOL, [9, 22]),
    ("BatchNormalization", 9, [[1, 2, 3, 4]] * 4, {}, [15]),
    ("Gather", 13, [ints(1)], {"axis": 1}, [11]),
    ("Split", 13, [], {"axis": 1}, [11, 18]),
    ("Split", 11, [], {"axis": 1, "split": [1, 3]}, [13, 18]),
    ("Split", 18, [], {"axis": 1, "num_outputs": 2}, [13]),
    ("TopK", 9, [], {"k": 2}, [11]),
    ("Relu", 14, [], {}, [7]),
    ("Add", 14, [1], {}, [7]),
    *((n, 13, [], {"axis": 1}, [12, 9]) for n in ("Softmax", "LogSoftmax", "Hardmax")),
    ("Split", 18, [], {"axis": -2, "num_outputs": 2}, [17, 11, 9]),
    ("Clip", 13, [-0.5, 0.5], {}, [9]),
    ("Pad", 18, [ints(1, 2, 0, 1), 2, ints(-1, 1)], {}, [17, 9]),
    ("Slice", 13, [ints(1), ints(3), ints(-2), ints(1)], {}, [10, 9]),
    ("Unsqueeze", 13, [ints(-1)], {}, [9]),
    ("Gather", 13, [ints(-1, 0)], {"axis": -1}, [9]),
    ("TopK", 11, [ints(2)], {}, [9]),
    ("ReduceMean", 18, [ints(-1)], {"noop_with_empty_axes": 1}, [17, 9]),
    ("Reshape", 14, [ints(1, -1)], {"allowzero": 1}, [13]),
    ("Shape", 15, [], {"start": 1, "end": -1}, [14, 9]),
    ("Resize", 19, [NONE, [1, 1, 2, 3]], {}, [11, 10, 9, 7]),
    ("Resize", 19, [NONE, UP], {**ASYMMETRIC, "nearest_mode": "floor"}, [10]),
    ("Resize", 19, [NONE, DOWN], {**ASYMMETRIC, "mode": "linear"}, [10]),
    ("Resize", 18, [NONE, NONE, ints(10, 18)], {"axes": [2, 3]}, [13, 11, 10]),
    ("DepthToSpace", 13, [], {"blocksize": 2, "mode": "CRD"}, [9]),
    ("Trilu", 14, [np.array(-1)], {}, [13, 9]),
    ("Trilu", 14, [], {"upper": 0}, [13]),
    ("Pow", 15, [np.array(3)], {}, [11]),
    ("Dropout", 13, [0.3, np.array(False)], {"seed": 1}, [11, 9]),
    ("LayerNormalization", 17, [[1, 2, 3, 4, 5, 6]] * 2, {}, [13, 9]),
    ("LayerNormalization", 20, [np.ones((5, 6), np.float32)], {"axis": 2}, [16]),
    ("GroupNormalization", 21, [[1, 2, 3, 4]] * 2, {"num_groups": 2}, [20, 13]),
    *((n, 24, [], {}, [13, 9]) for n in ("Gelu", "HardSwish", "Mish", "Celu", "Swish")),
]


@pytest.mark.parametrize(
    "op_type, opset, inputs, settings, target",
    [pytest.param(*row[:4], t, id=f"{row[0]}-{row[1]}-{t}") for row in OPS for t in row[4]],
)
def test_a_converted_op_gives_what_it_gave(op_type, opset, inputs, settings, target):
    values = {f"c{port}": array for port, array in enumerate(inputs)}
    outputs = "y z" if op_type in ("Split", "TopK", "Dropout") else "y"
    nodes = [node(op_type, " ".join(["x", *values]), outputs, "only", **settings)]
    proto = model(nodes, {"x": [1, 4, 5, 6]}, {"y": (0, None)}, values, opset=opset)
    result = kept(onnx.shape_inference.infer_shapes(proto), "convert-opset", version=target)
    assert result.opset_import[0].version == target


def test_conversion_keeps_custom_ops_annotations_and_ids():
    nodes = [
        node("Quant", "x scale zero bits", "q", "quant", domain=QONNX, signed=1, narrow=0),
        node("Relu", "q", "r", "act"),
        node("Softmax", "r", "s", "soft", axis=0),
        node("Unsqueeze", "s", "y", "lift", axes=[0]),
    ]
    values = {"scale": 1, "zero": 0, "bits": 4}
    proto = model(nodes, {"x": [2, 3]}, {"y": [1, 2, 3]}, values, {"q": "INT4"}, opset=9)
    space = workspace(proto)
    before = space.model.graph.nodes
    after = space.do(RunPass("convert-opset", {"version": 13})).model.graph.nodes
    assert after[:2] == before[:2] and {item.id for item in before} < {item.id for item in after}
    result, _ = applied(proto, "convert-opset", version=13)
    onnx.checker.check_model(result, full_check=True)
    assert datatypes(result) == {"q": "INT4"}


def test_conversion_reaches_branches_and_functions():
    branch = graph([node("Unsqueeze", "x", "u", axes=[0])], {}, {"u": [1, 3]})
    nodes = [node("If", "c", "y", then_branch=branch, else_branch=branch)]
    proto = model(nodes, {"x": [3], "c": (TensorProto.BOOL, [])}, {"y": [1, 3]}, opset=11)
    kept(proto, "convert-opset", version=21)
    assert kept(calling(), "convert-opset", version=14).functions
    assert op_types(kept(calling(), "convert-opset", version=16)) == ["LeakyRelu"] * 2


@pytest.mark.parametrize(
    "only, version, reason",
    [
        (node("Round", "x", "y", "late"), 10, "late .* first appears in opset 11"),
        (node("Clip", "x x", "y"), 9, "need a constant for its input min"),
        (node("GreaterOrEqual", "x x", "y"), 9, "GreaterOrEqual.* needs Equal, .* allow float32"),
        (node("ArgMax", "x", "y", select_last_index=1), 11, "lack its attribute select_last_index"),
        (node("Relu", "x", "y"), 999, "no opset 999"),
    ],
)
def test_an_impossible_conversion_is_refused(only, version, reason):
    with pytest.raises(PassError, match=reason):
        proto = model([only], {"x": [2, 3]}, {"y": (0, None)}, opset=20)
        applied(proto, "convert-opset", version=version)


def test_quantisers_by_channel_and_short_integers_reach_opset_10():
    nodes = [
        node("QuantizeLinear", "x one zero", "q", axis=0),
        node("Clip", "q low high", "c"),
        node("DequantizeLinear", "c scales zeros", "y", axis=0),
    ]
    values = {"one": 0.1, "zero": 1, "low": -7, "high": 7}
    values |= {name: np.array(values[name], np.int8) for name in ("zero", "low", "high")}
    values |= {"scales": [0.5, 2], "zeros": np.array([1, -2], np.int8)}
    kept(model(nodes, {"x": [2, 3]}, {"y": [2, 3]}, values, opset=19), "convert-opset", version=10)


@needs_reference
@pytest.mark.parametrize("name, version", [("split", 17), ("softmax", 12), ("resize", 10)])
def test_reported_refusals_convert(name, version):
    path = REFERENCE / "networks" / f"opset_{name}.onnx"
    result, stored = (
        kept(onnx.load(path), "convert-opset", version=version),
        np.load(path.with_suffix(".npz")),
    )
    feeds = {key[3:]: stored[key] for key in stored if key.startswith("in/")}
    expected = [stored[f"out/{item.name}"] for item in result.graph.output]
    assert_same(run_in_onnxruntime(result, feeds), expected)


def flattening(batch):
    nodes = [node("Reshape", "x s", "a"), node("Reshape", "k s", "b"), node("Add", "a b", "y")]
    values = {"s": ints(1 if batch == 1 else -1, 6), "k": np.ones((2, 3), np.float32)}
    return model(nodes, {"x": [batch, 2, 3]}, {"y": [batch, 6]}, values, recorded={"a": [batch, 6]})


@pytest.mark.parametrize("batch", [1, "N"])
def test_a_new_batch_size_gives_each_sample_its_old_result(batch):
    proto = flattening(batch)
    result, _ = applied(proto, "set-batch-size", size=4)
    onnx.checker.check_model(result, full_check=True)
    assert shapes([*result.graph.value_info, *result.graph.output]) == {"a": [4, 6], "y": [4, 6]}
    feeds = random_feeds(result)
    singly = [run_in_onnxruntime(proto, {"x": sample[None]})[0] for sample in feeds["x"]]
    assert_same(run_in_onnxruntime(result, feeds), [np.concatenate(singly)])
    assert applied(result, "set-batch-size", size=4)[0] == result


@pytest.mark.parametrize("shape, sizes", [("4x8", [4, 8]), ([4, 8], [4, 8]), ("Bx8", ["B", 8])])
def test_an_input_shape_reaches_inputs_with_the_same_symbol(shape, sizes):
    proto = model([node("Add", "x m", "y")], {"x": ["N", 3], "m": ["N", 1]}, {"y": ["N", 3]})
    result, _ = applied(proto, "set-input-shape", input="x", shape=shape)
    ports = shapes([*result.graph.input, *result.graph.output])
    assert ports == {"x": sizes, "m": [sizes[0], 1], "y": sizes}


@pytest.mark.parametrize("shape, reason", [("1x2.5", "not a shape"), ("1x7", "Cannot reshape")])
def test_a_shape_that_does_not_fit_is_refused(shape, reason):
    with pytest.raises(PassError, match=reason):
        applied(flattening(1), "set-input-shape", shape=shape)


@pytest.mark.parametrize("domain", ["onnx.brevitas", "finn.custom_op.general", "finn"])
def test_a_legacy_domain_is_updated_with_its_import(domain):
    nodes = [node("BipolarQuant", "x scale", "y", domain=domain)]
    result, _ = applied(model(nodes, {"x": [2]}, {"y": [2]}, {"scale": 1}), "update-domains")
    assert result.graph.node[0].domain == QONNX
    assert [item.domain for item in result.opset_import] == ["", QONNX]


def test_missing_imports_are_added_to_the_model_and_its_functions():
    proto = calling()
    proto.functions[0].node.append(node("Gelu", "p", "unused", domain="com.microsoft"))
    del proto.opset_import[1]
    result, _ = applied(proto, "add-opset-imports")
    onnx.checker.check_model(result)
    assert helper.make_opsetid("com.microsoft", 1) in result.functions[0].opset_import
    assert not [item for item in stitchboard.open(result).check() if "import" in item.code]


def newest(**values):
    proto = model([node("Relu", "x", "y")], {"x": [2]}, {"y": [2]}, values, opset=25)
    proto.ir_version = 13
    return proto


@pytest.mark.parametrize("opset, ir_version", [(21, 10), (17, 8), (13, 7), (11, 6)])
def test_an_older_opset_gets_the_ir_version_of_its_release(opset, ir_version):
    assert kept(newest(), "convert-opset", version=opset).ir_version == ir_version


def test_the_ir_version_stays_as_high_as_the_content_needs():
    narrow = newest()
    narrow.graph.initializer.append(helper.make_tensor("n", TensorProto.INT4, [2], [1, 2]))
    for proto, opset, ir_version, reason in (
        (narrow, 13, 10, "the type int4"),
        (calling(), 12, 8, "its functions"),
        (newest(c=[1]), 8, 4, "constants that are not inputs"),
    ):
        result, step = applied(proto, "convert-opset", version=opset)
        onnx.checker.check_model(result)
        assert result.ir_version == ir_version and reason in step.notes[-1]
