"""The block design around the shell, and the script that builds it into a bitfile."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from stitchboard.model.parts import board_files_name
from stitchboard.passes.deployment.bus import Bus
from stitchboard.passes.deployment.request import (
    LENGTH_BITS,
    PLANNED,
    SCRIPT,
    Processor,
    clock_mhz,
)
from stitchboard.passes.deployment.shell import REPLIES, REQUESTS, SHELL, TOP, layer_ports
from stitchboard.passes.stitching.messages import Milestone
from stitchboard.passes.stitching.plan import (
    CLOCK,
    RESET,
    BlockDesign,
    IpCell,
    ModuleCell,
    Net,
    Unit,
)
from stitchboard.passes.stitching.request import SOURCES, StitchRequest
from stitchboard.passes.stitching.script import (
    Script,
    assembled,
    fixed_part,
    project_parts,
    quoted,
)

# The driver knows the DMA by its name.
_PS, _DMA, _RESETS = "zynq_ps", "axi_dma_0", "proc_sys_reset_0"
_CONTROL, _MEMORY, _SHELL = "axi_interconnect_0", "smartconnect_0", "accelerator_0"
CELLS = (_PS, _DMA, _RESETS, _CONTROL, _MEMORY, _SHELL)
# A soft reset of the DMA drives this too, so the driver can clear both after a time-out.
_DESIGN_RESET = f"{_DMA}/mm2s_prmry_reset_out_n"
_BURST_WORDS = 64


def plan_system(
    layers: BlockDesign, processor: Processor, bus: Bus, rtl: Sequence[str], is_builtin: bool
) -> BlockDesign:
    """The plan of the whole device, from the stitcher's plan of the layers and the files in rtl/.

    Built-in layers are inside the shell's module. FINN's stay cells, and are wired to the shell.
    """
    clock = f"{_PS}/{processor.clock}"
    sources = [Path(SOURCES, name) for name in rtl]
    shell = Unit(None, _SHELL, sources, [ModuleCell(_SHELL, TOP if is_builtin else SHELL)])
    shell.nets += [
        Net(clock, f"{_SHELL}/{CLOCK}", False),
        Net(_DESIGN_RESET, f"{_SHELL}/{RESET}", False),
        Net(f"{_DMA}/M_AXIS_MM2S", f"{_SHELL}/{REQUESTS}", True),
        Net(f"{_SHELL}/{REPLIES}", f"{_DMA}/S_AXIS_S2MM", True),
    ]
    units = [*_platform(layers.request, processor), shell]
    if not is_builtin:
        drivers = {CLOCK: clock, RESET: _DESIGN_RESET}
        for unit in layers.units:
            nets = [Net(port.name, port.pin, False) for port in unit.ports if port.name in drivers]
            nets = [n._replace(source=drivers.get(n.source, n.source)) for n in nets + unit.nets]
            units.append(replace(unit, ports=[], nets=nets))
        own = (port for side in layer_ports(bus) for port in side)
        pairs = zip(own, layers.streams, strict=True)
        shell.nets += (Net(f"{_SHELL}/{one.name}", other.pin, True) for one, (_, other) in pairs)
    return replace(layers, units=tuple(units), streams=())


def _platform(request: StitchRequest, processor: Processor) -> Iterator[Unit]:
    clock, bits = f"{_PS}/{processor.clock}", processor.bus_bits
    released, bus_released = (f"{_RESETS}/{n}_aresetn" for n in ("peripheral", "interconnect"))

    def unit(cell: IpCell, signals: dict[str, str], buses: dict[str, str]) -> Unit:
        """A cell, with the pin that drives each of its inputs."""
        nets = [Net(source, f"{cell.path}/{pin}", False) for pin, source in signals.items()]
        nets += (Net(source, f"{cell.path}/{pin}", True) for pin, source in buses.items())
        return Unit(None, cell.path, cells=[cell], nets=nets)

    config = {**processor.config, processor.frequency: f"{clock_mhz(request):g}"}
    yield unit(
        IpCell(_PS, processor.vlnv, config, fixed_part(processor.setup)),
        dict.fromkeys(processor.port_clocks, clock),
        {processor.memory: f"{_MEMORY}/M00_AXI"},
    )
    yield unit(
        IpCell(_RESETS, "xilinx.com:ip:proc_sys_reset:5.0"),
        {"slowest_sync_clk": clock, "ext_reset_in": f"{_PS}/{processor.reset}"},
        {},
    )
    yield unit(
        IpCell(_CONTROL, "xilinx.com:ip:axi_interconnect:2.1", {"NUM_SI": 1, "NUM_MI": 1}),
        dict.fromkeys(("ACLK", "S00_ACLK", "M00_ACLK"), clock)
        | {"ARESETN": bus_released, "S00_ARESETN": released, "M00_ARESETN": released},
        {"S00_AXI": f"{_PS}/{processor.control}"},
    )
    yield unit(
        IpCell(_MEMORY, "xilinx.com:ip:smartconnect:1.0", {"NUM_SI": 2}),
        {"aclk": clock, "aresetn": bus_released},
        {"S00_AXI": f"{_DMA}/M_AXI_MM2S", "S01_AXI": f"{_DMA}/M_AXI_S2MM"},
    )
    widths = ("m_axi_mm2s_data", "m_axis_mm2s_tdata", "m_axi_s2mm_data", "s_axis_s2mm_tdata")
    config = {
        "c_include_sg": 0,
        "c_sg_include_stscntrl_strm": 0,
        "c_sg_length_width": LENGTH_BITS,
        "c_addr_width": processor.address_bits,
        **{f"c_{name}_width": bits for name in widths},
        **{f"c_{channel}_burst_size": _BURST_WORDS for channel in ("mm2s", "s2mm")},
    }
    yield unit(
        IpCell(_DMA, "xilinx.com:ip:axi_dma:7.1", config),
        dict.fromkeys(("s_axi_lite_aclk", "m_axi_mm2s_aclk", "m_axi_s2mm_aclk"), clock)
        | {"axi_resetn": released},
        {"S_AXI_LITE": f"{_CONTROL}/M00_AXI"},
    )


def render_system(plan: BlockDesign, has_finn_files: bool) -> Script:
    setup = [f"set board_name {quoted(board_files_name(plan.request.part))}", fixed_part("board")]
    setup += [fixed_part("finn_files")] * has_finn_files
    usage, timing = PLANNED.reports
    names = {
        "bitfile": PLANNED.bitfile,
        "handoff": PLANNED.handoff,
        "usage": usage,
        "timing": timing,
    }
    return assembled(
        [
            *project_parts(plan, SCRIPT, PLANNED.project, PLANNED.files, setup),
            Milestone("Validating the design"),
            "assign_bd_address",
            fixed_part("wrapper"),
            Milestone("Synthesising"),
            fixed_part("runs"),
            fixed_part("global_synthesis"),
            Milestone("Placing and routing"),
            "finish_run Implementation impl_1 -to_step write_bitstream",
            Milestone("Checking the timing"),
            *(f"set {key} $folder/{name}" for key, name in names.items()),
            fixed_part("bitfile"),
            Milestone("Finished"),
        ]
    )
