"""For each rule, a graph in which it applies (`ok`), and one that differs just so that it must not.

A case may give the graph's outputs, or the rules that prepare it.
"""

import numpy as np

from support.builders import LAYERS, ints

CASES = {}
IMAGE = (1, 4, 6, 6)
TO_LAST, TO_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]


def case(*before):
    def register(build):
        CASES[build.__name__.replace("_", "-")] = (build, before)

    return register


def vector(n, datatype=None):
    return n.input(1, 6, datatype=datatype)


def image(n, datatype=None):
    return n.input(*IMAGE, datatype=datatype)


def last_image(n, datatype="INT4"):
    return n.input(1, 6, 6, 4, datatype=datatype)


def max_pool(n, x, **more):
    return n.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2], **more)


def im2col(n, x, kernel=3, **more):
    sizes = {"kernel_size": [kernel] * 2, "stride": [n.pick(1, 2)] * 2}
    return n.custom("Im2Col", x, input_shape="(1,6,6,4)", **sizes | more)


@case()
def drop_identity(n, ok):
    n.op("Relu", n.op("Mul", n.op("Add", vector(n), 0 if ok else 1), 1 if ok else 0))


@case()
def unwrap_channels_last(n, ok):
    window = {"kernel_shape": [3, 3], "strides": [1, 1], "dilations": [1, 1], "pads": [1] * 4}
    if ok:
        last = "qonnx.custom_op.channels_last"
        n.op("Conv", last_image(n, None), n.normal(5, 3, 3, 4), domain=last, group=1, **window)
    else:
        n.op("Conv", image(n), n.normal(5, 4, 3, 3), **window)


@case()
def gemm_to_matmul(n, ok):
    x = n.input(6, 2)
    if ok:
        n.op("Gemm", x, n.normal(3, 6), n.normal(3), transA=1, transB=1, alpha=0.5, beta=-2.0)
    else:
        n.op("MatMul", x, n.normal(2, 3))


@case()
def extract_conv_bias(n, ok):
    n.op("Conv", image(n), n.normal(5, 4, 3, 3), *[n.quant(n.normal(5), 0.1, 8)] * ok)


@case()
def integer_weights(n, ok):
    scale = n.signed(3, 1) / 4 if ok else n.positive(1, 6) / 4
    n.op("MatMul", vector(n), n.op("Transpose", n.quant(n.normal(3, 6), scale, narrow=1)))


@case()
def fold_parameters(n, ok):
    n.op("Add", vector(n), n.quant(n.normal(6) if ok else vector(n), 0.1, 8, zero=3))


@case()
def quantiser_to_thresholds(n, ok):
    rounding = n.pick("ROUND", "FLOOR", "CEIL", "UP", "DOWN", "HALF_UP", "HALF_DOWN")
    signed, narrow, bits = n.chance(0.5), n.chance(0.5), n.pick(2, 3, 8)
    scale = n.signed(4, 1, 1) if ok else n.signed(4, 6, 1)
    zero_point = n.pick(0, 1, 1.25, np.reshape([0.0, 3, -2, 1], (4, 1, 1)))
    n.quant(image(n), scale / 3, bits, signed, narrow, zero_point, rounding)


@case()
def quantize_to_thresholds(n, ok):
    scale = n.positive(4) / 9 if ok else -n.positive(4)
    n.linear(image(n), scale, np.uint8([0, 3, 7, 8]), n.pick((), (1, 14)))


@case()
def dequantize_to_affine(n, ok):
    x = n.input(1, 6, datatype="UINT8")
    n.inputs[x] = (2, [1, 6])
    n.op("DequantizeLinear", x, n.positive(6) if ok else n.input(6), np.arange(6, dtype=np.uint8))


@case()
def drop_casts(n, ok):
    x = n.op("Cast", image(n, "INT8" if ok else "INT9"), to=3)
    n.op("Relu", n.op("Cast", n.op("Flatten", max_pool(n, x)), to=1))


@case()
def absorb_activation(n, ok):
    x = image(n)
    rising = ("Relu", x), ("Clip", x, -0.5, 0.7), ("Elu", x), ("PRelu", x, n.positive(4, 1, 1))
    n.thresholds(n.op(*n.pick(*rising)) if ok else n.op("LeakyRelu", x, alpha=-0.2), 4, 7, 0.6)


