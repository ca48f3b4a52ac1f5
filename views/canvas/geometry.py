"""The camera, and the cards, wires and labels of a scene as Qt's rectangles and paths."""

from dataclasses import dataclass
from itertools import pairwise

from PySide6.QtCore import QPointF, QRectF, QSize
from PySide6.QtGui import QPainterPath

from stitchboard.views.canvas.card_style import CardStyle
from stitchboard.views.diagram.boxes import Area
from stitchboard.views.diagram.cards import Card, Form
from stitchboard.views.diagram.frames import TITLE, FrameBox
from stitchboard.views.diagram.layout import LABEL_WIDTH, Point
from stitchboard.views.diagram.scene import Scene, Wire

ARROW = 7.0
MAX_ZOOM = 4.0
_MARGIN = 20.0
_ROUNDING = 14.0
_KEPT_IN_VIEW = 60.0  # pixels of the graph that panning cannot push out


def wire_path(wire: Wire, sideways: bool, has_arrow: bool = True) -> QPainterPath:
    """The wire up to the base of its arrow."""
    *points, (end_x, end_y) = wire.route
    short = ARROW * has_arrow
    points.append((end_x - short, end_y) if sideways else (end_x, end_y - short))
    path = QPainterPath(QPointF(*points[0]))
    for number, ((x0, y0), (x1, y1)) in enumerate(pairwise(points)):
        if corner := _corner(points[number : number + 3]):
            path.lineTo(corner[0])
            path.quadTo(QPointF(x1, y1), corner[1])
            continue
        if (y0 == y1 if sideways else x0 == x1) or (
            number and _corner(points[number - 1 : number + 2])
        ):
            path.lineTo(x1, y1)
            continue
        along = x1 - x0 if sideways else y1 - y0
        pull = along * 0.6 if along > 0 else 40 - along / 4  # a dragged card may lie upstream
        dx, dy = (pull, 0.0) if sideways else (0.0, pull)
        path.cubicTo(x0 + dx, y0 + dy, x1 - dx, y1 - dy, x1, y1)
    return path


def _corner(points: list[Point]) -> tuple[QPointF, QPointF] | None:
    """Where the rounding of a right angle starts and ends, if these three points make one."""
    if len(points) < 3:
        return None
    (x0, y0), (x1, y1), (x2, y2) = points
    if not ((x0 == x1 and y1 == y2) or (y0 == y1 and x1 == x2)) or points[1] in points[::2]:
        return None
    middle = QPointF(x1, y1)
    arms = [QPointF(x, y) - middle for x, y in points[::2]]
    start, end = (middle + arm * min(0.5, _ROUNDING / arm.manhattanLength()) for arm in arms)
    return start, end


def area_around(point: QPointF, reach: float) -> Area:
    return point.x() - reach, point.y() - reach, point.x() + reach, point.y() + reach


def box_rect(scene: Scene, number: int) -> QRectF:
    left, top, right, bottom = scene.boxes[number].tolist()
    return QRectF(left, top, right - left, bottom - top)


def small_rect(card: Card, box: QRectF) -> QRectF:
    """What is drawn of a card's box: of a bead's only the middle, as its text takes the rest."""
    if card.form is not Form.BEAD:
        return box
    return QRectF(box.center().x() - 11, box.center().y() - 7, 22, 14)


def frame_title_rect(piece: FrameBox) -> QRectF:
    left, top, right, _ = piece.box
    return QRectF(left + 6, top + 5, right - left - 12, TITLE - 12)


def label_rect(wire: Wire, text: str, style: CardStyle) -> QRectF:
    assert wire.label_at is not None
    width = min(style.small.width(text), LABEL_WIDTH - 22) + 12
    return QRectF(wire.label_at[0] - width / 2, wire.label_at[1] - 8, width, 16)


@dataclass
class Camera:
    zoom: float = 1.0
    left: float = 0.0  # the scene point at the view's top left
    top: float = 0.0

    def to_scene(self, point: QPointF) -> QPointF:
        return QPointF(self.left, self.top) + point / self.zoom

    def to_view(self, point: QPointF) -> QPointF:
        return (point - QPointF(self.left, self.top)) * self.zoom

    def area(self, size: QSize, margin: float = 0) -> Area:
        right, bottom = self.left + size.width() / self.zoom, self.top + size.height() / self.zoom
        return self.left - margin, self.top - margin, right + margin, bottom + margin

    def pan(self, pixels: QPointF) -> None:
        self.left -= pixels.x() / self.zoom
        self.top -= pixels.y() / self.zoom

    def put(self, point: QPointF, at: QPointF) -> None:
        """Brings a scene point to a place in the view."""
        self.pan(at - self.to_view(point))

    def zoom_at(self, at: QPointF, zoom: float) -> None:
        point = self.to_scene(at)
        self.zoom = min(zoom, MAX_ZOOM)
        self.put(point, at)

    def keep_near(self, bounds: QRectF, size: QSize) -> None:
        slack, width, height = (n / self.zoom for n in (_KEPT_IN_VIEW, size.width(), size.height()))
        self.left = min(max(self.left, bounds.left() + slack - width), bounds.right() - slack)
        self.top = min(max(self.top, bounds.top() + slack - height), bounds.bottom() - slack)


def fitting_zoom(bounds: QRectF, size: QSize) -> float:
    width, height = (max(side - 2 * _MARGIN, 10) for side in (size.width(), size.height()))
    return min(1.0, width / bounds.width(), height / bounds.height())


def as_rect(area: Area) -> QRectF:
    return QRectF(QPointF(*area[:2]), QPointF(*area[2:]))
