"""The passes that insert, adjust and remove converters and FIFOs.

Their functions are for other passes too. Each leaves its result in `context.model`.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace

from stitchboard.model.ir.names import fresh_name
from stitchboard.model.ir.records import DATATYPE_KEY, Node, new_id
from stitchboard.model.ir.value_types import FLOAT, ValueType
from stitchboard.model.ops.attributes import plain_attribute
from stitchboard.model.ops.finn.common import BACKEND, IN_DEPTHS, OUT_DEPTHS
from stitchboard.model.ops.finn.dialects import Dialect
from stitchboard.model.ops.finn.layer import Stream, Style
from stitchboard.model.ops.finn.stream_adapters import Fifo, WidthConverter
from stitchboard.model.ops.registry import FAMILIES
from stitchboard.model.support.errors import PassError
from stitchboard.model.support.wording import listing
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.analysis.streams import SHALLOW
from stitchboard.passes.core.contract import PassContext, option
from stitchboard.passes.folding.hardware_pass import HardwarePass, NodeInserter, assign
from stitchboard.passes.hardware.fifos_and_converters import (
    Adapter,
    FifoSite,
    adapters_of,
    can_be_built,
    fifo_for,
    has_depths,
    link_streams,
    wanted_depth,
    with_converter,
    with_fifos,
    without_converter,
)
from stitchboard.passes.hardware.join_depths import safe_depths
from stitchboard.passes.hardware.streams import Design, Link

SIZE_AGAIN = "The FIFOs' depths are for the earlier folding. Run Size FIFOs again."


class AdapterEditor(NodeInserter):
    """Collects changes to the adapters of links, and commits them together."""

    def __init__(self, context: PassContext) -> None:
        context.advance()
        super().__init__(context)
        self.design = Design(context.analysis)
        self.added = self.changed = self.removed = 0
        self._dropped: set[str] = set()
        self._made: dict[str, tuple[ValueType, str]] = {}

    def streams(self, link: Link) -> tuple[Stream, Stream]:
        streams = link_streams(link)
        if streams is None:
            names = listing(s.label for s in link.stages if not s.layer.is_folded_legally)
            raise PassError(f"the folding of {names} is illegal. Mend it first.")
        return streams

    def set_adapters(self, link: Link, adapters: Sequence[Adapter]) -> None:
        """Makes `adapters` the FIFOs and converters of a link."""
        if [(stage.layer, stage) for stage in link.adapters] == list(adapters):
            return
        kept = [adapter.stage for adapter in adapters]
        nodes = [self._node(link, adapter) for adapter in adapters]
        for stage in link.adapters:
            self.graph.remove_node(stage.node.id)
            self.removed += stage not in kept
        names = self._names(link, nodes)
        self._place(link, nodes, names)
        self._record(link, adapters, names)

    def _names(self, link: Link, nodes: Sequence[Node]) -> list[str]:
        """The tensors before, between and after the nodes."""
        first, last = link.tensors[0], link.tensors[-1]
        if link.sink is not None:
            return [first, *(n.outputs[0] if n.outputs else self._fresh(n) for n in nodes)]
        # What leaves the hardware keeps its name, whichever node now writes it.
        assert link.source is not None
        writers = [(link.source.stage.node, (first,)), *((node, node.outputs) for node in nodes)]
        names = [
            own[0] if own and own[0] != last else self._fresh(node) for node, own in writers[:-1]
        ]
        names.append(last)
        self._connect(link.source.stage.node, "outputs", link.source.port, names[0])
        return names

    def _fresh(self, node: Node) -> str:
        return fresh_name(f"{node.name or node.op_type}_out0", self._tensors)

    def _place(self, link: Link, nodes: Sequence[Node], names: Sequence[str]) -> None:
        wired = [
            node
            if (node.inputs, node.outputs) == ((given,), (made,))
            else replace(node, inputs=(given,), outputs=(made,))
            for node, given, made in zip(nodes, names, names[1:], strict=False)
        ]
        if link.sink is not None:
            self._connect(link.sink.stage.node, "inputs", link.sink.port, names[-1])
        if link.source is not None:
            self._after[link.source.stage.node.id].extend(wired)
        elif link.sink is not None:
            self._before[link.sink.stage.node.id].extend(wired)

    def _record(self, link: Link, adapters: Sequence[Adapter], names: Sequence[str]) -> None:
        """Notes the types of the link's tensors, since FINN wants every shape in the file."""
        self._dropped.update(set(link.tensors) - set(names))
        facts = self.design.analysis.main.tensor(link.tensors[0])
        element, batch = facts.type.element or FLOAT, (facts.shape or ())[:1]
        if names[0] not in link.tensors:
            self._made[names[0]] = (ValueType(element, facts.shape), facts.datatype.name)
        for name, (layer, _) in zip(names[1:], adapters, strict=True):
            if name not in self.design.graph.index.output_names:
                shape = layer.streams_out[0].shape
                is_symbolic = shape[0] == 1 and batch and not isinstance(batch[0], int)
                value_type = ValueType(element, (*batch, *shape[1:]) if is_symbolic else shape)
                self._made[name] = (value_type, layer.stream.datatype.name)

    def _node(self, link: Link, adapter: Adapter) -> Node:
        layer, stage = adapter
        if stage is not None and layer == stage.layer:
            return stage.node
        like = stage or link.stages[0]
        op_type, domain = self._op_type(layer, like.is_abstract)
        values = self._attributes(layer)
        self._context.editor.import_opset(domain, 1)
        if stage is not None and (isinstance(layer, Fifo) or op_type == stage.node.op_type):
            own = {name: values[name] for name in values if name in stage.definition.by_name}
            self.changed += assign(self._context, stage, own)
            return self.graph.nodes[stage.node.id]
        attributes = tuple(plain_attribute(name, value) for name, value in values.items())
        if stage is None:
            self.added += 1
            return Node(new_id(), self._namer.name(op_type), op_type, domain, (), (), attributes)
        self.changed += 1
        name = self._namer.renamed(stage.node, op_type)
        return replace(stage.node, name=name, op_type=op_type, domain=domain, attributes=attributes)

    def _op_type(self, layer: Fifo | WidthConverter, is_abstract: bool) -> tuple[str, str]:
        name = "StreamingFIFO" if isinstance(layer, Fifo) else "StreamingDataWidthConverter"
        is_old = self.design.analysis.old_dialect
        style = Style.ABSTRACT if is_abstract and not is_old else layer.style
        return FAMILIES[name].spelling(style, is_old)

    def _attributes(self, layer: Fifo | WidthConverter) -> dict[str, object]:
        values: dict[str, object] = {"backend": BACKEND, "dataType": layer.stream.datatype.name}
        if isinstance(layer, Fifo):
            values |= {"depth": layer.depth, "folded_shape": layer.folded_shape}
            shapes: tuple[str, ...] = () if self.design.analysis.old_dialect else ("normal_shape",)
        else:
            values |= {"inWidth": layer.in_width, "outWidth": layer.out_width}
            is_plus = self.design.analysis.dialect is Dialect.PLUS
            shapes = ("inShape", "outShape") if is_plus else ("shape",)
        return values | dict.fromkeys(shapes, layer.stream.shape)

    def finish(self, noun: str) -> None:
        """Commits, and notes what was done to the things called `noun`."""
        self.splice()
        graph = self.graph
        graph.forget_tensors(self._dropped)
        graph.set_types({name: value_type for name, (value_type, _) in self._made.items()})
        graph.annotate(DATATYPE_KEY, {name: datatype for name, (_, datatype) in self._made.items()})
        self._context.advance()
        counts = {"inserted": self.added, "adjusted": self.changed, "removed": self.removed}
        if done := listing(f"{count:,} {verb}" for verb, count in counts.items() if count):
            self._context.notes.append(f"{noun}: {done}.")


