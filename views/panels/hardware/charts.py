"""The charts by layer, and the trade-off curve. Importing this loads pyqtgraph, which is slow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyqtgraph
from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtWidgets import QWidget

from stitchboard.model.design_target import BUILTIN_LAYERS
from stitchboard.model.ops.finn.common import IN_DEPTHS, OUT_DEPTHS
from stitchboard.model.ops.finn.layer import Layer
from stitchboard.model.ops.finn.resources import KINDS
from stitchboard.model.ops.finn.stream_adapters import Fifo
from stitchboard.model.support.errors import Error
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import printable
from stitchboard.passes.builtin.registry import rtl_of
from stitchboard.passes.folding import columns, search
from stitchboard.passes.folding.auto_fold import AutoFold, excess_text, use_text
from stitchboard.passes.folding.estimates import Estimate, Row, frame_rate, rounded_down
from stitchboard.passes.folding.problem import LUT, Solution
from stitchboard.passes.hardware.streams import Stage
from stitchboard.views.diagram.overlay import short_number
from stitchboard.views.panels.hardware.session import FoldingSession
from stitchboard.views.panels.hardware.sheet import Sheet
from stitchboard.views.state import Work
from stitchboard.views.widgets.controls import Elided, column, label, tooltip
from stitchboard.views.widgets.target import LAYER_TITLES
from stitchboard.views.widgets.theme import theme

_AXIS_WIDTH, _BAR_WIDTH = 62, 0.78
_TICK_WIDTH, _TICK_HEIGHT = 60, 22
_LOW_CHART = 100  # a lower one has room for only the first line of its caption
_REACH = 14  # pixels from the pointer


def still_plot() -> Any:
    """A plot that the mouse cannot pan or zoom, since it always shows everything."""
    axes = {side: pyqtgraph.AxisItem(side, maxTickLength=3) for side in ("left", "bottom")}
    plot = pyqtgraph.PlotWidget(enableMenu=False, axisItems=axes)
    plot.setMouseEnabled(x=False, y=False)
    plot.hideButtons()
    plot.setMinimumHeight(40)
    plot.getAxis("left").setWidth(_AXIS_WIDTH)
    return plot


def restyle(plot: Any, **titles: str) -> None:
    plot.clear()
    plot.setBackground(theme()["panel"])
    for side, title in titles.items():
        axis = plot.getAxis(side)
        axis.setPen(theme()["card_border"])
        axis.setTextPen(theme()["muted"])
        axis.enableAutoSIPrefix(False)
        axis.setLabel(title, color=theme()["muted"].name())
        axis.resizeEvent()  # which centres the label


class LayerCharts(QWidget):
    picked = Signal(int)  # a node id

    def __init__(self) -> None:
        super().__init__()
        self.cycles, self.resources = still_plot(), still_plot()
        self.caption = Elided(style="muted")
        self.setLayout(column(self.cycles, self.resources, self.caption, gap=0))
        self.target_line: Any = None
        self._session: FoldingSession | None = None
        self._sheet: Sheet | None = None
        self._rows: list[Row] = []
        self._resource = columns.RESOURCES[0]
        self._remarks: list[str] = []
        for plot in (self.cycles, self.resources):
            plot.hideAxis("bottom")
            plot.scene().sigMouseMoved.connect(lambda at, plot=plot: self._point_at(plot, at))
            plot.scene().sigMouseClicked.connect(lambda event, plot=plot: self._click(plot, event))

    def show_sheet(
        self, session: FoldingSession, sheet: Sheet, resource: columns.Column, chosen: set[int]
    ) -> None:
        self._session, self._sheet, self._resource = session, sheet, resource
        self._rows, target = sheet.estimate.layer_rows, session.target_cycles
        self._draw(self.cycles, columns.CYCLES, chosen, target or 0)
        self._draw(self.resources, resource, chosen, 0)
        self.target_line = None
        remarks = ["Orange: the slowest."]
        if target:
            pen = pyqtgraph.mkPen(theme()["text"], style=Qt.PenStyle.DashLine)
            self.target_line = pyqtgraph.InfiniteLine(
                target, 0, pen, movable=True, bounds=(1, None)
            )
            self.target_line.setCursor(Qt.CursorShape.SizeVerCursor)
            self.target_line.sigPositionChangeFinished.connect(
                self._move_target, Qt.ConnectionType.QueuedConnection
            )
            self.cycles.addItem(self.target_line)
            slow = sum((row.cycles or 0) > target for row in self._rows)
            missed = f"Target {target:,}: {slow:,} too slow."
            remarks = [missed if slow else "Estimate meets target."]
        if sheet.baseline:
            remarks.append("Outlines: baseline.")
        self._remarks = [f"{LAYER_TITLES[sheet.estimate.LAYERS]}.", *remarks]
        self.caption.setToolTip(tooltip(*self._remarks))
        self.caption.setText(self._idle_text)

    @property
    def _idle_text(self) -> str:
        """As many whole remarks as fit."""
        shown, metrics = list(self._remarks), self.caption.fontMetrics()
        while len(shown) > 1 and metrics.horizontalAdvance(" ".join(shown)) > self.width():
            shown.pop()
        return " ".join(shown)

    def resizeEvent(self, event: object) -> None:
        self.caption.setText(self._idle_text)

    def _draw(self, plot: Any, source: columns.Column, chosen: set[int], target: int) -> None:
        assert self._sheet is not None
        estimate, rows, colours = self._sheet.estimate, self._rows, theme()
        restyle(plot, left=source.title)
        heights, before = self._sheet.bars[source]
        tallest, places = max(heights.max(initial=1), target), np.arange(len(rows))
        # A far worse baseline runs off the top, rather than flatten the bars.
        top = 1.08 * min(before.max(initial=tallest), 2 * tallest)
        limit = (
            (target + 1 if target else estimate.max_cycles or 1) if plot is self.cycles else np.inf
        )

        def bars(at: Any, height: Any, width: float = _BAR_WIDTH, **look: Any) -> None:
            if len(at):
                look = {"pen": pyqtgraph.mkPen(None), **look}
                plot.addItem(pyqtgraph.BarGraphItem(x=at, height=height, width=width, **look))

        picked = [place for place, row in enumerate(rows) if row.node.id in chosen]
        bars(picked, top, 1, brush=colours["selected"])
        for is_in, colour in ((heights < limit, "accent"), (heights >= limit, "slowest")):
            bars(places[is_in], heights[is_in], brush=colours[colour])
        outline = pyqtgraph.mkPen(colours["muted"])
        bars(places[before > 0], before[before > 0], pen=outline, brush=pyqtgraph.mkBrush(None))
        plot.setRange(xRange=(-0.6, len(rows) - 0.4), yRange=(-top * 0.07, top), padding=0)
        step = 10 ** np.floor(np.log10(top * 0.93))
        highest = max(1, top * 0.93 // step * step)
        plot.getAxis("left").setTicks([[(0, "0"), (highest, short_number(highest))]])

    def _row_at(self, plot: Any, position: QPointF) -> Row | None:
        place = round(plot.getViewBox().mapSceneToView(position).x())
        return self._rows[place] if 0 <= place < len(self._rows) else None

    def _point_at(self, plot: Any, position: QPointF) -> None:
        row, estimate = self._row_at(plot, position), self._sheet and self._sheet.estimate
        text = self._idle_text
        if row and estimate:
            source = columns.CYCLES if plot is self.cycles else self._resource
            text = f"{row.label}   {source.title}: {source.text(estimate, row)}"
        self.caption.setText(printable(text))

    def leaveEvent(self, event: object) -> None:
        self.caption.setText(self._idle_text)

    def _click(self, plot: Any, event: Any) -> None:
        if row := self._row_at(plot, event.scenePos()):
            self.picked.emit(row.node.id)

    def _move_target(self) -> None:
        if self._session is not None and self.target_line is not None:
            cycles = max(1, round(self.target_line.value()))
            rate = frame_rate(cycles, self._session.target.clock_ns)
            self._session.aim(fps=rounded_down(rate), cycles=None)


def _question(estimate: Estimate, locked: frozenset[int], options: dict[str, Any]) -> object:
    """The curve's cache key: all that it depends on, which an unlocked layer's folding is not."""
    design = estimate.design

    def unfolded(stage: Stage) -> Layer:
        settings: dict[str, object] = {f.attribute: 1 for f in stage.layer.foldings}
        if estimate.LAYERS == BUILTIN_LAYERS:
            offered = rtl_of(stage.layer).alternatives.items()
            settings |= {name: values[0] for name, values in offered if values}
        return stage.trial({"parallel_window": 0, **settings})

    layers = [
        stage.layer if stage.node.id in locked or not stage.layer.foldings else unfolded(stage)
        for stage in design.layers
    ]
    wires = [[stage.node.id for stage in link.stages] for link in design.links]
    # The built-in layers' costs also follow from their weights and from the FIFOs' depths.
    built: list[object] = []
    if estimate.LAYERS == BUILTIN_LAYERS:
        built += [[facts.data for facts in stage.result.inputs] for stage in design.layers]
        depths = ("depth", IN_DEPTHS, OUT_DEPTHS)
        built += [[stage.value(name) for name in depths] for stage in design.stages.values()]
    return design.part, {**options, "clock_ns": 0}, layers, wires, built


def _searched_use(estimate: Estimate) -> list[int]:
    """What the curve counts of a design. For FINN's layers, that leaves the FIFOs out."""
    is_whole = estimate.LAYERS == BUILTIN_LAYERS
    fifos = [row for row in estimate.rows if isinstance(row.layer, Fifo) and not is_whole]
    return [estimate.built_total[k] - sum(row.amount(k) or 0 for row in fifos) for k in KINDS]


