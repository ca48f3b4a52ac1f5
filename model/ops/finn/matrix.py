"""MVAU and VVAU: multiply, accumulate, and optionally threshold."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil, inf, log2, prod
from typing import Any, ClassVar, Self

import numpy as np

from stitchboard.model.ir.datatypes import (
    BINARY,
    BIPOLAR,
    EXACT_LIMIT,
    LARGEST_INT32,
    DataType,
    integer_type,
)
from stitchboard.model.ir.diagnostics import Diagnostic, Fix, error, warning
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.ir.facts import Bounds, TensorFacts
from stitchboard.model.ir.tensor_data import Array, TensorData
from stitchboard.model.ops import kernels, ranges
from stitchboard.model.ops.attributes import INT, Attr, Values, choice, datatype, flag, size, sizes
from stitchboard.model.ops.constants import check_values
from stitchboard.model.ops.definition import Counts, Family, Inputs, check_shape, mac_key
from stitchboard.model.ops.finn import common
from stitchboard.model.ops.finn.common import DECOUPLED, EMBEDDED, EXTERNAL, LayerFamily, OldName
from stitchboard.model.ops.finn.dialects import Dialect
from stitchboard.model.ops.finn.layer import (
    AXI_LITE,
    Constants,
    Device,
    Folding,
    Layer,
    Stream,
    Style,
    WindowStream,
    bipolar_fault,
    one_bit_fault,
)
from stitchboard.model.ops.finn.parameters import (
    WIDER,
    Encoding,
    LayerEdit,
    ParameterFile,
    Staircase,
    by_lane,
    whole_numbers,
)
from stitchboard.model.ops.finn.resources import (
    BRAM_BITS,
    URAM_BITS,
    Resources,
    bram_blocks,
    efficiency,
    uram_blocks,
)

_HLS_MAX_FOLDS = 1024
_SHALLOW = 128  # a weight memory up to this deep goes into LUTs
_NO_LUTS = {"LUT": "FINN counts no LUTs for an RTL MVAU or VVAU."}
_NO_SIMD = {"DSP": "FINN leaves SIMD out of the DSPs of an HLS VVAU."}
_NARROWEST_FOR_DSPS, _WIDEST_FOR_DSPS = 4, 8
# The bits of a DSP slice's input, weight and sum, which finn-plus's RTL may fill.
_DSP48E1, _DSP48E2, _DSP58 = (18, 25, 48), (18, 27, 48), (24, 27, 58)
_STREAMED, _FETCHED = "dynamic", "external_mem"  # finn-plus's further memory modes
_UNROUNDED = "The thresholds are not whole numbers yet. FINN's bit minimising rounds them up."
_FIT_TYPES = Fix("Fit the bit widths", RunPass("minimize-bits"))


@dataclass(frozen=True)
class Accumulator(Layer):
    """A layer that gives `channels` sums of `depth` products each, for each of `vectors`."""

    KEEPS_ROWS_APART = True
    FINN_SOURCES: ClassVar = {
        "v0.10": "{top}_wrapper.v lib/mvu/mvu_4sx4u.sv lib/mvu/mvu_8sx8u_dsp48.sv "
        "lib/mvu/mvu_vvu_axi.sv lib/mvu/replay_buffer.sv lib/mvu/mvu_vvu_8sx9_dsp58.sv",
        "dev": "{top}_wrapper.v lib/mvu/mvu_pkg.sv lib/mvu/mvu.sv lib/mvu/add_multi.sv "
        "lib/mvu/mvu_vvu_axi.sv lib/mvu/replay_buffer.sv lib/mvu/mvu_vvu_8sx9_dsp58.sv",
    }
    ACCUMULATES = True
    ACCEPTS_ANY_DATATYPE = True
    IS_DEPTHWISE: ClassVar[bool] = False
    pe: int
    simd: int
    depth: int
    channels: int
    vectors: tuple[int, ...]
    input_type: DataType
    weight_type: DataType
    accumulator_type: DataType
    output_type: DataType
    has_thresholds: bool
    bias: int
    xnor: bool
    memory_mode: str
    resource: str
    ram_style: str
    threshold_ram_style: str
    is_writeable: bool

    @staticmethod
    def shared(values: Values) -> dict[str, Any]:
        return {
            "pe": values["PE"],
            "simd": values.get("SIMD", 1),
            "input_type": values["inputDataType"],
            "weight_type": values["weightDataType"],
            "accumulator_type": values["accDataType"],
            "output_type": values["outputDataType"],
            "has_thresholds": not values["noActivation"],
            "bias": values["ActVal"],
            "xnor": bool(values["binaryXnorMode"]),
            "memory_mode": common.read_memory_mode(values),
            "resource": values["resType"],
            "ram_style": values["ram_style"],
            "threshold_ram_style": values.get("ram_style_thresholds", "auto"),
            "is_writeable": bool(values.get("runtime_writeable_weights")),
        }

    @abstractmethod
    def check_weight_shape(self, inputs: Inputs) -> Iterator[Diagnostic]: ...

    @abstractmethod
    def weight_rows(self, weights: Array) -> Array:
        """The weights, with one row for each output channel."""

    def weighted(self, given: Bounds, weights: TensorData) -> Bounds | None:
        """The bounds of the sums that these weights make of inputs within `given`."""
        row, axis = (self.depth, 1) if self.IS_DEPTHWISE else (self.channels, 0)
        return ranges.stored_dot_product_bounds(given, weights, row, axis)

    @property
    def input_names(self) -> tuple[str, ...]:
        return ("input", "weights", "thresholds")[: 2 + self.has_thresholds]

    @property
    def staircase(self) -> Staircase:
        return Staircase(self.channels, self.bias, self.output_type)

    @property
    def sum_type(self) -> DataType:
        return self.accumulator_type

    @property
    def streams_out(self) -> Sequence[Stream]:
        return [Stream((*self.vectors, self.channels), self.output_type, self.pe)]

    @property
    def counts_matches(self) -> bool:
        """Whether its sums are counts of equal bits."""
        return self.xnor or self.input_type == self.weight_type == BIPOLAR

    @property
    def weight_stream_width(self) -> int:
        return 0 if self.memory_mode == EMBEDDED else self.pe * self.simd * self.weight_type.bits

    @property
    def holds_weights(self) -> bool:
        """Whether FINN counts a memory for them."""
        return self.memory_mode != EXTERNAL

    @property
    def misreads_bipolar(self) -> bool:
        return self.style is Style.RTL and not self.counts_matches

    @property
    def refused_types(self) -> tuple[DataType, ...]:
        return () if self.xnor or self.style is Style.RTL else (BINARY,)

    @property
    def needs_wider_weights(self) -> bool:
        is_misread = self.misreads_bipolar and self.weight_type == BIPOLAR
        return is_misread or self.weight_type in self.refused_types

    def sum_bounds(self, given: Bounds, weights: TensorData | None) -> Bounds:
        """The bounds of the sums: for any weights, if they are unknown or can be rewritten."""
        if self.counts_matches:
            return 0, self.depth
        is_fixed = weights and not self.is_writeable and weights.size == self.depth * self.channels
        if weights and is_fixed and (bounds := self.weighted(given, weights)):
            return bounds
        return ranges.any_dot_product_bounds(
            given, ranges.type_bounds(self.weight_type), self.depth
        )

    def output_bounds(self, inputs: Inputs) -> Bounds | None:
        if self.has_thresholds:
            return self.staircase.levels(inputs[2])
        given, weights = ranges.arriving(inputs[0], self.input_type), inputs[1].data
        if weights is None and not (inputs[1].constant and inputs[1].bounds):
            return None  # they come from outside
        if weights and weights.reads_file and ranges.is_nominal(self.output_type):
            return None  # not worth reading them for
        return self.sum_bounds(given, weights) if given and self.weight_type.is_integer else None

    def thresholded_bounds(self, weights: TensorData | None) -> Bounds | None:
        given = self.input_type
        if not (given.is_integer and self.weight_type.is_integer) or ranges.is_nominal(given):
            return None
        return self.sum_bounds(ranges.type_bounds(given), weights)

    def styles(self, preferred: str, inputs: Inputs, device: Device) -> Sequence[Style]:
        if not self._fits_dsps(inputs, device):
            return (Style.HLS,)
        is_narrow = min(self.input_type.bits, self.weight_type.bits) < _NARROWEST_FOR_DSPS
        return super().styles(
            Style.HLS if is_narrow and preferred != Style.RTL else preferred, inputs, device
        )

    def _fits_dsps(self, inputs: Inputs, device: Device) -> bool:
        weight = self.weight_type
        if self.has_thresholds or self.xnor or not weight.signed:
            return False
        if not self._fits_dsp_ports(device):
            return False
        if self.IS_DEPTHWISE:
            return device.is_versal
        if not device.is_7_series:
            return True
        weights = inputs[1].numbers() if len(inputs) > 1 else None
        return weights is not None and bool((weights > weight.minimum).all())  # a DSP48E1's limit

    def _fits_dsp_ports(self, device: Device) -> bool:
        weight, given = self.weight_type.bits, self.input_type.bits - self.input_type.signed
        if self.dialect is not Dialect.PLUS or self.IS_DEPTHWISE:
            return max(weight, given) <= _WIDEST_FOR_DSPS
        ports = _DSP58 if device.is_versal else _DSP48E1 if device.is_7_series else _DSP48E2
        needed = given + 1, weight, self.output_type.bits
        return all(bits <= most for bits, most in zip(needed, ports, strict=True))

    def minimised(self, inputs: Inputs, multiple: int, is_specialised: bool) -> LayerEdit:
        if not (self.input_type.is_integer and self.weight_type.is_integer):
            return LayerEdit()
        types, weights = {}, None if self.is_writeable else whole_numbers(inputs[1])
        if weights is not None and not self.counts_matches:
            # An RTL layer takes signed weights, and on a DSP48E1 never their type's lowest value.
            is_rtl, least = self.style is Style.RTL and is_specialised, weights.min()
            spare = is_rtl and least > self.weight_type.minimum
            held = ranges.narrowest(least - spare, weights.max(), signed=is_rtl)
            # FINN takes BINARY only for XNOR.
            types[1] = integer_type(2, self.weight_type.signed) if held == BINARY else held
        stored, output = None if weights is None else inputs[1].data, {}
        low, high = self.sum_bounds(ranges.type_bounds(self.input_type), stored)
        if not self.has_thresholds:
            held = ranges.narrowest(low, high, multiple=multiple)
            output = {"accDataType": held, "outputDataType": held}
        elif (table := whole_numbers(inputs[2])) is not None:
            # Thresholds that no sum reaches stay as they are, since other weights may reach them.
            types[2] = ranges.narrowest(min(low, table.min()), max(high, table.max()))
        names = {1: "weightDataType", 2: "accDataType"}
        return LayerEdit({names[port]: held for port, held in types.items()}, types, output=output)

    def accepts_two_bits(self, port: int) -> bool:
        return not self.counts_matches and port == 0

    def widened_output(self, inputs: Inputs) -> LayerEdit | None:
        return self.staircase.widening(inputs[2], 2) if self.has_thresholds else None

    def mended(self, inputs: Inputs, may_scale: bool) -> LayerEdit | None:
        if not self.needs_wider_weights:
            return None
        wider = WIDER[self.weight_type]
        note = f"The weights of {{}} are now {wider}."
        return LayerEdit({"weightDataType": wider}, {1: wider}, note=note)

    def count_cycles(self) -> int:
        return prod(self.vectors) * (self.channels // self.pe) * (self.depth // self.simd)

    def count_resources(self, is_versal: bool) -> Resources:
        is_depthwise = self.IS_DEPTHWISE
        weights = self.depth * self.channels
        width, depth = self.pe * self.simd * self.weight_type.bits, self.streamer_depth
        style = self.ram_style if self.memory_mode == DECOUPLED else ""
        in_luts = style == "distributed" or (self.memory_mode == EMBEDDED and depth <= _SHALLOW)
        in_blocks = not in_luts and self.holds_weights
        in_bram = in_blocks and style != "ultra"
        if is_depthwise:
            in_bram = in_bram and not (self.ram_style == "auto" and depth <= _SHALLOW)
        # FINN charges an MVAU's large built-in memory as both kinds of block.
        in_uram = in_blocks and (style == "ultra" or not (style or is_depthwise))
        bram = bram_blocks(width, depth, parity=not is_depthwise) if in_bram else 0
        uram = uram_blocks(width, depth) if in_uram else 0
        bits = weights * self.weight_type.bits
        memory = Resources(
            bram=bram,
            uram=uram,
            bram_efficiency=efficiency(
                bits // self.simd if is_depthwise else bits, bram, BRAM_BITS
            ),
            uram_efficiency=efficiency(bits, uram, URAM_BITS),
        )
        if self.style is Style.RTL:
            by_threes = is_versal or is_depthwise
            dsp = self.pe * ceil(self.simd / 3) if by_threes else ceil(self.pe / 4) * self.simd
            return memory._replace(dsp=dsp, undercounts=_NO_LUTS)
        memory_luts = width * ceil(depth / 64) if in_luts else 0
        memory = memory._replace(lut=int(300 + 1.1 * (self.pe * self._luts_per_pe()) + memory_luts))
        if self.resource != "dsp":
            return memory
        dsp = self.pe * ceil((self.weight_type.bits + self.input_type.bits) / 48)
        if is_depthwise:
            return memory._replace(dsp=dsp, undercounts=_NO_SIMD if self.simd > 1 else {})
        return memory._replace(dsp=dsp * self.simd)

    def _luts_per_pe(self) -> float:
        product = self.weight_type.bits + self.input_type.bits
        multipliers = self.simd * (2 * ceil(product / 6) - 1) * product
        adders = product * (2 * self.simd - 1)
        alpha = log2(self.depth) + product - 1 - self.input_type.signed
        accumulator = min(self.accumulator_type.bits, ceil(alpha + log2(1 + 2**-alpha) + 1))
        logic = adders + accumulator + (0 if self.resource == "dsp" else multipliers)
        if not self.has_thresholds:
            return logic
        comparators: int = (2**self.output_type.bits - 1) * accumulator
        rows = self.channels // self.pe / 64
        if self.IS_DEPTHWISE:
            return logic + comparators * rows + comparators
        is_distributed = self.threshold_ram_style == "distributed"
        return logic + (comparators * (ceil(rows) + 1) if is_distributed else 0)

    @property
    def alternatives(self) -> Sequence[Values]:
        return [{"resType": kind} for kind in ("dsp", "lut")]

    @property
    def has_streamer(self) -> bool:
        return self.memory_mode == DECOUPLED

    @property
    def has_external_weights(self) -> bool:
        return self.memory_mode == EXTERNAL

    @property
    def streamer_depth(self) -> int:
        return self.depth * self.channels // (self.pe * self.simd)

    @property
    def needs_filled_ultra_ram(self) -> bool:
        return self.has_streamer and self.ram_style == "ultra" and not self.is_writeable

    @property
    def chains_dsps(self) -> bool:
        return self.style is Style.RTL

    @property
    def control_pin(self) -> str | None:
        return AXI_LITE if self.has_streamer and self.is_writeable else None

    def parameter_files(self, constants: Constants) -> Iterator[ParameterFile]:
        if constants[1] is not None and self.memory_mode != EXTERNAL:
            folded = self.weight_rows(constants[1]).reshape(
                -1, self.pe, self.depth // self.simd, self.simd
            )
            if self.IS_DEPTHWISE and self.style is not Style.RTL:  # its SIMD lanes run backwards
                folded = folded[..., ::-1]
            if self.has_streamer:
                in_time = folded.swapaxes(1, 2).reshape(-1, self.pe * self.simd)
                yield ParameterFile(Encoding.STREAMED, in_time, self.weight_type)
            else:
                lanes = folded.swapaxes(0, 1).reshape(-1, self.simd)
                yield ParameterFile(Encoding.WORDS, lanes, self.weight_type, "params.h")
        if self.has_thresholds and constants[2] is not None:
            lanes = by_lane(constants[2], self.channels, self.pe)
            yield ParameterFile(Encoding.NUMBERS, lanes, self.accumulator_type, "thresh.h")

    def counts(self, inputs: Inputs, outputs: Inputs) -> Counts:
        weights = self.depth * self.channels
        counts = {
            mac_key(self.input_type.bits, self.weight_type.bits): weights * prod(self.vectors),
            f"param_weight_{self.weight_type.bits}b": weights,
        }
        if self.has_thresholds:  # FINN counts one for each channel, whatever the steps
            counts[f"param_threshold_{self.accumulator_type.bits}b"] = self.channels
        return counts

    def check_layer(self) -> Iterator[Diagnostic]:
        if self.style is Style.RTL and self.resource == "lut":
            message = "resType=lut is not allowed in an RTL layer. Legal: auto, dsp."
            yield error("attribute.value", message, attribute="resType", suggestion="dsp")
        if self.style is Style.RTL and self.has_thresholds:
            message = (
                "An RTL layer has no thresholds, so it needs noActivation=1. "
                "Use a Thresholding layer after it."
            )
            yield error("layer.rtl-thresholds", message, attribute="noActivation")
        if self.xnor and {self.input_type, self.weight_type} - {BINARY, BIPOLAR}:
            message = (
                f"binaryXnorMode=1 needs one-bit inputs and weights, "
                f"not {self.input_type} and {self.weight_type}."
            )
            yield error("layer.xnor", message, attribute="binaryXnorMode", suggestion=0)
        if self.needs_wider_weights:
            is_bipolar = self.weight_type == BIPOLAR
            yield bipolar_fault("weights") if is_bipolar else one_bit_fault("BINARY weights")

    def check_operands(self, inputs: Inputs) -> Iterator[Diagnostic]:
        yield from self.check_weight_shape(inputs)
        yield from check_values(inputs[1], self.weight_type, "weights", "weightDataType")
        if self.has_thresholds:
            for fault in self.staircase.check(inputs[2], self.accumulator_type, "accDataType"):
                if fault.code != "values.range" or not self._types_thresholds_itself:
                    yield fault
                elif whole_numbers(inputs[2]) is None:
                    yield warning("finn.unrounded", _UNROUNDED)
        if self.input_type.is_integer and self.weight_type.is_integer:
            yield from self._check_sums(inputs)

    @property
    def _types_thresholds_itself(self) -> bool:
        """Whether its FINN holds them in their tensor's datatype, and not in accDataType."""
        return self.dialect is not Dialect.V0_10 and self.input_type.is_integer

    def _check_sums(self, inputs: Inputs) -> Iterator[Diagnostic]:
        given, weights = ranges.arriving(inputs[0], self.input_type), inputs[1].data
        if weights is None and not (self.is_writeable or self.counts_matches):
            return  # they come from outside, and the datatypes may be right for them
        holders = {} if self.has_thresholds else {"outputDataType": self.output_type}
        for name, held in (holders | {"accDataType": self.accumulator_type}).items():
            if not held.is_integer or (given is None and ranges.is_nominal(held)):
                continue
            reach = given or ranges.type_bounds(self.input_type)
            # The weights are read only if their datatype leaves a doubt.
            if ranges.fits(self.sum_bounds(reach, None), held):
                continue
            if weights and weights.outliers(self.weight_type):  # which is a fault of its own
                return
            if not ranges.fits(bounds := self.sum_bounds(reach, weights), held):
                yield self._overflow(bounds, name, held)
                return

    def _overflow(self, bounds: Bounds, name: str, held: DataType) -> Diagnostic:
        message = ranges.overflow_text("sums", bounds, name, held)
        # FINN sizes a count of matches as if it were a signed sum, which can be one too small.
        misses_one = self.counts_matches and held.signed and held.maximum == self.depth - 1
        if misses_one:
            message += " Only an input that matches a channel's weights in every bit overflows."
        report = warning if self.has_thresholds or misses_one else error
        if name == "outputDataType":  # the layers after it must follow
            return report(ranges.OVERFLOW, message, attribute=name, fix=_FIT_TYPES)
        return report(
            ranges.OVERFLOW, message, attribute=name, suggestion=ranges.widened(held, bounds).name
        )

    @abstractmethod
    def multiply(self, values: Array, weights: Array) -> Array: ...

    def _gain(self, weights: Array) -> float:
        """The largest sum that inputs of size 1 can give; infinite if a weight is a fraction."""
        if not kernels.is_whole(weights):
            return inf
        ones = np.ones((1, self.streams_in[0].shape[-1]))
        return float(self.multiply(ones, np.abs(weights, dtype=np.float64)).max(initial=0))

    def _operands(self, values: Array, weights: Array) -> tuple[Array, Array]:
        """Both in float32 if every partial sum is exact there, and else in float64."""
        if self.xnor and not self.input_type == self.weight_type == BIPOLAR:
            return _bipolar(values), kernels.derived(_bipolar, weights)
        largest = max(float(values.max(initial=1)), -float(values.min(initial=0)))
        reach = largest * kernels.derived(self._gain, weights) + self.depth
        dtype = np.float32 if reach < EXACT_LIMIT and kernels.is_whole(values) else np.float64
        if weights.dtype != dtype:
            weights = kernels.derived(np.ndarray.astype, weights, dtype)
        return values.astype(dtype, copy=False), weights

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        totals = self.multiply(*self._operands(*inputs[:2]))
        if self.counts_matches:
            totals += self.depth
            totals /= 2
        return [self.staircase.climb(totals, inputs[2]) if self.has_thresholds else totals]


