"""Proof that a pass kept the outputs: the model runs before and after, on the same inputs."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stitchboard.model.errors import InputError, PassError, RunError
from stitchboard.model.progress import Progress
from stitchboard.model.tensor_data import computable, is_real
from stitchboard.model.wording import listing, number, plural
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.comparison.structure import Difference, compare_structure
from stitchboard.passes.comparison.values import Comparison, Tolerance, compare_runs
from stitchboard.passes.contract import Feeds, Pass
from stitchboard.passes.execution.inputs import fed_inputs, prepare, random_inputs
from stitchboard.passes.execution.planner import plan
from stitchboard.passes.execution.program import Program, Value
from stitchboard.passes.execution.running import Run, run_model
from stitchboard.passes.lowering.ties import find_ties, follow_ties, quantiser_count
from stitchboard.passes.transform.common import RANDOM_OPS

_SAMPLES = 4  # a classifier that gives only a label often agrees on one by chance
_BUDGET = 512e6  # bytes of inner tensors for each run; they only serve to name the first difference


class _Trial(NamedTuple):
    largest: float = 0  # change of an output
    unchecked: int = 0  # outputs that are no tensors
    ties: int = 0  # values on a rounding tie, where the pass replaced quantisers
    flips: Mapping[str, int] = {}  # by quantiser: those that the two models round differently
    undecided: str = ""  # the complaint, if ties that cannot be followed may be its cause


def verify(chosen: Pass, before: Analysis, after: Analysis, progress: Progress) -> str:
    """A line for the step's notes. Raises PassError if the outputs changed."""
    structure = compare_structure(before, after)
    programs: dict[int, Program] = {}

    def run(analysis: Analysis, feeds: Feeds) -> Run:
        program = programs.get(id(analysis)) or plan(analysis, budget=_BUDGET)
        programs[id(analysis)] = program
        return run_model(analysis, feeds, progress, _BUDGET, program=program).succeeded()

    results = [
        _trial(chosen, before, after, structure, seed, run, progress) for seed in range(_SAMPLES)
    ]
    if None in results:
        return "Not verified: the result runs, but the two models take no input in common."
    trials = [trial for trial in results if trial is not None and not trial.undecided]
    if not trials:
        raise PassError(next(trial.undecided for trial in results if trial is not None))
    largest, left = max(trial[:2] for trial in trials)
    agreement = f"within {number(largest)}" if largest else "exactly"
    allowed = (
        f" The pass allows {chosen.tolerance:.2%} of the largest output."
        if chosen.tolerance
        else ""
    )
    unchecked = f" Not compared: {plural(left, 'output')} that is no tensor." if left else ""
    return (
        f"Verified on {plural(len(trials), 'random input')}: the outputs agree {agreement}"
        f"{_on_ties(trials)}{allowed}{unchecked}"
    )


def _on_ties(trials: list[_Trial]) -> str:
    """The end of the sentence that says how well the outputs agree."""
    flips = sum((Counter(trial.flips) for trial in trials), Counter[str]())
    ending, met = ".", sum(trial.ties for trial in trials)
    if flips:
        ending = (
            f", apart from rounding ties. At {listing(flips, 3)}, {plural(flips.total(), 'value')} "
            "lay on a tie and went the other way. That changes the outputs, "
            "but is no fault."
        )
    elif met:
        ending += f" That includes {plural(met, 'value')} on a rounding tie."
    if skipped := _SAMPLES - len(trials):
        ending += (
            f" Not compared: {plural(skipped, 'input')} whose outputs a rounding tie may change."
        )
    return ending


def _trial(
    chosen: Pass,
    before: Analysis,
    after: Analysis,
    structure: Difference,
    seed: int,
    run: Callable[[Analysis, Feeds], Run],
    progress: Progress,
) -> _Trial | None:
    """None if no input suits both models."""
    try:
        feeds, later_feeds = chosen.comparable_inputs(before, random_inputs(before, seed))
        reshaped = any(
            later_feeds.get(n, values).shape != values.shape for n, values in feeds.items()
        )
        if reshaped and _can_take(before, later_feeds):  # a larger batch, one sample at a time
            feeds, reshaped = later_feeds, False
        old = run(before, feeds)
    except RunError as cause:
        message = f"{chosen.name} cannot be verified, because the model does not run. {cause}"
        raise PassError(f"{message} Apply it without verifying.") from cause
    try:
        if later_feeds.keys() != fed_inputs(after).keys():
            later_feeds = dict(zip(fed_inputs(after), later_feeds.values(), strict=False))
        new = run(after, later_feeds)
    except RunError as cause:
        raise PassError(
            f"{chosen.name} was not applied: the model no longer runs. {cause}"
        ) from cause
    if reshaped:
        return None
    try:
        trial = _compared(chosen, old, new, structure)
    except PassError as complaint:
        followed = follow_ties(old, new, feeds, progress, _BUDGET)
        try:
            trial = _compared(chosen, followed.run, new, structure)
        except PassError:
            if not followed.lost:
                raise complaint from None
            hint = f"Rounding ties at {listing(followed.lost, 3)} may be the cause."
            return _Trial(undecided=f"{complaint} {hint} If so, apply it without verifying.")
        return trial._replace(flips=followed.flips)
    if quantiser_count(after) < quantiser_count(before):
        return trial._replace(ties=sum(int(tie.where.sum()) for tie in find_ties(old)))
    return trial


def _compared(chosen: Pass, old: Run, new: Run, structure: Difference) -> _Trial:
    """Raises PassError if an output differs."""
    if expected := chosen.expected_outputs(old.analysis, old.outputs):
        old = replace(old, values={**old.values, **expected})
    tolerance = Tolerance()
    if chosen.tolerance:
        tolerance = Tolerance(tolerance.absolute + chosen.tolerance * _largest(old.outputs))
    comparison = compare_runs(old, new, "the result", tolerance, structure)
    gaps = {name: comparison.gaps[name] for name in old.outputs if name in comparison.gaps}
    for name, gap in gaps.items():
        if gap.differing or gap.reference.shape != np.shape(new.values[gap.counterpart]):
            raise PassError(_complaint(chosen, name, comparison, old.analysis))
    largest = max((gap.largest for gap in gaps.values()), default=0)
    return _Trial(largest, len(old.outputs) - len(gaps))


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
