"""ConvolutionInputGenerator: the sliding window in front of a convolution or a pool."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil, prod
from typing import ClassVar, Self

from stitchboard.model.ir.datatypes import DataType
from stitchboard.model.ir.diagnostics import Diagnostic, error, warning
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import shape_text, static_shape
from stitchboard.model.ops.attributes import INT, Attr, Values, flag, size, sizes
from stitchboard.model.ops.definition import Family
from stitchboard.model.ops.finn import common
from stitchboard.model.ops.finn.common import PARALLEL, LayerFamily, OldName
from stitchboard.model.ops.finn.dialects import Dialect
from stitchboard.model.ops.finn.layer import Folding, Layer, Stream, Style, WindowStream
from stitchboard.model.ops.finn.resources import (
    BRAM_BITS,
    URAM_BITS,
    Resources,
    blocks_across,
    efficiency,
    uram_blocks,
)
from stitchboard.model.ops.windows import Window

_WINDOW_LOGIC = 300
_CASCADE = 16384  # the deepest shape of one block RAM


@dataclass(frozen=True)
class SlidingWindow(Layer):
    KEEPS_ROWS_APART = True
    FINN_SOURCES: ClassVar = {
        "v0.9": "{top}_wrapper.v {top}_impl.sv",
        "v0.10": "{top}_wrapper.v {top}_impl.sv swg_pkg.sv swg_common.sv",
        "finn-plus": "{top}_wrapper.v {top}_impl.sv lib/swg/swg_pkg.sv lib/swg/swg_common.sv",
    }
    KEEPS_DATATYPE = True
    FOLLOWS_INPUT_TYPE = ("outputDataType",)
    simd: int
    channels: int
    image: tuple[int, ...]
    stated_output: tuple[int, ...]
    window: Window
    input_type: DataType
    output_type: DataType
    depthwise: bool
    wants_parallel: bool
    is_1d: bool
    ram_style: str
    prefers_hls: bool = False

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        return cls(
            style,
            values["SIMD"],
            values["IFMChannels"],
            values["IFMDim"],
            values["OFMDim"],
            Window.of(values["ConvKernelDim"], values["Stride"], values["Dilation"]),
            values["inputDataType"],
            values["outputDataType"],
            bool(values["depthwise"]),
            bool(values.get(PARALLEL)),
            bool(values.get("is1D")),
            values["ram_style"],
            values.get("preferred_impl_style") == Style.HLS,
        )

    @property
    def taps(self) -> int:
        return prod(self.window.kernel)

    @property
    def output_image(self) -> tuple[int, ...]:
        return static_shape(self.window.positions(self.image)) or ()

    @property
    def _suits_hls(self) -> bool:
        pairs = (self.image, self.window.kernel, self.window.strides)
        is_square = all(len(set(pair)) == 1 for pair in pairs)
        return self.is_1d or (is_square and max(self.window.dilations) == 1)

    @property
    def _is_built_in_hls(self) -> bool:
        """Whether it is HLS, or is abstract and would be specialised to HLS."""
        if self.style is Style.ABSTRACT:
            return self.prefers_hls and self._suits_hls and self.dialect is Dialect.V0_10
        return self.style is Style.HLS

    @property
    def is_parallel(self) -> bool:
        """Whether the whole window leaves in one beat."""
        if not self._is_built_in_hls:
            return self.wants_parallel or self.taps == 1
        plain = {*self.window.strides, *self.window.dilations} == {1} and not self.depthwise
        fits = self.simd == self.channels and self.ram_style in ("auto", "distributed")
        return self.is_1d and self.wants_parallel and plain and fits

    @property
    def foldings(self) -> Sequence[Folding]:
        return [Folding("SIMD", self.simd, self.channels, "IFMChannels")]

    def folding_values(self, max_weight_bits: int, may_be_parallel: bool) -> dict[str, list[int]]:
        has_choice = self.taps > 1 and (may_be_parallel or not self.depthwise)
        # FINN's code generator fails on a parallel window with only one or two places.
        has_choice = has_choice and prod(self.output_image) > 2
        values = super().folding_values(max_weight_bits, may_be_parallel)
        return values | {PARALLEL: [0, 1] if has_choice else [0]}

    def coupled_values(self, changes: Values) -> Values:
        if self.depthwise or self.taps == 1:
            return {}
        if changes.get(PARALLEL):
            return {"SIMD": self.channels}
        return {PARALLEL: 0} if changes.get("SIMD", self.channels) != self.channels else {}

    @property
    def streams_in(self) -> Sequence[Stream]:
        shape = (1, *self.image, self.channels)
        return [Stream(shape, self.input_type, self.simd, "inputDataType")]

    @property
    def streams_out(self) -> Sequence[Stream]:
        shape = (1, *self.output_image, self.taps * self.channels)
        return [Stream(shape, self.output_type, self.simd * (self.taps if self.is_parallel else 1))]

    @property
    def window_out(self) -> WindowStream:
        together = self.taps if self.is_parallel else 1
        return WindowStream(
            self.taps, self.channels, self.simd, self.depthwise, together, "SIMD", PARALLEL
        )

    @property
    def shows_folding(self) -> bool:
        return self.simd != self.channels

    @property
    def alternatives(self) -> Sequence[Values]:
        return [{"ram_style": style} for style in ("block", "distributed", "ultra")]

    def count_cycles(self) -> int:
        if not self._is_built_in_hls:
            return self._rtl_cycles()
        return self._hls_1d_cycles() if self.is_1d else self._hls_2d_cycles()

    def along_line(self) -> tuple[int, int, int, int, int]:
        """The width, output width, kernel, stride and dilation along a 1-D layer's long axis."""
        axis, window = (0 if self.image[1] == 1 else 1), self.window
        pairs = (self.image, self.output_image, window.kernel, window.strides, window.dilations)
        width, out, kernel, stride, dilation = (pair[axis] for pair in pairs)
        return width, out, kernel, stride, dilation

    def _rtl_cycles(self) -> int:
        folds = self.channels // self.simd
        if self.is_parallel:
            return prod(self.image) * folds + 2
        if 1 in self.image:
            width, out, kernel, stride, _ = self.along_line()
            if self.depthwise and self.dialect is Dialect.PLUS:
                writing = out * kernel * folds + (folds - 1) * kernel
                return max(writing, (width + (kernel - 1) * (stride - 1)) * folds) + 2
            extra = folds * (kernel - 1) * (stride - 1) - (kernel - 1) if self.depthwise else 0
            return out * kernel * folds + 2 + extra
        width, (out_height, out_width) = self.image[1], self.output_image
        (span_height, span_width), (step_down, step_across) = self.window.spans, self.window.strides
        fill = ((span_height - 1) * width + span_width) * folds
        row = max(out_width * self.taps * folds, step_across * width * folds)
        if self.depthwise:
            row += out_width * (step_across - 1) * (folds - 1)
            fill += (step_down - 1) * width * folds
        return fill + out_height * row

    def _hls_2d_cycles(self) -> int:
        folds, width, window = self.channels // self.simd, self.image[1], self.window
        out_height, out_width = self.output_image
        row = max(out_width * self.taps * folds, window.strides[1] * width * folds)
        return width * window.kernel[0] * window.dilations[0] * folds + out_height * row

    def _hls_1d_cycles(self) -> int:
        folds = self.channels // self.simd
        width, out, kernel, stride, dilation = self.along_line()
        if self.is_parallel:
            return kernel + out
        if not self.depthwise:
            return 1 + out * kernel * folds
        if dilation > 1 or stride > 2:
            return width * folds + out * kernel * folds
        return 1 + out * kernel * folds + (folds - 1) * (kernel - 1)

    def count_resources(self, is_versal: bool) -> Resources:
        bits = 0
        if self.style is not Style.HLS:
            luts, bram, uram, bits = self._rtl_buffer()
        else:
            luts, bram, uram = self._hls_line() if self.is_1d else self._hls_rows()
        if self.ram_style == "distributed":
            return Resources(_WINDOW_LOGIC + luts)
        if self.ram_style == "ultra":
            used = efficiency(bits, uram, URAM_BITS) if self.dialect is Dialect.PLUS else 1
            return Resources(_WINDOW_LOGIC, uram=uram, uram_efficiency=used)
        return Resources(_WINDOW_LOGIC, bram=bram)

    def _rtl_buffer(self) -> tuple[int, int, int, int]:
        """The buffer as LUTs, as block RAM, as UltraRAM, and the bits that those blocks hold."""
        width, folds, across = self.streams_in[0].width, self.channels // self.simd, self.image[1]
        (tall, wide), (down, along) = self.window.spans, self.window.strides
        span = (tall - 1) * across + wide - 1
        if self.is_parallel:
            depth = span * folds + 2
            count = 0 if 1 in self.image else self.window.kernel[0] - 1
            each = across - wide + across * (self.window.dilations[0] - 1)
        else:
            skipped = max(0, along - 1 - self.taps) + max(0, (down - 1) * across - self.taps)
            count, depth = 1, (span + 1 + skipped) * folds
            each = depth
        bram = ceil(each / _CASCADE) * blocks_across(width, each)
        if each > _CASCADE:  # the last block of a cascade can take a wider shape
            bram -= blocks_across(width, each) - blocks_across(width, each % _CASCADE)
        uram = count * uram_blocks(width, each)
        return width * ceil(depth / 38), count * bram, uram, count * width * each

    def _hls_rows(self) -> tuple[int, int, int]:
        width, depth = self.streams_in[0].width, self.image[0] * self.channels // self.simd
        rows = self.window.kernel[0] + self.window.strides[0]
        uram = ceil(width / 64) * ceil(depth / 4096)
        return rows * width * ceil(depth / 64), rows * blocks_across(width, depth), rows * uram

    def _hls_line(self) -> tuple[int, int, int]:
        width = self.streams_in[0].width
        line, _, kernel, stride, dilation = self.along_line()
        if self.is_parallel:
            return ceil(width * (kernel + 1) / 64), 0, 0
        kept = line if dilation > 1 or stride > 2 else kernel
        length = kept if self.depthwise else kernel - 1
        depth = length * self.channels // self.simd
        bram = blocks_across(width, depth) * ceil(depth / BRAM_BITS)
        return ceil(width * depth / 64), bram, uram_blocks(width, depth)

    def check_layer(self) -> Iterator[Diagnostic]:
        misfit = list(self.window.check(self.image))
        yield from misfit
        if not misfit and self.stated_output != self.output_image:
            yield error(
                "layer.output-size",
                f"OFMDim is {shape_text(self.stated_output)}, but the window gives "
                f"{shape_text(self.output_image)}.",
                attribute="OFMDim",
                suggestion=self.output_image,
            )
        if self.output_type != self.input_type:
            yield error(
                "layer.datatypes",
                f"outputDataType={self.output_type} must equal inputDataType={self.input_type}.",
                attribute="outputDataType",
                suggestion=self.input_type.name,
            )
        if self.style is Style.RTL:
            yield from self._check_rtl()
        elif self.style is Style.HLS and not self._suits_hls:
            message = (
                "A 2-D HLS window needs a square image, kernel and stride, and no dilation. "
                "Use the RTL window."
            )
            yield error("layer.hls-window", message)

    def _check_rtl(self) -> Iterator[Diagnostic]:
        needs_all = self.is_parallel and not self.depthwise and self.taps > 1
        if needs_all and self.simd != self.channels and self.is_folded_legally:
            yield error(
                "fold.parallel-window",
                f"SIMD={self.simd} is not allowed with parallel_window=1, which takes all "
                f"channels at once. Legal: {self.channels}.",
                attribute="SIMD",
                suggestion=self.channels,
            )
        if self.is_parallel and self.is_folded_legally and self._has_few_beats(self.simd):
            yield self._few_beats_warning()
        if any(step > side for step, side in zip(self.window.strides, self.image, strict=True)):
            message = f"The stride is larger than the {shape_text(self.image)} image."
            yield error("layer.stride", message, attribute="Stride")

    def _has_few_beats(self, simd: int) -> bool:
        # FINN takes the logarithm of its longest loop, less the first turn of the innermost.
        loops = [n for n in (*self.output_image, self.channels // simd) if n > 1]
        return loops in ([], [2])

    def _few_beats_warning(self) -> Diagnostic:
        """The warning, which blames the folding only if another folding avoids it."""
        fault = "FINN cannot generate a parallel window that gives only one or two beats a frame."
        if self.taps > 1:
            message = f"{fault} Set {PARALLEL}=0, or use the built-in layers."
            return warning("fold.few-beats", message, attribute=PARALLEL)
        if not self._has_few_beats(1):
            message = f"{fault} Lower its SIMD, or use the built-in layers."
            return warning("fold.few-beats", message, attribute="SIMD")
        message = f"{fault} This 1x1 window does at every folding, so use the built-in layers."
        return warning("finn.few-beats", message)

    def details(self) -> Sequence[str]:
        return [self.window.text + ("  depthwise" if self.depthwise else ""), *super().details()]

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [self.window.columns(inputs[0])]


_RAM_HELP = "The kind of memory for the line buffer."
_IS_1D = Attr("is1D", INT, "1 if the image is a single line.", 0)
_COPIES = Attr("M", INT, "Windows produced in parallel; FINN supports only 1.", 1)

DEFINITIONS = (
    LayerFamily(
        "ConvolutionInputGenerator",
        "Sliding window: lays each window of the image out as a vector.",
        Family.SHAPE,
        SlidingWindow.read,
        (
            common.folding("SIMD", "Channels moved in each cycle. Must divide IFMChannels."),
            flag(PARALLEL, "1 outputs the whole window in one cycle.", 0, "Folding"),
            size("IFMChannels", "Number of channels."),
            sizes("IFMDim", "Height and width of the input.", 2),
            sizes("OFMDim", "Height and width of the output.", 2),
            sizes("ConvKernelDim", "Height and width of the window.", 2),
            replace(sizes("Stride", "Step of the window, down and across.", 2), default=(1, 1)),
            replace(sizes("Dilation", "Distance between the window's taps.", 2), default=(1, 1)),
            common.INPUT_TYPE,
            common.OUTPUT_TYPE,
            common.ram_style(_RAM_HELP, "distributed"),
            flag("depthwise", "1 orders the output for a VVAU or a Pool."),
            _IS_1D,
            common.DYNAMIC_MODE,
        ),
        rtl=(_COPIES,),
        old=(
            OldName("ConvolutionInputGenerator", (), ("parallel_window", "is1D", "dynamic_mode")),
            OldName("ConvolutionInputGenerator1D", (), ("is1D", "dynamic_mode"), fixed={"is1D": 1}),
            OldName(
                "ConvolutionInputGenerator_rtl",
                (_COPIES, common.ram_style(_RAM_HELP, "auto")),
                ("is1D",),
                Style.RTL,
            ),
        ),
        equivalent="Im2Col",
    ),
)
