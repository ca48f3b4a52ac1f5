"""The Hardware panel: the table of layers beside its charts, above the device's meters."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import TYPE_CHECKING

from PySide6.QtCore import QRectF, QSize, Qt, SignalInstance
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QMenu,
    QSplitter,
    QStackedWidget,
    QTabBar,
    QToolButton,
    QWidget,
)

from stitchboard.model.design_target import typed_fps
from stitchboard.model.ops.finn.resources import KINDS
from stitchboard.model.support.cached_property import cached
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing, printable
from stitchboard.passes.folding import columns
from stitchboard.passes.folding.estimates import (
    duration_text,
    frame_rate,
    rate_text,
    why_no_layers,
)
from stitchboard.passes.folding.problem import OBJECTIVES
from stitchboard.views.panels.hardware.session import FoldingSession
from stitchboard.views.panels.hardware.sheet import Reading, Sheet, change_text
from stitchboard.views.panels.hardware.table import LayerTable
from stitchboard.views.state import DocumentState, Work
from stitchboard.views.widgets.controls import (
    Elided,
    Field,
    IconButton,
    button,
    column,
    configured,
    container,
    dropdown,
    label,
    next_turn,
    row,
    show_line,
    tooltip,
)
from stitchboard.views.widgets.panel import Panel, hint
from stitchboard.views.widgets.plotting import plot_loader
from stitchboard.views.widgets.target import LAYER_TITLES, ClockBox, LayersBox, PartBox, Target
from stitchboard.views.widgets.theme import theme

if TYPE_CHECKING:
    from stitchboard.views.panels.hardware.charts import LayerCharts, TradeOff

_CHARTS = ("By layer", "Trade-off")
_COSTS = ("LUT", "Weighted")
_OVERLAP = "That adds up the layers' cycles. Layers overlap, so the true latency is usually lower."
_DETAILS = re.compile(r" of [\d,]+|, with .*")  # what a narrow meter leaves to its tooltip
_BAR, _LOW_PANEL, _LOWEST_CHART, _METER_COLUMN = 5, 220, 56, 210


class Meter(QWidget):
    """A bar for the share of one of the device's resources that is used."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.setAccessibleName(kind)
        self.reading = Reading()

    def sizeHint(self) -> QSize:
        width = self.fontMetrics().horizontalAdvance(f"{self.reading.text}   {self.reading.change}")
        return QSize(width + 8, self.fontMetrics().height() + _BAR + 4)

    def minimumSizeHint(self) -> QSize:
        return QSize(40, self.fontMetrics().height() + _BAR + 1)

    def show_reading(self, reading: Reading) -> None:
        self.reading = reading
        self.setAccessibleDescription(reading.text)
        self.setToolTip(tooltip(*reading.remarks))
        self.updateGeometry()
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, colours, metrics = QPainter(self), theme(), self.fontMetrics()
        text, change, _, used, mark, is_over = self.reading
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        line = QRectF(0, 0, self.width(), metrics.height())
        painter.setPen(colours["muted"])
        painter.drawText(line, Qt.AlignmentFlag.AlignRight, change)
        painter.setPen(colours["error" if is_over else "text"])
        room = self.width() - metrics.horizontalAdvance(f" {change}")
        text = text if metrics.horizontalAdvance(text) <= room else _DETAILS.sub("", text)
        painter.drawText(line, metrics.elidedText(text, Qt.TextElideMode.ElideRight, room))
        track = QRectF(0, line.bottom() + 1, self.width(), _BAR)
        painter.setPen(Qt.PenStyle.NoPen)
        for share, colour in ((1, "border"), (used, "error" if is_over else "accent")):
            painter.setBrush(colours[colour])
            painter.drawRoundedRect(track.adjusted(0, 0, (share - 1) * track.width(), 0), 2, 2)
        if mark is not None:
            place = min(mark, 1) * (track.width() - 2)
            painter.fillRect(QRectF(place, track.top() - 1, 2, _BAR + 3), colours["text"])


