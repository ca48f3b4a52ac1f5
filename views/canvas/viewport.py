"""The viewport: a scene in the user's arrangement, of which only the part in view is painted."""

from collections.abc import Callable, Container, Hashable, Iterable
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from stitchboard.model.ops.definition import Family
from stitchboard.passes.edits.structure.context import StructureStep
from stitchboard.views.canvas.brush import Emphasis
from stitchboard.views.canvas.card_style import FULL_DETAIL, TITLES_ONLY, CardStyle, detail_zoom
from stitchboard.views.canvas.geometry import Camera, as_rect, box_rect, fitting_zoom
from stitchboard.views.canvas.hit_testing import Hit
from stitchboard.views.canvas.legend import Legend
from stitchboard.views.canvas.minimap import Minimap, Overview
from stitchboard.views.canvas.navigation import Navigation
from stitchboard.views.canvas.painter import ScenePainter
from stitchboard.views.diagram.arrangement import Arrangement
from stitchboard.views.diagram.blocks import Block
from stitchboard.views.diagram.cards import CardKind, Item
from stitchboard.views.diagram.overlay import FROM_A_RUN, Overlay
from stitchboard.views.diagram.reduction import Aid
from stitchboard.views.diagram.scene import Scene
from stitchboard.views.state import DocumentState
from stitchboard.views.widgets import theme

_MOST_DRAWN = 1000  # beyond this many cards in view, they are drawn as one image
_READABLE_ZOOM = 0.85
_TALL = 700  # pixels; a canvas this high starts at 100%
_EDGE = 24.0
_HOW_TO_START = "This graph is empty.\nRight-click to add an input, or double-click to add a node."


