"""The RTL of the layers that scan an image: sliding windows, padding, resampling and pools."""

from collections.abc import Sequence
from math import prod

import numpy as np

from stitchboard.model.ops.finn.channelwise import GlobalAccPool
from stitchboard.model.ops.finn.crops import Crop
from stitchboard.model.ops.finn.images import DownSampler, Padding, PixelPadding, Upsample
from stitchboard.model.ops.finn.layer import Layer
from stitchboard.model.ops.finn.pools import Pool, StreamingMaxPool
from stitchboard.model.ops.finn.sliding_window import SlidingWindow
from stitchboard.passes.builtin.contract import (
    Beats,
    Constants,
    LayerRtl,
    Module,
    Parameters,
    implements,
    rank_parameters,
    type_parameters,
)
from stitchboard.passes.builtin.memories import STYLES, buffer_parameters
from stitchboard.passes.builtin.repetition import Repetition

Pair = Sequence[int]  # for rows and for columns


@implements(SlidingWindow)
class SlidingWindowRtl(LayerRtl[SlidingWindow]):
    def module(self, constants: Constants) -> Module:
        layer, window = self.layer, self.layer.window
        parameters = _moved_image(layer) | _kernel(window.kernel)
        parameters |= _by_axis("STRIDE", window.strides) | _by_axis("DILATION", window.dilations)
        stream = layer.streams_in[0]
        row = stream.shape[2] * stream.shape[3] // stream.per_beat * window.dilations[0]
        is_parallel = layer.is_parallel or layer.taps == 1
        depth = row if is_parallel else row * (window.kernel[0] + window.strides[0] - 1)
        parameters |= buffer_parameters(layer.ram_style, stream.width, depth)
        if is_parallel:
            return Module("sb_parallel_window", parameters)
        return Module("sb_window", parameters | {"DEPTHWISE": layer.depthwise})

    @property
    def alternatives(self) -> dict[str, Sequence[object]]:
        return {"ram_style": STYLES}

    def beats_given(self, taken: Beats) -> Beats:
        window = self.layer.window
        first = [(n - 1) * gap for n, gap in zip(window.kernel, window.dilations, strict=True)]
        return _beats_on_grid(self.layer, taken, first, window.strides)


@implements(Padding)
class PaddingRtl(LayerRtl[Padding]):
    def module(self, constants: Constants) -> Module:
        sides = dict(zip(("TOP", "LEFT", "BOTTOM", "RIGHT"), self.layer.pads, strict=True))
        return Module("sb_padding", _moved_image(self.layer) | sides)

    def beats_given(self, taken: Beats) -> Beats:
        image, row, column, beat = _next_place(self.layer, taken)
        stream, (top, left, *_) = self.layer.streams_out[0], self.layer.pads
        _, rows, columns, channels = stream.shape
        groups = channels // stream.per_beat
        within = ((row + top) * columns + column + left) * groups + beat
        has_begun = row + column + beat > 0  # a border waits for its image
        return image * rows * columns * groups + np.where(has_begun, within, 0)


