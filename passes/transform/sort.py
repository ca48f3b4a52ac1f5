from dataclasses import dataclass

from stitchboard.model.errors import PassError
from stitchboard.model.wording import listing
from stitchboard.passes.contract import Pass, Workbench


@dataclass(frozen=True)
class Sort(Pass):
    """Stores each node after the nodes that feed it, and otherwise keeps the order."""

    name = "sort"
    title = "Sort nodes"
    group = "Clean up"

    def run(self, bench: Workbench) -> None:
        for scope in bench.model.scopes.values():
            index = scope.graph.index
            for cycle in index.cycles:
                names = listing(map(scope.label, cycle))
                raise PassError(f"no order exists while {names} form a cycle. Break it first.")
            bench.editor.graph(scope.graph).reorder(index.order)
