"""The Simulation panel: the last simulation and synthesis of the document in front."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from PySide6.QtCore import QRect, QRectF, Qt, SignalInstance
from PySide6.QtGui import QFont, QFontMetrics, QPainter
from PySide6.QtWidgets import QGridLayout, QLabel, QTabBar, QWidget

from stitchboard.model.ir.records import Model
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import printable
from stitchboard.passes.folding.estimates import frame_rate, rate_figure
from stitchboard.passes.partitioning.hardware import hardware_partition
from stitchboard.passes.simulation import results
from stitchboard.passes.simulation.results import ResultRow, ResultTable, Simulation, figures
from stitchboard.passes.simulation.simulate import SimulationSettings
from stitchboard.passes.simulation.synthesis import Synthesis
from stitchboard.views.state import DocumentState
from stitchboard.views.widgets.controls import (
    button,
    clear,
    column,
    configured,
    container,
    icon,
    label,
    row,
    scrolling,
    show_line,
)
from stitchboard.views.widgets.panel import Panel, hint
from stitchboard.views.widgets.progress_strip import ProgressStrip
from stitchboard.views.widgets.table import Table
from stitchboard.views.widgets.target import Target
from stitchboard.views.widgets.theme import theme

EMPTY = ResultTable(("",), ())
_BAR_HEIGHT, _BAR_HEADING = 10, ""
_SHARES = {"Busy": "accent", "Starved": "card_border", "Blocked": "slowest"}
_HELP = {
    "Estimate": "FINN's estimate of the cycles for one frame.",
    "Busy": "The share of cycles in which the layer works.",
    "Starved": "The share of cycles in which it waits for input.",
    "Blocked": "The share of cycles in which it waits for the next layer to take its output.",
    "Peak fill": "The most beats that it held at once.",
    "Stuck at": "How full it was when the design stopped moving.",
}
LAYERS, FIFOS, CELLS = range(3)
_BUTTONS = (
    ("Simulate", "simulate", (LAYERS, FIFOS)),
    ("Options…", "simulate-with", (LAYERS, FIFOS)),
    ("Size FIFOs", "size-and-simulate", (LAYERS, FIFOS)),
    ("Waveforms…", "save-waveforms", (LAYERS, FIFOS)),
    ("Synthesise with Yosys", "synthesise", (CELLS,)),
    ("Export Verilog…", "export-verilog", (LAYERS, FIFOS, CELLS)),
)
_SUMMARY_WIDTH, _CELLS_SUMMARY_WIDTH, _BAR_WIDTH = 310, 280, 76
_ANY_WIDTH = 2**24 - 1  # to Qt, no limit
_LEAST_WIDTH = 480  # less than the buttons ask for, so that a small window keeps its other panels
_INTRODUCTION = (
    "Simulate builds the hardware layers from Stitchboard's own Verilog and runs them in "
    "Verilator.\nIt measures their cycles, and checks every value against software execution."
)
_WORKING = "The results will appear here. Editing can go on meanwhile."
_NO_CELLS = "Yosys counts the cells of the built-in layers. It takes minutes for a large design."


class SimulationSummary(QWidget):
    """The verdict, and the measured figures beside FINN's estimates."""

    def __init__(self) -> None:
        super().__init__()
        self._symbol, self.headline = QLabel(), label(style="heading")
        self.stale, self.explanation = label(wrap=True), label(wrap=True, selectable=True)
        self.footnote = label(wrap=True)
        self._figures = QGridLayout()
        self._figures.setSpacing(4)
        self._figures.setHorizontalSpacing(12)
        self._figures.setColumnStretch(0, 1)
        title = row(self._symbol, self.headline, None)
        parts = (title, self.stale, self.explanation, self._figures, self.footnote, None)
        self.setLayout(column(*parts, margins=(12, 8, 10, 6)))

    def show_text(self, symbol: str, colour: str, headline: str, text: str, stale: str) -> None:
        self._symbol.setPixmap(icon(symbol, colour).pixmap(20, 20))
        self.headline.setText(headline)
        show_line(self.stale, stale, "warning")
        self.explanation.setText("\n".join(map(printable, text.split("\n"))))
        self.explanation.setVisible(bool(text))
        self.footnote.hide()
        clear(self._figures)

    def show_synthesis(self, result: Synthesis, stale: str) -> None:
        look = ("chip", "muted", "Yosys cells")
        if result.exceeded:
            look = ("alert-circle", "error", "Does not fit")
        self.show_text(*look, result.verdict, stale)
        show_line(self.footnote, result.caption, "help")

    def show_simulation(self, result: Simulation, inputs: str, clock_ns: float, stale: str) -> None:
        look = ("check-circle", "success") if result.exact else ("alert-circle", "error")
        if result.exact and result.split_by:
            look = ("alert", "warning")
        is_sound = result.exact and not result.split_by  # then the figures matter most
        self.show_text(*look, result.headline, "" if is_sound else result.explanation, stale)
        lines = figures(result)
        if result.cycles_per_frame and result.estimated_cycles:
            cycles = (result.cycles_per_frame, result.estimated_cycles)
            measured, estimated = (rate_figure(frame_rate(count, clock_ns)) for count in cycles)
            lines.insert(0, (f"Frames/s at {1000 / clock_ns:.4g} MHz", measured, estimated))
        for place, line in enumerate([("", "Measured", "Estimate"), *lines] if lines else []):
            for across, text in enumerate(line):
                style = ("", "strong", "muted")[across] if place else "help"
                side = Qt.AlignmentFlag.AlignRight if across else Qt.AlignmentFlag.AlignLeft
                self._figures.addWidget(label(text, style), place, across, side)
        note = f"Built-in layers, fed {inputs}. The estimates are FINN's, for its own layers."
        show_line(self.footnote, f"{result.explanation} {note}" if is_sound else note, "help")


