"""TensorData over ONNX's three ways to store values: inline, in a side file, and sparse."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from stitchboard.model.errors import DataError
from stitchboard.model.formats import wire
from stitchboard.model.formats.lazy import Chunk, FileSlice, blocks, in_memory
from stitchboard.model.formats.outline import Outline, Source, chunks_of
from stitchboard.model.formats.side_files import SideFile, SideFiles
from stitchboard.model.tensor_data import Array, TensorData
from stitchboard.model.value_types import (
    ELEMENT_NAMES,
    UNDEFINED,
    element_bits,
    element_name,
    shape_text,
)
from stitchboard.model.wording import byte_size

_RAW_DATA = TensorProto.RAW_DATA_FIELD_NUMBER
DATA_FIELDS = (4, 5, 6, 7, _RAW_DATA, 10, 11)
# Packed floats and doubles lie just as raw data does.
_LIKE_RAW: dict[int, int] = {
    TensorProto.FLOAT: TensorProto.FLOAT_DATA_FIELD_NUMBER,
    TensorProto.COMPLEX64: TensorProto.FLOAT_DATA_FIELD_NUMBER,
    TensorProto.DOUBLE: TensorProto.DOUBLE_DATA_FIELD_NUMBER,
    TensorProto.COMPLEX128: TensorProto.DOUBLE_DATA_FIELD_NUMBER,
}
_COPY_LIMIT = 512  # below this, letting protobuf copy the values beats walking the fields
_DENSE_LIMIT = 1 << 31  # a few bytes of sparse data can declare any size


class StoredTensor(TensorData):
    """A TensorProto as it lies in the model file."""

    def __init__(self, source: Source, header: TensorProto) -> None:
        super().__init__(header.data_type, tuple(header.dims))
        self.source = source
        self.name = wire.text(header.name)

    @abstractmethod
    def raw(self) -> Chunk | None:
        """The values as ONNX lays them out, unread; None if they are stored as a list."""

    def blocks(self) -> Iterator[Array]:
        raw = None if self.fault() else self.raw()
        if raw is None or element_bits(self.element) % 8:
            yield from super().blocks()
        else:
            dtype = helper.tensor_dtype_to_np_dtype(self.element)
            yield from (np.frombuffer(block, dtype) for block in blocks([raw]))

    def _header_fault(self) -> str | None:
        if self.element == UNDEFINED:
            return "its element type is not set"
        if self.element not in ELEMENT_NAMES:
            return f"its element type, {self.element}, is not one that ONNX defines"
        if any(size < 0 for size in self.shape):
            return f"its shape, {shape_text(self.shape)}, has a negative size"
        return None

    def _length_fault(self, length: int) -> str | None:
        if length == self.byte_count:
            return None
        needed = f"{shape_text(self.shape)} {element_name(self.element)}"
        return f"it holds {length:,} bytes, but {needed} takes {self.byte_count:,}"

    def _from_raw(self, raw: Chunk) -> Array:
        try:
            if element_bits(self.element) % 8:
                return unpack(bytes(raw), self.element, self.shape)
            dtype = helper.tensor_dtype_to_np_dtype(self.element)
            return np.frombuffer(in_memory(raw), dtype).reshape(self.shape)
        except (ValueError, TypeError, KeyError):
            raise DataError(self._unfilled) from None

    def _from_list(self) -> Array:
        try:
            return _decode(TensorProto.FromString(bytes(self.source)))
        except (ValueError, TypeError, KeyError, DecodeError):
            raise DataError(self._unfilled) from None

    @property
    def _unfilled(self) -> str:
        return f"its values do not fill its shape, {shape_text(self.shape)}"


class InlineTensor(StoredTensor):
    def __init__(self, source: Source, header: TensorProto, raw: Chunk | None) -> None:
        super().__init__(source, header)
        self._raw = raw

    @property
    def storage(self) -> str:
        return "in the model file"

    def raw(self) -> Chunk | None:
        return self._raw

    def _stored_fault(self) -> str | None:
        if fault := self._header_fault():
            return fault
        return None if self._raw is None else self._length_fault(len(self._raw))

    def _decoded(self) -> Array:
        return self._from_list() if self._raw is None else self._from_raw(self._raw)

    @cached_property
    def _values(self) -> Array | str:
        """The array, or why there is none. Raw data is viewed in place."""
        try:
            return self._stored_fault() or self._decoded()
        except DataError as cause:
            return str(cause)

    def fault(self) -> str | None:
        return self._values if isinstance(self._values, str) else None

    def array(self) -> Array:
        if isinstance(self._values, str):
            raise DataError(self._values)
        return self._values


class LazyTensor(InlineTensor):
    """Its values are still in the model file. They are read for each use, and never kept."""

    def __init__(self, source: Outline, header: TensorProto, raw: Chunk | None) -> None:
        super().__init__(source, header, raw)
        self._slices = [chunk for chunk in chunks_of(source) if isinstance(chunk, FileSlice)]
        self.is_external = self._stored_fault() is None  # so any fault is then the file's

    def fault(self) -> str | None:
        faults = (piece.file.fault() for piece in self._slices)
        return self._stored_fault() or next(filter(None, faults), None)

    def array(self) -> Array:
        if fault := self._stored_fault():
            raise DataError(fault)
        return self._decoded()


class ExternalTensor(StoredTensor):
    is_external = True

    def __init__(self, source: Source, header: TensorProto, side_files: SideFiles) -> None:
        super().__init__(source, header)
        entries = {entry.key: wire.text(entry.value) for entry in header.external_data}
        self.file: SideFile = side_files.get(entries.get("location", ""))
        self._offset = entries.get("offset", "0")
        self._length = entries.get("length")

    @property
    def storage(self) -> str:
        return f"in {self.file.location}"

    def fault(self) -> str | None:
        if fault := self._header_fault() or self.file.fault():
            return fault
        if not self._offset.isdecimal() or not (self._length or "0").isdecimal():
            return "its external offset or length is not a whole number"
        if self._length and (fault := self._length_fault(int(self._length))):
            return fault
        missing = int(self._offset) + self.byte_count - self.file.size()
        if missing > 0:
            return f"its external file {self.file.location} ends {byte_size(missing)} too soon"
        return None

    def raw(self) -> Chunk:
        if fault := self.fault():
            raise DataError(fault)
        return self.file.read(int(self._offset), self.byte_count)

    def array(self) -> Array:
        return self._from_raw(self.raw())


class SparseTensor(TensorData):
    def __init__(self, source: Source, side_files: SideFiles) -> None:
        parts, rest = wire.split(source, (1, 2))
        proto = SparseTensorProto.FromString(rest)
        self.source = source
        self.values, self.indices = (
            read_tensor(wire.merged(p), side_files) for p in parts.values()
        )
        self.name = self.values.name
        super().__init__(self.values.element, tuple(proto.dims))

    @property
    def storage(self) -> str:
        return f"sparse, {self.values.size:,} stored values"

    def _positions(self) -> Array:
        indices = self.indices.array()
        if indices.ndim == 2:
            return np.asarray(np.ravel_multi_index(tuple(indices.T), self.shape))
        np.unravel_index(indices, self.shape)  # raises if one is outside
        return indices

    def fault(self) -> str | None:
        if not self.values.size:
            return None
        if fault := self.values.fault() or self.indices.fault():
            return fault
        try:
            if self._positions().size == self.values.size:
                return None
        except (ValueError, TypeError):
            pass
        return "its sparse indices do not match its values and shape"

    def array(self) -> Array:
        if fault := self.fault():
            raise DataError(fault)
        if self.byte_count > _DENSE_LIMIT or min(self.shape, default=0) < 0:
            raise DataError(f"a dense {shape_text(self.shape)} array is too large")
        values = self.values.array()
        dense = np.zeros(prod(self.shape), values.dtype)
        if values.size:
            dense[self._positions()] = values.reshape(-1)
        dense.flags.writeable = False
        return dense.reshape(self.shape)


def _decode(proto: TensorProto) -> Array:
    values = numpy_helper.to_array(proto)
    values.flags.writeable = False
    return values


def read_tensor(source: Source, side_files: SideFiles) -> StoredTensor:
    raw: Chunk | None
    if len(source) < _COPY_LIMIT:
        header = TensorProto.FromString(bytes(source))
        raw = header.raw_data if header.HasField("raw_data") else None
    else:
        payloads, rest = wire.split(source, DATA_FIELDS)
        header = TensorProto.FromString(rest)
        floats = payloads.get(_LIKE_RAW.get(header.data_type, 0), [])
        is_like_raw = len(floats) == 1 and not (header.float_data or header.double_data)
        raw = payloads[_RAW_DATA][-1] if payloads[_RAW_DATA] else floats[0] if is_like_raw else None
    if header.data_location == TensorProto.EXTERNAL:
        return ExternalTensor(source, header, side_files)
    if isinstance(source, Outline) and any(isinstance(c, FileSlice) for c in chunks_of(source)):
        return LazyTensor(source, header, raw)
    return InlineTensor(source, header, raw)


def tensor_from_array(values: Array) -> TensorData:
    return read_tensor(numpy_helper.from_array(values).SerializeToString(), SideFiles(None))


def pack(values: Array) -> bytes:
    """As ONNX and its runtimes lay values out, with those narrower than a byte packed."""
    return bytes(numpy_helper.from_array(values).raw_data)


def unpack(raw: bytes, element: int, shape: tuple[int, ...]) -> Array:
    return _decode(TensorProto(data_type=element, dims=shape, raw_data=raw))


def numpy_type(element: int) -> np.dtype[Any] | None:
    try:
        return np.dtype(helper.tensor_dtype_to_np_dtype(element))
    except KeyError:
        return None


def element_of(values: Array) -> int:
    is_text = values.dtype.kind in "OSU"
    return TensorProto.STRING if is_text else int(helper.np_dtype_to_tensor_dtype(values.dtype))


def side_files_of(data: TensorData) -> list[SideFile]:
    parts = [data.values, data.indices] if isinstance(data, SparseTensor) else [data]
    return [part.file for part in parts if isinstance(part, ExternalTensor)]
