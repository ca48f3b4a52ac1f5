"""The Simulation panel, with FIFO sizing, synthesis and the export of Verilog."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from stitchboard.app.features.questions import ask_about_inputs
from stitchboard.app.features.target import TargetFeature
from stitchboard.app.operations.simulation import export_verilog
from stitchboard.app.shell.commands import Command, Group, is_editable
from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.feature import Feature, FeatureContext
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.ir.history import Step
from stitchboard.model.ir.records import Model
from stitchboard.model.support.errors import Error
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.partitioning.hardware import hardware_of
from stitchboard.passes.rtl.names import top_name_for
from stitchboard.passes.rtl.preflight import NotBuildable, require_buildable
from stitchboard.passes.samples.reading import Question
from stitchboard.passes.samples.request import gather
from stitchboard.passes.simulation.harness import Ending
from stitchboard.passes.simulation.results import Simulation
from stitchboard.passes.simulation.simulate import simulate
from stitchboard.passes.simulation.size_fifos import SizeFifos
from stitchboard.passes.simulation.synthesis import Synthesis, synthesise
from stitchboard.views.diagram.overlay import Figures, Measure
from stitchboard.views.dialogs.messages import confirm
from stitchboard.views.dialogs.run import SimulateDialog
from stitchboard.views.panels.simulation import CELLS, FIFOS, LAYERS, Failure, SimulationPanel
from stitchboard.views.state import Work

T = TypeVar("T")
_SHARES = {Measure.BUSY: "busy", Measure.STARVED: "starved", Measure.BLOCKED: "blocked"}


class SimulationFeature(Feature):
    def __init__(self, context: FeatureContext, targets: TargetFeature) -> None:
        self._targets = targets
        self.panel = SimulationPanel(context.target)
        super().__init__(context, self.panel)

    def command_groups(self) -> Iterable[Group]:
        command = partial(Command, when=is_editable)
        yield [
            command(
                "hardware.simulate",
                "Simulate",
                self.simulate,
                ("F6",),
                icon="square-wave",
                alias="simulate",
                also_known_as=("rtlsim", "Verilator"),
            ),
            command("hardware.simulate-with", "Simulate with options…", self._ask, ("Shift+F6",)),
            command(
                "hardware.size-and-simulate", "Size FIFOs, then simulate", self._size_and_simulate
            ),
            command("hardware.save-waveforms", "Save waveforms…", self._save_waveforms),
            command(
                "hardware.synthesise", "Synthesise with Yosys", self._synthesise, alias="synthesize"
            ),
            command(
                "hardware.export-verilog", "Export Verilog…", self._export, alias="export-verilog"
            ),
        ]

    def watch(self, document: Controller) -> None:
        for measure, share in _SHARES.items():
            document.state.supply_figures(measure, partial(self._shares, share))

    def _shares(self, share: str, analysis: Analysis) -> Figures | None:
        """Each layer's share of time, from any tab: a parent's simulation colours its child."""
        for found in self.panel.all_states:
            if (result := found.simulation) and result.hardware is analysis.model:
                return Figures({layer.node: getattr(layer, share) for layer in result.layers})
        return None

    def _start(
        self,
        document: Controller,
        title: str,
        work: Callable[[Analysis, Progress], T],
        done: Callable[[T], None],
        again: Callable[[], None] | None = None,  # once a question about the inputs is answered
    ) -> None:
        """Starts work after the queued edits. The panel shows its progress and errors."""
        panel, found = self.panel, self.panel.state_of(document.state)

        def refused(fault: Error) -> None:
            if isinstance(fault, Question) and again is not None:
                ask_about_inputs(self.parent, document, fault, again)
                return
            found.fault = Failure(f"{title} did not finish", str(fault))
            self._show(document)
            if isinstance(fault, NotBuildable) and document is self.documents.front:
                panel.reveal([item.node for item in fault.problems if item.node is not None])

        def follow_tasks() -> None:
            alive = [task.progress for task in self.tasks.running]
            found.running = [progress for progress in found.running if progress in alive]
            if not found.running:
                self.tasks.changed.disconnect(follow_tasks)
                panel.refresh()

        def start() -> None:
            analyse, failed = document.snapshot(), partial(self.messages.report_unfinished, title)

            def compute(progress: Progress) -> T:
                return work(analyse(progress), progress)

            task = document.request(
                Work((self, title), title, compute, done, refused, failed, can_cancel=True)
            )
            task.again = partial(self._start, document, title, work, done, again)
            found.fault = None
            found.running.append(task.progress)
            self.tasks.changed.connect(follow_tasks)
            self._show(document)

        document.after_pending(start)

    def _show(self, document: Controller, page: int | None = None) -> None:
        if document is self.documents.front:
            self.docks.bring_forward(self.panel.title)
            if page is not None:
                self.panel.pages.setCurrentIndex(page)
            self.panel.refresh()

    def keep(self, document: Controller, result: Simulation, inputs: str) -> None:
        """Makes `result` the simulation that the panel lists and that colours the layers."""
        found = self.panel.state_of(document.state)
        found.simulation, found.inputs, found.fault = result, inputs, None
        self.panel.refresh()
        for other in self.documents.controllers:
            self.watch(other)

    def simulate(self, document: Controller, waveform: Path | None = None) -> None:
        found, request = self.panel.state_of(document.state), document.run_request
        settings = replace(found.settings, seed=request.seed, waveform=waveform)

        def work(analysis: Analysis, progress: Progress) -> Simulation:
            inputs = gather(analysis, request, progress).values if request.sources else None
            return simulate(analysis, inputs, settings, progress)

        def done(result: Simulation) -> None:
            stalls = f", with {settings.stall_percent}% stalls" if settings.stall_percent else ""
            self.keep(document, result, request.text + stalls)
            if not settings.stall_percent:
                document.view.flow.note_simulated(result.model, result.cycles_per_frame)
            page = None if self.panel.pages.currentIndex() == FIFOS else LAYERS
            if result.ending is Ending.DEADLOCK:
                page = FIFOS
            self._show(document, LAYERS if result.mismatch else page)
            if result.mismatch and document is self.documents.front:
                self.panel.reveal([result.mismatch.node])
            if waveform is not None:
                self.messages.say(f"Saved the waveforms to {waveform.name}.")

        self._start(document, "Simulate", work, done, partial(self.simulate, document, waveform))

    def _ask(self, document: Controller) -> None:
        found, analysis = self.panel.state_of(document.state), document.state.analysis
        assert analysis is not None
        folder = self.documents.folder
        dialog = SimulateDialog(self.parent, analysis, document.run_request, found.settings, folder)

        def accepted() -> None:
            document.run_request, found.settings = dialog.request, dialog.settings
            self.simulate(document)

        dialog.accepted.connect(accepted)
        dialog.open()

    def _size_and_simulate(self, document: Controller) -> None:
        edit, verifies = RunPass(SizeFifos.name), document.verifies()

        def work(analysis: Analysis, progress: Progress) -> tuple[Model, Step]:
            require_buildable(hardware_of(analysis))
            model = analysis.model
            return model, document.workspace.attempt(edit, model, progress, verifies)

        def done(sized: tuple[Model, Step]) -> None:
            document.edit(edit, sized)
            self.simulate(document)

        self._start(document, SizeFifos.title, work, done)

    def _save_waveforms(self, document: Controller) -> None:
        name = f"{Path(document.workspace.name).stem}.vcd"
        path = self.documents.choose_target("Save waveforms", name, "Waveforms (*.vcd)")
        if path is not None:
            self.simulate(document, path)

    def _synthesise(self, document: Controller) -> None:
        def done(result: Synthesis) -> None:
            self.panel.state_of(document.state).synthesis = result
            self._show(document, CELLS)

        def start() -> None:
            part = self.target.part
            self._start(document, "Synthesise", lambda a, p: synthesise(a, part, p), done)

        self._targets.with_board(document, "Synthesise", start)

    def _export(self, document: Controller) -> None:
        top = top_name_for(Path(document.workspace.name).stem)
        title = f"Where to put the folder {top}_verilog"
        if (place := self.documents.choose_folder(title)) is None:
            return
        folder = place / f"{top}_verilog"
        question = f"{folder} exists. Replace the design's files in it?"
        if folder.exists() and not confirm(self.parent, title, question, "Replace"):
            return

        def work(analysis: Analysis, progress: Progress) -> str:
            design = export_verilog(analysis, folder, top, progress)
            said = f"Exported the Verilog to {folder}. The top module is {top}."
            return f"{said} {design.split_warning}".strip()

        self._start(document, "Export Verilog", work, self.messages.say)
