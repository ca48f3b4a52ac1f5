"""Finds a node again in another export's design, where names and numbers may have shifted."""

from collections import defaultdict
from typing import NamedTuple

from stitchboard.model.ir.records import Model, Node, Scope
from stitchboard.model.ir.value_types import shape_text
from stitchboard.model.ops.registry import family_name


class Anchor(NamedTuple):
    kind: str  # its op, whichever way it is specialised
    place: int  # among the nodes of that kind
    total: int  # of those
    shapes: str  # of its first input and output, as far as the file records them


def _shapes(scope: Scope, node: Node) -> str:
    declared = scope.graph.index.declared
    types = (declared.get(name) for name in (*node.inputs[:1], *node.outputs[:1]))
    return " to ".join(shape_text(item.shape if item else None) for item in types)


class Anchors:
    def __init__(self, model: Model) -> None:
        self._kinds = defaultdict[str, list[tuple[Scope, Node]]](list)
        self._places: dict[int, tuple[str, int]] = {}
        for scope, node in model.all_nodes():
            group = self._kinds[kind := family_name(node.op_type)]
            self._places[node.id] = kind, len(group)
            group.append((scope, node))

    def of(self, node: Node) -> Anchor:
        kind, place = self._places[node.id]
        group = self._kinds[kind]
        return Anchor(kind, place, len(group), _shapes(*group[place]))

    def find(self, anchor: Anchor) -> Node | None:
        """The node in the same place. If nodes of its kind have come or gone, that is counted from
        either end, and the shapes must agree."""
        group = self._kinds.get(anchor.kind, [])
        for place in (anchor.place, anchor.place + len(group) - anchor.total):
            if 0 <= place < len(group) and (
                len(group) == anchor.total or _shapes(*group[place]) == anchor.shapes
            ):
                return group[place][1]
        return None
