"""The cards, links and frames that a view shows of a graph."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stitchboard.model.support.progress import paced
from stitchboard.views.diagram.blocks import Block, Kind
from stitchboard.views.diagram.boxes import Numbers
from stitchboard.views.diagram.cards import Card, Form, Item
from stitchboard.views.diagram.levels import Focus, Level
from stitchboard.views.diagram.reduced_graph import ReducedGraph
from stitchboard.views.diagram.wiring import Link


class Frame(NamedTuple):
    """An open block. Frames are listed outer before inner."""

    block: Block
    title: str
    parent: int  # -1 for none
    cards: range
    shifts: tuple[int, ...]  # from its block to each that it stands for, in units
    is_sample: bool


class Places(Mapping[Item, int]):
    """The card that shows each node and tensor."""

    def __init__(self, vertex_of: Mapping[Item, int], stand_in: Numbers) -> None:
        self._vertex_of, self.stand_in = vertex_of, stand_in

    def __getitem__(self, item: Item) -> int:
        if (number := self.stand_in.item(self._vertex_of[item])) < 0:
            raise KeyError(item)
        return number

    def __iter__(self) -> Iterator[Item]:
        return filter(self.__contains__, self._vertex_of)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Shown:
    def __init__(self, graph: ReducedGraph, level: Level, focus: Focus | None = None) -> None:
        self._graph, self._level = graph, level
        wiring, reduction = graph.wiring, graph.reduction
        self.cards: list[Card] = []  # producers first
        self.frames: list[Frame] = []
        self._stand_in = np.full(len(wiring.items), -1)  # by head, and in the end by vertex
        self._unfolded: dict[int, int] = {}  # the card of each such vertex
        self._samples: list[Block] = []
        if focus is not None or (level.is_flat and not level.toggled):
            for head in paced(reduction.heads if focus is None else _around(graph, focus)):
                self._add_unit(head)
        else:
            self._add_blocks(graph.tree.top, -1, (0,))
        self._stand_in = self._stand_in[reduction.head]
        self._stand_in[list(self._unfolded)] = list(self._unfolded.values())
        self.card_of = Places(wiring.vertex_of, self._stand_in)
        self.links: list[Link] = []
        self.cut: list[Link] = []  # by vertex: the links of which a focus shows one end
        self._connect()

    def _add_unit(self, head: int) -> None:
        graph = self._graph
        if self._level.unfolded and graph.wiring.items[head] in self._level.unfolded:
            for vertex in graph.reduction.members.get(head, (head,)):
                self._unfolded[vertex] = len(self.cards)
                self.cards.append(graph.card(vertex, is_whole_unit=False))
        else:
            self._stand_in[head] = len(self.cards)
            self.cards.append(graph.card(head))

    def _add_blocks(self, blocks: Sequence[Block], parent: int, shifts: tuple[int, ...]) -> None:
        level = self._level
        for block in paced(blocks):
            if block.children and level.is_open(block):
                self._add_open(block, parent, shifts)
            elif block.children or len(shifts) > 1:
                self._add_closed(block, shifts, parent >= 0)
            else:
                self._add_unit(block.units[0])

    def _add_open(self, block: Block, parent: int, shifts: tuple[int, ...]) -> None:
        if self._level.is_flat or block.kind is Kind.PORTS:
            self._add_blocks(block.children, parent, shifts)
            return
        is_sample, number = block.key in self._level.sampled, len(self.frames)
        is_sample = is_sample and self._graph.tree.can_sample(block)
        first, title = len(self.cards), self._graph.title(block)
        if is_sample and not (name := self._graph.names(block)).times:
            title = f"{title}: {name.holds}"
        self.frames.append(Frame(block, title, parent, range(0), shifts, is_sample))
        if is_sample:
            self._samples.append(block)
            each = tuple(s + copy.start - block.start for s in shifts for copy in block.copies)
            self._add_blocks(block.copies[0].children or block.copies[:1], number, each)
        else:
            self._add_blocks(block.children, number, shifts)
        self.frames[number] = self.frames[number]._replace(cards=range(first, len(self.cards)))

    def _add_closed(self, block: Block, shifts: tuple[int, ...], is_framed: bool) -> None:
        """Adds one card for a block or a unit, and for its counterparts in a sampled run."""
        graph, tree = self._graph, self._graph.tree
        if len(shifts) > 1:
            run = next(run for run in self._samples if run.start <= block.start < run.stop)
            card = graph.card_for_each(block, shifts, run)
        else:
            card = graph.block_card(block)
        for shift in shifts:
            self._stand_in[tree.order[block.start + shift : block.stop + shift]] = len(self.cards)
        self.cards.append(card._replace(is_narrow=is_framed and block.kind is Kind.LAYER))

    def _connect(self) -> None:
        wiring, reduction, cards = self._graph.wiring, self._graph.reduction, self.cards
        source, target = self._stand_in[wiring.source], self._stand_in[wiring.target]
        is_unfolded = np.zeros(len(wiring.items), bool)
        is_unfolded[list(self._unfolded)] = True
        is_drawn = ~reduction.is_aside | is_unfolded[wiring.target]
        is_drawn |= is_unfolded[wiring.source] & reduction.is_folded[wiring.source]
        is_drawn &= (source != target) | (wiring.source == wiring.target)
        for run in self._samples:  # only its first block's own wires are drawn
            start, end = (
                self._graph.tree.place[wiring.source],
                self._graph.tree.place[wiring.target],
            )
            low, high = np.minimum(start, end), np.maximum(start, end)
            is_drawn &= (low < run.start) | (high >= run.stop) | (high < run.copies[0].stop)
        is_cut = is_drawn & ((source < 0) | (target < 0))
        self.cut = [wiring.links[number] for number in np.flatnonzero(is_cut).tolist()]
        kept = np.flatnonzero(is_drawn & ~is_cut)
        is_group = np.array([bool(card.leads_to) for card in cards], bool)
        # One wire stands for all between two cards, if either is a block.
        is_merged = is_group[source[kept]] | is_group[target[kept]]
        pairs = np.where(is_merged, source[kept] * len(cards) + target[kept], -1 - kept)
        kept = kept[np.sort(np.unique(pairs, return_index=True)[1])]
        tensors = [wiring.links[number][2] for number in kept.tolist()]
        links = zip(source[kept].tolist(), target[kept].tolist(), tensors, strict=True)
        self.links = [
            link for link in dict.fromkeys(links) if link[0] != link[1] or not is_group[link[0]]
        ]


def _around(graph: ReducedGraph, focus: Focus) -> list[int]:
    """The heads of the focused units, and of those so many steps away. A bead takes no step."""
    wiring, reduction = graph.wiring, graph.reduction
    ends = (reduction.head[side[~reduction.is_aside]] for side in (wiring.source, wiring.target))
    followers, feeders = defaultdict(list), defaultdict(list)
    for source, target in zip(*(side.tolist() for side in ends), strict=True):
        followers[source].append(target)
        feeders[target].append(source)
    reached = set(map(graph.head_of, focus.items)) - {-1}
    edge = list(reached)
    for _ in range(focus.depth):
        pending, edge = [(head, way) for head in edge for way in (followers, feeders)], []
        for head, way in pending:
            for other in set(way[head]) - reached:
                reached.add(other)
                edge.append(other)
                if reduction.forms.get(other, Form.CARD) is not Form.CARD:
                    pending.append((other, way))
    return sorted(reached)
