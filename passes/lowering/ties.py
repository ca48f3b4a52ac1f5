"""Tells rounding ties from faults when two models give different outputs.

A value half-way between two levels, to within float32's rounding, may go either way once the
arithmetic before it is reordered, and one such step can change the outputs grossly. So the first
model is run again with those values sent the way that the second sent them.

Everything here holds one item for each sample.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stitchboard.model.ir.editor import ModelEditor
from stitchboard.model.ir.records import Node, ValueInfo, canonical_domain
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.qonnx.general import MultiThreshold
from stitchboard.model.ops.qonnx.quantisers import IntQuant, Quantiser
from stitchboard.model.ops.standard.linear_quantisers import (
    as_operand,
    is_linear_quantiser,
    levels_in_use,
    linear_levels,
)
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.analysis.results import Analysis, NodeAnalysis
from stitchboard.passes.comparison.tied_samples import TIE_MARGIN
from stitchboard.passes.core.contract import Feeds
from stitchboard.passes.execution.planner import plan
from stitchboard.passes.execution.run import Run, run_model
from stitchboard.passes.lowering.rules.moves import MAX_POOLS

Outputs = Mapping[str, list[Array]]  # of a node, by tensor


class _Tie(NamedTuple):
    """A quantiser's output, had each input been a little lower or a little higher."""

    below: Array
    above: Array
    step: Array
    zero_point: Array  # in steps

    @property
    def where(self) -> Array:
        return np.asarray(self.below != self.above)


class Followed(NamedTuple):
    runs: list[Run]  # of the first model, with its ties broken as in the second
    flips: Counter[str]  # by node: how many values went the other way
    lost: list[list[str]]  # nodes with ties that could not be followed


def _is_quantiser(result: NodeAnalysis) -> bool:
    if result.node.standard_type == "QuantizeLinear":
        return result.outputs[0].datatype.is_integer
    return isinstance(result.evaluation.op, Quantiser)


def _rounds(result: NodeAnalysis) -> bool:
    if not result.inputs or result.inputs[0].constant:
        return False
    has_steps = isinstance(result.evaluation.op, MultiThreshold) or result.node.op_type == "Sign"
    return _is_quantiser(result) or (has_steps and not result.inputs[0].datatype.is_integer)


def quantiser_count(analysis: Analysis) -> int:
    return sum(map(_is_quantiser, analysis.main.nodes.values()))


def count_ties(runs: Sequence[Run]) -> int:
    results = runs[0].analysis.main.nodes.values()
    return sum(int(tie.where.sum()) for result in results for tie in _ties_at(result, runs))


def _arrays(runs: Sequence[Run], name: str) -> list[Array]:
    """The tensor's values in each run; empty unless every run has it."""
    facts = runs[0].analysis.main.tensor(name)
    found = [run.values[name] if name in run.values else facts.numbers() for run in runs]
    arrays = [item for item in found if isinstance(item, np.ndarray)]
    return arrays if len(arrays) == len(runs) else []


def _noise(arrays: Iterable[Array], share: float = 0) -> float:
    largest = max(float(np.abs(item[np.isfinite(item)]).max(initial=0)) for item in arrays)
    return max(TIE_MARGIN, share) * largest


def _ties_at(result: NodeAnalysis, *variants: Sequence[Run]) -> list[_Tie]:
    """A node's ties, over the inputs that any variant of the runs gives it; empty if none."""
    if not _rounds(result):
        return []
    analysis, (source, *others) = variants[0][0].analysis, filter(None, result.node.inputs)
    inputs = [_arrays(runs, source) for runs in variants]
    operands = [_arrays(variants[0], name) for name in others]
    if not all((*inputs, *operands)):
        return []
    margin, ties = _noise(inputs[0]), []
    for sample, values in enumerate(zip(*inputs, strict=True)):
        rest = [operand[sample] for operand in operands]
        moved = (item + side * margin for item in values for side in (-1, 1))
        with np.errstate(all="ignore"):
            outputs = [_rounded(analysis, result, item, rest) for item in moved]
        levels = _spacing(result, rest)
        ties.append(_Tie(np.min(outputs, axis=0), np.max(outputs, axis=0), *levels))
    return ties if any(tie.where.any() for tie in ties) else []


