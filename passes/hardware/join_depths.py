"""FIFO depths at which branches that fork and meet again cannot deadlock, found by analysis.

A deadlock is a ring of branches, full and empty in turn: a fork waits for room in one, and the
join at its end waits for data from another. So one frame is followed through the design, step by
step. At each step a stream has a count of beats that can have come, and a count that must have
passed before the forks above it can go on. No ring can close if the FIFO before each join holds
what must pass, less what the join can take. The registers inside layers are not counted on.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from stitchboard.model.ops.finn.common import IN_DEPTHS, OUT_DEPTHS
from stitchboard.model.ops.finn.layer import Stream
from stitchboard.model.ops.finn.stream_adapters import Fifo
from stitchboard.passes.analysis.streams import SHALLOW, stated_depth
from stitchboard.passes.builtin.contract import Beats, rescaled
from stitchboard.passes.builtin.registry import rtl_of
from stitchboard.passes.hardware.streams import Design, End, Stage

_STEPS = 8192  # a fork with more beats in a frame is followed several beats at a time
_PIPELINE_BEATS = 32


def safe_depths(design: Design, has_headroom: bool = True) -> dict[End, int]:
    """The safe depth at each input of a join whose FIFO node or stated depth may be too shallow.

    Headroom is for speed: at the least depth, the layers of the longer branch must take turns.
    """
    return _FrameTrace(design, has_headroom).follow() if design.has_join else {}


def ring_tensors(design: Design) -> set[str]:
    """The streams between a fork and its join, on whose FIFOs the safe depths count.

    The design's inputs count as the branches of one fork.
    """
    if not design.has_join:
        return set()
    import networkx  # slow to import

    sinks = [end for stage in design.stages.values() for end in stage.inputs]
    # Each stream is a vertex too, so that two of them may connect the same stages.
    graph: networkx.Graph[object] = networkx.Graph((end, end.stage) for end in sinks)
    graph.add_edges_from(
        (end, design.sources[end].stage if end in design.sources else design) for end in sinks
    )
    bridges = cast(Iterable[tuple[object, object]], networkx.bridges(graph))
    bridged = {vertex for edge in bridges for vertex in edge}
    return {end.input_tensor for end in sinks if end not in bridged}


class _Flow(NamedTuple):
    available: Beats  # by step: the beats that can have come
    forced: Beats  # by step: the beats that must have passed

    def buffered(self, depth: int) -> "_Flow":
        return _Flow(self.available, np.maximum(self.forced - depth, 0))


class _FrameTrace:
    def __init__(self, design: Design, has_headroom: bool) -> None:
        self._stages, self._has_headroom = design.stages, has_headroom
        self._sources = design.sources
        self._read = set(self._sources.values())
        self._derived = {name for stage in self._stages.values() for name in stage.node.outputs}
        for node in design.software:
            if self._derived.intersection(node.inputs):
                self._derived.update(node.outputs)
        self._clock = np.arange(_STEPS + 1)  # by step: how far the design's inputs have come
        self._flows: dict[End, _Flow] = {}  # by output, until its reader is reached
        self._depths: dict[End, int] = {}

    def follow(self) -> dict[End, int]:
        for stage in self._stages.values():
            ends = list(zip(stage.inputs, stage.layer.streams_in, strict=False))
            arrivals = [self._arrive(stage, end, stream) for end, stream in ends]
            if not arrivals or not stage.outputs:
                continue
            flow = self._join(stage, arrivals) if len(arrivals) > 1 else arrivals[0][0]
            if len(stage.outputs) > 1:
                flows = self._branches(stage, flow)
            else:
                flows = [flow if len(arrivals) > 1 else _through(stage, flow)]
            self._flows.update((end, flows[end.port]) for end in stage.outputs if end in self._read)
        return self._depths

    def _arrive(self, stage: Stage, end: End, stream: Stream) -> tuple[_Flow, int]:
        """The flow that leaves the FIFO before an input, and that FIFO's depth."""
        source = self._sources.get(end)
        depth = stated_depth(stage.node, IN_DEPTHS, stage.inputs.index(end))
        if source is None or source not in self._flows:
            flow = self._from_outside(stream.beats)
            if end.input_tensor in self._derived:  # software answers a whole frame
                flow.available[:-1] = 0
            return flow, depth
        flow, sender = self._flows.pop(source), source.stage
        is_fifo = isinstance(sender.layer, Fifo)
        sent = 0 if is_fifo else stated_depth(sender.node, OUT_DEPTHS, source.port)
        if source.output_width != end.input_width:
            beats = sender.layer.streams_out[source.port].beats
            flow = _Flow(*(rescaled(own, beats, stream.beats) for own in flow.buffered(sent)))
        elif isinstance(sender.layer, Fifo):
            return flow, max(sender.layer.depth, SHALLOW)
        else:
            depth = max(depth, sent)
        return flow if isinstance(stage.layer, Fifo) else flow.buffered(depth), depth

    def _from_outside(self, beats: int) -> _Flow:
        return _Flow(self._clock * beats // _STEPS, np.zeros_like(self._clock))

    def _join(self, stage: Stage, arrivals: list[tuple[_Flow, int]]) -> _Flow:
        streams, flows = stage.layer.streams_in, [flow for flow, _ in arrivals]
        paces = [partial(_beats_joined, stage, port) for port in range(len(flows))]
        joined = np.min([pace(f.available) for pace, f in zip(paces, flows, strict=True)], axis=0)
        forced = np.zeros_like(joined)
        for end, stream, pace, (flow, depth) in zip(
            stage.inputs, streams, paces, arrivals, strict=False
        ):
            taken = _least_for(pace, joined, stream.beats)
            if (excess := int(np.max(flow.forced - taken))) > 0:
                needed = depth + excess
                roomy = min(2 * needed + _PIPELINE_BEATS, stream.beats)
                self._depths[end] = max(needed, roomy) if self._has_headroom else needed
                flow = flow.buffered(self._depths[end] - depth)
            # To take a beat, it must give all that the beats before it allow, and one more.
            passed = np.where(flow.forced > 0, pace(np.maximum(flow.forced - 1, 0)) + 1, 0)
            forced = np.maximum(forced, passed)
        is_known = rtl_of(stage.layer).beats_joined(0, joined[:1]) is not None
        return _Flow(joined, forced if is_known else joined)

    def _branches(self, stage: Stage, flow: _Flow) -> list[_Flow]:
        """The flow from each output of a fork."""
        rtl, streams = rtl_of(stage.layer), stage.layer.streams_out
        if rtl.beats_dealt(0, flow.available) is None:
            return [self._in_any_order(stream.beats) for stream in streams]
        flow = self._fork(flow, max(s.beats for s in (stage.layer.streams_in[0], *streams)))
        return [
            _Flow(*(np.asarray(rtl.beats_dealt(port, own)) for own in flow))
            for port in range(len(streams))
        ]

    def _fork(self, flow: _Flow, beats: int) -> _Flow:
        """The flow through a fork. Its branches must take a beat before it offers the next."""
        if not self._flows:  # no ring runs past this fork, so the steps can start afresh
            self._clock = np.arange(_STEPS + 1)
            flow = self._from_outside(beats)
        offered, forced = self._spread(flow, -(-beats // _STEPS))
        return _Flow(offered, np.maximum(forced, np.append(offered[1:] - 1, beats)))

    def _in_any_order(self, beats: int) -> _Flow:
        """The flow from a fork that may send this branch its whole frame first, or last."""
        available = np.zeros_like(self._clock)
        available[-1] = beats
        return _Flow(available, np.full_like(available, beats))

    def _spread(self, flow: _Flow, most: int) -> _Flow:
        """Splits each step in which more than `most` beats arrive. Other streams wait meanwhile."""
        parts = np.maximum(-(-np.diff(flow.available) // most), 1)
        before = np.append(np.repeat(np.arange(len(parts)), parts), len(parts))
        part = np.arange(len(before)) - np.searchsorted(before, before)
        after = before + (part > 0)
        self._clock = self._clock[after]
        for end, (available, forced) in self._flows.items():
            self._flows[end] = _Flow(available[after], forced[before])
        return _Flow(flow.available[before] + part * most, flow.forced[before])


def _beats_joined(stage: Stage, port: int, taken: Beats) -> Beats:
    layer = stage.layer
    if (given := rtl_of(layer).beats_joined(port, taken)) is not None:
        return given
    # It may want every input whole before it takes any.
    return (taken >= layer.streams_in[port].beats) * layer.streams_out[0].beats


def _least_for(pace: Callable[[Beats], Beats], given: Beats, most: int) -> Beats:
    """The fewest beats at which the rising function `pace` reaches each of `given`."""
    low, high = np.zeros_like(given), np.full_like(given, most)
    for _ in range(most.bit_length()):
        middle = (low + high) // 2
        is_enough = pace(middle) >= given
        low, high = np.where(is_enough, low, middle + 1), np.where(is_enough, middle, high)
    return high


def _through(stage: Stage, flow: _Flow) -> _Flow:
    layer = stage.layer
    if isinstance(layer, Fifo):
        return flow.buffered(max(layer.depth, SHALLOW))
    available, forced = map(rtl_of(layer).beats_given, flow)
    if available is not None and forced is not None:
        return _Flow(available, forced)
    # At worst it gives nothing until it has a whole frame, or all of that for the first beat.
    taken, given = layer.streams_in[0].beats, layer.streams_out[0].beats
    return _Flow((flow.available >= taken) * given, (flow.forced > 0) * given)