class FigureRows(Table[ResultRow]):
    """A name, figures and a bar on each row. Totals, which have no node, are bold."""

    TEXT_COLUMNS, HELP, SWATCHES = (_BAR_HEADING,), _HELP, _SHARES

    def show_lines(self, headings: Sequence[str], lines: Sequence[ResultRow]) -> None:
        super().show_lines((*headings, _BAR_HEADING), lines)

    def _bold_font(self) -> QFont:
        font = self.font()
        font.setBold(True)
        return font

    def text_width(self, column: int) -> int:
        font = self._bold_font()
        totals = (self.text(n, column) for n, line in enumerate(self.lines) if line.node is None)
        return max([super().text_width(column), *map(QFontMetrics(font).horizontalAdvance, totals)])

    def mark_of(self, line: ResultRow) -> tuple[str, str] | None:
        return ("alert-circle", "error") if line.is_faulty else None

    def paint_cell(self, painter: QPainter, area: QRect, row: int, column: int) -> None:
        line = self.lines[row]
        if column == len(line.cells):
            self._paint_bar(painter, area, line)
        elif line.node is None:
            painter.setFont(self._bold_font())
            super().paint_cell(painter, area, row, column)
            painter.setFont(self.font())
        else:
            super().paint_cell(painter, area, row, column)

    def _paint_bar(self, painter: QPainter, area: QRect, line: ResultRow) -> None:
        left, top = float(area.left()), area.center().y() + 1 - _BAR_HEIGHT / 2
        for share, colour in zip(line.shares, _SHARES.values(), strict=False):
            painter.fillRect(QRectF(left, top, share * area.width(), _BAR_HEIGHT), theme()[colour])
            left += share * area.width()


def _cell_table(synthesis: Synthesis) -> ResultTable:
    """The totals, and then the largest blocks first, since a low panel shows only a few."""
    headings, lines = results.cell_table(synthesis, marks_added=False)
    return ResultTable(headings, sorted(lines, key=lambda line: -max(line.shares, default=2)))


class Failure(NamedTuple):
    headline: str
    message: str


@dataclass
class SimulationState:
    """One document's simulation settings, last results and running tasks."""

    settings: SimulationSettings = field(default_factory=SimulationSettings)
    simulation: Simulation | None = None
    inputs: str = ""  # what that was fed
    synthesis: Synthesis | None = None
    fault: Failure | None = None  # why the last attempt gave no result
    running: list[Progress] = field(default_factory=list)


