"""The values that an integer tensor can take, often far fewer than its INT32 suggests.

Weights count as any values of their datatype: what is built on a range must outlast new weights.
"""

from math import prod

import numpy as np

from stitchboard.model.ir.facts import Bounds, TensorFacts
from stitchboard.model.ops import ranges
from stitchboard.passes.lowering.algebra import VIEWS, Affine, read_affine, read_zero_padding
from stitchboard.passes.lowering.network import NetworkNode
from stitchboard.passes.lowering.rule import Site
from stitchboard.passes.lowering.selections import SELECTIONS, read_spread

_DEEPEST = 64  # further back than this, the datatype has to do
_ARITHMETIC = {"Add": ranges.sum_of, "Sub": ranges.difference_of, "Mul": ranges.product_of}


def value_range(site: Site, tensor: str) -> Bounds:
    known, unknown = site.network.ranges, set[str]()

    def bounds(name: str, depth: int) -> Bounds:
        datatype, entry = site.datatype(name), site.network.producer(name)
        is_open = name not in known and name not in unknown and ranges.is_nominal(datatype)
        if is_open and entry and entry.kind and depth < _DEEPEST:
            inputs = [operand(source, depth + 1) for source in entry.node.inputs]
            if inputs[0].bounds and (found := _output_bounds(site, entry, inputs)):
                known[name] = found
            else:
                unknown.add(name)
        return known.get(name) or ranges.type_bounds(datatype)

    def operand(name: str, depth: int) -> TensorFacts:
        found = bounds(name, depth) if site.is_integer(name) else None
        return site.facts(name)._replace(data=None, bounds=found)

    return bounds(tensor, 0)


def affine_range(affine: Affine, source: Bounds) -> Bounds:
    return ranges.with_constants(np.multiply if affine.is_mul else np.add, source, affine.constant)


def _output_bounds(site: Site, entry: NetworkNode, inputs: list[TensorFacts]) -> Bounds | None:
    """The bounds that a custom op gives for itself, or those of a standard op."""
    if entry.op is not None:
        return entry.op.output_bounds(inputs)
    kind, known = entry.kind, [tensor.bounds for tensor in inputs if tensor.bounds]
    if kind in (*VIEWS, *SELECTIONS, "MaxPool", "Relu") or read_zero_padding(site, entry):
        return ranges.padded(known[0])
    if kind == "ConvTranspose" and read_spread(site, entry):
        return ranges.padded(known[0])
    if kind == "Abs":
        return ranges.magnitude_of(known[0])
    if kind == "ReduceSum":
        terms = (inputs[0].size or 1) // (site.facts(entry.node.outputs[0]).size or 1)
        return ranges.total_of(known[0], terms)
    if kind in ("Conv", "MatMul") and inputs[1].constant and inputs[1].bounds:
        shape = site.shape(entry.node.inputs[1])
        terms = prod(shape[1:]) if kind == "Conv" else shape[0] if len(shape) == 2 else 0
        return ranges.any_dot_product_bounds(known[0], known[1], terms) if terms else None
    if affine := read_affine(site, entry):
        source = inputs[entry.node.inputs.index(affine.source)].bounds
        return source and affine_range(affine, source)
    if len(known) < len(inputs):
        return None
    if kind in _ARITHMETIC:
        return _ARITHMETIC[kind](*known)
    return ranges.hull(known) if kind == "Concat" else None
