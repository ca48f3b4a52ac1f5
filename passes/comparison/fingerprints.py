"""Tells constants apart by their values, however they are stored."""

from hashlib import blake2b
from weakref import WeakKeyDictionary

import numpy as np

from stitchboard.model.formats.onnx.tensors import StoredTensor
from stitchboard.model.ir.tensor_data import Array, TensorData
from stitchboard.model.ir.value_types import element_bits
from stitchboard.model.storage.file_slices import part_of
from stitchboard.model.support.errors import DataError

_LEADING_BYTES = 256
_known: WeakKeyDictionary[TensorData, bytes] = WeakKeyDictionary()


def fingerprint(data: TensorData) -> bytes:
    if data not in _known:
        digest = blake2b(repr((data.element, data.shape)).encode(), digest_size=16)
        try:
            for block in data.blocks():
                digest.update(_bytes_of(block))
        except DataError:
            digest.update(data.storage.encode(errors="replace"))
        _known[data] = digest.digest()
    return _known[data]


def leading_bytes(data: TensorData) -> object:
    """The first bytes of a constant: a cheap test for equality, even of a large weight."""
    try:
        if isinstance(data, StoredTensor) and element_bits(data.element) % 8 == 0:
            raw = None if data.fault() else data.raw()
            if raw is not None:
                return bytes(part_of(raw, 0, _LEADING_BYTES))
        start = data.array().reshape(-1)[:_LEADING_BYTES]
    except DataError:
        return None
    return bytes(_bytes_of(start)[:_LEADING_BYTES])


def _bytes_of(values: Array) -> memoryview:
    """The bytes of an array, without a copy, which would hold the GIL."""
    if values.dtype.kind in "OSU":
        return memoryview(repr(values.tolist()).encode())
    return np.ascontiguousarray(values).view(np.uint8).data
