"""A model's hardware as a self-contained folder of Verilog and memory files.

The top module is plain Verilog, which Vivado takes as a module reference.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import fill
from typing import NamedTuple

import numpy as np

from stitchboard.model.ir.value_types import shape_text
from stitchboard.model.storage.output_folder import write_files
from stitchboard.model.support.errors import UsageError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing, plural
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.analysis.splits import splitting_nodes
from stitchboard.passes.builtin.contract import Module
from stitchboard.passes.builtin.packing import PLAIN, Memory
from stitchboard.passes.hardware.streams import padded
from stitchboard.passes.rtl.modules import declared_modules, source_files
from stitchboard.passes.rtl.names import identifier, require_module_name
from stitchboard.passes.rtl.netlist import Block, Netlist, StreamWire, build_netlist

_SIGNALS = ("data", "valid", "ready")
DEFAULT_TOP = "stitched_design"
FILE_LIST = "files.f"


class StreamPort(NamedTuple):
    name: str  # such as s_axis_0; its signals end in _tdata, _tvalid and _tready
    tensor: str
    width: int  # of _tdata: whole bytes
    wire: int


def stream_ports(netlist: Netlist) -> tuple[list[StreamPort], list[StreamPort]]:
    def ports(prefix: str, numbers: Sequence[int]) -> list[StreamPort]:
        wires = (netlist.wires[number] for number in numbers)
        return [
            StreamPort(f"{prefix}_axis_{place}", wire.tensor, padded(wire.stream.width), number)
            for place, (number, wire) in enumerate(zip(numbers, wires, strict=True))
        ]

    return ports("s", netlist.inputs), ports("m", netlist.outputs)


def top_module(netlist: Netlist, name: str) -> str:
    inputs, outputs = stream_ports(netlist)
    lines = [
        "// Made by Stitchboard. Streams hold element 0 in their lowest bits.",
        *(f"// {port.name}: {_contents(netlist.wires[port.wire])}" for port in (*inputs, *outputs)),
        f"module {name} (",
        ",\n".join(port_list(inputs, outputs)),
        ");",
        *_wires(netlist, inputs, outputs),
        *(f"\n{_instance(block, memory_stem(name, block))}" for block in netlist.blocks),
        "endmodule",
    ]
    return "\n".join(lines) + "\n"


def memory_stem(top: str, block: Block) -> str:
    """The start of a block's file names. It includes `top`, so that designs can share a folder."""
    return f"{top}_{block.name}"


def _contents(wire: StreamWire) -> str:
    tensor, stream, order = wire
    shape = shape_text(stream.shape).replace("×", "x")
    return (
        f"{identifier(tensor)}, {shape} {stream.datatype}, "
        f"as {plural(stream.beats, 'beat')} of {plural(stream.per_beat, 'element')}"
        f"{'' if order == PLAIN else ', each window as [channel group][tap][channel]'}"
    )


def _port(declaration: str, info: str, parameter: str = "") -> str:
    marks = {"X_INTERFACE_INFO": f"xilinx.com:{info}", "X_INTERFACE_PARAMETER": parameter}
    lines = [f'(* {key} = "{text}" *)' for key, text in marks.items() if text]
    return "\n".join(f"    {line}" for line in (*lines, declaration))


def port_list(
    inputs: Sequence[StreamPort], outputs: Sequence[StreamPort], framed: Container[str] = ()
) -> Iterator[str]:
    """A module's ports, marked for Vivado. The streams named in `framed` get TKEEP and TLAST."""
    buses = ":".join(port.name for port in (*inputs, *outputs))
    clocked = f"ASSOCIATED_BUSIF {buses}, ASSOCIATED_RESET ap_rst_n"
    yield _port("input wire ap_clk", "signal:clock:1.0 ap_clk CLK", clocked)
    yield _port("input wire ap_rst_n", "signal:reset:1.0 ap_rst_n RST", "POLARITY ACTIVE_LOW")
    for ports, along, against in ((inputs, "input", "output"), (outputs, "output", "input")):
        for name, _, width, _ in ports:
            bus = f"interface:axis:1.0 {name}"
            yield _port(f"{along} wire [{width - 1}:0] {name}_tdata", f"{bus} TDATA")
            if name in framed:
                yield _port(f"{along} wire [{width // 8 - 1}:0] {name}_tkeep", f"{bus} TKEEP")
                yield _port(f"{along} wire {name}_tlast", f"{bus} TLAST")
            yield _port(f"{along} wire {name}_tvalid", f"{bus} TVALID")
            yield _port(f"{against} wire {name}_tready", f"{bus} TREADY")


