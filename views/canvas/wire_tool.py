"""Ports on the canvas, and the wire that is dragged from one to another."""

import weakref
from collections.abc import Callable

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPen

from stitchboard.model.support.wording import printable
from stitchboard.views.canvas.geometry import area_around, wire_path
from stitchboard.views.canvas.viewport import Viewport
from stitchboard.views.diagram.cards import SMALL_FORMS, Card, CardKind
from stitchboard.views.diagram.ports import ConnectionPreview, ConnectionVerdict, Port, ports_of
from stitchboard.views.diagram.scene import Scene, Wire
from stitchboard.views.widgets.theme import font, theme

_GRIP, _SNAP = 10.0, 16.0  # pixels: how near a press, and a drop, must come to a port
_INSIDE = 2.0
_LEAST_ZOOM = 0.495  # which is shown as 50%
_RADIUS, _LIT_RADIUS = 4.0, 6.0
_MOST_SELECTED = 4  # more selected cards than this show no ports
_NOTE_WIDTH = 300


class WireTool:
    def __init__(self, view: Viewport) -> None:
        self.hovered: Port | None = None
        self.preview: ConnectionPreview | None = None
        self._view = view
        self._pointer = QPointF()
        self._cached_scene: Callable[[], Scene | None] = lambda: None
        self._cached_ports: dict[int, list[Port]] = {}  # by card

    @property
    def _scene(self) -> Scene | None:
        """The scene, or None while no ports are shown."""
        view = self._view
        return view.scene if view.is_editable and view.camera.zoom >= _LEAST_ZOOM else None

    def ports(self, number: int) -> list[Port]:
        scene = self._view.scene
        assert scene is not None
        if self._cached_scene() is not scene:
            self._cached_scene, self._cached_ports = weakref.ref(scene), {}
        if number not in self._cached_ports:
            self._cached_ports[number] = ports_of(scene, number)
        return self._cached_ports[number]

    def place(self, port: Port) -> QPointF:
        return self._view.camera.to_view(QPointF(*port.at))

    def _cards_near(self, position: QPointF, pixels: float) -> list[int]:
        scene, camera = self._scene, self._view.camera
        area = area_around(camera.to_scene(position), pixels / camera.zoom)
        return [] if scene is None else scene.cards_in(area).tolist()

    def port_at(self, position: QPointF, reach: float = _GRIP) -> Port | None:
        def distance(port: Port) -> float:
            return QLineF(self.place(port), position).length()

        near = (port for n in self._cards_near(position, 3 * reach) for port in self.ports(n))
        ports = [port for port in near if self._is_offered(port) and distance(port) <= reach]
        if self.preview is None and (scene := self._scene):  # or a bead would be all ports
            under = self._cards_near(position, -_INSIDE)
            ports = [] if any(scene.cards[n].form in SMALL_FORMS for n in under) else ports
        return min(ports, key=distance, default=None)

    def _is_offered(self, port: Port) -> bool:
        return self.preview is None or port.is_output != self.preview.start.is_output

    def begin(self, start: Port) -> None:
        assert self._view.scene is not None
        self.preview, self.hovered = ConnectionPreview(self._view.scene, start), None

    def move(self, position: QPointF) -> None:
        """Moves the wire's end. Over a card, it snaps to the first open port, or else the first.

        A block's ports have no order, so there it snaps only to an open port or the only one.
        """
        self._pointer, self.hovered = position, self.port_at(position, _SNAP)
        if self.hovered is None and self.preview is not None:
            under = [n for n in self._cards_near(position, 0) if n != self.preview.start.card]
            ports = [p for number in under for p in self.ports(number) if self._is_offered(p)]
            if len(ports) > 1 and self.block_under is not None:
                ports = [port for port in ports if port.is_open]
            self.hovered = min(ports, key=lambda p: not (p.is_open and p.tensor), default=None)

    @property
    def block_under(self) -> Card | None:
        """The closed block, or the card of a run, in which the wire ends on no port."""
        if (scene := self._scene) is None or self.preview is None or self.hovered is not None:
            return None
        under = (n for n in self._cards_near(self._pointer, 0) if n != self.preview.start.card)
        return next((scene.cards[n] for n in under if scene.cards[n].block), None)

    @property
    def verdict(self) -> ConnectionVerdict | None:
        return self.preview.verdict(self.hovered) if self.preview and self.hovered else None

    @property
    def is_over_nothing(self) -> bool:
        is_inside = self._view.rect().contains(self._pointer.toPoint())
        return is_inside and self.hovered is None and not self._cards_near(self._pointer, _GRIP)

    def end(self) -> None:
        self.preview = self.hovered = None

    def paint(self, painter: QPainter) -> None:
        view, scene = self._view, self._scene
        if scene is None:
            return
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if self.preview is not None:
            self._paint_wire(painter, scene, self.preview.start)
            cards = scene.cards_in(view.camera.area(view.size())).tolist()
        else:
            selection = view.state.selection[: _MOST_SELECTED + 1]
            chosen = [scene.card_of.get(i) for i in selection if len(selection) <= _MOST_SELECTED]
            # On a bead, ports would cover its text.
            chosen = [n for n in chosen if n is not None and scene.cards[n].form not in SMALL_FORMS]
            pointed = [item.card for item in (view.hover, self.hovered) if item]
            cards = [number for number in (*chosen, *pointed) if number is not None]
        for port in (port for number in set(cards) for port in self.ports(number)):
            if self._is_offered(port):
                self._paint_port(painter, port)
        text, colour = self.note(scene)
        if text:
            at = self.place(self.hovered) if self.hovered else self._pointer
            paint_note(painter, QRectF(view.rect()), at, text, theme()[colour])

    def _paint_port(self, painter: QPainter, port: Port) -> None:
        """Paints a port: large and filled if it fits, crossed out if it would close a cycle."""
        colours, centre = theme(), self.place(port)
        verdict = self.preview.verdict(port) if self.preview else None
        if verdict is not None and verdict.is_cycle:
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(colours["canvas"])
            painter.drawEllipse(centre, _LIT_RADIUS, _LIT_RADIUS)
            painter.setPen(QPen(colours["error"], 2, c=Qt.PenCapStyle.RoundCap))
            for corner in (QPointF(3, 3), QPointF(3, -3)):
                painter.drawLine(centre - corner, centre + corner)
            return
        fits = verdict is not None and not verdict.objection
        ink = colours["success" if fits else "muted" if verdict else "accent"]
        radius = (_LIT_RADIUS if fits else _RADIUS) + 1.5 * (port == self.hovered)
        is_filled = fits or not (verdict or port.is_open)
        painter.setPen(QPen(colours["canvas"] if is_filled else ink, 1.5))
        painter.setBrush(ink if is_filled else colours["canvas"])
        painter.drawEllipse(centre, radius + 0.5 * is_filled, radius + 0.5 * is_filled)

    def _paint_wire(self, painter: QPainter, scene: Scene, start: Port) -> None:
        ends = [self.place(start), self.place(self.hovered) if self.hovered else self._pointer]
        route = [(end.x(), end.y()) for end in (ends if start.is_output else ends[::-1])]
        is_refused = self.verdict is not None and self.verdict.is_cycle
        painter.setPen(QPen(theme()["error" if is_refused else "accent"], 2, Qt.PenStyle.DashLine))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawPath(wire_path(Wire(0, 0, "", route, None), scene.sideways))
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme()["accent"])
        painter.drawEllipse(ends[0], _RADIUS, _RADIUS)

    def note(self, scene: Scene) -> tuple[str, str]:
        """The text beside the pointer, and its theme colour."""
        port, verdict = self.hovered, self.verdict
        if verdict is not None and verdict.objection:
            return verdict.objection, "error" if verdict.is_cycle else "warning"
        if port is not None:
            summary = scene.analysis.graphs[scene.graph_id].tensor(port.tensor).summary
            state = "not connected" if port.is_open else summary
            return f"{port.name}: {state}" if state else port.name, "text"
        if (card := self.block_under) is not None:
            if scene.sample_around(scene.card_of[card.item]):
                return "It stands for several. Release to open it, and connect one", "muted"
            return "Drop it on a port, or release to open the block", "muted"
        if self.preview is None or not self.is_over_nothing:
            return "", "text"
        start = self.preview.start
        if start.is_output:
            return "Release to add a node here", "muted"
        if start.is_open and scene.cards[start.card].kind is CardKind.OUTPUT:
            return "Drop it on the node that makes this output", "muted"
        return "Release to make a constant" if start.is_open else "Release to disconnect", "muted"


def paint_note(painter: QPainter, room: QRectF, at: QPointF, text: str, ink: QColor) -> None:
    """Paints a small label above and beside a point, within `room`."""
    painter.setFont(font(12))
    text, flags = printable(text[:400]), Qt.TextFlag.TextWordWrap
    area = QFontMetricsF(painter.font()).boundingRect(QRectF(0, 0, _NOTE_WIDTH, 1000), flags, text)
    area.moveBottomLeft(at + QPointF(20, -14))
    area.moveRight(min(area.right(), room.right() - 12))
    if area.top() < 8:
        area.moveTop(at.y() + 20)
    painter.setPen(QPen(theme()["border"], 1))
    painter.setBrush(theme()["panel"])
    painter.drawRoundedRect(area.adjusted(-7, -4, 7, 4), 5, 5)
    painter.setPen(ink)
    painter.drawText(area.adjusted(0, 0, 1, 0), flags, text)