class Viewport(QWidget):
    view_changed = Signal()
    arranged = Signal()  # the user has changed `arrangement`

    def __init__(self, state: DocumentState) -> None:
        super().__init__(accessibleName="Graph")
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumSize(240, 160)
        self.state = state
        self.scene: Scene | None = None
        self.camera = Camera()
        self.card_style = CardStyle()
        self.hover: Hit | None = None
        self.band: QRectF | None = None
        self.wants_minimap = True
        self._bounds = QRectF(0, 0, 1, 1)
        self._overview: Overview | None = None
        self._found: frozenset[Item] = frozenset()
        self._emphasis = Emphasis()
        self._is_framed = False
        self._fitted: Camera | None = None  # as `fit` left it
        self._cameras: dict[int, Camera] = {}  # by graph: where the user last looked
        self.navigation = Navigation(state)
        self._overlay: Overlay | None = None  # with one figure for each card
        self._automatic: Scene | None = None  # the scene in view, as the automatic layout has it
        self._awaited: Callable[[], object] | None = None  # for the scene that was asked for
        self._minimap = Minimap(self)
        self._minimap.hide()
        self.legend = Legend(self)
        self._minimap.moved.connect(self.centre_on)
        state.scene_changed.connect(self.take_scene)
        state.level_changed.connect(self.take_scene)
        state.selection_changed.connect(self._refresh_emphasis)
        state.revealed.connect(self.reveal)
        state.block_revealed.connect(self.reveal_block)
        state.overlay_changed.connect(self._recolour)
        theme.current.changed.connect(self._recolour)

    @property
    def arrangement(self) -> Arrangement:
        return self.navigation.arrangement

    @property
    def middle(self) -> QPointF:
        return QRectF(self.rect()).center()

    @property
    def visible_area(self) -> QRectF:
        return as_rect(self.camera.area(self.size()))

    @property
    def is_editable(self) -> bool:
        return self.state.read_only is None and self.state.fixed_overlay is None

    def show_scene(self, new: Scene, pinned: Container[Hashable] = ()) -> None:
        old = self.scene
        if old is not None and old.sideways != new.sideways:
            self._cameras.clear()
        self.scene, self.hover = new, None
        if old is not None and old.graph_id == new.graph_id:
            self._fitted = None  # after a change, nothing moves when a panel grows
            was_whole = self.visible_area.contains(self._bounds)
            is_anchored = self._keep_block_still(old, new) or self._keep_anchor_still(
                old, new, pinned
            )
            enough = min(_READABLE_ZOOM, self.camera.zoom)
            is_small = fitting_zoom(as_rect(new.bounds), self.size()) >= enough
            if self._starts_afresh(old, new) and (was_whole or is_small or not is_anchored):
                self._is_framed = False
        else:
            if old is not None:
                self._cameras[old.graph_id] = self.camera
            self._is_framed = new.graph_id in self._cameras
            self.camera = self._cameras.get(new.graph_id, Camera())
        self._recolour()
        self._show_first_view()

    def _starts_afresh(self, old: Scene, new: Scene) -> bool:
        """Whether a scene is another picture: after a large pass, or with other aids or focus."""
        history = self.state.history
        is_by_hand = isinstance(history.steps[history.position], StructureStep)
        is_other = replace(old.view, level=None) != replace(new.view, level=None)
        return is_other or old.sideways != new.sideways or (new.is_remade and not is_by_hand)

    def _recolour(self) -> None:
        had_overlay = self._overlay is not None
        self._overlay = self.scene.overlaid(self.state.overlay) if self.scene else None
        self._refresh_emphasis()
        self.refresh_overview()
        state = self.state
        if self.scene is not None and (
            state.overlay or (self.legend.isVisible() and not had_overlay)
        ):
            self.show_legend()
        else:
            self.legend.hide()

    def show_legend(self) -> None:
        state = self.state
        cards = state.scene.cards if state.scene else ()
        present = {card.family for card in cards if card.kind is CardKind.NODE}
        is_stale = state.is_stale and state.measure in FROM_A_RUN
        size = None if self.legend.isHidden() else self.legend.size()
        self.legend.describe(self._overlay, [item for item in Family if item in present], is_stale)
        is_whole = self.visible_area.contains(self._bounds)
        if size != self.legend.size() and is_whole and self._is_under_legend():
            self.fit()

    def _is_under_legend(self) -> bool:
        if self.scene is None or self.legend.isHidden():
            return False
        corner = self.legend.geometry().bottomRight()
        return len(self.scene.cards_in(self.camera.area(QSize(corner.x(), corner.y())))) > 0

    def _keep_block_still(self, old: Scene, new: Scene) -> bool:
        """Keeps the start of the block that was opened or closed where it is on screen."""
        still, self.navigation.still = self.navigation.still, None
        if still is None or not all(still[0] in scene.card_of for scene in (old, new)):
            return False
        was, now = (_block_rect(scene, *still) for scene in (old, new))
        start = (lambda r: QPointF(r.left(), r.center().y())) if new.sideways else _top_middle
        at = self.camera.to_view(start(was))
        if not QRectF(self.rect()).contains(at):
            at = (
                QPointF(_EDGE, self.middle.y()) if new.sideways else QPointF(self.middle.x(), _EDGE)
            )
        self.camera.put(start(now), at)
        return True

    def _keep_anchor_still(self, old: Scene, new: Scene, pinned: Container[Hashable]) -> bool:
        """Keeps a card where it is on screen: one put there, a selected one, or the middle one."""
        centre, selected = self.camera.to_scene(self.middle), set(self.state.selection)
        shown = old.cards_in(self.camera.area(self.size()), _MOST_DRAWN).tolist()
        kept = [
            n
            for n in shown
            if old.cards[n].kind not in (CardKind.STUB, CardKind.LOOSE)
            and old.cards[n].item in new.card_of
        ]

        def remoteness(number: int) -> tuple[bool, bool, bool, float]:
            card, now = old.cards[number], new.cards[new.card_of[old.cards[number].item]]
            distance = (box_rect(old, number).center() - centre).manhattanLength()
            is_other = card.kind is not now.kind  # an output's card may have become a wire
            return is_other, card.key not in pinned, card.item not in selected, distance

        if kept and old.boxes is not new.boxes:
            anchor = min(kept, key=remoteness)
            was, now = box_rect(old, anchor), box_rect(new, new.card_of[old.cards[anchor].item])
            if old.sideways == new.sideways:
                self.camera.put(now.topLeft(), self.camera.to_view(was.topLeft()))
            else:
                self.camera.put(now.center(), self.middle)
        return bool(kept)

    def _show_first_view(self) -> None:
        """Shows all of an overview or a small graph, or the start of a large one, once."""
        if self._is_framed or self.scene is None or not self.isVisible():
            return
        self._is_framed = True
        is_overview = self.scene.view.aids & (Aid.BLOCKS | Aid.WRAPS) or self.scene.view.focus
        least = TITLES_ONLY if is_overview else _READABLE_ZOOM - 0.15
        if fitting_zoom(self._bounds, self.size()) >= least:
            self.fit()
            return
        first = box_rect(self.scene, 0)
        self.camera.zoom = 1.0 if self.height() >= _TALL else _READABLE_ZOOM
        self.camera.put(self._bounds.center(), self.middle)
        visible = self.visible_area
        if self.scene.sideways:
            fits = self._bounds.height() <= visible.height()
            across = (self._bounds if fits else first).center().y()
            self.camera.put(QPointF(first.left(), across), QPointF(_EDGE, self.middle.y()))
        else:
            fits = self._bounds.width() <= visible.width()
            across = (self._bounds if fits else first).center().x()
            self.camera.put(QPointF(across, first.top()), QPointF(self.middle.x(), _EDGE))
        self.moved()

    def refresh_overview(self) -> None:
        if self.scene is not None:
            self._bounds = as_rect(self.scene.bounds)
            self._overview = Overview(self.scene, theme.theme(), self._overlay)
            self._minimap.show_overview(self._overview)
        self.moved()

    def moved(self) -> None:
        self.camera.keep_near(self._bounds, self.size())
        visible = self.visible_area
        has_room = self.height() > self._minimap.height() + 40
        is_needed = self.scene is not None and not visible.contains(self._bounds)
        self._minimap.setVisible(self.wants_minimap and has_room and is_needed)
        self._minimap.move(
            self.width() - self._minimap.width() - 10, self.height() - self._minimap.height() - 10
        )
        self._minimap.show_viewport(visible)
        self.update()
        self.view_changed.emit()

    def pan(self, pixels: QPointF) -> None:
        self.camera.pan(pixels)
        self.moved()

    def fit(self) -> None:
        """Shows all of the graph: beside or below the legend, if that would cover a card."""
        whole, legend = self.rect(), self.legend.geometry()
        beside = [whole.adjusted(legend.right(), 0, 0, 0), whole.adjusted(0, legend.bottom(), 0, 0)]
        for rooms in ([whole], beside):
            room = max(rooms, key=lambda room: fitting_zoom(self._bounds, room.size()))
            self.camera.zoom = fitting_zoom(self._bounds, room.size())
            self.camera.put(self._bounds.center(), QRectF(room).center())
            if not self._is_under_legend():
                break
        self.moved()
        self._fitted = replace(self.camera)

    @property
    def is_fitted(self) -> bool:
        return self.camera == self._fitted

    def centre_on(self, point: QPointF) -> None:
        self.camera.put(point, self.middle)
        self.moved()

    def zoom_to(self, zoom: float, at: QPointF | None = None) -> None:
        least = min(0.1, fitting_zoom(self._bounds, self.size()))
        self.camera.zoom_at(self.middle if at is None else at, max(zoom, least))
        self.moved()

    def reveal(self, item: Item, then: Callable[[], object] | None = None) -> None:
        """Brings an item into view at a readable zoom, and first opens all that hides it."""

        def arrive() -> None:
            self._bring_into_view(item)
            if then is not None:
                then()

        if self.scene is not None:
            self._when_drawn(partial(self.navigation.uncover, [item]), arrive)

    def look_at(self, item: Item, place: QPointF, zoom: float, shown: Iterable[Item]) -> None:
        """Opens all that hides the `shown` items, and puts an item's card at a place."""

        def arrive() -> None:
            assert self.scene is not None
            self._is_framed, self.camera.zoom = True, zoom
            self.camera.put(box_rect(self.scene, self.scene.card_of[item]).center(), place)
            self.moved()

        self._when_drawn(partial(self.navigation.uncover, shown), arrive)

    def reveal_block(self, block: Block) -> None:
        """Brings a block into view, open or closed as it is."""
        if self.scene is not None:
            first = self.scene.graph.tree.items(block)[0]
            self._when_drawn(
                partial(self.navigation.uncover_block, block), partial(self.scroll_to, first)
            )

    def _when_drawn(self, ask: Callable[[], bool], then: Callable[[], object]) -> None:
        self._awaited = then
        if not ask():
            self._awaited = None
            then()

    def _bring_into_view(self, item: Item) -> None:
        if self.scene is None or item not in self.scene.card_of:
            return
        self._is_framed = True
        area = box_rect(self.scene, self.scene.card_of[item])
        if self.camera.zoom < detail_zoom(self.scene):
            self.camera.zoom = _READABLE_ZOOM
        elif self.visible_area.contains(area):
            return
        self.centre_on(area.center())

    def mark_found(self, items: Iterable[Item]) -> None:
        self._found = frozenset(items)
        self._refresh_emphasis()

    def _refresh_emphasis(self) -> None:
        if self.scene is None:
            return
        cards, places = self.scene.cards, self.scene.card_of

        def shown(items: Iterable[Item]) -> set[int]:
            return {places[item] for item in items if item in places}

        selection = set(self.state.selection)
        if len(selection) > len(cards):  # as when a large block is selected
            own_cards = {n for n, card in enumerate(cards) if card.item in selection}
        else:
            own_cards = {n for n in shown(selection) if not selection.isdisjoint(cards[n].holds)}
        around = (
            self.navigation.open_around(self.state.selection) if self.scene.outline.frames else []
        )
        whole = {block for block, held in around if len(held) == len(selection)}
        frames = {n for n, frame in enumerate(self.scene.outline.frames) if frame.block in whole}
        self._emphasis = Emphasis(
            () if frames else own_cards, found=shown(self._found), tensors=selection,
            overlay=self._overlay, frames=frames,
        )  # fmt: skip
        self.update()

    def _with_hover(self, scene: Scene) -> Emphasis:
        if self.hover is None:
            return self._emphasis
        if self.hover.wire is not None:
            return replace(self._emphasis, wires={self.hover.wire})
        if self.hover.frame is not None:
            return self._emphasis
        if self.hover.card is None:
            return replace(self._emphasis, tensors={*self.state.selection, self.hover.item})
        wires = scene.wires_of(self.hover.card)
        near = {self.hover.card, *scene.neighbours(self.hover.card)}
        return replace(self._emphasis, near=near, wires=set(wires))

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, colours, camera = QPainter(self), theme.theme(), self.camera
        painter.fillRect(self.rect(), colours["canvas"])
        scene = self.scene
        if scene is None or self._overview is None or not scene.cards:
            painter.setPen(colours["muted"])
            empty = _HOW_TO_START if self.is_editable else "This graph is empty."
            text = "Checking and laying out…" if scene is None else empty
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, text)
            return
        area = camera.area(self.size(), margin=14 / min(camera.zoom, 1))
        if len(scene.cards_in(area, 4 * _MOST_DRAWN)) > _MOST_DRAWN:
            image = self._overview.image(camera.area(self.size()), self.width(), self.height())
            painter.drawImage(0, 0, image)
        else:
            painter.save()
            painter.scale(camera.zoom, camera.zoom)
            painter.translate(-camera.left, -camera.top)
            emphasis = self._with_hover(scene)
            ScenePainter(painter, scene, colours, self.card_style, emphasis).paint(
                area, camera.zoom
            )
            painter.restore()
        if self.band is not None:
            tint = QColor(colours["accent"])
            tint.setAlpha(30)
            painter.setPen(QPen(colours["accent"], 1))
            painter.setBrush(tint)
            painter.drawRect(self.band)

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self.is_fitted and not self.state.selection:
            self.fit()
        elif self._is_framed and event.oldSize().isValid():  # the flow stays in the middle
            grown = event.size() - event.oldSize()
            sideways = self.scene is not None and self.scene.sideways
            self.camera.pan(
                QPointF(0, grown.height() / 2) if sideways else QPointF(grown.width() / 2, 0)
            )
            self._keep_selection_in_view(event.oldSize())
        self.moved()

    def _keep_selection_in_view(self, old_size: QSize) -> None:
        """Pans to the selected node if a growing panel has covered it."""
        scene, selection = self.scene, self.state.selection
        if scene is None or len(selection) != 1 or self.height() >= old_size.height():
            return
        was_in_view = scene.cards_in(self.camera.area(old_size)).tolist()
        if scene.card_of.get(selection[0]) in was_in_view and self.camera.zoom >= FULL_DETAIL:
            self.scroll_to(selection[0])

    def showEvent(self, event: QShowEvent) -> None:
        self._show_first_view()

    def take_scene(self) -> None:
        automatic = self.state.scene
        assert automatic is not None
        has_more_to_store = self.navigation.take(automatic)
        self.arrangement.carry_over(self._automatic, automatic)
        self._automatic = automatic
        self.show_scene(self.arrangement.apply(automatic), self.arrangement.pins_of(automatic))
        if has_more_to_store:
            self.arranged.emit()
        if self._awaited is not None:
            then, self._awaited = self._awaited, None
            then()

    def scroll_to(self, item: Item) -> None:
        """Pans just far enough to show the item's card, and leaves the zoom alone."""
        if self.scene is None or item not in self.scene.card_of:
            return
        margin = 24 / self.camera.zoom
        box = box_rect(self.scene, self.scene.card_of[item])
        view = as_rect(self.camera.area(self.size(), -margin))
        across = min(view.right() - box.right(), 0) + max(view.left() - box.left(), 0)
        down = min(view.bottom() - box.bottom(), 0) + max(view.top() - box.top(), 0)
        self.pan(QPointF(across, down) * self.camera.zoom)

    def drag_selection(self, by: QPointF) -> None:
        scene = self.scene
        assert scene is not None
        numbers = {scene.card_of[i] for i in self.state.selection if i in scene.card_of}
        self.arrangement.pin(scene, numbers, (by.x(), by.y()))
        offsets = dict.fromkeys(numbers, (by.x(), by.y()))
        self.scene = scene.moved(self.arrangement.with_attached(scene, offsets))
        self.update()

    def put(self, items: list[Item], at: QPointF) -> None:
        """Moves these cards together, so that the first lies at a point in the view."""
        assert self._automatic is not None
        numbers = [self._automatic.card_of[i] for i in items if i in self._automatic.card_of]
        if not numbers:
            return
        by = self.camera.to_scene(at) - box_rect(self._automatic, numbers[0]).center()
        self.arrangement.pin(self._automatic, numbers, (by.x(), by.y()))
        self.apply_arrangement()

    def apply_arrangement(self) -> None:
        if self._automatic is not None:
            self.scene = self.arrangement.apply(self._automatic)
            self.refresh_overview()
            self.arranged.emit()

    def show_overview(self) -> None:
        self._when_drawn(self.navigation.show_overview, self._frame_anew)
        self.arranged.emit()

    def close_all(self) -> None:
        self._when_drawn(self.navigation.close_all, self._frame_anew)

    def _frame_anew(self) -> None:
        self._is_framed = False
        self._show_first_view()

    def show_every_node(self) -> None:
        self.navigation.show_every_node()
        self.arranged.emit()

    def tidy(self) -> None:
        if self._automatic is not None:
            self.arrangement.tidy(self._automatic)
            self.show_scene(self._automatic)
            self.arranged.emit()
            if self._automatic.wires.layout.breaks or self._automatic.outline.frames:
                self.navigation.wrap_anew()


def _top_middle(area: QRectF) -> QPointF:
    return QPointF(area.center().x(), area.top())


def _block_rect(scene: Scene, item: Item, key: str) -> QRectF:
    """The frame of the block with this key, or else the card of an item in it."""
    for piece in scene.frame_boxes:
        if scene.outline.frames[piece.frame].block.key == key:
            return as_rect(piece.box)
    return box_rect(scene, scene.card_of[item])
