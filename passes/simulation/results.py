"""The results of a simulation, and the tables that the window and the command line show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stitchboard.model.ir.records import Model
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.parts import RESOURCES
from stitchboard.model.support.wording import listing, plural
from stitchboard.passes.analysis.splits import split_text
from stitchboard.passes.rtl.netlist import Block, Netlist
from stitchboard.passes.simulation.harness import Counts, Ending
from stitchboard.passes.simulation.synthesis import Synthesis

_FULLY_BUSY = 0.9
_HEADLINES = {
    Ending.DONE: "Exact",
    Ending.DEADLOCK: "Deadlock",
    Ending.LIMIT: "Cycle limit reached",
}


class LayerActivity(NamedTuple):
    node: int
    label: str
    estimate: int | None  # cycles per frame
    busy: float  # shares of the measured cycles, which add up to 1
    starved: float
    blocked: float


class FifoFill(NamedTuple):
    node: int  # itself, or for an added FIFO the layer that it serves
    label: str
    is_added: bool
    width: int
    depth: int
    peak: int
    final: int
    reader: int | None  # the block that it feeds


class Mismatch(NamedTuple):
    node: int
    label: str
    message: str


@dataclass(frozen=True, eq=False)
class Simulation:
    model: Model  # the snapshot that was simulated
    hardware: Model  # the same, or the child that holds its layers
    stall_percent: int
    ending: Ending
    cycles: int
    frames: int  # that came out
    cycles_per_frame: int | None
    latency_cycles: int | None
    estimated_cycles: int | None
    estimated_latency: int | None
    layers: Sequence[LayerActivity]
    fifos: Sequence[FifoFill]
    mismatch: Mismatch | None
    outputs: Mapping[str, Array]
    split_by: Sequence[str]  # software between the layers; with any, the four figures are None

    @property
    def exact(self) -> bool:
        return self.ending is Ending.DONE and self.mismatch is None

    @property
    def full_fifos(self) -> list[FifoFill]:
        """The full FIFOs, furthest downstream first, since a deadlock has its cause there."""
        return [fifo for fifo in reversed(self.fifos) if fifo.final == fifo.depth]

    @property
    def empty_fifos(self) -> list[FifoFill]:
        """The empty FIFOs, starting with those whose reader also has a full one."""
        waiting = {fifo.reader for fifo in self.full_fifos}
        empty = (fifo for fifo in self.fifos if not fifo.final)
        return sorted(empty, key=lambda fifo: fifo.reader not in waiting)

    @property
    def headline(self) -> str:
        if self.exact and self.split_by:
            return "Not one design"
        return "Not exact" if self.mismatch else _HEADLINES[self.ending]

    @property
    def explanation(self) -> str:
        if self.mismatch:
            return f"The first wrong layer is {self.mismatch.label}: {self.mismatch.message}"
        if self.ending is Ending.LIMIT:
            done = f"{plural(self.cycles, 'cycle')} and {plural(self.frames, 'frame')}"
            return f"The run ended after {done}. Raise the limit."
        if self.ending is Ending.DEADLOCK:
            full, empty = (
                listing((fifo.label for fifo in fifos), 4) or "none"
                for fifos in (self.full_fifos, self.empty_fifos)
            )
            return f"Size the FIFOs to mend it. Full: {full}. Empty: {empty}."
        frames = plural(self.frames, "frame")
        if self.split_by:
            pieces = f"Each piece, fed by software, matches software execution on {frames}."
            return f"{split_text(self.split_by)} {pieces}"
        said = f"Every layer matches software execution on {frames}."
        busiest = max((layer.busy for layer in self.layers), default=1.0)
        if busiest < _FULLY_BUSY and not self.stall_percent:
            said += f" The busiest works only {busiest:.0%} of the time; sizing the FIFOs may help."
        return said

    @property
    def verdict(self) -> str:
        return f"{self.headline}. {self.explanation}"


def layer_activity(netlist: Netlist, block: Block, counts: Counts) -> LayerActivity:
    """A layer's shares of time: busy at work, blocked by a reader, and otherwise starved."""
    total = max(counts.measured_cycles, 1)
    taken, given = ([counts.wires[n] for n in side] for side in (block.inputs, block.outputs))
    work = max(wire.moved * block.module.cycles_per_beat for wire in given)
    busy = min(max(work, *(wire.moved for wire in taken)), total)
    blocked = min(max(wire.refused for wire in given), total - busy)
    shares = (part / total for part in (busy, total - busy - blocked, blocked))
    estimate = netlist.design.stages[block.node].layer.cycles
    return LayerActivity(block.node, block.label, estimate, *shares)


