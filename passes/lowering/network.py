"""The main graph while rules rewrite it, with an index and facts that follow each change.

A tensor's name always stands for the same values: a rewrite that computes others gives them a
new name. So whatever is known about a tensor stays true.
"""

from base64 import b64decode
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from stitchboard.model.ir.datatypes import FLOAT32
from stitchboard.model.ir.facts import UNKNOWN, TensorFacts
from stitchboard.model.ir.index import GraphIndex
from stitchboard.model.ir.names import tensor_names
from stitchboard.model.ir.records import Node, canonical_domain
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import FLOAT, static_shape
from stitchboard.model.ops.definition import Op
from stitchboard.model.ops.finn.layer import Layer
from stitchboard.model.ops.qonnx.domains import CHANNELS_LAST
from stitchboard.model.ops.qonnx.general import MultiThreshold
from stitchboard.model.ops.registry import Registry
from stitchboard.model.support.errors import DataError
from stitchboard.passes.analysis.evaluation import Evaluator
from stitchboard.passes.analysis.results import Analysis, Evaluation

# The annotation that keeps a constant's float64 values from one lowering pass to the next. A
# threshold on a rounding tie is seldom a float32, and without its last digits, lowering in stages
# would decide that tie otherwise than lowering at once.
UNROUNDED_KEY = "stitchboard_float64_v1"
Place = tuple[int, ...]  # sorts nodes; a new one extends the place of the one that it replaces
# No datatype is inferred for the ops of these two sets, so elsewhere their annotations stand.
_GIVE_FRACTIONS = {
    "Softmax", "LogSoftmax", "Sigmoid", "HardSigmoid", "HardSwish", "Swish", "Mish", "Tanh", "Erf",
    "Gelu", "Elu", "Selu", "Celu", "Softplus", "Softsign", "Exp", "Log", "Sqrt", "Reciprocal",
    "Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "LRN",
    "LeakyRelu", "BatchNormalization", "InstanceNormalization", "LayerNormalization",
    "GroupNormalization", "RMSNormalization", "LpNormalization", "MeanVarianceNormalization",
    "AveragePool", "GlobalAveragePool", "LpPool", "GlobalLpPool", "Mean", "ReduceMean", "ReduceL2",
    "ReduceLogSum", "ReduceLogSumExp",
}  # fmt: skip
_KEEP_FRACTIONS = {
    "Relu", "PRelu", "ThresholdedRelu", "Abs", "Neg", "Max", "Min", "Sum", "CumSum", "Dropout",
    "ReduceMax", "ReduceMin", "ReduceSum", "ReduceProd", "DepthToSpace", "SpaceToDepth",
    "ConvTranspose",
}  # fmt: skip
_ALSO_STANDARD = ("Reshape", "Squeeze", "Unsqueeze")  # layers that bear the name of an ONNX op


class Constant(NamedTuple):
    """A constant that a rule made. Real values stay in float64 until they are stored."""

    values: Array
    annotations: Mapping[str, str]
    rounds_up: bool = False  # a threshold, which must not sink below the value that it excludes


class NetworkNode(NamedTuple):
    node: Node
    op: Op | None
    kind: str  # the op type that rules go by; empty if they must leave the node alone
    place: Place = ()
    origin: Node | None = None  # the node of the original graph that this one carries on


@dataclass
class Patch:
    """The changes of one rewrite."""

    entries: list[NetworkNode] = field(default_factory=list)
    constants: dict[str, Constant] = field(default_factory=dict)
    facts: dict[str, TensorFacts] = field(default_factory=dict)
    replaced: dict[str, str] = field(default_factory=dict)  # each tensor, and what now gives it
    rewired: dict[tuple[int, int], str] = field(default_factory=dict)  # by node id and port
    notes: list[str] = field(default_factory=list)


