"""Carries samples from one stage of a model to another, which may take them in another form."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from stitchboard.model.ir.encodings import Encoding, encoding_of
from stitchboard.model.ir.records import Node
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import shapes_conflict
from stitchboard.model.support.errors import InputError
from stitchboard.model.support.wording import plural
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.samples.axes import arrange
from stitchboard.passes.samples.ports import Port, only_moves, ports_of
from stitchboard.passes.samples.reading import Order


def paired_ports(
    first: Analysis, second: Analysis, pairs: Mapping[str, str] | None = None
) -> list[tuple[Port, Port]]:
    """Each input with the other model's: by `pairs`, or else by name, or else in order."""
    ours, theirs = ports_of(first), ports_of(second)
    if len(ours) != len(theirs):
        count = plural(len(ours), "input")
        raise InputError(
            f"The models cannot run on the same values: one has {count}, the other {len(theirs)}."
        )
    names = [port.name for port in ours]
    if pairs is not None and pairs.keys() >= set(names):
        theirs = [Port(second, pairs[name]) for name in names]
    elif {port.name for port in theirs} == set(names):
        theirs = [Port(second, name) for name in names]
    return list(zip(ours, theirs, strict=True))


def encoded(port: Port, real: Array) -> Array:
    """Real values as the input takes them."""
    if port.encoding is None:
        return real
    if np.isnan(real).any():
        raise InputError(f"The values for {port.name} hold NaN, and it takes {port.integers}.")
    return _fitting(port, port.encoding, real).integers(real).astype(port.dtype)


def decoded(port: Port, integers: Array) -> Array:
    """The real values that the input's integers stand for."""
    encoding = port.encoding
    return integers if encoding is None else _fitting(port, encoding, integers).real(integers)


def _fitting(port: Port, encoding: Encoding, values: Array) -> Encoding:
    with suppress(ValueError):
        shapes = (operand.shape for _, operand in encoding.steps)
        if np.broadcast_shapes(values.shape, *shapes) == values.shape:
            return encoding
    raise InputError(
        f"The values for {port.name} do not have the channels that its scaling was given for. "
        "Repeat merge-input-scaling, or choose the scaling integers."
    )


def encoding_at(analysis: Analysis, tensor: str) -> Encoding | None:
    """The encoding of the input whose values `tensor` holds, in the tensor's own layout."""
    graph, movers = analysis.model.graph, list[Node]()
    while (node := graph.index.producer.get(tensor)) is not None:
        if not node.inputs or not only_moves(analysis.main.nodes[node.id]) or node in movers:
            return None
        movers.append(node)
        tensor = node.inputs[0]
    encoding = encoding_of(graph, tensor)
    for node in reversed(movers):
        if encoding is None or all(operand.size == 1 for _, operand in encoding.steps):
            break
        order = node.get("perm") if node.op_type == "Transpose" else None
        encoding = encoding.with_operands(partial(_transposed, order)) if order else None
    return encoding


def _transposed(order: Sequence[int], operand: Array) -> Array:
    return np.asarray(np.array(operand, ndmin=len(order)).transpose(order)[0])


def reshaped(values: Array, source: Port, target: Port) -> Array:
    """Samples that suit one input, in the shape of another. Flat rows are in ONNX's order."""
    if not shapes_conflict(source.sample_shape, target.sample_shape):
        return values
    samples = values.reshape(-1, *values.shape[values.ndim - len(source.sample_shape or ()) :])
    layout = source.order if len(source.sample_shape or ()) > 1 else Order.FIRST
    with suppress(InputError):  # the run will say what the input takes
        values = arrange(samples.shape, target, layout)[1].apply(samples)
    return values


def is_same_scale(one: Port, other: Port) -> bool:
    """Whether the two are known to take the same real values, or else the same integers."""
    is_plain = [port.integers is not None and port.encoding is None for port in (one, other)]
    return is_plain[0] == is_plain[1]


def shared_inputs(
    first: Analysis, second: Analysis, inputs: Mapping[str, Any], pairs: Mapping[str, str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The same samples for both models, from `inputs`, which are in the form of the first.

    If only the second takes integers, the first gets the real values that those stand for.
    """
    ours, theirs = dict(inputs), {}
    for own, other in paired_ports(first, second, pairs):
        values = inputs[own.name]
        if own.facts.type.container is not None:
            theirs[other.name] = values
        elif not is_same_scale(own, other):
            theirs[other.name] = reshaped(np.asarray(values), own, other)
        else:
            values = np.asarray(values)
            theirs[other.name] = encoded(other, reshaped(decoded(own, values), own, other))
            if other.encoding is not None and own.encoding is None:
                real = reshaped(decoded(other, theirs[other.name]), other, own)
                ours[own.name] = real.reshape(values.shape)
    return ours, theirs
