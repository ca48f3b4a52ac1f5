"""The names of blocks. Each says what it holds, unless its name scope says it better."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from stitchboard.model.ops.definition import Family
from stitchboard.views.diagram.blocks import Block, Kind
from stitchboard.views.diagram.marks import Mark, Role, core_of

_MOST_LISTED, _MOST_NAMED = 8, 4
_LARGE = 16  # units
_ADDS = ("Add", "ADD", "Sum", "Eltwise")
_GATES = ("Sigmoid", "LOGISTIC")
_SILENT_TYPES = ("", "Sequential", "ModuleList", "ModuleDict")


class Name(NamedTuple):
    title: str
    holds: str
    family: Family
    gist: str  # for a list in the name of an outer block
    times: str = ""  # such as ×6, if the title is that of each of a run's blocks


class BlockNames:
    def __init__(self, marks: Mapping[int, Mark]) -> None:
        self._marks = marks
        self._known: dict[Block, Name] = {}

    def __call__(self, block: Block) -> Name:
        if block not in self._known:
            name = self._repeated(block) if block.copies else self._by_contents(block)
            self._known[block] = self._with_scope(block, name) if block.scopes else name
        return self._known[block]

    def title(self, block: Block) -> str:
        return f"{self(block).title} {self(block).times}".rstrip()

    def _gist(self, block: Block) -> str:
        """A block's gist, without looking into one that its scope names."""
        return (not block.copies and _scope_word(block)) or self(block).gist

    def _with_scope(self, block: Block, name: Name) -> Name:
        word = _scope_word(block)
        type_name = "" if block.type_name in _SILENT_TYPES else block.type_name
        if block.copies and (block.copies[0].scopes or name.title in _IDIOMS):
            return name  # its blocks say more than the list that holds them
        if block.copies and (title := word or type_name):  # it exists once, and holds the run
            return Name(title, f"{name.title} {name.times}", name.family, title)
        if not word:
            return name._replace(title=type_name, gist=type_name) if type_name else name
        kind = type_name or name.title
        is_telling = kind not in name.holds and kind.lower()[:4] not in word.lower()
        is_telling = is_telling and (
            block.kind is not Kind.GROUP or kind in _IDIOMS or type_name != ""
        )
        holds = f"{kind}: {name.holds}" if is_telling else name.holds
        return Name(word, holds, name.family, word)

    def _repeated(self, run: Block) -> Name:
        first, last = self(run.copies[0]), self(run.copies[-1])
        title = first.title
        if (
            len({copy.type_name for copy in run.copies}) == 1
            and run.copies[0].type_name not in _SILENT_TYPES
        ):
            title = run.copies[0].type_name
            first = first._replace(holds=first.holds.removeprefix(f"{title}: "))
        elif first.title != last.title:
            stem, *others = {name.title.rstrip("0123456789._-") for name in (first, last)}
            title = stem if stem and not others else self._by_contents(run.copies[0]).title
        gist = first.gist if title == first.title else title
        times = f"×{len(run.copies):,}"
        return Name(title, first.holds, first.family, f"{gist} {times}", times)

    def _by_contents(self, block: Block) -> Name:
        every = [self._marks[unit] for unit in block.units]
        marks = [mark for mark in every if mark.role is not Role.BEAD] or every
        title = _idiom(marks)
        family = _FAMILIES.get(title) or _family(marks)
        if block.kind in (Kind.UNIT, Kind.LAYER):
            title = title or _layer_title(marks)
            gist = (title.removeprefix("Conv ") if "×" in title else title).replace(
                "Depthwise", "dw"
            )
            gist = "pool" if "Pool" in gist else gist
            ops = [
                mark.op.replace("BatchNorm", "BN") if len(marks) > 3 else mark.op for mark in marks
            ]
            return Name(title, _listed(ops, " · "), family, gist)
        children = [child for child in block.children if child.weight]
        telling = [child for child in children if self._tells(child)] or children
        products = sum(mark.role is Role.PRODUCT for mark in marks)
        if any(_scope_word(block) for child in telling for block in (child, *child.copies[:1])):
            least = sorted(child.weight for child in telling)[-_MOST_NAMED:][0]
            telling = [child for child in telling if child.weight >= least]
            holds = _listed(map(self._gist, telling), " · ")
            more = " and more" * (len(telling) > 1)
            title = title or self._gist(max(telling, key=lambda child: child.weight)) + more
            return Name(title, holds, family, title)
        gists = [self(child).gist for child in telling]
        if title in gists and title in _IDIOMS and not block.scopes:  # it is more than that child
            title = f"{title} block"
        is_slight = products == 0 or (products == 1 and len(marks) < _LARGE)
        holds = _listed([mark.op for mark in marks] if is_slight else gists, " · ")
        if block.kind is Kind.REGION and products and not title:
            title, branches = self._region(block, marks)
            holds = branches if title else holds
        if len(gists) == 2 and gists[0].startswith("dw ") and gists[1] == "1×1":
            title = title or gists[0].replace("dw", "Separable")
        if is_slight:
            has_core = products or sum(mark.role is Role.POOL for mark in marks) == 1
            title = title or (_layer_title(marks) if has_core else _summary(marks))
        elif len(telling) <= 2:
            title = title or " + ".join(map(self.title, telling))
        title = title or _summary(marks)
        return Name(title, holds, family, title)

    def _tells(self, block: Block) -> bool:
        """Whether a block is worth a word among its siblings."""
        return block.kind not in (Kind.UNIT, Kind.LAYER) or any(
            self._marks[unit].role in (Role.PRODUCT, Role.POOL) for unit in block.units
        )

    def _region(self, region: Block, marks: Sequence[Mark]) -> tuple[str, str]:
        """The title and the contents of branches that meet in the last child."""
        children, feeders = region.children, region.feeders
        longest: list[list[Block]] = []  # by child: the heaviest way to it
        for child, sources in zip(children, feeders, strict=True):
            ways = (longest[source] for source in sources)
            way = max(ways, key=lambda way: sum(block.weight for block in way), default=[])
            longest.append([*way, child])
        ways = ([b for b in longest[source] if self._tells(b)] for source in feeders[-1])
        branches = [[self(block).gist for block in way] for way in ways if way]
        main = max(branches, key=len, default=[])
        holds = _listed(main or [self(child).gist for child in children], " → ")
        join = self._marks[
            next((c for c in children[-1].children if c.weight), children[-1]).units[0]
        ]
        if join.op.startswith(_ADDS):
            kernels = [gist.startswith("1×1") for gist in main]
            title = "Bottleneck" if kernels == [True, False, True] else "Residual"
            if len(branches) > 2:
                return f"{len(branches)} branches, summed", holds
            return (f"{title}, projected" if len(branches) == 2 else title), holds
        if join.op == "Concat" and len(branches) > 1:
            ends = [next((g for g in way if not g.startswith("1×1")), way[-1]) for way in branches]
            return f"{len(branches)} branches, Concat", " | ".join(ends[:_MOST_LISTED])
        is_gated = join.op.lower() == "mul" and any(m.op.endswith(_GATES) for m in marks)
        return ("Skip, Concat" if join.op == "Concat" else "Gate" if is_gated else ""), holds


