"""Counts the cells of modules with Yosys: each distinct one once, on all cores, with a cache."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from hashlib import sha256
from math import ceil
from pathlib import Path
from typing import NamedTuple

from stitchboard.model.parts import RESOURCES
from stitchboard.model.storage.atomic import atomic_write
from stitchboard.model.storage.user_folders import cache_folder
from stitchboard.model.support.cores import usable_cores
from stitchboard.model.support.errors import SaveError
from stitchboard.model.support.log import Level
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import plural
from stitchboard.passes.builtin.contract import Module
from stitchboard.passes.builtin.costs import tally_of
from stitchboard.passes.core.subprocesses import cancelled_by_signals
from stitchboard.passes.rtl.modules import source_files, without_comments
from stitchboard.passes.rtl.sources import overrides
from stitchboard.passes.simulation.toolchain import (
    answer_of,
    begin,
    find_yosys,
    run_checked,
    scratch_folder,
)

Counts = dict[str, int]  # by RESOURCES
SERIES_7, ULTRASCALE = "xc7", "xcup"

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
_CONSTANTS = ("$false", "$true", "$undef")
_SYNTHESIS = "synth_xilinx -top blocks -family {family} -uram -flatten -noiopad -noclkbuf"
# It flattens each block but keeps blocks apart, to count them.
_SCRIPT = f"""
    read_verilog -defer -sv {{sources}}
    hierarchy -check -top blocks
    {_SYNTHESIS} -run :map_memory
    {{lut_rams}}
    {_SYNTHESIS} -run map_memory:map_luts
    opt_merge  # or each flip-flop keeps an inverter of its own for the reset
    {_SYNTHESIS} -run map_luts:check
    opt_clean -purge
    write_blif -noalias -cname cells.blif
