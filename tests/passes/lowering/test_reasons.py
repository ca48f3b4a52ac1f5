"""What cannot be lowered stays correct and has one root cause, whose advice works."""

import re

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

import stitchboard
from stitchboard.passes.flow.stages import flow_status
from stitchboard.resources.examples import quantised_cnn
from support.builders import ints, workspace
from support.quantised_networks import Net, agree, feeds_for, islands, outputs_of, software
from support.transforms import applied

OBSTACLES = {}
MINIFLOAT = {"has_inf": 0, "has_nan": 1, "has_subnormal": 1, "saturation": 1}


def obstacle(op_type, words, *remedies):
    """Registers a network. The advice is followed by building it `mended`, or by `remedies`."""

    def register(build):
        OBSTACLES[build.__name__] = build, op_type, words, remedies

    return register


def dense(n, x):
    return n.op("MatMul", x, n.quant(n.normal(6, 6), 0.3))


def conv(n, x, **more):
    return n.op("Conv", x, n.quant(n.normal(2, 4, 3, 3), 0.3), **more)


def vector(n):
    return n.input(1, 6, datatype="INT4")


def image(n, batch=1):
    return n.input(batch, 4, 5, 5, datatype="INT4")


def rest(n, x):
    """Two more layers, which suffer from whatever is wrong with `x`."""
    return dense(n, n.quant(dense(n, x), 1.1))


def requantised(n, x, mended):
    return n.quant(x, 0.7) if mended else x


def minifloat(n, x):
    return n.custom("FloatQuant", x, 0.01, 4, 3, 7, 448, rounding_mode="ROUND", **MINIFLOAT)


@obstacle("MatMul", "not quantised. Train and export them with a quantiser")
def float_weights(n, mended):
    rest(n, n.quant(n.op("MatMul", vector(n), requantised(n, n.normal(6, 6), mended)), 0.9))


@obstacle("Conv", "not quantised")
def float_filters(n, mended):
    n.op("Conv", image(n), requantised(n, n.normal(2, 4, 3, 3), mended))


@obstacle("MatMul", r"FloatQuant_0 rounds its weights to .* FLOAT<4,3,7>.* integer quantiser")
def minifloat_weights(n, mended):
    weights = n.quant(n.normal(6, 6), 0.3) if mended else minifloat(n, n.normal(6, 6))
    n.op("Gemm", vector(n), weights, transB=1)


@obstacle("FloatQuant", r"it rounds to .* FLOAT<4,3,7>.* integer quantiser")
def minifloat_activation(n, mended):
    x = n.op("Relu", dense(n, vector(n)))
    rest(n, n.quant(x, 0.7) if mended else minifloat(n, x))


@obstacle("MatMul", "weights are changed after Quant_0. Quantise them last")
def weights_changed_late(n, mended):
    steps = [lambda w: n.quant(w, 0.3), lambda w: n.op("Tanh", w)][:: -1 if mended else 1]
    n.op("MatMul", vector(n), steps[1](steps[0](n.normal(6, 2))))


@obstacle("MatMul", "zero point of its weights.* not a whole number. Round it")
def weights_between_levels(n, mended):
    n.op("MatMul", vector(n), n.quant(n.normal(6, 2), 0.3, zero=1 if mended else 1.3))


@obstacle("MatMul", "not whole multiples.* one scale for each output channel")
def weight_scales(n, mended):
    n.op("MatMul", vector(n), n.quant(n.normal(6, 6), n.positive(1 if mended else 6, 6)))


@obstacle("Conv", "pads in place of auto_pad")
def strides_that_skip_the_border(n, mended):
    padding = {"pads": [0] * 4} if mended else {"auto_pad": "SAME_UPPER"}
    conv(n, n.input(1, 4, 12, 12, datatype="INT4"), strides=[6, 6], **padding)


@obstacle("MatMul", "graph input “x0” .* put a quantiser after it")
def float_input(n, mended):
    rest(n, requantised(n, n.input(1, 6), mended))


@obstacle("MatMul", "graph input “x0” .* merge-input-scaling", ("merge-input-scaling", {}))
def pixels(n, mended):
    rest(n, n.input(1, 6))