def _rounded(analysis: Analysis, result: NodeAnalysis, values: Array, rest: list[Array]) -> Array:
    """The node's output for these values. That of a QuantizeLinear is as after its Clip."""
    node, op = result.node, result.evaluation.op
    if op or not is_linear_quantiser(node):
        return op.run([values, *rest])[0] if op else np.sign(values)
    scale, zero_point = (as_operand(node, item, values.shape) for item in (*rest, np.zeros(1))[:2])
    main = analysis.main
    low, high = levels_in_use(node, main.index, main.tensor, result.outputs[0].datatype)
    return linear_levels(values, scale, zero_point.astype(np.float32), low, high)


def _spacing(result: NodeAnalysis, operands: list[Array]) -> tuple[Array, Array]:
    """The step between the node's outputs, and the zero point that is taken off its levels."""
    if not isinstance(op := result.evaluation.op, Quantiser):
        return np.ones(()), np.zeros(())
    unit = operands[3 if len(operands) == 5 else 0]
    return np.abs(unit), np.sign(unit) * (operands[1] if type(op) is IntQuant else 0)


def follow_ties(
    olds: Sequence[Run],
    news: Sequence[Run],
    feeds: Sequence[Feeds],
    progress: Progress,
    budget: float,
    tolerance: float = 0,
) -> Followed:
    """Reruns the first model with its ties broken as in the second.

    Two scores are tied too if a change by `tolerance` of the largest can swap them.
    """
    original, runs = olds[0].analysis, list(olds)
    label = original.model.main_scope.label
    is_cut_short = any(run.dropped for run in (*olds, *news))
    flips, lost = Counter[str](), [["nodes beyond the memory budget"] * is_cut_short for _ in runs]
    chosen: dict[str, list[Array]] = {}
    merged = defaultdict[int, dict[str, list[_Tie]]](dict)  # by the node that may have them now

    def rerun(outputs: Outputs) -> list[Run]:
        return _rerun(runs, feeds, {**chosen, **outputs}, progress, budget)

    for result in original.main.nodes.values():
        progress.report("Following rounding ties", progress.fraction)
        node, variants = result.node, [runs]
        for name, ties in merged[node.id].items():
            variants += (rerun({name: [tie[side] for tie in ties]}) for side in (0, 1))
        theirs = _amplified(result, runs, news) or _tied_labels(node, runs, news, tolerance)
        if not theirs and (ties := _ties_at(result, *variants)):
            theirs = _their_choice(result, ties, runs, news, is_merged=len(variants) > 1)
            if not theirs and (later := _next_quantiser(original, node)):
                merged[later.id][node.outputs[0]] = ties
            elif not theirs and (len(variants) > 1 or _is_after_max_pool(original, node)):
                for labels, tie in zip(lost, ties, strict=True):
                    labels += [label(node)] * bool(tie.where.any())
        pairs = (p for n in theirs for p in zip(theirs[n], _arrays(runs, n), strict=True))
        if count := sum(int(np.count_nonzero(one != other)) for one, other in pairs):
            flips[label(node)] = count
            chosen |= {name: _arrays(runs, name) for name in node.outputs if name} | dict(theirs)
            runs = rerun({})
    return Followed(runs, flips, lost)


