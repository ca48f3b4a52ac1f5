"""Tells rounding ties from faults when two models give different outputs.

A value half-way between two levels, to within float32's rounding, may go either way once the
arithmetic before it is reordered, and one such step can change the outputs grossly. So the first
model is run again with those values sent the way that the second sent them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stitchboard.model.editor import ModelEditor
from stitchboard.model.formats.onnx_tensors import tensor_from_array
from stitchboard.model.ops.qonnx.general import MultiThreshold
from stitchboard.model.ops.qonnx.quantisers import Quantiser
from stitchboard.model.progress import Progress
from stitchboard.model.records import Node
from stitchboard.model.tensor_data import Array
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.analysis.results import Analysis, NodeAnalysis
from stitchboard.passes.contract import Feeds
from stitchboard.passes.execution.running import Run, run_model
from stitchboard.passes.lowering.algebra import VIEWS
from stitchboard.passes.lowering.rules.moves import MAX_POOLS

_CLOSE = 4e-6  # of a tensor's largest value: the error that float32 sums gather
_POINTWISE = (*VIEWS, "Mul", "Add", "Sub", "Div", "BatchNormalization", "Relu", "Clip")


class Tie(NamedTuple):
    """A quantiser's output, had each input been a little lower or a little higher."""

    node: Node
    below: Array
    above: Array
    step: Array

    @property
    def where(self) -> Array:
        return np.asarray(self.below != self.above)


class Followed(NamedTuple):
    run: Run  # of the first model, with its ties broken as in the second
    flips: dict[str, int]  # by quantiser: how many values went the other way
    lost: list[str]  # quantisers with ties, whose outputs the second model no longer has


def _rounds(result: NodeAnalysis) -> bool:
    op = result.evaluation.op
    if not result.inputs or result.inputs[0].constant:
        return False
    is_exact = result.inputs[0].datatype.is_integer
    return isinstance(op, Quantiser) or (isinstance(op, MultiThreshold) and not is_exact)


def quantiser_count(analysis: Analysis) -> int:
    return sum(isinstance(n.evaluation.op, Quantiser) for n in analysis.main.nodes.values())


def find_ties(run: Run) -> Iterator[Tie]:
    """In the order that the model runs."""
    return filter(None, (_tie_at(run, result) for result in run.analysis.main.nodes.values()))


def _tie_at(run: Run, result: NodeAnalysis) -> Tie | None:
    op, node = result.evaluation.op, result.node
    if op is None or not _rounds(result):
        return None
    inputs = [
        run.values.get(name, facts.numbers())
        for name, facts in zip(node.inputs, result.inputs, strict=True)
    ]
    arrays = [item for item in inputs if isinstance(item, np.ndarray)]
    if len(arrays) < len(inputs):
        return None
    values, *rest = arrays
    with np.errstate(all="ignore"):
        margin = _CLOSE * np.abs(values[np.isfinite(values)]).max(initial=0)
        below, above = (op.run([values + side * margin, *rest])[0] for side in (-1, 1))
    unit = rest[3 if len(rest) == 5 else 0] if isinstance(op, Quantiser) else np.ones(())
    tie = Tie(node, below, above, np.broadcast_to(np.abs(unit), below.shape))
    return tie if tie.where.any() else None


def follow_ties(old: Run, new: Run, feeds: Feeds, progress: Progress, budget: float) -> Followed:
    original, flips, lost = old.analysis, {}, []
    chosen: dict[Node, Array] = {}
    scope = original.model.scopes[original.model.graph.id]
    for result in original.main.nodes.values():
        if (tie := _tie_at(old, result)) is None:
            continue
        progress.report("Following rounding ties", progress.fraction)
        ours, theirs = old.values.get(tie.node.outputs[0]), _their_choice(tie, new)
        if theirs is None or not isinstance(ours, np.ndarray):
            lost += [scope.label(tie.node)] * _may_merge(original, tie.node)
        elif count := int(np.count_nonzero(tie.where & (theirs != ours))):
            flips[scope.label(tie.node)] = count
            chosen[tie.node] = theirs.astype(ours.dtype)
            again = run_model(_with_outputs(original, chosen), feeds, progress, budget).succeeded()
            given = {node.outputs[0]: values for node, values in chosen.items()}
            old = replace(old, values={**old.values, **again.values, **given})
    for node in (node for node in scope.graph.nodes if node.op_type in ("TopK", "ArgMax")):
        if count := _tied_labels(node, old, new):
            flips[scope.label(node)] = count
            old = replace(
                old, values={**old.values, node.outputs[-1]: new.values[node.outputs[-1]]}
            )
    return Followed(old, flips, lost)


