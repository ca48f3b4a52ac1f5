"""Pairs the nodes and tensors of two graphs. It trusts structure, since FINN renumbers names."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from enum import Enum, auto
from functools import cache

from stitchboard.model.ir.records import Node
from stitchboard.model.ops.attribute_text import EDITABLE_KINDS
from stitchboard.model.ops.registry import equivalent_op
from stitchboard.model.support.cached_property import cached
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.comparison.fingerprints import fingerprint

_PASS_THROUGH = {"Identity", "Transpose", "DebugMarker"}
_LEAST_TELLING = 8  # elements; smaller constants recur by chance
_MOST_ALIGNED = 4_000_000  # pairs of leftover nodes


class Skip(Enum):
    """The nodes that matching looks through, of those that only pass values on."""

    ALL = auto()
    CONDUITS = auto()
    NONE = auto()


class Side:
    """One of the two graphs."""

    def __init__(self, analysis: Analysis, graph_id: int) -> None:
        self.analysis, self.scope = analysis, analysis.model.scopes[graph_id]
        self.graph, self.found = self.scope.graph, analysis.graphs[graph_id]
        self.index = self.graph.index
        self.partner: dict[int, Node] = {}
        self.kinds = {node.id: equivalent_op(node.op_type) for node in self.graph.nodes}

    def unmatched(self) -> list[Node]:
        return [node for node in self.index.order if node.id not in self.partner]

    def passes_through(self, node: Node, skip: Skip = Skip.ALL) -> bool:
        if skip is Skip.NONE or not node.inputs:
            return False
        layer = self.found.nodes[node.id].layer
        if layer is None:
            return skip is Skip.ALL and self.kinds[node.id] in _PASS_THROUGH
        return layer.FORWARDS_STREAM or (skip is Skip.ALL and layer.COPIES_INPUT)

    def constants(self, node: Node, least: int = 0) -> tuple[bytes, ...]:
        stored = (facts.data for facts in self.found.nodes[node.id].inputs)
        return tuple(fingerprint(data) for data in stored if data and data.size >= least)

    def weights(self, node: Node) -> Hashable:
        found = self.constants(node, _LEAST_TELLING)
        return (self.kinds[node.id], found[0]) if found else None

    def exact(self, node: Node) -> Hashable:
        plain = sorted((a.name, repr(a.value)) for a in node.attributes if a.kind in EDITABLE_KINDS)
        return node.op_type, tuple(plain), self.constants(node)

    def loose(self, node: Node) -> Hashable:
        return self.kinds[node.id]

    def sized(self, node: Node) -> Hashable:
        outputs = self.found.nodes[node.id].outputs
        return self.kinds[node.id], outputs[0].size if outputs else None

    def source(self, tensor: str, skip: Skip) -> list[tuple[int, Node]]:
        """The producer, or the one behind the nodes that are skipped."""
        node, seen = self.index.producer.get(tensor), set()
        while node and self.passes_through(node, skip) and node.id not in seen:
            seen.add(node.id)
            node = self.index.producer.get(node.inputs[0])
        return [(0, node)] if node else []

    def readers(self, tensor: str, skip: Skip) -> list[tuple[int, Node]]:
        found, tensors = [], [tensor]
        for name in tensors:
            for node in dict.fromkeys(self.index.consumers.get(name, ())):
                if self.passes_through(node, skip):
                    tensors += [output for output in node.outputs if output not in tensors]
                else:
                    found.append((self.index.reads(node).index(name), node))
        return found


Key = Callable[[Side, Node], Hashable]
Neighbours = Callable[[Side, str, Skip], list[tuple[int, Node]]]  # each with its port


@dataclass(frozen=True)
class Matching:
    one: Side
    other: Side
    inputs: dict[str, str]
    outputs: dict[str, str]

    @property
    def pairs(self) -> list[tuple[Node, Node]]:
        partner = self.one.partner
        return [(node, partner[node.id]) for node in self.one.index.order if node.id in partner]

    @cached
    def same_computation(self) -> bool:
        """Whether only nodes that pass values on were added or removed."""
        sides = (self.one, self.other)
        return all(side.passes_through(node) for side in sides for node in side.unmatched())

    @cached
    def tensors(self) -> dict[str, str]:
        """Computed tensors that should hold the same values, allowing for layout."""
        found: dict[str, str] = {}
        for node, partner in self.pairs:
            if node.op_type == partner.op_type:
                found.update(zip(node.outputs, partner.outputs, strict=False))
            else:
                ours = _result(self.one, node, self.other, partner)
                theirs = _result(self.other, partner, self.one, node)
                found.update([(ours, theirs)] if ours and theirs else [])
        return {a: b for a, b in {**found, **self.outputs}.items() if a and b}


def _result(side: Side, node: Node, other_side: Side, partner: Node) -> str | None:
    """The tensor of `node` that answers to its partner's, which may have thresholds built in."""

    def has_thresholds(within: Side, item: Node) -> bool:
        layer = within.found.nodes[item.id].layer
        return layer is not None and layer.ACCUMULATES and layer.threshold_port is not None

    if has_thresholds(other_side, partner) and not has_thresholds(side, node) and node.outputs:
        readers = [reader for _, reader in side.readers(node.outputs[0], Skip.ALL)]
        if len(readers) != 1 or side.kinds[readers[0].id] != "MultiThreshold":
            return None
        node = readers[0]
    return node.outputs[-1 if node.op_type == "TopK" else 0] if node.outputs else None