class HardwarePanel(Panel):
    title, tab_order = "Hardware", 1

    def __init__(self, target: Target) -> None:
        super().__init__()
        self._target = target
        self.session: FoldingSession | None = None
        self._sheet: Sheet | None = None
        self._asked: object = None  # what the last sheet was ordered for
        self.menu = QMenu(self)  # the feature fills it
        self.table = LayerTable()
        self.table.picked.connect(self._announce_rows)
        self.table.resorted.connect(self.refresh)
        self._charting = next_turn(self, self._show_charts)
        self.meters = [Meter(kind) for kind in KINDS]
        self._hint = hint()
        self.meters_title = label(style="muted")
        meters = row(self.meters_title, *self.meters, gap=16, margins=(8, 0, 8, 3))
        for meter in self.meters:
            meters.setStretchFactor(meter, 1)
        self._meter_box = container(meters)
        self.obstacles = Elided(style="warning")
        self.obstacles.setContentsMargins(8, 0, 8, 0)
        self._head = container(column(self._header(), self.obstacles, gap=3))
        charts = self._chart_side()
        self._beside = row(charts, gap=0, stretch=charts)
        self._side = column(self._beside, gap=3, stretch=self._beside)
        self._split = split = configured(QSplitter(), childrenCollapsible=False)
        split.addWidget(self.table)
        split.addWidget(container(self._side))
        split.setSizes([6500, 3500])
        self._stack = column(self._head, split, self._meter_box, gap=3, stretch=split)
        self._body = container(self._stack)
        self.setLayout(column(self._hint, self._body))
        self._body.hide()

    def resizeEvent(self, event: object) -> None:
        if self._is_low != (self._side.indexOf(self._head) >= 0):
            self._arrange()
        if self._sheet is not None:
            self._show_figures(self._sheet)
        self._charting.start()

    def _arrange(self) -> None:
        """In a low panel the header and the meters stand beside the table, and not around it."""
        is_low, meters = self._is_low, self._meter_box.layout()
        assert isinstance(meters, QBoxLayout)
        (self._side if is_low else self._stack).insertWidget(0, self._head)
        (self._beside if is_low else self._stack).addWidget(self._meter_box)
        directions = QBoxLayout.Direction
        meters.setDirection(directions.TopToBottom if is_low else directions.LeftToRight)
        meters.setSpacing(0 if is_low else 16)
        self._meter_box.setMaximumWidth(_METER_COLUMN if is_low else self.maximumWidth())
        # Too low a panel cuts the last meters off. Squeezing would lose their title.
        self._meter_box.setMinimumHeight(meters.minimumSize().height() if is_low else 0)
        self._split.setSizes([4600, 5400] if is_low else [6500, 3500])

    @property
    def _is_low(self) -> bool:
        return self.height() < _LOW_PANEL

    def _header(self) -> QWidget:
        self.speed, self.facts = label(style="strong"), Elided(style="muted")
        self.pin = button("Pin baseline", self._toggle_baseline, "small")
        self.pin.setToolTip("Keeps these figures as a baseline, to show what later edits gain")
        more = IconButton("dots-horizontal", "Configs, reports and more", lambda: None)
        more.setMenu(self.menu)
        more.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        clock = ClockBox(self._target)
        clock.setFixedWidth(66)
        self.layers = LayersBox(self._target)
        part = configured(PartBox(self._target), minimumWidth=104)
        target = (part, clock, self.layers)
        parts = (*target, self.speed, self.facts, self.pin, more)
        return container(row(*parts, margins=(8, 4, 4, 0), stretch=self.facts))

    def _chart_side(self) -> QWidget:
        self.tabs = configured(QTabBar(), expanding=False, usesScrollButtons=False)
        self.tabs.setStyleSheet("QTabBar { background: none; } QTabBar::tab { padding: 3px 6px; }")
        for title in _CHARTS:
            self.tabs.addTab(title)
        self.resource = dropdown("Resource", (item.title for item in columns.RESOURCES))
        self.cost = dropdown("Cost", _COSTS, toolTip="What to minimise")
        self.aim = configured(Field(placeholderText="Target fps"), accessibleName="Target")
        self.aim.setToolTip("The frames per second to reach")
        self._plots = QStackedWidget()
        self._plots.setMinimumHeight(_LOWEST_CHART)  # or its caption would lie over the bars
        self.tabs.currentChanged.connect(lambda: self._charting.start())
        self.resource.activated.connect(self._show_charts)
        self.cost.activated.connect(self._choose_cost)
        self.aim.editingFinished.connect(self._choose_aim)
        controls = row(self.tabs, None, self.aim, self.resource, self.cost)
        for widget, width in ((self.aim, 116), (self.resource, 76), (self.cost, 98)):
            widget.setMaximumWidth(width)
            controls.setStretchFactor(widget, 9)
        self.aim.setMinimumWidth(96)  # or a narrow panel cuts the figure, and misstates it
        self.cost.setMinimumWidth(self.cost.maximumWidth())
        side = container(column(controls, self._plots, gap=2))
        side.setContentsMargins(4, 0, 8, 0)
        return side

    @cached
    def charts(self) -> LayerCharts:
        from stitchboard.views.panels.hardware.charts import LayerCharts

        charts = LayerCharts()
        charts.picked.connect(self._pick)
        self._plots.addWidget(charts)
        return charts

    @cached
    def trade_off(self) -> TradeOff:
        from stitchboard.views.panels.hardware.charts import TradeOff

        plot = TradeOff()
        self._plots.addWidget(plot)
        return plot

    def bind(self, state: DocumentState | None) -> None:
        if state is not self.state:
            if self.state is not None:
                self.state.work_withdrawn.emit(self)
            self._sheet = self._asked = None
            self.table.show_sheet(None, None)
            if "trade_off" in self.__dict__:
                self.trade_off.withdraw()
        self.session = FoldingSession.of(state, self._target) if state else None
        super().bind(state)

    def connections(self, state: DocumentState) -> list[tuple[SignalInstance, object]]:
        return [
            (FoldingSession.of(state, self._target).changed, self.refresh),
            (state.selection_changed, self.follow_selection),
        ]

    def refresh(self) -> None:
        session = self.session
        if not self.is_in_front or session is None:
            return
        if not session.update():
            self._wait()
        elif session.estimate is None:
            self._sheet = self._asked = None
            session.state.work_withdrawn.emit(self)
            self._say(_why_empty(session.state))
        elif self._asked != (wanted := (session.estimate, session.baseline, self.table.listing)):
            self._asked, load_plots = wanted, plot_loader()

            def work(progress: Progress) -> Sheet:
                load_plots(progress)
                return Sheet(*wanted, progress)

            session.state.work_requested.emit(
                Work(self, "Estimates", work, self._take, lambda fault: self._say(str(fault)))
            )
            self._wait()
        elif self._sheet is not None:
            self._show(session, self._sheet)

    def _wait(self) -> None:
        """Says that it is estimating, unless the last figures can stay meanwhile."""
        if self._sheet is None:
            self._say("Estimating…")

    def _say(self, text: str) -> None:
        self._hint.setText(printable(text))
        self._body.hide()
        self._hint.show()
        self.table.show_sheet(None, None)

    def _take(self, sheet: Sheet) -> None:
        self._sheet = sheet
        if self.session is not None and self.is_in_front:
            self._show(self.session, sheet)

    def _show(self, session: FoldingSession, sheet: Sheet) -> None:
        self.table.show_sheet(session, sheet)
        self._show_figures(sheet)
        self._hint.hide()
        self._body.show()
        self.cost.setCurrentIndex(OBJECTIVES.index(session.objective))
        if not self.aim.isModified():
            cycles = session.goal.cycles
            rate = frame_rate(cycles, self._target.clock_ns) if cycles else session.goal.fps
            self.aim.setText(rate_text(rate).replace("frames/s", "fps") if rate else "")
            self.aim.setCursorPosition(0)
        self.follow_selection()

    def _show_figures(self, sheet: Sheet) -> None:
        estimate, clock = sheet.estimate, self._target.clock_ns
        speed, facts = _headline(sheet, clock)
        self.speed.setText(speed.replace("frames/s", "fps") if self._is_low else speed)
        warnings = [text for text in (estimate.split, *estimate.obstacles) if text]
        self.facts.setText("" if self._is_low else printable(facts))  # the tooltip has them too
        show_line(self.obstacles, " ".join(warnings), "warning")
        verb = "Unpin" if sheet.baseline else "Pin"
        self.pin.setText(verb if self._is_low else f"{verb} baseline")
        lines = [f"{key}: {text}" for key, text in estimate.network_facts(clock).items()]
        lines += [_OVERLAP] if estimate.is_timed_fully and not estimate.split_by else []
        for widget in (self.speed, self.facts):
            widget.setToolTip(tooltip(*lines, *sheet.remarks, f"For {estimate.source}."))
        self.obstacles.setToolTip(tooltip(*warnings))
        self.meters_title.setText(LAYER_TITLES[estimate.LAYERS])
        for meter, reading in zip(self.meters, sheet.readings, strict=True):
            meter.show_reading(reading)

    def follow_selection(self) -> None:
        if self.is_in_front and self.session and self._sheet and self.state:
            selection, partition = self.state.selection, self.session.partition
            if partition is None or partition not in selection:
                self.table.follow([item for item in selection if isinstance(item, int)])
            self._charting.start()

    def _show_charts(self) -> None:
        is_curve = self.tabs.currentIndex() == 1
        self.resource.setVisible(not is_curve and not self._is_low)
        self.cost.setVisible(is_curve)
        if self.session is None or self.session.estimate is None or self._sheet is None:
            return
        made = self._plots.count()
        self._plots.setCurrentWidget(self.trade_off if is_curve else self.charts)
        if self._plots.count() > made:  # making it was work enough for one turn
            self._charting.start()
        elif is_curve:
            self.trade_off.show_session(self.session)
        else:
            self.charts.resources.setVisible(not self._is_low)
            resource = columns.RESOURCES[self.resource.currentIndex()]
            self.charts.show_sheet(self.session, self._sheet, resource, set(self.table.chosen_ids))

    def show_trade_off(self) -> None:
        self.tabs.setCurrentIndex(1)

    def toggle_adapters(self) -> None:
        self.table.shows_adapters = not self.table.shows_adapters
        self.refresh()

    def _pick(self, node: int) -> None:
        self.table.follow([node])
        self._announce_rows()

    def _announce_rows(self) -> None:
        if self.session is not None:
            self.session.select(self.table.chosen_ids)
            self._charting.start()

    def _toggle_baseline(self) -> None:
        if self.session is not None:
            self.session.toggle_baseline()

    def _choose_cost(self, place: int) -> None:
        if self.session is not None:
            self.session.aim(objective=OBJECTIVES[place])

    def _choose_aim(self) -> None:
        """Takes the typed frame rate as the target. Other text is put back as it was."""
        if self.session is None or not self.aim.isModified():
            return
        self.aim.setModified(False)
        with suppress(ValueError):
            self.session.choose_fps(typed_fps(self.aim.text()))
        self.refresh()


