"""Finds the operands that spell out a model's batch size, and rewrites them for a new one.

The model is analysed with the new size, and each tensor is compared with its old shape: the axis
that grew with the batch is the one that holds the samples.
"""

from collections.abc import Sequence
from typing import NamedTuple

from stitchboard.model.ir.diagnostics import error, warning
from stitchboard.model.ir.facts import TensorFacts
from stitchboard.model.ir.records import Model, Node, Scope
from stitchboard.model.ir.value_types import (
    BOOL,
    INT64,
    Dim,
    Shape,
    shape_text,
    shapes_conflict,
    static_shape,
)
from stitchboard.model.ops.definition import Family, Inputs
from stitchboard.model.ops.finn.common import BACKEND
from stitchboard.model.ops.partitions import OP_TYPES as PARTITIONS
from stitchboard.model.ops.standard.small_values import product, quotient
from stitchboard.model.support.errors import PassError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing, plural
from stitchboard.passes.analysis.results import Analysis, Evaluation, NodeAnalysis
from stitchboard.passes.analysis.sweep import Bindings, Facts, Sweep
from stitchboard.passes.core.contract import PassContext
from stitchboard.passes.transform.batch_operands import (
    Broadcast,
    Change,
    NewAttribute,
    NewSizes,
    Operands,
    with_size,
)
from stitchboard.passes.transform.common import advance_without_orphans
from stitchboard.passes.transform.inline_functions import InlineFunctions
from stitchboard.passes.transform.input_shapes import input_shapes, resize_inputs

_TO_THE_END = 2**63 - 1
_WAY_OUT = "Export the model again with that batch size, or with an open one."
_RECURRENT = ("RNN", "GRU", "LSTM")
_ALONG_ONE = ("Softmax", "LogSoftmax", "Hardmax", "LpNormalization", "TopK", "GatherElements")
_BATCH_FIRST = (
    "Conv", "ConvInteger", "ConvTranspose", "QLinearConv", "MaxPool", "AveragePool", "LpPool",
    "InstanceNormalization", "GroupNormalization", "LRN", "DepthToSpace", "SpaceToDepth",
)  # fmt: skip


class _BatchAxis(NamedTuple):
    """The axis on which a tensor holds its samples."""

    axis: int
    size: int  # of that axis, with the old batch
    rounds: Dim = 1  # how often the axis runs through the batch, as when time steps joined it
    reshaped_by: str = ""  # the node that had to choose the axis


_BatchAxes = Sequence[_BatchAxis | None]  # one for each input of a node


