"""The base of all hardware layers, with the streams and foldings that they state."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from math import isqrt, prod
from typing import ClassVar, NamedTuple, Protocol, Self

from stitchboard.model.ir.datatypes import BINARY, BIPOLAR, FLOAT32, DataType
from stitchboard.model.ir.diagnostics import Diagnostic, Fix, error, warning
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.ir.facts import Bounds, TensorFacts
from stitchboard.model.ir.tensor_data import Array, TensorData
from stitchboard.model.ir.value_types import Shape, shape_text, shapes_conflict
from stitchboard.model.ops.attributes import Values
from stitchboard.model.ops.definition import Inputs, Op
from stitchboard.model.ops.finn.dialects import Dialect
from stitchboard.model.ops.finn.parameters import LayerEdit, ParameterFile, Staircase
from stitchboard.model.ops.finn.resources import Resources
from stitchboard.model.ops.ranges import fits, padded
from stitchboard.model.support.wording import listing

Constants = Sequence[Array | None]  # for each input of a node; None for a stream
HLS_MAX_WIDTH = 8191
AXI_LITE, AXI_CONTROL = "s_axilite", "s_axi_control"
MEND_FOR_FINN = Fix("Mend for FINN", RunPass("mend-for-finn"))
_LARGEST_FOLDED_SIZE = 1 << 32  # no layer is near this; a damaged file must not stall `divisors`


class Style(StrEnum):
    ABSTRACT = "abstract"
    HLS = "hls"
    RTL = "rtl"


@dataclass(frozen=True)
class Stream:
    shape: tuple[int, ...]
    datatype: DataType
    per_beat: int  # elements that move together
    type_attribute: str = ""
    port: int = 0  # which of the node's inputs this is

    @property
    def width(self) -> int:
        return self.per_beat * self.datatype.bits

    @property
    def beats(self) -> int:
        return prod(self.shape) // self.per_beat

    def shaped(self, values: Array) -> Array:
        """The values as one or more frames of this stream."""
        if values.size % prod(self.shape):
            shapes = shape_text(values.shape), shape_text(self.shape)
            raise ValueError("the input is {}, but the layer takes {}".format(*shapes))
        return values.reshape(-1, *self.shape[1:])


@dataclass(frozen=True)
class Folding:
    """An attribute that must divide one of the layer's sizes."""

    attribute: str
    value: int
    size: int
    size_name: str
    counts_steps: bool = False  # and not lanes, so that a larger value is slower

    @property
    def lanes(self) -> int:
        return self.size // self.value if self.counts_steps else self.value

    @property
    def is_legal(self) -> bool:
        return self.value > 0 and self.size % self.value == 0

    @property
    def divisors(self) -> list[int]:
        limit = isqrt(min(self.size, _LARGEST_FOLDED_SIZE))
        low = [value for value in range(1, limit + 1) if self.size % value == 0]
        return sorted({*low, *(self.size // value for value in low)})


class Device(Protocol):
    """The traits of the FPGA that a layer's style depends on."""

    @property
    def is_versal(self) -> bool: ...

    @property
    def is_7_series(self) -> bool: ...


class WindowStream(NamedTuple):
    """The order in which the elements of each sliding window travel in a stream."""

    taps: int
    channels: int
    lanes: int  # channels in each beat
    is_depthwise: bool  # all taps of some channels come before those of the next
    taps_per_beat: int = 1
    lanes_attribute: str = "PE"
    taps_attribute: str = ""  # what sets `taps_per_beat`, if anything can

    @property
    def is_parallel(self) -> bool:
        return self.taps_per_beat == self.taps


@dataclass(frozen=True)
class Layer(Op):
    """A hardware layer. It must state its streams, cycles and kernel, and any foldings.

    All else has a safe default: no estimate of resources, and no pass changes its datatypes.
    """

    # The files of FINN's RTL layer, by the dialect that first had them, with the top module first.
    # {top} is its gen_top_module. lib/ is finn-rtllib, and the rest are in its code folder.
    FINN_SOURCES: ClassVar[Mapping[str, str]] = {}
    # FINN drops a flatten between layers, so some read any shape with the right element count.
    RESHAPES_INPUT: ClassVar[bool] = False
    KEEPS_DATATYPE: ClassVar[bool] = False  # its outputs are some of its inputs, or padding
    FORWARDS_STREAM: ClassVar[bool] = False  # one stream leaves as it came, in the same order
    SEES_ONLY_BITS: ClassVar[bool] = False  # it knows no datatype, and its ports are whole bytes
    ACCUMULATES: ClassVar[bool] = False  # it sums products in an accDataType
    COPIES_INPUT: ClassVar[bool] = False  # each output is its input
    IS_POINTWISE: ClassVar[bool] = False  # it maps each value by its channel's constants
    ACCEPTS_ANY_DATATYPE: ClassVar[bool] = False  # its results depend on the input's values alone
    STARTS_UNFOLDED: ClassVar[bool] = False  # conversion leaves each of its foldings at 1
    FOLLOWS_INPUT_TYPE: ClassVar[tuple[str, ...]] = ()  # attributes that must repeat that type
    DEFAULT_RESOURCES: ClassVar[Resources | None] = None  # of a layer without a formula

    style: Style
    # The FINN whose formulas and limits apply. It is the model's, and so no attribute gives it.
    dialect: Dialect = field(default=Dialect.V0_10, kw_only=True)

    # What every layer states.

    @property
    @abstractmethod
    def streams_in(self) -> Sequence[Stream]: ...

    @property
    @abstractmethod
    def streams_out(self) -> Sequence[Stream]: ...

    @abstractmethod
    def count_cycles(self) -> int | None:
        """FINN's estimate for one frame, given a legal folding. None if it has no formula."""

    @abstractmethod
    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        """The kernel. Streams arrive in their own shape, with the batch on the first axis."""

    @property
    def foldings(self) -> Sequence[Folding]:
        return ()

    def check_layer(self) -> Iterable[Diagnostic]:
        """The layer's own rules on its attributes."""
        return ()

    def check_operands(self, inputs: Inputs) -> Iterable[Diagnostic]:
        """The layer's own rules on its tensors."""
        return ()

    # Costs and folding.

    def count_resources(self, is_versal: bool) -> Resources | None:
        """The estimate for a legal folding, or None if there is none."""
        return self.DEFAULT_RESOURCES

    @property
    def alternatives(self) -> Sequence[Values]:
        """The settings that FINN's report of alternative resources compares."""
        return ()

    def styles(self, preferred: str, inputs: Inputs, device: Device) -> Sequence[Style]:
        """The styles that it may be specialised to, the best first."""
        return (Style.HLS, Style.RTL) if preferred == Style.HLS else (Style.RTL, Style.HLS)

    def folding_values(self, max_weight_bits: int, may_be_parallel: bool) -> dict[str, list[int]]:
        """The values that automatic folding tries for each attribute, the least parallel first."""
        return {f.attribute: sorted(f.divisors, reverse=f.counts_steps) for f in self.foldings}

    def coupled_values(self, changes: Values) -> Values:
        """Its own attributes that must change along with `changes`."""
        return {}

    @property
    def shows_folding(self) -> bool:
        """Whether it differs from what conversion leaves. Files do not say if they were folded."""
        return self.STARTS_UNFOLDED and any(folding.value > 1 for folding in self.foldings)

    # Streams.

    @property
    def window_out(self) -> WindowStream | None:
        """The sliding windows that it sends."""
        return None

    @property
    def window_in(self) -> WindowStream | None:
        """The sliding windows that it expects, if a window generator feeds it."""
        return None

    @property
    def input_burst(self) -> int:
        """The beats that it reads at full speed before it pauses; 0 if it reads evenly."""
        return 0

    @property
    def weight_stream_width(self) -> int:
        return 0

    @property
    def has_external_weights(self) -> bool:
        """Whether its second input arrives on a stream from outside the design."""
        return False

    # Values and their bit widths.

    def output_bounds(self, inputs: Inputs) -> Bounds | None:
        return padded(bounds) if self.KEEPS_DATATYPE and (bounds := inputs[0].bounds) else None

    @property
    def threshold_port(self) -> int | None:
        names = self.input_names
        return names.index("thresholds") if "thresholds" in names else None

    @property
    def staircase(self) -> Staircase | None:
        return None

    def thresholded_bounds(self, weights: TensorData | None) -> Bounds | None:
        """The range of the values that its thresholds are compared with."""
        return None

    @property
    def sum_type(self) -> DataType | None:
        """The accDataType of a layer that accumulates."""
        return None

    def minimised(self, inputs: Inputs, multiple: int, is_specialised: bool) -> LayerEdit:
        """The narrowest datatypes for its constants, and for outputs of a `multiple` of bits."""
        return LayerEdit()

    # What FINN's layer gets wrong or refuses, and how mend-for-finn changes that.

    @property
    def misreads_bipolar(self) -> bool:
        """Whether FINN's layer takes the bit that stands for -1 or +1 as a number."""
        return False

    @property
    def refused_types(self) -> tuple[DataType, ...]:
        """The one-bit input datatypes for which FINN generates no code."""
        return ()

    @property
    def carries_values(self) -> bool:
        """Whether its outputs are some of its inputs, in whatever datatype those have."""
        return self.KEEPS_DATATYPE and not self.SEES_ONLY_BITS

    @property
    def depends_on_input_bits(self) -> bool:
        """Whether a wider input would change its results, so that it cannot be mended."""
        return False

    def accepts_two_bits(self, port: int) -> bool:
        """Whether its results stay the same when this one-bit input gets two bits."""
        return self.ACCEPTS_ANY_DATATYPE

    def widened_input(self, datatype: DataType) -> Values:
        """The other attributes that change when its one-bit input gets this datatype."""
        return {}

    def widened_output(self, inputs: Inputs) -> LayerEdit | None:
        """The edit that gives its one-bit output two bits; None if it cannot."""
        return None

    def mended(self, inputs: Inputs, may_scale: bool) -> LayerEdit | None:
        """The edit of its constants that FINN needs. Without `may_scale`, no weight changes."""
        return None

    # FINN's generated IP, for stitching.

    @property
    def has_streamer(self) -> bool:
        """Whether a block beside the layer holds its constants."""
        return False

    @property
    def streamer_depth(self) -> int:
        return 0

    @property
    def needs_filled_ultra_ram(self) -> bool:
        """Whether it counts on UltraRAM that starts filled, as only a Versal's does."""
        return False

    @property
    def needs_versal_dsps(self) -> bool:
        return False

    @property
    def chains_dsps(self) -> bool:
        """Whether FINN's layer cascades DSP slices, which limits its clock."""
        return False

    @property
    def control_pin(self) -> str | None:
        """The name of its AXI-Lite interface."""
        return None

    @property
    def status_pin(self) -> str | None:
        """The name of an output wire that belongs to no interface."""
        return None

    @property
    def axi_master_width(self) -> int | None:
        return None

    def right_direction(self, is_first: bool, is_last: bool) -> tuple[str, str] | None:
        """The attribute and value that turn it round, if it faces the wrong way for its place."""
        return None

    def parameter_files(self, constants: Constants) -> Iterable[ParameterFile]:
        """The constants in FINN's generated code, by which stale IP is noticed."""
        return ()

    # What follows from all that.

    def in_dialect(self, dialect: Dialect) -> Self:
        return self if dialect is self.dialect else replace(self, dialect=dialect)

    @property
    def is_folded_legally(self) -> bool:
        return all(folding.is_legal for folding in self.foldings)

    @property
    def cycles(self) -> int | None:
        return self.count_cycles() if self.is_folded_legally else None

    @property
    def least_cycles(self) -> int:
        """The cycles, or the beats of its streams where FINN counts none for a layer that folds."""
        if (cycles := self.cycles) or not (self.foldings and self.is_folded_legally):
            return cycles or 0
        return max(stream.beats for stream in (*self.streams_in, *self.streams_out))

    def resources(self, is_versal: bool) -> Resources | None:
        return self.count_resources(is_versal) if self.is_folded_legally else None

    @property
    def needs_wider_input(self) -> bool:
        """Whether FINN's layer would work on two bits, and does not on the one that it gets."""
        types = {stream.datatype for stream in self.streams_in}
        return (self.misreads_bipolar and BIPOLAR in types) or bool(types & {*self.refused_types})

    @property
    def output_count(self) -> int:
        return len(self.streams_out)

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        shaped = list(inputs)
        for stream in self.streams_in:
            shaped[stream.port] = stream.shaped(inputs[stream.port])
        return self.compute(shaped)

    def details(self) -> Sequence[str]:
        text = "   ".join(f"{item.attribute} {item.value}" for item in self.foldings)
        return [text] if text else []

    def infer(self, inputs: Inputs) -> Sequence[TensorFacts]:
        first = inputs[0]
        # If what arrives is not what the layer expects, either may be the mistake.
        is_disputed = self.KEEPS_DATATYPE and first.datatype != self.streams_in[0].datatype
        bounds = self.output_bounds(inputs)
        return [
            first.derive(_with_batch(stream.shape, first.shape), stream.datatype)._replace(
                doubtful=is_disputed and not first.doubtful,
                # An overflow is reported here, and not again further on.
                bounds=bounds if bounds and fits(bounds, stream.datatype) else None,
            )
            for stream in self.streams_out
        ]

    def check_attributes(self) -> Iterator[Diagnostic]:
        for folding in self.foldings:
            if not folding.is_legal:
                legal = folding.divisors
                yield error(
                    "fold.divide",
                    f"{folding.attribute}={folding.value} does not divide "
                    f"{folding.size_name}={folding.size}. Legal: {listing(legal, 48)}.",
                    attribute=folding.attribute,
                    suggestion=min(legal, key=lambda value: (abs(value - folding.value), -value)),
                )
        if self.style is Style.HLS and self.is_folded_legally:
            yield from self._check_widths()
        yield from self.check_layer()
        if self.needs_wider_input:
            yield self._one_bit_fault()

    def _one_bit_fault(self) -> Diagnostic:
        types = {stream.datatype for stream in self.streams_in}
        if self.misreads_bipolar and BIPOLAR in types:
            return bipolar_fault("input")
        return one_bit_fault(f"a {BINARY if BINARY in types else BIPOLAR} input")

    def _check_widths(self) -> Iterator[Diagnostic]:
        widths = [(stream.width, "input") for stream in self.streams_in]
        widths += [(stream.width, "output") for stream in self.streams_out]
        width, role = max([*widths, (self.weight_stream_width, "weight")])
        if width > HLS_MAX_WIDTH:
            names = " or ".join(folding.attribute for folding in self.foldings)
            yield error(
                "fold.too-wide",
                f"The {role} stream is {width:,} bits wide, but HLS allows at most "
                f"{HLS_MAX_WIDTH} bits. Lower {names or 'its width'}.",
                attribute=self.foldings[-1].attribute if self.foldings else None,
            )

    def check_inputs(self, inputs: Inputs) -> Iterator[Diagnostic]:
        for stream in self.streams_in:
            tensor, role = inputs[stream.port], self.input_names[stream.port]
            same_size = self.RESHAPES_INPUT and _same_size(tensor.shape, stream.shape)
            if shapes_conflict(tensor.shape, stream.shape) and not same_size:
                yield error(
                    "shape.attributes",
                    f"The shape of the {role} is {shape_text(tensor.shape)}, "
                    f"but the layer's attributes call for {shape_text(stream.shape)}.",
                )
            if stream.type_attribute and tensor.datatype != stream.datatype and not tensor.doubtful:
                yield _datatype_mismatch(stream, tensor, role)
        yield from self.check_operands(inputs)


def bipolar_fault(role: str) -> Diagnostic:
    message = (
        f"FINN's version of this layer misreads its BIPOLAR {role}, and computes wrong values. "
        "The pass mend-for-finn gives it INT2 instead. The built-in layer is right."
    )
    return error("finn.bipolar", message, fix=MEND_FOR_FINN)


def one_bit_fault(operand: str) -> Diagnostic:
    message = f"FINN cannot build this layer with {operand}. The pass mend-for-finn changes that."
    return warning("finn.one-bit", message, fix=MEND_FOR_FINN)


def _with_batch(shape: tuple[int, ...], like: Shape | None) -> Shape:
    """The shape of one frame, with the symbolic batch of `like` if it has one."""
    if like and shape[:1] == (1,) and not isinstance(like[0], int):
        return (like[0], *shape[1:])
    return shape


def _same_size(shape: Shape | None, expected: tuple[int, ...]) -> bool:
    return prod(dim for dim in shape or () if isinstance(dim, int)) == prod(expected)


def _datatype_mismatch(stream: Stream, tensor: TensorFacts, role: str) -> Diagnostic:
    name = stream.type_attribute
    if tensor.datatype == FLOAT32:  # also what a tensor without an annotation counts as
        message = (
            f"{name}={stream.datatype}, but the {role} is FLOAT32 or has no datatype annotation."
        )
        return warning("datatype.unannotated", message, attribute=name)
    return error(
        "datatype.stream",
        f"{name}={stream.datatype}, but the datatype of the {role} is {tensor.datatype}.",
        attribute=name,
        suggestion=tensor.datatype.name,
    )
