"""The results of analysing one snapshot."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from stitchboard.model.ir.diagnostics import Diagnostic
from stitchboard.model.ir.facts import UNKNOWN, TensorFacts
from stitchboard.model.ir.index import GraphIndex
from stitchboard.model.ir.records import Model, Node
from stitchboard.model.ops.definition import Counts, Family, Op, OpDefinition
from stitchboard.model.ops.finn.dialects import Dialect
from stitchboard.model.ops.finn.layer import Layer
from stitchboard.model.ops.registry import NodeClass, classify, is_finn_domain
from stitchboard.model.support.cached_property import cached

_MOST_READERS = 16  # a stream may have only one

_UNREAD = ("attribute.unknown", "attribute.kind", "attribute.value")


class Evaluation(NamedTuple):
    """The result of a node for its inputs, whatever the file records about its outputs."""

    definition: OpDefinition | None = None  # None: the op is unknown, and not checked
    op: Op | None = None
    outputs: tuple[TensorFacts, ...] = ()  # may be fewer than the node has
    typed_outputs: int = 0  # how many of them got a datatype; the rest keep their annotation
    diagnostics: tuple[Diagnostic, ...] = ()
    counts: Counts | None = None
    child: Path | None = None  # a partition's file
    inner: Analysis | None = None  # and what is in it

    @property
    def has_error(self) -> bool:
        return any(item.is_error for item in self.diagnostics)

    @property
    def has_shape_fault(self) -> bool:
        return any(item.code.startswith("shape.") for item in self.diagnostics)


class NodeAnalysis(NamedTuple):
    """A node's evaluation, reconciled with what the file records about its outputs."""

    node: Node
    inputs: tuple[TensorFacts, ...]
    recorded: tuple[object, ...]  # what the file said about the outputs, to tell if this is stale
    evaluation: Evaluation
    outputs: tuple[TensorFacts, ...]
    diagnostics: tuple[Diagnostic, ...]

    @property
    def definition(self) -> OpDefinition | None:
        return self.evaluation.definition

    @property
    def family(self) -> Family:
        return self.definition.family if self.definition else Family.OTHER

    @property
    def layer(self) -> Layer | None:
        op = self.evaluation.op
        return op if op and isinstance(op, Layer) else None

    @property
    def unread_attributes(self) -> list[str]:
        """The attributes that its figures leave out, since they or their values are not known."""
        faults = self.diagnostics
        return [*dict.fromkeys(f.attribute for f in faults if f.attribute and f.code in _UNREAD)]


class Census(NamedTuple):
    classes: Counter[NodeClass]
    by_op: dict[str, list[int]]  # node ids
    uncounted: Counter[str]  # by op type: the nodes with no count of MACs


class Findings(NamedTuple):
    """A graph's problems by the check that found them, so that each can be repeated alone."""

    of_nodes: Mapping[int, tuple[Diagnostic, ...]]
    of_structure: tuple[Diagnostic, ...]
    of_streams: Mapping[int, tuple[Diagnostic, ...]]
    of_tensors: tuple[Diagnostic, ...]

    def in_order(self, index: GraphIndex) -> tuple[Diagnostic, ...]:
        found = [
            *chain.from_iterable(self.of_nodes.values()),
            *self.of_structure,
            *chain.from_iterable(self.of_streams.values()),
        ]
        said = {item.node for item in found if item.code == "values.range"}
        found += (i for i in self.of_tensors if i.code != "values.range" or i.node not in said)
        return tuple(sorted(found, key=lambda item: index.position.get(item.node or 0, -1)))


