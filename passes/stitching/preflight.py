"""What in a graph stands in the way of stitching, whatever is on disk."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from stitchboard.model.design_target import BUILTIN_LAYERS, readable_target
from stitchboard.model.ir.diagnostics import Diagnostic, Fix, error, warning
from stitchboard.model.ir.edits import Assignment, RunPass, SetAttributes
from stitchboard.model.ir.records import Node
from stitchboard.model.ops.finn.common import BACKEND, DECOUPLED
from stitchboard.model.ops.finn.layer import Style
from stitchboard.model.ops.finn.stream_adapters import Fifo
from stitchboard.model.parts import Part
from stitchboard.model.support.errors import PassError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.folding.auto_fold import AutoFold
from stitchboard.passes.folding.estimates import estimate_of
from stitchboard.passes.hardware.streams import Design, End, Stage, padded
from stitchboard.passes.rtl.design_costs import netlist_costs
from stitchboard.passes.rtl.netlist import Netlist
from stitchboard.passes.stitching.blocks import IpForm, form_of
from stitchboard.passes.stitching.request import StitchRequest, name_fault

_PORT_NAMES = ("ap_clk", "ap_rst_n", "s_axi", "m_axi", "maxcount", "oob_irq")
_SHORTEST_RTL_PERIOD = 0.741  # ns; FINN's limit for a chain of one DSP
_REFOLDED_SHARE = 0.8
_DOUBT = {"LUT": 1.15, "FF": 1.15}  # the estimate of logic may be too high by this factor
_USE_FINN = "Use FINN's stitcher."
_UNCOVERED_FLAGS = ("mlo_max_iter", "dynamic_input")
_UNCOVERED_CHOICES = {"mem_mode": ("dynamic", "external_mem"), "impl_style": ("virtual",)}


def _on(node: Node, found: Iterable[Diagnostic]) -> Iterator[Diagnostic]:
    return (replace(item, node=node.id) for item in found)


def check_software(design: Design) -> Iterator[Diagnostic]:
    """Errors for software nodes. Those amid the hardware come first: no partition avoids them."""
    index = design.graph.index
    before: dict[int, str] = {}  # by node: a layer that it depends on
    after: dict[int, str] = {}
    for node in index.order:
        feeders = (index.producer[name].id for name in index.reads(node) if name in index.producer)
        _inherit(node, feeders, design, before)
    for node in reversed(index.order):
        readers = (r.id for name in node.outputs for r in index.consumers.get(name, ()))
        _inherit(node, readers, design, after)
    for node in sorted(design.software, key=lambda n: not (n.id in before and n.id in after)):
        if node.get("backend") == BACKEND:
            if design.analysis.main.nodes[node.id].definition is None:
                message = f"Stitchboard does not know the ports of {node.op_type}."
                yield from _on(node, [error("stitch.unsupported", f"{message} {_USE_FINN}")])
        elif node.id in before and node.id in after:
            message = (
                f"This {node.op_type} runs in software, and splits the hardware in two between "
                f"{before[node.id]} and {after[node.id]}. Lower it to hardware, or remove it."
            )
            yield from _on(node, [error("stitch.split", message)])
        else:
            message = f"This {node.op_type} runs in software, so it cannot be part of the IP."
            fix = Fix("Partition", RunPass("partition"))
            yield from _on(node, [error("stitch.software", message, fix=fix)])


def _inherit(node: Node, others: Iterable[int], design: Design, found: dict[int, str]) -> None:
    if node.id in design.stages:
        found[node.id] = design.stages[node.id].label
    elif (other := next(filter(found.__contains__, others), None)) is not None:
        found[node.id] = found[other]


def _excess(total: Mapping[str, float], part: Part) -> str:
    """The resources of which the part has too few, in words, or ""."""
    return listing(f"{total[kind]:,} {kind} of its {n:,}" for kind, n in part.lacks(total).items())


def check_finn_fit(hardware: Analysis, part: Part) -> Iterator[Diagnostic]:
    """Holds FINN's estimate against the part. It is too rough to refuse by."""
    estimate = estimate_of(hardware, part)
    if estimate is not None and (needs := _excess(estimate.total, part)):
        yield warning(
            "stitch.too-large",
            f"FINN's layers may not fit {part.title}: by FINN's estimate they need {needs}. "
            "Refold them and generate their IP again, or choose a larger part.",
        )


