"""Scores a model on a test set, and reports the result."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from stitchboard.app.operations.arguments import ArgumentError
from stitchboard.app.operations.samples import Samples
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.comparison.noise import finite
from stitchboard.passes.comparison.sensitivity import sensitivity_json
from stitchboard.passes.evaluation.evaluate import Accuracy, Reference, Trial, evaluate


def required_trial(samples: Samples, rtl: bool = False, sensitivity: bool = False) -> Trial:
    if not isinstance(samples.data, Path | Mapping):
        raise ArgumentError("give a test set: a file, a folder, or arrays by name.", "data")
    return Trial(samples.data, samples.reading, samples.typed, rtl, sensitivity)


def evaluate_on(
    analysis: Analysis,
    samples: Samples,
    reference: Reference | None,
    rtl: bool,
    sensitivity: bool,
    progress: Progress,
) -> Accuracy:
    return evaluate(analysis, required_trial(samples, rtl, sensitivity), reference, progress)


def _parts(result: Accuracy) -> Iterator[dict[str, Any]]:
    score = result.score
    yield {"samples": score.samples, "top1": score.top1, "top5": score.top5}
    yield {"output": score.head.output}
    if (reference := result.reference) is not None:
        noise = reference.noise
        yield {
            "agreement": reference.share,
            "reference_top1": reference.score.top1,
            "reference_top5": reference.score.top5,
            "sqnr_db": noise and finite(noise.sqnr_db),
            "cosine": noise and noise.cosine,
            "largest_difference": noise and finite(noise.largest),
        }
    if (rtl := result.rtl) is not None:
        differing = len(rtl.differing)
        yield {"exact": not differing, "differing": differing, "first_wrong_layer": rtl.label}
    if result.harms is not None:
        yield {"quantisers": sensitivity_json(result.harms)}
    yield {"notes": result.notes, "doubts": result.doubts}


def accuracy_json(result: Accuracy) -> dict[str, Any]:
    return {key: value for part in _parts(result) for key, value in part.items()}
