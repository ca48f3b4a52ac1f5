"""Runs a model and gathers what the worker reports."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np

from stitchboard.model.ir.diagnostics import Diagnostic, error, warning
from stitchboard.model.ir.records import Model, Node
from stitchboard.model.support.errors import RunError
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.execution.inputs import Batch, prepare
from stitchboard.passes.execution.planner import partition_prefix, plan, reading_constants
from stitchboard.passes.execution.process import run_job
from stitchboard.passes.execution.program import (
    Job,
    Program,
    RunFailure,
    StepReport,
    TensorSummary,
    Value,
    ValueFinding,
    sites_of,
)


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


def run_model(
    analysis: Analysis,
    inputs: Mapping[str, Any],
    progress: Progress | None = None,
    budget: float = inf,
    targets: Sequence[str] = (),
    program: Program | None = None,
) -> Run:
    """Runs a model, keeping `budget` bytes of inner tensors. A failure is part of the result.

    `program` is what `plan` gave for these arguments, for a caller that runs the model again.
    """
    progress = progress or Progress()
    progress.report("Preparing")
    program = program or plan(analysis, targets, budget or inf)
    batch = prepare(analysis, inputs)
    total = sum(len(sites_of(step)) for step in program.steps) or 1
    parts: dict[str, list[Value]] = defaultdict(list)
    summaries: dict[str, TensorSummary] = {}
    findings: dict[tuple[str, str], ValueFinding] = {}

    def take(report: StepReport) -> None:
        progress.report("Running", (report.sample + report.nodes_done / total) / batch.size)
        for name, value in report.values.items():
            parts[name].append(value)
        for name, summary in report.summaries.items():
            summaries[name] = _merged(summaries[name], summary) if name in summaries else summary
        for finding in report.findings:
            findings.setdefault((finding.code, finding.tensor), finding)

    samples = [
        {n: v[0] if isinstance(v, list) else v[k % len(v), ...] for n, v in batch.stacks.items()}
        for k in range(batch.size)
    ]
    job = Job(program, samples, budget / batch.size)
    constants = analysis.model.graph.index.constants
    with reading_constants():
        failure = run_job(job, take, progress)
        values = {name: constants[name].array() for name in program.outputs if name in constants}
    while parts:  # one at a time, so that the samples and their join are not all held twice
        name = next(iter(parts))
        values[name] = _joined(parts.pop(name), batch, analysis.main.tensor(name).constant)
    diagnostics = _diagnostics(analysis, list(findings.values()), failure)
    return Run(analysis, batch.size, values, summaries, diagnostics, failure)


def _merged(one: TensorSummary, other: TensorSummary) -> TensorSummary:
    low, high = np.fmin(one.minimum, other.minimum), np.fmax(one.maximum, other.maximum)
    return TensorSummary(float(low), float(high), one.zeros + other.zeros, one.size + other.size)


def _joined(parts: list[Value], batch: Batch, is_constant: bool) -> Value:
    first = parts[0]
    if is_constant or (batch.size == 1 and not batch.is_stacked):
        return first
    if not all(isinstance(part, np.ndarray) and part.shape == first.shape for part in parts):
        return parts
    has_batch_axis = first.shape[:1] == (1,) and not batch.is_stacked
    return np.concatenate(parts) if has_batch_axis else np.stack(parts)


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
