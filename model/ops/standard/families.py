"""Which family each standard op belongs to."""

from stitchboard.model.ops.definition import Family

_MEMBERS = {
    Family.COMPUTE: "Attention Conv ConvInteger ConvTranspose DeformConv Einsum GRU Gemm LSTM "
    "MatMul MatMulInteger QLinearConv QLinearMatMul RNN",
    Family.ACTIVATION: "Celu Clip Elu Erf Gelu HardSigmoid HardSwish Hardmax LeakyRelu LogSoftmax "
    "Mish PRelu Relu Selu Sigmoid Sign Softmax Softplus Softsign Swish Tanh ThresholdedRelu",
    Family.QUANTISE: "Cast CastLike DequantizeLinear DynamicQuantizeLinear QuantizeLinear",
    Family.POOL: "ArgMax ArgMin TopK",
    Family.NORMALISE: "Dropout LRN",
    Family.ARITHMETIC: "Abs Add And BitShift Ceil Cos CumSum Div Equal Exp Floor Greater "
    "GreaterOrEqual Less LessOrEqual Log Max Mean Min Mod Mul Neg Not Or Pow Reciprocal Round "
    "Sin Sqrt Sub Sum Where Xor",
    Family.SHAPE: "Concat ConstantOfShape DepthToSpace Expand Flatten Gather GatherElements "
    "GatherND Identity Pad Range Reshape Resize Scatter ScatterElements ScatterND Shape Size "
    "Slice SpaceToDepth Split Squeeze Tile Transpose Trilu Unsqueeze Upsample",
    Family.CONTROL: "If Loop Scan SequenceMap",
}
_FAMILIES = {name: family for family, names in _MEMBERS.items() for name in names.split()}


def family_of(op_type: str) -> Family:
    if op_type in _FAMILIES:
        return _FAMILIES[op_type]
    if op_type.endswith("Pool") or op_type.startswith("Reduce"):
        return Family.POOL
    return Family.NORMALISE if op_type.endswith("Normalization") else Family.OTHER
