"""The proof: the driver that goes to the board, against the shell in Verilator, and software."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from stitchboard.model.ir.datatypes import EXACT_LIMIT
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.support import wording
from stitchboard.model.support.errors import ToolError
from stitchboard.model.support.progress import Progress
from stitchboard.passes.deployment.bus import Bus
from stitchboard.passes.deployment.host import Entry
from stitchboard.passes.deployment.preparation import Deployment
from stitchboard.passes.deployment.request import DRIVER
from stitchboard.passes.deployment.shell import TOP, module_head
from stitchboard.passes.execution.run import Run
from stitchboard.passes.rtl.modules import library_text
from stitchboard.passes.rtl.sources import FILE_LIST
from stitchboard.passes.simulation.harness import frames_to_settle, generous_limit
from stitchboard.passes.simulation.simulate import compute_reference
from stitchboard.passes.simulation.toolchain import begin, run_checked, scratch_folder
from stitchboard.passes.simulation.verilator import BENCH, HARNESS, build_simulator
from stitchboard.passes.stitching.request import SOURCES
from stitchboard.resources.driver.driver import Accelerator

STALL_PERCENT = 30
_STALLED_FRAMES = 2
_TOLERANCE = 1e-5  # of the host's floating point, relative to an output's largest value
_WAY_OUT = "Nothing was written. Simulate the model, which names a wrong layer or a full FIFO."


@dataclass(frozen=True)
class Proof:
    frames: int  # that were compared
    cycles_per_frame: int  # through the shell, with no stalls


@dataclass
class SimulatedBoard:
    """The shell in Verilator, with the driver's files beside it."""

    simulator: Path
    folder: Path
    bus: Bus
    idle_limit: int
    progress: Progress
    stall_percent: int = 0
    frame_ends: list[int] = field(default_factory=list)  # of the last run, in cycles

    def accelerator(self) -> Accelerator:
        return Accelerator(self.folder, transfer=self.transfer)

    def transfer(self, payload: bytes, reply_bytes: int) -> bytes:
        return self.transfers([(payload, reply_bytes)])[0]

    def transfers(self, requests: Sequence[tuple[bytes, int]]) -> list[bytes]:
        """The reply to each request. The shell is reset only before the first."""
        idle_limit = self.idle_limit * 100 // (100 - self.stall_percent)
        command = [self.simulator, self.stall_percent, idle_limit, self.bus.reply_words]
        for number, (payload, reply_bytes) in enumerate(requests):
            (self.folder / f"{number}.bin").write_bytes(payload)
            command += [f"{number}.bin", reply_bytes]
        frames = sum(size for _, size in requests) * 8 // (self.bus.reply_words * self.bus.bits)
        self.frame_ends, faults = [], []

        def take(line: str) -> None:
            if line.startswith("frame "):
                self.frame_ends.append(int(line.split()[1]))
                self.progress.fraction = len(self.frame_ends) / frames
            elif line.startswith("fault: ") or "$readmem" in line:
                faults.append(line.removeprefix("fault: "))
            else:
                self.progress.log.add(line)

        run_checked(list(map(str, command)), self.folder, self.progress, take)
        if faults:
            raise ToolError(f"The design failed in its shell: {faults[0]}", _WAY_OUT)
        return [(self.folder / f"{n}.bin.reply").read_bytes() for n in range(len(requests))]


@contextmanager
def simulated_board(
    prepared: Deployment, files: Mapping[str, bytes], progress: Progress
) -> Iterator[SimulatedBoard]:
    """Builds the simulator from the very files that go into the output folder."""
    bus, layers = prepared.bus, prepared.builtin
    assert bus is not None and layers is not None
    listed = files[f"{SOURCES}/{FILE_LIST}"].decode().split()
    sources = {name: files[f"{SOURCES}/{name}"].decode() for name in listed}
    sources[f"{BENCH}.sv"] = f"{module_head(BENCH, bus)}\n{TOP} dut (.*);\nendmodule\n"
    sources[HARNESS] = library_text("bench/dma.cpp")
    simulator = build_simulator(sources, progress)
    repeats = max(port.repeats for port in bus.inputs)
    idle_limit = generous_limit(layers.netlist, repeats) + bus.most_cycles
    with scratch_folder({}) as folder:
        for name, content in files.items():
            if name.startswith((f"{SOURCES}/", f"{DRIVER}/")):
                (folder / Path(name).name).write_bytes(content)
        yield SimulatedBoard(simulator, folder, bus, idle_limit, progress)


def prove(prepared: Deployment, files: Mapping[str, bytes], progress: Progress) -> Proof:
    """Raises ToolError unless the driver and the shell give what the model gives in software."""
    assert prepared.builtin is not None
    netlist = prepared.builtin.netlist
    begin(progress, "Executing in software")
    reference = compute_reference(prepared.analysis, netlist, None, 0, progress)
    for number in netlist.inputs:
        reference.stimulus(netlist.wires[number])  # which refuses values that it cannot hold
    run, frames = reference.run.succeeded(), frames_to_settle(netlist)
    with simulated_board(prepared, files, progress) as board:
        begin(progress, f"Running the driver on {frames} frames")
        _compare(board.accelerator(), run, frames)
        ends, warm = board.frame_ends, frames // 2
        cycles = round((ends[-1] - ends[warm - 1]) / (frames - warm))

        begin(progress, "Running it with stalls, after a frame that is cut short")
        board.stall_percent = STALL_PERCENT

        def after_a_cut(payload: bytes, reply_bytes: int) -> bytes:
            size, answer = len(payload) // _STALLED_FRAMES, reply_bytes // _STALLED_FRAMES
            part = payload[: size // 2 + 1]
            requests = [(part, answer), (payload, reply_bytes), (part.ljust(size, b"\0"), answer)]
            cut, reply, filled = board.transfers(requests)
            if cut != filled:
                raise ToolError("A frame that was cut short was not filled with zeros.", _WAY_OUT)
            return reply

        _compare(Accelerator(board.folder, transfer=after_a_cut), run, _STALLED_FRAMES)
    return Proof(frames + _STALLED_FRAMES, cycles)


def _compare(accelerator: Accelerator, run: Run, frames: int) -> None:
    def samples(entry: Entry) -> Array:
        """The tensor's frames, with the few samples of the run over and over."""
        values = np.asarray(run.values[entry["name"]]).reshape(-1, *entry["shape"])
        return values[np.arange(frames) % len(values)]

    accelerator.warns = False  # of the scale of random inputs
    outputs = accelerator.design["outputs"]
    made = accelerator.run(*map(samples, accelerator.design["inputs"]))
    for entry, got in zip(outputs, made if len(outputs) > 1 else [made], strict=True):
        expected = samples(entry).astype(np.float64)
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        is_whole = largest < EXACT_LIMIT and np.array_equal(expected, np.rint(expected))
        allowed = min(_TOLERANCE * largest, 0.25) if is_whole else _TOLERANCE * largest
        wrong = ~np.isclose(got.reshape(expected.shape), expected, 0, allowed, equal_nan=True)
        if wrong.any():
            frame, *place = map(int, np.argwhere(wrong)[0])
            ours, theirs = (wording.number(float(x.flat[wrong.argmax()])) for x in (got, expected))
            raise ToolError(
                f"The driver and the shell disagree with software: in frame {frame + 1}, "
                f"{entry['name']}{place} is {ours}, and not {theirs}. "
                f"{int(wrong.sum()):,} of {wrong.size:,} values differ.",
                _WAY_OUT,
            )
