"""Blocks that change a tensor's shape, for random networks.

Each takes a `RandomNet` and a quantised tensor, and gives a quantised tensor.
"""

import numpy as np

from support.builders import ints
from support.quantised_networks import RandomNet

_LARGEST_SIDE = 12


def _axis(n):
    return -1 if n.is_channels_last else 1


def _layer(n, x, keeps_shape=True):
    return n.activate(n.normalise(n.layer(x, keeps_shape)))


def _pointwise(n, x, outputs):
    if not n.rank:
        return n.dense(x, outputs)
    weights = n.weights(outputs, n.sizes(x)[0], *[1] * n.rank)
    return n.first(lambda x: n.op("Conv", x, weights, kernel_shape=[1] * n.rank), x)


def _sliced(n, x, start, stop, axis, step=1):
    return n.op("Slice", x, ints(start), ints(stop), ints(axis), ints(step))


def _reduced(n, op_type, x, axes):
    return n.op(op_type, x, ints(*axes)) if n.opset >= 18 else n.op(op_type, x, axes=list(axes))


def _side_axes(n):
    return range(2 - n.is_channels_last, n.rank + 2 - n.is_channels_last)


def resized(n, x, factors):
    """A nearest Resize as PyTorch or Keras writes it, by scales or by sizes."""
    factors = [1, *factors, 1] if n.is_channels_last else [1, 1, *factors]
    modes = n.pick({"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}, {})
    if n.opset < 13:
        return n.op("Resize", x, np.zeros(0), factors, mode="nearest", **modes)
    by_sizes = n.chance(0.5)
    made = n.op("Resize", x, np.multiply(n.shape(x), factors) if by_sizes else factors, **modes)
    n.nodes[-1].input[1:] = [""] * (1 + by_sizes) + n.nodes[-1].input[1:]
    return made


def upsample(n, x):
    """A level of a U-Net."""
    x, window = _layer(n, x), {"kernel_shape": [2] * n.rank, "strides": [2] * n.rank}
    sides = n.sizes(x)[1]
    if any(side % 2 for side in sides):
        factors = [n.pick(1, 2, 3) if side < 5 else 1 for side in sides[1:]]
        return _layer(n, resized(n, x, [2, *factors]))
    inner = _layer(n, n.first(lambda x: n.op("MaxPool", x, **window), x))
    return n.activate(n.op("Concat", x, resized(n, inner, [2] * n.rank), axis=_axis(n)))


def deconv(n, x):
    x = _layer(n, x)
    channels, sides = n.sizes(x)
    groups = n.pick(1, 1, channels)
    kernel, strides = ([n.pick(*choices) for _ in sides] for choices in ((2, 3, 4), (1, 2, 2, 3)))
    options = {"kernel_shape": kernel, "strides": strides, "group": groups}
    if n.chance(0.2) and min(np.subtract(kernel, strides)) >= 0:
        options["auto_pad"] = n.pick("SAME_UPPER", "SAME_LOWER")
    else:
        options["pads"] = [n.pick(0, 1, 2) * (side > 4) for side in sides * 2]
        options["output_padding"] = [int(n.random.integers(stride)) for stride in strides]
        options["dilations"] = [n.pick(1, 1, 2) for _ in sides]
    outputs = n.pick(1, 2) if groups > 1 else n.pick(2, 4)
    operands = [n.weights(channels, outputs, *kernel, axis=1)]
    operands += [n.bias(outputs * groups)] * n.chance(0.5)
    x = n.first(lambda x: n.op("ConvTranspose", x, *operands, **options), x)
    return n.activate(n.normalise(x))


def split(n, x):
    """YOLO's C2f. Some channels may go unused."""
    x, first = n.activate(_pointwise(n, x, 6)), n.pick(2, 3, 4)
    if n.chance(0.5):
        parts = [_sliced(n, x, *ends, _axis(n)) for ends in ((n.pick(0, 0, 1), first), (first, 99))]
    elif n.opset < 13:
        parts = n.op("Split", x, split=[first, 6 - first], axis=_axis(n), outputs=2)
    else:
        parts = n.op("Split", x, ints(first, 6 - first), axis=_axis(n), outputs=2)
    joined = [*parts[: n.pick(1, 2)], _layer(n, parts[1])][:: n.pick(1, -1)]
    return n.activate(n.op("Concat", *joined, axis=_axis(n)))


def crop(n, x):
    x = _layer(n, x)
    for axis, side in zip(_side_axes(n), n.sizes(x)[1], strict=True):
        if side > 2:
            x = _sliced(n, x, n.pick(0, 1), n.pick(-1, side), axis, n.pick(1, 1, 2))
    return _layer(n, x)


def gate(n, x):
    """Squeeze-and-excite, attention to places, or a gated unit."""
    x = _layer(n, x)
    kind = n.pick("channels", "places", "all") if n.rank else "all"
    if kind == "channels":
        pooled = n.activate(_reduced(n, n.pick("ReduceMean", "ReduceMax"), x, _side_axes(n)))
        sums = _pointwise(n, n.activate(_pointwise(n, pooled, 2)), n.sizes(x)[0])
    else:
        sums = _pointwise(n, x, 1 if kind == "places" else n.sizes(x)[0])
    weights = n.quant(n.op("Sigmoid", sums), n.scale(0.07), 4, signed=0)
    return n.activate(n.op("Mul", *n.pick((x, weights), (weights, x))))


def absolute_difference(n, x):
    scale = n.scale(0.3)
    one, other = (n.activate(n.layer(x, True), scale) for _ in range(2))
    return _layer(n, n.op("Abs", n.op("Sub", one, other)))


def causal(n, x):
    """A Conv that is padded at both ends, and a Slice that drops what has seen the future."""
    channels, gap = n.sizes(x)[0], n.pick(1, 2)
    weights, ones = n.weights(4, channels, 3, *[1] * (n.rank - 1)), [1] * (n.rank - 1)
    options = {"pads": [2 * gap, *[0] * (n.rank - 1)] * 2, "dilations": [gap, *ones]}

    def chomped(x):
        sums = n.op("Conv", x, weights, n.bias(4), kernel_shape=[3, *ones], **options)
        return _sliced(n, sums, 0, -2 * gap, 2)

    return n.activate(n.first(chomped, x))


def pixel_shuffle(n, x):
    def shuffled(x):
        if n.chance(0.3) and not any(side % 2 for side in n.shape(x)[2:]):
            return n.op("SpaceToDepth", x, blocksize=2)
        return n.op("DepthToSpace", x, blocksize=2, mode=n.pick("DCR", "CRD"))

    sums = _pointwise(n, x, 8)
    if n.chance(0.5):
        return _layer(n, n.first(shuffled, n.activate(sums)))
    return n.activate(n.first(shuffled, sums))


def dense_to_image(n, x):
    """An autoencoder's waist."""
    rank, shape = n.rank, [1, n.pick(2, 4), *[n.pick(2, 3)] * n.rank]
    n.rank = 0
    x = n.activate(n.dense(n.op("Flatten", x), int(np.prod(shape))))
    n.rank = rank
    x = n.op("Reshape", x, ints(*shape))
    return _layer(n, resized(n, x, [2] * rank) if n.chance(0.5) else x)


def embedding(n, x):
    """A second input, with a token for each pixel."""
    tokens = n.op("Cast", n.input(1, *n.sizes(x)[1] or [1], datatype="UINT3"), to=7)
    rows = n.op("Gather", n.quant(n.normal(n.pick(8, 11), 4), n.scale(0.3)), tokens)
    if not n.rank:
        rows = n.op("Flatten", rows)
    elif not n.is_channels_last:
        rows = n.op("Transpose", rows, perm=[0, n.rank + 1, *range(1, n.rank + 1)])
    return n.activate(n.op("Concat", _layer(n, x), _layer(n, rows), axis=_axis(n)))


def blocks_for(n, x):
    """The blocks that suit the tensor, by name."""
    sides = n.sizes(x)[1]
    blocks = [split, gate, absolute_difference, embedding]
    blocks += [crop, causal, dense_to_image] * bool(sides)
    if sides and max(sides) <= _LARGEST_SIDE:
        blocks += [upsample, deconv, *[pixel_shuffle] * (n.rank == 2)]
    return {block.__name__.replace("_", " "): block for block in blocks}


class ShapedNet(RandomNet):
    """A network of these blocks alone, whose arithmetic is exact."""

    def __init__(self, seed):
        super().__init__(seed)
        self.is_exact, self.kinds = True, []

    def block(self, x):
        blocks = blocks_for(self, x)
        self.kinds.append(self.pick(*blocks))
        return blocks[self.kinds[-1]](self, x)
