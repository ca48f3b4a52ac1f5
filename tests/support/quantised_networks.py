"""Builds small quantised networks, by hand or at random, and runs them in qonnx."""

import numpy as np
import onnx
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx

import stitchboard
from stitchboard.model.ir.datatypes import parse_datatype
from support.builders import LAYERS, QONNX, attributes, model, node, tensors

ROUNDINGS = ("ROUND", "ROUND", "ROUND", "HALF_UP", "FLOOR", "CEIL")


class Net:
    """Each method appends nodes and gives the name of their output. Operands that are no names
    become constants; a pair is a constant and its datatype."""

    def __init__(self, seed=0, opset=13):
        self.random, self.opset = np.random.default_rng(seed), opset
        self.nodes, self.inputs, self.constants, self.datatypes = [], {}, {}, {}
        self.shapes = {}

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, share):
        return self.random.random() < share

    def input(self, *shape, datatype=None):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = list(shape)
        if datatype:
            self.datatypes[name] = datatype
        return name

    def constant(self, values, datatype=None):
        name = f"c{len(self.constants)}"
        is_index = isinstance(values, np.ndarray | np.integer) and values.dtype.kind in "iu"
        is_index = is_index and not datatype
        self.constants[name] = np.asarray(values) if is_index else np.asarray(values, np.float32)
        if datatype:
            self.datatypes[name] = datatype
        return name

    def op(self, op_type, *operands, outputs=1, **attributes):
        names = [
            item
            if isinstance(item, str)
            else self.constant(*(item if isinstance(item, tuple) else (item,)))
            for item in operands
        ]
        made = [f"t{len(self.nodes)}{'_' * port}" for port in range(outputs)]
        label = f"n{len(self.nodes)}"
        self.nodes.append(node(op_type, " ".join(names), " ".join(made), label, **attributes))
        return made[0] if outputs == 1 else made

    def custom(self, op_type, *operands, **attributes):
        return self.op(op_type, *operands, domain=QONNX, **attributes)

    def normal(self, *shape):
        return self.random.normal(size=shape)

    def positive(self, *shape):
        return self.random.uniform(0.3, 1.7, shape)

    def signed(self, *shape):
        """Scales of both signs, the first negative."""
        return self.positive(*shape) * np.resize([-1, 1], shape)

    def integers(self, *shape, datatype="INT4"):
        kind = parse_datatype(datatype)
        values = self.random.integers(kind.minimum, kind.maximum + 1, shape)
        return np.where(kind.holds(values), values, 1), datatype

    def quant(self, x, scale, bits=4, signed=1, narrow=0, zero=0, rounding="ROUND"):
        options = {"signed": int(signed), "narrow": int(narrow), "rounding_mode": rounding}
        return self.custom("Quant", x, scale, zero, bits, **options)

    def linear(self, x, scale, zero, limits=(), **axis):
        """QuantizeLinear, a Clip to any `limits`, and DequantizeLinear, of the type of `zero`."""
        levels = self.op("QuantizeLinear", x, scale, zero, **axis)
        if limits:
            levels = self.op("Clip", levels, *map(zero.dtype.type, limits))
        return self.op("DequantizeLinear", levels, scale, zero, **axis)

    def thresholds(self, x, rows=1, steps=3, spread=3, whole=False, **attributes):
        table = np.sort(self.normal(rows, steps) * spread)
        attributes.setdefault("out_dtype", f"UINT{steps.bit_length()}")
        table = (np.rint(table), "INT32") if whole else table
        return self.custom("MultiThreshold", x, table, **attributes)

    def batch_norm(self, x, channels, spread=1.0, negative=True):
        gain = self.signed(channels) if negative else self.positive(channels)
        mean, variance = self.normal(channels) * spread / 4, self.positive(channels) * spread**2
        return self.op("BatchNormalization", x, gain, self.normal(channels) / 2, mean, variance)

    def unfinished(self, *outputs):
        outputs = outputs or (self.nodes[-1].output[-1],)
        made = model(
            self.nodes, self.inputs, dict.fromkeys(outputs, (0, None)), self.constants,
            self.datatypes, opset=self.opset,
        )  # fmt: skip
        if any(item.op_type == "Trunc" and len(item.input) == 6 for item in self.nodes):
            next(item for item in made.opset_import if item.domain == QONNX).version = 2
        return made

    def finish(self, *outputs):
        document = stitchboard.open(self.unfinished(*outputs))
        document.apply("infer-shapes")
        return document.to_onnx()

    def shape(self, tensor):
        if tensor not in self.inputs and tensor not in self.shapes:
            known = tensors(self.unfinished(tensor))
            self.shapes = {name: facts.shape for name, facts in known.items()}
        return list(self.inputs.get(tensor) or self.shapes[tensor])


