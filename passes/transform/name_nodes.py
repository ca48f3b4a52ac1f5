from collections import Counter
from dataclasses import dataclass

from stitchboard.model.names import fresh_name
from stitchboard.model.wording import plural
from stitchboard.passes.contract import Pass, Workbench, option


@dataclass(frozen=True)
class NameNodes(Pass):
    """Names each node as FINN does, by op type and number: MVAU_hls_0, MVAU_hls_1."""

    name = "name-nodes"
    title = "Name nodes"
    group = "Clean up"

    keep: bool = option(False, "Keep names that are already unique.")

    def run(self, bench: Workbench) -> None:
        nodes = list(bench.model.all_nodes())
        first_named = {node.name: node.id for _, node in reversed(nodes) if node.name}
        kept = first_named if self.keep else {}
        taken, numbers, renamed = set(kept), Counter[str](), 0
        for scope, node in nodes:
            wanted = f"{node.op_type}_{numbers[node.op_type]}"
            numbers[node.op_type] += 1
            if kept.get(node.name) != node.id:
                name = fresh_name(wanted, taken)
                bench.editor.graph(scope.graph).rename_node(node.id, name)
                renamed += name != node.name
        if renamed:
            bench.notes.append(f"Renamed {plural(renamed, 'node')}.")
