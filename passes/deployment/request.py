"""What the user asks to have deployed, the processors that suit, and the folder's files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.parts import Part, shipped_parts
from stitchboard.model.support.wording import listing
from stitchboard.passes.stitching.request import StitchRequest

DESIGN, SCRIPT, LOG = "system", "build.tcl", "deploy.log"
RESULT = "deploy"  # its name in the folder's record
DRIVER = "driver"
LENGTH_BITS = 26  # of the DMA's length registers, which can have no more
MOST_TRANSFER_BYTES = 2**LENGTH_BITS - 1
_SLOWEST_MHZ = 1


class Products(NamedTuple):
    """The names of what Vivado makes. They hold a digest of the hardware, so that a build never
    meets another design's files, and a driver never loads another design's bitfile."""

    digest: str

    @property
    def project(self) -> str:
        return f"vivado_{self.digest}"

    @property
    def bitfile(self) -> str:
        return f"{DRIVER}/accelerator_{self.digest}.bit"

    @property
    def handoff(self) -> str:
        return f"{DRIVER}/accelerator_{self.digest}.hwh"

    @property
    def reports(self) -> tuple[str, str]:
        return f"utilisation_{self.digest}.rpt", f"timing_{self.digest}.rpt"

    @property
    def files(self) -> tuple[str, ...]:
        return f"{self.project}.xpr", self.bitfile, self.handoff, *self.reports


PRODUCT_STEMS = ("vivado_", f"{DRIVER}/accelerator_", "utilisation_", "timing_")
PLANNED = Products("@DIGEST@")  # in the script, until the memories have been computed


@dataclass(frozen=True)
class DeployRequest(StitchRequest):
    ip_name: str = DESIGN
    proves: bool = True


class Processor(NamedTuple):
    """A family's processing system, in the names of Vivado's IP for it."""

    family: str
    prefixes: tuple[str, ...]  # of its parts' names
    vlnv: str
    setup: str  # the fixed part of the script that applies a board's preset
    config: Mapping[str, object]
    frequency: str  # the property
    fastest_mhz: int
    bus_bits: int
    address_bits: int
    clock: str
    reset: str
    control: str
    memory: str
    port_clocks: tuple[str, str]


_PROCESSORS = (
    Processor(
        "Zynq-7000",
        ("xc7z", "xa7z", "xq7z"),
        "xilinx.com:ip:processing_system7:5.5",
        "zynq_7000",
        {
            "PCW_USE_M_AXI_GP0": 1,
            "PCW_USE_S_AXI_HP0": 1,
            "PCW_S_AXI_HP0_DATA_WIDTH": 64,
            "PCW_EN_CLK0_PORT": 1,
            "PCW_EN_RST0_PORT": 1,
        },
        "PCW_FPGA0_PERIPHERAL_FREQMHZ",
        fastest_mhz=250,
        bus_bits=64,
        address_bits=32,
        clock="FCLK_CLK0",
        reset="FCLK_RESET0_N",
        control="M_AXI_GP0",
        memory="S_AXI_HP0",
        port_clocks=("M_AXI_GP0_ACLK", "S_AXI_HP0_ACLK"),
    ),
    Processor(
        "Zynq UltraScale+",
        ("xczu", "xazu", "xqzu", "xck24", "xck26"),
        "xilinx.com:ip:zynq_ultra_ps_e",  # its version changes with Vivado's
        "zynq_ultrascale",
        {
            # Each preset, and the lack of one, has other ports switched on.
            "PSU__USE__M_AXI_GP0": 1,
            "PSU__USE__M_AXI_GP1": 0,
            "PSU__USE__M_AXI_GP2": 0,
            "PSU__USE__S_AXI_GP0": 0,
            "PSU__USE__S_AXI_GP1": 0,
            "PSU__USE__S_AXI_GP2": 1,
            "PSU__SAXIGP2__DATA_WIDTH": 128,
            "PSU__FPGA_PL0_ENABLE": 1,
        },
        "PSU__CRL_APB__PL0_REF_CTRL__FREQMHZ",
        fastest_mhz=334,
        bus_bits=128,
        address_bits=64,
        clock="pl_clk0",
        reset="pl_resetn0",
        control="M_AXI_HPM0_FPD",
        memory="S_AXI_HP0_FPD",
        port_clocks=("maxihpm0_fpd_aclk", "saxihp0_fpd_aclk"),
    ),
)


def processor_of(part: Part) -> Processor | None:
    return next((p for p in _PROCESSORS if part.name.lower().startswith(p.prefixes)), None)


def clock_mhz(request: StitchRequest) -> float:
    return round(1000 / request.clock_ns, 3)


def check_target(request: StitchRequest) -> Iterator[Diagnostic]:
    processor = processor_of(request.part)
    if processor is None:
        boards = listing((part.board for part in shipped_parts() if processor_of(part)), 12)
        yield error(
            "deploy.part",
            f"{request.part.title} is no Zynq-7000 or Zynq UltraScale+, so it has no processor to "
            f"run the driver. Choose {boards}, or such a part of your own. Stitch serves any part.",
        )
    elif not 1000 / processor.fastest_mhz <= request.clock_ns <= 1000 / _SLOWEST_MHZ:
        yield error(
            "deploy.clock",
            f"On a {processor.family}, the clock period must be from "
            f"{1000 / processor.fastest_mhz:.2g} to {1000 / _SLOWEST_MHZ:,.0f} ns, "
            f"not {request.clock_ns:g}.",
        )
