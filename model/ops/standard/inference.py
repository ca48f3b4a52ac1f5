"""One standard node against its schema: the number of tensors, then ONNX's type inference."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import defs, helper, numpy_helper, shape_inference

from stitchboard.model.formats.onnx.types import read_type, write_type
from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.facts import SMALL, TensorFacts
from stitchboard.model.ir.records import Node
from stitchboard.model.ir.value_types import UNKNOWN_TYPE, ValueType
from stitchboard.model.ops.standard.lone_node import by_port, lone_node
from stitchboard.model.ops.standard.schemas import NEWEST_IR, PARAMETER, STANDARD_DOMAINS
from stitchboard.model.support.wording import plural

_NOISE = re.compile(r"\[(Shape|Type)InferenceError\] *|\(op_type:[^)]*\): *")
_FAILURES = (shape_inference.InferenceError, onnx.checker.ValidationError)
# What the C++ code raises on some malformed attributes instead of the errors above.
_ROUGH_FAILURES = (RuntimeError, ValueError, IndexError, TypeError, MemoryError)
_opset = lru_cache(maxsize=64)(helper.make_opsetid)


def check_arity(schema: defs.OpSchema, node: Node) -> Iterator[Diagnostic]:
    sides = (
        ("input", node.inputs, schema.inputs, schema.min_input, schema.max_input),
        ("output", node.outputs, schema.outputs, schema.min_output, schema.max_output),
    )
    for noun, names, formal, least, most in sides:
        if not least <= len(names) <= most:
            wanted = plural(least, noun) if least == most else f"{least} to {most} {noun}s"
            wanted = f"at least {plural(least, noun)}" if most > 1000 else wanted
            message = f"{node.op_type} takes {wanted}, but this node has {len(names)}."
            yield error(f"node.{noun}s", message)
            continue
        for name, parameter in zip(names, formal, strict=False):
            if not name and parameter.option == PARAMETER.Single:
                yield error(f"node.{noun}s", f"The required {noun} {parameter.name} is left empty.")


def infer_types(
    schema: defs.OpSchema, node: Node, inputs: Sequence[TensorFacts], opsets: Mapping[str, int]
) -> Sequence[ValueType] | Diagnostic:
    """The outputs' types, unknown where ONNX cannot tell, or the fault that it found."""
    given = {f"i{port}": inputs[port] for port, name in enumerate(node.inputs) if name}
    if not all(tensor.type.known for tensor in given.values()):
        return [UNKNOWN_TYPE] * len(node.outputs)
    signal = given.get("i0")
    if node.op_type == "STFT" and signal and len(signal.shape or ()) == 2:
        # PyTorch leaves out a real signal's last axis, and runtimes accept that.
        given["i0"] = signal.derive((*(signal.shape or ()), 1))
    outputs = by_port("o", node.outputs)
    try:
        alone = lone_node(node, by_port("i", node.inputs), outputs)
    except DecodeError:  # in a field that the attribute's kind does not use, so loading passed it
        return error("shape.inference", "An attribute's bytes are damaged. Export the model again.")
    data = {name: _as_proto(tensor) for name, tensor in given.items()}
    try:
        found = shape_inference.infer_node_outputs(
            schema,
            alone,
            {name: _type_proto(tensor.type) for name, tensor in given.items()},
            {name: proto for name, proto in data.items() if proto is not None},
            opset_imports=[_opset(*item) for item in opsets.items() if item[0] in STANDARD_DOMAINS],
            ir_version=NEWEST_IR,
        )
    except (*_FAILURES, *_ROUGH_FAILURES) as cause:
        return _rejection(node, list(given.values()), cause)
    return [read_type(found[name]) if name in found else UNKNOWN_TYPE for name in outputs]


@lru_cache(maxsize=1024)
def _type_proto(value_type: ValueType) -> onnx.TypeProto:
    return write_type(value_type, onnx.TypeProto())


def _as_proto(tensor: TensorFacts) -> onnx.TensorProto | None:
    values = tensor.values
    if values is None or len(values) > SMALL or tensor.size != len(values):
        return None
    if not all(isinstance(value, int | float) for value in values):
        return None
    try:
        dtype = helper.tensor_dtype_to_np_dtype(tensor.type.element)
        return numpy_helper.from_array(np.array(values).astype(dtype).reshape(tensor.shape))  # type: ignore[arg-type]
    except (KeyError, ValueError, TypeError, OverflowError):
        return None


def _rejection(node: Node, inputs: list[TensorFacts], cause: Exception) -> Diagnostic:
    reason = " ".join(_NOISE.sub("", str(cause)).split()).rstrip(".")
    shown = " and ".join(tensor._replace(datatype=TensorFacts().datatype, scaled=None).summary
                         for tensor in inputs[:4])  # fmt: skip
    is_type = isinstance(cause, onnx.checker.ValidationError) or "TypeInference" in str(cause)
    return error(
        "shape.element-type" if is_type else "shape.inference",
        f"{node.op_type} cannot take {shown or 'these attributes'}: {reason}.",
    )