@case()
def tabulate_activation(n, ok):
    x = image(n)
    x = n.op("Mul", x, n.op("Sigmoid", x if ok else image(n)))
    n.thresholds(x, n.pick(1, 4), 15, 0.3)


@case("tabulate-activation", "threshold-before-view")
def table_before_view(n, ok):
    x = n.op("Transpose", last_image(n), perm=TO_FIRST if ok else [0, 2, 1, 3])
    n.custom("MultiThreshold", n.op("Abs", x), [[1, 3, 4]], out_dtype="UINT2")


@case()
def absorb_into_table(n, ok):
    x = n.op("Gather", n.integers(16), n.op("Cast", vector(n, "UINT4"), to=7))
    n.op("Add", x, (3, "INT4")) if ok and n.chance(0.5) else n.thresholds(x, 1 if ok else 6)


@case()
def weigh_branches(n, ok):
    one = n.op("Mul", image(n, "UINT4"), 0.1758)
    other = n.op("Mul", image(n, "INT8" if ok else None), n.signed(4, 1, 1) / 50)
    n.thresholds(n.op(n.pick("Add", "Sub"), one, other), 4, 15, 1)


@case()
def scales_into_weights(n, ok):
    scales = np.reshape([0.3, -0.6, 1.2, 0.3 if ok else 0.5], (4, 1, 1))
    n.op("Conv", n.op("Mul", image(n, "INT4"), scales), n.integers(6, 2, 3, 3), group=2)


@case()
def drop_idle_thresholds(n, ok):
    table = [[-1.5, -0.5, 0.5, 1.5, 2.5, 3.5 if ok else 2.6]]
    x = n.custom("MultiThreshold", vector(n, "UINT2"), table, out_dtype="INT4", out_bias=-2.0)
    n.op("Neg", x)


