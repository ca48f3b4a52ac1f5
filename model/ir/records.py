"""A model as frozen records. Edges are tensor names, so a broken graph is a normal state.

Each record keeps the bytes that it was read from. The writer emits those as they are while
`untouched` is set, and `dataclasses.replace` clears that flag, so no edit can forget to.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import count
from typing import Any

from stitchboard.model.ir.index import GraphIndex
from stitchboard.model.ir.tensor_data import TensorData
from stitchboard.model.ir.value_types import ValueType
from stitchboard.model.storage.file_slices import Source
from stitchboard.model.storage.side_files import SideFile
from stitchboard.model.support.cached_property import cached
from stitchboard.model.support.progress import paced

DATATYPE_KEY = "finn_datatype"
LAYOUT_KEY = "tensor_layout"

# Ids tell nodes and graphs apart, since real files leave names out or repeat them.
# They are never reused and never written to a file.
new_id = count(1).__next__


def canonical_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Record:
    source: Source = field(default=b"", repr=False)
    untouched: bool = field(default_factory=bool, init=False, repr=False)


class AttributeKind(IntEnum):
    """Numbered as in ONNX."""

    UNDEFINED = 0
    FLOAT = 1
    INT = 2
    STRING = 3
    TENSOR = 4
    GRAPH = 5
    FLOATS = 6
    INTS = 7
    STRINGS = 8
    TENSORS = 9
    GRAPHS = 10
    SPARSE_TENSOR = 11
    SPARSE_TENSORS = 12
    TYPE_PROTO = 13
    TYPE_PROTOS = 14


@dataclass(frozen=True, slots=True, eq=False)
class Attribute(Record):
    """A node's attribute. Lists are tuples, and bytes that are not UTF-8 are surrogate escapes."""

    name: str
    kind: AttributeKind
    value: Any
    reference: str = ""  # in a function body: the caller's attribute that gives the value

    @property
    def graphs(self) -> tuple[Graph, ...]:
        if self.reference or self.kind not in (AttributeKind.GRAPH, AttributeKind.GRAPHS):
            return ()
        return self.value if isinstance(self.value, tuple) else (self.value,)


@dataclass(frozen=True, slots=True)
class HeldChild:
    """A partition's model that was made or changed here. It stands in for the file."""

    stored_path: str  # the node's `model` attribute
    model: Model
    is_new: bool = False  # made here, so a file that happens to have that name is not its own


@dataclass(frozen=True, slots=True, eq=False)
class Node(Record):
    id: int
    name: str
    op_type: str
    domain: str
    inputs: tuple[str, ...]  # "" is an optional input that was left out
    outputs: tuple[str, ...]
    attributes: tuple[Attribute, ...] = ()
    overload: str = ""
    doc: str = ""
    metadata: tuple[tuple[str, str], ...] = ()
    child: HeldChild | None = None  # see model/children.py

    def attribute(self, name: str) -> Attribute | None:
        for attribute in self.attributes:
            if attribute.name == name:
                return attribute
        return None

    def get(self, name: str, default: Any = None) -> Any:
        attribute = self.attribute(name)
        return default if attribute is None or attribute.reference else attribute.value

    @property
    def subgraphs(self) -> list[tuple[str, Graph]]:
        """Each graph that this node holds, with the name of its attribute."""
        return [(item.name, graph) for item in self.attributes for graph in item.graphs]

    @property
    def standard_type(self) -> str:
        """The op type of a node in ONNX's default domain, and "" for any other."""
        return "" if canonical_domain(self.domain) else self.op_type

    @property
    def function_key(self) -> tuple[str, str, str]:
        return self.domain, self.op_type, self.overload


@dataclass(frozen=True, slots=True, eq=False)
class ValueInfo(Record):
    name: str
    type: ValueType


@dataclass(frozen=True, slots=True, eq=False)
class Initializer:
    name: str
    data: TensorData


@dataclass(frozen=True, slots=True, eq=False)
class Annotation(Record):
    tensor: str
    entries: tuple[tuple[str, str], ...]


