"""Random networks in every form of export, with every kind of activation, join and shape."""

import numpy as np

from support.builders import ints
from support.quantised_networks import RandomNet
from support.shaped_networks import blocks_for

# By the first opset that has their ops.
FUNCTIONS = {
    13: {
        "relu": lambda n, x: n.op("Relu", x),
        "relu6": lambda n, x: n.op("Min", n.op("Max", x, 0), 1.5),
        "squared relu": lambda n, x: n.op("Pow", n.op("Relu", x), 2),
        "leaky relu": lambda n, x: n.op("LeakyRelu", x, alpha=n.pick(0.1, -0.3)),
        "prelu": lambda n, x: n.op("PRelu", x, n.per_channel(n.normal(n.sizes(x)[0]) / 4 + 0.2)),
        "elu": lambda n, x: n.op(n.pick("Elu", "Selu", "Celu"), x),
        "saturating": lambda n, x: n.op(n.pick("Tanh", "Sigmoid", "Softsign", "HardSigmoid"), x),
        "softplus": lambda n, x: n.op("Softplus", x),
        "abs": lambda n, x: n.op("Abs", x),
        "silu": lambda n, x: n.op("Mul", x, n.inner(n.op("Sigmoid", x), 1 / 255)),
        "spelled hardswish": lambda n, x: n.op(
            "Div", n.op("Mul", x, n.op("Clip", n.op("Add", x, 3), 0, 6)), 6
        ),
        "spelled gelu": lambda n, x: n.op(
            "Mul", n.op("Mul", x, n.op("Add", n.op("Erf", n.op("Div", x, 2**0.5)), 1)), 0.5
        ),
        "spelled mish": lambda n, x: n.op("Mul", x, n.op("Tanh", n.op("Softplus", x))),
        "where": lambda n, x: n.op("Where", n.op("Greater", x, 0), x, n.op("Mul", x, 0.2)),
        "bump": lambda n, x: n.op("Exp", n.op("Neg", n.op("Mul", x, x))),
    },
    14: {"hardswish": lambda n, x: n.op("HardSwish", x)},
    18: {"mish": lambda n, x: n.op("Mish", x)},
    20: {"gelu": lambda n, x: n.op("Gelu", x, approximate=n.pick("none", "tanh"))},
}


class VariedNet(RandomNet):
    """A network as Brevitas (QONNX or QCDQ) or onnxruntime (QDQ) would write it."""

    def __init__(self, seed):
        super().__init__(seed)
        self.opset, self.is_exact = self.pick(13, 14, 18, 20), self.chance(0.2)
        self.form = self.pick("qonnx", "qonnx", "qcdq", "qdq")
        self.is_channels_last = self.is_channels_last and self.chance(0.5)
        self.kinds = {self.form}

    def drawn(self, table):
        name = self.pick(*table)
        self.kinds.add(name)
        return table[name]

    def weights(self, *shape, axis=0):
        fan_in, bits = np.prod(shape) / shape[axis], 8 if self.form == "qdq" else self.pick(3, 4, 8)
        values, step = self.normal(*shape) / np.sqrt(fan_in), 2 / np.sqrt(fan_in) / 2 ** (bits - 1)
        if self.form == "qonnx":
            if self.chance(0.7):
                return super().weights(*shape, axis=axis)
            if self.chance(0.5):
                return self.quant(values, self.scale(step), bits, 0, zero=2 ** (bits - 1) - 1)
            self.kinds.add("scales by element")
            powers = 2.0 ** self.random.integers(0, 3, shape)
            return self.quant(values, self.scale(step) * powers, bits)
        scale, top = self.scale(step, *self.pick((), [shape[axis]])), 2 ** (bits - 1) - 1
        levels = np.rint(values / step).clip(-127, 127).astype(np.int8)
        zero = np.zeros(np.shape(scale), np.int8)
        if self.form == "qcdq" and self.chance(0.5):
            return self.linear(values, scale, zero, (-top, top), axis=axis)
        if self.form == "qcdq":
            levels = self.op("Clip", levels, np.int8(-top), np.int8(top))
        elif self.chance(0.3):
            levels, zero = (np.uint8(item.astype(int) + 128) for item in (levels, zero - 3))
        return self.op("DequantizeLinear", levels, scale, zero, axis=axis)

    def bias(self, size):
        if self.form == "qonnx":
            return super().bias(size)
        return self.op("DequantizeLinear", np.int32(self.normal(size) * 60), self.scale(2.0**-8))

    def quantised(self, x, scale=None, is_signed=None):
        bits = 8 if self.form == "qdq" else self.pick(2, 3, 4, 4, 8)
        is_signed = self.chance(0.5) if is_signed is None else is_signed
        scale = self.scale(4 / 2**bits) if scale is None else scale
        low = -(2 ** (bits - 1)) * is_signed
        zero = low + self.random.integers(2**bits * 3 // 4) if self.chance(0.3) else 0
        self.kinds.update(["zero point"] * bool(zero))
        if self.form == "qonnx":
            return self.quant(x, scale, bits, is_signed, zero=zero)
        limits = (low, low + 2**bits - 1) if bits < 8 else ()
        return self.linear(x, scale, (np.int8 if is_signed else np.uint8)(zero), limits)

    def inner(self, x, scale=None):
        """onnxruntime quantises the result of every op."""
        return self.quantised(x, scale, is_signed=scale is None) if self.form == "qdq" else x

    def activate(self, x, scale=None, is_signed=None):
        if x not in self.inputs and self.chance(0.8):
            known = [table for first, table in FUNCTIONS.items() if first <= self.opset]
            x = self.drawn({k: v for table in known for k, v in table.items()})(self, self.inner(x))
        return self.quantised(x, scale, is_signed)

    def residual(self, x):
        """Branches with unrelated scales. One may be the sums of a layer."""
        x = self.activate(self.normalise(self.layer(x)))
        main = self.normalise(self.layer(x, True))
        main = self.activate(main) if self.form == "qdq" or self.chance(0.6) else main
        return self.activate(self.op(self.pick("Add", "Add", "Sub"), x, main))

    def channel_scales(self, x):
        x = self.layer(x)
        powers = self.per_channel(2.0 ** self.random.integers(0, 3, self.sizes(x)[0]))
        x = self.quant(x, self.scale(0.2) * powers, self.pick(3, 4))
        return self.activate(self.layer(x))

    def block(self, x):
        blocks = {"usual": RandomNet.block, "residual": VariedNet.residual}
        if self.form == "qonnx":
            blocks["scales by channel"] = VariedNet.channel_scales
        return self.drawn(blocks if self.chance(0.5) else blocks_for(self, x))(self, x)

    def finish_with(self, scores, *others):
        if self.chance(0.3):
            self.kinds.add("labels")
            scores = self.op("TopK", scores, ints(self.pick(1, 2)), outputs=2)[1]
        return self.finish(scores, *others)
