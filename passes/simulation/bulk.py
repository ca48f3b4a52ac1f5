"""Runs a whole test set through the built-in layers: in chunks, on all cores, by its ports."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.support.cores import usable_cores
from stitchboard.model.support.errors import RunError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import plural
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.builtin.packing import pack, unpack
from stitchboard.passes.core.subprocesses import cancelled_by_signals
from stitchboard.passes.execution.run import Runner, Span
from stitchboard.passes.partitioning.extraction import as_model, piece_of
from stitchboard.passes.partitioning.hardware import hardware_of
from stitchboard.passes.rtl.netlist import Block
from stitchboard.passes.rtl.sources import generate_design
from stitchboard.passes.simulation.harness import Ending, Harness, frame_cycles, generous_limit
from stitchboard.passes.simulation.simulate import Reference, outer_names, simulate
from stitchboard.passes.simulation.toolchain import begin, scratch_folder
from stitchboard.passes.simulation.verilator import build_simulator, port_sources

Take = Callable[[Array], Mapping[str, Array]]  # the inputs for samples, by their indices
_MOST_IN_CHUNK = 512  # samples
_MOST_IN_FLIGHT = 32 << 20  # values at the ports, in all chunks together
_WORTH_UNROLLING = 5_000_000  # cycles, from which the longer compiling pays
_MOST_UNROLLED = 2048  # lanes; the compiler's time and memory grow with them
_POLL_SECONDS = 0.1


class RtlVerdict(NamedTuple):
    samples: int
    differing: list[int]  # the samples for which the RTL and software disagree
    node: int | None = None  # the first wrong layer for the first of them
    label: str | None = None
    explanation: str = ""

    @property
    def text(self) -> str:
        if not self.differing:
            return f"The RTL's outputs equal software's for all {plural(self.samples, 'sample')}."
        return (
            f"The RTL differs from software for {len(self.differing):,} of "
            f"{plural(self.samples, 'sample')}. {self.explanation}"
        )


def _lanes(block: Block) -> int:
    counts = (block.module.parameters.get(name) for name in ("PE", "SIMD"))
    return prod(count for count in counts if isinstance(count, int))


class _Pending(NamedTuple):
    indices: Array
    software: Reference
    received: Future[list[Array] | None]  # each output's frames, or None if the design stopped


class BulkSimulation(ExitStack):
    """Gives a model's `output` for many samples, with its hardware layers run in Verilator."""

    def __init__(self, analysis: Analysis, output: str, samples: int, progress: Progress) -> None:
        super().__init__()
        self._analysis, self._output, self._samples = analysis, output, samples
        self._progress, self._differing = progress, list[int]()
        begin(progress, "Generating Verilog")
        self._design = generate_design(hardware_of(analysis), progress=progress)
        self._netlist = netlist = self._design.netlist
        self._names = outer_names(analysis)
        is_long = samples * frame_cycles(netlist) > _WORTH_UNROLLING
        is_fast = is_long and sum(map(_lanes, netlist.blocks)) <= _MOST_UNROLLED
        self._simulator = build_simulator(port_sources(self._design), progress, is_fast)
        self._inputs, self._outputs = (
            [netlist.wires[number] for number in side] for side in (netlist.inputs, netlist.outputs)
        )
        ports = (*self._inputs, *self._outputs)
        values = sum(wire.stream.beats * wire.stream.per_beat for wire in ports)
        self._cores = usable_cores()
        roomy = min(_MOST_IN_FLIGHT // (self._cores + 1) // values, _MOST_IN_CHUNK) or 1
        rounds = -(-samples // (roomy * self._cores))  # so that all cores end together
        self.chunk_size = -(-samples // (rounds * self._cores))
        self._frames_out: dict[int, int] = {}  # by each chunk's first sample
        self._workers = Progress()  # cancelled however we are left, so that no simulator goes on
        self.enter_context(cancelled_by_signals(progress))
        self._pool = self.enter_context(ThreadPoolExecutor(self._cores))
        self.callback(setattr, self._workers, "cancelled", True)

    def outputs(self, chunks: Sequence[Array], take: Take) -> Iterator[tuple[Array, object]]:
        """Each chunk with the model's output. Software feeds the hardware, and checks its ports."""
        begin(self._progress, "Simulating")
        ports = [self._names.of(wire.tensor) for wire in (*self._inputs, *self._outputs)]
        fed = self._analysis.model.graph.index.fed_inputs
        targets = list(dict.fromkeys([*ports, self._output, *fed]))
        runner = self.enter_context(Runner(self._analysis, targets, by_rows=True))
        pending = deque[_Pending]()
        for indices in chunks:
            here = Span("Simulating", self._fraction, self._fraction)
            run = runner.run(take(indices), self._progress, here).succeeded()
            software = Reference(run, self._names)
            stimuli = [software.stimulus(wire) for wire in self._inputs]
            self._frames_out[int(indices[0])] = 0
            received = self._pool.submit(self._simulate, stimuli, indices)
            pending.append(_Pending(indices, software, received))
            if len(pending) > self._cores:
                yield self._finish(pending.popleft(), take)
        while pending:
            yield self._finish(pending.popleft(), take)

    @property
    def _fraction(self) -> float:
        return sum(self._frames_out.values()) / self._samples

    def _simulate(self, stimuli: list[Array], indices: Array) -> list[Array] | None:
        frames = max(map(len, stimuli))

        def frame_done(frame: int, _: int) -> None:
            self._frames_out[int(indices[0])] = len(indices) * frame // frames

        with scratch_folder(self._design.files) as folder:
            for place, (wire, values) in enumerate(zip(self._inputs, stimuli, strict=True)):
                (folder / f"in{place}.bin").write_bytes(pack(values, wire.stream, wire.order))
            harness = Harness(self._simulator, self._netlist, folder, self._workers, True)
            limit = generous_limit(self._netlist, frames)
            if harness.run(frames, limit, frame_done=frame_done).ending is not Ending.DONE:
                return None
            return [
                unpack((folder / f"out{place}.bin").read_bytes(), wire.stream, wire.order)
                for place, wire in enumerate(self._outputs, len(self._inputs))
            ]

    def _finish(self, chunk: _Pending, take: Take) -> tuple[Array, object]:
        indices, software, future = chunk
        while wait([future], _POLL_SECONDS).not_done:
            self._progress.report("Simulating", self._fraction)
        if (received := future.result()) is None:
            self._workers.cancelled = True
            found = simulate(self._analysis, take(indices[:4]), progress=self._progress)
            why = "" if found.exact else f" {found.verdict}"
            raise RunError(f"The RTL stopped before its last sample, so it has no score.{why}")
        own, is_wrong = {}, np.zeros(len(indices), bool)
        for wire, frames in zip(self._outputs, received, strict=True):
            expected = software.values(wire.tensor)
            values = frames.reshape(-1)[: expected.size].astype(expected.dtype)
            own[self._names.of(wire.tensor)] = values.reshape(expected.shape)
            is_wrong |= (values != expected.reshape(-1)).reshape(len(indices), -1).any(1)
        self._differing += indices[is_wrong].tolist()
        known = {**software.run.values, **own}
        if is_wrong.any() and self._output not in own:
            return indices, self._after_hardware(known, set(own))
        return indices, known[self._output]

    def _after_hardware(self, values: Mapping[str, object], given: set[str]) -> object:
        """The output that the software after the hardware makes of what the RTL gave."""
        model, nodes, pending = self._analysis.model, set[int](), [self._output]
        index = model.graph.index
        for name in pending:
            if name not in given and (node := index.producer.get(name)) and node.id not in nodes:
                nodes.add(node.id)
                pending += index.reads(node)
        piece = piece_of(self._analysis, model.main_scope, nodes)
        tail = as_model(self._analysis, replace(piece, outputs=(self._output,)), "tail")
        here = Span("Simulating", self._fraction, self._fraction)
        with Runner(Analyser(None).analyse(tail), by_rows=True) as runner:
            run = runner.run({name: values[name] for name in piece.inputs}, self._progress, here)
        return run.succeeded().outputs[self._output]

    def verdict(self, take: Take) -> RtlVerdict:
        """Once all chunks are done. The first wrong sample runs again, with every layer watched."""
        found = RtlVerdict(self._samples, self._differing)
        if not self._differing:
            return found
        first = self._differing[0]
        alone = simulate(self._analysis, take(np.array([first])), progress=self._progress)
        if alone.mismatch is None:
            said = (
                f"Alone, sample {first:,} gives: {alone.verdict} The samples before it may matter."
            )
            return found._replace(explanation=said)
        node, label, message = alone.mismatch
        said = f"For sample {first:,}, the first wrong layer is {label}: {message}"
        return found._replace(node=node, label=label, explanation=said)
