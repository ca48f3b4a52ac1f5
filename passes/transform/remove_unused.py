from collections import Counter
from dataclasses import dataclass

from stitchboard.model.errors import PassError
from stitchboard.model.records import Scope
from stitchboard.model.wording import plural
from stitchboard.passes.contract import Pass, Workbench


@dataclass(frozen=True)
class RemoveUnused(Pass):
    """Removes the nodes and constants that no output depends on, and records of absent tensors."""

    name = "remove-unused"
    title = "Remove unused"
    group = "Clean up"

    def run(self, bench: Workbench) -> None:
        for item in bench.analysis.diagnostics:
            if item.code in ("graph.loose-output", "graph.no-outputs"):
                raise PassError(f"{item.message} Mend that first, or needed nodes would go too.")
        before = _sizes(bench)
        while True:  # emptying a subgraph can free what it read from outside
            for scope in bench.model.scopes.values():
                _prune(bench, scope)
            if not bench.advance():
                break
        removed = before - _sizes(bench)
        if parts := [plural(count, noun) for noun, count in removed.items()]:
            bench.notes.append(f"Removed {', '.join(parts)}.")


def _prune(bench: Workbench, scope: Scope) -> None:
    graph, index = scope.graph, scope.graph.index
    editor = bench.editor.graph(graph)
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


def _sizes(bench: Workbench) -> Counter[str]:
    graphs = [scope.graph for scope in bench.model.scopes.values()]
    return Counter(
        {
            "node": sum(len(graph.nodes) for graph in graphs),
            "constant": sum(len(graph.initializers) for graph in graphs),
            "stale record": sum(len(graph.value_info) + len(graph.annotations) for graph in graphs),
        }
    )