def _rerun(
    runs: Sequence[Run], feeds: Sequence[Feeds], given: Outputs, progress: Progress, budget: float
) -> list[Run]:
    """The runs with the `given` tensors as inputs, in place of the nodes that make them."""
    analysis = runs[0].analysis
    editor, old = ModelEditor(analysis.model), analysis.model.graph
    graph = editor.graph(old)
    for key in {old.index.producer[name].id for name in given}:
        graph.remove_node(key)
    graph.forget_types(given)
    graph.set_inputs((*old.inputs, *(ValueInfo(n, analysis.main.tensor(n).type) for n in given)))
    cut = Analyser().analyse(editor.commit())
    program, found = plan(cut, budget=budget), []
    for sample, run in enumerate(runs):
        own = {name: np.asarray(v[sample], run.values[name].dtype) for name, v in given.items()}
        if not all(np.array_equal(values, run.values[name]) for name, values in own.items()):
            again = run_model(cut, {**feeds[sample], **own}, progress, budget, program=program)
            run = replace(run, values={**run.values, **again.succeeded().values, **own})
        found.append(run)
    return found


def _amplified(result: NodeAnalysis, olds: Sequence[Run], news: Sequence[Run]) -> Outputs:
    """The second model's outputs of a node that both have, such as a Floor or a steep Softmax,
    where they differ because its inputs differ by float32's rounding."""
    node, before, after = result.node, olds[0].analysis, news[0].analysis
    twin = after.main.nodes.get(node.id)
    if twin is None or node.subgraphs or _meaning(before, node) != _meaning(after, twin.node):
        return {}
    is_noisy = np.zeros(len(olds), bool)
    for name, other, facts in zip(node.inputs, twin.node.inputs, result.inputs, strict=True):
        if name:
            gaps = _gaps(ours := _arrays(olds, name), _arrays(news, other))
            is_exact = facts.constant or facts.datatype.is_integer
            if gaps is None or not gaps.max() <= (0 if is_exact else _noise(ours)):
                return {}
            is_noisy |= gaps > 0
    found = {}
    for name, other in zip(node.outputs, twin.node.outputs, strict=True):
        gaps = _gaps(ours := _arrays(olds, name), theirs := _arrays(news, other))
        if gaps is not None and (is_taken := is_noisy & (gaps > _noise(ours))).any():
            found[name] = [(theirs if taken else ours)[at] for at, taken in enumerate(is_taken)]
    return found


def _meaning(analysis: Analysis, node: Node) -> object:
    attributes = {item.name: item.value for item in node.attributes}
    opset = analysis.model.opsets.get(canonical_domain(node.domain))
    return node.op_type, node.domain, opset, attributes, len(node.inputs), len(node.outputs)


def _gaps(ours: list[Array], theirs: list[Array]) -> Array | None:
    """The largest difference in each sample. None unless both are numbers of the same shape."""
    pairs = list(zip(ours, theirs, strict=False))
    if not pairs or any(a.shape != b.shape or a.dtype.kind not in "biuf" for a, b in pairs):
        return None
    with np.errstate(all="ignore"):
        return np.array([np.abs(a.astype(float) - b)[a != b].max(initial=0) for a, b in pairs])


def _tied_labels(node: Node, olds: Sequence[Run], news: Sequence[Run], tolerance: float) -> Outputs:
    """The second model's labels, where each has the same score as the one that it stands for."""
    if node.op_type not in ("TopK", "ArgMax", "ArgMin"):
        return {}
    name, heir = node.outputs[-1], news[0].analysis.main.nodes.get(node.id)
    scores, labels = _arrays(olds, node.inputs[0]), _arrays(olds, name)
    others = _arrays(news, name) if heir is None else _arrays(news, heir.node.outputs[-1])
    if not (scores and labels and others) or labels[0].size != others[0].size:
        return {}
    axis, found = node.get("axis", -1 if node.op_type == "TopK" else 0), []
    for values, ours, theirs in zip(scores, labels, others, strict=True):
        theirs = theirs.reshape(ours.shape).astype(np.intp)
        is_tied = ((theirs >= 0) & (theirs < values.shape[axis])).all()
        if is_tied:
            places = (
                i if i.ndim == values.ndim else np.expand_dims(i, axis) for i in (ours, theirs)
            )
            one, other = (np.take_along_axis(values, at, axis) for at in places)
            is_tied = (np.abs(one - other) <= _noise([values], 2 * tolerance)).all()
        found.append(theirs if is_tied else ours)
    return {name: found}


