"""Networks of known architectures, without names unless they are asked for."""

import numpy as np

from support.builders import QONNX, ints, layer, model, node


class Net:
    def __init__(self):
        self.nodes, self.constants, self.scope = [], {}, ""

    def op(self, op_type, *inputs, **attributes):
        name = f"{self.scope}{op_type}{len(self.nodes)}"
        self.nodes.append(node(op_type, " ".join(inputs), f"{name}_out", name, **attributes))
        return f"{name}_out"

    def constant(self, value):
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def weights(self, *shape):
        return self.constant(np.ones(shape, np.float32))

    def conv(self, x, before, after, size, relu=True):
        weights = self.weights(after, before, size, size)
        y = self.op("Conv", x, weights, kernel_shape=[size] * 2, pads=[size // 2] * 4)
        return self.op("Relu", y) if relu else y

    def quant(self, x, bits):
        numbers = map(self.constant, (0.5, 0, bits))
        return self.op("Quant", x, *numbers, domain=QONNX, signed=1, narrow=0)

    def done(self, y, **inputs):
        return model(self.nodes, inputs or {"x": [1, 4, 8, 8]}, {y: None}, self.constants)


def resnet(stages=(6, 9)):
    """A stem of 144 weights, and stages of bottlenecks whose middles have 2, 3, … channels."""
    net = Net()
    x = net.conv("x", 4, 4, 3)
    for middle, count in enumerate(stages, start=2):
        for _ in range(count):
            y = net.conv(net.conv(x, 4, middle, 1), middle, middle, 3)
            x = net.op("Relu", net.op("Add", x, net.conv(y, middle, 4, 1, relu=False)))
        x = net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    return net.done(x)


def transformer(layers=12, scope=""):
    """Attention and a feed-forward part in each layer, and one mask for all of them."""
    net, x = Net(), "x"
    mask = net.op("Neg", "mask")
    for number in range(layers):
        net.scope = scope.format(number)
        q, k, v = (net.op("MatMul", x, net.weights(4, 4)) for _ in range(3))
        scores = net.op("Add", net.op("MatMul", q, net.op("Transpose", k)), mask)
        x = net.op("Add", x, net.op("MatMul", net.op("Softmax", scores), v))
        y = net.op("Relu", net.op("MatMul", x, net.weights(4, 8)))
        x = net.op("Add", x, net.op("MatMul", y, net.weights(8, 4)))
    return net.done(x, x=[4, 4], mask=[4, 4])


def densenet(layers=40):
    """Each layer reads a Concat of all the layers before it."""
    net, features = Net(), ["x"]
    for _ in range(layers):
        joined = net.op("Concat", *features, axis=1)
        features.append(net.conv(joined, 4 * len(features), 4, 3))
    return net.done(net.op("Concat", *features, axis=1))


def unet(depth=30):
    net, x, skips = Net(), "x", []
    for _ in range(depth):
        skips.append(x := net.conv(x, 4, 4, 3))
    for skip in reversed(skips):
        x = net.conv(net.op("Concat", net.conv(x, 4, 4, 1), skip, axis=1), 8, 4, 3)
    return net.done(x)


def wide(count=120):
    """Unlike branches, each with an input and an output of its own."""
    net, inputs = Net(), {f"in{n}": [1, 4, 8, 8] for n in range(count)}
    ends = [net.conv(name, 4, 1 + n, 1) for n, name in enumerate(inputs)]
    return model(net.nodes, inputs, dict.fromkeys(ends), net.constants)


def tangle(count=400):
    random = np.random.default_rng(1)
    reads = (f"t{n} t{random.integers(n + 1)} t{random.integers(n + 1)}" for n in range(count))
    nodes = [node("Sum", names, f"t{n + 1}") for n, names in enumerate(reads)]
    return model(nodes, {"t0": [1]}, {f"t{count}": [1]})


def quantised():
    """A tag of each kind, quantised weights, and a Reshape whose shape is computed."""
    net = Net()
    y = net.op("MatMul", net.quant("x", 4), net.quant(net.weights(3, 5), 2))
    scale, zero = net.constant(0.5), net.constant(np.int8([0]).reshape(()))
    y = net.op("DequantizeLinear", net.op("QuantizeLinear", y, scale, zero), scale, zero)
    shape = net.op("Concat", net.op("Shape", y), net.constant(ints(1)), axis=0)
    return net.done(net.op("Reshape", y, shape), x=[2, 3])


def buffered():
    """Two Relus with a FIFO and a converter between them."""
    stream = {"dataType": "UINT4"}
    nodes = [
        node("Relu", "x", "a", "before"),
        layer("StreamingFIFO_rtl", "a", "b", "fifo", depth=32, folded_shape=[1, 4, 2],
              normal_shape=[1, 8], **stream),
        layer("StreamingDataWidthConverter_rtl", "b", "c", "converter", inWidth=8, outWidth=32,
              shape=[1, 8], **stream),
        node("Relu", "c", "y", "after"),
    ]  # fmt: skip
    return model(nodes, {"x": [1, 8]}, {"y": None}, None, {"x": "UINT4"})
