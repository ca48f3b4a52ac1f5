"""Runs a compiled simulator once, and reads what it counted."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from stitchboard.model.support.errors import ToolError
from stitchboard.model.support.progress import Progress
from stitchboard.passes.rtl.netlist import Block, Netlist
from stitchboard.passes.simulation.toolchain import run_checked

WAVES = "waves.vcd"
_LONG_FRAME = 100_000  # cycles
_PIPELINE_CYCLES = 10_000  # far more than any layer's pipeline, or any run of random stalls


class Ending(StrEnum):
    DONE = "done"
    DEADLOCK = "deadlock"
    LIMIT = "limit"


class WireCounts(NamedTuple):
    beats: int  # in the whole run; the others are cycles since the warm-up
    moved: int
    refused: int  # valid, but not ready
    awaited: int  # ready, but not valid


@dataclass(frozen=True)
class Counts:
    ending: Ending
    cycles: int
    frame_ends: Sequence[int]  # the cycle in which each frame had left
    warm_up: int  # frames
    peaks: Sequence[int]  # of each FIFO
    wires: Sequence[WireCounts]

    @property
    def measured_cycles(self) -> int:
        is_warm = len(self.frame_ends) >= self.warm_up
        return self.cycles - (self.frame_ends[self.warm_up - 1] if is_warm else 0)

    @property
    def cycles_per_frame(self) -> int | None:
        if self.ending is not Ending.DONE:
            return None
        return round(self.measured_cycles / (len(self.frame_ends) - self.warm_up))

    def fill(self, fifo: Block) -> int:
        """The beats in a FIFO at the end of the run."""
        return self.wires[fifo.inputs[0]].beats - self.wires[fifo.outputs[0]].beats


def _work_cycles(netlist: Netlist, block: Block) -> int:
    """The cycles that a block needs for a frame if nothing holds it up."""
    beats = [netlist.wires[number].stream.beats for number in (*block.inputs, *block.outputs)]
    return max(*beats, beats[-1] * block.module.cycles_per_beat)


def frame_cycles(netlist: Netlist) -> int:
    """The cycles that the slowest block needs for a frame."""
    return max(_work_cycles(netlist, block) for block in netlist.blocks)


def frames_to_settle(netlist: Netlist) -> int:
    """The frames to run. Short ones need more, since pipelines and FIFOs hold several."""
    slowest = frame_cycles(netlist)
    return 4 if slowest > _LONG_FRAME else 2 * min(max(20_000 // slowest, 3), 64)


def generous_limit(netlist: Netlist, frames: int, stall_percent: int = 0) -> int:
    """A cycle limit: twice what the frames would take with one block working at a time."""
    one_frame = sum(_work_cycles(netlist, block) + 64 for block in netlist.blocks)
    return 2 * frames * one_frame * 100 // (100 - stall_percent) + _idle_limit(netlist)


def _idle_limit(netlist: Netlist) -> int:
    return _PIPELINE_CYCLES + max(block.module.cycles_per_beat for block in netlist.blocks)


@dataclass(frozen=True)
class Harness:
    simulator: Path
    netlist: Netlist
    folder: Path  # holds the memory files and the inputs, and gets the results
    progress: Progress
    sees_only_ports: bool = False  # at which nothing may move for as long as a frame takes

    def run(
        self,
        frames: int,
        cycle_limit: int,
        stall_percent: int = 0,
        waves: bool = False,
        depths: Mapping[int, int] | None = None,  # by block number, for a trial simulator
        frame_done: Callable[[int, int], object] | None = None,
    ) -> Counts:
        warm_up = frames // 2
        unloaded: list[str] = []

        def take(line: str) -> None:
            if "$readmem" in line:
                unloaded.append(line)
            elif not line.startswith("frame "):
                self.progress.log.add(line)
            elif frame_done:
                frame_done(*map(int, line.split()[1:]))

        netlist = self.netlist
        idle_limit = generous_limit(netlist, 1) if self.sees_only_ports else _idle_limit(netlist)
        settings = (frames, warm_up, cycle_limit, idle_limit, stall_percent, int(waves))
        command = [str(self.simulator), *map(str, settings)]
        command += [f"+depth{number}={depth}" for number, depth in (depths or {}).items()]
        run_checked(command, self.folder, self.progress, take)
        if unloaded:  # to Verilator this is only a warning
            raise ToolError(f"A memory file did not load, so nothing was measured. {unloaded[0]}")
        found = json.loads((self.folder / "counts.json").read_bytes())
        wires = [WireCounts(*counts) for counts in found["wires"]]
        ending, cycles = Ending(found["ending"]), found["cycles"]
        return Counts(ending, cycles, found["frame_ends"], warm_up, found["peaks"], wires)


def waveform_header(netlist: Netlist) -> str:
    """The VCD header, with a scope for each block's streams. A cycle is 10 ns."""
    lines = ["$timescale 1ns $end", "$scope module design $end", "$var wire 1 c clk $end"]
    for block in netlist.blocks:
        lines.append(f"$scope module {block.name} $end")
        for side, numbers in (("in", block.inputs), ("out", block.outputs)):
            for place, number in enumerate(numbers):
                width = netlist.wires[number].stream.width
                lines += [
                    f"$var wire {bits} {signal[0]}{number} {side}{place}_{signal} $end"
                    for signal, bits in (("data", width), ("valid", 1), ("ready", 1))
                ]
        lines.append("$upscope $end")
    return "\n".join([*lines, "$upscope $end", "$enddefinitions $end", ""])
