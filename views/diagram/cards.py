"""Cards: the text of each box on the canvas."""

from collections.abc import Container, Hashable, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

from stitchboard.model.formats.tflite import records as tflite
from stitchboard.model.ir.facts import TensorFacts
from stitchboard.model.ir.records import Model
from stitchboard.model.ir.value_types import is_integer_element, shape_text
from stitchboard.model.ops.attribute_text import value_text
from stitchboard.model.ops.definition import Family
from stitchboard.model.ops.finn.layer import Style
from stitchboard.model.ops.finn.stream_adapters import Fifo, WidthConverter
from stitchboard.model.ops.partitions import Partition
from stitchboard.model.ops.qonnx.quantisers import QUANTISERS
from stitchboard.model.ops.standard.schemas import input_name, schema_of
from stitchboard.model.support.wording import number, plural
from stitchboard.passes.analysis.results import Evaluation, GraphAnalysis, NodeAnalysis

Item = int | str  # what can be selected: a node by id, or a tensor by name
Line = tuple[str, str]  # a label, which may be empty, and a value

MAX_LINES = 4
_TFLITE_QUANTISERS = ("QUANTIZE", "DEQUANTIZE", "FAKE_QUANT")
TAGGED_OPS = frozenset({*QUANTISERS, "DynamicQuantizeLinear", *_TFLITE_QUANTISERS})
_LONGEST_LINE = 30  # characters
_SHOWN_VALUES = 6
_FUSED = "fused_activation_function"  # of TFLite: as telling as a node of its own
_NEUTRAL = {"dilations": 1, "strides": 1, "pads": 0}


class CardKind(Enum):
    NODE = auto()
    INPUT = auto()
    OUTPUT = auto()
    LOOSE = auto()  # a tensor that nothing provides
    STUB = auto()  # one end of a wire that is too long, or has too many ends, to draw


class Form(Enum):
    """How a card of nodes is drawn."""

    CARD = auto()
    BEAD = auto()  # a FIFO or a converter, on its wire
    TAG = auto()  # a quantiser, on its wire
    BLOCK = auto()


SMALL_FORMS = (Form.BEAD, Form.TAG)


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
    leads_to: tuple[Item, ...] = ()  # a stub's other ends, or all that a block's card selects
    line_tags: tuple[str, ...] = ()  # for the first lines: the type that a quantiser gives them
    form: Form = Form.CARD
    is_narrow: bool = False  # as a layer's card is within a frame
    block: str = ""  # the key of the block that opens when this card does
    folded: tuple[Item, ...] = ()  # its nodes with those that are folded into them, if any are

    @property
    def selects(self) -> tuple[Item, ...]:
        if self.kind is not CardKind.STUB and self.leads_to:
            return self.leads_to
        return (self.folded if self.form is Form.TAG else ()) or (self.item,)

    @property
    def subtitle_lines(self) -> list[str]:
        """A block's list of contents, in two lines if it is long and the card is wide."""
        cut = self.subtitle.rfind(" · ", 0, _LONGEST_LINE + 3)
        if len(self.subtitle) <= _LONGEST_LINE + 5 or cut < 0 or self.is_narrow:
            return [self.subtitle] if self.subtitle else []
        return [self.subtitle[:cut], self.subtitle[cut + 3 :]]

    @property
    def holds(self) -> tuple[Item, ...]:
        return self.folded or self.selects


class CardMaker:
    """A maker of node cards, which formats the lines once for nodes that were evaluated alike."""

    def __init__(self, inline: Container[str], earlier: "CardMaker | None" = None) -> None:
        self._inline = inline  # the tensors that are lines in a card, not wires
        # Each entry holds its evaluation, so that the id in its key stays that evaluation's.
        self._made: dict[Hashable, tuple[Evaluation, str, tuple[Any, ...]]] = {}
        self._earlier = earlier._made if earlier else {}

    def card(self, model: Model, found: GraphAnalysis, result: NodeAnalysis, label: str) -> Card:
        node, evaluation = result.node, result.evaluation
        ports = enumerate(zip(node.inputs, result.inputs, strict=False))
        shown = [
            (port, facts.values, "" if facts.data else _quantised_type(found, name))
            for port, (name, facts) in ports
            if name in self._inline
        ]
        key = (id(evaluation), node.attributes, *shown)
        if (made := self._made.get(key) or self._earlier.get(key)) is None:
            first = _node_card(model, result, label, {port: tag for port, _, tag in shown})
            made = (evaluation, first.title, first[5:])
        self._made[key] = made
        return Card._make((node.id, CardKind.NODE, node.id, made[1], label, *made[2]))


def _node_card(model: Model, result: NodeAnalysis, label: str, inline: dict[int, str]) -> Card:
    """A node's card. `inline` has the ports whose tensors are lines in it, and their tags."""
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
    room = MAX_LINES - (cycles is not None)
    listed = list(inline.items())[: max(0, room - len(own))]
    lines = [(names[port], _inline_text(result.inputs[port], tag)) for port, tag in listed] + own
    if op is None:
        lines += _attribute_lines(result)
    opens = (
        isinstance(op, Partition)
        or node.function_key in model.functions_by_key
        or bool(node.attributes and node.subgraphs)
    )
    return Card(
        node.id, CardKind.NODE, node.id, title, label, tag, result.family, tuple(lines[:room]),
        cycles, bool(node.domain), opens, line_tags=tuple(tag for _, tag in listed),
    )  # fmt: skip


def _inline_text(facts: TensorFacts, tag: str) -> str:
    if tag and facts.shape is not None:
        return shape_text(facts.shape)
    return constant_text(facts) or "computed"


def _quantised_type(found: GraphAnalysis, tensor: str) -> str:
    """The type that a quantiser has given this tensor, or the one that it is a view of."""
    node = found.index.producer.get(tensor)
    if node is not None and node.op_type in ("Transpose", "Reshape") and node.inputs:
        node = found.index.producer.get(node.inputs[0])
    if node is None or node.op_type not in TAGGED_OPS or not (node.inputs and node.outputs):
        return ""
    facts = found.tensor(node.outputs[0])
    if node.op_type.lower().startswith("dequantize") and facts.scaled is None:
        facts = found.tensor(node.inputs[0])
    return facts.type_text.removeprefix("scaled ")


def small_card(card: Card, form: Form, found: GraphAnalysis) -> Card:
    """A node's card as a bead or a tag, whose `tag` is all the text that is drawn."""
    result = found.nodes[int(card.item)]
    match result.evaluation.op:
        case Fifo(depth=depth):
            text = f"depth {depth:,}"
        case WidthConverter(in_width=before, out_width=after):
            text = f"{before:,} → {plural(after, 'bit')}"
        case _:
            text = _quantised_type(found, next(iter(result.node.outputs), "")) or card.title
    return card._replace(form=form, tag=text)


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
