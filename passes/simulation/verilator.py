"""Builds a design's simulator with Verilator, and keeps it under a hash of all that went into it.

Its testbench is a Verilog module and a C++ table that expose every wire.
"""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from stitchboard.model.storage.atomic import atomic_write
from stitchboard.model.storage.user_folders import cache_folder
from stitchboard.model.support.errors import ToolError
from stitchboard.model.support.progress import Progress
from stitchboard.passes.builtin.contract import Module
from stitchboard.passes.rtl.modules import library_text
from stitchboard.passes.rtl.netlist import Block, Netlist
from stitchboard.passes.rtl.sources import RtlSources, top_module
from stitchboard.passes.simulation.toolchain import (
    answer_of,
    begin,
    find_compiler,
    find_verilator,
    run_checked,
    scratch_folder,
)

BENCH = "sb_bench"
HARNESS = "harness.cpp"
_TRIAL_FIFO = "sb_trial_fifo"
_CACHE_VERSION = 1
_FILES_KEPT = 40
_OLDEST_VERILATOR = 5
_VERILATOR_FLAGS = (
    *("--cc", "--no-timing", "-Wno-fatal", "-Wno-lint", "-Wno-style", "--Mdir", "made"),
    "-Werror-USERERROR",  # a failed parameter check is otherwise only a warning
    *("--output-split", "0", "--output-split-cfuncs", "2000", "--top-module", BENCH),
)
# Verilator's and the compiler's. In the first, long loops stay loops, so that compiling takes no
# longer for a layer with more lanes. The second takes several times as long, and runs faster.
_QUICK_TO_BUILD = ("--unroll-count", "4096", "--unroll-stmts", "600"), ("-O1",)
_QUICK_TO_RUN = (
    ("--unroll-count", "4096", "--unroll-stmts", "1000000", "-O3", "--flatten"),
    ("-O2",),
)
# Without VL_TIME_CONTEXT, sc_time_stamp is a weak undefined symbol, which Apple's linker refuses.
_COMPILER_FLAGS = ("-std=gnu++17", "-w", "-pthread", "-faligned-new", "-DVL_TIME_CONTEXT")
_RUNTIME = '#include "verilated.cpp"\n#include "verilated_threads.cpp"\n'


def bench_sources(design: RtlSources, with_data: bool = True) -> dict[str, str]:
    """The sources of a simulator. Memory files are read only when it runs."""
    netlist = design.netlist
    return _sources(design, range(len(netlist.wires)), netlist.fifos, with_data)


def port_sources(design: RtlSources) -> dict[str, str]:
    """The sources of a simulator that watches only the ports. It numbers them, inputs first."""
    return _sources(design, [*design.netlist.inputs, *design.netlist.outputs], (), True)


def _sources(
    design: RtlSources, watched: Sequence[int], fifos: Sequence[Block], with_data: bool
) -> dict[str, str]:
    return {
        **{name: design.files[name] for name in design.sources},
        f"{BENCH}.sv": _bench_module(design, watched, with_data),
        "wiring.h": _wiring(design.netlist, watched, fifos, with_data),
        HARNESS: library_text(f"bench/{HARNESS}"),
    }


def trial_sources(design: RtlSources) -> dict[str, str]:
    """The sources of a simulator of timing alone, whose FIFOs get their depths when it starts."""
    netlist = design.netlist
    blocks = [
        replace(block, module=_trial_fifo(block, number)) if block.is_fifo else block
        for number, block in enumerate(netlist.blocks)
    ]
    files = {
        **design.files,
        f"{design.top}.v": top_module(replace(netlist, blocks=blocks), design.top),
        f"{_TRIAL_FIFO}.sv": library_text(f"bench/{_TRIAL_FIFO}.sv"),
    }
    return bench_sources(replace(design, files=files), with_data=False)


def _trial_fifo(fifo: Block, number: int) -> Module:
    kept = {
        key: value for key, value in fifo.module.parameters.items() if key in ("WIDTH", "SPARE")
    }
    return Module(_TRIAL_FIFO, {**kept, "INDEX": number})


def _bench_module(design: RtlSources, watched: Sequence[int], with_data: bool) -> str:
    """The module that brings out the design's ports, and taps the other watched wires."""
    ports, taps = ["input clk", "input rst_n"], []
    pins = [".ap_clk(clk)", ".ap_rst_n(rst_n)"]
    outer = {port.wire: port for port in (*design.inputs, *design.outputs)}
    for number in watched:
        port, wire = outer.get(number), design.netlist.wires[number]
        along = "input" if port in design.inputs else "output"
        ports += [
            f"{along} valid{number}",
            f"{'input' if port in design.outputs else 'output'} ready{number}",
        ]
        if with_data:
            ports.append(f"{along} [{(port or wire.stream).width - 1}:0] data{number}")
        for signal in ("valid", "ready", "data")[: 2 + with_data]:
            if port:
                pins.append(f".{port.name}_t{signal}({signal}{number})")
            else:
                taps.append(f"assign {signal}{number} = dut.s{number}_{signal};")
    declared, connected = ",\n".join(ports), ",\n".join(pins)
    head, instance = f"module {BENCH} ({declared});", f"{design.top} dut ({connected});"
    return "\n".join([head, instance, *taps, "endmodule", ""])


