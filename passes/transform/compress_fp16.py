from dataclasses import dataclass, replace

import numpy as np

from stitchboard.model.datatypes import FLOAT32
from stitchboard.model.diagnostics import warning
from stitchboard.model.formats.onnx_tensors import SparseTensor, tensor_from_array
from stitchboard.model.names import fresh_name, node_names, tensor_names
from stitchboard.model.ops.qonnx.general import MultiThreshold
from stitchboard.model.ops.qonnx.quantisers import Quantiser
from stitchboard.model.ops.standard.casting import FLOAT16, losses
from stitchboard.model.records import Attribute, AttributeKind, Node, Scope, new_id
from stitchboard.model.tensor_data import TensorData
from stitchboard.model.value_types import FLOAT, ValueType
from stitchboard.model.wording import byte_size, listing, plural
from stitchboard.passes.contract import Pass, Workbench, option
from stitchboard.passes.propagation import STOP
from stitchboard.passes.transform.common import (
    constant_value,
    own_constants,
    readers,
    require_opset,
    standard_type,
)

# After their first input, these ops take scales, where a small change moves a whole step.
_TAKE_SCALES = {
    "Resize", "Upsample", "QuantizeLinear", "DequantizeLinear", "QLinearConv", "QLinearMatMul",
}  # fmt: skip
_TO_FLOAT = Attribute("to", AttributeKind.INT, FLOAT)


@dataclass(frozen=True)
class CompressFp16(Pass):
    """Stores float32 weights as float16, each behind a Cast back to float32 that folding leaves
    alone. Quantiser parameters, thresholds, scales, the constants of hardware layers and tensors
    that would overflow stay as they are. In a quantised network a rounded weight can land on
    another level, and change the outputs by more than verification allows."""

    name = "compress-fp16"
    title = "Compress weights to float16"
    group = "Convert"
    takes_selection = True
    tolerance = 0.01

    min_elements: int = option(16, "Leave tensors with fewer values than this.")

    def run(self, bench: Workbench) -> None:
        chosen = {key: self._halves(bench, scope) for key, scope in bench.model.scopes.items()}
        halves = [data for group in chosen.values() for data in group.values()]
        if not halves:
            return
        require_opset(bench, 6, "A Cast")
        taken = tensor_names(bench.model) | node_names(bench.model)
        for key, group in chosen.items():
            _restore_behind_casts(bench, bench.model.scopes[key], group, taken)
        saved = byte_size(sum(data.byte_count for data in halves))
        bench.notes.insert(0, f"Compressed {plural(len(halves), 'tensor')}, which saves {saved}.")

    def _halves(self, bench: Workbench, scope: Scope) -> dict[str, TensorData]:
        constants, halves, inexact = stored_constants(scope), {}, []
        rounded = set()
        for count, (name, data) in enumerate(constants.items()):
            bench.progress.report("Compressing", count / len(constants))
            values = data.numbers() if _is_weight(bench, scope, name, data) else None
            if values is None:
                continue
            with np.errstate(all="ignore"):
                half = values.astype(np.float16)
            lost = losses(values, half, FLOAT, FLOAT16)
            datatype = bench.analysis.graphs[scope.graph.id].tensor(name).datatype
            if lost.to_infinity:
                message = (
                    f"{name} stays float32: {lost.to_infinity:,} of {data.size:,} values are "
                    "beyond 65504, and would be clipped to infinity in float16."
                )
                _warn(bench, scope, name, "compress.overflow", message)
            elif data.size < self.min_elements:
                continue
            elif datatype != FLOAT32 and not np.array_equal(values, half):
                inexact.append(f"{name} ({datatype})")
            else:
                halves[name] = tensor_from_array(half)
                if lost.to_zero:
                    share = f"{lost.to_zero:,} of {data.size:,} values"
                    message = f"{name} is now float16: {share} were clipped to zero."
                    _warn(bench, scope, name, "cast.zero", message)
                if not np.array_equal(values, half):
                    rounded.add(name)
        _warn_of_levels(bench, scope, rounded)
        if inexact:
            bench.notes.append(f"Left, as float16 cannot hold them exactly: {listing(inexact, 4)}.")
        return halves


