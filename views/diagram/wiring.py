"""A graph as numbered vertices and links, before anything is folded away or has a card."""

import numpy as np

from stitchboard.model.ir.records import Node
from stitchboard.model.support.progress import paced
from stitchboard.passes.analysis.results import Analysis
from stitchboard.views.diagram.boxes import Numbers
from stitchboard.views.diagram.cards import Card, CardKind, Item

Link = tuple[int, int, str]  # from one vertex or card to another, and the tensor


class Wiring:
    """The inputs, nodes and outputs of a graph as vertices, producers first."""

    def __init__(self, analysis: Analysis, graph_id: int) -> None:
        scope, found = analysis.model.scopes[graph_id], analysis.graphs[graph_id]
        graph, index = scope.graph, scope.graph.index
        self.items: list[Item] = []
        self.ports: dict[int, Card] = {}  # the vertices that are no nodes
        self.inline = set(index.constants)  # the tensors that are lines in a card, not wires
        sources: dict[str, int] = {}
        for name in index.fed_inputs:
            sources[name] = self._add_port(CardKind.INPUT, name, "input")
        for name in index.free:
            if scope.defining(name) is scope:
                sources[name] = self._add_port(CardKind.LOOSE, name, "loose end")
            elif found.tensor(name).data is not None and name not in index.output_names:
                self.inline.add(name)
            else:
                sources[name] = self._add_port(CardKind.INPUT, name, "from outside")
        for name in filter(index.output_names.__contains__, index.constants):
            sources[name] = self._add_port(CardKind.INPUT, name, "constant")

        def is_inline(node: Node) -> bool:
            name = node.outputs[0] if len(node.outputs) == 1 else ""
            is_plain = name not in index.output_names and node.id not in analysis.by_node
            return name in index.consumers and is_plain

        constants = {node for node in graph.nodes if node.op_type == "Constant" and is_inline(node)}
        self.inline.update([node.outputs[0] for node in constants])
        drawn = [node for node in index.order if node not in constants]
        self.nodes = range(len(self.items), len(self.items) + len(drawn))
        self.items += [node.id for node in drawn]
        for vertex, node in zip(self.nodes, paced(drawn), strict=True):
            for name in node.outputs:
                if name not in sources:
                    sources[name] = vertex
        wired = {name: at for name, at in sources.items() if name and name not in self.inline}
        self.links: list[Link] = [
            (wired[name], vertex, name)
            for vertex, names in zip(self.nodes, map(index.reads, drawn), strict=True)
            for name in (dict.fromkeys(names) if len(names) > 1 else names)
            if name in wired
        ]
        for name in dict.fromkeys(i.name for i in graph.outputs if i.name and i.name in sources):
            self.links.append(
                (sources[name], self._add_port(CardKind.OUTPUT, name, "output"), name)
            )
        self.source: Numbers = np.array([link[0] for link in self.links], np.intp)
        self.target: Numbers = np.array([link[1] for link in self.links], np.intp)
        # A tensor is at its port or its producer, and a constant at its first reader.
        last_first = reversed(range(len(self.items)))
        self.vertex_of = places = dict(zip(reversed(self.items), last_first, strict=True))
        for name, node in index.producer.items():
            if node.id in places:
                places.setdefault(name, places[node.id])
        for name, readers in index.consumers.items():
            if name not in places and readers[0].id in places:
                places[name] = places[readers[0].id]
                if name in index.producer:
                    places[index.producer[name].id] = places[name]

    def _add_port(self, kind: CardKind, name: str, role: str) -> int:
        key = ("out" if kind is CardKind.OUTPUT else "in", name)
        self.ports[len(self.items)] = Card(key, kind, name, name, role)
        self.items.append(name)
        return len(self.items) - 1