@obstacle("Quant", "12 bits wide.* max_bits=12", ("lower", {"max_bits": 12}))
def too_wide(n, mended):
    x = dense(n, vector(n))
    rest(n, n.quant(n.op("Mul", x, n.op("Sigmoid", x)), 0.07, 12, signed=0))


@obstacle("Quant", "varies within a channel.* one scale for each channel")
def scale_for_each_pixel(n, mended):
    n.quant(conv(n, image(n)), n.positive(2, *(1, 1) if mended else (3, 3)))


@obstacle("MatMul", "a scale for each channel.* quantiser with one scale")
def channel_scales(n, mended):
    rest(n, requantised(n, n.quant(vector(n), n.positive(6)), mended))


@obstacle("MatMul", "a scale for each channel.* quantiser with one scale")
def batch_norm_after_the_quantiser(n, mended):
    rest(n, requantised(n, n.batch_norm(n.quant(dense(n, vector(n)), 0.7), 6), mended))


@obstacle("Im2Col", "shift the padding.* Put a quantiser between them")
def bias_before_padding(n, mended):
    conv(n, requantised(n, n.op("Add", image(n), 0.3), mended), pads=[1] * 4)


@obstacle("Add", "different scales.* shared quantiser")
def unlike_branches(n, mended):
    rest(n, n.op("Add", n.quant(vector(n), 0.7), n.quant(vector(n), 0.7 if mended else 1.1)))


@obstacle("Add", "different scales.* each branch and the sum")
def unlike_wide_branches(n, mended):
    sums = (n.op("Mul", n.input(1, 6, datatype="INT16"), n.positive(6) / 999) for _ in range(2))
    branches = (n.quant(x, n.positive()) if mended else x for x in sums)
    rest(n, n.quant(n.op("Add", *branches), 0.9))


@obstacle("Sigmoid", "meets another tensor.* quantiser right after it")
def function_of_one_branch(n, mended):
    gate = requantised(n, n.op("Sigmoid", dense(n, vector(n))), mended)
    rest(n, n.quant(n.op("Add", gate, vector(n)), 0.9))


@obstacle("Sigmoid", "no quantiser follows it.* Add one after it")
def bare_silu(n, mended):
    x = dense(n, vector(n))
    rest(n, requantised(n, n.op("Mul", x, n.op("Sigmoid", x)), mended))


@obstacle("Relu", "no quantiser follows it.* Add one after it")
def bare_relu(n, mended):
    requantised(n, n.op("Relu", dense(n, dense(n, vector(n)))), mended)


@obstacle("Conv", "batch size is 2.*set-batch-size:size=1", ("set-batch-size", {"size": "1"}))
def batch(n, mended):
    conv(n, image(n, 2))


