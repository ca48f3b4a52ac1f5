"""Where a long chain of rows breaks into columns, so that it fills a view."""

from collections.abc import Iterator, Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from stitchboard.views.diagram.boxes import Floats, Numbers

LONGEST_UNWRAPPED = 900.0
GUTTER = 46.0  # between columns, with the first wire that runs back
_ASPECT = 1.55  # of the view to fill
_AMPLE = 700.0  # a picture less tall than this is no easier to read
_LONGEST_KEPT = 5000.0  # a column that grows past this, and to twice its ideal, is wrapped anew
_BREAK_PRICE = 30.0  # in units of breadth, for each of a break's cost
_LEAST_PLACES = 100  # of a longer chain, only the cheapest places to break are tried
_STRETCHES = np.array([0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.2, 1.35, 1.5, 1.7, 2, 2.5, np.inf])


class Rows(NamedTuple):
    """The extents of a layout's rows before wrapping, and the cost of a break after each."""

    starts: Floats
    stops: Floats
    near: Floats
    far: Floats
    costs: Floats

    def longest(self, breaks: Sequence[int]) -> float:
        """The length of the longest column, if they start at row 0 and at these rows."""
        lasts = np.array([*breaks, len(self.starts)]) - 1
        return float((self.stops[lasts] - self.starts[[0, *breaks]]).max())


def column_breaks(rows: Rows, sideways: bool, kept: Sequence[int] | None) -> list[int]:
    """The first row of each column but the first. Those in `kept` stay while they serve."""
    length, aspect = rows.longest([]), 1 / _ASPECT if sideways else _ASPECT
    if length <= LONGEST_UNWRAPPED * (_ASPECT if sideways else 1):
        return []
    ideal = sqrt(length * (float(np.mean(rows.far - rows.near)) + GUTTER) / aspect)
    if kept is not None:
        kept = sorted({row for row in kept if 0 < row < len(rows.starts)})
        if rows.longest(kept) <= max(_LONGEST_KEPT, 2 * ideal):
            return kept
    count = min(len(rows.costs) - 1, max(_LEAST_PLACES, int(5 * length / ideal)))
    chunks = np.array_split(np.arange(len(rows.costs) - 1), count)
    firsts = np.array([0, *(chunk[rows.costs[chunk].argmin()] + 1 for chunk in chunks)])
    options = _narrowest(rows, firsts, ideal * _STRETCHES)

    def room(option: tuple[float, list[int]]) -> float:
        prices = [_BREAK_PRICE * rows.costs.item(row - 1) for row in option[1]]
        breadth, longest = (option[0] - sum(prices)) / aspect, rows.longest(option[1])
        bother = sum(prices) - 0.7 * _BREAK_PRICE * len(prices)
        return max(breadth, longest, _AMPLE / min(aspect, 1)) + 0.1 * min(breadth, longest) + bother

    return min(options, key=room)[1]


def _narrowest(rows: Rows, firsts: Numbers, limits: Floats) -> Iterator[tuple[float, list[int]]]:
    """For each limit on the columns' length, the least breadth in all, and its breaks."""
    near, far = np.minimum.reduceat(rows.near, firsts), np.maximum.reduceat(rows.far, firsts)
    lasts, starts = np.append(firsts[1:], len(rows.starts)) - 1, rows.starts[firsts]
    prices = np.append(0, GUTTER + _BREAK_PRICE * rows.costs[lasts[:-1]])
    best = np.zeros((len(firsts) + 1, len(limits)))  # for the stretches before each
    begins = np.zeros((len(firsts), len(limits)), np.intp)  # of the column that ends with each
    for end in range(len(firsts)):
        breadths = np.maximum.accumulate(far[end::-1]) - np.minimum.accumulate(near[end::-1])
        totals = best[: end + 1] + (breadths[::-1] + prices[: end + 1])[:, None]
        totals[(rows.stops[lasts[end]] - starts[: end + 1])[:, None] > limits] = np.inf
        begins[end], best[end + 1] = totals.argmin(axis=0), totals.min(axis=0)
    for limit in np.flatnonzero(np.isfinite(best[-1])):
        breaks, end = [], len(firsts)
        while end := begins.item(end - 1, limit):
            breaks.append(firsts.item(end))
        yield best.item(-1, limit), breaks[::-1]
