"""Look-ups over one frozen graph, each built when first needed."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from heapq import heappop, heappush
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stitchboard.model.records import Graph, Node
    from stitchboard.model.tensor_data import TensorData
    from stitchboard.model.value_types import ValueType


class GraphIndex:
    def __init__(self, graph: Graph) -> None:
        # The parts and not the graph, which holds this index: without a reference cycle,
        # a dropped snapshot is freed at once.
        self._nodes = graph.nodes
        self._inputs = graph.inputs
        self._outputs = graph.outputs
        self._value_info = graph.value_info
        self._initializers = graph.initializers
        self._annotations = graph.annotations

    @cached_property
    def position(self) -> dict[int, int]:
        return {node.id: position for position, node in enumerate(self._nodes)}

    @cached_property
    def owners(self) -> list[Node]:
        """The nodes that hold subgraphs."""
        return [node for node in self._nodes if node.attributes and node.subgraphs]

    @cached_property
    def constants(self) -> dict[str, TensorData]:
        return {item.name: item.data for item in self._initializers}

    @cached_property
    def input_names(self) -> frozenset[str]:
        return frozenset(item.name for item in self._inputs)

    @cached_property
    def output_names(self) -> frozenset[str]:
        return frozenset(item.name for item in self._outputs)

    @cached_property
    def fed_inputs(self) -> list[str]:
        """The inputs that a caller must give: old files list their weights as inputs too."""
        return [item.name for item in self._inputs if item.name not in self.constants]

    @cached_property
    def declared(self) -> dict[str, ValueType]:
        """The types that the file records. Inputs and outputs win over `value_info`."""
        infos = (*self._value_info, *self._outputs, *self._inputs)
        return {info.name: info.type for info in infos if info.type.known or info.type.shape}

    @cached_property
    def annotations(self) -> dict[str, dict[str, str]]:
        merged: dict[str, dict[str, str]] = {}
        for annotation in self._annotations:
            merged.setdefault(annotation.tensor, {}).update(annotation.entries)
        return merged

    @cached_property
    def producer(self) -> dict[str, Node]:
        """The first node that writes each tensor."""
        return {name: node for node in reversed(self._nodes) for name in node.outputs if name}

    @cached_property
    def captures(self) -> dict[int, tuple[str, ...]]:
        """By node id: the outer tensors that the node's subgraphs read."""
        return {
            node.id: tuple(
                dict.fromkeys(name for _, graph in node.subgraphs for name in graph.index.free)
            )
            for node in self.owners
        }

    def reads(self, node: Node) -> tuple[str, ...]:
        captured = self.captures.get(node.id)
        return node.inputs + captured if captured else node.inputs

    @cached_property
    def consumers(self) -> dict[str, list[Node]]:
        """One entry for each use, so a node that reads a tensor twice is listed twice."""
        found = defaultdict(list)
        for node in self._nodes:
            for name in self.reads(node):
                if name:
                    found[name].append(node)
        return dict(found)

    def defines(self, name: str) -> bool:
        return name in self.producer or name in self.constants or name in self.input_names

    @cached_property
    def inner_names(self) -> frozenset[str]:
        """What subgraphs define, at any depth. There, these names hide this graph's."""
        inner = [graph.index for node in self.owners for _, graph in node.subgraphs]
        return frozenset().union(
            *(
                part
                for i in inner
                for part in (i.producer, i.constants, i.input_names, i.inner_names)
            )
        )

    @cached_property
    def free(self) -> list[str]:
        """Tensors that are read here and defined elsewhere, or nowhere."""
        read = dict.fromkeys([*self.consumers, *(item.name for item in self._outputs)])
        return [name for name in read if name and not self.defines(name)]

    @cached_property
    def live(self) -> set[int]:
        """Ids of the nodes that some graph output depends on."""
        reached: set[int] = set()
        pending = list(self.output_names)
        while pending:
            node = self.producer.get(pending.pop())
            if node is not None and node.id not in reached:
                reached.add(node.id)
                pending.extend(self.reads(node))
        return reached

    @cached_property
    def _edges(self) -> list[tuple[int, int]]:
        """(producer, consumer) as positions."""
        position, producer = self.position, self.producer
        return [
            (position[producer[name].id], consumer)
            for consumer, node in enumerate(self._nodes)
            for name in self.reads(node)
            if name in producer and name not in self.input_names and name not in self.constants
        ]

    @cached_property
    def is_sorted(self) -> bool:
        return all(source < target for source, target in self._edges)

    @cached_property
    def cycles(self) -> list[list[Node]]:
        if self.is_sorted:
            return []
        import networkx  # slow to import, and sorted graphs never need it

        digraph: networkx.DiGraph[int] = networkx.DiGraph(self._edges)
        groups = sorted(sorted(group) for group in networkx.strongly_connected_components(digraph))
        return [
            [self._nodes[position] for position in group]
            for group in groups
            if len(group) > 1 or digraph.has_edge(group[0], group[0])
        ]

    @cached_property
    def order(self) -> tuple[Node, ...]:
        """Producers first, and otherwise as stored. Inside a cycle the stored order stands."""
        if self.is_sorted:
            return self._nodes
        cycle_of = {
            self.position[node.id]: number
            for number, cycle in enumerate(self.cycles)
            for node in cycle
        }
        waiting = [0] * len(self._nodes)
        followers = defaultdict(list)
        for source, target in self._edges:
            closes_cycle = source >= target and cycle_of.get(source, -1) == cycle_of.get(target)
            if not closes_cycle:
                waiting[target] += 1
                followers[source].append(target)
        ready = [position for position, left in enumerate(waiting) if not left]
        ordered = []
        while ready:
            position = heappop(ready)
            ordered.append(self._nodes[position])
            for follower in followers[position]:
                waiting[follower] -= 1
                if not waiting[follower]:
                    heappush(ready, follower)
        return tuple(ordered)
