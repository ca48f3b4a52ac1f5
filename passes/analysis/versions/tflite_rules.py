"""The version that each TFLite builtin needs.

As in TensorFlow's versioning tool, the first rule that holds wins, even where a later one has a
higher number. If none does, or the op is not listed, it is version 1.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from stitchboard.model.formats.tflite.records import Operand, Operator

_ABSENT = Operand("")
_UNSET = (None, 0, "NONE", "FLOAT32")  # an option's zero, as a number or as an enum's word


@dataclass(frozen=True)
class Condition:
    words: str
    holds: Callable[[Operator], bool]

    def __and__(self, other: Condition) -> Condition:
        return Condition(
            f"{self.words}, and {other.words}", lambda op: self.holds(op) and other.holds(op)
        )


def _input(op: Operator, port: int = 0) -> Operand:
    return (op.inputs[port] if port < len(op.inputs) else None) or _ABSENT


def _output(op: Operator, port: int = 0) -> Operand:
    return (op.outputs[port] if port < len(op.outputs) else None) or _ABSENT


def takes(*types: str, port: int = 0) -> Condition:
    subject = f"input {port}" if port else "the input"
    return Condition(
        f"{subject} is {' or '.join(types)}", lambda op: _input(op, port).element in types
    )


def gives(element: str, port: int = 0) -> Condition:
    subject = f"output {port}" if port else "the output"
    return Condition(f"{subject} is {element}", lambda op: _output(op, port).element == element)


def keeps(element: str) -> Condition:
    return Condition(f"input and output are {element}", (takes(element) & gives(element)).holds)


def touches(*types: str) -> Condition:
    return Condition(
        f"the input or the output is {' or '.join(types)}",
        lambda op: _input(op).element in types or _output(op).element in types,
    )


def weighted(data: str, weights: str, port: int = 1) -> Condition:
    """The condition that input and output are of type `data`, and the weights of `weights`."""
    both = keeps(data) & takes(weights, port=port)
    return Condition(f"the data is {data} with {weights} weights", both.holds)


def rank_above(rank: int) -> Condition:
    return Condition(
        f"the input has more than {rank} axes", lambda op: len(_input(op).shape) > rank
    )


def option(name: str) -> Condition:
    return Condition(f"{name} is set", lambda op: op.node.get(name) not in _UNSET)


def channel_scales(axis: int) -> Condition:
    """The condition that the weights have a scale for each channel, even if there is only one."""
    return Condition("each channel has its own scale", lambda op: _spans(_input(op, 1), axis))


def _spans(tensor: Operand, axis: int) -> bool:
    return 0 <= axis < len(tensor.shape) and 0 < tensor.scale_count == tensor.shape[axis]


def _is_per_axis(tensor: Operand) -> bool:
    return tensor.scale_count > 1 and _spans(tensor, tensor.axis)


def _is_grouped(op: Operator) -> bool:
    data, weights = _input(op).shape, _input(op, 1).shape
    return min(len(data), len(weights)) > 3 and data[3] != weights[3]


def _broadcasts_widely(op: Operator) -> bool:
    one, other = _input(op).shape, _input(op, 1).shape
    return one != other and max(len(one), len(other)) > 4


def _scales_up(op: Operator) -> bool:
    one, other, result = (t.first_scale for t in (_input(op), _input(op, 1), _output(op)))
    return all((one, other, result)) and one * other / result >= 1


ASYMMETRIC = Condition(
    "inputs are quantised asymmetrically", option("asymmetric_quantize_inputs").holds
)
BIAS_GIVEN = Condition("it has a bias", lambda op: len(op.inputs) == 4 and bool(op.inputs[3]))
NO_BIAS_INPUT = Condition("it has no input for a bias", lambda op: len(op.inputs) == 2)
DILATED = Condition(
    "the filter is dilated",
    lambda op: any(op.node.get(f"dilation_{side}_factor", 1) != 1 for side in "wh"),
)
GROUPED = Condition("the channels are convolved in groups", _is_grouped)
SHUFFLED = Condition(
    "the weights are shuffled", lambda op: op.node.get("weights_format") == "SHUFFLED4x16INT8"
)
SPARSE = Condition("the weights are sparse", lambda op: _input(op, 1).is_sparse)
FULL_KERNEL = Condition("the kernel is FULL", lambda op: op.node.get("kernel_type") != "BASIC")
BASIC_KERNEL = Condition("the kernel is BASIC", lambda op: not FULL_KERNEL.holds(op))
WIDE_BROADCAST = Condition("it broadcasts over more than 4 axes", _broadcasts_widely)
NOT_RANK_4 = Condition("the input does not have 4 axes", lambda op: len(_input(op).shape) != 4)
ANY_RANK_5 = Condition(
    "an input has 5 axes", lambda op: any(len(_input(op, port).shape) == 5 for port in range(3))
)
QUANTISED = Condition("it is quantised", lambda op: _input(op).has_quantisation)
UNQUANTISED = Condition("it is not quantised", lambda op: not QUANTISED.holds(op))
BOTH_UNQUANTISED = Condition(
    "neither input is quantised",
    lambda op: not (_input(op).has_quantisation or _input(op, 1).has_quantisation),
)
FREE_SCALES = Condition(
    "the scales need not be powers of two",
    lambda op: op.has_options and not op.node.get("pot_scale_int16"),
)
SCALES_UP = Condition("the product of the input scales is at least the output's", _scales_up)
INPUT_PER_AXIS = Condition("it has a scale for each channel", lambda op: _is_per_axis(_input(op)))
OUTPUT_PER_AXIS = Condition(
    "the output has a scale for each channel", lambda op: _is_per_axis(_output(op))
)
ROW_SCALES = Condition(
    "each row of the table has its own scale",
    lambda op: _input(op, 1).scale_count > 1 and _spans(_input(op, 1), 0),
)
NOT_BOOL = Condition("the input is not bool", lambda op: _input(op).element != "bool")
ALWAYS = Condition("no runtime has an older version of this op", lambda op: True)


Rules = tuple[tuple[int, Condition], ...]

_INT8 = takes("int8")
_INT16 = takes("int16")
_FLOAT16 = takes("float16")
_FLOAT8_TYPES = ("float8e4m3fn", "float8e5m2")
_FLOAT8 = takes(*_FLOAT8_TYPES)
_ALL_INT16 = keeps("int16")
_HYBRID = weighted("float32", "int8")
_TYPED_BIAS = weighted("int16", "int8") & option("quantized_bias_type")
_HYBRID_CELL = takes("int8", port=1) & gives("float32")
_HYBRID_LSTM = weighted("float32", "int8", port=2)

# Ops that share their rules share an entry.
_TABLE: dict[str, Rules] = {
    "ABS": (
        (5, takes("int32")),
        (3, _INT16 & QUANTISED),
        (4, _INT16),
        (2, takes("int8", "uint8")),
    ),
    "ADD": (
        (6, _FLOAT16),
        (5, _INT16 & UNQUANTISED),
        (4, takes("int64")),
        (3, _ALL_INT16 & FREE_SCALES),
        (2, _INT8),
    ),
    "ARG_MAX ARG_MIN": ((3, takes("bool")), (2, _INT8)),
    "AVERAGE_POOL_2D MAX_POOL_2D LOGISTIC TANH": ((3, _ALL_INT16), (2, _INT8)),
    "BATCH_MATMUL": ((3, _INT16), (2, _INT8), (4, _HYBRID & ASYMMETRIC)),
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND": ((4, _INT16), (3, NOT_RANK_4), (2, _INT8)),
    "BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN UNIDIRECTIONAL_SEQUENCE_RNN RNN": (
        (3, _HYBRID_CELL & ASYMMETRIC),
        (2, _HYBRID_CELL),
    ),
    "BROADCAST_TO": ((4, _FLOAT8), (3, takes("int8", "int16")), (2, ALWAYS)),
    "CAST": (
        (9, touches(*_FLOAT8_TYPES)),
        (8, touches("int2", "uint4")),
        (7, touches("bfloat16")),
        (6, takes("int4") & gives("float32")),
        (5, touches("float64", "float16")),
        (4, touches("uint16")),
        (3, touches("int8")),
        (2, touches("uint32")),
    ),
    "CONCATENATION": (
        (7, _FLOAT8),
        (6, _FLOAT16),
        (5, takes("int4")),
        (4, takes("uint32")),
        (3, _INT16),
        (2, _INT8),
    ),
    "CONV_2D": (
        (8, _TYPED_BIAS),
        (6, GROUPED),
        (4, weighted("int16", "int16")),
        (3, weighted("int8", "int8")),
        (7, weighted("int8", "int4")),
        (5, _HYBRID & channel_scales(0)),
        (2, _HYBRID),
    ),
    "COS SIN": ((2, _FLOAT16),),
    "DEPTH_TO_SPACE GREATER LESS_EQUAL LOG_SOFTMAX SPACE_TO_DEPTH SQUARED_DIFFERENCE SUM": (
        (2, _INT8),
    ),
    "DEPTHWISE_CONV_2D": (
        (5, weighted("int16", "int16")),
        (6, _HYBRID & channel_scales(3)),
        (4, _HYBRID),
        (3, weighted("int8", "int8")),
        (7, weighted("int8", "int4")),
        (2, DILATED),
    ),
    "DEQUANTIZE": (
        (9, _FLOAT8),
        (8, takes("uint4")),
        (7, takes("int2")),
        (6, takes("int4")),
        (3, takes("int16", "float16")),
        (5, _INT8 & INPUT_PER_AXIS),
        (2, _INT8),
    ),
    "DIV": ((2, WIDE_BROADCAST),),
    "DYNAMIC_UPDATE_SLICE": (
        (6, takes("bfloat16")),
        (5, takes("int4")),
        (4, _INT16),
        (3, _FLOAT16),
        (2, takes("int64", port=2)),
    ),
    "EMBEDDING_LOOKUP": (
        (4, takes("int4", port=1)),
        (4, ROW_SCALES),
        (5, takes("int2", port=1)),
    ),
    "EQUAL": ((5, _INT16), (3, takes("string")), (2, _INT8)),
    "EXP FLOOR_MOD LOG REDUCE_PROD SQRT": ((2, takes("int8", "int16")),),
    "FAKE_QUANT": ((2, option("narrow_range")),),
    "FILL": (
        (5, takes(*_FLOAT8_TYPES, port=1)),
        (4, takes("float16", port=1)),
        (3, takes("int8", "int16", port=1)),
        (2, takes("bool", "string", port=1)),
    ),
    "FLOOR_DIV": ((3, takes("int8", "int16")), (2, takes("float32"))),
    "FULLY_CONNECTED": (
        (14, takes("int2", port=1)),
        (13, weighted("int16", "int4")),
        (12, _HYBRID & channel_scales(0)),
        (11, _TYPED_BIAS),
        (8, SPARSE),
        (7, weighted("int16", "int16")),
        (6, NO_BIAS_INPUT),
        (5, option("keep_num_dims")),
        (4, weighted("int8", "int8")),
        (10, weighted("int8", "int4")),
        (9, _HYBRID & ASYMMETRIC),
        (3, _HYBRID),
        (2, SHUFFLED),
    ),
    "GATHER": (
        (8, _FLOAT8),
        (7, takes("int4")),
        (6, takes("int16", port=1)),
        (5, option("batch_dims")),
        (4, _INT16),
        (3, takes("bool")),
        (2, _INT8),
    ),
    "GATHER_ND": (
        (6, _FLOAT8),
        (5, takes("bool")),
        (4, takes("int16", port=1)),
        (3, _INT16),
        (2, takes("string")),
    ),
    "GELU": ((3, _FLOAT16), (2, takes("int8", "uint8"))),
    "GREATER_EQUAL LESS MEAN MIRROR_PAD REDUCE_MAX REDUCE_MIN RELU6 RSQRT": (
        (3, _INT16),
        (2, _INT8),
    ),
    "L2_NORMALIZATION": ((2, gives("int8")),),
    "LEAKY_RELU": ((2, _INT16),),
    "LSTM": (
        (5, FULL_KERNEL & weighted("int16", "int8", port=2)),
        (4, FULL_KERNEL & _HYBRID_LSTM & ASYMMETRIC),
        (3, FULL_KERNEL & _HYBRID_LSTM),
        (2, BASIC_KERNEL),
    ),
    "MAXIMUM MINIMUM": ((4, _ALL_INT16), (3, WIDE_BROADCAST), (2, _INT8)),
    "MUL": (
        (8, _FLOAT16),
        (7, _INT16 & BOTH_UNQUANTISED),
        (7, takes("uint32")),
        (6, takes("complex64")),
        (5, takes("int64")),
        (4, _INT16),
        (3, SCALES_UP),
        (2, _INT8),
    ),
    "NOT_EQUAL": ((4, _INT16), (3, takes("string")), (2, _INT8)),
    "PACK": ((5, _FLOAT8), (2, _INT8), (3, _ALL_INT16), (4, takes("uint32"))),
    "PAD PADV2": ((6, _FLOAT8), (5, takes("bool")), (4, rank_above(4)), (3, _INT16), (2, _INT8)),
    "QUANTIZE": (
        (5, touches("uint4")),
        (4, touches("int4")),
        (3, OUTPUT_PER_AXIS),
        (2, gives("int16")),
    ),
    "RANGE": ((2, takes("int64")),),
    "RELU": ((3, _INT16), (2, takes("int8", "uint8"))),
    "RESIZE_BILINEAR": ((4, _INT16), (3, option("half_pixel_centers")), (2, _INT8)),
    "RESIZE_NEAREST_NEIGHBOR": (
        (4, _INT16),
        (3, option("half_pixel_centers")),
        (3, option("align_corners")),
        (2, _INT8),
    ),
    "REVERSE_V2": ((4, _FLOAT8), (3, _INT8), (2, takes("bool"))),
    "SELECT": ((4, takes("uint32")), (3, ANY_RANK_5), (2, _INT8)),
    "SELECT_V2": ((2, takes("uint32")),),
    "SIGN": ((2, takes("int32")),),
    "SLICE": (
        (8, _FLOAT16),
        (7, takes("int4")),
        (6, takes("uint32")),
        (5, rank_above(4)),
        (4, _INT16),
        (3, takes("string")),
        (2, _INT8),
    ),
    "SOFTMAX": ((4, _FLOAT16), (3, _INT16), (2, _INT8)),
    "SPARSE_TO_DENSE": ((3, takes("int8", "uint8", port=2)), (2, takes("int64", port=2))),
    "SPLIT": (
        (5, takes(*_FLOAT8_TYPES, port=1)),
        (4, takes("int16", port=1)),
        (3, takes("int32", port=1)),
        (2, takes("int8", port=1)),
    ),
    "SPLIT_V": ((3, _FLOAT8), (2, _INT8)),
    "SQUEEZE": ((2, takes("string")),),
    "STRIDED_SLICE": (
        (8, option("offset")),
        (7, takes("uint32")),
        (6, option("ellipsis_mask")),
        (6, option("new_axis_mask")),
        (5, takes("string")),
        (4, rank_above(4)),
        (3, takes("bool")),
        (2, _INT8),
    ),
    "SUB": (
        (5, _ALL_INT16 & FREE_SCALES),
        (4, takes("int64")),
        (3, WIDE_BROADCAST),
        (2, _INT8),
    ),
    "SVDF": ((3, _INT8), (4, _HYBRID & ASYMMETRIC), (2, _HYBRID)),
    "TILE": ((3, _INT8), (2, takes("string"))),
    "TOPK_V2": ((3, _INT16), (3, takes("int16", port=1)), (3, gives("int16", port=1)), (2, _INT8)),
    "TRANSPOSE": (
        (9, _FLOAT16),
        (8, rank_above(6)),
        (8, takes("bfloat16")),
        (7, takes("int4")),
        (6, rank_above(5)),
        (5, _INT16),
        (4, rank_above(4)),
        (3, takes("bool")),
        (2, _INT8),
    ),
    "TRANSPOSE_CONV": (
        (5, _TYPED_BIAS),
        (4, option("fused_activation_function")),
        (3, BIAS_GIVEN),
        (2, takes("int8", port=1)),
    ),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (
        (5, weighted("int16", "int8", port=2)),
        (4, option("diagonal_recurrent_tensors")),
        (3, _HYBRID_LSTM & ASYMMETRIC),
        (2, _HYBRID_LSTM),
    ),
    "UNPACK": (
        (6, _FLOAT8),
        (2, takes("int8", "uint8")),
        (3, takes("bool")),
        (4, _ALL_INT16),
        (5, takes("float16", "bfloat16")),
    ),
    "WHERE": ((2, NOT_BOOL),),
}
RULES = {op: rules for ops, rules in _TABLE.items() for op in ops.split()}
