"""The broadcasting Elementwise layers of FINN's dev branch and finn-plus."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from stitchboard.model.ir.datatypes import BIPOLAR, FLOAT32, DataType
from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.facts import Bounds, TensorFacts
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import broadcast, shape_text
from stitchboard.model.ops import ranges
from stitchboard.model.ops.attributes import INTS, Attr, Values, choice, datatype
from stitchboard.model.ops.constants import check_values
from stitchboard.model.ops.definition import Family, Inputs, check_shape
from stitchboard.model.ops.finn import common
from stitchboard.model.ops.finn.common import DECOUPLED, EMBEDDED, LayerFamily
from stitchboard.model.ops.finn.dialects import Dialect
from stitchboard.model.ops.finn.layer import (
    Constants,
    Device,
    Folding,
    Layer,
    Stream,
    Style,
    bipolar_fault,
)
from stitchboard.model.ops.finn.parameters import (
    INT2,
    Encoding,
    LayerEdit,
    ParameterFile,
    two_bits,
    whole_numbers,
)
from stitchboard.model.ops.finn.resources import NO_FORMULA, Memory, Resources, memory_use

_SIDES = ("lhs", "rhs")


def _bitwise(function: np.ufunc) -> Callable[[Array, Array], Array]:
    return lambda one, other: function(one.astype(np.int64), other.astype(np.int64))


_OPERATIONS: dict[str, tuple[str, Callable[[Array, Array], Array]]] = {
    "Add": ("Adds", np.add),
    "Sub": ("Subtracts", np.subtract),
    "Mul": ("Multiplies", np.multiply),
    "Div": ("Divides", np.divide),
    "AbsDiff": ("Takes the absolute difference of", lambda one, other: np.abs(one - other)),
    "Max": ("Takes the larger of", np.maximum),
    "And": ("Takes the logical AND of", np.logical_and),
    "Or": ("Takes the logical OR of", np.logical_or),
    "Xor": ("Takes the logical XOR of", np.logical_xor),
    "BitwiseAnd": ("Takes the bitwise AND of", _bitwise(np.bitwise_and)),
    "BitwiseOr": ("Takes the bitwise OR of", _bitwise(np.bitwise_or)),
    "BitwiseXor": ("Takes the bitwise XOR of", _bitwise(np.bitwise_xor)),
    "Equal": ("Compares (=)", np.equal),
    "Less": ("Compares (<)", np.less),
    "LessOrEqual": ("Compares (≤)", np.less_equal),
    "Greater": ("Compares (>)", np.greater),
    "GreaterOrEqual": ("Compares (≥)", np.greater_equal),
}
_SHIFTS = {"LEFT": _bitwise(np.left_shift), "RIGHT": _bitwise(np.right_shift)}
_HAS_RTL = ("Add", "Sub", "Mul")
_NO_LOGIC = {"LUT": "FINN counts only the memory of its right operand."}


def _result_bounds(operation: str, one: Bounds, other: Bounds) -> Bounds | None:
    match operation:
        case "Add":
            return ranges.sum_of(one, other)
        case "Sub":
            return ranges.difference_of(one, other)
        case "AbsDiff":
            return ranges.magnitude_of(ranges.difference_of(one, other))
        case "Mul":
            return ranges.product_of(one, other)
        case "Max":
            return max(one[0], other[0]), max(one[1], other[1])
    return None


@dataclass(frozen=True)
class Elementwise(Layer):
    KEEPS_ROWS_APART = True
    INPUTS = ("left operand", "right operand")
    ACCEPTS_ANY_DATATYPE = True
    STARTS_UNFOLDED = True
    misreads_bipolar = True

    operation: str
    operands: tuple[Stream, ...]
    constant_ports: frozenset[int]
    result: Stream
    is_decoupled: bool = False
    ram_style: str = "auto"
    turns: int = 0  # of the loop that it is in

    @classmethod
    def read(cls, operation: str, style: Style, values: Values) -> Self:
        def stream(side: str, port: int) -> Stream:
            shape = values[f"{side}_shape"] or (1,)
            per_beat = 1 if shape[-1] == 1 and side != "out" else values["PE"]
            return Stream(shape, values[f"{side}_dtype"], per_beat, f"{side}_dtype", port)

        operands = tuple(stream(side, port) for port, side in enumerate(_SIDES))
        constant = (port for port, side in enumerate(_SIDES) if values[f"{side}_style"] == "const")
        memory = values["mem_mode"] == DECOUPLED, values["ram_style"], values["mlo_max_iter"]
        return cls(style, operation, operands, frozenset(constant), stream("out", 0), *memory)

    @property
    def foldings(self) -> Sequence[Folding]:
        return [Folding("PE", self.result.per_beat, self.result.shape[-1], "the last axis")]

    @property
    def streams_in(self) -> Sequence[Stream]:
        return [stream for stream in self.operands if stream.port not in self.constant_ports]

    @property
    def streams_out(self) -> Sequence[Stream]:
        return [self.result]

    def count_cycles(self) -> int:
        return self.result.beats

    @property
    def needs_versal_dsps(self) -> bool:
        return self.style is Style.RTL

    def styles(self, preferred: str, inputs: Inputs, device: Device) -> Sequence[Style]:
        floats = [stream.datatype == FLOAT32 for stream in (*self.operands, self.result)]
        if self.dialect is Dialect.DEV:
            suits_rtl = all(floats) and self.constant_ports == {1}
        else:
            suits_rtl = any(floats[:2]) and len(self.constant_ports) < 2
            suits_rtl = suits_rtl and self.result.datatype.bits == FLOAT32.bits
        is_whole = 0 in self.constant_ports or self.operands[0].shape == self.result.shape
        if device.is_versal and suits_rtl and is_whole:
            return super().styles(preferred, inputs, device)
        return (Style.HLS,)

    def count_resources(self, is_versal: bool) -> Resources:
        """The memory that streams its right operand, which is all that finn-plus counts."""
        is_streamed = self.turns > 0 or (self.is_decoupled and 1 in self.constant_ports)
        if self.dialect is Dialect.DEV or not is_streamed:
            return NO_FORMULA
        right = self.operands[1]
        width, depth = self.result.per_beat * right.datatype.bits, right.beats * max(1, self.turns)
        return memory_use([Memory(width, depth, self.ram_style)])._replace(undercounts=_NO_LOGIC)

    def _reach(
        self, inputs: Inputs, arriving: Callable[[TensorFacts, DataType], Bounds | None]
    ) -> Bounds | None:
        found = list[Bounds | None]()
        for operand, tensor in zip(self.operands, inputs, strict=False):
            held = operand.datatype
            if not held.is_integer:
                return None
            values = whole_numbers(tensor) if operand.port in self.constant_ports else None
            if values is not None:
                found.append((int(values.min()), int(values.max())))
            else:
                found.append(arriving(tensor, held))
        one, other = found
        return _result_bounds(self.operation, one, other) if one and other else None

    def output_bounds(self, inputs: Inputs) -> Bounds | None:
        return self._reach(inputs, ranges.arriving)

    def minimised(self, inputs: Inputs, multiple: int, is_specialised: bool) -> LayerEdit:
        bounds, old = self._reach(inputs, lambda _, held: ranges.type_bounds(held)), self.result
        if bounds is None or not old.datatype.is_integer:
            return LayerEdit()
        held = two_bits(ranges.narrowest(*bounds, multiple=multiple))
        return LayerEdit(output={"out_dtype": held} if held.bits < old.datatype.bits else {})

    def parameter_files(self, constants: Constants) -> Iterator[ParameterFile]:
        for side, operand, values in zip(_SIDES, self.operands, constants, strict=False):
            if values is not None:  # one that is broadcast has a copy for each lane
                spread = (np.repeat(values, self.result.per_beat),)
                yield ParameterFile(
                    Encoding.NUMBERS, values, operand.datatype, "params.hpp", side, spread
                )

    def check_layer(self) -> Iterator[Diagnostic]:
        left, right = (operand.shape for operand in self.operands)
        if broadcast(left, right) != self.result.shape:
            message = (
                f"lhs_shape, {shape_text(left)}, and rhs_shape, {shape_text(right)}, do not "
                f"broadcast to out_shape, {shape_text(self.result.shape)}."
            )
            yield error("shape.broadcast", message, attribute="out_shape")
        needs_streamer = self.constant_ports or self.dialect is Dialect.DEV
        if self.style is Style.RTL and needs_streamer and not self.is_decoupled:
            message = f"An RTL layer cannot build its constants in. It needs mem_mode={DECOUPLED}."
            yield error("layer.rtl-constants", message, attribute="mem_mode", suggestion=DECOUPLED)

    def check_operands(self, inputs: Inputs) -> Iterator[Diagnostic]:
        for port in sorted(self.constant_ports):
            stream, tensor = self.operands[port], inputs[port]
            if tensor.shape != ():
                yield from check_shape(tensor, stream.shape, self.INPUTS[port], "its attributes")
            held = self.constant_type(port)
            yield from check_values(tensor, held, "constants", stream.type_attribute)
        if self._misread_constants(inputs):
            yield bipolar_fault("constants")

    def constant_type(self, port: int) -> DataType:
        """A datatype that holds the constant. FINN's minimising calls -1 and 0 BIPOLAR."""
        stated = self.operands[port].datatype
        return INT2 if stated == BIPOLAR else stated

    def _misread_constants(self, inputs: Inputs) -> list[Stream]:
        """The BIPOLAR constants that FINN's code does not hold. Built in, they are a signed bit."""
        return [
            operand
            for operand, tensor in zip(self.operands, inputs, strict=False)
            if operand.port in self.constant_ports and operand.datatype == BIPOLAR
            if self.is_decoupled
            or ((values := tensor.numbers()) is not None and (values > 0).any())
        ]

    def mended(self, inputs: Inputs, may_scale: bool) -> LayerEdit | None:
        if not (misread := self._misread_constants(inputs)):
            return None
        return LayerEdit(
            {operand.type_attribute: INT2 for operand in misread},
            {operand.port: INT2 for operand in misread},
            note=f"The constants of {{}} are now {INT2}.",
        )

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        result = _OPERATIONS[self.operation][1](*inputs)
        truncates = self.operation == "Div" and self.result.datatype.is_integer
        return [np.trunc(result) if truncates else result]


