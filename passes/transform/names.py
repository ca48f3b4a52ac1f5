"""Passes that name nodes and tensors as FINN does."""

from collections import Counter
from dataclasses import dataclass

from stitchboard.model.ir.names import fresh_name
from stitchboard.model.ir.records import Scope
from stitchboard.model.support.wording import plural
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.core.contract import Feeds, Pass, PassContext, option


@dataclass(frozen=True)
class NameNodes(Pass):
    """Names each node as FINN does, by op type and number: MVAU_hls_0, MVAU_hls_1."""

    name = "name-nodes"
    title = "Name nodes"
    group = "Clean up"

    keep: bool = option(False, "Keep names that are already unique.")

    def run(self, context: PassContext) -> None:
        nodes = list(context.model.all_nodes())
        first_named = {node.name: node.id for _, node in reversed(nodes) if node.name}
        kept = first_named if self.keep else {}
        taken, numbers, renamed = set(kept), Counter[str](), 0
        for scope, node in nodes:
            wanted = f"{node.op_type}_{numbers[node.op_type]}"
            numbers[node.op_type] += 1
            if kept.get(node.name) != node.id:
                name = fresh_name(wanted, taken)
                context.edit(scope).rename_node(node.id, name)
                renamed += name != node.name
        if renamed:
            context.notes.append(f"Renamed {plural(renamed, 'node')}.")


@dataclass(frozen=True)
class NameTensors(Pass):
    """Names each tensor after its node, as FINN does: MatMul_0_out0, MatMul_0_param0."""

    name = "name-tensors"
    title = "Name tensors"
    group = "Clean up"

    global_names: bool = option(
        False, "Also call the graph's inputs and outputs global_in and global_out."
    )

    def run(self, context: PassContext) -> None:
        scopes = list(context.model.scopes.values())
        wanted = [self._wanted_names(scope) for scope in scopes]
        taken = {
            name
            for scope, renamed in zip(scopes, wanted, strict=True)
            for name in _names_in(scope)
            if name not in renamed
        }
        fresh = [{old: fresh_name(new, taken) for old, new in item.items()} for item in wanted]
        changes = [{old: new for old, new in item.items() if old != new} for item in fresh]
        if len(scopes) > 1:
            # By way of names that nothing has, so that no graph's new name meets another's old one.
            for scope, own in zip(scopes, changes, strict=True):
                passing = {old: f"\0{new}" for old, new in own.items()}
                context.edit(scope).rename_tensors(passing)
            changes = [{f"\0{new}": new for new in own.values()} for own in changes]
        for scope, own in zip(scopes, changes, strict=True):
            context.edit(scope).rename_tensors(own)
        if count := sum(map(len, changes)):
            context.notes.append(f"Renamed {plural(count, 'tensor')}.")

    def comparable_inputs(self, before: Analysis, feeds: Feeds) -> tuple[Feeds, Feeds]:
        names = self._wanted_names(before.model.main_scope)
        return feeds, {names.get(name, name): array for name, array in feeds.items()}

    def _wanted_names(self, scope: Scope) -> dict[str, str]:
        graph, index = scope.graph, scope.graph.index
        ports = {*index.fed_inputs, *index.output_names}
        names: dict[str, str] = {}
        if self.global_names and scope.parent is None and scope.function is None:
            outputs = [item.name for item in graph.outputs]
            for stem, group in (("global_in", index.fed_inputs), ("global_out", outputs)):
                for number, name in enumerate(group):
                    names.setdefault(name, f"{stem}_{number}" if number else stem)
        numbers = Counter[str]()
        for node in graph.nodes:
            stem = node.name or f"{node.op_type}_{numbers[node.op_type]}"
            numbers[node.op_type] += 1
            constants = [name for name in node.inputs if name in index.constants]
            for suffix, tensors in (("out", node.outputs), ("param", constants)):
                for number, name in enumerate(tensors):
                    if name and name not in ports:
                        names.setdefault(name, f"{stem}_{suffix}{number}")
        return names


def _names_in(scope: Scope) -> list[str]:
    """What the graph defines, and names that are recorded or read but defined nowhere."""
    index = scope.graph.index
    mentioned = (*index.free, *index.declared, *index.annotations)
    own = [name for name in mentioned if scope.defining(name) is scope]
    return [*index.input_names, *index.constants, *index.producer, *own]
