"""Cell counts from Yosys. They describe the built-in layers, and say nothing of FINN's IP."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stitchboard.model.ir.records import Model
from stitchboard.model.parts import RESOURCES, Part
from stitchboard.model.support.errors import Error
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.builtin.costs import cost_of
from stitchboard.passes.partitioning.hardware import hardware_of
from stitchboard.passes.rtl.netlist import build_netlist
from stitchboard.passes.simulation.cell_counts import SERIES_7, ULTRASCALE, count_modules
from stitchboard.passes.simulation.toolchain import begin


class BlockCells(NamedTuple):
    node: int  # itself, or for an added block the layer that it serves
    label: str
    is_added: bool
    counts: Mapping[str, int]  # by RESOURCES
    estimate: Mapping[str, int] | None = None  # None for a plug-in's layer
    is_reused: bool = False  # its counts are from an earlier run


@dataclass(frozen=True, eq=False)
class Synthesis:
    model: Model
    tool: str  # such as "Yosys 0.23"
    family: str
    blocks: Sequence[BlockCells]
    part: Part

    @property
    def total(self) -> dict[str, int]:
        return {name: sum(block.counts[name] for block in self.blocks) for name in RESOURCES}

    @property
    def estimate(self) -> dict[str, int] | None:
        """The estimated total; None if a layer has no estimate."""
        known = [block.estimate for block in self.blocks if block.estimate is not None]
        total = {name: sum(own[name] for own in known) for name in RESOURCES}
        return total if len(known) == len(self.blocks) else None

    @property
    def exceeded(self) -> list[str]:
        """The resources of which the part has too few; empty for a device of unknown size."""
        return list(self.part.lacks(self.total))

    @property
    def verdict(self) -> str:
        total, available, title = self.total, self.part.resources, self.part.title
        if available is None:
            return f"The size of {title} is not known, so the total is not held against it."
        if over := [f"{total[name]:,} {name} of {available[name]:,}" for name in self.exceeded]:
            return f"The total exceeds {title}: {listing(over)}."
        return f"The total is within {title}."

    @property
    def caption(self) -> str:
        return (
            f"{self.tool} figures for the built-in layers on {self.family}, with the estimate in "
            "brackets. Vivado's will differ. They are no forecast for FINN's IP, nor of timing."
        )


def synthesise(analysis: Analysis, part: Part, progress: Progress | None = None) -> Synthesis:
    progress = progress or Progress()
    begin(progress, "Generating Verilog")
    netlist = build_netlist(hardware_of(analysis), progress)
    flag, family = (SERIES_7, "7 series") if part.is_7_series else (ULTRASCALE, "UltraScale+")
    costs = [cost_of(block.module) for block in netlist.blocks]
    ultra = [b.label for b, cost in zip(netlist.blocks, costs, strict=True) if cost and cost.uram]
    if ultra and part.is_7_series:
        raise Error(
            f"{part.title} has no UltraRAM. Choose another ram_style for {listing(ultra, 4)}."
        )
    tool, cells, reused = count_modules([block.module for block in netlist.blocks], flag, progress)
    blocks = []
    for block, counts, is_reused, cost in zip(netlist.blocks, cells, reused, costs, strict=True):
        estimate = cost.by_kind if cost else None
        blocks.append(
            BlockCells(block.node, block.label, block.is_added, counts, estimate, is_reused)
        )
    return Synthesis(analysis.model, tool, family, blocks, part)
