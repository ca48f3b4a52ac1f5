"""Operations on the built-in layers: simulating, exporting and synthesising them."""

from pathlib import Path
from typing import Any

from stitchboard.app.operations.arguments import check_target
from stitchboard.app.operations.execution import check_archive
from stitchboard.app.operations.samples import Samples
from stitchboard.app.workspace import Workspace
from stitchboard.model.design_target import stored_target
from stitchboard.model.formats.arrays import write_npz
from stitchboard.model.parts import DEFAULT_BOARD, find_part
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.partitioning.hardware import hardware_of
from stitchboard.passes.rtl.sources import RtlSources, generate_design, write_design
from stitchboard.passes.simulation.results import Simulation
from stitchboard.passes.simulation.simulate import SimulationSettings, simulate
from stitchboard.passes.simulation.synthesis import Synthesis, synthesise


def simulate_to(
    workspace: Workspace,
    output: Path | None,
    samples: Samples,
    settings: SimulationSettings,
    progress: Progress,
) -> Simulation:
    """Simulates, and writes the outputs if the run finished."""
    check_archive(workspace, output, samples)
    check_target(settings.waveform, "waveform", ".vcd")
    analysis = workspace.analyse(progress)
    feeds = None if samples.is_random else samples.read(analysis, settings.seed, progress)
    result = simulate(analysis, feeds, settings, progress)
    if output is not None and result.outputs:
        write_npz(output, result.outputs)
    return result


def export_verilog(analysis: Analysis, folder: Path, top: str, progress: Progress) -> RtlSources:
    design = generate_design(hardware_of(analysis), top, progress=progress)
    write_design(design, folder)
    progress.folder = folder
    return design


def synthesise_for(workspace: Workspace, part: str, progress: Progress) -> Synthesis:
    """Counts cells for the family of a board or part, or else of the design's or the default."""
    stored = None if part else stored_target(workspace.model).device
    chosen = stored or find_part(part or DEFAULT_BOARD)
    return synthesise(workspace.analyse(progress), chosen, progress)


def simulation_json(result: Simulation) -> dict[str, Any]:
    return {
        "exact": result.exact,
        "cycles_per_frame": result.cycles_per_frame,
        "latency_cycles": result.latency_cycles,
        "estimated_cycles_per_frame": result.estimated_cycles,
        "estimated_latency_cycles": result.estimated_latency,
        "ending": result.ending,
        "first_wrong_layer": result.mismatch and result.mismatch.label,
        "split_by": result.split_by,
        "message": result.verdict,
        "layers": [
            {"name": label, "busy": busy, "starved": starved, "blocked": blocked}
            for _, label, _, busy, starved, blocked in result.layers
        ],
        "fifos": [
            {"name": fifo.label, "depth": fifo.depth, "peak": fifo.peak, "final": fifo.final}
            for fifo in result.fifos
        ],
    }


def synthesis_json(result: Synthesis) -> dict[str, Any]:
    nodes = [
        {"name": block.label, **block.counts, "estimate": block.estimate, "reused": block.is_reused}
        for block in result.blocks
    ]
    return {
        "tool": result.tool,
        "nodes": nodes,
        "total": result.total,
        "estimate": result.estimate,
        "part": result.part.name,
        "available": result.part.resources,
        "exceeded": result.exceeded,
    }
