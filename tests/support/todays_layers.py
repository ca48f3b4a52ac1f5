"""Random, legal layers of finn-plus, each with inputs to run it on."""

from math import gcd, prod
from typing import NamedTuple

import numpy as np
from onnx import helper

from stitchboard.model.ir.datatypes import parse_datatype
from support.builders import layer, model

RAM_STYLES = ("auto", "block", "distributed", "ultra")
MAKERS = {}


class Operand(NamedTuple):
    values: np.ndarray
    datatype: str
    is_constant: bool = False


class Case(NamedTuple):
    op_type: str
    attributes: dict
    operands: list
    outputs: int = 1
    hls: dict | None = None  # the attributes that only this form has
    rtl: dict | None = None

    def model(self, form=""):
        own = {"_hls": self.hls, "_rtl": self.rtl}.get(form) or {}
        named = {f"in{port}": operand for port, operand in enumerate(self.operands)}
        outputs = [f"out{port}" for port in range(self.outputs)]
        attributes = {**self.attributes, **own}
        empty = [name for name, value in attributes.items() if value == []]
        attributes = {name: value for name, value in attributes.items() if name not in empty}
        made = layer(self.op_type + form, " ".join(named), " ".join(outputs), "it", **attributes)
        made.attribute.extend(helper.make_attribute(name, [], attr_type=7) for name in empty)
        whole = model(
            [made],
            {name: [*o.values.shape] for name, o in named.items() if not o.is_constant},
            dict.fromkeys(outputs),
            {name: o.values for name, o in named.items() if o.is_constant},
            {name: o.datatype for name, o in named.items()},
        )
        helper.set_model_props(whole, {"finn_dialect": "finn-plus"})
        return whole


class Dice:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def pick(self, *options):
        return options[self.between(0, len(options) - 1)]

    def size(self):
        return self.pick(2, 3, 4, 6, 8, 12, 16, 24)

    def divisor(self, *sizes):
        return self.pick(*(n for n in range(1, gcd(*sizes) + 1) if gcd(*sizes) % n == 0))

    def vectors(self):
        return [1, *(self.between(1, 5) for _ in range(self.between(0, 2)))]

    def integer_type(self, signed=None):
        signed = self.pick(True, False) if signed is None else signed
        return f"{'' if signed else 'U'}INT{self.pick(2, 3, 4, 7, 8)}"

    def any_type(self):
        return self.pick(self.integer_type(), self.integer_type(), "FLOAT32")

    def stream(self, shape, datatype, spread=3):
        if datatype == "FLOAT32":
            return Operand(np.array(self.rng.normal(0, spread, shape), np.float32), datatype)
        held = parse_datatype(datatype)
        values = self.rng.integers(held.minimum, held.maximum + 1, shape)
        return Operand(np.array(values, np.float32), datatype)

    def constant(self, shape, datatype):
        return self.stream(shape, datatype)._replace(is_constant=True)

    def thresholds(self, rows, steps, datatype):
        return Operand(np.sort(self.stream((rows, steps), datatype).values), datatype, True)

    def broadcast(self, shape):
        kept = [self.pick(size, size, 1) for size in shape]
        return kept[self.between(0, len(kept) - 1) :]


def makes(*op_types):
    def register(function):
        MAKERS.update(dict.fromkeys(op_types, function))

    return register


def case_of(op_type, seed):
    return Case(op_type, *MAKERS[op_type](Dice([seed, *op_type.encode()]), op_type))


@makes("Reshape", "Squeeze", "Unsqueeze")
def reshape(dice, op_type):
    held, rows, columns = dice.any_type(), dice.size(), dice.size()
    shapes = [[1, rows, 1, columns], [1, rows, columns]]
    own = {"inp_dtype": held, "out_dtype": held, "axes": [2]}
    if op_type == "Reshape":
        shapes[1], own = dice.pick([1, rows * columns], [1, columns, rows]), {"dtype": held}
    before, after = shapes[::-1] if op_type == "Unsqueeze" else shapes
    own |= {"inp_shape": before, "out_shape": after, "PE": dice.divisor(before[-1], after[-1])}
    return own, [dice.stream(before, held)]


def channels_of(dice, held, count=None):
    channels, vectors = count or dice.size(), dice.vectors()
    own = {"NumChannels": channels, "numInputVectors": vectors, "PE": dice.divisor(channels)}
    return own | {"inputDataType": held}, dice.stream([*vectors, channels], held)


