"""Passes that put the host's pre- and postprocessing into the model, for lowering to absorb."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from stitchboard.model.formats.onnx.tensors import tensor_from_array
from stitchboard.model.ir.datatypes import DataType, parse_datatype
from stitchboard.model.ir.encodings import ENCODING_KEY, Encoding
from stitchboard.model.ir.layouts import channel_axis
from stitchboard.model.ir.names import fresh_name, node_names, tensor_names
from stitchboard.model.ir.records import DATATYPE_KEY, Attribute, AttributeKind, Node, new_id
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import FLOAT, INT64, ValueType, shape_text
from stitchboard.model.support.errors import PassError
from stitchboard.model.support.wording import listing, nearest, number
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.core.contract import Feeds, Pass, PassContext, option
from stitchboard.passes.lowering.lower import GROUP
from stitchboard.passes.lowering.reasons import needs_lowering, software_reasons
from stitchboard.passes.transform.common import require_input, require_opset

_K_AS_INPUT = 10  # the opset from which TopK takes K as a tensor


def _is_from_convolution(analysis: Analysis, tensor: str) -> bool:
    """Whether a tensor still has the axes that a convolution gave it."""
    graph, shape = analysis.model.graph, analysis.main.tensor(tensor).shape or ()
    for _ in graph.nodes:  # and no further, in a graph with a cycle
        node = graph.index.producer.get(tensor)
        if node is None or node.op_type in ("Transpose", "MatMul"):
            return False
        if node.op_type in ("Conv", "ConvTranspose", "QLinearConv", "ConvInteger"):
            return True
        sources = ((name, analysis.main.tensor(name)) for name in node.inputs if name)
        alike = (n for n, f in sources if not f.constant and (f.shape or ())[:-1] == shape[:-1])
        tensor = next(alike, "")
    return False


def _say_if_left_in_software(context: PassContext) -> None:
    """Commits the changes, and says so if the model was lowered before they came."""
    context.advance()
    analysis = context.analysis
    if analysis.main.layers and needs_lowering(software_reasons(analysis, context.progress)):
        context.notes.append("The new nodes are in software. Run lower again to take them in.")


@dataclass(frozen=True)
class MergeInputScaling(Pass):
    """Puts the host's preprocessing, (x / divisor - mean) / std, into the model, whose input then
    takes integers. Lowering absorbs it into the first thresholds."""

    name = "merge-input-scaling"
    title = "Merge input scaling"
    group = GROUP
    also_known_as = ("MergeONNXModels", "ToTensor", "NormalizePreProc")
    options_matter = True

    datatype: str = option("UINT8", "The integers that the input will take.")
    divisor: float = option(255.0, "They are divided by this first.")
    mean: str = option("0", "Then this is subtracted: one number, or one for each channel.")
    std: str = option("1", "Then they are divided by this: one number, or one for each channel.")
    input: str | None = option(None, "The input to change, if there are several.")

    def explain(self, analysis: Analysis) -> str:
        name, datatype = self._input(analysis), self._datatype()
        low, high = map(number, self._encoding(analysis).real_range)
        return f"{name} takes {datatype}, which the model sees as {low} to {high}."

    def run(self, context: PassContext) -> None:
        context.notes.append(self.explain(context.analysis))
        require_opset(context, 7, "Broadcasting")
        model, name = context.model, self._input(context.analysis)
        editor, taken = context.editor.graph(model.graph), tensor_names(model) | node_names(model)
        nodes, last = [], name
        for role, op_type, values in self._steps(context.analysis):
            if (values != (op_type == "Div")).any():
                constant, label, output = (
                    fresh_name(f"{name}_{role}{suffix}", taken) for suffix in ("", "_op", "_out")
                )
                editor.set_constants({constant: tensor_from_array(values)})
                editor.set_types({output: context.analysis.main.tensor(name).type})
                nodes.append(Node(new_id(), label, op_type, "", (last, constant), (output,)))
                last = output
        editor.redirect({name: last})
        editor.splice({}, nodes)
        encoding = self._encoding(context.analysis).text
        editor.annotate_all({name: {DATATYPE_KEY: self._datatype().name, ENCODING_KEY: encoding}})
        _say_if_left_in_software(context)

    def comparable_inputs(self, before: Analysis, feeds: Feeds) -> tuple[Feeds, Feeds]:
        name, datatype = self._input(before), self._datatype()
        spread = np.argsort(feeds[name], axis=None).reshape(feeds[name].shape) / feeds[name].size
        integers = np.rint(datatype.minimum + spread * (datatype.maximum - datatype.minimum))
        integers = np.where(datatype.holds(integers), integers, datatype.maximum).astype(np.float32)
        return {**feeds, name: self._encoding(before).real(integers)}, {**feeds, name: integers}

    def _encoding(self, analysis: Analysis) -> Encoding:
        datatype = self._datatype()
        steps = tuple(
            (op_type, values if values.size > 1 else values.reshape(()))
            for _, op_type, values in self._steps(analysis)
        )
        return Encoding(int(datatype.minimum), int(datatype.maximum), steps)

    def _datatype(self) -> DataType:
        datatype = parse_datatype(self.datatype.upper())
        if datatype is None or not datatype.is_integer or datatype.bits > 24:
            raise PassError(
                f"datatype must be an integer type of up to 24 bits, such as UINT8 or INT4, "
                f"not {self.datatype!r}."
            )
        return datatype

    def _input(self, analysis: Analysis) -> str:
        index = analysis.model.graph.index
        if not self.input and len(index.fed_inputs) != 1:
            raise PassError(f"give the option input: one of {listing(index.fed_inputs) or 'none'}.")
        name = self.input or index.fed_inputs[0]
        require_input(name, index.fed_inputs)
        facts = analysis.main.tensor(name)
        if facts.datatype.is_integer:
            raise PassError(f"{name} already takes {facts.datatype}, so it has its scaling.")
        if facts.type.element != FLOAT or name in index.output_names:
            raise PassError(f"{name} must be a float32 input that is not an output too.")
        return name

    def _steps(self, analysis: Analysis) -> list[tuple[str, str, Array]]:
        return [
            (role, op_type, self._operand(analysis, role, op_type == "Div"))
            for role, op_type in (("divisor", "Div"), ("mean", "Sub"), ("std", "Div"))
        ]

    def _operand(self, analysis: Analysis, role: str, divides: bool) -> Array:
        text = str(getattr(self, role))
        try:
            with np.errstate(over="ignore"):
                values = np.array(text.strip("[]()").replace(",", " ").split(), np.float32)
        except ValueError:
            values = np.zeros(0, np.float32)
        if not values.size or not np.isfinite(values).all() or (divides and not values.all()):
            wanted = "finite numbers other than 0" if divides else "finite numbers"
            raise PassError(f"{role} must be one or more {wanted}, not {text!r}.")
        if values.size == 1:
            return values
        facts = analysis.main.tensor(self._input(analysis))
        shape = facts.shape or ()
        for axis in (channel_axis(facts.layout, len(shape)) or -1, -1):
            if shape and shape[axis] == values.size:
                return values.reshape(-1, *(1,) * (-1 - axis))
        raise PassError(
            f"{role} has {values.size} numbers, but the input is {shape_text(facts.shape)}. "
            "Give one, or one for each channel."
        )


@dataclass(frozen=True)
class AppendTopK(Pass):
    """Makes a classifier give the labels of its K highest scores instead of the scores. Lowering
    then drops the last scale and bias, and makes a LabelSelect layer."""

    name = "append-topk"
    title = "Append TopK"
    group = GROUP
    also_known_as = ("InsertTopK",)
    options_matter = True

    k: int = option(1, "The number of labels.")
    output: str | None = option(None, "The output to change, if there are several.")

    def explain(self, analysis: Analysis) -> str:
        name = self._output(analysis)
        shape = self._labels(analysis).shape or ()
        along = f", of the classes along axis {self._axis(analysis)}" * (len(shape) > 2)
        return f"{name} becomes {shape_text(shape)} labels{along}."

    def run(self, context: PassContext) -> None:
        context.notes.append(self.explain(context.analysis))
        require_opset(context, 1, "TopK")
        model, name = context.model, self._output(context.analysis)
        facts, labels = context.analysis.main.tensor(name), self._labels(context.analysis)
        editor, taken = context.editor.graph(model.graph), tensor_names(model) | node_names(model)
        scores, best, k = (fresh_name(f"{name}_{part}", taken) for part in ("scores", "best", "k"))
        maker = model.graph.index.producer[name]
        editor.redirect({name: scores})
        editor.update_node(
            maker.id, outputs=tuple(scores if n == name else n for n in maker.outputs)
        )
        attributes = [Attribute("axis", AttributeKind.INT, self._axis(context.analysis))]
        inputs = [scores]
        if model.opsets.get("", 1) < _K_AS_INPUT:
            attributes.append(Attribute("k", AttributeKind.INT, self.k))
        else:
            editor.set_constants({k: tensor_from_array(np.array([self.k], np.int64))})
            inputs.append(k)
        label = fresh_name("TopK_0", taken)
        top = Node(new_id(), label, "TopK", "", tuple(inputs), (best, name), tuple(attributes))
        editor.splice({maker.id: (editor.nodes[maker.id], top)})
        editor.set_types(
            {name: labels, scores: facts.type, best: labels._replace(element=facts.type.element)}
        )
        inherited = model.graph.index.annotations.get(name, {})
        editor.annotate_all({scores: inherited, name: {DATATYPE_KEY: "UINT32"}})
        _say_if_left_in_software(context)

    def _output(self, analysis: Analysis) -> str:
        graph = analysis.model.graph
        names = [item.name for item in graph.outputs]
        if not self.output and len(names) != 1:
            raise PassError(f"give the option output: one of {listing(names) or 'none'}.")
        name = self.output or names[0]
        if name not in names:
            raise PassError(f"there is no output {name}. {nearest(name, names, 'The outputs are')}")
        if name not in graph.index.producer or analysis.main.tensor(name).type.element == INT64:
            raise PassError(f"{name} holds no computed scores. Has it been through TopK already?")
        return name

    def _axis(self, analysis: Analysis) -> int:
        """The axis of the classes: the channels of a map of scores, and otherwise the last."""
        facts = analysis.main.tensor(self._output(analysis))
        shape = facts.shape or (None,)
        if len(shape) < 3:
            return len(shape) - 1
        if len(shape) == 3 and _is_from_convolution(analysis, self._output(analysis)):
            return 1  # though the layout of three axes is taken for NWC
        usual = 1 if len(shape) > 3 else -1  # a picture's, and a sequence's
        return (channel_axis(facts.layout, len(shape)) or usual) % len(shape)

    def _labels(self, analysis: Analysis) -> ValueType:
        name = self._output(analysis)
        shape, axis = analysis.main.tensor(name).shape or (None,), self._axis(analysis)
        classes = shape[axis]
        if not isinstance(classes, int):
            raise PassError(f"the number of scores in {name} is unknown. Run set-input-shape.")
        if classes == 1 and len(shape) > 2:
            raise PassError(
                f"{name} is {shape_text(shape)}, with a single score along axis {axis}, so there "
                "are no classes to rank. Reshape or transpose it if they lie along another."
            )
        if not 1 <= self.k <= classes:
            raise PassError(
                f"k must be from 1 to {classes:,}, the classes in {name}, not {self.k}."
            )
        return ValueType(INT64, (*shape[:axis], self.k, *shape[axis + 1 :]))

    def expected_outputs(self, before: Analysis, outputs: Mapping[str, object]) -> Feeds:
        """The labels that follow from the scores of a run before the pass."""
        name = self._output(before)
        axis = self._axis(before) - len(before.main.tensor(name).shape or ())
        ranking = np.argsort(-np.asarray(outputs[name], np.float64), axis, kind="stable")
        return {name: ranking.take(range(self.k), axis)}
