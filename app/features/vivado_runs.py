"""What stitching and deploying share in the window: a dialog that follows edits, and a task."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar, TypeVar
from weakref import WeakKeyDictionary

from PySide6.QtCore import QTimer

from stitchboard.app.features.passes import PassesFeature
from stitchboard.app.features.target import TargetFeature
from stitchboard.app.features.task_list import TaskListFeature
from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.feature import Feature, FeatureContext
from stitchboard.model.ir.diagnostics import Diagnostic
from stitchboard.model.ir.edits import Edit, RunPass
from stitchboard.model.ir.records import Model
from stitchboard.model.storage.tool_settings import ToolSettings, read_tool_settings
from stitchboard.model.support.errors import Error, ToolError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.task import Task
from stitchboard.model.support.wording import plural
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.stitching.preparation import Preparation
from stitchboard.passes.stitching.reports import VivadoReport
from stitchboard.passes.stitching.request import Remap, StitchRequest, parse_remaps
from stitchboard.passes.stitching.vivado import find_finn_root, find_vivado
from stitchboard.views.dialogs.messages import tell
from stitchboard.views.dialogs.vivado_report import ReportDialog
from stitchboard.views.dialogs.vivado_run import VivadoDialog
from stitchboard.views.state import Work

_REMAPS = "stitch/remaps"
Names = dict[int, str]
T = TypeVar("T")


def names_in(hardware: Model) -> Names:
    return {node.id: node.name for node in hardware.graph.nodes if node.name}


class VivadoFeature(Feature):
    DIALOG: ClassVar[type[VivadoDialog]]
    REQUEST: ClassVar[type[StitchRequest]] = StitchRequest
    SUFFIX: ClassVar[str]  # of the output folder that it offers

    def __init__(
        self,
        context: FeatureContext,
        targets: TargetFeature,
        passes: PassesFeature,
        task_list: TaskListFeature,
    ) -> None:
        super().__init__(context)
        self._targets, self._passes, self._task_list = targets, passes, task_list
        self._requests = WeakKeyDictionary[Controller, StitchRequest]()
        self._stored_layers = WeakKeyDictionary[Controller, str]()  # at the time of that request
        self._dialogs: dict[Controller, VivadoDialog] = {}
        self._busy_folders: set[Path] = set()
        self.documents.front_changed.connect(self._close_orphans)

    def prepare(
        self, analysis: Analysis, request: StitchRequest, progress: Progress
    ) -> Preparation:
        raise NotImplementedError

    def begin(self, document: Controller) -> None:
        """Starts the work, with the dialog's last choices."""
        raise NotImplementedError

    def export(self, document: Controller, dialog: VivadoDialog) -> None:
        """Does as much of the work as needs no Vivado."""
        raise NotImplementedError

    def request_for(self, document: Controller) -> StitchRequest:
        """The choices last made for this document, with the window's part and clock."""
        target, path = self.target, document.workspace.path
        home = path.parent if path else self.documents.folder()
        folder = home / f"{Path(document.workspace.name).stem}_{self.SUFFIX}"
        chosen = self._requests.get(document) or self.REQUEST(
            folder, target.part, target.clock_ns, remaps=self._remembered_remaps()
        )
        layers = self._targets.stored(document).layers or ""
        if layers != self._stored_layers.get(document):
            chosen = replace(chosen, layers=layers)
        return replace(chosen, part=target.part, clock_ns=target.clock_ns, model_file=path)

    def _remembered_remaps(self) -> tuple[Remap, ...]:
        try:
            return parse_remaps(self.settings.text(_REMAPS))
        except Error:
            return ()

    def ask(self, document: Controller) -> None:
        if document not in self._dialogs:
            dialog = self.DIALOG(
                self.parent, document.workspace.name, self.target, self.request_for(document)
            )
            self._dialogs[document] = dialog
            dialog.changed.connect(partial(self._check, document, dialog))
            dialog.problem_chosen.connect(self._reveal)
            dialog.fix_wanted.connect(partial(self._fix, document))
            dialog.command_wanted.connect(partial(self._run_command, document))
            dialog.export_wanted.connect(partial(self.export, document, dialog))
            dialog.accepted.connect(partial(self.begin, document))
            dialog.finished.connect(lambda: document.withdraw(dialog))
            dialog.finished.connect(lambda: self._dialogs.pop(document, None))
            document.state.scene_changed.connect(dialog.outdate)
            self._targets.ask_in(document, dialog.part)
            dialog.outdate()
        self._dialogs[document].show()
        self._dialogs[document].activateWindow()

    def outdate_dialogs(self) -> None:
        for dialog in self._dialogs.values():
            dialog.outdate()

    def _close_orphans(self) -> None:
        def close() -> None:
            for document in self._dialogs.keys() - self.documents.controllers:
                self._dialogs[document].reject()

        QTimer.singleShot(0, self.parent, close)

    def _reveal(self, problem: Diagnostic) -> None:
        if problem.node is not None:
            self._task_list.reveal(problem.node)

    def _run_command(self, document: Controller, name: str) -> None:
        if name == "hardware.simulate":
            self._dialogs[document].reject()  # or it would cover the result
        self.documents.bring_forward(document)
        self.commands.run(name)

    def _fix(self, document: Controller, edit: Edit) -> None:
        launchers = self._passes.launchers
        if isinstance(edit, RunPass) and edit.name in launchers:
            self._dialogs[document].reject()  # or it would cover the task's log
            launchers[edit.name](document)
        elif isinstance(edit, RunPass):
            document.edit(edit)
        elif (front := self.documents.front) is not None:
            front.edit(edit)  # choosing the problem has brought its node's tab forward

    def _check(self, document: Controller, dialog: VivadoDialog) -> None:
        if dialog.part.is_asking:
            dialog.wait_for_board()
            return
        analyse = document.snapshot()
        try:
            settings = read_tool_settings()
            layers = self._targets.stored(document).layers or ""
            if layers != self._stored_layers.get(document):
                dialog.show_layers(layers)
            self._requests[document] = dialog.request(find_finn_root(settings))
            self._stored_layers[document] = layers
            request = self.request_for(document)
        except Error as fault:
            dialog.hold(str(fault))
            return
        self.settings.set_text(_REMAPS, dialog.remaps.text())

        def work(progress: Progress) -> tuple[Preparation, str, str]:
            prepared = self.prepare(analyse(progress), request, progress)
            try:
                return prepared, shlex.join(find_vivado(settings).command), ""
            except Error as fault:
                return prepared, "", str(fault)

        def done(result: tuple[Preparation, str, str]) -> None:
            dialog.show_vivado(*result[1:])
            dialog.show_preparation(result[0])
            if request.folder in self._busy_folders:
                dialog.hold("Another run is using this folder. Wait, or choose another.")

        document.request(
            Work(dialog, "Preflight", work, done, failed=lambda fault: dialog.hold(str(fault)))
        )

    def run_task(
        self,
        document: Controller,
        work: Callable[[Preparation, Analysis, ToolSettings, Progress], T],
        finish: Callable[[Task, T], object],
        again: Callable[[Controller], object],
        script_only: bool = False,
    ) -> None:
        """Starts the window's task, which goes on if the tab is closed."""
        workspace, snapshot, action = (
            document.workspace,
            document.workspace.model,
            self.DIALOG.ACTION,
        )
        request = replace(self.request_for(document), script_only=script_only)
        if request.folder in self._busy_folders:
            self.messages.say(f"A run is already using {request.folder}.", is_error=True)
            return

        def checked_work(progress: Progress) -> T:
            settings = read_tool_settings()
            analysis = workspace.analyser.analyse(snapshot, progress)
            prepared = self.prepare(
                analysis, replace(request, finn_root=find_finn_root(settings)), progress
            )
            for obstacle in prepared.errors[:1]:
                advice = f"Hardware > {action} lists {plural(len(prepared.errors), 'obstacle')}."
                raise ToolError(obstacle.message, advice, obstacle.node)
            return work(prepared, analysis, settings, progress)

        def done(result: T) -> None:
            self._release(request.folder)
            document.after_pending(partial(finish, task, result))

        def failed(fault: Exception) -> None:
            self._release(request.folder)
            self.note_failure(task, fault)
            self._task_list.show_failure(document, task, fault, f"{action.lower()}.failed")

        self._busy_folders.add(request.folder)
        document.note_findings(())
        title = f"{action} {Path(workspace.name).stem}"
        task = self.tasks.request(
            Work(None, title, checked_work, done, failed=failed, can_cancel=True)
        )
        self._task_list.show(task, document, again)

    def note_failure(self, task: Task, fault: Exception) -> None:
        """Adds to a failed task what its error does not say."""

    def _release(self, folder: Path) -> None:
        self._busy_folders.discard(folder)
        self.outdate_dialogs()

    def announce(self, document: Controller, task: Task) -> None:
        self._task_list.panel.refresh()
        if document in self.documents.controllers:
            self.messages.say(f"{task.outcome} {task.advice}")
        else:  # the panel may be out of sight
            tell(self.parent, task.title, f"{task.outcome}\n{task.advice}", is_error=False)

    def show_report(self, report: VivadoReport, names: Names) -> None:
        dialog = ReportDialog(self.parent, report, names)
        dialog.node_chosen.connect(self._task_list.reveal)
        dialog.show()
