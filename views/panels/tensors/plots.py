"""The histogram, the staircase and the heat map. Importing this loads pyqtgraph, which is slow."""

from collections.abc import Sequence
from dataclasses import replace
from math import floor
from typing import Any

import numpy as np
import pyqtgraph
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetrics, QLinearGradient, QPainter
from PySide6.QtWidgets import QFormLayout, QGraphicsWidget, QSpinBox, QWidget

from stitchboard.model.ir.layouts import Layout
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.support.wording import number
from stitchboard.passes.analysis.staircases import StaircaseSteps
from stitchboard.passes.analysis.tensor_slices import Axes, Mosaic, mosaic, natural_axes
from stitchboard.passes.analysis.tensor_statistics import Histogram
from stitchboard.views.canvas.card_style import SCALE
from stitchboard.views.panels.tensors.measured_tensor import MeasuredTensor
from stitchboard.views.panels.tensors.table import cell_text
from stitchboard.views.widgets.controls import (
    Elided,
    clear,
    column,
    configured,
    dropdown,
    label,
    row,
)
from stitchboard.views.widgets.theme import theme

_MOST_TICKS = 17
_AXIS_CHARACTERS = 64  # what fits along the axis of a small panel
_ROLES = ("Down", "Across", "Grid")
_DIVERGING = ((33, 102, 172), (146, 197, 222), (240, 240, 240), (244, 165, 130), (178, 24, 43))
_TALLEST, _WIDEST = 3, 12  # a picture more stretched than this fills the view, which is wide


