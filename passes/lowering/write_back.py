"""Writes a rewritten network back into the model."""

from base64 import b64encode
from dataclasses import replace

import numpy as np

from stitchboard.model.formats.onnx.tensors import tensor_from_array
from stitchboard.model.ir.datatypes import FLOAT32, FLOAT32_MAX
from stitchboard.model.ir.editor import ModelEditor
from stitchboard.model.ir.facts import UNKNOWN
from stitchboard.model.ir.names import fresh_name, node_names
from stitchboard.model.ir.records import DATATYPE_KEY, Node
from stitchboard.model.ir.tensor_data import Array
from stitchboard.passes.lowering.network import UNROUNDED_KEY, Constant, Network

NOISE = 1e-12  # relative; what float64 arithmetic may have added to an exact value


def store(network: Network, editor: ModelEditor, is_streamlined: bool = False) -> None:
    """Stores the network. Until it is streamlined, constants keep the digits that float32 drops."""
    graph, nodes = network.model.graph, _nodes(network)
    index, target = graph.index, editor.graph(graph)
    target.splice(dict.fromkeys(index.position, ()), nodes)
    lost = [name for name in index.producer if name not in network.producers]
    lost += [n for n in index.constants if n in index.consumers and not network.is_used(n)]
    target.forget_tensors(set(lost))
    constants = network.constants
    target.set_constants({name: tensor_from_array(_stored(c)) for name, c in constants.items()})
    annotations: dict[str, dict[str, str | None]] = {
        name: dict(item.annotations) for name, item in constants.items()
    }
    if is_streamlined:
        annotations |= {name: {UNROUNDED_KEY: None} for name in network.unrounded}
    else:
        for name, item in constants.items():
            annotations[name][UNROUNDED_KEY] = _unrounded_text(item.values)
    for name in (*constants, *network.producers):
        datatype = network.facts[name].datatype.name
        if datatype != index.annotations.get(name, {}).get(DATATYPE_KEY, FLOAT32.name):
            annotations.setdefault(name, {})[DATATYPE_KEY] = datatype
    for name in (node.inputs[0] for node in nodes if node.op_type == "Im2Col" and node.inputs):
        # qonnx cannot run an Im2Col whose input has no annotation.
        datatype = network.facts.get(name, UNKNOWN).datatype.name
        annotations.setdefault(name, {})[DATATYPE_KEY] = datatype
    target.annotate_all(annotations)
    added = [name for name in (*constants, *network.producers) if not index.defines(name)]
    target.set_types({name: network.facts[name].type for name in added})
    for node in nodes:
        if node.domain and index.producer.get(node.outputs[0] if node.outputs else "") is not node:
            editor.import_opset(node.domain, 1)


def _nodes(network: Network) -> list[Node]:
    """The nodes in order. An heir takes its origin's id, so views and comparisons follow it."""
    nodes, ids, names = [], set(network.entries), node_names(network.model)
    for entry in network.in_order():
        node, origin = entry.node, entry.origin
        if origin is not None and origin.id not in ids:
            ids.add(origin.id)
            node = replace(node, id=origin.id, name=origin.name)
        elif origin is None or origin.id != node.id:
            node = replace(node, name=fresh_name(node.op_type, names))
        nodes.append(node)
    return nodes


def _stored(constant: Constant) -> Array:
    values = constant.values
    if values.dtype != np.float64:
        return values
    exact = values.clip(-FLOAT32_MAX, FLOAT32_MAX)
    stored = exact.astype(np.float32)
    if constant.rounds_up:
        sunk = stored < exact - NOISE * np.abs(exact)
        stored[sunk] = np.nextafter(stored[sunk], np.float32(np.inf))
    return stored


def _unrounded_text(values: Array) -> str | None:
    """The annotation for float64 values; None if float32 holds them."""
    if values.dtype != np.float64:
        return None
    values = values.clip(-FLOAT32_MAX, FLOAT32_MAX)
    is_held = np.array_equal(values.astype(np.float32), values)
    return None if is_held else b64encode(values.astype("<f8").tobytes()).decode()
