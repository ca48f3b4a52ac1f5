"""Quant, BipolarQuant, FloatQuant and both forms of Trunc."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from stitchboard.model.ir.datatypes import (
    BIPOLAR,
    FLOAT32,
    MAX_BITS,
    DataType,
    integer_type,
    parse_datatype,
)
from stitchboard.model.ir.diagnostics import Diagnostic, error, warning
from stitchboard.model.ir.facts import TensorFacts
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import broadcast, shape_text
from stitchboard.model.ops import kernels
from stitchboard.model.ops.attributes import STRING, Attr, Values, flag
from stitchboard.model.ops.definition import Family, Inputs, Op, OpDefinition
from stitchboard.model.ops.qonnx.domains import GENERAL
from stitchboard.model.ops.standard.linear_quantisers import LINEAR_QUANTISERS
from stitchboard.model.support.wording import number

INTEGER_QUANTISERS = ("Quant", "IntQuant", "BipolarQuant")
# All that an export quantises with, to fixed levels. A Trunc only requantises, as after a pool.
QUANTISERS = (*INTEGER_QUANTISERS, "FloatQuant", *LINEAR_QUANTISERS)


def _is_all(tensor: TensorFacts, wanted: float) -> bool:
    if tensor.values is not None:
        return all(value == wanted for value in tensor.values)
    values = tensor.numbers()
    return values is not None and bool(np.all(values == wanted))


def _whole(tensor: TensorFacts, least: int = 1) -> int | None:
    value = tensor.scalar()
    if value is None or not least <= value <= MAX_BITS or value != int(value):
        return None
    return int(value)


class Quantiser(Op):
    """An op whose input 1 is the scale, and whose parameters all broadcast over input 0."""

    @abstractmethod
    def levels(self, inputs: Inputs) -> DataType | None:
        """The type of the output before it is scaled, if that is known."""

    def is_unscaled(self, inputs: Inputs) -> bool:
        return _is_all(inputs[1], 1)

    def gain(self, inputs: Inputs) -> float | None:
        """What it multiplies by, apart from rounding and clipping. None if that is not known."""
        return 1.0

    def clips(self, inputs: Sequence[Array]) -> Array:
        """A mask of the values that would round to a level beyond the lowest or the highest."""
        return np.zeros(inputs[0].shape, np.bool_)

    def infer(self, inputs: Inputs) -> Sequence[TensorFacts]:
        levels = self.levels(inputs)
        if levels is not None and self.is_unscaled(inputs):
            return [inputs[0].derive(inputs[0].shape, levels)]
        return [inputs[0].derive(inputs[0].shape, FLOAT32)._replace(scaled=levels)]

    def check_inputs(self, inputs: Inputs) -> Iterator[Diagnostic]:
        shape = inputs[0].shape
        for name, tensor in zip(self.INPUTS[1:], inputs[1:], strict=True):
            if shape is not None and tensor.shape and broadcast(shape, tensor.shape) is None:
                message = (
                    f"The shape of the {name}, {shape_text(tensor.shape)}, does not broadcast "
                    f"over the input, {shape_text(shape)}."
                )
                yield error("shape.broadcast", message)
            bits = tensor.scalar() if name.endswith("bit width") else None
            if bits is not None and not bits >= 1:
                yield error("values.bits", f"The {name} is {number(bits)}; it must be at least 1.")
            elif bits is not None and _whole(tensor) is None:
                yield warning("values.bits", f"The {name}, {number(bits)}, is not a usable width.")
        scale = inputs[1].numbers()
        if scale is not None and not (np.all(scale) and np.all(np.isfinite(scale))):
            yield error("values.scale", "The scale holds a zero, an infinity or a NaN.")


@dataclass(frozen=True)
class IntQuant(Quantiser):
    INPUTS: ClassVar[tuple[str, ...]] = ("input", "scale", "zero point", "bit width")
    signed: bool
    narrow: bool
    rounding: str

    @classmethod
    def read(cls, values: Values) -> Self:
        return cls(bool(values["signed"]), bool(values["narrow"]), values["rounding_mode"].upper())

    def levels(self, inputs: Inputs) -> DataType | None:
        bits = _whole(inputs[-1])
        return None if bits is None else integer_type(bits, self.signed)

    def is_unscaled(self, inputs: Inputs) -> bool:
        return _is_all(inputs[1], 1) and _is_all(inputs[2], 0)

    def limits(self, bits: Array) -> tuple[Array, Array]:
        """The lowest and the highest level."""
        if self.signed:
            return self.narrow - 2 ** (bits - 1), 2 ** (bits - 1) - 1
        return 0 * bits, 2**bits - 1 - self.narrow

    def to_level(self, values: Array, bits: Array) -> Array:
        clipped = np.asarray(values.clip(*self.limits(bits.astype(values.dtype))))
        rounding = kernels.ROUNDING[self.rounding]
        return np.rint(clipped, out=clipped) if rounding is np.rint else rounding(clipped)

    def beyond(self, levels: Array, bits: Array) -> Array:
        (low, high), rounded = self.limits(bits), kernels.ROUNDING[self.rounding](levels)
        return np.asarray((rounded < low) | (rounded > high))

    def clips(self, inputs: Sequence[Array]) -> Array:
        values, scale, zero_point, bits = inputs
        if self.signed and (bits == 1).all():
            return super().clips(inputs)
        return self.beyond(values / scale + zero_point, bits)

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        values, scale, zero_point, bits = inputs
        # Most quantisers are symmetric, and each pass over the values counts.
        is_shifted = zero_point.ndim > 0 or zero_point != 0 or zero_point.dtype != scale.dtype
        levels = values / scale + zero_point if is_shifted else values / scale
        is_bipolar = self.signed and (bits == 1).all()
        levels = kernels.signs(levels) if is_bipolar else self.to_level(levels, bits)
        if is_shifted:
            return [(levels - zero_point) * scale]
        levels *= scale
        return [levels]


class Trunc(IntQuant):
    INPUTS = (
        "input", "scale", "zero point", "input bit width", "output scale", "output bit width"
    )  # fmt: skip

    def is_unscaled(self, inputs: Inputs) -> bool:
        return False

    def gain(self, inputs: Inputs) -> float | None:
        scale, output_scale = inputs[1].scalar(), inputs[4].scalar()
        if not scale or not output_scale or not (ratio := output_scale / scale) > 0:
            return None
        return float(ratio / 2 ** np.rint(np.log2(ratio)))

    def clips(self, inputs: Sequence[Array]) -> Array:
        values, scale, zero_point, _, output_scale, bits = inputs
        step = 2 ** np.rint(np.log2(output_scale / scale))
        return self.beyond(np.rint(values / scale + zero_point) / step, bits)

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        values, scale, zero_point, _, output_scale, bits = inputs
        step = 2 ** np.rint(np.log2(output_scale / scale))
        levels = self.to_level(np.rint(values / scale + zero_point) / step, bits)
        return [(levels - zero_point / step) * output_scale]


@dataclass(frozen=True)
class FirstTrunc(Quantiser):
    """The Trunc without an output scale. It does not clamp, so its sign is its input's."""

    INPUTS = ("input", "scale", "zero point", "input bit width", "output bit width")
    rounding: str

    def levels(self, inputs: Inputs) -> DataType | None:
        bits = _whole(inputs[4])
        signed = (inputs[0].scaled or inputs[0].datatype).signed
        return None if bits is None else integer_type(bits, signed)

    def is_unscaled(self, inputs: Inputs) -> bool:
        return False

    def gain(self, inputs: Inputs) -> float | None:
        before, after = _whole(inputs[3]), _whole(inputs[4])
        return 2.0 ** (after - before) if before and after and _is_all(inputs[2], 0) else None

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        values, scale, zero_point, input_bits, output_bits = inputs
        levels = np.rint(values / scale + zero_point) / 2.0 ** (input_bits - output_bits)
        return [(kernels.ROUNDING[self.rounding](levels) - zero_point) * scale]


