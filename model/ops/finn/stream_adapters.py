"""FIFOs and width converters, which pass a stream on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil, lcm, prod
from typing import ClassVar, Self

from stitchboard.model.ir.datatypes import DataType
from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import shape_text
from stitchboard.model.ops.attributes import INT, STRING, Attr, Values, choice, size, sizes
from stitchboard.model.ops.definition import Family, Inputs
from stitchboard.model.ops.finn import common
from stitchboard.model.ops.finn.common import LayerFamily, OldName
from stitchboard.model.ops.finn.dialects import Dialect
from stitchboard.model.ops.finn.fifo_costs import fifo_resources
from stitchboard.model.ops.finn.layer import HLS_MAX_WIDTH, Device, Layer, Stream, Style
from stitchboard.model.ops.finn.resources import (
    BRAM_BITS,
    Resources,
    bram_blocks,
    efficiency,
    uram_blocks,
)

_LEFT_TO_VIVADO = dict.fromkeys(
    ("LUT", "BRAM_18K"), "FINN counts no memory for a Vivado FIFO with ram_style=auto."
)


def unfolded(folded: tuple[int, ...]) -> tuple[int, ...]:
    return (*folded[:-2], prod(folded[-2:]))


@dataclass(frozen=True)
class Conduit(Layer):
    """A layer that passes one stream on."""

    KEEPS_DATATYPE = True
    RESHAPES_INPUT = True
    FORWARDS_STREAM = True
    shows_folding = True

    stream: Stream

    @property
    def streams_in(self) -> Sequence[Stream]:
        return [self.stream]

    @property
    def streams_out(self) -> Sequence[Stream]:
        return [self.stream]

    def count_cycles(self) -> int | None:
        return 0

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [self.streams_out[0].shaped(inputs[0])]


@dataclass(frozen=True)
class Fifo(Conduit):
    KEEPS_ROWS_APART = True
    FINN_SOURCES: ClassVar = {
        "v0.10": "{top}.v Q_srl.v",
        "dev": "{top}.v Q_srl.v fifo_gauge.sv",
        "finn-plus": "{top}.v lib/fifo/hdl/fifo.sv lib/fifo/hdl/fifo_gauge.sv",
    }
    depth: int
    folded_shape: tuple[int, ...]
    ram_style: str | None  # of Vivado's FIFO; None in FINN's own
    is_monitored: bool = False
    own_ram_style: str = "auto"  # of FINN's own FIFO, which only finn-plus obeys

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        folded = values["folded_shape"] or (1,)
        shape = values.get("normal_shape") or unfolded(folded)
        stream = Stream(shape, values["dataType"], folded[-1], "dataType")
        ram_style = values["ram_style"] if values.get("impl_style") == "vivado" else None
        is_monitored = bool(values["depth_monitor"])
        return cls(
            style, stream, values["depth"], folded, ram_style, is_monitored, values["ram_style"]
        )

    @property
    def obeys_ram_style(self) -> bool:
        """Whether it does, or will once it is specialised."""
        is_vivados = self.ram_style is not None
        return is_vivados or self.dialect is Dialect.PLUS or self.style is Style.ABSTRACT

    @property
    def memory(self) -> str:
        """The `ram_style` that counts. v0.10 also writes one into FIFOs that ignore it."""
        return self.own_ram_style if self.obeys_ram_style else "auto"

    def styles(self, preferred: str, inputs: Inputs, device: Device) -> Sequence[Style]:
        is_virtual = self.dialect is Dialect.PLUS and preferred == Style.HLS
        return (Style.HLS,) if is_virtual else (Style.RTL,)

    @property
    def status_pin(self) -> str | None:
        return "maxcount" if self.is_monitored and self.ram_style is None else None

    def count_resources(self, is_versal: bool) -> Resources:
        if self.dialect is Dialect.PLUS:
            return fifo_resources(self.depth, self.stream.width, self.own_ram_style, is_versal)
        width, address_bits = self.stream.width, (self.depth - 1).bit_length()
        depth = self.depth if self.ram_style is None else 1 << address_bits
        logic = 2 * address_bits
        match self.ram_style:
            case "block":
                bram = bram_blocks(width, depth)
                return Resources(
                    logic, bram, bram_efficiency=efficiency(width * depth, bram, BRAM_BITS)
                )
            case "ultra":
                return Resources(logic, uram=uram_blocks(width, depth))
            case "auto":
                return Resources(logic, undercounts=_LEFT_TO_VIVADO)
        return Resources(logic + ceil(depth / 32) * ceil(width / 2))

    def check_layer(self) -> Iterator[Diagnostic]:
        if prod(self.folded_shape) != prod(self.stream.shape):
            message = (
                f"folded_shape, {shape_text(self.folded_shape)}, and normal_shape, "
                f"{shape_text(self.stream.shape)}, differ in their number of elements."
            )
            yield error("layer.folded-shape", message, attribute="folded_shape")

    def details(self) -> Sequence[str]:
        return [f"depth {self.depth:,}   {self.stream.width:,} bits"]


@dataclass(frozen=True)
class WidthConverter(Conduit):
    KEEPS_ROWS_APART = True
    FINN_SOURCES: ClassVar = {
        "v0.10": "{top}.v dwc.sv dwc_axi.sv",
        "finn-plus": "{top}.v lib/dwc/hdl/dwc_axi.sv lib/dwc/hdl/vpc.sv",
    }
    in_width: int
    out_width: int
    output_shape: tuple[int, ...]

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        datatype, in_width = values["dataType"], values["inWidth"]
        shape = values.get("shape") or values.get("inShape") or (1,)
        stream = Stream(shape, datatype, max(1, in_width // datatype.bits), "dataType")
        return cls(style, stream, in_width, values["outWidth"], values.get("outShape") or shape)

    @property
    def streams_out(self) -> Sequence[Stream]:
        datatype = self.stream.datatype
        return [Stream(self.output_shape, datatype, max(1, self.out_width // datatype.bits))]

    def widened_input(self, datatype: DataType) -> Values:
        streams = {"inWidth": self.stream, "outWidth": self.streams_out[0]}
        return {name: stream.per_beat * datatype.bits for name, stream in streams.items()}

    def count_resources(self, is_versal: bool) -> Resources:
        in_width, out_width = self.in_width, self.out_width
        inner = lcm(in_width, out_width)
        gathering = inner + (inner // in_width).bit_length() - 1 if inner != in_width else 0
        splitting = out_width + (inner // out_width - 1).bit_length() if inner != out_width else 0
        return Resources(gathering + splitting)

    def check_layer(self) -> Iterator[Diagnostic]:
        widths = {"inWidth": self.in_width, "outWidth": self.out_width}
        streams = (self.stream, *self.streams_out)
        for (name, width), stream in zip(widths.items(), streams, strict=True):
            # Before a dense layer whose flatten was removed, a beat may span several pixels.
            if width % stream.datatype.bits or prod(stream.shape) % stream.per_beat:
                message = (
                    f"{name}={width} must be a multiple of the {stream.datatype.bits} bits of "
                    f"{stream.datatype}, and its elements must divide {shape_text(stream.shape)}."
                )
                yield error("layer.width", message, attribute=name)
        if self.dialect is Dialect.PLUS:  # its converters take any two widths
            return
        common_width = lcm(*widths.values())
        if self.style is Style.RTL and common_width not in widths.values():
            message = (
                f"An RTL converter needs one width to divide the other, not {self.in_width} and "
                f"{self.out_width}. Use the HLS converter."
            )
            yield error("layer.width-ratio", message, attribute="outWidth")
        if self.style is Style.HLS and common_width > HLS_MAX_WIDTH >= max(widths.values()):
            message = (
                f"Going from {self.in_width} to {self.out_width} bits takes a stream "
                f"{common_width:,} bits wide, but HLS allows at most {HLS_MAX_WIDTH} bits."
            )
            yield error("fold.too-wide", message, attribute="outWidth")

    def details(self) -> Sequence[str]:
        return [f"{self.in_width:,} to {self.out_width:,} bits"]


FOLDED = sizes("folded_shape", "The shape with its last axis split into beats and elements.")
NORMAL = sizes("normal_shape", "Shape of the tensor.")
_FIFO_STYLE = replace(
    choice(
        "impl_style", "FINN's own FIFO, or Vivado's.", "rtl", "vivado", default="rtl",
        group="Memory",
    ),
    later_choices=("virtual",),
)  # fmt: skip
_VIRTUAL = choice(
    "impl_style", "A FIFO that only counts its fill, for sizing on a board.", "virtual",
    default="virtual", group="Memory",
)  # fmt: skip
_CONVERTER = "Changes how many elements a stream carries in each cycle."
_WIDTHS = (
    size("inWidth", "Bits in each input beat."),
    size("outWidth", "Bits in each output beat."),
    common.DATA_TYPE,
)

DEFINITIONS = (
    LayerFamily(
        "StreamingFIFO",
        "Buffers a stream between two layers.",
        Family.STREAM,
        Fifo.read,
        (
            replace(size("depth", "Beats that it can hold."), group="Memory"),
            replace(
                common.ram_style("The kind of memory, for Vivado's FIFO and finn-plus's.", "auto"),
                later_choices=("srl",),
            ),
            FOLDED,
            NORMAL,
            common.DATA_TYPE,
            Attr("depth_monitor", INT, "1 adds a port that reports the highest fill.", 0),
            Attr("debug_log_path", STRING, "File for the FIFO's simulation log.", "", later=True),
            common.fifo_depths(common.IN_DEPTHS, 0),
            common.fifo_depths(common.OUT_DEPTHS, 0),
        ),
        hls=(_VIRTUAL,),
        rtl=(_FIFO_STYLE, Attr("fifo_id", INT, "Number of a virtual FIFO.", 0, later=True)),
        old=(OldName("StreamingFIFO", (_FIFO_STYLE,), ("normal_shape",), Style.RTL),),
    ),
    LayerFamily(
        "StreamingDataWidthConverter",
        _CONVERTER,
        Family.STREAM,
        WidthConverter.read,
        (*_WIDTHS, sizes("shape", "Shape of the tensor.")),
        rtl=(),
        old=(
            OldName(
                "StreamingDataWidthConverter_Batch",
                (
                    choice(
                        "impl_style",
                        "FINN's converter, or Vivado's.",
                        "hls",
                        "vivado",
                        default="hls",
                    ),
                ),
            ),
        ),
    ),
    LayerFamily(
        "StreamingDataWidthConverter",
        _CONVERTER,
        Family.STREAM,
        WidthConverter.read,
        (
            *_WIDTHS,
            sizes("inShape", "Shape of the input."),
            sizes("outShape", "Shape of the output."),
        ),
        rtl=(),
        applies=lambda node: node.attribute("inShape") is not None,
    ),
)
