"""The tensors of a run as one graph, with those inside partitions, and what kind each one is."""

from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple

from stitchboard.model.ir.facts import TensorFacts
from stitchboard.model.ir.records import Node
from stitchboard.model.ir.value_types import is_integer_element
from stitchboard.model.ops.definition import Family
from stitchboard.model.ops.qonnx.quantisers import Quantiser
from stitchboard.passes.analysis.results import Analysis, NodeAnalysis
from stitchboard.passes.analysis.staircases import steps_of
from stitchboard.passes.execution.planner import partition_prefix

_MAKE_CODES = ("QuantizeLinear", "DynamicQuantizeLinear", "MatMulInteger", "ConvInteger")


class Role(Enum):
    QUANTISED = auto()  # a quantiser's levels times its scale
    LEVELS = auto()  # of thresholds or a table, without a scale
    CODES = auto()  # the integers of a QDQ model, or their sums, before they are scaled
    SUMS = auto()
    ACTIVATION = auto()
    OTHER = auto()


class RunTensor(NamedTuple):
    name: str  # in the run
    own_name: str  # in its own graph
    facts: TensorFacts
    role: Role = Role.OTHER
    maker: NodeAnalysis | None = None
    node: Node | None = None  # of the main graph: the maker, or the partition that holds it
    label: str = ""  # of the maker
    reads: tuple[str, ...] = ()  # the run's names for the maker's inputs
    depth: int = 0  # nodes on the longest way from an input
    products: int = 0  # the same, but counting only convolutions and products


def run_tensors(analysis: Analysis) -> dict[str, RunTensor]:
    """The inputs, and then the computed tensors in the order in which they are made."""
    main, index = analysis.main, analysis.model.graph.index
    found = {name: RunTensor(name, name, main.tensor(name)) for name in index.fed_inputs}
    for tensor in _made(analysis, "", {}, None):
        sources = [found[name] for name in tensor.reads if name in found]
        varying = [source for source in sources if not source.facts.constant]
        assert tensor.maker is not None
        is_product = tensor.maker.family is Family.COMPUTE
        found[tensor.name] = tensor._replace(
            role=_role(tensor, tensor.maker, sources),
            depth=1 + max((source.depth for source in varying), default=0),
            products=is_product + max((source.products for source in varying), default=0),
        )
    for tensor in reversed(list(found.values())):
        is_dequantised = tensor.maker and tensor.maker.node.op_type == "DequantizeLinear"
        for port, name in enumerate(tensor.reads):
            if name in found and found[name].facts.constant:  # weights lie where they are used
                found[name] = found[name]._replace(depth=max(found[tensor.name].depth - 1, 0))
            if name in found and is_dequantised and port == 0:
                found[name] = found[name]._replace(role=Role.CODES)
    return found


def _made(
    analysis: Analysis, prefix: str, ports: Mapping[str, str], outer: Node | None
) -> Iterator[RunTensor]:
    graph = analysis.model.graph
    scope = analysis.model.scopes[graph.id]
    for result in analysis.main.nodes.values():
        node, inner = result.node, result.evaluation.inner
        reads, names = (
            tuple(name and ports.get(name, prefix + name) for name in own)
            for own in (graph.index.reads(node), node.outputs)
        )
        if inner is not None:
            child = inner.model.graph
            bound = dict(zip((item.name for item in child.outputs), names, strict=False))
            bound |= zip(child.index.fed_inputs, reads, strict=False)
            yield from _made(inner, prefix + partition_prefix(scope, node), bound, outer or node)
            continue
        label = scope.label(node)
        for name, own, facts in zip(names, node.outputs, result.outputs, strict=False):
            if own:
                yield RunTensor(name, own, facts, Role.OTHER, result, outer or node, label, reads)


def _role(tensor: RunTensor, maker: NodeAnalysis, sources: list[RunTensor]) -> Role:
    op, op_type = maker.evaluation.op, maker.node.op_type
    if isinstance(op, Quantiser) or op_type == "DequantizeLinear":
        return Role.QUANTISED
    if steps_of(maker) or (op is not None and maker.family is Family.ACTIVATION):
        return Role.LEVELS
    is_integer = is_integer_element(tensor.facts.type.element)
    if op_type in _MAKE_CODES or op_type.startswith("QLinear"):
        return Role.CODES
    passes_on = is_integer or op_type == "Cast" or maker.family is Family.SHAPE
    if passes_on and any(source.role is Role.CODES for source in sources[:1]):
        return Role.CODES
    roles = {Family.COMPUTE: Role.SUMS, Family.ACTIVATION: Role.ACTIVATION}
    return roles.get(maker.family, Role.OTHER)