def _bipolar(bits: Array) -> Array:
    return (bits > 0).astype(np.float32) * 2 - 1


@dataclass(frozen=True)
class MatrixVector(Accumulator):
    RESHAPES_INPUT = True
    STARTS_UNFOLDED = True
    tile_height: int = 1  # the cycles over which each beat of weights is spread
    streams_weights: bool = False  # another layer sends them, anew for each frame
    is_in_loop: bool = False

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        depth, channels, vectors = values["MW"], values["MH"], values["numInputVectors"]
        return cls(
            style,
            depth=depth,
            channels=channels,
            vectors=vectors,
            tile_height=values.get("TH", 1),
            streams_weights=values["mem_mode"] == _STREAMED or bool(values.get("dynamic_input")),
            is_in_loop=bool(values.get("mlo_max_iter")),
            **cls.shared(values),
        )

    def count_cycles(self) -> int:
        return super().count_cycles() * self.tile_height

    @property
    def holds_weights(self) -> bool:
        is_fetched = self.memory_mode == _FETCHED or (
            self.is_in_loop and self.dialect is Dialect.DEV
        )
        return super().holds_weights and not is_fetched

    @property
    def weight_stream_width(self) -> int:
        if self.streams_weights:
            return self.streams_in[1].width
        return super().weight_stream_width // self.tile_height

    @property
    def foldings(self) -> Sequence[Folding]:
        return [
            Folding("PE", self.pe, self.channels, "MH"),
            Folding("SIMD", self.simd, self.depth, "MW"),
        ]

    def folding_values(self, max_weight_bits: int, may_be_parallel: bool) -> dict[str, list[int]]:
        values = super().folding_values(max_weight_bits, may_be_parallel)
        if max_weight_bits:
            most = max_weight_bits // self.weight_type.bits
            values["SIMD"] = [simd for simd in values["SIMD"] if simd <= most]
        return values

    @property
    def streams_in(self) -> Sequence[Stream]:
        given = Stream((*self.vectors, self.depth), self.input_type, self.simd, "inputDataType")
        if not self.streams_weights:
            return [given]
        shape = (*self.vectors[:-1], self.depth, self.channels)
        return [given, Stream(shape, self.weight_type, self.pe, "weightDataType", 1)]

    def check_weight_shape(self, inputs: Inputs) -> Iterator[Diagnostic]:
        weights = inputs[1]
        # Streamed weights of later dialects may carry leading axes.
        leading = (None,) * (len(weights.shape or ()) - 2) if weights.data is None else ()
        expected = (*leading, self.depth, self.channels)
        yield from check_shape(weights, expected, "weights", "MW and MH")

    def check_layer(self) -> Iterator[Diagnostic]:
        yield from super().check_layer()
        simd, least = self.foldings[1], ceil(self.depth / _HLS_MAX_FOLDS)
        if self.style is Style.HLS and simd.is_legal and self.simd < least:
            yield warning(
                "fold.simd-too-low",
                f"SIMD={self.simd} is below MW/{_HLS_MAX_FOLDS} for MW={self.depth}. "
                f"IP generation needs SIMD of at least {least}.",
                attribute="SIMD",
                suggestion=next(value for value in simd.divisors if value >= least),
            )

    def weight_rows(self, weights: Array) -> Array:
        return weights.reshape(self.depth, self.channels).T

    @property
    def window_in(self) -> WindowStream:
        return WindowStream(1, self.depth, self.simd, is_depthwise=False, lanes_attribute="SIMD")

    @property
    def input_burst(self) -> int:
        return self.depth // self.simd if self.pe < self.channels else 0

    def multiply(self, values: Array, weights: Array) -> Array:
        if weights.ndim != 2:
            return np.asarray(values @ weights)
        rows = values.reshape(-1, values.shape[-1])  # one product, however many pixels
        return np.asarray(rows @ weights).reshape(*values.shape[:-1], -1)


