"""The level at which a graph opens, and the one that follows an edit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol, TypeVar

import numpy as np

from stitchboard.model.support.progress import Progress
from stitchboard.views.diagram.block_tree import FEWEST_CHILDREN
from stitchboard.views.diagram.blocks import Block, Kind
from stitchboard.views.diagram.boxes import Area, Numbers
from stitchboard.views.diagram.levels import Level
from stitchboard.views.diagram.reduced_graph import ReducedGraph

LARGEST = (2400, 1500)  # no overview is larger
_READABLE = (1850, 1200)  # in a window with its panels, this is drawn at about half its size
_READABLE_FLAT = (1650, 1070)  # for cards of single nodes, which say less from afar
_ROOMY = (2300, 1500)  # for a block that is much of the model
_MOST_CARDS = 64
_MOST_MISSES = 4  # each costs a layout


class _Drawn(Protocol):
    @property
    def bounds(self) -> Area: ...

    @property
    def overpasses(self) -> int: ...


Drawn = TypeVar("Drawn", bound=_Drawn)


def _fits(drawn: _Drawn, size: tuple[int, int]) -> bool:
    left, top, right, bottom = drawn.bounds
    return right - left <= size[0] and bottom - top <= size[1]


def _closed(blocks: Sequence[Block], level: Level) -> Iterator[Block]:
    """What has a card at this level."""
    for block in blocks:
        if not (block.children and level.is_open(block)):
            yield block
        else:
            yield from _closed(_inside(block, block.key in level.sampled), level)


def _inside(block: Block, as_sample: bool) -> Sequence[Block]:
    return (block.copies[0].children or block.copies[:1]) if as_sample else block.children


def overview(graph: ReducedGraph, draw: Callable[[Level], Drawn], progress: Progress) -> Drawn:
    """Draws the finest level that is readable whole.

    The heaviest blocks open first, each with all of its sort. If those would not fit, the first
    opens alone, as an example. A run opens as one of its blocks.
    """
    if sum(block.weight for block in graph.tree.top) <= _MOST_CARDS:
        flat = draw(Level())
        if _fits(flat, _READABLE_FLAT) and flat.overpasses < 2:  # or its skips are hard to follow
            return flat
    level = Level(is_flat=False)
    best = draw(level)
    if not _fits(best, LARGEST):
        graph.find_blocks(progress, FEWEST_CHILDREN)
        best = draw(level)
    tried, misses = set[Block](), 0
    while misses < _MOST_MISSES:
        cards = list(_closed(graph.tree.top, level))
        offers = [b for b in cards if _is_worth_opening(graph, b) and b not in tried]
        if not offers:
            break
        heaviest = max(offers, key=lambda block: (_products(graph, block), block.weight))
        sort = _sort(graph, heaviest)
        alike, is_run = [b for b in offers if _sort(graph, b) == sort], heaviest.kind is Kind.RUN
        tried.update(alike)
        for blocks in [alike, alike[:1]][: len(alike)]:
            more = (child for block in blocks for child in _inside(block, is_run))
            if sum(bool(block.weight) for block in (*cards, *more)) - len(blocks) > _MOST_CARDS:
                continue
            finer = level.opening(blocks, as_sample=is_run)
            # A closed block that is much of the model hides more than small type does.
            is_much = heaviest in graph.tree.top and 4 * _products(graph, *alike) > _products(
                graph, *graph.tree.top
            )
            drawn, is_single = draw(finer), len(blocks) == 1
            if _fits(drawn, _ROOMY if is_much and is_single else _READABLE):
                level, best = finer, drawn
                break
            misses += 1
    return best


def _products(graph: ReducedGraph, *blocks: Block) -> int:
    return sum(graph.tree.count_products(block) for block in blocks)


def _is_worth_opening(graph: ReducedGraph, block: Block) -> bool:
    """A layer's card lists all that is in it, and a run's says as much as each of its blocks."""
    if block.kind is Kind.RUN:
        return _is_worth_opening(graph, block.copies[0]) and graph.tree.can_sample(block)
    if block.kind not in (Kind.REGION, Kind.GROUP):
        return False
    products = _products(graph, block)
    is_much = 4 * block.weight > len(graph.tree.order)
    return (
        is_much or products > 1 or (products == 1 and any(child.scopes for child in block.children))
    )


def _sort(graph: ReducedGraph, block: Block) -> object:
    """What blocks share if a reader would call them the same, whatever their sizes."""
    title = graph.names(block).title.rstrip("0123456789")
    return block.kind, title, len(_inside(block, block.kind is Kind.RUN))


def is_remade(old: ReducedGraph, new: ReducedGraph) -> bool:
    """Whether so many nodes have come or gone that the last view says little about this graph."""
    before, after = (g.analysis.graphs[g.graph_id].nodes.keys() for g in (old, new))
    return len(before ^ after) >= max(4, 0.4 * max(len(before), len(after)))


def carried_over(level: Level, old: ReducedGraph, new: ReducedGraph) -> Level:
    """A level of `old` for the blocks of `new`, which hides no node that had a card of its own."""
    if level.is_flat and not level.toggled:
        return level
    runs = (old.tree.blocks[key] for key in level.sampled if key in old.tree.blocks)
    samples = sorted(filter(old.tree.can_sample, runs), key=lambda run: len(run.units))
    was_in = _cards_by_place(old, level, samples)
    closed_runs = {block.start for block in _closed(old.tree.top, level) if block.copies}
    vertices = [old.wiring.vertex_of.get(new.wiring.items[head], -1) for head in new.tree.order]
    places = np.append(old.tree.place, -1)[vertices]
    opened, closed, sampled = list[Block](), list[Block](), list[Block]()
    pending = list(new.tree.top)
    for block in (block for block in pending if block.children):
        earlier, is_sample = old.tree.blocks.get(block.key), False
        if (
            earlier is not None
            and (block.scopes or earlier.signature == block.signature)
            and not any(run.start <= earlier.start < run.stop for run in samples)
        ):
            is_open = level.is_open(earlier)
        elif len(known := (own := places[block.start : block.stop])[own >= 0]):
            cards, first, last = set(was_in[known].tolist()), known.min(), known.max()
            # A long run is cut into shorter ones, and an edit shifts the cuts.
            is_shifted = len(cards) == 2 and bool(block.copies) and cards <= closed_runs
            is_open = (len(cards) > 1 and not is_shifted) or min(cards) < 0
            is_sample = any(
                run.start <= first <= last - len(run.copies[0].units) and last < run.stop
                for run in samples
            )
        else:
            is_open = level.is_flat
        is_sample = is_sample and is_open and new.tree.can_sample(block)
        (sampled if is_sample else opened if is_open else closed).append(block)
        pending += _inside(block, is_sample)
    fresh = Level(level.is_flat, unfolded=level.unfolded)
    return fresh.closing(closed).opening(opened).opening(sampled, as_sample=True)


def _cards_by_place(graph: ReducedGraph, level: Level, samples: Sequence[Block]) -> Numbers:
    """For each unit: the start of its closed block, or -1 if it has a card of its own.

    All blocks of a sampled run are as open as its first. Inner runs come first in `samples`.
    """
    starts = np.full(len(graph.tree.order), -2)
    level = replace(level, sampled=frozenset(run.key for run in samples))
    for block in _closed(graph.tree.top, level):
        starts[block.start : block.stop] = block.start if block.children else -1
    for run in (run for run in samples if starts[run.stop - 1] == -2):
        first = starts[run.start : run.copies[0].stop]
        for copy in run.copies[1:]:
            starts[copy.start : copy.stop] = first + (first >= 0) * (copy.start - run.start)
    return starts
