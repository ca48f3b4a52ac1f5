"""Blocks from the wiring alone: layers, regions with one way in and one way out, and repeats."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, pairwise
from math import isqrt

from stitchboard.model.ops.definition import Family
from stitchboard.model.support.progress import paced
from stitchboard.views.diagram.blocks import Block, Kind, Signal, feeders_of, gathered, owners
from stitchboard.views.diagram.marks import Role, core_of

Parts = list[Block]  # producers first

_LONGEST_LAYER = 10
_LONGEST_PERIOD = 12
_LONGEST_RUN = 100  # a longer one is a run of runs
_FEW = 12  # so many parts need no further blocks
_WIDEST = 8  # parts side by side
_DEEPEST = 10  # regions within regions
_MANY_READERS, _MANY_JOINS = 9, 3


class Structure:
    def __init__(self, units: Sequence[Block], most_children: int) -> None:
        """`units` are all of the graph, with its ports."""
        self._most = most_children
        self._uses = Counter([maker for unit in units for maker, _ in unit.reads])
        readers = Counter([signal for unit in units for signal in unit.reads])
        made = Counter([maker for maker, _ in readers])
        self._forks = {maker for maker, count in made.items() if count > 1}  # such as a Split
        joins = Counter([signal for unit in units if len(unit.reads) > 1 for signal in unit.reads])
        # Such as a mask, which feeds every layer but does not tie them together.
        self._shared = {signal for signal, count in readers.items() if count >= _MANY_READERS}
        self._shared.update(signal for signal, count in joins.items() if count >= _MANY_JOINS)

    def organised(self, parts: Parts) -> Parts:
        """Units and name scopes, with blocks around those that belong together."""
        parts = self._layers(parts)
        if any(part.scopes for part in parts):
            parts = _repeats(parts)
            parts = _repeats(self._between_scopes(parts)) if len(parts) > _WIDEST else parts
            if len(parts) <= 2 * _FEW:
                return self._bounded(parts)
        return self._branches(parts, 0)

    def _own_reads(self, part: Block) -> Sequence[Signal]:
        """What a part reads apart from shared tensors; or the last of those, if that is all."""
        own = [signal for signal in part.reads if signal not in self._shared]
        return own or sorted(part.reads)[-1:]

    def _layers(self, parts: Parts) -> Parts:
        chains: dict[int, Parts] = {}  # by the last unit of each, and in that order
        for part in paced(parts):
            chain, reads = [], self._own_reads(part)
            maker = reads[0][0] if len(reads) == 1 else -1
            is_chained = maker in chains and self._uses[maker] == 1
            if is_chained and part.units[0] not in self._forks and _continues(chains[maker], part):
                chain = chains.pop(maker)
            chain.append(part)
            chains[part.units[-1]] = chain
        return [Block.of(Kind.LAYER, chain) for chain in _without_odd_tails(chains.values())]

    def _between_scopes(self, parts: Parts) -> Parts:
        """Gathers connected parts that have no name scope, and those numbered as one list."""
        made = []
        for group in self._components(parts, list(map(_list_name, parts))):
            if _list_name(group[0]):
                made.append(_group(self._bounded(group)))
                made[-1].scopes = made[-1].scopes or (_list_name(group[0]),) * (len(group) > 1)
            else:
                made += [_group(self._series(group, 1))] if len(parts) > _FEW else group
        return made

    def _components(self, parts: Parts, sorts: Sequence[str]) -> list[Parts]:
        """The parts in groups that are connected within one sort."""
        owner, root = owners(parts), list(range(len(parts)))

        def find(number: int) -> int:
            while root[number] != number:
                root[number] = root[root[number]]
                number = root[number]
            return number

        for number, part in enumerate(paced(parts)):
            for maker, _ in self._own_reads(part):
                if maker in owner and sorts[owner[maker]] == sorts[number]:
                    root[find(number)] = find(owner[maker])
        groups = gathered(parts, [find(number) for number in range(len(parts))])
        return [[parts[number] for number in group] for group in groups]

    def _branches(self, parts: Parts, depth: int) -> Parts:
        branches = [self._series(g, depth) for g in self._components(parts, [""] * len(parts))]
        if len(branches) == 1:
            return branches[0]
        if len(branches) <= _WIDEST and sum(map(len, branches)) <= _FEW:
            return [part for branch in branches for part in branch]
        main = max(branches, key=lambda branch: sum(part.weight for part in branch))
        is_main = 2 * sum(part.weight for part in main) > sum(part.weight for part in parts)
        groups = (b if b is main and is_main else [_group(b)] for b in branches)
        return self._bounded(_repeats([part for group in groups for part in group]))

    def _series(self, parts: Parts, depth: int) -> Parts:
        """Connected parts, cut wherever a single tensor carries all that goes on."""
        if len(parts) > 1 and depth < _DEEPEST:
            cuts = [place for place, live in enumerate(self._live(parts), 1) if live <= 1]
            stretches = pairwise([0, *cuts, len(parts)])
            parts = [self._region(parts[start:stop], depth + 1) for start, stop in stretches]
        return self._bounded(_repeats(parts))

    def _live(self, parts: Parts) -> list[int]:
        """How many tensors pass from each part to a later one, or to be read there again."""
        owner, first, last = owners(parts), dict[Signal, int](), dict[Signal, int]()
        for number, part in enumerate(paced(parts)):
            for signal in self._own_reads(part):
                first.setdefault(signal, owner.get(signal[0], number))
                last[signal] = number
        changes = [0] * len(parts)
        for signal, number in last.items():
            changes[first[signal]] += 1
            changes[number] -= 1
        return list(accumulate(changes))[:-1]

    def _region(self, parts: Parts, depth: int) -> Block:
        """The block of parts that cannot be cut. Its fork and its join hold the branches."""
        if len(parts) == 1:
            return parts[0]
        is_forked = len(parts) > 2 and all(feeders_of(parts)[1:])
        inner = self._branches(parts[is_forked:-1], depth)
        for part in [part for part in inner if part.kind in (Kind.GROUP, Kind.REGION)]:
            if len(inner) + len(part.children) <= _FEW and not (part.scopes or _has_skip(part)):
                inner[inner.index(part) : inner.index(part) + 1] = part.children
        return Block.of(Kind.REGION, [*parts[:is_forked], *inner, parts[-1]])

    def _bounded(self, parts: Parts) -> Parts:
        """The parts, in groups of neighbours if they are too many to take in."""
        if len(parts) <= min(self._most, _WIDEST):
            return parts
        rows: list[int] = []
        for feeders in feeders_of(parts):
            rows.append(max([rows[number] + 1 for number in feeders], default=0))
        if len(parts) <= self._most and max(Counter(rows).values()) <= _WIDEST:
            return parts
        count = min(self._most, _WIDEST - 2, isqrt(len(parts)) + 1)
        live, size = self._live(parts), len(parts) / count
        cuts = {0, len(parts)}
        for ideal in (size * number for number in range(1, count)):
            near = range(round(ideal - size / 3), round(ideal + size / 3) + 1)
            costs = ((live[at - 1], abs(at - ideal), at) for at in near if 0 < at < len(parts))
            cuts.add(min(costs)[2])
        return [_group(self._bounded(parts[a:b])) for a, b in pairwise(sorted(cuts))]


def _has_skip(block: Block) -> bool:
    """Whether a region ends by adding or concatenating, as the blocks of a network do."""
    join = block.children[-1]
    mark = (join.children[0] if join.children else join).mark
    return block.kind is Kind.REGION and (mark is None or mark.role is not Role.PRODUCT)


def _list_name(part: Block) -> str:
    """A block's name scope without its number, such as /decode for /decode.3."""
    scopes = part.scopes or (part.copies[0].scopes if part.copies else ())
    if scopes:
        return re.sub(r"(?<=[^/])[._]\d+$", "", scopes[0])
    return f"run {part.units[0]}" if part.copies else ""


