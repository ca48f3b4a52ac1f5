"""A test set that is fitted to a model, and hands out any of its samples in the model's form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import shape_text, shapes_conflict
from stitchboard.model.support.errors import InputError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.samples.axes import Arrangement, arrange
from stitchboard.passes.samples.ports import PICTURE_CHANNELS, Port, ports_of
from stitchboard.passes.samples.reading import Order, Question, Reading, Scaling
from stitchboard.passes.samples.scaling import PIXELS, Conversion, Extent, conversion, extent_of
from stitchboard.passes.samples.sources import Column, Data, Found, Pictures, find
from stitchboard.passes.samples.stages import (
    decoded,
    encoded,
    is_same_scale,
    paired_ports,
    reshaped,
)
from stitchboard.passes.samples.typed import typed_inputs

_SMALLEST_PICTURE = 8  # pixels a side


@dataclass(frozen=True, eq=False)
class Lane:
    """The way from a column of the test set to one input."""

    port: Port
    values: Array | Pictures
    count: int
    arrangement: Arrangement
    extent: Extent | None
    conversion: Conversion
    is_bgr: bool
    goes_to: Port | None = None  # another model's input, which gets the same real values

    @property
    def note(self) -> str:
        """What was done to the samples that the user may not expect."""
        seen, moves_to, wanted = self.arrangement
        moved = f"Each sample was transposed from {shape_text(seen)} to {shape_text(wanted)}. "
        is_said = moves_to is not None and not isinstance(self.values, Pictures)
        return f"{moved * is_said}{self.conversion.note}".strip()

    def stored(self, indices: Array) -> Array:
        """Samples in the input's shape, with the values that the test set has."""
        indices = indices % self.count  # one sample serves for all
        if isinstance(self.values, Pictures):
            return self.arrangement.apply(self.values.take(indices))
        return self.arrangement.apply(self.values.reshape(self.count, -1)[indices])

    def take(self, indices: Array) -> Array:
        port, values = self.port, self.conversion.scaled(self.stored(indices), self.port.order)
        if self.is_bgr:
            values = _blue_first(values, port)
        if self.goes_to is None:
            return encoded(port, values) if self.conversion.encodes else values
        real = values if self.conversion.encodes else decoded(port, values)
        return encoded(self.goes_to, reshaped(real, port, self.goes_to))

    def picture(self, index: int) -> Array | None:
        """A sample as height × width × channels bytes, if it looks like a picture."""
        if isinstance(self.values, Pictures):
            return np.asarray(self.values.take(np.array([index]))[0])
        if self.extent is None or not np.isfinite(sample := self.stored(np.array([index]))).all():
            return None
        sample = np.squeeze(sample)
        if sample.ndim == 1 and (side := round(sample.size**0.5)) ** 2 == sample.size:
            sample = sample.reshape(side, side)
        if sample.ndim == 3 and self.port.order is Order.FIRST:
            sample = np.moveaxis(sample, 0, -1)
        sample = sample[..., None] if sample.ndim == 2 else sample
        if sample.ndim != 3 or sample.shape[2] not in PICTURE_CHANNELS:
            return None
        if min(sample.shape[:2]) < _SMALLEST_PICTURE:
            return None
        low, high = self.extent[:2]
        return np.asarray(np.rint((sample.astype(float) - low) * 255 / (high - low or 1)), np.uint8)

    def signals(self, index: int) -> Array | None:
        """A sample as channels × points from 0 to 1, if it is a few series of numbers."""
        if isinstance(self.values, Pictures) or self.extent is None:
            return None
        sample = np.atleast_2d(np.squeeze(self.stored(np.array([index])))).astype(float)
        sample = sample.T if sample.shape[0] > sample.shape[-1] else sample
        if sample.ndim != 2 or sample.shape[1] < 2 or not np.isfinite(sample).all():
            return None
        return np.asarray((sample - sample.min()) / (np.ptp(sample) or 1))


def _blue_first(values: Array, port: Port) -> Array:
    axis = 1 if port.order is Order.FIRST else -1
    if values.ndim < 3 or values.shape[axis] < 3:
        raise InputError(f"The input {port.name} has no colour channels to put in BGR order.")
    return np.take(values, [2, 1, 0, *range(3, values.shape[axis])], axis)


