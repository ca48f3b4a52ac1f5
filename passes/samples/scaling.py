"""Brings values into the range that an input takes, where the model shows what that is."""

from math import ceil, inf, log
from typing import NamedTuple

import numpy as np

from stitchboard.model.ir.datatypes import BIPOLAR
from stitchboard.model.ir.encodings import Encoding
from stitchboard.model.ir.tensor_data import Array, computable, is_real
from stitchboard.model.support.errors import InputError
from stitchboard.model.support.progress import paced
from stitchboard.model.support.wording import number
from stitchboard.passes.samples.ports import Port, Range
from stitchboard.passes.samples.reading import Order, Question, Scaling, divided_title

_BLOCK = 1 << 20  # values
_WHITE, _BRIGHT = 255, 200  # a set of pictures nearly always has a pixel above the second
_FEWEST_PIXELS = 64
_FAR = 4  # one range is out of scale with another that is this many times as wide
_IMAGENET = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_FOR_PIXELS = (Scaling.UNIT, Scaling.SIGNED, Scaling.IMAGENET)


class Extent(NamedTuple):
    """The range of a test set's values."""

    low: float
    high: float
    is_whole: bool
    is_pixels: bool = False  # they are surely the bytes of pictures

    @property
    def text(self) -> str:
        return f"from {self.low:.4g} to {self.high:.4g}"

    def within(self, low: float, high: float) -> bool:
        return low <= self.low and self.high <= high

    def overshoots(self, span: Range) -> bool:
        reach = _FAR * max(map(abs, span))
        return reach > 0 and not self.within(-reach, reach)


PIXELS = Extent(0, _WHITE, is_whole=True, is_pixels=True)


def extent_of(values: Array, sample_size: int) -> Extent | None:
    """The extent of the finite values. Text has none."""
    if not is_real(values):
        return None
    low, high, is_whole, flat = inf, -inf, True, values.reshape(-1)
    for start in paced(range(0, flat.size, _BLOCK)):
        block = computable(flat[start : start + _BLOCK])
        if block.dtype.kind == "f":
            block = block[np.isfinite(block)]
            is_whole = is_whole and bool((block == np.rint(block)).all())
        if block.size:
            low, high = min(low, float(block.min())), max(high, float(block.max()))
    is_pixels = is_whole and low >= 0 and _BRIGHT <= high <= _WHITE
    found = Extent(low, high, is_whole, is_pixels and sample_size >= _FEWEST_PIXELS)
    return found if low <= high else None


class Conversion(NamedTuple):
    scaling: Scaling = Scaling.NONE
    is_unit: bool = False  # the test set runs from 0 to 1, and not to 255
    encodes: bool = False  # its values are real ones, for an input that has an encoding
    note: str = ""
    white: float = _WHITE  # the value that becomes 1

    def scaled(self, samples: Array, order: Order) -> Array:
        """Samples in the input's shape, before any encoding."""
        scaling = self.scaling
        if scaling in (Scaling.NONE, Scaling.INTEGERS):
            return samples
        values = samples.astype(np.float32)
        if scaling not in _FOR_PIXELS:
            values = np.rint(values * _WHITE) if self.is_unit else values
            return values - 128 * (scaling is Scaling.SIGNED_BYTES)
        values = values if self.is_unit else values / np.float32(self.white)
        if scaling is not Scaling.IMAGENET:
            return values if scaling is Scaling.UNIT else 2 * values - 1
        spread = (1,) * (values.ndim - 2) if order is Order.FIRST else ()
        if values.shape[-1 - len(spread)] != 3:
            raise InputError(
                "ImageNet's mean and std are for three channels. Choose another scaling."
            )
        mean, std = _IMAGENET.reshape(2, 3, *spread)
        return np.asarray((values - mean) / std)

    def extent_after(self, extent: Extent) -> Extent:
        if self.scaling in (Scaling.NONE, Scaling.INTEGERS):
            return extent
        ends = self.scaled(np.repeat([[extent.low], [extent.high]], 3, 1), Order.LAST)
        is_whole = extent.is_whole if self.is_unit else False
        if self.scaling not in _FOR_PIXELS:
            is_whole = self.is_unit or extent.is_whole
        is_whole = is_whole and self.scaling is not Scaling.IMAGENET
        return Extent(float(ends.min()), float(ends.max()), is_whole)


def _ask(text: str, *choices: Scaling, seen: Extent | None = None) -> Question:
    """`seen` adds the choice to divide by the largest value, if they are no pixels."""
    titles = {item.value: item.title_text for item in choices}
    if seen and seen.low >= 0 and 1 < seen.high < 1e9 and not seen.is_pixels:
        top = ceil(seen.high)
        titles = {f"0..{top}": divided_title(top), **titles}
    return Question(text, "scaling", titles)


def _is_centred(span: Range | None, high: float) -> bool:
    """Whether a quantiser's range sits in the middle of 0 to `high`."""
    if span is None:
        return False
    return high / 4 <= sum(span) / 2 <= 3 * high / 4 and span[0] >= -high / 4


def _holds(port: Port, extent: Extent) -> bool:
    integers = port.integers
    if integers is None:
        return True
    is_held = extent.is_whole and extent.within(integers.minimum, integers.maximum)
    return is_held and not (integers == BIPOLAR and 0 in (extent.low, extent.high))