def _ports(ours: list[str], theirs: list[str]) -> dict[str, str]:
    """The pairs of ports: by name if one side has all the other's names, else by position."""
    shared = set(ours) & set(theirs)
    if shared in (set(ours), set(theirs)):
        return {name: name for name in ours if name in shared}
    return dict(zip(ours, theirs, strict=False))


def match(first: Analysis, second: Analysis, graphs: tuple[int, int] | None = None) -> Matching:
    graphs = graphs or (first.model.graph.id, second.model.graph.id)
    one, other = Side(first, graphs[0]), Side(second, graphs[1])
    outputs = ([item.name for item in side.graph.outputs] for side in (one, other))
    matching = Matching(
        one, other, _ports(one.index.fed_inputs, other.index.fed_inputs), _ports(*outputs)
    )
    matcher = _Matcher(matching)
    matcher.pair_unique(lambda _, node: node.id)  # two steps of one history
    if one.unmatched() and other.unmatched():
        matcher.pair_unique(Side.weights)
        matcher.spread_all()
        matcher.align_leftovers()
        matcher.spread_all()
    return matching


class _Matcher:
    def __init__(self, matching: Matching) -> None:
        self._matching = matching
        self._one, self._other = matching.one, matching.other

    def _pair(self, node: Node, partner: Node) -> None:
        self._one.partner[node.id], self._other.partner[partner.id] = partner, node

    def pair_unique(self, key: Key) -> None:
        ours, theirs = (
            _grouped((key(side, node), node) for node in side.unmatched())
            for side in (self._one, self._other)
        )
        for value, nodes in ours.items():
            if value is not None and len(nodes) == 1 == len(theirs.get(value, ())):
                self._pair(nodes[0], theirs[value][0])

    def spread_all(self) -> None:
        for skip in Skip:
            for key in (Side.exact, Side.loose):
                if self._one.unmatched() and self._other.unmatched():
                    self._spread(key, skip)

    def _spread(self, key: Key, skip: Skip) -> None:
        """Pairs the like neighbours of the ports and of the pairs so far."""
        one, other, matching = self._one, self._other, self._matching
        wires = [*matching.inputs.items(), *matching.outputs.items()]

        def follow(node: Node, partner: Node) -> None:
            wires.extend(zip(node.inputs, partner.inputs, strict=False))
            wires.extend(zip(node.outputs, partner.outputs, strict=False))

        @cache  # a tensor with many readers can answer to as many tensors on the other side
        def around(side: Side, tensor: str, neighbours: Neighbours) -> dict[Hashable, deque[Node]]:
            found = (
                item for item in neighbours(side, tensor, skip) if item[1].id not in side.partner
            )
            return _grouped(((port, key(side, node)), node) for port, node in found)

        for pair in matching.pairs:
            follow(*pair)
        seen = set()
        for wire in wires:
            if wire in seen or not all(wire):
                continue
            seen.add(wire)
            for neighbours in (Side.source, Side.readers):
                ours, theirs = around(one, wire[0], neighbours), around(other, wire[1], neighbours)
                for value in min(ours, theirs, key=len):
                    if value in ours and value in theirs:
                        for pair in self._pair_twins(ours[value], theirs[value], key):
                            follow(*pair)

    def _pair_twins(
        self, ours: deque[Node], theirs: deque[Node], key: Key
    ) -> Iterator[tuple[Node, Node]]:
        """Pairs like nodes. With the exact key, several wait for neighbours to tell them apart."""
        while True:
            own, others = _first_two(self._one, ours), _first_two(self._other, theirs)
            if not (own and others) or (key is Side.exact and len(own) + len(others) > 2):
                return
            self._pair(own[0], others[0])
            yield own[0], others[0]

    def align_leftovers(self) -> None:
        """Pairs, by their order, the nodes that no matched wire leads to."""
        sides = (self._one, self._other)
        ours, theirs = (
            [n for n in side.unmatched() if not side.passes_through(n)] for side in sides
        )
        if len(ours) * len(theirs) <= _MOST_ALIGNED:
            keys = [self._one.sized(n) for n in ours], [self._other.sized(n) for n in theirs]
            blocks = SequenceMatcher(None, *keys, False).get_matching_blocks()
            for start, other_start, size in blocks:
                for offset in range(size):
                    self._pair(ours[start + offset], theirs[other_start + offset])


def _grouped(items: Iterable[tuple[Hashable, Node]]) -> dict[Hashable, deque[Node]]:
    groups: dict[Hashable, deque[Node]] = defaultdict(deque)
    for value, node in items:
        groups[value].append(node)
    return groups


def _first_two(side: Side, nodes: deque[Node]) -> list[Node]:
    """The first two unmatched nodes. The matched ones before them leave `nodes`."""
    found: list[Node] = []
    while nodes and len(found) < 2:
        if (node := nodes.popleft()).id not in side.partner and node not in found:
            found.append(node)
    nodes.extendleft(reversed(found))
    return found
