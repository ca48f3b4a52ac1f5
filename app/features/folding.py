"""The Hardware panel, with folding, folding configs and the export of estimates."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from stitchboard.app.features.target import TargetFeature
from stitchboard.app.operations.finn_export import export_finn
from stitchboard.app.shell.commands import Command, Group, is_editable
from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.feature import Feature, FeatureContext
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.ops.finn.dialects import Dialect
from stitchboard.model.ops.finn.resources import KINDS
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.flow.finn_export import FinnExport
from stitchboard.passes.flow.stages import layers_to_fold_for
from stitchboard.passes.folding import reports
from stitchboard.passes.folding.config import (
    ApplyConfig,
    ConfigMatching,
    match,
    read_config,
    write_config,
)
from stitchboard.passes.folding.estimates import Estimate
from stitchboard.passes.partitioning.hardware import hardware_of
from stitchboard.views.canvas.export import write_report
from stitchboard.views.diagram.overlay import Figures, Measure
from stitchboard.views.dialogs.finn_export import FinnExportDialog
from stitchboard.views.dialogs.unmatched_entries import UnmatchedDialog
from stitchboard.views.panels.hardware.fold_dialog import FoldDialog
from stitchboard.views.panels.hardware.panel import HardwarePanel
from stitchboard.views.panels.hardware.session import FoldingSession
from stitchboard.views.state import Work
from stitchboard.views.widgets.target import Target

_CONFIGS = "Folding configs (*.json);;All files (*)"
_BUILD = "Export a FINN build"
_MEASURES = dict(zip((Measure.LUT, Measure.BRAM, Measure.URAM, Measure.DSP), KINDS, strict=True))
_PANEL_MENU = (
    ("import_config", "export_config"),
    ("export_table", "export_report", "export_finn_reports", "export_finn"),
    ("list_adapters",),
)

Writer = Callable[[Estimate, Progress], object]


def _figures(session: FoldingSession, kind: str, _: Analysis) -> Figures | None:
    if not session.update():  # the last figures stand meanwhile
        session.with_estimate(lambda _: session.state.colour_by(session.state.measure))
    estimate, partition = session.estimate, session.partition
    if estimate is None:
        return None
    if partition is not None:
        return Figures({partition: estimate.total[kind]})
    known = {row.node.id: row.amount(kind) or 0 for row in estimate.rows if row.has_formula}
    return Figures(known, {row.node.id: row.text(kind) for row in estimate.rows})


def _has_layers(document: Controller) -> bool:
    """Whether it has hardware layers. It is quick, since menus ask at each change."""
    analysis = document.state.analysis
    if analysis is None or not is_editable(document):
        return False
    return (hardware_of(analysis) if analysis.main.has_partitions else analysis).main.has_layers


class FoldingFeature(Feature):
    def __init__(self, context: FeatureContext, targets: TargetFeature) -> None:
        self._targets = targets
        self.panel = HardwarePanel(context.target)
        super().__init__(context, self.panel)
        self.target.changed.connect(self._follow_target)

    def command_groups(self) -> Iterable[Group]:
        on_layers = partial(Command, when=_has_layers)
        yield [
            on_layers(
                "hardware.fold", "Fold…", self.fold, ("F4",), icon="tune-variant", toolbar="Fold"
            ),
            on_layers("hardware.trade_off", "Plot throughput against cost", self._show_trade_off),
            Command(
                "hardware.list_adapters",
                "List FIFOs and converters",
                self.panel.toggle_adapters,
                checked=lambda: self.panel.table.shows_adapters,
            ),
        ]
        on_files = partial(on_layers, submenu="Import and export")
        yield [
            on_files("hardware.import_config", "Import a folding config…", self._choose_config),
            on_files("hardware.export_config", "Export the folding config…", self._export_config),
            on_files("hardware.export_table", "Export the layers as CSV…", self._export_table),
            on_files("hardware.export_report", "Export an HTML report…", self._export_report),
            on_files(
                "hardware.export_finn_reports", "Export FINN's reports…", self._export_finn_reports
            ),
            on_files("hardware.export_finn", f"{_BUILD}…", self._ask_finn, alias="export-finn"),
        ]

    def start(self) -> None:
        for group in _PANEL_MENU:
            self.panel.menu.addSeparator()
            self.panel.menu.addActions([self.commands.actions[f"hardware.{n}"] for n in group])

    def session(self, document: Controller) -> FoldingSession:
        return FoldingSession.of(document.state, self.target)

    def watch(self, document: Controller) -> None:
        self.session(document).point_chosen.connect(partial(self._fold_for_point, document))
        self._supply_figures(document)

    def _supply_figures(self, document: Controller) -> None:
        for measure, kind in _MEASURES.items():
            document.state.supply_figures(measure, partial(_figures, self.session(document), kind))

    def _follow_target(self) -> None:
        for document in self.documents.controllers:
            self._supply_figures(document)

    def fold(self, document: Controller) -> None:
        def find_layers(estimate: Estimate) -> None:
            if stored := self._targets.stored(document).layers:
                ask(stored)
            else:
                design = estimate.design
                document.request(Work(self, "Folding", lambda _: layers_to_fold_for(design), ask))

        def ask(layers: str) -> None:
            if document is not self.documents.front:
                return
            self._targets.begin_preview(layers)
            dialog = FoldDialog(self.parent, session, self._targets.has_board(document))
            dialog.finished.connect(partial(self._targets.end_preview, document))
            dialog.open()

        self.docks.bring_forward(self.panel.title)
        session = self.session(document)
        session.with_estimate(find_layers)

    def _fold_for_point(self, document: Controller, cycles: int) -> None:
        def fold(_: Estimate) -> None:
            session.fold(target_cycles=cycles)
            self._targets.keep_folded_for(document)

        session = self.session(document)
        self._targets.with_board(document, "Fold", partial(session.with_estimate, fold))

    def _show_trade_off(self, _: Controller) -> None:
        self.panel.show_trade_off()
        self.docks.bring_forward(self.panel.title)

    def _choose_config(self, document: Controller) -> None:
        if path := self.documents.choose_source("Import a folding config", _CONFIGS):
            self.import_config(document, path)

    def import_config(self, document: Controller, path: Path) -> None:
        def apply(remap: bool) -> None:
            document.edit(RunPass(ApplyConfig.name, {"path": str(path), "remap": remap}))

        def ask(matching: ConfigMatching) -> None:
            if matching.unmatched:
                UnmatchedDialog(self.parent, path.name, matching, apply).open()
            else:
                apply(False)

        def read(estimate: Estimate) -> None:
            def compute(_: Progress) -> ConfigMatching:
                return match(read_config(path), estimate.design)

            failed = self.messages.reporter("The config was not applied")
            document.request(Work(path, path.name, compute, ask, failed=failed))

        self.session(document).with_estimate(read)

    def _export(self, document: Controller, path: Path, write: Writer) -> None:
        def done(_: object) -> None:
            self.messages.say(f"Exported {path.name}.")

        def start(estimate: Estimate) -> None:
            title, compute = f"Writing {path.name}", partial(write, estimate)
            failed = self.messages.reporter(f"{path.name} was not exported")
            document.request(Work(path, title, compute, done, failed=failed))

        self.session(document).with_estimate(start)

    def _export_file(
        self,
        document: Controller,
        ending: str,
        filters: str,
        write: Callable[[Path, Estimate, Progress], object],
    ) -> None:
        name = f"{Path(document.workspace.name).stem}_{ending}"
        if path := self.documents.choose_target(f"Export {name}", name, filters):
            self._export(document, path, partial(write, path))

    def _export_config(self, document: Controller) -> None:
        self._export_file(
            document, "folding.json", _CONFIGS, lambda path, e, _: write_config(e.design, path)
        )

    def _export_table(self, document: Controller) -> None:
        filters = "Comma-separated values (*.csv)"
        self._export_file(
            document, "layers.csv", filters, lambda path, e, _: reports.write_csv(e, path)
        )

    def _export_report(self, document: Controller) -> None:
        clock, name = self.target.clock_ns, document.workspace.name

        def write(path: Path, estimate: Estimate, progress: Progress) -> None:
            write_report(estimate, clock, name, path, progress)

        self._export_file(document, "report.html", "Web page (*.html)", write)

    def _ask_finn(self, document: Controller) -> None:
        place = self.documents.folder()
        folder = place / f"{Path(document.workspace.name).stem}_finn"
        dialog = FinnExportDialog(self.parent, document.state, self.target, folder)
        if not self._targets.has_board(document):
            dialog.part.ask()

        def accepted() -> None:
            chosen = place / (dialog.folder.path or folder)
            export = partial(self._export_finn, document, chosen, dialog.dialect, dialog.target)
            document.after_pending(export)

        dialog.accepted.connect(accepted)
        dialog.open()

    def _export_finn(
        self, document: Controller, folder: Path, dialect: Dialect, target: Target
    ) -> None:
        workspace, part, clock = document.workspace, target.part, target.clock_ns
        model, analyser = workspace.model, workspace.analyser

        def done(export: FinnExport) -> None:
            said = f"Exported the build for {dialect.label} to {folder}."
            self.messages.say(" ".join((said, *export.notes, export.command_for(folder))))

        compute = partial(export_finn, model, analyser, folder, dialect, part, clock)
        failed = partial(self.messages.report_unfinished, _BUILD)
        document.request(Work(folder, _BUILD, compute, done, failed=failed, can_cancel=True))

    def _export_finn_reports(self, document: Controller) -> None:
        clock = self.target.clock_ns
        if folder := self.documents.choose_folder("A folder for the reports"):
            self._export(
                document, folder, lambda e, _: reports.write_finn_reports(e, clock, folder)
            )
