"""The pass that finds small FIFO depths at which a design runs as fast as with endless FIFOs.

Depths start at 2 and double where the simulation shows a FIFO in the way. Then each is cut back
as far as a further simulation allows. The result is sufficient, and not proven the smallest.
"""

from dataclasses import dataclass

from stitchboard.model.ir.editor import GraphEditor
from stitchboard.model.ir.records import AttributeKind
from stitchboard.model.support.errors import ToolError
from stitchboard.model.support.wording import plural
from stitchboard.passes.analysis.splits import splitting_nodes
from stitchboard.passes.analysis.streams import SHALLOW, bare_joins
from stitchboard.passes.core.attribute_edits import clear_derived
from stitchboard.passes.core.contract import PassContext
from stitchboard.passes.folding import adapter_edits
from stitchboard.passes.folding.hardware_pass import HardwarePass
from stitchboard.passes.hardware.join_depths import safe_depths
from stitchboard.passes.hardware.streams import Design
from stitchboard.passes.rtl.netlist import Block, DepthSlot, Netlist
from stitchboard.passes.rtl.sources import generate_design
from stitchboard.passes.simulation.harness import (
    Counts,
    Ending,
    Harness,
    frames_to_settle,
    generous_limit,
)
from stitchboard.passes.simulation.toolchain import begin, scratch_folder
from stitchboard.passes.simulation.verilator import build_simulator, trial_sources

Depths = dict[int, int]  # by block number
_ENDLESS = 2**30
_SLACK = 1.001  # this much slower is still fast enough
_CLOSE_ENOUGH = 1.125  # no depth is cut back in finer steps
_MOST_GROWTH_ROUNDS = 200
_CUTTING_BUDGET = 1.5e9  # cycles times blocks, so that every machine finds the same depths


@dataclass(frozen=True)
class SizeFifos(HardwarePass):
    """Simulates the built-in layers, and sets small FIFO depths at which they run at full speed.
    Needs Verilator. FINN's own layers are timed differently, and may need other depths."""

    name = "size-fifos"
    title = "Size FIFOs"
    also_known_as = ("InsertAndSetFIFODepths",)

    def change(self, context: PassContext) -> None:
        design = generate_design(context.analysis, progress=context.progress)
        netlist = design.netlist
        simulator = build_simulator(trial_sources(design), context.progress)
        with scratch_folder(design.files) as folder:
            harness = Harness(simulator, netlist, folder, context.progress)
            depths, before, after = _Search(harness).run()
        _write_depths(context, netlist, depths)
        depths |= _depths_at_joins(context, netlist)
        _write_depths(context, netlist, depths)
        subject = "The slowest piece" if splitting_nodes(context.analysis) else "A frame"
        earlier = "a deadlock" if before is None else f"{before:,}"
        speed = f"{subject} takes {plural(after, 'cycle')} (before: {earlier})."
        context.notes.append(f"{speed} {_storage_text(netlist, depths)}")

        # A model that has its FIFOs as nodes gets the new ones as nodes too.
        has_nodes = any(not fifo.is_added for fifo in netlist.fifos)
        if has_nodes and any(netlist.blocks[n].is_added and depths[n] > SHALLOW for n in depths):
            context.advance()
            adapter_edits.fit_converters(context)
            adapter_edits.insert_fifos(context, False)


def _depths_at_joins(context: PassContext, netlist: Netlist) -> Depths:
    """The depths that analysis proves safe before joins, since a run shows only one timing.

    A join that needs none gets one beat more, since a depth of 2 reads as never sized.
    """
    context.advance()
    analysis, blocks = context.analysis, netlist.blocks
    makers = {wire: number for number, block in enumerate(blocks) for wire in block.outputs}
    fifos = {
        (block.node, end.port): makers[wire]
        for block in netlist.layers
        for end, wire in zip(netlist.design.stages[block.node].inputs, block.inputs, strict=True)
    }
    bare = bare_joins(analysis.model.main_scope, analysis.main.nodes)
    depths = {netlist.design.stages[node.id].inputs[0]: SHALLOW + 1 for node in bare}
    depths |= safe_depths(Design(analysis, as_written=True), has_headroom=False)
    return {fifos[end.stage.node.id, end.port]: depth for end, depth in depths.items()}


def _storage_text(netlist: Netlist, depths: Depths) -> str:
    widths = {n: netlist.wires[netlist.blocks[n].inputs[0]].stream.width for n in depths}
    bits = sum(width * depths[number] for number, width in widths.items())
    before = sum(width * netlist.blocks[number].depth for number, width in widths.items())
    return f"The FIFOs hold {plural(bits, 'bit')} (before: {before:,})."


def _write_depths(context: PassContext, netlist: Netlist, depths: Depths) -> None:
    graph = context.editor.graph(context.model.graph)
    for number, depth in depths.items():
        fifo = netlist.blocks[number]
        for slot in fifo.slots:
            _write_slot(graph, slot, depth)
        if not fifo.is_added and graph.nodes[fifo.node].get("depth") != depth:
            graph.set_attribute(fifo.node, "depth", AttributeKind.INT, depth)
            definition = context.analysis.main.nodes[fifo.node].definition
            assert definition is not None
            clear_derived(graph, fifo.node, definition)


