"""The metadata that says a model has been stitched, and where the result is."""

from collections.abc import Mapping
from dataclasses import replace

from stitchboard.model.children import partition_nodes
from stitchboard.model.editor import ModelEditor
from stitchboard.model.history import Step
from stitchboard.model.records import Model
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.partitioning.hardware import hardware_of, with_hardware

_KEYS = ("vivado_stitch_proj", "wrapper_filename", "vivado_stitch_vlnv", "vivado_stitch_ifnames")


def is_marked(hardware: Model) -> bool:
    return any(key == _KEYS[0] for key, _ in (*hardware.metadata, *hardware.graph.metadata))


def marked(hardware: Model, metadata: Mapping[str, str | None]) -> Model:
    """qonnx 0.4 looks on the model, and qonnx 1.0 on the graph."""
    editor = ModelEditor(hardware)
    editor.set_metadata(metadata)
    editor.graph(hardware.graph).set_graph_metadata(metadata)
    return editor.commit()


def without_stale_mark(before: Model, step: Step, analyser: Analyser) -> Step:
    """Or FINN's later steps would go on with the IP of other layers."""
    if step.model is before or not (is_marked(before) or any(partition_nodes(before))):
        return step
    was = hardware_of(analyser.analyse(before)).model
    if not is_marked(was):
        return step
    after = analyser.analyse(step.model)
    now = hardware_of(after).model
    if not is_marked(now) or _circuit(now) == _circuit(was):
        return step
    model = with_hardware(after, marked(now, dict.fromkeys(_KEYS)))
    return replace(step, model=model, notes=(*step.notes, "It no longer counts as stitched."))


def _circuit(model: Model) -> object:
    """All that the IP depends on, which leaves out names."""
    graph, index = model.graph, model.graph.index
    sources: dict[str, object] = {item.name: n for n, item in enumerate(graph.inputs)}
    sources |= index.constants
    sources |= {name: (node.id, n) for node in graph.nodes for n, name in enumerate(node.outputs)}
    nodes = {n.id: (n.op_type, n.attributes, [*map(sources.get, n.inputs)]) for n in graph.nodes}
    return nodes, [sources.get(item.name) for item in graph.outputs]
