"""onnxruntime's own measure of the time that each standard node takes."""

from collections.abc import Mapping
from math import inf
from typing import Any

from stitchboard.model.support.errors import RunError
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.execution.inputs import prepare
from stitchboard.passes.execution.planner import plan, reading_constants
from stitchboard.passes.execution.process import loaded
from stitchboard.passes.execution.program import Chunk


def node_times(
    analysis: Analysis, inputs: Mapping[str, Any], progress: Progress
) -> dict[int, float]:
    """The seconds by node of the main graph, for the first sample. Custom ops have none."""
    progress.report("Timing")
    program, times = plan(analysis, (), inf, inputs), dict[int, float]()
    sample = Chunk(prepare(analysis, inputs).stacks, 0, 1, 1, 0, is_timed=True).part(0, 1)
    with reading_constants(), loaded(program, progress) as worker:
        failure = worker.run([sample], lambda report: times.update(report.times), progress)
    if failure is not None:
        raise RunError(failure.message)
    return times
