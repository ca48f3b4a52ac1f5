"""The shell's Verilog: `accelerator_shell` joins a DMA's two streams to the design's own, and
`accelerator` is that around the built-in layers. Both are plain Verilog, as Vivado needs."""

from collections.abc import Iterator, Mapping, Sequence
from math import gcd

from stitchboard.passes.analysis.streams import SHALLOW
from stitchboard.passes.builtin.contract import Module
from stitchboard.passes.deployment.bus import Bus, BusPort
from stitchboard.passes.hardware.streams import padded
from stitchboard.passes.rtl.modules import library_text, source_files
from stitchboard.passes.rtl.names import identifier
from stitchboard.passes.rtl.sources import FILE_LIST, RtlSources, StreamPort, port_list

TOP, SHELL, LAYERS = "accelerator", "accelerator_shell", "accelerator_layers"
REQUESTS, REPLIES = "s_axis", "m_axis"
_OWN_FILES = ("sb_framer.sv", "sb_gearbox.sv")
_PLAIN, _FRAMED = ("tdata", "tvalid", "tready"), ("tdata", "tkeep", "tlast", "tvalid", "tready")
_BLOCK_RAM_DEPTH = 512
_ALWAYS = "1'b1"
_CLOCKING = ".clk(ap_clk), .rst_n(ap_rst_n)"


def layer_ports(bus: Bus) -> tuple[list[StreamPort], list[StreamPort]]:
    """The shell's streams to the design's inputs, and from its outputs."""

    def side(stem: str, ports: Sequence[BusPort]) -> list[StreamPort]:
        return [
            StreamPort(f"{stem}_{place}", port.tensor, padded(port.stream.width), place)
            for place, port in enumerate(ports)
        ]

    return side("to_layers", bus.inputs), side("from_layers", bus.outputs)


def shell_files(bus: Bus, layers: RtlSources | None) -> dict[str, str]:
    """The files of rtl/ by name. Without built-in layers there is no `accelerator`."""
    files = source_files(Module(name, {}) for name in ("sb_fifo", "sb_period"))
    files |= {name: library_text(f"shell/{name}") for name in _OWN_FILES}
    files |= layers.files if layers else {}
    files[f"{SHELL}.v"] = _shell_module(bus)
    if layers:
        files[f"{TOP}.v"] = _top_module(bus, layers)
    files[FILE_LIST] = "".join(f"{name}\n" for name in files if name.endswith((".sv", ".v")))
    return files


def module_head(
    name: str, bus: Bus, taken: Sequence[StreamPort] = (), given: Sequence[StreamPort] = ()
) -> str:
    """The start of a module that has the DMA's two streams, and these further ones."""
    inputs, outputs = ([StreamPort(side, "", bus.bits, 0)] for side in (REQUESTS, REPLIES))
    ports = port_list([*inputs, *taken], [*outputs, *given], (REQUESTS, REPLIES))
    return "\n".join([f"module {name} (", ",\n".join(ports), ");"])


def _joined(pin: str, wire: str, signals: Sequence[str]) -> str:
    return ", ".join(f".{pin}_{signal}({wire}_{signal})" for signal in signals)


def _instance(module: str, name: str, pins: Sequence[str], values: Mapping[str, int]) -> str:
    settings = ", ".join(f".{key}({value})" for key, value in values.items())
    head = f"{module} #({settings})" if settings else module
    return f"  {head} {name} (\n      " + ",\n      ".join(pins) + "\n  );"


def _top_module(bus: Bus, layers: RtlSources) -> str:
    inner = [port for side in layer_ports(bus) for port in side]
    lines = [
        f"// Made by Stitchboard. {SHELL}.v says how a frame lies on these streams.",
        module_head(TOP, bus),
    ]
    for name, _, width, _ in inner:
        lines += [f"  wire [{width - 1}:0] {name}_tdata;", f"  wire {name}_tvalid, {name}_tready;"]
    clocking = ".ap_clk(ap_clk), .ap_rst_n(ap_rst_n)"
    outer = [_joined(side, side, _FRAMED) for side in (REQUESTS, REPLIES)]
    own = [_joined(port.name, port.name, _PLAIN) for port in inner]
    pairs = zip((*layers.inputs, *layers.outputs), inner, strict=True)
    theirs = [_joined(pin.name, wire.name, _PLAIN) for pin, wire in pairs]
    lines += ["", _instance(SHELL, "shell", [clocking, *outer, *own], {})]
    lines += ["", _instance(layers.top, "layers", [clocking, *theirs], {}), "endmodule"]
    return "\n".join(lines) + "\n"


def _shell_module(bus: Bus) -> str:
    given, taken = layer_ports(bus)
    sides = {"request": (bus.inputs, given), "reply": (bus.outputs, taken)}
    lines = [
        "// Made by Stitchboard. A frame is these parts in turn. The values of a part follow each",
        "// other with no gap, from the lowest bit, and zeros fill its last word.",
        *(
            f"//   {side}: {identifier(port.tensor)}, {port.beats * port.stream.per_beat} x "
            f"{port.stream.datatype} in {port.words} x {bus.bits} bits"
            for side, (ports, _) in sides.items()
            for port in ports
        ),
        module_head(SHELL, bus, taken, given),
    ]
    values, pins = {"WIDTH": bus.bits}, [_joined(s, s, _FRAMED) for s in (REQUESTS, REPLIES)]
    for side, words in (("request", bus.request_words), ("reply", bus.reply_words)):
        bits = _place_bits(words)
        lines += [*_wires(side, bus.bits), f"  wire [{bits - 1}:0] {side}_place;"]
        values |= {f"{side.upper()}_WORDS": words, f"{side.upper()}_BITS": bits}
        pins.append(_joined(side, side, ("data", "valid", "ready", "place")))
    lines += ["", _instance("sb_framer", "framer", [_CLOCKING, *pins], values)]
    for side, (ports, outer) in sides.items():
        for number, port in enumerate(ports):
            lines += ["", *_lane(f"{side}{number}", side, port, outer[number], bus, len(ports))]
        lines += ["", *_turns(side, ports)]
    return "\n".join([*lines, "endmodule", ""])


