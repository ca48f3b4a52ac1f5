"""The buffer with which FINN's layers read a stream in another order, or more than once."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

_WRITE_DELAY = 3  # cycles until a written word can be read
_MOST_TIMED_WORDS = 1 << 21  # timing takes a step for each
_PATIENCE = 10  # cycles for each word, after which FINN's own estimate gives up


def strides_of(shape: tuple[int, ...]) -> list[int]:
    return [prod(shape[axis + 1 :]) for axis in range(len(shape))]


class LoopNest(NamedTuple):
    """Nested loops, the outermost first, that read a frame of `words`."""

    words: int
    counts: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def spans(self) -> tuple[int, ...]:
        """How far each whole loop moves on in the frame. Last comes the loops' body."""
        return self.words, *self.strides

    @property
    def freeing(self) -> int:
        """The number of outer loops that never come back, and so free what they have passed."""
        loops = enumerate(zip(self.counts, self.strides, self.spans, strict=False))
        returning = (level for level, (n, stride, span) in loops if not 0 < n * stride <= span)
        return next(returning, len(self.counts))

    def reach(self, first: int, end: int | None = None) -> int:
        """How far some of the loops have advanced at their last turn."""
        loops = zip(self.counts[first:end], self.strides[first:end], strict=True)
        return sum((count - 1) * stride for count, stride in loops)

    @property
    def depth(self) -> int:
        """The words in the buffer of an RTL layer."""
        held, freeing = self.reach(self.freeing), self.freeing
        for level in range(min(freeing + 1, len(self.counts))):
            unread = max(self.spans[level] - self.reach(level, freeing), 0)
            held = max(held, self.reach(max(level + 1, freeing)) + unread)
        return 1 << (held + 2).bit_length()

    @property
    def hls_depth(self) -> int:
        """The words in the buffer of an HLS layer."""
        returns = (self.reach(level) - self.spans[level] for level in range(len(self.counts)))
        return 1 << (max([0, *returns]) + _WRITE_DELAY + 2).bit_length()

    def offsets(self, loops: int) -> list[int]:
        """How far the outermost `loops` have advanced, at each read."""
        total = np.zeros((), np.int64)
        for level, (count, stride) in enumerate(zip(self.counts, self.strides, strict=True)):
            total = np.add.outer(total, np.arange(count) * (stride if level < loops else 0))
        return [*total.ravel().tolist()]


@lru_cache(maxsize=4096)
def hls_cycles(nest: LoopNest) -> int | None:
    """The cycles of one frame through an HLS layer's buffer. None if it is too large to time."""
    if nest.words > _MOST_TIMED_WORDS:
        return None
    depth, limit = nest.hls_depth, _PATIENCE * nest.words
    written = list[int]()  # the cycle of each write
    read_at = write_at = 0
    for address, freed in zip(*map(nest.offsets, (len(nest.counts), nest.freeing)), strict=True):
        if (room := min(freed + depth, nest.words) - len(written)) > 0:
            write_at = max(write_at, read_at)
            written += range(write_at + 1, write_at + room + 1)
            write_at += room
        if address >= len(written):  # the buffer is full, and the word is not in it
            return limit
        read_at = max(read_at + 1, written[address] + _WRITE_DELAY)
    return min(read_at + 1, limit)