@case()
def truncating_pool(n, ok):
    datatype, scale = n.pick("UINT4", "INT4"), 0.3
    x = n.op("Mul", image(n, datatype), scale)
    x = n.op("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2])
    options = {"rounding_mode": "FLOOR" if ok else "CEIL"}
    if n.chance(0.5):
        n.custom("Trunc", n.op("Mul", x, 4), scale, 0, 6, 4, **options)
    else:
        signed = int(datatype == "INT4")
        n.custom("Trunc", x, scale / 4, 0, 6, scale, 4, signed=signed, narrow=0, **options)


@case()
def sign_to_thresholds(n, ok):
    n.op("Sign", n.op("Mul", n.input(*((1, 40) if ok else (40,)), datatype="INT2"), 0.3))


@case()
def drop_unreachable_zero(n, ok):
    table = [[0.2, 0.7], [-2.5, -2.1]] * 2 + [[1.5, 1.5], [-1.5, -1.2 if ok else -0.5]]
    n.custom("MultiThreshold", vector(n, "INT3"), table, out_dtype="INT2", out_bias=-1.0)


@case()
def sub_to_add(n, ok):
    x = vector(n)
    n.op("Sub", *n.pick((x, n.normal(6)), (n.normal(6), x)) if ok else (x, n.normal(2, 6)))


@case()
def div_to_mul(n, ok):
    n.op("Div", *(vector(n), n.signed(6))[:: 1 if ok else -1])


@case()
def batch_norm_to_affine(n, ok):
    mean = n.normal(4) if ok else n.input(4)
    n.op("BatchNormalization", image(n), n.signed(4), n.normal(4), mean, n.positive(4), epsilon=0.1)


@case()
def absorb_output_bias(n, ok):
    n.op("Add", n.thresholds(vector(n)), -2 if ok else n.pick(0.5, 100))


@case()
def merge_constants(n, ok):
    kind = n.pick("Mul", "Add")
    n.op(kind, n.normal(6), n.op(kind, image(n), n.normal(4, 1, 1) if ok else image(n)))


@case()
def move_add_past_mul(n, ok):
    n.op("Mul", n.op("Add", vector(n), n.normal(6)), n.signed(6) if ok else vector(n))


@case()
def type_whole_constant(n, ok):
    n.op("MatMul", vector(n, "INT4"), n.integers(6, 3)[0] + (0.0 if ok else 0.5))


@case()
def merge_pad_into_conv(n, ok):
    x = n.op("Pad", image(n), ints(0, 0, 1, 0, 0, 0, 2, 1), 0 if ok else 1)
    n.op("Conv", x, n.normal(2, 4, 3, 3), pads=[1, 0, 0, 1])


@case()
def move_past_view(n, ok):
    x = n.op(n.pick("Mul", "Add"), image(n), n.normal(4, 1, 1) if ok else n.normal(2, 4, 1, 1))
    n.op(n.pick("Transpose", "Flatten"), x)


@case()
def move_past_matmul(n, ok):
    step = n.pick(("Mul", -0.3), ("Add", n.normal(6))) if ok else ("Mul", n.positive(6))
    n.op("MatMul", n.op(step[0], vector(n), step[1]), n.normal(6, 3))


@case()
def move_past_conv(n, ok):
    kind = n.pick("Mul", "Add")
    groups = 4 if ok or kind == "Add" else 2
    x = n.op(kind, image(n), n.signed(4, 1, 1))
    pads = [int(kind == "Mul" or not ok)] * 4
    n.op("Conv", x, n.normal(8, 4 // groups, 3, 3), group=groups, pads=pads)


@case()
def factor_out_offset(n, ok):
    x = n.op("Add", n.op("Mul", image(n, "UINT4"), 0.25), -2 if ok else -2.1)
    n.op("Conv", x, n.normal(2, 4, 3, 3), pads=[1] * 4)


@case()
def move_past_window(n, ok):
    x = n.op("Mul" if ok else "Add", last_image(n), n.signed(4))
    n.datatypes[x] = "FLOAT32"  # qonnx's Im2Col needs an annotation
    im2col(n, x, pad_amount=[1] * 4)


@case()
def move_past_pool(n, ok):
    max_pool(n, n.op("Mul", image(n), n.positive(4, 1, 1) if ok else n.signed(4, 1, 1)))


@case()
def drop_before_topk(n, ok):
    x = n.op("Mul", vector(n), 0.3 if ok else n.pick(-0.3, n.positive(6)))
    return n.op("TopK", x, ints(2), outputs=2)[1:]


@case()
def rank_class_bias(n, ok):
    x = n.op("Mul", n.input(8, 30, datatype="INT3"), 0.3 if ok else n.positive(30))
    return n.op("TopK", n.op("Add", x, n.normal(30) / 2), ints(30), outputs=2)[1:]


@case()
def scale_class_scores(n, ok):
    x = n.op("Mul", n.input(8, 30, datatype="INT8" if ok else None), n.signed(30))
    return n.op("TopK", n.op("Add", x, n.normal(30)), ints(30), outputs=2)[1:]


@case()
def drop_softmax(n, ok):
    x = n.op("Softmax", n.input(3, 6), axis=1 if ok else 0)
    return n.op("TopK", x, ints(1), outputs=2)[1:]


@case()
def move_bias_past_join(n, ok):
    other = vector(n) if ok else n.input(2, 6)
    n.op(n.pick("Add", "Sub"), other, n.op("Add", vector(n), n.normal(6)))


@case()
def move_scale_past_join(n, ok):
    scales = 0.3, np.float32(0.3) * (n.pick(1, 4, -1) if ok else 1.5)
    n.op(n.pick("Add", "Sub"), *(n.op("Mul", vector(n, "INT4"), scale) for scale in scales))


@case()
def move_past_concat(n, ok):
    parts = n.op(n.pick("Mul", "Add"), image(n), n.normal(4, 1, 1)), image(n)
    n.op("Concat", *parts, axis=1 if ok else 2)


@case()
def split_output_scale(n, ok):
    n.thresholds(vector(n), out_dtype="INT2", out_scale=0.5 if ok else 1.0, out_bias=-2.0)


@case()
def absorb_add(n, ok):
    n.thresholds(n.op("Add", image(n), n.normal(4, 1, 1) if ok else n.normal(6, 1)), n.pick(1, 4))


@case()
def absorb_mul(n, ok):
    scale = (n.signed(4) * [1, 1, 1, 0]).reshape(4, 1, 1) if ok else n.positive(6)
    n.thresholds(n.op("Mul", image(n), scale), 4, spread=1)


@case()
def merge_thresholds(n, ok):
    first = n.thresholds(vector(n), 6, 7, 1, out_dtype="INT3", out_bias=-4.0)
    return n.thresholds(first, n.pick(1, 6)), *[first] * (not ok)


@case()
def threshold_before_max_pool(n, ok):
    x = max_pool(n, image(n))
    n.thresholds(x, 4, spread=1, out_scale=1.0 if ok else -1.0)


@case()
def mean_to_pool(n, ok):
    axes = n.pick([2, 3], [1, 2]) if ok else [1, 3]
    n.op("ReduceMean", image(n), axes=axes, keepdims=n.pick(0, 1))


@case()
def merge_views(n, ok):
    x = n.op("Transpose", image(n), perm=TO_LAST)
    x = n.op("Transpose", x, perm=n.pick(TO_FIRST, [0, 1, 3, 2])) if ok else n.op("Flatten", x)
    n.op("Relu", x)


@case()
def threshold_before_view(n, ok):
    x = n.op("Transpose", last_image(n), perm=TO_FIRST)
    n.thresholds(x, 4) if ok else n.thresholds(n.op("Flatten", x), 144)


@case()
def absorb_sign_into_weights(n, ok):
    sums = n.op("Conv", image(n, "INT4"), n.integers(3, 4, 3, 3))
    return n.op("Mul", sums, np.sign(n.signed(3, 1, 1))), *[sums] * (not ok)


@case()
def split_sign_at_pool(n, ok):
    max_pool(n, n.op("Mul", image(n, "INT4" if ok else None), n.signed(4, 1, 1)))


@case()
def move_past_relu(n, ok):
    n.op("Relu", n.op("Mul", vector(n, "INT4"), n.positive(6) if ok else n.signed(6)))


@case()
def relu_to_thresholds(n, ok):
    n.op("Relu", vector(n, "INT4" if ok else "INT16"))


@case()
def trunc_to_thresholds(n, ok):
    x = n.op("Mul", image(n, "INT8"), 0.25)
    if ok:
        n.custom("Trunc", x, 0.25, 0, 8, 2, 4, signed=1, narrow=0, rounding_mode="ROUND")
    else:
        n.custom("Trunc", x, 0.25, 0, 8, 4, rounding_mode="ROUND")


@case()
def average_to_sum(n, ok):
    window = {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": int(ok)}
    x = n.op("AveragePool", image(n, "INT4"), **window)
    return x, n.op("GlobalAveragePool", image(n, "UINT4" if ok else None))


@case()
def share_view(n, ok):
    x = n.input(1, 3, 3, 3)
    n.op("Add", *(n.op("Transpose", x, perm=p) for p in (TO_LAST, TO_LAST if ok else TO_FIRST)))


@case()
def pad_before_view(n, ok):
    x = n.op("Transpose", last_image(n), perm=TO_FIRST)
    n.op("Pad", x, ints(0, 0, 1, 2, 0, 0, 0, 1), mode="constant" if ok else "edge")


@case()
def transpose_into_weights(n, ok):
    x = n.op("Flatten", n.op("Transpose", last_image(n), perm=TO_FIRST), axis=1 if ok else 2)
    n.op("MatMul", x, n.integers(144 if ok else 36, 3))


@case()
def move_view_past_join(n, ok):
    one = n.op("Transpose", last_image(n), perm=TO_FIRST)
    if not ok:
        n.op("Add", one, n.input(1, 4, 1, 1))
    elif n.chance(0.5):
        n.op("Concat", n.input(1, 2, 6, 6), one, axis=1)
    else:
        n.op("Sub", image(n), one)


@case()
def pool_channels_last(n, ok):
    options = n.pick({"ceil_mode": 1}, {"auto_pad": "SAME_LOWER"}) if ok else {"dilations": [2, 2]}
    max_pool(n, n.input(1, 2, 5, 7, datatype="INT4"), **options)


@case()
def conv_to_matmul(n, ok):
    groups, rank = n.pick(1, 2, 4), n.pick(1, 2)
    weights = n.integers(4, 4 // groups, *(3, 2)[:rank], datatype=n.pick("INT4", "BIPOLAR"))
    x = n.input(*IMAGE[: 2 + rank], datatype=n.pick("INT4", "BIPOLAR"))
    window = {"pads": [1, 0, 2, 1][: 2 * rank], "strides": [2, 1][:rank], "dilations": [2] * rank}
    n.op("Conv", x, weights if ok else weights[0] + 0.5, group=groups, **window)


@case()
def bipolar_to_xnor(n, ok):
    x = n.op("Flatten", max_pool(n, image(n, "BIPOLAR")))
    n.op("MatMul", x, n.integers(36, 3, datatype="BIPOLAR" if ok else "TERNARY"))


@case()
def put_channels_last(n, ok):
    x = image(n, "INT4" if ok else None)
    n.thresholds(n.op("Mul", x, n.integers(4, 1, 1)), 4)


@case()
def round_thresholds(n, ok):
    n.thresholds(image(n, "INT3" if ok else None), 4, 7, 5)


@case()
def make_window(n, ok):
    kernel = n.pick(1, 3) if ok else 3
    options = {"stride": [2, 2]} if kernel == 1 else {"pad_amount": [1, 0, 2, 1]}
    im2col(n, last_image(n), kernel, pad_value=int(not ok), **options)


@case()
def make_padding(n, ok):
    n.op("Pad", last_image(n, n.pick("INT4", "BIPOLAR")), ints(0, 1, 2, int(not ok), 0, 0, 1, 0))


@case()
def make_max_pool(n, ok):
    window = {"kernel_shape": [2, 2], "strides": n.pick([2, 2], [1, 2]), "pads": [n.pick(0, 1)] * 4}
    n.custom("MaxPoolNHWC", last_image(n, "INT4" if ok else None), **window)


@case()
def make_average_pool(n, ok):
    sizes = {"kernel": 3, "stride": n.pick(1, 3), "ibits": 4 if ok else 5, "obits": 4}
    n.custom("QuantAvgPool2d", last_image(n), signed=1, data_layout="NHWC", **sizes)


@case()
def make_global_pool(n, ok):
    n.op("ReduceSum", last_image(n, n.pick("INT4", "BIPOLAR")), ints(1, 2) if ok else ints(2, 3))


@case("make-window")
def make_vvau(n, ok):
    matrix = n.integers(9, 4, 4)[0] * (np.eye(4) if ok else 1)
    sums = n.op("MatMul", im2col(n, last_image(n), depthwise=1), (matrix.reshape(36, 4), "INT4"))
    n.thresholds(sums, 4, spread=30, whole=True, data_layout="NHWC")


@case()
def make_mvau(n, ok):
    datatype = n.pick("INT4", "BIPOLAR") if ok else "INT32"
    weights = n.integers(6, 3, datatype=n.pick("INT4", "BIPOLAR"))
    n.thresholds(
        n.op("MatMul", vector(n, datatype), weights), 3, whole=True, out_dtype="INT2", out_bias=-2.0
    )


@case()
def make_thresholding(n, ok):
    n.thresholds(last_image(n), 4 if ok else 6, whole=True, data_layout="NHWC" if ok else "NCHW")


@case()
def make_channelwise(n, ok):
    n.op(n.pick("Mul", "Add"), last_image(n), n.integers(4) if ok else n.normal(4))


@case()
def make_adder(n, ok):
    types = [n.pick("INT4", "UINT2", "BIPOLAR", "BINARY", "TERNARY") for _ in range(2)]
    inputs = n.input(1, 64, datatype=types[0]), n.input(1, 64 if ok else 1, datatype=types[1])
    n.op(n.pick("Add", "Sub"), *inputs)


@case()
def make_concat(n, ok):
    n.op("Concat", last_image(n), last_image(n, n.pick("INT4", "UINT4")), axis=3 if ok else 1)


@case()
def make_label_select(n, ok):
    return n.op("TopK", vector(n, "INT2"), ints(3), largest=int(ok), outputs=2)[1:]


@case("make-channelwise", "make-mvau")
def remove_flatten(n, ok):
    x = n.op("Add", last_image(n), n.integers(4)) if ok else last_image(n)
    n.op("MatMul", n.op("Flatten", x), n.integers(144, 3))


@case()
def make_duplicate(n, ok):
    def added(x, input_type, output_type):
        types = {
            "inputDataType": input_type,
            "paramDataType": "INT4",
            "outputDataType": output_type,
        }
        common = {"domain": LAYERS, "backend": "fpgadataflow", "NumChannels": 6, "PE": 1}
        return n.op("ChannelwiseOp", x, n.integers(6), Func="add", **types, **common)

    x = vector(n, "INT4")
    first = added(x, "INT4", "INT5")
    outputs = [added(first, "INT5", "INT6")]
    return [*outputs, first, added(x, "INT4", "INT5")] if ok else outputs


@case()
def copy_past_fork(n, ok):
    x = n.op("Mul", vector(n), n.normal(6))
    n.op("Add", n.op("Relu", x), x if ok else vector(n))


def resize(n, x, *factors, mode="nearest"):
    modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    scales = n.constant(factors)
    made = n.op("Resize", x, scales, mode=mode, **modes)
    n.nodes[-1].input.insert(1, "")
    return made


def cut(n, x, start, stop, axis, step=1):
    return n.op("Slice", x, ints(start), ints(stop), ints(axis), ints(step))


def stream(n, *shape):
    """What make-channelwise turns into a layer's output."""
    return n.op("Add", n.input(*shape, datatype="INT4"), n.integers(shape[-1]))


@case()
def deconv_to_conv(n, ok):
    groups, weights = n.pick(1, 2), n.normal(4, 3, 3, 2)
    weights = n.quant(weights, n.positive(1, 3, 1, 1) / 4) if ok else weights
    sizes = {"strides": [2, 3], "pads": [n.pick(0, 1, 3), 0, 1, 1], "output_padding": [1, 2]}
    n.op("ConvTranspose", image(n), weights, n.normal(3 * groups), group=groups, **sizes)


@case()
def integer_table(n, ok):
    table = n.quant(n.normal(4, 3), n.positive(3) if ok else n.positive(4, 1))
    n.op("Gather", table, n.op("Cast", vector(n, "UINT2"), to=7))


@case()
def split_to_slices(n, ok):
    parts = n.op("Split", image(n) if ok else n.normal(*IMAGE), ints(1, 2, 1), axis=1, outputs=3)
    return n.op("Add", parts[0], image(n)), parts[2]


@case()
def pick_to_slice(n, ok):
    indices = n.pick(ints(1, 3, 5), np.array(-1)) if ok else ints(1, 2, 5)
    return n.op("Gather", image(n), indices, axis=2), resize(n, image(n), 1, 1, 0.5, 0.5 + (not ok))


@case()
def slice_into_padding(n, ok):
    sums = n.op("Conv", n.input(1, 2, 9), n.normal(3, 2, 3), pads=[4, 4], strides=[n.pick(1, 2)])
    cut(n, sums, n.pick(0, 1), -2 if ok else 2, 2)


@case()
def move_past_selection(n, ok):
    def moved():
        return n.op(n.pick("Mul", "Add"), image(n), n.normal(4, 1, 1))

    alike = n.op("Mul", n.input(1, 8, 2, 2), n.normal(2 if ok else 8, 1, 1).repeat(1 + 3 * ok, 0))
    return (
        resize(n, moved(), 1, 1, 2, 3, mode="nearest" if ok else "linear"),
        cut(n, moved(), 1, 4, 1, 2) if ok else cut(n, moved(), 3, 0, 1, -1),
        n.op("DepthToSpace", alike, blocksize=2, mode="CRD"),
        n.op("SpaceToDepth", moved() if ok else image(n), blocksize=2),
    )


@case()
def move_scale_past_product(n, ok):
    x, gate = image(n, "INT4" if ok else None), n.input(4, 1, 1, datatype="UINT4")
    shifted = n.op("Add", n.op("Mul", gate, 0.25), 0.75)
    scaled = n.op("Mul", x, n.signed(4, 1, 1))
    return n.op("Mul", scaled, shifted), n.op("Abs", scaled)


@case()
def threshold_before_selection(n, ok):
    x, mode = image(n, None if ok else "INT4"), n.pick("DCR", "CRD")
    deep = n.op("Tile", x, ints(1, 2, 1, 1))
    return (
        n.thresholds(resize(n, x, 1, 1, 2, 2, mode="nearest" if ok else "linear"), 4),
        n.thresholds(cut(n, x, 1, 3, 1), 2),
        n.thresholds(n.op("Concat", x, x, axis=1), 8),
        n.thresholds(n.op("DepthToSpace", deep, blocksize=2, mode=mode), 2),
    )


@case()
def maximum_to_pool(n, ok):
    every = ([2, 3], [-1], [1], [1, 2]) if ok else ([1, 3],)
    return [n.op("ReduceMax", image(n), axes=axes, keepdims=n.pick(0, 1)) for axes in every]


@case()
def slice_before_view(n, ok):
    cut(n, n.op("Transpose", image(n), perm=TO_FIRST if ok else TO_LAST), 1, 4, n.pick(1, 2), 2)


@case()
def transpose_into_columns(n, ok):
    x = n.thresholds(n.op("MatMul", vector(n), n.integers(6, 24)), 24)
    last = n.op("Transpose", n.op("Reshape", x, ints(1, 4, 2, 3)), perm=TO_LAST)
    return [last] if ok else [last, x]


@case()
def move_view_past_product(n, ok):
    x = n.op("Transpose", last_image(n, "INT4" if ok else None), perm=TO_FIRST)
    return n.op("Mul", n.input(*n.pick((4, 1, 1), IMAGE), datatype="UINT2"), x), n.op("Abs", x)


@case()
def space_to_windows(n, ok):
    n.op("SpaceToDepth", image(n, "INT4" if ok else None), blocksize=n.pick(2, 3))


@case()
def make_pixel_padding(n, ok):
    ones = np.ones((4, 1, 1, 1)), "BINARY"
    sizes = {"group": 4, "kernel_shape": [1, 1], "strides": [2, n.pick(1, 3)]}
    n.op("ConvTranspose", image(n, n.pick("INT4", "BIPOLAR") if ok else None), ones, **sizes)


@case()
def make_upsample(n, ok):
    factor = n.pick(1, 2, 3) if ok else 1.5
    return resize(n, image(n, "INT4"), 1, 1, factor, 2), resize(n, last_image(n), 1, 2, factor, 1)


@case()
def depth_to_rows(n, ok):
    x = n.op("MatMul", last_image(n), n.integers(4, 8)) if n.chance(0.5) else last_image(n)
    x = n.op("Transpose", n.thresholds(x, data_layout="NHWC"), perm=TO_FIRST)
    x = n.op("DepthToSpace", x, blocksize=2, mode=n.pick("DCR", "CRD", "CRD"))
    return [n.op("MatMul", x, n.integers(12, 2)) if ok else x]


@case()
def make_multiplier(n, ok):
    other = n.input(1, 1, n.pick(1, 6), 4, datatype=n.pick("UINT4", "BIPOLAR") if ok else "INT32")
    n.op("Mul", last_image(n), other)


@case("make-adder")
def make_abs_diff(n, ok):
    x = last_image(n, "INT4" if ok else None)
    return n.op("Abs", n.op("Sub", x, last_image(n))), n.op("Abs", x)


@case("make-channelwise")
def make_split(n, ok):
    x = stream(n, 1, 3, 6)
    return cut(n, x, 2, 6, 2), cut(n, x, 0, 2 if ok else 1, -1)


@case("make-channelwise")
def make_crop(n, ok):
    sources = (stream(n, 1, 6, 6, 6), stream(n, 1, 6, 6)) if ok else (last_image(n),)
    return [cut(n, x, 2, n.pick(3, 6), axis, n.pick(1, 2)) for x in sources for axis in (1, -1)]


@case()
def make_lookup(n, ok):
    table = n.integers(*n.pick((4,), (4, 3))) if ok else n.normal(4, 3)
    n.op("Gather", table, n.op("Cast", vector(n, "UINT2"), to=7))


@case("make-channelwise")
def make_reshape(n, ok):
    x = stream(n, 1, 4, 6)
    x = n.op("Reshape", x, ints(1, 6, 4)) if ok else n.op("Transpose", x, perm=[0, 2, 1])
    n.op("Add", x, n.integers(4))


@case()
def make_valley(n, ok):
    table = n.pick([0, -1, 0, 1], [2, 1, 0, 1], [5, 4, 3, 4]) if ok else [0, -1, 1, 2]
    n.op("Gather", (table, "INT4"), n.op("Cast", vector(n, "UINT2"), to=7))


@case()
def drop_expand(n, ok):
    gate = n.op("Expand", n.input(1, 4, 1, 1), ints(*IMAGE))
    n.op("Mul", image(n) if ok else n.input(1, 4, 1, 6), gate)


@case()
def drop_empty_pad(n, ok):
    n.op("Relu", n.op("Pad", vector(n), ints(0, 0, 0, int(not ok))))


@case()
def threshold_before_reshape(n, ok):
    x = n.op("Reshape", n.input(1, 144), ints(*IMAGE))
    n.thresholds(n.op("Add", x, n.normal(4, 6, 6) if ok else n.normal(4, 1, 1)), 4)
