"""Cell counts from Yosys. They describe the built-in layers, and say nothing of FINN's IP."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stitchboard.model.ir.records import Model
from stitchboard.model.parts import RESOURCES, Part
from stitchboard.model.support.log import Level
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.partitioning.hardware import hardware_of
from stitchboard.passes.rtl.sources import RtlSources, generate_design
from stitchboard.passes.simulation.toolchain import (
    answer_of,
    begin,
    find_yosys,
    run_checked,
    scratch_folder,
)

# A pattern of Xilinx cells, the resource that they take, and how much of it.
_CELLS = (
    ("LUT[1-6]|INV|SRLC?(16|32)E|RAM(32|64)X1S", "LUT", 1),
    ("RAM(32|64)X1D|RAM128X1S", "LUT", 2),
    ("RAM(32|64)M|RAM128X1D|RAM256X1S", "LUT", 4),
    ("RAM32M16|RAM64M8|RAM256X1D|RAM512X1S|RAM32X16DR8|RAM64X8SW", "LUT", 8),
    ("FD[RSCP]E(_1)?", "FF", 1),
    ("RAMB18E[12]", "BRAM_18K", 1),
    ("RAMB36E[12]", "BRAM_18K", 2),
    ("URAM288.*", "URAM", 1),
    ("DSP48E[12]", "DSP", 1),
)
_STEP = re.compile(r"\d+\.(\d+)\. .*")
_STEPS_EXPECTED = 50  # of synth_xilinx; only for the progress bar


class BlockCells(NamedTuple):
    node: int  # itself, or for an added block the layer that it serves
    label: str
    is_added: bool
    counts: Mapping[str, int]  # by RESOURCES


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
    def exceeded(self) -> list[str]:
        """The resources of which the part has too few; empty for a device of unknown size."""
        available = self.part.resources or {}
        return [name for name, count in self.total.items() if count > available.get(name, count)]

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
            f"{self.tool} figures for the built-in layers on {self.family}. "
            "They are no forecast for FINN's IP, nor of timing."
        )


def synthesise(analysis: Analysis, part: Part, progress: Progress | None = None) -> Synthesis:
    progress = progress or Progress()
    begin(progress, "Generating Verilog")
    design = generate_design(hardware_of(analysis), progress=progress)
    yosys = find_yosys()
    flag, family = ("xc7", "7 series") if part.is_7_series else ("xcup", "UltraScale+")
    has_elaborated = False

    def follow(line: str) -> None:
        nonlocal has_elaborated
        if "Executing SYNTH_XILINX" in line:  # before it, there is a step for every module
            has_elaborated = True
        elif step := _STEP.fullmatch(line):
            progress.log.add(line)
            if has_elaborated:
                progress.fraction = min(int(step[1]) / _STEPS_EXPECTED, 1)
        elif line.startswith("Warning") and "Resizing cell port" not in line:
            progress.log.add(line, Level.WARNING)

    with scratch_folder({**design.files, "synthesis.ys": _script(design, flag)}) as folder:
        tool = " ".join(answer_of([yosys, "-V"], folder, progress).split()[:2])
        begin(progress, f"Synthesising with {tool}")
        run_checked([yosys, "-Q", "-s", "synthesis.ys"], folder, progress, follow)
        cells = count_cells((folder / "cells.txt").read_text("utf-8"))
        top = (folder / "top.txt").read_text("utf-8")
    module_of = {name: module for module, name in re.findall(r"cell \\?(\S+) \\(\S+)", top)}
    blocks = [
        BlockCells(block.node, block.label, block.is_added, cells[module_of.get(block.name, "")])
        for block in design.netlist.blocks
    ]
    return Synthesis(analysis.model, tool, family, blocks, part)


def _script(design: RtlSources, family: str) -> str:
    """The Yosys script. It flattens each block but keeps blocks apart, to count them."""
    synthesis = f"synth_xilinx -top {design.top} -family {family} -flatten -noiopad -noclkbuf"
    return f"""
        read_verilog -defer -sv {" ".join(design.sources)}
        hierarchy -check -top {design.top}
        setattr -set keep_hierarchy 1 {design.top}/c:u*
        {synthesis} -run :map_luts
        opt_merge  # or each flip-flop keeps an inverter of its own for the reset
        {synthesis} -run map_luts:
        tee -q -o cells.txt stat
        tee -q -o top.txt dump {design.top}/c:u*
    """


def count_cells(report: str) -> defaultdict[str, dict[str, int]]:
    """The resources by module, from `stat`. Later versions of Yosys put the count first."""
    found = defaultdict[str, dict[str, int]](lambda: dict.fromkeys(RESOURCES, 0))
    _, *parts = re.split(r"^=== \\?(.*) ===$", report, flags=re.MULTILINE)
    for module, text in zip(parts[::2], parts[1::2], strict=True):
        cells = Counter[str]()
        for words in (line.split() for line in text.splitlines()):
            if len(words) == 2 and words[0].isdecimal() != words[1].isdecimal():
                count, cell = words if words[0].isdecimal() else words[::-1]
                cells[cell] += int(count)
        for pattern, resource, size in _CELLS:
            matching = (count for cell, count in cells.items() if re.fullmatch(pattern, cell))
            found[module][resource] += size * sum(matching)
    return found
