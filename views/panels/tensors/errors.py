"""All pairs of a comparison, as a table and as a plot by depth. Importing this loads pyqtgraph."""

from collections.abc import Sequence
from math import inf
from typing import Any, ClassVar

import numpy as np
import pyqtgraph
from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtWidgets import QWidget

from stitchboard.passes.comparison.noise import LOWEST_SQNR, decibels
from stitchboard.passes.comparison.values import Comparison, TensorError
from stitchboard.views.panels.tensors.plots import Plot
from stitchboard.views.widgets.controls import row
from stitchboard.views.widgets.sorted_table import SortedLine, SortedTable
from stitchboard.views.widgets.theme import theme

_HINT = "SQNR by depth. Lower is noisier."
_NEAR = 14  # pixels, within which a point is under the pointer


class ErrorTable(SortedTable[TensorError]):
    TITLES = ("Node", "Depth", "SQNR", "Cosine", "Largest", "Differing")
    FIRST_SORTED_BY = 2
    FALLING = ("Largest", "Differing")
    EXPLAINED: ClassVar = {
        "Depth": "The nodes on the longest way from an input.",
        "SQNR": "The reference's power over that of the difference. 6 dB is one bit.",
        "Cosine": "1 if the two point the same way, whatever their size.",
        "Largest": "The largest difference.",
        "Differing": "The share of values that are beyond the tolerance.",
    }

    def show_errors(self, errors: Sequence[TensorError]) -> None:
        self.show_sorted([_line(error) for error in errors])

    def describe(self, row: int) -> tuple[str, ...]:
        tensor, gap = self.lines[row].subject
        pair = f"{tensor.name} is compared {gap.way.value} with {gap.counterpart}: {gap.text}."
        return (pair, *super().describe(row))

    def mark_of(self, line: SortedLine[TensorError]) -> tuple[str, str] | None:
        return (
            ("not-equal-variant", "warning") if line.subject.gap.differing else ("check", "success")
        )


def _line(error: TensorError) -> SortedLine[TensorError]:
    tensor, gap = error
    noise, share = gap.noise, gap.differing / gap.size if gap.size > 0 else float(gap.differing)
    cells = (
        tensor.label or tensor.name,
        f"{tensor.depth:,}",
        decibels(noise.sqnr_db) if noise else "",
        f"{noise.cosine:.6f}" if noise else "",
        f"{gap.largest:.3g}" if noise else "",
        "<0.1%" if 0 < share < 0.001 else f"{share:.1%}",
    )
    figures = (noise.sqnr_db, noise.cosine, -gap.largest) if noise else (inf, inf, inf)
    return SortedLine(error, cells, (cells[0], tensor.depth, *figures, -share))


class DepthPlot(Plot):
    """A dot for each pair, and a line through the noisiest at each depth."""

    clicked = Signal(object)  # a TensorError

    def __init__(self) -> None:
        super().__init__()
        self.errors: list[TensorError] = []
        self.points = np.zeros((0, 2))
        self._ring: Any = None
        self.plot.setMouseEnabled(x=True, y=False)
        self.plot.hideButtons()
        self.plot.getAxis("bottom").tickStrings = lambda depths, *_: [
            f"{depth:.0f}" * (depth % 1 == 0) for depth in depths
        ]
        self.plot.scene().sigMouseMoved.connect(self._describe)
        self.plot.scene().sigMouseClicked.connect(self._click)

    def show_errors(self, errors: Sequence[TensorError]) -> None:
        self.reset()
        self.caption.setText(_HINT)
        self.errors = [error for error in errors if error.gap.noise]
        depths = np.array([error.tensor.depth for error in self.errors], float)
        figures = np.array([error.gap.sqnr_db for error in self.errors], float)
        agrees = np.array([not error.gap.differing for error in self.errors], bool)
        usable = figures[~agrees & (figures > LOWEST_SQNR)]
        low, high = usable.min(initial=20).clip(max=0), usable.max(initial=20)
        top = high + (high - low) / 5  # those that agree lie on a line of their own
        self.points = np.c_[depths, np.where(agrees, top, figures.clip(low, high))]
        step = 10 * np.ceil((high - low) / 40)
        ticks = [
            (at, f"{at:.0f} dB") for at in np.arange(np.ceil(low / step) * step, high, step) + 0
        ]
        ticks = ticks * (not agrees.all()) + [(top, "agrees")] * bool(agrees.any())
        self.plot.getAxis("left").setTicks([ticks])
        order = np.lexsort(self.points.T[::-1])
        lowest = self.points[order][np.unique(depths[order], return_index=True)[1]]
        self.plot.plot(*lowest.T, pen=pyqtgraph.mkPen(theme()["wire"], width=1))
        for chosen, colour, symbol in ((agrees, "success", "d"), (~agrees, "accent", "o")):
            look = {"symbolBrush": theme()[colour], "symbolPen": None, "symbolSize": 7}
            self.plot.plot(*self.points[chosen].T, pen=None, symbol=symbol, **look)
        pen = pyqtgraph.mkPen(theme()["text"], width=2)
        self._ring = pyqtgraph.ScatterPlotItem(size=14, pen=pen, brush=None)
        self.plot.addItem(self._ring)
        right = depths.max(initial=1)
        self.plot.setRange(
            xRange=(0, right), yRange=(low, top if agrees.any() else high), padding=0.06
        )

    def ring(self, chosen: TensorError | None) -> None:
        self._ring.setData(pos=self.points[[error is chosen for error in self.errors]])

    def _under(self, position: QPointF) -> TensorError | None:
        box = self.plot.getViewBox()
        place = box.mapSceneToView(position)
        apart = np.hypot(*((self.points - (place.x(), place.y())) / box.viewPixelSize()).T)
        return self.errors[apart.argmin()] if apart.size and apart.min() <= _NEAR else None

    def _describe(self, position: QPointF) -> None:
        error = self._under(position)
        text = f"{decibels(error.gap.sqnr_db)}: {error.tensor.label}" if error else _HINT
        self.caption.setText(text)

    def _click(self, event: Any) -> None:
        if event.button() == Qt.MouseButton.LeftButton and (error := self._under(event.scenePos())):
            self.clicked.emit(error)


class ErrorView(QWidget):
    chosen = Signal(object)  # a TensorError
    opened = Signal()  # the user wants the chosen one's values

    def __init__(self) -> None:
        super().__init__()
        self.table, self.plot = ErrorTable("Errors by tensor"), DepthPlot()
        self._shown: object = None
        layout = row(self.table, self.plot, gap=10)
        layout.setStretch(0, 5)
        layout.setStretch(1, 3)
        self.setLayout(layout)
        self.table.picked.connect(lambda: self._choose(self.table.subject()))
        self.table.activated.connect(self.opened)
        self.plot.clicked.connect(self._choose)

    def show_comparison(self, comparison: Comparison, tensor: str | None) -> None:
        if is_new := self._shown != (comparison, theme()):
            self._shown = comparison, theme()
            errors = [
                e for e in comparison.errors if e.gap.differing or not e.tensor.facts.constant
            ]
            self.table.show_errors(errors)
            self.plot.show_errors(errors)
        rows = [n for n, line in enumerate(self.table.lines) if line.subject.tensor.name == tensor]
        self.table.follow(rows)
        if is_new:
            self.table.scrollToTop()
        self.plot.ring(self.table.subject())

    def _choose(self, error: TensorError | None) -> None:
        if error is not None:
            self.chosen.emit(error)
