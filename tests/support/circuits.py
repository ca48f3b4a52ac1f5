"""A design as a circuit without names, to compare ours with what FINN made of it."""

from hashlib import sha256

from onnx.helper import get_attribute_value

ADAPTERS = ("StreamingFIFO", "StreamingDataWidthConverter")
_FOLDING = {"PE": 1, "SIMD": 1, "parallel_window": 0}


def circuit(model, with_depths=True):
    """Each layer with its folding, and the depths of the FIFOs before and after it.

    A layer also holds a digest of the layers above it, so that no two can be mistaken. FIFOs of
    the least depth are left out, and so are the converters, which follow from the folding.
    """
    layers, streams, read = [], {}, {name for node in model.graph.node for name in node.input}
    for node in model.graph.node:
        if not node.domain.startswith("finn.custom_op.fpgadataflow"):
            continue
        values = {item.name: get_attribute_value(item) for item in node.attribute}
        given = [streams.get(name, ("outside", ())) for name in node.input]
        if node.op_type.startswith(ADAPTERS):
            is_deep = with_depths and values.get("depth", 0) > 2
            stream = given[0][0], given[0][1] + ((values["depth"],) if is_deep else ())
            streams[node.output[0]] = stream
            layers += [("output", *stream)] if node.output[0] not in read and stream[1] else []
            continue
        folding = tuple(values.get(name, default) for name, default in _FOLDING.items())
        origin = sha256(repr((node.op_type, [source for source, _ in given])).encode()).hexdigest()
        layers.append((node.op_type, origin[:8], folding, [depths for _, depths in given]))
        streams |= {name: (f"{origin[:8]}:{port}", ()) for port, name in enumerate(node.output)}
    return sorted(layers, key=repr)
