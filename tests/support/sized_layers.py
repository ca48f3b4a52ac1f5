"""Random hardware layers of realistic sizes, with weights and thresholds like trained ones."""

from math import prod

import numpy as np

from stitchboard.model.ir.datatypes import parse_datatype
from support.layer_zoo import KINDS, Zoo

PAIRS = (
    ("BIPOLAR", "BIPOLAR"), ("UINT4", "INT4"), ("INT2", "TERNARY"), ("UINT8", "INT8"),
    ("INT8", "BIPOLAR"), ("UINT3", "INT3"), ("UINT2", "INT2"), ("INT8", "INT3"),
    ("UINT8", "TERNARY"), ("UINT4", "INT4"), ("UINT2", "BIPOLAR"), ("BIPOLAR", "TERNARY"),
    ("UINT4", "TERNARY"),
)  # fmt: skip
OUTPUTS = ("BIPOLAR", "UINT2", "UINT4", None, "UINT3", "TERNARY", "UINT4")


def trained_weights(random, name, shape):
    if name == "BIPOLAR":
        return random.choice([-1, 1], shape)
    held = parse_datatype(name)
    spread = max(held.maximum * random.uniform(0.2, 0.5), random.uniform(0.35, 0.9))
    return np.clip(np.round(random.normal(0, spread, shape)), -held.maximum, held.maximum)


def trained_thresholds(random, output, channels, middle, spread):
    """Even steps around `middle`, and the attributes that go with them."""
    held = parse_datatype(output)
    steps = 1 if output == "BIPOLAR" else int(held.maximum - held.minimum)
    start = middle + spread * random.normal(0, 0.5, (channels, 1))
    levels = start + spread * random.uniform(1, 3, (channels, 1)) * np.arange(steps) / steps
    bias = 0 if output == "BIPOLAR" else int(held.minimum)
    return np.round(levels), {"outputDataType": output, "ActVal": bias}


