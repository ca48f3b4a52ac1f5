"""All that comes before a tool starts: the preflight, the plans, and the folder's files."""

import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from hashlib import sha256
from importlib.resources import files
from pathlib import PurePath

import numpy as np

from stitchboard.model.ir.diagnostics import Diagnostic, error, warning
from stitchboard.model.storage.output_folder import OutputFolder
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import plural
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.builtin.packing import WIDEST_ELEMENT
from stitchboard.passes.deployment.bus import Bus, plan_bus
from stitchboard.passes.deployment.finn_files import Files, gathered
from stitchboard.passes.deployment.host import HostProgram, plan_host
from stitchboard.passes.deployment.request import (
    DRIVER,
    MOST_TRANSFER_BYTES,
    PLANNED,
    RESULT,
    SCRIPT,
    DeployRequest,
    Products,
    check_target,
    clock_mhz,
    processor_of,
)
from stitchboard.passes.deployment.scoring import scoring_data
from stitchboard.passes.deployment.shell import LAYERS, TOP, shell_files
from stitchboard.passes.deployment.system import CELLS, plan_system, render_system
from stitchboard.passes.folding.estimates import frame_rate, rate_text, speed_text
from stitchboard.passes.hardware.streams import Design, stream_in
from stitchboard.passes.partitioning.hardware import hardware_of
from stitchboard.passes.rtl.preflight import preflight
from stitchboard.passes.rtl.sources import outline_design, with_memories
from stitchboard.passes.stitching.blocks import control_pin
from stitchboard.passes.stitching.plan import plan_builtin, plan_design
from stitchboard.passes.stitching.preparation import Preparation, check_hardware
from stitchboard.passes.stitching.request import SOURCES, check_output_folder
from stitchboard.resources.driver.driver import VERSION

_PROGRAMS = ("driver.py", "score.py")
_DESCRIPTION, _CONSTANTS = "design.json", "constants.npz"


@dataclass(frozen=True, kw_only=True)
class Deployment(Preparation):
    """A preparation for a board. With FINN's layers, `builtin` stands in for them in the proof."""

    request: DeployRequest
    analysis: Analysis  # of the whole model
    bus: Bus | None = None
    host: HostProgram | None = None
    finn_files: Files = field(default_factory=dict)

    @property
    def sources(self) -> list[str]:
        if self.bus is None:
            return [SCRIPT]
        rtl = (
            *shell_files(self.bus, self.builtin),
            *(self.builtin.memories if self.builtin else ()),
        )
        driver = (f"{DRIVER}/{name}" for name in (*_PROGRAMS, _DESCRIPTION, _CONSTANTS))
        return [SCRIPT, *(f"{SOURCES}/{name}" for name in rtl), *driver, *self.finn_files]


def prepare_deployment(
    analysis: Analysis, request: DeployRequest, progress: Progress
) -> Deployment:
    """Checks and plans a deployment. It reads generated IP from disk, and writes nothing."""
    design = Design(hardware_of(analysis), as_written=True)
    checked = check_hardware(design, request, LAYERS, progress)
    found = {item.name: getattr(checked, item.name) for item in fields(checked)}
    # The shell is the FIFO that FINN wants before the first layer.
    found["diagnostics"] = tuple(d for d in checked.diagnostics if d.code != "stitch.first")
    if not design.stages and analysis.main.has_partitions and not analysis.errors:
        message = "Deploy needs all hardware layers in one piece, and no one partition has them."
        found["diagnostics"] = (error("deploy.partitions", message),)
    prepared = Deployment(**found, analysis=analysis).including(check_target(request))
    if prepared.found_ip is not None:
        prepared = prepared.including(_check_finn_layers(design))
    if not prepared.errors:
        prepared = _planned(prepared, design, progress)

    def check(folder: OutputFolder) -> str:
        folder.require_free(prepared.sources)
        replaces = f"This replaces the bitfile in {folder.path}, unless the hardware is the same."
        return replaces * any(name.endswith(".bit") for name in folder.results.get(RESULT, ()))

    prepared = prepared.including(check_output_folder(request.folder, check))
    if prepared.plan is None:
        return prepared
    return replace(prepared, script=render_system(prepared.plan, bool(prepared.finn_files)))


def _check_finn_layers(design: Design) -> Iterator[Diagnostic]:
    """What FINN's layers may have, and the shell cannot serve."""
    outer = [(e.stage, stream_in(e.stage.layer, e.port)) for e in design.inputs if not e.is_weights]
    outer += [(end.stage, end.stage.layer.streams_out[end.port]) for end in design.outputs]
    for stage in design.stages.values():
        layer = stage.layer
        types = (stream.datatype for owner, stream in outer if owner is stage)
        odd = next((t for t in types if not t.is_integer or t.bits > WIDEST_ELEMENT), None)
        faults = {
            "The shell does the work of this layer. Remove it.": layer.SEES_ONLY_BITS,
            "The shell has no stream for weights. Choose an internal mem_mode.": (
                layer.has_external_weights
            ),
            "The shell has no AXI-Lite or memory port for a layer. Turn off what needs it.": (
                not layer.SEES_ONLY_BITS and (control_pin(stage) or layer.axi_master_width)
            ),
            "The shell has one clock. Turn off pumpedCompute and pumpedMemory.": (
                stage.value("pumpedCompute") or stage.value("pumpedMemory")
            ),
            f"The driver packs integers of up to {WIDEST_ELEMENT} bits, and not {odd}. Keep this "
            "step in software.": odd,
            "Its name is that of a cell around the design. Rename it.": stage.node.name in CELLS,
        }
        for message in filter(faults.get, faults):
            yield replace(error("deploy.layer", message), node=stage.node.id)