@makes("Requant")
def requant(dice, op_type):
    own, given = channels_of(dice, dice.any_type())
    own |= {"outputDataType": dice.integer_type(), "narrow": dice.pick(0, 0, 1)}
    sizes = (dice.pick(1, own["NumChannels"]) for _ in range(2))
    # Quarters, so that many values land on a half.
    factors = (np.round(dice.stream([size], "FLOAT32", 4).values) / 4 for size in sizes)
    return own, [given, *(Operand(values, "FLOAT32", True) for values in factors)]


@makes("PWPolyF")
def polynomial(dice, op_type):
    own, given = channels_of(dice, "FLOAT32")
    given.values.flat[:2] = dice.pick(-8, 8, 0.25, -0.25), dice.pick(0, -1, 2, 100, -100)
    own |= {"func": dice.pick("gelu", "silu", "sigmoid", "tanh"), "outputDataType": "FLOAT32"}
    return own | {"K": dice.pick(0, 1, 3), "degree": dice.between(1, 3)}, [given]


@makes("HWSoftmax", "LayerNorm")
def normaliser(dice, op_type):
    shape, held = [*dice.vectors(), dice.size()], dice.any_type()
    own = {"ifm_dim": shape, "SIMD": dice.divisor(shape[-1])}
    if op_type == "HWSoftmax":
        return own | {"input_data_type": held}, [dice.stream(shape, held)]
    own |= {"inputDataType": held, "outputDataType": "FLOAT32", "epsilon": dice.pick(1e-5, 0.5)}
    return own, [dice.stream(shape, held)]


@makes("Crop")
def crop(dice, op_type):
    held, channels, is_line = dice.any_type(), dice.size(), dice.pick(False, False, True)
    height, width = 0 if is_line else dice.between(5, 8), dice.between(5, 8)
    outer = dice.pick([0], []) if is_line else dice.pick([0], [1], [2])
    own = {f"Crop{side}": dice.between(0, 2) for side in ("West", "East")}
    own |= {f"Crop{side}": 0 if is_line else dice.between(0, 2) for side in ("North", "South")}
    own |= {"ImgDim": [height, width], "numInputVectors": outer, "DataType": held}
    own |= {"NumChannels": channels, "SIMD": dice.divisor(channels)}
    return own, [dice.stream([*filter(None, [*outer, height]), width, channels], held)]


@makes("SelectToken", "Pad1D")
def tokens(dice, op_type):
    held, count, channels = dice.any_type(), dice.between(1, 9), dice.size()
    own = {"NumTokens": count, "NumChannels": channels, "SIMD": dice.divisor(channels)}
    own["inputDataType"], operands = held, [dice.stream([1, count, channels], held)]
    if op_type == "SelectToken":
        return own | {"TokenIndex": dice.between(-count, count - 1)}, operands
    own |= {"PadLeft": dice.between(0, 3), "PadRight": dice.between(0, 2)}
    for name in ("PadLeft", "PadRight")[: 2 if own["PadRight"] else own["PadLeft"] > 0]:
        operands.append(dice.constant([1, dice.pick(1, max(1, own[name])), channels], held))
    return own, operands


@makes("Shuffle", "OuterShuffle", "InnerShuffle")
def shuffle(dice, op_type):
    held = dice.any_type()
    viewed = [dice.pick(1, 2, 3, 4, 6) for _ in range(dice.between(1, 3))] + [dice.size()]
    own = {"in_shape": viewed, "transpose_in_shape": viewed, "data_type": held}
    if op_type == "InnerShuffle":
        return own | {"SIMD": dice.divisor(viewed[-2])}, [dice.stream(viewed, held)]
    moved = len(viewed) - (op_type == "OuterShuffle")
    order = [*map(int, dice.rng.permutation(moved)), *range(moved, len(viewed))]
    after = [viewed[axis] for axis in order]
    own |= {"in_shape": dice.pick(viewed, [1, prod(viewed)]), "perm": order}
    own |= {"transpose_out_shape": after, "out_shape": dice.pick(after, [1, prod(after)])}
    own["SIMD"] = dice.divisor(viewed[-1], after[-1])
    if op_type == "OuterShuffle":
        own["loop_coeffs"] = [prod(viewed[axis + 1 :]) for axis in order]
    return own, [dice.stream(own["in_shape"], held)]


