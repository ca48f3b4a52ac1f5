"""The base class of passes that change hardware layers, and the edits that they share."""

import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stitchboard.model.ir.datatypes import DataType
from stitchboard.model.ir.diagnostics import Fix
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.ir.names import node_names, tensor_names
from stitchboard.model.ir.records import Node
from stitchboard.model.parts import DEFAULT_BOARD
from stitchboard.model.support.errors import PassError
from stitchboard.passes.core.attribute_edits import clear_derived
from stitchboard.passes.core.contract import Pass, PassContext, option
from stitchboard.passes.hardware.streams import Stage
from stitchboard.passes.partitioning.hardware import in_hardware


def part_option() -> Any:
    return option(DEFAULT_BOARD, "The board or the FPGA part.")


@dataclass(frozen=True)
class HardwarePass(Pass):
    """A pass on the layers of the main graph, or on those in a parent model's partition."""

    group = "Fold"

    def run(self, context: PassContext) -> None:
        with in_hardware(context) as hardware:
            if hardware.analysis.main.has_layers:
                self.change(hardware)
            elif hardware.analysis.main.has_partitions:
                raise PassError("open the partition that holds the layers, and run it there.")
            else:
                raise PassError(
                    "the model has no hardware layers. Lower it to hardware first.",
                    Fix("Lower to hardware", RunPass("lower")),
                )

    @abstractmethod
    def change(self, context: PassContext) -> None: ...


def assign(context: PassContext, stage: Stage, values: Mapping[str, object]) -> bool:
    """Sets the attributes that differ and drops the layer's stale IP. False if none differs."""
    graph, definition = context.edit(context.model.scopes[stage.graph_id]), stage.result.definition
    assert definition is not None
    before = graph.nodes[stage.node.id]
    for name, given in values.items():
        attr, value = definition.by_name[name], given.name if isinstance(given, DataType) else given
        if attr.required or before.get(name, attr.default) != value:
            graph.set_attribute(before.id, name, attr.kind, value)
    if graph.nodes[before.id] is before:
        return False
    clear_derived(graph, before.id, definition, keep=values)
    return True


def is_numbered(node: Node) -> bool:
    """Whether it has a name as FINN makes them, and not one that somebody chose."""
    return re.fullmatch(rf"{re.escape(node.op_type)}_[0-9]+", node.name) is not None


class Namer:
    """A source of node names as FINN makes them, each with the lowest free number."""

    def __init__(self, context: PassContext) -> None:
        self._taken = node_names(context.model)
        self._next: dict[str, int] = {}

    def name(self, op_type: str) -> str:
        number = self._next.get(op_type, 0)
        while f"{op_type}_{number}" in self._taken:
            number += 1
        self._next[op_type] = number + 1
        return f"{op_type}_{number}"

    def renamed(self, node: Node, op_type: str) -> str:
        """The name for a node that changes its op type. One that somebody chose stays."""
        return self.name(op_type) if is_numbered(node) and op_type != node.op_type else node.name


class NodeInserter:
    """Collects new nodes around those of the main graph, until `splice` puts them in."""

    def __init__(self, context: PassContext) -> None:
        self._context, self.graph = context, context.editor.graph(context.model.graph)
        self._tensors, self._namer = tensor_names(context.model), Namer(context)
        self._before = defaultdict[int, list[Node]](list)
        self._after = defaultdict[int, list[Node]](list)

    def splice(self) -> None:
        graph, before, after = self.graph, self._before, self._after
        graph.splice({k: [*before[k], graph.nodes[k], *after[k]] for k in (*before, *after)})

    def _connect(self, node: Node, side: str, port: int, tensor: str) -> None:
        names = list(getattr(self.graph.nodes[node.id], side))
        names[port] = tensor
        self.graph.update_node(node.id, **{side: tuple(names)})
