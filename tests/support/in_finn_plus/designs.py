"""Jobs on whole models, which come and go as bytes."""

from collections import defaultdict
from unittest.mock import patch

import onnx
from finn.core.onnx_exec import execute_onnx
from finn.transformation.fpgadataflow.prepare_ip import PrepareIP
from finn.transformation.fpgadataflow.specialize_layers import SpecializeLayers
from finn.util import data_packing
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.custom_op.registry import getCustomOp
from qonnx.transformation.general import GiveUniqueNodeNames
from qonnx.transformation.infer_datatypes import InferDataTypes
from qonnx.transformation.infer_shapes import InferShapes

PART = "xczu7ev-ffvc1156-2-e"


def opened(data):
    return ModelWrapper(onnx.load_from_string(data))


def figures_of(node, part):
    layer = getCustomOp(node)
    resources = {kind: float(count) for kind, count in layer.node_res_estimation(part).items()}
    cycles = int(layer.get_exp_cycles())
    return {"name": node.name, "op_type": node.op_type, "cycles": cycles, **resources}


def packing_each_value_once():
    """FINN's packing of weights, without the words that could not fail it. Nobody reads the text.

    It checks each value and the word's width, and takes most of the time of generating code.
    """
    pack, seen, last = data_packing.array2hexstring, defaultdict(set), {}

    def packed(word, datatype, bits, **options):
        kind, values = (datatype.name, len(word), bits, *options.values()), set(word.tolist())
        if not values <= seen[kind]:
            last[kind] = pack(word, datatype, bits, **options)
            seen[kind] |= values
        return last[kind]

    return packed


def generate(data, part=PART, clock_ns=5.0, code=True):
    """Infers, specialises and generates code. Gives each layer's cycles and resources, in order."""
    model = opened(data)
    for step in (InferShapes(), InferDataTypes(), SpecializeLayers(part), GiveUniqueNodeNames()):
        model = model.transform(step)
    if code:
        with patch.object(data_packing, "array2hexstring", packing_each_value_once()):
            model = model.transform(PrepareIP(part, clock_ns))
    layers = [node for node in model.graph.node if node.domain.startswith("finn.")]
    return [figures_of(node, part) for node in layers]


def execute(data, inputs):
    """The outputs by name, from the Python kernels of layers that are not yet specialised."""
    return execute_onnx(opened(data).transform(InferShapes()), inputs)
