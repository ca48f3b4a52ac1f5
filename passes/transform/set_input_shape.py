"""Passes that give graph inputs another shape or batch size."""

import re
from abc import abstractmethod
from dataclasses import dataclass
from math import prod

import numpy as np

from stitchboard.model.ir.records import Model
from stitchboard.model.ir.value_types import Shape, parse_shape, shape_text, shapes_conflict
from stitchboard.model.support.errors import InputError, PassError
from stitchboard.model.support.wording import listing
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.core.contract import Feeds, Pass, PassContext, option, required_option
from stitchboard.passes.transform.batch_size import prepare_for_batch
from stitchboard.passes.transform.common import require_input
from stitchboard.passes.transform.input_shapes import (
    Shapes,
    input_shapes,
    set_input_shapes,
    with_shared_symbols,
)

_MOST_VERIFIED = 2**26  # values of one input


class InputShapePass(Pass):
    @abstractmethod
    def new_shapes(self, model: Model) -> dict[str, Shape]:
        """The shapes of the inputs that change. Raises PassError for bad options."""

    @abstractmethod
    def resize(self, context: PassContext, shapes: Shapes) -> None: ...

    def run(self, context: PassContext) -> None:
        if shapes := self.new_shapes(context.model):
            context.notes.append(_describe(shapes))
            self.resize(context, shapes)

    def explain(self, analysis: Analysis) -> str:
        return _describe(self.new_shapes(analysis.model))

    def comparable_inputs(self, before: Analysis, feeds: Feeds) -> tuple[Feeds, Feeds]:
        return _refitted(before.model, self.new_shapes(before.model), feeds)


@dataclass(frozen=True)
class SetInputShape(InputShapePass):
    """Gives one graph input another shape, and updates the recorded shapes after it. A symbol
    that gets a size gets it in the other inputs too. A new first size reaches the nodes that
    spell out the old one, as in set-batch-size."""

    name = "set-input-shape"
    title = "Set input shape"
    group = "Convert"

    shape: str = required_option("The sizes, such as 1x3x224x224. A name or ? leaves one open.")
    input: str | None = option(None, "The input to change, if the model has several.")

    def resize(self, context: PassContext, shapes: Shapes) -> None:
        before, name = context.analysis, self.input or next(iter(input_shapes(context.model)))
        old, new = input_shapes(context.model)[name] or (), shapes.get(name, ())
        if old and len(old) == len(new) and isinstance(old[0], int) and old[0] != new[0]:
            # The other sizes first, so that what then changes is due to the batch alone.
            if old[1:] != new[1:]:
                set_input_shapes(context, {**shapes, name: (old[0], *new[1:])})
            if len(context.analysis.errors) <= len(before.errors):
                _refuse_rigid_reshapes(before, context.analysis)
                prepare_for_batch(context, [name], new[0], is_surely_batch=False)
                set_input_shapes(context, shapes)
                return
            context.adopt(before.model)
        set_input_shapes(context, shapes)
        _refuse_rigid_reshapes(before, context.analysis)

    def new_shapes(self, model: Model) -> dict[str, Shape]:
        names = list(input_shapes(model))
        if not self.input and len(names) != 1:
            raise PassError(
                f"set the option input to one of the inputs: {listing(names) or 'none'}."
            )
        if self.input:
            require_input(self.input, names)
        return with_shared_symbols(model, {self.input or names[0]: parse_shape(self.shape)})


def _refuse_rigid_reshapes(before: Analysis, after: Analysis) -> None:
    """Refuses a Reshape to fixed sizes after a size that is now open. The checks cannot see it,
    since it still works for the old size."""
    for scope, node in after.model.all_nodes():
        if node.standard_type != "Reshape" or len(node.inputs) != 2:
            continue
        was, now = (item.graphs[scope.graph.id].nodes[node.id] for item in (before, after))
        shape, target = now.inputs[0].shape, now.inputs[1].values
        if not (shape and target and was.inputs[0].shape) or -1 in target:
            continue
        opened = _open_sizes(shape) - _open_sizes(was.inputs[0].shape)
        if opened > 0 and _open_sizes(now.outputs[0].shape) == _open_sizes(was.outputs[0].shape):
            raise PassError(
                f"{scope.label(node)} (Reshape) cannot follow an open size: it would reshape "
                f"{shape_text(shape)} to {shape_text(now.outputs[0].shape)}. Keep the size fixed, "
                "or put -1 in the node's shape first."
            )


def _open_sizes(shape: Shape | None) -> int:
    return sum(not isinstance(size, int) for size in shape or ())


@dataclass(frozen=True)
class SetBatchSize(InputShapePass):
    """Sets the first size of the graph's inputs, or leaves it open under a name. The recorded
    shapes follow, and so do Reshape, Expand, Resize and other nodes that spell out the old batch
    size. A node that cannot follow is refused by name."""

    name = "set-batch-size"
    title = "Set batch size"
    group = "Convert"

    size: str = required_option("The number of samples in one run, or a name such as N for any.")

    def resize(self, context: PassContext, shapes: Shapes) -> None:
        prepare_for_batch(context, list(shapes), self._size(), is_surely_batch=True)
        set_input_shapes(context, shapes)

    def new_shapes(self, model: Model) -> dict[str, Shape]:
        size = self._size()
        shapes = {name: shape for name, shape in input_shapes(model).items() if shape}
        if not shapes:
            raise PassError("no input has a first axis. Give one a shape with set-input-shape.")
        # Open sizes are the batch; without any, the first size of the input with the most axes.
        batched = [name for name, shape in shapes.items() if not isinstance(shape[0], int)]
        leading = max(shapes.values(), key=len)[0]
        batched = batched or [name for name, shape in shapes.items() if shape[0] == leading]
        return with_shared_symbols(model, {name: (size, *shapes[name][1:]) for name in batched})

    def _size(self) -> int | str:
        text = str(self.size).strip()
        if text.isidentifier():
            return text
        if not re.fullmatch(r"\+?0*[1-9][0-9]{0,9}(\.0)?", text) or float(text) >= 2**31:
            raise PassError(
                f"size must be a whole number from 1 to {2**31 - 1:,} or a name such as N, "
                f"not {text}."
            )
        return int(float(text))


def _describe(shapes: Shapes) -> str:
    parts = [f"{name} becomes {shape_text(shape)}" for name, shape in shapes.items()]
    return f"{', '.join(parts)}." if parts else "The inputs already have these shapes."


def _refitted(model: Model, shapes: Shapes, feeds: Feeds) -> tuple[Feeds, Feeds]:
    """Feeds in the new shapes, drawn from the old values. The old model gets the same if it can
    take them."""
    before, after, old = dict(feeds), dict(feeds), input_shapes(model)
    for name, shape in shapes.items():
        known = feeds[name].shape if feeds[name].ndim == len(shape) else (1,) * len(shape)
        sizes = [
            new if isinstance(new, int) else size for new, size in zip(shape, known, strict=True)
        ]
        if shape and not isinstance(shape[0], int) and (old[name] or ())[:1] == (1,):
            sizes[0] = 2  # a single sample would say nothing of an opened batch
        if prod(sizes) > _MOST_VERIFIED:
            raise InputError(f"The input {name}, {shape_text(sizes)}, is too large to make up.")
        if tuple(sizes) != feeds[name].shape:  # equal samples would hide that they are mixed
            repeated = np.resize(feeds[name], prod(sizes))
            after[name] = np.random.default_rng(0).permutation(repeated).reshape(sizes)
    if not any(shapes_conflict(old[name], after[name].shape) for name in shapes):
        before = after
    return before, after
