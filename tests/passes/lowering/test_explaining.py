"""What cannot be lowered stays correct, and says why."""

import numpy as np
import pytest
from onnx import TensorProto

import stitchboard
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.support.errors import PassError
from stitchboard.model.support.progress import Progress
from stitchboard.passes.flow.stages import FlowStage, NextStep, flow_status
from stitchboard.passes.lowering.driver import Driver
from stitchboard.passes.lowering.network import Network
from stitchboard.passes.lowering.rule import LoweringOptions, rule
from stitchboard.resources.examples import quantised_cnn, quantised_unet
from support.builders import branching, dense_pair, ints, model, node, run_in_onnxruntime, workspace
from support.quantised_networks import Net, agree, feeds_for, outputs_of, software
from support.transforms import applied, op_types


def dense(n, x):
    return n.op("MatMul", x, n.quant(n.normal(6, 6), 0.3))


def conv(n, x, **more):
    return n.op("Conv", x, n.quant(n.normal(2, 4, 3, 3), 0.3), **more)


def vector(n):
    return n.input(1, 6, datatype="INT4")


def image(n, batch=1):
    return n.input(batch, 4, 5, 5, datatype="INT4")


def test_a_leaky_relu_without_a_slope_goes_into_thresholds():
    net = Net()
    net.quant(net.op("LeakyRelu", dense(net, vector(net)), alpha=0.0), 0.7)
    export = net.finish()
    lowered, feeds = applied(export, "lower")[0], feeds_for(export)
    assert op_types(lowered) == ["MVAU", "Mul"]
    assert agree(outputs_of(lowered, feeds), outputs_of(export, feeds))


@pytest.mark.parametrize("gain, mean", [(0, 0.5), (1, 0)])
def test_sign_keeps_the_zeros_of_a_pruned_or_untrained_batch_norm(gain, mean):
    net = Net()
    x = net.input(1, 2, datatype="INT4")
    net.op("Sign", net.op("BatchNormalization", x, [gain, 1], [0, 0.3], [mean, 0.1], [1, 1]))
    document = stitchboard.open(net.finish())
    document.apply("lower")
    (signs,) = document.run({"x0": np.array([[0, -2]], np.float32)}).values()
    assert signs.tolist() == [[0, -1]]


def test_a_wide_quantiser_lowers_when_asked_to():
    net = Net()
    net.quant(dense(net, vector(net)), 0.07, 10)
    export = net.finish()
    lowered, feeds = applied(export, "lower", max_bits=10)[0], feeds_for(export)
    assert op_types(lowered) == ["MVAU", "Mul"]
    assert agree(outputs_of(lowered, feeds), outputs_of(export, feeds))
    with pytest.raises(PassError, match="from 1 to 16"):
        applied(export, "lower", max_bits=40)


def test_unknown_ops_subgraphs_and_other_element_types_are_left_alone():
    foreign = model([node("Magic", "x", "y", domain="org.example")], {"x": [1, 2]}, {"y": [1, 2]})
    double = (TensorProto.DOUBLE, [1, 2])
    wide = model([node("Div", "x k", "y")], {"x": double}, {"y": double}, {"k": np.array(3.0)})
    for proto, words in ((foreign, "Magic"), (wide, "float64"), (branching(), "this If")):
        result, step = applied(proto, "lower")
        assert op_types(result) == op_types(proto)
        assert words in step.diagnostics[-1].message


def test_a_tensor_that_a_subgraph_reads_keeps_its_values():
    proto = branching()
    proto.graph.node[0].CopyFrom(node("Sub", "x k", "r", "act"))
    feeds = {"x": np.array([1, -2, 3], np.float32), "c": np.array(False)}
    lowered = applied(proto, "lower")[0]
    assert op_types(lowered) == ["Add", "If"]
    assert run_in_onnxruntime(lowered, feeds)[0].tolist() == [-1, -6, -3]


