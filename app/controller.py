"""Connects one document's views to its workspace. All real work runs in the background."""

from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from stitchboard.app.tasks import Task, Tasks
from stitchboard.app.workspace import Workspace
from stitchboard.model.edits import Edit, RunPass
from stitchboard.model.errors import Error
from stitchboard.model.history import Step
from stitchboard.model.progress import Cancelled, Progress
from stitchboard.passes.diagram.scene import Scene, build_scene
from stitchboard.passes.editing import perform
from stitchboard.views.canvas.card_style import CardStyle
from stitchboard.views.document_view import DocumentView
from stitchboard.views.state import DocumentState


class Controller(QObject):
    """Edits, undos and saves queue up, so each sees the result of the one before."""

    said = Signal(str)
    failed = Signal(str, object)  # a title and the exception

    def __init__(self, workspace: Workspace, tasks: Tasks, sideways: bool) -> None:
        super().__init__()
        self.workspace = workspace
        self.state = state = DocumentState(workspace.history, workspace.name)
        state.saved_model = workspace.saved
        self.view = DocumentView(state)
        self._tasks = tasks
        self._sideways = sideways
        self._queue: deque[Callable[[], object]] = deque()
        self._job: Task | None = None
        self._drawing: Task | None = None
        state.edit_requested.connect(self.edit)
        state.step_requested.connect(self._jump_to)
        state.graph_requested.connect(self.redraw)
        workspace.history.listeners.append(self._history_moved)
        self.redraw()

    @property
    def has_pending(self) -> bool:
        return self._job is not None

    def close(self) -> None:
        self.workspace.history.listeners.remove(self._history_moved)
        if self._drawing is not None:
            self._drawing.cancel()

    def set_direction(self, sideways: bool) -> None:
        self._sideways = sideways
        self.redraw()

    def redraw(self) -> None:
        if self._drawing is not None:
            self._drawing.cancel()
        model, analyser, previous = self.workspace.model, self.workspace.analyser, self.state.scene
        graph_id = self.state.graph_id if self.state.graph_id in model.scopes else model.graph.id
        sideways = self._sideways

        def work(progress: Progress) -> Scene:
            analysis = analyser.analyse(model, progress)
            return build_scene(
                analysis, graph_id, sideways, CardStyle().measure, progress, previous
            )

        def done(scene: Scene) -> None:
            self._drawing = None
            self.state.show_scene(scene)

        def failed(fault: Exception) -> None:
            if not isinstance(fault, Cancelled):
                self._drawing = None
                self.failed.emit("Cannot check the model", fault)

        self._drawing = self._tasks.start(self.workspace.name, work, done, failed, can_cancel=False)

    def _history_moved(self) -> None:
        self.state.history_changed.emit()
        self.redraw()

    def after_pending(self, action: Callable[[], object]) -> None:
        self._queue.append(action)
        self._advance()

    def _advance(self) -> None:
        while self._queue and self._job is None:
            self._queue.popleft()()

    def _run(
        self,
        title: str,
        work: Callable[[Progress], Any],
        done: Callable[[Any], object],
        failed: Callable[[Exception], object],
        can_cancel: bool,
    ) -> None:
        def then(handler: Callable[[Any], object], value: Any) -> None:
            self._job = None
            try:
                handler(value)
            finally:
                self._advance()

        handlers = partial(then, done), partial(then, failed)
        self._job = self._tasks.start(title, work, *handlers, can_cancel)

    def edit(self, edit: Edit) -> None:
        self.after_pending(partial(self._start_edit, edit))

    def _start_edit(self, edit: Edit) -> None:
        workspace, base = self.workspace, self.workspace.model
        is_pass = isinstance(edit, RunPass)

        def done(step: Step) -> None:
            if workspace.model is not base:  # Python code changed the document meanwhile
                self.said.emit(f"{step.title} was dropped, because the model changed while it ran.")
            elif workspace.history.push(step):
                if is_pass or step.notes:
                    self.said.emit(" ".join((f"{step.title}.", *step.notes[:3])))
            elif is_pass:
                self.said.emit(" ".join((f"{step.title}: nothing to change.", *step.notes[:3])))

        def failed(fault: Exception) -> None:
            if isinstance(fault, Cancelled):
                self.said.emit("Cancelled. The model is unchanged.")
            elif isinstance(fault, Error):
                self.state.edit_refused.emit(edit, str(fault))
            else:
                self.failed.emit("The change failed", fault)

        title = edit.name if isinstance(edit, RunPass) else "Editing"
        self._run(title, partial(perform, edit, base, workspace.analyser), done, failed, is_pass)

    def _jump_to(self, position: int) -> None:
        self.after_pending(partial(self.workspace.history.jump, position))

    def step_by(self, steps: int) -> None:
        """-1 is undo, +1 redo."""
        history = self.workspace.history

        def step() -> None:
            title = history.steps[
                min(history.position + max(steps, 0), len(history.steps) - 1)
            ].title
            if history.jump(history.position + steps):
                self.said.emit(f"{'Undid' if steps < 0 else 'Redid'}: {title}")

        self.after_pending(step)

    def save(self, path: Path, then: Callable[[], object] | None = None) -> None:
        workspace = self.workspace

        def done(_: None) -> None:
            self.state.name, self.state.saved_model = workspace.name, workspace.saved
            self.state.history_changed.emit()
            self.said.emit(f"Saved {workspace.name}.")
            self.redraw()
            if then is not None:
                then()

        def start() -> None:
            model, failed = workspace.model, partial(self.failed.emit, "The model was not saved")
            self._run("Saving", lambda _: workspace.save(path, model), done, failed, False)

        self.after_pending(start)
