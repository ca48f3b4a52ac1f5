"""Connects one document's views to its workspace. All real work runs in the background."""

from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from weakref import ref

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from stitchboard.app.operations.problems import messages_of
from stitchboard.app.shell.settings import Settings
from stitchboard.app.shell.tasks import Tasks
from stitchboard.app.workspace import Workspace
from stitchboard.model.ir.diagnostics import Diagnostic
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.ir.history import Step
from stitchboard.model.ir.records import Model
from stitchboard.model.support.errors import Error
from stitchboard.model.support.progress import Cancelled, Progress, foreground
from stitchboard.model.support.task import Subject, Task
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.comparison.values import Comparison
from stitchboard.passes.edits.perform import Request, TaskResult
from stitchboard.passes.edits.recipes.recipe import Recipe
from stitchboard.passes.execution.run import Run
from stitchboard.passes.registry import PASSES
from stitchboard.passes.samples.request import RunRequest
from stitchboard.views.canvas.card_style import CardStyle
from stitchboard.views.diagram.reduction import Aid
from stitchboard.views.diagram.scene import Scene, build_scene
from stitchboard.views.dialogs.compare import CompareRequest
from stitchboard.views.document.view import DocumentView
from stitchboard.views.state import DocumentState, Work


def _task_title(edit: Request) -> str:
    if isinstance(edit, RunPass) and edit.name in PASSES:
        return PASSES[edit.name].title
    if isinstance(edit, RunPass | Recipe):
        return edit.name
    return edit.title if isinstance(edit, TaskResult) else "Editing"


def _step_message(step: Step, lead: str) -> str:
    # Problems lists the warnings, so they give way to what the step itself says.
    said = [text for text in messages_of(step) if not (step.notes and text.startswith("Warning:"))]
    shown = said if len(said) <= 3 else [*said[:2], said[-1], "History has all the messages."]
    return " ".join((lead, *shown))


def _run_reached(scene: Scene | None, edit: Request) -> str:
    """The title of the run that an edit changes throughout, though only one block is drawn."""
    ids = {*getattr(edit, "nodes", ()), *(item.node for item in getattr(edit, "assignments", ()))}
    number = scene.card_of.get(min(ids)) if scene and len(ids) > 1 else None
    if scene is None or number is None or (run := scene.sample_around(number)) is None:
        return ""
    each = map(scene.graph.tree.items, run.block.copies)
    return "" if any(map(ids.isdisjoint, each)) else run.title


