"""What an input's integers stand for. An annotation keeps it, so one test set fits each stage."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stitchboard.model.ir.records import Graph
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.support.errors import InputError

ENCODING_KEY = "stitchboard_encoding"
_VERSION = 1
_FORWARD = {"Div": np.divide, "Mul": np.multiply, "Sub": np.subtract}
_BACKWARD = {"Div": np.multiply, "Mul": np.divide, "Sub": np.add}


@dataclass(frozen=True, eq=False)
class Encoding:
    """The float32 arithmetic that turns an input's integers into the values it took before."""

    lowest: int
    highest: int
    steps: tuple[tuple[str, Array], ...]  # an op type, and an operand that broadcasts

    def real(self, integers: Array) -> Array:
        values = np.asarray(integers, np.float32)
        for op_type, operand in self.steps:
            values = _FORWARD[op_type](values, operand)
        return values

    def integers(self, real: Array) -> Array:
        """The nearest integers that the input takes, as float64."""
        values = np.asarray(real, np.float64)
        for op_type, operand in reversed(self.steps):
            values = _BACKWARD[op_type](values, operand.astype(np.float64))
        return np.asarray(np.rint(values).clip(self.lowest, self.highest))

    @property
    def real_range(self) -> tuple[float, float]:
        ends = [self.real(np.array(end)) for end in (self.lowest, self.highest)]
        return float(np.min(ends)), float(np.max(ends))

    def with_operands(self, change: Callable[[Array], Array]) -> "Encoding":
        """The encoding with `change` made to each operand that has several values."""
        steps = ((op, change(v) if v.size > 1 else v) for op, v in self.steps)
        return replace(self, steps=tuple(steps))

    @property
    def text(self) -> str:
        steps = [[op, (v if v.size > 1 else v.reshape(())).tolist()] for op, v in self.steps]
        stored = {"version": _VERSION, "integers": [self.lowest, self.highest], "steps": steps}
        return json.dumps(stored)


def encoding_of(graph: Graph, name: str) -> Encoding | None:
    """The encoding of an input, or None if it has none. Raises InputError if it is unreadable."""
    text = graph.index.annotations.get(name, {}).get(ENCODING_KEY)
    if text is None:
        return None
    try:
        return _parsed(text)
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        raise InputError(
            f"The annotation {ENCODING_KEY} of the input {name} is damaged, or was written by a "
            "later Stitchboard. Use that release, or repeat the pass that scaled the input."
        ) from None


def _parsed(text: str) -> Encoding:
    stored = json.loads(text)
    lowest, highest = map(int, stored["integers"])
    with np.errstate(over="ignore"):
        steps = tuple((op, np.array(operand, np.float32)) for op, operand in stored["steps"])
    np.broadcast_shapes(*(operand.shape for _, operand in steps))
    are_sound = (
        op in _FORWARD and v.size and np.isfinite(v).all() and (op == "Sub" or v.all())
        for op, v in steps
    )
    if stored["version"] != _VERSION or lowest >= highest or not all(are_sound):
        raise ValueError(text)
    return Encoding(lowest, highest, steps)