def stored_constants(scope: Scope) -> dict[str, TensorData]:
    """Initializers, and the tensors in Constant nodes."""
    held = ((node, constant_value(node)) for node in scope.graph.nodes if node.attribute("value"))
    return own_constants(scope) | {node.outputs[0]: data for node, data in held if data is not None}


def replace_constants(bench: Workbench, scope: Scope, constants: dict[str, TensorData]) -> None:
    editor, index = bench.editor.graph(scope.graph), scope.graph.index
    editor.set_constants({name: constants[name] for name in constants if name in index.constants})
    in_nodes = {name: data for name, data in constants.items() if name not in index.constants}
    for name, data in in_nodes.items():
        editor.set_attribute(index.producer[name].id, "value", AttributeKind.TENSOR, data)
    editor.set_types(
        {
            n: ValueType(data.element, data.shape)
            for n, data in in_nodes.items()
            if n in index.declared
        }
    )


def _is_weight(bench: Workbench, scope: Scope, name: str, data: TensorData) -> bool:
    is_output = name in scope.graph.index.output_names
    if data.element != FLOAT or isinstance(data, SparseTensor) or is_output:
        return False
    users = list(readers(scope, name, bench.model))
    for node in users:
        result = bench.analysis.node(node.id)
        assert result is not None
        is_quantiser = isinstance(result.evaluation.op, Quantiser | MultiThreshold)
        takes_scales = is_quantiser or standard_type(node) in _TAKE_SCALES
        if result.layer or (takes_scales and name in node.inputs[1:]):
            return False
    return any(map(bench.is_selected, users))


def _warn_of_levels(bench: Workbench, scope: Scope, rounded: set[str]) -> None:
    """Names the first quantiser or threshold that the rounding reaches."""
    index, reached = scope.graph.index, set(rounded)
    for node in index.order:
        if reached.isdisjoint(index.reads(node)):
            continue
        reached.update(filter(None, node.outputs))
        op = bench.analysis.graphs[scope.graph.id].nodes[node.id].evaluation.op
        if isinstance(op, Quantiser | MultiThreshold) or standard_type(node) == "QuantizeLinear":
            message = (
                f"Rounded weights reach {scope.label(node)}, where a value can move to another "
                "level. The outputs may then change by far more than the rounding; verify them."
            )
            found = warning("compress.levels", message)
            bench.diagnostics.append(replace(found, graph=scope.graph.id, node=node.id))
            return


def _warn(bench: Workbench, scope: Scope, name: str, code: str, message: str) -> None:
    reader = scope.graph.index.consumers[name][0]
    found = warning(code, message, tensor=name)
    bench.diagnostics.append(replace(found, graph=scope.graph.id, node=reader.id))


def _restore_behind_casts(
    bench: Workbench, scope: Scope, halves: dict[str, TensorData], taken: set[str]
) -> None:
    editor, index = bench.editor.graph(scope.graph), scope.graph.index
    restored = {name: fresh_name(f"{name}/restored_convert", taken) for name in halves}
    editor.redirect(restored)
    replace_constants(bench, scope, halves)
    casts = {
        old: Node(new_id(), new, "Cast", "", (old,), (new,), (_TO_FLOAT,), metadata=(STOP,))
        for old, new in restored.items()
    }
    holders = {name: index.producer[name].id for name in halves if name not in index.constants}
    editor.splice(
        {key: (editor.nodes[key], casts[name]) for name, key in holders.items()},
        [cast for name, cast in casts.items() if name not in holders],
    )
    recorded = [name for name in halves if name in index.declared]
    editor.set_types({restored[name]: ValueType(FLOAT, halves[name].shape) for name in recorded})
    moved = {name: index.annotations[name] for name in halves if name in index.annotations}
    editor.annotate_all({restored[name]: entries for name, entries in moved.items()})
    editor.annotate_all({name: dict.fromkeys(entries) for name, entries in moved.items()})
