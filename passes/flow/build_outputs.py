"""Runs the steps of a build, to find the first at which the outputs change."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stitchboard.model.children import partition_nodes, with_child
from stitchboard.model.ir.datatypes import FLOAT32
from stitchboard.model.ir.tensor_data import Array, computable
from stitchboard.model.ops.registry import equivalent_op
from stitchboard.model.support.errors import Error, RunError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing, plural
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.comparison.matching import Side, Skip
from stitchboard.passes.comparison.structure import Difference, compare_structure
from stitchboard.passes.comparison.values import Tolerance, measure
from stitchboard.passes.core.contract import run_pass
from stitchboard.passes.execution.inputs import fed_inputs, random_inputs
from stitchboard.passes.execution.planner import partition_prefix
from stitchboard.passes.execution.run import Run, run_model
from stitchboard.passes.flow.finn_build import Build, is_child_of, only_partition
from stitchboard.passes.lowering.ties import follow_ties
from stitchboard.passes.partitioning.hardware import hardware_of
from stitchboard.passes.partitioning.partition import MakePartition
from stitchboard.passes.samples.stages import shared_inputs

Inputs = Mapping[str, Any]
Samples = Callable[[Analysis], list[Inputs]]
_RANDOM_SAMPLES = 8
_BUDGET = 1e9  # bytes of inner tensors, kept to reach a classifier's scores and to follow ties


class StepVerdict(Enum):
    FIRST = "The comparison starts here."
    SAME = "The outputs stay the same."
    TIES = "The outputs change only through rounding ties."
    RARE = "The outputs change, but rarely."
    CHANGED = "The outputs change."
    UNKNOWN = "It was not compared."


class StepCheck(NamedTuple):
    outcome: StepVerdict
    detail: str = ""

    @property
    def text(self) -> str:
        return f"{self.outcome.value} {self.detail}".strip()


def random_samples(analysis: Analysis, seed: int, sizes: Mapping[str, int]) -> list[Inputs]:
    return [random_inputs(analysis, seed + n, sizes) for n in range(_RANDOM_SAMPLES)]


def check_outputs(
    build: Build, samples: Samples, tolerance: Tolerance, progress: Progress
) -> list[StepCheck]:
    """Compares each step with the last one before it that ran. A child runs inside its parent."""
    found: list[StepCheck] = []
    earlier: Analysis | None = None
    around: Analysis | None = None  # the last whole network
    for step, path in enumerate(build.steps):
        progress.report(path.stem, step / len(build.steps))
        try:
            analysis = build.analyse(step, progress)
            if around is not None and is_child_of(analysis, around):
                around = _as_parent(around, path, progress)
                analysis = _put_into(around, analysis, path, progress)
            else:
                around = analysis
            if earlier is None:
                _run(analysis, samples(analysis)[0], progress)
                found.append(StepCheck(StepVerdict.FIRST))
            else:
                found.append(_compared(earlier, analysis, samples, tolerance, progress))
            earlier = analysis
        except Error as fault:
            found.append(StepCheck(StepVerdict.UNKNOWN, str(fault)))
    return found


def first_change(findings: Sequence[StepCheck]) -> int | None:
    """The first step with other outputs. A plain change outranks one that may be rounding."""
    outcomes = [finding.outcome for finding in findings]
    kinds = (kind for kind in (StepVerdict.CHANGED, StepVerdict.RARE) if kind in outcomes)
    return next((outcomes.index(kind) for kind in kinds), None)


def verdict(names: Sequence[str], findings: Sequence[StepCheck], inputs: str) -> str:
    outcomes, first = [finding.outcome for finding in findings], first_change(findings)
    unknown = outcomes[: first or len(outcomes)].count(StepVerdict.UNKNOWN)
    unseen = f" {plural(unknown, 'step')} could not be compared." if unknown else ""
    if first is None:
        ties = ", apart from rounding ties" * (StepVerdict.TIES in outcomes)
        said = f"No step changes the outputs, on {inputs}{ties}.{unseen}"
        return said if ties or StepVerdict.SAME in outcomes else unseen.strip()
    if outcomes[first] is StepVerdict.RARE:
        return f"The outputs first change at {names[first]}, but only rarely.{unseen}"
    rare = " Before it, they change only rarely." * (StepVerdict.RARE in outcomes[:first])
    return f"The outputs first change at {names[first]}.{rare}{unseen}"


def _as_parent(whole: Analysis, path: Path, progress: Progress) -> Analysis:
    """The network as a parent. Where the folder lacks FINN's, partitioning gives the same one."""
    if any(partition_nodes(whole.model)):
        return whole
    analyser = Analyser(path)
    made = run_pass(MakePartition(), whole.model, analyser, progress).model
    return analyser.analyse(made, progress)


def _put_into(parent: Analysis, child: Analysis, path: Path, progress: Progress) -> Analysis:
    node = only_partition(parent.model)
    if node is None:
        raise RunError("The network has several partitions, and this step holds only one.")
    return Analyser(path).analyse(with_child(parent.model, node, child.model), progress)


