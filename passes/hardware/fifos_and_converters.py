"""Where FIFOs and width converters go on a stream, for folding and for the netlist alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from math import ceil, lcm, prod
from typing import NamedTuple

from stitchboard.model.ops.finn.common import IN_DEPTHS, OUT_DEPTHS
from stitchboard.model.ops.finn.layer import HLS_MAX_WIDTH, Layer, Stream, Style
from stitchboard.model.ops.finn.stream_adapters import Fifo, WidthConverter
from stitchboard.passes.analysis.streams import SHALLOW
from stitchboard.passes.hardware.streams import Design, End, Link, Stage, stream_in


class Adapter(NamedTuple):
    """A FIFO or converter as it should be."""

    layer: Fifo | WidthConverter
    stage: Stage | None = None  # the node that it is now, if there is one


class FifoSite(NamedTuple):
    """A place on a link with no FIFO on either side. An end is None unless it is adjacent."""

    source: End | None
    sink: End | None
    place: int  # how many adapters come before it


def link_streams(link: Link, trials: Mapping[Stage, Layer] = {}) -> tuple[Stream, Stream] | None:
    """The streams that are sent and taken, with `trials` in place of the layers as they are.

    None while a folding is illegal. An end outside the hardware keeps a width that a converter
    gives it, and otherwise follows the layer.
    """
    source, sink = (
        end and trials.get(end.stage, end.stage.layer) for end in (link.source, link.sink)
    )
    if not all(layer.is_folded_legally for layer in (source, sink) if layer):
        return None
    sent = source.streams_out[link.source.port] if source and link.source else None
    taken = stream_in(sink, link.sink.port) if sink and link.sink else None
    if sent and taken:
        if source and source.SEES_ONLY_BITS:
            return _as_elements(sent, taken), taken
        return sent, _as_elements(taken, sent) if sink and sink.SEES_ONLY_BITS else taken
    inner, converters = sent or taken, link.converters
    assert inner is not None
    if not converters:
        return inner, inner
    if sent:
        return sent, converters[-1].layer.streams_out[0]
    return converters[0].layer.streams_in[0], inner


def _as_elements(bits: Stream, like: Stream) -> Stream:
    """A shell block's stream in the elements of its neighbour. Its ports are whole bytes."""
    if ceil(bits.width / 8) == ceil(like.width / 8):
        return like
    return replace(like, per_beat=max(1, bits.width // like.datatype.bits))


def converter_between(sent: Stream, taken: Stream) -> WidthConverter:
    in_width, out_width = sent.width, taken.per_beat * sent.datatype.bits
    style = Style.HLS if max(in_width, out_width) % min(in_width, out_width) else Style.RTL
    # Where a flatten was removed, the reader's beats may span the sender's last axis.
    shape = taken.shape if sent.shape[-1] % taken.per_beat else sent.shape
    stream = Stream(shape, sent.datatype, sent.per_beat, "dataType")
    return WidthConverter(style, stream, in_width, out_width, shape)


def can_be_built(converter: WidthConverter) -> bool:
    inner = lcm(converter.in_width, converter.out_width)
    return converter.style is Style.RTL or inner <= HLS_MAX_WIDTH


def fifo_for(stream: Stream, depth: int) -> Fifo:
    beat, shape = stream.per_beat, stream.shape
    if shape[-1] % beat:
        shape = (1, prod(shape))
    own = Stream(shape, stream.datatype, beat, "dataType")
    return Fifo(Style.RTL, own, depth, (*shape[:-1], shape[-1] // beat, beat), None)


def wanted_depth(end: End | None, attribute: str) -> int:
    """The end's entry in its layer's inFIFODepths or outFIFODepths."""
    depths: tuple[int, ...] = end.stage.values.get(attribute, ()) if end else ()
    return depths[end.port] if end and end.port < len(depths) else SHALLOW


def has_depths(design: Design) -> bool:
    """Whether it has FIFO nodes, or layers that ask for FIFOs."""
    asked = (s.values.get(name, ()) for s in design.layers for name in (IN_DEPTHS, OUT_DEPTHS))
    return design.has_fifos or any(depth > SHALLOW for depths in asked for depth in depths)


def adapters_of(link: Link) -> list[Adapter]:
    return [
        Adapter(s.layer, s) for s in link.adapters if isinstance(s.layer, Fifo | WidthConverter)
    ]


def with_fifos(
    link: Link, adapters: Sequence[Adapter], sent: Stream, depth_at: Callable[[FifoSite], int]
) -> list[Adapter]:
    """The adapters, with a FIFO at each free site for which `depth_at` gives a depth above 0."""
    ends = [end and end.stage.layer for end in (link.source, link.sink)]
    chain, placed = [ends[0], *(adapter.layer for adapter in adapters), ends[1]], list[Adapter]()
    for place, neighbours in enumerate(pairwise(chain)):
        is_free = not any(isinstance(layer, Fifo) for layer in neighbours)
        source, sink = None if place else link.source, link.sink if place == len(adapters) else None
        if is_free and (depth := depth_at(FifoSite(source, sink, place))):
            stream = adapters[place - 1].layer.streams_out[0] if place else sent
            placed.append(Adapter(fifo_for(stream, depth)))
        placed += adapters[place : place + 1]
    return placed


def with_converter(link: Link, sent: Stream, taken: Stream) -> list[Adapter]:
    """The link's adapters, with the converter that it needs and its FIFOs at their widths."""
    present = adapters_of(link)
    if _is_right(present, sent, taken):
        return present
    if sent.per_beat == taken.per_beat:
        return without_converter(present, sent)
    cut = _first_converter(present)
    old = present[cut].stage if cut < len(present) else None
    for_sink = wanted_depth(link.sink, IN_DEPTHS) > wanted_depth(link.source, OUT_DEPTHS)
    if old is None and for_sink:  # a FIFO stays beside the layer that asked for it
        cut = 0
    converter = converter_between(sent, taken)
    after = _fifos(present[cut:], converter.streams_out[0])
    return [*_fifos(present[:cut], sent), Adapter(converter, old), *after]


def without_converter(adapters: Sequence[Adapter], stream: Stream) -> list[Adapter]:
    """The FIFOs from the deeper side of the converter."""
    cut = _first_converter(adapters)
    return _fifos(max(adapters[:cut], adapters[cut:], key=_total_depth), stream)


def _first_converter(adapters: Sequence[Adapter]) -> int:
    places = (n for n, adapter in enumerate(adapters) if isinstance(adapter.layer, WidthConverter))
    return next(places, len(adapters))


def _is_right(adapters: Sequence[Adapter], sent: Stream, taken: Stream) -> bool:
    beat = sent.per_beat
    for layer, _ in adapters:
        is_idle = isinstance(layer, WidthConverter) and layer.in_width == layer.out_width
        if is_idle or (layer.stream.per_beat, layer.stream.datatype) != (beat, sent.datatype):
            return False
        beat = layer.streams_out[0].per_beat
    return beat == taken.per_beat


def _total_depth(adapters: Sequence[Adapter]) -> int:
    return sum(layer.depth for layer, _ in adapters if isinstance(layer, Fifo))


def _fifos(adapters: Sequence[Adapter], stream: Stream) -> list[Adapter]:
    def refitted(fifo: Fifo) -> Fifo:
        made = fifo_for(stream, fifo.depth)
        return replace(made, ram_style=fifo.ram_style, own_ram_style=fifo.own_ram_style)

    return [Adapter(refitted(layer), stage) for layer, stage in adapters if isinstance(layer, Fifo)]