def _wires(
    netlist: Netlist, inputs: Sequence[StreamPort], outputs: Sequence[StreamPort]
) -> Iterator[str]:
    for number, wire in enumerate(netlist.wires):
        yield f"  wire [{wire.stream.width - 1}:0] s{number}_data;"
        yield f"  wire s{number}_valid, s{number}_ready;"
    yield ""
    for name, _, width, number in inputs:
        used = netlist.wires[number].stream.width
        yield f"  assign s{number}_data = {name}_tdata[{used - 1}:0];"
        yield f"  assign s{number}_valid = {name}_tvalid;"
        yield f"  assign {name}_tready = s{number}_ready && ap_rst_n;"
        if used < width:
            yield f"  wire unused_{name}_padding = |{name}_tdata[{width - 1}:{used}];"
    for name, _, width, number in outputs:
        spare = width - netlist.wires[number].stream.width
        data = f"{{{spare}'b0, s{number}_data}}" if spare else f"s{number}_data"
        yield f"  assign {name}_tdata = {data};"
        yield f"  assign {name}_tvalid = s{number}_valid && ap_rst_n;"
        yield f"  assign s{number}_ready = {name}_tready;"
    read = {number for block in netlist.blocks for number in block.inputs} | {*netlist.outputs}
    for number in sorted(set(range(len(netlist.wires))) - read):
        yield f"  assign s{number}_ready = 1'b1;"
        yield f"  wire unused_s{number} = |{{s{number}_data, s{number}_valid}};"


def overrides(module: Module, stem: str) -> str:
    """The parameters of an instance whose files' names begin with `stem`, as Verilog."""

    def literal(value: int | str | tuple[int, ...]) -> str:
        if isinstance(value, tuple):
            return "{" + ", ".join(f"32'd{int(item)}" for item in reversed(value)) + "}"
        if isinstance(value, str):
            return f'"{stem}{value}"'
        return f"1'b{int(value)}" if isinstance(value, bool | np.bool_) else str(value)

    parameters = module.parameters.items()
    numbers = ", ".join(f".{key}({literal(v)})" for key, v in parameters if not isinstance(v, str))
    settings = [fill(numbers, 94, subsequent_indent=" " * 6)] if numbers else []
    settings += [f".{key}({literal(v)})" for key, v in parameters if isinstance(v, str)]
    inside = ",\n      ".join(settings)
    return f" #(\n      {inside}\n  )" if settings else ""


def _instance(block: Block, stem: str) -> str:
    def joined(numbers: Sequence[int], signal: str) -> str:
        names = [f"s{number}_{signal}" for number in reversed(numbers)]
        return names[0] if len(names) == 1 else f"{{{', '.join(names)}}}"

    pins = [".clk(ap_clk), .rst_n(ap_rst_n)"] + [
        ", ".join(f".{side}_{signal}({joined(wires, signal)})" for signal in _SIGNALS)
        for side, wires in (("in", block.inputs), ("out", block.outputs))
    ]
    module, connected = block.module, ",\n      ".join(pins)
    return f"  {module.name}{overrides(module, stem)} {block.name} (\n      {connected}\n  );"


@dataclass(frozen=True)
class RtlSources:
    top: str  # the module's name; its file is that with .v
    files: Mapping[str, str]  # by name, all in one folder
    inputs: Sequence[StreamPort]
    outputs: Sequence[StreamPort]
    netlist: Netlist
    split_by: Sequence[str]  # the software nodes in its middle

    @property
    def split_warning(self) -> str:
        """The warning that software lies between the design's own ports, or "" if none does."""
        if not self.split_by:
            return ""
        return (
            f"Software splits the hardware: {listing(self.split_by, 4)}. "
            "The host must compute that between an output port and an input port."
        )

    @property
    def sources(self) -> list[str]:
        """The names of the Verilog files, with the top module's last."""
        return [name for name in self.files if name.endswith((".sv", ".v"))]

    @property
    def memories(self) -> dict[str, Memory]:
        """The memories by file name. The Verilog names them without a folder."""
        return {
            memory_stem(self.top, block) + ending: memory
            for block in self.netlist.blocks
            for ending, memory in block.module.memories.items()
        }


def generate_design(
    analysis: Analysis, top: str = DEFAULT_TOP, progress: Progress | None = None
) -> RtlSources:
    """The sources of the main graph's layers. Raises NotBuildable, or UsageError for `top`."""
    progress = progress or Progress()
    return with_memories(outline_design(analysis, top, progress), progress)


def outline_design(analysis: Analysis, top: str, progress: Progress) -> RtlSources:
    """The sources without the memory files, which take most of the time."""
    require_module_name(top)
    netlist = build_netlist(analysis, progress)
    files = source_files(block.module for block in netlist.blocks)
    if f"{top}.v" in files or any(top in declared_modules(text) for text in files.values()):
        raise UsageError(f"A plug-in's Verilog is already called {top}. Choose another name.")
    files[f"{top}.v"] = top_module(netlist, top)
    files[FILE_LIST] = "".join(f"{name}\n" for name in files)
    return RtlSources(top, files, *stream_ports(netlist), netlist, splitting_nodes(analysis))


def with_memories(outline: RtlSources, progress: Progress) -> RtlSources:
    files, memories = dict(outline.files), outline.memories
    for done, (name, memory) in enumerate(memories.items()):
        progress.report("Generating memory files", done / len(memories))
        files[name] = memory()
    return replace(outline, files=files)


def write_design(design: RtlSources, folder: Path) -> None:
    """Replaces the last export of that top module. Designs with other names stay."""
    files = {name: text.encode() for name, text in design.files.items()}
    write_files(folder, f"export-verilog {design.top}", files)
