"""Setting up Vivado, the user's FINN and their own parts; and generating IP with that FINN."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from stitchboard.app.features.passes import PassesFeature
from stitchboard.app.features.stitching import StitchingFeature
from stitchboard.app.features.target import TargetFeature
from stitchboard.app.features.task_list import TaskListFeature
from stitchboard.app.features.vivado_runs import VivadoFeature
from stitchboard.app.shell.commands import Command, Group, is_editable
from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.feature import Feature, FeatureContext
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.ir.history import Step
from stitchboard.model.ir.records import Model
from stitchboard.model.parts import user_parts
from stitchboard.model.storage.tool_settings import ToolSettings, read_tool_settings
from stitchboard.model.support.errors import Error, PassError
from stitchboard.model.support.progress import Cancelled, Progress
from stitchboard.model.support.wording import plural
from stitchboard.passes.edits.perform import TaskResult
from stitchboard.passes.partitioning.hardware import hardware_of, with_hardware
from stitchboard.passes.stitching.bridge.generate_ip import (
    Generated,
    GenerateIp,
    generate_ip,
    still_valid,
    with_ip,
)
from stitchboard.passes.stitching.bridge.session import RunTransformation, probe, python_command
from stitchboard.passes.stitching.vivado import find_finn_root, vivado_version
from stitchboard.views.dialogs.messages import confirm
from stitchboard.views.dialogs.parts import PartsDialog
from stitchboard.views.dialogs.tools import ToolsDialog
from stitchboard.views.state import Work


class ToolsFeature(Feature):
    def __init__(
        self,
        context: FeatureContext,
        targets: TargetFeature,
        passes: PassesFeature,
        stitching: StitchingFeature,
        task_list: TaskListFeature,
        *others: VivadoFeature,
    ) -> None:
        super().__init__(context)
        self._passes, self._stitching, self._task_list = passes, stitching, task_list
        self._targets, self._users = targets, (stitching, *others)
        passes.launchers[GenerateIp.name] = self.generate

    def command_groups(self) -> Iterable[Group]:
        on_model, names = partial(Command, when=is_editable), ("Vivado", "settings")
        yield [
            on_model("hardware.generate-ip", "Generate missing IP", self.generate),
            on_model("hardware.finn", "Run a transformation in your FINN…", self.transform),
            Command(
                "hardware.tools", "Tools…", self.ask_for_tools, alias="tools", also_known_as=names
            ),
            Command("hardware.parts", "Boards and parts…", self.ask_for_parts),
        ]

    def ask_for_tools(self) -> None:
        try:
            dialog = ToolsDialog(self.parent, read_tool_settings())
        except Error as fault:
            dialog = ToolsDialog(self.parent, ToolSettings())
            dialog.refuse(f"{fault} Saving replaces it.")
        dialog.test_wanted.connect(partial(self._test, dialog))
        for feature in self._users:
            dialog.accepted.connect(feature.outdate_dialogs)
        dialog.open()

    def _test(self, dialog: ToolsDialog, tool: str) -> None:
        def failed(fault: Exception) -> None:
            if not isinstance(fault, Cancelled):
                dialog.show_failure(tool, fault)

        dialog.show_result(tool, "Testing…", "muted")
        test = partial(vivado_version if tool == "Vivado" else probe, dialog.settings)
        done = partial(dialog.show_result, tool, style="success")
        work = Work(None, f"Testing {tool}", test, done, failed=failed, can_cancel=True)
        dialog.finished.connect(self.tasks.request(work).cancel)

    def ask_for_parts(self) -> None:
        try:
            dialog = PartsDialog(self.parent, user_parts())
        except Error as fault:
            self.messages.report("Your parts cannot be read", fault)
        else:
            dialog.accepted.connect(self.target.reread_parts)
            dialog.open()

    def _settings_with_finn(self) -> ToolSettings | None:
        try:
            python_command(settings := read_tool_settings())
        except Error as fault:
            if confirm(self.parent, "FINN is not set up", str(fault), "Open Tools"):
                self.ask_for_tools()
            return None
        return settings

    def transform(self, document: Controller) -> None:
        if self._settings_with_finn():
            self._passes.ask(document, RunTransformation.name)

    def generate(self, document: Controller) -> None:
        """Generates IP as a task. HLS can take hours, so unlike a pass it lets editing go on."""
        settings = self._settings_with_finn()
        if settings is not None and self._passes.heeds_caution(GenerateIp):
            start = partial(document.after_pending, partial(self._start, document, settings))
            self._targets.with_board(document, "Generate IP", start)

    def _start(self, document: Controller, settings: ToolSettings) -> None:
        workspace, snapshot = document.workspace, document.workspace.model
        request = replace(self._stitching.request_for(document), finn_root=find_finn_root(settings))
        edit = RunPass(GenerateIp.name, {"part": request.part.name, "clock_ns": request.clock_ns})

        def work(progress: Progress) -> tuple[Model, Generated]:
            hardware = hardware_of(workspace.analyser.analyse(snapshot, progress))
            return hardware.model, generate_ip(hardware, request, settings, progress)

        def done(result: tuple[Model, Generated]) -> None:
            before, generated = result

            def attach(model: Model, progress: Progress) -> Step:
                analysis = workspace.analyser.analyse(model, progress)
                hardware = hardware_of(analysis).model
                valid = still_valid(generated, before, hardware)
                notes = [f"Generated the IP of {plural(len(valid), 'layer')}."]
                if edited := len(generated) - len(valid):
                    notes.append(f"{plural(edited, 'layer')} changed meanwhile, and got none.")
                changed = with_hardware(analysis, with_ip(hardware, valid))
                return Step(changed, "Generate IP", tuple(notes), edit=edit)

            task.outcome = "Every layer has its IP already."
            if generated:
                task.outcome = f"Generated the IP of {plural(len(generated), 'layer')}."
            self.messages.say(task.outcome)
            if generated and document in self.documents.controllers:
                document.edit(TaskResult("Generate IP", attach))
                document.after_pending(lambda: document.own(task))

        def failed(fault: Exception) -> None:
            if isinstance(fault, PassError):
                self._passes.explain_refusal(document, edit, fault)
            else:
                self._task_list.show_failure(document, task, fault, "generate-ip.failed")

        title = f"Generate IP for {Path(workspace.name).stem}"
        task = self.tasks.request(Work(None, title, work, done, failed=failed, can_cancel=True))
        self._task_list.show(task, document, self.generate)
