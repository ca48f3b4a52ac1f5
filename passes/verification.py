"""Proof that a pass kept the outputs: the model runs before and after, on the same inputs."""

from collections.abc import Mapping

import numpy as np

from stitchboard.model.errors import InputError, PassError, RunError
from stitchboard.model.progress import Progress
from stitchboard.model.tensor_data import computable, is_real
from stitchboard.model.wording import number, plural
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.comparison.structure import Difference, compare_structure
from stitchboard.passes.comparison.values import Comparison, Tolerance, compare_runs
from stitchboard.passes.contract import Feeds, Pass
from stitchboard.passes.execution.inputs import fed_inputs, prepare, random_inputs
from stitchboard.passes.execution.program import Value
from stitchboard.passes.execution.running import run_model
from stitchboard.passes.transform.common import RANDOM_OPS

_SAMPLES = 4  # a classifier that gives only a label often agrees on one by chance
_BUDGET = 512e6  # bytes of inner tensors for each run; they only serve to name the first difference


def verify(chosen: Pass, before: Analysis, after: Analysis, progress: Progress) -> str:
    """A line for the step's notes. Raises PassError if the outputs changed."""
    structure = compare_structure(before, after)
    trials = [_trial(chosen, before, after, structure, seed, progress) for seed in range(_SAMPLES)]
    if not all(trials):
        return "Not verified: the result runs, but the two models take no input in common."
    largest, left = max(filter(None, trials))
    agreement = f"within {number(largest)}" if largest else "exactly"
    allowed = (
        f" The pass allows {chosen.tolerance:.2%} of the largest output."
        if chosen.tolerance
        else ""
    )
    unchecked = f" Not compared: {plural(left, 'output')} that is no tensor." if left else ""
    return (
        f"Verified on {_SAMPLES} random inputs: the outputs agree {agreement}.{allowed}{unchecked}"
    )


def _trial(
    chosen: Pass,
    before: Analysis,
    after: Analysis,
    structure: Difference,
    seed: int,
    progress: Progress,
) -> tuple[float, int] | None:
    """The largest change, and how many outputs were not compared. None if no input suits both."""
    try:
        feeds, later_feeds = chosen.comparable_inputs(before, random_inputs(before, seed))
        reshaped = any(
            later_feeds.get(n, values).shape != values.shape for n, values in feeds.items()
        )
        if reshaped and _can_take(before, later_feeds):  # a larger batch, one sample at a time
            feeds, reshaped = later_feeds, False
        old = run_model(before, feeds, progress, _BUDGET).succeeded()
    except RunError as cause:
        message = f"{chosen.name} cannot be verified, because the model does not run. {cause}"
        raise PassError(f"{message} Apply it without verifying.") from cause
    try:
        if later_feeds.keys() != fed_inputs(after).keys():
            later_feeds = dict(zip(fed_inputs(after), later_feeds.values(), strict=False))
        new = run_model(after, later_feeds, progress, _BUDGET).succeeded()
    except RunError as cause:
        raise PassError(
            f"{chosen.name} was not applied: the model no longer runs. {cause}"
        ) from cause
    if reshaped:
        return None
    tolerance = Tolerance()
    if chosen.tolerance:
        tolerance = Tolerance(tolerance.absolute + chosen.tolerance * _largest(old.outputs))
    comparison = compare_runs(old, new, "the result", tolerance, structure)
    gaps = {name: comparison.gaps[name] for name in old.outputs if name in comparison.gaps}
    for name, gap in gaps.items():
        if gap.differing or gap.reference.shape != np.shape(new.values[gap.counterpart]):
            raise PassError(_complaint(chosen, name, comparison, before))
    return max((gap.largest for gap in gaps.values()), default=0), len(old.outputs) - len(gaps)


def _can_take(analysis: Analysis, feeds: Feeds) -> bool:
    try:
        prepare(analysis, feeds)
    except InputError:
        return False
    return True


def _largest(outputs: Mapping[str, Value]) -> float:
    arrays = (computable(v) for v in outputs.values() if isinstance(v, np.ndarray) and is_real(v))
    finite = (np.abs(values[np.isfinite(values)].astype(np.float64)) for values in arrays)
    return max((float(values.max(initial=0)) for values in finite), default=0)


def _complaint(chosen: Pass, output: str, comparison: Comparison, before: Analysis) -> str:
    gap = comparison.gaps[output]
    change = gap.text if gap.differing else "its shape changes"
    first = f" The first tensor that differs is {comparison.first}." if comparison.first else ""
    is_random = any(node.op_type in RANDOM_OPS for _, node in before.model.all_nodes())
    hint = " The model has random ops, so no two runs agree; apply without verifying." * is_random
    return (
        f"{chosen.name} was not applied, because it changes the output {output}: "
        + f"{change}.{first}{hint}"
    )
