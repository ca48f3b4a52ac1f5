"""Simulates a model's hardware, and compares every layer with software execution."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stitchboard.model.ir.datatypes import BIPOLAR, EXACT_LIMIT
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import shape_text
from stitchboard.model.storage.atomic import atomic_write
from stitchboard.model.support import wording
from stitchboard.model.support.errors import InputError
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.analysis.splits import splitting_nodes
from stitchboard.passes.builtin.packing import pack, unpack
from stitchboard.passes.execution.inputs import random_inputs
from stitchboard.passes.execution.planner import partition_prefix
from stitchboard.passes.execution.run import Run, run_model
from stitchboard.passes.folding.estimates import Estimate
from stitchboard.passes.partitioning.hardware import hardware_of, hardware_partition
from stitchboard.passes.rtl.netlist import Block, Netlist, StreamWire
from stitchboard.passes.rtl.sources import generate_design
from stitchboard.passes.simulation.harness import (
    WAVES,
    Counts,
    Ending,
    Harness,
    frames_to_settle,
    generous_limit,
    waveform_header,
)
from stitchboard.passes.simulation.results import Mismatch, Simulation, fifo_fills, layer_activity
from stitchboard.passes.simulation.toolchain import begin, scratch_folder
from stitchboard.passes.simulation.verilator import bench_sources, build_simulator

RANDOM_SAMPLES = 4
MOST_STALL_PERCENT = 95
_LOGGED_FRAMES = 16
Received = Callable[[int], Array]  # the frames that a wire carried, by its number


class OuterNames(NamedTuple):
    """The names that a run of the whole model has for the hardware's tensors."""

    ports: Mapping[str, str]  # a partition's inputs and outputs, as its parent knows them
    prefix: str  # of its other tensors

    def of(self, tensor: str) -> str:
        return self.ports.get(tensor, self.prefix + tensor)


@dataclass(frozen=True)
class Reference:
    run: Run
    names: OuterNames

    def values(self, tensor: str) -> Array:
        name = self.names.of(tensor)
        values = self.run.values if name in self.run.values else self.run.everything()
        return np.asarray(values[name])

    def frames(self, wire: StreamWire) -> Array:
        return self.values(wire.tensor).reshape(-1, prod(wire.stream.shape))

    def stimulus(self, wire: StreamWire) -> Array:
        values, datatype = self.frames(wire), wire.stream.datatype
        if not (held := datatype.holds(values)).all():
            raise InputError(
                f"The hardware's input {self.names.of(wire.tensor)} is {datatype} "
                f"({datatype.range_text}), which cannot hold {values[~held][0]:g}. "
                "Give inputs of that type."
            )
        return values


def outer_names(analysis: Analysis) -> OuterNames:
    partition = hardware_partition(analysis)
    if partition is None:
        return OuterNames({}, "")
    node, child = partition.node, hardware_of(analysis).model.graph
    names = dict(zip(child.index.fed_inputs, node.inputs, strict=False))
    names.update(zip((item.name for item in child.outputs), node.outputs, strict=False))
    return OuterNames(names, partition_prefix(analysis.model.main_scope, node))


def _random_samples(
    analysis: Analysis, netlist: Netlist, names: OuterNames, seed: int
) -> dict[str, Array]:
    samples = [random_inputs(analysis, seed + n) for n in range(RANDOM_SAMPLES)]
    made = {name: np.stack([sample[name] for sample in samples]) for name in samples[0]}
    generator = np.random.default_rng(seed)
    for tensor, stream, _ in (netlist.wires[number] for number in netlist.inputs):
        name, datatype = names.of(tensor), stream.datatype
        if name in made and not datatype.holds(made[name]).all():  # it has no annotation
            low, high = (
                max(int(datatype.minimum), -EXACT_LIMIT),
                min(int(datatype.maximum), EXACT_LIMIT),
            )
            values = generator.integers(low, high + 1, made[name].shape)
            values = np.where(values < 0, -1, 1) if datatype == BIPOLAR else values
            made[name] = values.astype(made[name].dtype)
    return made


