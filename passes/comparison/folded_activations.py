"""Recognises a bounded activation, such as ReLU6, that a tool has folded into a quantiser.

Its limits are read from the float model where there is one. Otherwise the levels must span known
limits exactly, which a scale that is merely too small does not do.
"""

from collections.abc import Iterator
from itertools import combinations
from math import isclose

from stitchboard.model.ops.definition import Family
from stitchboard.model.ops.standard.linear_quantisers import clip_limits
from stitchboard.passes.analysis.results import Analysis, NodeAnalysis

Limits = tuple[float, float]
_USUAL = ((0.0, 6.0), (-1.0, 1.0))  # ReLU6 and Hardtanh
_PASSING_ON = (Family.POOL, Family.SHAPE, Family.QUANTISE)  # their input was bounded already
_MOST_LEFTOVERS = 32
_EXACT = 1e-4


def _leftovers(analysis: Analysis) -> Iterator[Limits]:
    """Pairs of numbers that nothing reads. onnxruntime leaves those of a Clip that it drops."""
    index = analysis.model.graph.index
    unread = (name for name in index.producer if not index.consumers.get(name))
    numbers = (analysis.main.tensor(name).scalar() for name in unread)
    known = sorted({float(number) for number in numbers if number is not None})
    return combinations(known[:_MOST_LEFTOVERS], 2)


class FoldedActivations:
    def __init__(self, analysis: Analysis, reference: Analysis | None) -> None:
        self._analysis, self._reference = analysis, reference
        self._guessed = [*_USUAL, *_leftovers(analysis)]
        self._stated: list[Limits] = []
        if reference is not None:
            stated = (clip_limits(n, reference.main.tensor) for n in reference.model.graph.nodes)
            self._stated += filter(None, stated)

    def limits(self, quantiser: NodeAnalysis, span: Limits | None, step: float) -> Limits | None:
        """Those of the activation whose work a quantiser does, if its values are `span`."""
        source = quantiser.node.inputs[0]
        maker = self._analysis.model.graph.index.producer.get(source)
        if maker is None or maker.op_type == "Clip" or quantiser.inputs[0].constant:
            return None
        # A tool gives the name of the activation that it drops to the node before it.
        if self._reference and (twin := self._reference.model.graph.index.producer.get(source)):
            if twin.op_type == "Clip":
                return clip_limits(twin, self._reference.main.tensor)
            if twin.op_type == "Relu" and maker.op_type != "Relu":
                return None
        if span is None or self._analysis.main.nodes[maker.id].family in _PASSING_ON:
            return None
        width = span[1] - span[0]
        for limits in (*self._stated, *self._guessed):
            # Symmetric levels may have one to spare. Only a stated limit may lack its level, since
            # that is also how any fixed-point format ends.
            widths = (width, width - step, *[width + step] * (limits in self._stated))
            is_near = all(abs(a - b) <= step * 1.01 for a, b in zip(limits, span, strict=True))
            if is_near and any(isclose(limits[1] - limits[0], w, rel_tol=_EXACT) for w in widths):
                return limits
        return None
