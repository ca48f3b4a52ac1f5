"""Checks that a pass kept the outputs: the model runs before and after, on the same inputs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stitchboard.model.ir.datatypes import FLOAT32
from stitchboard.model.ir.tensor_data import computable, is_real
from stitchboard.model.ir.value_types import FLOAT, is_integer_element
from stitchboard.model.ops.standard.schemas import RANDOM_OPS
from stitchboard.model.support.errors import InputError, RunError, VerificationError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing, number, plural
from stitchboard.passes.analysis.results import Analysis, totals
from stitchboard.passes.comparison.runs import compare_runs
from stitchboard.passes.comparison.structure import Difference, compare_structure
from stitchboard.passes.comparison.values import Gap, Tolerance, measure
from stitchboard.passes.core.contract import Feeds, Pass
from stitchboard.passes.execution.inputs import fed_inputs, prepare, random_inputs
from stitchboard.passes.execution.planner import plan
from stitchboard.passes.execution.run import Run, run_model
from stitchboard.passes.lowering.ties import count_ties, follow_ties, quantiser_count

_FEWEST_SAMPLES = 4  # a classifier that gives only a label often agrees on one by chance
_MOST_SAMPLES = 64
# The work that more than the fewest samples may take, in runs of one small node. That is about
# as much as so many computed values, or so many products.
_WORK, _VALUES, _PRODUCTS = 640, 1e4, 1e6
_LARGE_NODES, _LARGE_BYTES = 5000, 200e6
_BUDGET = 1e9  # bytes of one model's inner tensors, to follow ties and name the first difference


class _OutputCheck(NamedTuple):
    chosen: Pass
    structure: Difference
    tolerances: Mapping[str, Tolerance]  # by output

    def gaps(self, old: Run, new: Run) -> dict[str, Gap]:
        """The gap in each output that is a tensor."""
        outputs = old.outputs | self.chosen.expected_outputs(old.analysis, old.outputs)
        matching, gaps = self.structure.matching, {}
        for name in old.outputs:
            other = matching.tensors.get(name, "")
            ours, theirs = outputs[name], new.values.get(other)
            if isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray):
                gap = measure(ours, theirs, other, self.tolerances[name])
                is_reshaped = ours.shape != theirs.shape
                gaps[name] = gap._replace(differing=1, size=-1) if is_reshaped else gap
        return gaps

    def failure_message(self, old: Run, new: Run) -> str:
        output, gap = next(item for item in self.gaps(old, new).items() if item[1].differing)
        expected = self.chosen.expected_outputs(old.analysis, old.outputs)
        old = replace(old, values={**old.values, **expected})
        first = compare_runs(old, new, "the result", self.tolerances[output], self.structure).first
        return (
            f"{self.chosen.name} was not applied, because it changes the output {output}: "
            f"{gap.text if gap.size >= 0 else 'its shape changes'}."
            + (f" The first tensor that differs is {first}." if first else "")
        )


def verify(
    chosen: Pass, before: Analysis, after: Analysis, progress: Progress, required: bool = True
) -> str:
    """A note on how well the outputs agree.

    Raises VerificationError if they changed, or if the check is `required` and cannot be made.
    """

    def unverified(reason: str) -> str:
        if required:
            raise VerificationError(f"{chosen.name} cannot be verified, because {reason}")
        return f"Not verified: {reason}"

    # Inner tensors cost a large model most of the time, and only ties and faults need them.
    counts_ties = quantiser_count(after) < quantiser_count(before)
    try:
        once = not required and not counts_ties and _is_large_with_real_outputs(before)
        seeds = range(1 if once else _sample_count(before, after))
        pairs = [_feeds(chosen, before, after, seed) for seed in seeds]
        feeds, later_feeds, reshaped = zip(*pairs, strict=True)
        olds = _runs(before, feeds, counts_ties, progress)
    except RunError as cause:
        return unverified(f"the model does not run. {cause}")
    try:
        news = _runs(after, later_feeds, counts_ties, progress)
    except RunError as cause:
        message = f"{chosen.name} was not applied: the model no longer runs. {cause}"
        raise VerificationError(message) from cause
    if any(reshaped):
        return "Not verified: the result runs, but the two models take no input in common."
    tolerances = {name: _tolerance(chosen, olds, name) for name in olds[0].outputs}
    check = _OutputCheck(chosen, compare_structure(before, after), tolerances)
    gaps = {at: check.gaps(olds[at], news[at]) for at in seeds}
    changed = [at for at in seeds if _differ(gaps[at])]
    if changed and any(node.op_type in RANDOM_OPS for _, node in before.model.all_nodes()):
        return unverified("the model has random ops, so no two runs agree.")
    if changed and not counts_ties:
        olds, news = _runs(before, feeds, True, progress), _runs(after, later_feeds, True, progress)
    for at in changed:
        if any(item.code == "run.nan" for item in olds[at].diagnostics):
            del gaps[at]  # the model is not meant for such an input
    if not gaps:
        return unverified("the model computes NaN from random inputs.")
    skipped = _not_compared(len(seeds) - len(gaps), "from which the model computes NaN")
    if changed := [at for at in changed if at in gaps]:
        ending = _attribute_to_ties(check, gaps, changed, olds, news, feeds, progress)
    elif counts_ties and (met := count_ties(olds)):
        ending = f". That includes {plural(met, 'value')} on a rounding tie."
    else:
        ending = "."
    largest = max((gap.largest for own in gaps.values() for gap in own.values()), default=0)
    agreement = f"within {number(largest)}" if largest else "exactly"
    if chosen.tolerance and largest:
        ending += f" The pass allows {chosen.tolerance * 100:g}% of the largest output."
    if left := len(olds[0].outputs) - min(map(len, gaps.values())):
        skipped += f" Not compared: {plural(left, 'output')} that is no tensor."
    inputs = plural(len(gaps), "random input")
    return f"Verified on {inputs}: the outputs agree {agreement}{ending}{skipped}"


def _attribute_to_ties(
    check: _OutputCheck,
    gaps: dict[int, dict[str, Gap]],
    changed: list[int],
    olds: list[Run],
    news: list[Run],
    feeds: Sequence[Feeds],
    progress: Progress,
) -> str:
    """Attributes the changes to rounding ties and updates `gaps`, or raises VerificationError.
    Returns the end of the sentence that says how well the outputs agree."""
    kept, total = list(gaps), len(gaps)
    sides = [olds[at] for at in kept], [news[at] for at in kept], [feeds[at] for at in kept]
    followed = follow_ties(*sides, progress, _BUDGET / len(olds), check.chosen.tolerance)
    for at, run, lost in zip(kept, followed.runs, followed.lost, strict=True):
        if at not in changed:
            continue
        gaps[at] = check.gaps(run, news[at])
        if _differ(gaps[at]):
            del gaps[at]
            if not lost or 2 * len(gaps) < total:  # most inputs must be seen to agree
                hint = f" Rounding ties at {listing(lost, 3)} may be the cause." if lost else ""
                raise VerificationError(check.failure_message(run, news[at]) + hint)
    ending, flips = ".", followed.flips
    if tied := sum(at in gaps for at in changed):
        cause = "rounding" if check.chosen.tolerance > Tolerance().relative else "float32"
        ending = (
            f", apart from rounding ties. At {listing(flips, 3)}, {plural(flips.total(), 'value')} "
            f"lay on a tie and went the other way, so {cause} decides the outputs otherwise on "
            f"{tied} of the {len(gaps)} inputs ({tied / len(gaps):.0%}). That is no fault."
        )
    return ending + _not_compared(total - len(gaps), "whose outputs a rounding tie may change")


def _not_compared(count: int, why: str) -> str:
    return f" Not compared: {plural(count, 'input')} {why}." if count else ""


def _is_large_with_real_outputs(analysis: Analysis) -> bool:
    """Whether a run takes seconds, and its outputs cannot agree by chance as labels do."""
    graph = analysis.model.graph
    stored = sum(item.data.byte_count for item in graph.initializers)
    outputs = (analysis.main.tensor(item.name) for item in graph.outputs)
    is_large = len(graph.nodes) > _LARGE_NODES or stored > _LARGE_BYTES
    return is_large and all(facts.type.element == FLOAT for facts in outputs)


def _sample_count(*analyses: Analysis) -> int:
    """How many random inputs to try. It depends on size, not time, so that every run agrees."""
    work = 1.0
    for graph in (analysis.main for analysis in analyses):
        sizes = [facts.size for result in graph.nodes.values() for facts in result.outputs]
        if graph.has_partitions or None in sizes:
            return _FEWEST_SAMPLES
        work += len(graph.nodes) + sum(filter(None, sizes)) / _VALUES
        work += totals(graph.counts).macs / _PRODUCTS
    return min(max(int(_WORK / work), _FEWEST_SAMPLES), _MOST_SAMPLES)


def _feeds(chosen: Pass, before: Analysis, after: Analysis, seed: int) -> tuple[Feeds, Feeds, bool]:
    """Inputs for each model, and whether they differ in shape because none suits both."""
    feeds = random_inputs(before, seed)
    for name, facts in fed_inputs(before).items():
        if seed % 2 and facts.datatype == FLOAT32 and feeds[name].dtype.kind == "f":
            np.abs(feeds[name], out=feeds[name])  # as in images; unsigned quantisers clip the rest
    feeds, later = chosen.comparable_inputs(before, feeds)
    reshaped = any(later.get(name, values).shape != values.shape for name, values in feeds.items())
    if reshaped:
        with suppress(InputError):  # the first model may take a larger batch, one sample at a time
            prepare(before, later)
            feeds, reshaped = later, False
    if later.keys() != fed_inputs(after).keys():
        later = dict(zip(fed_inputs(after), later.values(), strict=False))
    return feeds, later, reshaped


def _runs(
    analysis: Analysis, feeds: Sequence[Feeds], keeps_inner: bool, progress: Progress
) -> list[Run]:
    program = plan(analysis, budget=_BUDGET / len(feeds))
    budget = _BUDGET / len(feeds) if keeps_inner else 0
    return [
        run_model(analysis, own, progress, budget, program=program).succeeded() for own in feeds
    ]


def _differ(gaps: Mapping[str, Gap]) -> bool:
    return any(gap.differing for gap in gaps.values())


def _tolerance(chosen: Pass, runs: Sequence[Run], output: str) -> Tolerance:
    """The tolerance for an output. The pass's own does not apply to whole numbers."""
    facts, plain = runs[0].analysis.main.tensor(output), Tolerance()
    if facts.datatype.is_integer or is_integer_element(facts.type.element):
        return plain
    outputs = (run.values[output] for run in runs)
    arrays = (computable(v) for v in outputs if isinstance(v, np.ndarray) and is_real(v))
    finite = (np.abs(values[np.isfinite(values)].astype(np.float64)) for values in arrays)
    largest = max((float(values.max(initial=0)) for values in finite), default=0)
    return plain._replace(absolute=plain.absolute + chosen.tolerance * largest)