class Network:
    def __init__(self, analysis: Analysis) -> None:
        model = self.model = analysis.model
        graph, index = model.graph, model.graph.index
        scope = model.scopes[graph.id]
        self._evaluator = Evaluator(Registry.of(model, scope, analysis.old_dialect))
        self.opset = model.opsets.get("", 0)
        self.facts = dict(analysis.main.tensors)
        self.constants: dict[str, Constant] = {}
        self.unrounded = _unrounded_constants(index)
        self.entries: dict[int, NetworkNode] = {}
        self.producers: dict[str, int] = {}
        self.uses: dict[str, list[int]] = defaultdict(list)  # one node id for each use
        self.ranges: dict[str, tuple[int, int]] = {}
        # Read from outside the graph's own nodes, so they must keep their names.
        self.pinned = index.output_names.union(*index.captures.values())
        self._taken = tensor_names(model)
        self._numbers = count()
        self._faulty = {item.node for item in analysis.errors if not item.is_for_finn}
        corrected = []
        for position, node in enumerate(index.order):
            result = analysis.main.nodes[node.id]
            entry, facts = self._entered(node, result.evaluation, result.inputs, result.outputs)
            self._insert(entry._replace(place=(position,), origin=node))
            corrected += [n for n in facts if facts[n].datatype != self.facts[n].datatype]
            self.facts.update(facts)
        for name in corrected:
            self._refresh(self.uses[name], set())

    def fresh_name(self, stem: str) -> str:
        while (name := f"{stem}_t{next(self._numbers)}") in self._taken:
            continue
        return name

    def producer(self, tensor: str) -> NetworkNode | None:
        return self.entries.get(self.producers.get(tensor, 0))

    def readers(self, tensor: str) -> list[NetworkNode]:
        """The reading nodes, once for each use."""
        return [self.entries[key] for key in self.uses.get(tensor, ())]

    def ports_reading(self, tensor: str) -> list[tuple[int, int]]:
        """The node id and the port of each use."""
        return [
            (key, port)
            for key in dict.fromkeys(self.uses.get(tensor, ()))
            for port, name in enumerate(self.entries[key].node.inputs)
            if name == tensor
        ]

    def is_shared(self, tensor: str) -> bool:
        return len(self.uses.get(tensor, ())) > 1 or tensor in self.pinned

    def is_used(self, tensor: str) -> bool:
        return bool(self.uses.get(tensor)) or tensor in self.pinned

    def label(self, entry: NetworkNode) -> str:
        return (entry.origin or entry.node).name or entry.node.op_type

    def in_order(self) -> list[NetworkNode]:
        return sorted(self.entries.values(), key=lambda entry: entry.place)

    def evaluate(
        self, node: Node, inputs: Sequence[TensorFacts]
    ) -> tuple[NetworkNode, dict[str, TensorFacts]]:
        """A node's entry and the facts of its outputs. Gaps are filled from what was known."""
        evaluation = self._evaluator.evaluate(node, inputs)
        outputs = []
        for port, name in enumerate(node.outputs):
            known = self.facts.get(name, UNKNOWN)
            found = evaluation.outputs[port] if port < len(evaluation.outputs) else known
            if static_shape(known.shape) is not None:
                found = found._replace(type=known.type)
            if port >= evaluation.typed_outputs:
                found = found._replace(datatype=known.datatype)
            outputs.append(found)
        return self._entered(node, evaluation, inputs, outputs)

    def _entered(
        self,
        node: Node,
        evaluation: Evaluation,
        inputs: Sequence[TensorFacts],
        outputs: Sequence[TensorFacts],
    ) -> tuple[NetworkNode, dict[str, TensorFacts]]:
        facts = {name: found for name, found in zip(node.outputs, outputs, strict=True) if name}
        given = [found for name, found in zip(node.inputs, inputs, strict=True) if name]
        if node.op_type == "Resize":  # exporters write the operands that it lacks as empty tensors
            given[1:] = [tensor for tensor in given[1:] if tensor.size != 0]
        definition, kind = evaluation.definition, ""
        if (
            definition is not None
            and (definition.read is not None or not canonical_domain(node.domain))
            and node.id not in self._faulty
            and not node.subgraphs
            and given
            and facts
            and all(tensor.size for tensor in (*given, *facts.values()))
            and FLOAT in (given[0].type.element, outputs[0].type.element)
        ):
            kind = ("ChannelsLast" if definition.domain == CHANNELS_LAST else "") + node.op_type
        if kind in _ALSO_STANDARD and isinstance(evaluation.op, Layer):
            kind += "Layer"
        if kind and _overstates(node, evaluation.op, inputs, outputs[0]):
            facts[node.outputs[0]] = outputs[0]._replace(datatype=FLOAT32)
        return NetworkNode(node, evaluation.op, kind), facts

    def apply(self, anchor: NetworkNode, patch: Patch) -> set[int]:
        """Carries a rewrite out, and gives the ids of the nodes that deserve another look."""
        made = {name for entry in patch.entries for name in entry.node.outputs}
        names = {new: old for old, new in patch.replaced.items() if new in made}
        self.constants.update(patch.constants)
        for name, facts in patch.facts.items():
            known = self.facts.get(names.get(name, name))
            self.facts[names.get(name, name)] = facts._replace(type=(known or facts).type)
        freed = list(patch.constants)
        for key in {self.producers[old] for old in patch.replaced}:
            freed += self._remove(key)
        touched = set()
        for number, entry in enumerate(patch.entries):
            node = _renamed(entry.node, names)
            self._insert(entry._replace(node=node, place=(*anchor.place, number)))
            touched.add(node.id)
        rewired = dict(patch.rewired)
        for old, new in patch.replaced.items():
            if new not in made:
                rewired.update(dict.fromkeys(self.ports_reading(old), new))
        for (key, port), name in rewired.items():
            entry = self.entries[key]
            freed += self._remove(key)
            inputs = (*entry.node.inputs[:port], name, *entry.node.inputs[port + 1 :])
            self._insert(entry._replace(node=replace(entry.node, inputs=inputs)))
        changed = [key for key, _ in rewired]
        self._refresh(changed + [key for old in names.values() for key in self.uses[old]], touched)
        self._drop_orphans(freed, touched)
        return self._with_neighbours(touched)

    def _insert(self, entry: NetworkNode) -> None:
        node = entry.node
        self.entries[node.id] = entry
        for name in filter(None, node.inputs):
            self.uses[name].append(node.id)
        self.producers.update((name, node.id) for name in node.outputs if name)

    def _remove(self, key: int) -> list[str]:
        """Removes a node, and returns the tensors that lost a reader."""
        node = self.entries.pop(key).node
        for name in filter(None, node.outputs):
            del self.producers[name]
        read = list(filter(None, node.inputs))
        for name in read:
            self.uses[name].remove(key)
        return read

    def _refresh(self, keys: Iterable[int], touched: set[int]) -> None:
        """Infers these nodes again, and those after them while their datatypes change."""
        pending = list(keys)
        while pending:
            entry = self.entries[pending.pop()]
            touched.add(entry.node.id)
            if entry.kind:
                inputs = [self.facts.get(name, UNKNOWN) for name in entry.node.inputs]
                for name, facts in self.evaluate(entry.node, inputs)[1].items():
                    if facts.datatype != self.facts[name].datatype:
                        pending += self.uses[name]
                    self.facts[name] = facts

    def _drop_orphans(self, tensors: list[str], touched: set[int]) -> None:
        while tensors:
            name = tensors.pop()
            entry = self.producer(name)
            if self.is_used(name):
                touched.update(self.uses[name][:1])  # it may now be the only reader
            elif entry is None:
                self.constants.pop(name, None)
            elif not any(map(self.is_used, entry.node.outputs)):
                tensors += self._remove(entry.node.id)

    def _with_neighbours(self, keys: set[int]) -> set[int]:
        found = keys & self.entries.keys()
        for node in [self.entries[key].node for key in found]:
            found.update(self.producers[name] for name in node.inputs if name in self.producers)
            found.update(key for name in node.outputs for key in self.uses.get(name, ()))
        return found