def compute_reference(
    analysis: Analysis,
    netlist: Netlist,
    inputs: Mapping[str, Any] | None,
    seed: int,
    progress: Progress,
) -> Reference:
    names = outer_names(analysis)
    feeds = _random_samples(analysis, netlist, names, seed) if inputs is None else inputs
    reference = Reference(run_model(analysis, feeds, progress), names)
    # Software that fails after the hardware is no reason not to simulate.
    if any(reference.names.of(wire.tensor) not in reference.run.values for wire in netlist.wires):
        reference.run.succeeded()
    return reference


@dataclass(frozen=True)
class SimulationSettings:
    seed: int = 0  # of random inputs
    stall_percent: int = 0  # how often each outer stream pauses
    cycle_limit: int | None = None  # by default, more than a working design can need
    waveform: Path | None = None


def simulate(
    analysis: Analysis,
    inputs: Mapping[str, Any] | None = None,
    settings: SimulationSettings | None = None,
    progress: Progress | None = None,
) -> Simulation:
    """Simulates with the model's own `inputs`. A mismatch or a deadlock is part of the result."""
    settings, progress = settings or SimulationSettings(), progress or Progress()
    begin(progress, "Generating Verilog")
    design = generate_design(hardware_of(analysis), progress=progress)
    netlist = design.netlist
    begin(progress, "Executing in software")
    reference = compute_reference(analysis, netlist, inputs, settings.seed, progress)
    stimuli = {number: reference.stimulus(netlist.wires[number]) for number in netlist.inputs}
    simulator = build_simulator(bench_sources(design), progress)

    with scratch_folder(design.files) as folder:
        for number, values in stimuli.items():
            _, stream, order = netlist.wires[number]
            (folder / f"in{number}.bin").write_bytes(pack(values, stream, order))
        frames = max(frames_to_settle(netlist), *map(len, stimuli.values()))
        counts = _run(Harness(simulator, netlist, folder, progress), frames, settings)

        def received(number: int) -> Array:
            _, stream, order = netlist.wires[number]
            return unpack((folder / f"out{number}.bin").read_bytes(), stream, order)

        begin(progress, "Comparing", 1.0)
        mismatch = _first_mismatch(netlist, reference, received)
        is_done = counts.ending is Ending.DONE
        outputs = _outputs(netlist, reference, received, mismatch is None) if is_done else {}
    if inputs is None:  # the first random sample is the one that a plain run takes
        outputs = {name: values[0] if values.ndim else values for name, values in outputs.items()}
    return _result(analysis, netlist, counts, settings.stall_percent, mismatch, outputs)


def _result(
    analysis: Analysis,
    netlist: Netlist,
    counts: Counts,
    stall_percent: int,
    mismatch: Mismatch | None,
    outputs: Mapping[str, Array],
) -> Simulation:
    split_by = splitting_nodes(hardware_of(analysis))
    estimate = Estimate(netlist.design)
    estimated = estimate.max_cycles or 0, estimate.critical_path
    measured = counts.cycles_per_frame, next(iter(counts.frame_ends), None)
    per_frame, latency = (None, None) if split_by else measured
    estimated_per_frame, estimated_latency = (None, None) if split_by else estimated
    return Simulation(
        analysis.model,
        hardware_of(analysis).model,
        stall_percent,
        counts.ending,
        counts.cycles,
        len(counts.frame_ends),
        per_frame,
        latency,
        estimated_per_frame,
        estimated_latency,
        [layer_activity(netlist, block, counts) for block in netlist.layers],
        fifo_fills(netlist, counts),
        mismatch,
        outputs,
        split_by,
    )