class Plot(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.plot: Any = pyqtgraph.PlotWidget(enableMenu=False)
        self.plot.setMinimumHeight(50)
        self.caption = Elided(style="muted")
        self.controls = row(self.caption, gap=8, stretch=self.caption)
        self.setLayout(column(self.controls, self.plot, gap=4))

    def reset(self) -> None:
        self.plot.clear()
        self.plot.setBackground(theme()["panel"])
        for side in ("left", "bottom"):
            axis = self.plot.getAxis(side)
            axis.setPen(theme()["card_border"])
            axis.setTextPen(theme()["muted"])
            axis.setTicks(None)

    def tick_each(self, side: str, values: Array) -> None:
        levels = np.unique(values)
        fitting = _AXIS_CHARACTERS / (max((len(f"{v:.4g}") for v in levels), default=0) + 1)
        is_spread = len(levels) < 2 or np.diff(levels).min() * fitting >= np.ptp(levels)
        if len(values) <= _MOST_TICKS and is_spread:
            self.plot.getAxis(side).setTicks([[(float(v), f"{v:.4g}") for v in values]])


class HistogramPlot(Plot):
    def __init__(self) -> None:
        super().__init__()
        self.histogram: Histogram | None = None
        self.plot.setMouseEnabled(x=True, y=False)
        self.plot.scene().sigMouseMoved.connect(self._show_count_at)

    def show_subject(self, subject: MeasuredTensor) -> None:
        self.reset()
        self.histogram = found = subject.statistics.histogram if subject.statistics else None
        self.plot.getPlotItem().setVisible(found is not None)
        if found is None:
            self.caption.setText("There is no finite number to count.")
            return
        kind = "One bar for each level" if found.is_levels else f"{len(found.counts)} equal ranges"
        self.caption.setText(f"{kind}. Point at a bar for its count.")
        colour, width = theme()["accent"], found.width * (0.8 if found.is_levels else 0.94)
        look = {"width": width, "brush": colour, "pen": pyqtgraph.mkPen(None)}
        self.plot.addItem(pyqtgraph.BarGraphItem(x=found.centres, height=found.counts, **look))
        if found.is_levels:
            self.tick_each("bottom", found.centres)
        most = int(found.counts.max())
        self.plot.getAxis("left").setTicks([[(n, f"{n:,}") for n in {0, most // 2, most}]])
        self.plot.autoRange()
        self.plot.setYRange(0, most, padding=0.12)  # room for the ticks' text

    def _show_count_at(self, position: QPointF) -> None:
        if (found := self.histogram) is not None:
            x = self.plot.getViewBox().mapSceneToView(position).x()
            bar = int(np.abs(found.centres - x).argmin())
            centre, count, half = float(found.centres[bar]), int(found.counts[bar]), found.width / 2
            which = (
                number(centre) if found.is_levels else f"{centre - half:.4g} to {centre + half:.4g}"
            )
            self.caption.setText(f"{which}: {count:,} ({count / found.counts.sum():.1%})")


class StaircasePlot(Plot):
    def __init__(self) -> None:
        super().__init__()
        self.channel = configured(QSpinBox(), accessibleName="Channel")
        self.controls.insertWidget(0, label("Channel", "muted"))
        self.controls.insertWidget(1, self.channel)
        self._shown: tuple[StaircaseSteps, Array] | None = None
        self.channel.valueChanged.connect(self._draw)

    def show_steps(self, steps: StaircaseSteps, thresholds: Array, channel: int | None) -> None:
        self._shown = steps, thresholds
        self.channel.setMaximum(len(thresholds) - 1)
        if channel is not None:
            self.channel.setValue(channel)
        self._draw()

    def _draw(self) -> None:
        assert self._shown is not None
        steps, thresholds = self._shown
        edges, levels = steps.of_channel(thresholds, self.channel.value())
        self.reset()
        colour = theme()["accent"]
        self.plot.plot(edges, levels, stepMode="center", pen=pyqtgraph.mkPen(colour, width=2))
        if len(levels) <= 64:
            dots = {"symbol": "o", "symbolSize": 7, "symbolBrush": colour, "symbolPen": None}
            self.plot.plot(edges[1:-1], levels[1:], pen=None, **dots)
        if len(levels) <= 8:
            self.tick_each("left", levels)
        shown = ", ".join(number(float(edge)) for edge in edges[1:-1][:16])
        self.caption.setText(
            f"Output against input. It rises at {shown}{', …' if len(levels) > 17 else ''}"
        )
        self.plot.autoRange()


class _ColourBar(QGraphicsWidget):
    """The key to the colours. pyqtgraph's own is a whole plot, and slow to make."""

    def __init__(self, levels: tuple[float, float], stops: Sequence[Sequence[int]]) -> None:
        super().__init__()
        marks = (levels[1], sum(levels) / 2, levels[0])
        self._texts = [f"{v:,.0f}" if 100 <= abs(v) < 1e9 else f"{v:.3g}" for v in marks]
        self._stops = stops
        width = max(map(QFontMetrics(self.font()).horizontalAdvance, self._texts)) + 22
        self.setMinimumSize(width, 0)
        self.setMaximumWidth(width)

    def paint(self, painter: QPainter, *_: object) -> None:
        area = self.rect().adjusted(4, 2, 0, -2)
        gradient = QLinearGradient(area.bottomLeft(), area.topLeft())
        for step, stop in enumerate(self._stops):
            gradient.setColorAt(step / (len(self._stops) - 1), QColor(*stop))
        painter.fillRect(QRectF(area.left(), area.top(), 9, area.height()), gradient)
        painter.setPen(theme()["muted"])
        sides = Qt.AlignmentFlag
        places = (sides.AlignTop, sides.AlignVCenter, sides.AlignBottom)
        marks = list(zip(self._texts, places, strict=True))
        for text, place in marks[:: 1 if area.height() > 3 * painter.fontMetrics().height() else 2]:
            painter.drawText(area.adjusted(14, 0, 0, 0), place, text)


class HeatMap(QWidget):
    """A tensor as colours; or two tensors and their difference, side by side."""

    def __init__(self, compares: bool = False) -> None:
        super().__init__()
        self._compares = compares
        self._subject: MeasuredTensor | None = None
        self._arrays: Sequence[Array] = ()
        self._boxes: list[Any] = []
        self.mosaics: list[Mosaic] = []
        self.pickers = {role: dropdown(role, ()) for role in _ROLES}
        self._indices: dict[int, QSpinBox] = {}
        self._places: dict[str, int] = {}  # of the pickers, so that two can swap their axes
        self._index_row = row()
        self.caption = Elided(style="muted")
        pickers = QFormLayout(horizontalSpacing=5, verticalSpacing=2)
        for role, picker in self.pickers.items():
            picker.setFixedWidth(92)
            picker.activated.connect(lambda _, role=role: self._picked(role))
            pickers.addRow(label(role, "muted"), picker)
        top = row(self._index_row, self.caption, gap=5, stretch=self.caption)
        self._canvas: Any = pyqtgraph.GraphicsLayoutWidget()
        self._canvas.setMinimumHeight(50)
        self._canvas.ci.setContentsMargins(0, 0, 0, 0)
        self._canvas.scene().sigMouseMoved.connect(self._show_value_at)
        pictures = column(top, self._canvas, gap=2, stretch=self._canvas)
        self.setLayout(row(pickers, pictures, gap=10, stretch=pictures))  # height is scarce

    def show_subject(self, subject: MeasuredTensor) -> None:
        values, layout, gap = subject.values, subject.layout, subject.gap
        old, self._subject = self._subject, subject
        self._arrays = [values]
        if self._compares and gap:
            self._arrays = [values if gap.ours is None else gap.ours, gap.reference]
        if old is None or (old.values.shape, old.layout) != (values.shape, layout):
            axes = natural_axes(values.shape, layout)
            if self._compares:  # three grids would be too small; the worst plane is shown
                axes = replace(axes, grid=None)
            chosen = (axes.down, axes.across, axes.grid)
            for picker, axis in zip(self.pickers.values(), chosen, strict=True):
                picker.clear()
                picker.addItems(["none", *_axis_names(values.shape, layout)])
                picker.setCurrentIndex(0 if axis is None else axis + 1)
            self._show_index_boxes()
        if self._compares and gap is not None and gap.worst is not None:
            for axis, box in self._indices.items():
                box.setValue(gap.worst[axis])
        self._draw()

    def _chosen(self) -> list[int | None]:
        places = (picker.currentIndex() for picker in self.pickers.values())
        return [place - 1 if place > 0 else None for place in places]

    def _picked(self, role: str) -> None:
        for other, picker in self.pickers.items():
            if other != role and picker.currentIndex() == self.pickers[role].currentIndex():
                picker.setCurrentIndex(self._places[role] if picker.currentIndex() else 0)
        self._show_index_boxes()
        self._draw()

    def _show_index_boxes(self) -> None:
        assert self._subject is not None
        shape = self._subject.values.shape
        clear(self._index_row)
        self._indices = {}
        self._places = {role: picker.currentIndex() for role, picker in self.pickers.items()}
        for axis, name in enumerate(_axis_names(shape, self._subject.layout)):
            if axis not in self._chosen() and shape[axis] > 1:
                box = self._indices[axis] = QSpinBox(maximum=shape[axis] - 1)
                box.setPrefix(f"{'axis ' * name[0].isdigit()}{name.split(' (')[0]} = ")
                box.setAccessibleName(f"Index along {name}")
                box.valueChanged.connect(self._draw)
                self._index_row.addWidget(box)

    def _draw(self) -> None:
        subject, canvas = self._subject, self._canvas
        assert subject is not None
        down, across, grid = self._chosen()
        axes = Axes(down, across, grid, {axis: box.value() for axis, box in self._indices.items()})
        aspect = max(canvas.width(), 600) / max(canvas.height(), 140) / (3 if self._compares else 1)
        self.mosaics = [mosaic(values, axes, aspect) for values in self._arrays]
        pictures = [item.pixels for item in self.mosaics]
        canvas.clear()
        canvas.setBackground(theme()["panel"])
        self._boxes = []
        levels = _levels(pictures, symmetric=False)
        titles = ("This model", "Reference") if self._compares else ("",)
        for title, pixels in zip(titles, pictures, strict=True):
            self._add(title, pixels, levels, SCALE, has_bar=pixels is pictures[-1])
        if self._compares:
            with np.errstate(invalid="ignore"):
                difference = pictures[0] - pictures[1]
            self._add("Difference", difference, _levels([difference], True), _DIVERGING, True)
        thinned = "Thinned out. " if self.mosaics[0].is_partial else ""
        blank = "NaN is left blank. " if subject.nans else ""
        self.caption.setText(f"{thinned}{blank}Point to read a value.")

    def _add(
        self, title: str, pixels: Array, levels: tuple[float, float], stops: Any, has_bar: bool
    ) -> None:
        canvas, place = self._canvas, 3 * len(self._boxes)
        if title:
            canvas.addLabel(title, row=0, col=place, angle=-90, color=theme()["muted"], size="9pt")
        height, width = pixels.shape
        is_square = height <= _TALLEST * width and width <= _WIDEST * height
        box = canvas.addViewBox(
            row=0, col=place + 1, lockAspect=is_square, invertY=True, enableMenu=False
        )
        canvas.ci.layout.setColumnStretchFactor(place + 1, 1)
        colours = pyqtgraph.ColorMap(None, stops)
        image = pyqtgraph.ImageItem(
            np.clip(pixels, *levels), axisOrder="row-major", levels=levels, autoLevels=False
        )
        image.setColorMap(colours)
        box.addItem(image)
        box.setDefaultPadding(0.01)
        box.sigRangeChangedManually.connect(lambda: self._follow(box))
        self._boxes.append(box)
        if has_bar:
            canvas.addItem(_ColourBar(levels, stops), row=0, col=place + 2)

    def _follow(self, leader: Any) -> None:
        for box in self._boxes:
            if box is not leader:
                box.setRange(leader.viewRect(), padding=0)

    def _show_value_at(self, position: QPointF) -> None:
        for box in (box for box in self._boxes if box.sceneBoundingRect().contains(position)):
            point = box.mapSceneToView(position)
            index = self.mosaics[0].index_at(floor(point.y()), floor(point.x()))
            if index is not None:
                text = f"{list(index)} = {cell_text(self._arrays[0], index)}"
                if self._compares:
                    text += f" against {cell_text(self._arrays[1], index)}"
                self.caption.setText(text)


def _axis_names(shape: tuple[int, ...], layout: Layout) -> list[str]:
    letters = dict(zip(reversed(range(len(shape))), layout[::-1], strict=False))
    return [f"{letters.get(axis, axis)} ({size:,})" for axis, size in enumerate(shape)]


def _levels(pictures: Sequence[Array], symmetric: bool) -> tuple[float, float]:
    finite = np.concatenate([pixels[np.isfinite(pixels)] for pixels in pictures])
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    if symmetric:
        reach = max(abs(low), abs(high)) or 1.0
        return -reach, reach
    return (low, high) if low < high else (low - max(1, abs(low)), high + max(1, abs(high)))
