"""The RTL of the layers that buffer, resize, reshape or copy streams, or select from them."""

from math import lcm

from stitchboard.model.ops.finn.channelwise import DuplicateStreams, LabelSelect
from stitchboard.model.ops.finn.heads import ReplicateStream
from stitchboard.model.ops.finn.reshapes import Reshape, Squeeze
from stitchboard.model.ops.finn.shell import Dma
from stitchboard.model.ops.finn.stream_adapters import Fifo, WidthConverter
from stitchboard.passes.builtin.contract import (
    Beats,
    Constants,
    LayerRtl,
    Module,
    NoRtl,
    Parameters,
    implements,
    rank_parameters,
)
from stitchboard.passes.builtin.memories import buffer_parameters

_SHALLOWEST = 2  # that sb_fifo can be


@implements(DuplicateStreams, ReplicateStream)
class DuplicateStreamsRtl(LayerRtl[DuplicateStreams]):
    LOCKSTEP = True

    def module(self, constants: Constants) -> Module:
        layer = self.layer
        return Module("sb_duplicate", {"WIDTH": layer.streams_in[0].width, "COPIES": layer.copies})


@implements(LabelSelect)
class LabelSelectRtl(LayerRtl[LabelSelect]):
    def module(self, constants: Constants) -> Module:
        layer = self.layer
        sizes: Parameters = {"PE": layer.pe, "GROUPS": layer.channels // layer.pe, "K": layer.count}
        types = rank_parameters("IN", layer.input_type) | {"OUT_BITS": layer.output_type.bits}
        return Module("sb_label_select", sizes | types)

    def beats_given(self, taken: Beats) -> Beats:
        return taken // (self.layer.channels // self.layer.pe) * self.layer.count


def fifo(width: int, depth: int, ram_style: str = "auto") -> Module:
    depth = max(depth, _SHALLOWEST)
    memory = buffer_parameters(ram_style, width, depth)
    return Module("sb_fifo", {"WIDTH": width, "DEPTH": depth, **memory})


def converter(in_width: int, out_width: int) -> Module:
    widths = {"IN_WIDTH": in_width, "OUT_WIDTH": out_width}
    return Module("sb_converter", {**widths, "COMMON_WIDTH": lcm(in_width, out_width)})


@implements(Fifo)
class FifoRtl(LayerRtl[Fifo]):
    def module(self, constants: Constants) -> Module:
        return fifo(self.layer.stream.width, self.layer.depth, self.layer.memory)


@implements(WidthConverter)
class WidthConverterRtl(LayerRtl[WidthConverter]):
    def module(self, constants: Constants) -> Module:
        return converter(self.layer.in_width, self.layer.out_width)


@implements(Reshape, Squeeze)
class ReshapeRtl(LayerRtl[Reshape]):
    def module(self, constants: Constants) -> Module:
        return converter(self.layer.given.width, self.layer.given.width)


@implements(Dma)
class NoDmaRtl(NoRtl):
    WAY_OUT = "Use the model from before the DMAs were inserted."
