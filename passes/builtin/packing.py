"""FINN's stream layout: element 0 in the lowest bits, two's complement, padded at the top."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stitchboard.model.ir.datatypes import BIPOLAR, DataType
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.finn.layer import Stream
from stitchboard.passes.builtin.memories import bank_depth

WIDEST_ELEMENT = 64
Memory = Callable[[], str]  # makes a file's text, which is slow and not always needed


class Order(NamedTuple):
    """The order of a window whose channels go in `groups` runs: [group, tap, channel]."""

    taps: int
    groups: int


PLAIN = Order(1, 1)


def codes(values: Array, datatype: DataType) -> Array:
    return (values > 0 if datatype == BIPOLAR else values).astype(np.int64)


def words(rows: Array, bits: int) -> Array:
    """Each row of integers as the bytes of one word, the lowest first."""
    spread = np.empty((*rows.shape, bits), np.uint8)
    for bit in range(bits):
        spread[..., bit] = (rows >> bit) & 1
    return np.packbits(spread.reshape(len(rows), -1), axis=1, bitorder="little")


def memory_text(rows: Array, bits: int) -> str:
    """The text for $readmemh: one word to a line, with no more digits than it needs."""
    packed = words(rows, bits)[:, ::-1]
    lines = packed.tobytes().hex("\n", packed.shape[1]).split()
    digits = -(-rows.shape[1] * bits // 4)
    return "".join(f"{line[-digits:]}\n" for line in lines)


def in_banks(rows: Array, banks: int) -> Array:
    """Words, along the last axis but one, as the lines of sb_table_read's file."""
    *outer, depth, _ = rows.shape
    lines = bank_depth(depth, banks)
    # The last word fills the last bank, and so makes no bit vary that did not.
    whole = rows[..., np.minimum(np.arange(banks * lines), depth - 1), :]
    return whole.reshape(*outer, banks, lines, -1).swapaxes(-2, -3).reshape(*outer, lines, -1)


def memory(values: Array, datatype: DataType, per_word: int = 1) -> Memory:
    """A memory file of these values, `per_word` of them to a word, the first in the lowest bits."""
    return lambda: memory_text(codes(values, datatype).reshape(-1, per_word), datatype.bits)


def pack(values: Array, stream: Stream, order: Order = PLAIN) -> bytes:
    run = stream.shape[-1] // (order.taps * order.groups)
    ordered = values if order == PLAIN else values.reshape(-1, *order, run).transpose(0, 2, 1, 3)
    rows = codes(ordered, stream.datatype).reshape(-1, stream.per_beat)
    return words(rows, stream.datatype.bits).tobytes()


def unpack(data: bytes, stream: Stream, order: Order = PLAIN) -> Array:
    """The whole frames in `data`, one to a row."""
    datatype, size = stream.datatype, -(-stream.width // 8)
    frames = len(data) // (size * stream.beats)
    beats = np.frombuffer(data, np.uint8, frames * stream.beats * size).reshape(-1, size)
    spread = np.unpackbits(beats, axis=1, count=stream.width, bitorder="little")
    spread = spread.reshape(-1, datatype.bits)
    values: Array = np.zeros(len(spread), np.int64)
    for bit in range(datatype.bits):
        values |= spread[:, bit].astype(np.int64) << bit
    if datatype == BIPOLAR:
        values = 2 * values - 1
    elif datatype.signed:
        spare = WIDEST_ELEMENT - datatype.bits
        values = values << spare >> spare
    if order != PLAIN:
        run = stream.shape[-1] // (order.taps * order.groups)
        values = values.reshape(-1, order.groups, order.taps, run).transpose(0, 2, 1, 3)
    return values.reshape(frames, stream.beats * stream.per_beat)
