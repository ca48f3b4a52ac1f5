"""Brings samples into an input's shape: channels first or last, flat rows, and axes of size 1."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import Dim, shape_text, shapes_conflict
from stitchboard.model.support.errors import InputError
from stitchboard.passes.samples.ports import PICTURE_CHANNELS, Port
from stitchboard.passes.samples.reading import Order, Question

Sizes = tuple[int, ...]
_MOST_CHANNELS = max(PICTURE_CHANNELS)


class Arrangement(NamedTuple):
    """Each sample is seen in the shape `seen`, has one end axis moved, and is given `wanted`."""

    seen: Sizes
    moves_to: Order | None  # where the channels go
    wanted: Sizes

    def apply(self, samples: Array) -> Array:
        values = samples.reshape(len(samples), *self.seen)
        if self.moves_to is not None:
            values = values.transpose(0, *_moved(range(1, values.ndim), self.moves_to))
        return values.reshape(len(samples), *self.wanted)


def _moved(items: Sequence[int], to: Order) -> Sizes:
    return (items[-1], *items[:-1]) if to is Order.FIRST else (*items[1:], items[0])


def _other(order: Order) -> Order:
    return Order.LAST if order is Order.FIRST else Order.FIRST


def without_ones(shape: Sizes) -> Sizes:
    return tuple(size for size in shape if size != 1)


def _as(sizes: Sizes, shape: Sequence[Dim]) -> Sizes | None:
    """The sizes as `shape`, if axes of size 1 are all that differs."""
    if not shapes_conflict(sizes, shape):
        return sizes
    core = without_ones(sizes)
    if shapes_conflict(core, [dim for dim in shape if dim != 1]):
        return None
    rest = iter(core)
    return tuple(1 if dim == 1 else next(rest) for dim in shape)


def _order_of(shape: Sizes) -> Order:
    return Order.LAST if shape[-1] < shape[0] else Order.FIRST


def _has_channels(shape: Sizes) -> bool:
    """Whether a sample of this shape can be flattened in two ways that people use."""
    core = without_ones(shape)
    return len(core) > 2 or (len(core) == 2 and min(core) <= _MOST_CHANNELS)


def _ways(sample: Sizes, port: Port, layout: Order | None) -> Iterator[Arrangement]:
    shape, core = port.sample_shape, without_ones(sample)
    if shape is None:
        yield Arrangement(sample, None, sample)
        return
    if wanted := _as(sample, shape):
        # With equal sides, only the user can say that the channels are at the other end.
        is_cube = len(core) == len(shape) > 1 and len(set(core)) == 1
        is_turned = is_cube and layout not in (None, port.order)
        yield Arrangement(core, port.order if is_turned else None, wanted)
    elif wanted is not None:
        yield Arrangement((), None, ())
    for to in (port.order, _other(port.order)) if len(core) > 1 else ():
        if wanted := _as(_moved(core, to), shape):
            yield Arrangement(core, to, wanted)
    if prod(sample) != port.sample_size:
        return
    wanted = tuple(dim for dim in shape if isinstance(dim, int))
    is_flat, takes_flat = len(core) < 2, len(without_ones(wanted)) < 2
    shaped = without_ones(wanted) if is_flat else core
    if not (is_flat or takes_flat):
        return
    if not _has_channels(shaped):
        yield Arrangement(sample, None, wanted)
    elif layout is None:
        side = "Each sample is" if is_flat else f"The input {port.name} takes"
        raise Question(
            f"{side} a flat row of {prod(sample):,} values, for {shape_text(shaped)}. "
            "Does it hold one channel after another, or the channels of each pixel together?",
            "layout",
            {order.value: order.title_text for order in Order},
        )
    elif layout is (own := _order_of(shaped)):
        yield Arrangement(sample, None, wanted)
    elif is_flat:
        yield Arrangement(_moved(shaped, layout), own, wanted)
    else:
        yield Arrangement(shaped, layout, wanted)


def arrange(shape: Sizes, port: Port, layout: Order | None) -> tuple[int, Arrangement]:
    """The number of samples in an array of this shape, and how they fit the input."""
    # The samples lie along the first axis, or there is one, or they come in batches.
    for lead in (1, 0, 2):
        if lead <= len(shape) and all(shape):
            for way in _ways(shape[lead:], port, layout):
                return prod(shape[:lead]), way
    facts = port.facts
    letters = f" ({''.join(facts.layout)})" if len(facts.layout) > 2 else ""
    raise InputError(
        f"The shape of the input {port.name} is {shape_text(shape)}, "
        f"but the model takes {shape_text(facts.shape)}{letters}."
    )


def could_feed(shape: Sizes, port: Port) -> bool:
    try:
        arrange(shape, port, Order.FIRST)
    except InputError:
        return False
    return True
