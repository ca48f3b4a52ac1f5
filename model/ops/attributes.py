"""Attribute declarations, and reading a node's attributes against them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from stitchboard.model.ir.datatypes import FORMS, DataType, parse_datatype
from stitchboard.model.ir.diagnostics import Diagnostic, Fix, error, warning
from stitchboard.model.ir.edits import RemoveAttribute
from stitchboard.model.ir.records import Attribute, AttributeKind, Node
from stitchboard.model.ops.attribute_text import KIND_NAMES, value_text
from stitchboard.model.support.cached_property import cached
from stitchboard.model.support.wording import nearest

INT, INTS, FLOAT = AttributeKind.INT, AttributeKind.INTS, AttributeKind.FLOAT
STRING, STRINGS, TENSOR = AttributeKind.STRING, AttributeKind.STRINGS, AttributeKind.TENSOR

Values = Mapping[str, Any]


class Role(Enum):
    PLAIN = auto()
    DATATYPE = auto()  # names a quantised datatype
    FOLDING = auto()  # must divide a size of the layer
    DERIVED = auto()  # an estimate or a build product, stale after any edit


@dataclass(frozen=True)
class Attr:
    name: str
    kind: AttributeKind
    help: str
    default: Any = None
    required: bool = False
    choices: tuple[Any, ...] = ()
    minimum: int | None = None  # of the value, or of each entry
    length: int | None = None
    role: Role = Role.PLAIN
    group: str = "Attributes"
    any_case: bool = False
    labels: Mapping[Any, str] = field(default_factory=dict)  # what numbered choices stand for
    # Known only to FINN's dev branch or to finn-plus: accepted, but not offered.
    later: bool = False
    later_choices: tuple[Any, ...] = ()

    def fault(self, value: Any) -> str | None:
        """Why `value`, which is of the right kind, is not allowed."""
        objection = self._objection(value)
        return objection and f"{self.name}={value_text(value) or '(empty)'} {objection}"

    def _objection(self, value: Any) -> str | None:
        if self.role is Role.DATATYPE and (value or self.required):
            known = isinstance(value, str) and parse_datatype(value) is not None
            return None if known else f"is not a datatype. Legal: {FORMS}."
        compared = value.upper() if self.any_case and isinstance(value, str) else value
        if self.choices and compared not in self.choices + self.later_choices:
            legal = ", ".join(value_text(choice) or "(empty)" for choice in self.choices)
            return f"is not allowed. Legal: {legal}."
        if self.length is not None and len(value) != self.length:
            return f"must have {self.length} entries."
        entries = value if isinstance(value, tuple) else (value,)
        if self.minimum is not None and entries and min(entries) < self.minimum:
            subject = "Each entry" if isinstance(value, tuple) else "It"
            return f"is not allowed. {subject} must be at least {self.minimum}."
        return None

    @cached
    def typed_default(self) -> Any:
        return self.typed(self.default)

    def typed(self, value: Any) -> Any:
        return parse_datatype(value) if self.role is Role.DATATYPE and value is not None else value


def size(name: str, help: str, default: int | None = None) -> Attr:
    """An attribute for a positive size, which is required unless it has a default."""
    return Attr(name, INT, help, default, default is None, minimum=1, group="Dimensions")


def sizes(
    name: str, help: str, length: int | None = None, default: tuple[int, ...] | None = None
) -> Attr:
    return Attr(
        name, INTS, help, default, default is None, minimum=1, length=length, group="Dimensions"
    )


def datatype(name: str, help: str, default: str | None = None) -> Attr:
    return Attr(name, STRING, help, default, default is None, role=Role.DATATYPE, group="Datatypes")


def flag(name: str, help: str, default: int | None = 0, group: str = "Attributes") -> Attr:
    return Attr(name, INT, help, default, default is None, choices=(0, 1), group=group)


def choice(
    name: str, help: str, *choices: str, default: str | None, group: str = "Attributes"
) -> Attr:
    return Attr(name, STRING, help, default, default is None, choices=choices, group=group)


def plain_attribute(name: str, value: Any) -> Attribute:
    """The attribute for a number, a text, a datatype or a sequence of integers or texts."""
    if isinstance(value, tuple | list) and value and isinstance(value[0], str):
        return Attribute(name, STRINGS, tuple(value))
    if isinstance(value, tuple | list):
        return Attribute(name, INTS, tuple(map(int, value)))
    plain = value.name if isinstance(value, DataType) else value
    plain = int(plain) if isinstance(plain, bool) else plain
    return Attribute(name, {int: INT, float: FLOAT, str: STRING}[type(plain)], plain)


def with_settings(node: Node, /, **values: object) -> Node:
    """The node with these attributes, each in its place; itself if it has them. None drops one."""
    new = {name: plain_attribute(name, v) for name, v in values.items() if v is not None}
    if all(_setting(node.attribute(name)) == _setting(new.get(name)) for name in values):
        return node
    kept = (item for item in node.attributes if item.name in new or item.name not in values)
    placed = [new.pop(item.name, item) for item in kept]
    return replace(node, attributes=(*placed, *new.values()))


def _setting(attribute: Attribute | None) -> object:
    return attribute and (attribute.kind, attribute.value, attribute.reference)


def read_attributes(
    node: Node, declared: Mapping[str, Attr], strict: bool
) -> tuple[Values | None, list[Diagnostic]]:
    """The typed values, defaults included, and every fault.

    A faulty optional attribute reads as its default, so that the node's other checks still
    run. There are no values if a required one is faulty. `strict` makes an attribute that
    the op lacks an error.
    """
    by_name = {stored.name: stored for stored in reversed(node.attributes)}
    is_plain = len(by_name) == len(node.attributes) and by_name.keys() <= declared.keys()
    found = [] if is_plain else list(_check_names(node, declared, strict))
    values: dict[str, Any] = {}
    complete = True
    for name, attr in declared.items():
        stored = by_name.get(name)
        fault = _fault(node, attr, stored) if stored or attr.required else None
        if fault is not None:
            found.append(fault)
        if stored is None or stored.reference or fault is not None:
            complete = complete and not attr.required
            values[name] = attr.typed_default
        else:
            values[name] = attr.typed(stored.value)
    return values if complete else None, found


def _fault(node: Node, attr: Attr, stored: Attribute | None) -> Diagnostic | None:
    if stored is None:
        message = f"The required attribute {attr.name} is missing. {attr.help}"
        return error("attribute.missing", message, attribute=attr.name, suggestion=attr.default)
    if stored.reference:
        return None
    if stored.kind is not attr.kind and attr.role is not Role.DERIVED:
        message = f"{attr.name} must be {KIND_NAMES[attr.kind]}, not {KIND_NAMES[stored.kind]}."
        return error("attribute.kind", message, attribute=attr.name)
    fault = attr.fault(stored.value)
    if fault is None:
        return None
    fix = None
    if not attr.required:
        label = f"Reset to {value_text(attr.default)}" if attr.default else "Reset"
        fix = Fix(label, RemoveAttribute((node.id,), attr.name))
    return error("attribute.value", fault, attribute=attr.name, fix=fix)


def _check_names(node: Node, declared: Mapping[str, Attr], strict: bool) -> Iterator[Diagnostic]:
    seen = set()
    for stored in node.attributes:
        name = stored.name
        if name in seen:
            message = f"The attribute {name} is stored more than once. Set it to keep one."
            yield error("attribute.repeated", message, attribute=name)
        elif name not in declared and not name.startswith("__"):  # ONNX reserves that prefix
            offered = [attr.name for attr in declared.values() if not attr.later]
            hint = nearest(name, offered, "It has")
            yield (error if strict else warning)(
                "attribute.unknown",
                f"{node.op_type} has no attribute {name}. {hint}",
                attribute=name,
                fix=Fix(f"Remove {name}", RemoveAttribute((node.id,), name)),
            )
        seen.add(name)
