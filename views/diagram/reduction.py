"""Less to draw: beads, tags, and side computations that fold into their reader.

What remains are units. Each is known by one vertex, its head, and may stand for further ones.
"""

from collections import defaultdict
from enum import Flag, auto

import numpy as np

from stitchboard.model.ir.records import Node
from stitchboard.model.ops.finn.stream_adapters import Fifo, WidthConverter
from stitchboard.model.support.progress import paced
from stitchboard.passes.analysis.results import Analysis
from stitchboard.views.diagram.cards import TAGGED_OPS, Form
from stitchboard.views.diagram.wiring import Wiring

_READS_SHAPE = frozenset({"Shape", "Size", "SHAPE", "RANK"})


class Aid(Flag):
    """The ways to draw less. Each has a switch of its name."""

    BEADS = auto()
    TAGS = auto()
    FOLDS = auto()
    BLOCKS = auto()
    WRAPS = auto()


class Reduction:
    def __init__(self, wiring: Wiring, analysis: Analysis, graph_id: int, aids: Aid) -> None:
        found, count = analysis.graphs[graph_id], len(wiring.items)
        self.head = np.arange(count)  # by vertex
        self.forms: dict[int, Form] = {}  # of the beads and tags
        self.is_folded = np.zeros(count, bool)
        self.inline = set(wiring.inline)
        self.sensitive: set[int] = set()  # the ids of the nodes that only fold without an error
        self._wiring, self._aids, self._analysis = wiring, aids, analysis
        self._index = analysis.model.scopes[graph_id].graph.index
        self._nodes: dict[int, Node] = {}
        if aids & (Aid.BEADS | Aid.TAGS | Aid.FOLDS):
            results = {v: found.nodes[int(wiring.items[v])] for v in wiring.nodes}
            self._nodes = {vertex: result.node for vertex, result in results.items()}
            self._fold(self._sides())
            for vertex, result in paced(results.items()):
                if isinstance(result.evaluation.op, Fifo | WidthConverter) and Aid.BEADS in aids:
                    self.forms[vertex] = Form.BEAD
                elif result.node.op_type in TAGGED_OPS and Aid.TAGS in aids:
                    self._tag(vertex)
            self.head = self.head[self.head]  # a host may be part of a pair
        del self._nodes, self._analysis, self._index  # or this would keep a snapshot alive
        self.members: dict[int, list[int]] = {}  # by head, for units of several vertices
        for vertex in np.flatnonzero(self.head != np.arange(count)).tolist():
            self.members.setdefault(self.head.item(vertex), []).append(vertex)
        self.members = {head: sorted([*others, head]) for head, others in self.members.items()}
        self.heads: list[int] = np.flatnonzero(self.head == np.arange(count)).tolist()
        # A link of a side computation is not drawn, unless it is the only use of its source.
        from_folded = self.is_folded[wiring.source]
        is_aside = from_folded | self.is_folded[wiring.target]
        is_used = np.bincount(wiring.source[~is_aside], minlength=count) > 0
        self.is_aside = is_aside & (from_folded | is_used[wiring.source])

    def _sides(self) -> list[int]:
        """The vertices that depend only on constants or on shapes."""
        sides, known, index = [], self.inline | {""}, self._index
        tags, folds = Aid.TAGS in self._aids, Aid.FOLDS in self._aids
        for vertex, node in paced(self._nodes.items()):
            if not (known.issuperset(node.inputs) or node.op_type in _READS_SHAPE):
                continue
            is_wanted = tags if node.op_type in TAGGED_OPS else folds
            if is_wanted and any(node.inputs) and node.id not in index.captures:
                self.sensitive.add(node.id)
                problems = self._analysis.by_node.get(node.id)
                # With an error, it may be a layer that has lost its input.
                is_sound = not (problems and problems[0].is_error)
                if is_sound and index.output_names.isdisjoint(node.outputs):
                    sides.append(vertex)
                    known.update(node.outputs)
        return sides

    def _fold(self, sides: list[int]) -> None:
        """Gives each side computation to the first node on the main path that needs it."""
        hosts: dict[int, int | None] = dict.fromkeys(sides)
        readers = defaultdict(list)
        for source, target, _ in self._wiring.links:
            if source in hosts and source < target:
                readers[source].append(target)
        for vertex in paced(reversed(sides)):
            offers = [hosts.get(reader, reader) for reader in readers[vertex]]
            hosts[vertex] = min((host for host in offers if host is not None), default=None)
        folded = {vertex: host for vertex, host in hosts.items() if host is not None}
        self.head[list(folded)], self.is_folded[list(folded)] = list(folded.values()), True
        self.inline.update([name for vertex in folded for name in self._nodes[vertex].outputs])
        self.inline.discard("")

    def _tag(self, vertex: int) -> None:
        """Makes a tag. A DequantizeLinear takes in its QuantizeLinear, and a Clip between them."""
        if self.is_folded[vertex]:
            return
        self.forms[vertex], node, before = Form.TAG, self._nodes[vertex], list[int]()
        while node.op_type in ("DequantizeLinear", "Clip") and node.inputs and len(before) < 2:
            name = node.inputs[0]
            maker = self._wiring.vertex_of.get(name, vertex)
            is_private = len(self._index.consumers.get(name, ())) == 1
            if not is_private or name in self._index.output_names or name in self.inline:
                return
            if maker >= vertex or maker not in self._nodes:
                return
            node = self._nodes[maker]
            before.append(maker)
            if node.op_type == "QuantizeLinear":
                self.head[before] = vertex