@pytest.mark.parametrize("name", ["lower", "streamline", "to-hardware"])
def test_a_broken_graph_is_refused_by_name(name):
    nodes = [node("Add", "x b", "a", "first"), node("Relu", "a", "b", "second")]
    with pytest.raises(PassError, match=r"first.*cycle.*Mend that first"):
        applied(model(nodes, {"x": [1, 2]}, {"b": [1, 2]}), name)


def test_a_layer_made_earlier_keeps_the_datatype_that_it_reads():
    net = Net()
    net.op(
        "Add", net.op("Add", vector(net), net.integers(6)), net.op("Mul", vector(net), (3, "INT4"))
    )
    export = net.finish()
    document, feeds = stitchboard.open(export), feeds_for(export)
    document.apply("rewrite", rule="make-adder")
    document.apply("to-hardware")
    assert software(document.to_onnx()) == []
    assert agree(document.run(feeds), outputs_of(export, feeds))


def test_an_open_batch_size_becomes_one():
    net = Net()
    conv(net, image(net, "N"))
    document = stitchboard.open(net.finish())
    said = document.apply("lower", verify=True)
    assert any("batch size to 1" in line for line in said) and said[-1].startswith("Verified")
    assert "MVAU" in op_types(document.to_onnx())


def test_rules_that_never_settle_are_stopped():
    @rule("Relu")
    def restless(site):
        return site.again(site.entry)

    analysis = workspace(model([node("Relu", "x", "y", "act")], {"x": [2]}, {"y": [2]})).analyse()
    driver = Driver(Network(analysis), LoweringOptions(), Progress())
    driver.settle([restless])
    assert driver.notes[0] == "Stopped early at act, where restless keeps applying."


def test_the_standing_follows_the_flow():
    space, part = workspace(quantised_cnn()), {"part": "xczu7ev-ffvc1156-2-e"}
    for stage, move, edit in [
        (FlowStage.EXPORT, NextStep.IMPORT, None),
        (FlowStage.EXPORT, NextStep.STREAMLINE, None),
        (FlowStage.STREAMLINED, NextStep.CONVERT, None),
        (FlowStage.HARDWARE, NextStep.SPECIALISE, RunPass("specialize", part)),
        (FlowStage.SPECIALISED, NextStep.MINIMISE, None),
        (
            FlowStage.SPECIALISED,
            NextStep.FOLD,
            RunPass("auto-fold", {**part, "target_cycles": 9000}),
        ),
        (FlowStage.FOLDED, NextStep.CONVERTERS, None),
        (FlowStage.FOLDED, NextStep.DEPLOY, RunPass("set-target", {"part": "U250"})),
        (FlowStage.FOLDED, NextStep.PARTITION, None),
    ]:
        found = flow_status(space.analyse())
        assert (found.stage, found.move) == (stage, move)
        space.do(edit or RunPass(move.value))
    found = flow_status(space.analyse())
    assert (found.stage, found.move, len(found.reasons)) == (FlowStage.FOLDED, NextStep.STITCH, 4)
    assert "into real values" in list(found.reasons.values())[-1].text


def test_built_in_layers_need_no_specialising_converters_or_fifos():
    def standing():
        found = flow_status(analysis := space.analyse())
        return found.stage, found.move, {item.code for item in analysis.diagnostics}

    space = workspace(quantised_unet())
    space.do(RunPass("lower"))
    space.do(RunPass("set-target", {"part": "KV260", "layers": "builtin"}))
    assert standing() == (FlowStage.HARDWARE, NextStep.MINIMISE, set())
    space.do(RunPass("minimize-bits"))
    assert standing() == (FlowStage.HARDWARE, NextStep.FOLD, set())
    space.do(RunPass("auto-fold", {"target_cycles": 10_000}))
    assert standing() == (FlowStage.FOLDED, NextStep.DEPLOY, set())
    space.do(RunPass("set-target", {"part": "U250"}))
    assert standing() == (FlowStage.FOLDED, NextStep.STITCH, set())
    space.do(RunPass("set-target", {"layers": "finn"}))
    assert standing() == (FlowStage.HARDWARE, NextStep.SPECIALISE, {"stream.width", "stream.join"})


