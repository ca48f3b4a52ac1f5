"""All that comes before Vivado starts: the preflight, the plan, and writing the script."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from stitchboard.model.design_target import BUILTIN_LAYERS, FINN_LAYERS
from stitchboard.model.ir.diagnostics import Diagnostic, Fix, error, warning
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.ops.finn.layer import Style
from stitchboard.model.storage.output_folder import digests_under, locked_folder
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing, plural
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.hardware.streams import Design, no_layers_text
from stitchboard.passes.partitioning.hardware import hardware_of
from stitchboard.passes.rtl.preflight import preflight
from stitchboard.passes.rtl.sources import RtlSources, outline_design, with_memories
from stitchboard.passes.stitching.blocks import LayerIp
from stitchboard.passes.stitching.memory_files import Copies, with_absolute_memories, with_copies
from stitchboard.passes.stitching.plan import BlockDesign, plan_builtin, plan_design
from stitchboard.passes.stitching.preflight import (
    check_finn_fit,
    check_fit,
    check_layers,
    check_names,
    check_software,
    check_wiring,
)
from stitchboard.passes.stitching.request import (
    RESULT,
    SCRIPT,
    SOURCE_LIST,
    SOURCES,
    StitchRequest,
    check_folder,
    check_request,
)
from stitchboard.passes.stitching.script import Script, render
from stitchboard.passes.stitching.survey import NEEDS_IP, IpSurvey, in_own_build, survey

_SOFTWARE = "stitch.software"


@dataclass(frozen=True)
class Preparation:
    """A run that has been checked and, if nothing is wrong, planned."""

    request: StitchRequest
    hardware: Analysis  # the model itself, or its partition's child
    diagnostics: tuple[Diagnostic, ...]  # errors first
    summary: str = ""
    plan: BlockDesign | None = None  # None while there is an error
    script: Script | None = None
    found_ip: IpSurvey | None = None  # of FINN's layers
    builtin: RtlSources | None = None  # of built-in layers, in outline
    copies: Copies = field(default_factory=dict)

    @property
    def sources(self) -> list[str]:
        """The files that are written for the script to read."""
        built_in = (*self.builtin.files, *self.builtin.memories) if self.builtin else ()
        return [*self.copies, *(f"{SOURCES}/{name}" for name in built_in)]

    @property
    def errors(self) -> list[Diagnostic]:
        return [item for item in self.diagnostics if item.is_error]

    @property
    def blocks(self) -> tuple[LayerIp, ...]:
        return tuple(self.found_ip.blocks.values()) if self.found_ip else ()

    def including(self, more: Iterable[Diagnostic]) -> Self:
        """The preparation with further findings. An error takes its plan away."""
        graph = self.hardware.model.graph.id
        placed = (replace(item, graph=item.graph or graph) for item in (*self.diagnostics, *more))
        found = replace(self, diagnostics=tuple(sorted(placed, key=lambda d: not d.is_error)))
        return replace(found, plan=None) if found.errors else found


def prepare(analysis: Analysis, request: StitchRequest, progress: Progress) -> Preparation:
    """Checks and plans a run. It reads generated IP from disk, and writes nothing."""
    design = Design(hardware_of(analysis), as_written=True)
    prepared = check_hardware(design, request, f"layers_of_{request.ip_name}", progress)
    request, on_disk = prepared.request, prepared.found_ip
    if on_disk is not None:
        software = (item for item in check_software(design) if item.code == _SOFTWARE)
        prepared = prepared.including(software)
    elif design.software and not prepared.errors:
        names = listing(map(design.scope.label, design.software))
        message = f"These stay in software, outside the IP: {names}."
        prepared = prepared.including([warning(_SOFTWARE, message)])
    if prepared.builtin is not None:
        prepared = replace(prepared, plan=plan_builtin(prepared.builtin, request))
    elif on_disk is not None and not prepared.errors:
        blocks, copies = {}, Copies()
        for key, block in on_disk.blocks.items():
            blocks[key], own = with_copies(block, request.located)
            copies |= own
        plan = plan_design(design, replace(on_disk, blocks=blocks), request)
        prepared = replace(prepared, plan=plan, copies=copies)
    prepared = prepared.including(check_folder(request, prepared.sources))
    return replace(prepared, script=render(prepared.plan)) if prepared.plan else prepared


def check_hardware(
    design: Design, request: StitchRequest, top: str, progress: Progress
) -> Preparation:
    """Checks the layers, and finds their IP or outlines them as the module `top`.

    Software before and after the layers is left to the caller.
    """
    hardware, found = design.analysis, list(check_request(request))
    if not design.stages:
        fix = None if hardware.main.has_partitions else Fix("Lower", RunPass("lower"))
        reasons = hardware.errors or [error("stitch.no-layers", no_layers_text(hardware), fix=fix)]
        return Preparation(request, hardware, ()).including([*found, *reasons])
    layers = request.layers or (FINN_LAYERS if design.has_ip else BUILTIN_LAYERS)
    request = in_own_build(replace(request, layers=layers), design.stages.values())
    if layers == FINN_LAYERS:
        return _with_finn_layers(design, request, progress).including(found)
    found += preflight(hardware)
    found += (item for item in check_software(design) if item.code == "stitch.split")
    summary = f"{plural(len(design.stages), 'layer')}, from the built-in library."
    prepared = Preparation(request, hardware, (), summary).including(found)
    if prepared.errors:
        return prepared
    outline = outline_design(hardware, top, progress)
    prepared = prepared.including(check_fit(outline.netlist, request, progress))
    return prepared if prepared.errors else replace(prepared, builtin=outline)


def _with_finn_layers(design: Design, request: StitchRequest, progress: Progress) -> Preparation:
    hardware = design.analysis
    found = [
        *(item for item in check_software(design) if item.code != _SOFTWARE),
        *hardware.errors,
        *(item for item in hardware.main.diagnostics if item.code == "stream.join"),
        *check_layers(design, request),
        *check_names(design),
        *check_wiring(design),
        *check_finn_fit(hardware, request.part),
    ]
    unfit = {item.node for item in found if item.code == "stitch.unsupported"}
    stages = [
        stage
        for key, stage in design.stages.items()
        if stage.layer.style is not Style.ABSTRACT and stage.layer.is_folded_legally
        if key not in unfit
    ]
    on_disk = survey(hardware, stages, request, progress)
    options = {"part": request.part.name, "clock_ns": request.clock_ns}
    generate = Fix("Generate IP", RunPass("generate-ip", options))
    found += (replace(d, fix=generate) if d.code in NEEDS_IP else d for d in on_disk.diagnostics)
    summary = f"{plural(len(design.stages), 'layer')} from FINN, dialect {on_disk.dialect.name}."
    return Preparation(request, hardware, (*found,), summary, found_ip=on_disk)


def export_script(prepared: Preparation, progress: Progress) -> Path:
    """Writes the script and its sources. The IP of an earlier run stays."""
    with locked_folder(prepared.request.folder) as folder:
        draft = folder.draft_of(script_files(prepared, progress))
        last, new = folder.results.get(RESULT, {}), digests_under(draft)
        sources = {name: last[name] for name in last if name.startswith(f"{SOURCES}/")}
        kept = last.keys() - sources.keys()
        if not sources.items() <= new.items():  # or FINN would simulate other sources than the IP's
            kept.discard(SOURCE_LIST)
        folder.publish(RESULT, draft, kept)
    return prepared.request.folder / SCRIPT


def script_files(prepared: Preparation, progress: Progress) -> dict[str, bytes]:
    """The script and all that it reads, by name, so that it can also be run by hand."""
    assert prepared.script is not None
    files = {SCRIPT: prepared.script.text.encode()}
    for name, original in prepared.copies.items():
        progress.report("Copying generated files")
        files[name] = with_absolute_memories(original, prepared.request.located)
    if prepared.builtin is not None:
        builtin = with_memories(prepared.builtin, progress)
        files |= {f"{SOURCES}/{name}": text.encode() for name, text in builtin.files.items()}
    return files
