"""Finds nodes by name, op, tensor or attribute."""

from enum import IntEnum, auto
from typing import NamedTuple

from stitchboard.model.ir.records import Model, Node
from stitchboard.model.ops.attribute_text import value_text
from stitchboard.model.support.cached_property import cached

_LONGEST_VALUE = 200


class Rank(IntEnum):
    """Where the query was found, best first."""

    NAME = auto()
    OP = auto()
    IN_OP = auto()
    IN_NAME = auto()
    ELSEWHERE = auto()  # in a tensor's name or an attribute


class Match(NamedTuple):
    graph: int
    item: int | str  # a node's id, or the name of a graph input or output
    label: str
    detail: str  # the op, and the tensor or attribute that matched
    rank: Rank


class _Entry(NamedTuple):
    match: Match
    name: str  # these three are in lower case
    op: str
    rest: str
    node: Node | None = None


class SearchIndex:
    def __init__(self, model: Model) -> None:
        self.model = model

    @cached
    def _entries(self) -> list[_Entry]:
        entries = []
        for key, scope in self.model.scopes.items():
            graph = scope.graph
            ports = dict.fromkeys(graph.index.fed_inputs, "input")
            ports |= {item.name: "output" for item in graph.outputs}
            for name, role in ports.items():
                entries.append(
                    _Entry(Match(key, name, name, role, Rank.NAME), name.lower(), "", "")
                )
            for node in graph.nodes:
                match = Match(key, node.id, scope.label(node), node.op_type, Rank.NAME)
                rest = "\n".join(("", *_others(node), "")).lower()
                entries.append(_Entry(match, match.label.lower(), node.op_type.lower(), rest, node))
        return entries

    def find(self, query: str) -> list[Match]:
        """The matches for all words of `query`, best first. `PE=16` is an attribute with exactly
        that value."""
        words = [f"\n{word}\n" if "=" in word[1:-1] else word for word in query.lower().split()]
        found = self._entries if words else []
        for word in words:
            found = [e for e in found if word in e.name or word in e.op or word in e.rest]
        return sorted((_ranked(entry, words) for entry in found), key=lambda match: match.rank)


def _ranked(entry: _Entry, words: list[str]) -> Match:
    match, name, op, _, node = entry
    missing = [word for word in words if word not in name and word not in op]
    if missing and node is not None:
        where = next(text for text in _others(node) if missing[0] in f"\n{text.lower()}\n")
        return match._replace(detail=f"{match.detail} · {where}", rank=Rank.ELSEWHERE)
    if name in words:
        return match
    if op in words or op.removesuffix("_hls").removesuffix("_rtl") in words:
        return match._replace(rank=Rank.OP)
    return match._replace(rank=Rank.IN_OP if any(word in op for word in words) else Rank.IN_NAME)


def _others(node: Node) -> list[str]:
    attributes = (
        f"{item.name}={value_text(item.value)[:_LONGEST_VALUE].replace(' ', '')}"
        for item in node.attributes
    )
    return [*node.inputs, *node.outputs, *attributes]
