"""The metadata that says a model has been stitched, and where the result is."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from stitchboard.model.children import partition_nodes, with_child
from stitchboard.model.ir.editor import ModelEditor
from stitchboard.model.ir.history import Step
from stitchboard.model.ir.records import Model, Node
from stitchboard.model.support.errors import LoadError
from stitchboard.passes.analysis.analyser import Analyser, IncludesItself

_KEYS = ("vivado_stitch_proj", "wrapper_filename", "vivado_stitch_vlnv", "vivado_stitch_ifnames")


def _project_of(hardware: Model) -> str | None:
    return dict((*hardware.metadata, *hardware.graph.metadata)).get(_KEYS[0])


def is_marked(hardware: Model) -> bool:
    return _project_of(hardware) is not None


def marked(hardware: Model, metadata: Mapping[str, str | None]) -> Model:
    """The model with the metadata on itself, for qonnx 0.4, and on its graph, for qonnx 1.0."""
    editor = ModelEditor(hardware)
    editor.set_metadata(metadata)
    editor.graph(hardware.graph).set_graph_metadata(metadata)
    return editor.commit()


def unmarked(hardware: Model) -> Model:
    return marked(hardware, dict.fromkeys(_KEYS))


def without_stale_mark(before: Model, step: Step, analyser: Analyser) -> Step:
    """The step, with the mark taken off each model or partition whose circuit it changes.

    A mark that stayed would make FINN's later steps use the outdated IP.
    """
    if step.model is before:
        return step
    stitched = [model for model in _with_descendants(before, analyser) if is_marked(model)]
    model = _unmarked(step.model, stitched, analyser) if stitched else step.model
    if model is step.model:
        return step
    return replace(step, model=model, notes=(*step.notes, "It no longer counts as stitched."))


def _children(model: Model, analyser: Analyser) -> Iterator[tuple[Node, Model, Analyser]]:
    for node, _ in partition_nodes(model):
        try:
            found = analyser.child_of(node)
        except (LoadError, IncludesItself):
            continue
        if found is not None:
            yield node, *found


def _with_descendants(model: Model, analyser: Analyser) -> Iterator[Model]:
    yield model
    for _, child, inner in _children(model, analyser):
        yield from _with_descendants(child, inner)


def _unmarked(model: Model, stitched: list[Model], analyser: Analyser) -> Model:
    earlier = [old for old in stitched if _project_of(old) == _project_of(model)]
    if earlier and not any(old is model or _circuit(old) == _circuit(model) for old in earlier):
        model = unmarked(model)
    for node, child, inner in list(_children(model, analyser)):
        if (cleared := _unmarked(child, stitched, inner)) is not child:
            model = with_child(model, node.id, cleared)
    return model


def _circuit(model: Model) -> object:
    """All that the IP depends on, which leaves out names."""
    graph, index = model.graph, model.graph.index
    sources: dict[str, object] = {item.name: n for n, item in enumerate(graph.inputs)}
    sources |= index.constants
    sources |= {name: (node.id, n) for node in graph.nodes for n, name in enumerate(node.outputs)}
    nodes = {n.id: (n.op_type, n.attributes, [*map(sources.get, n.inputs)]) for n in graph.nodes}
    return nodes, [sources.get(item.name) for item in graph.outputs]
