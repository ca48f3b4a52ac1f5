"""Plainer ways to write a node, in its own opset, that an older opset can follow."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stitchboard.model.formats.onnx.tensors import numpy_type, tensor_from_array
from stitchboard.model.ir.facts import UNKNOWN, TensorFacts
from stitchboard.model.ir.names import fresh_name
from stitchboard.model.ir.records import Graph, Node, new_id
from stitchboard.model.ir.tensor_data import TensorData
from stitchboard.model.ir.value_types import ELEMENT_CODES, FLOAT, element_bits, static_shape
from stitchboard.model.ops.attributes import with_settings
from stitchboard.model.ops.standard.conversion import defining_function
from stitchboard.model.ops.standard.schemas import input_name, schema_of
from stitchboard.model.ops.standard.versions import Use, refused_type
from stitchboard.passes.analysis.results import NodeAnalysis
from stitchboard.passes.transform.inline_functions import Expansion

_INT32 = ELEMENT_CODES["int32"]
_END = np.iinfo(np.int64).max


class Site:
    """A node on its way from opset `old` to `new`, and what is made to replace it."""

    def __init__(
        self, graph: Graph, result: NodeAnalysis, old: int, new: int, taken: set[str]
    ) -> None:
        self.graph = graph
        self.node, self.inputs, self.outputs = result.node, result.inputs, result.outputs
        self.old, self.new, self.taken = old, new, taken
        self.nodes: list[Node] = []
        self.constants: dict[str, TensorData] = {}
        schema = schema_of("", self.node.op_type, old)
        ports = range(schema.max_input if schema and schema.max_input < 99 else 0)
        self._ports = {input_name(schema, port): port for port in ports if schema}

    @property
    def shape(self) -> Sequence[int | str | None]:
        """The first input's shape; empty if the rank is unknown."""
        return self.inputs[0].shape or ()

    def facts(self, name: str) -> TensorFacts:
        return self.inputs[self._ports[name]] if self.is_given(name) else UNKNOWN

    def is_given(self, name: str) -> bool:
        port = self._ports.get(name)
        return port is not None and any(self.node.inputs[port : port + 1])

    def setting(self, name: str) -> list[Any] | None:
        """The numbers in the attribute or input of this name, if it is there and they are known."""
        values = self.node.get(name, self.facts(name).values)
        found = list(values) if isinstance(values, tuple) else [values]
        return found if all(isinstance(value, int | float) for value in found) else None

    def set(self, **values: object) -> None:
        """Sets inputs or attributes of the node, by name. None takes one away."""
        for name, value in values.items():
            if name not in self._ports:
                self.node = with_settings(self.node, **{name: value})
                continue
            port = self._ports[name]
            inputs = [*self.node.inputs, *[""] * (port + 1 - len(self.node.inputs))]
            inputs[port] = "" if value is None else self.constant(value)
            self.node = replace(self.node, inputs=tuple(inputs))

    def constant(self, values: object, element: int | None = None) -> str:
        name = self._fresh("const")
        dtype = None if element is None else numpy_type(element)
        self.constants[name] = tensor_from_array(np.asarray(values, dtype))
        return name

    def add(self, op_type: str, *inputs: str, **settings: object) -> str:
        """Appends a node, and returns its output."""
        name = self.node.name and self._fresh(op_type)
        made = Node(new_id(), name, op_type, "", inputs, (self._fresh("out"),))
        self.nodes.append(with_settings(made, **settings))
        return made.outputs[0]

    def keep(self, *inputs: str) -> str:
        """Appends the node itself, with these first inputs, and returns its first output."""
        inputs += self.node.inputs[len(inputs) :]
        outputs = self._fresh("out"), *self.node.outputs[1:]
        self.nodes.append(replace(self.node, inputs=inputs, outputs=outputs))
        return outputs[0]

    def _fresh(self, role: str) -> str:
        return fresh_name(f"{self.node.name or self.node.outputs[0]}_{role}", self.taken)