def is_layer(entry: NetworkNode | None) -> bool:
    return entry is not None and isinstance(entry.op, Layer)


def _renamed(node: Node, names: Mapping[str, str]) -> Node:
    inputs, outputs = (tuple(names.get(n, n) for n in side) for side in (node.inputs, node.outputs))
    return replace(node, inputs=inputs, outputs=outputs)


def _overstates(
    node: Node, op: Op | None, inputs: Sequence[TensorFacts], output: TensorFacts
) -> bool:
    """Whether the datatype of the node's first output may not hold its values."""
    if isinstance(op, MultiThreshold):
        steps = (static_shape(inputs[1].shape) or (0,))[-1]
        return not op.output_type.holds(op.bias + op.scale * np.arange(steps + 1)).all()
    if node.op_type == "Sign":  # BIPOLAR by FINN's convention, although it maps 0 to 0
        return True
    if not output.datatype.is_integer:
        return False
    is_fed_fractions = node.op_type in _KEEP_FRACTIONS and not inputs[0].datatype.is_integer
    return is_fed_fractions or node.op_type in _GIVE_FRACTIONS


def _unrounded_constants(index: GraphIndex) -> dict[str, Array]:
    """The annotated float64 constants. A value that was edited since counts as it is stored."""
    found = {}
    for name, entries in index.annotations.items():
        if UNROUNDED_KEY in entries and name in index.constants:
            with suppress(ValueError, TypeError, DataError), np.errstate(all="ignore"):
                stored = index.constants[name].array()
                values = np.frombuffer(b64decode(entries[UNROUNDED_KEY]), "<f8")
                values = values.reshape(stored.shape)
                is_current = np.abs(values - stored) < np.spacing(np.abs(stored))
                found[name] = np.where(is_current, values, stored)
    return found