def check_fit(netlist: Netlist, request: StitchRequest, progress: Progress) -> Iterator[Diagnostic]:
    """Holds the estimate of the built-in layers against the part."""
    total, part = netlist_costs(netlist).total, request.part
    if not (needs := _excess(total, part)):
        return
    options = _refolding(netlist.design.analysis, request, progress)
    fix = Fix(f"Refold for {_REFOLDED_SHARE:.0%} of {part.title}", RunPass("auto-fold", options))
    spelled = ",".join(f"{name}={value}" for name, value in options.items())
    way_out = f"Refold them, as auto-fold:{spelled} does, or choose a larger part."
    is_certain = _excess({kind: n / _DOUBT.get(kind, 1) for kind, n in total.items()}, part)
    report, verdict = (error, "do not fit") if is_certain else (warning, "may not fit")
    message = f"The built-in layers {verdict} {part.title}: they need an estimated {needs}."
    yield report("stitch.too-large", f"{message} {way_out}", fix=fix)


def _refolding(hardware: Analysis, request: StitchRequest, progress: Progress) -> dict[str, Any]:
    """The options of auto-fold that make the design fit: at its own frame rate, if that can."""
    options: dict[str, Any] = {"layers": BUILTIN_LAYERS, "part": request.part.title}
    options |= {"share": _REFOLDED_SHARE, "clock_ns": request.clock_ns}
    if fps := readable_target(hardware.model).fps:
        with suppress(PassError):
            AutoFold(**options, target_fps=fps).solve(hardware, progress)
            options["target_fps"] = fps
    return options


def check_names(design: Design) -> Iterator[Diagnostic]:
    uses = Counter(stage.node.name.lower() for stage in design.stages.values())
    for node in (stage.node for stage in design.stages.values()):
        fault = name_fault(node.name)
        if fault is None and uses[node.name.lower()] > 1:
            fault = "is also that of another layer"
        if fault is None and node.name.startswith(_PORT_NAMES):
            fault = "begins like a port of the design"
        if fault is not None:
            message = f'The name "{node.name}" cannot be that of a cell: it {fault}.'
            fix = Fix("Name all nodes", RunPass("name-nodes"))
            yield from _on(node, [error("stitch.name", message, fix=fix)])


def check_layers(design: Design, request: StitchRequest) -> Iterator[Diagnostic]:
    for stage in design.stages.values():
        yield from _on(stage.node, _check_layer(stage, request))


def _check_layer(stage: Stage, request: StitchRequest) -> Iterator[Diagnostic]:
    layer = stage.layer
    if layer.style is Style.ABSTRACT:
        yield error(
            "stitch.abstract",
            f"{stage.node.op_type} is not specialised: it is neither an HLS nor an RTL layer.",
            fix=Fix("Specialise", RunPass("specialize", {"part": request.part.name})),
        )
        return
    uncovered = list(filter(stage.value, _UNCOVERED_FLAGS))
    uncovered += (name for name, bad in _UNCOVERED_CHOICES.items() if stage.value(name) in bad)
    if stage.node.get("mem_mode") == DECOUPLED and not layer.weight_stream_width:
        uncovered.append("mem_mode")
    if stage.node.get("TH", 1) != 1:  # finn-plus's tiled layer, with sources of its own
        uncovered.append("TH")
    for name in uncovered:
        message = f"Stitchboard cannot stitch a layer with {name}={stage.node.get(name)}."
        yield error("stitch.unsupported", f"{message} {_USE_FINN}", attribute=name)
    if layer.needs_filled_ultra_ram and not request.part.is_versal:
        writable = SetAttributes((Assignment(stage.node.id, "runtime_writeable_weights", 1),))
        yield error(
            "stitch.ultra",
            "UltraRAM starts empty, so ram_style=ultra needs runtime_writeable_weights=1.",
            attribute="ram_style",
            fix=Fix("Make it writable", writable),
        )
    if layer.needs_versal_dsps and not request.part.is_versal:
        message = f"{stage.op_type} needs a Versal part, not {request.part.name}."
        yield error("stitch.part", message)
    if layer.chains_dsps and 0 < request.clock_ns <= _SHORTEST_RTL_PERIOD:
        yield error("stitch.clock", f"It needs a clock period over {_SHORTEST_RTL_PERIOD} ns.")


