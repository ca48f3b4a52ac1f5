"""Counts the parameters that nodes use: weights, biases, tables, scales and thresholds."""

from collections.abc import Iterable
from typing import NamedTuple

from stitchboard.model.support.progress import paced
from stitchboard.passes.analysis.results import Analysis, GraphAnalysis

_NO_PARAMETERS = ("int64", "bool", "string")  # shapes, indices, masks and labels
# Their inputs after the first are settings, such as scales and bounds, of whatever type.
_WITH_SETTINGS = frozenset({"Resize", "Upsample", "Slice", "Pad", "OneHot"})

# By name and stored values, since sibling graphs may use one name.
ParameterTensors = dict[tuple[str, int], "Parameters"]


class Parameters(NamedTuple):
    values: int = 0
    bits: int = 0


def parameters(
    analysis: Analysis, found: GraphAnalysis, ids: Iterable[int] | None = None
) -> Parameters:
    """The parameters of some nodes, or of all. A shared tensor counts once, a scalar never."""
    tensors = parameter_tensors(analysis, found, found.nodes if ids is None else ids)
    return Parameters(*map(sum, zip(*tensors.values(), strict=True)))


def parameter_tensors(
    analysis: Analysis, found: GraphAnalysis, ids: Iterable[int]
) -> ParameterTensors:
    tensors: ParameterTensors = {}
    _gather(analysis, found, ids, tensors, set())
    return tensors


def _gather(
    analysis: Analysis,
    found: GraphAnalysis,
    ids: Iterable[int],
    tensors: ParameterTensors,
    seen: set[int],
) -> None:
    functions = analysis.model.functions_by_key
    for key in paced(ids):
        waiting = [key]
        while waiting:
            if (result := found.nodes[waiting.pop()]).node.id in seen:
                continue
            node = result.node
            seen.add(node.id)
            for name in node.inputs[:1] if node.op_type in _WITH_SETTINGS else node.inputs:
                facts = found.tensor(name)
                if facts.data is None:
                    maker = found.index.producer.get(name) if facts.constant else None
                    if maker is None:
                        continue
                    if maker.op_type != "ConstantOfShape":  # such as weights behind a quantiser
                        waiting.append(maker.id)
                        continue
                size = facts.shape and facts.size
                if size and facts.type.element_text not in _NO_PARAMETERS:
                    bits = facts.bits
                    if name == node.inputs[0]:  # it may be converted
                        bits = min([bits, *(t.bits for t in result.outputs if t.constant)])
                    tensors[name, id(facts.data)] = Parameters(size, size * bits)
            bodies = [graph for _, graph in node.subgraphs] if node.attributes else []
            if functions and (function := functions.get(node.function_key)):
                bodies.append(function.body)
            for graph in bodies:
                body = analysis.graphs[graph.id]
                _gather(analysis, body, body.nodes, tensors, seen)
            if (child := result.evaluation.inner) is not None:
                _gather(child, child.main, child.main.nodes, tensors, seen)