def _write_slot(graph: GraphEditor, slot: DepthSlot, depth: int) -> None:
    """Writes a depth into a layer's attribute. Its IP does not depend on that, and is kept."""
    stated = graph.nodes[slot.node.id].get(slot.attribute, ())
    depths = [*stated, *[SHALLOW] * slot.length][: slot.length]
    depths[slot.position] = depth
    graph.set_attribute(slot.node.id, slot.attribute, AttributeKind.INTS, tuple(depths))


class _Search:
    """The search for depths, by runs of a trial simulator."""

    def __init__(self, harness: Harness) -> None:
        self._harness, self._progress, netlist = harness, harness.progress, harness.netlist
        self._fifos = {n: block for n, block in enumerate(netlist.blocks) if block.is_fifo}
        self._readers = {wire: block for block in netlist.blocks for wire in block.inputs}
        self._frames = frames_to_settle(netlist)
        self._limit = generous_limit(netlist, self._frames)
        self._spent = 0
        self._target = 0.0

    def run(self) -> tuple[Depths, int | None, int]:
        """The depths, and the cycles per frame before (None for a deadlock) and after."""
        begin(self._progress, "Measuring with endless FIFOs", 0.4)
        best = self._try(dict.fromkeys(self._fifos, _ENDLESS)).cycles_per_frame
        if best is None:
            raise ToolError("The design does not finish a frame even with endless FIFOs.")
        self._target = best * _SLACK
        self._progress.log.add(f"At best, a frame takes {best:,} cycles.")
        before = self._try({n: fifo.depth for n, fifo in self._fifos.items()}).cycles_per_frame
        depths = self._cut_back(self._grow())
        after = self._try(depths).cycles_per_frame
        assert after is not None
        return depths, before, after

    def _try(self, depths: Depths) -> Counts:
        counts = self._harness.run(self._frames, self._limit, depths=depths)
        self._spent += counts.cycles * len(self._harness.netlist.blocks)
        return counts

    def _is_fast(self, counts: Counts) -> bool:
        return counts.cycles_per_frame is not None and counts.cycles_per_frame <= self._target

    def _grow(self) -> Depths:
        begin(self._progress, "Deepening FIFOs", 0.45)
        depths = dict.fromkeys(self._fifos, SHALLOW)
        for _ in range(_MOST_GROWTH_ROUNDS):
            counts = self._try(depths)
            if self._is_fast(counts):
                return depths
            chosen = self._bottlenecks(depths, counts)
            depths |= {number: 2 * depths[number] for number in chosen}
            speed = counts.cycles_per_frame
            outcome = f"{speed:,} cycles per frame" if speed else counts.ending.capitalize()
            self._progress.log.add(f"{outcome}; doubling {len(chosen):,} of the depths.")
        raise ToolError("No FIFO depths were found at which the design runs at full speed.")

    def _bottlenecks(self, depths: Depths, counts: Counts) -> list[int]:
        """The FIFOs to deepen. One that is always full only has a slow reader, unless at a join."""
        if counts.ending is Ending.DEADLOCK:
            full = [n for n, fifo in self._fifos.items() if counts.fill(fifo) == depths[n]]
            return [n for n in full if self._feeds_join(self._fifos[n])] or full
        full = [n for n, fifo in self._fifos.items() if counts.wires[fifo.inputs[0]].refused]
        return [
            n
            for n in full
            if counts.wires[self._fifos[n].outputs[0]].awaited or self._feeds_join(self._fifos[n])
        ] or full

    def _feeds_join(self, fifo: Block) -> bool:
        reader = self._readers.get(fifo.outputs[0])
        return reader is not None and len(reader.inputs) > 1

    def _cut_back(self, depths: Depths) -> Depths:
        """Shrinks FIFOs, costliest first: to the least depth in groups, and then by bisection."""
        begin(self._progress, "Cutting FIFOs back", 0.6)
        self._spent = 0
        wires = self._harness.netlist.wires

        def costliest_first() -> list[int]:
            grown = [number for number, depth in depths.items() if depth > SHALLOW]
            widths = {number: wires[self._fifos[number].inputs[0]].stream.width for number in grown}
            return sorted(grown, key=lambda number: -depths[number] * widths[number])

        self._drop(depths, costliest_first())
        remaining = costliest_first()
        for done, number in enumerate(remaining):
            self._progress.report("Cutting FIFOs back", 0.8 + 0.2 * done / len(remaining))
            too_few = SHALLOW
            while depths[number] > max(too_few + 1, too_few * _CLOSE_ENOUGH):
                middle = (too_few + depths[number]) // 2
                if not self._accept(depths, {number: middle}):
                    too_few = middle
            fifo = self._fifos[number]
            self._progress.log.add(f"{fifo.label}: depth {depths[number]:,}", node=fifo.node)
        return depths

    def _drop(self, depths: Depths, group: list[int]) -> None:
        if group and not self._accept(depths, dict.fromkeys(group, SHALLOW)) and group[1:]:
            self._drop(depths, group[: len(group) // 2])
            self._drop(depths, group[len(group) // 2 :])

    def _accept(self, depths: Depths, change: Depths) -> bool:
        if self._spent > _CUTTING_BUDGET or not self._is_fast(self._try(depths | change)):
            return False
        depths |= change
        return True
