"""Hardware layers with seeded random parameters, side by side in one model."""

from math import prod

import numpy as np

from stitchboard.model.ir.datatypes import parse_datatype
from support.builders import layer, model

TYPES = ("BINARY", "BIPOLAR", "TERNARY", "INT2", "UINT2", "INT3", "UINT4", "INT8", "UINT8", "INT11")
WITH_ZERO = tuple(name for name in TYPES if name != "BIPOLAR")


class Zoo:
    """Each method adds a layer with inputs and outputs of its own. `turn` cycles its modes."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.inputs, self.outputs = [], {}, {}
        self.constants, self.datatypes = {}, {}

    def model(self):
        return model(self.nodes, self.inputs, self.outputs, self.constants, self.datatypes)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def divisor(self, size):
        return self.pick(*(n for n in range(1, size + 1) if size % n == 0))

    def values(self, name, shape):
        if name == "BIPOLAR":
            return self.random.choice(np.float32([-1, 1]), shape)
        datatype = parse_datatype(name)
        return np.float32(self.random.integers(datatype.minimum, datatype.maximum + 1, shape))

    def add(self, op_type, streams, constants=(), outputs=1, **attributes):
        """A stream is a shape and a datatype, or the name of another layer's output."""
        name, inputs = f"{op_type}_{len(self.nodes)}", []
        for port, stream in enumerate(streams):
            inputs.append(stream if isinstance(stream, str) else f"{name}_in{port}")
            if isinstance(stream, str):
                del self.outputs[stream]
            else:
                self.inputs[inputs[-1]], self.datatypes[inputs[-1]] = list(stream[0]), stream[1]
        for values in constants:
            inputs.append(f"{name}_in{len(inputs)}")
            self.constants[inputs[-1]] = np.float32(values)
        made = [f"{name}_out{port}" for port in range(outputs)]
        self.outputs.update(dict.fromkeys(made))
        self.nodes.append(layer(op_type, " ".join(inputs), " ".join(made), name, **attributes))
        return made[0]

    def staircase(self, turn, channels, low, high):
        """Thresholds from `low` to `high`, and the attributes that go with them."""
        modes = [("UINT2", 3, 0), ("BIPOLAR", 1, 0), ("INT5", 30, -15), ("INT4", 15, -8)]
        modes += [("TERNARY", 2, -1), ("UINT8", 255, 0), ("BINARY", 1, 0), ("UINT5", 16, 3)]
        output, steps, bias = modes[turn % len(modes)]
        shape = (self.pick(channels, channels, 1), steps)
        levels = np.sort(self.random.integers(low, high + 1, shape))
        return levels, {"outputDataType": output, "ActVal": bias}

    def _accumulating(self, turn, depth, channels, weight_shape):
        pairs = [("BINARY", "BINARY"), ("BIPOLAR", "BIPOLAR"), ("BIPOLAR", "INT2")]
        pairs += [("UINT4", "BIPOLAR"), ("INT8", "INT8"), ("UINT8", "UINT4")]
        taken, weight = [*pairs, (self.pick(*TYPES), self.pick(*TYPES[:8]))][turn % 7]
        attributes = {"inputDataType": taken, "weightDataType": weight}
        attributes["resType"] = self.pick("lut", "dsp")
        attributes["ram_style"] = self.pick("auto", "block", "distributed")
        attributes["binaryXnorMode"] = int(turn % 7 == 0)
        constants = [self.values(weight, weight_shape)]
        if turn % 3 == 2:
            output = self.pick("INT32", "INT25", "INT64")
            return constants, {**attributes, "noActivation": 1, "outputDataType": output}
        spread = parse_datatype(taken).maximum * parse_datatype(weight).maximum * depth**0.5
        low, high = (0, depth + 1) if turn % 7 < 2 else (-int(spread) - 1, int(spread) + 1)
        levels, more = self.staircase(turn, channels, low, high)
        return [*constants, levels], {**attributes, **more}

    def mvau(self, turn):
        simd, pe = self.pick(1, 2, 3, 4, 5, 9, 17, 70), self.between(1, 4)
        depth, channels = simd * self.between(1, 6), pe * self.between(1, 3)
        vectors = self.pick([1], [1, 2, 3])
        constants, attributes = self._accumulating(turn, depth, channels, (depth, channels))
        stream = ([*vectors, depth], attributes["inputDataType"])
        sizes = {"MW": depth, "MH": channels, "PE": pe, "SIMD": simd, "numInputVectors": vectors}
        self.add("MVAU", [stream], constants, **sizes, **attributes)

    def vvau(self, turn):
        kernel, channels = self.pick([3, 3], [2, 3], [1, 5]), self.pick(2, 4, 6)
        taps = prod(kernel)
        constants, attributes = self._accumulating(turn + 3, taps, channels, (channels, 1, *kernel))
        stream = ([1, 2, 2, taps * channels], attributes["inputDataType"])
        folding = {"PE": self.divisor(channels), "SIMD": self.divisor(taps)}
        sizes = {"Channels": channels, "Kernel": kernel, "Dim": [2, 2]}
        self.add("VVAU", [stream], constants, **sizes, **folding, **attributes)

    def _channels(self, datatype, vectors=(1, 2, 3)):
        channels = self.pick(1, 3, 4, 6)
        sizes = {"NumChannels": channels, "PE": self.divisor(channels), "numInputVectors": vectors}
        return ([*vectors, channels], datatype), sizes

    def thresholding(self, turn):
        name = TYPES[(3 * turn + 1) % len(TYPES)]
        stream, sizes = self._channels(name)
        low, high = parse_datatype(name).minimum - 2, parse_datatype(name).maximum + 2
        levels, more = self.staircase(turn, sizes["NumChannels"], low, high)
        more["ram_style"] = self.pick("block", "distributed")
        more |= {"inputDataType": name, "weightDataType": "INT16", "numSteps": levels.shape[1]}
        self.add("Thresholding", [stream], [levels], **sizes, **more)

    def window(self, turn):
        kernel, stride, dilation = ([self.between(1, 3) for _ in "yx"] for _ in range(3))
        spans = [d * (k - 1) + 1 for k, d in zip(kernel, dilation, strict=True)]
        image = [span + self.between(0, 6) for span in spans]
        out = [(n - span) // s + 1 for n, span, s in zip(image, spans, stride, strict=True)]
        channels, name = self.pick(1, 2, 6), self.pick(*TYPES)
        self.add(
            "ConvolutionInputGenerator", [([1, *image, channels], name)],
            IFMChannels=channels, SIMD=self.divisor(channels), IFMDim=image, OFMDim=out,
            ConvKernelDim=kernel, Stride=stride, Dilation=dilation, depthwise=turn % 2,
            ram_style=self.pick("block", "distributed"),
            parallel_window=int(turn % 5 > 2), inputDataType=name, outputDataType=name,
        )  # fmt: skip

    def _image(self, name, image):
        channels = self.pick(1, 2, 6)
        sizes = {"NumChannels": channels, "SIMD": self.divisor(channels), "inputDataType": name}
        return ([1, *image, channels], name), sizes

    def padding(self, turn):
        image, pads = [self.between(1, 5) for _ in "yx"], [self.between(0, 3) for _ in "tlbr"]
        stream, sizes = self._image(self.pick(*WITH_ZERO), image)
        self.add("FMPadding", [stream], ImgDim=image, Padding=pads, **sizes)

    def downsampler(self, turn):
        side, is_1d = self.between(1, 8), turn % 3 == 2
        stream, sizes = self._image(self.pick(*TYPES), [side, 1 if is_1d else side])
        line = {"is1D": int(is_1d), "is1D_unitx": 1}
        self.add("DownSampler", [stream], ImgDim=side, Stride=self.between(1, 4), **line, **sizes)

    def pool(self, turn):
        kernel, channels = [self.between(1, 3), self.between(1, 3)], self.pick(1, 4, 6)
        function = ("QuantAvgPool", "MaxPool")[turn % 2]
        name = self.pick(*TYPES) if turn % 2 else ("INT4", "UINT4", "UINT8")[turn // 2 % 3]
        self.add(
            "Pool", [([1, 2, 2, prod(kernel) * channels], name)], Function=function,
            Channels=channels, PE=self.divisor(channels), KernelSize=kernel, OutImgDims=[2, 2],
            InputDataType=name, OutputDataType=name,
        )  # fmt: skip

    def max_pool(self, turn):
        kernel = [self.between(2, 3), self.between(1, 3)]
        image = [side * self.between(1, 3) for side in kernel]
        if turn % 3:
            kernel, image = [kernel[0], 1], [kernel[0] * self.between(1, 3) + 1, 1]
            kernel, image = self.pick((kernel, image), (kernel[::-1], image[::-1]))
        channels, name = self.pick(1, 4, 6), self.pick(*TYPES)
        self.add(
            "StreamingMaxPool", [([1, *image, channels], name)], ImgDim=image, PoolDim=kernel,
            NumChannels=channels, PE=self.divisor(channels), CeilMode=int(turn % 3 == 2),
            dataType=name,
        )  # fmt: skip

    def global_pool(self, turn):
        name = self.pick("BIPOLAR", *TYPES[3:])
        stream, sizes = self._channels(name, (1, self.pick(1, 3, 5), self.pick(3, 5)))
        self.add("GlobalAccPool", [stream], inputDataType=name, **sizes)

    def label_select(self, turn):
        labels, name = self.pick(2, 7, 10, 12, 16), self.pick(*TYPES)
        count = (1, self.between(1, labels), labels)[turn % 3]
        folding = {"Labels": labels, "PE": self.divisor(labels), "K": count}
        self.add("LabelSelect", [([1, labels], name)], inputDataType=name, **folding)

    def combine(self, turn):
        names = self.pick(("INT2", "INT8"), ("UINT8", "UINT4"), ("INT3", "INT3"))
        stream, sizes = self._channels(names[0])
        if turn % 3 == 0:
            self.add("AddStreams", [stream, stream], inputDataType=names[0], **sizes)
        else:
            sizes |= {"inputDataType0": names[0], "inputDataType1": names[1]}
            operation = ("Sub", "AbsDiff")[turn % 3 - 1]
            self.add(
                "StreamingEltwise", [stream, (stream[0], names[1])], eltwiseOp=operation, **sizes
            )

    def duplicate(self, turn):
        stream, sizes = self._channels(self.pick(*TYPES))
        sizes |= {"NumOutputStreams": 2 + turn % 2, "inputDataType": stream[1]}
        self.add("DuplicateStreams", [stream], outputs=2 + turn % 2, **sizes)

    def concat(self, turn):
        name, parts = self.pick(*TYPES), [self.between(1, 5) for _ in range(2 + turn % 2)]
        sizes = {"ElemsPerStream": parts, "numInputVectors": [1, 2, 3], "inputDataType": name}
        self.add("StreamingConcat", [([1, 2, 3, part], name) for part in parts], **sizes)

    def folded_concat(self, turn):
        simd = self.between(1, 3)
        parts = [simd * self.between(1, 3) for _ in range(2 + turn % 2)]
        names = [self.pick(*TYPES) for _ in parts]
        streams = [([1, 2, 3, part], name) for part, name in zip(parts, names, strict=True)]
        sizes = {"ChannelsPerStream": parts, "numInputVectors": [1, 2, 3], "SIMD": simd}
        self.add("StreamingConcat", streams, inputDataTypes=names, **sizes)

    def split(self, turn):
        simd, name = self.between(1, 3), self.pick(*TYPES)
        parts = [simd * self.between(1, 3) for _ in range(2 + turn % 2)]
        sizes = {"ChannelsPerStream": parts, "numInputVectors": [1, 2, 3], "SIMD": simd}
        stream = ([1, 2, 3, sum(parts)], name)
        self.add("StreamingSplit", [stream], outputs=len(parts), inputDataType=name, **sizes)

    def upsample(self, turn):
        height, width = image = [self.between(1, 4) for _ in "yx"]
        down, across = ((2, 3), (1, 2), (3, 1))[turn % 3]
        stream, sizes = self._image(self.pick(*TYPES), image)
        sizes |= {"HI": height, "WI": width, "HO": height * down, "WO": width * across}
        self.add("UpsampleNearestNeighbour", [stream], **sizes)

    def pixel_padding(self, turn):
        image, strides = [self.between(1, 4) for _ in "yx"], [self.between(1, 3) for _ in "yx"]
        stream, sizes = self._image(self.pick(*WITH_ZERO), image)
        self.add("FMPadding_Pixel", [stream], ImgDim=image, Stride=strides, **sizes)

    def crop(self, turn):
        margins = {f"Crop{side}": self.between(0, 2) for side in ("North", "South", "West", "East")}
        top, bottom, left, right = margins.values()
        image = [top + bottom + self.between(1, 3), left + right + self.between(1, 3)]
        stream, sizes = self._image(self.pick(*TYPES), image)
        sizes |= {"DataType": sizes.pop("inputDataType"), "numInputVectors": [1], "ImgDim": image}
        self.add("Crop", [stream], **sizes, **margins)

    def lookup(self, turn):
        index, name = ("UINT2", "UINT4", "BINARY")[turn % 3], self.pick(*TYPES)
        rows = int(parse_datatype(index).maximum) + self.pick(1, 3)
        table = self.values(name, (rows, self.between(1, 5)))
        self.add(
            "Lookup", [([1, 7], index)], [table], NumEmbeddings=rows, EmbeddingDim=table.shape[1],
            InputShape=[1, 7], InputType=index, EmbeddingType=name,
        )  # fmt: skip

    def reshape(self, turn):
        name, shapes = self.pick(*TYPES), {"inp_shape": [1, 2, 12], "out_shape": [1, 3, 2, 4]}
        self.add("Reshape", [([1, 2, 12], name)], dtype=name, PE=self.divisor(4), **shapes)

    def broadcast(self, turn):
        shape, names = [1, 2, 3, 4], (self.pick(*TYPES), self.pick(*TYPES))
        pairs = [(shape, [1, 1, 1, 4]), ([1, 2, 3, 1], shape), ([1, 2, 1, 4], [1, 1, 3, 1])]
        left, right = pairs[turn % 3]
        self.add(
            f"Elementwise{self.pick('Mul', 'Sub')}", [(left, names[0]), (right, names[1])],
            lhs_dtype=names[0], rhs_dtype=names[1], out_dtype="INT23", lhs_shape=left,
            rhs_shape=right, out_shape=shape, PE=self.divisor(4),
        )  # fmt: skip

    def channelwise(self, turn):
        function = ("add", "mul", "cmp_le", "cmp_ge")[turn % 4]
        name, constant = self.pick(*TYPES), self.pick(*TYPES[:6])
        stream, sizes = self._channels(name)
        values = self.values(constant, self.pick(1, sizes["NumChannels"]))
        sizes |= {"inputDataType": name, "paramDataType": constant}
        output = "BINARY" if turn % 4 > 1 else "INT17"
        self.add("ChannelwiseOp", [stream], [values], Func=function, outputDataType=output, **sizes)

    def elementwise(self, turn):
        shape, name, other = [1, 2, 3, 4], self.pick(*TYPES), self.pick(*TYPES)
        second = (shape, [1, 2, 1, 1], [4], [1])[turn % 4]
        operands = ([(shape, name)], [self.values(other, second)])
        self.add(
            f"Elementwise{('Max', 'Sub', 'Mul', 'Add', 'GreaterOrEqual')[turn % 5]}",
            *(operands if turn % 4 else [[(shape, name), (shape, other)]]),
            lhs_dtype=name, rhs_dtype=other, out_dtype="INT23", lhs_shape=shape, rhs_shape=second,
            out_shape=shape, rhs_style="const" if turn % 4 else "input", PE=self.divisor(4),
        )  # fmt: skip

    def converter(self, turn):
        name = self.pick(*TYPES)
        ratios = [(1, 4), (6, 2), (4, 6), (15, 4), (3, 3), (self.divisor(60), self.divisor(60))]
        taken, given = (n * parse_datatype(name).bits for n in ratios[turn % 6])
        widths = {"inWidth": taken, "outWidth": given, "dataType": name, "shape": [1, 60]}
        self.add("StreamingDataWidthConverter", [([1, 60], name)], **widths)

    def fifo(self, turn):
        name, depth = self.pick(*TYPES), (70, 3, 1, 128, self.between(2, 99))[turn % 5]
        shapes = {"folded_shape": [1, 10, 9], "normal_shape": [1, 90]}
        self.add("StreamingFIFO", [([1, 90], name)], depth=depth, dataType=name, **shapes)


# How many of each reach all its modes.
KINDS = {
    Zoo.mvau: 9, Zoo.vvau: 4, Zoo.thresholding: 6, Zoo.window: 10, Zoo.padding: 3,
    Zoo.downsampler: 3, Zoo.pool: 4, Zoo.max_pool: 4, Zoo.global_pool: 2, Zoo.label_select: 3,
    Zoo.combine: 3, Zoo.duplicate: 2, Zoo.channelwise: 4, Zoo.elementwise: 4, Zoo.converter: 5,
    Zoo.fifo: 3, Zoo.concat: 2, Zoo.folded_concat: 2, Zoo.split: 2, Zoo.upsample: 3,
    Zoo.pixel_padding: 2, Zoo.crop: 2, Zoo.lookup: 2, Zoo.reshape: 1, Zoo.broadcast: 3,
}  # fmt: skip


def zoo(seed):
    made = Zoo(seed)
    for add, count in KINDS.items():
        for turn in range(seed * count, (seed + 1) * count):
            add(made, turn)
    return made.model()
