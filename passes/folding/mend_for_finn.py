"""Rewrites the layers that FINN would compute wrongly or refuse.

A one-bit stream gets two bits and keeps its values: -1 and +1 travel as INT2, and 0 and 1 as UINT2.
No layer of FINN's can decode BIPOLAR, so the change begins where the values are made.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stitchboard.model.formats.onnx.tensors import tensor_from_array
from stitchboard.model.ir.datatypes import BINARY, BIPOLAR, DataType
from stitchboard.model.ir.names import fresh_name
from stitchboard.model.ir.records import DATATYPE_KEY, Node, new_id
from stitchboard.model.ir.tensor_data import Array, TensorData
from stitchboard.model.ir.value_types import FLOAT, ValueType, static_shape
from stitchboard.model.ops.attributes import plain_attribute
from stitchboard.model.ops.finn.common import BACKEND
from stitchboard.model.ops.finn.layer import Layer, Stream, Style
from stitchboard.model.ops.finn.parameters import INT2, UINT2, WIDER, LayerEdit, two_bits
from stitchboard.model.ops.qonnx.domains import GENERAL
from stitchboard.model.ops.ranges import OVERFLOW
from stitchboard.model.ops.registry import FAMILIES
from stitchboard.model.support.cached_property import cached
from stitchboard.model.support.errors import PassError
from stitchboard.model.support.wording import listing
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.core.contract import PassContext
from stitchboard.passes.folding.hardware_pass import HardwarePass, NodeInserter, assign
from stitchboard.passes.folding.minimize_bits import MinimizeBits
from stitchboard.passes.hardware.fifos_and_converters import has_depths
from stitchboard.passes.hardware.streams import Design, End, Stage
from stitchboard.passes.partitioning.hardware import hardware_of, hardware_partition, in_hardware


@dataclass(frozen=True)
class MendForFinn(HardwarePass):
    """Rewrites what FINN's own layers would compute wrongly or refuse: one-bit streams and weights
    get two bits, and RTL thresholds get the steps that they lack. The outputs stay the same."""

    name = "mend-for-finn"
    title = "Mend for FINN"

    def run(self, context: PassContext) -> None:
        before, partition = context.model, hardware_partition(context.analysis)
        if partition is None:
            super().run(context)
        else:
            with in_hardware(context) as hardware:
                ports = _mend(hardware, has_parent=True)
            additions = Additions(context)
            for port in ports:
                additions.decode_in_software(partition.node, port)
            made = hardware_partition(context.analysis) or partition
            types = zip(partition.node.outputs, partition.outputs, made.outputs, strict=True)
            additions.datatypes |= {
                n: b.datatype.name for n, a, b in types if a.datatype != b.datatype
            }
            additions.finish()
        context.advance()
        if left := _faulty(hardware_of(context.analysis)):
            problem = (
                f"{listing(left, 4)} cannot be mended here. Mend the other errors first, use the "
                "model from before any DMAs were inserted, or lower the export again."
            )
            if context.model is before:
                raise PassError(problem)
            context.notes.append(problem)

    def change(self, context: PassContext) -> None:
        _mend(context, has_parent=False)


def widen_for_finn(context: PassContext) -> None:
    """Mends the layers that lowering has just made, without changing a weight."""
    if _faulty(context.analysis):
        Widening(context).run()
        _mend_constants(context, may_scale=False)


def _faulty(analysis: Analysis) -> list[str]:
    # A window's size is not a matter of datatypes or constants, and its warning gives the way out.
    faults = (item for item in analysis.diagnostics if item.code != "finn.few-beats")
    found = (analysis.label(item) for item in faults if item.is_for_finn)
    return list(dict.fromkeys(filter(None, found)))


def _overflowing(analysis: Analysis) -> set[int | None]:
    return {item.node for item in analysis.diagnostics if item.code == OVERFLOW}


def _mend(context: PassContext, has_parent: bool) -> list[int]:
    """Mends one graph, and returns the inputs that its parent must decode."""
    overflowing, widening = _overflowing(context.analysis), Widening(context, has_parent)
    widening.run()
    if widening.mended:
        context.notes.append(f"Widened the stream into {listing(widening.mended, 4)} to two bits.")
    if widening.inputs:
        context.notes.append("The host now turns the partition's BIPOLAR input into INT2.")
    if widening.adds_layers and Design(context.analysis).has_fifos:
        context.notes.append("That took a new layer, so size the FIFOs again.")
    context.notes += _mend_constants(context, may_scale=True)
    if _overflowing(context.analysis) - overflowing:  # two bits could hold values that one cannot
        MinimizeBits().change(context)
    return widening.inputs


def _mend_constants(context: PassContext, may_scale: bool) -> list[str]:
    """Mends weights and thresholds, and returns a note for each change."""
    additions, notes = Additions(context), []
    for stage in Design(context.analysis).layers:
        result = stage.result
        if any(item.is_error and not item.is_for_finn for item in result.diagnostics):
            continue
        if result.layer and (edit := result.layer.mended(result.inputs, may_scale)):
            additions.set_constants(stage.node, edit)
            assign(context, stage, edit.attributes)
            notes.append(edit.note.format(stage.label))
    additions.finish()
    context.advance()
    return notes


class Additions(NodeInserter):
    """New constants and conversions for the main graph, into which `finish` splices them."""

    def __init__(self, context: PassContext) -> None:
        super().__init__(context)
        self._facts = context.analysis.main
        self._constants: dict[str, TensorData] = {}  # set at once, since each call walks them all
        self.datatypes: dict[str, str] = {}

    def finish(self) -> None:
        if self._constants:
            self.graph.set_constants(self._constants)
        self.splice()
        self.graph.annotate(DATATYPE_KEY, self.datatypes)

    def set_constants(self, node: Node, edit: LayerEdit) -> None:
        """Changes a layer's constants, but not for any other reader of them."""
        index = self._facts.index
        for port, datatype in edit.datatypes.items():
            name = node.inputs[port]
            is_shared = len(index.consumers[name]) > 1
            if port in edit.values:
                if is_shared or name not in index.constants:
                    name = fresh_name(name, self._tensors)
                    self._connect(node, "inputs", port, name)
                self._store(name, edit.values[port], datatype)
            elif not is_shared:
                self.graph.annotate(DATATYPE_KEY, {name: datatype.name})

    def decode_in_software(self, reader: Node, port: int) -> None:
        """Adds thresholds on the host that turn the reader's BIPOLAR input into INT2."""
        source = reader.inputs[port]
        attributes: dict[str, object] = {"out_dtype": INT2.name, "out_bias": -1.0}
        if len(self._facts.tensor(source).shape or ()) == 4:
            attributes["data_layout"] = "NHWC"
        made = self._like(source, INT2)
        node = self._node("MultiThreshold", GENERAL, source, np.ones((1, 2)), made, attributes)
        self._before[reader.id].append(node)
        self._connect(reader, "inputs", port, made)

    def widen_before(self, reader: End, stream: Stream) -> None:
        """Adds a layer that turns the reader's BINARY input into UINT2."""
        node = reader.stage.node
        made = self._like(source := node.inputs[reader.port], UINT2)
        # Some layers read any shape with the right number of elements; thresholds do not.
        shape = static_shape(self._facts.tensor(source).shape)
        stream = replace(stream, shape=shape or stream.shape)
        layer = self._thresholding(reader.stage, stream, source, BINARY, made, UINT2)
        self._before[node.id].append(layer)
        self._connect(node, "inputs", reader.port, made)

    def narrow_after(self, sender: End, stream: Stream) -> None:
        """Adds a layer that gives the sender's readers the one-bit `stream` that they had."""
        node, wide = sender.stage.node, WIDER[stream.datatype]
        source = self._like(made := node.outputs[sender.port], wide)
        layer = self._thresholding(sender.stage, stream, source, wide, made, stream.datatype)
        self._after[node.id].append(layer)
        self._connect(node, "outputs", sender.port, source)

    def _thresholding(
        self, like: Stage, stream: Stream, source: str, given: DataType, made: str, result: DataType
    ) -> Node:
        is_old = self._context.analysis.old_dialect
        style = Style.ABSTRACT if like.is_abstract else Style.HLS
        op_type, domain = FAMILIES["Thresholding"].spelling(style, is_old)
        *vectors, channels = stream.shape
        attributes = {
            "backend": BACKEND,
            "PE": stream.per_beat if channels % stream.per_beat == 0 else 1,
            "NumChannels": channels,
            "numInputVectors": tuple(vectors),
            "numSteps": 1,
            "inputDataType": given,
            "weightDataType": two_bits(given),
            "outputDataType": result,
        }
        return self._node(op_type, domain, source, np.ones((channels, 1)), made, attributes)

    def _node(
        self,
        op_type: str,
        domain: str,
        source: str,
        table: Array,
        made: str,
        values: Mapping[str, object],
    ) -> Node:
        name = self._namer.name(op_type)
        thresholds = fresh_name(f"{name}_param0", self._tensors)
        self._store(thresholds, table.astype(np.float32), INT2)
        self._context.editor.import_opset(domain, 1)
        attributes = tuple(plain_attribute(*item) for item in values.items())
        return Node(new_id(), name, op_type, domain, (source, thresholds), (made,), attributes)

    def _like(self, tensor: str, datatype: DataType) -> str:
        name = fresh_name(f"{tensor}_wide", self._tensors)
        self.graph.set_types({name: ValueType(FLOAT, self._facts.tensor(tensor).shape)})
        self.datatypes[name] = datatype.name
        return name

    def _store(self, name: str, values: Array, datatype: DataType) -> None:
        self._constants[name] = tensor_from_array(values)
        self.datatypes[name] = datatype.name