def fifo_fills(netlist: Netlist, counts: Counts) -> list[FifoFill]:
    readers = {wire: n for n, block in enumerate(netlist.blocks) for wire in block.inputs}
    return [
        FifoFill(
            fifo.node,
            fifo.label,
            fifo.is_added,
            netlist.wires[fifo.inputs[0]].stream.width,
            fifo.depth,
            peak,
            counts.fill(fifo),
            readers.get(fifo.outputs[0]),
        )
        for fifo, peak in zip(netlist.fifos, counts.peaks, strict=True)
    ]


class ResultRow(NamedTuple):
    node: int | None
    cells: tuple[str, ...]  # a name, then figures
    shares: tuple[float, ...] = ()  # for a bar
    is_faulty: bool = False


class ResultTable(NamedTuple):
    headings: tuple[str, ...]
    lines: Sequence[ResultRow]


def layer_table(result: Simulation) -> ResultTable:
    wrong = result.mismatch and result.mismatch.node
    lines = []
    for node, label, estimate, *shares in result.layers:
        cells = (label, f"{estimate:,}" if estimate else "", *(f"{s:.0%}" for s in shares))
        lines.append(ResultRow(node, cells, tuple(shares), node == wrong))
    return ResultTable(("Layer", "Estimate", "Busy", "Starved", "Blocked"), lines)


def fifo_table(result: Simulation) -> ResultTable:
    is_stuck = result.ending is Ending.DEADLOCK

    def line(fifo: FifoFill) -> ResultRow:
        name = f"{fifo.label} (added)" if fifo.is_added else fifo.label
        cells = (name, f"{fifo.width:,}", f"{fifo.depth:,}", f"{fifo.peak:,}")
        if not is_stuck:
            return ResultRow(fifo.node, cells, (fifo.peak / fifo.depth,))
        state = {0: "empty", fifo.depth: "full"}.get(fifo.final, f"{fifo.final:,}")
        return ResultRow(fifo.node, (*cells, state), (fifo.final / fifo.depth,), state == "full")

    headings = ("FIFO", "Bits", "Depth", "Peak fill", "Stuck at")
    return ResultTable(headings if is_stuck else headings[:-1], [*map(line, result.fifos)])


def cell_table(synthesis: Synthesis, marks_added: bool = True) -> ResultTable:
    def cells(counts: Mapping[str, int], estimate: Mapping[str, int] | None = None) -> list[str]:
        return [
            f"{counts[name]:,}"
            + (f" ({estimate[name]:,})" if estimate and (counts[name] or estimate[name]) else "")
            for name in RESOURCES
        ]

    most = max(block.counts["LUT"] for block in synthesis.blocks) or 1
    totals, exceeded = cells(synthesis.total, synthesis.estimate), synthesis.exceeded
    marked = (
        "! " * (name in exceeded) + text for name, text in zip(RESOURCES, totals, strict=True)
    )
    lines = [ResultRow(None, ("Total", *marked), is_faulty=bool(exceeded))]
    if available := synthesis.part.resources:
        lines.append(ResultRow(None, (synthesis.part.title, *cells(available))))
    for node, label, is_added, counts, estimate, _ in synthesis.blocks:
        shown = (
            f"{label} (added)" if is_added and marks_added else label,
            *cells(counts, estimate),
        )
        lines.append(ResultRow(node, shown, (counts["LUT"] / most,)))
    return ResultTable(("Built-in layer", *RESOURCES), lines)


def figures(result: Simulation) -> list[tuple[str, str, str]]:
    """The name, measured cycles and FINN's estimate of each headline figure."""
    pairs = {
        "Cycles per frame": (result.cycles_per_frame, result.estimated_cycles),
        "Latency in cycles": (result.latency_cycles, result.estimated_latency),
    }
    return [(name, f"{got:,}", f"{guess:,}") for name, (got, guess) in pairs.items() if got]
