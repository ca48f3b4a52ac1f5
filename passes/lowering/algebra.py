"""Scales, biases, views, windows and padding, as rules read and write them.

A constant operand is held at the rank of the tensor that it acts on, with size 1 along each axis
on which it does not vary.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from stitchboard.model.ir.datatypes import EXACT_LIMIT, FLOAT32, DataType
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.ranges import narrowest
from stitchboard.model.ops.windows import Window
from stitchboard.passes.lowering.network import NetworkNode
from stitchboard.passes.lowering.rule import Blocked, Site

RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
VIEWS = ("Transpose", *RESHAPES)
LARGEST_RATIO = 2**12  # of two scales in one sum; each bit of it widens an adder or the weights
TO_LAST, TO_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


def aligned(values: Array, rank: int) -> Array:
    """The values as a float64 operand of a tensor of that rank."""
    values = values.astype(np.float64).reshape((1,) * (rank - values.ndim) + values.shape)
    return compacted(values)


def compacted(values: Array) -> Array:
    for axis, size in enumerate(values.shape):
        if size > 1 and (values == (first := values.take([0], axis))).all():
            values = first
    return values


def varying_axes(values: Array) -> set[int]:
    return {axis for axis, size in enumerate(values.shape) if size > 1}


def along(values: Array, axis: int, rank: int) -> Array:
    """One value for each index of `axis`, as an operand."""
    return aligned(values.reshape(-1, *(1,) * (rank - 1 - axis % rank)), rank)


def is_whole(values: Array) -> bool:
    return bool(((values == np.rint(values)) & (np.abs(values) <= EXACT_LIMIT)).all())


def nearly_whole(values: Array, largest: float = EXACT_LIMIT) -> Array | None:
    """The whole numbers up to `largest` that ratios of float32 values stand for, if they all do."""
    whole = np.asarray(np.rint(values))
    is_near = np.allclose(values, whole, 1e-7, 0)
    return whole if is_near and (np.abs(whole) <= largest).all() else None


def type_of(values: Array, preferred: DataType = FLOAT32) -> DataType:
    """The datatype for whole numbers: `preferred` if it holds them, else the narrowest."""
    low, high = float(values.min()), float(values.max())
    fits = preferred.is_integer and preferred.minimum <= low and high <= preferred.maximum
    if fits and (preferred.holds_value(0) or values.all()):
        return preferred
    return narrowest(low, high)


class Affine(NamedTuple):
    """A Mul or an Add of a tensor and a constant that does not enlarge it."""

    entry: NetworkNode
    source: str
    constant: Array

    @property
    def is_mul(self) -> bool:
        return self.entry.kind == "Mul"

    def emit(self, site: Site, source: str, constant: Array | None = None) -> str:
        """The same op on another tensor."""
        values = self.constant if constant is None else constant
        return _arithmetic(site, self.entry.kind, source, values, self.entry)


def read_affine(site: Site, entry: NetworkNode | None, *kinds: str) -> Affine | None:
    """The node as a Mul or Add with a constant; if `kinds` asks, as a Sub or Div by one."""
    if entry is None or entry.kind not in (kinds or ("Mul", "Add")):
        return None
    inputs, shape = entry.node.inputs, site.shape(entry.node.outputs[0])
    for source, other in (inputs, inputs[::-1])[: 1 + (entry.kind in ("Mul", "Add"))]:
        values = site.values(other)
        if values is None or site.facts(source).constant or not np.isfinite(values).all():
            continue
        if shape and site.shape(source) == shape:
            return Affine(entry, source, aligned(values, len(shape)))
    return None


def affine_before(site: Site, tensor: str, *kinds: str) -> Affine | None:
    """The Mul or Add that makes `tensor`, for a rule that will move it."""
    found = read_affine(site, site.network.producer(tensor), *kinds)
    if found is not None:
        site.take(tensor)
    return found


def scaled(site: Site, tensor: str, factor: Array | float) -> str:
    return _arithmetic(site, "Mul", tensor, np.asarray(factor, np.float64))


def shifted(site: Site, tensor: str, bias: Array | float) -> str:
    return _arithmetic(site, "Add", tensor, np.asarray(bias, np.float64))


def _arithmetic(
    site: Site, kind: str, tensor: str, values: Array, old: NetworkNode | None = None
) -> str:
    if (values == (kind == "Mul")).all():
        return tensor
    values = compacted(values)
    datatype = type_of(values) if is_whole(values) else FLOAT32
    constant = site.constant(values.reshape(1) if values.size == 1 else values, datatype)
    return site.emit(kind, tensor, constant, heir_of=old)


class View(NamedTuple):
    """The same values in another shape: transposed by `perm`, or else reshaped."""

    before: tuple[int, ...]
    after: tuple[int, ...]
    perm: tuple[int, ...] | None = None

    @classmethod
    def transposing(cls, shape: Sequence[int], perm: Sequence[int]) -> "View":
        return cls(tuple(shape), tuple(shape[axis] for axis in perm), tuple(perm))

    @property
    def inverse(self) -> "View":
        perm = None if self.perm is None else tuple(np.argsort(self.perm).tolist())
        return View(self.after, self.before, perm)

    @property
    def leaves_image(self) -> bool:
        """Whether it leads away from the four channels-last axes that hardware layers use.
        Such views are moved down the graph, until they meet their inverse."""
        return self.perm == TO_FIRST if self.perm else len(self.after) < len(self.before)

    @property
    def keeps_order(self) -> bool:
        moved = [axis for axis in self.perm or () if self.before[axis] > 1]
        return moved == sorted(moved)

    def of(self, values: Array) -> Array:
        """The view of an array of the full shape."""
        return values.reshape(self.after) if self.perm is None else values.transpose(self.perm)

    def carry(self, operand: Array) -> Array:
        """An operand of the tensor before the view, as one of the tensor after it."""
        if operand.size == 1:
            return operand.reshape((1,) * len(self.after))
        if self.perm is not None:
            return operand.transpose(self.perm)
        return compacted(self.of(np.broadcast_to(operand, self.before)))

    def axis_after(self, axis: int) -> int | None:
        """An axis's new place, or None if it is split or merged. Of several of size 1, the last."""
        if self.perm is not None:
            return self.perm.index(axis)
        wanted = prod(self.before[:axis]), self.before[axis]
        places = [
            at for at, size in enumerate(self.after) if (prod(self.after[:at]), size) == wanted
        ]
        return max(places, default=None)

    def resized(self, axis: int, moved: int, size: int) -> "View":
        """The view for a tensor with another size along `axis`, which ends up as `moved`."""
        before, after = list(self.before), list(self.after)
        before[axis] = after[moved] = size
        return View(tuple(before), tuple(after), self.perm)

    def positions(self) -> Array:
        """The flat index before the view of each value after it."""
        return self.of(np.arange(prod(self.before)).reshape(self.before))

    def emit(self, site: Site, tensor: str, heir_of: NetworkNode | None = None) -> str:
        if self.before == self.after and self.keeps_order and self.perm not in (TO_LAST, TO_FIRST):
            return tensor
        if self.perm is None:
            return site.emit("Reshape", tensor, site.integers(*self.after), heir_of=heir_of)
        return site.emit("Transpose", tensor, perm=self.perm, heir_of=heir_of)


