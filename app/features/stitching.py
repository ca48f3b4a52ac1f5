"""Stitching in the window: its dialog, its task, and Vivado's reports."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QFileDialog

from stitchboard.app.features.vivado_runs import Names, VivadoFeature, names_in
from stitchboard.app.shell.commands import Command, Group, is_editable
from stitchboard.app.shell.controller import Controller
from stitchboard.model.ir.diagnostics import warning
from stitchboard.model.ir.history import Step
from stitchboard.model.ir.records import Model
from stitchboard.model.storage.tool_settings import ToolSettings
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.task import Task
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.edits.perform import TaskResult
from stitchboard.passes.hardware.stitch_mark import marked
from stitchboard.passes.partitioning.hardware import hardware_of, with_hardware
from stitchboard.passes.stitching.preparation import Preparation, export_script, prepare
from stitchboard.passes.stitching.reports import VivadoReport, describe_timing, read_reports
from stitchboard.passes.stitching.request import StitchRequest
from stitchboard.passes.stitching.runner import Stitched, stitch
from stitchboard.passes.stitching.vivado import find_vivado
from stitchboard.views.dialogs.stitch import StitchDialog
from stitchboard.views.dialogs.vivado_run import VivadoDialog
from stitchboard.views.state import Work
from stitchboard.views.widgets.controls import show_line

_REPORTS = "Reports (*.rpt *.txt *.xml);;All files (*)"


class StitchingFeature(VivadoFeature):
    DIALOG, SUFFIX = StitchDialog, "stitched"

    def command_groups(self) -> Iterable[Group]:
        command = partial(Command, when=is_editable)
        yield [
            command(
                "hardware.stitch", "Stitch…", self.ask, ("Ctrl+B",), icon="vector-link",
                alias="stitch", toolbar="Stitch", also_known_as=("CreateStitchedIP", "Vivado"),
            ),
            command("hardware.vivado-report", "Open a Vivado report…", self.choose_reports),
        ]  # fmt: skip

    def prepare(
        self, analysis: Analysis, request: StitchRequest, progress: Progress
    ) -> Preparation:
        return prepare(analysis, request, progress)

    def export(self, document: Controller, dialog: VivadoDialog) -> None:
        assert dialog.prepared is not None
        work = Work(
            dialog,
            "Exporting the script",
            partial(export_script, dialog.prepared),
            lambda path: show_line(dialog.verdict, f"Wrote {path}", "success"),
            failed=lambda fault: show_line(dialog.verdict, str(fault), "error"),
        )
        document.request(work)

    def begin(self, document: Controller) -> None:
        def work(
            prepared: Preparation, analysis: Analysis, settings: ToolSettings, progress: Progress
        ) -> tuple[Model, Model, Stitched, Names]:
            result = stitch(prepared, find_vivado(settings), progress)
            hardware = marked(prepared.hardware.model, result.metadata)
            return analysis.model, with_hardware(analysis, hardware), result, names_in(hardware)

        def finish(task: Task, result: tuple[Model, Model, Stitched, Names]) -> None:
            self._finish(document, task, *result)

        document.after_pending(partial(self.run_task, document, work, finish, self.begin))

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
            document.own(task)
        if report is not None:
            task.offers["Reports"] = partial(self.show_report, report, names)
        self.announce(document, task)

    def choose_reports(self, document: Controller) -> None:
        folder = self.request_for(document).folder
        start = str(folder if folder.is_dir() else folder.parent)
        names, _ = QFileDialog.getOpenFileNames(self.parent, "Open Vivado reports", start, _REPORTS)
        if names:
            self.open_reports(document, [Path(name) for name in names])

    def open_reports(self, document: Controller, files: Sequence[Path]) -> None:
        analyse = document.snapshot()

        def work(progress: Progress) -> tuple[VivadoReport, Names]:
            names = names_in(hardware_of(analyse(progress)).model)
            return read_reports(files, {name: key for key, name in names.items()}), names

        def done(read: tuple[VivadoReport, Names]) -> None:
            self.show_report(*read)

        failed = self.messages.reporter("The report cannot be read")
        title = "Reading reports"
        self.tasks.request(Work(None, title, work, done, failed=failed, can_cancel=True))
