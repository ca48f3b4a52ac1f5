"""Cards and links in rows, before anything has a position."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

from stitchboard.model.support.wording import plural
from stitchboard.views.diagram.cards import Card, CardKind, Form, Item
from stitchboard.views.diagram.reduced_graph import ReducedGraph
from stitchboard.views.diagram.shown import Frame, Shown
from stitchboard.views.diagram.wiring import Link

MAX_CONSUMERS = 8  # a tensor with more is shown as stubs
MAX_SPAN = 40  # and so is a wire that would cross more rows

Edge = tuple[int, int]


@dataclass
class Outline:
    cards: list[Card]
    frames: list[Frame]
    frame_of: list[int]  # by card: the innermost one, or -1
    links: list[Link] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    # How much each card belongs to the main path; that path is drawn straight.
    depth: list[int] = field(default_factory=list)
    height: list[int] = field(default_factory=list)

    def frames_around(self, card: int) -> list[int]:
        """The frames that hold a card, innermost first."""
        found, frame = [], self.frame_of[card]
        while frame >= 0:
            found.append(frame)
            frame = self.frames[frame].parent
        return found


def build_outline(graph: ReducedGraph, shown: Shown, apart: Collection[int] = ()) -> Outline:
    """The outline. Each frame in `apart` gets rows of its own."""
    outline = Outline(list(shown.cards), shown.frames, [-1] * len(shown.cards))
    for number, frame in enumerate(shown.frames):
        outline.frame_of[frame.cards.start : frame.cards.stop] = [number] * len(frame.cards)
    counts = Counter([link[2] for link in shown.links])
    crowded = {tensor for tensor, count in counts.items() if count > MAX_CONSUMERS}
    wired: list[Link] = []
    hidden: list[Link] = []
    served: set[str] = set()  # a crowded tensor keeps one wire
    for link in shown.links:
        source, target, tensor = link
        (hidden if tensor in served or source >= target else wired).append(link)
        if tensor in crowded:
            served.add(tensor)
    edges = sorted([link[:2] for link in wired], key=itemgetter(1))
    _weigh_paths(outline, edges)
    outline.rows = rows = _framed_rows(outline, edges, apart)
    for link in wired:
        (hidden if rows[link[1]] - rows[link[0]] > MAX_SPAN else outline.links).append(link)
    ends = [(s, t, outline.cards[s], outline.cards[t], tensor) for s, t, tensor in hidden]
    stand_in = shown.card_of.stand_in
    ends += [
        (stand_in.item(s), stand_in.item(t), graph.card(s), graph.card(t), tensor)
        for s, t, tensor in shown.cut
    ]
    _add_stubs(outline, ends)
    return outline


def _weigh_paths(outline: Outline, downwards: Sequence[Edge]) -> None:
    count = len(outline.cards)
    outline.depth = depth = [count if card.kind is CardKind.INPUT else 0 for card in outline.cards]
    outline.height = height = [0] * count
    for source, target in downwards:
        if depth[target] <= depth[source]:
            depth[target] = depth[source] + 1
    for source, target in reversed(downwards):
        if height[source] <= height[target]:
            height[source] = height[target] + 1


def _rows(spans: Sequence[int], downwards: Sequence[Edge]) -> list[int]:
    """Puts each box as low as its consumers allow, which keeps weights beside their layer."""
    rows, surplus = [0] * len(spans), [0] * len(spans)  # of wires in over wires out
    for source, target in downwards:
        surplus[source] -= 1
        surplus[target] += 1
        if rows[target] < rows[source] + spans[source]:
            rows[target] = rows[source] + spans[source]
    is_lowered = [False] * len(spans)
    for source, target in reversed(downwards):
        if not is_lowered[source] or rows[source] > rows[target] - spans[source]:
            rows[source], is_lowered[source] = rows[target] - spans[source], True
    raised = -1
    for source, target in downwards:  # back up where that shortens more wires than it lengthens
        below = rows[source] + spans[source]
        if surplus[target] > 0 and (target != raised or rows[target] < below):
            rows[target], raised = below, target
    return rows


def _rows_apart(
    rows: list[int], spans: list[int], edges: list[Edge], alone: list[int]
) -> list[int]:
    """The rows with no box beside those in `alone`. Each other goes to the side that is nearer."""
    order = sorted(range(len(rows)), key=lambda box: 2 * rows[box] + spans[box])
    rank = {box: number for number, box in enumerate(order)}
    ranked = [(rank[source], rank[target]) for source, target in edges]
    for own in map(rank.__getitem__, alone):
        ranked += [(min(own, n), max(own, n)) for n in range(len(order)) if n != own]
    found = _rows([spans[box] for box in order], sorted(ranked, key=itemgetter(1)))
    return [found[rank[box]] for box in range(len(rows))]


def _framed_rows(outline: Outline, edges: Sequence[Edge], apart: Collection[int]) -> list[int]:
    """The cards' rows. Among its siblings, a frame is one box that spans several rows."""
    frames, count = outline.frames, len(outline.cards)
    if not frames:
        return _rows([1] * count, edges)
    # Frames are numbered after the cards, and the whole graph is -1.
    ways = [[*(count + f for f in outline.frames_around(n)[::-1]), n] for n in range(count)]
    boxes: dict[int, dict[int, int]] = defaultdict(dict)  # by parent: the number of each child
    for way in ways:
        for parent, box in zip([-1, *way], way, strict=False):
            boxes[parent].setdefault(box, len(boxes[parent]))
    within: dict[int, list[Edge]] = defaultdict(list)
    for source, target in edges:
        steps = zip([-1, *ways[source]], ways[source], ways[target], strict=False)
        parent, one, other = next(step for step in steps if step[1] != step[2])
        within[parent].append((boxes[parent][one], boxes[parent][other]))
    spans, offsets = [1] * (count + len(frames) + 1), [0] * (count + len(frames))
    for parent in sorted(boxes, reverse=True):
        children, pairs = boxes[parent], within[parent]
        sizes = [spans[box] for box in children]
        rows = _rows(sizes, sorted(pairs, key=itemgetter(1)))
        if alone := [number for box, number in children.items() if box - count in apart]:
            rows = _rows_apart(rows, sizes, pairs, alone)
        top = min(rows)
        for box, row in zip(children, rows, strict=True):
            offsets[box] = row - top
        spans[parent] = max(offsets[box] + spans[box] for box in children)
    return [sum(offsets[box] for box in way) for way in ways]