def respell(site: Site) -> list[Node]:
    """The nodes that take the node one step nearer to the older opset; none if there is no step."""
    node = site.node
    for spelling in _spellings(site):
        spelling(site)
        if site.nodes:  # the last one gives the result
            last = site.nodes[-1]
            site.nodes[-1] = replace(last, outputs=(node.outputs[0], *last.outputs[1:]))
            return site.nodes
        if site.node is not node:
            return [site.node]
    older = schema_of("", node.op_type, site.new)
    if older is None or older.deprecated:
        types = [item.type for item in site.inputs]
        function = defining_function(node, types, site.old)
        # A definition with branches holds steps that fit only the branch which is taken.
        if function and not any(item.subgraphs for item in function.body.nodes):
            return Expansion(function, node, site.taken, site.taken).nodes()
    return []


Spelling = Callable[[Site], None]
_SPELLINGS: list[tuple[list[str], int, Spelling]] = []


def _spelling(op_types: str, before: int) -> Callable[[Spelling], Spelling]:
    """Registers a spelling of these ops, or of any, for the opsets before one."""

    def register(function: Spelling) -> Spelling:
        _SPELLINGS.append((op_types.split(), before, function))
        return function

    return register


def _spellings(site: Site) -> Iterator[Spelling]:
    for op_types, before, function in _SPELLINGS:
        if site.new < before <= site.old and (not op_types or site.node.op_type in op_types):
            yield function


def _from_front(axes: Sequence[int], rank: int) -> list[int]:
    return [axis + rank if axis < 0 else axis for axis in axes]


def _for_all_axes(values: Sequence[Any], axes: Sequence[int], others: Sequence[Any]) -> list[Any]:
    given = dict(zip(_from_front(axes, len(others)), values, strict=True))
    return [given.get(axis, other) for axis, other in enumerate(others)]


@_spelling("", before=11)
def _axes_from_front(site: Site) -> None:
    for name in ("axis", "axes"):
        axes = site.setting(name)
        if axes and min(axes) < 0 and site.shape and site.node.op_type != "CumSum":
            grows = site.node.op_type in ("Unsqueeze", "OneHot")
            axes = _from_front(axes, len(site.shape) + grows * len(axes))
            site.set(**{name: axes if name == "axes" else axes[0]})


@_spelling("Gather", before=11)
def _indices_from_front(site: Site) -> None:
    indices = site.setting("indices")
    size = site.shape[site.node.get("axis", 0)] if site.shape else None
    if indices and min(indices) < 0 and isinstance(size, int):
        shape = static_shape(site.inputs[1].shape) or ()
        site.set(indices=np.reshape(_from_front(indices, size), shape))


@_spelling("Softmax LogSoftmax Hardmax", before=13)
def _along_last_axis(site: Site) -> None:
    """Older opsets flatten all from the axis on, which is the same only for the last."""
    axis, order = site.node.get("axis", -1), list(range(len(site.shape)))
    if site.node.attribute("axis") is None:
        site.set(axis=-1)
    elif order and order[axis] != order[-1]:
        order[axis], order[-1] = order[-1], order[axis]
        site.set(axis=-1)
        result = site.keep(site.add("Transpose", site.node.inputs[0], perm=order))
        site.add("Transpose", result, perm=order)