class Controller(QObject):
    """An open document. Its edits, undos and saves queue up, so each sees the one before."""

    said = Signal(str)
    failed = Signal(str, object)  # a title and the exception
    _found_early = Signal(object, object)  # a model and its problems

    def __init__(self, workspace: Workspace, tasks: Tasks, settings: Settings) -> None:
        super().__init__()
        self.workspace = workspace
        self.state = state = DocumentState(workspace.history, workspace.name)
        state.saved_model = workspace.saved
        self.view = DocumentView(state)
        self.is_borrowed = False  # from a script, which keeps the edits when the tab closes
        self._tasks = tasks
        self._settings = settings
        self._queue: deque[Callable[[], object]] = deque()
        self._job: Task | None = None
        self.run_request, self.compare_request = RunRequest(), CompareRequest()
        self._retired: list[object] = []  # freeing each takes long enough to want its own turn
        self._clearing = QTimer(self, singleShot=True, interval=60)
        self._clearing.timeout.connect(self._free_one)
        self._found_early.connect(self._show_problems, Qt.ConnectionType.QueuedConnection)
        state.work_requested.connect(self.request)
        state.work_withdrawn.connect(self.withdraw)
        state.focus_requested.connect(self.view.setFocus)
        state.edit_requested.connect(self.edit)
        state.step_requested.connect(self._jump_to)
        state.graph_requested.connect(self.redraw)
        workspace.history.listeners.append(self._history_moved)
        self.redraw()

    @property
    def has_pending(self) -> bool:
        return self._job is not None

    @property
    def would_lose_work(self) -> bool:
        return self.workspace.is_modified and not self.is_borrowed

    def close(self) -> None:
        self.workspace.history.listeners.remove(self._history_moved)
        for owner in self._tasks.owners(self):
            self.withdraw(owner)

    @property
    def sideways(self) -> bool:
        return self._settings.switch("sideways")

    @property
    def aids(self) -> Aid:
        return self._settings.aids

    def verifies(self) -> bool | None:
        """True if every pass is to be verified, and None if each pass decides."""
        return self._settings.switch("verify") or None

    def request(self, work: Work[Any]) -> Task:
        """Starts work that changes no model, so edits go on. Closing the document withdraws it."""
        return self.own(self._tasks.request(work, self))

    def own(self, task: Task) -> Task:
        """Marks a task as being of this document, as it is now."""
        task.subject = Subject(self.workspace.name, ref(self), ref(self.workspace.model))
        return task

    def withdraw(self, owner: object) -> None:
        self._tasks.withdraw(owner, self)

    def snapshot(self) -> Callable[[Progress], Analysis]:
        """A function for a task that analyses the model as it is at this call."""
        return partial(self.workspace.analyser.analyse, self.workspace.model)

    def redraw(self) -> None:
        workspace, previous, sideways = self.workspace, self.state.scene, self.sideways
        model, findings = workspace.model, workspace.findings
        graph_id = self.state.graph_id if self.state.graph_id in model.scopes else model.graph.id
        self.view.canvas.navigation.aids = self.aids
        view = self.view.canvas.navigation.view_of(graph_id)

        def on_early_problems(analysis: Analysis) -> None:
            """Lists the problems before the layout is done, if the cards stay the same."""
            shown = previous.analysis.main.index if previous else None
            if (
                shown
                and len(model.scopes) == 1
                and analysis.main.index.attribute_changes_since(shown)
            ):
                self._found_early.emit(model, analysis.including(findings).diagnostics)

        def work(progress: Progress) -> Scene:
            analysis = workspace.analyser.analyse(model, progress, on_early_problems)
            on_early_problems(analysis)
            analysis = analysis.including(findings)
            analysis.graphs[graph_id].summed_up()
            scene = build_scene(
                analysis, graph_id, sideways, CardStyle.measure, progress, previous, view
            )
            scene.graph.find_blocks(progress)  # for the Outline
            scene.index_boxes()
            return scene

        failed = partial(self.failed.emit, "Cannot check the model")
        self.request(Work(self, workspace.name, work, self._show_scene, failed=failed))

    def _show_scene(self, scene: Scene) -> None:
        if (old := self.state.scene) is not None:
            is_rewired = old.graph.wiring is not scene.graph.wiring
            self._retired += [old.graph.wiring, old.graph.tree, old] if is_rewired else [old]
            self._clearing.start()
        self.state.show_scene(scene)

    def _free_one(self) -> None:
        self._retired.pop()
        if self._retired:
            self._clearing.start()

    def _show_problems(self, model: Model, problems: tuple[Diagnostic, ...]) -> None:
        if model is self.workspace.model and self in self._tasks.owners(self):
            foreground.begin()
            self.state.show_problems(problems)

    def take_results(self, run: Run, comparison: Comparison | None) -> None:
        had_findings = bool(self.workspace.findings)
        self.workspace.note_findings(run.analysis.model, run.diagnostics)
        self.state.show_results(run, comparison)
        if had_findings or run.diagnostics:
            self.redraw()

    def note_findings(self, found: tuple[Diagnostic, ...]) -> None:
        """Lists findings in Problems until the model changes."""
        self.workspace.note_findings(self.workspace.model, found)
        self.redraw()

    def _history_moved(self) -> None:
        self.state.history_changed.emit()
        self.redraw()

    def after_pending(self, action: Callable[[], object]) -> None:
        """Calls `action` once the edits and saves that are queued so far have ended."""
        self._queue.append(action)
        self._advance()

    def _advance(self) -> None:
        while self._queue and self._job is None:
            self._queue.popleft()()

    def _start_job(
        self,
        title: str,
        compute: Callable[[Progress], Any],
        done: Callable[[Any], object],
        failed: Callable[[Exception], object],
        can_cancel: bool,
    ) -> None:
        """Starts work that holds up the queue until it ends."""

        def then(handler: Callable[[Any], object], value: Any) -> None:
            self._job = None
            try:
                handler(value)
            finally:
                self._advance()

        done, failed = partial(then, done), partial(then, failed)
        work = Work(None, title, compute, done, failed=failed, can_cancel=can_cancel)
        self._job = self.own(self._tasks.request(work))

    def edit(
        self, edit: Request, previewed: tuple[Model, Step] | None = None, verify: bool | None = None
    ) -> None:
        """Queues an edit. `previewed` is a model and the step that `edit` already made of it."""
        verifies = self.verifies() if verify is None else verify
        self.after_pending(partial(self._start_edit, edit, previewed, verifies))

    def _start_edit(
        self, edit: Request, previewed: tuple[Model, Step] | None, verify: bool | None
    ) -> None:
        workspace, base = self.workspace, self.workspace.model
        is_pass, run = isinstance(edit, RunPass | Recipe), _run_reached(self.state.scene, edit)

        def make(progress: Progress) -> Step:
            if previewed is not None and previewed[0] is base:
                return previewed[1]
            return workspace.attempt(edit, base, progress, verify)

        def done(step: Step) -> None:
            if workspace.model is not base:  # Python code changed the document meanwhile
                self.said.emit(f"{step.title} was dropped, because the model changed while it ran.")
            elif workspace.history.push(step):
                if is_pass or step.notes or run:
                    where = f", in every block of {run}" if run else ""
                    self.said.emit(_step_message(step, f"Done: {step.title}{where}."))
            elif is_pass:
                self.said.emit(_step_message(step, f"{step.title}: nothing to change."))

        def failed(fault: Exception) -> None:
            if isinstance(fault, Cancelled):
                self.said.emit("Cancelled. The model is unchanged.")
            elif isinstance(fault, Error) and not isinstance(edit, TaskResult):
                self.state.edit_refused.emit(edit, fault)
            else:
                self.failed.emit("The change failed", fault)

        self._start_job(_task_title(edit), make, done, failed, is_pass)

    def _jump_to(self, position: int) -> None:
        self.after_pending(partial(self.workspace.history.jump, position))

    def step_by(self, steps: int) -> None:
        """Moves through the history: -1 is undo, +1 is redo."""
        history = self.workspace.history

        def step() -> None:
            position = min(history.position + max(steps, 0), len(history.steps) - 1)
            title = history.steps[position].title
            if history.jump(history.position + steps):
                self.said.emit(f"{'Undid' if steps < 0 else 'Redid'}: {title}")

        self.after_pending(step)

    def save(self, path: Path, then: Callable[[], object] | None = None) -> None:
        workspace = self.workspace

        def done(notes: list[str]) -> None:
            self.state.name, self.state.saved_model = workspace.name, workspace.saved
            self.state.history_changed.emit()
            self.said.emit(" ".join((f"Saved {workspace.name}.", *notes)))
            self.redraw()
            if then is not None:
                then()

        def start() -> None:
            model, failed = workspace.model, partial(self.failed.emit, "The model was not saved")
            self._start_job("Saving", lambda _: workspace.save(path, model), done, failed, False)

        self.after_pending(start)
