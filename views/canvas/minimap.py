"""The scene as pixels, for far zooms, and the minimap that shows it in a corner."""

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from stitchboard.views.canvas.card_style import card_colour
from stitchboard.views.canvas.geometry import as_rect, box_rect
from stitchboard.views.diagram.boxes import Area
from stitchboard.views.diagram.overlay import Overlay
from stitchboard.views.diagram.scene import Scene
from stitchboard.views.widgets.theme import Theme

_LONG, _SHORT, _INSET = 176, 84, 7
_MOST_MARKS = 200
_ENOUGH_CARDS = 1500


class Overview:
    """A scene as pixels, for views in which each card is a few pixels or less."""

    def __init__(self, scene: Scene, theme: Theme, overlay: Overlay | None) -> None:
        self.scene = scene
        self.theme = theme
        self._overlay = overlay
        self._colours = np.zeros(len(scene.cards), np.uint32)  # each is found when first drawn

    def _sample(self, area: Area, width: int, height: int) -> NDArray[np.intp]:
        """Enough cards to fill the pixels that the graph covers."""
        left, top, right, bottom = self.scene.bounds
        across = min(width, 1 + (right - left) * width / (area[2] - area[0]))
        down = min(height, 1 + (bottom - top) * height / (area[3] - area[1]))
        return self.scene.cards_in(area, int(across * down))

    def image(self, area: Area, width: int, height: int, about: int | None = None) -> QImage:
        """An image of an area. It samples the cards if they far outnumber `about` or the pixels."""
        left, top, right, bottom = area
        shown = self.scene.cards_in(area, about) if about else self._sample(area, width, height)
        new, cards = shown[self._colours[shown] == 0].tolist(), self.scene.cards
        self._colours[new] = [card_colour(cards[n], self.theme, self._overlay).rgba() for n in new]
        scale = np.array([width / (right - left), height / (bottom - top)] * 2)
        boxes = np.rint((self.scene.boxes[shown] - (left, top, left, top)) * scale).astype(np.int64)
        starts = np.clip(boxes[:, :2], 0, (width - 1, height - 1))
        sizes = np.maximum(np.minimum(boxes[:, 2:], (width, height)) - starts, 1)
        # Every pixel of every box at once: which box it is in, and its place there.
        counts = sizes.prod(axis=1)
        owner = np.repeat(np.arange(len(shown)), counts)
        down, across = np.divmod(
            np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner], sizes[owner, 0]
        )
        pixels = np.zeros((height, width), np.uint32)
        pixels[starts[owner, 1] + down, starts[owner, 0] + across] = self._colours[shown][owner]
        return QImage(pixels.data, width, height, QImage.Format.Format_ARGB32_Premultiplied).copy()


class Minimap(QWidget):
    """The whole graph in a corner of the canvas. A long one is squeezed, like a scroll bar."""

    moved = Signal(QPointF)  # the scene point to centre on

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, accessibleName="Minimap", toolTip="Click or drag to move the view")
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self._overview: Overview | None = None
        self._shown = QRectF()
        self._image = QImage()
        self._viewport = QRectF()

    def show_overview(self, overview: Overview) -> None:
        self._overview, scene = overview, overview.scene
        is_wide = scene.sideways or bool(scene.wires.layout.breaks)
        self.setFixedSize(*((_LONG, _SHORT) if is_wide else (_SHORT, _LONG)))
        bounds, inner = as_rect(scene.bounds), self._inner()
        # Across the flow, never so magnified that one card fills the map.
        grow_x = 0 if scene.sideways else max(0, 520 - bounds.width()) / 2
        grow_y = max(0, 400 - bounds.height()) / 2 if scene.sideways else 0
        shown = self._shown = bounds.adjusted(-grow_x, -grow_y, grow_x, grow_y)
        ratio = self.devicePixelRatioF()
        area = (shown.left(), shown.top(), shown.right(), shown.bottom())
        width, height = int(inner.width() * ratio), int(inner.height() * ratio)
        self._image = overview.image(area, width, height, _ENOUGH_CARDS)
        self.update()

    def show_viewport(self, viewport: QRectF) -> None:
        self._viewport = viewport
        self.update()

    def _inner(self) -> QRectF:
        return QRectF(self.rect()).adjusted(_INSET, _INSET, -_INSET, -_INSET)

    def _mapped(self, point: QPointF, source: QRectF, target: QRectF) -> QPointF:
        share_x = (point.x() - source.left()) / source.width()
        share_y = (point.y() - source.top()) / source.height()
        return target.topLeft() + QPointF(share_x * target.width(), share_y * target.height())

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._overview is None:
            return
        scene, theme, inner = self._overview.scene, self._overview.theme, self._inner()
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(theme["border"])
        painter.setBrush(theme["panel"])
        painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), 7, 7)
        painter.drawImage(inner, self._image)
        painter.setPen(QPen(theme["panel"], 1))
        painter.setBrush(theme["error"])
        for problem in scene.analysis.errors[:_MOST_MARKS]:
            if problem.node is not None and problem.node in scene.card_of:
                centre = box_rect(scene, scene.card_of[problem.node]).center()
                painter.drawEllipse(self._mapped(centre, self._shown, inner), 3.5, 3.5)
        corners = (self._viewport.topLeft(), self._viewport.bottomRight())
        view = QRectF(*(self._mapped(corner, self._shown, inner) for corner in corners))
        tint = QColor(theme["accent"])
        tint.setAlpha(36)
        painter.setPen(QPen(theme["accent"], 1.2))
        painter.setBrush(tint)
        painter.drawRoundedRect(view.adjusted(-1, -1, 1, 1) & inner.adjusted(-4, -4, 4, 4), 2, 2)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton and self._overview is not None:
            self.moved.emit(self._mapped(event.position(), self._inner(), self._shown))
