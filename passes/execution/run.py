"""Runs a model and gathers what the worker reports."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from math import inf
from typing import Any, NamedTuple

import numpy as np

from stitchboard.model.ir.diagnostics import Diagnostic, error, warning
from stitchboard.model.ir.records import Model, Node
from stitchboard.model.support.errors import RunError
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.execution.independence import rows_stay_apart
from stitchboard.passes.execution.inputs import Batch, prepare
from stitchboard.passes.execution.planner import partition_prefix, plan, reading_constants
from stitchboard.passes.execution.process import Worker, loaded
from stitchboard.passes.execution.program import (
    FEWEST_FOR_BATCHES,
    Call,
    Chunk,
    Program,
    RunFailure,
    StepReport,
    TensorSummary,
    Value,
    ValueFinding,
    sites_of,
)

_CHUNK_BYTES = 4 << 20  # of inputs on their way to the worker at a time
_FEWEST_IN_CHUNK, _MOST_IN_CHUNK = 16, 4096  # samples


@dataclass(frozen=True, eq=False)
class Run:
    analysis: Analysis
    samples: int
    values: Mapping[str, Value]  # inputs and computed tensors, as far as the budget went
    summaries: Mapping[str, TensorSummary]
    diagnostics: tuple[Diagnostic, ...]
    failure: RunFailure | None

    def succeeded(self) -> "Run":
        if self.failure is not None:
            raise RunError(self.failure.message)
        return self

    @property
    def outputs(self) -> dict[str, Value]:
        return {item.name: self.values[item.name] for item in self.analysis.model.graph.outputs}

    @property
    def dropped(self) -> int:
        """How many tensors the memory budget had no room for."""
        return len(self.summaries.keys() - self.values.keys())

    def outputs_of(self, node: Node) -> tuple[str, ...]:
        """This run's names for the outputs of a node of any snapshot. Empty if it had none."""
        ran = self.analysis.main.nodes.get(node.id)
        if ran and (ran.node.op_type, len(ran.node.inputs)) == (node.op_type, len(node.inputs)):
            return ran.node.outputs
        return ()

    def name_of(self, tensor: str, model: Model) -> str | None:
        """This run's name for a tensor of `model`, in which names may have passed to others."""
        if model is self.analysis.model:
            return tensor
        if maker := model.graph.index.producer.get(tensor):
            return dict(zip(maker.outputs, self.outputs_of(maker), strict=False)).get(tensor)
        graphs = (model.graph, self.analysis.model.graph)
        return tensor if all(tensor in graph.index.fed_inputs for graph in graphs) else None

    def everything(self) -> dict[str, Value]:
        """All tensors, with the constants, and those of partitions under prefixed names."""
        return {**dict(_constants(self.analysis, "")), **self.values}


def _constants(analysis: Analysis, prefix: str) -> Iterator[tuple[str, Value]]:
    graph = analysis.model.graph
    for name, data in graph.index.constants.items():
        yield prefix + name, data.array()
    for result in analysis.main.nodes.values():
        if result.evaluation.inner is not None:
            own = partition_prefix(analysis.model.scopes[graph.id], result.node)
            yield from _constants(result.evaluation.inner, prefix + own)


class Span(NamedTuple):
    """The part of a task's progress that a run takes up."""

    stage: str = "Running"
    start: float = 0.0
    end: float = 1.0

    def part(self, number: float, of: float) -> "Span":
        step = (self.end - self.start) / of
        return Span(self.stage, self.start + number * step, self.start + (number + 1) * step)


WHOLE = Span()


