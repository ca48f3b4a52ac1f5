"""Cards: the text of each box on the canvas."""

from collections.abc import Hashable, Iterator, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from stitchboard.model.formats.tflite import records as tflite
from stitchboard.model.ir.facts import TensorFacts
from stitchboard.model.ir.records import Model, Node
from stitchboard.model.ir.value_types import is_integer_element
from stitchboard.model.ops.attribute_text import value_text
from stitchboard.model.ops.definition import Family
from stitchboard.model.ops.finn.layer import Style
from stitchboard.model.ops.partitions import Partition
from stitchboard.model.ops.standard.schemas import input_name, schema_of
from stitchboard.model.support.wording import number
from stitchboard.passes.analysis.results import Evaluation, NodeAnalysis

Item = int | str  # what can be selected: a node by id, or a tensor by name
Line = tuple[str, str]  # a label, which may be empty, and a value

MAX_LINES = 4
_SHOWN_VALUES = 6
_FUSED = "fused_activation_function"  # of TFLite: as telling as a node of its own
_NEUTRAL = {"dilations": 1, "strides": 1, "pads": 0}


class CardKind(Enum):
    NODE = auto()
    INPUT = auto()
    OUTPUT = auto()
    LOOSE = auto()  # a tensor that nothing provides
    STUB = auto()  # one end of a wire that is too long, or has too many ends, to draw


class Card(NamedTuple):
    key: Hashable  # stays the same from one snapshot to the next
    kind: CardKind
    item: Item
    title: str
    subtitle: str = ""
    tag: str = ""
    family: Family = Family.OTHER
    lines: tuple[Line, ...] = ()
    cycles: int | None = None  # 0 while the folding is illegal
    is_custom: bool = False
    opens: bool = False  # has a body to enter
    leads_to: tuple[Item, ...] = ()  # a stub's other ends


class CardMaker:
    """A maker of node cards, which formats the lines once for nodes that were evaluated alike."""

    def __init__(self, earlier: "CardMaker | None" = None) -> None:
        self.inline: set[str] = set()  # the tensors that are lines in a card, not wires
        # Each entry holds its evaluation, so that the id in its key stays that evaluation's.
        self._made: dict[Hashable, tuple[Evaluation, str, tuple[Any, ...]]] = {}
        self._earlier = earlier._made if earlier else {}

    def fork(self) -> "CardMaker":
        """A maker for the same wiring with a cache of its own, so that edits do not fill this."""
        forked = CardMaker(self)
        forked.inline = self.inline
        return forked

    def card(self, model: Model, node: Node, result: NodeAnalysis, label: str) -> Card:
        evaluation = result.evaluation
        ports = enumerate(zip(node.inputs, result.inputs, strict=False))
        shown = [(port, facts.values) for port, (name, facts) in ports if name in self.inline]
        key = (id(evaluation), node.attributes, *shown)
        if (made := self._made.get(key) or self._earlier.get(key)) is None:
            first = _node_card(model, result, label, [port for port, _ in shown])
            made = (evaluation, first.title, first[5:])
        self._made[key] = made
        return Card._make((node.id, CardKind.NODE, node.id, made[1], label, *made[2]))


def _node_card(model: Model, result: NodeAnalysis, label: str, inline: Sequence[int]) -> Card:
    """A node's card. `inline` are the ports whose tensors are lines in it, not wires."""
    node, op, layer = result.node, result.evaluation.op, result.layer
    title, tag = node.op_type or "(no op)", ""
    if layer is not None and layer.style is not Style.ABSTRACT:
        title, tag = title.removesuffix(f"_{layer.style}"), layer.style.value
    cycles = None
    if layer is not None:
        cycles = (layer.cycles or None) if layer.is_folded_legally else 0
    own: list[Line] = [("", line) for line in op.details()] if op else []
    if result.definition is None:
        own.append(("", "not checked"))
    names = input_names(model, result)
    constants = [(names[port], constant_text(result.inputs[port])) for port in inline[:MAX_LINES]]
    room = MAX_LINES - (cycles is not None)
    lines = constants[: max(0, room - len(own))] + own
    if op is None:
        lines += _attribute_lines(result)
    opens = (
        isinstance(op, Partition)
        or node.function_key in model.functions_by_key
        or bool(node.attributes and node.subgraphs)
    )
    return Card(
        node.id, CardKind.NODE, node.id, title, label, tag, result.family, tuple(lines[:room]),
        cycles, bool(node.domain), opens,
    )  # fmt: skip


def input_names(model: Model, result: NodeAnalysis) -> list[str]:
    """The op's name for each of the node's inputs."""
    node, op, definition = result.node, result.evaluation.op, result.definition
    ports = range(len(node.inputs))
    if op is None and definition is not None and definition.read is None:
        schema = schema_of(definition.domain, node.op_type, model.opsets.get(definition.domain, 1))
        if schema is not None:
            return [input_name(schema, port) for port in ports]
    names = op.input_names if op else ()
    if node.domain == tflite.DOMAIN:
        from stitchboard.model.ops.tflite import tflite_input_names

        names = tflite_input_names(node)
    return [names[port] if port < len(names) else str(port) for port in ports]


def constant_text(tensor: TensorFacts) -> str:
    values = tensor.values
    if values is not None and len(tensor.shape or ()) < 2:
        shown = [number(v) if isinstance(v, int | float) else v or "?" for v in values]
        if len(values) == 1 and not (tensor.shape and is_integer_element(tensor.type.element)):
            return shown[0]
        if len(values) <= _SHOWN_VALUES and is_integer_element(tensor.type.element):
            return f"[{', '.join(shown)}]"
    return tensor.summary


def _attribute_lines(result: NodeAnalysis) -> Iterator[Line]:
    declared = result.definition.by_name if result.definition else {}
    for attribute in sorted(result.node.attributes, key=lambda item: item.name != _FUSED):
        name, value = attribute.name, attribute.value
        is_default = name in declared and declared[name].default == value
        is_neutral = (
            isinstance(value, tuple) and name in _NEUTRAL and set(value) == {_NEUTRAL[name]}
        )
        if attribute.reference:
            yield name, f"@{attribute.reference}"
        elif not (is_default or is_neutral or name == "momentum"):
            labels = declared[name].labels if name in declared else {}
            yield "then" if name == _FUSED else name, labels.get(value) or value_text(value)[:80]
