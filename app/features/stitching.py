"""Stitching in the window: its dialog, its task, and Vivado's reports."""

import os
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QFileDialog

from stitchboard.app.features.passes import PassesFeature
from stitchboard.app.features.task_list import TaskListFeature
from stitchboard.app.shell.commands import Command, Group, is_editable
from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.feature import Feature, FeatureContext
from stitchboard.model.ir.diagnostics import Diagnostic, warning
from stitchboard.model.ir.edits import Edit, RunPass
from stitchboard.model.ir.history import Step
from stitchboard.model.ir.records import Model
from stitchboard.model.storage.tool_settings import read_tool_settings
from stitchboard.model.support.errors import Error, ToolError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.task import Task
from stitchboard.model.support.wording import plural
from stitchboard.passes.edits.perform import TaskResult
from stitchboard.passes.hardware.stitch_mark import marked
from stitchboard.passes.partitioning.hardware import hardware_of, with_hardware
from stitchboard.passes.stitching.preparation import Preparation, export_script, prepare
from stitchboard.passes.stitching.reports import VivadoReport, describe_timing, read_reports
from stitchboard.passes.stitching.request import Remap, StitchRequest, parse_remaps
from stitchboard.passes.stitching.runner import Stitched, stitch
from stitchboard.passes.stitching.vivado import find_finn_root, find_vivado
from stitchboard.views.dialogs.messages import tell
from stitchboard.views.dialogs.stitch import StitchDialog
from stitchboard.views.dialogs.vivado_report import ReportDialog
from stitchboard.views.state import Work
from stitchboard.views.widgets.controls import show_line

_REMAPS = "stitch/remaps"
_REPORTS = "Reports (*.rpt *.txt *.xml);;All files (*)"
Names = dict[int, str]


def _names(hardware: Model) -> Names:
    return {node.id: node.name for node in hardware.graph.nodes if node.name}