def test_stitched_and_foreign_models_have_their_standing():
    stitched = dense_pair()
    stitched.metadata_props.add(key="vivado_stitch_proj", value="project")
    found = flow_status(workspace(stitched).analyse())
    assert (found.stage, found.move) == (FlowStage.STITCHED, NextStep.DEPLOY)
    abstract = applied(quantised_cnn(), "lower")[0]
    abstract.metadata_props.add(key="vivado_stitch_proj", value="project")
    assert flow_status(workspace(abstract).analyse()).stage is FlowStage.STITCHED
    deep = dense_pair({"PE": 2, "accDataType": "INT8", "outFIFODepths": [32]}, {"SIMD": 2})
    assert flow_status(workspace(deep).analyse()).move is NextStep.FIFOS
    assert flow_status(workspace(branching()).analyse()) is None


def test_the_flow_goes_past_sums_that_cannot_be_narrowed():
    net, part = Net(), "xczu7ev-ffvc1156-2-e"
    x = vector(net)
    net.op("Add", dense(net, x), dense(net, x))
    space = workspace(net.finish())
    space.do(RunPass("lower"))
    space.do(RunPass("specialize", {"part": part}))
    space.do(RunPass("auto-fold", {"part": part, "target_cycles": 6}))
    space.do(RunPass("minimize-bits"))
    found = flow_status(space.analyse())
    assert found.stage is FlowStage.FOLDED and found.move is not NextStep.MINIMISE


def test_a_shape_lost_at_an_unknown_op_is_not_blamed_on_the_inputs():
    nodes = [node("Magic", "x", "a", domain="org.example"), node("Neg", "a", "y")]
    _, step = applied(model(nodes, {"x": [1, 2]}, {"y": [1, 2]}), "lower")
    assert "do not follow from" in step.diagnostics[-1].message


def test_a_rewrite_finds_its_node_by_index():
    proto = model([node("Div", "x k", "y", "half")], {"x": [2]}, {"y": [2]}, {"k": [2.0]})
    result, step = applied(proto, "rewrite", rule="div-to-mul", node="#0")
    assert op_types(result) == ["Mul"] and step.title == "Div to Mul"


def test_a_padded_keras_line_lowers_whole():
    net = Net()
    x = net.op("Unsqueeze", net.input(1, 9, 4, datatype="UINT4"), ints(1))
    for _ in range(2):
        weights = net.op("Mul", net.quant(net.op("Div", net.normal(4, 4, 1, 3), 0.5), 0.25), 0.5)
        x = net.op("Pad", net.op("Transpose", x, perm=[0, 3, 1, 2]), ints(0, 0, 0, 2, 0, 0, 0, 0))
        x = net.op("Transpose", net.op("Conv", x, weights), perm=[0, 2, 3, 1])
        x = net.op("Mul", net.op("Squeeze", x, ints(1)), np.sign(net.signed(4)) / 4)
        x = net.op("Unsqueeze", net.quant(net.op("Relu", x), 0.5, signed=0), ints(1))
    export = net.finish()
    lowered, feeds = applied(export, "lower")[0], feeds_for(export)
    assert agree(outputs_of(lowered, feeds), outputs_of(export, feeds))
    assert op_types(lowered)[1:7] == ["FMPadding", "ConvolutionInputGenerator", "MVAU"] * 2


@pytest.mark.parametrize("ops", ["Softmax", "Sigmoid Relu", "Tanh Transpose Transpose", "Sqrt Neg"])
def test_a_false_integer_annotation_is_not_built_on(ops):
    net = Net()
    tensor = net.input(1, 6, datatype="UINT2")
    for op_type in ops.split():
        tensor = net.op(op_type, tensor)
        net.datatypes[tensor] = "INT4"
    net.quant(net.op("MatMul", tensor, net.integers(6, 6)), 0.3)
    export = net.finish()
    lowered, feeds = applied(export, "lower")[0], feeds_for(export)
    del export.graph.quantization_annotation[1 : 1 + len(ops.split())]  # or qonnx would round
    assert "MVAU" not in op_types(lowered)
    assert agree(outputs_of(lowered, feeds), outputs_of(export, feeds))
