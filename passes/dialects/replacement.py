"""The nodes that take the place of a layer which another FINN builds in another way."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stitchboard.model.ir.datatypes import BIPOLAR, FLOAT32, DataType
from stitchboard.model.ir.records import Attribute, AttributeKind, Node, new_id
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.attributes import plain_attribute, with_settings
from stitchboard.model.ops.finn.common import BACKEND, IN_DEPTHS, OUT_DEPTHS, PLACEMENT
from stitchboard.model.ops.finn.dialects import Dialect
from stitchboard.model.ops.finn.layer import Layer, Stream, Style
from stitchboard.model.ops.ranges import narrowest
from stitchboard.model.ops.registry import family_name
from stitchboard.passes.analysis.evaluation import read_op
from stitchboard.passes.analysis.streams import SHALLOW, stated_depth
from stitchboard.passes.dialects.spelling import Lacking, form_in, with_interface
from stitchboard.passes.hardware.streams import LAYERS, Design, Link, Stage

UNNAMED = "\0"  # begins the name of a new tensor, until its node has one


class Flow(NamedTuple):
    """A tensor, and the stream that carries it."""

    tensor: str
    stream: Stream


class Replacement:
    """What replaces `stage`, and any `others` around it. It changes nothing by itself."""

    def __init__(self, design: Design, stage: Stage, target: Dialect) -> None:
        self.design, self.stage, self.target = design, stage, target
        self.others: list[Stage] = []
        self.nodes: list[Node] = []
        self.constants: dict[str, tuple[Array, DataType]] = {}
        self.streams: dict[str, Stream] = {}  # of the tensors that the new nodes write
        self.aliases: dict[str, str] = {}  # for a layer that just goes: its input, by its output
        self.note = ""  # a sentence, with {} for the layer's name

    @property
    def new_kinds(self) -> str:
        return _kinds(self.nodes) or "no layer"

    @property
    def change(self) -> str:
        """As in "DownSampler as ConvolutionInputGenerator"; empty if the kinds of layer stay."""
        old = _kinds([stage.node for stage in (*self.others, self.stage)])
        return "" if old == self.new_kinds else f"{old} as {self.new_kinds}"

    def given(self, port: int = 0) -> Flow:
        stream = next(item for item in self.stage.layer.streams_in if item.port == port)
        return Flow(self.stage.node.inputs[port], stream)

    def link_in(self) -> Link:
        return self.design.links_in(self.stage)[0]

    def link_out(self) -> Link:
        return self.design.links_by_source[self.stage.outputs[0]]

    def constant(self, values: Array, datatype: DataType = FLOAT32) -> str:
        name = f"{UNNAMED}{new_id()}"
        self.constants[name] = values, datatype
        return name

    def add(self, node: Node, streams: Sequence[Stream]) -> list[Flow]:
        """Adds a node, which gets a new output for each stream."""
        flows = [Flow(f"{UNNAMED}{new_id()}", stream) for stream in streams]
        self.nodes.append(replace(node, outputs=tuple(flow.tensor for flow in flows)))
        self.streams.update(flows)
        return flows

    def layers(
        self, family: str, *inputs: str, is_heir: bool = True, **values: object
    ) -> list[Flow]:
        """Adds a layer, and gives its outputs. The heir keeps the id and the name of `stage`."""
        old = self.stage.node
        styles = (Style.ABSTRACT,) if self.stage.is_abstract else (Style.HLS, Style.RTL)
        op_type, domain = form_in(self.target, family, *styles)
        own = sorted({"backend": BACKEND, **values}.items())
        placed = filter(None, (old.attribute(attr.name) for attr in PLACEMENT))
        attributes = (*(_attribute(*item) for item in own if item[1] is not None), *placed)
        node = Node(new_id(), "", op_type, domain, inputs, (), attributes)
        if is_heir:
            node = replace(node, id=old.id, name=old.name, doc=old.doc, metadata=old.metadata)
        return self.add(with_interface(node, self.target), read_layer(node).streams_out)

    def layer(self, family: str, *inputs: str, is_heir: bool = True, **values: object) -> Flow:
        return self.layers(family, *inputs, is_heir=is_heir, **values)[0]

    def with_constant(
        self,
        flow: Flow,
        operation: str,
        constant: str,
        shape: tuple[int, ...],
        types: tuple[DataType, DataType],
        is_heir: bool = True,
        ram_style: str | None = None,
    ) -> Flow:
        """Combines each channel with its constant. `types` are the constant's and the result's."""
        stream, shared = flow.stream, {"PE": flow.stream.per_beat, "ram_style": ram_style}
        if self.target is Dialect.V0_10:
            require_vector_or_image(stream)
            return self.layer(
                "ChannelwiseOp", flow.tensor, constant, is_heir=is_heir, **shared,
                Func=CHANNEL_FUNCTIONS[operation], paramDataType=types[0], outputDataType=types[1],
                **vector_attributes(stream), inputDataType=stream.datatype,
            )  # fmt: skip
        return self.layer(
            f"Elementwise{operation}", flow.tensor, constant, is_heir=is_heir, **shared,
            lhs_dtype=stream.datatype, lhs_shape=stream.shape, lhs_style="input",
            rhs_dtype=types[0], rhs_shape=shape, rhs_style="const",
            out_dtype=types[1], out_shape=stream.shape,
        )  # fmt: skip

    def retyped(self, flow: Flow, datatype: DataType) -> Flow:
        """The same values in another datatype, by way of a layer that adds 0 if need be."""
        return flow if flow.stream.datatype == datatype else self.shifted(flow, 0, datatype)

    def shifted(self, flow: Flow, amount: int, datatype: DataType) -> Flow:
        if BIPOLAR in (flow.stream.datatype, datatype):
            raise Lacking(f"{self.stage.node.op_type} for a BIPOLAR stream")
        shape, held = flow.stream.shape[-1:], narrowest(min(amount, 0), max(amount, 2))
        constant = self.constant(np.full(shape, amount, np.float32), held)
        return self.with_constant(flow, "Add", constant, shape, (held, datatype), is_heir=False)

    def finish(self, *results: Flow, like: Stage | None = None) -> None:
        """Makes the results the outputs of `like`, or of `stage`, with its datatypes and depths."""
        last = like or self.stage
        pairs = zip(results, last.layer.streams_out, last.node.outputs, strict=True)
        names = {self.retyped(flow, old.datatype).tensor: name for flow, old, name in pairs}
        self.streams = {names.get(name, name): stream for name, stream in self.streams.items()}
        outputs = (tuple(names.get(name, name) for name in node.outputs) for node in self.nodes)
        self.nodes = [
            self._with_depths(replace(node, outputs=own))
            for node, own in zip(self.nodes, outputs, strict=True)
        ]
        if hook := last.node.get("output_hook"):
            self.nodes[-1] = with_settings(self.nodes[-1], output_hook=hook)

    def _with_depths(self, node: Node) -> Node:
        if not node.domain or any(node.id == stage.node.id for stage in self.others):
            return node
        streamed = [node.inputs[stream.port] for stream in read_layer(node).streams_in]
        for attribute, side, tensors in (
            (IN_DEPTHS, "inputs", streamed),
            (OUT_DEPTHS, "outputs", node.outputs),
        ):
            stated = {
                tensor: stated_depth(stage.node, attribute, port)
                for stage in (self.stage, *self.others)
                for port, tensor in enumerate(getattr(stage.node, side))
            }
            depths = [stated.get(tensor, SHALLOW) for tensor in tensors]
            if len(depths) > 1 or max(depths) > SHALLOW:  # FINN wants an entry for each port
                node = with_settings(node, **{attribute: depths})
        return node


CHANNEL_FUNCTIONS = {
    "Add": "add", "Mul": "mul", "LessOrEqual": "cmp_le", "GreaterOrEqual": "cmp_ge",
}  # fmt: skip


def _kinds(nodes: Sequence[Node]) -> str:
    names = dict.fromkeys(family_name(node.op_type) for node in nodes if node.domain)
    return " and ".join(
        n for n in names if n not in ("StreamingFIFO", "StreamingDataWidthConverter")
    )


def require_vector_or_image(stream: Stream) -> None:
    if len(stream.shape) not in (2, 4):
        raise Lacking(f"ChannelwiseOp for a tensor of {len(stream.shape)} axes")


def vector_attributes(stream: Stream) -> dict[str, object]:
    return {"NumChannels": stream.shape[-1], "numInputVectors": stream.shape[:-1]}


def read_layer(node: Node) -> Layer:
    """The layer of a new node. Raises Lacking if its FINN could not build it."""
    definition = LAYERS.lookup(node)
    assert definition is not None
    layer, found = read_op(definition, node)
    # An illegal folding was illegal before, and the faults for FINN are mended afterwards.
    faults = (f for f in found if f.is_error and f.code != "fold.divide" and not f.is_for_finn)
    if fault := next(faults, None):
        raise Lacking(f"{node.op_type} of this kind ({fault.message.removesuffix('.')})")
    assert isinstance(layer, Layer)
    return layer


def _attribute(name: str, value: object) -> Attribute:
    if isinstance(value, list) and value and isinstance(value[0], DataType):
        return Attribute(name, AttributeKind.STRINGS, tuple(item.name for item in value))
    return plain_attribute(name, value)
