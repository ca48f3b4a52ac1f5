from dataclasses import dataclass

from stitchboard.model.layouts import parse_layout, stored_layout
from stitchboard.model.records import LAYOUT_KEY
from stitchboard.model.wording import listing, plural
from stitchboard.passes.contract import Pass, Workbench


@dataclass(frozen=True)
class InferLayouts(Pass):
    """Annotates tensors with their layout. An input without one is taken as NC, NWC or NCHW."""

    name = "infer-layouts"
    title = "Infer layouts"
    group = "Infer"

    def run(self, bench: Workbench) -> None:
        written, assumed, unknown = 0, [], []
        for scope in bench.model.scopes.values():
            if scope.function is not None:  # ONNX gives functions no annotations
                continue
            index, tensors = scope.graph.index, bench.analysis.graphs[scope.graph.id]
            changed = {}
            for name in [*index.fed_inputs, *reversed(index.producer)]:
                facts = tensors.tensor(name)
                stored = parse_layout(index.annotations.get(name, {}).get(LAYOUT_KEY, "[]"))
                if facts.layout != stored:
                    changed[name] = stored_layout(facts.layout)
                    if name in index.input_names and facts.layout:
                        assumed.append(f"{name} is {''.join(facts.layout)}")
                if not facts.layout and not facts.constant and len(facts.shape or ()) > 2:
                    unknown.append(name)
            bench.editor.graph(scope.graph).annotate(LAYOUT_KEY, changed)
            written += len(changed)
        if written:
            bench.notes.append(f"Annotated {plural(written, 'tensor')}.")
        if assumed:
            bench.notes.append(f"Assumed that {listing(assumed)}.")
        if unknown:
            bench.notes.append(
                f"No layout follows for {listing(unknown, 4)}: a reshape or a change of rank "
                "leaves the axes' meaning open. Set it in the inspector."
            )