class SizedLayers(Zoo):
    def sums(self, turn, depth, channels, shape):
        taken, weight = PAIRS[turn % len(PAIRS)]
        weights = trained_weights(self.random, weight, shape)
        own = {"inputDataType": taken, "weightDataType": weight}
        own["ram_style"] = self.pick("auto", "auto", "block", "distributed")
        own["resType"] = self.pick("lut", "lut", "dsp")
        if (output := OUTPUTS[turn % len(OUTPUTS)]) is None:
            return [weights], {**own, "noActivation": 1, "outputDataType": "INT32"}
        spread = parse_datatype(taken).maximum * weights.std() * depth**0.5 / 2
        middle = depth / 2 * (taken == weight == "BIPOLAR")
        levels, more = trained_thresholds(self.random, output, channels, middle, spread)
        return [weights, levels], own | more

    def mvau(self, turn):
        bits = prod(parse_datatype(name).bits for name in PAIRS[turn % len(PAIRS)])
        lanes = max(2 ** self.random.uniform(6, 9.5) / (bits + 1), 1)
        pe = self.pick(*(n for n in (1, 2, 3, 4, 8, 16) if n <= lanes))
        simd = max(round(lanes / pe), 1)
        beats, groups = self.pick(1, 2, 3, 8, 9, 18, 36), self.pick(1, 1, 2, 4, 8, 16)
        if turn % 6 == 5:
            beats, groups, pe = 1, 1, 2 * pe
        depth, channels = simd * beats, pe * groups
        constants, own = self.sums(turn, depth, channels, (depth, channels))
        if beats * groups == 1:
            own["resType"] = "lut"
        own |= {"MW": depth, "MH": channels, "PE": pe, "SIMD": simd, "numInputVectors": [1]}
        self.add("MVAU", [([1, depth], own["inputDataType"])], constants, **own)

    def vvau(self, turn):
        pe, simd, groups = self.pick(1, 2, 4), self.pick(1, 1, 3), self.pick(2, 8, 32)
        constants, own = self.sums(turn, 9, pe * groups, (pe * groups, 1, 3, 3))
        own |= {"Channels": pe * groups, "Kernel": [3, 3], "Dim": [2, 2], "PE": pe, "SIMD": simd}
        self.add("VVAU", [([1, 2, 2, 9 * pe * groups], own["inputDataType"])], constants, **own)

    def thresholding(self, turn):
        name, output = self.pick("UINT8", "INT12", "INT16"), ("UINT4", "UINT2", "INT8")[turn % 3]
        pe = 1 if output == "INT8" else self.pick(1, 2, 4)
        channels = pe * self.pick(1, 3) if output == "INT8" else pe * self.pick(1, 4, 16, 64)
        reach = parse_datatype(name).maximum
        levels, own = trained_thresholds(self.random, output, channels, reach / 8, reach / 4)
        own |= {"NumChannels": channels, "PE": pe, "numSteps": levels.shape[1]}
        own |= {"inputDataType": name, "weightDataType": "INT32", "numInputVectors": [1]}
        self.add("Thresholding", [([1, channels], name)], [levels], **own)

    def window(self, turn):
        side, kernel, stride = self.between(6, 34), self.pick(2, 3, 3), self.pick(1, 1, 2)
        simd, name = self.pick(1, 2, 4, 8), self.pick("BIPOLAR", "UINT2", "UINT4")
        channels = simd * self.pick(1, 2, 4, 8)
        self.add(
            "ConvolutionInputGenerator", [([1, side, side, channels], name)], SIMD=simd,
            IFMChannels=channels, IFMDim=[side] * 2, OFMDim=[(side - kernel) // stride + 1] * 2,
            ConvKernelDim=[kernel] * 2, Stride=[stride] * 2, Dilation=[1, 1], depthwise=turn % 2,
            ram_style=self.pick("block", "distributed"), parallel_window=int(turn % 3 == 2),
            inputDataType=name, outputDataType=name,
        )  # fmt: skip

    def max_pool(self, turn):
        side, channels = 2 * self.between(2, 16), self.pick(4, 16, 32)
        name = ("BIPOLAR", "UINT2", "UINT4")[turn % 3]
        self.add(
            "StreamingMaxPool", [([1, side, side, channels], name)], ImgDim=[side] * 2,
            PoolDim=[2, 2], NumChannels=channels, PE=1, dataType=name,
        )  # fmt: skip

    def label_select(self, turn):
        pe, name = self.pick(1, 1, 2), self.pick("INT8", "INT16")
        sizes = {"Labels": 10, "PE": pe, "K": (1, 1, 3)[turn % 3]}
        self.add("LabelSelect", [([1, 10], name)], inputDataType=name, **sizes)

    def deep_memories(self, turn):
        """Layers whose memories in LUTs need several banks."""
        side, channels = self.between(66, 200), self.pick(4, 8, 12)
        stream = ([1, side, side, channels], "UINT2")
        self.add(
            "ConvolutionInputGenerator", [stream], SIMD=channels, IFMChannels=channels,
            IFMDim=[side] * 2, OFMDim=[side - 1] * 2, ConvKernelDim=[2, 2], Stride=[1, 1],
            Dilation=[1, 1], parallel_window=1, inputDataType="UINT2", outputDataType="UINT2",
        )  # fmt: skip
        depth, name = 2 * self.between(40, 200), ("BIPOLAR", "INT4", "TERNARY")[turn % 3]
        self.add(
            "MVAU", [([1, depth], "BINARY")], [trained_weights(self.random, name, (depth, 8))],
            MW=depth, MH=8, PE=4, SIMD=2, ram_style="distributed", noActivation=1,
            inputDataType="BINARY", weightDataType=name, outputDataType="INT16",
        )  # fmt: skip

    def banked_memories(self, turn):
        """A layer whose weights lie in several banks of block RAM."""
        depth, simd = (72, 80, 144, 192)[turn % 4], 4 + turn % 2 * 3
        self.add(
            "MVAU", [([1, depth * simd], "BIPOLAR")],
            [trained_weights(self.random, "BIPOLAR", (depth * simd, 64))], MW=depth * simd, MH=64,
            PE=1, SIMD=simd, ram_style="block", noActivation=1, inputDataType="BIPOLAR",
            weightDataType="BIPOLAR", outputDataType="INT16",
        )  # fmt: skip


_COUNTS = {"mvau": 13, "vvau": 2, "thresholding": 3, "window": 3, "fifo": 0, "converter": 0}


def sized_layers(seed):
    made = SizedLayers(seed)
    for name in (add.__name__ for add in KINDS):
        count = _COUNTS.get(name, 1)
        for turn in range(seed * count, (seed + 1) * count):
            getattr(made, name)(turn)
    made.deep_memories(seed)
    made.banked_memories(seed)
    return made.model()