@dataclass(frozen=True, eq=False)
class Graph(Record):
    id: int
    name: str
    nodes: tuple[Node, ...]
    inputs: tuple[ValueInfo, ...] = ()
    outputs: tuple[ValueInfo, ...] = ()
    value_info: tuple[ValueInfo, ...] = ()
    initializers: tuple[Initializer, ...] = ()
    annotations: tuple[Annotation, ...] = ()
    doc: str = ""  # a function's body has the function's doc string and metadata
    metadata: tuple[tuple[str, str], ...] = ()

    @cached
    def index(self) -> GraphIndex:
        return GraphIndex(self)


@dataclass(frozen=True, slots=True, eq=False)
class Function(Record):
    domain: str
    name: str
    overload: str
    body: Graph
    opsets: Mapping[str, int]
    parameters: tuple[str, ...]  # attributes without a default
    defaults: tuple[Attribute, ...]

    @property
    def key(self) -> tuple[str, str, str]:
        """The `function_key` of the nodes that call this function."""
        return self.domain, self.name, self.overload


@dataclass(frozen=True, slots=True, eq=False)
class OpsetImport(Record):
    domain: str
    version: int


@dataclass(frozen=True, slots=True)
class Scope:
    """A graph and its place in the model."""

    graph: Graph
    title: str = ""  # the attribute that holds it, or the function's name
    parent: Scope | None = None
    owner: Node | None = None
    function: Function | None = None  # set on a function's body and all graphs inside it

    @property
    def prefix(self) -> str:
        """The prefix that makes an unnamed node's label unique in the model."""
        if self.parent is not None and self.owner is not None:
            return f"{self.parent.label(self.owner)}/{self.title}/"
        return f"{self.title}/" if self.function else ""

    def label(self, node: Node) -> str:
        return node.name or f"{self.prefix}#{self.graph.index.position[node.id]}"

    def defining(self, tensor: str) -> Scope:
        """The nearest scope that gives `tensor` its value; this one if none does."""
        scope: Scope | None = self
        while scope is not None and not scope.graph.index.defines(tensor):
            scope = scope.parent
        return scope or self


@dataclass(frozen=True, eq=False)
class Model(Record):
    graph: Graph
    ir_version: int
    opset_imports: tuple[OpsetImport, ...]
    functions: tuple[Function, ...] = ()
    producer: str = ""
    doc: str = ""
    metadata: tuple[tuple[str, str], ...] = ()
    side_files: tuple[SideFile, ...] = ()  # those that it named when it was read

    @cached
    def opsets(self) -> dict[str, int]:
        return {canonical_domain(item.domain): item.version for item in self.opset_imports}

    @cached
    def functions_by_key(self) -> dict[tuple[str, str, str], Function]:
        return {item.key: item for item in self.functions}

    @cached
    def scopes(self) -> dict[int, Scope]:
        """Every graph by id, parents before their subgraphs."""
        roots = [Scope(self.graph)]
        roots += [Scope(item.body, item.name, function=item) for item in self.functions]
        return {scope.graph.id: scope for root in roots for scope in _with_descendants(root)}

    @property
    def main_scope(self) -> Scope:
        return self.scopes[self.graph.id]

    def opsets_in(self, scope: Scope) -> dict[str, int]:
        """The opsets in force in a graph. A function's own win over the model's."""
        return {**self.opsets, **scope.function.opsets} if scope.function else self.opsets

    def find(self, node_id: int) -> tuple[Scope, Node] | None:
        for scope in self.scopes.values():
            position = scope.graph.index.position.get(node_id)
            if position is not None:
                return scope, scope.graph.nodes[position]
        return None

    def all_nodes(self) -> Iterator[tuple[Scope, Node]]:
        for scope in self.scopes.values():
            for node in paced(scope.graph.nodes):
                yield scope, node


def _with_descendants(scope: Scope) -> Iterator[Scope]:
    yield scope
    for node in scope.graph.index.owners:
        for title, graph in node.subgraphs:
            yield from _with_descendants(Scope(graph, title, scope, node, scope.function))
