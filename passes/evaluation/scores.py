"""A model's score on a test set, counted a chunk at a time."""

from dataclasses import dataclass
from zlib import crc32

import numpy as np

from stitchboard.model.ir.tensor_data import Array
from stitchboard.passes.evaluation.heads import NO_CLASS, Head
from stitchboard.passes.evaluation.labels import IGNORED

_MOST_CONFUSED = 1024  # classes in a confusion matrix


@dataclass(eq=False)
class Score:
    """It keeps a few bytes for each sample, and none of the outputs."""

    head: Head
    samples: int

    def __post_init__(self) -> None:
        self.answers = np.zeros(self.samples, np.int64)  # its class, or a digest of its pixels'
        self.right = np.ones(self.samples, np.float32)  # the share of its labels
        self.counted = self._top1 = self._top5 = self.undefined = 0
        classes = self.head.classes or 0
        # Rows are labels, and columns are the model's answers.
        self.confusion = np.zeros((classes * (classes <= _MOST_CONFUSED),) * 2, np.int64)

    def add(self, indices: Array, values: Array, labels: Array | None) -> Array:
        """Counts samples, whose `values` are by place. Returns their best classes."""
        best = self.head.best(values)
        is_whole = self.head.places == 1
        self.answers[indices] = best[:, 0] if is_whole else [crc32(row.tobytes()) for row in best]
        self.undefined += int((best == NO_CLASS).any(1).sum())
        if labels is not None:
            is_counted, is_right = labels != IGNORED, best == labels
            counts = is_counted.sum(1)
            self.right[indices] = np.where(counts, is_right.sum(1) / counts.clip(1), 1)
            self.counted += int(counts.sum())
            self._top1 += int(is_right.sum())
            self._top5 += int((self.head.in_top5(values, labels) & is_counted).sum())
            is_shown = is_counted & (best >= 0) & (best < len(self.confusion))
            np.add.at(self.confusion, (labels[is_shown], best[is_shown]), 1)
        return best

    @property
    def top1(self) -> float | None:
        return self._top1 / self.counted if self.counted else None

    @property
    def top5(self) -> float | None:
        return self._top5 / self.counted if self.counted and self.head.knows_top5 else None

    @property
    def wrong(self) -> Array:
        """The samples that have a wrong label, the worst first."""
        ranked = np.argsort(self.right, kind="stable")
        return ranked[: int((self.right < 1).sum())]

    def changed_from(self, other: "Score") -> Array:
        return np.flatnonzero(self.answers != other.answers)

    def best_renumbering(self) -> tuple[list[int], float]:
        """An answer for each class, the commonest pairs first, and the score that those give."""
        counts, classes = self.confusion, range(len(self.confusion))
        cells = np.argwhere(counts)[np.argsort(-counts[counts > 0], kind="stable")]
        answers, free = dict[int, int](), set(classes)
        for label, answer in cells.tolist():
            if label not in answers and answer in free:
                answers[label] = answer
                free.remove(answer)
        order = [answers[label] if label in answers else free.pop() for label in classes]
        return order, float(counts[classes, order].sum() / self.counted) if order else 0.0