def _widened_output(stage: Stage) -> LayerEdit | None:
    return stage.layer.widened_output(stage.result.inputs)


class Widening:
    """One widening of a graph's streams. With `has_parent`, a parent can decode its inputs."""

    def __init__(self, context: PassContext, has_parent: bool = False) -> None:
        self._context, self._has_parent = context, has_parent
        self._design, self._index = Design(context.analysis), context.model.graph.index
        self._additions = Additions(context)
        self._ports: set[End] = set()  # the inputs that must get two bits
        self._arriving: dict[End, DataType] = {}
        self._idle: dict[str, Stage] = {}  # by its output
        self.inputs: list[int] = []  # the graph's inputs that the parent must now give as INT2
        self.mended: list[str] = []
        self.adds_layers = False

    def run(self) -> None:
        stages = [stage for stage in self._design.stages.values() if self._is_whole(stage)]
        for stage in stages:
            own = stage.result.layer
            if own and own.needs_wider_input and (ports := self._upstream(stage)):
                self._ports |= ports
                self.mended.append(stage.label)
        for stage in stages if self._ports else ():
            self._retype(stage)
        graph = self._additions.graph
        self._additions.finish()
        for output, stage in self._idle.items():
            graph.redirect({output: graph.nodes[stage.node.id].inputs[0]})
            graph.remove_node(stage.node.id)
            unused = [name for name in stage.node.inputs[1:] if self._is_private(name)]
            graph.forget_tensors({output, *unused})
        self._context.advance()

    def _is_whole(self, stage: Stage) -> bool:
        faults = stage.result.diagnostics
        return not any(item.code.startswith(("node.", "shape.")) for item in faults)

    def _is_private(self, tensor: str) -> bool:
        return len(self._index.consumers[tensor]) == 1 and tensor not in self._index.output_names

    def _sender(self, reader: End) -> End | None:
        tensor = reader.stage.node.inputs[reader.port]
        node = self._index.producer.get(tensor)
        stage = self._design.stages.get(node.id) if node else None
        return End(stage, stage.node.outputs.index(tensor)) if stage else None

    def _readers(self, tensor: str) -> list[End]:
        stages = (self._design.stages.get(n.id) for n in self._index.consumers.get(tensor, ()))
        return [
            End(stage, port)
            for stage in filter(None, stages)
            for port, name in enumerate(stage.node.inputs)
            if name == tensor
        ]

    def _upstream(self, start: Stage) -> set[End]:
        """The inputs from the layer's own back to where the values are made. Empty if something
        on the way cannot change its datatype."""
        if start.layer.depends_on_input_bits:
            return set()
        pending, found = [start], set[End]()
        while pending:
            stage = pending.pop()
            for stream in stage.layer.streams_in:
                reader = End(stage, stream.port)
                if stream.datatype not in WIDER or reader in found:
                    continue
                found.add(reader)
                sender = self._sender(reader)
                if sender is None:
                    is_shared = not self._is_private(stage.node.inputs[stream.port])
                    if self._has_parent and is_shared and stream.datatype == BIPOLAR:
                        return set()
                elif not self._is_whole(sender.stage) or sender.stage.layer.SEES_ONLY_BITS:
                    return set()
                elif sender.stage.layer.carries_values:
                    pending.append(sender.stage)
                elif stream.datatype == BIPOLAR and not _widened_output(sender.stage):
                    return set()
        return found

    def _takes_wide(self, tensor: str) -> bool:
        """Whether all that reads the tensor computes the same from two bits."""
        readers = self._readers(tensor)
        if len(readers) != 1 or not self._is_private(tensor):
            return False
        stage, layer = readers[0].stage, readers[0].stage.layer
        if readers[0] in self._ports or not self._is_whole(stage):
            return readers[0] in self._ports
        if layer.carries_values and len(layer.streams_in) == 1:
            return all(map(self._takes_wide, stage.node.outputs))
        return layer.accepts_two_bits(readers[0].port)

    def _retype(self, stage: Stage) -> None:
        layer, changes = stage.layer, dict[str, Any]()
        for stream in layer.streams_in:
            if arriving := self._arrival(End(stage, stream.port), stream):
                changes[stream.type_attribute] = arriving
        if changes:
            given, old = next(iter(changes.values())), layer.streams_in[0].datatype
            if self._is_idle(stage, given):
                self._idle[stage.node.outputs[0]] = stage
                return
            if layer.carries_values:
                changes |= {name: given for name, value in stage.values.items() if value == old}
            changes |= layer.widened_input(given)
        is_wanted = not self._ports.isdisjoint(self._readers(stage.node.outputs[0]))
        edit = _widened_output(stage) if is_wanted else None
        if edit and layer.streams_out[0].datatype in WIDER:
            self._additions.set_constants(stage.node, edit)
            changes |= edit.attributes
        if changes:
            assign(self._context, stage, changes)
            self._send(stage, stage.trial(changes))

    def _arrival(self, reader: End, stream: Stream) -> DataType | None:
        """The reader's new input datatype, after any conversion that it needs."""
        if reader in self._arriving or reader not in self._ports:
            return self._arriving.get(reader)
        tensor, sender = reader.stage.node.inputs[reader.port], self._sender(reader)
        if stream.datatype == BINARY:
            sent = sender.stage.layer.streams_out[sender.port] if sender else stream
            self._additions.widen_before(reader, sent)
            self.adds_layers = True
        elif self._has_parent and tensor in self._index.fed_inputs:
            self.inputs.append(list(self._index.fed_inputs).index(tensor))
            self._additions.datatypes[tensor] = INT2.name
        else:
            self._additions.decode_in_software(reader.stage.node, reader.port)
        return WIDER[stream.datatype]

    def _send(self, stage: Stage, after: Layer) -> None:
        streams = zip(stage.node.outputs, stage.layer.streams_out, after.streams_out, strict=True)
        for port, (tensor, old, new) in enumerate(streams):
            if old.datatype == new.datatype:
                continue
            is_wanted = not self._ports.isdisjoint(self._readers(tensor))
            if old.datatype in WIDER and not (is_wanted or self._takes_wide(tensor)):
                self._additions.narrow_after(End(stage, port), old)
                self.adds_layers = True
            else:
                self._additions.datatypes[tensor] = new.datatype.name
                self._arriving |= dict.fromkeys(self._readers(tensor), new.datatype)

    def _is_idle(self, stage: Stage, given: DataType) -> bool:
        """Whether the layer only widened the stream, and can go."""
        layer, output = stage.layer, stage.node.outputs[0]
        if not layer.IS_POINTWISE or self._has_depths:
            return False
        if layer.streams_out[0].datatype != given or output in self._index.output_names:
            return False
        constant, stream = stage.result.inputs[1].numbers(), layer.streams_in[0]
        old = stream.datatype
        if constant is None or old not in WIDER or stage.values.get("runtime_writeable_weights"):
            return False
        values = np.array([[old.minimum], [old.maximum]], np.float32).repeat(stream.shape[-1], 1)
        return np.array_equal(layer.compute([values, constant])[0], values)

    @cached
    def _has_depths(self) -> bool:
        """Whether FIFOs were sized, which counts on the beats that each layer holds."""
        return self._design.has_adapters or has_depths(self._design)