def feeds_for(proto, seed=0):
    random, wrapped, feeds = np.random.default_rng(seed), ModelWrapper(proto, True), {}
    for item in proto.graph.input:
        shape, kind = wrapped.get_tensor_shape(item.name), wrapped.get_tensor_datatype(item.name)
        values = random.normal(size=shape)
        if kind.is_integer():
            values = random.integers(kind.min(), kind.max() + 1, shape)
            values = values if kind.allowed(0) else np.where(values, values, 1)
        element = onnx.helper.tensor_dtype_to_np_dtype(item.type.tensor_type.elem_type)
        feeds[item.name] = values.astype(element)
    return feeds


def outputs_of(proto, feeds):
    """From qonnx, unless the model has hardware layers, which only we can run."""
    if any(item.domain.startswith(LAYERS) for item in proto.graph.node):
        return stitchboard.open(proto).run(feeds)
    return execute_onnx(ModelWrapper(proto, True), feeds)


def agree(ours, theirs):
    def alike(one, other):
        return one.shape == other.shape and np.allclose(
            one, other, 1e-5, 1e-5 * max(1, np.abs(other).max())
        )

    return ours.keys() == theirs.keys() and all(alike(ours[n], theirs[n]) for n in theirs)


def is_near_tie(proto, feeds):
    """Whether, in qonnx's run, float32's rounding may decide the level of some activation."""
    wrapped = ModelWrapper(proto, True)
    values = execute_onnx(wrapped, feeds, return_full_exec_context=True)
    for item in proto.graph.node:
        if item.op_type == "TopK":
            scores = np.sort(values[item.input[0]])
            if np.diff(scores).min() <= 1e-6 * np.abs(scores).max():
                return True
        if "Quant" in item.op_type and wrapped.get_initializer(item.input[0]) is None:
            steps = values[item.input[0]] / np.abs(values[item.input[1]])
            rounding = attributes(item).get("rounding_mode", b"ROUND" * ("Linear" in item.op_type))
            offset = 0.5 if rounding in (b"ROUND", b"HALF_UP") else 0
            gap = np.abs(steps + offset - np.rint(steps + offset) * bool(rounding))
            if gap[steps != 0].min(initial=1) < 1e-6 * np.abs(steps).max():
                return True
    return False


def software(proto):
    return [item.op_type for item in proto.graph.node if not item.domain.startswith(LAYERS)]


def with_final(proto, op_type):
    """The model with one more op on its output."""
    output = proto.graph.output[0].name
    proto.graph.node[-1].output[0] = "scores"
    proto.graph.node.append(node(op_type, "scores", output, op_type))
    return proto


def islands(proto):
    """The software nodes that lie between hardware layers."""
    after, found = {}, set()
    for item in proto.graph.node:
        passed = [after[name] for name in item.input if name in after]
        if item.domain.startswith(LAYERS):
            found.update(*passed)
            after.update(dict.fromkeys(item.output, frozenset()))
        elif passed:
            after.update(dict.fromkeys(item.output, frozenset([item.name]).union(*passed)))
    return found


def is_one_piece(proto):
    """Whether all products are in hardware, with no software between its layers."""
    return not islands(proto) and not {"Conv", "ConvTranspose", "MatMul"} & set(software(proto))