@makes("HWWhere")
def where(dice, op_type):
    held, whole = dice.any_type(), [dice.pick(1, 2), dice.size(), dice.pick(1, 5), 4 * dice.size()]
    shapes = [dice.pick(dice.broadcast(whole), dice.broadcast(whole), []) for _ in range(3)]
    shapes[dice.between(0, 2)] = whole
    own = {"Shape": whole, "PE": dice.divisor(whole[-1]), "inputDataType": held}
    for side, shape in zip(("Cond", "X", "Y"), shapes, strict=True):
        own |= {f"{side}Shape": shape, f"{side}Rank": len(shape)}
    operands = map(dice.stream, shapes, ("BINARY", held, held))
    return own | {"ram_style": dice.pick(*RAM_STYLES)}, [*operands]


@makes("ScaledDotProductAttention")
def attention(dice, op_type):
    heads, (queries, keys, key_size, value_size) = dice.pick(1, 1, 2), (dice.size() for _ in "1234")
    own = {"Heads": heads, "QLen": queries, "KVLen": keys, "QKDim": key_size, "VDim": value_size}
    own |= {"EmbFold": dice.divisor(key_size, value_size), "SeqFold": dice.divisor(keys)}
    own |= {"QType": "INT3", "KType": "INT4", "VType": "INT2", "OType": dice.integer_type()}
    own |= {"mask_mode": dice.pick("none", "causal", "const", "input"), "DequantSoftmax": 0.125}
    shapes = {"Q": (queries, key_size), "K": (keys, key_size), "V": (keys, value_size)}
    operands = [dice.stream([heads, *shape], own[f"{name}Type"]) for name, shape in shapes.items()]
    if own["mask_mode"] in ("const", "input"):
        mask = dice.stream([queries, keys], "BINARY")
        mask.values[:, 0], own["MType"] = 0, "BINARY"
        operands.append(mask._replace(is_constant=own["mask_mode"] == "const"))
    stages = ("QKMatMul", keys, 20), ("ASoftmax", keys, 1), ("AVMatMul", value_size, 3)
    for stage, columns, reach in stages:
        if dice.pick(True, True, False):
            own |= {f"Act{stage}": "thresholds", f"BiasAct{stage}": float(dice.pick(0, -4))}
            table = dice.rng.uniform(-reach * (reach > 1), reach, (dice.pick(1, columns), 7))
            operands.append(Operand(np.sort(table).astype(np.float32), "FLOAT32", True))
    return own, operands


@makes("ReplicateStream", "SplitMultiHeads", "MergeMultiHeads")
def heads(dice, op_type):
    held, count, size, length = dice.any_type(), dice.between(1, 4), dice.size(), dice.size()
    own = {"dtype": held, "num_elems": size, "num_inputs": dice.pick([length], [1, length])}
    if op_type == "ReplicateStream":
        own |= {"num": count, "PE": dice.divisor(size)}
        return own, [dice.stream([*own["num_inputs"], size], held)], count
    own |= {"heads": count, "packed": 0}
    if op_type == "SplitMultiHeads":
        own["num_elems"] *= count
        return own, [dice.stream([*own["num_inputs"], count * size], held)], count
    own |= {"num_inputs": [length], "squeezed": dice.pick(0, 1)}
    return own, [dice.stream([length, size], held) for _ in range(count)]


@makes("StreamingSplit", "StreamingConcat")
def split_or_concat(dice, op_type):
    parts, vectors = [dice.size() for _ in range(dice.between(2, 4))], dice.vectors()
    own = {"ChannelsPerStream": parts, "numInputVectors": vectors, "SIMD": dice.divisor(*parts)}
    types = [dice.integer_type() for _ in parts]
    if op_type == "StreamingSplit":
        given = dice.stream([*vectors, sum(parts)], types[0])
        return own | {"inputDataType": types[0]}, [given], len(parts)
    operands = map(dice.stream, ([*vectors, part] for part in parts), types)
    return own | {"inputDataTypes": types}, [*operands]


