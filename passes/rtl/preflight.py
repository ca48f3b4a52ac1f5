"""The checks that a model's hardware can be made from built-in layers."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.records import Node
from stitchboard.model.ops.finn.common import DECOUPLED, EMBEDDED, IN_DEPTHS, OUT_DEPTHS
from stitchboard.model.ops.registry import load_ops
from stitchboard.model.support.errors import Error
from stitchboard.model.support.wording import plural
from stitchboard.passes.analysis.results import Analysis, NodeAnalysis
from stitchboard.passes.builtin.contract import LayerRtl, NoRtl
from stitchboard.passes.builtin.packing import WIDEST_ELEMENT
from stitchboard.passes.builtin.registry import rtl_of
from stitchboard.passes.hardware.streams import Design, no_layers_text
from stitchboard.passes.partitioning.partition import is_hardware
from stitchboard.passes.rtl.modules import constant_ports, plugin_errors
from stitchboard.passes.rtl.stream_orders import order_read, stream_orders

# These limit FINN's own implementations, and mean nothing to the library.
_FINN_ONLY = frozenset({
    "fold.too-wide", "layer.hls-window", "layer.rtl-thresholds", "layer.width-ratio",
    "layer.rtl-constants", "layer.stride", "finn.bipolar",
})  # fmt: skip
_RUN_TIME_MODES = {
    "runtime_writeable_weights": "weights that software rewrites",
    "dynamic_mode": "an image size that software changes",
    "dynamic_input": "weights from a second stream",
    "mlo_max_iter": "several sets of weights",
}
_WIDEST_SUM = 52  # sums and thresholds are worked out as float64
_DEEPEST_FIFO = 1 << 24
_MOST_SHOWN = 8


class NotBuildable(Error):
    """The error for a model that fails the preflight."""

    def __init__(self, analysis: Analysis, problems: list[Diagnostic]) -> None:
        lines = [
            f"{label}: {item.message}" if (label := analysis.label(item)) else item.message
            for item in problems[:_MOST_SHOWN]
        ]
        if len(problems) > _MOST_SHOWN:
            lines.append(f"And {plural(len(problems) - _MOST_SHOWN, 'more problem')}.")
        super().__init__("\n".join(["The built-in layers cannot make this model.", *lines]))
        self.problems = problems


def preflight(analysis: Analysis) -> list[Diagnostic]:
    """The errors that prevent a build, the layers' own included. Software nodes are no obstacle."""
    graph = analysis.model.graph
    if cycles := [item for item in analysis.errors if item.code == "graph.cycle"]:
        return cycles
    design = Design(analysis, as_written=True)
    found = []
    for result in filter(is_hardware, analysis.main.nodes.values()):
        found += layer_faults(analysis, result)
    if not found:
        found = list(_check_streams(design))
    return [replace(item, graph=graph.id) for item in found]


def is_finn_only(fault: Diagnostic) -> bool:
    return fault.code in _FINN_ONLY


def layer_faults(analysis: Analysis, result: NodeAnalysis) -> list[Diagnostic]:
    key = result.node.id
    own = [f for f in analysis.by_node.get(key, ()) if f.is_error and not is_finn_only(f)]
    return own or [replace(item, node=key) for item in check_node(result)]


def require_buildable(analysis: Analysis) -> None:
    if problems := preflight(analysis):
        raise NotBuildable(analysis, problems)


def check_node(result: NodeAnalysis) -> Iterator[Diagnostic]:
    """What keeps one hardware node from being a built-in layer."""
    node, layer = result.node, result.layer
    if layer is None or isinstance(rtl := rtl_of(layer), NoRtl):
        way_out = rtl.WAY_OUT if layer else " ".join((NoRtl.WAY_OUT, *load_ops()[1]))
        yield error("builtin.op", f"There is no built-in layer for {node.op_type}. {way_out}")
        return
    for name, meaning in _RUN_TIME_MODES.items():
        if node.get(name):
            message = f"No built-in layer has {meaning}. Set {name}=0, or use FINN's layers."
            yield error("builtin.mode", message, attribute=name)
    if (mode := getattr(layer, "memory_mode", EMBEDDED)) not in (EMBEDDED, DECOUPLED):
        message = (
            f"Built-in layers keep their weights on the chip, but mem_mode={mode}. "
            "Choose an internal mode, or use FINN's layers."
        )
        yield error("builtin.mode", message, attribute="mem_mode")
        return
    for port in constant_ports(layer):
        if port >= len(result.inputs) or result.inputs[port].numbers() is None:
            message = (
                f"A built-in layer needs the {layer.input_names[port]} as a stored constant. "
                "Fold constants first."
            )
            yield error("builtin.constant", message)
    yield from _check_depths(result.node)
    with plugin_errors(rtl):
        yield from _check_types(rtl)
        if missing := rtl.unsupported():
            yield error("builtin.mode", f"No built-in layer computes {missing}. Use FINN's layers.")


def _check_depths(node: Node) -> Iterator[Diagnostic]:
    for name in ("depth", IN_DEPTHS, OUT_DEPTHS):
        if np.max(node.get(name, 0), initial=0) > _DEEPEST_FIFO:
            message = f"A built-in FIFO holds at most {_DEEPEST_FIFO:,} beats. Lower {name}."
            yield error("builtin.depth", message, attribute=name)


def _check_types(rtl: LayerRtl[Any]) -> Iterator[Diagnostic]:
    streams = (*rtl.layer.streams_in, *rtl.layer.streams_out)
    types = [*(stream.datatype for stream in streams), *rtl.constant_types]
    if fractional := next((item for item in types if not item.is_integer), None):
        message = (
            f"Built-in layers work on integers, not {fractional}. "
            "Keep this step in software, or use FINN's layers."
        )
        yield error("builtin.datatype", message)
    elif rtl.float_bits > _WIDEST_SUM or max(item.bits for item in types) > WIDEST_ELEMENT:
        message = (
            f"Built-in layers take elements of up to {WIDEST_ELEMENT} bits, and sum or threshold "
            f"up to {_WIDEST_SUM}. Minimise the bit widths first."
        )
        yield error("builtin.datatype", message)


def _check_streams(design: Design) -> Iterator[Diagnostic]:
    if not design.stages:
        yield error("builtin.no-layers", no_layers_text(design.analysis))
    elif not design.outputs:
        yield error("builtin.no-output", "Nothing reads what the hardware layers compute.")
    readers = Counter([*design.sources.values(), *design.outputs])
    for end in (end for end, count in readers.items() if count > 1):
        message = "Its output has several readers. A fork needs a DuplicateStreams layer."
        yield replace(error("stream.fork", message), node=end.stage.node.id)
    orders = stream_orders(design)
    for stage in design.stages.values():
        tensors = (stage.node.inputs[end.port] for end in stage.inputs)
        wanted = order_read(stage.layer)
        if not stage.layer.FORWARDS_STREAM and any(orders[t] != wanted for t in tensors):
            message = (
                "The elements of a window reach this layer in another order than it reads them. "
                "A VVAU or Pool needs a depthwise window with SIMD equal to its PE; any other "
                "layer needs a window that is not depthwise, and parallel only at full SIMD."
            )
            yield replace(error("builtin.order", message), node=stage.node.id)
