"""All that comes before Vivado starts: the preflight, the plan, and writing the script."""

from dataclasses import dataclass, replace
from pathlib import Path

from stitchboard.model.diagnostics import Diagnostic, Fix, error
from stitchboard.model.edits import RunPass
from stitchboard.model.formats.atomic import replacing
from stitchboard.model.ops.finn.layer import Style
from stitchboard.model.progress import Progress
from stitchboard.model.wording import plural
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.partitioning.hardware import hardware_of
from stitchboard.passes.simulation.design import Design, with_memories, write_design
from stitchboard.passes.stitching import preflight
from stitchboard.passes.stitching.blocks import Block
from stitchboard.passes.stitching.builtin import check_builtin, plan_builtin
from stitchboard.passes.stitching.memory_files import hdl_under, make_memories_absolute
from stitchboard.passes.stitching.output_folder import BUILT_IN_SOURCES, check_folder, claimed
from stitchboard.passes.stitching.plan import Plan
from stitchboard.passes.stitching.planner import plan_design
from stitchboard.passes.stitching.request import (
    BUILTIN_LAYERS,
    FINN_LAYERS,
    SCRIPT,
    StitchRequest,
    check_request,
)
from stitchboard.passes.stitching.script import Script, render
from stitchboard.passes.stitching.survey import NEEDS_IP, has_generated_ip, survey
from stitchboard.passes.stitching.topology import NO_LAYERS, Topology, find_topology


@dataclass(frozen=True)
class Preparation:
    request: StitchRequest
    hardware: Analysis  # the model itself, or its partition's child
    diagnostics: tuple[Diagnostic, ...]  # errors first
    summary: str = ""
    plan: Plan | None = None  # None while there is an error
    script: Script | None = None
    blocks: tuple[Block, ...] = ()
    design: Design | None = None  # of built-in layers, in outline

    @property
    def errors(self) -> list[Diagnostic]:
        return [item for item in self.diagnostics if item.is_error]


def prepare(analysis: Analysis, request: StitchRequest, progress: Progress) -> Preparation:
    """Reads generated IP from disk, and writes nothing."""
    hardware = hardware_of(analysis)
    topology = find_topology(hardware)
    found = [*check_request(request), *check_folder(request.folder)]
    if not topology.stages:
        reasons = hardware.errors or [
            error("stitch.no-layers", NO_LAYERS, fix=Fix("Lower", RunPass("lower")))
        ]
        return _finished(Preparation(request, hardware, (*found, *reasons)))
    layers = request.layers or (FINN_LAYERS if has_generated_ip(topology) else BUILTIN_LAYERS)
    request = replace(request, layers=layers)
    if layers == FINN_LAYERS:
        prepared = _with_finn_layers(hardware, topology, request, progress)
    else:
        found += check_builtin(hardware, topology)
        summary = f"{plural(len(topology.stages), 'layer')}, from the built-in library."
        prepared = Preparation(request, hardware, (), summary)
        if not any(item.is_error for item in found):
            plan, design = plan_builtin(hardware, request, progress)
            prepared = replace(prepared, plan=plan, design=design)
    return _finished(replace(prepared, diagnostics=(*found, *prepared.diagnostics)))


def _finished(prepared: Preparation) -> Preparation:
    graph = prepared.hardware.model.graph.id
    placed = (replace(item, graph=item.graph or graph) for item in prepared.diagnostics)
    ordered = tuple(sorted(placed, key=lambda item: not item.is_error))
    if prepared.errors or prepared.plan is None:
        return replace(prepared, diagnostics=ordered, plan=None)
    return replace(prepared, diagnostics=ordered, script=render(prepared.plan))


def _with_finn_layers(
    hardware: Analysis, topology: Topology, request: StitchRequest, progress: Progress
) -> Preparation:
    found = [
        *preflight.check_software(hardware, topology),
        *hardware.errors,
        *preflight.check_layers(topology, request),
        *preflight.check_names(topology),
        *preflight.check_wiring(hardware, topology),
    ]
    unfit = {item.node for item in found if item.code == "stitch.unsupported"}
    stages = [
        stage
        for key, stage in topology.stages.items()
        if stage.layer.style is not Style.ABSTRACT and stage.layer.is_folded_legally
        if key not in unfit
    ]
    on_disk = survey(stages, request, progress)
    options = {"part": request.part.name, "clock_ns": request.clock_ns}
    generate = Fix("Generate IP", RunPass("generate-ip", options))
    found += (replace(d, fix=generate) if d.code in NEEDS_IP else d for d in on_disk.diagnostics)
    is_ready = not any(item.is_error for item in found)
    return Preparation(
        request,
        hardware,
        tuple(found),
        f"{plural(len(topology.stages), 'layer')} from FINN, dialect {on_disk.dialect.name}.",
        plan_design(topology, on_disk, request) if is_ready else None,
        blocks=tuple(on_disk.blocks.values()),
    )


def export_script(prepared: Preparation, progress: Progress) -> Path:
    with claimed(prepared.request.folder):
        return write_script(prepared, progress)


def write_script(prepared: Preparation, progress: Progress) -> Path:
    """With all that the script needs, so that it can also be run by hand."""
    request = prepared.request
    assert prepared.script is not None
    for block in prepared.blocks:
        progress.report("Making the paths of memory files absolute")
        homes = filter(None, (block.project_folder, block.ip_folder))
        hdl = set(block.own_sources).union(*map(hdl_under, homes))
        for file in make_memories_absolute(sorted(hdl), request.located):
            progress.log.add(f"Made the memory paths in {file} absolute.", node=block.stage.node.id)
    if prepared.design is not None:
        write_design(with_memories(prepared.design, progress), request.folder / BUILT_IN_SOURCES)
    with replacing(request.folder / SCRIPT) as temporary:
        temporary.write_bytes(prepared.script.text.encode())
    return request.folder / SCRIPT
