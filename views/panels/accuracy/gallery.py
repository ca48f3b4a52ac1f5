"""Samples as tiles: a picture or a plot, with the label and the answer below."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from PySide6.QtCore import QAbstractListModel, QModelIndex, QPointF, QRect, QSize, Qt, Signal
from PySide6.QtGui import QImage, QKeyEvent, QPainter, QPolygonF
from PySide6.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.support.errors import InputError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import printable
from stitchboard.passes.samples.feed import Feed
from stitchboard.views.state import Work
from stitchboard.views.widgets.controls import configured, is_enter, next_turn, tooltip
from stitchboard.views.widgets.rows import Index
from stitchboard.views.widgets.theme import theme

_Role = Qt.ItemDataRole
_SIDE, _WIDTH, _LINE, _GAP = 56, 84, 17, 4  # pixels: of a picture, a tile, a caption
_MOST_KEPT = 2000  # pictures
_PENS = ("accent", "warning", "success", "muted")  # for the first channels of a signal
_FORMATS = {
    1: QImage.Format.Format_Grayscale8,
    3: QImage.Format.Format_RGB888,
    4: QImage.Format.Format_RGBA8888,
}


Thumbnail = QImage | list[QPolygonF] | None


class Caption(NamedTuple):
    short: str
    long: str


def _trace(series: Array) -> QPolygonF:
    """A line across a tile. It goes through the extremes of what falls on each pixel."""
    parts = np.array_split(series, min(len(series), _SIDE))
    step, height = (_SIDE - 1) / (len(parts) - 1), _SIDE - 2 * _GAP
    return QPolygonF([
        QPointF(at * step, _GAP + (1 - value) * height)
        for at, part in enumerate(parts)
        for value in (part.min(), part.max())
    ])  # fmt: skip


def _thumbnail(feed: Feed, sample: int) -> Thumbnail:
    with suppress(InputError):  # a file that has gone since; running it will say so
        if (pixels := feed.lanes[0].picture(sample)) is not None:
            height, width, channels = pixels.shape
            content = pixels.tobytes()
            image = QImage(content, width, height, width * channels, _FORMATS[channels]).copy()
            if max(height, width) <= 2 * _SIDE:
                return image
            fitted = Qt.AspectRatioMode.KeepAspectRatio
            smooth = Qt.TransformationMode.SmoothTransformation
            return image.scaled(2 * _SIDE, 2 * _SIDE, fitted, smooth)
        if (signals := feed.lanes[0].signals(sample)) is not None:
            return [_trace(series) for series in signals[: len(_PENS)]]
    return None


class _Samples(QAbstractListModel):
    def __init__(self, gallery: "Gallery") -> None:
        super().__init__(gallery)
        self._gallery = gallery

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self._gallery.samples)

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        if role not in (_Role.DisplayRole, _Role.ToolTipRole, _Role.AccessibleTextRole):
            return None
        gallery = self._gallery
        sample = int(gallery.samples[index.row()])
        short, long = gallery.caption(sample)
        name = gallery.feed.name_of(sample) if gallery.feed else ""
        lines = (f"Sample {sample:,}", name, long)
        if role == _Role.ToolTipRole:
            return tooltip(*lines, "Click to run it and see its tensors.")
        return printable(short if role == _Role.DisplayRole else ". ".join(filter(None, lines)))


class _Tile(QStyledItemDelegate):
    def __init__(self, gallery: "Gallery") -> None:
        super().__init__(gallery)
        self._gallery = gallery

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(_WIDTH, _SIDE + _LINE + 2 * _GAP)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        area, sample = option.rect, int(self._gallery.samples[index.row()])
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(area, theme()["selected"])
        elif option.state & QStyle.StateFlag.State_MouseOver:
            painter.fillRect(area, theme()["hover"])
        frame = QRect(area.left() + (_WIDTH - _SIDE) // 2, area.top() + _GAP, _SIDE, _SIDE)
        if isinstance(image := self._gallery.picture(sample), QImage):
            size = image.size().scaled(frame.size(), Qt.AspectRatioMode.KeepAspectRatio)
            place = QRect(frame.topLeft(), size)
            place.moveCenter(frame.center())
            painter.drawImage(place, image)
        elif image:
            painter.fillRect(frame, theme()["window"])
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for trace, pen in zip(image, _PENS, strict=False):
                painter.setPen(theme()[pen])
                painter.drawPolyline(trace.translated(QPointF(frame.topLeft())))
        else:
            painter.fillRect(frame, theme()["window"])
            painter.setPen(theme()["muted"])
            painter.drawText(frame, Qt.AlignmentFlag.AlignCenter, f"#{sample}")
        line = QRect(area.left() + 1, frame.bottom() + 2, _WIDTH - 2, _LINE)
        text = painter.fontMetrics().elidedText(
            index.data(), Qt.TextElideMode.ElideMiddle, line.width()
        )
        painter.setPen(theme()["text"])
        painter.drawText(line, Qt.AlignmentFlag.AlignCenter, text)


class Gallery(QListView):
    """It reads the pictures that come into view, in the background."""

    sample_chosen = Signal(int)
    work_requested = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        configured(self, accessibleName="Samples", uniformItemSizes=True, mouseTracking=True)
        self.setFlow(QListView.Flow.LeftToRight)
        self.setWrapping(True)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setLayoutMode(QListView.LayoutMode.Batched)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.feed: Feed | None = None
        self.samples: Array = np.zeros(0, np.int64)
        self.caption: Callable[[int], Caption] = lambda _: Caption("", "")
        self._pictures: dict[int, Thumbnail] = {}
        self._wanted: list[int] = []
        self._loader = next_turn(self, self._load)
        self._model = _Samples(self)
        self.setModel(self._model)
        self.setItemDelegate(_Tile(self))
        self.clicked.connect(self._choose)

    def show_samples(self, feed: Feed, samples: Array, caption: Callable[[int], Caption]) -> None:
        self.caption = caption
        if feed is not self.feed or not np.array_equal(samples, self.samples):
            self._model.beginResetModel()
            if feed is not self.feed:
                self._pictures, self._wanted = {}, []
            self.feed, self.samples = feed, samples
            self._model.endResetModel()
        self.viewport().update()

    def picture(self, sample: int) -> Thumbnail:
        if sample not in self._pictures:
            if len(self._pictures) > _MOST_KEPT:
                self._pictures = {}
            self._pictures[sample] = None
            self._wanted.append(sample)
            self._loader.start()
        return self._pictures[sample]

    def _load(self) -> None:
        feed, wanted, pictures, self._wanted = self.feed, self._wanted, self._pictures, []

        def read(_: Progress) -> dict[int, Thumbnail]:
            return {sample: _thumbnail(feed, sample) for sample in wanted} if feed else {}

        def show(found: dict[int, Thumbnail]) -> None:
            pictures.update(found)
            self.viewport().update()

        self.work_requested.emit(Work(None, "Reading pictures", read, show))

    def _choose(self, index: QModelIndex) -> None:
        if index.isValid():
            self.sample_chosen.emit(int(self.samples[index.row()]))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if is_enter(event):
            self._choose(self.currentIndex())
        else:
            super().keyPressEvent(event)
