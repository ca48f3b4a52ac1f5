"""Chains of element-wise nodes, found and evaluated without knowing their ops."""

from typing import NamedTuple

import numpy as np

from stitchboard.model.formats.onnx.tensors import numpy_type
from stitchboard.model.ir.records import Node, canonical_domain
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import FLOAT, broadcast
from stitchboard.model.ops.standard.kernels import compute
from stitchboard.passes.lowering.algebra import aligned, along, varying_axes
from stitchboard.passes.lowering.network import NetworkNode
from stitchboard.passes.lowering.rule import Blocked, Site
from stitchboard.passes.lowering.threshold_steps import ThresholdSteps, read_steps

_LONGEST = 64  # nodes in a chain
_LINEAR = ("Mul", "Add", "Sub", "Div", "Neg", "Identity", "Dropout")


class Chain(NamedTuple):
    """Nodes that compute each value of a tensor from the same value of `source` alone."""

    source: str
    entries: tuple[NetworkNode, ...]  # in the order in which they run


class ChainFunction:
    """A chain as a function of real numbers, which may differ from channel to channel."""

    def __init__(self, site: Site, chain: Chain) -> None:
        rank = len(site.shape(chain.source))
        self._chain, self._opsets = chain, {"": site.network.opset}
        self._steps: dict[int, ThresholdSteps] = {}
        self._operands: dict[str, Array] = {}
        # For each value of the source, the row of the constants that it meets.
        self.rows: Array = np.zeros((1,) * rank, np.intp)
        for entry in chain.entries:
            if steps := read_steps(site, entry, plain=False):
                self._steps[entry.node.id] = steps._replace(table=np.sort(steps.table))
                self._vary_like(along(np.arange(len(steps.table)), steps.axis, rank))
                continue
            for name in entry.node.inputs:
                if name and (values := site.values(name)) is not None:
                    operand = aligned(values, rank)
                    self._vary_like(operand)
                    self._operands[name] = _widened(operand.astype(values.dtype).reshape(-1))

    def _vary_like(self, operand: Array) -> None:
        if len(varying_axes(operand) | varying_axes(self.rows)) > 1:
            raise Blocked("the function before it varies within a channel, and thresholds cannot")
        if operand.size > 1:
            self.rows = np.arange(operand.size).reshape(operand.shape)

    def __call__(self, rows: Array, inputs: Array) -> list[Array]:
        """Each node's outputs in float64, for inputs that lie in these rows."""
        known = {n: v[rows] if v.size > 1 else v.reshape(()) for n, v in self._operands.items()}
        known[self._chain.source] = inputs
        for node in (entry.node for entry in self._chain.entries):
            if steps := self._steps.get(node.id):
                made = _climbed(steps, rows, known[node.inputs[0]])
            else:
                made = self._computed(node, known)
            known[node.outputs[0]] = _widened(made)
        return [known[entry.node.outputs[0]].astype(np.float64) for entry in self._chain.entries]

    def _computed(self, node: Node, known: dict[str, Array]) -> Array:
        try:
            return compute(node, [known.get(name) for name in node.inputs], self._opsets)[0]
        except Exception as cause:  # kernels raise anything on operands that do not suit them
            raise Blocked(f"the {node.op_type} before it fails for some inputs") from cause


def _widened(values: Array) -> Array:
    return values.astype(np.float64, copy=False) if values.dtype.kind == "f" else values


def _climbed(steps: ThresholdSteps, rows: Array, values: Array) -> Array:
    if len(steps.table) == 1:
        reached = np.searchsorted(steps.table[0], values, "right")
    else:
        reached = np.zeros(len(rows), np.intp)
        for column in steps.table.T:
            reached += values >= column[rows]
    return np.asarray(float(steps.bias) + steps.scale * reached)


def chains_before(site: Site, tensor: str) -> list[Chain]:
    """The chains that end in `tensor`, the shortest first. None begins with a scale or a bias, or
    with thresholds, but on one branch of a fork: other rules do more with those."""
    network, found = site.network, []
    open_ends, entries = {tensor}, list[NetworkNode]()
    while len(entries) < _LONGEST:
        makers = [maker for name in open_ends if (maker := network.producer(name))]
        entry = max(makers, key=lambda maker: maker.place, default=None)
        is_forked = len(open_ends) > 1
        is_inner_quantiser = is_forked and read_steps(site, entry, plain=False)
        if entry is None or not (is_inner_quantiser or is_elementwise(site, entry)):
            break
        entries.append(entry)
        open_ends = open_ends - set(entry.node.outputs) | _computed_inputs(site, entry.node)
        source, *others = open_ends
        is_float = site.facts(source).type.element == FLOAT
        if not others and is_float and (is_forked or not is_linear(site, entry)):
            found.append(Chain(source, tuple(entries[::-1])))
    return found


def _computed_inputs(site: Site, node: Node) -> set[str]:
    return {name for name in node.inputs if name and not site.facts(name).constant}


def is_linear(site: Site, entry: NetworkNode) -> bool:
    """Whether it scales or shifts one tensor by a constant."""
    computed = [not site.facts(name).constant for name in entry.node.inputs if name]
    is_reciprocal = entry.kind == "Div" and computed[1]
    return entry.kind in _LINEAR and sum(computed) == 1 and not is_reciprocal


def is_elementwise(site: Site, entry: NetworkNode) -> bool:
    """Whether a standard op gives each output from the inputs at the same place alone."""
    node, shape = entry.node, site.shape(entry.node.outputs[0])
    if canonical_domain(node.domain) or node.subgraphs or len(node.outputs) > 1 or not shape:
        return False
    computed = _computed_inputs(site, node)
    if not computed or any(site.shape(name) != shape for name in computed):
        return False
    for name in set(filter(None, node.inputs)) - computed:
        if site.values(name) is None or broadcast(shape, site.shape(name)) != shape:
            return False
    return is_linear(site, entry) or _ignores_places(site, node, len(shape))


def _ignores_places(site: Site, node: Node, rank: int) -> bool:
    """Tries the op on a small tensor, and on a list of some of its values in another order."""
    random, shape, opsets = np.random.default_rng(0), (3,) * rank, {"": site.network.opset}

    def sample(name: str) -> Array:
        if (stored := site.values(name)) is None:
            dtype = numpy_type(site.facts(name).type.element)
            return _widened(random.uniform(-3, 3, shape).astype(dtype))
        is_single = (stored == stored.flat[0]).all()
        return _widened(np.asarray(stored.flat[0]) if is_single else np.resize(stored, shape))

    def some(values: Array | None) -> Array | None:
        return values.reshape(-1)[::-2] if values is not None and values.ndim else values

    try:
        inputs = [sample(name) if name else None for name in node.inputs]
        (whole,) = compute(node, inputs, opsets)
        (part,) = compute(node, list(map(some, inputs)), opsets)
        expected = whole.reshape(-1)[::-2]
        fits = whole.shape == shape and part.shape == expected.shape
        return fits and np.allclose(part, expected, 1e-6, 0, equal_nan=True)
    except Exception:  # kernels raise anything on operands that do not suit them
        return False