class BipolarQuant(Quantiser):
    INPUTS = ("input", "scale")

    def levels(self, inputs: Inputs) -> DataType | None:
        return BIPOLAR

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [kernels.signs(inputs[0]) * inputs[1]]


@dataclass(frozen=True)
class FloatQuant(Quantiser):
    INPUTS = ("input", "scale", "exponent bits", "mantissa bits", "exponent bias", "largest value")
    rounding: str
    has_infinity: bool
    has_nan: bool
    saturates: bool

    @classmethod
    def read(cls, values: Values) -> Self:
        flags = (values[name] for name in ("has_inf", "has_nan", "saturation"))
        return cls(values["rounding_mode"].upper(), *map(bool, flags))

    def levels(self, inputs: Inputs) -> DataType | None:
        exponent, mantissa, bias = _whole(inputs[2]), _whole(inputs[3], 0), _whole(inputs[4], -128)
        return parse_datatype(f"FLOAT<{exponent},{mantissa},{bias}>")

    def _rounded(self, inputs: Sequence[Array]) -> tuple[Array, Array]:
        """The unscaled values before they are clipped, and the largest that the format holds."""
        values, scale, exponent_bits, mantissa_bits, bias, stated_limit = inputs
        values = values / scale
        magnitude = np.floor(np.log2(np.abs(values) + np.finfo(values.dtype).tiny))
        spacing = np.exp2(np.maximum(magnitude, 1 - bias) - mantissa_bits)
        rounded = kernels.ROUNDING[self.rounding](values / spacing) * spacing
        top_exponent = np.exp2(exponent_bits.astype(np.float64)) - 1 - bias
        limit = np.minimum((2 - np.exp2(-mantissa_bits)) * np.exp2(top_exponent), stated_limit)
        return rounded, limit

    def clips(self, inputs: Sequence[Array]) -> Array:
        rounded, limit = self._rounded(inputs)
        return np.asarray(np.abs(rounded) > limit)

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        (rounded, limit), scale = self._rounded(inputs), inputs[1]
        if self.saturates:
            return [np.clip(rounded, -limit, limit) * scale]
        if not (self.has_infinity or self.has_nan):
            raise ValueError("saturation=0 needs has_inf=1 or has_nan=1")
        overflow = np.copysign(np.inf, rounded) if self.has_infinity else np.nan
        return [np.where(np.abs(rounded) > limit, overflow, rounded) * scale]


