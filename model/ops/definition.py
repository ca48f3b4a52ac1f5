"""The contract of an op: a declaration, and a frozen record of one node's parameters."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar

from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.facts import Bounds, TensorFacts
from stitchboard.model.ir.records import Node
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import Dim, shape_text, shapes_conflict
from stitchboard.model.ops.attributes import Attr, Role, Values
from stitchboard.model.support.cached_property import cached

Inputs = Sequence[TensorFacts]
Counts = dict[str, int]


class NoKernel(Exception):
    """The error for an op that is defined, but cannot be executed."""


class Family(StrEnum):
    """A group of ops that share a colour."""

    COMPUTE = "compute"
    ACTIVATION = "activation"
    QUANTISE = "quantise"
    POOL = "pool"
    NORMALISE = "normalise"
    ARITHMETIC = "arithmetic"
    SHAPE = "shape"
    STREAM = "stream"
    CONTROL = "control"
    OTHER = "other"


@dataclass(frozen=True)
class Op(ABC):
    """A custom node's attributes, read once. Dialect differences end here."""

    INPUTS: ClassVar[tuple[str, ...]] = ("input",)
    OPTIONAL_INPUTS: ClassVar[int] = 0
    # Its kernel takes any number of rows on the first axis of its data, and computes each alone.
    KEEPS_ROWS_APART: ClassVar[bool] = False

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.INPUTS

    @property
    def output_count(self) -> int:
        return 1

    @abstractmethod
    def infer(self, inputs: Inputs) -> Sequence[TensorFacts]:
        """Each output's shape and datatype, and its layout if the op fixes one."""

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        """The numpy kernel. The caller converts the results to the outputs' element types."""
        raise NoKernel

    def output_bounds(self, inputs: Inputs) -> Bounds | None:
        """The range of the outputs, given the inputs' `bounds`; None if only the type limits it."""
        return None

    def check_attributes(self) -> Iterable[Diagnostic]:
        """Faults that show without looking at any tensor."""
        return ()

    def check_inputs(self, inputs: Inputs) -> Iterable[Diagnostic]:
        """Faults in the input tensors. A code that starts with `shape.` skips `infer`."""
        return ()

    def counts(self, inputs: Inputs, outputs: Inputs) -> Counts:
        """Operations and parameters for one inference."""
        return {}

    def details(self) -> Sequence[str]:
        """The most telling lines for the node's card."""
        return ()


@dataclass(frozen=True)
class OpDefinition:
    domain: str
    op_type: str
    summary: str
    family: Family
    attributes: tuple[Attr, ...]
    read: Callable[[Values], Op] | None = None  # None for standard ops and functions
    # Tells apart forms that share a name. A definition without it is the fallback.
    applies: Callable[[Node], bool] | None = None
    equivalent: str = ""  # the op type that does the same job earlier in the flow

    @cached
    def by_name(self) -> Mapping[str, Attr]:
        return {attr.name: attr for attr in self.attributes}

    @cached
    def derived(self) -> frozenset[str]:
        return frozenset(attr.name for attr in self.attributes if attr.role is Role.DERIVED)


def check_rank(tensor: TensorFacts, rank: int, role: str = "input") -> Iterator[Diagnostic]:
    if tensor.shape is not None and len(tensor.shape) != rank:
        message = f"The {role} must have {rank} dimensions, but is {shape_text(tensor.shape)}."
        yield error("shape.rank", message)


def check_shape(
    tensor: TensorFacts, expected: Sequence[Dim], role: str, source: str
) -> Iterator[Diagnostic]:
    if shapes_conflict(tensor.shape, expected):
        yield error(
            "shape.attributes",
            f"The shape of the {role} is {shape_text(tensor.shape)}, "
            f"but {source} call for {shape_text(expected)}.",
        )


def mac_counts(macs: int | None, one: TensorFacts, other: TensorFacts) -> Counts:
    """FINN's keys for a product of two tensors, either of which may be the weights."""
    if macs is None:
        return {}
    counts = {mac_key(one.bits, other.bits): macs}
    weights = other if other.constant else one
    if weights.constant and weights.size is not None:
        counts[f"param_weight_{weights.bits}b"] = weights.size
    return counts


def mac_key(one: int, other: int) -> str:
    return f"op_mac_{min(one, other)}bx{max(one, other)}b"
