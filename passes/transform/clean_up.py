"""Passes that sort a graph and remove what it does not need, and `tidy`, which runs them all."""

from collections import Counter
from dataclasses import dataclass

from stitchboard.model.ir.records import Scope
from stitchboard.model.support.errors import PassError
from stitchboard.model.support.wording import listing, plural
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.core.contract import Feeds, Pass, PassContext, option
from stitchboard.passes.transform.fold_constants import FoldConstants
from stitchboard.passes.transform.infer import InferDatatypes, InferShapes
from stitchboard.passes.transform.names import NameNodes, NameTensors


@dataclass(frozen=True)
class Sort(Pass):
    """Stores each node after the nodes that feed it, and otherwise keeps the order."""

    name = "sort"
    title = "Sort nodes"
    group = "Clean up"

    def run(self, context: PassContext) -> None:
        for scope in context.model.scopes.values():
            index = scope.graph.index
            for cycle in index.cycles:
                names = listing(map(scope.label, cycle))
                raise PassError(f"no order exists while {names} form a cycle. Break it first.")
            context.edit(scope).reorder(index.order)


@dataclass(frozen=True)
class RemoveInitializerInputs(Pass):
    """Takes constants off the graph's list of inputs, where old exporters put them. The IR version
    rises to 4 if it was lower."""

    name = "remove-initializer-inputs"
    title = "Remove initializers from inputs"
    group = "Clean up"

    def run(self, context: PassContext) -> None:
        graph = context.model.graph  # the inputs of a subgraph bind by position, so they stay
        context.editor.graph(graph).unlist_constants()
        if count := len(graph.inputs) - len(graph.index.fed_inputs):
            context.notes.append(f"Took {plural(count, 'constant')} off the inputs.")


@dataclass(frozen=True)
class RemoveUnused(Pass):
    """Removes the nodes and constants that no output depends on, and records of absent tensors."""

    name = "remove-unused"
    title = "Remove unused"
    group = "Clean up"

    def run(self, context: PassContext) -> None:
        for item in context.analysis.diagnostics:
            if item.code in ("graph.loose-output", "graph.no-outputs"):
                raise PassError(f"{item.message} Mend that first, or needed nodes would go too.")
        before = _sizes(context)
        while True:  # emptying a subgraph can free what it read from outside
            for scope in context.model.scopes.values():
                _prune(context, scope)
            if not context.advance():
                break
        removed = before - _sizes(context)
        if parts := [plural(count, noun) for noun, count in removed.items()]:
            context.notes.append(f"Removed {', '.join(parts)}.")


def _prune(context: PassContext, scope: Scope) -> None:
    graph, index = scope.graph, scope.graph.index
    editor = context.editor.graph(graph)
    used = {*index.output_names, *index.fed_inputs}
    if scope.parent is not None:  # a body's inputs bind by position
        used |= index.input_names
    for node in graph.nodes:
        if node.id in index.live:
            used.update(index.reads(node), node.outputs)
        else:
            editor.remove_node(node.id)
    recorded = {*index.constants, *index.annotations, *(item.name for item in graph.value_info)}
    editor.forget_tensors(recorded - used)


def _sizes(context: PassContext) -> Counter[str]:
    sizes = Counter[str]()
    for scope in context.model.scopes.values():
        sizes["node"] += len(scope.graph.nodes)
        sizes["constant"] += len(scope.graph.initializers)
        sizes["stale record"] += len(scope.graph.value_info) + len(scope.graph.annotations)
    return sizes


@dataclass(frozen=True)
class Tidy(Pass):
    """FINN's tidy-up: sorts the nodes, folds constants, removes what is unused, takes constants
    off the inputs, names nodes and tensors, and records shapes and datatypes."""

    name = "tidy"
    title = "Tidy up"
    group = "Clean up"
    may_reveal_errors = True  # as recording shapes and datatypes does

    global_names: bool = option(
        False, "Also call the graph's inputs and outputs global_in and global_out."
    )

    def run(self, context: PassContext) -> None:
        # Nothing folds across a wrong recorded shape, so those are mended first.
        is_stale = any(item.code == "shape.recorded" for item in context.analysis.errors)
        for step in (
            Sort(),
            *([InferShapes()] if is_stale else []),
            FoldConstants(),
            RemoveUnused(),
            RemoveInitializerInputs(),
            NameNodes(),
            NameTensors(self.global_names),
            InferShapes(),
            InferDatatypes(),
        ):
            earlier = list(context.notes)
            context.notes.clear()  # since a step may put its summary first
            step.run(context)
            context.advance()
            context.notes[:0] = earlier

    def comparable_inputs(self, before: Analysis, feeds: Feeds) -> tuple[Feeds, Feeds]:
        return NameTensors(self.global_names).comparable_inputs(before, feeds)