def _place_bits(words: int) -> int:
    return max((words - 1).bit_length(), 1)


def _wires(name: str, width: int) -> list[str]:
    return [f"  wire [{width - 1}:0] {name}_data;", f"  wire {name}_valid, {name}_ready;"]


def _queue_depth(port: BusPort, bus: Bus, rivals: int) -> int:
    """The words that wait beside the bus.

    Ports take turns on the bus, while the design may need them all at once. With a whole frame in
    each queue it cannot deadlock, and with the next one too it need not pause. Small frames get
    room for all that are on their way, since one port may be far ahead of another.
    """
    if rivals == 1:
        return SHALLOW
    on_their_way = 2 + bus.latency_cycles // bus.cycles
    return max(2 * port.words, min(on_their_way * port.words + 64, _BLOCK_RAM_DEPTH))


def _lane(
    name: str, side: str, port: BusPort, outer: StreamPort, bus: Bus, rivals: int
) -> Iterator[str]:
    """One port's way between the bus and the design: words, then beats."""
    width, spare = port.stream.width, port.words * bus.bits - port.bits
    # A stream that is wider than the bus may come or go in bursts that the bus cannot follow.
    bursts = min(max(port.beats, SHALLOW), _BLOCK_RAM_DEPTH) if width > bus.bits else SHALLOW
    ends = [f"{name}_{part}" for part in ("bus", "words", "beats", "port")]
    for end, bits in zip(ends, (bus.bits, bus.bits, width, width), strict=True):
        yield from _wires(end, bits)
    is_request = side == "request"
    gears = (
        (bus.bits, width, port.words, bus.bits - spare)
        if is_request
        else (width, bus.bits, port.beats, width + spare)
    )
    gearing = dict(zip(("IN_WIDTH", "OUT_WIDTH", "COUNT", "LAST_BITS"), gears, strict=True))
    blocks = (
        ("sb_fifo", "queue", {"WIDTH": bus.bits, "DEPTH": _queue_depth(port, bus, rivals)}),
        ("sb_gearbox", "gearbox", gearing | {"GRAIN": gcd(width, bus.bits)}),
        ("sb_fifo", "buffer", {"WIDTH": width, "DEPTH": bursts}),
    )
    for place, (module, role, values) in enumerate(blocks):
        wires = ends[place : place + 2][:: 1 if is_request else -1]
        pins = (
            _joined(pin, wire, ("data", "valid", "ready"))
            for pin, wire in zip(("in", "out"), wires, strict=True)
        )
        yield _instance(module, f"{name}_{role}", [_CLOCKING, *pins], values)
    own, theirs, padding = ends[-1], outer.name, outer.width - width
    if is_request:
        data = f"{{{padding}'b0, {own}_data}}" if padding else f"{own}_data"
        yield f"  assign {theirs}_tdata = {data};"
        yield f"  assign {theirs}_tvalid = {own}_valid;"
        yield f"  assign {own}_ready = {theirs}_tready;"
    else:
        yield f"  assign {own}_data = {theirs}_tdata[{width - 1}:0];"
        yield f"  assign {own}_valid = {theirs}_tvalid;"
        yield f"  assign {theirs}_tready = {own}_ready;"
        if padding:
            yield f"  wire unused_{name}_padding = |{theirs}_tdata[{outer.width - 1}:{width}];"


def _turns(side: str, ports: Sequence[BusPort]) -> Iterator[str]:
    """Gives the bus to the port whose part of the frame is passing."""
    total, start = sum(port.words for port in ports), 0
    bits, lanes = _place_bits(total), [f"{side}{number}" for number in range(len(ports))]
    for lane, port in zip(lanes, ports, strict=True):
        end = start + port.words
        limits = [f"{side}_place >= {bits}'d{start}"] * (start > 0)
        limits += [f"{side}_place < {bits}'d{end}"] * (end < total)
        yield f"  wire {lane}_turn = {' && '.join(limits) or _ALWAYS};"
        start = end
    if len(ports) == 1:
        yield f"  wire unused_{side}_place = |{side}_place;"
    handshake, others = ("valid", ["ready"]) if side == "request" else ("ready", ["valid", "data"])
    for lane in lanes:
        yield f"  assign {lane}_bus_{handshake} = {side}_{handshake} && {lane}_turn;"
        if side == "request":
            yield f"  assign {lane}_bus_data = {side}_data;"
    for signal in others:
        choices = "".join(f"{lane}_turn ? {lane}_bus_{signal} : " for lane in lanes[:-1])
        yield f"  assign {side}_{signal} = {choices}{lanes[-1]}_bus_{signal};"
