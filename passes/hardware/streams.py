"""The stream graph: a model's hardware layers, and the streams between them."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from stitchboard.model.ir.records import Node
from stitchboard.model.ops.attributes import Values, read_attributes, with_settings
from stitchboard.model.ops.definition import OpDefinition
from stitchboard.model.ops.finn.bodies import FinnLoop
from stitchboard.model.ops.finn.dialects import Dialect, has_op, has_setting
from stitchboard.model.ops.finn.layer import Layer, Stream, Style
from stitchboard.model.ops.finn.stream_adapters import Fifo, WidthConverter
from stitchboard.model.ops.registry import NodeClass, Registry, classify
from stitchboard.model.parts import DEFAULT_BOARD, Part, shipped_parts
from stitchboard.model.support.cached_property import cached
from stitchboard.model.support.errors import EditError
from stitchboard.model.support.wording import listing
from stitchboard.passes.analysis.evaluation import read_op
from stitchboard.passes.analysis.results import Analysis, NodeAnalysis

_WEIGHTS_PORT = 1
PREFERENCE = "preferred_impl_style"
LAYERS = Registry({}, old_dialect=False)


def no_layers_text(analysis: Analysis) -> str:
    """Why there is no design in the model's main graph, and what to do."""
    inside = ((r.node, r.evaluation.inner) for r in analysis.main.nodes.values())
    files = [node.get("model", "") for node, inner in inside if inner and inner.main.has_layers]
    if len(files) < 2:
        return "The model has no hardware layers. Lower it to hardware first."
    return (
        f"The hardware layers are in {len(files)} partitions, and each is a design of its own. "
        f"Open one by a double-click on its node, or by its file: {listing(files, 4)}."
    )


@dataclass(frozen=True, eq=False)
class Stage:
    """A node that is a hardware layer. `op_type`, `definition` and `layer` may be specialised."""

    result: NodeAnalysis
    label: str
    op_type: str
    definition: OpDefinition
    layer: Layer
    graph_id: int

    @property
    def node(self) -> Node:
        return self.result.node

    @property
    def is_abstract(self) -> bool:
        return self.result.layer is not None and self.result.layer.style is Style.ABSTRACT

    @property
    def is_adapter(self) -> bool:
        return isinstance(self.layer, Fifo | WidthConverter)

    @property
    def inputs(self) -> list["End"]:
        """The inputs that are streams, with external weights last."""
        layer = self.layer
        ports = [stream.port for stream in layer.streams_in]
        if layer.has_external_weights:
            ports.append(_WEIGHTS_PORT)
        return [End(self, port) for port in ports if port < len(self.node.inputs)]

    @property
    def outputs(self) -> list["End"]:
        """The outputs that are streams."""
        count = min(len(self.layer.streams_out), len(self.node.outputs))
        return [End(self, port) for port in range(count)]

    @cached
    def values(self) -> Values:
        return read_attributes(self.node, self.definition.by_name, strict=False)[0] or {}

    def value(self, attribute: str) -> Any:
        """The attribute as stored, even if faulty, or its default. None if the op lacks it."""
        declared = self.definition.by_name.get(attribute)
        return self.node.get(attribute, declared.default) if declared else None

    def has(self, attribute: str) -> bool:
        """Whether the attribute can be set now, and still counts once the layer is specialised."""
        both = (self.definition, self.result.definition)
        attrs = [item.by_name.get(attribute) if item else None for item in both]
        dialect = self.layer.dialect
        if not (has_setting(dialect, self.op_type, attribute) or self.node.attribute(attribute)):
            return False
        return all(attr and not (attr.later and dialect is Dialect.V0_10) for attr in attrs)

    def trial(self, changes: Mapping[str, object]) -> Layer:
        """The layer with other attribute values."""
        assert self.definition.read is not None
        layer = self.definition.read({**self.values, **changes})
        assert isinstance(layer, Layer)
        return layer.in_dialect(self.layer.dialect)