@_spelling("Split", before=18)
def _listed_parts(site: Site) -> None:
    count = site.node.get("num_outputs")
    size = site.shape[site.node.get("axis", 0)] if site.shape else None
    if count and isinstance(size, int):
        part = -(-size // count)
        site.set(num_outputs=None, split=[part] * (count - 1) + [size - part * (count - 1)])


@_spelling("Reshape", before=14)
def _no_literal_zero(site: Site) -> None:
    """allowzero matters only to a tensor without elements."""
    if site.node.get("allowzero") and 0 not in (*site.shape, *(site.inputs[1].values or ())):
        site.set(allowzero=None)


@_spelling("Shape", before=15)
def _whole_shape(site: Site) -> None:
    start, end = site.node.get("start", 0), site.node.get("end", _END)
    if (start, end) != (0, _END):
        site.set(start=None, end=None)
        site.add("Slice", site.keep(), site.constant([start]), site.constant([end]))


@_spelling("Slice", before=10)
def _no_steps(site: Site) -> None:
    if set(site.setting("steps") or ()) == {1}:
        site.set(steps=None)


@_spelling("", before=18)
@_spelling("ReduceSum", before=13)
def _axes_that_are_given(site: Site) -> None:
    if site.node.get("noop_with_empty_axes") and site.setting("axes"):
        site.set(noop_with_empty_axes=None)


@_spelling("Pad", before=18)
def _pads_for_all_axes(site: Site) -> None:
    axes, pads, none = site.setting("axes"), site.setting("pads"), [0] * len(site.shape)
    if axes and pads and none:
        before, after = pads[: len(axes)], pads[len(axes) :]
        pads = _for_all_axes(before, axes, none) + _for_all_axes(after, axes, none)
        site.set(axes=None, pads=pads)


@_spelling("Resize", before=18)
def _resize_of_all_axes(site: Site) -> None:
    axes, scales = site.setting("axes"), site.setting("scales")
    sizes, rank = static_shape(site.outputs[0].shape), len(site.shape)
    is_stretched = site.node.get("keep_aspect_ratio_policy", "stretch") == "stretch"
    is_cropped = site.node.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    if axes and rank and is_stretched and not is_cropped:
        if scales:
            scales = _for_all_axes(scales, axes, [1] * rank)
            site.set(axes=None, scales=np.array(scales, np.float32))
        elif sizes:
            site.set(axes=None, sizes=sizes)


@_spelling("Resize", before=11)
def _resize_by_scales(site: Site) -> None:
    if not site.is_given("sizes") or site.node.attribute("axes"):
        return
    sizes = site.facts("sizes").values or ()
    scales = [_whole_factor(old, new) for old, new in zip(site.shape, sizes, strict=False)]
    if scales and all(scales):
        site.set(sizes=None, scales=np.array(scales, np.float32))


def _whole_factor(old: object, new: object) -> int | None:
    if isinstance(old, int) and isinstance(new, int) and old:
        return None if new % old else new // old
    return 1 if old is not None and old == new else None


@_spelling("Resize", before=13)
def _resize_with_every_input(site: Site) -> None:
    missing = [name for name in ("roi", "scales") if not site.is_given(name)]
    if site.new >= 11:
        site.set(**dict.fromkeys(missing, np.zeros(0, np.float32)))


@_spelling("Gemm", before=11)
def _zero_bias(site: Site) -> None:
    if not site.is_given("C") and (dtype := numpy_type(site.inputs[0].type.element)):
        site.set(C=np.zeros(1, dtype))


@_spelling("Dropout", before=12)
@_spelling("LayerNormalization", before=17)
def _no_unread_outputs(site: Site) -> None:
    index, others = site.graph.index, site.node.outputs[1:]
    if others and not any(n in index.consumers or n in index.output_names for n in others):
        site.node = replace(site.node, outputs=site.node.outputs[:1])


@_spelling("Dropout", before=12)
def _not_training(site: Site) -> None:
    if site.setting("training_mode") == [0]:
        site.set(training_mode=None)
    elif site.node.attribute("seed") and not site.is_given("training_mode"):
        site.set(seed=None)


@_spelling("DequantizeLinear", before=13)
def _scales_by_channel(site: Site) -> None:
    data, *parameters = filter(None, site.node.inputs)
    if site.inputs[1].size == 1 or not site.shape or site.node.get("block_size"):
        return
    axes = len(site.shape) - 1 - site.node.get("axis", 1) % len(site.shape)
    column, element = site.constant([-1] + [1] * axes), site.outputs[0].type.element
    scale, *zero = (site.add("Reshape", name, column) for name in parameters)
    values = site.add("Cast", data, to=element)
    for name in zero:
        values = site.add("Sub", values, site.add("Cast", name, to=element))
    site.add("Mul", values, scale)


@_spelling("QuantizeLinear DequantizeLinear", before=13)
def _no_axis_for_one_scale(site: Site) -> None:
    if site.inputs[1].size == 1 and site.node.attribute("axis"):
        site.set(axis=None)


@_spelling("LayerNormalization", before=17)
def _layer_norm_by_parts(site: Site) -> None:
    """ONNX's own definition takes thirty nodes, and loses precision in the variance."""
    data, scale, *bias = filter(None, site.node.inputs)
    element, rank = site.inputs[0].type.element, len(site.shape)
    if any(site.node.outputs[1:]) or not rank or not element:
        return
    axes = list(range(site.node.get("axis", -1) % rank, rank))

    def mean(name: str) -> str:
        if site.old < 18:
            return site.add("ReduceMean", name, axes=axes)
        return site.add("ReduceMean", name, site.constant(axes))

    inner = site.node.get("stash_type", FLOAT)
    data = data if inner == element else site.add("Cast", data, to=inner)
    centred = site.add("Sub", data, mean(data))
    epsilon = site.constant(site.node.get("epsilon", 1e-5), inner)
    spread = site.add("Sqrt", site.add("Add", mean(site.add("Mul", centred, centred)), epsilon))
    values = site.add("Div", centred, spread)
    values = values if inner == element else site.add("Cast", values, to=element)
    values = site.add("Mul", values, scale)
    for name in bias:
        site.add("Add", values, name)


@_spelling("Trilu", before=14)
def _triangle_as_mask(site: Site) -> None:
    sides, element = static_shape(site.shape[-2:]), site.inputs[0].type.element
    shift = site.setting("k") if site.is_given("k") else [0]
    if sides and shift and element:
        rows, columns = (
            site.constant(np.c_[: sides[0]] + shift[0]),
            site.constant(np.r_[: sides[1]]),
        )
        outside = site.add("Less" if site.node.get("upper", 1) else "Greater", columns, rows)
        site.add("Where", outside, site.constant(0, element), site.node.inputs[0])


@_spelling("DepthToSpace", before=11)
@_spelling("SpaceToDepth", before=28)
def _channels_in_block_order(site: Site) -> None:
    """Older opsets have only the order DCR, which differs from CRD by a shuffle of channels."""
    is_input = site.node.op_type == "DepthToSpace"
    deep = site.shape if is_input else site.outputs[0].shape
    if site.node.get("mode") == "CRD" and deep and isinstance(channels := deep[1], int):
        order = np.arange(channels).reshape(-1, site.node.get("blocksize") ** 2).T.ravel()
        site.set(mode=None)
        if is_input:
            site.keep(site.add("Gather", site.node.inputs[0], site.constant(order), axis=1))
        else:
            site.add("Gather", site.keep(), site.constant(np.argsort(order)), axis=1)


@_spelling("Pow", before=12)
def _exponent_of_same_type(site: Site) -> None:
    base, exponent = (item.type for item in site.inputs)
    if "float" in base.element_text and exponent.known and exponent.element != base.element:
        site.keep(site.node.inputs[0], site.add("Cast", site.node.inputs[1], to=base.element))


@_spelling("Add Sub Mul Div Relu", before=14)
@_spelling("Max Min Clip MaxPool", before=12)
@_spelling("Equal", before=11)
def _wider_integers(site: Site) -> None:
    """Short integers give the same results in a wider type, which the older opset allows."""
    element, op_type = site.inputs[0].type, site.node.op_type
    use = Use(site.node, [element], [])
    older = schema_of("", op_type, site.new)
    is_short = "int" in element.element_text and element_bits(element.element) <= 16
    if is_short and older and refused_type(use, older):
        wide = _INT32 if op_type in ("Add", "Sub", "Mul", "Div", "Equal") else FLOAT
        result = site.keep(*(name and site.add("Cast", name, to=wide) for name in site.node.inputs))
        if op_type != "Equal":
            site.add("Cast", result, to=element.element)