_ROUNDING = Attr(
    "rounding_mode",
    STRING,
    "How a value between two levels is rounded. ROUND takes ties to the even level.",
    "ROUND",
    choices=("ROUND", "HALF_EVEN", "CEIL", "FLOOR", "UP", "DOWN", "HALF_UP", "HALF_DOWN"),
    any_case=True,
)
_TRUNC_ROUNDING = replace(_ROUNDING, default="FLOOR", required=True)
_SIGNED = flag("signed", "1 if the levels include negative values.", 1)
_NARROW = flag("narrow", "1 drops one level: the lowest if signed, else the highest.", 0)
_INT_QUANT = (
    replace(_SIGNED, required=True),
    replace(_NARROW, required=True, default=1),
    _ROUNDING,
)
_FLOAT_FLAGS = (
    flag("has_inf", "1 if the format has infinities."),
    flag("has_nan", "1 if the format has NaN."),
    flag("has_subnormal", "1 if the format has subnormal numbers."),
    flag("saturation", "1 clips values beyond the largest one; 0 makes them infinite or NaN.", 1),
)

DEFINITIONS = (
    *(
        OpDefinition(
            GENERAL,
            op_type,
            "Rounds and clips to integer levels, then scales back.",
            Family.QUANTISE,
            _INT_QUANT,
            IntQuant.read,
            equivalent="Quant",
        )
        for op_type in ("Quant", "IntQuant")
    ),
    OpDefinition(
        GENERAL,
        "BipolarQuant",
        "Maps each value to plus or minus the scale.",
        Family.QUANTISE,
        (),
        lambda _: BipolarQuant(),
    ),
    OpDefinition(
        GENERAL,
        "FloatQuant",
        "Rounds to a small floating-point format, then scales back.",
        Family.QUANTISE,
        (_ROUNDING, *(replace(attr, required=True) for attr in _FLOAT_FLAGS)),
        FloatQuant.read,
    ),
    OpDefinition(
        GENERAL,
        "Trunc",
        "Drops low bits of a quantised value and clips it to the output width.",
        Family.QUANTISE,
        (_TRUNC_ROUNDING, _NARROW, _SIGNED),
        Trunc.read,
        applies=lambda node: len(node.inputs) > len(FirstTrunc.INPUTS),
    ),
    OpDefinition(
        GENERAL,
        "Trunc",
        "Drops low bits of a quantised value.",
        Family.QUANTISE,
        (_TRUNC_ROUNDING,),
        lambda values: FirstTrunc(values["rounding_mode"].upper()),
    ),
)
