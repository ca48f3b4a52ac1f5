"""Deploying in the window: its dialog and its task."""

from collections.abc import Iterable
from functools import partial

from stitchboard.app.features.vivado_runs import VivadoFeature, names_in
from stitchboard.app.shell.commands import Command, Group, is_editable
from stitchboard.app.shell.controller import Controller
from stitchboard.model.storage.tool_settings import ToolSettings
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.task import Task
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.deployment.preparation import Deployment, prepare_deployment
from stitchboard.passes.deployment.request import DeployRequest
from stitchboard.passes.deployment.runner import Deployed, MissedTiming, deploy
from stitchboard.passes.folding.estimates import speed_text
from stitchboard.passes.stitching.preparation import Preparation
from stitchboard.passes.stitching.reports import describe_timing
from stitchboard.passes.stitching.request import StitchRequest
from stitchboard.views.dialogs.deploy import DeployDialog
from stitchboard.views.dialogs.vivado_run import VivadoDialog


def _deploy(
    prepared: Preparation, _: Analysis, settings: ToolSettings, progress: Progress
) -> Deployed:
    assert isinstance(prepared, Deployment)
    return deploy(prepared, settings, progress)


class DeploymentFeature(VivadoFeature):
    DIALOG, REQUEST, SUFFIX = DeployDialog, DeployRequest, "deployed"

    def command_groups(self) -> Iterable[Group]:
        yield [
            Command(
                "hardware.deploy", "Deploy…", self.ask, ("Ctrl+Shift+B",), icon="chip",
                when=is_editable, alias="deploy",
                also_known_as=("ZynqBuild", "bitfile", "driver", "PYNQ", "board"),
            )
        ]  # fmt: skip

    def prepare(
        self, analysis: Analysis, request: StitchRequest, progress: Progress
    ) -> Preparation:
        assert isinstance(request, DeployRequest)
        return prepare_deployment(analysis, request, progress)

    def begin(self, document: Controller, script_only: bool = False) -> None:
        finish, again = (
            partial(self._finish, document),
            partial(self.begin, script_only=script_only),
        )
        document.after_pending(
            partial(self.run_task, document, _deploy, finish, again, script_only)
        )

    def export(self, document: Controller, dialog: VivadoDialog) -> None:
        dialog.reject()  # or it would cover the proof's log
        self.begin(document, script_only=True)

    def note_failure(self, task: Task, fault: Exception) -> None:
        if isinstance(fault, MissedTiming):
            task.offers["Reports"] = partial(
                self.show_report, fault.report, names_in(fault.hardware)
            )

    def _finish(self, document: Controller, task: Task, result: Deployed) -> None:
        report, prepared = result.report, result.prepared
        verdict = "Not proven."
        if result.proof is not None:
            speed = speed_text(result.proof.cycles_per_frame, prepared.request.clock_ns)
            verdict = f"Proven, with {speed}. {result.missed_target}".rstrip()
        board = prepared.request.part.title
        made = f"The {'folder is written' if report is None else 'bitfile is built'} for {board}."
        task.outcome = " ".join(filter(None, (verdict, result.no_vivado, made, result.caution)))
        task.advice = result.left_to_do[0]
        timing = describe_timing(report.timing) if report and report.timing else ""
        for line in filter(None, (timing, result.outcome, *result.left_to_do)):
            task.progress.log.add(line)
        cautions = (result.missed_target, result.no_vivado, result.caution)
        task.has_warning = result.proof is None or any(cautions)
        if report is not None and report.files:
            names = names_in(prepared.hardware.model)
            task.offers["Reports"] = partial(self.show_report, report, names)
        if document in self.documents.controllers:
            document.view.flow.note_deployed(prepared.analysis.model, bool(result.bitfile))
        self.announce(document, task)
