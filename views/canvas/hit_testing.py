"""Hit testing: the card or wire under the pointer, and its tooltip."""

from itertools import islice
from typing import NamedTuple

from PySide6.QtCore import QPointF
from PySide6.QtGui import QPainterPathStroker

from stitchboard.model.support.wording import listing, plural
from stitchboard.views.canvas.card_style import TITLES_ONLY, CardStyle, detail_zoom
from stitchboard.views.canvas.geometry import area_around, frame_title_rect, label_rect, wire_path
from stitchboard.views.diagram.cards import CardKind, Form, Item
from stitchboard.views.diagram.scene import Scene
from stitchboard.views.widgets.controls import tooltip

_REACH = 5.0  # pixels


class Hit(NamedTuple):
    item: Item
    card: int | None = None  # None for a wire
    wire: int | None = None  # None for a label, which stands for all the tensor's wires
    frame: int | None = None  # if its title was hit; the item is then the first that it holds


def hit_at(scene: Scene, point: QPointF, zoom: float, style: CardStyle) -> Hit | None:
    reach = _REACH / zoom
    slack = 0 if zoom >= TITLES_ONLY else reach / 2
    cards = scene.cards_in(area_around(point, slack))
    if len(cards):
        return Hit(scene.cards[cards[-1]].item, int(cards[-1]))
    if zoom < TITLES_ONLY:
        return None
    wires = [scene.wires[n] for n in scene.wires_in(area_around(point, reach))]
    for wire in wires if zoom >= detail_zoom(scene) else ():
        if wire.label_at and label_rect(wire, scene.label(wire).text, style).contains(point):
            return Hit(wire.tensor)
    number = wire_at(scene, point, reach)
    if number is not None:
        return Hit(scene.wires[number].tensor, None, number)
    for piece in scene.frame_boxes:
        if frame_title_rect(piece).contains(point):
            first = scene.outline.frames[piece.frame].cards.start
            return Hit(scene.cards[first].item, frame=piece.frame)
    return None


def wire_at(scene: Scene, point: QPointF, reach: float, apart_from: int = -1) -> int | None:
    """The wire within reach of a point, other than those of the card `apart_from`."""
    stroker = QPainterPathStroker()
    numbers: list[int] = scene.wires_in(area_around(point, reach)).tolist()
    for width in (reach / 2, 2 * reach):  # of two wires within reach, the nearer one
        stroker.setWidth(width)
        for number in (n for n in numbers if apart_from not in scene.wires[n][:2]):
            if stroker.createStroke(wire_path(scene.wires[number], scene.sideways)).contains(point):
                return number
    return None


def hit_tooltip(scene: Scene, hit: Hit) -> str:
    card = None if hit.card is None else scene.cards[hit.card]
    found = scene.analysis.graphs[scene.graph_id]
    if hit.frame is not None:
        frame = scene.outline.frames[hit.frame]
        if frame.is_sample:
            return tooltip(frame.title, "One stands for all. Double-click to show each.")
        return tooltip(frame.title, "Double-click to close.")
    if card is not None and card.block and isinstance(card.item, str):
        return tooltip(listing(card.leads_to), "Double-click to open.")
    if isinstance(hit.item, str):
        facts = found.tensor(hit.item)
        is_stub = card is not None and card.kind is CardKind.STUB
        summary = f"{facts.summary} {''.join(facts.layout)}".strip()
        return tooltip(hit.item, summary, "Click to jump to the other end." if is_stub else "")
    assert card is not None
    by_node = scene.analysis.by_node
    held = (item for item in card.holds if isinstance(item, int) and item in by_node)
    problems = [item.message for key in islice(held, 4) for item in by_node[key]][:4]
    if card.form is Form.BLOCK:
        facts_text = " · ".join(filter(None, (text for line in card.lines for text in line)))
        title = f"{card.title} {card.tag}".strip()
        return tooltip(title, card.subtitle, facts_text, *problems, "Double-click to open.")
    hint = "Double-click to open." if card.opens else ""
    if card.block:
        hint = f"Stands for {plural(len(card.selects), 'node')}. Double-click to show each."
    elif card.folded and not card.opens:
        ops = (found.nodes[int(item)].node.op_type for item in card.folded if item != card.item)
        hint = f"With {listing(ops)}. Double-click to unfold."
    detail = card.tag if card.form is not Form.CARD else ""
    title = f"{card.subtitle} ({found.nodes[hit.item].node.op_type})"
    return tooltip(title, detail, *problems, hint)
