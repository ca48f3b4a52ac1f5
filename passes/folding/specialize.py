from collections import Counter
from dataclasses import dataclass, replace

from stitchboard.model.parts import find_part
from stitchboard.model.wording import listing, plural
from stitchboard.passes.attribute_edits import clear_derived
from stitchboard.passes.contract import Workbench
from stitchboard.passes.folding.changing import Namer
from stitchboard.passes.folding.contract import HardwarePass, part_option
from stitchboard.passes.folding.design import Design
from stitchboard.passes.folding.styles import PREFERENCE, specialised


@dataclass(frozen=True)
class Specialize(HardwarePass):
    """Chooses HLS or RTL for each abstract layer, as FINN does. A layer's preferred_impl_style
    is honoured where that is possible."""

    name = "specialize"
    title = "Specialise layers"
    also_known_as = ("SpecializeLayers", "specialize layers")

    part: str = part_option()

    def change(self, bench: Workbench) -> None:
        design = Design(bench.analysis, find_part(self.part))
        graph, namer = bench.editor.graph(design.graph), Namer(bench)
        styles, overruled = Counter[str](), []
        for stage in (stage for stage in design.stages.values() if stage.is_abstract):
            node, definition, layer = specialised(stage.result, design.part)
            name = namer.renamed(stage.node, node.op_type)
            graph.nodes[node.id] = replace(node, name=name)
            clear_derived(graph, node.id, definition)
            bench.editor.import_opset(node.domain, 1)
            styles[layer.style.upper()] += 1
            if stage.node.get(PREFERENCE, "") not in ("", layer.style):
                overruled.append(name or stage.label)
        if styles:
            counts = listing(f"{count:,} {style}" for style, count in sorted(styles.items()))
            total = plural(styles.total(), "layer")
            bench.notes.append(f"Specialised {total} for {design.part.title}: {counts}.")
        if overruled:
            bench.notes.append(f"The preferred style is not possible for {listing(overruled)}.")
