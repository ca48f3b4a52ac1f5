"""What an input takes: its shape, its integers, and the range that its quantiser resolves."""

from dataclasses import dataclass
from math import prod

import numpy as np

from stitchboard.model.formats.onnx.tensors import numpy_type
from stitchboard.model.ir.datatypes import DataType, parse_datatype
from stitchboard.model.ir.encodings import Encoding, encoding_of
from stitchboard.model.ir.facts import TensorFacts
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import Shape, is_integer_element
from stitchboard.model.ops.finn.thresholding import Thresholding
from stitchboard.model.ops.qonnx.general import MultiThreshold
from stitchboard.model.ops.qonnx.quantisers import BipolarQuant, IntQuant
from stitchboard.model.ops.standard.linear_quantisers import levels_in_use
from stitchboard.model.support.cached_property import cached
from stitchboard.passes.analysis.results import Analysis, NodeAnalysis
from stitchboard.passes.samples.reading import Order

Range = tuple[float, float]
_VIEWS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Identity", "Cast")
_UNDO = {"Mul": np.divide, "Div": np.multiply, "Add": np.subtract, "Sub": np.add}
PICTURE_CHANNELS = (1, 3, 4)


@dataclass(frozen=True, eq=False)
class Port:
    analysis: Analysis
    name: str

    @property
    def facts(self) -> TensorFacts:
        return self.analysis.main.tensor(self.name)

    @cached
    def integers(self) -> DataType | None:
        """The integers that it takes, or None if it takes real numbers."""
        if self.facts.datatype.is_integer:
            return self.facts.datatype
        is_integer = is_integer_element(self.facts.type.element)
        return parse_datatype(self.facts.type.element_text.upper()) if is_integer else None

    @cached
    def encoding(self) -> Encoding | None:
        return encoding_of(self.analysis.model.graph, self.name) if self.integers else None

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return np.dtype(numpy_type(self.facts.type.element) or np.float32)

    @property
    def has_batch_axis(self) -> bool:
        shape = self.facts.shape or ()
        return len(shape) > 1 or (len(shape) == 1 and not isinstance(shape[0], int))

    @property
    def batch(self) -> int:
        """The samples that it takes at once, or 1 if that is open."""
        size = (self.facts.shape or (1,))[0]
        return size if self.has_batch_axis and isinstance(size, int) and size > 1 else 1

    @property
    def sample_shape(self) -> Shape | None:
        shape = self.facts.shape
        return shape[1:] if shape and self.has_batch_axis else shape

    @property
    def sample_size(self) -> int | None:
        shape = self.sample_shape
        sizes = [dim for dim in shape or () if isinstance(dim, int)]
        return prod(sizes) if shape is not None and len(sizes) == len(shape) else None

    @property
    def order(self) -> Order:
        """Where the channels of a sample are."""
        shape, layout = self.sample_shape or (None,), self.facts.layout
        for counts in ((1, 3), PICTURE_CHANNELS):  # a better witness than an inferred layout
            if (shape[0] in counts) != (shape[-1] in counts):
                return Order.FIRST if shape[0] in counts else Order.LAST
        return Order.LAST if layout[-1:] == ("C",) else Order.FIRST

    @cached
    def span(self) -> Range | None:
        """The input values that its first quantiser tells apart, if only arithmetic leads there."""
        return _span(self.analysis, self.name)


def ports_of(analysis: Analysis) -> list[Port]:
    return [Port(analysis, name) for name in analysis.model.graph.index.fed_inputs]


def only_moves(result: NodeAnalysis) -> bool:
    """Whether the node's first output holds the values of its first input."""
    layer = result.layer
    return layer.FORWARDS_STREAM if layer else result.node.op_type in _VIEWS


def _span(analysis: Analysis, tensor: str) -> Range | None:
    graph, undoing = analysis.model.graph, list[tuple[str, Array]]()
    for _ in graph.nodes:  # and no further, in a graph with a cycle
        readers = [n for n in graph.index.consumers.get(tensor, ()) if n.op_type != "Shape"]
        if len(readers) != 1 or not readers[0].outputs or tensor not in readers[0].inputs:
            return None
        node, result = readers[0], analysis.main.nodes[readers[0].id]
        place = node.inputs.index(tensor)
        others = [_numbers(facts) for at, facts in enumerate(result.inputs) if at != place]
        if (inner := result.evaluation.inner) is not None:
            names = inner.model.graph.index.fed_inputs
            return _undone(_span(inner, names[place]), undoing) if place < len(names) else None
        known = [values for values in others if values is not None and values.size]
        if not only_moves(result):
            if len(known) < len(others) or (place and node.op_type not in ("Mul", "Add")):
                return None
            if node.op_type == "DequantizeLinear" and known:
                undoing += [*(("Sub", zero) for zero in known[1:]), ("Mul", known[0])]
            elif node.op_type in _UNDO and known:
                undoing.append((node.op_type, known[0]))
            else:
                return _undone(_resolved(analysis, result, known), undoing)
        tensor = node.outputs[0]
    return None


def _numbers(facts: TensorFacts) -> Array | None:
    if facts.values is not None and all(isinstance(v, int | float) for v in facts.values):
        return np.array(facts.values, np.float64)
    stored = facts.numbers()
    return None if stored is None else stored.astype(np.float64).reshape(-1)


def _resolved(analysis: Analysis, result: NodeAnalysis, operands: list[Array]) -> Range | None:
    """The range in which a quantiser's output follows its input."""
    op = result.evaluation.op
    if isinstance(op, MultiThreshold | Thresholding) and operands:
        return float(operands[0].min()), float(operands[0].max())
    if isinstance(op, BipolarQuant):
        return 0.0, 0.0
    if type(op) is IntQuant and len(operands) == 3:
        scale, zero_point, bits = (values.mean() for values in operands)
        low, high = (0.0, 0.0) if op.signed and bits == 1 else map(float, op.limits(bits))
    elif result.node.op_type == "QuantizeLinear" and operands and result.outputs:
        levels = parse_datatype(result.outputs[0].type.element_text.upper())
        if levels is None:
            return None
        scale, zero_point = operands[0].mean(), operands[1].mean() if operands[1:] else 0
        low, high = levels_in_use(result.node, analysis.main.index, analysis.main.tensor, levels)
    else:
        return None
    return float((low - zero_point) * scale), float((high - zero_point) * scale)


def _undone(span: Range | None, steps: list[tuple[str, Array]]) -> Range | None:
    if span is None:
        return None
    ends = np.array(span)
    with np.errstate(all="ignore"):
        for op_type, operand in reversed(steps):
            ends = _UNDO[op_type](ends, operand.mean())
    return (float(ends.min()), float(ends.max())) if np.isfinite(ends).all() else None
