"""Rewrite rules, and the site at which one looks and builds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Flag, auto
from typing import Any

import numpy as np

from stitchboard.model.formats.onnx.tensors import tensor_from_array
from stitchboard.model.ir.datatypes import FLOAT32, DataType
from stitchboard.model.ir.facts import UNKNOWN, TensorFacts, constant_facts
from stitchboard.model.ir.records import Attribute, Node, new_id
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import FLOAT, ValueType, static_shape
from stitchboard.model.ops.attributes import plain_attribute
from stitchboard.model.support.wording import capitalised
from stitchboard.passes.lowering.network import Constant, Network, NetworkNode, Patch

# The tensor that now gives the node's first output, or one for each of several tensors.
# None: the rule's pattern is not here.
Outcome = str | dict[str, str] | None
_PROPER_NAMES = "Add Concat Conv Div Gemm MatMul Mul MVAU Relu Sub TopK Trunc VVAU"
_SPELLINGS = {name.lower(): name for name in _PROPER_NAMES.split()}


class Blocked(Exception):
    """A failed condition of a rule whose pattern matches. Its text is a clause: "its …"."""


@dataclass(frozen=True)
class LoweringOptions:
    max_bits: int = 8
    standalone_thresholds: bool = False


class Site:
    """One try of one rule at one node. What it builds stays in `patch` until that is applied."""

    def __init__(self, network: Network, entry: NetworkNode, choices: LoweringOptions) -> None:
        self.network = network
        self.entry = entry
        self.node = entry.node
        self.choices = choices
        self.patch = Patch()
        self.crosses_fork = False

    @property
    def input(self) -> str:
        return self.node.inputs[0]

    @property
    def output(self) -> str:
        return self.node.outputs[0]

    def operand(self, port: int) -> str:
        """The name of an input, which is empty if the node omits it."""
        return self.node.inputs[port] if port < len(self.node.inputs) else ""

    def facts(self, tensor: str) -> TensorFacts:
        return self.patch.facts.get(tensor) or self.network.facts.get(tensor, UNKNOWN)

    def shape(self, tensor: str) -> tuple[int, ...]:
        return static_shape(self.facts(tensor).shape) or ()

    def datatype(self, tensor: str) -> DataType:
        return self.facts(tensor).datatype

    def is_integer(self, tensor: str) -> bool:
        return self.datatype(tensor).is_integer

    def values(self, tensor: str) -> Array | None:
        """The values of a stored constant."""
        made = self.patch.constants.get(tensor) or self.network.constants.get(tensor)
        if made is not None:
            return made.values
        unrounded = self.network.unrounded.get(tensor)
        return self.facts(tensor).numbers() if unrounded is None else unrounded

    def feeder(self, tensor: str, *kinds: str) -> NetworkNode | None:
        """The node that makes `tensor`, if it is of these kinds and nothing else reads it."""
        entry = self.network.producer(tensor)
        fits = entry is not None and entry.kind in kinds and not self.network.is_shared(tensor)
        return entry if fits else None

    def take(self, tensor: str) -> None:
        """Notes that the rule moves the cheap maker of `tensor`; other readers keep a copy."""
        self.crosses_fork |= self.network.is_shared(tensor)

    def constant(
        self,
        values: Array,
        datatype: DataType = FLOAT32,
        annotations: Mapping[str, str] | None = None,
        rounds_up: bool = False,
    ) -> str:
        name = self.network.fresh_name("constant")
        self.patch.constants[name] = Constant(values, annotations or {}, rounds_up)
        if values.dtype.kind == "f":
            facts = TensorFacts(ValueType(FLOAT, values.shape), datatype, constant=True)
        else:
            facts = constant_facts(tensor_from_array(values))
        self.patch.facts[name] = facts
        return name

    def integers(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def emit(
        self,
        op_type: str,
        *inputs: str,
        domain: str = "",
        heir_of: NetworkNode | None = None,
        **attributes: Any,
    ) -> str:
        return self.emit_many(op_type, inputs, 1, attributes, domain, heir_of)[0]

    def emit_many(
        self,
        op_type: str,
        inputs: tuple[str, ...],
        outputs: int,
        attributes: Mapping[str, Any],
        domain: str = "",
        heir_of: NetworkNode | None = None,
    ) -> tuple[str, ...]:
        made = tuple(plain_attribute(*item) for item in attributes.items() if item[1] is not None)
        return self._add(op_type, domain, inputs, outputs, made, heir_of)

    def again(self, entry: NetworkNode, *inputs: str, **changes: Any) -> str:
        """Emits the same op on other first inputs."""
        return self.again_many(entry, *inputs, **changes)[0]

    def again_many(self, entry: NetworkNode, *inputs: str, **changes: Any) -> tuple[str, ...]:
        node = entry.node
        kept = [item for item in node.attributes if item.name not in changes]
        attributes = (*kept, *(plain_attribute(*item) for item in changes.items()))
        inputs += node.inputs[len(inputs) :]
        return self._add(node.op_type, node.domain, inputs, len(node.outputs), attributes, entry)

    def declare(self, tensor: str, datatype: DataType) -> str:
        """Sets the datatype of a new tensor whose op infers none."""
        self.patch.facts[tensor] = self.facts(tensor)._replace(datatype=datatype)
        return tensor

    def _add(
        self,
        op_type: str,
        domain: str,
        inputs: tuple[str, ...],
        outputs: int,
        attributes: tuple[Attribute, ...],
        heir_of: NetworkNode | None,
    ) -> tuple[str, ...]:
        names = tuple(self.network.fresh_name(op_type) for _ in range(outputs))
        node = Node(new_id(), "", op_type, domain, inputs, names, attributes)
        entry, facts = self.network.evaluate(node, [self.facts(name) for name in inputs])
        self.patch.entries.append(entry._replace(origin=heir_of.origin if heir_of else None))
        self.patch.facts.update(facts)
        return names


class Phase(Flag):
    """The groups of rules from which `schedule.py` builds each pass."""

    IMPORT = auto()  # quantisers become integer weights and thresholds
    SIGNS = auto()
    ALGEBRA = auto()  # scales and biases move and merge
    FALLBACKS = auto()  # these cost bits or a layer, so they wait until the scales have merged
    LAYOUT = auto()  # Transposes move and cancel
    CONVOLUTIONS = auto()
    BITS = auto()  # signs go into weights, and bipolar products count bits
    FINISH = auto()  # channels go last, and thresholds become integers
    IMAGES = auto()  # layers that bring Transposes with them, which must cancel before the rest
    RELUS = auto()  # tried again, since a layer's narrower output can let them apply
    LAYERS = auto()  # ops become hardware layers
    FLATTENS = auto()
    FORKS = auto()


@dataclass(frozen=True)
class Rule:
    name: str
    kinds: tuple[str, ...]  # of the node at which it is tried; none stands for any hardware layer
    finn_names: tuple[str, ...]
    rewrite: Callable[[Site], Outcome]
    phases: Phase = Phase.LAYERS
    rank: int = 0

    @property
    def title(self) -> str:
        words = [_SPELLINGS.get(word, word) for word in self.name.split("-")]
        return " ".join([capitalised(words[0]), *words[1:]])

    @property
    def summary(self) -> str:
        return " ".join((self.rewrite.__doc__ or "").split())


def rule(
    *kinds: str, phases: Phase = Phase.LAYERS, rank: int = 1000, finn: str = ""
) -> Callable[[Callable[[Site], Outcome]], Rule]:
    """Declares a rule. The function's name and docstring are what the user reads.

    Within a phase, the rule of the lowest rank is tried first; names decide a tie.
    """

    def declare(rewrite: Callable[[Site], Outcome]) -> Rule:
        name = rewrite.__name__.replace("_", "-")
        return Rule(name, kinds, tuple(finn.split()), rewrite, phases, rank)

    return declare