@makes("UpsampleNearestNeighbour", "FMPadding_Pixel", "FMPadding")
def image(dice, op_type):
    held, channels, sides = dice.integer_type(), dice.size(), [dice.between(1, 5) for _ in "hw"]
    own = {"NumChannels": channels, "SIMD": dice.divisor(channels), "inputDataType": held}
    factors = [dice.between(1, 3) for _ in sides]
    if op_type == "FMPadding":
        own |= {"ImgDim": sides, "Padding": [dice.between(0, 2) for _ in range(4)]}
    elif op_type == "FMPadding_Pixel":
        own |= {"ImgDim": sides, "Stride": factors}
    else:
        own |= {"HI": sides[0], "WI": sides[1]}
        own |= {"HO": sides[0] * factors[0], "WO": sides[1] * factors[1]}
    return own, [dice.stream([1, *sides, channels], held)]


@makes("Lookup")
def lookup(dice, op_type):
    bits, columns, held = dice.pick(2, 7, 11, 13), dice.size(), dice.integer_type()
    own = {"NumEmbeddings": 1 << bits, "EmbeddingDim": columns, "EmbeddingType": held}
    own |= {"InputType": f"UINT{bits}", "InputShape": [1, dice.size()]}
    indices = dice.stream(own["InputShape"], own["InputType"])
    indices = indices._replace(values=indices.values.astype(np.int64))
    table = dice.constant([1 << bits, columns], held)
    return own | {"ram_style": dice.pick(*RAM_STYLES)}, [indices, table]


@makes(*(f"Elementwise{name}" for name in ("Add", "Sub", "Mul", "Max", "AbsDiff", "BitShift")))
def elementwise(dice, op_type):
    is_shift, whole = (
        op_type.endswith("Shift"),
        [*dice.vectors(), dice.pick(1, 8, 40) * dice.size()],
    )
    types = ["UINT4", "UINT2"] if is_shift else [dice.any_type(), dice.any_type()]
    styles = dice.pick(("input", "const"), ("input", "const"), ("const", "input"), ("input",) * 2)
    own = {"out_shape": whole, "PE": dice.divisor(whole[-1]), "ram_style": dice.pick(*RAM_STYLES)}
    own |= {"out_dtype": "FLOAT32" if "FLOAT32" in types else "INT20"}
    own |= {"mem_mode": dice.pick("internal_embedded", "internal_decoupled")}
    own |= {"mlo_max_iter": dice.pick(0, 0, 0, 3)}
    operands = []
    for side, held, style in zip(("lhs", "rhs"), types, styles, strict=True):
        shape = dice.broadcast(whole) if style == "const" else whole
        own |= {f"{side}_shape": shape, f"{side}_dtype": held, f"{side}_style": style}
        operands.append(dice.stream(shape, held)._replace(is_constant=style == "const"))
    return own | ({"direction": dice.pick("LEFT", "RIGHT")} if is_shift else {}), operands


@makes("MVAU", "VVAU")
def product(dice, op_type):
    given, held = dice.pick(dice.integer_type(), "UINT9"), dice.pick(dice.integer_type(), "INT10")
    own = {"inputDataType": given, "weightDataType": held, "noActivation": 1}
    own |= {
        "outputDataType": dice.pick("INT32", "INT32", "INT64"),
        "ram_style": dice.pick(*RAM_STYLES),
    }
    own |= {"resType": dice.pick("auto", "dsp"), "mlo_max_iter": dice.pick(0, 0, 2)}
    modes = ["internal_decoupled", "internal_embedded", "external"]
    channels = dice.pick(1, 8) * dice.size()
    if op_type == "VVAU":
        kernel = [dice.between(1, 3), dice.between(1, 5)]
        own |= {"Channels": channels, "Kernel": kernel, "Dim": [2, 3], "PE": dice.divisor(channels)}
        own |= {"SIMD": dice.divisor(prod(kernel)), "mem_mode": dice.pick(*modes)}
        shapes = [1, 2, 3, prod(kernel) * channels], [channels, 1, *kernel]
    else:
        depth, vectors = dice.pick(1, 8) * dice.size(), [1, dice.size()]
        own |= {"MW": depth, "MH": channels, "numInputVectors": vectors, "TH": dice.pick(1, 1, 2)}
        own |= {"PE": dice.divisor(channels), "SIMD": dice.divisor(depth)}
        own |= {"mem_mode": dice.pick(*modes, "dynamic", "external_mem")}
        own |= {"pumpedMemory": dice.pick(0, 1)}
        shapes = [*vectors, depth], [depth, channels]
    weights = dice.stream(shapes[1], held)._replace(is_constant=own["mem_mode"] != "dynamic")
    return own, [dice.stream(shapes[0], given), weights], 1, {"resType": dice.pick("lut", "dsp")}