def _group(parts: Parts) -> Block:
    return Block.of(Kind.GROUP, parts)


def _continues(chain: Parts, part: Block) -> bool:
    """Whether a part belongs to the layer that this chain begins."""
    mark, marks = part.mark, [unit.mark for unit in chain if unit.weight]
    if mark is None or chain[-1].mark is None:
        return False
    if mark.role is Role.BEAD or not marks:
        return len(chain) < 4 * _LONGEST_LAYER
    if len(marks) >= _LONGEST_LAYER or (marks[-1] == mark and mark.role is not Role.MOVER):
        return False
    first = next(unit for unit in chain if unit.weight)
    core = core_of(filter(None, marks))
    if mark.role in (Role.PRODUCT, Role.POOL, Role.OPENER, Role.MOVER):
        is_join = len(first.reads) > 1 or len(chain[0].reads) > 1
        return core is None and not is_join
    if core is not None and core.role is Role.POOL:
        return mark.family is Family.QUANTISE
    is_concatenation = len(first.reads) > 1 and first.mark and first.mark.role is Role.MOVER
    return not is_concatenation or mark.family in (Family.ACTIVATION, Family.QUANTISE)


def _without_odd_tails(chains: Collection[Parts]) -> Iterator[Parts]:
    """The chains, but one that goes on from a join further than its likes do is cut there.

    So the norm after the last of some residual blocks does not make that block another.
    """
    joins = {
        chain[0]: tuple([part.signature for part in chain if part.weight])
        for chain in chains
        if len(chain[0].reads) > 1
    }
    counts = Counter(joins.values())
    for chain in chains:
        own = joins.get(chain[0])
        if own and counts[own] == 1 and core_of(filter(None, (p.mark for p in chain))) is None:
            solid = [at for at, part in enumerate(chain) if part.weight]
            if cuts := [solid[n] for n in range(1, len(own)) if counts[own[:n]] > 1]:
                yield chain[: cuts[-1]]
                yield chain[cuts[-1] :]
                continue
        yield chain


