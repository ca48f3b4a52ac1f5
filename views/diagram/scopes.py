"""Name scopes, such as /encoder/layer.0: from a node's name, or from its exporter's metadata."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from stitchboard.model.ir.records import Node
from stitchboard.views.diagram.blocks import Block, feeders_of

_DEEPEST = 16
_NAMESPACE = "namespace"  # as torch's dynamo exporter writes it: ": Net/layer1: Block/conv: aten.x"


class NameScope(NamedTuple):
    path: str
    type_name: str = ""


Scopes = tuple[NameScope, ...]  # outermost first


def scopes_of(node: Node) -> Scopes:
    for key, value in node.metadata:
        if key == _NAMESPACE and "/" in value:
            return _modules(value.rpartition("/")[0])
    return _folders(node.name.partition(";")[0].rpartition("/")[0])  # TFLite lists fused names


@lru_cache(maxsize=1024)
def _folders(path: str) -> Scopes:
    parts = path.split("/", _DEEPEST)
    return tuple(NameScope("/".join(parts[: end + 1])) for end, part in enumerate(parts) if part)


@lru_cache(maxsize=1024)
def _modules(namespace: str) -> Scopes:
    scopes, path, outer = [], "", ""
    for part in namespace.split("/")[:_DEEPEST]:
        name, _, type_name = part.partition(": ")
        if name:
            own = name.removeprefix(f"{outer}.")
            path += "/" + (f"{outer.rpartition('.')[2]}.{own}" if outer and own.isdigit() else own)
            scopes.append(NameScope(path, type_name.rpartition(".")[2]))
        outer = name
    return tuple(scopes)


def _common(all_scopes: Sequence[Scopes]) -> Scopes:
    shared = takewhile(lambda level: len(set(level)) == 1, zip(*all_scopes, strict=False))
    return tuple(level[0] for level in shared)


def _without_call_numbers(scopes: list[Scopes]) -> list[Scopes]:
    """The scopes without the _1 that torch adds to the last one when a module is called again."""
    distinct = set(scopes)
    known = {scope for own in distinct for scope in own if scope.path.startswith("/")}
    plain = {}
    for own in filter(None, distinct):
        first_call = own[-1]._replace(path=re.sub(r"_\d+$", "", own[-1].path))
        plain[own] = (*own[:-1], first_call) if first_call in known else own
    return [plain.get(own, own) for own in scopes]


def settled(units: Sequence[Block], scopes: list[Scopes]) -> list[Scopes]:
    """The scopes of the units, where those that tools have added take their neighbours'."""
    scopes = _without_call_numbers(scopes)
    feeders, followers = feeders_of(units), [list[int]() for _ in units]
    for number, sources in enumerate(feeders):
        for source in sources:
            followers[source].append(number)
    before, after = list(scopes), list(scopes)
    loose = [number for number, own in enumerate(scopes) if not own]
    for number in loose:
        before[number] = _common([before[source] for source in feeders[number]])
    for number in reversed(loose):
        after[number] = _common([after[follower] for follower in followers[number]])
    found = list(scopes)
    for number, unit in enumerate(units):
        if unit.mark and unit.mark.op == "DynamicQuantizeLinear" and followers[number]:
            found[number] = _common([after[n] for n in followers[number]])  # named for its input
        elif not scopes[number]:
            around = [before[number], after[number]]
            found[number] = _common(around if unit.weight else around[:1])
    return found
