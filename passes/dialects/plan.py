"""What a conversion would do to each node of one model, and what stands in its way."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from stitchboard.model.ir.records import Node
from stitchboard.model.ops.attributes import with_settings
from stitchboard.model.ops.finn.dialects import Dialect, dialects_of, is_finn_layer
from stitchboard.model.ops.finn.stream_adapters import Fifo
from stitchboard.model.ops.registry import family_name
from stitchboard.model.support.progress import paced
from stitchboard.passes.analysis.results import Analysis, NodeAnalysis
from stitchboard.passes.dialects.replacement import Replacement
from stitchboard.passes.dialects.spelling import DEEPEST_SHIFT_REGISTER, Lacking, is_old, respelled
from stitchboard.passes.dialects.translations import translation_of
from stitchboard.passes.hardware.streams import Design, Stage

_MISSHAPEN = ("node.", "shape.", "graph.", "stream.fork")


@dataclass
class Plan:
    design: Design
    target: Dialect
    respelled: dict[int, Node] = field(default_factory=dict)  # those that change, by id
    replacements: list[Replacement] = field(default_factory=list)
    obstacles: dict[int, str] = field(default_factory=dict)  # by node id: a clause with the reason
    dropped: list[str] = field(default_factory=list)  # settings that the target does not have


def plan_for(analysis: Analysis, source: Dialect, target: Dialect) -> Plan:
    """The plan for a model's own nodes, without those in its partitions."""
    plan = Plan(Design(analysis, as_written=True), target)
    for graph in analysis.graphs.values():
        for key, result in paced(list(graph.nodes.items())):
            if is_finn_layer(result.node) or is_old(result.definition):
                try:
                    _plan_node(plan, result, source)
                except Lacking as lacking:
                    plan.obstacles[key] = f"{target.label} has no {lacking}"
    for made in plan.replacements:
        for stage in made.others:
            plan.respelled.pop(stage.node.id, None)
    return plan


def analyses_in(analysis: Analysis) -> Iterator[Analysis]:
    """The analysis, and those of the models in its partitions, at any depth."""
    yield analysis
    for graph in analysis.graphs.values():
        for result in graph.nodes.values():
            if result.evaluation.inner is not None:
                yield from analyses_in(result.evaluation.inner)


def _plan_node(plan: Plan, result: NodeAnalysis, source: Dialect) -> None:
    node, target = result.node, plan.target
    stage, family = plan.design.stages.get(node.id), family_name(node.op_type)
    translate = translation_of(family, source, target)
    faults = plan.design.analysis.by_node.get(node.id, ())
    is_sound = not any(item.is_error and item.code.startswith(_MISSHAPEN) for item in faults)
    if translate and stage and is_sound:
        if translate(made := Replacement(plan.design, stage, target)):
            plan.replacements.append(made)
            return
    elif translate and target not in dialects_of(node):
        where = "has errors" if any(item.is_error for item in faults) else "is inside a loop"
        plan.obstacles[node.id] = f"this {family} {where}, so it cannot be rewritten"
        return
    made_node = respelled(result, target, plan.dropped)
    if stage and isinstance(stage.layer, Fifo) and source is not target:
        if target is Dialect.PLUS and not stage.layer.obeys_ram_style:
            made_node = with_settings(made_node, ram_style=None)  # which would begin to count
        elif source is Dialect.PLUS and _needs_vivado(plan, stage):
            made_node = with_settings(made_node, impl_style="vivado")
    if made_node is not node:
        plan.respelled[node.id] = made_node


def _needs_vivado(plan: Plan, stage: Stage) -> bool:
    """Whether it is a FIFO of finn-plus's that is no shift register, as the others' own is.

    At the ports FINN keeps its own, since it cannot simulate Vivado's there.
    """
    node, index = stage.node, plan.design.graph.index
    if stage.is_abstract or not node.inputs or not node.outputs:
        return False
    memory = node.get("ram_style")
    is_large = memory == "auto" and stage.values["depth"] > DEEPEST_SHIFT_REGISTER
    is_inside = node.inputs[0] in index.producer and node.outputs[0] not in index.output_names
    return is_inside and (is_large or memory in ("block", "ultra"))
