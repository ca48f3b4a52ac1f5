"""The frames of open blocks: the room that they need, and their boxes."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from stitchboard.views.diagram.boxes import Area, Boxes, Floats, Numbers, overlapping
from stitchboard.views.diagram.cards import CardKind
from stitchboard.views.diagram.outline import Outline

TITLE, INSET = 38.0, 13.0  # the room above a frame's contents, and on their other sides


class FrameBox(NamedTuple):
    """A frame, or the piece of it that lies in one column."""

    frame: int
    box: Area
    is_continued: bool


class FrameRoom(NamedTuple):
    across: Floats  # by card: for the frames on both of its sides
    apart: Floats  # the part of that which the other cards of its row do not share
    before: Floats  # by row
    after: Floats
    depth: Numbers  # by row: how many frames go on from it to the next


def frame_room(outline: Outline, sideways: bool) -> FrameRoom:
    rows = outline.rows
    count, sides = max(rows, default=-1) + 1, 2 * (TITLE if sideways else INSET)
    (across, apart), (before, after) = np.zeros((2, len(rows))), np.zeros((2, count))
    room = FrameRoom(across, apart, before, after, np.zeros(count, np.intp))
    spans = [rows[frame.cards.start : frame.cards.stop] for frame in outline.frames]
    first, last = list(map(min, spans)), list(map(max, spans))
    for start, end in zip(first, last, strict=True):
        room.depth[start:end] += 1
    for card, row in enumerate(rows) if outline.frames else ():
        around = outline.frames_around(card)
        room.across[card] = len(around) * sides
        starting = sum(first[frame] == row for frame in around) * (INSET if sideways else TITLE)
        room.before[row] = max(room.before[row], starting)
        room.after[row] = max(room.after[row], sum(last[f] == row for f in around) * INSET)
    shared: dict[int, set[int]] = {}  # by row
    for card, row in enumerate(rows) if outline.frames else ():
        if outline.cards[card].kind is not CardKind.STUB:
            around = outline.frames_around(card)
            shared[row] = shared.get(row, set(around)).intersection(around)
    for card, row in enumerate(rows) if shared else ():
        room.apart[card] = max(0, room.across[card] - len(shared.get(row, ())) * sides)
    return room


def frame_boxes(outline: Outline, extents: Boxes, column_of: Numbers) -> list[FrameBox]:
    """The frames around these extents of the cards, outer before inner."""
    pieces: list[dict[int, Area]] = [{} for _ in outline.frames]

    def widen(frame: int, column: int, box: Area) -> None:
        old = pieces[frame].get(column, box)
        pieces[frame][column] = (
            min(old[0], box[0]), min(old[1], box[1]), max(old[2], box[2]), max(old[3], box[3]),
        )  # fmt: skip

    for card, frame in enumerate(outline.frame_of) if outline.frames else ():
        if frame >= 0:
            widen(frame, column_of.item(card), tuple(extents[card].tolist()))
    for frame in reversed(range(len(pieces))):
        for column, (left, top, right, bottom) in pieces[frame].items():
            pieces[frame][column] = box = left - INSET, top - TITLE, right + INSET, bottom + INSET
            if (parent := outline.frames[frame].parent) >= 0:
                widen(parent, column, box)
    return [
        FrameBox(frame, box, column > min(boxes))
        for frame, boxes in enumerate(pieces)
        for column, box in boxes.items()
    ]


def invaded(outline: Outline, extents: Boxes, frames: list[FrameBox]) -> set[int]:
    """The frames that overlap a card or a frame that is not theirs."""
    found, boxes = Counter[int](), np.array([piece.box for piece in frames]).reshape(-1, 4)
    for piece in frames:
        own = outline.frames[piece.frame].cards
        for card in overlapping(extents, piece.box).tolist():
            found[piece.frame] += card not in own and outline.cards[card].kind is not CardKind.STUB
        for other in (outline.frames[frames[n].frame].cards for n in overlapping(boxes, piece.box)):
            found[piece.frame] += other.start >= own.stop
    return set(+found)
