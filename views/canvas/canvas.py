"""The canvas: the viewport with mouse, wheel and key handling, and the editing gestures."""

from collections.abc import Callable
from enum import Enum, auto
from functools import partial

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import (
    QContextMenuEvent,
    QCursor,
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QNativeGestureEvent,
    QPainter,
    QPaintEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QApplication, QMenu, QToolTip

from stitchboard.model.ir.edits import Connect, Disconnect, Edit, SpliceNode
from stitchboard.model.ir.reach import is_defined
from stitchboard.model.support.errors import EditError
from stitchboard.passes.edits.structure.context import StructureStep
from stitchboard.passes.edits.structure.nodes import splice_port
from stitchboard.views.canvas.geometry import box_rect
from stitchboard.views.canvas.hit_testing import Hit, hit_at, hit_tooltip, wire_at
from stitchboard.views.canvas.name_field import NameField
from stitchboard.views.canvas.viewport import Viewport
from stitchboard.views.canvas.wire_tool import WireTool, paint_note
from stitchboard.views.diagram.cards import Card, CardKind, Form, Item
from stitchboard.views.diagram.ports import Port, WireEnds, all_ends, wire_ends
from stitchboard.views.diagram.scene import Scene, nearest_card, walk
from stitchboard.views.state import DocumentState
from stitchboard.views.widgets.controls import is_enter, literal
from stitchboard.views.widgets.theme import theme

_SHIFT, _CONTROL = Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.ControlModifier
_ARROWS = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}
_PAGES = {Qt.Key.Key_PageUp: (0, -6), Qt.Key.Key_PageDown: (0, 6)}
_KEY_STEP = 70
_OPENING_ZOOM = 1.24  # two notches of a wheel, or one press of a key
_MOST_LISTED = 30
_SPLICE_REACH = 22.0  # pixels
_EDGE, _EDGE_STEP = 14, 12  # a wire dragged this near the edge pans the view by so much


class _Drag(Enum):
    PAN = auto()
    BAND = auto()
    CARDS = auto()
    WIRE = auto()


