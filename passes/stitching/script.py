"""Renders a plan as Tcl 8.5. The script is ASCII, so no locale can misread it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from stitchboard.passes.stitching.messages import EMPTY_MEMORY_IDS, MARK, Milestone
from stitchboard.passes.stitching.plan import (
    FOLDER,
    LIBRARY,
    VENDOR,
    BlockDesign,
    Cell,
    ExternalPort,
    IpCell,
    ModuleCell,
    Net,
    PinKind,
    Unit,
)
from stitchboard.passes.stitching.request import PROJECT, REPOSITORY_LIST, SCRIPT, made_by_vivado

_IP_FOLDERS = ("ip/src", "ip/sim", "ip/hdl", "ip/bd", "ip/xgui")
_INTERFACE_PINS = {
    PinKind.STREAM_IN: "-mode Slave -vlnv xilinx.com:interface:axis_rtl:1.0",
    PinKind.STREAM_OUT: "-mode Master -vlnv xilinx.com:interface:axis_rtl:1.0",
    PinKind.CONTROL: "-mode Slave -vlnv xilinx.com:interface:aximm_rtl:1.0",
}


@dataclass(frozen=True)
class Script:
    text: str
    milestones: tuple[Milestone, ...]


def quoted(value: object) -> str:
    """One Tcl word that stands for exactly this text."""
    text = value.as_posix() if isinstance(value, Path) else str(value)
    if re.fullmatch(r"[\w/:.+=,@ -]*", text, re.ASCII):
        return f"{{{text}}}"
    escaped = re.sub(r'[\\"$\[\]{}]', r"\\\g<0>", text)
    return '"' + re.sub(r"[^ -~]", lambda letter: f"\\u{ord(letter[0]):04x}", escaped) + '"'


def _file(path: Path) -> str:
    return quoted(path) if path.is_absolute() else f"[file join $folder {quoted(path)}]"


def _value(value: object) -> str:
    if isinstance(value, str) and value.startswith(FOLDER):
        return f"[format %s%s $folder {quoted(value.removeprefix(FOLDER))}]"
    return quoted(value)


def _list(values: Iterable[Path]) -> str:
    """Paths as a Tcl list. Vivado splits arguments that name files, so even one needs a list."""
    words = list(map(_file, values))
    gap = " \\\n  " if len(words) > 1 else " "
    return f"[list{''.join(gap + word for word in words)}]"


def fixed_part(name: str) -> str:
    return (files("stitchboard.resources") / "tcl" / f"{name}.tcl").read_text("ascii").rstrip()


def render(plan: BlockDesign) -> Script:
    return assembled(list(_parts(plan)))


def assembled(parts: Sequence[str | Milestone]) -> Script:
    milestones = tuple(part for part in parts if isinstance(part, Milestone))
    lines, reached = [], 0
    for part in parts:
        if isinstance(part, Milestone):
            reached += 1
            words = quoted(f"{MARK}{reached}/{len(milestones)} {part.title}")
            part = f"\nputs {words}; flush stdout"
        lines.append(part)
    return Script("\n".join(lines) + "\n", milestones)


def project_parts(
    plan: BlockDesign, script: str, project: str, products: Sequence[str], setup: Iterable[str] = ()
) -> Iterator[str | Milestone]:
    """The start of a script, up to a wired block design. `setup` runs in the new project."""
    request = plan.request
    yield f"# Written by Stitchboard. To run it: vivado -mode batch -source {script}"
    yield f"set project {quoted(project)}"
    yield f"set ip_name {quoted(request.ip_name)}"
    yield f"set products {{{' '.join(products)}}}"
    yield fixed_part("start")
    yield Milestone("Creating the project")
    yield f"create_project $project $folder -part {quoted(request.part.name)}"
    yield "set_msg_config -id {[BD 41-1753]} -suppress"
    for message in EMPTY_MEMORY_IDS:
        yield f"set_msg_config -id {{{message}}} -new_severity ERROR"
    yield from setup
    if plan.repositories:
        yield f"set repositories {_list(plan.repositories)}"
        yield "set_property ip_repo_paths $repositories [current_project]"
    yield "update_ip_catalog"
    if plan.memories:
        yield f"set memories {_list(plan.memories)}"
        yield "add_files -norecurse $memories"
    yield "create_bd_design $ip_name"
    yield from _design(plan)


def _parts(plan: BlockDesign) -> Iterator[str | Milestone]:
    request = plan.request
    products = [*made_by_vivado(request), *_IP_FOLDERS]
    yield from project_parts(plan, SCRIPT, PROJECT, products)
    yield Milestone("Validating the design")
    for name, hertz in plan.clocks_hz.items():
        yield f"set_property CONFIG.FREQ_HZ {hertz} {_port(name, False)}"
    yield fixed_part("wrapper")
    if request.vitis:
        yield Milestone("Synthesising")
        yield f"set clock_ns {request.clock_ns!r}"
        yield fixed_part("runs")
        yield fixed_part("synthesis")
    yield Milestone("Packaging the IP")
    yield (
        f"ipx::package_project -root_dir $folder/ip -vendor {VENDOR} -library {LIBRARY} "
        "-taxonomy /UserIP -module $ip_name -import_files"
    )
    yield fixed_part("core")
    if request.vitis:
        yield fixed_part("kernel")
    elif plan.memories:
        yield fixed_part("memories")
    for port in plan.ports:
        if port.kind is PinKind.CONTROL:
            yield f"map_registers $core {quoted(port.name)} {_pin(port.served_by, True)}"
    yield fixed_part("finish")
    if plan.repositories:
        yield f"write_text $folder/{REPOSITORY_LIST} [join $repositories \\n]\\n"
    if plan.reads_memories and not request.vitis:
        yield Milestone("Checking the memories")
        yield fixed_part("elaboration")
    yield Milestone("Finished")


def _design(plan: BlockDesign) -> Iterator[str | Milestone]:
    added = set[Path]()
    for unit in plan.units:
        yield Milestone(f"Adding {unit.name}", unit.node)
        for source in unit.sources:
            if source not in added:
                added.add(source)
                yield f"add_files -norecurse {_list([source])}"
        for cell in unit.cells:
            yield from _create(cell)
        yield from map(_connect, unit.inner_nets)
    for unit in plan.units:
        yield Milestone(f"Connecting {unit.name}", unit.node)
        yield from _wire(unit)
    for node, port in plan.streams:
        yield Milestone(f"Exporting {port.name}", node)
        yield from _export(port)


def _create(cell: Cell) -> Iterator[str]:
    name = quoted(f"/{cell.path}" if "/" in cell.path else cell.path)
    if isinstance(cell, IpCell):
        yield f"create_bd_cell -type ip -vlnv {quoted(cell.vlnv)} {name}"
        if cell.preset:
            yield cell.preset
        if cell.config:
            pairs = "".join(f" \\\n  CONFIG.{key} {_value(v)}" for key, v in cell.config.items())
            yield f"set_property -dict [list{pairs}] [get_bd_cells {quoted('/' + cell.path)}]"
    elif isinstance(cell, ModuleCell):
        yield f"create_bd_cell -type module -reference {quoted(cell.module)} {name}"
    else:
        yield f"create_bd_cell -type hier {name}"
        for pin, kind in cell.pins.items():
            command = f"create_bd_pin -dir I -type {kind}"
            if kind.is_interface:
                command = f"create_bd_intf_pin {_INTERFACE_PINS[kind]}"
            yield f"{command} {quoted(f'/{cell.path}/{pin}')}"


def _pin(path: str, is_interface: bool) -> str:
    return f"[get_bd_{'intf_' * is_interface}pins {quoted('/' + path)}]"


def _port(name: str, is_interface: bool) -> str:
    return f"[get_bd_{'intf_' * is_interface}ports {quoted(name)}]"


def _connect(net: Net) -> str:
    source = (_pin if "/" in net.source else _port)(net.source, net.is_interface)
    target = _pin(net.target, net.is_interface)
    return f"connect_bd_{'intf_' * net.is_interface}net {source} {target}"


def _export(port: ExternalPort) -> Iterator[str]:
    is_interface = port.kind.is_interface
    yield f"make_bd_{'intf_' * is_interface}pins_external {_pin(port.pin, is_interface)}"
    # Vivado adds the lowest free number to the pin's name. Only AXI-Lite ports keep theirs.
    given_name = f"{port.pin.rpartition('/')[2]}_0"
    if port.kind is not PinKind.CONTROL and given_name != port.name:
        yield f"set_property name {quoted(port.name)} {_port(given_name, is_interface)}"


def _wire(unit: Unit) -> Iterator[str]:
    for port in unit.ports:
        yield from _export(port)
        is_control = port.kind is PinKind.CONTROL
        if port.kind is PinKind.MEMORY or (is_control and port.served_by != port.pin):
            yield "assign_bd_address"
        if port.kind is PinKind.MEMORY:
            cell, _, pin = port.pin.rpartition("/")
            segment = f"[get_bd_addr_segs {quoted(f'/{cell}/Data_{pin}/SEG_{port.name}_Reg')}]"
            yield f"set_property offset 0 {segment}"
            yield f"set_property range 4G {segment}"
    yield from map(_connect, unit.nets)
