"""Jobs on models of one layer, which come as bytes."""

import numpy as np
from designs import figures_of, opened
from finn.transformation.fpgadataflow.specialize_layers import SpecializeLayers
from qonnx.custom_op.registry import getCustomOp


def figures(models, part):
    """Each layer's cycles and resources, and the widths of its first input and of its outputs."""
    found = []
    for node in (opened(data).graph.node[0] for data in models):
        layer = getCustomOp(node)
        widths = [layer.get_instream_width(0)]
        widths += [layer.get_outstream_width(port) for port in range(len(node.output))]
        datatype = layer.get_output_datatype().name
        found.append({**figures_of(node, part), "widths": [*map(int, widths)], "type": datatype})
    return found


def outputs(cases):
    """What each abstract layer's Python kernel gives. A case is a model, inputs and shapes."""
    found = []
    for data, inputs, shapes in cases:
        graph = opened(data).graph
        (node,) = graph.node
        context = dict(zip(node.input, inputs, strict=True))
        context.update(zip(node.output, (np.zeros(s, np.float32) for s in shapes), strict=True))
        getCustomOp(node).execute_node(context, graph)
        found.append([context[name] for name in node.output])
    return found


def specialised(models, part):
    return [opened(data).transform(SpecializeLayers(part)).graph.node[0].op_type for data in models]
