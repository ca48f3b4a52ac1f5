"""A spatial index of boxes, whose queries cost by the area's size and not the graph's."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.intp]
Floats = NDArray[np.float64]
Boxes = NDArray[np.float64]  # a row of left, top, right, bottom for each
Area = tuple[float, float, float, float]


def overlapping(boxes: Boxes, area: Sequence[float]) -> NDArray[np.intp]:
    left, top, right, bottom = area
    along = np.flatnonzero((boxes[:, 3] >= top) & (boxes[:, 1] <= bottom))
    return np.asarray(along[(boxes[along, 2] >= left) & (boxes[along, 0] <= right)])


class BoxIndex:
    def __init__(self, boxes: Boxes, sideways: bool) -> None:
        self._boxes = boxes
        self._axis = axis = int(not sideways)  # along the flow
        self._order = np.argsort(boxes[:, axis], kind="stable")
        self._starts = boxes[self._order, axis]
        self._reaches = np.maximum.accumulate(boxes[self._order, axis + 2])
        self._breadth = float(np.ptp(boxes[:, 1 - axis :: 2])) if len(boxes) else 0.0

    def within(self, area: Area, about: int | None = None) -> NDArray[np.intp]:
        """The sorted numbers of the boxes in an area; an even sample if far more than `about`."""
        first = int(self._reaches.searchsorted(area[self._axis]))
        last = int(self._starts.searchsorted(area[self._axis + 2], "right"))
        # The same ones are picked from frame to frame, so that panning does not flicker.
        share = min(1, (area[3 - self._axis] - area[1 - self._axis]) / (self._breadth or 1))
        stride = 1 << max(0, int((last - first) * share / about).bit_length() - 1) if about else 1
        near = self._order[first - first % stride : last : stride]
        return np.sort(near[overlapping(self._boxes[near], area)])
