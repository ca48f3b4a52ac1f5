"""What the painters of a scene share: its colours and figures, and plain shapes and text."""

from collections.abc import Container
from dataclasses import dataclass

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from stitchboard.views.canvas.card_style import CardStyle, MeasuredFont, card_colour, detail_zoom
from stitchboard.views.diagram.cards import Card
from stitchboard.views.diagram.overlay import Overlay
from stitchboard.views.diagram.scene import Scene
from stitchboard.views.widgets.theme import Theme

LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
CENTRE = Qt.AlignmentFlag.AlignCenter


@dataclass(frozen=True)
class Emphasis:
    """Cards and frames by number, and tensors by name, that stand out."""

    selected: Container[int] = ()
    near: Container[int] = ()  # the hovered card and its neighbours
    found: Container[int] = ()
    wires: Container[int] = ()
    tensors: Container[object] = ()
    overlay: Overlay | None = None  # as `Scene.overlaid` gives it
    frames: Container[int] = ()


class Brush:
    def __init__(
        self, painter: QPainter, scene: Scene, theme: Theme, style: CardStyle, emphasis: Emphasis
    ) -> None:
        self._painter = painter
        self._scene = scene
        self._theme = theme
        self._style = style
        self._emphasis = emphasis
        self._detail = detail_zoom(scene)
        self._analysis = scene.analysis.graphs[scene.graph_id]

    def _colour(self, card: Card) -> QColor:
        return card_colour(card, self._theme, self._emphasis.overlay)

    def _figure(self, card: Card) -> str:
        overlay = self._emphasis.overlay
        return overlay.texts.get(card.item, "") if overlay and isinstance(card.item, int) else ""

    def _rounded_rect(
        self, area: QRectF, radius: float, fill: QColor | None, edge: QPen | None
    ) -> None:
        self._painter.setBrush(fill if fill is not None else Qt.BrushStyle.NoBrush)
        self._painter.setPen(edge if edge is not None else Qt.PenStyle.NoPen)
        self._painter.drawRoundedRect(area, radius, radius)

    def _write(
        self,
        area: QRectF,
        text: str,
        face: MeasuredFont,
        colour: str | QColor,
        align: Qt.AlignmentFlag = LEFT,
        keep_end: bool = False,
    ) -> None:
        self._painter.setFont(face.font)
        self._painter.setPen(self._theme[colour] if isinstance(colour, str) else colour)
        fitted = face.fitted(text, area.width(), keep_end)
        self._painter.drawText(area, int(align) | Qt.TextFlag.TextDontClip, fitted)

    def _paint_chevrons(self, header: QRectF, ink: str) -> None:
        """Paints the sign of a card that opens, and takes its room from `header`."""
        x, y = header.right() - 3, header.center().y()
        self._painter.setPen(QPen(self._theme[ink], 1.6))
        for left in (x - 9, x - 4):
            self._painter.drawPolyline(
                [QPointF(left, y - 4), QPointF(left + 4, y), QPointF(left, y + 4)]
            )
        header.adjust(0, 0, -20, 0)
