"""What ONNX itself offers to carry a node to another opset: its converter, and ops' definitions.

ONNX's converter works on whole models, where it drops annotations and stumbles over custom ops.
So each node goes through it alone, in a model of its own.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, version_converter

from stitchboard.model.formats.onnx.reader import read_model
from stitchboard.model.formats.onnx.types import write_type
from stitchboard.model.formats.onnx.writer import Writer
from stitchboard.model.ir.facts import SMALL, TensorFacts
from stitchboard.model.ir.records import Function, Graph, Node
from stitchboard.model.ir.value_types import ValueType
from stitchboard.model.ops.attributes import with_settings
from stitchboard.model.ops.standard.lone_node import by_port, lone_node
from stitchboard.model.ops.standard.schemas import schema_of
from stitchboard.model.support.progress import Progress

_FAILURES = (
    version_converter.ConvertError, onnx.shape_inference.InferenceError,
    onnx.checker.ValidationError, RuntimeError, ValueError, IndexError, TypeError,
)  # fmt: skip


class NotConvertible(Exception):
    """The error for a node that has no known form in the other opset."""


def schema_version(domain: str, op_type: str, opset: int) -> int | None:
    """The opset in which the op last changed."""
    schema = schema_of(domain, op_type, opset)
    return None if schema is None else schema.since_version


def lowest_ir_version(opset: int, domain: str = "") -> int:
    """The IR version of the first onnx with this opset or a later one; 3 for a custom domain."""
    releases = helper.OP_SET_ID_VERSION_MAP.items()
    wanted = domain or "ai.onnx"
    return min((ir for (name, n), ir in releases if name == wanted and n >= opset), default=3)


def convert_node(
    node: Node, inputs: Sequence[TensorFacts], outputs: Sequence[TensorFacts], old: int, new: int
) -> tuple[Graph, dict[str, str]]:
    """The nodes and constants that do the same in opset `new`, under made-up names; and the
    node's own tensors by those names."""
    # Hardmax changed just as Softmax did, but the converter does not know that.
    stand_in = "Softmax" if node.op_type == "Hardmax" else node.op_type
    anonymous = replace(
        node,
        source=b"",
        name="",
        op_type=stand_in,
        domain="",
        metadata=(),
        inputs=tuple(by_port("in.", node.inputs)),
        outputs=tuple(by_port("out.", node.outputs)),
    )
    content = _converted(_alone(anonymous, inputs, outputs, old), new)
    graph = read_model(content, None, Progress()).graph
    restored = (
        replace(n, op_type=node.op_type) if n.op_type == stand_in else n for n in graph.nodes
    )
    nodes = tuple(_mended(item, inputs, old, new) for item in restored)
    names = zip(anonymous.inputs + anonymous.outputs, node.inputs + node.outputs, strict=True)
    return replace(graph, nodes=nodes), dict(names)


def _alone(
    node: Node, inputs: Sequence[TensorFacts], outputs: Sequence[TensorFacts], opset: int
) -> bytes:
    graph = onnx.GraphProto(name="node")
    graph.node.add().ParseFromString(b"".join(Writer().node(node)))
    for port, (name, tensor) in enumerate(zip(node.inputs, inputs, strict=True)):
        data = tensor.data
        # What a newer opset takes as an input, an older one may take as an attribute.
        if name and port and data and data.size <= SMALL and not data.fault():
            graph.initializer.append(numpy_helper.from_array(np.array(data.array()), name))
        elif name:
            write_type(tensor.type, graph.input.add(name=name).type)
    for name, tensor in zip(node.outputs, outputs, strict=True):
        if name:
            write_type(tensor.type, graph.output.add(name=name).type)
    imports = [helper.make_opsetid("", opset)]
    model = onnx.ModelProto(ir_version=onnx.IR_VERSION, graph=graph, opset_import=imports)
    return model.SerializeToString()


@lru_cache(maxsize=1024)  # models repeat their blocks
def _converted(content: bytes, opset: int) -> bytes:
    try:
        model = version_converter.convert_version(onnx.ModelProto.FromString(content), opset)
    except _FAILURES as cause:
        raise NotConvertible("no form of it is known in that opset") from cause
    return model.SerializeToString()


def _mended(node: Node, inputs: Sequence[TensorFacts], old: int, new: int) -> Node:
    """Spells out the old behaviour where a default changed and the converter lets that pass."""
    if node.op_type == "Resize" and old < 11 <= new:
        rounding = "floor"
        if node.get("mode", "nearest") == "nearest":
            scales = [scale for scale in inputs[-1].values or () if isinstance(scale, float)]
            if old == 10 and min(scales, default=1) < 1:  # only shrinking rounded up
                if max(scales) > 1:
                    raise NotConvertible("it both shrinks and enlarges, each with its own rounding")
                rounding = "ceil"
        return with_settings(
            node, coordinate_transformation_mode="asymmetric", nearest_mode=rounding
        )
    return node


def defining_function(node: Node, inputs: Sequence[ValueType], opset: int) -> Function | None:
    """The function by which ONNX defines the node's op in simpler ones, if there is one."""
    schema: Any = schema_of("", node.op_type, opset)
    if schema is None:
        return None
    fixed = [v for v in schema.function_opset_versions if v <= opset]
    by_context = [v for v in schema.context_dependent_function_opset_versions if v <= opset]
    if fixed:
        content = schema.get_function_with_opset_version(max(fixed))
    elif by_context and all(
        item.known for name, item in zip(node.inputs, inputs, strict=True) if name
    ):
        call = lone_node(node, node.inputs, node.outputs).SerializeToString()
        types = [write_type(item, onnx.TypeProto()).SerializeToString() for item in inputs]
        content = schema.get_context_dependent_function_with_opset_version(
            max(by_context), call, types
        )
    else:
        return None
    function = onnx.FunctionProto.FromString(content)
    defaults = (item.default_value for item in schema.attributes.values())
    function.attribute_proto.extend(item for item in defaults if item.type)
    model = onnx.ModelProto(
        ir_version=onnx.IR_VERSION, graph=onnx.GraphProto(name="function"), functions=[function]
    )
    return (
        read_model(model.SerializeToString(), None, Progress()).functions[0]
        if function.node
        else None
    )
