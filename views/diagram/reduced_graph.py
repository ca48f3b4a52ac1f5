"""One graph with all that no level changes: its wiring, its units, its blocks and their cards."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from copy import copy
from itertools import chain

from stitchboard.model.ir.facts import TensorFacts
from stitchboard.model.ir.value_types import Dim, shape_text
from stitchboard.model.support.cached_property import cached
from stitchboard.model.support.progress import Progress, paced
from stitchboard.model.support.wording import plural
from stitchboard.passes.analysis.parameters import ParameterTensors, parameter_tensors
from stitchboard.passes.analysis.results import Analysis
from stitchboard.views.diagram.block_names import BlockNames
from stitchboard.views.diagram.block_tree import MOST_CHILDREN, BlockTree
from stitchboard.views.diagram.blocks import Block, Kind
from stitchboard.views.diagram.cards import Card, CardKind, CardMaker, Form, Item, small_card
from stitchboard.views.diagram.overlay import short_number
from stitchboard.views.diagram.reduction import Aid, Reduction
from stitchboard.views.diagram.wiring import Wiring

_LONGEST_SYMBOL = 5


class ReducedGraph:
    def __init__(
        self, analysis: Analysis, graph_id: int, aids: Aid, earlier: ReducedGraph | None = None
    ) -> None:
        self.analysis, self.graph_id, self.aids = analysis, graph_id, aids
        self.wiring = Wiring(analysis, graph_id)
        self.reduction = Reduction(self.wiring, analysis, graph_id, aids)
        known = earlier._first_maker if earlier else None
        self._first_maker: CardMaker = CardMaker(self.reduction.inline, known)
        self._maker = self._first_maker  # each revision has its own, so that edits fill no cache
        self._most_children: int = earlier._most_children if earlier else MOST_CHILDREN
        self._parameters: dict[int, ParameterTensors] = {}  # by unit
        self._block_cards: dict[Block, Card] = {}

    def revised(self, analysis: Analysis, changed: Collection[int]) -> ReducedGraph:
        """The graph after a change of attributes, which gave these nodes new results."""
        graph = copy(self)
        graph.analysis, graph._block_cards = analysis, {}
        graph._maker = CardMaker(self.reduction.inline, self._first_maker)
        graph._parameters = dict(self._parameters)
        for key in changed if self._parameters else ():
            graph._parameters.pop(self.head_of(key), None)
        return graph

    @cached
    def tree(self) -> BlockTree:
        return self.find_blocks(Progress())

    def find_blocks(self, progress: Progress, most_children: int | None = None) -> BlockTree:
        """Makes the tree now, unless it is there and no other limit is given."""
        if most_children is not None or "tree" not in vars(self):
            self._most_children = most_children or self._most_children
            parts = (self.wiring, self.reduction, self.analysis, self.graph_id)
            self.tree = BlockTree(*parts, progress, self._most_children)
            self.names = BlockNames(self.tree.marks)
        return self.tree

    @cached
    def names(self) -> BlockNames:
        return BlockNames(self.tree.marks)

    def head_of(self, item: Item) -> int:
        vertex = self.wiring.vertex_of.get(item)
        return -1 if vertex is None else self.reduction.head.item(vertex)

    def unit_items(self, head: int) -> tuple[Item, ...]:
        return tuple(self.wiring.items[v] for v in self.reduction.members.get(head, (head,)))

    def card(self, vertex: int, is_whole_unit: bool = True) -> Card:
        """A vertex's card, which also stands for the rest of its unit unless that is unfolded."""
        item = self.wiring.items[vertex]
        if isinstance(item, str):
            return self.wiring.ports[vertex]
        found = self.analysis.graphs[self.graph_id]
        result, reduction = found.nodes[item], self.reduction
        # The scope, since `found.index` lacks the removed nodes that a preview puts back.
        places = self.analysis.model.scopes[self.graph_id].graph.index.position
        label = result.node.name or f"#{places[item]}"
        card = self._maker.card(self.analysis.model, found, result, label)
        if vertex in reduction.forms:
            card = small_card(card, reduction.forms[vertex], found)
        if is_whole_unit and vertex in reduction.members:
            card = card._replace(folded=self.unit_items(vertex))
        return card

    def block_card(self, block: Block) -> Card:
        if block not in self._block_cards:
            is_ports = block.kind is Kind.PORTS
            self._block_cards[block] = (self._ports_card if is_ports else self._block_card)(block)
        return self._block_cards[block]

    def title(self, block: Block) -> str:
        return self.block_card(block).title if block.kind is Kind.PORTS else self.names.title(block)

    def _ports_card(self, block: Block) -> Card:
        first, items = self.wiring.ports[block.units[0]], self.tree.items(block)
        return first._replace(
            key=("group", block.key), title=f"{len(items):,} more", leads_to=items, block=block.key,
            subtitle="outputs" if first.subtitle == "output" else "inputs", opens=True,
        )  # fmt: skip

    def _block_card(self, block: Block) -> Card:
        found, name = self.analysis.graphs[self.graph_id], self.names(block)
        items, last = self.tree.items(block), self.wiring.items[block.units[-1]]
        entering = max(
            (found.tensor(name) for _, name in block.reads),
            key=lambda t: len(t.shape or ()),
            default=None,
        )
        leaving = found.nodes[int(last)].outputs
        shapes = dict.fromkeys(map(brief_shape, filter(None, (entering, *leaving[:1]))))
        cycles = self.slowest(items)
        count = 0 if cycles else self._count_parameters(block.units)
        figure = plural(cycles, "cycle") if cycles else _parameters_text(count)
        lines = [("", " → ".join(filter(None, shapes))), (figure, plural(len(items), "node"))]
        holds = "" if name.holds == name.title.replace(" + ", " · ") else name.holds
        return Card(
            ("group", block.key), CardKind.NODE, self.wiring.items[block.units[0]], name.title,
            holds, name.times, name.family, tuple(lines), cycles or None, opens=True,
            leads_to=items, form=Form.BLOCK, block=block.key,
        )  # fmt: skip

    def card_for_each(self, block: Block, shifts: Sequence[int], run: Block) -> Card:
        """One card for a block or a unit, and for those that lie `shifts` further on in a run."""
        tree = self.tree
        items = tuple([item for shift in shifts for item in tree.items(block, shift)])
        units = [tree.order[block.start + shift : block.stop + shift] for shift in shifts]
        cycles = self.slowest(items)
        if not block.children:
            card, heads = self.card(block.units[0]), tuple(self.wiring.items[u[0]] for u in units)
            return card._replace(
                key=("each", card.subtitle), leads_to=heads, folded=items, block=run.key,
                cycles=card.cycles and cycles,
            )  # fmt: skip
        card, counts = (
            self.block_card(block),
            [0] if cycles else list(map(self._count_parameters, units)),
        )
        if cycles:
            figure = plural(cycles, "cycle")
        elif len(set(counts)) == 1:
            figure = _parameters_text(counts[0], " each")
        else:
            figure = _parameters_text(self._count_parameters(list(chain(*units))), " in all")
        lines = (card.lines[0], (figure, ""))
        return card._replace(leads_to=items, cycles=cycles or None, lines=lines)

    def slowest(self, items: Sequence[Item]) -> int:
        """The cycles of the slowest layer among these nodes, or 0."""
        cycles = self.analysis.graphs[self.graph_id].cycles
        return max([cycles.get(int(item), 0) for item in items]) if cycles else 0

    def _count_parameters(self, units: Sequence[int]) -> int:
        found, tensors = self.analysis.graphs[self.graph_id], ParameterTensors()
        items, members = self.wiring.items, self.reduction.members
        for unit in paced(units):
            if unit not in self._parameters:
                ids = [int(items[vertex]) for vertex in members.get(unit, (unit,))]
                self._parameters[unit] = parameter_tensors(self.analysis, found, ids)
            tensors |= self._parameters[unit]
        return sum([tensor.values for tensor in tensors.values()])


def _parameters_text(count: int, ending: str = "") -> str:
    text = plural(count, "parameter") if count < 1e4 else f"{short_number(count)} parameters"
    return text + ending if count else ""


def _brief_size(size: Dim) -> Dim:
    if not isinstance(size, str) or len(size) <= _LONGEST_SYMBOL:
        return size
    word = size.partition("_")[0]
    if word == "unk" or not word.islower():  # as tools name the sizes that they cannot tell
        return None
    return word if len(word) <= _LONGEST_SYMBOL else word[:3]


def brief_shape(facts: TensorFacts) -> str:
    """A shape without a batch of one, and with long symbols cut short."""
    shape = facts.shape or ()
    shape = shape[1:] if len(shape) > 1 and shape[0] == 1 else shape
    return shape_text(tuple(map(_brief_size, shape))) if shape else ""