class StitchingFeature(Feature):
    def __init__(
        self, context: FeatureContext, passes: PassesFeature, task_list: TaskListFeature
    ) -> None:
        super().__init__(context)
        self._passes, self._task_list = passes, task_list
        self._requests = WeakKeyDictionary[Controller, StitchRequest]()
        self._dialogs: dict[Controller, StitchDialog] = {}
        self._busy_folders: set[Path] = set()
        self.documents.front_changed.connect(self._close_orphans)

    def command_groups(self) -> Iterable[Group]:
        command = partial(Command, when=is_editable)
        yield [
            command(
                "hardware.stitch", "Stitch…", self.ask, ("Ctrl+B",), icon="vector-link",
                alias="stitch", toolbar="Stitch", also_known_as=("CreateStitchedIP", "Vivado"),
            ),
            command("hardware.vivado-report", "Open a Vivado report…", self.choose_reports),
        ]  # fmt: skip

    def request_for(self, document: Controller) -> StitchRequest:
        """The choices last made for this document, with the window's part and clock."""
        target, path = self.target, document.workspace.path
        home = path.parent if path else self.documents.folder()
        folder = home / f"{Path(document.workspace.name).stem}_stitched"
        chosen = self._requests.get(document) or StitchRequest(
            folder, target.part, target.clock_ns, remaps=self._remembered_remaps()
        )
        return replace(chosen, part=target.part, clock_ns=target.clock_ns, model_file=path)

    def _remembered_remaps(self) -> tuple[Remap, ...]:
        try:
            return parse_remaps(self.settings.text(_REMAPS))
        except Error:
            return ()

    def ask(self, document: Controller) -> None:
        if document not in self._dialogs:
            dialog = StitchDialog(
                self.parent, document.workspace.name, self.target, self.request_for(document)
            )
            self._dialogs[document] = dialog
            dialog.changed.connect(partial(self._check, document, dialog))
            dialog.problem_chosen.connect(self._reveal)
            dialog.fix_wanted.connect(partial(self._fix, document))
            dialog.command_wanted.connect(partial(self._run_command, document))
            dialog.export_wanted.connect(partial(self._export, document))
            dialog.accepted.connect(partial(self.stitch, document))
            dialog.finished.connect(lambda: document.withdraw(dialog))
            dialog.finished.connect(lambda: self._dialogs.pop(document, None))
            document.state.scene_changed.connect(dialog.outdate)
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

    def _check(self, document: Controller, dialog: StitchDialog) -> None:
        analyse = document.snapshot()
        try:
            settings = read_tool_settings()
            self._requests[document] = dialog.request(find_finn_root(settings))
            request = self.request_for(document)
        except Error as fault:
            dialog.hold(str(fault))
            return
        self.settings.set_text(_REMAPS, dialog.remaps.text())

        def work(progress: Progress) -> tuple[Preparation, str, str]:
            prepared = prepare(analyse(progress), request, progress)
            try:
                return prepared, shlex.join(find_vivado(settings).command), ""
            except Error as fault:
                return prepared, "", str(fault)

        def done(result: tuple[Preparation, str, str]) -> None:
            dialog.show_vivado(*result[1:])
            dialog.show_preparation(result[0])
            if request.folder in self._busy_folders:
                dialog.hold("Another stitching is running in this folder. Wait, or choose another.")

        document.request(
            Work(dialog, "Preflight", work, done, failed=lambda fault: dialog.hold(str(fault)))
        )

    def _export(self, document: Controller) -> None:
        prepared, dialog = self._dialogs[document].prepared, self._dialogs[document]
        assert prepared is not None
        work = Work(
            dialog,
            "Exporting the script",
            partial(export_script, prepared),
            lambda path: show_line(dialog.verdict, f"Wrote {path}", "success"),
            failed=lambda fault: show_line(dialog.verdict, str(fault), "error"),
        )
        document.request(work)

    def stitch(self, document: Controller) -> None:
        document.after_pending(partial(self._start, document))

    def _start(self, document: Controller) -> None:
        """Starts stitching as the window's task, which goes on if the tab is closed."""
        workspace, snapshot = document.workspace, document.workspace.model
        request = self.request_for(document)
        if request.folder in self._busy_folders:
            self.messages.say(f"A stitching is already running in {request.folder}.", is_error=True)
            return

        def work(progress: Progress) -> tuple[Model, Stitched, Names]:
            settings = read_tool_settings()
            analysis = workspace.analyser.analyse(snapshot, progress)
            prepared = prepare(
                analysis, replace(request, finn_root=find_finn_root(settings)), progress
            )
            for obstacle in prepared.errors[:1]:
                advice = f"Hardware > Stitch lists {plural(len(prepared.errors), 'obstacle')}."
                raise ToolError(obstacle.message, advice, obstacle.node)
            result = stitch(prepared, find_vivado(settings), progress)
            hardware = marked(prepared.hardware.model, result.metadata)
            return with_hardware(analysis, hardware), result, _names(hardware)

        def done(result: tuple[Model, Stitched, Names]) -> None:
            self._release(request.folder)
            document.after_pending(partial(self._finish, document, task, snapshot, *result))

        def failed(fault: Exception) -> None:
            self._release(request.folder)
            self._task_list.show_failure(document, task, fault, "stitch.failed")

        self._busy_folders.add(request.folder)
        document.note_findings(())
        title = f"Stitch {Path(workspace.name).stem}"
        task = self.tasks.request(Work(None, title, work, done, failed=failed, can_cancel=True))
        self._task_list.show(task, document, self.stitch)

    def _release(self, folder: Path) -> None:
        self._busy_folders.discard(folder)
        self.outdate_dialogs()

    def _finish(
        self,
        document: Controller,
        task: Task,
        snapshot: Model,
        stitched: Model,
        result: Stitched,
        names: Names,
    ) -> None:
        task.outcome = f"Stitched. The IP is in {task.progress.folder}{os.sep}ip."
        report = result.report
        is_open = document in self.documents.controllers
        timing = describe_timing(report.timing) if report and report.timing else ""
        task.outcome = f"{task.outcome} {timing}".strip()
        task.has_warning = bool(report and report.timing and not report.timing.is_met)
        if not is_open:
            task.advice = "The model was closed meanwhile, so it is not marked as stitched."
        elif document.workspace.model is not snapshot:
            task.advice = (
                "The model changed meanwhile, so it is not marked as stitched. "
                "The IP is that of the model as it was."
            )
        else:
            late = (warning("stitch.timing", timing),) * task.has_warning
            step = Step(stitched, "Stitch", (task.outcome,), late)
            document.workspace.do(TaskResult(step.title, lambda *_: step, keeps_stitch_mark=True))
        if report is not None:
            task.offers["Reports"] = partial(self._show_report, report, names)
        self._task_list.panel.refresh()
        if is_open:
            self.messages.say(f"{task.outcome} {task.advice}")
        else:  # the panel may be out of sight
            tell(self.parent, task.title, f"{task.outcome}\n{task.advice}", is_error=False)

    def choose_reports(self, document: Controller) -> None:
        folder = self.request_for(document).folder
        start = str(folder if folder.is_dir() else folder.parent)
        names, _ = QFileDialog.getOpenFileNames(self.parent, "Open Vivado reports", start, _REPORTS)
        if names:
            self.open_reports(document, [Path(name) for name in names])

    def open_reports(self, document: Controller, files: Sequence[Path]) -> None:
        analyse = document.snapshot()

        def work(progress: Progress) -> tuple[VivadoReport, Names]:
            names = _names(hardware_of(analyse(progress)).model)
            return read_reports(files, {name: key for key, name in names.items()}), names

        def done(read: tuple[VivadoReport, Names]) -> None:
            self._show_report(*read)

        failed = self.messages.reporter("The report cannot be read")
        title = "Reading reports"
        self.tasks.request(Work(None, title, work, done, failed=failed, can_cancel=True))

    def _show_report(self, report: VivadoReport, names: Names) -> None:
        dialog = ReportDialog(self.parent, report, names)
        dialog.node_chosen.connect(self._task_list.reveal)
        dialog.show()