class Canvas(Viewport):
    node_wanted = Signal(object, object)  # the Ends to attach it to or None, and a point in view
    constant_wanted = Signal(object, object)  # a Port that nothing feeds, and its card's item
    menu_requested = Signal(object)  # a QPoint on the screen

    def __init__(self, state: DocumentState) -> None:
        super().__init__(state)
        self.wire_tool = WireTool(self)
        self.clicked_wire: WireEnds | None = None  # if the selected tensor was clicked on a wire
        self._pointer = QPointF()
        self._splice: SpliceNode | None = None
        self._drop: tuple[Edit, QPointF] | None = None
        self._followed: object = state.history.steps[-1]
        self._edge_timer = QTimer(self, interval=16)
        self._edge_timer.timeout.connect(self._pan_at_edge)
        state.scene_changed.connect(self._follow_step)
        state.level_changed.connect(self.wire_tool.end)
        for signal in (state.scene_changed, state.level_changed, state.selection_changed):
            signal.connect(self._forget_wire)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self._pressed: QPointF | None = None
        self._last = QPointF()
        self._pressure = 1.0  # how far the user has zoomed into a closed block
        self._drag: _Drag | None = None
        self.menu_at: QPointF | None = None  # where the mouse asked for the context menu
        state.selection_changed.connect(self._describe_selection)

    def _describe_selection(self) -> None:
        """Describes the selection for screen readers, which cannot see the cards."""
        state, text = self.state, ""
        if state.scene is not None and (block := state.selected_block) is not None:
            text = f"Block {state.scene.graph.title(block)}, {len(state.selection):,} selected"
        elif len(state.selection) > 1:
            text = f"{len(state.selection):,} selected"
        elif state.selection and isinstance(item := state.selection[0], int):
            node = state.graph_analysis.nodes[item].node
            text = f"{state.scope.label(node)}, {node.op_type}"
        elif state.selection:
            text = f"Tensor {item}, {state.graph_analysis.tensor(str(item)).summary}"
        self.setAccessibleDescription(text)

    def _card(self, hit: Hit | None) -> Card | None:
        if hit is None or hit.card is None or self.scene is None:
            return None
        return self.scene.cards[hit.card]

    def _items(self, hit: Hit) -> tuple[Item, ...]:
        """The items under a hit. A block's card or title stands for all its nodes."""
        if hit.frame is not None and self.scene is not None:
            return self.scene.held_by(self.scene.outline.frames[hit.frame])
        return card.selects if (card := self._card(hit)) else (hit.item,)

    def hit(self, position: QPointF) -> Hit | None:
        if self.scene is None:
            return None
        return hit_at(self.scene, self.camera.to_scene(position), self.camera.zoom, self.card_style)

    def _is_stub(self, hit: Hit | None) -> bool:
        return (card := self._card(hit)) is not None and card.kind is CardKind.STUB

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() in (Qt.MouseButton.LeftButton, Qt.MouseButton.MiddleButton):
            self._pressed = self._last = event.position()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        position = event.position()
        if self._pressed is None:
            self._hover_over(self.hit(position), self.wire_tool.port_at(position))
            return
        if self._drag is None:
            if (position - self._pressed).manhattanLength() < QApplication.startDragDistance():
                return
            self._drag = self._begin_drag(event, self._pressed)
        step, self._last = position - self._last, position
        if self._drag is _Drag.PAN:
            self.pan(step)
        elif self._drag is _Drag.CARDS:
            self.drag_cards(position, step)
        elif self._drag is _Drag.WIRE:
            self.drag_wire(position)
        else:
            self.band = QRectF(self._pressed, position).normalized()
            self.update()

    def _hover_over(self, hit: Hit | None, port: Port | None = None) -> None:
        if (hit, port) != (self.hover, self.wire_tool.hovered):
            self.hover, self.wire_tool.hovered = hit, port
            shapes = Qt.CursorShape
            plain = shapes.PointingHandCursor if self._is_stub(hit) else shapes.ArrowCursor
            self.setCursor(shapes.CrossCursor if port else plain)
            self.update()

    def _begin_drag(self, event: QMouseEvent, start: QPointF) -> _Drag:
        hit = self.hit(start)
        if event.buttons() & Qt.MouseButton.LeftButton:
            if event.modifiers() & (_SHIFT | _CONTROL):
                return _Drag.BAND
            if (port := self.wire_tool.port_at(start)) is not None:
                self.hover = None
                self.wire_tool.begin(port)
                return _Drag.WIRE
            is_movable = hit is not None and (hit.card is not None or hit.frame is not None)
            if hit is not None and is_movable and not self._is_stub(hit):
                if not set(self.state.selection).issuperset(self._items(hit)):
                    self.state.select(self._items(hit))
                return _Drag.CARDS
        self.setCursor(Qt.CursorShape.ClosedHandCursor)
        return _Drag.PAN

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        drag, band, pressed = self._drag, self.band, self._pressed
        self._pressed = self._drag = self.band = None
        self.unsetCursor()
        if drag is _Drag.CARDS:
            self.drop_cards()
        elif drag is _Drag.WIRE:
            self.drop_wire()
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
            inside = [item for card in cards if card.kind is CardKind.NODE for item in card.holds]
            self.state.select([*(self.state.selection if adding else ()), *inside])

    def _click(self, hit: Hit | None, adding: bool) -> None:
        selection = self.state.selection
        if hit is None:
            self.state.select(selection if adding else ())
        elif (card := self._card(hit)) and card.kind is CardKind.STUB:
            self._jump(card.leads_to)
        elif not adding:
            self.state.select(self._items(hit))
            self.clicked_wire = self.ends_of(hit)
        elif hit.item in selection:
            dropped = set(self._items(hit))
            self.state.select(item for item in selection if item not in dropped)
        else:
            self.state.select([*selection, *self._items(hit)])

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
        card = self._card(hit)
        if hit is not None and hit.frame is not None and self.scene is not None:
            frame, navigation = self.scene.outline.frames[hit.frame], self.navigation
            (navigation.open_block if frame.is_sample else navigation.close_block)(frame.block)
        elif card is not None and (card.opens or card.folded):
            self.open_card(card)
        elif (
            not self.is_editable
            or self.scene is None
            or self._is_stub(hit)
            or event.modifiers()
            or event.button() != Qt.MouseButton.LeftButton
        ):
            self.mousePressEvent(event)
        elif hit is None:
            self.node_wanted.emit(None, event.position())
        else:
            self.rename(hit.item)

    def open_card(self, card: Card) -> None:
        if card.opens and not card.block:
            self.open_node(int(card.item))
        else:
            self.navigation.open_card(card)

    def selection_opener(self, enters: bool = True) -> Callable[[], object] | None:
        """What opens the selected block or card, if it can be. It may enter a body if `enters`."""
        scene, selection = self.scene, self.state.selection
        if scene is None or not selection or selection[0] not in scene.card_of:
            return None
        card, block = scene.cards[scene.card_of[selection[0]]], self.state.selected_block
        if block is not None and not scene.view.focus and not scene.level.shows_each(block):
            return partial(self.navigation.open_block, block)
        if card.block and selection == card.selects:
            return partial(self.navigation.open_card, card)
        if card.block or selection != card.selects:
            return None
        if enters and card.opens:
            return partial(self.open_card, card)
        return partial(self.navigation.open_card, card) if card.folded else None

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

    def zoom_by(self, factor: float, at: QPointF | None = None) -> None:
        """Zooms. From full size on, zooming into a closed block opens it instead."""
        card = self._card(self.hit(self.middle if at is None else at))
        if factor > 1 and self.camera.zoom >= 1 and card is not None and card.form is Form.BLOCK:
            self._pressure *= factor
            if self._pressure >= _OPENING_ZOOM:
                self._pressure = 1.0
                self.navigation.open_card(card)
        else:
            self._pressure = 1.0
            self.zoom_to(self.camera.zoom * factor, at)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if event.modifiers() & _CONTROL:
            self.zoom_by(1.0016 ** event.angleDelta().y(), event.position())
            return
        step = QPointF(event.angleDelta() if event.pixelDelta().isNull() else event.pixelDelta())
        is_plain_wheel = event.pixelDelta().isNull() and not step.x()
        sideways = self.scene is not None and self.scene.sideways
        if is_plain_wheel and sideways != bool(event.modifiers() & _SHIFT):  # it follows the flow
            step = QPointF(step.y(), 0)
        self.hover = None
        self.pan(step)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, selection = Qt.Key(event.key()), self.state.selection
        modifiers = event.modifiers()
        if key in _PAGES or (key in _ARROWS and modifiers & _CONTROL):
            self.pan(QPointF(*(_PAGES | _ARROWS)[key]) * -_KEY_STEP)
        elif key in _ARROWS and not modifiers & Qt.KeyboardModifier.AltModifier:
            self._walk(_ARROWS[key], adding=bool(modifiers & _SHIFT))
        elif key == Qt.Key.Key_Escape and self._drag is _Drag.WIRE:
            self.wire_tool.end()
            self._pressed = self._drag = None
            self.update()
        elif key == Qt.Key.Key_Escape and not selection and self.scene and self.scene.view.focus:
            self.navigation.focus_on(())
        elif key == Qt.Key.Key_Escape:
            self.state.select(())
        elif is_enter(event) and selection:
            if opener := self.selection_opener():
                opener()
        else:
            super().keyPressEvent(event)

    def _walk(self, step: tuple[int, int], adding: bool) -> None:
        """Selects the card next to the last selected one, or else the middle one in view."""
        scene, selection = self.scene, self.state.selection
        if scene is None or self._drag is not None:
            return
        if selection and selection[-1] in scene.card_of:
            number = walk(scene, selection[-1], step)
        else:
            middle = self.camera.to_scene(self.middle)
            number = nearest_card(scene, (middle.x(), middle.y()))
        if number is not None:
            items = dict.fromkeys(scene.cards[number].selects)
            self.state.select([*(i for i in selection if adding and i not in items), *items])
            self.scroll_to(scene.cards[number].item)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        """Asks for a menu: on the selection for the menu key, or on what is under the mouse."""
        is_mouse = event.reason() is QContextMenuEvent.Reason.Mouse
        self.menu_at = QPointF(event.pos()) if is_mouse else None
        hit = self.hit(QPointF(event.pos()))
        if is_mouse and hit is not None and hit.item not in self.state.selection:
            self.state.select(self._items(hit))
        if is_mouse and hit is not None and len(self.state.selection) == 1:
            self.clicked_wire = self.ends_of(hit)
        self.menu_requested.emit(event.globalPos())

    def leaveEvent(self, event: QEvent) -> None:
        if self._drag is None:
            self._hover_over(None)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ToolTip and isinstance(event, QHelpEvent):
            hit = None if self.wire_tool.hovered else self.hit(QPointF(event.pos()))
            text = hit_tooltip(self.scene, hit) if hit and self.scene else ""
            QToolTip.showText(event.globalPos(), text, self)
            return True
        pinch = Qt.NativeGestureType.ZoomNativeGesture
        if isinstance(event, QNativeGestureEvent) and event.gestureType() == pinch:
            self.zoom_by(1 + event.value(), event.position())
            return True
        return super().event(event)

    def _forget_wire(self) -> None:
        self.clicked_wire = None

    def ends_of(self, hit: Hit | None) -> WireEnds | None:
        """The ends of the wire that was hit, or None if it is loose. A label gives all ends."""
        scene = self.scene
        if scene is None or hit is None or hit.card is not None or hit.frame is not None:
            return None
        if not is_defined(scene.scope, tensor := str(hit.item)):
            return None
        graph = scene.scope.graph
        return all_ends(graph, tensor) if hit.wire is None else wire_ends(scene, hit.wire)

    def request(self, edit: Edit, at: QPointF | None = None) -> None:
        """Requests an edit. The cards that it makes are put at `at` in the view, if given."""
        self._drop = None if at is None else (edit, at)
        self.state.edit_requested.emit(edit)

    def _follow_step(self) -> None:
        """Selects what a new step has made. Undo and redo leave the view alone."""
        self.wire_tool.end()
        scene, step = self.scene, self.state.history.steps[-1]
        if scene is None or step is self._followed or step.model is not scene.analysis.model:
            return
        self._followed = step
        if not isinstance(step, StructureStep):
            return
        made = [item for item in step.made if item in scene.graph.wiring.vertex_of]
        nodes = self.state.graph_analysis.nodes
        inspected = (nodes[item].node for item in self.state.selection[:1] if isinstance(item, int))
        if not made or any(made[0] in node.inputs for node in inspected):
            return  # a node stays selected while its constants are edited
        drop = self._drop[1] if self._drop is not None and self._drop[0] is step.edit else None

        def arrive() -> None:
            if drop is not None:
                self.put(made, drop)
            else:
                self.scroll_to(made[0])
            # Only once the panels have the scene.
            QTimer.singleShot(0, self, lambda: self._select_made(made))

        # What has landed among other nodes in a closed block is brought out.
        number = scene.card_of.get(made[0])
        is_hidden = number is None or not set(made).issuperset(scene.cards[number].selects)
        self._when_drawn(lambda: is_hidden and self.navigation.uncover(made[:1]), arrive)

    def _select_made(self, made: list[Item]) -> None:
        if self.scene is not None and all(item in self.scene.card_of for item in made):
            self.state.select(made)

    def rename(self, item: Item) -> None:
        self.reveal(item, partial(NameField, self, item))

    def drag_wire(self, position: QPointF) -> None:
        self._pointer = position
        self.wire_tool.move(position)
        self._edge_timer.start()
        self.update()

    def _pan_at_edge(self) -> None:
        inner = QRectF(self.rect()).adjusted(_EDGE, _EDGE, -_EDGE, -_EDGE)
        x, y = self._pointer.x(), self._pointer.y()
        if self.wire_tool.preview is None or inner.contains(self._pointer):
            self._edge_timer.stop()
            return
        way = QPointF(
            (x < inner.left()) - (x > inner.right()), (y < inner.top()) - (y > inner.bottom())
        )
        self.camera.pan(way * _EDGE_STEP)
        self.wire_tool.move(self._pointer)
        self.moved()

    def drop_wire(self) -> None:
        tool, scene = self.wire_tool, self.scene
        preview, verdict, is_over_nothing = tool.preview, tool.verdict, tool.is_over_nothing
        block = tool.block_under
        tool.end()
        if preview is None or scene is None:
            return
        start, card = preview.start, scene.cards[preview.start.card]
        if verdict is not None and verdict.is_cycle:
            self.state.edit_refused.emit(verdict.edit, EditError(verdict.objection))
        elif verdict is not None:
            self.request(verdict.edit)
        elif block is not None:
            self.navigation.open_card(block)
        elif not is_over_nothing:
            return
        elif start.is_output:
            self.node_wanted.emit(WireEnds(start.tensor), self._pointer)
        elif start.is_open:
            if card.kind is not CardKind.OUTPUT:
                self.constant_wanted.emit(start, start.tensor if start.readers else card.item)
        elif start.readers:
            self.request(Disconnect(scene.graph_id, start.tensor, start.readers))
        elif isinstance(card.item, int):
            self.request(Connect(card.item, start.number, ""))
        else:
            self.request(Disconnect(scene.graph_id, start.tensor, to_output=True))

    def drag_cards(self, position: QPointF, step: QPointF) -> None:
        """Drags the selection. A wire lights up if the dragged node can be spliced into it."""
        self.drag_selection(step / self.camera.zoom)
        scene, selection = self.scene, self.state.selection
        self._pointer, self._splice, self.hover = position, None, None
        if scene is None or not self.is_editable or len(selection) != 1:
            return
        key, nodes = selection[0], self.state.graph_analysis.nodes
        if (
            isinstance(key, int)
            and key in scene.card_of
            and splice_port(scene.scope, nodes[key].node) is not None
        ):
            wire = self._wire_under(scene, scene.card_of[key], position)
            if wire is not None and is_defined(scene.scope, scene.wires[wire].tensor):
                self._splice = SpliceNode(key, *wire_ends(scene, wire))
                self.hover = Hit(self._splice.tensor, None, wire)

    def _wire_under(self, scene: Scene, card: int, position: QPointF) -> int | None:
        reach = _SPLICE_REACH / self.camera.zoom
        points = (self.camera.to_scene(position), box_rect(scene, card).center())
        found = (wire_at(scene, point, reach, apart_from=card) for point in points)
        return next((wire for wire in found if wire is not None), None)

    def drop_cards(self) -> None:
        splice, hover, self._splice = self._splice, self.hover, None
        if splice is None or hover is None or hover.wire is None or self.scene is None:
            self.apply_arrangement()
            return
        pins, wire = self.arrangement.pins_of(self.scene), self.scene.wires[hover.wire]
        if not any(self.scene.cards[end].key in pins for end in wire[:2]):
            pins.pop(splice.node, None)  # the layout makes room for it in the chain
        self.request(splice)
        self.arranged.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        painter = QPainter(self)
        self.wire_tool.paint(painter)
        if self._splice is not None:
            text = f"Release to splice it into {self._splice.tensor}"
            paint_note(painter, QRectF(self.rect()), self._pointer, text, theme()["accent"])