def fit_converters(
    context: PassContext, around: Container[int] | None = None, for_hls: bool = True
) -> None:
    """Gives each stream the converter that it needs, and its FIFOs their widths.

    `around` limits it to the streams of the layers with these node ids. `for_hls` refuses a
    converter that is too wide for FINN.
    """
    editor = AdapterEditor(context)
    for link in editor.design.links:
        if around is None or any(stage.node.id in around for stage in link.stages):
            adapters = with_converter(link, *editor.streams(link))
            for layer, stage in adapters:
                is_new = for_hls and (stage is None or layer != stage.layer)
                if is_new and isinstance(layer, WidthConverter) and not can_be_built(layer):
                    raise PassError(
                        f"no converter can go from {layer.in_width:,} to {layer.out_width:,} bits "
                        f"between {' and '.join(end.label for end in link.stages)}, because HLS "
                        "limits its inner width. Fold them so that one width divides the other."
                    )
            editor.set_adapters(link, adapters)
    editor.finish("Converters and FIFOs" if editor.design.has_fifos else "Converters")


def insert_fifos(
    context: PassContext, shallow: bool = False, depths: Mapping[str, int] = {}
) -> None:
    """Puts a FIFO on each stream that has none and needs more than 2 beats.

    `shallow` gives the other streams one too. `depths`, by tensor name, overrules the layers'
    inFIFODepths and outFIFODepths, and also sets a FIFO that reads or writes that tensor.
    """
    editor = AdapterEditor(context)
    index = editor.design.graph.index
    for link in editor.design.links:
        is_fed = link.source is not None or link.tensors[0] in index.fed_inputs
        if is_fed and (link.sink is not None or link.tensors[-1] in index.output_names):
            sent, _ = editor.streams(link)
            editor.set_adapters(link, _with_asked_fifos(link, sent, shallow, depths))
    editor.finish("FIFOs")


def depths_for_joins(analysis: Analysis) -> dict[str, int]:
    """The depth that each join needs where the model gives it less, by the tensor it reads."""
    design = Design(analysis, as_written=True)
    safe = safe_depths(design).items()
    return {end.input_tensor: depth for end, depth in safe if end in design.sources}


