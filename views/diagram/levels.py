"""A level: which blocks are open. A view: the level, and all else that decides what is drawn."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from stitchboard.views.diagram.blocks import Block
from stitchboard.views.diagram.cards import Item
from stitchboard.views.diagram.reduction import Aid


@dataclass(frozen=True)
class Level:
    """Blocks by key. In a flat level they start open and have no frames; else they start closed."""

    is_flat: bool = True
    toggled: frozenset[str] = frozenset()
    sampled: frozenset[str] = frozenset()  # the open runs whose first block stands for each
    unfolded: frozenset[Item] = frozenset()  # the heads of the units that show each of their nodes

    def is_open(self, block: Block) -> bool:
        if self.is_flat:
            return block.key not in self.toggled and self.toggled.isdisjoint(block.scopes[:-1])
        return block.key in self.toggled

    def shows_each(self, block: Block) -> bool:
        return self.is_open(block) and block.key not in self.sampled

    def opening(self, blocks: Iterable[Block], as_sample: bool = False) -> "Level":
        return self._with(list(blocks), True, as_sample)

    def closing(self, blocks: Iterable[Block]) -> "Level":
        return self._with(list(blocks), False, False)

    def _with(self, blocks: list[Block], is_open: bool, as_sample: bool) -> "Level":
        keys = {block.key for block in blocks}
        others = self.toggled - keys - {scope for block in blocks for scope in block.scopes[:-1]}
        sampled = self.sampled | keys if as_sample else self.sampled - keys
        toggled = others | keys if is_open != self.is_flat else others
        return replace(self, toggled=toggled, sampled=sampled)


class Focus(NamedTuple):
    items: tuple[Item, ...]
    depth: int = 1


@dataclass(frozen=True)
class View:
    aids: Aid = Aid(0)  # noqa: RUF009 (a flag never changes)
    level: Level | None = None  # None asks for the finest one that is readable whole
    focus: Focus | None = None
    wrapping: int = 0  # columns keep their breaks until this changes


EVERY_NODE, OVERVIEW = View(), View(~Aid(0))