class End(NamedTuple):
    """One input or output of a stage. Its widths are in bits, before padding."""

    stage: Stage
    port: int  # which of the node's inputs or outputs

    @property
    def is_weights(self) -> bool:
        """Whether this input takes external weights."""
        return all(stream.port != self.port for stream in self.stage.layer.streams_in)

    @property
    def input_tensor(self) -> str:
        return self.stage.node.inputs[self.port]

    @property
    def output_tensor(self) -> str:
        return self.stage.node.outputs[self.port]

    @property
    def input_width(self) -> int:
        layer = self.stage.layer
        return layer.weight_stream_width if self.is_weights else stream_in(layer, self.port).width

    @property
    def output_width(self) -> int:
        return self.stage.layer.streams_out[self.port].width


@dataclass(frozen=True, eq=False)
class Link:
    """A stream from one stage to another. An end outside the hardware is None."""

    source: End | None
    sink: End | None
    tensors: tuple[str, ...]  # before, between and after the adapters
    adapters: tuple[Stage, ...] = ()  # the FIFOs and converters on it, from the source on

    @property
    def converters(self) -> list[Stage]:
        return [stage for stage in self.adapters if isinstance(stage.layer, WidthConverter)]

    @property
    def stages(self) -> list[Stage]:
        """The stages at its ends."""
        return [end.stage for end in (self.source, self.sink) if end is not None]


def stream_in(layer: Layer, port: int) -> Stream:
    return next(stream for stream in layer.streams_in if stream.port == port)


