"""Ranks a model's quantisers by the noise that each alone adds to its outputs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.support.errors import InputError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.comparison.chunks import CHUNK_BYTES, chunks_of, sample_bytes
from stitchboard.passes.comparison.folded_activations import Limits
from stitchboard.passes.comparison.noise import Noise, finite
from stitchboard.passes.comparison.quantisers import FoundQuantiser, find_quantisers, without
from stitchboard.passes.execution.planner import plan
from stitchboard.passes.execution.run import Runner, Span
from stitchboard.passes.samples.outputs import ranking_of

_NONE = (
    "The model has no quantiser whose unrounded input is known. Use the export, before lowering. "
    "For weights that are stored as integers, compare values with the float model instead."
)


class Harm(NamedTuple):
    node: int
    label: str
    output: str
    kind: str  # "weights" or "activations"
    levels: str
    sqnr_db: float  # of the outputs with this quantiser alone, against those with none
    clipped: float  # the share of its inputs, in the model as it is, that lie beyond its levels
    activation: Limits | None  # of a Clip that was folded into it, and is not held against it


def rank_quantisers(
    analysis: Analysis,
    inputs: Mapping[str, Any],
    progress: Progress,
    reference: Analysis | None = None,
) -> list[Harm]:
    """The quantisers, the most harmful first. It takes a run of all samples for each."""
    found = find_quantisers(analysis, reference)
    if not found or any(result.evaluation.inner for result in analysis.main.nodes.values()):
        raise InputError(_NONE)
    model, targets, analyser = analysis.model, _scores(analysis), Analyser()
    span, runs = Span("Trying each quantiser"), len(found) + 2

    def outputs(kept: FoundQuantiser | None, number: int) -> list[Array]:
        variant = analyser.analyse(without(model, (item for item in found if item is not kept)))
        program = plan(variant, targets)
        program.datatypes.clear()  # they were true of the rounded values
        with Runner(variant, targets, by_rows=True, program=program) as runner:
            run = runner.run(inputs, progress, span.part(number, runs)).succeeded()
        return [np.asarray(run.values[name]) for name in targets]

    shares = _clipped_shares(analysis, found, inputs, progress, span.part(0, runs))
    unrounded, harms = outputs(None, 1), []
    for number, (item, share) in enumerate(zip(found, shares, strict=True)):
        noise = sum(map(Noise.between, outputs(item, number + 2), unrounded), Noise())
        node, kind = item.node, "weights" if item.is_of_weights else "activations"
        label = model.main_scope.label(node)
        figures = noise.sqnr_db, share, item.activation
        harms.append(Harm(node.id, label, node.outputs[0], kind, item.levels, *figures))
    return sorted(harms, key=lambda harm: harm.sqnr_db)


def _scores(analysis: Analysis) -> list[str]:
    """The outputs, but in place of labels the scores that they were chosen from."""
    names = [item.name for item in analysis.model.graph.outputs]
    rankings = {name: ranking_of(analysis, name) for name in names}
    return list(dict.fromkeys((ranked and ranked.scores) or n for n, ranked in rankings.items()))


def _clipped_shares(
    analysis: Analysis,
    found: Sequence[FoundQuantiser],
    inputs: Mapping[str, Any],
    progress: Progress,
    span: Span,
) -> list[float]:
    watched = list(dict.fromkeys(name for item in found for name in item.watched))
    counts = np.zeros((len(found), 2))
    most = CHUNK_BYTES / (sample_bytes(analysis) or 1)
    with Runner(analysis, watched) as runner, np.errstate(all="ignore"):
        for chunk, number, count in chunks_of(analysis, inputs, most):
            values = runner.run(chunk, progress, span.part(number, count)).succeeded().values
            masks = (item.clips([values[name] for name in item.watched]) for item in found)
            counts += np.array([(np.count_nonzero(mask), mask.size) for mask in masks])
    return [float(clipped / (size or 1)) for clipped, size in counts]


def activation_notes(harms: Sequence[Harm]) -> Iterator[str]:
    for limits in dict.fromkeys(harm.activation for harm in harms if harm.activation):
        labels = listing((harm.label for harm in harms if harm.activation == limits), 3)
        yield (
            f"Clipping to {limits[0]:g} and {limits[1]:g} was taken for an activation, and does "
            f"not count against {labels}."
        )


def sensitivity_json(harms: Iterable[Harm]) -> list[dict[str, Any]]:
    return [
        {
            "node": harm.label,
            "sqnr_db": finite(harm.sqnr_db),
            "clipped": harm.clipped,
            "kind": harm.kind,
            "datatype": harm.levels,
        }
        for harm in harms
    ]
