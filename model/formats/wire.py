"""Protobuf's wire format, one level at a time.

Walking it here keeps weights as slices of the file, never holds the GIL for a whole model,
and lets the writer replace single fields while all other bytes stay as they were.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from stitchboard.model.records import Bytes

Chunks = list[Bytes]
_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5


class Malformed(Exception):
    """The bytes are not a protobuf message."""


class CutShort(Malformed):
    """The bytes end inside a field."""


def _read_varint(buffer: Bytes, at: int) -> tuple[int, int]:
    if at < len(buffer) and buffer[at] < 0x80:
        return buffer[at], at + 1
    value = 0
    for shift in range(0, 70, 7):
        if at >= len(buffer):
            raise CutShort
        byte = buffer[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise Malformed


def fields(message: Bytes) -> Iterator[tuple[int, memoryview, memoryview | None]]:
    """Each field's number, its whole encoding, and its payload if it is length-delimited."""
    buffer = memoryview(message)
    at, size = 0, len(buffer)
    while at < size:
        start = at
        tag, at = _read_varint(buffer, at)
        wire_type, payload_start = tag & 7, None
        if tag < 8:
            raise Malformed
        if wire_type == _DELIMITED:
            length, payload_start = _read_varint(buffer, at)
            at = payload_start + length
        elif wire_type == _VARINT:
            at = _read_varint(buffer, at)[1]
        elif wire_type in (_FIXED64, _FIXED32):
            at += 8 if wire_type == _FIXED64 else 4
        else:
            raise Malformed
        if at > size:
            raise CutShort
        payload = None if payload_start is None else buffer[payload_start:at]
        yield tag >> 3, buffer[start:at], payload


def split(message: Bytes, wanted: Iterable[int]) -> tuple[dict[int, list[memoryview]], bytes]:
    """The payloads of the wanted fields, and a message of all the other fields."""
    payloads: dict[int, list[memoryview]] = {number: [] for number in wanted}
    rest = []
    for number, whole, payload in fields(message):
        if payload is not None and number in payloads:
            payloads[number].append(payload)
        else:
            rest.append(whole)
    return payloads, b"".join(rest)


def _varint(value: int) -> bytes:
    if value < 0x80:
        return value.to_bytes()
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def size_of(chunks: Chunks) -> int:
    return sum(map(len, chunks))


def nested(number: int, messages: Iterable[Chunks]) -> Chunks:
    """A repeated length-delimited field."""
    tag = _varint(number << 3 | _DELIMITED)
    encoded: Chunks = []
    for message in messages:
        encoded.append(tag + _varint(size_of(message)))
        encoded += message
    return encoded


def integer(number: int, value: int) -> bytes:
    return _varint(number << 3 | _VARINT) + _varint(value)


def strings(number: int, texts: Sequence[str]) -> Chunks:
    tag = _varint(number << 3 | _DELIMITED)
    encoded = (text.encode("utf-8", "surrogateescape") for text in texts)
    return [tag + _varint(len(item)) + item for item in encoded]


def text(field: str | bytes) -> str:
    """A string field as protobuf hands it over. Bytes that are not UTF-8 survive a save."""
    return field if isinstance(field, str) else field.decode("utf-8", "surrogateescape")


def rewrite(message: Bytes, replacements: Mapping[int, Chunks]) -> Chunks:
    """`message` with some fields replaced where they stood; new ones go in number order."""
    present = list(fields(message))
    absent = sorted(set(replacements) - {number for number, _, _ in present})
    pending = dict(replacements)
    result: Chunks = []
    for number, whole, _ in present:
        while absent and absent[0] < number:
            result += pending.pop(absent.pop(0))
        result += pending.pop(number, []) if number in replacements else [whole]
    for number in absent:
        result += pending[number]
    return result