class Runner(ExitStack):
    """Runs one model many times, in a worker that keeps its weights until the `with` ends.

    `budget` is the bytes of inner tensors that a run keeps. `by_rows` makes each row of an open
    first axis a sample of its own, even if the model would let the rows affect each other.
    """

    def __init__(
        self,
        analysis: Analysis,
        targets: Sequence[str] = (),
        by_rows: bool = False,
        budget: float = 0,
        program: Program | None = None,
    ) -> None:
        super().__init__()
        self.analysis, self._targets, self._by_rows = analysis, targets, by_rows
        self._budget, self._program = budget, program
        self._worker: Worker | None = None

    def run(self, inputs: Mapping[str, Any], progress: Progress, span: Span = WHOLE) -> Run:
        """A failure of the model is part of the result."""
        analysis, budget = self.analysis, self._budget
        progress.report(span.stage, span.start)
        given = inputs if isinstance(inputs, Mapping) else ()
        program = self._program or plan(analysis, self._targets, budget or inf, given)
        self._program, batch = program, self._samples(prepare(analysis, inputs))
        gathered = _Gathering(program, batch.size, progress, span)
        whole = Chunk(batch.stacks, 0, batch.size, batch.size, budget)
        sample_bytes = sum(getattr(value, "nbytes", 0) for value in whole.sample(0).values())
        size = min(max(_CHUNK_BYTES // (sample_bytes or 1), _FEWEST_IN_CHUNK), _MOST_IN_CHUNK)
        constants = analysis.model.graph.index.constants
        with reading_constants():
            self._worker = self._worker or self.enter_context(loaded(program, progress))
            progress.report(span.stage, span.start)
            failure = self._worker.run(whole.parts(size), gathered.take, progress)
            values = {n: constants[n].array() for n in program.outputs if n in constants}
        parts, shared = gathered.parts, set(_shared(program, ""))
        while parts:  # one at a time, so that the samples and their join are not all held twice
            name = next(iter(parts))
            is_constant = name in shared or analysis.main.tensor(name).constant
            values[name] = _joined(parts.pop(name), batch, is_constant)
        diagnostics = _diagnostics(analysis, list(gathered.findings.values()), failure)
        return Run(analysis, batch.size, values, gathered.summaries, diagnostics, failure)

    def _samples(self, batch: Batch) -> Batch:
        """The batch, with the rows of an open first axis as samples where that is right."""
        stacks = {n: s for n, s in batch.stacks.items() if isinstance(s, np.ndarray) and s.ndim > 1}
        shapes = {name: self.analysis.main.tensor(name).shape for name in stacks}
        rows = {n: s[0] for n, s in stacks.items() if not isinstance((shapes[n] or (0,))[0], int)}
        counts = {len(values) for values in rows.values()}
        if batch.size > 1 or batch.is_stacked or len(counts) != 1 or not (count := counts.pop()):
            return batch
        is_large = count >= FEWEST_FOR_BATCHES and not self._budget and not self._targets
        if self._by_rows or (is_large and rows_stay_apart(self.analysis)):
            return Batch(batch.stacks | {n: v[:, None] for n, v in rows.items()}, count, False)
        return batch


def run_model(
    analysis: Analysis,
    inputs: Mapping[str, Any],
    progress: Progress | None = None,
    budget: float = inf,
    targets: Sequence[str] = (),
    program: Program | None = None,
    span: Span = WHOLE,
) -> Run:
    """Runs a model, keeping `budget` bytes of inner tensors. A failure is part of the result.

    `program` is what `plan` gave for these arguments, for a caller that runs the model again.
    """
    with Runner(analysis, targets, budget=budget, program=program) as runner:
        return runner.run(inputs, progress or Progress(), span)


class _Part(NamedTuple):
    values: Value
    is_batch: bool


class _Gathering:
    """What the worker has reported of a run so far."""

    def __init__(self, program: Program, samples: int, progress: Progress, span: Span) -> None:
        self._nodes = sum(len(sites_of(step)) for step in program.steps) or 1
        self._samples, self._progress, self._span = samples, progress, span
        self.parts: dict[str, list[_Part]] = defaultdict(list)
        self.summaries: dict[str, TensorSummary] = {}
        self.findings: dict[tuple[str, str], ValueFinding] = {}

    def take(self, report: StepReport) -> None:
        span = self._span.part(report.sample + report.nodes_done / self._nodes, self._samples)
        self._progress.report(span.stage, span.start)
        for name, value in report.values.items():
            self.parts[name].append(_Part(value, report.is_batch))
        for name, summary in report.summaries.items():
            known = self.summaries.get(name)
            self.summaries[name] = known.merged(summary) if known else summary
        for finding in report.findings:
            self.findings.setdefault((finding.code, finding.tensor), finding)


def _shared(program: Program, prefix: str) -> Iterator[str]:
    yield from (prefix + name for name in program.shared)
    for step in program.steps:
        if isinstance(step, Call) and step.prefix:
            yield from _shared(step.program, prefix + step.prefix)


def _joined(parts: list[_Part], batch: Batch, is_constant: bool) -> Value:
    first = parts[0].values  # the first sample always comes alone
    if is_constant or (batch.size == 1 and not batch.is_stacked):
        return first
    if all(isinstance(values, np.ndarray) for values, _ in parts):
        stacks = [values if is_batch else values[None] for values, is_batch in parts]
        if all(stack.shape[1:] == first.shape for stack in stacks):
            has_batch_axis = first.shape[:1] == (1,) and not batch.is_stacked
            return np.concatenate(stacks)[:, 0] if has_batch_axis else np.concatenate(stacks)
    return [sample for values, is_batch in parts for sample in (values if is_batch else [values])]


def _diagnostics(
    analysis: Analysis, findings: list[ValueFinding], failure: RunFailure | None
) -> tuple[Diagnostic, ...]:
    """The problems of a run. Bad values only warn, since FINN's half-way models have them."""
    graph = analysis.model.graph.id
    found = []
    if failure is not None and not failure.is_listed:
        found.append(replace(error("run.failed", failure.message), graph=graph, node=failure.node))
    for code, node, tensor, message in findings:
        known = {item.code for item in analysis.by_node.get(node or 0, ())}
        if code != "run.shape" or "shape.recorded" not in known:
            made = (error if code == "run.shape" else warning)(code, message, tensor=tensor)
            found.append(replace(made, graph=graph, node=node))
    return tuple(found)