@dataclass(frozen=True)
class VectorVector(Accumulator):
    IS_DEPTHWISE = True
    kernel: tuple[int, ...]

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        return cls(
            style,
            depth=prod(values["Kernel"]),
            channels=values["Channels"],
            vectors=(1, *values["Dim"]),
            kernel=values["Kernel"],
            **cls.shared(values),
        )

    @property
    def foldings(self) -> Sequence[Folding]:
        return [
            Folding("PE", self.pe, self.channels, "Channels"),
            Folding("SIMD", self.simd, self.depth, "the kernel size"),
        ]

    @property
    def streams_in(self) -> Sequence[Stream]:
        shape = (*self.vectors, self.depth * self.channels)
        return [Stream(shape, self.input_type, self.simd * self.pe, "inputDataType")]

    def check_weight_shape(self, inputs: Inputs) -> Iterator[Diagnostic]:
        expected = (self.channels, 1, *self.kernel)
        yield from check_shape(inputs[1], expected, "weights", "Channels and Kernel")

    def weight_rows(self, weights: Array) -> Array:
        return weights.reshape(self.channels, self.depth)

    @property
    def window_in(self) -> WindowStream:
        return WindowStream(self.depth, self.channels, self.pe, True, self.simd, "PE", "SIMD")

    @property
    def needs_versal_dsps(self) -> bool:
        return self.style is Style.RTL

    def only_sums(self, weights: TensorFacts) -> bool:
        """Whether it is an average pool: thresholds after weights that are all 1."""
        if not self.has_thresholds or self.counts_matches or self.is_writeable or not weights.data:
            return False
        is_small = not weights.data.reads_file and self.weight_type != BIPOLAR
        return (
            is_small
            and self.weighted((1, 1), weights.data) == (self.depth, self.depth)
            and (weights.data.outliers(BINARY) is None)
        )

    def mended(self, inputs: Inputs, may_scale: bool) -> LayerEdit | None:
        """Doubles weights that are all 1, since FINN would narrow those to BINARY."""
        if not (may_scale and self.only_sums(inputs[1])):
            return super().mended(inputs, may_scale)
        weights, table = inputs[1].numbers(), inputs[2].numbers()
        if weights is None or table is None:
            return None
        weight_type, old = ranges.narrowest(0, 2, self.weight_type.signed), self.accumulator_type
        held = old if ranges.is_nominal(old) else ranges.narrowest(2 * old.minimum, 2 * old.maximum)
        doubled = (2 * table.astype(np.float32)).clip(-LARGEST_INT32, LARGEST_INT32)
        return LayerEdit(
            {"weightDataType": weight_type, "accDataType": held},
            {1: weight_type, 2: held},
            {1: 2 * weights, 2: doubled},
            note="Doubled the weights and the thresholds of {}.",
        )

    def check_operands(self, inputs: Inputs) -> Iterator[Diagnostic]:
        yield from super().check_operands(inputs)
        if self.weight_type != BINARY and self.only_sums(inputs[1]):
            yield one_bit_fault("weights that are all 1, which it narrows to BINARY")

    def multiply(self, values: Array, weights: Array) -> Array:
        """The sums, of windows in Im2Col's order, whatever order the hardware streams them in."""
        windows = values.reshape(*values.shape[:-1], self.depth, self.channels)
        taps = np.ascontiguousarray(self.weight_rows(weights).T)
        return np.asarray(np.einsum("...kc,kc->...c", windows, taps))


