"""Attributes that hardware layers share, and the names that each layer goes by."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from stitchboard.model.ir.records import Node
from stitchboard.model.ops.attributes import (
    INT,
    INTS,
    STRING,
    TENSOR,
    Attr,
    Role,
    Values,
    choice,
    datatype,
    flag,
    size,
    sizes,
)
from stitchboard.model.ops.definition import Family, OpDefinition
from stitchboard.model.ops.finn.layer import Layer, Style

DOMAIN = "finn.custom_op.fpgadataflow"
IN_DEPTHS, OUT_DEPTHS = "inFIFODepths", "outFIFODepths"
BACKEND = "fpgadataflow"
PARALLEL = "parallel_window"
EMBEDDED, DECOUPLED, EXTERNAL = "internal_embedded", "internal_decoupled", "external"
OLD_MEMORY_MODES = {"const": EMBEDDED, "decoupled": DECOUPLED}


def folding(name: str, help: str, default: int | None = None) -> Attr:
    return Attr(name, INT, help, default, default is None, role=Role.FOLDING, group="Folding")


def later(attr: Attr) -> Attr:
    return replace(attr, later=True)


def ram_style(help: str, default: str, *choices: str) -> Attr:
    choices = choices or ("auto", "block", "distributed", "ultra")
    return choice("ram_style", help, *choices, default=default, group="Memory")


def memory_mode(help: str, *choices: str) -> Attr:
    return choice("mem_mode", help, *choices, default=choices[0], group="Memory")


def read_memory_mode(values: Values) -> str:
    mode: str = values.get("mem_mode", DECOUPLED)
    return OLD_MEMORY_MODES.get(mode, mode)


_derived = partial(Attr, role=Role.DERIVED, group="Build results")
_placement = partial(Attr, group="Placement")
_flow = partial(Attr, group="Build settings")


def _path(name: str, help: str) -> Attr:
    return _derived(name, STRING, help, "")


def fifo_depths(name: str, *default: int) -> Attr:
    side = "before each input" if name == IN_DEPTHS else "after each output"
    return Attr(name, INTS, f"Depth of the FIFO {side}.", default, minimum=0, group="FIFOs")


PE = folding("PE", "Channels processed in each cycle.")
SIMD = folding("SIMD", "Channels moved in each cycle.", 1)
CHANNELS = size("NumChannels", "Number of channels.")
VECTORS = sizes("numInputVectors", "The axes before the channels: [1] or [1, H, W].", None, (1,))
BATCH = size("numInputVectors", "Batch size.", 1)
INPUT_TYPE = datatype("inputDataType", "Datatype of the input stream.")
OUTPUT_TYPE = datatype("outputDataType", "Datatype of the output stream.")
DATA_TYPE = datatype("dataType", "Datatype of the stream.")
ACTIVATION_BIAS = Attr("ActVal", INT, "Added to the number of thresholds reached.", 0)
WRITEABLE = flag(
    "runtime_writeable_weights", "1 lets software rewrite the memory over AXI-Lite.", 0, "Memory"
)
DYNAMIC_MODE = flag("dynamic_mode", "1 lets software change the image size over AXI-Lite.")

PLACEMENT = (
    _placement("slr", INT, "The die region to place it in; -1 leaves it to the tools.", -1),
    _placement("partition_id", INT, "Layers with the same number form one partition.", 0),
    _placement("device_id", INT, "The FPGA to place it on.", 0),
    _placement("mem_port", STRING, "The memory bank that it connects to in Vitis.", ""),
)
RESOURCE_REPORTS = (
    _path("res_estimate", "Resources, as FINN last estimated them."),
    _path("res_synth", "Resources after synthesis."),
)
HLS_REPORT = _path("res_hls", "Resources, as HLS reported them.")
_EXECUTION = _flow(
    "exec_mode", STRING, "How FINN executes the layer.", "", choices=("", "cppsim", "rtlsim")
)
PYTHON_EXECUTION = replace(_EXECUTION, default="python", choices=(*_EXECUTION.choices, "python"))
_INTERFACE = later(_flow("cpp_interface", STRING, "The C++ type of its streams.", "packed"))
_HLS_STYLE = later(_flow("hls_style", STRING, "How its HLS function is controlled.", "ifm_aware"))
FREE_RUNNING = (
    replace(_INTERFACE, default="hls_vector"),
    replace(_HLS_STYLE, default="freerunning"),
)
_EVERY_LAYER = (
    fifo_depths(IN_DEPTHS, 2),
    fifo_depths(OUT_DEPTHS, 2),
    *PLACEMENT,
    _flow("backend", STRING, "Marks a dataflow layer.", BACKEND, required=True, choices=(BACKEND,)),
    _EXECUTION,
    _flow("rtlsim_trace", STRING, "Waveform file for FINN's RTL simulation.", ""),
    _flow("output_hook", STRING, "A block to attach to the output, such as checksum.", ""),
    later(_flow("mlo_max_iter", INT, "Iterations when the layer is in a loop body.", 0)),
    later(_flow("address_offset", INT, "Where its parameters start in memory.", 0)),
    later(_flow("bodies", INT, "Number of parameter sets that it holds.", 0)),
    _INTERFACE,
    _HLS_STYLE,
    _derived("cycles_estimate", INT, "Cycles, as FINN last estimated them.", 0),
    _derived("cycles_rtlsim", INT, "Cycles measured in RTL simulation.", 0),
    *RESOURCE_REPORTS,
    _path("code_gen_dir_ipgen", "Folder of the generated code."),
    _path("ipgen_path", "Folder of the IP project."),
    _path("ip_path", "Folder of the generated IP."),
    _path("ip_vlnv", "Vendor, library, name and version of the generated IP."),
    _path("rtlsim_so", "The compiled RTL simulator."),
    _derived("io_chrc_in", TENSOR, "Measured timing of the inputs, for FIFO sizing.", None),
    _derived("io_chrc_out", TENSOR, "Measured timing of the outputs, for FIFO sizing.", None),
    _derived("io_chrc_period", INT, "Period of the measured timing.", 0),
    _derived("io_chrc_pads_in", INTS, "Padding of the measured input timing.", ()),
    _derived("io_chrc_pads_out", INTS, "Padding of the measured output timing.", ()),
)
_PREFERRED_STYLE = choice(
    "preferred_impl_style",
    "The implementation to choose when the layer is specialised.",
    *("", "hls", "rtl"),
    default="",
    group="Build settings",
)
_HLS = (
    _path("code_gen_dir_cppsim", "Folder of the C++ simulation."),
    _path("executable_path", "The compiled C++ simulation."),
    HLS_REPORT,
)
_RTL = (_path("gen_top_module", "Name of the generated top module."),)

Attrs = tuple[Attr, ...]


@dataclass(frozen=True)
class OldName:
    """A complete layer of FINN v0.9 or older, in the base domain."""

    op_type: str
    changed: Attrs = ()
    without: tuple[str, ...] = ()
    style: Style = Style.HLS
    fixed: Mapping[str, Any] = field(default_factory=dict)  # what the name itself implies


@dataclass(frozen=True)
class LayerFamily:
    """One layer under all its names.

    `hls` and `rtl` add to or replace `attributes`; None means that there is no such form.
    """

    op_type: str
    summary: str
    family: Family
    read: Callable[[Style, Values], Layer]
    attributes: Attrs
    abstract: bool = True
    hls: Attrs | None = ()
    rtl: Attrs | None = None
    old: tuple[OldName, ...] = ()
    applies: Callable[[Node], bool] | None = None
    equivalent: str = ""  # the software op type whose job it does
    domain: str = DOMAIN  # the HLS and RTL forms are in its `.hls` and `.rtl`

    def spelling(self, style: Style, old_dialect: bool = False) -> tuple[str, str]:
        """The op type and the domain of a new node."""
        if style is Style.ABSTRACT:
            return self.op_type, self.domain
        if old_dialect and self.old:
            return self.old[0].op_type, self.domain
        return f"{self.op_type}_{style}", f"{self.domain}.{style}"

    def current(self) -> Iterator[OpDefinition]:
        if self.abstract:
            attributes = _merged(self.attributes, (_PREFERRED_STYLE,))
            yield self._define(
                self.op_type, self.domain, attributes, partial(self.read, Style.ABSTRACT)
            )
        for style, own, built in ((Style.HLS, self.hls, _HLS), (Style.RTL, self.rtl, _RTL)):
            if own is not None:
                attributes = _merged(self.attributes, own, (_PREFERRED_STYLE,), built)
                yield self._define(*self.spelling(style), attributes, partial(self.read, style))

    def older(self) -> Iterator[OpDefinition]:
        for old in self.old:
            built = _HLS + _RTL if old.style is Style.RTL else _HLS
            merged = _merged(self.attributes, old.changed, built)
            kept = tuple(a for a in merged if a.name not in old.without and not a.later)
            yield self._define(old.op_type, self.domain, kept, partial(self._read_old, old))

    def _read_old(self, old: OldName, values: Values) -> Layer:
        return self.read(old.style, {**values, **old.fixed})

    def _define(
        self, op_type: str, domain: str, attributes: Attrs, read: Callable[[Values], Layer]
    ) -> OpDefinition:
        return OpDefinition(
            domain,
            op_type,
            self.summary,
            self.family,
            attributes,
            read,
            self.applies,
            self.equivalent,
        )


def rtl_attributes(*own: Attr) -> Attrs:
    """The attributes of an RTL op that belongs to no family."""
    return _merged(own, (_PREFERRED_STYLE,), _RTL)


def _merged(*groups: Iterable[Attr]) -> Attrs:
    own = {attr.name: attr for group in groups for attr in group}
    return (*own.values(), *(attr for attr in _EVERY_LAYER if attr.name not in own))
