"""Proves, by op and axis, that a model computes each row of its open batch axis alone."""

from stitchboard.model.ir.facts import TensorFacts
from stitchboard.model.ir.value_types import Dim
from stitchboard.model.ops.qonnx.quantisers import Quantiser
from stitchboard.passes.analysis.results import Analysis, NodeAnalysis

_ELEMENTWISE = {
    "Abs", "Add", "And", "Cast", "Ceil", "Clip", "Cos", "Div", "Elu", "Equal", "Erf", "Exp",
    "Floor", "Gelu", "Greater", "GreaterOrEqual", "HardSigmoid", "HardSwish", "Identity",
    "LeakyRelu", "Less", "LessOrEqual", "Log", "Max", "Mean", "Min", "Mish", "Mul", "Neg", "Not",
    "Or", "PRelu", "Pow", "Reciprocal", "Relu", "Round", "Selu", "Sigmoid", "Sign", "Sin",
    "Softplus", "Softsign", "Sqrt", "Sub", "Sum", "Tanh", "Where", "Xor",
}  # fmt: skip
# If one of these has the batch on its result's first axis, it left that axis alone.
_FIRST_AXIS_OR_NONE = {
    "ArgMax", "ArgMin", "AveragePool", "BatchNormalization", "Conv", "ConvInteger", "ConvTranspose",
    "DepthToSpace", "DequantizeLinear", "Flatten", "GlobalAveragePool", "GlobalMaxPool",
    "InstanceNormalization", "LRN", "LpPool", "MaxPool", "QLinearConv", "QuantizeLinear",
    "ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum",
    "Reshape", "Resize", "SpaceToDepth", "Squeeze", "Transpose", "Unsqueeze",
}  # fmt: skip
_DEFAULT_AXES = {
    "Concat": 0, "Hardmax": -1, "LayerNormalization": -1, "LogSoftmax": -1, "LpNormalization": -1,
    "Softmax": -1, "Split": 0, "TopK": -1,
}  # fmt: skip
_PRODUCTS = ("MatMul", "MatMulInteger")


def rows_stay_apart(analysis: Analysis) -> bool:
    """False if that cannot be proven, as for an op that is not known here."""
    main, index = analysis.main, analysis.model.graph.index
    shapes = [main.tensor(name).shape or (None,) for name in index.fed_inputs]
    batch = shapes[0][0] if shapes else None
    others = {dim for shape in shapes for dim in shape[1:] if isinstance(dim, str)} - {batch}

    def is_fixed(dim: Dim | float) -> bool:
        return isinstance(dim, int | float) or dim in others

    def has_rows(facts: TensorFacts) -> bool:
        shape = facts.shape or (None,)
        return shape[0] == batch and all(map(is_fixed, shape[1:]))

    rows, sizes = set(index.fed_inputs), set[str]()  # from the samples; from their number
    if not isinstance(batch, str) or not all(has_rows(main.tensor(name)) for name in rows):
        return False
    for result in main.nodes.values():
        node, reads = result.node, set(index.reads(result.node))
        op_type = node.standard_type
        made = {
            name: facts for name, facts in zip(node.outputs, result.outputs, strict=True) if name
        }
        if reads & rows and op_type != "Shape":
            sized = sizes.intersection(node.inputs[:1] if op_type == "Reshape" else reads)
            ports = [port for port, name in enumerate(node.inputs) if name in rows]
            if sized or not all(map(has_rows, made.values())) or not ports:
                return False
            if not _keeps_apart(result, op_type, ports):
                return False
            rows.update(made)
        elif reads & (rows | sizes):
            sizes.update(n for n, f in made.items() if not all(map(is_fixed, f.values or [None])))
    return rows.issuperset(index.output_names)


def _keeps_apart(result: NodeAnalysis, op_type: str, ports: list[int]) -> bool:
    """Whether a node does, if its results and its inputs at `ports` begin with the batch."""
    node, op, rank = result.node, result.evaluation.op, len(result.outputs[0].shape or ())
    shapes = [facts.shape for facts in result.inputs]
    ranks = {len(shapes[port] or ()) for port in ports}
    fixed = [shapes[port] for port, name in enumerate(node.inputs) if name and port not in ports]
    broadcasts = all(s is not None and (len(s) < rank or s[0] == 1) for s in fixed)
    if op_type in _ELEMENTWISE or isinstance(op, Quantiser):
        return ranks == {rank} and broadcasts
    if op is not None:
        return op.KEEPS_ROWS_APART and ports == [0] and min(ranks) > 1
    if op_type in _FIRST_AXIS_OR_NONE:
        is_linear = op_type.endswith("izeLinear") and any(fixed)  # a scale for each index
        is_by_row = is_linear and node.get("axis", 1) % rank == 0
        return ports == [0] and len(node.outputs) == 1 and not is_by_row
    if op_type in _DEFAULT_AXES:
        is_whole = len(ports) == len(node.inputs) if op_type == "Concat" else ports == [0]
        return is_whole and bool(node.get("axis", _DEFAULT_AXES[op_type]) % rank)
    if op_type in _PRODUCTS:
        by_weights = ports == [0] and rank > 1 and shapes[1] is not None and len(shapes[1]) == 2
        return by_weights or (ports == [0, 1] and ranks == {rank} and rank > 2)
    if op_type == "Gemm":
        return ports == [0] and not node.get("transA") and all(len(s or ()) < 2 for s in fixed[1:])
    if op_type == "Gather":  # rows of a table, or the same places in each row
        along_first = node.get("axis", 0) % len(shapes[0] or (0,)) == 0
        return shapes[0] is not None and ports == [int(along_first)]
    return False