@obstacle("AveragePool", "Set count_include_pad=1")
def average_at_the_border(n, mended):
    window = {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": int(mended)}
    conv(n, n.quant(n.op("AveragePool", image(n), **window), 0.7313))


@obstacle("Resize", "it interpolates.* Use the mode nearest")
def interpolation(n, mended):
    mode = "nearest" if mended else "linear"
    conv(n, n.op("Resize", n.quant(image(n), 0.7), np.zeros(0), [1, 1, 2, 2], mode=mode))


@obstacle("Resize", "Enlarge by a whole factor, with the modes asymmetric and floor")
def uneven_enlargement(n, mended):
    modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    factors = [1, 1, 2, 2 if mended else 1.6]
    conv(n, n.op("Resize", n.quant(image(n), 0.7), np.zeros(0), factors, **modes))


@obstacle("Gather", "a scale for each row.* one scale for the tensor")
def embedding_scales(n, mended):
    table = n.quant(n.normal(8, 6), n.positive(1 if mended else 8, 1))
    rest(n, n.op("Gather", table, n.op("Cast", n.input(1, 3, datatype="UINT3"), to=7)))


@obstacle("MultiThreshold", "rises and falls too often")
def wave(n, mended):
    rest(
        n,
        n.quant(
            n.op("Sin", n.op("Mul", dense(n, vector(n)), 0.001 if mended else n.positive(6) * 99)),
            0.1,
        ),
    )


def built(name, mended):
    net = Net()
    OBSTACLES[name][0](net, mended)
    return net.finish()


def warnings_of(document):
    return {item.node: item.message for item in document.check() if item.code == "lower.software"}


@pytest.mark.parametrize("name", OBSTACLES)
def test_an_obstacle_is_left_correct_and_has_one_warning(name):
    _, op_type, words, _ = OBSTACLES[name]
    export = built(name, mended=False)
    document, feeds = stitchboard.open(export), feeds_for(export)
    document.apply("lower", verify=False)
    assert agree(document.run(feeds), outputs_of(export, feeds))
    ((node, message),) = warnings_of(document).items()
    assert node.startswith(op_type) and re.search(words, message), message


@pytest.mark.parametrize("name", OBSTACLES)
def test_following_the_advice_works(name):
    document = stitchboard.open(built(name, mended=True))
    for step, options in (*OBSTACLES[name][3], ("lower", {})):
        document.apply(step, verify=False, **options)
    assert warnings_of(document) == {} and islands(document.to_onnx()) == set()
    assert not {"MatMul", "Conv"} & set(software(document.to_onnx()))


def split_by_a_resize():
    net = Net()
    x = net.quant(net.op("Relu", conv(net, net.quant(net.input(1, 4, 5, 5), 0.1))), 0.4, signed=0)
    x = net.op("Resize", x, np.zeros(0), [1, 1, 2, 2], mode="linear")
    x = net.op("Conv", x, net.quant(net.normal(4, 2, 3, 3), 0.3), pads=[1] * 4)
    conv(net, net.quant(x, 0.9))
    return applied(net.finish(), "lower")[0]


def test_the_root_cause_comes_first_then_its_consequences_then_what_is_usual():
    analysis = workspace(split_by_a_resize()).analyse()
    (root, first), *others = flow_status(analysis).reasons.items()
    assert analysis.main.nodes[root].node.op_type == "Resize"
    assert first.is_root and "shape" not in first.text
    kinds = [(reason.cause, reason.is_usual) for _, reason in others]
    assert kinds == [(root, False)] * (len(kinds) - 4) + [(None, True)] * 4
    following = {analysis.main.nodes[key].node.op_type for key, reason in others if reason.cause}
    assert following >= {"Im2Col", "MatMul", "MultiThreshold", "Transpose"}


def test_usual_host_nodes_are_no_warnings():
    lowered, step = applied(quantised_cnn(), "lower")
    assert len(software(lowered)) == 4 and not step.diagnostics


def test_nor_is_it_one_to_pick_from_the_input_or_to_shuffle_the_results():
    net = Net()
    x = net.op("Slice", net.input(1, 6, 5, 5, datatype="INT4"), ints(1), ints(5), ints(1))
    x = net.op("Conv", x, net.quant(net.normal(4, 4, 3, 3), 0.3))
    net.op("DepthToSpace", x, blocksize=2)
    assert not applied(net.finish(), "lower")[1].diagnostics


def test_weights_in_an_eight_bit_float_are_not_called_unquantised():
    net = Net(opset=19)
    net.op("MatMul", vector(net), net.op("DequantizeLinear", ints(1), 0.1))
    net.constants["c0"] = np.ones(
        (6, 2), numpy_helper.helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN)
    )
    (found,) = applied(net.finish(), "lower")[1].diagnostics
    assert "rounds its weights to float8" in found.message


def test_the_advice_on_partition_ids_leads_to_partitions_that_can_be_built(tmp_path):
    document = stitchboard.open(split_by_a_resize())
    with pytest.raises(stitchboard.Error, match="another partition_id"):
        document.apply("partition")
    nodes = list(document.to_onnx().graph.node)
    resize = [item.op_type for item in nodes].index("Resize")
    for item in (item for item in nodes[resize:] if "fpgadataflow" in item.domain):
        document.set_attribute(item.name, "partition_id", 1)
    document.apply("partition")
    document.save(tmp_path / "net.onnx")
    with pytest.raises(stitchboard.Error, match=r"in 2 partitions.*net\.partition_0\.onnx"):
        stitchboard.open(tmp_path / "net.onnx").export_verilog(tmp_path / "both")
    for number in range(2):
        child = stitchboard.open(tmp_path / f"net.partition_{number}.onnx")
        child.export_verilog(tmp_path / str(number))
        assert list((tmp_path / str(number)).rglob("sb_dot.sv"))
