"""The canvas: the viewport, worked with mouse, wheel and keys."""

from enum import Enum, auto
from functools import partial

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QContextMenuEvent,
    QCursor,
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QNativeGestureEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QApplication, QMenu, QToolTip

from stitchboard.passes.diagram.cards import Item, Kind
from stitchboard.views.canvas.picking import Hit, describe, pick
from stitchboard.views.canvas.viewport import Viewport
from stitchboard.views.state import DocumentState
from stitchboard.views.widgets import literal

_SHIFT, _CONTROL = Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.ControlModifier
_ARROWS = {
    Qt.Key.Key_Left: (1, 0),
    Qt.Key.Key_Right: (-1, 0),
    Qt.Key.Key_Up: (0, 1),
    Qt.Key.Key_Down: (0, -1),
    Qt.Key.Key_PageUp: (0, 6),
    Qt.Key.Key_PageDown: (0, -6),
}
_KEY_STEP = 70
_MOST_LISTED = 30


class _Drag(Enum):
    PAN = auto()
    BAND = auto()
    CARDS = auto()


class Canvas(Viewport):
    menu_requested = Signal(object)  # a QPoint on the screen

    def __init__(self, state: DocumentState) -> None:
        super().__init__(state)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self._pressed: QPointF | None = None
        self._last = QPointF()
        self._drag: _Drag | None = None

    def hit(self, position: QPointF) -> Hit | None:
        if self.scene is None:
            return None
        return pick(self.scene, self.camera.to_scene(position), self.camera.zoom, self.card_style)

    def _is_stub(self, hit: Hit | None) -> bool:
        if hit is None or hit.card is None or self.scene is None:
            return False
        return self.scene.cards[hit.card].kind is Kind.STUB

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() in (Qt.MouseButton.LeftButton, Qt.MouseButton.MiddleButton):
            self._pressed = self._last = event.position()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        position = event.position()
        if self._pressed is None:
            self._hover_over(self.hit(position))
            return
        if self._drag is None:
            if (position - self._pressed).manhattanLength() < QApplication.startDragDistance():
                return
            self._drag = self._begin_drag(event, self.hit(self._pressed))
        step, self._last = position - self._last, position
        if self._drag is _Drag.PAN:
            self.camera.pan(step)
            self.moved()
        elif self._drag is _Drag.CARDS:
            self.drag_selection(step / self.camera.zoom)
        else:
            self.band = QRectF(self._pressed, position).normalized()
            self.update()

    def _hover_over(self, hit: Hit | None) -> None:
        if hit != self.hover:
            self.hover = hit
            is_link = self._is_stub(hit)
            self.setCursor(
                Qt.CursorShape.PointingHandCursor if is_link else Qt.CursorShape.ArrowCursor
            )
            self.update()

    def _begin_drag(self, event: QMouseEvent, hit: Hit | None) -> _Drag:
        if event.buttons() & Qt.MouseButton.LeftButton:
            if event.modifiers() & (_SHIFT | _CONTROL):
                return _Drag.BAND
            if hit is not None and hit.card is not None and not self._is_stub(hit):
                if hit.item not in self.state.selection:
                    self.state.select([hit.item])
                return _Drag.CARDS
        self.setCursor(Qt.CursorShape.ClosedHandCursor)
        return _Drag.PAN

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        drag, band, pressed = self._drag, self.band, self._pressed
        self._pressed = self._drag = self.band = None
        self.unsetCursor()
        if drag is _Drag.CARDS:
            self.refresh_overview()
        elif band is not None:
            self._select_within(band, adding=bool(event.modifiers() & _CONTROL))
        elif drag is None and pressed is not None and event.button() == Qt.MouseButton.LeftButton:
            self._click(self.hit(pressed), adding=bool(event.modifiers() & (_SHIFT | _CONTROL)))
        self.update()

    def _select_within(self, band: QRectF, adding: bool) -> None:
        if self.scene is not None:
            start, end = map(self.camera.to_scene, (band.topLeft(), band.bottomRight()))
            numbers = self.scene.cards_in((start.x(), start.y(), end.x(), end.y()))
            cards = (self.scene.cards[number] for number in numbers)
            inside = [card.item for card in cards if card.kind is Kind.NODE]
            self.state.select([*(self.state.selection if adding else ()), *inside])

    def _click(self, hit: Hit | None, adding: bool) -> None:
        selection = self.state.selection
        if hit is None:
            self.state.select(selection if adding else ())
        elif self._is_stub(hit) and self.scene is not None and hit.card is not None:
            self._jump(self.scene.cards[hit.card].leads_to)
        elif not adding:
            self.state.select([hit.item])
        elif hit.item in selection:
            self.state.select(item for item in selection if item != hit.item)
        else:
            self.state.select([*selection, hit.item])

    def _jump(self, ends: tuple[Item, ...]) -> None:
        state = self.state
        if len(ends) == 1:
            state.go_to(state.graph_id, ends[0])
            return
        menu, nodes = self._menu(), state.graph_analysis.nodes
        for end in ends[:_MOST_LISTED]:
            name = state.scope.label(nodes[end].node) if isinstance(end, int) else end
            menu.addAction(literal(name), partial(state.go_to, state.graph_id, end))
        menu.addSeparator()
        menu.addAction(f"Select all {len(ends):,}", lambda: state.select(ends))
        menu.popup(QCursor.pos())

    def _menu(self) -> QMenu:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        return menu

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        hit = self.hit(event.position())
        if hit is not None and isinstance(hit.item, int):
            self.open_node(hit.item)
        else:
            self.mousePressEvent(event)

    def open_node(self, node_id: int) -> None:
        """Enters a node's body, function or partition. An If asks which branch."""
        bodies = self.state.bodies(node_id)
        if len(bodies) == 1:
            self.state.enter(bodies[0][1])
        elif bodies:
            menu = self._menu()
            for title, graph_id in bodies:
                menu.addAction(literal(title), partial(self.state.enter, graph_id))
            menu.setActiveAction(menu.actions()[0])
            menu.popup(
                QCursor.pos() if self.underMouse() else self.mapToGlobal(self.middle.toPoint())
            )
        else:
            self.state.partition_requested.emit(node_id)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if event.modifiers() & _CONTROL:
            self.zoom_to(self.camera.zoom * 1.0016 ** event.angleDelta().y(), event.position())
            return
        step = (
            QPointF(event.angleDelta())
            if event.pixelDelta().isNull()
            else QPointF(event.pixelDelta())
        )
        is_plain_wheel = event.pixelDelta().isNull() and not step.x()
        sideways = self.scene is not None and self.scene.sideways
        if is_plain_wheel and sideways != bool(event.modifiers() & _SHIFT):  # it follows the flow
            step = QPointF(step.y(), 0)
        self.hover = None
        self.camera.pan(step)
        self.moved()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, selection = Qt.Key(event.key()), self.state.selection
        if key in _ARROWS and not event.modifiers() & Qt.KeyboardModifier.AltModifier:
            self.camera.pan(QPointF(*_ARROWS[key]) * _KEY_STEP)
            self.moved()
        elif key == Qt.Key.Key_Escape:
            self.state.select(())
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and selection:
            if isinstance(selection[0], int):
                self.open_node(selection[0])
        else:
            super().keyPressEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        hit = self.hit(QPointF(event.pos()))
        if hit is not None and hit.item not in self.state.selection:
            self.state.select([hit.item])
        self.menu_requested.emit(event.globalPos())

    def leaveEvent(self, event: QEvent) -> None:
        self._hover_over(None)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ToolTip and isinstance(event, QHelpEvent):
            hit = self.hit(QPointF(event.pos()))
            text = describe(self.scene, hit) if hit and self.scene else ""
            QToolTip.showText(event.globalPos(), text, self)
            return True
        pinch = Qt.NativeGestureType.ZoomNativeGesture
        if isinstance(event, QNativeGestureEvent) and event.gestureType() == pinch:
            self.zoom_to(self.camera.zoom * (1 + event.value()), event.position())
            return True
        return super().event(event)