def missing_fifos(analysis: Analysis) -> dict[str, int]:
    """The entries of `depths_for_joins` whose tensor no FIFO node writes."""
    found, depths = analysis.main, depths_for_joins(analysis).items()
    return {
        name: depth
        for name, depth in depths
        if not isinstance(found.layers[found.index.producer[name].id], Fifo)
    }


def note_stale_depths(context: PassContext, design: Design) -> None:
    """Tells that a design which had FIFOs, or depths for them, has been refolded."""
    if has_depths(design):
        context.notes.append(SIZE_AGAIN)


def deepen_fifos(context: PassContext, kept: Container[int] = ()) -> None:
    """Deepens the FIFOs before joins, since refolding changes how long a branch has to wait.

    The streams of the layers and FIFOs with the node ids `kept` stay as they are.
    """
    context.advance()
    depths = depths_for_joins(context.analysis) if context.analysis.main.is_folded_legally else {}
    if not depths:
        return
    editor = AdapterEditor(context)
    for link in (link for link in editor.design.links if link.tensors[-1] in depths):
        adapters, depth = adapters_of(link), depths[link.tensors[-1]]
        is_kept = any(stage.node.id in kept for stage in (*link.stages, *link.adapters))
        if is_kept or not any(isinstance(adapter.layer, Fifo) for adapter in adapters):
            continue
        last, stage = adapters[-1]
        if isinstance(last, Fifo):
            adapters[-1] = Adapter(replace(last, depth=depth), stage)
        else:
            adapters.append(Adapter(fifo_for(last.streams_out[0], depth)))
        editor.set_adapters(link, adapters)
    editor.finish("FIFOs against a deadlock")


def _with_asked_fifos(
    link: Link, sent: Stream, shallow: bool, depths: Mapping[str, int]
) -> list[Adapter]:
    def depth_at(site: FifoSite) -> int:
        asked = wanted_depth(site.source, OUT_DEPTHS), wanted_depth(site.sink, IN_DEPTHS)
        depth = depths.get(link.tensors[site.place], max(asked))
        return max(depth, SHALLOW) if depth > SHALLOW or shallow else 0

    present = adapters_of(link)
    for place, (layer, stage) in enumerate(present):
        given = [depths[name] for name in link.tensors[place : place + 2] if name in depths]
        if isinstance(layer, Fifo) and given:
            present[place] = Adapter(replace(layer, depth=max(given)), stage)
    return with_fifos(link, present, sent, depth_at)


def remove_adapters(context: PassContext, kind: type[Fifo | WidthConverter]) -> None:
    editor = AdapterEditor(context)
    for link in editor.design.links:
        adapters = adapters_of(link)
        if any(isinstance(adapter.layer, kind) for adapter in adapters):
            rest = [adapter for adapter in adapters if not isinstance(adapter.layer, kind)]
            if rest and kind is WidthConverter:  # one FIFO is left for both sides
                sent, taken = editor.streams(link)
                rest = without_converter(adapters, sent if link.source else taken)
            editor.set_adapters(link, rest)
    editor.finish("FIFOs" if kind is Fifo else "Converters")


def _fit_and_deepen(context: PassContext) -> None:
    before = context.model
    fit_converters(context)
    if context.model is not before:  # a FIFO of narrower beats holds less
        deepen_fifos(context)


@dataclass(frozen=True)
class InsertConverters(HardwarePass):
    """Puts a width converter wherever two layers move different numbers of elements in a beat.
    Converters and FIFOs that no longer suit the folding are adjusted or removed."""

    name = "insert-converters"
    title = "Insert width converters"
    also_known_as = ("InsertDWC",)

    def change(self, context: PassContext) -> None:
        _fit_and_deepen(context)


@dataclass(frozen=True)
class InsertFifos(HardwarePass):
    """Puts a FIFO on each stream for which a layer's inFIFODepths or outFIFODepths asks for more
    than 2 beats, and wherever a branch must wait for another, deep enough that the built-in layers
    cannot deadlock. Missing width converters are inserted first."""

    name = "insert-fifos"
    title = "Insert FIFOs"
    also_known_as = ("InsertFIFO",)

    shallow: bool = option(False, "Give every other stream a FIFO of depth 2.")

    def change(self, context: PassContext) -> None:
        _fit_and_deepen(context)
        before = context.model
        for_joins = missing_fifos(context.analysis)
        insert_fifos(context, self.shallow, for_joins)
        if context.model is before and not self.shallow:
            context.notes.append(
                "No stream without a FIFO asks for a depth above 2. Set depths in the Hardware "
                "panel, or use the option shallow."
            )


@dataclass(frozen=True)
class RemoveConverters(HardwarePass):
    """Takes out the width converters. Of the FIFOs on the two sides of one, the deeper stays."""

    name = "remove-converters"
    title = "Remove width converters"

    def change(self, context: PassContext) -> None:
        remove_adapters(context, WidthConverter)


@dataclass(frozen=True)
class RemoveFifos(HardwarePass):
    """Takes out the FIFOs. The layers' inFIFODepths and outFIFODepths stay as they are."""

    name = "remove-fifos"
    title = "Remove FIFOs"

    def change(self, context: PassContext) -> None:
        remove_adapters(context, Fifo)