@implements(PixelPadding)
class PixelPaddingRtl(LayerRtl[PixelPadding]):
    def module(self, constants: Constants) -> Module:
        strides = _by_axis("STRIDE", self.layer.strides)
        return Module("sb_pixel_padding", _moved_image(self.layer) | strides)

    def beats_given(self, taken: Beats) -> Beats:
        image, row, column, beat = _next_place(self.layer, taken)
        stream, (down, across) = self.layer.streams_out[0], self.layer.strides
        _, rows, columns, channels = stream.shape
        pixels = (image * rows + row * down) * columns + column * across
        return pixels * (channels // stream.per_beat) + beat


@implements(Upsample)
class UpsampleRtl(LayerRtl[Upsample]):
    @property
    def _repetition(self) -> Repetition:
        (rows, columns), (height, width) = self.layer.image, self.layer.target
        pixel = self.layer.channels // self.layer.streams_in[0].per_beat
        return Repetition([(columns * pixel, height // rows), (pixel, width // columns)])

    def module(self, constants: Constants) -> Module:
        width = self.layer.streams_in[0].width
        return Module("sb_repeat", {"WIDTH": width, **self._repetition.parameters()})

    def unsupported(self) -> str | None:
        sides = zip(self.layer.image, self.layer.target, strict=True)
        return "upsampling by a fraction" if any(new % old for old, new in sides) else None

    def beats_given(self, taken: Beats) -> Beats:
        return self._repetition.beats_given(taken)


@implements(Crop)
class CropRtl(LayerRtl[Crop]):
    @property
    def _sizes(self) -> tuple[int, int, int]:
        """The rows and the columns of the input, and the beats of a pixel."""
        layer = self.layer
        return max(layer.image[0], 1), layer.image[1], layer.channels // layer.given.per_beat

    def module(self, constants: Constants) -> Module:
        names = ("WIDTH", "ROWS", "COLUMNS", "GROUPS", "TOP", "BOTTOM", "LEFT", "RIGHT")
        values = (self.layer.given.width, *self._sizes, *self.layer.margins)
        return Module("sb_crop", dict(zip(names, values, strict=True)))

    def beats_given(self, taken: Beats) -> Beats:
        (rows, columns, pixel), (top, _, left, _) = self._sizes, self.layer.margins
        height, line = self.layer.kept[0], self.layer.kept[1] * pixel
        lines, rest = np.divmod(taken, columns * pixel)
        image, row = np.divmod(lines, rows)
        within = np.clip(rest - left * pixel, 0, line) * (top <= row) * (row < top + height)
        return np.asarray((image * height + np.clip(row - top, 0, height)) * line + within)


@implements(DownSampler)
class DownSamplerRtl(LayerRtl[DownSampler]):
    def module(self, constants: Constants) -> Module:
        strides = _by_axis("STRIDE", [self.layer.stride] * 2)
        return Module("sb_downsampler", _moved_image(self.layer) | strides)

    def beats_given(self, taken: Beats) -> Beats:
        return _beats_on_grid(self.layer, taken, (0, 0), [self.layer.stride] * 2)


@implements(Pool)
class PoolRtl(LayerRtl[Pool]):
    def module(self, constants: Constants) -> Module:
        layer, taps, shift = self.layer, prod(self.layer.kernel), 0
        if layer.function == "QuantAvgPool":
            largest = taps * (2**layer.input_type.bits - 1)
            shift = max(0, largest.bit_length() - layer.output_type.bits)
        geometry = {"GROUPS": 1, "ROWS": 1, "COLUMNS": taps, **_kernel((1, taps))}
        return _pool(layer, geometry, layer.function != "MaxPool", shift)

    def unsupported(self) -> str | None:
        function = self.layer.function
        return None if function in ("MaxPool", "QuantAvgPool", "AccPool") else function

    def beats_given(self, taken: Beats) -> Beats:
        return self._in_even_runs(taken)


@implements(StreamingMaxPool)
class StreamingMaxPoolRtl(LayerRtl[StreamingMaxPool]):
    def module(self, constants: Constants) -> Module:
        layer, window = self.layer, self.layer.window
        geometry = _image(layer) | _kernel(window.kernel) | {"KEEP_PARTIAL": window.round_up}
        return _pool(layer, geometry, sums=False)

    def beats_given(self, taken: Beats) -> Beats:
        kernel = self.layer.window.kernel
        return _beats_on_grid(self.layer, taken, [size - 1 for size in kernel], kernel)


@implements(GlobalAccPool)
class GlobalAccPoolRtl(LayerRtl[GlobalAccPool]):
    def module(self, constants: Constants) -> Module:
        return _pool(self.layer, _image(self.layer) | _kernel(self.layer.vectors[1:]), sums=True)

    def beats_given(self, taken: Beats) -> Beats:
        layer, images = self.layer, self.layer.vectors[0]
        read, given = layer.streams_in[0].beats // images, layer.streams_out[0].beats // images
        whole, rest = np.divmod(taken, read)
        return np.asarray(whole * given + np.maximum(rest - (read - given), 0))


def _image(layer: Layer) -> Parameters:
    stream = layer.streams_in[0]
    _, rows, columns, channels = stream.shape
    return {"GROUPS": channels // stream.per_beat, "ROWS": rows, "COLUMNS": columns}


def _moved_image(layer: Layer) -> Parameters:
    return {"WIDTH": layer.streams_in[0].width, **_image(layer)}


def _kernel(kernel: Pair) -> Parameters:
    return {"KERNEL_ROWS": kernel[0], "KERNEL_COLUMNS": kernel[1]}


def _by_axis(name: str, pair: Pair) -> Parameters:
    return {f"ROW_{name}": pair[0], f"COLUMN_{name}": pair[1]}


def _pool(layer: Layer, geometry: Parameters, sums: bool, shift: int = 0) -> Module:
    taken, given = layer.streams_in[0], layer.streams_out[0]
    types = (type_parameters if sums else rank_parameters)("IN", taken.datatype)
    arithmetic: Parameters = {"SUM": sums, "SHIFT": shift, "OUT_BITS": given.datatype.bits}
    return Module("sb_pool", {"PE": taken.per_beat, **geometry, **types, **arithmetic})


def _next_place(layer: Layer, taken: Beats) -> tuple[Beats, Beats, Beats, Beats]:
    """The image, row, column and beat of the pixel that comes next."""
    stream = layer.streams_in[0]
    _, rows, columns, channels = stream.shape
    pixel, beat = np.divmod(taken, channels // stream.per_beat)
    line, column = np.divmod(pixel, columns)
    return line // rows, line % rows, column, beat


def _beats_on_grid(layer: Layer, taken: Beats, first: Pair, strides: Pair) -> Beats:
    """The beats given by a layer that answers the pixel `first`, and then one at every stride."""
    image, row, column, beat = _next_place(layer, taken)
    source, result = layer.streams_in[0], layer.streams_out[0]
    _, rows, columns, channels = result.shape

    def before(place: Beats, axis: int) -> Beats:
        passed = np.maximum(-((first[axis] - place) // strides[axis]), 0)
        return np.where(place < source.shape[1 + axis], passed, result.shape[1 + axis])

    done_rows, done_columns = before(row, 0), before(column, 1)
    row_gives, column_gives = before(row + 1, 0) - done_rows, before(column + 1, 1) - done_columns
    pixels = (image * rows + done_rows) * columns + row_gives * done_columns
    per_pixel = channels // result.per_beat
    # A window that takes more beats than a pixel comes from line buffers, and is counted whole.
    is_direct = per_pixel == source.shape[-1] // source.per_beat
    return np.asarray(pixels * per_pixel + is_direct * row_gives * column_gives * beat)
