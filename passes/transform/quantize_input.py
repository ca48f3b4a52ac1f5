from dataclasses import dataclass
from fractions import Fraction
from math import floor, isfinite
from typing import NamedTuple

import numpy as np

from stitchboard.model.formats.onnx.tensors import element_of, tensor_from_array
from stitchboard.model.ir.datatypes import parse_datatype
from stitchboard.model.ir.encodings import ENCODING_KEY, Encoding, encoding_of
from stitchboard.model.ir.names import fresh_name, node_names, tensor_names
from stitchboard.model.ir.records import DATATYPE_KEY, Model, Node, new_id
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import FLOAT, UNKNOWN_TYPE
from stitchboard.model.support.errors import PassError
from stitchboard.model.support.wording import number
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.core.contract import Feeds, Pass, PassContext, option
from stitchboard.passes.transform.common import require_input, require_opset

_FIRST_OPSET = {"uint8": 10, "int8": 10, "uint16": 21, "int16": 21}


class LinearQuantisation(NamedTuple):
    """A linear quantisation: real = (integer - zero_point) * scale."""

    scale: float
    zero_point: int
    lowest: int
    highest: int
    widened: bool  # the range that was asked for lacks 0

    def real(self, integers: Array) -> Array:
        steps = integers.astype(np.float32) - np.float32(self.zero_point)
        return np.asarray(steps * np.float32(self.scale))

    def __str__(self) -> str:
        low, high = ((end - self.zero_point) * self.scale for end in (self.lowest, self.highest))
        widened = ", widened to include 0" if self.widened else ""
        return (
            f"Scale {number(self.scale)}, zero point {self.zero_point}, "
            f"range {low:.7g} to {high:.7g}{widened}."
        )