def _repeats(parts: Parts) -> Parts:
    """The parts with each row of equal ones, or of equal sequences, as one."""
    period = 1
    while period <= min(_LONGEST_PERIOD, len(parts) // 2):
        signatures, made = [part.signature for part in parts], list[Block]()
        stop = len(parts)  # from the end, since a network's first layers are the odd ones
        while stop:
            start = stop - period
            while start > 0 and signatures[start - 1] == signatures[start - 1 + period]:
                start -= 1
            count = (stop - start) // period
            run = _run(parts[stop - count * period : stop], period) if count > 1 else None
            made.append(run or parts[stop - 1])
            stop -= count * period if run else 1
            if count > 1 and not run:  # no later start would do better
                skipped = max(0, (count - 1) * period - 1)
                made += reversed(parts[stop - skipped : stop])
                stop -= skipped
        parts, period = made[::-1], period + 1
    return parts


def _run(parts: Parts, period: int) -> Block | None:
    if sum(part.weight for part in parts) < 4 or not parts[0].weight:
        return None
    starts = range(0, len(parts), period)
    copies = [_group(parts[start : start + period]) for start in starts]
    feeders = feeders_of(copies)
    if all(number - 1 in feeders[number] for number in range(1, len(copies))):
        kind = Kind.RUN
    elif len(copies) > 3 and not any(feeders):
        kind = Kind.BANK
    else:
        return None
    if len(copies) > _LONGEST_RUN:
        count = isqrt(len(copies))
        ends = [len(copies) * number // count for number in range(count + 1)]
        return _repeated(kind, [_repeated(kind, copies[a:b]) for a, b in pairwise(ends)], copies)
    return _repeated(kind, copies)


def _repeated(kind: Kind, children: Parts, copies: Parts | None = None) -> Block:
    block = Block.of(kind, children)
    block.copies = copies or children
    return block