def read_view(site: Site, entry: NetworkNode | None) -> View | None:
    if entry is None or entry.kind not in VIEWS:
        return None
    node = entry.node
    before, after = site.shape(node.inputs[0]), site.shape(node.outputs[0])
    if entry.kind != "Transpose":
        return View(before, after) if before and after else None
    return View(before, after, tuple(node.get("perm") or range(len(before))[::-1]))


def view_before(site: Site, tensor: str) -> tuple[View, str] | None:
    """The view that makes `tensor` and what it reads, for a rule that will move it."""
    entry = site.network.producer(tensor)
    view = read_view(site, entry)
    if entry is None or view is None or site.facts(tensor).constant:
        return None
    site.take(tensor)
    return view, entry.node.inputs[0]


def transposed(site: Site, tensor: str, perm: Sequence[int]) -> str:
    return View.transposing(site.shape(tensor), perm).emit(site, tensor)


def reshaped(site: Site, tensor: str, shape: Sequence[int]) -> str:
    return View(site.shape(tensor), tuple(shape)).emit(site, tensor)


def read_window(site: Site, entry: NetworkNode) -> Window:
    """The node's window, with `auto_pad` and `ceil_mode` spelt out as padding."""
    node = entry.node
    image, result = site.shape(node.inputs[0])[2:], site.shape(node.outputs[0])[2:]
    if entry.kind.startswith("Global"):
        return Window.of(image)
    kernel = node.get("kernel_shape") or site.shape(node.inputs[1])[2:]
    window = Window.of(kernel, node.get("strides"), node.get("dilations"), node.get("pads"))
    mode, starts, ends = node.get("auto_pad", "NOTSET"), [], []
    for axis, side in enumerate(image):
        beyond = (result[axis] - 1) * window.strides[axis] + window.spans[axis] - side
        if mode.startswith("SAME") and beyond < -1:  # onnxruntime may then crop the start
            raise Blocked(
                "its stride is so much longer than its kernel that runtimes place its windows "
                "differently. Give it pads in place of auto_pad"
            )
        lacking = max(0, beyond)
        start, end = window.pads[axis :: window.rank]
        if mode.startswith("SAME"):
            start, end = (lacking + (mode == "SAME_LOWER")) // 2, 0
        starts.append(start)
        ends.append(max(end, lacking - start))
    return Window.of(kernel, window.strides, window.dilations, (*starts, *ends))


def as_2d(window: Window) -> Window:
    """The window in 2-D. A 1-D one slides down an image that is one pixel wide, as in FINN."""
    if window.rank == 2:
        return window
    start, end = window.pads
    return Window(
        (*window.kernel, 1), (*window.strides, 1), (*window.dilations, 1), (start, 0, end, 0)
    )


def read_zero_padding(site: Site, entry: NetworkNode | None) -> tuple[int, ...] | None:
    """The pads of a Pad that only adds zeros: all the beginnings, and then all the ends."""
    if entry is None or entry.kind != "Pad" or entry.node.get("mode", "constant") != "constant":
        return None
    _, amounts, fill, axes = (*entry.node.inputs, "", "", "")[:4]
    pads = site.values(amounts) if amounts else np.array(entry.node.get("pads", -1))
    value = site.values(fill) if fill else np.array(entry.node.get("value", 0))
    if axes or pads is None or value is None or value.any() or (pads < 0).any():
        return None
    return tuple(pads.tolist())


def zero_padded(site: Site, tensor: str, pads: tuple[int, ...]) -> str:
    if site.network.opset < 11:
        return site.emit("Pad", tensor, pads=pads)
    return site.emit("Pad", tensor, site.integers(*pads))