@makes("Thresholding")
def thresholding(dice, op_type):
    own, given = channels_of(dice, "INT12", dice.pick(1, 16, 128) * dice.size())
    bits, held = dice.pick(2, 4, 6), dice.pick("INT12", "INT16")
    own |= {"numSteps": 2**bits - 1, "outputDataType": f"UINT{bits}", "weightDataType": held}
    own |= {"PE": dice.divisor(own["NumChannels"], 8), "numInputVectors": [1]}
    own |= {dice.pick("mlo_max_iter", "bodies"): dice.pick(0, 0, 5)}
    hls = {"ram_style": dice.pick(*RAM_STYLES[1:])}
    rtl = {"depth_trigger_bram": dice.pick(0, 32), "depth_trigger_uram": dice.pick(0, 0, 2048)}
    given = dice.stream([1, own["NumChannels"]], given.datatype)
    table = dice.thresholds(1, own["numSteps"], held)
    return own, [given, table], 1, hls, rtl | {"uniform_thres": dice.pick(0, 0, 1)}


@makes("ConvolutionInputGenerator")
def window(dice, op_type):
    held, channels, is_line = dice.integer_type(), dice.size(), dice.pick(True, False)
    image = [1 if is_line else dice.between(7, 12), dice.pick(9, 20, 300)]
    kernel, strides, dilations = (
        [1 if is_line else dice.between(1, most), dice.between(1, most)] for most in (3, 3, 2)
    )
    axes = zip(image, kernel, strides, dilations, strict=True)
    own = {"OFMDim": [(n - d * (k - 1) - 1) // s + 1 for n, k, s, d in axes], "IFMDim": image}
    own |= {"ConvKernelDim": kernel, "Stride": strides, "Dilation": dilations, "is1D": int(is_line)}
    own |= {"depthwise": dice.pick(0, 1, 1), "parallel_window": dice.pick(0, 0, 1)}
    is_whole = own["parallel_window"] and not own["depthwise"]
    own |= {"IFMChannels": channels, "SIMD": channels if is_whole else dice.divisor(channels)}
    own |= {"inputDataType": held, "outputDataType": held, "ram_style": dice.pick(*RAM_STYLES)}
    return own, [dice.stream([1, *image, channels], held)]


@makes("Pool")
def pool(dice, op_type):
    held, channels, kernel = dice.integer_type(), dice.size(), [dice.between(1, 3) for _ in "hw"]
    function = dice.pick("MaxPool", "AccPool", "AvgPool")
    own = {"Channels": channels, "PE": dice.divisor(channels), "KernelSize": kernel}
    own |= {"OutImgDims": [2, 3], "Function": function, "InputDataType": held}
    own["OutputDataType"] = "INT16" if function == "AccPool" else held
    return own, [dice.stream([1, 2, 3, prod(kernel) * channels], held)]


@makes("StreamingFIFO", "RemoveDataPath")
def fifo(dice, op_type):
    held, beat = dice.any_type(), dice.pick(1, 1, 2, 3, 9, 20, 64)
    own = {"folded_shape": [1, 2, beat], "normal_shape": [1, 2 * beat], "dataType": held}
    if op_type == "StreamingFIFO":
        depth = max(1, (1 << dice.between(0, 16)) + dice.pick(0, 1, 2, 18, dice.between(0, 3000)))
        own |= {"depth": depth, "ram_style": dice.pick("auto", "srl", *RAM_STYLES)}
    return own, [dice.stream([1, 2 * beat], held)]


@makes("StreamingDataWidthConverter")
def converter(dice, op_type):
    held, shape = dice.integer_type(), [1, 3, 4 * dice.size()]
    widths = (dice.divisor(shape[-1]) * parse_datatype(held).bits for _ in range(2))
    own = dict(zip(("inWidth", "outWidth"), widths, strict=True))
    own |= {"inShape": shape, "outShape": shape, "dataType": held}
    return own, [dice.stream(shape, held)]
