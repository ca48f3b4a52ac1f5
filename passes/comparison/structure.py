"""Which nodes were added, removed or changed between two models."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from stitchboard.model.ops.attribute_text import value_text
from stitchboard.model.records import Attribute, Graph, Node
from stitchboard.model.tensor_data import TensorData
from stitchboard.model.value_types import shapes_conflict
from stitchboard.model.wording import plural
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.comparison.fingerprints import fingerprint
from stitchboard.passes.comparison.matching import Matching, Side, match


class Change(NamedTuple):
    verb: str
    node: Node
    label: str
    detail: str


@dataclass(frozen=True)
class Difference:
    matching: Matching
    added: list[Node]  # in the second model
    removed: list[Node]  # in the first
    changed: dict[Node, list[str]]  # in the first, each with what differs

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed)

    def entries(self) -> list[Change]:
        ours, theirs = self.matching.one.scope, self.matching.other.scope
        return [
            *(Change("removed", node, ours.label(node), node.op_type) for node in self.removed),
            *(Change("added", node, theirs.label(node), node.op_type) for node in self.added),
            *(
                Change("changed", n, ours.label(n), "; ".join(why))
                for n, why in self.changed.items()
            ),
        ]

    def drawn_id(self, change: Change) -> int:
        """A changed node is drawn as it is in the second model."""
        node = change.node
        return (self.matching.one.partner[node.id] if change.verb == "changed" else node).id

    @property
    def summary(self) -> str:
        counts = {"added": self.added, "removed": self.removed, "changed": self.changed}
        parts = [f"{plural(len(nodes), 'node')} {verb}" for verb, nodes in counts.items() if nodes]
        return ", ".join(parts) or "no node differs"


def compare_structure(
    first: Analysis,
    second: Analysis,
    graphs: tuple[int, int] | None = None,
    with_records: bool = False,
) -> Difference:
    """Names and recorded types are no difference, unless `with_records` asks for them."""
    matching = match(first, second, graphs)
    comparer = _Comparer(first, second, matching)
    reasons = ((node, list(comparer.reasons(node, partner))) for node, partner in matching.pairs)
    if with_records:
        reasons = (
            (node, found or list(_record_changes(matching, node))) for node, found in reasons
        )
    changed = {node: found for node, found in reasons if found}
    return Difference(matching, matching.other.unmatched(), matching.one.unmatched(), changed)


def _record_changes(matching: Matching, node: Node) -> Iterator[str]:
    partner, old, new = matching.one.partner[node.id], matching.one.index, matching.other.index
    for title, was, now in (
        ("name", node.name, partner.name),
        ("domain", node.domain, partner.domain),
    ):
        if was != now:
            yield f"{title}: {was or 'none'} to {now or 'none'}"
    if node.metadata != partner.metadata:
        yield "its metadata differs"
    for ours, theirs in zip(node.outputs, partner.outputs, strict=False):
        if ours != theirs:
            yield f"output: {ours} to {theirs}"
        if old.declared.get(ours) != new.declared.get(theirs):
            yield f"recorded type of {theirs}"
        if old.annotations.get(ours, {}) != new.annotations.get(theirs, {}):
            yield f"annotations of {theirs}"
    if node.inputs != partner.inputs and node.outputs == partner.outputs:
        yield "it reads other tensors"


class _Comparer:
    def __init__(self, first: Analysis, second: Analysis, matching: Matching) -> None:
        self._analyses = (first, second)
        self._matching = matching

    def reasons(self, node: Node, partner: Node) -> Iterator[str]:
        one, other = self._matching.one, self._matching.other
        ours, theirs = one.found.nodes[node.id], other.found.nodes[partner.id]
        if node.op_type != partner.op_type:
            yield f"op: {node.op_type} to {partner.op_type}"
        for name in dict.fromkeys(item.name for item in node.attributes + partner.attributes):
            old, new = (
                _effective(
                    result.node.attribute(name),
                    result.definition and result.definition.by_name.get(name),
                )
                for result in (ours, theirs)
            )
            if not self._same(old, new):
                shown = [value_text(value)[:60] or "not set" for value in (old, new)]
                yield (
                    f"{name} differs"
                    if shown[0] == shown[1]
                    else f"{name}: {shown[0]} to {shown[1]}"
                )
        if len(node.inputs) != len(partner.inputs):
            yield f"inputs: {len(node.inputs)} to {len(partner.inputs)}"
        for port, (a, b) in enumerate(zip(ours.inputs, theirs.inputs, strict=False)):
            if not self._same(a.data, b.data):
                both = a.data is not None and b.data is not None
                yield (
                    f"the values of {node.inputs[port]} differ"
                    if both
                    else f"input {port} is {'now' if b.data else 'no longer'} a stored constant"
                )
            elif a.data is None and self._is_rewired(node.inputs[port], partner.inputs[port]):
                yield f"input {port} comes from another node"
        for a, b in zip(ours.outputs, theirs.outputs, strict=False):
            if shapes_conflict(a.shape, b.shape) or a.datatype != b.datatype:
                yield f"output: {a.summary} to {b.summary}"
        inner = (ours.evaluation.inner, theirs.evaluation.inner)
        if inner[0] and inner[1] and (within := compare_structure(inner[0], inner[1])):
            yield f"in the partition: {within.summary}"

    def _is_rewired(self, ours: str, theirs: str) -> bool:
        """An added or removed node in between is a difference of its own, not of its neighbours."""
        one, other = self._matching.one, self._matching.other
        sources = _matched_source(one, ours), _matched_source(other, theirs)
        if sources[0] is None or sources[1] is None:
            return (
                ours in self._matching.inputs
                and theirs in other.index.fed_inputs
                and self._matching.inputs[ours] != theirs
            )
        return one.partner[sources[0].id].id != sources[1].id

    def _same(self, one: Any, other: Any) -> bool:
        if one is other:
            return True
        if isinstance(one, TensorData) and isinstance(other, TensorData):
            return fingerprint(one) == fingerprint(other)
        if isinstance(one, Graph) and isinstance(other, Graph):
            return not compare_structure(*self._analyses, (one.id, other.id))
        if isinstance(one, tuple) and isinstance(other, tuple):
            return len(one) == len(other) and all(map(self._same, one, other))
        return bool(one == other) or repr(one) == repr(other) == "nan"


def _effective(stored: Attribute | None, declared: Any) -> Any:
    return stored.value if stored is not None else declared.default if declared else None


def _matched_source(side: Side, tensor: str) -> Node | None:
    node = side.index.producer.get(tensor)
    return node if node is not None and node.id in side.partner else None
