"""Finds where a function crosses thresholds, by evaluating it.

The function is sampled, the samples nearest to its peaks and jumps are moved onto those, and each
crossing between two samples is narrowed down to two neighbouring float64 values.
"""

from collections.abc import Callable
from math import ceil, log2
from typing import NamedTuple

import numpy as np

from stitchboard.model.ir.datatypes import FLOAT32_MAX
from stitchboard.model.ir.tensor_data import Array
from stitchboard.passes.lowering.rule import Blocked
from stitchboard.passes.lowering.threshold_steps import ABOVE_ZERO, JUST
from stitchboard.passes.lowering.write_back import NOISE

# Given a row and an input for each sample: the results of each stage, the function's own last.
Function = Callable[[Array, Array], list[Array]]
Signal = Callable[[Array, Array], Array]
_NEAR_ZERO = 2.0**-50  # a crossing nearer to 0 than this stands for 0
_DENSE_OCTAVES = 20  # on either side of 1
_SAMPLES = 2**19  # of all rows together
_BATCH = 4096  # inputs that cost about as much as the call that evaluates them
_MOST_CROSSINGS, _MOST_JUMPS, _MOST_TURNS = 2**22, 2**14, 2**9
TOO_WAVY = "the function before it rises and falls too often for a small table"


class Pieces(NamedTuple):
    """The stretches of the input on which the function reaches the same thresholds."""

    starts: Array  # of each but the first; a row for each channel, or one for all
    reached: Array | None  # how many in each; None if the function rises, so that `starts` count


class _Crossings(NamedTuple):
    """Each time that a signal passes a mark, in the order of rows and then of inputs."""

    row: Array
    cell: Array  # the sample before it
    mark: Array
    rises: Array


