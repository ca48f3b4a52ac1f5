"""The versions of a standard op, and the oldest opset in which a node means what it does now."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from onnx import TensorProto, TypeProto, defs

from stitchboard.model.formats.onnx.types import write_type
from stitchboard.model.ir.records import Attribute, Node, canonical_domain
from stitchboard.model.ir.value_types import ELEMENT_NAMES, ValueType, static_shape
from stitchboard.model.ops.attribute_text import value_text
from stitchboard.model.ops.standard.schemas import NEWEST_OPSET, schema_of, standard_definition

Types = Sequence[ValueType]


class Use(NamedTuple):
    """A node, with the types of its inputs and outputs as far as they are known."""

    node: Node
    inputs: Types
    outputs: Types


class OpVersions(NamedTuple):
    effective: int | None  # None if the imported opset lacks the op
    newest: int | None
    deprecated_since: int | None  # may lie beyond the imported opset


class Floor(NamedTuple):
    opset: int
    reason: str  # why the opset below will not do


def op_versions(domain: str, op_type: str, imported: int | None) -> OpVersions:
    current = None if imported is None else schema_of(domain, op_type, imported)
    newest = schema_of(domain, op_type, NEWEST_OPSET)
    deprecated = next((s for s in (current, newest) if s is not None and s.deprecated), None)
    return OpVersions(*(s.since_version if s else None for s in (current, newest, deprecated)))


def lowest_opset(use: Use, imported: int) -> Floor | None:
    """The oldest opset that takes the node as it is written."""
    domain, op_type = canonical_domain(use.node.domain), use.node.op_type
    schema = schema_of(domain, op_type, imported)
    telling = _telling_attributes(use.node, imported)
    while schema is not None:
        since = schema.since_version
        older = schema_of(domain, op_type, since - 1)
        if older is None or (older.deprecated and not schema.deprecated):
            return Floor(since, f"it first appears in opset {since}")
        if reason := next(_obstacles(use, telling, older, range(since, since + 1)), None):
            return Floor(since, reason)
        schema = older
    return None


def obstacle(use: Use, old: int, new: int) -> str | None:
    """The reason that a standard node, as written, is illegal or means something else in `new`.
    It is worded for the way down."""
    op_type = use.node.op_type
    schema = schema_of("", op_type, new)
    if schema is None or schema.deprecated:
        usable = (
            v for v in range(new, old + 1) if (s := schema_of("", op_type, v)) and not s.deprecated
        )
        since = next(usable, None)
        return f"it first appears in opset {since}" if since else "that opset has dropped it"
    between = range(min(old, new) + 1, max(old, new) + 1)
    return next(_obstacles(use, _telling_attributes(use.node, old), schema, between), None)


def without_defaults(node: Node, old: int, new: int) -> Node:
    """The node without the attributes that opset `new` lacks, and that are at their default."""
    other, telling = standard_definition("", node.op_type, new), _telling_attributes(node, old)
    kept = [a for a in node.attributes if a in telling or (other and a.name in other.by_name)]
    return node if len(kept) == len(node.attributes) else replace(node, attributes=tuple(kept))


def typed_ports(use: Use, schema: defs.OpSchema) -> Iterator[tuple[str, str, ValueType]]:
    """The parameter name, type variable and type of each tensor that is given."""
    sides = zip((use.node.inputs, use.node.outputs), use[1:], _parameters(schema), strict=True)
    for names, types, formal in sides:
        for port, (name, found) in enumerate(zip(names, types, strict=False)):
            if name and formal:
                yield *formal[min(port, len(formal) - 1)], found


def refused_type(use: Use, schema: defs.OpSchema) -> ValueType | None:
    for _, variable, found in typed_ports(use, schema):
        name = type_name(found)
        if name is not None and name not in _allowed_types(schema).get(variable, (variable,)):
            return found
    return None


def type_name(value_type: ValueType) -> str | None:
    """The type as schemas and kernels write it, such as tensor(float); None if unknown."""
    if value_type.container is not None:
        return _type_name(write_type(value_type, TypeProto()))
    return _tensor_name(value_type.element)


@cache
def _tensor_name(element: int) -> str | None:
    is_known = element in ELEMENT_NAMES and element in TensorProto.DataType.values()
    return f"tensor({TensorProto.DataType.Name(element).lower()})" if is_known else None


def _type_name(proto: TypeProto) -> str | None:
    match proto.WhichOneof("value"):
        case "tensor_type":
            return _tensor_name(proto.tensor_type.elem_type)
        case "sequence_type":
            inner = _type_name(proto.sequence_type.elem_type)
            return inner and f"seq({inner})"
        case "optional_type":
            inner = _type_name(proto.optional_type.elem_type)
            return inner and f"optional({inner})"
    return None


# Each look at a schema's members copies them out of C++, hence the caches.
@cache
def _parameters(schema: defs.OpSchema) -> list[list[tuple[str, str]]]:
    return [[(p.name, p.type_str) for p in side] for side in (schema.inputs, schema.outputs)]


@cache
def _allowed_types(schema: defs.OpSchema) -> Mapping[str, frozenset[str]]:
    return {c.type_param_str: frozenset(c.allowed_type_strs) for c in schema.type_constraints}


def _telling_attributes(node: Node, imported: int) -> list[Attribute]:
    """The attributes that differ from their defaults, which exporters like to spell out."""
    definition = standard_definition(canonical_domain(node.domain), node.op_type, imported)
    defaults = {attr.name: attr.default for attr in definition.attributes} if definition else {}
    if isinstance(dilations := node.get("dilations"), tuple):
        defaults["dilations"] = (1,) * len(dilations)
    return [a for a in node.attributes if a.reference or a.value != defaults.get(a.name)]


def _obstacles(
    use: Use, telling: list[Attribute], older: defs.OpSchema, crossed: range
) -> Iterator[str]:
    node, before = use.node, standard_definition(older.domain, older.name, older.since_version)
    assert before is not None
    for item in telling:
        if item.name not in before.by_name:
            yield f"older opsets lack its attribute {item.name}"
        elif (
            isinstance(item.value, str) and _NEW_CHOICES.get((item.name, item.value), 0) in crossed
        ):
            yield f"older opsets lack {item.name}={value_text(item.value)}"
    if not older.min_input <= len(node.inputs) <= older.max_input:
        yield "older opsets take other inputs"
    elif not all(node.inputs[: older.min_input]):
        yield "older opsets need an input that it leaves out"
    if not older.min_output <= len(node.outputs) <= older.max_output:
        yield "older opsets give other outputs"
    for attr in before.attributes:
        if attr.required and node.attribute(attr.name) is None:
            yield f"older opsets need the attribute {attr.name}"
    if refused := refused_type(use, older):
        yield f"older opsets do not allow {refused.element_text}"
    for version, ops, applies, reason in _CHANGES:
        if version in crossed and (not ops or node.op_type in ops.split()) and applies(use):
            yield reason


def _broadcasts(use: Use) -> bool:
    shapes = {static_shape(found.shape) for found in use.inputs}
    return len(use.inputs) > 1 and (len(shapes) > 1 or None in shapes)


def _counts_from_end(use: Use) -> bool:
    axes = use.node.get("axes")
    named = axes if isinstance(axes, tuple) else (use.node.get("axis"),)
    return any(isinstance(axis, int) and axis < 0 for axis in named)


def _rank(use: Use, port: int) -> int | None:
    shape = use.inputs[port].shape if port < len(use.inputs) else None
    return None if shape is None else len(shape)


def _differs_when_flattened(use: Use) -> bool:
    rank, axis = _rank(use, 0), use.node.get("axis")
    return rank != 2 if axis is None else axis not in (-1, (rank or 0) - 1)


def _lacks_sizes(use: Use) -> bool:
    return not any(use.node.inputs[1:]) and use.node.attribute("split") is None


def _has_crossed_limits(use: Use) -> bool:
    return bool(use.node.get("min", -math.inf) > use.node.get("max", math.inf))


def _gives_more(use: Use) -> bool:
    return any(use.node.outputs[1:])


def _always(use: Use) -> bool:
    return True


# What the schemas say in prose only: the opset that brought a change, and what it affects.
_NEW_CHOICES = {
    ("mode", "wrap"): 19,
    ("coordinate_transformation_mode", "half_pixel_symmetric"): 19,
    ("reduction", "max"): 18,
    ("reduction", "min"): 18,
}
_NO_BROADCAST = "older opsets broadcast differently"
_REDEFINED = "it means something else in older opsets"
_CHANGES: tuple[tuple[int, str, Callable[[Use], bool], str], ...] = (
    (7, "Add And Div Equal Gemm Greater Less Mul Or Pow PRelu Sub Xor", _broadcasts, _NO_BROADCAST),
    (7, "BatchNormalization Dropout", _always, "older opsets run it in training mode"),
    (8, "Max Mean Min Sum", _broadcasts, _NO_BROADCAST),
    (9, "Scan", _always, _REDEFINED),
    (11, "", _counts_from_end, "older opsets lack negative axes"),
    (11, "Resize", _always, _REDEFINED),
    (11, "Clip", _has_crossed_limits, "older opsets need min below max"),
    (12, "Dropout", _gives_more, "older opsets leave its mask undefined"),
    (13, "Hardmax LogSoftmax Softmax", _differs_when_flattened, "older opsets flatten its input"),
    (
        13,
        "DequantizeLinear QuantizeLinear",
        lambda use: bool(_rank(use, 1)) and use.inputs[1].shape != (1,),
        "older opsets lack a scale for each channel",
    ),
    (14, "BatchNormalization", _gives_more, _REDEFINED),
    (16, "RoiAlign", _always, _REDEFINED),
    (18, "Split", _lacks_sizes, "older opsets need equal parts"),
    (20, "DFT GridSample", _always, _REDEFINED),
    (21, "GroupNormalization", _always, _REDEFINED),
    (
        28,
        "Mod",
        lambda use: not use.node.get("fmod") and "float" in use.inputs[0].element_text,
        "older opsets need fmod=1 for floats",
    ),
)