def _their_choice(
    result: NodeAnalysis,
    ties: list[_Tie],
    olds: Sequence[Run],
    news: Sequence[Run],
    is_merged: bool,
) -> Outputs:
    """The quantiser's output as the second model has it: in a tensor that agrees with it, in some
    layout and encoding, wherever there is no tie."""
    node, after, shape = result.node, news[0].analysis.main, ties[0].below.shape
    heir, ours = after.nodes.get(node.id), _arrays(olds, node.outputs[0])
    is_sign = node.op_type == "Sign"
    has_zeros = is_sign and not all(item.all() for item in ours)
    for name in (*(heir.node.outputs if heir else ()), *news[0].values) if ours else ():
        tensors = _arrays(news, name)
        if not tensors or tensors[0].size != ours[0].size or tensors[0].dtype.kind not in "iuf":
            continue
        if has_zeros and after.tensor(name).datatype.bits == 1:
            continue  # it has no 0 to choose, so no rounding made the choice
        for first, last in ((0, 0), (-1, 1), (1, -1)) if tensors[0].ndim > 2 else ((0, 0),):
            sides = [np.moveaxis(item, first, last) if first else item for item in tensors]
            for decode in _decodings(sides[0].reshape(shape), ties[0]):
                found = []
                for values, tie, own in zip(sides, ties, ours, strict=True):
                    picked = _picked(decode(values.reshape(shape)), tie, is_sign or is_merged)
                    if picked is None:
                        break
                    found.append(np.where(tie.where, picked, own))
                else:
                    return {node.outputs[0]: found}
    return {}


def _decodings(values: Array, tie: _Tie) -> Iterator[Callable[[Array], Array]]:
    """The ways from a tensor to levels: it holds them, or them scaled, as bits, or shifted."""
    yield from (lambda x: x, lambda x: x / tie.step, lambda x: 2 * x - 1)
    if tie.zero_point.any():
        yield lambda x: x - tie.zero_point
    offsets = (values - tie.below / tie.step)[~tie.where]
    if offsets.size and (offset := np.rint(offsets[0])):
        yield lambda x: x - offset


def _picked(levels: Array, tie: _Tie, may_lie_between: bool) -> Array | None:
    """The quantiser's output with these levels. None if the tie does not allow them."""
    low, high = tie.below / tie.step, tie.above / tie.step
    is_low, is_high = (np.abs(levels - end) <= 1e-5 * np.abs(end) for end in (low, high))
    is_between = may_lie_between and (low < levels) & (levels < high) & (levels % 1 == 0)
    if not (is_low | is_high | is_between).all():
        return None
    inner = (levels * tie.step).astype(tie.below.dtype)
    return np.where(is_low, tie.below, np.where(is_high, tie.above, inner))


def _next_quantiser(analysis: Analysis, node: Node) -> Node | None:
    """The later quantiser into which lowering may merge this one: all its paths meet there."""
    consumers = analysis.model.graph.index.consumers
    waiting = {reader.id for reader in consumers.get(node.outputs[0], ())}
    for key, result in analysis.main.nodes.items():
        if key in waiting:
            waiting.remove(key)
            if _rounds(result) and not waiting:
                return result.node
            if _has_weights(result):
                break
            waiting.update(r.id for name in result.node.outputs for r in consumers.get(name, ()))
    return None


def _has_weights(result: NodeAnalysis) -> bool:
    return bool(result.evaluation.counts)


def _is_after_max_pool(analysis: Analysis, node: Node) -> bool:
    """Whether the quantiser follows a max pool, before which lowering moves it."""
    producer, result = analysis.model.graph.index.producer, analysis.main.nodes[node.id]
    while result.node.inputs and (above := producer.get(result.node.inputs[0])):
        result = analysis.main.nodes[above.id]
        if above.op_type in MAX_POOLS or _rounds(result) or _has_weights(result):
            return above.op_type in MAX_POOLS
    return False
