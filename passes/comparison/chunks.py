"""Splits a set of samples into chunks whose tensors all fit in memory."""

from collections.abc import Iterator, Mapping
from math import ceil
from typing import Any

import numpy as np

from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.execution.inputs import prepare

CHUNK_BYTES = 256e6


def sample_bytes(analysis: Analysis) -> int:
    """What the tensors of one sample take, as far as their sizes are known."""
    own = sum(4 * (f.size or 0) for f in analysis.main.tensors.values() if not f.constant)
    children = (result.evaluation.inner for result in analysis.main.nodes.values())
    return own + sum(map(sample_bytes, filter(None, children)))


def chunks_of(
    analysis: Analysis, inputs: Mapping[str, Any], most: float
) -> Iterator[tuple[Mapping[str, Any], int, int]]:
    """Chunks of about equal size, of at most `most` samples, each with its number and their count.

    Samples lie on the model's batch axis, wherever that is 1 and so has room for them.
    """
    batch = prepare(analysis, inputs)
    count = ceil(batch.size / max(most, 1)) or 1
    if batch.size == 1:
        yield inputs, 0, 1
        return
    stacks = {name: stack for name, stack in batch.stacks.items() if len(stack) > 1}
    has_room = all(np.shape(stack)[1:2] == (1,) for stack in stacks.values())
    has_room &= not batch.is_stacked or all(analysis.main.tensor(n).size for n in stacks)
    for number in range(count):
        start, end = (batch.size * n // count for n in (number, number + 1))
        own = {name: np.asarray(stack[start:end]) for name, stack in stacks.items()}
        own = {name: stack[:, 0] for name, stack in own.items()} if has_room else own
        yield {**inputs, **own}, number, count
