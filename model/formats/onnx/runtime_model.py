"""The small ONNX models that onnxruntime is given, encoded without importing onnx."""

from collections.abc import Iterable, Mapping, Sequence

from stitchboard.model.formats.onnx.wire import integer, nested, strings
from stitchboard.model.ir.records import AttributeKind, Node, canonical_domain
from stitchboard.model.storage.file_slices import Chunks, joined

# Whatever the file says: a runtime refuses a newer stamp, even if nothing needs it.
_IR_VERSION = 10


def tensor_type(element: int, shape: Sequence[int] | None) -> bytes:
    dims = [] if shape is None else nested(2, [nested(1, ([integer(1, size)] for size in shape))])
    return joined(nested(1, [[integer(1, element), *dims]]))


def sequence_type(element: int) -> bytes:
    return joined(nested(4, [nested(1, [[tensor_type(element, None)]])]))


def bare_node(
    node: Node, inputs: Sequence[str], outputs: Sequence[str], attributes: Iterable[Chunks]
) -> bytes:
    """A node with only the fields that decide its meaning, and its tensors under other names."""
    names = strings(1, inputs) + strings(2, outputs) + strings(4, [node.op_type])
    origin = strings(7, [canonical_domain(node.domain)])
    origin += strings(8, [node.overload]) if node.overload else []
    return joined([*names, *nested(5, attributes), *origin])


def named_node(node: bytes, name: str) -> bytes:
    return joined([node, *strings(3, [name])])


def preamble(opsets: Mapping[str, int], functions: Iterable[Chunks]) -> bytes:
    imports = ([*strings(1, [domain]), integer(2, version)] for domain, version in opsets.items())
    return joined([integer(1, _IR_VERSION), *nested(8, imports), *nested(25, functions)])


def _ports(number: int, types: Mapping[str, bytes]) -> Chunks:
    return nested(number, (strings(1, [name]) + nested(2, [[types[name]]]) for name in types))


def _graph(nodes: Iterable[bytes], inputs: Mapping[str, bytes], outputs: Chunks) -> Chunks:
    named = nested(1, ([node] for node in nodes)) + strings(2, ["stretch"])
    return named + _ports(11, inputs) + outputs


def scan_node(
    body: Iterable[bytes],
    body_inputs: Mapping[str, bytes],
    body_outputs: Mapping[str, bytes],
    inputs: Sequence[str],
    outputs: Sequence[str],
) -> bytes:
    """A Scan without state, which runs `body` on each index of its inputs' first axis."""
    graph = _graph(body, body_inputs, _ports(12, body_outputs))
    attributes = (
        [*strings(1, ["body"]), *nested(6, [graph]), integer(20, AttributeKind.GRAPH)],
        [*strings(1, ["num_scan_inputs"]), integer(3, len(inputs)), integer(20, AttributeKind.INT)],
    )
    return joined(
        strings(1, inputs) + strings(2, outputs) + strings(4, ["Scan"]) + nested(5, attributes)
    )


def assemble(
    preamble: bytes, nodes: Iterable[bytes], inputs: Mapping[str, bytes], outputs: Iterable[str]
) -> bytes:
    """A whole model. `inputs` are names with encoded types; the outputs' are left to inference."""
    graph = _graph(nodes, inputs, nested(12, (strings(1, [name]) for name in outputs)))
    return joined([preamble, *nested(7, [graph])])