class SimulationPanel(Panel):
    title = "Simulation"

    def __init__(self, target: Target) -> None:
        super().__init__()
        self._target = target
        self._states = WeakKeyDictionary[DocumentState, SimulationState]()
        self.summary, self._empty = SimulationSummary(), hint()
        self.rows = FigureRows("Simulation results", 20)
        self.pages = configured(QTabBar(), drawBase=False, expanding=False, accessibleName="Page")
        for title in ("Layers", "FIFOs", "Yosys cells"):
            self.pages.addTab(title)

        self._actions = {
            button(text, partial(self.command_requested.emit, f"hardware.{name}"), "small"): pages
            for text, name, pages in _BUTTONS
        }
        self._working = ProgressStrip()
        self._buttons = container(row(*self._actions, self._working, None, margins=(10, 2, 0, 2)))
        self._side = scrolling(self.summary)
        self._top = row(self.pages, self._buttons, gap=0, stretch=self._buttons)
        self._body = row(self._side, self.rows, self._empty, gap=0)
        self._stack = column(self._top, self._body, gap=0, stretch=self._body)
        self._outer = row(self._stack, gap=0)
        self.setLayout(self._outer)
        self.setMinimumWidth(_LEAST_WIDTH)

        self.pages.currentChanged.connect(self.refresh)
        self.pages.tabBarClicked.connect(self._drop_fault)
        self.rows.picked.connect(self._go_to_chosen)
        target.changed.connect(self.refresh)

    def state_of(self, state: DocumentState) -> SimulationState:
        return self._states.setdefault(state, SimulationState())

    @property
    def all_states(self) -> list[SimulationState]:
        return list(self._states.values())

    @property
    def _shown(self) -> SimulationState:
        return SimulationState() if self.state is None else self.state_of(self.state)

    def connections(self, state: DocumentState) -> list[tuple[SignalInstance, object]]:
        return [*super().connections(state), (state.history_changed, self._drop_fault)]

    def _drop_fault(self) -> None:
        self._shown.fault = None
        self.refresh()

    def refresh(self) -> None:
        if not self.is_in_front:
            self._working.follow(())
            return
        found, page = self._shown, self.pages.currentIndex()
        table = EMPTY
        if found.fault is not None:
            self.summary.show_text("alert-circle", "error", *found.fault, "")
        elif page == CELLS and found.synthesis is not None:
            table, stale = _cell_table(found.synthesis), self._stale(found.synthesis.model)
            self.summary.show_synthesis(found.synthesis, stale)
        elif page != CELLS and (result := found.simulation) is not None:
            table = (results.layer_table if page == LAYERS else results.fifo_table)(result)
            clock_ns, stale = self._target.clock_ns, self._stale(result.model)
            self.summary.show_simulation(result, found.inputs, clock_ns, stale)
        has_cells = page == CELLS and table is not EMPTY
        self._arrange(has_cells and not found.running)
        self.rows.least_last_width = 0 if has_cells else _BAR_WIDTH
        self.rows.show_lines(*table)
        self.rows.setVisible(table is not EMPTY)
        width = _CELLS_SUMMARY_WIDTH if has_cells else _SUMMARY_WIDTH
        self._side.setMinimumWidth(width)
        self._side.setMaximumWidth(_ANY_WIDTH if table is EMPTY else width)
        self._side.setVisible(table is not EMPTY or found.fault is not None)
        lead = _NO_CELLS if page == CELLS else _INTRODUCTION
        self._empty.setText(_WORKING if found.running else lead)
        self._empty.setVisible(self._side.isHidden())
        for action, pages in self._actions.items():
            action.setVisible(page in pages and not found.running)
            action.setEnabled(bool(self.state and self.state.scene and not self.state.read_only))
        self._working.follow(found.running)
        self.follow_selection()

    def _arrange(self, is_tall: bool) -> None:
        """Gives a tall table the whole height, and puts the few buttons above its summary."""
        if is_tall == (self._body.indexOf(self.rows) < 0):
            return
        if is_tall:
            self._stack.insertWidget(1, self._buttons)
            self._outer.addWidget(self.rows, 1)
        else:
            self._top.addWidget(self._buttons, 1)
            self._body.insertWidget(1, self.rows)

    def _stale(self, model: Model) -> str:
        is_current = self.state is None or self.state.history.model is model
        return "" if is_current else "The model has changed since."

    def follow_selection(self) -> None:
        if self.state is None or not self.is_in_front:
            return
        selected, lines = set(self.state.selection), self.rows.lines
        # Several rows may stand for one node; a click on one of them must not select the rest.
        chosen = {lines[place].node for place in self.rows.chosen()}
        if chosen != selected:
            self.rows.follow(place for place, line in enumerate(lines) if line.node in selected)

    def _go_to_chosen(self) -> None:
        nodes = [self.rows.lines[place].node for place in self.rows.chosen()]
        self.reveal([node for node in nodes if node is not None])

    def reveal(self, nodes: list[int]) -> None:
        """Selects layers and brings them into view or, if they are in a partition, that."""
        state = self.state
        if state is None or state.analysis is None or not nodes:
            return
        here = [node for node in nodes if node in state.graph_analysis.nodes]
        if not here and (partition := hardware_partition(state.analysis)):
            state.revealed.emit(partition.node.id)
        elif here:
            state.select(here)
            state.revealed.emit(here[0])