def _lane(port: Port, column: Column, reading: Reading, is_lenient: bool = False) -> Lane:
    """`is_lenient` passes values on as they are where it would otherwise ask."""
    values, layout, scaling = column.values, reading.layout, reading.scaling
    if isinstance(values, np.ndarray):  # or each chunk would copy all of it
        values = np.asarray(values, order="C")
    is_typed_alike = isinstance(values, np.ndarray) and values.dtype == port.dtype
    if column.is_own and is_typed_alike and port.dtype.kind in "iu":
        scaling = scaling or Scaling.INTEGERS
    try:
        if isinstance(values, Pictures) and len(port.sample_shape or ()) == 3:
            moves_to = Order.FIRST if (layout or port.order) is Order.FIRST else None
            height, width, channels = values.frame
            wanted = (channels, height, width) if moves_to else values.frame
            count, arrangement = len(values.paths), Arrangement(values.frame, moves_to, wanted)
        else:
            count, arrangement = arrange(values.shape, port, layout)
        extent = PIXELS if isinstance(values, Pictures) else extent_of(values, values.size // count)
        try:
            converted = conversion(port, extent, scaling, reading.full_scale)
        except Question as doubt:
            if not is_lenient:
                raise
            facts = doubt.text.rpartition(". ")[0]
            converted = Conversion(note=f"{facts}. They were taken as they are.")
    except Question as question:
        question.input = port.name
        raise
    return Lane(port, values, count, arrangement, extent, converted, reading.bgr)


@dataclass(frozen=True, eq=False)
class Feed:
    lanes: Sequence[Lane]
    found: Found
    reading: Reading

    @property
    def count(self) -> int:
        return max(lane.count for lane in self.lanes)

    @property
    def labels(self) -> Array | None:
        return self.found.labels

    @property
    def notes(self) -> list[str]:
        return [*self.found.notes, *filter(None, (lane.note for lane in self.lanes))]

    @property
    def sample_size(self) -> int:
        """The values in one sample of all inputs."""
        return sum(prod(lane.arrangement.wanted) for lane in self.lanes)

    @property
    def batch(self) -> int:
        """The samples that the model takes at once."""
        return max((lane.goes_to or lane.port).batch for lane in self.lanes)

    def take(self, indices: Array) -> dict[str, Array]:
        """Inputs for a run of these samples. The last one fills up a batch of fixed size."""
        indices = np.pad(indices, (0, -len(indices) % self.batch), "edge")
        inputs = {}
        for lane in self.lanes:
            port, values = lane.goes_to or lane.port, lane.take(indices)
            is_grouped = port.batch > 1
            inputs[port.name] = (
                values.reshape(-1, port.batch, *values.shape[1:]) if is_grouped else values
            )
        return inputs

    def name_of(self, index: int) -> str:
        """What the user knows a sample by: its file, or its index."""
        values = self.lanes[0].values
        return "/".join(values.paths[index].parts[-2:]) if isinstance(values, Pictures) else ""

    def for_stage(self, analysis: Analysis) -> "Feed":
        """The same samples for another model."""
        lanes = []
        pairs = paired_ports(self.lanes[0].port.analysis, analysis)
        for lane, (own, other) in zip(self.lanes, pairs, strict=True):
            if is_same_scale(own, other):
                lanes.append(replace(lane, goes_to=other))
            else:  # one takes integers of unknown meaning, so the test set decides for each
                is_other_scaled = own.integers is not None and own.encoding is None
                scaling = None if is_other_scaled else self.reading.scaling
                reading = replace(self.reading, scaling=scaling)
                lanes.append(_unasked(other, Column(lane.values), reading))
        return replace(self, lanes=lanes)


def _unasked(port: Port, column: Column, reading: Reading) -> Lane:
    """A lane for a second model, whose question no choice could answer without moving the first."""
    try:
        return _lane(port, column, reading)
    except Question as question:
        facts = question.text.rpartition(". ")[0]
        raise InputError(
            f"The samples do not fit the reference. {facts}. Run merge-input-scaling on the model "
            "that takes real numbers, so that both take the same integers."
        ) from None


def _feed(lanes: list[Lane], found: Found, reading: Reading) -> Feed:
    if not lanes:
        raise InputError("The model takes no input, so it has no use for samples.")
    if len({lane.count for lane in lanes} - {1}) > 1:
        sizes = listing(f"{lane.port.name} has {lane.count}" for lane in lanes)
        raise InputError(f"The inputs hold different numbers of samples: {sizes}.")
    return Feed(lanes, found, reading)


def open_feed(
    analysis: Analysis,
    data: Data,
    reading: Reading,
    progress: Progress,
    typed: Mapping[str, Any] | None = None,
) -> Feed:
    """A labelled test set. `typed` has values for the inputs that it lacks. Raises Question."""
    ports, typed = ports_of(analysis), typed or {}
    progress.report("Reading the samples")
    found = find(data, [port for port in ports if port.name not in typed], reading, True, progress)
    lanes = {p.name: _lane(p, found.columns[p.name], reading) for p in ports if p.name not in typed}
    first = {name: lane.take(np.zeros(1, np.int64)) for name, lane in lanes.items() if typed}
    for name, values in typed_inputs(analysis, typed, first, {}).items():
        lanes[name] = _lane(Port(analysis, name), Column(values), Reading(scaling=Scaling.NONE))
    return _feed([lanes[port.name] for port in ports], found, reading)


def fitted(
    port: Port, column: Column, reading: Reading, is_literal: bool = False
) -> tuple[Any, str]:
    """A whole column as `prepare` takes it, with a note. `is_literal` rules out any guess.

    What the input takes as it is keeps its shape, so that the outputs get the same.
    """
    values, shape = column.values, port.facts.shape
    if is_literal and port.encoding is None and reading.scaling is None:
        reading = replace(reading, scaling=Scaling.NONE)
    if isinstance(values, np.ndarray) and (shape is None or not values.size):
        return values, ""
    as_given = isinstance(values, np.ndarray) and not reading.layout
    as_given = as_given and _is_taken(values.shape, port)
    may_stay = as_given and not reading.bgr
    if may_stay and reading.scaling is Scaling.NONE and port.encoding is None:
        return values, ""
    lane = _lane(port, column, reading, is_lenient=column.is_own)
    if may_stay and lane.conversion.scaling is Scaling.NONE and not lane.conversion.encodes:
        return values, lane.conversion.note
    samples = lane.take(np.arange(lane.count))
    if as_given and lane.arrangement.moves_to is None:
        samples = samples.reshape(values.shape)
    elif port.batch > 1 and lane.count % port.batch == 0:
        samples = samples.reshape(-1, port.batch, *samples.shape[1:])
    return samples, lane.note


def _is_taken(given: tuple[int, ...], port: Port) -> bool:
    shape = port.facts.shape or ()
    forms = (given, given[1:], (1, *given[1:]), (1, *given))
    return not all(shapes_conflict(form, shape) for form in forms)
