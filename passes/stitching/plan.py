"""A block design as data, and its planning from layers and their IP, which touches no file.

Paths of cells and pins have no leading slash. A relative file path is in the output folder.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from stitchboard.model.ops.finn.stream_adapters import Fifo
from stitchboard.passes.hardware.streams import Design, End, padded
from stitchboard.passes.rtl.sources import RtlSources
from stitchboard.passes.stitching.blocks import IpForm, LayerIp, control_pin, form_of
from stitchboard.passes.stitching.dialects import Streamer
from stitchboard.passes.stitching.request import SOURCES, StitchRequest
from stitchboard.passes.stitching.survey import IpSurvey

CLOCK, FAST_CLOCK, RESET = "ap_clk", "ap_clk2x", "ap_rst_n"
VENDOR, LIBRARY = "xilinx_finn", "finn"
FOLDER = "@FOLDER@"  # begins a path that must be absolute, and lies in the output folder
_CELL = "layers"  # the one module that holds all built-in layers


class PinKind(StrEnum):
    CLOCK = "clk"
    RESET = "rst"
    SIGNAL = "signal"
    STREAM_IN = "s_axis"
    STREAM_OUT = "m_axis"
    CONTROL = "axilite"
    MEMORY = "aximm"

    @property
    def is_interface(self) -> bool:
        return self not in (PinKind.CLOCK, PinKind.RESET, PinKind.SIGNAL)


CLOCKING = {CLOCK: PinKind.CLOCK, RESET: PinKind.RESET}


@dataclass(frozen=True)
class IpCell:
    path: str
    vlnv: str
    config: Mapping[str, object] = field(default_factory=dict)
    preset: str = ""  # Tcl that sets it up, before `config` is applied


@dataclass(frozen=True)
class ModuleCell:
    path: str
    module: str


@dataclass(frozen=True)
class Hierarchy:
    path: str
    pins: Mapping[str, PinKind]


Cell = IpCell | ModuleCell | Hierarchy


class Net(NamedTuple):
    source: str  # a pin, or without a slash a port of the design
    target: str
    is_interface: bool


class ExternalPort(NamedTuple):
    name: str
    pin: str
    kind: PinKind
    width: int = 0
    served_by: str = ""  # AXI-Lite: the pin that knows the address width


@dataclass
class Unit:
    """All that one layer adds to the design."""

    node: int | None
    name: str
    sources: list[Path] = field(default_factory=list)
    cells: list[Cell] = field(default_factory=list)
    inner_nets: list[Net] = field(default_factory=list)
    ports: list[ExternalPort] = field(default_factory=list)  # all but the streams
    nets: list[Net] = field(default_factory=list)  # clocks, reset and incoming streams


@dataclass(frozen=True)
class BlockDesign:
    request: StitchRequest
    repositories: tuple[Path, ...]
    units: tuple[Unit, ...]
    streams: tuple[tuple[int | None, ExternalPort], ...]  # each with its node
    names: Mapping[str, int]  # the node for each name that Vivado's messages may use
    records_clock: bool = True
    memories: tuple[Path, ...] = ()  # files that the HDL finds by their names alone
    reads_memories: bool = False

    @property
    def ports(self) -> list[ExternalPort]:
        return [*(p for unit in self.units for p in unit.ports), *(p for _, p in self.streams)]

    @property
    def clocks_hz(self) -> dict[str, int]:
        hertz = round(1e9 / self.request.clock_ns)
        clocks = (port.name for port in self.ports if port.kind is PinKind.CLOCK)
        return {name: hertz * (2 if name == FAST_CLOCK else 1) for name in clocks}

    @property
    def vlnv(self) -> str:
        return f"{VENDOR}:{LIBRARY}:{self.request.ip_name}:1.0"


def plan_builtin(rtl: RtlSources, request: StitchRequest) -> BlockDesign:
    """The plan for built-in layers, whose sources it reads from the output folder."""
    folder = Path(SOURCES)
    files = [folder / name for name in rtl.sources]
    unit = Unit(None, _CELL, files, [ModuleCell(_CELL, rtl.top)])
    unit.ports += (ExternalPort(pin, f"{_CELL}/{pin}", kind) for pin, kind in CLOCKING.items())
    sides = {PinKind.STREAM_IN: rtl.inputs, PinKind.STREAM_OUT: rtl.outputs}
    streams = tuple(
        (None, ExternalPort(port.name, f"{_CELL}/{port.name}", kind, port.width))
        for kind, side in sides.items()
        for port in side
    )
    blocks = rtl.netlist.blocks
    names = {block.name: block.node for block in blocks}
    names |= {block.label: block.node for block in blocks if not block.is_added}
    memories = tuple(folder / name for name in rtl.memories)
    return BlockDesign(
        request, (), (unit,), streams, names, memories=memories, reads_memories=bool(memories)
    )


def plan_design(design: Design, survey: IpSurvey, request: StitchRequest) -> BlockDesign:
    found = survey.blocks

    def input_pin(end: End) -> str:
        node = end.stage.node
        return f"{node.name}/{found[node.id].input_pins[end.stage.inputs.index(end)]}"

    def output_pin(end: End) -> str:
        node = end.stage.node
        return f"{node.name}/{found[node.id].output_pins[end.port]}"

    ports = _PortNames()
    units = {key: _unit(found[key], survey.dialect.streamer, ports) for key in design.stages}
    for sink, source in design.sources.items():
        units[sink.stage.node.id].nets.append(Net(output_pin(source), input_pin(sink), True))
    sides = {
        PinKind.STREAM_IN: [(end, input_pin(end), end.input_width) for end in design.inputs],
        PinKind.STREAM_OUT: [(end, output_pin(end), end.output_width) for end in design.outputs],
    }
    streams = tuple(
        (end.stage.node.id, ExternalPort(f"{kind}_{number}", pin, kind, padded(width)))
        for kind, side in sides.items()
        for number, (end, pin, width) in enumerate(side)
    )
    folders = [survey.library / "memstream"] if survey.library else []
    folders += (block.ip_folder for block in found.values() if block.ip_folder)
    repositories, records_clock = tuple(dict.fromkeys(folders)), not survey.dialect.is_newer
    return BlockDesign(
        request, repositories, tuple(units.values()), streams, _names(survey), records_clock,
        reads_memories=any(block.reads_memories for block in found.values()),
    )  # fmt: skip


def _names(survey: IpSurvey) -> dict[str, int]:
    """The node for each name that Vivado may use. IP keeps the name it was generated under."""
    names = {}
    for key, block in survey.blocks.items():
        names[block.reference.split(":")[2] if ":" in block.reference else block.reference] = key
        names[block.code_folder.name if block.code_folder else ""] = key
    return names | {block.stage.node.name: key for key, block in survey.blocks.items()}


class _PortNames:
    """Names the ports of the design, in the order of the layers."""

    def __init__(self) -> None:
        self._used = Counter[str]()

    def _next(self, stem: str) -> int:
        self._used[stem] += 1
        return self._used[stem] - 1

    def share(self, unit: Unit, name: str, kind: PinKind, pin: str) -> None:
        """Wires a pin to a shared port. The first pin makes the port, and later ones join it."""
        if self._next(name):
            unit.nets.append(Net(name, f"{unit.name}/{pin}", False))
        else:
            unit.ports.append(ExternalPort(name, f"{unit.name}/{pin}", kind))

    def export(self, unit: Unit, pin: str, kind: PinKind, width: int = 0, inner: str = "") -> None:
        number, path = self._next(pin), f"{unit.name}/{pin}"
        name = {
            PinKind.CONTROL: f"{pin}_{number}",
            PinKind.MEMORY: f"{pin}{number}",
            PinKind.SIGNAL: f"{pin}_of_{unit.name}" if number else pin,
        }[kind]
        unit.ports.append(ExternalPort(name, path, kind, width, inner or path))


def _unit(block: LayerIp, streamer: Streamer, ports: _PortNames) -> Unit:
    stage = block.stage
    unit = Unit(stage.node.id, stage.node.name)
    unit.sources += (*block.sources, *block.streamer_sources)
    control, controlled = control_pin(stage), ""
    is_pumped = bool(stage.value("pumpedCompute") or stage.value("pumpedMemory"))
    if form_of(stage) is IpForm.VIVADO:
        _wrap_vivado_ip(unit, block)
    elif stage.layer.has_streamer:
        controlled = _wrap_with_streamer(unit, block, streamer, control, is_pumped)
    else:
        unit.cells.append(_core(unit.name, block))
    for name, kind in CLOCKING.items():
        ports.share(unit, name, kind, name)
    if stage.layer.has_streamer and is_pumped:
        ports.share(unit, FAST_CLOCK, PinKind.CLOCK, FAST_CLOCK)
    elif block.has_fast_clock and not stage.layer.has_streamer:
        ports.share(unit, FAST_CLOCK if is_pumped else CLOCK, PinKind.CLOCK, FAST_CLOCK)
    if status := stage.layer.status_pin:
        ports.export(unit, status, PinKind.SIGNAL)
    if control:
        ports.export(unit, control, PinKind.CONTROL, inner=controlled)
    if width := stage.layer.axi_master_width:
        ports.export(unit, "m_axi_gmem", PinKind.MEMORY, width)
    return unit


def _core(path: str, block: LayerIp) -> Cell:
    is_module = form_of(block.stage) is IpForm.MODULE
    return ModuleCell(path, block.reference) if is_module else IpCell(path, block.reference)


def _boundary(block: LayerIp) -> dict[str, PinKind]:
    return {
        **CLOCKING,
        **dict.fromkeys(block.output_pins, PinKind.STREAM_OUT),
        **dict.fromkeys(block.input_pins, PinKind.STREAM_IN),
    }


def _join(unit: Unit, pins: dict[str, PinKind], child: str, inner: dict[str, str]) -> None:
    """Wires a child to its hierarchy. `inner` gives the boundary pin for each of its pins."""
    for pin, outer in inner.items():
        net = Net(f"{unit.name}/{outer}", f"{child}/{pin}", pins[outer].is_interface)
        unit.inner_nets.append(net)


def _wrap_vivado_ip(unit: Unit, block: LayerIp) -> None:
    layer, pins = block.stage.layer, _boundary(block)
    sizes = [padded(side[0].width) // 8 for side in (layer.streams_in, layer.streams_out)]
    if isinstance(layer, Fifo):
        config = {
            "FIFO_DEPTH": 1 << (layer.depth - 1).bit_length(),
            "FIFO_MEMORY_TYPE": block.stage.value("ram_style"),
            "TDATA_NUM_BYTES": sizes[1],
        }
        name, vlnv, lead = "fifo", "axis_data_fifo:2.0", "s_axis_"
    else:
        config = {"S_TDATA_NUM_BYTES": sizes[0], "M_TDATA_NUM_BYTES": sizes[1]}
        name, vlnv, lead = "dwc", "axis_dwidth_converter:1.1", ""
    cell = IpCell(f"{unit.name}/{name}", f"xilinx.com:ip:{vlnv}", config)
    unit.cells += (Hierarchy(unit.name, pins), cell)
    inner = {f"{lead}aclk": CLOCK, f"{lead}aresetn": RESET}
    inner |= {"S_AXIS": block.input_pins[0], "M_AXIS": block.output_pins[0]}
    _join(unit, pins, cell.path, inner)


def _wrap_with_streamer(
    unit: Unit, block: LayerIp, kind: Streamer, control: str | None, is_pumped: bool
) -> str:
    """Puts a core and its weight streamer in a hierarchy. Returns the streamer's AXI-Lite pin."""
    pins, core = _boundary(block), _core(f"{unit.name}/{unit.name}", block)
    streamer = _streamer(f"{core.path}_wstrm", block, kind)
    to_core = {name: name for name in pins}
    old_names = {"aclk": CLOCK, "aresetn": RESET}
    to_streamer = old_names if kind is Streamer.OLD_IP else {CLOCK: CLOCK, RESET: RESET}
    if is_pumped:
        pins[FAST_CLOCK] = PinKind.CLOCK
    if block.has_fast_clock:
        to_core[FAST_CLOCK] = FAST_CLOCK if block.stage.value("pumpedCompute") else CLOCK
    if kind is Streamer.MODULE:
        to_streamer[FAST_CLOCK] = FAST_CLOCK if block.stage.value("pumpedMemory") else CLOCK
    if control:
        pins[control], to_streamer[control] = PinKind.CONTROL, control
    unit.cells += (Hierarchy(unit.name, pins), core, streamer)
    unit.inner_nets.append(
        Net(f"{streamer.path}/m_axis_0", f"{core.path}/{block.weight_pin}", True)
    )
    _join(unit, pins, core.path, to_core)
    _join(unit, pins, streamer.path, to_streamer)
    return f"{streamer.path}/{control}"


def _streamer(path: str, block: LayerIp, kind: Streamer) -> Cell:
    if kind is Streamer.MODULE:
        return ModuleCell(path, block.streamer_sources[0].stem)
    assert block.code_folder is not None
    stage, folder = block.stage, block.code_folder.as_posix()
    depth, width = stage.layer.streamer_depth, padded(stage.layer.weight_stream_width)
    style = {"RAM_STYLE": stage.value("ram_style")}
    if kind is Streamer.IP:
        config = {"DEPTH": depth, "WIDTH": width, "INIT_FILE": f"{folder}/memblock.dat", **style}
        return IpCell(path, "amd.com:finn:memstream:1.0", config)
    memory = {"NSTREAMS": 1, "MEM_DEPTH": depth, "MEM_WIDTH": width, "MEM_INIT": f"{folder}/"}
    stream = {"STRM0_DEPTH": depth, "STRM0_WIDTH": width, "STRM0_OFFSET": 0}
    return IpCell(path, "xilinx.com:user:memstream:1.0", {**memory, **style, **stream})