@dataclass(frozen=True)
class QuantizeInput(Pass):
    """Turns float32 graph inputs into integer ones, each followed by a DequantizeLinear. Give min
    and max, or mean and std."""

    name = "quantize-input"
    title = "Quantize input"
    group = "Convert"
    options_matter = True

    type: str = option("uint8", "The input's new element type.", tuple(_FIRST_OPSET))
    min: float | None = option(None, "The lowest real value.")
    max: float | None = option(None, "The highest real value.")
    mean: float | None = option(
        None, "The integer that stands for 0, if min and max are not given. It is rounded."
    )
    std: float | None = option(None, "Integer steps to one real unit: real = (q - mean) / std.")
    narrow: bool = option(False, "Leave the type's lowest integer unused.")
    input: str | None = option(None, "The input to change. Without it, each float32 input.")

    def run(self, context: PassContext) -> None:
        encoding, names = self.encoding(), self._inputs(context.model)
        if not names:
            context.notes.append("No float32 input is in use, so there is nothing to quantize.")
            return
        what = f"DequantizeLinear from {self.type}"
        require_opset(context, _FIRST_OPSET[self.type], what)
        taken = tensor_names(context.model) | node_names(context.model)
        added = [self._dequantize(context, name, encoding, taken) for name in names]
        context.editor.graph(context.model.graph).splice({}, added)
        for node in added:
            context.notes.append(f"{node.inputs[0]} is now {self.type}, and feeds {node.name}.")
        context.notes.append(self._description(encoding))

    def explain(self, analysis: Analysis) -> str:
        self._inputs(analysis.model)
        return self._description(self.encoding())

    def _description(self, encoding: LinearQuantisation) -> str:
        if self.min is not None and (self.mean, self.std) != (None, None):
            return f"{encoding} min and max are given, so mean and std are not used."
        if self.mean is not None and self.mean % 1:
            return f"{encoding} The zero point is whole, so it cannot be {number(self.mean)}."
        return str(encoding)

    def comparable_inputs(self, before: Analysis, feeds: Feeds) -> tuple[Feeds, Feeds]:
        encoding, floats, integers = self.encoding(), dict(feeds), dict(feeds)
        for name in self._inputs(before.model):
            levels = np.rint(feeds[name].astype(np.float64) / encoding.scale) + encoding.zero_point
            integers[name] = np.asarray(levels.clip(encoding.lowest, encoding.highest), self.type)
            floats[name] = encoding.real(integers[name])
        return floats, integers

    def encoding(self) -> LinearQuantisation:
        limits = np.iinfo(self.type)
        lowest, highest = limits.min + self.narrow, limits.max
        asked = self._range(lowest, highest)
        low, high = min(asked[0], Fraction(0)), max(asked[1], Fraction(0))
        scale, floats = (high - low) / (highest - lowest), np.finfo(np.float32)
        if not scale:
            raise PassError("the range 0 to 0 has no width. Give a min below max.")
        if scale < float(floats.tiny) or high - low > float(floats.max):
            raise PassError("float32 cannot hold the scale of this range. Give another range.")
        # Exact fractions, so that a tie is one; it goes away from zero.
        ideal = lowest - low / scale
        zero_point = floor(abs(ideal) + Fraction(1, 2)) * (-1 if ideal < 0 else 1)
        return LinearQuantisation(float(scale), zero_point, lowest, highest, (low, high) != asked)

    def _range(self, lowest: int, highest: int) -> tuple[Fraction, Fraction]:
        for name in ("min", "max", "mean", "std"):
            if not isfinite(getattr(self, name) or 0):
                raise PassError(f"{name} must be a finite number, not {getattr(self, name)}.")
        if self.min is not None and self.max is not None:
            if self.min > self.max:
                raise PassError(
                    f"min ({number(self.min)}) is above max ({number(self.max)}). Swap them."
                )
            return Fraction(self.min), Fraction(self.max)
        if self.mean is None or self.std is None or (self.min, self.max) != (None, None):
            raise PassError("the input's range is missing. Give min and max, or mean and std.")
        if self.std <= 0:
            raise PassError(f"std must be above 0, not {number(self.std)}.")
        mean, std = Fraction(self.mean), Fraction(self.std)
        return (lowest - mean) / std, (highest - mean) / std

    def _inputs(self, model: Model) -> list[str]:
        index = model.graph.index
        if self.input:
            require_input(self.input, index.fed_inputs)
        floats = [
            name
            for name in ([self.input] if self.input else index.fed_inputs)
            if index.declared.get(name, UNKNOWN_TYPE).element == FLOAT
        ]
        for name in index.output_names.intersection(floats):
            raise PassError(
                f"{name} is also a graph output, which would turn into integers. "
                "Choose another input, or pass it through an Identity node first."
            )
        return [name for name in floats if name in index.consumers]

    def _dequantize(
        self, context: PassContext, name: str, encoding: LinearQuantisation, taken: set[str]
    ) -> Node:
        editor, index = context.editor.graph(context.model.graph), context.model.graph.index
        real, scale, zero_point, label = (
            fresh_name(f"{name}_{suffix}", taken)
            for suffix in ("dequantized", "scale", "zero_point", "dequantize")
        )
        zero = np.array(encoding.zero_point, self.type)
        step = np.array(encoding.scale, np.float32)
        editor.redirect({name: real})
        editor.set_constants({scale: tensor_from_array(step), zero_point: tensor_from_array(zero)})
        editor.set_input_types({name: index.declared[name]._replace(element=element_of(zero))})
        editor.set_types({real: index.declared[name]})
        inherited = dict(index.annotations.get(name, {}))
        datatype = parse_datatype(inherited.get(DATATYPE_KEY, ""))
        levels = encoding.real(np.arange(encoding.lowest, encoding.highest + 1))
        if datatype and not datatype.holds(levels).all():
            del inherited[DATATYPE_KEY]
            context.notes.append(f"{real} is not {datatype}, as {name} was: its values do not fit.")
        earlier = inherited.pop(ENCODING_KEY, None) and encoding_of(context.model.graph, name)
        steps = (
            ("Sub", zero.astype(np.float32)),
            ("Mul", step),
            *(earlier.steps if earlier else ()),
        )
        record = Encoding(int(encoding.lowest), int(encoding.highest), steps).text
        own = {DATATYPE_KEY: self.type.upper(), ENCODING_KEY: record}
        editor.annotate_all({real: inherited, name: own})
        return Node(new_id(), label, "DequantizeLinear", "", (name, scale, zero_point), (real,))
