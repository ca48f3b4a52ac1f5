"""The one interface behind which all weights sit, wherever their bytes are."""

from abc import ABC, abstractmethod
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stitchboard.model.datatypes import DataType
from stitchboard.model.errors import DataError
from stitchboard.model.value_types import element_bits

Array = NDArray[Any]
_BLOCK = 1 << 20  # elements tested at a time, to bound the memory that a check takes


class Outliers(NamedTuple):
    """The values of a tensor that a datatype cannot hold."""

    total: int
    example: float


class TensorData(ABC):
    """Constant values, decoded only when asked for."""

    is_external = False

    def __init__(self, element: int, shape: tuple[int, ...]) -> None:
        self.element = element
        self.shape = shape
        self.size = prod(shape)
        self._outliers: dict[DataType, Outliers | None] = {}

    @property
    def byte_count(self) -> int:
        return (self.size * element_bits(self.element) + 7) // 8

    @property
    @abstractmethod
    def storage(self) -> str:
        """Where the values are, in words."""

    @abstractmethod
    def fault(self) -> str | None:
        """Why the values cannot be read, found without reading them if possible."""

    @abstractmethod
    def array(self) -> Array:
        """The values, read-only. Raises DataError."""

    def numbers(self) -> Array | None:
        """The values as a type that numpy computes with; None if unreadable or not real numbers."""
        try:
            values = self.array()
        except DataError:
            return None
        if values.dtype.kind in "OSUc":
            return None
        return values if values.dtype.isbuiltin == 1 else values.astype(np.float32)

    def outliers(self, datatype: DataType) -> Outliers | None:
        """None if every value fits, or if the values cannot be read."""
        if datatype not in self._outliers:
            values = self.numbers()
            if values is None:
                return None
            self._outliers[datatype] = _find_outliers(values.reshape(-1), datatype)
        return self._outliers[datatype]


def _find_outliers(values: Array, datatype: DataType) -> Outliers | None:
    total, example = 0, 0.0
    for start in range(0, values.size, _BLOCK):
        block = values[start : start + _BLOCK]
        outside = block[~datatype.holds(block)]
        if outside.size and not total:
            example = float(outside[0])
        total += outside.size
    return Outliers(total, example) if total else None
