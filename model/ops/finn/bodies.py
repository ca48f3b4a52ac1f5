"""FINN's ops that hold graphs: FINNLoop, and finn-plus's containers of several networks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

from stitchboard.model.ir.datatypes import DataType
from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.facts import TensorFacts
from stitchboard.model.ir.records import AttributeKind, Graph
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import shape_text, shapes_conflict
from stitchboard.model.ops.attributes import INT, STRING, Attr, Values, size
from stitchboard.model.ops.definition import Family, Inputs, NoKernel, Op, OpDefinition
from stitchboard.model.ops.finn import common
from stitchboard.model.ops.finn.dialects import Dialect
from stitchboard.model.ops.finn.layer import Layer, Stream, Style
from stitchboard.model.ops.finn.resources import KINDS, NO_FORMULA, Resources
from stitchboard.model.support.wording import listing, plural

_CYCLES_PER_TURN = 40  # beyond the body's
_MOST_BODIES = 64  # of a NodeContainer


class BodyTiming(NamedTuple):
    latency: int
    slowest: int


@dataclass(frozen=True)
class FinnLoop(Layer):
    """A FINNLoop. Its streams and its timing are its body's, which the analysis fills in."""

    shows_folding = True

    turns: int
    body_inputs: tuple[str, ...]
    types: tuple[DataType, DataType]
    entry: Stream | None = None
    exit: Stream | None = None
    timing: BodyTiming | None = None
    body_layers: tuple[Layer, ...] = ()

    @classmethod
    def read(cls, values: Values) -> Self:
        body: Graph = values["body"]
        names = tuple(item.name for item in body.inputs) or ("input",)
        types = values["inputDataType"], values["outputDataType"]
        return cls(Style.RTL, values["iteration"], names, types)

    @property
    def input_names(self) -> tuple[str, ...]:
        return "input", *self.body_inputs[1:]

    @property
    def output_count(self) -> int:
        return 1

    @property
    def streams_in(self) -> Sequence[Stream]:
        if self.entry is None:
            return []
        return [Stream(self.entry.shape, self.types[0], self.entry.per_beat, "inputDataType")]

    @property
    def streams_out(self) -> Sequence[Stream]:
        return [replace(self.exit, datatype=self.types[1])] if self.exit else []

    def count_cycles(self) -> int | None:
        if self.timing is None:
            return None
        # In finn-plus one turn may begin before the last has ended.
        latency, slowest = self.timing
        further = latency if self.dialect is Dialect.DEV else slowest
        return latency + (self.turns - 1) * further + self.turns * _CYCLES_PER_TURN

    def count_resources(self, is_versal: bool) -> Resources:
        found = [own for layer in self.body_layers if (own := layer.resources(is_versal))]
        sums = listing(f"{sum(own.by_kind[kind] for own in found):,} {kind}" for kind in KINDS)
        remark = f"FINN reports 0 for a loop. For the layers in its body it counts {sums}."
        return NO_FORMULA._replace(undercounts=dict.fromkeys(KINDS, remark))

    def for_body(self, inputs: Inputs) -> list[TensorFacts]:
        """What the body gets in one turn: the stream, and one slice of each parameter."""
        slices = (
            tensor.derive(tensor.shape and tensor.shape[1:])._replace(constant=tensor.constant)
            for tensor in inputs[1:]
        )
        return [*(tensor.derive(tensor.shape) for tensor in inputs[:1]), *slices]

    def infer(self, inputs: Inputs) -> Sequence[TensorFacts]:
        return [inputs[0].derive(inputs[0].shape, self.types[1])]

    def check_layer(self) -> Iterator[Diagnostic]:
        if self.types[0] != self.types[1]:
            yield error(
                "layer.datatypes",
                "Each turn feeds the next, so outputDataType={1} must equal "
                "inputDataType={0}.".format(*self.types),
                attribute="outputDataType",
                suggestion=self.types[0].name,
            )

    def check_operands(self, inputs: Inputs) -> Iterator[Diagnostic]:
        for name, tensor in zip(self.body_inputs[1:], inputs[1:], strict=True):
            if tensor.shape is not None and shapes_conflict(tensor.shape[:1], (self.turns,)):
                message = (
                    f"The values for {name} are {shape_text(tensor.shape)}, but need a first axis "
                    f"of {self.turns}, with a slice for each iteration."
                )
                yield error("shape.attributes", message, attribute="iteration")

    def details(self) -> Sequence[str]:
        return [plural(self.turns, "iteration")]

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        raise NoKernel  # the planner runs its body


@dataclass(frozen=True)
class TurnSlices(Op):
    """The parameters for one turn of a FINNLoop, as a step of a run."""

    turn: int

    def infer(self, inputs: Inputs) -> Sequence[TensorFacts]:
        return ()

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [values[self.turn] for values in inputs]


@dataclass(frozen=True)
class Container(Op):
    """A node that holds whole networks. Its outputs are as the file records them."""

    line: str

    @classmethod
    def read(cls, values: Values) -> Self:
        kind = values.get("multi_dnn_type", "").replace("_", " ")
        return cls(kind and f"{kind}, bodies {values['bodies']}")

    def infer(self, inputs: Inputs) -> Sequence[TensorFacts]:
        return ()

    def details(self) -> Sequence[str]:
        return [self.line] if self.line else []


_graph = partial(Attr, kind=AttributeKind.GRAPH)
_RTL_DOMAIN = f"{common.DOMAIN}.{Style.RTL}"

DEFINITIONS = (
    OpDefinition(
        _RTL_DOMAIN,
        "FINNLoop",
        "Runs one body of layers several times, each time with other parameters.",
        Family.CONTROL,
        common.rtl_attributes(
            _graph("body", help="The layers of one iteration.", required=True),
            size("iteration", "Number of iterations.", 1),
            common.INPUT_TYPE,
            common.OUTPUT_TYPE,
            Attr("mem_type", STRING, "The memory that holds the parameters: HBM or DDR.", ""),
            Attr("iteration_context_path", STRING, "Where FINN saves each iteration's values.", ""),
        ),
        FinnLoop.read,
    ),
    OpDefinition(
        common.DOMAIN,
        "DNNContainer",
        "Holds one of the networks that finn-plus builds into a single design.",
        Family.CONTROL,
        (
            _graph("body", help="The network.", required=True),
            Attr("io_map", STRING, "JSON that maps its ports to the design's.", "{}", True),
        ),
        Container.read,
    ),
    OpDefinition(
        _RTL_DOMAIN,
        "NodeContainer",
        "Holds layers of several networks that take turns in one place on the device.",
        Family.CONTROL,
        common.rtl_attributes(
            Attr("bodies", INT, "Number of bodies, which are body_0, body_1 and so on.", 0),
            Attr(
                "multi_dnn_type",
                STRING,
                "How they take turns: selectable_weights or partial_reconfiguration.",
                required=True,
            ),
            Attr("pblock", STRING, "The region of the device that is reconfigured.", ""),
            Attr("tuser_width", INT, "Bits of the side channel that names a network.", 0),
            *(
                _graph(f"body_{number}", help="The layers of one network.", later=True)
                for number in range(_MOST_BODIES)
            ),
        ),
        Container.read,
    ),
)