def _tied_labels(node: Node, old: Run, new: Run) -> int:
    """How many labels differ, if each has the same score as the one that it stands for."""
    scores, name = old.values.get(node.inputs[0]), node.outputs[-1]
    ours, theirs = old.values.get(name), new.values.get(name)
    if not all(isinstance(item, np.ndarray) for item in (scores, ours, theirs)):
        return 0
    scores, ours, theirs = np.asarray(scores), np.asarray(ours), np.asarray(theirs).astype(np.intp)
    axis = node.get("axis", -1 if node.op_type == "TopK" else 0)
    if ours.shape != theirs.shape or ours.ndim != scores.ndim:
        return 0
    if theirs.min(initial=0) < 0 or theirs.max(initial=0) >= scores.shape[axis]:
        return 0
    gap = np.take_along_axis(scores, ours, axis) - np.take_along_axis(scores, theirs, axis)
    is_tied = (np.abs(gap) <= _CLOSE * np.abs(scores).max(initial=0)).all()
    return int(np.count_nonzero(ours != theirs)) if is_tied else 0


def _their_choice(tie: Tie, new: Run) -> Array | None:
    """The quantiser's output as the second model has it: in a tensor that agrees with it, in some
    layout and encoding, wherever there is no tie."""
    levels = tie.below / tie.step, tie.above / tie.step
    encodings = [(tie.below, tie.above), levels, tuple((item + 1) / 2 for item in levels)]
    for values in new.values.values():
        if not isinstance(values, np.ndarray) or values.size != tie.below.size:
            continue
        for candidate in _layouts(values, tie.below.shape):
            for below, above in encodings:
                is_above = np.isclose(candidate, above, 1e-5, 0)
                if (is_above | np.isclose(candidate, below, 1e-5, 0)).all():
                    return np.where(is_above, tie.above, tie.below)
    return None


def _layouts(values: Array, shape: tuple[int, ...]) -> Iterator[Array]:
    yield values.reshape(shape)
    if values.ndim > 2:
        yield np.moveaxis(values, -1, 1).reshape(shape)
        yield np.moveaxis(values, 1, -1).reshape(shape)


def _may_merge(analysis: Analysis, node: Node) -> bool:
    """Whether lowering moves this quantiser before a max pool, or merges it into the next one."""
    index = analysis.model.graph.index
    above: Node | None = index.producer.get(node.inputs[0])
    while above is not None and above.op_type in _POINTWISE:
        above = index.producer.get(above.inputs[0])
    below = index.consumers.get(node.outputs[0], [])
    while len(below) == 1 and below[0].op_type in (*_POINTWISE, *MAX_POOLS):
        below = index.consumers.get(below[0].outputs[0], [])
    is_after_pool = above is not None and above.op_type in MAX_POOLS
    return is_after_pool or any(_rounds(analysis.main.nodes[item.id]) for item in below)


def _with_outputs(analysis: Analysis, outputs: Mapping[Node, Array]) -> Analysis:
    """With these nodes replaced by constants."""
    editor = ModelEditor(analysis.model)
    graph = editor.graph(analysis.model.graph)
    for node in outputs:
        graph.remove_node(node.id)
    graph.set_constants({node.outputs[0]: tensor_from_array(v) for node, v in outputs.items()})
    return Analyser().analyse(editor.commit())