def _planned(prepared: Deployment, design: Design, progress: Progress) -> Deployment:
    request, hardware, on_disk = prepared.request, prepared.hardware, prepared.found_ip
    processor = processor_of(request.part)
    assert processor is not None
    bus = plan_bus(design, processor.bus_bits)
    host, builtin = plan_host(prepared.analysis, hardware, bus), prepared.builtin
    found = [*host.diagnostics, *_check_bus(bus, request)]
    finn_files: Files = {}
    if on_disk is None:
        assert builtin is not None
        layers = plan_builtin(builtin, request)
    else:
        layers, finn_files = gathered(plan_design(design, on_disk, request), on_disk)
    rtl = [name for name in shell_files(bus, builtin) if name.endswith((".sv", ".v"))]
    plan = plan_system(layers, processor, bus, rtl, builtin is not None)
    if builtin is None:
        obstacles = preflight(hardware)
        builtin = None if obstacles else outline_design(hardware, LAYERS, progress)
        found.append(_about_stand_ins(obstacles))
    elif f"{TOP}.v" in builtin.files:
        found.append(error("deploy.layer", f"A plug-in's Verilog is called {TOP}.v. Rename it."))
    summary = f"{prepared.summary} Estimated: {speed_text(bus.cycles, request.clock_ns)}."
    return replace(
        prepared, summary=summary, plan=plan, builtin=builtin, bus=bus, host=host,
        finn_files=finn_files,
    ).including(found)  # fmt: skip


def _about_stand_ins(obstacles: list[Diagnostic]) -> Diagnostic:
    message = (
        "FINN's IP is not simulated. The proof runs the driver and the shell around built-in "
        "layers that have the same streams."
    )
    if obstacles:
        message = (
            "There will be no proof: FINN's IP is not simulated, and built-in layers cannot "
            f"stand in for it. {obstacles[0].message}"
        )
    return warning("deploy.proof", message)


def _check_bus(bus: Bus, request: DeployRequest) -> Iterator[Diagnostic]:
    side = "input" if bus.request_words >= bus.reply_words else "output"
    if (size := bus.word_cycles * bus.bits // 8) > MOST_TRANSFER_BYTES:
        yield error(
            "deploy.frame",
            f"A frame's {side} has {size:,} bytes, but the DMA moves at most "
            f"{MOST_TRANSFER_BYTES:,} in a transfer. Use a smaller frame or batch.",
        )
    elif bus.word_cycles > bus.layer_cycles:
        rates = (frame_rate(n, request.clock_ns) for n in (bus.word_cycles, bus.layer_cycles))
        slower, faster = map(rate_text, rates)
        yield warning(
            "deploy.bus",
            f"The bus limits the frame rate to {slower}, where the layers could do {faster}. "
            f"A frame's {side} is {plural(bus.word_cycles, 'word')} of {bus.bits} bits, and the "
            f"layers need {plural(bus.layer_cycles, 'cycle')}. Folding them for "
            f"{plural(bus.word_cycles, 'cycle')} would lose no speed.",
        )


def folder_files(prepared: Deployment, progress: Progress) -> tuple[dict[str, bytes], Products]:
    """All that is written before Vivado starts, by name, and the names of what it will make."""
    bus, host, script = prepared.bus, prepared.host, prepared.script
    assert bus is not None and host is not None and script is not None
    layers = prepared.builtin and with_memories(prepared.builtin, progress)
    made = {f"{SOURCES}/{name}": text.encode() for name, text in shell_files(bus, layers).items()}
    made[SCRIPT] = script.text.encode()
    for name, read in prepared.finn_files.items():
        progress.report("Copying generated files")
        made[name] = read()
    digests = {name: sha256(content).hexdigest() for name, content in made.items()}
    products = Products(sha256(json.dumps(digests, sort_keys=True).encode()).hexdigest()[:8])
    made[SCRIPT] = script.text.replace(PLANNED.digest, products.digest).encode()
    keys = {name: f"c{number}" for number, name in enumerate(host.constants)}
    description = {
        "format": "stitchboard-design",
        "version": VERSION,
        "board": prepared.request.part.title,
        "bitfile": PurePath(products.bitfile).name,
        "clock_mhz": clock_mhz(prepared.request),
        "bus_bits": bus.bits,
        "max_transfer_bytes": MOST_TRANSFER_BYTES,
        "cycles_per_frame": bus.cycles,
        "most_cycles_per_frame": bus.most_cycles,
        **host.parts,
        "constants": keys,
        "scoring": scoring_data(prepared.analysis, host),
    }
    driver = {n: (files("stitchboard.resources.driver") / n).read_bytes() for n in _PROGRAMS}
    driver[_DESCRIPTION] = f"{json.dumps(description, indent=1)}\n".encode()
    driver[_CONSTANTS] = _archive(host, keys, progress)
    return made | {f"{DRIVER}/{name}": content for name, content in driver.items()}, products


def _archive(host: HostProgram, keys: Mapping[str, str], progress: Progress) -> bytes:
    """The constants as a .npz file with no time of day, so that equal ones give equal bytes."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, table in host.constants.items():
            progress.report("Gathering the host's constants")
            with archive.open(zipfile.ZipInfo(f"{keys[name]}.npy"), "w") as member:
                np.save(member, table(), allow_pickle=False)
    return content.getvalue()