def _wiring(
    netlist: Netlist, watched: Sequence[int], fifos: Sequence[Block], with_data: bool
) -> str:
    roles = {number: "LAYER" for block in netlist.layers for number in block.outputs}
    roles |= dict.fromkeys(netlist.inputs, "SOURCE") | dict.fromkeys(netlist.outputs, "SINK")
    wires = " ".join(
        f"{{&top.valid{n}, &top.ready{n}, {f'&top.data{n}' if with_data else 'nullptr'}, "
        f"{wire.stream.width}, {wire.stream.beats}, {roles.get(n, 'PLUMBING')}}}, \\\n"
        for n, wire in ((n, netlist.wires[n]) for n in watched)
    )
    ends = " ".join(f"{{{fifo.inputs[0]}, {fifo.outputs[0]}}}," for fifo in fifos)
    return f"#define WIRES {wires}\n#define FIFOS {ends}\n"


def build_simulator(sources: Mapping[str, str], progress: Progress, is_fast: bool = False) -> Path:
    """`is_fast` is for long runs, which repay a longer build."""
    unrolling, optimising = _QUICK_TO_RUN if is_fast else _QUICK_TO_BUILD
    verilator, compiler = find_verilator(), find_compiler()
    with scratch_folder(sources) as folder:
        version = answer_of([verilator, "--version"], folder, progress)
        if (major := re.search(r"\d+", version)) and int(major[0]) < _OLDEST_VERILATOR:
            raise ToolError(
                f"{version} is too old. Install Verilator {_OLDEST_VERILATOR} or later."
            )
        tools = (version, answer_of([compiler, "-dumpversion"], folder, progress), compiler)
        simulator = _cached("simulator", tools, _VERILATOR_FLAGS, unrolling, optimising, sources)
        if _reuse(simulator):
            progress.log.add("This design was compiled before, so its simulator is used again.")
            return simulator

        begin(progress, "Running Verilator", 0.1)
        progress.log.add(version)
        verilog = [name for name in sources if name.endswith((".sv", ".v"))]
        run_checked([verilator, *_VERILATOR_FLAGS, *unrolling, *verilog], folder, progress)
        root = Path(answer_of([verilator, "--getenv", "VERILATOR_ROOT"], folder, progress))
        compile_with = [compiler, *_COMPILER_FLAGS, "-Imade"]
        compile_with += [f"-I{root / part}" for part in ("include", "include/vltstd")]

        runtime = _cached("runtime", tools).with_suffix(".o")
        if not _reuse(runtime):
            begin(progress, "Compiling Verilator's own library, this once", 0.15)
            (folder / "runtime.cpp").write_text(_RUNTIME)
            run_checked([*compile_with, "-c", "runtime.cpp"], folder, progress)
            _keep(folder / "runtime.o", runtime)

        begin(progress, "Compiling the simulator", 0.3)
        # As one unit, since each further one would read Verilator's headers again.
        parts = [HARNESS, *sorted(path.name for path in (folder / "made").glob("*.cpp"))]
        (folder / "whole.cpp").write_text("".join(f'#include "{name}"\n' for name in parts))
        command = [*compile_with, *optimising, "whole.cpp", str(runtime), "-o", "simulator"]
        run_checked(command, folder, progress)
        _keep(folder / "simulator", simulator)
        _drop_oldest(simulator.parent)
        return simulator


def _cached(kind: str, *contents: object) -> Path:
    digest = sha256(json.dumps([_COMPILER_FLAGS, *contents]).encode()).hexdigest()
    return cache_folder().absolute() / f"simulators-{_CACHE_VERSION}" / f"{kind}-{digest[:32]}"


def _reuse(path: Path) -> bool:
    if not path.is_file():
        return False
    with suppress(OSError):
        path.touch()
    return True


def _keep(made: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as temporary:
        shutil.copy(made, temporary)


def _drop_oldest(folder: Path) -> None:
    with suppress(OSError):  # another process may be doing the same
        by_age = sorted(folder.iterdir(), key=lambda path: path.stat().st_mtime)
        for path in by_age[:-_FILES_KEPT]:
            path.unlink()
