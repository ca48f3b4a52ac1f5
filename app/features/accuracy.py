"""Scoring the document in front on a test set, step by step, and running one of its samples."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from stitchboard.app.features.run import RunFeature
from stitchboard.app.shell.commands import Command, Group, is_editable
from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.feature import Feature, FeatureContext
from stitchboard.app.workspace import Workspace
from stitchboard.model.ir.history import Step
from stitchboard.model.support.errors import Error
from stitchboard.model.support.progress import Progress
from stitchboard.passes.evaluation.evaluate import Accuracy, Reference, Trial, evaluate
from stitchboard.passes.evaluation.wording import score_line
from stitchboard.passes.samples.reading import Question
from stitchboard.passes.samples.request import RunRequest, Source
from stitchboard.resources.examples import Example
from stitchboard.views.dialogs.evaluate import EvaluateDialog, EvaluateRequest
from stitchboard.views.dialogs.samples import QuestionDialog
from stitchboard.views.panels.accuracy.panel import AccuracyPanel, Page
from stitchboard.views.panels.accuracy.scoreboard import Entry, Scoreboard
from stitchboard.views.state import Work

_TITLE = "Evaluate"


class _Job(NamedTuple):
    """The steps to evaluate, and how."""

    steps: Sequence[Step] = ()  # none stands for the current one
    is_every_step: bool = False
    is_rtl: bool = False
    ranks_quantisers: bool = False


class AccuracyFeature(Feature):
    def __init__(self, context: FeatureContext, run: RunFeature) -> None:
        self.panel = AccuracyPanel()
        super().__init__(context, self.panel)
        self._run = run
        self.panel.sample_requested.connect(self._run_sample)
        self.panel.ranking_requested.connect(self._rank)
        self.documents.example_opened.connect(self._offer_test_set)

    def command_groups(self) -> Iterable[Group]:
        def further(name: str, title: str, job: _Job, alias: str, *keys: str) -> Command:
            run = partial(self.evaluate, job=job)
            return Command(
                f"run.{name}", title, run, keys, is_editable, alias=alias, submenu="Evaluate again"
            )

        yield [
            Command(
                "run.evaluate", "Evaluate accuracy…", self._ask, ("Shift+F7",), is_editable,
                "bullseye-arrow", alias="evaluate", also_known_as=("Test set", "Top-1"),
            ),
            further("evaluate-again", "Evaluate this step", _Job(), "", "F7"),
            further("evaluate-steps", "Evaluate every History step", _Job(is_every_step=True), ""),
            further("evaluate-rtl", "Evaluate in RTL", _Job(is_rtl=True), "evaluate --rtl"),
            further(
                "rank-quantisers", "Rank the quantisers", _Job(ranks_quantisers=True),
                "evaluate --sensitivity",
            ),
        ]  # fmt: skip

    def _board(self, document: Controller) -> Scoreboard:
        return self.panel.board_of(document.state)

    def _offer_test_set(self, document: Controller, example: Example) -> None:
        if example.test_set is not None:
            self._board(document).use(EvaluateRequest(example.test_set))
            self.docks.bring_forward(self.panel.title)
            self.panel.refresh()

    def _ask(self, document: Controller, job: _Job | None = None) -> None:
        board, history = self._board(document), document.workspace.history
        dialog = EvaluateDialog(self.parent, history, board.request, self.documents.folder)
        dialog.every_step.setChecked(bool(job and job.is_every_step))

        def accepted() -> None:
            board.use(dialog.request)
            only_this = (job or _Job())._replace(is_every_step=False)
            every = _Job(is_every_step=True)
            self.evaluate(document, every if dialog.every_step.isChecked() else only_this)

        dialog.accepted.connect(accepted)
        dialog.open()

    def evaluate(self, document: Controller, job: _Job | None = None) -> None:
        """Evaluates on the last test set, once the queued edits have ended."""
        board, history, job = self._board(document), document.workspace.history, job or _Job()
        if board.request is None:
            self._ask(document, job)
            return

        def start() -> None:
            assert board.request is not None
            board.use(board.request)
            steps = [s for s in history.steps if job.is_every_step and not board.has(s.model)]
            steps = steps or [*job.steps] or [history.steps[history.position]]
            self._start(document, job._replace(steps=steps))
            if document is self.documents.front:
                self.docks.bring_forward(self.panel.title)

        document.after_pending(start)

    def _start(self, document: Controller, job: _Job) -> None:
        """Evaluates the job's first step, and then starts on the rest."""
        board, (step, *later) = self._board(document), job.steps
        request = board.request
        assert request is not None

        def finish(outcome: Accuracy | str) -> None:
            board.running = []
            board.record(step.model, job.is_rtl, outcome)
            if later:
                self._start(document, job._replace(steps=later))
            else:
                self._show(document, job, step, outcome)

        def answered(question: Question, value: str) -> None:
            board.use(request._replace(reading=question.answered(request.reading, value)))
            self.evaluate(document, job)

        def failed(fault: Exception) -> None:
            # A ranking that fails must not take the step's score with it.
            is_scored = board.has(step.model) and not job.is_rtl
            if isinstance(fault, Error) and not isinstance(fault, Question) and not is_scored:
                finish(str(fault))
                return
            board.running = []
            self.panel.refresh()
            if isinstance(fault, Question):
                QuestionDialog(self.parent, fault, partial(answered, fault)).open()
            else:
                self.messages.report_unfinished(_TITLE, fault)

        trial = Trial(request.data, request.reading, {}, job.is_rtl, job.ranks_quantisers)
        compute = self._work(document.workspace, step, trial, request)
        task = document.request(Work(self, _TITLE, compute, finish, failed=failed, can_cancel=True))
        board.running = [task.progress]
        self.panel.refresh()

    @staticmethod
    def _work(
        workspace: Workspace, step: Step, trial: Trial, request: EvaluateRequest
    ) -> Callable[[Progress], Accuracy]:
        analyser, other = workspace.analyser.fork(), request.reference

        def compute(progress: Progress) -> Accuracy:
            reference = None
            if isinstance(other, Path):
                reference = Reference(other.name, Workspace.open(other, progress).analyse(progress))
            elif other is not None:
                title = f"the step “{other.title}”"
                reference = Reference(title, analyser.analyse(other.model, progress))
            return evaluate(analyser.analyse(step.model, progress), trial, reference, progress)

        return compute

    def _show(self, document: Controller, job: _Job, step: Step, outcome: Accuracy | str) -> None:
        """Chooses the step with the largest drop after a sweep, and else the one just scored."""
        steps = document.workspace.history.steps
        if document is not self.documents.front:
            return
        self.docks.bring_forward(self.panel.title)
        self.panel.refresh()
        position = next((at for at, item in enumerate(steps) if item.model is step.model), None)
        if job.is_every_step and (worst := self.panel.steps.largest_drop) is not None:
            self.panel.choose(worst.position, worst.is_rtl, Page.CHANGED)
            self.messages.say(f"The largest drop is at the step “{worst.title}”.")
        elif position is not None:
            self.panel.choose(position, job.is_rtl, _page_for(job, outcome))
            if isinstance(outcome, Accuracy):
                self.messages.say(" ".join([score_line(outcome), *outcome.notes]))

    def _rank(self, entry: Entry) -> None:
        if (document := self.documents.front) is not None:
            self.evaluate(document, _Job([entry.step], ranks_quantisers=True))

    def _run_sample(self, entry: Entry, sample: int) -> None:
        """Goes to the entry's step and runs the sample. Later runs and comparisons use it too."""
        document, result = self.documents.front, entry.result
        if document is None or result is None or (request := self._board(document).request) is None:
            return
        inputs, arrays = tuple(entry.step.model.graph.index.fed_inputs), result.feed.found.arrays
        sources = {
            name: Source(request.data, replace(request.reading, array=arrays[at : at + 1]))
            for at, name in enumerate(inputs)
        }
        document.run_request = RunRequest(sources, inputs=inputs, sample=sample)
        document.state.step_requested.emit(entry.position)
        self._run.run(document)


def _page_for(job: _Job, outcome: Accuracy | str) -> Page | None:
    if isinstance(outcome, str):
        return None
    if job.ranks_quantisers:
        return Page.QUANTISERS
    return Page.DETAILS if outcome.doubts or outcome.rtl or outcome.labels is None else None
