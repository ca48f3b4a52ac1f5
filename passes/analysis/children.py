"""Partitions: a node's outputs, counts and faults come from the model in its file."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from stitchboard.model.diagnostics import Diagnostic, error
from stitchboard.model.errors import LoadError
from stitchboard.model.formats.loading import load
from stitchboard.model.ops.definition import Inputs
from stitchboard.model.ops.partitions import Partition
from stitchboard.model.records import Model, Node
from stitchboard.model.value_types import shape_text, shapes_conflict
from stitchboard.model.wording import plural
from stitchboard.passes.analysis.results import Analysis, Evaluation

_MAX_DEPTH = 16


class Children:
    """Loads and analyses each child once, and again when its file changes."""

    def __init__(self) -> None:
        self._loaded: dict[Path, tuple[tuple[int, int], Analysis]] = {}

    def evaluate(
        self,
        node: Node,
        inputs: Inputs,
        evaluation: Evaluation,
        folders: Sequence[Path],
        ancestors: tuple[Path, ...],
        analyse: Callable[[Model, Path], Analysis],
    ) -> Evaluation:
        assert isinstance(evaluation.op, Partition)
        path = evaluation.op.locate(folders)
        if path is None:
            return _failed(
                evaluation,
                f"The partition's model {evaluation.op.stored_path} is missing. Put "
                f"{evaluation.op.file_name or 'it'} beside this file, or correct the path.",
            )
        evaluation = evaluation._replace(child=path)
        if path.resolve() in ancestors or len(ancestors) > _MAX_DEPTH:
            return _failed(evaluation, f"The partition's model {path.name} includes itself.")
        try:
            child = self._analysed(path, analyse)
        except (LoadError, OSError) as cause:
            return _failed(evaluation, f"The partition's model cannot be opened. {cause}")
        tensors = [child.main.tensor(item.name) for item in child.model.graph.outputs]
        outputs = tuple(tensor._replace(recorded=None) for tensor in tensors)
        return evaluation._replace(
            inner=child,
            outputs=outputs,
            typed_outputs=len(outputs),
            diagnostics=(*evaluation.diagnostics, *_check_binding(node, inputs, child, path)),
            counts=child.main.counts or None,
        )

    def _analysed(self, path: Path, analyse: Callable[[Model, Path], Analysis]) -> Analysis:
        status = path.stat()
        stamp = (status.st_mtime_ns, status.st_size)
        if path not in self._loaded or self._loaded[path][0] != stamp:
            self._loaded[path] = (stamp, analyse(load(path), path))
        return self._loaded[path][1]


def _failed(evaluation: Evaluation, message: str) -> Evaluation:
    fault = error("partition.file", message, attribute="model")
    return evaluation._replace(diagnostics=(*evaluation.diagnostics, fault))


def _check_binding(node: Node, inputs: Inputs, child: Analysis, path: Path) -> Iterator[Diagnostic]:
    graph = child.model.graph
    fed = graph.index.fed_inputs
    if (len(node.inputs), len(node.outputs)) != (len(fed), len(graph.outputs)):
        message = (
            f"The node has {plural(len(node.inputs), 'input')} and "
            f"{plural(len(node.outputs), 'output')}, but {path.name} has "
            f"{len(fed)} and {len(graph.outputs)}."
        )
        yield error("partition.ports", message)
    for name, tensor, inner in zip(node.inputs, inputs, fed, strict=False):
        expected = child.main.tensor(inner).shape
        if shapes_conflict(tensor.shape, expected):
            message = (
                f"The shape of {name} is {shape_text(tensor.shape)}, "
                f"but {path.name} takes {shape_text(expected)}."
            )
            yield error("shape.partition", message)
    if child.errors:
        first = child.errors[0]
        where = f", on {child.label(first)}" if first.node else ""
        message = f"{path.name} has {plural(len(child.errors), 'error')}. The first{where}: "
        yield error("partition.errors", message + first.message)