"""
# Yosys's table of UltraScale LUT RAMs has one of 65,536 words, on which it then fails. Those of
# the 7 series exist there too.
_LUT_RAMS = {
    SERIES_7: "",
    ULTRASCALE: "memory_libmap -lib +/xilinx/lutrams_xc5v.txt a:ram_style=distributed",
}
_STEP = re.compile(r"\d+\.\d+\. Executing .*")
_STEPS_EXPECTED = 50  # of synth_xilinx; only for the progress bar
_CACHE_VERSION = 1
# In about the LUTs that take as long. Yosys needs seconds to start, so small modules share a run.
_LEAST_RUN, _USUAL_RUN, _ANY_MODULE = 1000, 6000, 30
_MOST_RUNS = 8  # at a time, for their memory
_POLL_SECONDS = 0.1


class CellCounts(NamedTuple):
    tool: str  # such as "Yosys 0.23"
    counts: list[Counts]  # for each module
    reused: list[bool]  # whether it was in the cache


class _Job(NamedTuple):
    module: Module
    memories: dict[str, str]
    cached: Path
    size: float


def count_modules(modules: Sequence[Module], family: str, progress: Progress) -> CellCounts:
    yosys, known, jobs, paths = find_yosys(), dict[Path, Counts](), dict[Path, _Job](), []
    with scratch_folder({}) as folder:
        version = answer_of([yosys, "-V"], folder, progress)
    for done, module in enumerate(modules):
        progress.report("Generating memory files", done / len(modules))
        job = _job(module, version, family)
        paths.append(job.cached)
        if counts := _recalled(job.cached):
            known[job.cached] = counts
        else:
            jobs[job.cached] = job
    reused, tool = [path in known for path in paths], " ".join(version.split()[:2])
    if known:
        begin(progress, f"Reusing {sum(reused):,} of {plural(len(modules), 'block')}")
    if jobs:
        begin(progress, f"Synthesising {plural(len(jobs), 'distinct block')} with {tool}")
        known |= _run_all(list(jobs.values()), yosys, family, progress)
    return CellCounts(tool, [known[path] for path in paths], reused)


def _script(sources: str, family: str) -> str:
    return _SCRIPT.format(sources=sources, family=family, lut_rams=_LUT_RAMS[family])


def _job(module: Module, version: str, family: str) -> _Job:
    memories = {ending: make() for ending, make in module.memories.items()}
    sources = list(source_files([module]).values())
    if module.source is None:  # a plug-in's comments may be pragmas
        sources = [" ".join(without_comments(text).split()) for text in sources]
    design = module.name, overrides(module, ""), sources, memories
    digest = sha256(json.dumps([version, _script("", family), design]).encode()).hexdigest()
    tally = tally_of(module)
    size = _LEAST_RUN if tally is None else sum(tally.amounts.values()) / 2 + 20 * tally.blocks
    path = cache_folder() / f"cells-{_CACHE_VERSION}" / f"{digest[:32]}.json"
    return _Job(module, memories, path, size + _ANY_MODULE)


def _recalled(path: Path) -> Counts | None:
    try:
        stored = json.loads(path.read_bytes())
        return {name: int(stored[name]) for name in RESOURCES}
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _remember(path: Path, counts: Counts) -> None:
    with suppress(OSError, SaveError):  # the figures are right without a cache
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as temporary:
            temporary.write_text(json.dumps(counts), "utf-8")


def _size(jobs: Sequence[_Job]) -> float:
    return sum(job.size for job in jobs)


def _shared_out(jobs: Sequence[_Job], workers: int) -> list[list[_Job]]:
    """Runs of about equal size, the largest first."""
    count = max(ceil(_size(jobs) / _USUAL_RUN), min(workers, int(_size(jobs) / _LEAST_RUN)))
    runs: list[list[_Job]] = [[] for _ in range(min(count, len(jobs)))]
    for job in sorted(jobs, key=lambda job: -job.size):
        min(runs, key=_size).append(job)
    return runs


def _run_all(jobs: list[_Job], yosys: str, family: str, progress: Progress) -> dict[Path, Counts]:
    workers, stage = min(usable_cores(), _MOST_RUNS), progress.stage
    runs = [(run, Progress()) for run in _shared_out(jobs, workers)]
    found, announced = dict[Path, Counts](), 0
    with cancelled_by_signals(progress), ThreadPoolExecutor(workers) as pool:
        try:
            for _, own in runs:
                own.log = progress.log
            pending = {pool.submit(_run, run, yosys, family, own) for run, own in runs}
            while pending:
                finished, pending = wait(pending, _POLL_SECONDS, FIRST_EXCEPTION)
                for future in finished:
                    found |= future.result()
                done = sum(_size(run) * own.fraction for run, own in runs) / _size(jobs)
                progress.report(stage, done)
                if pending and len(found) > announced:
                    announced = len(found)
                    text = f"{announced:,} of {len(jobs):,} are done, {done:.0%} of the work"
                    progress.log.add(text, Level.STAGE)
        finally:
            for _, own in runs:
                own.cancelled = True
    return found


def _run(jobs: Sequence[_Job], yosys: str, family: str, progress: Progress) -> dict[Path, Counts]:
    files, lines, steps = source_files(job.module for job in jobs), [], 0
    for number, job in enumerate(jobs):
        instance = f"{job.module.name}{overrides(job.module, f'b{number}')} b{number} ();"
        lines.append(f"  (* keep, keep_hierarchy *) {instance}\n")
    files["sb_blocks.v"] = f"module blocks;\n{''.join(lines)}endmodule\n"
    files["synthesis.ys"] = _script(" ".join(files), family)
    for number, job in enumerate(jobs):
        files |= {f"b{number}{ending}": text for ending, text in job.memories.items()}

    def follow(line: str) -> None:
        nonlocal steps
        # Before synth_xilinx begins, there is a step for every module.
        if "Executing SYNTH_XILINX" in line or (steps and _STEP.fullmatch(line)):
            steps += 1
            progress.fraction = min(steps / _STEPS_EXPECTED, 0.98)
        elif line.startswith("Warning") and "Resizing cell port" not in line:
            progress.log.add(line, Level.WARNING)

    with scratch_folder(files) as folder:
        run_checked([yosys, "-Q", "-s", "synthesis.ys"], folder, progress, follow)
        counts = count_cells((folder / "cells.blif").read_text("utf-8"))
    found = {job.cached: counts[f"b{number}"] for number, job in enumerate(jobs)}
    for path, own in found.items():
        _remember(path, own)
    progress.fraction = 1
    return found


def count_cells(blif: str) -> dict[str, Counts]:
    """The resources of each instance in the module `blocks`, by the instance's name."""
    _, *parts = re.split(r"^\.model (\S+)$", blif, flags=re.MULTILINE)
    models = dict(zip(parts[::2], parts[1::2], strict=True))
    instances = re.findall(r"^\.subckt (\S+).*\n\.cname (\S+)", models["blocks"], re.MULTILINE)
    return {name: _resources(models.get(model, "")) for model, name in instances}


def _resources(model: str) -> Counts:
    cells, from_luts, selects = Counter[str](), set(_CONSTANTS), list[str]()
    for cell, pins in re.findall(r"^\.subckt (\S+)(.*)", model, re.MULTILINE):
        cells[cell] += 1
        if cell.startswith(("LUT", "INV")):
            from_luts.update(re.findall(r" O=(\S+)", pins))
        elif cell.startswith("CARRY"):
            selects += re.findall(r" S\[\d\]=(\S+)", pins)
    counts = dict.fromkeys(RESOURCES, 0)
    for pattern, resource, size in _CELLS:
        counts[resource] += size * sum(
            n for cell, n in cells.items() if re.fullmatch(pattern, cell)
        )
    # Only a LUT can drive a carry chain's select input, so any other signal passes through one.
    counts["LUT"] += sum(net not in from_luts for net in selects)
    return counts