@dataclass(frozen=True)
class GraphAnalysis:
    index: GraphIndex
    tensors: Mapping[str, TensorFacts]  # those of enclosing graphs too
    nodes: Mapping[int, NodeAnalysis]  # producers first
    findings: Findings

    def tensor(self, name: str) -> TensorFacts:
        return self.tensors.get(name, UNKNOWN)

    @cached
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return self.findings.in_order(self.index)

    @cached
    def is_uncertain(self) -> bool:
        """Whether a layer has an attribute that its figures leave out."""
        return any(self.nodes[key].unread_attributes for key in self.layers)

    @cached
    def counts(self) -> Counts:
        total: Counts = {}
        for counts in filter(None, [node.evaluation.counts for node in self.nodes.values()]):
            for key, count in counts.items():
                total[key] = total.get(key, 0) + count
        return total

    @cached
    def census(self) -> Census:
        census = Census(Counter(), {}, Counter())
        kinds = defaultdict(list)
        for result in self.nodes.values():
            census.by_op.setdefault(result.node.op_type, []).append(result.node.id)
            kinds[result.node.domain, result.node.op_type].append(result)
        for (domain, op_type), results in kinds.items():
            if is_finn_domain(domain):  # only there do attributes have a say
                census.classes.update(classify(result.node) for result in results)
            else:
                census.classes[classify(results[0].node)] += len(results)
            counts = filter(None, [result.evaluation.counts for result in results])
            if uncounted := len(results) - sum(map(_counts_operations, counts)):
                census.uncounted[op_type] += uncounted
        return census

    def summed_up(self) -> None:
        """Computes the cached sums now, so that no view waits for them."""
        _ = self.census, self.counts, self.slowest, self.is_folded_legally, self.has_partitions
        _ = self.index.position

    def inherit_sums(self, earlier: GraphAnalysis, redone: Collection[int]) -> None:
        """Takes over those of `earlier`'s sums that the new results for `redone` leave true."""
        known, own = vars(earlier), vars(self)
        pairs = [(earlier.nodes[key], self.nodes[key]) for key in redone]

        def holds(name: str, aspect: Callable[[NodeAnalysis], object]) -> bool:
            return name in known and all(aspect(old) == aspect(new) for old, new in pairs)

        aspects: dict[str, Callable[[NodeAnalysis], object]] = {
            "counts": lambda result: result.evaluation.counts,
            "census": lambda r: (classify(r.node), _counts_operations(r.evaluation.counts or {})),
            "has_partitions": lambda result: bool(result.evaluation.child),
        }
        own.update({name: known[name] for name, aspect in aspects.items() if holds(name, aspect)})
        if holds("layers", lambda result: result.layer is None):
            own["layers"] = earlier.layers | {n.node.id: n.layer for _, n in pairs if n.layer}
            if holds("cycles", lambda result: result.layer and result.layer.cycles is None):
                estimates = ((n.node.id, n.layer and n.layer.cycles) for _, n in pairs)
                own["cycles"] = earlier.cycles | {k: n for k, n in estimates if n is not None}
            if holds("is_folded_legally", lambda r: r.layer and r.layer.is_folded_legally):
                own["is_folded_legally"] = earlier.is_folded_legally

    @cached
    def layers(self) -> dict[int, Layer]:
        """The hardware layers, by node id."""
        return {key: layer for key, result in self.nodes.items() if (layer := result.layer)}

    @property
    def has_layers(self) -> bool:
        return bool(self.layers)

    @cached
    def is_folded_legally(self) -> bool:
        return all(layer.is_folded_legally for layer in self.layers.values())

    @cached
    def has_partitions(self) -> bool:
        return any(result.evaluation.child for result in self.nodes.values())

    @cached
    def cycles(self) -> dict[int, int]:
        """The estimated cycles by node id, for the layers that have an estimate."""
        estimates = ((key, layer.cycles) for key, layer in self.layers.items())
        return {key: cycles for key, cycles in estimates if cycles is not None}

    def stream_widths(self, tensor: str) -> tuple[int, ...]:
        """A stream's bits in each beat, followed by its reader's if those do not fit."""
        widths: list[int] = []
        maker = self.index.producer.get(tensor)
        if maker and (layer := self.layers.get(maker.id)) and layer.is_folded_legally:
            sent = zip(maker.outputs, layer.streams_out, strict=False)
            widths += [stream.width for name, stream in sent if name == tensor][:1]
        for node in self.index.consumers.get(tensor, ())[:_MOST_READERS]:
            if (layer := self.layers.get(node.id)) and layer.is_folded_legally:
                faults = self.findings.of_streams.get(node.id, ())
                is_faulty = any(item.code == "stream.width" for item in faults)
                for stream in layer.streams_in:
                    is_read = node.inputs[stream.port : stream.port + 1] == (tensor,)
                    if is_read and (not widths or (is_faulty and stream.width != widths[0])):
                        widths[1:] = [stream.width]
        return tuple(widths)

    @cached
    def slowest(self) -> int | None:
        """The id of the layer that limits throughput; the first one on a tie."""
        key = max(self.cycles, key=self.cycles.__getitem__, default=None)
        return key if key is not None and self.cycles[key] else None


def _counts_operations(counts: Counts) -> bool:
    return any(name.startswith("op_") for name in counts)


@dataclass(frozen=True)
class Analysis:
    """The facts and problems of every graph in a model."""

    model: Model
    graphs: Mapping[int, GraphAnalysis]
    diagnostics: tuple[Diagnostic, ...]  # errors first
    old_dialect: bool  # of FINN v0.9 or older, whose layers count as v0.10's
    own_dialect: Dialect

    @cached
    def dialect(self) -> Dialect:
        """The FINN that its layers are for, or those in its partition if it has none itself."""
        if self.main.has_partitions and not self.main.has_layers:
            for result in self.main.nodes.values():
                if (inner := result.evaluation.inner) and inner.main.has_layers:
                    return inner.dialect
        return self.own_dialect

    @property
    def main(self) -> GraphAnalysis:
        return self.graphs[self.model.graph.id]

    def node(self, node_id: int) -> NodeAnalysis | None:
        return next((g.nodes[node_id] for g in self.graphs.values() if node_id in g.nodes), None)

    @cached
    def errors(self) -> list[Diagnostic]:
        return [item for item in self.diagnostics if item.is_error]

    @cached
    def by_node(self) -> dict[int, list[Diagnostic]]:
        found: dict[int, list[Diagnostic]] = {}
        for item in self.diagnostics:
            if item.node is not None:
                found.setdefault(item.node, []).append(item)
        return found

    def including(self, more: Sequence[Diagnostic]) -> Analysis:
        """The analysis with problems that it cannot find itself, such as those of a run."""
        if not more:
            return self
        # A pass may have removed the node that it speaks of.
        placed = (
            item if self.model.find(item.node or 0) else replace(item, node=None) for item in more
        )
        ordered = sorted((*self.diagnostics, *placed), key=lambda item: not item.is_error)
        return replace(self, diagnostics=tuple(ordered))

    def label(self, diagnostic: Diagnostic) -> str | None:
        """The name of the node that a diagnostic is about."""
        place = None if diagnostic.node is None else self.model.find(diagnostic.node)
        return place[0].label(place[1]) if place else None


class Totals(NamedTuple):
    macs: int
    bit_operations: int


def totals(counts: Counts) -> Totals:
    """The sums over FINN's count keys, whose names carry the operands' widths."""
    macs = bit_operations = 0
    for key, count in counts.items():
        if key.startswith("op_mac"):
            one, other, *_ = map(int, re.findall("[0-9]+", key))
            macs += count
            bit_operations += count * one * other
    return Totals(macs, bit_operations)
