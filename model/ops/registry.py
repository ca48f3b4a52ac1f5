"""The definition of each node. A file's domain is only looked up, never imported or evaluated.

Every module in a subpackage of `ops` can list ops and layer families in `DEFINITIONS`.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from stitchboard.model.ir.records import Model, Node, Scope, canonical_domain
from stitchboard.model.ops import partitions
from stitchboard.model.ops.definition import OpDefinition
from stitchboard.model.ops.finn import common
from stitchboard.model.ops.finn.common import LayerFamily
from stitchboard.model.ops.qonnx import domains
from stitchboard.model.ops.standard.schemas import STANDARD_DOMAINS, standard_definition
from stitchboard.model.support.plugins import load_plugins

Table = dict[tuple[str, str], list[OpDefinition]]


def _declared() -> Iterator[OpDefinition | LayerFamily]:
    yield from partitions.DEFINITIONS
    for file in sorted(Path(__file__).parent.glob("*/[a-z]*.py")):
        if file.parent.name != "standard":  # ONNX's schemas define those
            module = import_module(f"{__package__}.{file.parent.name}.{file.stem}")
            yield from getattr(module, "DEFINITIONS", ())


def _table(definitions: Iterable[OpDefinition]) -> Table:
    table: Table = {}
    for definition in sorted(definitions, key=lambda item: item.applies is None):
        table.setdefault((definition.domain, definition.op_type), []).append(definition)
    return table


def _stem(op_type: str) -> str:
    return re.sub("_(hls|rtl|Batch)$", "", op_type)


_DECLARED = list(_declared())
_OPS = [item for item in _DECLARED if isinstance(item, OpDefinition)]
_LAYERS = [item for item in _DECLARED if isinstance(item, LayerFamily)]
FAMILIES = {family.op_type: family for family in _LAYERS if family.applies is None}
CURRENT = _table([*_OPS, *(definition for family in _LAYERS for definition in family.current())])
OLDER = _table(definition for family in _LAYERS for definition in family.older())
_RENAMED = {_stem(old.op_type): family.op_type for family in _LAYERS for old in family.old}
_EQUIVALENTS = {item.op_type: item.equivalent for item in _DECLARED if item.equivalent}
_OLDEST_DOMAIN = "finn"  # once held the QONNX ops and the layers alike


class NodeClass(StrEnum):
    DATAFLOW = "hardware layer"
    FINN = "QONNX op"
    PARTITION = "partition"
    STANDARD = "ONNX op"
    FOREIGN = "custom op"


def family_name(op_type: str) -> str:
    """The abstract op type for any of a layer's names."""
    return _RENAMED.get(stem := _stem(op_type), stem)


def equivalent_op(op_type: str) -> str:
    """One name for all op types that do the same job, at any stage and in any dialect."""
    return _EQUIVALENTS.get(name := family_name(op_type), name)


def is_finn_domain(domain: str) -> bool:
    """Whether it follows FINN's conventions, as the domain of a plug-in layer does too."""
    if canonical_domain(domain) in STANDARD_DOMAINS:
        return False
    if domain in ("finn", "onnx.brevitas") or domain.startswith(("finn.", "qonnx.custom_op.")):
        return True
    return any(d.domain == domain and "backend" in d.by_name for d in load_ops()[0].values())


def classify(node: Node) -> NodeClass:
    if canonical_domain(node.domain) in STANDARD_DOMAINS:
        return NodeClass.STANDARD
    if not is_finn_domain(node.domain):
        return NodeClass.FOREIGN
    if node.op_type in partitions.OP_TYPES:
        return NodeClass.PARTITION
    return NodeClass.DATAFLOW if node.get("backend") == common.BACKEND else NodeClass.FINN


def _keys(domain: str, op_type: str) -> list[tuple[str, str]]:
    if domain == _OLDEST_DOMAIN:
        return [(domains.GENERAL, op_type), (common.DOMAIN, op_type)]
    return [(domains.RETIRED.get(domain, domain), op_type)]


def uses_old_dialect(model: Model) -> bool:
    """Whether it has a name that only v0.9 and older had. Files carry no FINN version."""
    kinds = {kind for scope in model.scopes.values() for kind in scope.graph.index.op_kinds}
    return any(key in OLDER and key not in CURRENT for kind in kinds for key in _keys(*kind))


class Registry:
    """The definitions in force in one graph of one model."""

    def __init__(self, opsets: Mapping[str, int], old_dialect: bool) -> None:
        self.opsets = opsets
        self.old_dialect = old_dialect

    @classmethod
    def of(cls, model: Model, scope: Scope, old_dialect: bool) -> "Registry":
        return cls(model.opsets_in(scope), old_dialect)

    def lookup(self, node: Node) -> OpDefinition | None:
        domain = canonical_domain(node.domain)
        if domain in STANDARD_DOMAINS:
            version = self.opsets.get(domain)
            return None if version is None else standard_definition(domain, node.op_type, version)
        lone_old_fifo = node.op_type == "StreamingFIFO" and node.attribute("normal_shape") is None
        tables = (OLDER, CURRENT) if self.old_dialect or lone_old_fifo else (CURRENT, OLDER)
        keys = _keys(node.domain, node.op_type)
        for definition in (d for t in tables for key in keys for d in t.get(key, ())):
            if definition.applies is None or definition.applies(node):
                return definition
        return load_ops()[0].get((domain, node.op_type))

    @staticmethod
    def domain_of(op_type: str) -> str | None:
        """The domain of the custom op of this name."""
        return next((domain for domain, name in (*CURRENT, *OLDER) if name == op_type), None)


@cache
def load_ops() -> tuple[dict[tuple[str, str], OpDefinition], list[str]]:
    """The plug-ins' definitions by domain and op type, and a message for each that failed."""
    definitions: dict[tuple[str, str], OpDefinition] = {}

    def adopt(found: Any) -> None:
        offered: list[Any] = []
        for item in [found] if isinstance(found, OpDefinition | LayerFamily) else found:
            offered += [*item.older(), *item.current()] if isinstance(item, LayerFamily) else [item]
        if not all(isinstance(item, OpDefinition) and item.read for item in offered):
            raise TypeError(
                "it must be an OpDefinition that has `read`, a LayerFamily, or a list of them."
            )
        definitions.update({(item.domain, item.op_type): item for item in offered})

    return definitions, load_plugins("stitchboard.ops", "op", adopt)
