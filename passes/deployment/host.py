"""The model as the driver sees it: its inputs, the host's steps before the hardware, the ports,
the steps after it, and its outputs. All of it is data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

from stitchboard.model.formats.onnx.tensors import numpy_type
from stitchboard.model.ir.datatypes import BIPOLAR
from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.facts import TensorFacts
from stitchboard.model.ir.names import fresh_name
from stitchboard.passes.analysis.results import Analysis, NodeAnalysis
from stitchboard.passes.builtin.packing import PLAIN
from stitchboard.passes.deployment.bus import Bus, BusPort
from stitchboard.passes.deployment.host_ops import (
    HostOp,
    Table,
    Uncomputable,
    constant_of,
    frame_shape,
    host_ops,
)

Entry = dict[str, Any]  # a part of design.json
_WAY_OUT = "Lower it to hardware, or extract the model without it and compute it yourself."


@dataclass(frozen=True)
class HostProgram:
    parts: Mapping[str, list[Entry]]  # inputs, before, send, receive, after and outputs
    constants: Mapping[str, Table]
    diagnostics: tuple[Diagnostic, ...]

    @property
    def nodes(self) -> list[str]:
        """The labels of the nodes that the driver computes."""
        steps = (*self.parts["before"], *self.parts["after"])
        return list(dict.fromkeys(step["node"] for step in steps if "node" in step))


@dataclass
class _Graph:
    """The model or one of its partitions, with the driver's names for its tensors."""

    analysis: Analysis
    names: dict[str, str] = field(default_factory=dict)


def plan_host(analysis: Analysis, hardware: Analysis, bus: Bus) -> HostProgram:
    return _Planner(hardware, bus).plan(_Graph(analysis))