_IDIOMS = ("Attention", "Transformer layer", "Normalisation", "GELU")
_FAMILIES = {"Normalisation": Family.NORMALISE, "GELU": Family.ACTIVATION}


def _scope_word(block: Block) -> str:
    """The outermost of a block's own scopes that says more than a letter or a number does."""
    words = (scope.rpartition("/")[2] for scope in block.scopes)
    return next((word for word in words if re.search(r"[^\W\d_]{2}|[A-Z]", word)), "")


def _idiom(marks: Sequence[Mark]) -> str:
    """The name of a well-known composite, if these nodes are one."""
    ops = Counter([mark.op.lower() for mark in marks])
    products = Counter([mark.has_weights for mark in marks if mark.role is Role.PRODUCT])
    is_small = not products and len(marks) <= 12
    if ops["softmax"] == 1 and products[False] >= 2:
        after = marks[[mark.op.lower() for mark in marks].index("softmax") :]
        has_feed_forward = sum(m.role is Role.PRODUCT and m.has_weights for m in after) > 2
        return _IDIOMS[has_feed_forward or products[True] > 4]
    if is_small and ops["reducemean"] and ops["sqrt"] == 1:
        return _IDIOMS[2]
    return _IDIOMS[3] if is_small and ops["erf"] == 1 and ops["mul"] else ""


def _layer_title(marks: Sequence[Mark]) -> str:
    core = core_of(marks)
    if core is None:
        return " + ".join(list(dict.fromkeys(mark.op for mark in marks))[:2])
    window = next((mark for mark in marks if mark.kernel), core)
    if core.role is Role.POOL or core.kernel:
        return core._replace(kernel=window.kernel).caption
    if window.kernel:
        is_depthwise = core.is_depthwise or window.is_depthwise
        return window._replace(op="Conv", is_depthwise=is_depthwise).caption
    if core.has_weights and re.search("MVAU|MatrixVector|MatMul|Gemm|FULLY", core.op):
        is_image = len(core.shape) == 4 and core.shape[1:3] != (1, 1) and None not in core.shape[1:]
        return "Conv 1×1" if is_image else "Dense"
    return core.op + " + Softmax" * any(mark.op == "Softmax" for mark in marks)


def _family(marks: Sequence[Mark]) -> Family:
    """The family that colours a block: that of its most telling node."""
    ranks = {Role.PRODUCT: 0, Role.POOL: 1, Role.OTHER: 2}
    return min(marks, key=lambda m: (ranks.get(m.role, 3), m.family is Family.ARITHMETIC)).family


def _summary(marks: Sequence[Mark]) -> str:
    products = [mark for mark in marks if mark.role is Role.PRODUCT]
    counts = Counter([mark.op for mark in products or marks]).most_common(2)
    return ", ".join(f"{count:,} {op}" if count > 1 else op for op, count in counts)


def _listed(words: Iterable[str], between: str) -> str:
    runs = [(word, len(list(same))) for word, same in groupby(words)]
    shown = [f"{word} ×{count:,}" if count > 1 else word for word, count in runs[:_MOST_LISTED]]
    return between.join([*shown, *["…"] * (len(runs) > _MOST_LISTED)])
