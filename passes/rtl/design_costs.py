"""The cost of a design's built-in layers, with the FIFOs and converters that it gets."""

from collections.abc import Iterable
from typing import NamedTuple

from stitchboard.model.parts import RESOURCES
from stitchboard.model.support.progress import Progress, paced
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.builtin.costs import Cost, cost_of
from stitchboard.passes.hardware.streams import Design
from stitchboard.passes.rtl.modules import layer_module
from stitchboard.passes.rtl.netlist import Netlist, build_netlist
from stitchboard.passes.rtl.preflight import NotBuildable, layer_faults

NO_MODEL = "A plug-in's layer has no cost model."


class AddedCost(NamedTuple):
    """A FIFO or converter that the netlist adds."""

    label: str
    is_fifo: bool
    cost: Cost


class DesignCosts(NamedTuple):
    design: Design
    layers: dict[int, Cost]  # by node id
    reasons: dict[int, str]  # by node id: why a layer has no cost
    added: list[AddedCost]
    obstacle: str = ""  # why there is no netlist, and so nothing is added

    @property
    def total(self) -> dict[str, int]:
        return summed((*self.layers.values(), *(block.cost for block in self.added)))


def summed(costs: Iterable[Cost]) -> dict[str, int]:
    counts = [cost.by_kind for cost in costs]
    return {kind: sum(own[kind] for own in counts) for kind in RESOURCES}


def netlist_costs(netlist: Netlist) -> DesignCosts:
    found = DesignCosts(netlist.design, {}, {}, [])
    for block in paced(netlist.blocks):
        if (cost := cost_of(block.module)) is None:
            found.reasons[block.node] = NO_MODEL
        elif block.is_added:
            found.added.append(AddedCost(block.label, block.is_fifo, cost))
        else:
            found.layers[block.node] = cost
    return found


def design_costs(analysis: Analysis) -> DesignCosts:
    """The costs of the main graph's netlist or, if it cannot be built, of its sound layers."""
    try:
        return netlist_costs(build_netlist(analysis, Progress()))
    except NotBuildable as refusal:
        first = refusal.problems[0]
    obstacle = ": ".join(filter(None, (analysis.label(first), first.message)))
    found = DesignCosts(Design(analysis, as_written=True), {}, {}, [], obstacle)
    for key, stage in paced(found.design.stages.items()):
        faults = layer_faults(analysis, stage.result)
        if not faults and (cost := cost_of(layer_module(stage.result))):
            found.layers[key] = cost
        else:
            found.reasons[key] = faults[0].message if faults else NO_MODEL
    return found
