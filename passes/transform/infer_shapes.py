from dataclasses import dataclass

from stitchboard.model.value_types import ValueType
from stitchboard.model.wording import listing, plural
from stitchboard.passes.contract import Pass, Workbench


@dataclass(frozen=True)
class InferShapes(Pass):
    """Records the shape and element type of every tensor, through custom ops and partitions."""

    name = "infer-shapes"
    title = "Infer shapes"
    group = "Infer"
    may_reveal_errors = True  # a stale shape can hide a mismatch further on

    def run(self, bench: Workbench) -> None:
        written, unknown = 0, []
        for scope in bench.model.scopes.values():
            if scope.function is not None:  # a body's shapes differ from call to call
                continue
            index, tensors = scope.graph.index, bench.analysis.graphs[scope.graph.id]
            recorded_constants = [name for name in index.constants if name in index.declared]
            types: dict[str, ValueType] = {}
            for name in [*reversed(index.producer), *recorded_constants]:
                found = tensors.tensor(name).type
                if found.shape is None and found.container is None:
                    unknown.append(name)
                if found.known and found != index.declared.get(name):
                    types[name] = found
            for name in index.input_names & types.keys():
                del types[name]
            bench.editor.graph(scope.graph).set_types(types)
            written += len(types)
        if written:
            bench.notes.append(f"Recorded {plural(written, 'shape')}.")
        if unknown:
            bench.notes.append(f"No shape is known for {listing(unknown, 4)}.")
