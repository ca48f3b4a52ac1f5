"""Finds the outputs that hold class numbers, as after TopK, and not scores."""

from typing import NamedTuple

import numpy as np

from stitchboard.model.ir.tensor_data import Array, computable
from stitchboard.model.ops.registry import family_name
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.samples.ports import only_moves


class Ranking(NamedTuple):
    """An output that holds the numbers of the `k` best classes."""

    k: int
    classes: int | None
    axis: int  # of the scores, from the end
    scores: str | None  # the tensor that is ranked, unless it is inside a partition

    def of(self, scores: Array) -> Array:
        """The class numbers that these scores amount to. The lower number wins a tie."""
        ranked = np.argsort(-computable(scores).astype(np.float64), self.axis, kind="stable")
        return np.take(ranked, range(self.k), self.axis)


def ranking_of(analysis: Analysis, output: str) -> Ranking | None:
    graph = analysis.model.graph
    for _ in graph.nodes:  # and no further, in a graph with a cycle
        if (node := graph.index.producer.get(output)) is None or not node.inputs:
            return None
        result, place = analysis.main.nodes[node.id], node.outputs.index(output)
        if (inner := result.evaluation.inner) is not None:
            ports = inner.model.graph.outputs
            found = ranking_of(inner, ports[place].name) if place < len(ports) else None
            return found and found._replace(scores=None)
        if only_moves(result):
            output = node.inputs[0]
            continue
        kind = family_name(node.op_type)
        if (kind, place) not in (("TopK", 1), ("ArgMax", 0), ("LabelSelect", 0)):
            return None
        scores, made = result.inputs[0].shape, result.outputs[place].shape
        axis = node.get("axis", 0 if kind == "ArgMax" else -1)
        axis = axis - len(scores) if scores and axis >= 0 else min(axis, -1)
        classes = scores[axis] if scores and -axis <= len(scores) else None
        k = made[axis] if made and kind != "ArgMax" and -axis <= len(made) else 1
        known = classes if isinstance(classes, int) else None
        return Ranking(k if isinstance(k, int) else 1, known, axis, node.inputs[0])
    return None


def class_count(analysis: Analysis) -> int | None:
    """The most classes that the first output can tell apart, if its shape is known."""
    for item in analysis.model.graph.outputs[:1]:
        if ranking := ranking_of(analysis, item.name):
            return ranking.classes
        sizes = (analysis.main.tensor(item.name).shape or ())[-1:]
        return next((max(size, 2) for size in sizes if isinstance(size, int)), None)
    return None
