"""The tree of a graph's blocks: name scopes where there are any, and structure within them."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import accumulate

import numpy as np

from stitchboard.model.support.progress import Progress, paced
from stitchboard.passes.analysis.results import Analysis
from stitchboard.views.diagram.blocks import Block, Kind, Signal, gathered
from stitchboard.views.diagram.cards import Item
from stitchboard.views.diagram.marks import PORT, Mark, Role, mark_of
from stitchboard.views.diagram.reduction import Reduction
from stitchboard.views.diagram.scopes import Scopes, scopes_of, settled
from stitchboard.views.diagram.structure import Structure
from stitchboard.views.diagram.wiring import Wiring

MOST_CHILDREN, FEWEST_CHILDREN = 40, 5
_SMALL = 8  # a graph of so few units has no blocks but its name scopes
_MOST_PORTS = 5  # on one side; further ones make a block


class BlockTree:
    """The blocks of one graph. Each holds a stretch of `order`, in which producers come first."""

    def __init__(
        self,
        wiring: Wiring,
        reduction: Reduction,
        analysis: Analysis,
        graph_id: int,
        progress: Progress,
        most_children: int,
    ) -> None:
        self._wiring = wiring
        scope, results = analysis.model.scopes[graph_id], analysis.graphs[graph_id].nodes
        progress.report("Finding blocks")
        units = _units(wiring, reduction, analysis, graph_id)
        self.marks = {unit.units[0]: unit.mark or PORT for unit in units}  # by head
        inner = [unit for unit in units if unit.units[0] in wiring.nodes]
        scopes = [scopes_of(results[int(wiring.items[unit.units[0]])].node) for unit in inner]
        progress.report("Finding blocks", 0.3)
        self._structure = Structure(units, most_children) if len(inner) > _SMALL else None
        parts = self._scoped(inner, settled(inner, scopes) if any(scopes) else scopes, 0)
        while len(parts) == 1 and parts[0].children and not parts[0].copies:
            parts = list(parts[0].children)
        progress.report("Finding blocks", 0.8)
        first = sum(unit.units[0] < wiring.nodes.start for unit in units)
        self.top = [*_ports(units[:first]), *parts, *_ports(units[first + len(inner) :])]
        self.order = [unit for block in self.top for unit in block.units]
        self.place = np.zeros(len(wiring.items), np.intp)  # by vertex: its unit's, in `order`
        self.place[self.order] = np.arange(len(self.order))
        self.place = self.place[reduction.head]
        members = [reduction.members.get(head) or [head] for head in self.order]
        self._items = tuple([wiring.items[vertex] for group in members for vertex in group])
        self._item_starts = [0, *accumulate(map(len, members))]
        is_product = (self.marks[unit].role is Role.PRODUCT for unit in self.order)
        self._products_before = list(accumulate(is_product, initial=0))
        self.blocks: dict[str, Block] = {}  # by key, and by each name scope

        def label(unit: int) -> str:
            item = wiring.items[unit]
            return item if isinstance(item, str) else scope.label(results[item].node)

        pending = [(0, self.top)]
        for start, children in paced(pending):
            for block in children:
                block.start, start = start, start + len(block.units)
                if block.children:
                    name = f"{block.kind.name} {label(block.units[0])} {len(block.units)}"
                    self._enrol(block, block.scopes[-1] if block.scopes else name)
                    pending.append((block.start, list(block.children)))

    def _enrol(self, block: Block, name: str) -> None:
        block.key = f"{name} {block.start}" if name in self.blocks else name
        self.blocks[block.key] = block
        for scope in block.scopes:
            self.blocks.setdefault(scope, block)

    def _scoped(self, units: list[Block], scopes: list[Scopes], depth: int) -> list[Block]:
        """The children of a block whose units share their first `depth` scopes."""
        labels = [own[depth] if len(own) > depth else n for n, own in enumerate(scopes)]
        parts = []
        for group in paced(gathered(units, labels)):
            scope, members = labels[group[0]], [units[number] for number in group]
            if isinstance(scope, int) or sum([unit.weight for unit in members]) < 2:
                parts += members
                continue
            children = self._scoped(members, [scopes[number] for number in group], depth + 1)
            twin = scope.path + scope.path[scope.path.rfind("/") :]  # as in /decoder/decoder
            for at, child in enumerate(children):
                if child.scopes[:1] == (twin,) and child.kind is Kind.GROUP:
                    children[at : at + 1] = child.children
                    break
            block = Block.of(Kind.GROUP, children)
            block.scopes = (scope.path, *block.scopes)
            block.type_name = scope.type_name or block.type_name
            parts.append(block)
        return self._structure.organised(parts) if self._structure and len(parts) > 1 else parts

    def items(self, block: Block, shift: int = 0) -> tuple[Item, ...]:
        """The nodes or ports in a block, or in the one that lies `shift` units further on."""
        starts = self._item_starts
        return self._items[starts[block.start + shift] : starts[block.stop + shift]]

    def size(self, block: Block) -> int:
        return self._item_starts[block.stop] - self._item_starts[block.start]

    def count_products(self, block: Block) -> int:
        return self._products_before[block.stop] - self._products_before[block.start]

    def path(self, item: Item) -> list[Block]:
        """The blocks around an item, outermost first."""
        vertex = self._wiring.vertex_of.get(item)
        path: list[Block] = []
        children: Sequence[Block] = () if vertex is None else self.top
        while vertex is not None and children:
            after = bisect_right(children, self.place.item(vertex), key=lambda block: block.start)
            path.append(children[after - 1])
            children = path[-1].children
        return path[:-1]

    def block_of(self, items: Collection[Item]) -> Block | None:
        """The block that holds just these items."""
        around = self.path(next(iter(items))) if len(items) > 1 else ()
        same = (block for block in around if self.size(block) == len(items))
        return next((block for block in same if set(items).issuperset(self.items(block))), None)

    def can_sample(self, run: Block) -> bool:
        """Whether the first of a run's blocks can stand for each, unit by unit."""
        if run.kind is not Kind.RUN:
            return False
        first, *others = ([self.marks[unit].op for unit in copy.units] for copy in run.copies)
        return all(other == first for other in others)


def _units(wiring: Wiring, reduction: Reduction, analysis: Analysis, graph_id: int) -> list[Block]:
    reads: dict[int, dict[Signal, None]] = defaultdict(dict)
    makers, readers = reduction.head[wiring.source], reduction.head[wiring.target]
    kept = np.flatnonzero(~reduction.is_aside & (makers < readers))  # no cycle is followed
    ends = zip(kept.tolist(), makers[kept].tolist(), readers[kept].tolist(), strict=True)
    for link, maker, reader in paced(ends):
        reads[reader][maker, wiring.links[link][2]] = None
    results, marks, units = analysis.graphs[graph_id].nodes, dict[object, Mark](), []
    for head in paced(reduction.heads):
        mark, item = PORT, wiring.items[head]
        if isinstance(item, int):
            result = results[item]
            key = (id(result.evaluation), result.node.op_type, result.node.attributes)
            mark = marks.get(key) or marks.setdefault(key, mark_of(result))
            mark = mark._replace(role=Role.BEAD) if head in reduction.forms else mark
        units.append(Block.unit(head, mark, list(reads.get(head, ()))))
    return units


def _ports(units: list[Block]) -> list[Block]:
    """The ports of one side. Of many, such as those of a cache, only the first keep their cards."""
    if len(units) <= _MOST_PORTS:
        return units
    return [*units[:2], Block.of(Kind.PORTS, units[2:])]
