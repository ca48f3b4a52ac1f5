"""Runs a Stitchboard design on a PYNQ board.

    from driver import Accelerator
    y = Accelerator().run(x)

This file is the same for every design. The design is data beside it: design.json, constants.npz,
and the .bit and .hwh that Vivado builds. Their names hold a digest of the hardware, so the driver
never loads those of another design.
"""

from __future__ import annotations

import json
import math
import re
import time
import warnings
from functools import reduce
from pathlib import Path
from typing import Any, Callable

import numpy as np

VERSION = 1  # of design.json
_MOST_VALUES = 1 << 22  # of any tensor in one transfer, since a board has little memory
_TOO_LARGE, _TOO_SMALL = 4, 1 / 64  # times the largest value that an input tells apart
_MOST_NEGATIVE = 0.05  # the share of an unsigned input's values that may lie well below zero

Array = Any
Entry = Any  # a part of design.json


class AcceleratorError(RuntimeError):
    """The hardware could not be loaded, or did not answer as it should."""


class AcceleratorTimeout(AcceleratorError, TimeoutError):
    """The hardware did not answer in time."""


class InputWarning(UserWarning):
    """The model takes these values, but they seem not to be what it was made for."""


class Accelerator:
    """The whole model: the host's nodes in numpy, and the layers in hardware.

    `transfer(payload, reply_bytes) -> bytes` replaces the board's DMA. `timeout` is in seconds for
    each transfer; by default it follows from the design's speed. Set `warns` to False for no
    InputWarning.
    """

    def __init__(
        self,
        folder: str | Path | None = None,
        *,
        transfer: Callable[[bytes, int], bytes] | None = None,
        timeout: float | None = None,
    ) -> None:
        folder = Path(folder or Path(__file__).parent).absolute()
        self.design = design = json.loads((folder / "design.json").read_text("utf-8"))
        if design.get("version") != VERSION:
            raise AcceleratorError("design.json is for another driver.py. Copy the whole folder.")
        with np.load(folder / "constants.npz") as stored:
            self._constants = {name: stored[key][None] for name, key in design["constants"].items()}
        self.request_bytes = sum(port["bytes"] for port in design["send"])  # of one frame
        self.reply_bytes = sum(port["bytes"] for port in design["receive"])
        self.transfer_seconds = 0.0  # spent in transfers so far
        self.max_transfer_bytes = design["max_transfer_bytes"]
        self.warns = True
        self._dma = None
        if transfer is None:
            transfer = self._dma = Dma(folder, design, timeout)
            self.max_transfer_bytes = min(self.max_transfer_bytes, self._dma.limit)
        self._transfer = transfer

    def run(self, *inputs: Any) -> Any:
        """The model's output for a batch, or its outputs as a tuple in the graph's order.

        Several inputs are given in the graph's order, or as one dict by name.
        """
        given, is_stacked = self._frames_of(inputs)
        if self.warns:
            self._warn_of_scales(given)
        count, step = len(next(iter(given.values()))), self._frames_per_transfer()
        wanted = self.design["outputs"]
        results = [np.empty((count, *item["shape"]), item["dtype"]) for item in wanted]
        for start in range(0, count, step):
            tensors = self._compute({name: x[start : start + step] for name, x in given.items()})
            for result, item in zip(results, wanted):
                result[start : start + step] = tensors[item["tensor"]]
        if not is_stacked:
            batch = self.design["inputs"][0]["shape"][:1]
            results = [_joined(result, batch) for result in results]
        return results[0] if len(results) == 1 else tuple(results)

    def close(self) -> None:
        """Frees the DMA's buffers."""
        if self._dma is not None:
            self._dma.close()

    def _frames_of(self, inputs: Any) -> tuple[dict[str, Array], bool]:
        """Each input with its frames on an axis of their own, and whether they came like that."""
        wanted = self.design["inputs"]
        names = [item["name"] for item in wanted]
        if len(inputs) == 1 and isinstance(inputs[0], dict):
            if set(inputs[0]) != set(names):
                raise ValueError(f"The model's inputs are {names}, not {list(inputs[0])}.")
            inputs = [inputs[0][name] for name in names]
        elif len(inputs) == 1 and len(names) > 1 and isinstance(inputs[0], (tuple, list)):
            inputs = inputs[0]
        if len(inputs) != len(names):
            raise ValueError(f"The model's inputs are {names}, but {len(inputs)} came.")
        split = [_split(np.asarray(x), item) for x, item in zip(inputs, wanted)]
        counts = {name: len(frames) for name, (frames, _) in zip(names, split)}
        sizes = set(counts.values()) - {1} or {1}  # a single frame serves them all
        if len(sizes) > 1:
            raise ValueError(f"The inputs hold different numbers of frames: {counts}.")
        count = sizes.pop()
        given = {item["tensor"]: _repeated(x, count) for item, (x, _) in zip(wanted, split)}
        return given, any(is_stacked for _, is_stacked in split)

    def _warn_of_scales(self, given: dict[str, Array]) -> None:
        for item, form in zip(self.design["inputs"], self.design["scoring"]["inputs"]):
            # An input of integers refuses what it cannot hold, and all the rest is in scale.
            if not form["takes_integers"] and (fault := scale_fault(given[item["tensor"]], form)):
                message = f"The values for {item['name']} {fault}. Give them as in training."
                warnings.warn(message, InputWarning, stacklevel=3)

    def _frames_per_transfer(self) -> int:
        largest = max(self.request_bytes, self.reply_bytes)
        if largest > self.max_transfer_bytes:
            limit = f"the DMA moves at most {self.max_transfer_bytes:,}"
            raise AcceleratorError(f"A frame takes {largest:,} bytes, but {limit}.")
        parts = ("inputs", "before", "receive", "after")
        values = max(math.prod(item["shape"]) for part in parts for item in self.design[part])
        return int(min(self.max_transfer_bytes // largest, max(1, _MOST_VALUES // values)))

    def _compute(self, given: dict[str, Array]) -> dict[str, Array]:
        design, count = self.design, len(next(iter(given.values())))
        tensors = dict(self._constants)
        for item in design["inputs"]:
            tensors[item["tensor"]] = _converted(given[item["tensor"]], item)
        run_steps(design["before"], tensors)
        parts = [pack(_repeated(tensors[port["tensor"]], count), port) for port in design["send"]]
        payload, wanted = np.concatenate(parts, axis=1).tobytes(), count * self.reply_bytes
        started = time.perf_counter()
        reply = self._transfer(payload, wanted)
        self.transfer_seconds += time.perf_counter() - started
        if len(reply) != wanted:
            raise AcceleratorError(
                f"The reply has {len(reply):,} bytes, and not {wanted:,}. "
                "Check that the hardware was built from the same folder as this driver."
            )
        rest = np.frombuffer(reply, np.uint8).reshape(count, self.reply_bytes)
        for port in design["receive"]:
            tensors[port["tensor"]] = unpack(rest[:, : port["bytes"]], port)
            rest = rest[:, port["bytes"] :]
        run_steps(design["after"], tensors)
        return tensors


def scale_fault(values: Array, form: Entry, divisor: float | None = None) -> str:
    """Why real values do not suit an input, to follow "The values", or "" if they may.

    It quotes none of them, so that Python shows a warning once and not for every frame.
    """
    if values.dtype.kind not in "biuf" or not values.size:
        return ""
    least, most = (float(end) / (divisor or 1) for end in (values.min(), values.max()))
    if math.isnan(least):
        return "hold NaN"
    low, high = form["real_range"] or (0, 0)
    reach, largest = max(-low, high), max(-least, most)
    if not reach:
        is_bytes = values.dtype == np.uint8 and most > 1 and not form["takes_integers"]
        return "are bytes, but it takes real numbers" if is_bytes and not divisor else ""
    takes = f"but it tells apart {low:.3g} to {high:.3g}"
    if largest > _TOO_LARGE * reach:
        return f"are large, {takes} only"
    if least < most and largest < _TOO_SMALL * reach:
        return f"are all near zero, {takes}"
    # A quantiser is meant to clip some values. Pixels have none to spare.
    if form["takes_pixels"] and max(low - least, most - high) > (high - low) / 100:
        return f"would be clipped, since its pixels stand for {low:.3g} to {high:.3g}"
    floor = -reach / 4
    if low > floor / 2 and least < floor:
        is_often = np.mean(values < floor * (divisor or 1)) > _MOST_NEGATIVE
        return f"are often negative, {takes} only" if is_often else ""
    return ""


def _split(values: Array, item: Entry) -> tuple[Array, bool]:
    shape = tuple(item["shape"])
    if values.shape == shape or (1, *values.shape) == shape:
        return values.reshape(1, *shape), False
    if values.shape[1:] == shape:
        return values, True
    if shape and values.ndim and values.shape[1:] == shape[1:] and len(values) % shape[0] == 0:
        return values.reshape(len(values) // shape[0], *shape), False
    raise ValueError(
        f"The input {item['name']} has the shape {values.shape}, but the model takes {shape}, "
        "or a multiple of that along the first axis."
    )


def _joined(frames: Array, batch: list[int]) -> Array:
    """Frames along the model's batch axis, if the output has that axis."""
    if list(frames.shape[1:2]) == batch and batch:
        return frames.reshape(len(frames) * batch[0], *frames.shape[2:])
    return frames[0] if len(frames) == 1 else frames


def _repeated(frames: Array, count: int) -> Array:
    return np.broadcast_to(frames, (count, *frames.shape[1:]))


def _converted(values: Array, item: Entry) -> Array:
    if values.dtype.kind not in "biuf":
        raise ValueError(f"The input {item['name']} must hold numbers, not {values.dtype}.")
    with np.errstate(invalid="ignore"):
        converted = values.astype(item["dtype"], copy=False)
    if converted.dtype.kind != "f" and not np.array_equal(converted, values):
        raise ValueError(f"The input {item['name']} has values that {item['dtype']} cannot hold.")
    return converted


# The bytes on the bus. A frame holds each port in turn. A port's values follow each other with no
# gap, from the lowest bit, in two's complement, and zeros fill its last word. Bipolar +1 is 1.


def _storage(bits: int) -> int:
    """The bytes of the narrowest numpy integer with that many bits."""
    return next(size for size in (1, 2, 4, 8) if bits <= 8 * size)


def pack(frames: Array, port: Entry) -> Array:
    """A row of bytes for each frame."""
    values, bits = frames.reshape(len(frames), -1), port["bits"]
    exact = values if bits <= 10 else values.astype(np.float64)  # so that the limits are exact
    is_held = (exact >= port["minimum"]) & (exact <= port["maximum"])
    if values.dtype.kind == "f":
        is_held &= values == np.floor(values)
    if port["bipolar"]:
        is_held &= values != 0
    if not is_held.all():
        raise ValueError(
            f"The hardware's input {port['tensor']} is {port['datatype']}, which cannot hold "
            f"{values[~is_held][0]:g}. Give the inputs in the form that the deployed model takes."
        )
    size = _storage(bits)
    codes = (values > 0 if port["bipolar"] else values.astype(np.int64)).astype(f"<u{size}", "C")
    data = codes.view(np.uint8)
    if bits < 8 * size:
        spread = np.unpackbits(data.reshape(-1, size), axis=1, count=bits, bitorder="little")
        data = np.packbits(spread.reshape(len(frames), -1), axis=1, bitorder="little")
    return np.pad(data, ((0, 0), (0, port["bytes"] - data.shape[1])))


def unpack(rows: Array, port: Entry) -> Array:
    """The frame in each row of bytes."""
    bits, size, count = port["bits"], _storage(port["bits"]), math.prod(port["shape"])
    if bits < 8 * size:
        spread = np.unpackbits(rows, axis=1, count=count * bits, bitorder="little")
        data = np.packbits(spread.reshape(-1, bits), axis=1, bitorder="little")
        data = np.pad(data, ((0, 0), (0, size - data.shape[1])))
    else:
        data = rows[:, : count * size]
    values = np.ascontiguousarray(data).view(f"<u{size}")
    if port["bipolar"]:
        values = 2 * values.astype(np.int8) - 1
    elif port["minimum"] < 0:
        values = (values.astype(np.int64) << (64 - bits)) >> (64 - bits)
    return values.astype(port["dtype"]).reshape(len(rows), *port["shape"])


# The host's nodes. Every array has the frames on axis 0, and a constant has one frame. The axes in
# a step count that axis too.


def run_steps(steps: list[Entry], tensors: dict[str, Array]) -> None:
    for step in steps:
        operands = [tensors[name] if name else None for name in step["inputs"]]
        with np.errstate(all="ignore"):
            result = OPS[step["op"]](step, *operands).astype(step["dtype"], copy=False)
        tensors[step["output"]] = result.reshape(len(result), *step["shape"])


def _aligned(*operands: Array) -> list[Array]:
    """Operands of one rank, so that they broadcast as they do in the model."""
    rank = max(x.ndim for x in operands)
    return [x.reshape(len(x), *[1] * (rank - x.ndim), *x.shape[1:]) for x in operands]


def _along(values: Array, axis: int, like: Array) -> Array:
    """One value, or one for each channel, shaped to broadcast along an axis of `like`."""
    shape = [len(values), *[1] * (like.ndim - 1)]
    if values[0].size > 1:
        shape[axis] = values[0].size
    return values.reshape(shape)


def _each(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda _, *operands: function(*_aligned(*operands))


def _over_all(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda _, *operands: reduce(function, _aligned(*operands))


def _over_axes(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda step, x: function(x, axis=tuple(step["axes"]))


def _divide(top: Array, bottom: Array) -> Array:
    return top / bottom if top.dtype.kind == "f" else (top - np.fmod(top, bottom)) // bottom


def _signs(x: Array) -> Array:
    return np.where(x >= 0, 1, -1).astype(x.dtype)


def _clip(_: Entry, x: Array, low: Array = None, high: Array = None) -> Array:
    x = x if low is None else np.maximum(*_aligned(x, low))
    return x if high is None else np.minimum(*_aligned(x, high))


def _concat(step: Entry, *operands: Array) -> Array:
    count = max(map(len, operands))
    return np.concatenate([_repeated(x, count) for x in operands], step["axis"])


def _take(_: Entry, x: Array, table: Array) -> Array:
    """Moves values about. The table counts them from 1, and its 0 stands for padding."""
    return np.pad(x.reshape(len(x), -1), ((0, 0), (1, 0)))[:, table[0]]


def _gather(step: Entry, table: Array, indices: Array) -> Array:
    size = table.shape[step["axis"]]
    if ((indices < -size) | (indices >= size)).any():
        raise ValueError(f"{step['node']} has {size:,} entries, and an index lies beyond them.")
    axis = step["axis"] - 1
    return np.moveaxis(table[0].take(indices.astype(np.intp), axis), axis, 0)  # 32 bits on a Zynq


def _convolve(step: Entry, x: Array, windows: Array, weights: Array, bias: Array = None) -> Array:
    """`windows` has the pixel under each tap for each output pixel, counted as in `_take`."""
    groups, (taps, pixels) = step["group"], windows.shape[1:]
    columns = _take(step, x.reshape(len(x) * x.shape[1] * x.shape[2], -1), windows)
    depth = x.shape[2] // groups * taps
    rows = weights.reshape(len(weights), 1, groups, -1, depth)
    sums = rows @ columns.reshape(*x.shape[:2], groups, depth, pixels)
    sums = sums.reshape(*sums.shape[:2], -1, pixels)
    return sums if bias is None else sums + _along(bias, 2, sums)


def _log_softmax(step: Entry, x: Array) -> Array:
    axes = tuple(step["axes"])
    x = x - x.max(axes, keepdims=True)
    return x - np.log(np.exp(x).sum(axes, keepdims=True))


def _softmax(step: Entry, x: Array) -> Array:
    axes = tuple(step["axes"])
    x = np.exp(x - x.max(axes, keepdims=True))
    return x / x.sum(axes, keepdims=True)


def _top_indices(step: Entry, x: Array) -> Array:
    keys = -x.astype(np.float64) if step["largest"] else x
    return np.argsort(keys, step["axis"], "stable").take(np.arange(step["k"]), step["axis"])


def _gemm(step: Entry, a: Array, b: Array, c: Array = None) -> Array:
    a, b = (x.swapaxes(1, 2) if step[key] else x for x, key in ((a, "transA"), (b, "transB")))
    product = step["alpha"] * (a @ b)
    return product if c is None else np.add(*_aligned(product, step["beta"] * c))


def _normalise(step: Entry, x: Array, *parameters: Array) -> Array:
    scale, bias, mean, variance = (_along(values, 2, x) for values in parameters)
    return (x - mean) / np.sqrt(variance + step["epsilon"]) * scale + bias


def _quantise_linear(step: Entry, x: Array, scale: Array, zero: Array = None) -> Array:
    levels, limits = np.rint(x / _along(scale, step["axis"], x)), np.iinfo(step["dtype"])
    levels = levels if zero is None else levels + _along(zero, step["axis"], x)
    return np.clip(levels, limits.min, limits.max)


def _dequantise_linear(step: Entry, x: Array, scale: Array, zero: Array = None) -> Array:
    levels = x if zero is None else x.astype(np.int64) - _along(zero, step["axis"], x)
    return levels.astype(scale.dtype) * _along(scale, step["axis"], x)


_ROUNDING: dict[str, Callable[[Array], Array]] = {
    "ROUND": np.rint,
    "HALF_EVEN": np.rint,
    "CEIL": np.ceil,
    "FLOOR": np.floor,
    "DOWN": np.trunc,
    "UP": lambda x: np.sign(x) * np.ceil(abs(x)),
    "HALF_UP": lambda x: np.sign(x) * np.floor(abs(x) + 0.5),
    "HALF_DOWN": lambda x: np.sign(x) * np.ceil(abs(x) - 0.5),
}


def _quant(step: Entry, *operands: Array) -> Array:
    x, scale, zero, bits = _aligned(*operands)
    levels, span = x / scale + zero, 2 ** bits.astype(x.dtype)
    if step["signed"] and (bits == 1).all():
        return (_signs(levels) - zero) * scale
    if step["signed"]:
        levels = np.clip(levels, step["narrow"] - span / 2, span / 2 - 1)
    else:
        levels = np.clip(levels, 0, span - 1 - step["narrow"])
    return (_ROUNDING[step["rounding"]](levels) - zero) * scale


def _multi_threshold(step: Entry, x: Array, thresholds: Array) -> Array:
    rows = np.sort(thresholds[0], axis=1)
    channels = np.moveaxis(x, step["axis"], 0) if len(rows) > 1 else x[None]
    counts = np.stack([np.searchsorted(row, c, "right") for row, c in zip(rows, channels)])
    counts = np.moveaxis(counts, 0, step["axis"]) if len(rows) > 1 else counts[0]
    return np.where(np.isnan(x), 0, counts).astype(np.float32) * step["scale"] + step["bias"]


OPS: dict[str, Callable[..., Array]] = {
    "Abs": _each(np.abs),
    "Add": _each(np.add),
    "And": _each(np.logical_and),
    "BatchNormalization": _normalise,
    "BipolarQuant": _each(lambda x, scale: _signs(x) * scale),
    "Ceil": _each(np.ceil),
    "Clip": _clip,
    "Concat": _concat,
    "Conv": _convolve,
    "Copy": lambda _, x: x,  # every step's result gets its own shape and type
    "DequantizeLinear": _dequantise_linear,
    "Div": _each(_divide),
    "Elu": lambda step, x: np.where(x < 0, step["alpha"] * np.expm1(x), x),
    "Equal": _each(np.equal),
    "Erf": _each(np.vectorize(math.erf, otypes=[float])),
    "Exp": _each(np.exp),
    "Floor": _each(np.floor),
    "Gather": _gather,
    "Gemm": _gemm,
    "Greater": _each(np.greater),
    "GreaterOrEqual": _each(np.greater_equal),
    "HardSigmoid": lambda step, x: np.clip(step["alpha"] * x + step["beta"], 0, 1),
    "HardSwish": _each(lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    "LeakyRelu": lambda step, x: np.where(x < 0, step["alpha"] * x, x),
    "Less": _each(np.less),
    "LessOrEqual": _each(np.less_equal),
    "Log": _each(np.log),
    "LogSoftmax": _log_softmax,
    "MatMul": _each(np.matmul),
    "Max": _over_all(np.maximum),
    "Min": _over_all(np.minimum),
    "Mul": _each(np.multiply),
    "MultiThreshold": _multi_threshold,
    "Neg": _each(np.negative),
    "Not": _each(np.logical_not),
    "Or": _each(np.logical_or),
    "Pow": _each(np.power),
    "PRelu": _each(lambda x, slope: np.where(x < 0, slope * x, x)),
    "Quant": _quant,
    "QuantizeLinear": _quantise_linear,
    "Reciprocal": _each(np.reciprocal),
    "ReduceMax": _over_axes(np.max),
    "ReduceMean": _over_axes(np.mean),
    "ReduceMin": _over_axes(np.min),
    "ReduceSum": _over_axes(np.sum),
    "Relu": _each(lambda x: np.maximum(x, 0)),
    "Round": _each(np.rint),
    "Sigmoid": _each(lambda x: 1 / (1 + np.exp(-x))),
    "Sign": _each(np.sign),
    "Softmax": _softmax,
    "Softplus": _each(lambda x: np.logaddexp(x, 0)),
    "Sqrt": _each(np.sqrt),
    "Sub": _each(np.subtract),
    "Sum": _over_all(np.add),
    "Take": _take,
    "Tanh": _each(np.tanh),
    "TopIndices": _top_indices,
    "TopValues": lambda step, x: np.take_along_axis(x, _top_indices(step, x), step["axis"]),
    "Transpose": lambda step, x: x.transpose(0, *step["axes"]),
    "Where": _each(np.where),
}


class Dma:
    """The board's AXI DMA, as a `transfer` function. Making one loads the bitfile."""

    _CONTROL, _RESET = 0x00, 0x04  # the register MM2S_DMACR, and its bit that resets both channels
    _STATUS = (0x04, 0x34)  # MM2S_DMASR and S2MM_DMASR
    _SPARE_SECONDS = 2.0
    _BUSY_SECONDS = 0.002  # of polling without a pause

    def __init__(self, folder: Path, design: Entry, timeout: float | None = None) -> None:
        try:
            import pynq
        except ImportError as cause:
            raise AcceleratorError(
                f"pynq cannot be imported ({cause}). On the board, run as root in PYNQ's Python. "
                "Elsewhere, give Accelerator(transfer=...)."
            ) from cause
        self._pynq, self._bitfile, self._design = pynq, folder / design["bitfile"], design
        self._timeout = timeout
        self._buffers: dict[str, Any] = {}
        self._load()
        self.limit = self._dma.buffer_max_size
        self.reset()

    def _load(self) -> None:
        try:
            self._overlay = self._pynq.Overlay(str(self._bitfile))
        except OSError as cause:
            raise AcceleratorError(
                f"{self._bitfile} cannot be loaded: {cause}. Build it with build.tcl, and copy its "
                ".hwh file too. A bitfile with another name is of another design."
            ) from cause
        self._dma = self._overlay.axi_dma_0
        self._set_clock()

    def _set_clock(self) -> None:
        """Sets the fastest clock that Vivado's timing covers.

        Loading sets only the dividers, and the board may feed them faster than Vivado assumed.
        """
        most, handoff = self._design["clock_mhz"], self._bitfile.with_suffix(".hwh")
        text = handoff.read_text("utf-8", "replace") if handoff.is_file() else ""
        timed = re.search(r'CLKFREQUENCY="(\d+)"[^>]*NAME="s_axi_lite_aclk"', text)
        most = int(timed[1]) / 1e6 if timed else most
        for percent in range(100, 0, -1):
            with warnings.catch_warnings():  # that it takes the nearest, which may be higher
                warnings.simplefilter("ignore")
                self._pynq.Clocks.fclk0_mhz = most * percent / 100
            self.clock_mhz = self._pynq.Clocks.fclk0_mhz
            if self.clock_mhz <= most * 1.0005:
                return
        raise AcceleratorError(f"The board cannot make a clock of {most:g} MHz or less.")

    def reset(self) -> None:
        """Resets the DMA, and with it the shell, whose reset is the DMA's reset output."""
        registers = self._dma.mmio
        registers.write(self._CONTROL, self._RESET)
        if not self._comes_true(lambda: not registers.read(self._CONTROL) & self._RESET, 1.0):
            self._load()  # it waits for a transfer that never ends
        self._dma.recvchannel.start()
        self._dma.sendchannel.start()

    def _comes_true(self, condition: Callable[[], bool], seconds: float) -> bool:
        started = time.monotonic()
        while not condition():
            waited = time.monotonic() - started
            if waited > seconds:
                return condition()
            if waited > self._BUSY_SECONDS:
                time.sleep(min(waited / 100, 0.01))
        return True

    def _buffer(self, role: str, size: int) -> Any:
        """Contiguous memory, which begins at a page and so is aligned to the bus."""
        if role in self._buffers and self._buffers[role].nbytes < size:
            self._buffers.pop(role).freebuffer()
        if role not in self._buffers:
            self._buffers[role] = self._pynq.allocate(shape=(size,), dtype=np.uint8)
            self._buffers[role].flush()  # or its first contents could later land on a reply
        return self._buffers[role]

    def __call__(self, payload: bytes, reply_bytes: int) -> bytes:
        request, reply = self._buffer("request", len(payload)), self._buffer("reply", reply_bytes)
        request[: len(payload)] = np.frombuffer(payload, np.uint8)
        send, receive = self._dma.sendchannel, self._dma.recvchannel
        try:
            receive.transfer(reply, nbytes=reply_bytes)  # first, so that the reply has a place
            send.transfer(request, nbytes=len(payload))  # this flushes the cache
            self._await(send, receive, len(payload))
            send.wait()
            receive.wait()  # this invalidates the cache
        except BaseException:  # also an interrupt, which would leave half a transfer behind
            self.reset()
            raise
        if receive.transferred != reply_bytes:
            reply_bytes = receive.transferred
            self.reset()
        return bytes(reply[:reply_bytes].tobytes())

    def _await(self, send: Any, receive: Any, size: int) -> None:
        """Waits for both channels. Their own `wait` would do so for ever."""
        frames = size / sum(port["bytes"] for port in self._design["send"])
        longest = frames * self._design["most_cycles_per_frame"] / (self.clock_mhz * 1e6)
        seconds = self._SPARE_SECONDS + longest if self._timeout is None else self._timeout
        has_ended = self._comes_true(
            lambda: (receive.idle and send.idle) or send.error or receive.error, seconds
        )
        if has_ended and not (send.error or receive.error):
            return
        status = " and ".join(f"{self._dma.mmio.read(place):#06x}" for place in self._STATUS)
        state = f"The DMA's status was {status}. The DMA and the design have been reset."
        if has_ended:
            raise AcceleratorError(
                "The DMA failed: a buffer lies outside the memory that it reaches, or the reply "
                f"is too long, as from another design's bitfile. {state}"
            )
        stage = "took the input, but did not finish its reply" if send.idle else "left input unread"
        raise AcceleratorTimeout(f"Timed out after {seconds:.3g} s: the design {stage}. {state}")

    def close(self) -> None:
        while self._buffers:
            self._buffers.popitem()[1].freebuffer()