class _Planner:
    def __init__(self, hardware: Analysis, bus: Bus) -> None:
        self._hardware, self._bus = hardware, bus
        self._taken: set[str] = set()
        self._steps: dict[str, Entry] = {}  # by output, producers first
        self._constants: dict[str, Table] = {}
        self._faults: dict[str, Diagnostic] = {}  # by tensor; they count only if it is needed
        self._send: list[Entry] = []
        self._receive: list[Entry] = []

    def plan(self, graph: _Graph) -> HostProgram:
        own = graph.analysis.model.graph
        inputs = [self._boundary(graph, name) for name in own.index.fed_inputs]
        self._walk(graph)
        outputs = [self._boundary(graph, item.name) for item in own.outputs]
        early = self._needed([entry["tensor"] for entry in (*inputs, *self._send)])
        needed = early | self._needed([entry["tensor"] for entry in (*outputs, *self._receive)])
        parts = {
            "inputs": inputs,
            "before": [step for name, step in self._steps.items() if name in early],
            "send": self._send,
            "receive": self._receive,
            "after": [s for name, s in self._steps.items() if name in needed and name not in early],
            "outputs": outputs,
        }
        faults = [fault for name, fault in self._faults.items() if name in needed]
        # An unknown op leaves all that follows without a shape, so it is named alone.
        faults = [item for item in faults if item.code == "deploy.host"] or faults[:1]
        if not inputs:
            faults.append(error("deploy.input", "The model has no input for the driver to send."))
        constants = {name: table for name, table in self._constants.items() if name in needed}
        return HostProgram(parts, constants, tuple(dict.fromkeys(faults)))

    def _needed(self, wanted: list[str]) -> set[str]:
        found = set[str]()
        while wanted:
            if (name := wanted.pop()) not in found:
                found.add(name)
                wanted += self._steps[name]["inputs"] if name in self._steps else ()
        return found

    def _name(self, graph: _Graph, tensor: str) -> str:
        if tensor and tensor not in graph.names:
            name = graph.names[tensor] = fresh_name(tensor, self._taken)
            facts, index = graph.analysis.main.tensor(tensor), graph.analysis.model.graph.index
            if tensor not in index.fed_inputs and (table := constant_of(facts)):
                self._constants[name] = table
                self._form(name, facts)
        return graph.names.get(tensor, "")

    def _form(self, name: str, facts: TensorFacts) -> Entry:
        shape, dtype = frame_shape(facts), numpy_type(facts.type.element)
        if shape is None or dtype is None or dtype.kind not in "biuf" or dtype.isbuiltin != 1:
            message = (
                f"The driver needs a fixed shape and one of numpy's own types for {name} "
                f"({facts.summary or 'not known'}). Set the input's shape, and mend any problems."
            )
            self._faults.setdefault(name, error("deploy.tensor", message))
        return {"shape": list(shape or ()), "dtype": str(dtype)}

    def _boundary(self, graph: _Graph, tensor: str) -> Entry:
        name = self._name(graph, tensor)
        form = self._form(name, graph.analysis.main.tensor(tensor))
        return {"name": tensor, "tensor": name, **form}

    def _walk(self, graph: _Graph) -> None:
        for result in graph.analysis.main.nodes.values():
            if (inner := result.evaluation.inner) is not None:
                self._enter(graph, result, _Graph(inner))
            elif result.layer is None or graph.analysis is not self._hardware:
                self._add_node(graph, result)
            else:
                for port in self._bus.outputs:
                    if port.tensor in result.node.outputs:
                        self._add_reply(graph, port)
        if graph.analysis is self._hardware:
            self._send += (self._request(graph, port) for port in self._bus.inputs)
            places = {port.tensor: place for place, port in enumerate(self._bus.outputs)}
            self._receive.sort(key=lambda entry: places[entry["name"]])

    def _enter(self, graph: _Graph, result: NodeAnalysis, child: _Graph) -> None:
        own = child.analysis.model.graph
        for outer, inner in zip(result.node.inputs, own.index.fed_inputs, strict=False):
            self._add(child, inner, "Copy", [self._name(graph, outer)], {})
        self._walk(child)
        for outer, item in zip(result.node.outputs, own.outputs, strict=False):
            self._add(graph, outer, "Copy", [self._name(child, item.name)], {})

    def _add(self, graph: _Graph, tensor: str, op: str, inputs: list[str], more: Entry) -> None:
        name = self._name(graph, tensor)
        if name and name not in self._constants:
            form = self._form(name, graph.analysis.main.tensor(tensor))
            self._steps[name] = {"op": op, "inputs": inputs, "output": name, **form, **more}

    def _add_node(self, graph: _Graph, result: NodeAnalysis) -> None:
        analysis, node = graph.analysis, result.node
        label = analysis.model.main_scope.label(node)
        faults = [item for item in result.evaluation.diagnostics if item.is_error]
        ops: Sequence[HostOp] = ()
        reason = f". {_WAY_OUT}"
        try:
            ops = () if faults else host_ops(result, analysis.model.opsets)
        except Uncomputable as cause:
            reason = f" {cause}".rstrip() + reason
        for tensor, op in zip(node.outputs, ops, strict=False):
            inputs = [self._operand(graph, item) for item in op.operands]
            self._add(graph, tensor, op.name, inputs, {"node": label, **op.settings})
        reason = f": {faults[0].message}" if faults else reason
        message = f"The driver cannot compute the {node.op_type} node {label}{reason}"
        fault = replace(error("deploy.host", message), graph=analysis.model.graph.id, node=node.id)
        for tensor in filter(None, node.outputs[len(ops) :]):
            if (name := self._name(graph, tensor)) not in self._constants:
                is_follow_on = bool(result.inputs) and frame_shape(result.inputs[0]) is None
                self._add(graph, tensor, "", [self._name(graph, n) for n in node.inputs], {})
                self._faults[name] = replace(fault, code="deploy.tensor") if is_follow_on else fault

    def _operand(self, graph: _Graph, operand: str | Table) -> str:
        if isinstance(operand, str):
            return self._name(graph, operand)
        self._constants[name := fresh_name("table", self._taken)] = operand
        return name

    def _port(self, graph: _Graph, port: BusPort) -> Entry:
        entry, datatype = self._boundary(graph, port.tensor), port.stream.datatype
        count = port.beats * port.stream.per_beat
        if prod(entry["shape"]) != count:
            message = (
                f"{port.tensor} has {prod(entry['shape']):,} values, which is no whole number of "
                f"its layer's frames of {count // port.repeats:,}. Mend its shape."
            )
            self._faults.setdefault(entry["tensor"], error("deploy.tensor", message))
        return entry | {
            "datatype": datatype.name,
            "bits": datatype.bits,
            "minimum": int(datatype.minimum),
            "maximum": int(datatype.maximum),
            "bipolar": datatype == BIPOLAR,
            "bytes": port.words * port.bus_bits // 8,
        }

    def _request(self, graph: _Graph, port: BusPort) -> Entry:
        entry = self._port(graph, port)
        if port.order == PLAIN:
            return entry
        return entry | {"tensor": self._reordered(entry, port, port.order)}

    def _add_reply(self, graph: _Graph, port: BusPort) -> None:
        entry = self._port(graph, port)
        if port.order != PLAIN:
            entry["tensor"] = fresh_name(port.tensor, self._taken)
            plain = self._reordered(entry, port, port.order[::-1])
            self._add(graph, port.tensor, "Copy", [plain], {})
        self._receive.append(entry)

    def _reordered(self, entry: Entry, port: BusPort, sizes: Sequence[int]) -> str:
        """Adds the steps that swap a window's taps and channel groups, and gives their output."""
        source: str = entry["tensor"]
        run = port.stream.shape[-1] // prod(sizes)
        rows = prod(entry["shape"]) // port.stream.shape[-1]
        for step in (
            {"op": "Copy", "shape": [rows, *sizes, run]},
            {"op": "Transpose", "shape": entry["shape"], "axes": [1, 3, 2, 4]},
        ):
            name = fresh_name(port.tensor, self._taken)
            self._steps[name] = {
                **step,
                "inputs": [source],
                "output": name,
                "dtype": entry["dtype"],
            }
            source = name
        return source