class RandomNet(Net):
    """A network that must lower completely, but for its ends. Every second one has scales that
    are powers of two, as from QKeras, so its sums are exact and often lie on ties."""

    def __init__(self, seed):
        super().__init__(seed)
        self.opset, self.is_exact = self.pick(11, 13, 13, 18), seed % 2 == 1
        self.rank = self.pick(0, 1, 2, 2, 2)
        self.is_channels_last = self.rank > 0 and self.chance(0.3)
        self.shared = {}

    def scale(self, around, *shape):
        if self.is_exact:
            return 2.0 ** (np.rint(np.log2(around)) + self.random.integers(-1, 1, shape))
        return around * self.positive(*shape)

    def per_channel(self, values):
        trailing = 0 if self.is_channels_last else self.rank
        return np.reshape(values, (-1, *[1] * trailing))

    def first(self, build, x):
        """Applies `build` with the channels first."""
        if not (self.is_channels_last and self.rank):
            return build(x)
        x = build(self.op("Transpose", x, perm=[0, self.rank + 1, *range(1, self.rank + 1)]))
        return self.op("Transpose", x, perm=[0, *range(2, self.rank + 2), 1])

    def sizes(self, x):
        shape = self.shape(x)
        return (shape[-1], shape[1:-1]) if self.is_channels_last else (shape[1], shape[2:])

    def weights(self, *shape, axis=0):
        if (shape, axis) in self.shared and self.chance(0.7):
            return self.shared[shape, axis]
        fan_in = np.prod(shape) / shape[axis]
        values, bits = self.normal(*shape) / np.sqrt(fan_in), self.pick(1, 2, 3, 4, 8)
        rows = [size if place == axis else 1 for place, size in enumerate(shape)]
        scale = self.scale(2 / np.sqrt(fan_in) / 2 ** (bits - 1), *self.pick((), rows))
        scale = scale * self.random.choice([1, 1, 1, -1], np.shape(scale))
        if bits == 1:
            made = self.custom("BipolarQuant", values, scale)
        else:
            made = self.quant(values, scale, bits, narrow=self.chance(0.5))
        return self.shared.setdefault((shape, axis), made) if self.chance(0.5) else made

    def bias(self, size):
        values = self.normal(size) / 4
        return self.quant(values, 2.0**-5, 8) if self.is_exact or self.chance(0.3) else values

    def activate(self, x, scale=None, is_signed=None):
        if scale is None and self.chance(0.15):
            return self.custom("BipolarQuant", x, self.scale(1))
        bits, is_signed = (
            self.pick(2, 3, 4, 4, 8),
            self.chance(0.4) if is_signed is None else is_signed,
        )
        if self.chance(0.15 if is_signed else 0.7):
            x = self.op("Relu", x) if self.chance(0.8) else self.op("Clip", x, 0, 1.5)
        if scale is None:
            scale = self.scale(3 / 2**bits) * self.pick(1, 1, 1, -1 if is_signed else 1)
        return self.quant(x, scale, bits, is_signed, self.chance(0.3), 0, self.pick(*ROUNDINGS))

    def normalise(self, x):
        channels = self.sizes(x)[0]
        if self.chance(0.3):
            return x
        if self.is_exact or self.chance(0.2):
            gain = self.scale(1.5, channels) * self.random.choice([1, 1, -1], channels)
            offset = np.rint(self.normal(channels) * 8) / 16
            x = self.op(self.pick("Mul", "Div"), x, self.per_channel(gain))
            return self.op(self.pick("Add", "Sub"), x, self.per_channel(offset))
        return self.first(lambda x: self.batch_norm(x, channels, 1, self.chance(0.5)), x)

    def dense(self, x, outputs):
        inputs = self.shape(x)[-1]
        if self.chance(0.5):
            bias = [self.bias(outputs)] * self.chance(0.6)
            return self.op("Gemm", x, self.weights(outputs, inputs), *bias, transB=1)
        if self.chance(0.5):
            return self.op("MatMul", x, self.op("Transpose", self.weights(outputs, inputs)))
        return self.op(
            "Add", self.op("MatMul", x, self.weights(inputs, outputs, axis=1)), self.bias(outputs)
        )

    def layer(self, x, keeps_shape=False):
        channels, sides = self.sizes(x)
        outputs = channels if keeps_shape else self.pick(2, 4, 6)
        if not self.rank:
            return self.dense(x, outputs)
        groups = self.pick(1, 1, 1, channels, 2 if channels % 2 == 0 else 1)
        outputs = channels if groups == channels and not keeps_shape else outputs
        kernel = [self.pick(1, 3) if keeps_shape else self.pick(1, 2, 3) for _ in sides]
        dilations = [self.pick(1, 1, 2) for _ in sides]
        reach = [d * (k - 1) for k, d in zip(kernel, dilations, strict=True)]
        options = {"kernel_shape": kernel, "group": groups, "dilations": dilations}
        if keeps_shape:
            options["pads"] = [n // 2 for n in reach] * 2
        else:
            options["strides"] = self.pick(
                [1] * self.rank, [2] * self.rank, [self.pick(1, 2, 3) for _ in sides]
            )
            ends = [
                max(self.pick(0, 1), n + 1 - side) for n, side in zip(reach, sides, strict=True)
            ]
            options["pads"] = [self.pick(0, 0, 1) for _ in sides] + ends
            if self.chance(0.2):
                del options["pads"], options["dilations"]
                options["auto_pad"] = self.pick("SAME_UPPER", "SAME_LOWER")
        operands = [self.weights(outputs, channels // groups, *kernel)]
        operands += [self.bias(outputs)] * self.chance(0.4)
        return self.first(lambda x: self.op("Conv", x, *operands, **options), x)

    def pool(self, x, op_type):
        sides = self.sizes(x)[1]
        if not sides or min(sides) < 2:
            return x
        size = self.pick(2, 2, min(3, *sides)) if op_type == "MaxPool" else 2
        options = {
            "kernel_shape": [size] * self.rank,
            "strides": [self.pick(size, 1, 2)] * self.rank,
        }
        if op_type == "MaxPool":
            options |= self.pick({}, {}, {"pads": [1] * 2 * self.rank}, {"ceil_mode": 1})
        return self.first(lambda x: self.op(op_type, x, **options), x)

    def block(self, x):
        kind = self.pick("plain", "plain", "pooled", "pool first", "average", "residual", "concat")
        if kind == "residual":
            scale = self.scale(0.3)
            x = self.activate(self.normalise(self.layer(x)), scale)
            main = self.activate(self.normalise(self.layer(x, True)), scale * self.pick(1, 1, 2))
            x = self.op(self.pick("Add", "Add", "Sub"), *self.pick((main, x), (x, main)))
            return self.activate(self.normalise(x))
        if kind == "concat":
            scale = self.scale(0.3)
            parts = [self.activate(self.layer(x, True), scale) for _ in range(2)]
            return self.op("Concat", *parts, axis=-1 if self.is_channels_last else 1)
        if kind == "average":
            return self.activate(self.normalise(self.pool(x, "AveragePool")))
        x = self.layer(x)
        if kind == "pool first":
            return self.activate(self.normalise(self.pool(x, "MaxPool")))
        x = self.activate(self.normalise(x))
        return self.pool(x, "MaxPool") if kind == "pooled" else x

    def build(self):
        channels, sides = self.pick(1, 2, 3, 4), [self.pick(4, 6, 7) for _ in range(self.rank)]
        shape = (
            [*sides, channels] if self.is_channels_last else [channels + 4 * (not sides), *sides]
        )
        datatype = self.pick(None, None, "UINT8", "INT4", "BIPOLAR")
        x = self.input(1, *shape, datatype=datatype)
        if datatype == "UINT8":
            x = self.op("Sub", self.op("Div", x, 128 if self.is_exact else 255), 0.5)
        if datatype in (None, "UINT8"):
            x = self.activate(x, is_signed=True)
        extra = []
        for _ in range(self.pick(1, 2, 3)):
            x = self.block(x)
            extra += [x] * self.chance(0.15)
        if self.rank and not self.is_exact and not self.is_channels_last and self.chance(0.3):
            x = self.activate(self.op("GlobalAveragePool", x))
        if self.rank:
            x = self.pick(
                lambda: self.op("Flatten", x), lambda: self.op("Reshape", x, np.array([1, -1]))
            )()
        self.rank = 0
        if self.chance(0.5):
            x = self.activate(self.normalise(self.dense(x, 6)))
        return self.finish_with(self.dense(x, 4), *dict.fromkeys(extra))

    def finish_with(self, scores, *others):
        return self.finish(scores, *others)


class Jumble(Net):
    """Ops in any order and with any operands, sensible or not. All values are multiples of small
    powers of two, so float32 computes them exactly and any difference is a fault."""

    def operand(self, shape, is_scale=False):
        sizes = [size if self.chance(0.3) else 1 for size in shape][
            self.pick(0, 0, 1, len(shape)) :
        ]
        if is_scale:
            return self.random.choice([-2, -1, -0.5, 0.25, 0.5, 0.5, 1, 1, 2], sizes)
        return self.random.integers(-6, 7, sizes) / self.pick(1, 1, 2)

    def weights(self, *shape):
        datatype = self.pick("INT2", "INT3", "UINT2", "BIPOLAR", "TERNARY")
        values = self.integers(*shape, datatype=datatype)
        if self.chance(0.25):
            return self.quant(values[0] * 0.6, 0.5, 3)
        return self.pick(values, values, values[0] / 2)

    def step(self, x, known):
        shape = known[x]
        rank, twins = len(shape), [name for name in known if known[name] == shape]
        ones, sides = [1] * (rank - 2), shape[2:]
        window = {
            "kernel_shape": [min(2, n) for n in sides],
            "strides": [self.pick(1, 2) for _ in sides],
        }
        window["pads"] = [self.pick(0, 0, k - 1) for k in window["kernel_shape"] * 2]
        groups = self.pick(1, shape[1])
        steps = [
            lambda: self.op("Mul", *(x, self.operand(shape, True))[:: self.pick(1, -1)]),
            lambda: self.op("Div", x, self.operand(shape, True)),
            lambda: self.op(
                self.pick("Add", "Sub"), *(x, self.operand(shape))[:: self.pick(1, -1)]
            ),
            lambda: self.op(self.pick("Relu", "Neg", "Identity", "Sign", "Abs"), x),
            lambda: self.op("Clip", x, self.pick(-1, 0, 1), 2),
            lambda: self.op(self.pick("Add", "Sub"), x, self.pick(*twins)),
            lambda: self.op("Concat", x, self.pick(*twins), axis=self.pick(1, -1)),
            lambda: self.op("Transpose", x, perm=[0, *self.random.permutation(range(1, rank))]),
            lambda: self.op("Flatten", x, axis=self.pick(1, 1, rank - 1)),
            lambda: self.op(
                "Reshape",
                x,
                np.array(self.pick([shape[0], -1, 1, shape[-1]], [shape[0], shape[1], -1])),
            ),
            lambda: self.op("Pad", x, np.array([0, 0, *ones, 0, self.pick(0, 0, 1), *ones])),
            lambda: self.op("MatMul", x, self.weights(shape[-1], self.pick(1, 2, 4))),
            lambda: self.custom("BipolarQuant", x, self.operand(shape, True)),
            *[
                lambda: self.quant(
                    x,
                    self.pick(self.operand(shape, True), 0.5, 2),
                    self.pick(1, 2, 3, 5),
                    self.chance(0.6),
                    self.chance(0.3),
                    self.pick(0, 0, 0, 0, 1),
                    self.pick(*ROUNDINGS),
                )
            ]
            * 4,
        ]
        images = [
            lambda: self.op("MaxPool", x, **window),
            lambda: self.op("AveragePool", x, count_include_pad=self.pick(0, 1), **window),
            lambda: self.op("GlobalMaxPool", x),
            *[
                lambda: self.op(
                    "Conv",
                    x,
                    self.weights(
                        groups * self.pick(1, 2), shape[1] // groups, *window["kernel_shape"]
                    ),
                    group=groups,
                    **window,
                )
            ]
            * 3,
        ]
        return self.pick(*steps, *images * (rank > 2))()

    def build(self):
        shape = self.pick([1, 4], [2, 4], [1, 2, 4], [1, 2, 4, 4], [1, 3, 3, 3], [1, 1, 4, 2])
        x = self.input(*shape, datatype=self.pick("INT3", "UINT2", "BIPOLAR", "BINARY", "TERNARY"))
        known = {x: shape}
        for _ in range(self.pick(4, 8, 12)):
            x = self.step(x if self.chance(0.85) else self.pick(*known), known)
            known[x] = self.shape(x)
        read = {name for item in self.nodes for name in item.input}
        return self.finish(
            *(name for name in list(known)[1:] if name not in read or self.chance(0.1))
        )