def _run(harness: Harness, frames: int, settings: SimulationSettings) -> Counts:
    netlist, progress, waveform = harness.netlist, harness.progress, settings.waveform

    def frame_done(frame: int, cycle: int) -> None:
        progress.fraction = 0.7 + 0.3 * frame / frames
        if frame % -(-frames // _LOGGED_FRAMES) == 0:
            progress.log.add(f"Frame {frame:,} of {frames:,} is out at cycle {cycle:,}.")

    begin(progress, "Simulating", 0.7)
    if waveform:
        (harness.folder / WAVES).write_text(waveform_header(netlist))
    limit = settings.cycle_limit or generous_limit(netlist, frames, settings.stall_percent)
    counts = harness.run(frames, limit, settings.stall_percent, bool(waveform), None, frame_done)
    if waveform:
        with atomic_write(waveform) as temporary:
            shutil.copyfile(harness.folder / WAVES, temporary)
    return counts


def _first_mismatch(netlist: Netlist, reference: Reference, received: Received) -> Mismatch | None:
    """The first wrong layer. Producers come first, so its own inputs were right."""
    checked = [(block, number) for block in netlist.layers for number in block.outputs]
    checked += [
        (fifo, fifo.outputs[0]) for fifo in netlist.fifos if fifo.outputs[0] in netlist.outputs
    ]
    for block, number in checked:
        wire = netlist.wires[number]
        got = received(number)
        difference = _difference(wire, got, reference.frames(wire))
        if difference and (exact := _unrounded(netlist, reference, received, block, len(got))):
            difference = _difference(wire, got, exact[block.outputs.index(number)])
        if difference:
            return Mismatch(block.node, block.label, difference)
    return None


def _unrounded(
    netlist: Netlist, reference: Reference, received: Received, block: Block, frames: int
) -> list[Array]:
    """A layer's outputs, computed in float64 from what its hardware was given. Empty unless
    software gave it values too wide for float32, which it has therefore rounded."""
    wires = [netlist.wires[number] for number in block.inputs]
    result = hardware_of(reference.run.analysis).main.nodes[block.node]
    if result.layer is None or all(abs(reference.frames(w)).max() < EXACT_LIMIT for w in wires):
        return []
    makers = {number: other for other in netlist.blocks for number in other.outputs}
    inputs = [facts.numbers() for facts in result.inputs]
    for stream, number in zip(result.layer.streams_in, block.inputs, strict=True):
        while number in makers and makers[number] not in netlist.layers:
            number = makers[number].inputs[0]
        rows = received(number) if number in makers else reference.frames(netlist.wires[number])
        inputs[stream.port] = rows[np.arange(frames) % len(rows)].astype(np.float64)
    outputs = result.layer.run([values for values in inputs if values is not None])
    return [values.reshape(frames, -1) for values in outputs]


def _difference(wire: StreamWire, got: Array, samples: Array) -> str | None:
    expected = samples[np.arange(len(got)) % len(samples)]
    wrong = got.astype(expected.dtype) != expected  # float32 rounds what is wider than 24 bits
    if not wrong.any():
        return None
    frame, element = np.argwhere(wrong)[0]
    place = ", ".join(map(str, np.unravel_index(element, wire.stream.shape)))
    wanted, datatype = float(expected[frame, element]), wire.stream.datatype
    cause = "" if datatype.holds_value(wanted) else f", which its {datatype} output cannot hold"
    return (
        f"in frame {frame + 1}, element [{place}] of {shape_text(wire.stream.shape)} is "
        f"{got[frame, element]}, but software gives {wording.number(wanted)}{cause}. "
        f"{int(wrong.sum()):,} of {wrong.size:,} values differ."
    )


def _outputs(
    netlist: Netlist, reference: Reference, received: Received, is_exact: bool
) -> dict[str, Array]:
    """The model's outputs, or after a mismatch only the hardware's own.

    Software computed the others from the values that the hardware should have given.
    """
    own = {}
    for number in netlist.outputs:
        tensor = netlist.wires[number].tensor
        like = reference.values(tensor)
        values = received(number).reshape(-1)[: like.size].reshape(like.shape)
        own[reference.names.of(tensor)] = values.astype(like.dtype)
    if not is_exact or reference.run.failure:
        return own
    return {name: own.get(name, np.asarray(made)) for name, made in reference.run.outputs.items()}