def _why_empty(state: DocumentState) -> str:
    assert state.analysis is not None
    if state.read_only:
        return "Estimates are for FINN's hardware layers, which only an ONNX model can hold."
    if state.analysis.main.has_partitions or state.analysis.errors:
        return f"This model cannot be folded yet. {why_no_layers(state.analysis)}"
    return (
        "Each hardware layer's cycles and resources appear here. To get layers, lower a quantised "
        "model with the strip above the graph."
    )


def _headline(sheet: Sheet, clock: float) -> tuple[str, str]:
    """The speed, and the facts that follow it."""
    estimate, baseline, slowest = sheet.estimate, sheet.baseline, sheet.estimate.bottleneck
    rate, before = estimate.fps(clock), baseline.fps(clock) if baseline else None
    change = change_text(rate, before) if rate and before else ""
    speed = rate_text(rate) if rate else "No cycle estimate"
    unread = dict.fromkeys(name for row in estimate.uncertain for name in row.unread_attributes)
    facts = [f"unknown {listing(unread, 2)}"] if unread else []
    if estimate.split_by:
        speed = "No frame rate"
    elif rate and estimate.is_timed_fully:
        speed = f"≤ {speed}" if estimate.is_fps_upper_bound else speed
        facts.append(f"estimated latency {duration_text(estimate.critical_path * clock)}")
    elif rate:
        speed = f"≤ {speed}"
        facts.append("without the faulty layers")
    if rate and estimate.uncertain:
        speed += ", uncertain"
    if slowest:
        facts.append(f"slowest {slowest.label}")
    return f"{speed}  {change}".strip(), " · ".join(facts)
