"""Tells constants apart by their values, however they are stored."""

from hashlib import blake2b
from weakref import WeakKeyDictionary

import numpy as np

from stitchboard.model.errors import DataError
from stitchboard.model.tensor_data import TensorData

_known: WeakKeyDictionary[TensorData, bytes] = WeakKeyDictionary()


def fingerprint(data: TensorData) -> bytes:
    if data not in _known:
        digest = blake2b(repr((data.element, data.shape)).encode(), digest_size=16)
        try:
            values = data.array()
            is_text = values.dtype.kind in "OSU"
            digest.update(
                repr(values.tolist()).encode()
                if is_text
                else np.ascontiguousarray(values).tobytes()
            )
        except DataError:
            digest.update(data.storage.encode(errors="replace"))
        _known[data] = digest.digest()
    return _known[data]