def _add_stubs(outline: Outline, hidden: Iterable[tuple[int, int, Card, Card, str]]) -> None:
    """Adds a stub at each end of these wires. An end that is not shown has the number -1."""
    cards, rows = outline.cards, outline.rows

    def stub(key: Hashable, tensor: str, title: str, leads_to: tuple[Item, ...], row: int) -> int:
        outline.depth.append(-len(cards))
        outline.height.append(-3 * len(cards))
        outline.frame_of.append(-1)
        cards.append(Card(key, CardKind.STUB, tensor, title, leads_to=leads_to))
        rows.append(row)
        return len(cards) - 1

    far_ends = defaultdict(list)
    for source, target, start, end, tensor in hidden:
        if source >= 0:
            far_ends[source, tensor].append(end)
        if target >= 0:
            key: Hashable = ("from", start.key, end.key, tensor)
            far = tensor if start.leads_to else start.item  # a block's first node is not the maker
            outline.links.append(
                (stub(key, tensor, tensor, (far,), rows[target] - 1), target, tensor)
            )
    for (source, tensor), ends in far_ends.items():
        is_node = ends[0].kind is CardKind.NODE and ends[0].form is not Form.BLOCK
        only = ends[0].subtitle if is_node else ends[0].title
        title = f"to {only}" if len(ends) == 1 else f"to {plural(len(ends), 'more node')}"
        key = ("to", cards[source].key, tensor)
        place = stub(key, tensor, title, tuple(end.item for end in ends), rows[source] + 1)
        outline.links.append((source, place, tensor))
    top = min(rows, default=0)
    outline.rows = [row - top for row in rows]
