"""One standard node as an older opset writes it. ONNX's converter lacks most ways back."""

from collections.abc import Sequence
from dataclasses import replace

from stitchboard.model.ir.facts import UNKNOWN, TensorFacts
from stitchboard.model.ir.records import Attribute, AttributeKind, Node
from stitchboard.model.ops.attributes import with_settings
from stitchboard.model.ops.standard.conversion import NotConvertible
from stitchboard.model.ops.standard.schemas import input_name, schema_of, standard_definition
from stitchboard.model.ops.standard.versions import Use, obstacle, without_defaults

_ATTRIBUTE_NAMES = {"constant_value": "value", "K": "k"}  # of inputs that were named otherwise
_OLD_MODES = {"linear": "bilinear", "cubic": "bicubic"}
_CENTRED = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric")


def older_form(
    node: Node, inputs: Sequence[TensorFacts], outputs: Sequence[TensorFacts], old: int, new: int
) -> Node:
    """The node for opset `new`. Raises NotConvertible with the reason if it has no such form."""
    facts = dict(zip(node.inputs, inputs, strict=True)) | {"": UNKNOWN}
    if node.op_type == "Resize" and new < 11 <= old:
        node, old = _first_resize(node, facts, old), 10
    if node.op_type == "Resize" and new < 10:
        if min(_numbers(facts[node.inputs[1]], "scales")) < 1:
            raise NotConvertible("older opsets can only enlarge")
        node, old = replace(node, op_type="Upsample"), 9
    if node.op_type == "GridSample" and new < 20 <= old and len(inputs[0].shape or ()) == 4:
        mode = node.get("mode", "linear")
        node, old = with_settings(node, mode=_OLD_MODES.get(mode, mode)), 19
    if node.op_type == "ScatterElements" and new < 11:
        node, old = replace(without_defaults(node, old, 11), op_type="Scatter"), 10
    node = _inputs_as_attributes(without_defaults(node, old, new), facts, old, new)
    types = [facts[name].type for name in node.inputs]
    if reason := obstacle(Use(node, types, [item.type for item in outputs]), old, new):
        raise NotConvertible(reason)
    return node


def _numbers(tensor: TensorFacts, name: str) -> list[float]:
    known = [value for value in tensor.values or () if isinstance(value, int | float)]
    if len(known) != tensor.size:
        raise NotConvertible(f"older opsets need a constant for its input {name}")
    return known


def _inputs_as_attributes(node: Node, facts: dict[str, TensorFacts], old: int, new: int) -> Node:
    schema, older = schema_of("", node.op_type, old), standard_definition("", node.op_type, new)
    if schema is None or older is None:
        return node
    inputs = list(node.inputs)
    for port, tensor in enumerate(node.inputs):
        name = input_name(schema, port)
        attr = older.by_name.get(_ATTRIBUTE_NAMES.get(name, name))
        if tensor and attr is not None:
            kind = float if attr.kind in (AttributeKind.FLOAT, AttributeKind.FLOATS) else int
            values = tuple(map(kind, _numbers(facts[tensor], name)))
            is_list = attr.kind in (AttributeKind.INTS, AttributeKind.FLOATS)
            if values:
                moved = Attribute(attr.name, attr.kind, values if is_list else values[0])
                node = replace(node, attributes=(*node.attributes, moved))
            inputs[port] = ""
    while inputs and not inputs[-1]:
        inputs.pop()
    return node if tuple(inputs) == node.inputs else replace(node, inputs=tuple(inputs))


def _first_resize(node: Node, facts: dict[str, TensorFacts], old: int) -> Node:
    """Opset 10's Resize, which has scales alone, and samples asymmetrically, rounding down."""
    data, _, scales = (*node.inputs, "", "")[:3]
    if not scales or facts[scales].size == 0:
        raise NotConvertible("older opsets need scales, and its sizes are no whole multiples")
    mode, rounding = node.get("mode", "nearest"), node.get("nearest_mode", "round_prefer_floor")
    sampling = node.get("coordinate_transformation_mode", "half_pixel")
    if mode == "nearest":
        factors = _numbers(facts[scales], "scales")
        is_alike = (sampling, rounding) == ("asymmetric", "floor") and min(factors) >= 1
        is_whole = all(factor == int(factor) for factor in factors)
        is_alike |= is_whole and sampling in _CENTRED and rounding.startswith("round")
    else:
        is_alike = mode == "linear" and sampling == "asymmetric"
    if not is_alike:
        raise NotConvertible(f"older opsets cannot sample {mode} with {sampling} in this way")
    idle = ("coordinate_transformation_mode", "nearest_mode", "cubic_coeff_a")
    plain = with_settings(without_defaults(node, old, 10), **dict.fromkeys(idle))
    return replace(plain, inputs=(data, scales))
