"""Running and comparing the document in front, and exporting its tensors."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from stitchboard.app.features.questions import ask_about_inputs
from stitchboard.app.operations.execution import compare_values, read_counterpart
from stitchboard.app.shell.commands import Command, Group, is_editable
from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.feature import Feature, FeatureContext
from stitchboard.model.formats.arrays import write_csv, write_npy
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import plural
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.comparison.runs import compare_models
from stitchboard.passes.comparison.values import Comparison
from stitchboard.passes.execution.run import Run, run_model
from stitchboard.passes.execution.timing import node_times
from stitchboard.passes.samples.reading import Question
from stitchboard.passes.samples.request import gather
from stitchboard.views.diagram.overlay import Figures, FigureSource, Measure
from stitchboard.views.dialogs.compare import CompareDialog
from stitchboard.views.dialogs.messages import tell
from stitchboard.views.dialogs.run import RunDialog
from stitchboard.views.panels.problems import ProblemsPanel
from stitchboard.views.panels.tensors.measured_tensor import MeasuredTensor
from stitchboard.views.panels.tensors.panel import TensorsPanel
from stitchboard.views.state import Work

T = TypeVar("T")
Reader = Callable[[], Mapping[str, Any]]  # of the inputs that were chosen under Run
_ARRAY_FILES = "numpy array (*.npy);;Comma-separated values (*.csv)"


def _go_to(document: Controller, node: int) -> None:
    """Goes to a node, unless an edit during the run has removed it."""
    graph = document.workspace.model.graph
    if node in graph.index.position:
        document.state.go_to(graph.id, node)


def _can_run_to(document: Controller) -> bool:
    state = document.state
    is_main = state.graph_id == state.history.model.graph.id
    return is_editable(document) and bool(state.selection) and is_main


class RunFeature(Feature):
    def __init__(self, context: FeatureContext) -> None:
        self.panel = TensorsPanel()
        super().__init__(context, self.panel)
        self.panel.export_requested.connect(self._export_tensor)

    def command_groups(self) -> Iterable[Group]:
        yield [
            Command(
                "run.ask", "Run…", self._ask_and_run, ("Ctrl+R",), is_editable, "play-outline",
                alias="run", toolbar="Run",
            ),
            Command("run.again", "Run with the same inputs", self.run, ("F5",), is_editable),
            Command("run.to-node", "Run to this node", self._run_to, ("Shift+F5",), _can_run_to),
        ]  # fmt: skip
        yield [
            Command(
                "run.compare", "Compare values…", self._ask_and_compare, ("Ctrl+D",), is_editable,
                "compare-horizontal", alias="diff --values",
            )
        ]  # fmt: skip

    def watch(self, document: Controller) -> None:
        document.state.measure_chosen.connect(partial(self._time_nodes, document))

    def _time_nodes(self, document: Controller, measure: Measure) -> None:
        def work(analysis: Analysis, read: Reader, progress: Progress) -> FigureSource:
            figures = Figures(node_times(analysis, read(), progress), are_seconds=True)
            return lambda shown: figures if shown.model is analysis.model else None

        def show(document: Controller, source: FigureSource, _: list[str]) -> None:
            document.state.supply_figures(Measure.TIME, source)

        if measure is Measure.TIME:
            self._start(document, "Timing", work, show)

    def _start(
        self,
        document: Controller,
        title: str,
        compute: Callable[[Analysis, Reader, Progress], T],
        show: Callable[[Controller, T, list[str]], object],
    ) -> None:
        """Starts a run once the queued edits have ended. It replaces the document's last one."""

        def start() -> None:
            analyse, request = document.snapshot(), document.run_request
            notes: list[str] = []

            def read(analysis: Analysis, progress: Progress) -> Mapping[str, Any]:
                values, notes[:] = gather(analysis, request, progress)
                return values

            def work(progress: Progress) -> T:
                analysis = analyse(progress)
                return compute(analysis, partial(read, analysis, progress), progress)

            def done(result: T) -> None:
                show(document, result, notes)

            def failed(fault: Exception) -> None:
                if isinstance(fault, Question):
                    again = partial(document.after_pending, start)
                    ask_about_inputs(self.parent, document, fault, again)
                else:
                    self.messages.report_unfinished(title, fault)

            document.request(Work(self, title, work, done, failed=failed, can_cancel=True))

        document.after_pending(start)

    @property
    def _budget(self) -> float:
        return self.settings.budget_mb * 1e6

    def _ask_and_run(self, document: Controller) -> None:
        analysis = document.state.analysis
        assert analysis is not None
        dialog = RunDialog(
            self.parent,
            analysis,
            document.run_request,
            self.settings.budget_mb,
            self.documents.folder,
        )

        def accepted() -> None:
            document.run_request = dialog.request
            self.settings.budget_mb = dialog.budget.value()
            self.run(document)

        dialog.accepted.connect(accepted)
        dialog.open()

    def run(self, document: Controller, targets: tuple[str, ...] = ()) -> None:
        budget = self._budget

        def work(analysis: Analysis, inputs: Reader, progress: Progress) -> Run:
            return run_model(analysis, inputs(), progress, budget, targets)

        self._start(document, "Run", work, self._show_run)

    def _run_to(self, document: Controller) -> None:
        nodes, selection = document.state.graph_analysis.nodes, document.state.selection
        made = (
            nodes[item].node.outputs if isinstance(item, int) else (item,) for item in selection
        )
        self.run(document, tuple(name for names in made for name in names if name))

    def _show_run(self, document: Controller, run: Run, notes: list[str]) -> None:
        document.take_results(run, None)
        if run.failure is not None and run.failure.node is None:
            tell(self.parent, "The run stopped", run.failure.message)
        elif run.failure is not None and run.failure.node is not None:
            self.messages.say(f"{run.failure.message} The tensors before it were kept.", True)
            _go_to(document, run.failure.node)
            self.docks.bring_forward(ProblemsPanel.title)
        else:
            parts = [f"Ran {plural(run.samples, 'sample')} ({document.run_request.text}).", *notes]
            if run.diagnostics:
                parts.append(f"It found {plural(len(run.diagnostics), 'problem')}.")
            if run.dropped:
                parts.append(f"The memory budget had no room for {plural(run.dropped, 'tensor')}.")
            self.docks.bring_forward(self.panel.title)
            self.messages.say(" ".join(parts))

    def _ask_and_compare(self, document: Controller) -> None:
        dialog = CompareDialog(
            self.parent,
            document.state.history,
            document.compare_request,
            document.run_request.text,
            self.documents.folder,
        )

        def accepted() -> None:
            document.compare_request = dialog.request
            self.compare(document)

        dialog.accepted.connect(accepted)
        dialog.open()

    def compare(self, document: Controller) -> None:
        reference, tolerance = document.compare_request
        budget = self._budget
        if isinstance(reference, Path):

            def work(analysis: Analysis, inputs: Reader, progress: Progress) -> Comparison:
                other = read_counterpart(reference, progress)
                return compare_values(analysis, other, inputs, tolerance, progress, budget)

            self._start(document, "Compare", work, self._show_comparison)
        else:
            step = document.state.history.steps[reference or 0]
            analyser = document.workspace.analyser.fork()
            self.compare_with_model(
                document, f"the step “{step.title}”", lambda _, p: analyser.analyse(step.model, p)
            )

    def compare_with_model(
        self, document: Controller, title: str, reference: Callable[[Analysis, Progress], Analysis]
    ) -> None:
        """Compares with the model that `reference` gives, on a thread, for our analysis."""
        budget = self._budget
        tolerance = document.compare_request.tolerance

        def work(analysis: Analysis, inputs: Reader, progress: Progress) -> Comparison:
            other = reference(analysis, progress)
            return compare_models(analysis, other, inputs(), title, tolerance, progress, budget)

        self._start(document, "Compare", work, self._show_comparison)

    def _show_comparison(
        self, document: Controller, comparison: Comparison, notes: list[str]
    ) -> None:
        state = document.state
        first, structure = comparison.tensors.get(comparison.first or ""), comparison.structure
        changed = structure.changed if structure and comparison.unseen_changes else {}
        suspect = first.node if first else next(iter(changed), None)
        self.docks.bring_forward(self.panel.title)
        if suspect is not None:
            _go_to(document, suspect.id)
        document.take_results(comparison.run, comparison)
        state.colour_by(Measure.ERROR)
        if notes:
            self.messages.say(" ".join(notes))

    def _export_tensor(self, subject: MeasuredTensor) -> None:
        name = re.sub(r"[^\w.-]+", "_", subject.name).strip("_.") or "tensor"
        path = self.documents.choose_target("Export the tensor", f"{name}.npy", _ARRAY_FILES)
        if path is None:
            return
        is_text = path.suffix.lower() == ".csv"

        def write(progress: Progress) -> None:
            if is_text:
                write_csv(path, subject.values, progress)
            else:
                write_npy(path, subject.values)

        def done(_: None) -> None:
            self.messages.say(f"Exported {path.name}.")

        failed = self.messages.reporter("The tensor was not exported")
        self.tasks.request(Work(None, path.name, write, done, failed=failed, can_cancel=is_text))
