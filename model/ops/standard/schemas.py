"""ONNX's own schemas, as definitions like those of the custom ops."""

import inspect
import re
from functools import cache

import onnx
from onnx import defs, helper

from stitchboard.model.ir.records import AttributeKind
from stitchboard.model.ir.value_types import ELEMENT_NAMES
from stitchboard.model.ops.attributes import Attr
from stitchboard.model.ops.definition import Family, OpDefinition

STANDARD_DOMAINS = ("", "ai.onnx.ml", "ai.onnx.preview.training", "ai.onnx.training")
PARAMETER = defs.OpSchema.FormalParameterOption
NEWEST_IR = onnx.IR_VERSION
NEWEST_OPSET = defs.onnx_opset_version()
RANDOM_OPS = {
    "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial",
    "Bernoulli",
}  # fmt: skip

# What the schemas say in prose only. "" stands for any op.
_CHOICES: dict[tuple[str, str], tuple[str, ...]] = {
    ("", "auto_pad"): ("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"),
    ("Pad", "mode"): ("constant", "reflect", "edge", "wrap"),
    ("Resize", "mode"): ("nearest", "linear", "cubic"),
    ("Resize", "nearest_mode"): ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    ("Resize", "keep_aspect_ratio_policy"): ("stretch", "not_larger", "not_smaller"),
    ("Resize", "coordinate_transformation_mode"): (
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
        "tf_half_pixel_for_nn", "tf_crop_and_resize",
    ),
    ("DepthToSpace", "mode"): ("DCR", "CRD"),
    ("BitShift", "direction"): ("LEFT", "RIGHT"),
    ("Gelu", "approximate"): ("none", "tanh"),
    **dict.fromkeys(
        (("LSTM", "direction"), ("GRU", "direction"), ("RNN", "direction")),
        ("forward", "reverse", "bidirectional"),
    ),
}  # fmt: skip
# Zero in one of these can crash ONNX's shape inference.
_POSITIVE = {"strides", "dilations", "kernel_shape", "group", "blocksize", "num_outputs"}
_MEMBERS = {
    Family.COMPUTE: "Attention Conv ConvInteger ConvTranspose DeformConv Einsum GRU Gemm LSTM "
    "MatMul MatMulInteger QLinearConv QLinearMatMul RNN",
    Family.ACTIVATION: "Celu Clip Elu Erf Gelu HardSigmoid HardSwish Hardmax LeakyRelu LogSoftmax "
    "Mish PRelu Relu Selu Sigmoid Sign Softmax Softplus Softsign Swish Tanh ThresholdedRelu",
    Family.QUANTISE: "Cast CastLike DequantizeLinear DynamicQuantizeLinear QuantizeLinear",
    Family.POOL: "ArgMax ArgMin TopK",
    Family.NORMALISE: "Dropout LRN",
    Family.ARITHMETIC: "Abs Add And BitShift Ceil Cos CumSum Div Equal Exp Floor Greater "
    "GreaterOrEqual Less LessOrEqual Log Max Mean Min Mod Mul Neg Not Or Pow Reciprocal Round "
    "Sin Sqrt Sub Sum Where Xor",
    Family.SHAPE: "Concat ConstantOfShape DepthToSpace Expand Flatten Gather GatherElements "
    "GatherND Identity Pad Range Reshape Resize Scatter ScatterElements ScatterND Shape Size "
    "Slice SpaceToDepth Split Squeeze Tile Transpose Trilu Unsqueeze Upsample",
    Family.CONTROL: "If Loop Scan SequenceMap",
}
_FAMILIES = {name: family for family, names in _MEMBERS.items() for name in names.split()}


@cache
def schema_of(domain: str, op_type: str, version: int) -> defs.OpSchema | None:
    try:
        return defs.get_schema(op_type, min(version, 1 << 30), domain)
    except (defs.SchemaError, TypeError):
        return None


@cache
def op_names(domain: str) -> tuple[str, ...]:
    return tuple(schema.name for schema in defs.get_all_schemas() if schema.domain == domain)


def first_version(domain: str, op_type: str) -> int | None:
    versions = range(1, NEWEST_OPSET + 1)
    return next((v for v in versions if schema_of(domain, op_type, v) is not None), None)


@cache
def standard_definition(domain: str, op_type: str, version: int) -> OpDefinition | None:
    schema = schema_of(domain, op_type, version)
    if schema is None:
        return None
    attributes = tuple(_attr(schema, item) for _, item in sorted(schema.attributes.items()))
    summary = _first_sentence(schema.doc or "")
    return OpDefinition(domain, op_type, summary, _family(op_type), attributes)


def input_name(schema: defs.OpSchema, port: int) -> str:
    inputs = schema.inputs
    if port >= len(inputs) - 1 and inputs and inputs[-1].option == PARAMETER.Variadic:
        return str(port)
    return str(inputs[port].name) if port < len(inputs) else str(port)


def _attr(schema: defs.OpSchema, attribute: defs.OpSchema.Attribute) -> Attr:
    name, kind = attribute.name, AttributeKind(int(attribute.type))  # type: ignore[call-overload]
    default = None
    if attribute.default_value.type and kind is not AttributeKind.TENSOR:
        default = _plain(helper.get_attribute_value(attribute.default_value))
    names_element = (schema.name, name) == ("Cast", "to") and kind is AttributeKind.INT
    choices = _CHOICES.get((schema.name, name)) or _CHOICES.get(("", name), ())
    return Attr(
        name,
        kind,
        _first_sentence(attribute.description),
        default,
        attribute.required,
        tuple(ELEMENT_NAMES) if names_element else choices,
        minimum=1 if name in _POSITIVE else None,
        labels=ELEMENT_NAMES if names_element else {},
    )


def _plain(value: object) -> object:
    if isinstance(value, list):
        return tuple(map(_plain, value))
    return value.decode() if isinstance(value, bytes) else value


def prose(doc: str) -> str:
    """A schema's Markdown as plain text, with its hard-wrapped lines joined."""
    text = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", inspect.cleandoc(doc))
    parts = re.sub(r"\*\*(\w[^*]*)\*\*", r"\1", text).split("```")  # every second one is code
    parts[::2] = [re.sub(r"(?<=\S) *\n *(?=[A-Za-z(`])", " ", part) for part in parts[::2]]
    return re.sub(r"\n{3,}", "\n\n", "".join(parts).replace("`", "")).strip()


def _first_sentence(doc: str) -> str:
    paragraph = re.sub(":$", ".", doc.strip().partition("\n\n")[0])
    text = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", " ".join(paragraph.split())).replace("`", "")
    text = re.sub(r": https?://\S+$", ".", text)
    sentence = re.split(r"(?<=[\w)\]]{2}\.) (?=[A-Z])", text, maxsplit=1)[0]
    return sentence if len(sentence) <= 200 else sentence[:200].rsplit(" ", 1)[0] + "…"


def _family(op_type: str) -> Family:
    if op_type in _FAMILIES:
        return _FAMILIES[op_type]
    if op_type.endswith("Pool") or op_type.startswith("Reduce"):
        return Family.POOL
    return Family.NORMALISE if op_type.endswith("Normalization") else Family.OTHER
