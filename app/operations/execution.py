"""Runs a model, and compares it with another model or with expected tensors."""

from collections.abc import Callable, Mapping
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stitchboard.app.operations.arguments import check_target
from stitchboard.app.operations.samples import Samples
from stitchboard.app.workspace import Workspace
from stitchboard.model.formats.arrays import read_arrays, refuse_data_set, write_npz
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.comparison.runs import compare_models, compare_with_arrays
from stitchboard.passes.comparison.structure import Difference, compare_structure
from stitchboard.passes.comparison.values import Comparison, Tolerance
from stitchboard.passes.execution.run import Run, run_model


def check_archive(workspace: Workspace, output: Path | None, samples: Samples) -> None:
    """Refuses an `output` for arrays that would replace the inputs or another data set."""
    if output is not None:
        check_target(output, "output", ".npz", reads=samples.files)
        refuse_data_set(output, workspace.model.graph.index.fed_inputs)


def run(
    workspace: Workspace,
    output: Path | None,
    samples: Samples,
    keep_all: bool,
    seed: int,
    progress: Progress,
) -> tuple[Run, dict[str, Any]]:
    """The run, with its outputs or all its tensors. Those that are arrays go to `output`."""
    check_archive(workspace, output, samples)
    analysis = workspace.analyse(progress)
    feeds = samples.read(analysis, seed, progress)
    result = run_model(analysis, feeds, progress, inf if keep_all else 0)
    workspace.note_findings(analysis.model, result.diagnostics)
    result = result.succeeded()
    values = result.everything() if keep_all else result.outputs
    if output is not None:
        write_npz(output, arrays_among(values))
    return result, values


def arrays_among(values: Mapping[str, Any]) -> dict[str, Array]:
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


class Counterpart(NamedTuple):
    """What a model is compared with: another model, or expected tensors by name."""

    name: str
    content: Analysis | Mapping[str, Array]


def read_counterpart(path: Path, progress: Progress, outside_data: bool = False) -> Counterpart:
    if path.suffix.lower() in (".npz", ".npy", ".pb"):
        return Counterpart(path.name, read_arrays(path))
    return Counterpart(path.name, Workspace.open(path, progress, outside_data).analyse(progress))


def compare_values(
    analysis: Analysis,
    other: Counterpart,
    inputs: Callable[[], Mapping[str, Any]],
    tolerance: Tolerance,
    progress: Progress,
    budget: float = inf,
) -> Comparison:
    """Compares tensors. Expected ones that include the model's inputs replace `inputs`."""
    name, expected = other
    if isinstance(expected, Analysis):
        return compare_models(analysis, expected, inputs(), name, tolerance, progress, budget)
    fed = analysis.model.graph.index.fed_inputs
    given = {name: expected[name] for name in fed} if expected.keys() >= set(fed) else inputs()
    result = run_model(analysis, given, progress, budget).succeeded()
    return compare_with_arrays(result, expected, name, tolerance)


class Diff(NamedTuple):
    structure: Difference | None  # None against tensors
    comparison: Comparison | None  # None unless values were compared

    @property
    def differs(self) -> bool:
        return bool(self.structure or (self.comparison and self.comparison.first))


def diff(
    analysis: Analysis,
    other: Counterpart,
    values: bool,
    samples: Samples,
    seed: int,
    tolerance: Tolerance,
    progress: Progress,
) -> Diff:
    if isinstance(other.content, Analysis) and not values and samples.is_random:
        return Diff(compare_structure(analysis, other.content), None)
    feeds = partial(samples.read, analysis, seed, progress)
    comparison = compare_values(analysis, other, feeds, tolerance, progress)
    return Diff(comparison.structure, comparison)


def diff_json(structure: Difference | None, comparison: Comparison | None) -> dict[str, Any]:
    report: dict[str, Any] = {"added": [], "removed": [], "changed": [], "details": []}
    if structure is not None:
        ours, theirs = structure.matching.one.scope, structure.matching.other.scope
        report["added"] = list(map(theirs.label, structure.added))
        report["removed"] = list(map(ours.label, structure.removed))
        report["changed"] = list(map(ours.label, structure.changed))
        report["details"] = [
            {"node": change.label if change.node else None, "message": reason}
            for change in structure.entries()
            if change.verb == "changed"
            for reason in change.reasons
        ]
    if comparison is not None:
        report["first_divergence"] = comparison.first
        report["tensors"] = [error.as_json() for error in comparison.errors if error.gap.noise]
    return report