def samples_between(low: float, high: float, rows: int = 1) -> Array:
    """Inputs that are as dense at every magnitude as an activation needs."""
    per_octave = np.clip(_SAMPLES // (4 * _DENSE_OCTAVES * rows), 8, 128)
    dense = np.arange(-_DENSE_OCTAVES, _DENSE_OCTAVES, 1 / per_octave)
    sizes = np.exp2(np.append(dense, np.arange(log2(_NEAR_ZERO), log2(FLOAT32_MAX) + 2, 2)))
    even = np.linspace(low, high, 16 * per_octave if high < FLOAT32_MAX else 2)
    return np.unique(np.concatenate((-sizes, [0], sizes, even)).clip(low, high))


def find_pieces(
    function: Function,
    rows: int,
    thresholds: Array,
    inputs: Array,
    is_every_input: bool = False,
    must_rise: bool = False,
) -> Pieces | None:
    """The pieces between the first and the last of `inputs`. None if it `must_rise`, but falls."""
    if rows == 1:  # then all channels share one search
        marks, places = np.unique(thresholds, return_inverse=True)
        marks, places = marks[None], places.reshape(thresholds.shape)
    else:
        marks = np.sort(np.broadcast_to(thresholds, (rows, thresholds.shape[1])))
        places = np.broadcast_to(np.arange(marks.shape[1]), marks.shape)

    def signal(row: Array, values: Array) -> Array:
        return function(row, values)[-1]

    grid, stages = _sampled(function, rows, inputs)
    if is_every_input:
        marks = np.where(np.isfinite(marks), marks - NOISE * np.abs(marks), marks)
    elif must_rise and (np.diff(_levels(stages[-1], marks)) < 0).any():
        return None
    else:
        if (jumps := _jumps(function, grid, stages[:-1])).size:
            grid, stages = _sampled(function, rows, np.union1d(inputs, jumps))
        grid, stages[-1] = _onto_peaks(signal, grid, stages[-1], marks)
    levels = _levels(stages[-1], marks)
    found = _crossings(levels, _MOST_CROSSINGS)
    if must_rise and not found.rises.all():
        return None
    if is_every_input:
        at = (grid[found.row, found.cell] + grid[found.row, found.cell + 1]) / 2
    else:
        at = _as_thresholds(*_narrowed(signal, grid, found, marks[found.row, found.mark]), found)
    return _pieces(found, at, levels[:, 0], places)


def _sampled(function: Function, rows: int, inputs: Array) -> tuple[Array, list[Array]]:
    grid = np.tile(inputs, (rows, 1))
    stages = function(np.arange(rows).repeat(len(inputs)), grid.reshape(-1))
    return grid, [stage.reshape(grid.shape) for stage in stages]


def _levels(values: Array, marks: Array) -> Array:
    """How many of its row's marks each value reaches. Any level will do for a NaN: the last."""
    if (is_nan := np.isnan(values)).any():
        last = np.maximum.accumulate(np.where(is_nan, 0, np.arange(values.shape[1])), axis=1)
        values = np.fmax(np.take_along_axis(values, last, 1), -np.inf)
    return np.stack([np.searchsorted(*row, "right") for row in zip(marks, values, strict=True)])


def _crossings(levels: Array, most: int) -> _Crossings:
    changes = np.diff(levels)
    if np.abs(changes).sum() > most:
        raise Blocked(TOO_WAVY)
    row, cell = np.nonzero(changes)
    counts = np.abs(changes[row, cell]).astype(np.intp)
    nth = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    row, cell = row.repeat(counts), cell.repeat(counts)
    rises = changes[row, cell] > 0
    return _Crossings(row, cell, levels[row, cell] + np.where(rises, nth, -1 - nth), rises)


def _jumps(function: Function, grid: Array, stages: list[Array]) -> Array:
    """The inputs on both sides of each step of the stages that give whole numbers, such as a
    comparison or an inner quantiser. The function may jump there by less than samples show."""
    sides = [np.zeros(0)]
    for number, stage in enumerate(stages):
        if np.isfinite(stage).all() and (stage == np.rint(stage)).all():

            def signal(row: Array, values: Array, number: int = number) -> Array:
                return function(row, values)[number]

            found = _crossings(stage, min(_MOST_JUMPS, 8 * _SAMPLES // len(grid)))
            sides += _narrowed(signal, grid, found, found.mark + 1)
    return np.concatenate(sides)


def _onto_peaks(signal: Signal, grid: Array, values: Array, marks: Array) -> tuple[Array, Array]:
    """Moves the samples at which the function turns onto the peak, if that may reach a mark."""
    slopes = np.diff(values)
    sign, reach = np.sign(slopes[:, :-1]), np.maximum(np.abs(slopes[:, :-1]), np.abs(slopes[:, 1:]))
    turns, inner = (sign != 0) & (sign * slopes[:, 1:] <= 0), values[:, 1:-1]
    if turns.any():
        turns &= _levels(inner + 2 * sign * reach, marks) != _levels(inner, marks)
    row, cell = np.nonzero(turns)
    if not row.size:
        return grid, values
    if row.size > _MOST_TURNS * len(grid):
        raise Blocked(TOO_WAVY)
    low, high, each, sign = grid[row, cell], grid[row, cell + 2], np.arange(row.size), sign[turns]
    for _ in range(10):
        tried = np.linspace(low, high, 33, axis=1)
        found = signal(row.repeat(33), tried.reshape(-1)).reshape(tried.shape)
        best = np.fmax(sign[:, None] * found, -np.inf).argmax(1)
        low, high = (tried[each, (best + side).clip(0, 32)] for side in (-1, 1))
    is_better = sign * found[each, best] > sign * inner[turns]
    moved = row[is_better], cell[is_better] + 1
    grid[moved], values[moved] = tried[each, best][is_better], found[each, best][is_better]
    order = grid.argsort(kind="stable")
    return np.take_along_axis(grid, order, 1), np.take_along_axis(values, order, 1)


def _narrowed(signal: Signal, grid: Array, found: _Crossings, marks: Array) -> tuple[Array, Array]:
    """The last input before each crossing, and the first after it."""
    low, high = grid[found.row, found.cell], grid[found.row, found.cell + 1]

    def narrow(which: Array, tried: Array) -> None:
        values = signal(found.row[which].repeat(tried.shape[1]), tried.reshape(-1))
        is_past = (values.reshape(tried.shape) >= marks[which, None]) == found.rises[which, None]
        first = np.where(is_past.any(1), is_past.argmax(1), tried.shape[1])
        edges, each = np.column_stack((low[which], tried, high[which])), np.arange(which.size)
        low[which], high[which] = edges[each, first], edges[each, first + 1]

    # Where the function is the identity, as a Relu mostly is, the mark itself is the answer.
    if (inside := np.flatnonzero((low < marks) & (marks <= high))).size:
        narrow(inside, np.column_stack((np.nextafter(marks, -np.inf), marks))[inside])
    while True:
        is_open = (np.nextafter(low, np.inf) < high) & (np.maximum(-low, high) > _NEAR_ZERO)
        if not (which := np.flatnonzero(is_open)).size:
            return low, high
        parts = int(np.clip(ceil(_BATCH / which.size), 2, 128))
        narrow(which, low[which, None] + np.outer((high - low)[which], np.arange(1, parts) / parts))


def _as_thresholds(before: Array, after: Array, found: _Crossings) -> Array:
    """The thresholds for crossings. Rounding errors to come must not carry one onto a tie that
    belongs to the piece before it: a round number, or the mark that a falling function leaves."""
    was_round, is_round = (side.view(np.int64) & 0xFFFF == 0 for side in (before, after))
    excludes_tie = was_round | (~found.rises & ~is_round)
    at = after + excludes_tie * JUST / 4 * np.abs(after)
    return np.where(np.abs(after) <= _NEAR_ZERO, ABOVE_ZERO * (after > 0), at)


def _pieces(found: _Crossings, at: Array, first_levels: Array, places: Array) -> Pieces:
    """Lays the crossings of all rows onto one zigzag, which falls through all levels, rises
    through them, and so on. A row passes at once the stretches that it has no use for."""
    rows, marks, steps = len(first_levels), np.arange(places.max() + 1), places.shape[1]
    is_first = np.diff(found.row, prepend=-1) > 0
    turns = np.cumsum(is_first | (found.rises != np.roll(found.rises, 1)))
    heads = np.flatnonzero(is_first)[is_first.cumsum() - 1]
    run = turns - turns[heads] + found.rises[heads]  # the even ones fall
    runs = int(run.max(initial=1)) + 1
    if runs > _MOST_TURNS:
        raise Blocked(TOO_WAVY)
    starts = np.full((rows, runs + 1), np.inf)
    np.minimum.at(starts, (found.row, run), at)
    starts[np.isinf(starts[:, 0]), 1] = starts[:, 0] = -np.inf
    levels, edges, reached = first_levels.copy(), [], []
    for number in range(runs):
        rises, own = number % 2 == 1, run == number
        start, end = starts[:, number, None], starts[:, number + 1, None]
        passed = np.where((marks < levels[:, None]) == rises, start, end)
        passed[found.row[own], found.mark[own]] = at[own]
        levels += (1 if rises else -1) * np.bincount(found.row[own], minlength=rows)
        passed = np.take_along_axis(passed, places, 1)
        if rises and found.rises.all():
            return Pieces(passed, None)
        edges += [np.broadcast_to(start, (len(passed), 1)), np.sort(passed)]
        reached.append(np.arange(steps + 1)[:: 1 if rises else -1])
    table, counts = np.maximum.accumulate(np.hstack(edges), axis=1), np.concatenate(reached)
    is_used = (table < np.pad(table[:, 1:], ((0, 0), (0, 1)), constant_values=np.inf)).any(0)
    table, counts = table[:, is_used], counts[is_used]
    changes = np.flatnonzero(np.diff(counts)) + 1
    return Pieces(table[:, changes], counts[np.append(0, changes)])
