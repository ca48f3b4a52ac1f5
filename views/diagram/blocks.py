"""A block: some units that can be drawn as one card. A single unit is a block without children."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from enum import Enum, auto
from heapq import heappop, heappush
from itertools import groupby

from stitchboard.model.support.progress import paced
from stitchboard.views.diagram.marks import Mark, Role

Signal = tuple[int, str]  # a tensor between units: the head of the one that makes it, and its name


class Kind(Enum):
    UNIT = auto()
    LAYER = auto()  # a chain such as Conv, BatchNorm, Relu
    REGION = auto()  # branches that part and meet again
    GROUP = auto()  # a name scope, or just neighbours
    RUN = auto()  # equal blocks in a row
    BANK = auto()  # equal blocks side by side
    PORTS = auto()


class Block:
    """No wire leaves a block and comes back to it, so blocks close without making a cycle."""

    __slots__ = (
        "children", "copies", "feeders", "key", "kind", "mark", "reads", "scopes", "signature",
        "start", "type_name", "units", "weight",
    )  # fmt: skip

    def __init__(self, kind: Kind, units: list[int], reads: Sequence[Signal], weight: int) -> None:
        self.kind = kind
        self.units = units  # their heads, producers first
        self.reads = reads  # from outside
        self.weight = weight  # how many units are neither beads nor tags
        self.children: Sequence[Block] = ()
        self.copies: Sequence[Block] = ()  # the equal blocks of a run or a bank
        self.feeders: Sequence[Sequence[int]] = ()  # for each child, the children that it reads
        self.mark: Mark | None = None  # of a unit
        self.signature = 0  # the same for equal blocks
        self.scopes: tuple[str, ...] = ()  # the name scopes that hold just these units
        self.type_name = ""  # the module's class, if the exporter recorded it
        self.key, self.start = "", 0  # the tree sets them

    @classmethod
    def unit(cls, head: int, mark: Mark, reads: Sequence[Signal]) -> Block:
        block = cls(Kind.UNIT, [head], reads, int(mark.role is not Role.BEAD))
        block.mark, block.signature = mark, hash(mark)
        return block

    @classmethod
    def of(cls, kind: Kind, children: Sequence[Block]) -> Block:
        """The block of these children, or the only one of them."""
        if len(children) == 1:
            return children[0]
        owner = owners(children)
        reads = dict.fromkeys([s for child in children for s in child.reads if s[0] not in owner])
        block = cls(kind, list(owner), list(reads), sum([child.weight for child in children]))
        block.children, block.feeders = children, feeders_of(children, owner)
        solid = [child.signature for child in children if child.weight]
        if len(solid) == 1:  # beads make no difference
            block.signature = solid[0]
        else:
            block.signature = hash((*solid, *(() if kind is Kind.LAYER else block.feeders)))
        return block

    @property
    def stop(self) -> int:
        return self.start + len(self.units)


def owners(parts: Sequence[Block]) -> dict[int, int]:
    """The number of the part that holds each unit."""
    return {unit: number for number, part in enumerate(parts) for unit in part.units}


def feeders_of(
    parts: Sequence[Block], owner: dict[int, int] | None = None
) -> list[tuple[int, ...]]:
    """For each part, the numbers of those that it reads."""
    owner = owners(parts) if owner is None else owner
    return [
        tuple({owner[maker]: None for maker, _ in part.reads if maker in owner})
        for part in paced(parts)
    ]


def gathered(parts: Sequence[Block], labels: Sequence[Hashable]) -> list[list[int]]:
    """The numbers of the parts in groups of one label, producers first.

    Where a wire leaves a label's parts and comes back, the label gets several groups.
    """
    runs = [list(run) for _, run in groupby(range(len(parts)), labels.__getitem__)]
    if len(runs) == len(set(labels)):
        return runs
    feeders, followers = feeders_of(parts), defaultdict(list)
    waiting = list(map(len, feeders))
    foreign = dict.fromkeys(labels, 0)  # by label: the wires from other labels that it waits for
    first = {label: number for number, label in reversed(list(enumerate(labels)))}
    ready: dict[Hashable, list[int]] = defaultdict(list)
    for number, sources in enumerate(feeders):
        for source in sources:
            followers[source].append(number)
            foreign[labels[number]] += labels[source] != labels[number]
        if not sources:
            ready[labels[number]].append(number)
    whole = sorted(first[label] for label, count in foreign.items() if not count)
    is_done, groups, left = [False] * len(parts), [], len(parts)
    earliest = (number for number in range(len(parts)) if not is_done[number])
    while left:
        label, group = labels[heappop(whole) if whole else next(earliest)], []
        while ready[label]:
            group.append(number := heappop(ready[label]))
            is_done[number] = True
            for follower in followers[number]:
                other = labels[follower]
                waiting[follower] -= 1
                if not waiting[follower]:
                    heappush(ready[other], follower)
                if other != label:
                    foreign[other] -= 1
                    if not foreign[other]:
                        heappush(whole, first[other])
        if group:
            groups.append(group)
            left -= len(group)
    return groups
