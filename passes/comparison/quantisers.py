"""Finds the QONNX and QDQ quantisers, takes them out, and counts the values that they clip."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import ml_dtypes
import numpy as np

from stitchboard.model.formats.onnx.tensors import numpy_type, tensor_from_array
from stitchboard.model.ir.editor import ModelEditor
from stitchboard.model.ir.names import fresh_name, tensor_names
from stitchboard.model.ir.records import Attribute, AttributeKind, Model, Node, new_id
from stitchboard.model.ir.tensor_data import Array, TensorData, computable
from stitchboard.model.ir.value_types import FLOAT, is_integer_element
from stitchboard.model.ops.qonnx.quantisers import IntQuant, Quantiser
from stitchboard.model.ops.standard.linear_quantisers import as_operand, clip_limits
from stitchboard.passes.analysis.results import Analysis, NodeAnalysis
from stitchboard.passes.comparison.folded_activations import FoldedActivations, Limits

_INSIDE = 1 - 1e-3  # a limit may lie on the tie beyond the last level


class FoundQuantiser(NamedTuple):
    node: Node
    levels: str  # the datatype that it rounds to
    is_of_weights: bool
    stand_ins: dict[int, list[Node]]  # by id: what takes each node's place without it
    constants: dict[str, TensorData]  # that those read
    watched: Sequence[str]  # the tensors that `clips` takes
    clips: Callable[[Sequence[Array]], Array]  # a mask of the values beyond its levels
    activation: Limits | None = None  # of a Clip whose work it does, and which stays without it


def find_quantisers(analysis: Analysis, reference: Analysis | None = None) -> list[FoundQuantiser]:
    """Those of the main graph whose unrounded input is there, unlike that of stored integers."""
    finder = _Finder(analysis, reference)
    return [found for result in analysis.main.nodes.values() if (found := finder.read(result))]


def without(model: Model, quantisers: Iterable[FoundQuantiser]) -> Model:
    editor = ModelEditor(model)
    graph, stand_ins = editor.graph(model.graph), dict[int, list[Node]]()
    for quantiser in quantisers:
        stand_ins |= quantiser.stand_ins
        graph.set_constants(quantiser.constants)
    graph.splice(stand_ins)
    graph.forget_types([n for nodes in stand_ins.values() for node in nodes for n in node.outputs
                        if n not in model.graph.index.output_names])  # fmt: skip
    return editor.commit()


def _node(op_type: str, inputs: Sequence[str], output: str, *attributes: Attribute) -> Node:
    return Node(new_id(), "", op_type, "", tuple(inputs), (output,), attributes)


class _Finder:
    def __init__(self, analysis: Analysis, reference: Analysis | None) -> None:
        self._folded = FoldedActivations(analysis, reference)
        self._main, self._index = analysis.main, analysis.model.graph.index
        self._taken = tensor_names(analysis.model)

    def read(self, result: NodeAnalysis) -> FoundQuantiser | None:
        if result.evaluation.has_error:
            return None
        if isinstance(op := result.evaluation.op, Quantiser):
            return self._qonnx(result, op)
        if result.node.op_type == "QuantizeLinear":
            return self._linear(result)
        return self._dynamic(result) if result.node.op_type == "DynamicQuantizeLinear" else None

    def _qonnx(self, result: NodeAnalysis, op: Quantiser) -> FoundQuantiser | None:
        node, gain = result.node, op.gain(result.inputs)
        dtype = numpy_type(result.inputs[0].type.element) or np.float32
        if gain is None:
            return None
        stand_in, constants = _node("Identity", node.inputs[:1], node.outputs[0]), {}
        if gain != 1:
            name = fresh_name(f"{node.outputs[0]}_gain", self._taken)
            stand_in = _node("Mul", (node.inputs[0], name), node.outputs[0])
            constants[name] = tensor_from_array(np.array(gain, dtype))
        levels, is_of_weights = str(op.levels(result.inputs) or ""), result.inputs[0].constant
        found = FoundQuantiser(
            node, levels, is_of_weights, {node.id: [stand_in]}, constants, node.inputs, op.clips
        )
        if type(op) is not IntQuant:
            return found
        scale, zero, bits = (facts.scalar() for facts in result.inputs[1:])
        ends = op.limits(np.array(bits)) if bits and bits > op.signed else None
        return self._keeping_activation(found, result, ends, scale, zero)

    def _keeping_activation(
        self,
        found: FoundQuantiser,
        result: NodeAnalysis,
        ends: tuple[Array, Array] | Limits | None,
        scale: float | None,
        zero: float | None,
    ) -> FoundQuantiser:
        """The quantiser with a Clip for its stand-in, if it is all that is left of one."""
        span = None
        if ends and scale and zero is not None:
            span = float((ends[0] - zero) * scale), float((ends[1] - zero) * scale)
        if (limits := self._folded.limits(result, span, scale or 0)) is None:
            return found
        source, dtype = found.node.inputs[0], numpy_type(result.inputs[0].type.element)
        names = [fresh_name(f"{source}_{role}", self._taken) for role in ("low", "high")]
        constants = {
            name: tensor_from_array(np.array(limit, dtype or np.float32))
            for name, limit in zip(names, limits, strict=True)
        }
        stand_ins = {}
        for key, (plain,) in found.stand_ins.items():  # Clip itself changes with the opset
            raised = fresh_name(f"{source}_raised", self._taken)
            stand_ins[key] = [
                _node("Max", (source, names[0]), raised),
                _node("Min", (raised, names[1]), plain.outputs[0]),
            ]

        def clips(inputs: Sequence[Array]) -> Array:
            bounded = computable(inputs[0]).clip(limits[0] * _INSIDE, limits[1] * _INSIDE)
            return found.clips([bounded, *inputs[1:]])

        return found._replace(
            stand_ins=stand_ins, constants=constants, clips=clips, activation=limits
        )

    def _readers(self, tensor: str) -> list[Node]:
        return list(dict.fromkeys(self._index.consumers.get(tensor, ())))

    def _linear(self, result: NodeAnalysis) -> FoundQuantiser | None:
        """A QuantizeLinear, with the DequantizeLinears that read it, perhaps through a Clip."""
        node, codes = result.node, result.outputs[0].type
        readers, dtype = self._readers(node.outputs[0]), numpy_type(codes.element)
        if dtype is None:
            return None
        is_whole, levels = is_integer_element(codes.element), codes.element_text.upper()
        limits = (ml_dtypes.iinfo if is_whole else ml_dtypes.finfo)(dtype)
        ends = float(limits.min), float(limits.max)
        if len(readers) == 1 and readers[0].op_type == "Clip":
            ends = clip_limits(readers[0], self._main.tensor, *ends) or ends
            readers, levels = self._readers(readers[0].outputs[0]), f"{ends[0]:g} to {ends[1]:g}"
        pairs = [reader for reader in readers if reader.op_type == "DequantizeLinear"]
        if not pairs:
            return None
        zero = result.inputs[2].scalar() if any(node.inputs[2:]) else 0
        # Quantisation tools drop a Relu before levels that begin at zero, which do its work.
        is_made = node.inputs[0] in self._index.producer and not result.inputs[0].constant
        is_relu = zero == ends[0] and is_made
        stand_ins = {
            pair.id: [_node("Relu" if is_relu else "Identity", node.inputs[:1], pair.outputs[0])]
            for pair in pairs
        }
        clips = partial(_linear_clips, node, (-np.inf if is_relu else ends[0], ends[1]), is_whole)
        watched = [name for name in node.inputs if name]
        found = FoundQuantiser(
            node, levels, result.inputs[0].constant, stand_ins, {}, watched, clips
        )
        return self._keeping_activation(found, result, ends, result.inputs[1].scalar(), zero)

    def _dynamic(self, result: NodeAnalysis) -> FoundQuantiser | None:
        """A DynamicQuantizeLinear, whose range is that of its input, so that it clips nothing."""
        node, stand_ins = result.node, {}
        for reader in self._readers(node.outputs[0]):
            if reader.op_type == "DequantizeLinear":
                stand_ins[reader.id] = [_node("Identity", node.inputs[:1], reader.outputs[0])]
            elif reader.op_type == "MatMulInteger" and self._main.tensor(reader.inputs[1]).constant:
                scaled_by = self._readers(reader.outputs[0])
                if {item.op_type for item in scaled_by} == {"Cast"}:
                    stand_ins[reader.id] = list(self._float_product(node, reader))
        nothing = FoundQuantiser(node, "UINT8", False, stand_ins, {}, (), lambda _: np.zeros(1))
        return nothing if stand_ins else None

    def _float_product(self, quantiser: Node, product: Node) -> Iterator[Node]:
        """The sums of a MatMulInteger, of levels that were not rounded."""
        to_float = Attribute("to", AttributeKind.INT, FLOAT)
        roles = ("levels", "weights", "zero", "centred")
        levels, weights, zero, centred = (
            fresh_name(f"{product.outputs[0]}_{role}", self._taken) for role in roles
        )
        yield _node("Div", (quantiser.inputs[0], quantiser.outputs[1]), levels)
        yield _node("Cast", product.inputs[1:2], weights, to_float)
        if has_zero := any(product.inputs[3:]):
            yield _node("Cast", product.inputs[3:], zero, to_float)
            yield _node("Sub", (weights, zero), centred)
        yield _node("MatMul", (levels, centred if has_zero else weights), product.outputs[0])


def _linear_clips(
    node: Node, ends: tuple[float, float], is_whole: bool, inputs: Sequence[Array]
) -> Array:
    values, *parameters = map(computable, inputs)
    scale, *zero_point = (as_operand(node, item, values.shape) for item in parameters)
    levels = values / scale
    levels = (np.rint(levels) if is_whole else levels) + sum(zero_point)
    return np.asarray((levels < ends[0]) | (levels > ends[1]))