def check_wiring(design: Design) -> Iterator[Diagnostic]:
    """The faults of the streams, beyond those that every analysis finds."""
    index = design.graph.index
    for sink, source in design.sources.items():
        tensor, pair = sink.input_tensor, (source.stage, sink.stage)
        sent, taken = source.output_width, sink.input_width
        size = padded if any(stage.layer.SEES_ONLY_BITS for stage in pair) else int
        if size(sent) != size(taken) and all(stage.layer.is_folded_legally for stage in pair):
            message = (
                f"The stream widths differ: {pair[0].label} sends {sent:,} bits, and this "
                f"layer reads {taken:,}. It needs a width converter."
            )
            fix = Fix("Insert converters", RunPass("insert-converters"))
            yield from _on(pair[1].node, [error("stitch.width", message, tensor=tensor, fix=fix)])
        if tensor in index.output_names:
            yield from _on(pair[0].node, [_fork(tensor, ["the model's output", pair[1].label])])
    readers = defaultdict(list)
    for end in design.inputs:
        readers[end.input_tensor].append(end.stage)
        yield from _on(end.stage.node, _check_entry(design, end))
    for tensor, sharing in readers.items():
        if len(sharing) > 1 and tensor not in index.constants:
            yield from _on(sharing[1].node, [_fork(tensor, [stage.label for stage in sharing])])
    for stage in design.stages.values():
        yield from _on(stage.node, _check_ends(design, stage))


def _fork(tensor: str, readers: list[str]) -> Diagnostic:
    message = f"The stream {tensor} goes to {listing(readers, 4)}, but may have only one consumer."
    return error("stream.fork", f"{message} A fork needs a DuplicateStreams layer.", tensor=tensor)


def _check_entry(design: Design, end: End) -> Iterator[Diagnostic]:
    index, stage, tensor = design.graph.index, end.stage, end.input_tensor
    if tensor in index.constants and end.is_weights:
        yield warning(
            "stitch.external-weights",
            f"With mem_mode=external, {tensor} is not built in. The IP gets a stream input for it, "
            "which must be fed for every frame.",
        )
    elif tensor in index.constants:
        yield error("stitch.constant", f"{tensor} is a constant, but this input must be a stream.")
    elif end.is_weights or tensor not in index.input_names:
        return
    elif not (isinstance(stage.layer, Fifo) or stage.layer.SEES_ONLY_BITS):
        message = "The first layer is not a FIFO, so the IP may stall whatever feeds it."
        fix = Fix("Insert FIFOs", RunPass("insert-fifos", {"shallow": True}))
        yield warning("stitch.first", message, fix=fix)
    elif form_of(stage) is IpForm.VIVADO:
        message = "The first FIFO has impl_style=vivado, which FINN's RTL simulation cannot drive."
        yield warning("stitch.first", message, attribute="impl_style")


def _check_ends(design: Design, stage: Stage) -> Iterator[Diagnostic]:
    index, node, layer = design.graph.index, stage.node, stage.layer
    for name in (end.output_tensor for end in stage.outputs):
        if name not in index.consumers and name not in index.output_names:
            message = f"Nothing reads the stream {name}, so the design would stall."
            yield error("stitch.unread", f"{message} Make it an output, or remove the layer.")
    if not (node.inputs and node.outputs):
        return
    is_first = node.inputs[0] not in index.producer
    is_last = node.outputs[0] not in index.consumers
    if correction := layer.right_direction(is_first, is_last):
        attribute, right = correction
        place = "start" if right == "out" else "end"
        turn = SetAttributes((Assignment(node.id, attribute, right),))
        yield error(
            "stitch.direction",
            f"With {attribute}={stage.value(attribute)} it must be at the {place} of the hardware.",
            attribute=attribute,
            fix=Fix(f"Set {attribute}={right}", turn) if is_first != is_last else None,
        )
