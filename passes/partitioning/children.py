"""The nodes of a partition's child, and a change to it as a step of its parent."""

from dataclasses import dataclass, replace

from stitchboard.model.children import with_child
from stitchboard.model.design_target import readable_target, with_target
from stitchboard.model.ir.history import Step
from stitchboard.model.ir.records import Model, Node
from stitchboard.model.support.errors import EditError
from stitchboard.model.support.wording import listing
from stitchboard.passes.analysis.results import Analysis


@dataclass(frozen=True, kw_only=True)
class ChildStep(Step):
    """A step of the parent that holds `inner`, a step of one partition's child."""

    partition: int
    before: Model  # the child
    inner: Step


def in_partition(parent: Model, node: Node, before: Model, inner: Step) -> ChildStep:
    if (target := readable_target(inner.model)) != (own := readable_target(before)):
        # A design has one target, which is its outermost model's.
        parent = with_target(parent, readable_target(parent).including(target))
        is_all = inner.model.graph is before.graph
        inner = replace(inner, model=before if is_all else with_target(inner.model, own))
    model = parent if inner.model is before else with_child(parent, node.id, inner.model)
    title = f"{inner.title} (in {node.name or 'a partition'})"
    return ChildStep(model, title, inner.notes, partition=node.id, before=before, inner=inner)


def child_models(analysis: Analysis) -> dict[Node, Model]:
    results = analysis.main.nodes.values()
    return {r.node: inner.model for r in results if (inner := r.evaluation.inner) is not None}


def find_in_children(analysis: Analysis, name: str) -> Node | None:
    found = [
        (partition, node)
        for partition, child in child_models(analysis).items()
        for node in child.graph.nodes
        if node.name == name
    ]
    if len(found) > 1:
        places = listing(dict.fromkeys(partition.name for partition, _ in found))
        raise EditError(f"More than one node in {places} is called {name}. Edit the child itself.")
    return found[0][1] if found else None