class _BatchSweep(Sweep):
    def __init__(
        self, before: Analysis, trial: Model, sizes: tuple[int, int], progress: Progress
    ) -> None:
        """Takes `trial`, the model of `before` with its batch changed as `sizes` says: old, new."""
        super().__init__(trial, None, self._partition, progress)
        self._before, (self._old, self._new) = before, sizes
        self._batches: dict[tuple[int, str], _BatchAxis] = {}
        self._untraced: set[tuple[int, str]] = set()  # from the batch, but of unknown shape
        self.changes: dict[int, Sequence[Change]] = {}  # by node id
        self.mixers: list[tuple[Scope, Node]] = []  # they combine samples, as the model stands

    def _partition(
        self, node: Node, inputs: Inputs, evaluation: Evaluation, _: Progress
    ) -> Evaluation:
        was = self._before.node(node.id)
        if was is None or (inner := was.evaluation.inner) is None:
            return evaluation
        taken = (inner.main.tensor(name).shape for name in inner.model.graph.index.fed_inputs)
        if any(map(shapes_conflict, (tensor.shape for tensor in inputs), taken)):
            message = "Its model has a fixed batch size."
            return evaluation._replace(diagnostics=(error("shape.partition", message),))
        return was.evaluation._replace(diagnostics=())

    def _node(
        self,
        scope: Scope,
        node: Node,
        inputs: tuple[TensorFacts, ...],
        noted: tuple[object, ...],
        tensors: Facts,
        bindings: Bindings,
    ) -> NodeAnalysis:
        was = self._before.graphs[scope.graph.id].nodes[node.id]
        if was.evaluation.has_error:
            return super()._node(scope, node, inputs, noted, tensors, bindings)
        keys = [(scope.defining(name).graph.id, name) for name in node.inputs]
        batches = [
            self._batches.get(key) or self._batch_in(old, new)
            for key, old, new in zip(keys, was.inputs, inputs, strict=True)
        ]
        is_untraced = [
            key in self._untraced or self._is_carried(key, tensor)
            for key, tensor in zip(keys, inputs, strict=True)
        ]
        changes = self._changes(scope, was, inputs, batches, any(is_untraced[:1]))
        if changes:
            self.changes[node.id] = changes
        result = super()._node(scope, *self._changed(node, inputs, changes), noted, tensors, None)
        for fault in (item for item in result.evaluation.diagnostics if item.is_error):
            raise _refusal(scope, node, f"With {self._new} samples: {fault.message}")
        if node.standard_type not in ("Shape", "Size") and (
            any(batches) or any(is_untraced) or node.subgraphs
        ):
            self._follow(scope, was, result, batches)
        return result

    def _is_carried(self, key: tuple[int, str], tensor: TensorFacts) -> bool:
        """Whether it is data that a loop hands to its body, where its shape is unknown."""
        home = self._model.scopes[key[0]]
        is_data = tensor.type.element not in (INT64, BOOL)
        return is_data and home.parent is not None and key[1] in home.graph.index.input_names

    def _batch_in(self, old: TensorFacts, new: TensorFacts) -> _BatchAxis | None:
        """The batch's axis: the only one that changed, if it did so in step with the batch."""
        if old.shape is None or new.shape is None or len(old.shape) != len(new.shape):
            return None
        grown = [
            (axis, a, b)
            for axis, (a, b) in enumerate(zip(old.shape, new.shape, strict=True))
            if isinstance(a, int) and isinstance(b, int) and a != b
        ]
        if len(grown) != 1 or grown[0][1] * self._new != grown[0][2] * self._old:
            return None
        return _BatchAxis(*grown[0][:2])

    def _changed(
        self, node: Node, inputs: Inputs, changes: Sequence[Change]
    ) -> tuple[Node, tuple[TensorFacts, ...]]:
        new = list(inputs)
        for change in changes:
            if isinstance(change, NewAttribute):
                node = change.on(node)
            elif isinstance(change, NewSizes):
                values = change.for_batch(self._new)
                new[change.port] = new[change.port]._replace(values=values, data=None)
            else:
                shape = list(new[change.port].shape or ())
                shape[change.axis] = self._new
                new[change.port] = new[change.port].derive(tuple(shape))
        return node, tuple(new)

    def _changes(
        self,
        scope: Scope,
        was: NodeAnalysis,
        inputs: Inputs,
        batches: _BatchAxes,
        is_untraced: bool,
    ) -> Sequence[Change]:
        node, batch = was.node, next(iter(batches), None)

        def rigid(port: int) -> Shape:
            """An operand's values, unless they follow the batch by themselves."""
            values = inputs[port].values if port < len(inputs) else None
            if values is None or values != was.inputs[port].values:
                return ()
            return tuple(None if isinstance(size, float) else size for size in values)

        def fixed(port: int) -> tuple[int, ...]:
            return static_shape(rigid(port)) or ()

        def scaled(port: int, at: int) -> list[NewSizes]:
            sizes = rigid(port)
            if batch is None or not 0 <= at < len(sizes) or sizes[at] != batch.size:
                return []
            return [NewSizes(port, with_size(sizes, at, batch.size // self._old), at)]

        rank = len(inputs[0].shape or ()) if inputs else 0
        match node.standard_type:
            case "Reshape" if batch and rigid(1):
                return self._reshape(scope, was, batch, rigid(1))
            case "Reshape" if is_untraced and fixed(1) and _has_unknown_size(inputs[0]):
                return self._reshape_of_unknown(scope, node, fixed(1))
            case "Flatten" if batch and batch[:2] == (0, 1) and node.get("axis") in (0, -rank):
                return [NewAttribute("axis", 1)]
            case "Expand" if batch and batch.size > 1:  # a size of 1 broadcasts
                return scaled(1, batch.axis + len(rigid(1)) - rank)
            case "Resize" if batch:
                axes = [axis % rank for axis in node.get("axes") or range(rank)]
                return scaled(3, axes.index(batch.axis)) if batch.axis in axes else []
            case "Resize" if is_untraced and _has_unknown_size(inputs[0]) and not node.get("axes"):
                sizes = fixed(3)
                return [NewSizes(3, with_size(sizes, 0, 1), 0)] if sizes[:1] == (self._old,) else []
            case "Slice" if batch:
                starts, ends = fixed(1), fixed(2)
                axes = [axis % rank for axis in fixed(3) or range(len(starts))]
                for at, (start, end, axis) in enumerate(zip(starts, ends, axes, strict=False)):
                    is_whole = (start, axis) == (0, batch.axis) and batch.size <= end < 2**31 - 1
                    if is_whole and inputs[2].type.element == INT64:
                        return [NewSizes(2, with_size(ends, at, _TO_THE_END))]
                return []
        return self._broadcasts(scope, was, inputs, batches)

    def _reshape(
        self, scope: Scope, was: NodeAnalysis, batch: _BatchAxis, target: Shape
    ) -> list[NewSizes]:
        node = was.node
        copies = not node.get("allowzero")
        if copies and target[batch.axis : batch.axis + 1] == (0,):
            return []
        shape = was.outputs[0].shape or ()
        axis = self._axis_after_reshape(was, batch)
        if None in target if axis is None else target[axis] == -1:
            return []  # it follows by itself, or may do so by a size that is computed
        size = None if axis is None else shape[axis]
        if axis is None or not isinstance(size, int) or size % self._old:
            raise _refusal(
                scope,
                node,
                f"It reshapes {shape_text(was.inputs[0].shape)} to {shape_text(shape)}, where no "
                "axis can grow with the samples.",
            )
        is_copy = copies and (axis, size) == batch[:2]
        if_open = 0 if is_copy else None if -1 in target or 0 in target else -1
        return [NewSizes(1, with_size(target, axis, size // self._old), axis, if_open)]

    def _axis_after_reshape(self, was: NodeAnalysis, batch: _BatchAxis) -> int | None:
        """The output axis that holds the samples. A batch of 1 could be on either of two."""
        shape, outer = was.outputs[0].shape or (), _outer(was, batch)
        fitting = [
            axis
            for axis in range(len(shape))
            if quotient(outer, shape[:axis]) and quotient(shape[: axis + 1], (*outer, self._old))
        ]
        own = [axis for axis in fitting if shape[axis] == self._old]
        if own:
            return batch.axis if batch.axis in own else own[0]
        # The last axis holds the features, which the next weights expect as they are.
        return max((a for a in fitting if a < len(shape) - 1), default=min(fitting, default=None))

    def _reshape_of_unknown(
        self, scope: Scope, node: Node, target: tuple[int, ...]
    ) -> list[NewSizes]:
        """The change to a Reshape whose input has no known shape, as after an unknown op."""
        if target[0] <= 0:
            return []
        if target[0] != self._old:
            raise _refusal(
                scope, node, "The shape of its input is unknown, and so is the batch's axis."
            )
        if min(target) > 0:
            return [NewSizes(1, with_size(target, 0, -1))]
        return [NewSizes(1, with_size(target, 0, 1), 0)]

    def _broadcasts(
        self, scope: Scope, was: NodeAnalysis, inputs: Inputs, batches: _BatchAxes
    ) -> list[Broadcast]:
        node, op_type = was.node, was.node.standard_type
        leader = next((port for port, batch in enumerate(batches) if batch), None)
        if leader is None or (batch := batches[leader]) is None:
            return []
        from_end = batch.axis - len(inputs[leader].shape or ())
        if op_type in _RECURRENT:  # the lengths, and the first states
            axes = {4: 0, 5: batch.axis, 6: batch.axis}
        elif op_type == "Concat" or (was.family is Family.ARITHMETIC and self._old > 1):
            axes = {port: from_end + len(item.shape or ()) for port, item in enumerate(inputs)}
        else:
            return []
        broadcasts = []
        for port, axis in axes.items():
            shape = (inputs[port].shape or ()) if port < len(inputs) else ()
            if axis < 0 or shape[axis : axis + 1] != (self._old,):
                continue
            if batch.size == self._old and self._is_uniform(scope, node.inputs[port], axis):
                broadcasts.append(Broadcast(port, axis, len(shape)))
            elif op_type in _RECURRENT:
                reason = f"{node.inputs[port]} is for a batch of {self._old}."
                raise _refusal(scope, node, reason)
        return broadcasts

    def _is_uniform(self, scope: Scope, name: str, axis: int) -> bool:
        """Whether it is a constant that does not vary along the axis."""
        home = self._before.graphs[scope.defining(name).graph.id]
        tensor, maker = home.tensor(name), home.index.producer.get(name)
        if not tensor.constant or self._old == 1:
            return tensor.constant
        if (values := tensor.numbers()) is not None:
            return bool((values == values.take([0], axis)).all())
        if maker and maker.standard_type == "Expand":
            source, rank = home.tensor(maker.inputs[0]).shape, len(tensor.shape or ())
            return source is not None and ((1,) * rank + source)[axis - rank] == 1
        return maker is not None and maker.standard_type == "ConstantOfShape"

    def _follow(
        self, scope: Scope, was: NodeAnalysis, result: NodeAnalysis, batches: _BatchAxes
    ) -> None:
        """Notes where the outputs hold the samples, and whether the node keeps them apart."""
        node, given = was.node, [batch for batch in batches if batch]
        chooser = next((batch.reshaped_by for batch in given if batch.reshaped_by), "")
        is_reshape = node.standard_type in ("Reshape", "Flatten")
        is_kept = False
        for name, old, new in zip(node.outputs, was.outputs, result.outputs, strict=True):
            key, batch = (scope.graph.id, name), self._batch_in(old, new)
            if not name:
                continue
            if batch is None:
                if any(map(_has_unknown_size, (old, new))) or _has_symbol_for_batch(old, new):
                    self._untraced.add(key)
                    is_kept = True
            elif is_reshape and batches[0]:
                rounds = quotient(_outer(was, batches[0]), (old.shape or ())[: batch.axis])
                is_choice = node.id in self.changes or self._old == 1
                self._batches[key] = batch._replace(
                    rounds=rounds, reshaped_by=scope.label(node) if is_choice else chooser
                )
                is_kept = True
            elif len(alike := {item.rounds for item in given if item.size == batch.size}) == 1:
                self._batches[key] = batch._replace(rounds=alike.pop(), reshaped_by=chooser)
                is_kept = True
        if not given or node.subgraphs or (node.standard_type == "CastLike" and not batches[0]):
            return
        if node.standard_type == "Squeeze" and node.outputs[0] not in scope.graph.index.consumers:
            return  # without axes, it keeps the batch's from two samples on
        if is_kept and not (batches[0] and self._works_along(was, batches[0].axis)):
            return
        if chooser:
            raise PassError(
                f"{chooser} cannot follow the new batch size: {scope.label(node)} "
                f"({node.op_type}) would then mix the samples. {_WAY_OUT}"
            )
        self.mixers.append((scope, node))

    def _works_along(self, was: NodeAnalysis, axis: int) -> bool:
        """Whether the node combines values along an axis of its first input that it keeps."""
        node, op_type, rank = was.node, was.node.standard_type, len(was.inputs[0].shape or ())
        if op_type in _ALONG_ONE[:3] and self._model.opsets[""] < 13:
            return bool(axis >= node.get("axis", 1) % rank)
        if op_type in _ALONG_ONE:
            return bool(axis == node.get("axis", 0 if op_type == "GatherElements" else -1) % rank)
        if op_type in ("LayerNormalization", "RMSNormalization"):
            return bool(axis >= node.get("axis", -1) % rank)
        if op_type in ("CumSum", "CumProd"):
            return was.inputs[1].scalar() in (axis, axis - rank)
        if op_type == "MeanVarianceNormalization":
            return axis in [item % rank for item in node.get("axes", (0, 2, 3))]
        if op_type in _RECURRENT:
            return bool(axis != 1 - node.get("layout", 0))
        return op_type in _BATCH_FIRST and axis != 0


def _refusal(scope: Scope, node: Node, reason: str) -> PassError:
    is_lowered = node.op_type in PARTITIONS or node.get("backend") == BACKEND
    way_out = "Set the batch size before lowering." if is_lowered else _WAY_OUT
    return PassError(
        f"{scope.label(node)} ({node.op_type}) cannot follow the new batch size. {reason} {way_out}"
    )


def _outer(was: NodeAnalysis, batch: _BatchAxis) -> Shape:
    """The sizes that come before the samples in the first input's memory."""
    return (product((*(was.inputs[0].shape or ())[: batch.axis], batch.rounds)),)


def _has_unknown_size(tensor: TensorFacts) -> bool:
    return tensor.shape is None or None in tensor.shape


def _has_symbol_for_batch(old: TensorFacts, new: TensorFacts) -> bool:
    """Whether a symbolic size changed, as when the samples share an axis with an open size."""
    pairs = zip(old.shape or (), new.shape or (), strict=False)
    return any(isinstance(a, str) and a != b for a, b in pairs)


def prepare_for_batch(
    context: PassContext, inputs: Sequence[str], size: Dim, is_surely_batch: bool
) -> None:
    """Readies the nodes for a new first size of these inputs, or refuses by a node's name."""
    shapes = input_shapes(context.model)
    old = (shapes[inputs[0]] or (None,))[0]
    if not isinstance(old, int) or old in (0, size) or size == 0:
        return
    flat = PassContext(context.model, context.analyser.fork(), context.progress)
    if flat.model.functions:  # only a call tells the shapes in a body
        InlineFunctions().run(flat)
        flat.advance()
    before = context.analysis if flat.model is context.model else flat.analysis
    tried = size if isinstance(size, int) else old + 1
    resize_inputs(flat, {name: (tried, *(shapes[name] or ())[1:]) for name in inputs})
    sweep = _BatchSweep(before, flat.editor.commit(), (old, tried), context.progress)
    sweep.run(None)
    for scope, node in sweep.mixers[:1]:
        if is_surely_batch and old == 1:
            reason = "It would mix or drop samples, and so change the result of each."
            raise _refusal(scope, node, reason)
        message = f"{scope.label(node)} works across the first axis, so its rows affect each other."
        context.report(warning("batch.mixed", message), scope, node)
    if not sweep.changes.keys() <= {node.id for _, node in context.model.all_nodes()}:
        context.adopt(before.model)
        context.notes.append("Inlined the functions, which spelt out the old batch size.")
    operands, changed = Operands(context.model, inputs[0], size), list[str]()
    for scope in context.model.scopes.values():
        nodes = [node for node in scope.graph.nodes if node.id in sweep.changes]
        editor = context.edit(scope)
        editor.splice({node.id: operands.rewritten(node, sweep.changes[node.id]) for node in nodes})
        editor.set_constants(operands.take_constants())
        changed += map(scope.label, nodes)
    operands.add_batch(context)
    if changed:
        count = plural(len(changed), "node")
        context.notes.append(f"Adapted {count} to the batch size: {listing(changed, 4)}.")
    advance_without_orphans(context)
