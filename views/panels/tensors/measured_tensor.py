"""The tensors that the selection offers, and the loading and measuring of their values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stitchboard.model.formats.tflite.records import TfliteModel
from stitchboard.model.ir.facts import TensorFacts
from stitchboard.model.ir.layouts import Layout, channel_axis
from stitchboard.model.ir.tensor_data import Array, computable, is_real
from stitchboard.model.ops.finn.bodies import FinnLoop
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.proven_ranges import proven_range
from stitchboard.passes.analysis.results import GraphAnalysis
from stitchboard.passes.analysis.staircases import StaircaseSteps, steps_of
from stitchboard.passes.analysis.tensor_statistics import Statistics, statistics
from stitchboard.passes.comparison.values import Gap
from stitchboard.passes.execution.planner import partition_prefix
from stitchboard.passes.execution.program import TensorSummary
from stitchboard.passes.execution.unrolling import turn_prefix
from stitchboard.views.diagram.cards import input_names
from stitchboard.views.state import DocumentState

_MOST_OFFERED = 300
NOT_RUN = "Run the model to see these values."


class TensorChoice(NamedTuple):
    name: str
    role: str
    facts: TensorFacts


@dataclass(frozen=True)
class MeasuredTensor:
    """A tensor, measured and ready to show."""

    name: str
    facts: TensorFacts
    values: Array
    statistics: Statistics | None
    gap: Gap | None
    nans: int
    staircase: tuple[StaircaseSteps, Array] | None  # with its thresholds
    proven: tuple[float, float] | None = None
    seen: TensorSummary | None = None

    @property
    def layout(self) -> Layout:
        """The axes' letters. Weights have none: qonnx would call a quantised kernel NHWC."""
        return () if self.facts.constant else self.facts.layout

    @property
    def worst_channel(self) -> int | None:
        worst = self.gap.worst if self.gap and self.gap.worst else ()
        axis = channel_axis(self.facts.layout, len(worst))
        return None if axis is None else worst[axis]


def tensor_choices(state: DocumentState) -> list[TensorChoice]:
    """The selected tensor; or a node's outputs, inputs and inner tensors; or the graph's ports."""
    found, analysis = state.graph_analysis, state.analysis
    assert analysis is not None
    item = state.selection[-1] if state.selection else None
    if isinstance(item, str):
        return [TensorChoice(item, "", found.tensor(item))]
    if item is None:
        graph = state.scope.graph
        named = [(info.name, "output") for info in graph.outputs]
        named += [(name, "input") for name in graph.index.fed_inputs]
        return [
            TensorChoice(name, role, found.tensor(name)) for name, role in named[:_MOST_OFFERED]
        ]
    result = found.nodes[item]
    named = [(name, "output") for name in result.node.outputs]
    named += zip(result.node.inputs, input_names(analysis.model, result), strict=True)
    listed = [TensorChoice(name, role, found.tensor(name)) for name, role in named if name]
    if (inner := result.evaluation.inner) is not None:
        prefix = partition_prefix(state.scope, result.node)
        outputs = inner.model.graph.index.output_names
        tensors = sorted(inner.main.tensors.items(), key=lambda item: item[1].data is not None)
        listed += [
            TensorChoice(prefix + name, "inside", facts)
            for name, facts in tensors
            if name not in outputs
        ]
    if isinstance(loop := result.evaluation.op, FinnLoop):
        body = result.node.get("body")
        prefix, inside = partition_prefix(state.scope, result.node), analysis.graphs[body.id]
        names = [name for name in body.index.producer if name not in body.index.output_names]
        listed += [
            TensorChoice(prefix + turn_prefix(turn) + name, "inside", inside.tensor(name))
            for turn in range(min(loop.turns, _MOST_OFFERED))
            for name in names
        ]
    return listed[:_MOST_OFFERED]


def value_loader(state: DocumentState, offer: TensorChoice) -> Callable[[], Array] | str:
    """A function that loads the values, or a message for the user if there are none."""
    if offer.facts.data is not None:
        return offer.facts.data.array
    run = state.run
    if state.scope.parent is not None or state.scope.function is not None:
        return "A run keeps the tensors of the main graph, not those inside bodies and functions."
    if state.analysis is not None and isinstance(state.analysis.model, TfliteModel):
        return "A TFLite model cannot be run here. Click a node to see its weights."
    if run is None or (name := state.name_in_run(offer.name)) is None:
        return NOT_RUN
    values = run.values.get(name)
    if isinstance(values, np.ndarray):
        return lambda: values
    if name in run.values:
        return "This value is a sequence or a map, or its shape differs from sample to sample."
    if name in run.summaries:
        return "The memory budget had no room for this tensor. Choose Run > Run to this node."
    if run.failure is not None:
        return "The last run failed before it made this tensor. Problems says why."
    return "The last run did not reach this tensor. F5 runs the whole model."


def measure_tensor(
    offer: TensorChoice,
    load: Callable[[], Array],
    gap: Gap | None,
    steps: tuple[StaircaseSteps, TensorFacts] | None,
    graph: GraphAnalysis,
    seen: TensorSummary | None,
    progress: Progress,
) -> MeasuredTensor:
    values = load()
    found = statistics(values, offer.facts.datatype, progress) if is_real(values) else None
    nans = (
        found.nans if found else int(np.isnan(computable(values)).sum()) if is_real(values) else 0
    )
    thresholds = steps[1].numbers() if steps else None
    is_table = thresholds is not None and thresholds.ndim == 2 and thresholds.size > 0
    staircase = (steps[0], thresholds) if steps and thresholds is not None and is_table else None
    proven = None if offer.facts.constant else offer.facts.bounds or proven_range(graph, offer.name)
    return MeasuredTensor(
        offer.name, offer.facts, values, found, gap, nans, staircase, proven, seen
    )


def staircase_of(state: DocumentState, name: str) -> tuple[StaircaseSteps, TensorFacts] | None:
    """The staircase of the node that makes this tensor, or reads it as its thresholds."""
    found, index = state.graph_analysis, state.scope.graph.index
    maker = index.producer.get(name)
    for node in [*([maker] if maker else []), *index.consumers.get(name, [])[:1]]:
        steps = steps_of(found.nodes[node.id])
        if steps is not None and (node is maker or steps.tensor == name):
            return steps, found.tensor(steps.tensor)
    return None
