from collections import Counter
from dataclasses import dataclass, replace

from stitchboard.model.parts import find_part
from stitchboard.model.support.wording import listing, plural
from stitchboard.passes.core.attribute_edits import clear_derived
from stitchboard.passes.core.contract import PassContext
from stitchboard.passes.folding.hardware_pass import HardwarePass, Namer, part_option
from stitchboard.passes.hardware.streams import PREFERENCE, Design, specialised


@dataclass(frozen=True)
class Specialize(HardwarePass):
    """Chooses HLS or RTL for each abstract layer, as FINN does. A layer's preferred_impl_style
    is honoured where that is possible."""

    name = "specialize"
    title = "Specialise layers"
    also_known_as = ("SpecializeLayers", "specialize layers")

    part: str = part_option()

    def change(self, context: PassContext) -> None:
        design = Design(context.analysis, find_part(self.part))
        namer, styles, overruled = Namer(context), Counter[str](), []
        stages = (stage for own in (design, *design.all_bodies) for stage in own.stages.values())
        for stage in (stage for stage in stages if stage.is_abstract):
            graph = context.edit(context.model.scopes[stage.graph_id])
            node, definition, layer = specialised(
                stage.result, design.part, context.analysis.dialect
            )
            name = namer.renamed(stage.node, node.op_type)
            graph.nodes[node.id] = replace(node, name=name)
            clear_derived(graph, node.id, definition)
            context.editor.import_opset(node.domain, 1)
            styles[layer.style.upper()] += 1
            if stage.node.get(PREFERENCE, "") not in ("", layer.style):
                overruled.append(name or stage.label)
        if styles:
            counts = listing(f"{count:,} {style}" for style, count in sorted(styles.items()))
            total = plural(styles.total(), "layer")
            context.notes.append(f"Specialised {total} for {design.part.title}: {counts}.")
        if overruled:
            context.notes.append(f"The preferred style is not possible for {listing(overruled)}.")
