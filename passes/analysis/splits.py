"""Finds software nodes between hardware layers, which leave a design without a frame rate."""

from collections.abc import Callable, Iterable, Sequence

from stitchboard.model.ir.records import Node, Scope
from stitchboard.model.ops.registry import NodeClass, classify
from stitchboard.model.support.wording import listing
from stitchboard.passes.analysis.results import Analysis

_WAITING = ("Mul", "Add", "Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Cast")


def splitting_nodes(analysis: Analysis) -> list[str]:
    """The labels of the main graph's software nodes that both follow a layer and lead to one."""
    found, index = analysis.main, analysis.main.index
    if not found.has_layers:
        return []
    others = (result.node for key, result in found.nodes.items() if key not in found.layers)
    software = {node.id: node for node in others if classify(node) is not NodeClass.DATAFLOW}

    def reached(nodes: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]]) -> set[int]:
        ids: set[int] = set()
        for node in nodes:
            if any(other.id in ids or other.id not in software for other in neighbours(node)):
                ids.add(node.id)
        return ids

    following = reached(
        software.values(),
        lambda node: (index.producer[n] for n in index.reads(node) if n in index.producer),
    )
    leading = reached(
        reversed(software.values()),
        lambda node: (reader for n in node.outputs for reader in index.consumers.get(n, ())),
    )
    scope, between = analysis.model.main_scope, following & leading
    return causes_first(scope, (node for key, node in software.items() if key in between))


def causes_first(scope: Scope, nodes: Iterable[Node]) -> list[str]:
    """The labels of nodes in software. Scales and views come last: they wait beside the cause."""
    return [scope.label(node) for node in sorted(nodes, key=lambda node: node.op_type in _WAITING)]


def split_text(labels: Sequence[str]) -> str:
    """A sentence that names the splitting nodes, or "" if there are none."""
    if not labels:
        return ""
    return f"Software splits the hardware, so it has no frame rate: {listing(labels, 4)}."