class TradeOff(QWidget):
    """Throughput against cost: each point is the cheapest folding for its speed."""

    def __init__(self) -> None:
        super().__init__()
        self.plot = still_plot()
        self.plot.getAxis("bottom").setStyle(hideOverlappingLabels=False)  # or the first is lost
        self.caption = label(style="muted", wrap=True)
        self.caption.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.setLayout(column(self.plot, self.caption, gap=0))
        self.points: list[Solution] = []
        self._session: FoldingSession | None = None
        self._answered: object = None  # the question that `points` answer
        self._asked: object = None
        self._is_current = False
        self._idle_text = ""
        self._ring: Any = pyqtgraph.ScatterPlotItem(size=15, brush=None)
        self.plot.scene().sigMouseMoved.connect(self._point_at)
        self.plot.scene().sigMouseClicked.connect(self._apply)

    def resizeEvent(self, event: object) -> None:
        lines = 2 if self.height() >= _LOW_CHART else 1
        self.caption.setFixedHeight(lines * self.fontMetrics().lineSpacing())

    def show_session(self, session: FoldingSession) -> None:
        estimate = session.estimate
        assert estimate is not None
        locked, options, answered = session.locked, session.fold_options(), self._answered
        self._session = session

        def work(progress: Progress) -> tuple[object, list[Solution] | None]:
            if (question := _question(estimate, locked, options)) == answered:
                return question, None
            problem = AutoFold(**options).problem(estimate.design.analysis, progress)
            return question, search.trade_off(*problem)

        def done(found: tuple[object, list[Solution] | None]) -> None:
            self._answered, points = found
            self._is_current = True
            self._show(self.points if points is None else points)

        if (estimate, locked, options) != self._asked:
            self._asked, self._is_current = (estimate, locked, options), False
            self._idle_text = "Searching…"
            session.state.work_requested.emit(Work(self, "Trade-off", work, done, self._refuse))
        self._draw()

    def withdraw(self) -> None:
        if self._session is not None:
            self._session.state.work_withdrawn.emit(self)
        self._session, self._asked, self._answered, self.points = None, None, None, []

    def _refuse(self, fault: Error) -> None:
        self._answered = None
        self._show([], f"No curve: {fault}")

    def _show(self, points: list[Solution], text: str = "") -> None:
        self.points = [point for point in points if point.cycles]
        self._idle_text = text or "Click a point to fold for it.\nDiamond: this model."
        if not text and self._session and (estimate := self._session.estimate):
            self._idle_text = f"{LAYER_TITLES[estimate.LAYERS]}. {self._idle_text}"
            self._idle_text += " Across: cycles." if estimate.split_by else ""
        if not all(map(self._fits, self.points)):
            self._idle_text += " Hollow: too large."
        self._draw()

    def _fits(self, point: Solution) -> bool:
        return self._session is None or not excess_text(point, self._session.target.part)

    def place(self, cycles: int, use: Sequence[int]) -> tuple[float, float]:
        """A design's position in the plot, whose coordinates are logarithms."""
        assert self._session is not None
        target, cost = self._session.target, float(use[0])
        if self._session.objective != LUT and (resources := target.part.resources):
            pairs = zip(KINDS, use, strict=True)
            cost = 100 * sum(n / resources[kind] for kind, n in pairs if resources[kind])
        return np.log10(frame_rate(cycles, target.clock_ns)), np.log10(max(cost, 0.01))

    def _draw(self) -> None:
        session, colours = self._session, theme()
        assert session is not None
        shares = "Sum of shares" if self.plot.height() > 130 else "Shares"
        cost, unit = ("LUT", "") if session.objective == LUT else (shares, "%")
        restyle(self.plot, left=cost, bottom="")
        self.caption.setText(self._idle_text)
        self.plot.getPlotItem().setVisible(bool(self.points))
        if not self.points:
            return
        places = [self.place(point.cycles, point.use) for point in self.points]
        self.plot.plot(np.array(places), pen=pyqtgraph.mkPen(colours["accent"]), antialias=True)
        fills = [colours["accent" if self._fits(point) else "panel"] for point in self.points]
        self.plot.addItem(
            pyqtgraph.ScatterPlotItem(pos=places, size=6, brush=fills, pen=colours["accent"])
        )
        for estimate, colour in ((session.baseline, "muted"), (session.estimate, "slowest")):
            if estimate and estimate.max_cycles:
                places.append(self.place(estimate.max_cycles, _searched_use(estimate)))
                look = {"size": 14, "brush": colours[colour], "pen": colours["panel"]}
                self.plot.addItem(pyqtgraph.ScatterPlotItem(pos=places[-1:], symbol="d", **look))
        if session.target_cycles:
            pen = pyqtgraph.mkPen(colours["text"], style=Qt.PenStyle.DashLine)
            across = self.place(session.target_cycles, self.points[0].use)[0]
            self.plot.addItem(pyqtgraph.InfiniteLine(across, pen=pen))
        self._ring.clear()
        self._ring.setPen(colours["text"])
        self.plot.addItem(self._ring)
        low, high = np.min(places, axis=0), np.max(places, axis=0)
        margin = np.maximum((high - low) * (0.06, 0.1), 0.05)
        spans = [(low[axis] - margin[axis], high[axis] + margin[axis]) for axis in (0, 1)]
        self.plot.setRange(xRange=spans[0], yRange=spans[1], padding=0)
        ticks = _ticks(*spans[0], "/s")
        if session.estimate and session.estimate.split_by:  # it has cycles, but no frame rate
            one_cycle = self.place(1, self.points[0].use)[0]
            in_cycles = _ticks(one_cycle - spans[0][1], one_cycle - spans[0][0])
            ticks = [(one_cycle - place, text) for place, text in in_cycles]
        across, down = self.plot.width() - _AXIS_WIDTH, self.plot.height() - _TICK_HEIGHT
        last = spans[0][1] - np.ptp(spans[0]) * _TICK_WIDTH / 2 / max(across, _TICK_WIDTH)
        ticks = [tick for tick in ticks if tick[0] <= last]  # or the edge would cut its text
        self.plot.getAxis("bottom").setTicks([_thinned(ticks, across // _TICK_WIDTH)])
        costs = _ticks(*spans[1], unit)
        self.plot.getAxis("left").setTicks([_thinned(costs, down // _TICK_HEIGHT)])

    def _near(self, position: QPointF) -> Solution | None:
        def distance(point: Solution) -> float:
            at = self.plot.getViewBox().mapViewToScene(
                QPointF(*self.place(point.cycles, point.use))
            )
            return float(np.hypot(at.x() - position.x(), at.y() - position.y()))

        nearest = min(self.points, key=distance, default=None)
        return nearest if nearest and distance(nearest) <= _REACH else None

    def _point_at(self, position: QPointF) -> None:
        point, text = self._near(position), self._idle_text
        self._ring.setData(pos=[self.place(point.cycles, point.use)] if point else np.zeros((0, 2)))
        if point and self._session and (estimate := self._session.estimate):
            pace = estimate.pace_text(point.cycles, self._session.target.clock_ns)
            counted = "built-in" if estimate.LAYERS == BUILTIN_LAYERS else "FINN's, no FIFOs"
            use = self._session.hedge + use_text(point)
            text = f"{pace}\n{use}, {counted}" if self.height() >= _LOW_CHART else f"{pace}. {use}"
        self.caption.setText(text)

    def _apply(self, event: Any) -> None:
        point = self._near(event.scenePos())
        is_left = event.button() is Qt.MouseButton.LeftButton
        if point and self._session and self._is_current and is_left:
            self._session.point_chosen.emit(point.cycles)


def _ticks(low: float, high: float, unit: str = "") -> list[tuple[float, str]]:
    """Round numbers between two logarithms: the sparsest series that gives three of them."""
    powers = range(int(np.floor(low)), int(np.ceil(high)) + 1)
    for series in ((1,), (1, 2, 5), (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)):
        values = [lead * 10.0**power for power in powers for lead in series]
        ticks = [
            (np.log10(v), short_number(v) + unit) for v in values if low <= np.log10(v) <= high
        ]
        if len(ticks) >= 3:
            break
    return ticks


def _thinned(ticks: list[tuple[float, str]], room: int) -> list[tuple[float, str]]:
    return ticks[:: max(-(-len(ticks) // min(max(room, 2), 6)), 1)]
