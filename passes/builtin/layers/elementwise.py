"""The RTL of the layers that combine a stream with another, or with constants."""

from collections.abc import Sequence
from math import prod

import numpy as np

from stitchboard.model.ir.datatypes import BIPOLAR, DataType
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.finn.channelwise import ChannelwiseOp, CombineStreams
from stitchboard.model.ops.finn.elementwise import Elementwise
from stitchboard.model.ops.finn.layer import Layer
from stitchboard.passes.builtin.contract import (
    Beats,
    Constants,
    LayerRtl,
    Module,
    Parameters,
    implements,
    type_parameters,
)
from stitchboard.passes.builtin.memories import STYLES, is_block
from stitchboard.passes.builtin.packing import memory
from stitchboard.passes.builtin.repetition import Repetition
from stitchboard.passes.builtin.varying_bits import table_bits

# In the order of the operation codes of sb_elementwise.
_OPERATIONS = ("Add", "Sub", "AbsDiff", "Mul", "Max", "LessOrEqual", "GreaterOrEqual")
_SYMMETRIC = ("Add", "Mul", "AbsDiff", "Max")
_CHANNEL_OPERATIONS = {
    "add": "Add", "mul": "Mul", "cmp_le": "LessOrEqual", "cmp_ge": "GreaterOrEqual",
}  # fmt: skip


@implements(CombineStreams)
class CombineStreamsRtl(LayerRtl[CombineStreams]):
    LOCKSTEP = True

    def module(self, constants: Constants) -> Module:
        return _with_stream(self.layer, self.layer.operation)


@implements(ChannelwiseOp)
class ChannelwiseRtl(LayerRtl[ChannelwiseOp]):
    LOCKSTEP = True

    def module(self, constants: Constants) -> Module:
        layer, operation = self.layer, _CHANNEL_OPERATIONS[self.layer.function]
        return _with_constants(layer, operation, constants[1].reshape(-1), layer.parameter_type)

    @property
    def alternatives(self) -> dict[str, Sequence[object]]:
        return {"ram_style": STYLES}


@implements(Elementwise)
class ElementwiseRtl(LayerRtl[Elementwise]):
    LOCKSTEP = True

    def module(self, constants: Constants) -> Module:
        layer = self.layer
        if self._is_broadcast:
            parameters = _operands(layer, layer.operation, layer.operands[1].datatype)
            for port, role in enumerate(("A_", "B_")):
                parameters[f"{role}LANES"] = layer.operands[port].per_beat
                parameters |= self._repetition(port).parameters(role)
            return Module("sb_broadcast", parameters)
        if not constants:
            return _with_stream(layer, layer.operation)
        ((port, values),) = constants.items()
        return _with_constants(layer, layer.operation, values, layer.constant_type(port))

    @property
    def alternatives(self) -> dict[str, Sequence[object]]:
        return {"ram_style": STYLES} if self.layer.constant_ports else {}

    def unsupported(self) -> str | None:
        layer = self.layer
        if layer.operation not in _OPERATIONS:
            return layer.operation
        if not layer.streams_in:
            return "with constants alone"
        if 0 in layer.constant_ports and layer.operation not in _SYMMETRIC:
            return f"{layer.operation} with the constant on the left"
        if self._is_broadcast and layer.constant_ports:
            return "with a constant and a stream that is broadcast"
        if self._is_broadcast and not all(self._repetition(port).fits_module for port in (0, 1)):
            return "with a stream that is broadcast along three separate axes"
        return None

    @property
    def _is_broadcast(self) -> bool:
        return any(prod(s.shape) < prod(self.layer.result.shape) for s in self.layer.streams_in)

    def _repetition(self, port: int) -> Repetition:
        return Repetition.broadcasting(self.layer.operands[port], self.layer.result)

    def beats_joined(self, port: int, taken: Beats) -> Beats:
        return self._repetition(port).beats_given(taken)

    @property
    def constant_types(self) -> list[DataType]:
        return [operand.datatype for operand in self.layer.operands]


def _operands(layer: Layer, operation: str, second: DataType) -> Parameters:
    result = layer.streams_out[0]
    return {
        "PE": result.per_beat,
        "OPERATION": _OPERATIONS.index(operation),
        **type_parameters("A", layer.streams_in[0].datatype),
        **type_parameters("B", second),
        "OUT_BITS": result.datatype.bits,
        "OUT_BIPOLAR": result.datatype == BIPOLAR,
    }


def _with_stream(layer: Layer, operation: str) -> Module:
    return Module("sb_elementwise", _operands(layer, operation, layer.streams_in[1].datatype))


def _with_constants(
    layer: ChannelwiseOp | Elementwise, operation: str, values: Array, datatype: DataType
) -> Module:
    """A module whose memory holds one period of the constants, broadcast over the result."""
    result = layer.streams_out[0]
    varying = next((n for n, size in enumerate(values.shape) if size > 1), values.ndim - 1)
    values = values.reshape(values.shape[varying:] or (1,))
    period = np.broadcast_to(values, result.shape[-values.ndim :])
    parameters = _operands(layer, operation, datatype)
    groups = period.size // result.per_beat
    parameters["BLOCK"] = is_block(layer.ram_style, result.per_beat * datatype.bits, groups)
    parameters |= {"GROUPS": groups, "CONSTANT_FILE": "_constants.mem"}
    files = {"_constants.mem": memory(period, datatype, result.per_beat)}
    bits = table_bits(period, datatype, result.per_beat)
    return Module("sb_channelwise", parameters, files, varying=(bits,))