def _run(analysis: Analysis, inputs: Inputs, progress: Progress) -> Run:
    has_scores = any(_scores(analysis, item.name) for item in analysis.model.graph.outputs)
    return run_model(analysis, inputs, progress, _BUDGET if has_scores else 0).succeeded()


def _scores(analysis: Analysis, output: str) -> str | None:
    """The name in a run of the tensor that an output's labels were chosen from, if it has any."""
    graph = analysis.model.graph
    for _, node in Side(analysis, graph.id).source(output, Skip.CONDUITS):
        inner = analysis.main.nodes[node.id].evaluation.inner
        if equivalent_op(node.op_type) in ("TopK", "ArgMax"):
            return next(iter(node.inputs), None)
        if inner is not None and output in node.outputs[: len(inner.model.graph.outputs)]:
            name = _scores(inner, inner.model.graph.outputs[node.outputs.index(output)].name)
            return name and partition_prefix(analysis.model.scopes[graph.id], node) + name
    return None


def _compared(
    earlier: Analysis, later: Analysis, samples: Samples, tolerance: Tolerance, progress: Progress
) -> StepCheck:
    difference = compare_structure(earlier, later)
    if not difference:
        return StepCheck(StepVerdict.SAME, "No node differs.")
    if len(earlier.model.graph.outputs) != len(later.model.graph.outputs):
        return StepCheck(StepVerdict.CHANGED, "There is another number of them.")
    # The inputs must suit both, so a model that narrows their datatype supplies them.
    if any(facts.datatype != FLOAT32 for facts in fed_inputs(later).values()):
        backwards = {new: old for old, new in difference.matching.inputs.items()}
        pairs = [shared_inputs(later, earlier, new, backwards)[::-1] for new in samples(later)]
    else:
        pairs = [
            shared_inputs(earlier, later, old, difference.matching.inputs)
            for old in samples(earlier)
        ]
    gap_of = partial(_output_gap, difference=difference, tolerance=tolerance)
    gaps = [
        (gap, old, new)
        for old, new in pairs
        if (gap := gap_of(_run(earlier, old, progress), _run(later, new, progress)))
    ]
    if not gaps:
        return StepCheck(StepVerdict.SAME)
    share = f"They do on {len(gaps)} of {len(pairs)} inputs. " if len(pairs) > 1 else ""
    if hardware_of(later).main.has_layers:
        return StepCheck(StepVerdict.CHANGED, share + gaps[0][0])
    flips, doubt = Counter[str](), ""
    for gap, old, new in gaps:
        before, after = (
            run_model(analysis, inputs, progress, _BUDGET).succeeded()
            for analysis, inputs in ((earlier, old), (later, new))
        )
        followed = follow_ties([before], [after], [old], progress, _BUDGET)
        if not gap_of(followed.runs[0], after):
            flips.update(followed.flips)
        elif followed.lost[0] and 2 * len(gaps) <= len(pairs):
            doubt = f"Rounding ties at {listing(followed.lost[0], 3)} may be the cause. {gap}"
        else:
            return StepCheck(StepVerdict.CHANGED, share + gap)
    if doubt:
        return StepCheck(StepVerdict.RARE, share + doubt)
    cause = f"At {listing(flips, 3)}, {plural(flips.total(), 'value')} lay on a tie"
    return StepCheck(StepVerdict.TIES, f"{share}{cause} and went the other way, which is no fault.")


def _output_gap(old: Run, new: Run, difference: Difference, tolerance: Tolerance) -> str:
    for name, new_name in difference.matching.outputs.items():
        was, now = old.values.get(name), new.values.get(new_name)
        if isinstance(was, np.ndarray) and isinstance(now, np.ndarray):
            layouts = (
                new.analysis.main.tensor(new_name).layout,
                old.analysis.main.tensor(name).layout,
            )
            gap = measure(now, was, name, tolerance, layouts)
            if gap.differing:
                return f"In {new_name}, {gap.text}."
        # A broken classifier often gives the same label as a sound one, above all for noise.
        was = old.values.get(_scores(old.analysis, name) or "")
        now = new.values.get(_scores(new.analysis, new_name) or "")
        if isinstance(was, np.ndarray) and isinstance(now, np.ndarray):
            gap = measure(now, was, name, tolerance)
            is_comparable = gap.differing and gap.size > 0
            if is_comparable and (
                difference.matching.same_computation or _is_reordered(gap.reference, now, tolerance)
            ):
                return f"The labels agree, but of the scores behind them {gap.text}."
    return ""


def _is_reordered(was: Array, now: Array, tolerance: Tolerance) -> bool:
    """Whether the scores' order differs. Streamlining keeps it, but may drop their scale."""
    old, new = (computable(values).astype(np.float64).ravel() for values in (was, now))
    ranked = new[np.lexsort((new, old))]
    allowed = tolerance.absolute + tolerance.relative * np.abs(ranked[1:])
    return bool((ranked[:-1] - ranked[1:] > allowed).any())
