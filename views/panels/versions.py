"""The Versions panel: the version of each op in use, and who can build each hardware op."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtWidgets import QTabBar, QWidget

from stitchboard.model.ir.edits import RunPass, UpdateVersions
from stitchboard.model.ops.finn.dialects import Dialect
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import printable
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.analysis.versions.onnx_report import OnnxReport
from stitchboard.passes.analysis.versions.report import (
    VersionReport,
    VersionRow,
    VersionTable,
    floor_text,
    version_report,
    version_table,
)
from stitchboard.passes.analysis.versions.tflite_report import TfliteReport
from stitchboard.passes.dialects.conversion import ConvertDialect
from stitchboard.passes.flow.builders import (
    BUILDER_HEADINGS,
    Ability,
    BuilderReport,
    builder_report,
    builder_table,
)
from stitchboard.views.state import DocumentState, Work
from stitchboard.views.widgets.controls import Elided, button, column, configured, row, tooltip
from stitchboard.views.widgets.panel import Panel, hint
from stitchboard.views.widgets.table import Table

_NOTHING = VersionTable("", (), ())
_HELP = {
    "Opset": "The version of its domain that the model imports.",
    "Version": "The version of the op that this opset selects.",
    "Newest": "The newest version of the op that is known here.",
    "Lowest": "The lowest opset that can express these nodes.",
    "Runs": "Whether onnxruntime runs it, or Stitchboard's own kernel does.",
    "Stored": "The version that the file gives.",
    "Required": "The version that its types and options need.",
    "Oldest runtime": "The first TensorFlow Lite that runs the required version.",
    **{
        dialect.value: f"Whether {dialect.label} builds it as it is, after Convert, or not at all."
        for dialect in Dialect
    },
    "Built-in": "Whether Stitchboard's own layers can simulate it and export it as Verilog.",
}
_COLOURS = {
    Ability.YES.value: "success",
    Ability.CONVERT.value: "warning",
    Ability.NO.value: "error",
}
_HARDWARE_PAGE = 0

Reports = tuple[VersionReport | None, BuilderReport | None]


def _reports(analysis: Analysis, progress: Progress) -> Reports:
    return version_report(analysis, progress), builder_report(analysis, progress)


class _VersionRows(Table[VersionRow]):
    TEXT_COLUMNS, HELP = ("Domain", "Runs", "Notes", "Reason", *BUILDER_HEADINGS), _HELP

    def colour_of(self, row: int, column: int) -> str:
        is_verdict = self.headings[column] in BUILDER_HEADINGS
        return _COLOURS[self.text(row, column)] if is_verdict else "text"

    def mark_of(self, line: VersionRow) -> tuple[str, str] | None:
        return ("alert", "warning") if line.needs_attention else None


class VersionsPanel(Panel):
    title = "Versions"

    def __init__(self) -> None:
        super().__init__()
        self.report: VersionReport | None = None
        self.builders: BuilderReport | None = None
        self.pages = configured(QTabBar(), drawBase=False, expanding=False, accessibleName="Page")
        for title in ("Hardware", "ONNX"):
            self.pages.addTab(title)
        self.dialect_buttons = {
            dialect: button(f"Convert to {dialect}", partial(self._convert, dialect), "small")
            for dialect in Dialect
        }
        self._reported: DocumentState | None = None
        self.rows = _VersionRows("Op versions")
        self.summary = Elided(style="strong")
        self.floor = Elided(action=self._go_to_floor)
        self.read_only = Elided("A TFLite graph is read-only.", "muted")
        convert = partial(self.command_requested.emit, "passes.preview-convert-opset")
        self.convert_button = button("Convert to opset…", convert, "small")
        self.update_button = button("Update versions", self._update_versions, "small")
        self.update_button.setToolTip("Raises the versions that are too low, and lowers none.")
        self._empty = hint()
        self._line_of: dict[int, int] = {}  # by node id
        actions: tuple[QWidget, ...] = (self.read_only, self.convert_button, self.update_button)
        actions += (*self.dialect_buttons.values(), self.pages)
        strip = row(self.summary, self.floor, None, *actions, gap=14, margins=(10, 4, 8, 2))
        self.setLayout(column(strip, self.rows, self._empty, gap=0, stretch=self._empty))
        self.rows.picked.connect(self._go_to_chosen)
        self.pages.currentChanged.connect(lambda _: self.show_report(self.report, self.builders))
        self.show_report(None)

    def show_report(
        self, report: VersionReport | None, builders: BuilderReport | None = None
    ) -> None:
        self.report, self.builders = report, builders
        self.pages.setVisible(builders is not None)
        builders = builders if self.pages.currentIndex() == _HARDWARE_PAGE else None
        self._offer_conversions(builders)
        table = _NOTHING if report is None else version_table(report)
        if builders is not None:
            report, table = None, builder_table(builders)
        self._line_of = {node: at for at, line in enumerate(table.lines) for node in line.nodes}
        self.rows.show_lines(table.headings, table.lines)
        floor = floor_text(report) if isinstance(report, OnnxReport) else ""
        for label, text in ((self.summary, table.summary), (self.floor, floor)):
            label.setText(printable(text))
            label.setToolTip(tooltip(text))
            label.setVisible(bool(text))
        self.convert_button.setVisible(isinstance(report, OnnxReport))
        for widget in (self.read_only, self.update_button):
            widget.setVisible(isinstance(report, TfliteReport))
        self.update_button.setEnabled(isinstance(report, TfliteReport) and report.can_update)
        self.rows.setVisible(bool(table.lines))
        self._empty.setVisible(not table.lines)
        self._explain_emptiness()

    def _offer_conversions(self, builders: BuilderReport | None) -> None:
        for dialect, control in self.dialect_buttons.items():
            obstacle = builders.obstacles.get(dialect) if builders else None
            is_possible = builders is not None and dialect in builders.conversions
            control.setVisible(is_possible or obstacle is not None)
            control.setEnabled(is_possible and not (self.state and self.state.read_only))
            keeps = "Keeps the outputs, the folding and the FIFO depths."
            control.setToolTip(tooltip(f"{obstacle}." if obstacle else keeps))

    def _convert(self, dialect: Dialect) -> None:
        if self.state is not None:
            self.state.edit_requested.emit(RunPass(ConvertDialect.name, {"to": dialect.value}))

    def refresh(self) -> None:
        state = self.state
        analysis = state.analysis if state else None
        if state is not None and analysis is not None and self.is_in_front:
            work = partial(_reports, analysis)
            done = partial(self._take, state)
            state.work_requested.emit(
                Work(self, "Versions", work, done, lambda _: done((None, None)))
            )
        if state is not self._reported:
            self._take(state, (None, None))

    def _take(self, state: DocumentState | None, reports: Reports) -> None:
        if state is self.state:
            self._reported = state
            self.show_report(*reports)

    def _update_versions(self) -> None:
        if self.state is not None:
            self.state.edit_requested.emit(UpdateVersions())

    def _explain_emptiness(self) -> None:
        if self.report is not None:
            self._empty.setText("The model has no nodes, so it uses no ops.")
        elif self.state is not None:
            self._empty.setText("Checking versions…")
        else:
            self._empty.setText("Open an ONNX or TFLite model to see the version of each op.")
        self.follow_selection()

    def follow_selection(self) -> None:
        selected = self.state.selection if self.state and self.isVisible() else ()
        nodes = (item for item in selected if isinstance(item, int))
        self.rows.follow({self._line_of[node] for node in nodes if node in self._line_of})

    def _go_to_chosen(self) -> None:
        self._go([node for at in self.rows.chosen() for node in self.rows.lines[at].nodes])

    def _go_to_floor(self) -> None:
        if isinstance(self.report, OnnxReport):
            self._go(self.report.floor_nodes)

    def _go(self, nodes: Sequence[int]) -> None:
        """Selects the nodes that are in the shown graph or, if none is, goes to the first."""
        state = self.state
        if state is None or state.analysis is None:
            return
        here = [node for node in nodes if node in state.graph_analysis.nodes]
        if here:
            state.select(here)
            state.revealed.emit(here[0])
        elif nodes and (place := state.analysis.model.find(nodes[0])):
            state.go_to(place[0].graph.id, nodes[0])
        else:
            state.select(())