def conversion(
    port: Port, extent: Extent | None, scaling: Scaling | None, full_scale: float | None = None
) -> Conversion:
    """How values of this extent reach the input. Raises Question if that is in doubt."""
    if extent is None or scaling is Scaling.INTEGERS:
        return Conversion()
    is_chosen, note = scaling is not None, ""
    full_scale = full_scale if scaling is Scaling.UNIT else None
    if scaling is None:
        scaling = _likely(port, extent)
        if scaling is not Scaling.NONE:
            note = f"The values were divided by 255, because the input {port.name} takes 0 to 1."
    elif full_scale:
        note = f"The values were divided by {full_scale:g}."
        if not extent.within(0, full_scale):
            raise InputError(
                f"The scaling 0..{full_scale:g} divides values of that range by {full_scale:g}, "
                f"but those for {port.name} run {extent.text}. Choose another scaling."
            )
    elif scaling is not Scaling.NONE and not extent.within(0, _WHITE):
        raise InputError(
            f"The scaling {scaling} is for pixels from 0 to 255 or 0 to 1, but the values for "
            f"{port.name} run {extent.text}. Choose the scaling none."
        )
    found = Conversion(
        scaling, extent.high <= 1 and not full_scale, False, note, full_scale or _WHITE
    )
    after = found.extent_after(extent)
    if port.encoding is not None:
        is_real_valued = scaling in _FOR_PIXELS or _is_real(port, port.encoding, after, is_chosen)
        return found._replace(encodes=is_real_valued)
    if scaling is not Scaling.NONE and not _holds(port, after):
        raise InputError(
            f"The input {port.name} takes {port.integers}, which cannot hold the scaling "
            f"{scaling} of these values. Choose another scaling."
        )
    return found


def _likely(port: Port, extent: Extent) -> Scaling:
    name, span, encoding = port.name, port.span, port.encoding
    values = f"The values for {name} run {extent.text}"
    if encoding is not None:
        span = encoding.real_range
        is_held = extent.is_whole and extent.within(encoding.lowest, encoding.highest)
        # merge-input-scaling divides first, and its integers are the pixels by definition.
        if extent.is_pixels and not (is_held and encoding.steps[0][0] == "Div"):
            ends = [encoding.real(np.array(end)).mean() for end in port.span or ()]
            if _is_centred((min(ends), max(ends)) if ends else span, 1):
                return Scaling.UNIT
        is_dim = extent.low >= 0 and _FAR * extent.high < encoding.highest
        if is_held and is_dim and encoding.steps[0][0] == "Div" and extent.overshoots(span):
            question = (
                f"{values}, but it takes integers up to {encoding.highest}, which stand for "
                f"{number(span[0])} to {number(span[1])}. How should they be scaled?"
            )
            raise _ask(question, Scaling.INTEGERS, seen=extent)
        if is_held:
            return Scaling.NONE
    elif port.integers is not None:
        if _holds(port, extent):
            return Scaling.NONE
        raise _ask_for_integers(port, extent)
    if extent.is_pixels and _is_centred(span, 1):
        return Scaling.UNIT
    if _is_centred(span, _WHITE) and extent.within(0, 1) and not extent.is_whole:
        question = f"{values}, but the model takes about 0 to 255. How should they be scaled?"
        raise _ask(question, Scaling.BYTES, Scaling.NONE)
    resolves_pixels = span is not None and (span[1] >= _BRIGHT or _is_centred(span, _WHITE))
    is_too_large = span is not None and extent.within(0, _WHITE) and extent.overshoots(span)
    if is_too_large or (extent.is_pixels and not resolves_pixels):
        takes = "does not show which range it takes"
        if span is not None and span[0] < span[1]:
            takes = f"tells apart only those from {span[0]:.3g} to {span[1]:.3g}"
        question = f"{values}, and the model {takes}. To which range should 0 to 255 be scaled?"
        if not extent.is_pixels:
            question = f"{values}, and the model {takes}. How should they be scaled?"
        raise _ask(question, *_FOR_PIXELS, Scaling.SIGNED_BYTES, Scaling.NONE, seen=extent)
    return Scaling.NONE


def _ask_for_integers(port: Port, extent: Extent) -> Question:
    """The question for an input whose integers have no known meaning, and cannot hold these."""
    for_pixels = (Scaling.BYTES, Scaling.SIGNED_BYTES, Scaling.SIGNED)
    fitting = [
        item
        for item in (for_pixels if extent.within(0, _WHITE) else ())
        if _holds(port, Conversion(item, extent.high <= 1).extent_after(extent))
    ]
    return _ask(
        f"The values for {port.name} run {extent.text}, but it takes {port.integers}, and the "
        "model does not say what those stand for. If it is a partition, use its parent. How should "
        "they be scaled?",
        *fitting,
        Scaling.NONE,
    )


def _is_real(port: Port, encoding: Encoding, extent: Extent, is_chosen: bool) -> bool:
    """Whether values are those that the export took, and not already the input's integers."""
    if not (extent.is_whole and extent.within(encoding.lowest, encoding.highest)):
        return True
    low, high = real = encoding.real_range
    if extent.overshoots(real) or real == (encoding.lowest, encoding.highest):
        return False
    # Both readings fit. A test set spans most of the range that it is meant for.
    spread = extent.high - extent.low
    if not spread:
        return False
    widths = (high - low, encoding.highest - encoding.lowest)
    as_real, as_integers = (abs(log(spread / width)) for width in widths)
    if is_chosen or abs(as_real - as_integers) > log(_FAR):
        return as_real < as_integers + log(_FAR)
    raise _ask(
        f"The values for {port.name} are whole numbers {extent.text}. It takes integers that stand "
        f"for {number(low)} to {number(high)}. Are they still to be quantised, or those integers?",
        Scaling.NONE,
        Scaling.INTEGERS,
    )
