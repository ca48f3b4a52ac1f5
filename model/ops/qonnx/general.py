"""MultiThreshold, XnorPopcountMatMul and DebugMarker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stitchboard.model.ir.datatypes import BINARY, FLOAT32, UINT32, DataType
from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.facts import Bounds, TensorFacts
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import element_count, shape_text, shapes_conflict
from stitchboard.model.ops import kernels
from stitchboard.model.ops.attributes import FLOAT, STRING, Attr, Values, choice, datatype
from stitchboard.model.ops.constants import check_threshold_shape, step_count
from stitchboard.model.ops.definition import (
    Counts,
    Family,
    Inputs,
    Op,
    OpDefinition,
    check_rank,
    mac_counts,
)
from stitchboard.model.ops.qonnx.domains import GENERAL
from stitchboard.model.support.wording import number


@dataclass(frozen=True)
class MultiThreshold(Op):
    KEEPS_ROWS_APART = True
    INPUTS = ("input", "thresholds")
    output_type: DataType
    scale: float
    bias: float
    layout: str

    @classmethod
    def read(cls, values: Values) -> Self:
        return cls(*(values[n] for n in ("out_dtype", "out_scale", "out_bias", "data_layout")))

    @property
    def is_integral(self) -> bool:
        return self.scale.is_integer() and self.bias.is_integer()

    def channel_axis(self, rank: int) -> int:
        """The channel axis. Without a layout, qonnx takes 3-D as NWC and all else as NC…."""
        layout = self.layout or ("NWC" if rank == 3 else "NC")
        return min(layout.index("C"), rank - 1)

    def infer(self, inputs: Inputs) -> Sequence[TensorFacts]:
        shape = inputs[0].shape
        output = inputs[0].derive(shape, self.output_type if self.is_integral else FLOAT32)
        fixes_layout = shape is not None and len(shape) == len(self.layout)
        return [output._replace(layout=tuple(self.layout)) if fixes_layout else output]

    def check_inputs(self, inputs: Inputs) -> Iterator[Diagnostic]:
        shape = inputs[0].shape
        yield from check_threshold_shape(
            inputs[1], shape[self.channel_axis(len(shape))] if shape else None
        )
        steps = step_count(inputs[1])
        # Only their number: until a model is streamlined, an Add after the node shifts the levels.
        if steps is not None and self.output_type.is_integer and steps >= 2**self.output_type.bits:
            message = (
                f"{steps} thresholds give {steps + 1} levels, "
                f"more than out_dtype={self.output_type} has."
            )
            yield error("datatype.levels", message, attribute="out_dtype")

    def details(self) -> Sequence[str]:
        scale = f"  ×{number(self.scale)}" if self.scale != 1 else ""
        bias = f"  {self.bias:+.6g}" if self.bias else ""
        return [f"to {self.output_type}{scale}{bias}"]

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        values, thresholds = inputs
        reached = kernels.thresholds_reached(values, thresholds, self.channel_axis(values.ndim))
        return [reached.astype(np.result_type(values, np.float32)) * self.scale + self.bias]


class XnorPopcountMatMul(Op):
    KEEPS_ROWS_APART = True
    INPUTS = ("input", "weights")

    def infer(self, inputs: Inputs) -> Sequence[TensorFacts]:
        rows, weights = inputs[0].shape, inputs[1].shape
        shape = (*rows[:-1], weights[-1]) if rows and weights else None
        return [inputs[0].derive(shape, UINT32)]

    def output_bounds(self, inputs: Inputs) -> Bounds | None:
        terms = (inputs[1].shape or (None,))[0]
        return (0, terms) if isinstance(terms, int) else None

    def check_inputs(self, inputs: Inputs) -> Iterator[Diagnostic]:
        rows, weights = inputs[0].shape, inputs[1].shape
        yield from check_rank(inputs[1], 2, "weights")
        if rows and weights and shapes_conflict(rows[-1:], weights[:1]):
            message = f"Shapes {shape_text(rows)} and {shape_text(weights)} cannot be multiplied."
            yield error("shape.product", message)
        for name, tensor in zip(self.INPUTS, inputs, strict=True):
            if tensor.datatype not in (BINARY, FLOAT32):
                yield error("datatype.input", f"The {name} must be BINARY, not {tensor.datatype}.")

    def counts(self, inputs: Inputs, outputs: Inputs) -> Counts:
        if not (outputs[0].shape and inputs[1].shape):
            return {}
        macs = element_count((*outputs[0].shape, inputs[1].shape[0]))
        one, other = (tensor._replace(datatype=BINARY) for tensor in inputs)
        return mac_counts(macs, one, other)

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        rows, weights = (2.0 * operand - 1 for operand in inputs)
        return [(rows @ weights + rows.shape[-1]) / 2]


class DebugMarker(Op):
    KEEPS_ROWS_APART = True

    def infer(self, inputs: Inputs) -> Sequence[TensorFacts]:
        return [inputs[0].derive(inputs[0].shape)]

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return inputs


DEFINITIONS = (
    OpDefinition(
        GENERAL,
        "MultiThreshold",
        "Counts the thresholds that each value reaches.",
        Family.ACTIVATION,
        (
            datatype("out_dtype", "Datatype of the output."),
            Attr("out_scale", FLOAT, "The count is multiplied by this.", 1.0),
            Attr("out_bias", FLOAT, "This is added to the scaled count.", 0.0),
            choice(
                "data_layout",
                "Which axis holds the channels. Empty means NC, NWC or NCHW, by rank.",
                *("", "NC", "NWC", "NCW", "NHWC", "NCHW"),
                default="",
            ),
        ),
        MultiThreshold.read,
    ),
    OpDefinition(
        GENERAL,
        "XnorPopcountMatMul",
        "Multiplies binary matrices by counting the positions that match.",
        Family.COMPUTE,
        (),
        lambda _: XnorPopcountMatMul(),
        equivalent="MatMul",
    ),
    OpDefinition(
        GENERAL,
        "DebugMarker",
        "Passes its input on, under a name for debugging.",
        Family.OTHER,
        (Attr("export_debug_name", STRING, "The name of the marked value.", required=True),),
        lambda _: DebugMarker(),
    ),
)
