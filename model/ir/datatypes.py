"""Quantised datatypes: the logical type of values that travel as floats."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stitchboard.model.support.wording import number

FORMS = (
    "BINARY, BIPOLAR, TERNARY, INTn, UINTn, FIXED<n,i>, SCALEDINT<n>, FLOAT16, FLOAT32 "
    "or FLOAT<e,m,bias>"
)
MAX_BITS = 512
EXACT_LIMIT = 2**24  # float32 holds every integer up to here
LARGEST_INT32 = 2**31 - 128  # that float32 holds


class Kind(Enum):
    INTEGER = auto()
    BIPOLAR = auto()
    FIXED = auto()
    SCALED = auto()
    FLOAT = auto()


@dataclass(frozen=True, slots=True)
class DataType:
    name: str
    kind: Kind
    bits: int
    minimum: float
    maximum: float
    step: float = 1  # the smallest positive value
    mantissa_bits: int = 0

    def __str__(self) -> str:
        return self.name

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def signed(self) -> bool:
        return self.minimum < 0

    @property
    def is_integer(self) -> bool:
        return self.kind in (Kind.INTEGER, Kind.BIPOLAR)

    @property
    def range_text(self) -> str:
        if self.kind is Kind.BIPOLAR:
            return "-1 or +1"
        if self.kind is Kind.SCALED:
            return "an integer times a scale"
        return f"{number(self.minimum)} to {number(self.maximum)}"

    def holds(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        """A mask of the `values` that this type can represent."""
        if self.kind is Kind.SCALED or self == FLOAT32:
            return np.ones(values.shape, np.bool_)
        if self.kind is Kind.BIPOLAR:
            return np.asarray((values == 1) | (values == -1))
        with np.errstate(all="ignore"):
            exact = values.astype(np.float64)
            steps = exact / self.step
            if self.kind is Kind.FLOAT:
                spacing = np.ldexp(1.0, np.frexp(exact)[1] - 1 - self.mantissa_bits)
                steps = exact / np.maximum(spacing, self.step)
            inside = (exact >= float(self.minimum)) & (exact <= float(self.maximum))
            return np.asarray(inside & (steps == np.floor(steps)))

    def holds_value(self, value: float) -> bool:
        return bool(self.holds(np.array(value, np.float64)))


def _integer(bits: int, signed: bool) -> DataType:
    if signed:
        half = 1 << (bits - 1)
        return DataType(f"INT{bits}", Kind.INTEGER, bits, -half, half - 1)
    return DataType("BINARY" if bits == 1 else f"UINT{bits}", Kind.INTEGER, bits, 0, 2**bits - 1)


def _minifloat(exponent: int, mantissa: int, bias: int | None) -> DataType:
    bias = bias or 2 ** (exponent - 1) - 1
    largest = (2 - 2.0**-mantissa) * 2.0 ** (2**exponent - 1 - bias)
    name = f"FLOAT<{exponent},{mantissa},{bias}>"
    step = 2.0 ** (1 - bias - mantissa)
    return DataType(name, Kind.FLOAT, 1 + exponent + mantissa, -largest, largest, step, mantissa)


FLOAT32_MAX = float(np.finfo(np.float32).max)
FLOAT32 = DataType("FLOAT32", Kind.FLOAT, 32, -FLOAT32_MAX, FLOAT32_MAX, 2.0**-149, 23)
FLOAT16 = DataType("FLOAT16", Kind.FLOAT, 16, -65504, 65504, 2.0**-24, 10)
BIPOLAR = DataType("BIPOLAR", Kind.BIPOLAR, 1, -1, 1)
TERNARY = DataType("TERNARY", Kind.INTEGER, 2, -1, 1)
BINARY = _integer(1, signed=False)
INT32 = _integer(32, signed=True)
UINT32 = _integer(32, signed=False)
_NAMED = {datatype.name: datatype for datatype in (FLOAT32, FLOAT16, BIPOLAR, TERNARY, BINARY)}
_PATTERN = re.compile(r"(U?INT)([0-9]{1,3})|(FIXED|SCALEDINT|FLOAT)<([-0-9, ]{1,20})>")


@lru_cache(maxsize=1024)
def parse_datatype(text: str) -> DataType | None:
    """The type that `text` names, or None."""
    if text in _NAMED:
        return _NAMED[text]
    match = _PATTERN.fullmatch(text)
    if match is None:
        return None
    try:
        numbers = [int(part) for part in (match[2] or match[4]).split(",")]
        return _build(match[1] or match[3], numbers) if 1 <= numbers[0] <= MAX_BITS else None
    except (ValueError, OverflowError):
        return None


def _build(family: str, numbers: list[int]) -> DataType | None:
    match family, numbers:
        case ("INT" | "UINT", [bits]):
            return _integer(bits, signed=family == "INT")
        case ("SCALEDINT", [bits]):
            return DataType(f"SCALEDINT<{bits}>", Kind.SCALED, bits, -np.inf, np.inf)
        case ("FIXED", [bits, whole]) if -MAX_BITS <= whole < bits:
            step, half = 2.0 ** (whole - bits), 2 ** (bits - 1)
            name = f"FIXED<{bits},{whole}>"
            return DataType(name, Kind.FIXED, bits, -half * step, (half - 1) * step, step)
        case ("FLOAT", [exponent, mantissa, *bias]) if len(bias) < 2 and 0 <= mantissa <= 52:
            return _minifloat(exponent, mantissa, bias[0] if bias else None)
    return None


def integer_type(bits: int, signed: bool) -> DataType:
    """A quantiser's type: one signed bit means -1 or +1."""
    return BIPOLAR if bits == 1 and signed else _integer(bits, signed)


def smallest_for(value: float) -> DataType:
    """FINN's choice of type for an extreme value. It looks at that end of the range only."""
    if not abs(value) < 2**MAX_BITS or value != int(value):
        return FLOAT32
    whole = int(value)
    if whole >= 0:
        return _integer(max(1, whole.bit_length()), signed=False)
    return BIPOLAR if whole == -1 else _integer((-whole - 1).bit_length() + 1, signed=True)


def smallest_holding(types: Iterable[DataType], values: Iterable[float] = ()) -> DataType:
    """The narrowest type that holds every value of `types`, and `values` too."""
    distinct = list(dict.fromkeys(types))
    extra = list(values)
    if len(distinct) == 1 and all(distinct[0].holds_value(value) for value in extra):
        return distinct[0]
    if not all(t.is_integer for t in distinct) or not all(float(v).is_integer() for v in extra):
        return FLOAT32
    low = int(min([t.minimum for t in distinct] + extra))
    high = int(max([t.maximum for t in distinct] + extra))
    if low >= 0:
        return smallest_for(high)
    if low == -1 and high <= 1:
        return TERNARY
    return _integer(max((-low - 1).bit_length(), high.bit_length()) + 1, signed=True)


def product_type(types: list[DataType], may_negate: bool = False) -> DataType:
    """FINN's type for sums and products: a 32-bit integer if every operand is an integer."""
    if not all(datatype.is_integer for datatype in types):
        return FLOAT32
    return INT32 if may_negate or any(datatype.signed for datatype in types) else UINT32