_MEMORY_HELP = "Where the weights are: streamed from on-chip memory, built in, or fed from outside."
_MEMORY = replace(
    common.memory_mode(_MEMORY_HELP, DECOUPLED, EMBEDDED, EXTERNAL),
    later_choices=(_STREAMED, _FETCHED),
)
_OLD_MEMORY = common.memory_mode(_MEMORY_HELP, "const", "decoupled", EXTERNAL)
_RESOURCE = choice(
    "resType", "What the multipliers are built from.", "auto", "lut", "dsp", default="auto",
    group="Memory",
)  # fmt: skip
_SHARED = (
    _MEMORY,
    common.ram_style("The kind of memory for decoupled weights.", "auto"),
    _RESOURCE,
    common.WRITEABLE,
    common.INPUT_TYPE,
    datatype("weightDataType", "Datatype of the weights."),
    datatype("accDataType", "Datatype of the sums and of the thresholds.", "INT32"),
    common.OUTPUT_TYPE,
    flag("noActivation", "1 outputs the sums; 0 applies thresholds, the third input."),
    common.ACTIVATION_BIAS,
    flag("binaryXnorMode", "1 counts matching bits instead of multiplying."),
)
_OLD_MATRIX = (_OLD_MEMORY, replace(_RESOURCE, default="lut"))

