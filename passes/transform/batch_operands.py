"""Changes that make a node follow a new batch size, and the nodes and constants for them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stitchboard.model.formats.onnx.tensors import tensor_from_array
from stitchboard.model.ir.names import fresh_name, node_names, tensor_names
from stitchboard.model.ir.records import Attribute, AttributeKind, Model, Node, new_id
from stitchboard.model.ir.tensor_data import TensorData
from stitchboard.model.ir.value_types import (
    Dim,
    Shape,
    static_shape,
)
from stitchboard.model.ops.attributes import with_settings
from stitchboard.model.ops.standard.small_values import product
from stitchboard.passes.core.contract import PassContext


class NewSizes(NamedTuple):
    """New values for an operand that lists sizes."""

    port: int
    values: Shape  # one that is no number stays as the old operand computes it
    at: int | None = None  # this value counts for one sample, and is multiplied by the batch
    if_open: int | None = None  # Reshape's 0 or -1, which can stand there for any batch

    def for_batch(self, batch: int) -> Shape:
        if self.at is None:
            return self.values
        return with_size(self.values, self.at, product((self.values[self.at], batch)))


class Broadcast(NamedTuple):
    """A constant operand that is the same for each sample, and must be there for each."""

    port: int
    axis: int
    rank: int


class NewAttribute(NamedTuple):
    """A new value for an integer attribute."""

    name: str
    value: int

    def on(self, node: Node) -> Node:
        return with_settings(node, **{self.name: self.value})


Change = NewSizes | Broadcast | NewAttribute


def with_size(sizes: Shape, at: int, size: Dim) -> Shape:
    return (*sizes[:at], size, *sizes[at + 1 :])


class Operands:
    """Makes the constants and nodes that give the new sizes."""

    def __init__(self, model: Model, source: str, size: Dim) -> None:
        self._source, self._size = source, size
        self._taken = tensor_names(model) | node_names(model)
        self._batch = ""  # the tensor that holds an open batch size, once one is needed
        self._nodes: list[Node] = []
        self._constants: dict[str, TensorData] = {}

    def rewritten(self, node: Node, changes: Sequence[Change]) -> list[Node]:
        """The node, after those that compute its new operands."""
        inputs, self._nodes = list(node.inputs), []
        for change in changes:
            if isinstance(change, NewAttribute):
                node = change.on(node)
            elif isinstance(change, NewSizes):
                inputs[change.port] = self._sizes(inputs[change.port], change)
            else:
                inputs[change.port] = self._broadcast(inputs[change.port], change)
        return [*self._nodes, replace(node, inputs=tuple(inputs))]

    def take_constants(self) -> dict[str, TensorData]:
        constants, self._constants = self._constants, {}
        return constants

    def add_batch(self, context: PassContext) -> None:
        if self._batch:
            self._nodes = []
            shape = self._node("Shape", self._source, [self._source])
            first = self._constant(f"{self._source}_axis", [0])
            size = Node(new_id(), self._batch, "Gather", "", (shape, first), (self._batch,))
            editor = context.editor.graph(context.model.graph)
            editor.splice({}, [*self._nodes, size])
            editor.set_constants(self.take_constants())

    def _sizes(self, name: str, sizes: NewSizes) -> str:
        values, at = list(sizes.values), sizes.at
        if isinstance(self._size, int):
            values, at = list(sizes.for_batch(self._size)), None
        elif at is not None and sizes.if_open is not None:
            values[at], at = sizes.if_open, None
        if at is None and (known := static_shape(values)):
            return self._constant(name, known)
        parts = []
        for position, size in enumerate(values):
            if not isinstance(size, int):
                parts.append(self._node("Gather", name, [name, self._constant(name, [position])]))
            elif position != at:
                parts.append(self._constant(name, [size]))
            else:
                parts.append(self._batch_times(name, size))
        return self._node("Concat", name, parts, axis=0)

    def _batch_times(self, stem: str, factor: int) -> str:
        self._batch = self._batch or fresh_name(f"{self._source}_batch", self._taken)
        if factor == 1:
            return self._batch
        return self._node("Mul", stem, [self._batch, self._constant(stem, [factor])])

    def _broadcast(self, name: str, broadcast: Broadcast) -> str:
        first = self._constant(f"{name}_first", [0])
        sample = self._node("Gather", name, [name, first], axis=broadcast.axis)
        shape = self._sizes(f"{name}_shape", NewSizes(1, (1,) * broadcast.rank, broadcast.axis))
        return self._node("Expand", name, [sample, shape])

    def _constant(self, stem: str, values: Sequence[int]) -> str:
        name = fresh_name(stem, self._taken)
        self._constants[name] = tensor_from_array(np.array(values, np.int64))
        return name

    def _node(self, op_type: str, stem: str, inputs: Sequence[str], **settings: int) -> str:
        name = fresh_name(f"{stem}_{op_type}", self._taken)
        attributes = tuple(Attribute(key, AttributeKind.INT, n) for key, n in settings.items())
        self._nodes.append(Node(new_id(), name, op_type, "", tuple(inputs), (name,), attributes))
        return name
