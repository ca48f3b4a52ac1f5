"""Notices a test set that is scaled otherwise than the model's first quantiser expects."""

from collections.abc import Iterator

import numpy as np

from stitchboard.model.ir.tensor_data import Array, computable
from stitchboard.passes.samples.feed import Feed
from stitchboard.passes.samples.ports import Port, Range
from stitchboard.passes.samples.stages import decoded

# Of the range's width. Few levels saturate by design, so only values that lie far out count.
_OUTSIDE, _FAR_OUTSIDE = 0.01, 0.51
_MANY = 0.05  # of the values
_NARROW = 1 / 8  # of the range: three bits go unused
_FEWEST_VALUES = 256


def _real_range(port: Port) -> Range | None:
    """The real values that the input tells apart."""
    if (encoding := port.encoding) is None:
        return port.span
    low, high = encoding.real_range
    ends = [encoding.real(np.array(end)) for end in port.span or ()]
    return (max(low, float(np.min(ends))), min(high, float(np.max(ends)))) if ends else (low, high)


def range_doubts(feed: Feed, indices: Array) -> Iterator[str]:
    """A warning for each input whose range the samples at `indices` overrun or hardly use."""
    for lane in feed.lanes:
        port, span = lane.port, _real_range(lane.port)
        if span is None or lane.extent is None or (width := span[1] - span[0]) <= 0:
            continue
        values = lane.conversion.scaled(lane.stored(indices), port.order)
        values = computable(values if lane.conversion.encodes else decoded(port, values))
        if not (values := values[np.isfinite(values)].astype(np.float32)).size:
            continue
        beyond = np.maximum(span[0] - values, values - span[1]) / width
        takes = f"the range that the model tells apart, {span[0]:.3g} to {span[1]:.3g}"
        seen = f"from {values.min():.3g} to {values.max():.3g}"
        if np.mean(beyond > _FAR_OUTSIDE) > _MANY:
            yield (
                f"About {np.mean(beyond > _OUTSIDE):.0%} of the values for {port.name} lie outside "
                f"{takes}: they run {seen}. Check that they are scaled as in training."
            )
        elif values.size >= _FEWEST_VALUES and np.ptp(values) < _NARROW * width:
            yield (
                f"The values for {port.name} run only {seen}, a small part of {takes}. Check that "
                "they are scaled as in training."
            )