DEFINITIONS = (
    LayerFamily(
        "MVAU",
        "Matrix-vector unit: a dense layer or a lowered convolution.",
        Family.COMPUTE,
        MatrixVector.read,
        (
            common.folding("PE", "Outputs computed in parallel. Must divide MH."),
            common.folding("SIMD", "Inputs consumed in each cycle. Must divide MW."),
            size("MW", "Matrix width: inputs to each sum."),
            size("MH", "Matrix height: output channels."),
            common.VECTORS,
            *_SHARED,
            replace(
                common.ram_style(
                    "The kind of memory for the thresholds.", "auto", "auto", "block", "distributed"
                ),
                name="ram_style_thresholds",
            ),
            common.later(flag("pumpedMemory", "1 clocks the weight memory twice as fast.")),
            common.later(flag("dynamic_input", "1 takes the weights from a second stream.")),
            Attr("TH", INT, "Tile height: multiplies the cycles.", 1, minimum=1, later=True),
        ),
        rtl=(common.later(flag("pumpedCompute", "1 clocks the DSPs twice as fast.")),),
        old=(
            OldName("MatrixVectorActivation", _OLD_MATRIX),
            OldName("StreamingFCLayer_Batch", _OLD_MATRIX),
        ),
        equivalent="MatMul",
    ),
    LayerFamily(
        "VVAU",
        "Vector-vector unit: a depthwise convolution, fed by a sliding window.",
        Family.COMPUTE,
        VectorVector.read,
        (
            common.folding("PE", "Channels computed in parallel. Must divide Channels."),
            common.folding("SIMD", "Kernel positions in each cycle. Must divide their number.", 1),
            size("Channels", "Number of channels."),
            sizes("Kernel", "Height and width of the kernel.", 2),
            sizes("Dim", "Height and width of the output.", 2),
            *_SHARED,
        ),
        rtl=(),
        old=(
            OldName("VectorVectorActivation", (_OLD_MEMORY,), ("SIMD",)),
            OldName("Vector_Vector_Activate_Batch", (_OLD_MEMORY,), ("SIMD",)),
        ),
        equivalent="MatMul",
    ),
)
