"""Compares the structure of two models: undo steps, open tabs, files or a build's steps."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QFileDialog

from stitchboard.app.features.run import RunFeature
from stitchboard.app.shell.commands import Command, Group, is_drawn
from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.documents import MODEL_FILES, Then
from stitchboard.app.shell.feature import Feature, FeatureContext
from stitchboard.model.formats.loading import load
from stitchboard.model.ir.history import Step
from stitchboard.model.support.errors import Error
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.comparison.structure import compare_structure
from stitchboard.passes.flow.finn_build import counterpart
from stitchboard.views.diagram.reduction import Aid
from stitchboard.views.dialogs.changes import Changes, DifferencesDialog
from stitchboard.views.state import Work


@dataclass(frozen=True)
class Candidate:
    """One of the models that can be compared."""

    title: str
    analyse: Callable[[Progress], Analysis]
    bring_forward: Callable[[Then], None] | None  # None if it cannot be had in a tab
    is_in_front: bool = False
    is_history: bool = False
    is_build_step: bool = False


class ModelDiffFeature(Feature):
    def __init__(self, context: FeatureContext, run: RunFeature) -> None:
        super().__init__(context)
        self._run = run

    def command_groups(self) -> Iterable[Group]:
        compare = partial(Command, when=is_drawn, alias="diff")
        yield [compare("graph.compare", "Compare with…", self._with_another, ("Ctrl+Shift+D",))]

    def _with_another(self, document: Controller) -> None:
        """Opens the dialog on the likeliest pair: the edits so far, or the next open model."""
        history = document.workspace.history
        steps = self._steps(document)
        documents = self.documents
        root_of = documents.partitions.root_of
        tabs = [tab for tab in documents.controllers if tab is not document]
        others = [self._tab(tab) for tab in tabs]
        unrelated = (
            n for n, tab in enumerate(tabs, len(steps)) if root_of(tab) is not root_of(document)
        )
        pair = (0, history.position or next(unrelated, -1))  # a parent is no version of its child
        self.show([*steps, *others], pair, len(steps))

    def with_disk(self, document: Controller) -> None:
        path, steps = document.workspace.path, self._steps(document)
        assert path is not None
        on_disk = Candidate(f"{path.name} on disk", partial(_analyse_file, path), None)
        self.show([*steps, on_disk], (document.workspace.history.position, len(steps)), len(steps))

    def _steps(self, document: Controller) -> list[Candidate]:
        history, name = document.workspace.history, document.workspace.name

        def go_to(position: int, then: Then) -> None:
            self.documents.bring_forward(document)
            document.state.step_requested.emit(position)
            then(document)

        return [
            Candidate(
                f"Step {position}: {step.title}" if position else f"{name} as opened",
                partial(document.workspace.analyser.fork().analyse, step.model),
                partial(go_to, position),
                is_in_front=position == history.position,
                is_history=True,
            )
            for position, step in enumerate(history.steps)
        ]

    def _tab(self, tab: Controller) -> Candidate:
        def go_to(then: Then) -> None:
            self.documents.bring_forward(tab)
            then(tab)

        workspace = tab.workspace
        return Candidate(
            workspace.name, partial(workspace.analyser.analyse, workspace.model), go_to
        )

    def show(self, candidates: list[Candidate], pair: tuple[int, int], steps: int) -> None:
        """Opens the dialog on `pair`. The first `steps` candidates are a sequence."""
        dialog = DifferencesDialog(self.parent, [item.title for item in candidates], pair, steps)

        def failed(fault: Exception) -> None:
            dialog.values_button.setEnabled(False)
            dialog.changes.say(str(fault) if isinstance(fault, Error) else "")
            if not isinstance(fault, Error):
                self.messages.report("The models were not compared", fault)

        def compare() -> None:
            self.tasks.withdraw(self)
            if min(dialog.pair) >= 0:
                first, second = (candidates[number] for number in dialog.pair)
                work = partial(
                    _changes, first, second, self.settings.switch("sideways"), self.settings.aids
                )
                show = dialog.changes.show_changes
                self.tasks.request(Work(self, "Comparing", work, show, failed=failed))

        def browse(side: int) -> None:
            folder = str(self.documents.folder())
            name, _ = QFileDialog.getOpenFileName(dialog, "Compare with", folder, MODEL_FILES)
            if name:
                path = Path(name)
                opener = partial(self.documents.open_path, path)
                candidates.append(Candidate(path.name, partial(_analyse_file, path), opener))
                dialog.add_choice(path.name, side)

        dialog.chosen.connect(compare)
        dialog.file_wanted.connect(browse)
        dialog.accepted.connect(lambda: self._compare_values(*(candidates[n] for n in dialog.pair)))
        dialog.finished.connect(lambda: self.tasks.withdraw(self))
        dialog.open()
        compare()

    def _compare_values(self, first: Candidate, second: Candidate) -> None:
        """Compares values, and shows the result on the model in front if that is one of them."""
        if first.is_in_front or second.bring_forward is None:
            first, second = second, first

        def reference(ours: Analysis, progress: Progress) -> Analysis:
            analysis = first.analyse(progress)
            return counterpart(analysis, ours) if first.is_build_step else analysis

        if second.bring_forward is not None:
            second.bring_forward(
                lambda tab: self._run.compare_with_model(tab, first.title, reference)
            )


def _analyse_file(path: Path, progress: Progress) -> Analysis:
    return Analyser(path).analyse(load(path, progress), progress)


def _changes(
    first: Candidate, second: Candidate, sideways: bool, aids: Aid, progress: Progress
) -> Changes:
    before, after = first.analyse(progress), second.analyse(progress)
    if first.is_build_step and second.is_build_step:
        before, after = counterpart(before, after), counterpart(after, before)
    # Between steps of one history, names and records are no accident.
    with_records = first.is_history and second.is_history
    difference = compare_structure(before, after, with_records=with_records)
    return Changes.drawn(
        difference, after, Step(after.model, second.title), sideways, aids, progress
    )