class BitShift(Elementwise):
    """A shift, whose `operation` is its direction."""

    ACCEPTS_ANY_DATATYPE = False

    @classmethod
    def read_shift(cls, style: Style, values: Values) -> Self:
        return cls.read(values["direction"], style, values)

    def check_layer(self) -> Iterator[Diagnostic]:
        yield from super().check_layer()
        for operand in (item for item in self.operands if not item.datatype.is_integer):
            name = operand.type_attribute
            message = f"{name}={operand.datatype} is not allowed. A shift takes integers."
            yield error("layer.datatypes", message, attribute=name)

    def details(self) -> Sequence[str]:
        return [self.operation.lower(), *super().details()]

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [_SHIFTS[self.operation](*inputs)]


def _operand(side: str, role: str) -> tuple[Attr, ...]:
    return (
        datatype(f"{side}_dtype", f"Datatype of the {role}."),
        Attr(f"{side}_shape", INTS, f"Shape of the {role}.", None, True, minimum=1,
             group="Dimensions"),
    )  # fmt: skip


_MEMORY = common.memory_mode("Whether a constant is built in or streamed.", EMBEDDED, DECOUPLED)
_ATTRIBUTES = (
    common.folding("PE", "Elements in each cycle. Must divide the last axis.", 1),
    *_operand("lhs", "left operand"),
    *_operand("rhs", "right operand"),
    *_operand("out", "result"),
    *(
        choice(f"{side}_style", "A stream, or a constant.", "input", "const", default="input")
        for side in _SIDES
    ),
    _MEMORY,
    common.ram_style("The kind of memory for a constant.", "auto"),
    common.fifo_depths(common.IN_DEPTHS, 2, 2),
)
_RTL = (replace(_MEMORY, default=DECOUPLED), common.WRITEABLE)

_FAMILIES = tuple(
    LayerFamily(
        f"Elementwise{operation}",
        f"{verb} two tensors, element by element.",
        Family.ARITHMETIC,
        partial(Elementwise.read, operation),
        _ATTRIBUTES,
        rtl=_RTL if operation in _HAS_RTL else None,
        equivalent=operation if operation in ("Add", "Mul") else "",
    )
    for operation, (verb, _) in _OPERATIONS.items()
)

DEFINITIONS = (
    *_FAMILIES,
    LayerFamily(
        "ElementwiseBitShift",
        "Shifts the bits of one tensor by another, element by element.",
        Family.ARITHMETIC,
        BitShift.read_shift,
        (*_ATTRIBUTES, choice("direction", "The way that the bits move.", *_SHIFTS, default=None)),
        equivalent="BitShift",
    ),
)