def padded(width: int) -> int:
    """The width of an AXI port, which is a whole number of bytes."""
    return -(-width // 8) * 8


class Design:
    """The hardware in a model's main graph.

    `sources`, `inputs` and `outputs` are its wiring, in which FIFOs and converters are stages like
    any other. `links` passes through those, from layer to layer.

    Abstract layers appear as they would be specialised for `part`, unless `as_written` is set.
    """

    def __init__(
        self, analysis: Analysis, part: Part | None = None, *, as_written: bool = False
    ) -> None:
        self.analysis, self._as_written = analysis, as_written
        self.part = part or next(item for item in shipped_parts() if item.board == DEFAULT_BOARD)
        self.graph = analysis.model.graph
        self.scope = analysis.model.scopes[self.graph.id]
        self.stages: dict[int, Stage] = {}  # by node id, producers first
        self.software: list[Node] = []  # all other nodes
        for key, result in analysis.main.nodes.items():
            node, definition, layer = result.node, result.definition, result.layer
            if definition is None or layer is None:
                self.software.append(node)
                continue
            if not as_written:
                node, definition, layer = specialised(result, self.part, analysis.dialect)
            label = self.scope.label(result.node)
            self.stages[key] = Stage(result, label, node.op_type, definition, layer, self.graph.id)

    @cached
    def unknown(self) -> list[Node]:
        """The dataflow nodes that cannot be read as a layer."""
        return [node for node in self.software if classify(node) is NodeClass.DATAFLOW]

    @cached
    def layers(self) -> list[Stage]:
        """The stages other than FIFOs and converters."""
        return [stage for stage in self.stages.values() if not stage.is_adapter]

    @cached
    def bodies(self) -> "dict[Stage, Design]":
        """The design inside each FINNLoop, unless FINN has given it FIFOs or converters."""
        found, model = {}, self.analysis.model
        for stage in (stage for stage in self.layers if isinstance(stage.layer, FinnLoop)):
            graph = stage.node.get("body")
            if graph.id in self.analysis.graphs and graph.inputs and graph.outputs:
                inside = replace(self.analysis, model=replace(model, graph=graph))
                found[stage] = Design(inside, self.part, as_written=self._as_written)
        return {loop: body for loop, body in found.items() if not body.has_adapters}

    @property
    def all_bodies(self) -> "list[Design]":
        """The `bodies`, at any depth."""
        return [own for body in self.bodies.values() for own in (body, *body.all_bodies)]

    @property
    def has_adapters(self) -> bool:
        return len(self.layers) < len(self.stages)

    @property
    def has_fifos(self) -> bool:
        return any(isinstance(stage.layer, Fifo) for stage in self.stages.values())

    @cached
    def shows_folding(self) -> bool:
        return any(stage.layer.shows_folding for stage in self.stages.values())

    @property
    def has_join(self) -> bool:
        return any(len(stage.layer.streams_in) > 1 for stage in self.stages.values())

    @property
    def has_ip(self) -> bool:
        return any(stage.value("ip_path") for stage in self.stages.values())

    def require_legal_folding(self, written: str) -> None:
        """Refuses an illegal folding. `written` names the file that was to be made for FINN."""
        if illegal := [s.label for s in self.stages.values() if not s.layer.is_folded_legally]:
            raise EditError(
                f"{written} cannot be written, because the folding of {listing(illegal, 4)} is "
                "illegal. Mend it first."
            )

    @cached
    def sources(self) -> dict[End, End]:
        """The output that is wired straight to each input, for inputs that a stage feeds."""
        sinks = (end for stage in self.stages.values() for end in stage.inputs)
        return {end: source for end in sinks if (source := self._sender(end.input_tensor))}

    @cached
    def inputs(self) -> list[End]:
        """The inputs that no stage feeds, in the order of the graph's inputs and then the rest."""
        place = {item.name: number for number, item in enumerate(self.graph.inputs)}
        ends = (e for stage in self.stages.values() for e in stage.inputs if e not in self.sources)
        return sorted(ends, key=lambda end: place.get(end.input_tensor, len(place)))

    @cached
    def outputs(self) -> list[End]:
        """The outputs that are the graph's, in its order, and then those that software reads."""
        names = [item.name for item in self.graph.outputs]
        names += [name for node in self.software for name in self.graph.index.reads(node)]
        return [end for name in dict.fromkeys(names) if (end := self._sender(name))]

    @cached
    def links(self) -> list[Link]:
        """The streams from layer to layer, each through its FIFOs and converters."""
        sinks = (end for stage in self.layers for end in stage.inputs if not end.is_weights)
        links = list(map(self._link_into, sinks))
        fed = {link.source for link in links}
        links += (self._link_out_of(e) for s in self.layers for e in s.outputs if e not in fed)
        # Shell blocks see only bits, so one that meets no layer has no elements to convert.
        return [link for link in links if not all(s.layer.SEES_ONLY_BITS for s in link.stages)]

    @cached
    def _links_by_sink(self) -> dict[Stage, list[Link]]:
        found: dict[Stage, list[Link]] = {}
        for link in self.links:
            if link.sink is not None:
                found.setdefault(link.sink.stage, []).append(link)
        return found

    @cached
    def links_by_source(self) -> dict[End, Link]:
        return {link.source: link for link in self.links if link.source}

    def links_in(self, *stages: Stage) -> list[Link]:
        return [link for stage in stages for link in self._links_by_sink.get(stage, ())]

    @cached
    def unique_labels(self) -> dict[int, str]:
        """Each node's name by its id, or `#index` where the name is missing or shared."""
        uses = Counter(node.name for node in self.graph.nodes)
        return {
            node.id: node.name if node.name and uses[node.name] == 1 else f"#{place}"
            for place, node in enumerate(self.graph.nodes)
        }

    def word_for(self, stage: Stage) -> str:
        """A label that can stand in a pass option's list, with spaces between."""
        label = self.unique_labels[stage.node.id]
        is_plain = re.fullmatch(r"[\w/.-]+", label)
        return label if is_plain else f"#{self.graph.index.position[stage.node.id]}"

    @cached
    def windows(self) -> dict[Stage, Stage]:
        """The sliding window of each layer that reads one."""
        return {
            link.sink.stage: link.source.stage
            for link in self.links
            if link.source and link.sink and link.sink.port == 0
            if link.source.stage.layer.window_out and link.sink.stage.layer.window_in
        }

    @cached
    def _windows_by_stage(self) -> dict[Stage, dict[Stage, Stage]]:
        found: dict[Stage, dict[Stage, Stage]] = {}
        for reader, window in self.windows.items():
            for stage in (reader, window):
                found.setdefault(stage, {})[reader] = window
        return found

    def windows_at(self, *stages: Stage) -> dict[Stage, Stage]:
        """The entries of `windows` in which one of these is the reader or the window."""
        found = (self._windows_by_stage.get(stage, {}) for stage in stages)
        return {reader: window for own in found for reader, window in own.items()}

    def _has_one_reader(self, tensor: str) -> bool:
        index = self.graph.index
        return len(index.consumers.get(tensor, ())) + (tensor in index.output_names) == 1

    def _adapter_at(self, node: Node | None) -> Stage | None:
        stage = self.stages.get(node.id) if node else None
        is_whole = stage is not None and len(stage.node.inputs) == len(stage.node.outputs) == 1
        return stage if stage and stage.is_adapter and is_whole else None

    def _sender(self, tensor: str) -> End | None:
        node = self.graph.index.producer.get(tensor)
        stage = self.stages.get(node.id) if node else None
        if stage is None:
            return None
        port = stage.node.outputs.index(tensor)
        return End(stage, port) if port < len(stage.layer.streams_out) else None

    def _link_into(self, sink: End) -> Link:
        tensors, adapters = [sink.input_tensor], list[Stage]()
        while self._has_one_reader(tensors[0]):
            before = self._adapter_at(self.graph.index.producer.get(tensors[0]))
            if before is None or before in adapters:
                break
            adapters.insert(0, before)
            tensors.insert(0, before.node.inputs[0])
        sender = self._sender(tensors[0])
        source = None if sender and sender.stage.is_adapter else sender
        return Link(source, sink, (*tensors,), (*adapters,))

    def _link_out_of(self, source: End) -> Link:
        consumers = self.graph.index.consumers
        tensors, adapters = [source.output_tensor], list[Stage]()
        while self._has_one_reader(tensors[-1]) and tensors[-1] in consumers:
            after = self._adapter_at(consumers[tensors[-1]][0])
            if after is None or after in adapters:
                break
            adapters.append(after)
            tensors.append(after.node.outputs[0])
        return Link(source, None, (*tensors,), (*adapters,))


def specialised(
    result: NodeAnalysis, part: Part, dialect: Dialect = Dialect.V0_10
) -> tuple[Node, OpDefinition, Layer]:
    """The node as it would be built. One that is not abstract comes back as it is."""
    node, definition, layer = result.node, result.definition, result.layer
    assert definition is not None and layer is not None
    if layer.style is not Style.ABSTRACT:
        return node, definition, layer
    if isinstance(layer, Fifo) and layer.memory != "auto" and dialect is not Dialect.PLUS:
        node = with_settings(node, impl_style=node.get("impl_style", "vivado"))  # which obeys it
    kept = tuple(item for item in node.attributes if item.name != PREFERENCE)
    options = []
    for style in layer.styles(node.get(PREFERENCE, ""), result.inputs, part):
        op_type, domain = f"{node.op_type}_{style}", f"{definition.domain}.{style}"
        made = replace(node, op_type=op_type, domain=domain, attributes=kept)
        is_dropped = has_op(dialect, node.op_type) and not has_op(dialect, op_type)
        if not is_dropped and (found := LAYERS.lookup(made)) is not None:
            op, faults = read_op(found, made, dialect)
            if isinstance(op, Layer):
                # A folding can still be changed, so its faults rule out no style.
                errors = sum(
                    (f.is_error or f.is_for_finn) and not f.code.startswith("fold.") for f in faults
                )
                options.append((errors, (made, found, op)))
    return min(options, key=lambda option: option[0])[1] if options else (node, definition, layer)
