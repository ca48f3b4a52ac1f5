"""Compile and Update in the window."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from stitchboard.app.features.accuracy import AccuracyFeature
from stitchboard.app.features.simulation import SimulationFeature
from stitchboard.app.features.target import TargetFeature
from stitchboard.app.operations import projects
from stitchboard.app.operations.arguments import is_same_file
from stitchboard.app.shell.commands import Command, Group, is_editable
from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.feature import Feature, FeatureContext
from stitchboard.app.workspace import Workspace
from stitchboard.model.design_target import DesignTarget
from stitchboard.model.support.progress import Progress
from stitchboard.passes.deployment.request import processor_of
from stitchboard.passes.edits.recipes.stored_steps import UpdateStep
from stitchboard.passes.evaluation.evaluate import Accuracy, Trial
from stitchboard.passes.flow.compilation import Compilation, CompileRequest, compile_design
from stitchboard.passes.flow.figures import Figures
from stitchboard.passes.flow.stages import host_savings
from stitchboard.passes.flow.updating import Update
from stitchboard.passes.folding.auto_fold import shortfall
from stitchboard.passes.samples.reading import Question
from stitchboard.views.dialogs.evaluate import EvaluateRequest
from stitchboard.views.dialogs.project import CompileDialog, SummaryDialog, UpdateDialog
from stitchboard.views.dialogs.samples import QuestionDialog
from stitchboard.views.state import Work

T = TypeVar("T")


class _Attempt(NamedTuple):
    """What was entered for a Compile that gave no design."""

    request: CompileRequest
    data: EvaluateRequest | None
    stored: DesignTarget  # at the time: a later choice counts for more


class _Updated(NamedTuple):
    export: Workspace
    update: Update
    step: UpdateStep
    lines: list[tuple[str, str]]  # of the summary


class ProjectsFeature(Feature):
    def __init__(
        self,
        context: FeatureContext,
        targets: TargetFeature,
        accuracy: AccuracyFeature,
        simulation: SimulationFeature,
    ) -> None:
        super().__init__(context)
        self._targets, self._accuracy, self._simulation = targets, accuracy, simulation
        self._attempts = WeakKeyDictionary[Controller, _Attempt]()

    def command_groups(self) -> Iterable[Group]:
        yield [
            Command(
                "hardware.compile", "Compile…", self._ask_to_compile, ("Ctrl+Shift+K",),
                is_editable, alias="compile", also_known_as=("build_dataflow",),
            ),
            Command(
                "hardware.update", "Update from a new export…", self.ask_to_update,
                when=self.can_update, alias="update", also_known_as=("retrain", "new weights"),
            ),
        ]  # fmt: skip

    def _root(self, document: Controller) -> Controller:
        return self.documents.partitions.root_of(document)

    def can_update(self, document: Controller) -> bool:
        workspace = self._root(document).workspace
        steps = workspace.history.steps[: workspace.history.position + 1]
        return is_editable(document) and workspace.memory.may_remember(steps)

    def _test_set(self, document: Controller) -> EvaluateRequest | None:
        return self._accuracy.panel.board_of(document.state).request

    def _chosen(self, document: Controller, path: Path | None) -> EvaluateRequest | None:
        """The test set, with the answers that the user has already given about it."""
        last = self._test_set(document)
        if last is not None and last.data == path:
            return last._replace(reference=None)
        return EvaluateRequest(path) if path else None

    def _start(
        self,
        document: Controller,
        title: str,
        data: EvaluateRequest | None,
        work: Callable[[Trial | None, Progress], T],
        done: Callable[[EvaluateRequest | None, T], object],
    ) -> None:
        def answered(question: Question, value: str) -> None:
            assert data is not None
            again = data._replace(reading=question.answered(data.reading, value))
            self._start(document, title, again, work, done)

        def failed(fault: Exception) -> None:
            if isinstance(fault, Question):
                QuestionDialog(self.parent, fault, partial(answered, fault)).open()
            else:
                self.messages.report_unfinished(title, fault)

        compute = partial(work, data and Trial(data.data, data.reading))
        finish = partial(done, data)
        document.request(Work(self, title, compute, finish, failed=failed, can_cancel=True))

    def _ask_to_compile(self, document: Controller) -> None:
        document = self._root(document)
        analysis, last = document.state.analysis, self._test_set(document)
        stored, attempt = self._targets.stored(document), self._attempts.get(document)
        last = (attempt and attempt.data) or last
        dialog = CompileDialog(
            self.parent, self.target, stored.fps,
            host_savings(analysis) if analysis else (), last and last.data, self.documents.folder,
        )  # fmt: skip
        if attempt is not None and attempt.stored == stored:
            dialog.restore(attempt.request)
        elif not stored.part:
            dialog.part.ask()

        def accepted() -> None:
            target, top_k = dialog.target, 1 if dialog.top_1.isChecked() else None
            self._targets.adopt(target)
            request = CompileRequest(
                target.part.title, target.clock_ns, dialog.fps, None, dialog.pixels.isChecked(),
                top_k,
            )  # fmt: skip
            data = self._chosen(document, dialog.data.path)
            self._attempts[document] = _Attempt(request, data, stored)
            document.after_pending(partial(self._compile, document, request, data))

        dialog.accepted.connect(accepted)
        dialog.open()

    def _compile(
        self, document: Controller, request: CompileRequest, data: EvaluateRequest | None
    ) -> None:
        workspace = document.workspace
        model, analyser = workspace.model, workspace.analyser.fork()

        def work(trial: Trial | None, progress: Progress) -> Compilation:
            return compile_design(model, analyser, replace(request, trial=trial), progress)

        def take(data: EvaluateRequest | None, result: Compilation) -> None:
            if workspace.model is not model:
                self.messages.say("The model changed while it was compiled. Compile it again.")
                return
            self._attempts.pop(document, None)
            projects.take_steps(workspace, result.steps)
            self._note(document, data, [score for _, score in result.scores], result.figures)
            lines = [*projects.compile_summary(result)]
            lines += (("Warning", text) for text in projects.compile_warnings(result))
            self._summarise(document, f"Compiled {workspace.name}", lines, result.figures)

        def done(data: EvaluateRequest | None, result: Compilation) -> None:
            document.after_pending(partial(take, data, result))

        self._start(document, "Compile", data, work, done)

    def ask_to_update(self, document: Controller) -> None:
        document = self._root(document)
        last, export = self._test_set(document), document.workspace.export
        dialog = UpdateDialog(self.parent, export, last and last.data, self.documents.folder)

        def accepted() -> None:
            assert dialog.export.path is not None
            data = self._chosen(document, dialog.data.path)
            document.after_pending(partial(self._update, document, dialog.export.path, data))

        dialog.accepted.connect(accepted)
        dialog.open()

    def _update(self, document: Controller, path: Path, data: EvaluateRequest | None) -> None:
        design, model = document.workspace, document.workspace.model

        def work(trial: Trial | None, progress: Progress) -> _Updated:
            is_old = is_same_file(path, design.export) and not design.has_new_export
            export = Workspace.open(path, progress)
            update = projects.updated(design, model, export, trial, True, progress)
            lines = [("Warning", f"{path.name} has not changed since it was last read.")] * is_old
            lines += projects.update_summary(update)
            notes = tuple(f"{heading}: {text}" for heading, text in lines)
            step = export.as_update(f"Update from {path.name}", notes)
            return _Updated(export, update, step, lines)

        def take(data: EvaluateRequest | None, made: _Updated) -> None:
            if design.model is not model:
                self.messages.say("The design changed while it was updated. Update it again.")
                return
            update, title = made.update, f"Updated {design.name} from {path.name}"
            design.take_update(made.step, made.export)
            document.state.name = design.name
            self._note(
                document, data, [update.before.accuracy, update.after.accuracy], update.after
            )
            figures = None if update.faults else update.after
            saves_in_place = design.path is not None and not update.faults
            self._summarise(document, title, made.lines, figures, saves_in_place)

        def done(data: EvaluateRequest | None, made: _Updated) -> None:
            document.after_pending(partial(take, data, made))

        self._start(document, "Update", data, work, done)

    def _note(
        self,
        document: Controller,
        data: EvaluateRequest | None,
        scores: Iterable[Accuracy | None],
        figures: Figures,
    ) -> None:
        """Hands the scores to the Accuracy panel, and the simulation to its panel and the strip."""
        if data is not None:
            board = self._accuracy.panel.board_of(document.state)
            board.use(data)
            for score in filter(None, scores):
                board.record(score.model, False, score)
            self._accuracy.panel.refresh()
        if figures.simulation is not None:
            document.view.flow.note_simulated(figures.analysis.model, figures.cycles)
            inputs = "random values" if figures.accuracy is None else "samples of the test set"
            self._simulation.keep(document, figures.simulation, inputs)

    def _summarise(
        self,
        document: Controller,
        title: str,
        lines: list[tuple[str, str]],
        figures: Figures | None,
        saves_in_place: bool = False,
    ) -> None:
        def run(command: str) -> None:
            if document in self.documents.controllers:
                self.documents.bring_forward(document)
                self.commands.run(command)

        offered = {"Save": "file.save"} if saves_in_place else {"Save…": "file.save-as"}
        if figures is not None and (part := figures.target.device) and figures.estimate:
            if shortfall(figures.cycles, figures.target):
                offered["Compile…"] = "hardware.compile"
            elif processor_of(part):
                offered["Deploy…"] = "hardware.deploy"
            else:
                offered["Stitch…"] = "hardware.stitch"
        actions = {text: partial(run, command) for text, command in offered.items()}
        SummaryDialog(self.parent, title, lines, actions).open()
