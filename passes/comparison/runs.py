"""Runs two models on the same samples, and finds the first tensor that differs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from math import inf
from typing import Any

import numpy as np

from stitchboard.model.formats.arrays import UNNAMED
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.support.errors import InputError, RunError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing, plural
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.comparison.chunks import CHUNK_BYTES, chunks_of, sample_bytes
from stitchboard.passes.comparison.pairing import Pairing
from stitchboard.passes.comparison.structure import Difference, compare_structure
from stitchboard.passes.comparison.tied_samples import TiedSamples
from stitchboard.passes.comparison.values import (
    Comparison,
    Gap,
    Tolerance,
    Way,
    is_rescaled,
    measure,
)
from stitchboard.passes.execution.run import Run, Runner, Span
from stitchboard.passes.samples.stages import is_same_scale, paired_ports, shared_inputs

_OVER_BUDGET = (
    "The memory budget had no room for some tensors, so the fault may be in an earlier node. "
    "Run fewer samples, or raise the budget."
)
_UNLIKE_DB = 15  # below this, a difference that reaches no output is no mere noise


def compare_models(
    first: Analysis,
    second: Analysis,
    inputs: Mapping[str, Any],
    against: str,
    tolerance: Tolerance,
    progress: Progress,
    budget: float = inf,
) -> Comparison:
    """Compares a chunk of samples at a time, and keeps the one whose difference comes first."""
    structure = compare_structure(first, second)
    largest = max(sample_bytes(first), sample_bytes(second), 1)
    most = min(budget / 4, CHUNK_BYTES) / largest
    pairing, kept, totals, samples, is_cut = None, None, dict[str, Gap](), 0, False
    tied = TiedSamples(tolerance)
    with Runner(first, budget=budget / 2) as one, Runner(second, budget=budget / 2) as other:
        for chunk, number, count in chunks_of(first, inputs, most):
            span = Span("Comparing").part(number, count)
            own_inputs, other_inputs = shared_inputs(
                first, second, chunk, structure.matching.inputs
            )
            ours = one.run(own_inputs, progress, span.part(0, 3)).succeeded()
            with _blamed_on(against):
                theirs = other.run(other_inputs, progress, span.part(1, 3)).succeeded()
            pairing = pairing or Pairing(ours, theirs, structure.matching, tolerance, progress)
            gaps = pairing.gaps(ours, theirs)
            size = max(ours.samples, theirs.samples)  # an open batch axis makes them one run
            faults = tied.add(gaps, ours.outputs, size) if pairing.spans_lowering else set()
            ranks = ((name not in faults, n) for n, name in enumerate(gaps) if gaps[name].differing)
            place = min(ranks, default=(True, len(gaps)))
            if kept is None or place < kept[0]:
                kept, totals = (place, ours), _added(gaps, totals)
            else:
                totals = _added(totals, gaps)
            samples, is_cut = samples + size, is_cut or bool(ours.dropped or theirs.dropped)
    assert pairing is not None and kept is not None
    return _judged(kept[1], against, totals, pairing, structure, is_cut, samples, tied)


@contextmanager
def _blamed_on(name: str) -> Iterator[None]:
    try:
        yield
    except RunError as cause:
        raise type(cause)(f"{name}: {cause}") from cause


def _added(shown: dict[str, Gap], more: dict[str, Gap]) -> dict[str, Gap]:
    return {name: gap.plus(more[name]) if name in more else gap for name, gap in shown.items()}


def compare_runs(
    ours: Run, theirs: Run, against: str, tolerance: Tolerance, structure: Difference
) -> Comparison:
    pairing = Pairing(ours, theirs, structure.matching, tolerance, Progress())
    gaps, is_cut = pairing.gaps(ours, theirs), bool(ours.dropped or theirs.dropped)
    tied, samples = TiedSamples(tolerance), max(ours.samples, theirs.samples)
    if pairing.spans_lowering:
        tied.add(gaps, ours.outputs, samples)
    return _judged(ours, against, gaps, pairing, structure, is_cut, samples, tied)


def _judged(
    run: Run,
    against: str,
    gaps: dict[str, Gap],
    pairing: Pairing,
    structure: Difference,
    is_cut: bool,
    samples: int,
    tied: TiedSamples,
) -> Comparison:
    is_alike, skipped = structure.matching.same_computation, len(pairing.pairs) - len(gaps)
    suspects = gaps.keys() if is_alike else _reaching_outputs(run, gaps, pairing)
    for name, gap in list(gaps.items()):
        if gap.differing and name not in suspects and gap.sqnr_db < _UNLIKE_DB:
            gaps[name] = gap._replace(way=Way.UNLIKE)
            if pairing.pairs[name].is_guess:
                del gaps[name]
    differing = [name for name, gap in gaps.items() if gap.differing and name in suspects]
    if not differing:
        return Comparison(run, against, gaps, None, structure, skipped, (), samples)
    first, doubts = differing[0], list(_unlike_inputs(run.analysis, structure))

    def is_merely_scaled(name: str) -> bool:
        gap, tensor = gaps[name], pairing.tensors.get(name)
        layout = tensor.facts.layout if tensor else ()
        return gap.way is Way.DIRECT and is_rescaled(run.values[name], gap.reference, layout)

    if tied.count:
        first = next((name for name in differing if name in tied.faults), first)
        doubts.append(tied.text(samples))
    elif not is_alike:
        first = next((name for name in differing if not is_merely_scaled(name)), first)
        passed = differing[: differing.index(first)]
        gaps |= {name: gaps[name]._replace(way=Way.UNLIKE) for name in passed}
        earlier = list(gaps)[: list(gaps).index(first)]
        shifted = [name for name in earlier if name in passed or gaps[name].shift]
        doubts.append(_between_stages(len(gaps), shifted))
    if skipped and is_cut:
        doubts.append(_OVER_BUDGET)
    return Comparison(run, against, gaps, first, structure, skipped, tuple(doubts), samples)


def _unlike_inputs(first: Analysis, structure: Difference) -> Iterator[str]:
    matching = structure.matching
    for own, other in paired_ports(first, matching.other.analysis, matching.inputs):
        datatypes = own.facts.datatype, other.facts.datatype
        is_converted = is_same_scale(own, other) and (own.encoding or other.encoding)
        if datatypes[0] != datatypes[1] and not is_converted:
            yield (
                f"Both got the same values, but {own.name} is {datatypes[0]} here and "
                f"{datatypes[1]} there. If one model is a partition of the other, compare parents "
                "or children instead."
            )


def _between_stages(paired: int, rescaled: list[str]) -> str:
    passed = f" Passed over as merely scaled or shifted: {listing(rescaled, 3)}." * bool(rescaled)
    return (
        f"The graphs compute differently and have {plural(paired, 'tensor')} in common, so the "
        f"fault may be in an earlier node.{passed}"
    )


def _reaching_outputs(run: Run, gaps: Mapping[str, Gap], pairing: Pairing) -> set[str]:
    """The tensors that lead to an output with no agreeing tensor on the way.

    Only their differences count: after a rewrite, others may be scaled and yet give the same.
    Labels that agree prove little, but between FINN's stages they are all that keeps its scale.
    """

    def is_settled(gap: Gap | None) -> bool:
        is_proof = gap is not None and (gap.noise is not None or pairing.are_both_lowered)
        return gap is not None and is_proof and not gap.differing

    reached, pending = set(), list(run.analysis.model.graph.index.output_names)
    while pending:
        name = pending.pop()
        if name not in reached and not is_settled(gaps.get(name)):
            reached.add(name)
            if name in pairing.tensors:
                pending += pairing.tensors[name].reads
    return reached


def compare_with_arrays(
    run: Run, expected: Mapping[str, Array], against: str, tolerance: Tolerance
) -> Comparison:
    """Compares a run with arrays named after its tensors. A lone unnamed array is its output."""
    graph = run.analysis.model.graph
    if list(expected) == [UNNAMED] and len(graph.outputs) == 1:
        expected = {graph.outputs[0].name: expected[UNNAMED]}
    gaps = {
        name: measure(values, expected[name], name, tolerance)
        for name, values in run.values.items()
        if name in expected and isinstance(values, np.ndarray)
    }
    if not gaps.keys() - graph.index.input_names:
        raise InputError(
            f"No array in {against} is named after a tensor that this model computes. It has "
            f"{listing(expected, 4)}; the model has {listing(reversed(graph.index.producer), 4)}."
        )
    first = next((name for name, gap in gaps.items() if gap.differing), None)
    skipped = len(expected.keys() & (graph.index.producer.keys() - run.values.keys()))
    doubts = [_OVER_BUDGET] if skipped and run.dropped else []
    if not expected.keys() >= set(graph.index.fed_inputs):
        doubts.append(
            f"{against} holds no inputs. The difference counts only if its tensors were made from "
            "the inputs of this run, which are random unless you give a file."
        )
    return Comparison(
        run, against, gaps, first, None, skipped, tuple(doubts) if first else (), run.samples
    )
