"""A FINNLoop's streams, cycles and faults, which follow from its body."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.index import GraphIndex
from stitchboard.model.ir.records import Graph
from stitchboard.model.ir.value_types import shape_text, shapes_conflict
from stitchboard.model.ops.definition import Inputs
from stitchboard.model.ops.finn.bodies import BodyTiming, FinnLoop
from stitchboard.model.ops.finn.layer import Layer, Stream
from stitchboard.model.support.wording import listing
from stitchboard.passes.analysis.results import Evaluation, GraphAnalysis


def longest_path(index: GraphIndex, cycles: Mapping[int, int]) -> int:
    """The most cycles along any path through a graph, given the nodes' by their ids."""
    reached = dict[str, int]()
    for node in index.order:
        start = max((reached.get(name, 0) for name in node.inputs), default=0)
        reached.update(dict.fromkeys(node.outputs, start + cycles.get(node.id, 0)))
    return max(reached.values(), default=0)


def with_body(
    evaluation: Evaluation, inputs: Inputs, body: Graph, found: GraphAnalysis
) -> Evaluation:
    """A loop's evaluation, completed from the analysis of its body."""
    loop = evaluation.op
    assert isinstance(loop, FinnLoop)
    if faults := tuple(_check_ports(body, found)):
        return evaluation._replace(diagnostics=(*evaluation.diagnostics, *faults))
    loop = with_layers(loop, body, found.layers)
    said = evaluation.diagnostics
    more = [f for f in loop.check_inputs(inputs) if f not in said] if evaluation.outputs else []
    counts = {key: count * loop.turns for key, count in found.counts.items()}
    return evaluation._replace(op=loop, diagnostics=(*said, *more), counts=counts or None)


def with_layers(loop: FinnLoop, body: Graph, layers: Mapping[int, Layer]) -> FinnLoop:
    """The loop, with the streams and the timing that these layers give its body."""
    cycles = {key: count for key, layer in layers.items() if (count := layer.cycles) is not None}
    timing = BodyTiming(longest_path(body.index, cycles), max([0, *cycles.values()]))
    return replace(
        loop,
        entry=_read_as(body.index, layers, body.inputs[0].name),
        exit=_sent_as(body.index, layers, body.outputs[0].name),
        timing=timing if layers and len(cycles) == len(layers) else None,
        body_layers=tuple(layers.values()),
    )


def _check_ports(body: Graph, found: GraphAnalysis) -> Iterator[Diagnostic]:
    if not (body.inputs and body.outputs):
        yield error("node.inputs", "The body of a FINNLoop needs an input and an output.")
        return
    if outer := [name for name in body.index.free if name in found.tensors]:
        message = f"The body reads {listing(outer, 3)} from outside. It must take them as inputs."
        yield error("node.inputs", message)
    first, last = (found.tensor(ports[0].name).shape for ports in (body.inputs, body.outputs))
    if shapes_conflict(first, last):
        yield error(
            "shape.loop",
            f"Each iteration feeds the next, but the body takes {shape_text(first)} and gives "
            f"{shape_text(last)}.",
        )


def _read_as(index: GraphIndex, layers: Mapping[int, Layer], tensor: str) -> Stream | None:
    for node in index.consumers.get(tensor, ()):
        layer = layers.get(node.id)
        for stream in layer.streams_in if layer and layer.is_folded_legally else ():
            if node.inputs[stream.port : stream.port + 1] == (tensor,):
                return stream
    return None


def _sent_as(index: GraphIndex, layers: Mapping[int, Layer], tensor: str) -> Stream | None:
    node = index.producer.get(tensor)
    layer = layers.get(node.id) if node else None
    if node is None or layer is None or not layer.is_folded_legally:
        return None
    return dict(zip(node.outputs, layer.streams_out, strict=False)).get(tensor)
