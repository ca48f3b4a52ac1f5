from dataclasses import dataclass

from stitchboard.model.errors import PassError
from stitchboard.model.records import Model
from stitchboard.model.value_types import Shape
from stitchboard.model.wording import plural
from stitchboard.passes.contract import Workbench, required_option
from stitchboard.passes.transform.common import advance_without_orphans, standard_type
from stitchboard.passes.transform.input_shapes import (
    InputShapePass,
    downstream,
    input_shapes,
    set_input_shapes,
    with_shared_symbols,
)
from stitchboard.passes.transform.shape_operands import give_shapes


@dataclass(frozen=True)
class SetBatchSize(InputShapePass):
    """Sets the first size of the graph's inputs, and updates the recorded shapes and the Reshape
    nodes that spell out the old batch size."""

    name = "set-batch-size"
    title = "Set batch size"
    group = "Convert"

    size: int = required_option("The number of samples in one run.")

    def run(self, bench: Workbench) -> None:
        shapes = self.new_shapes(bench.model)
        if not shapes:
            return
        old = (input_shapes(bench.model)[next(iter(shapes))] or (None,))[0]
        if isinstance(old, int) and old not in (0, self.size):
            self._update_reshapes(bench, old, downstream(bench.model, shapes, through_shapes=False))
            advance_without_orphans(bench)
        set_input_shapes(bench, shapes)

    def new_shapes(self, model: Model) -> dict[str, Shape]:
        if not 1 <= self.size < 2**31:
            raise PassError(f"size must be from 1 to {2**31 - 1:,}, not {self.size:,}.")
        shapes = {name: shape for name, shape in input_shapes(model).items() if shape}
        if not shapes:
            raise PassError("no input has a first axis. Give one a shape with set-input-shape.")
        # Open sizes are the batch; without any, the first size of the input with the most axes.
        batched = [name for name, shape in shapes.items() if not isinstance(shape[0], int)]
        leading = max(shapes.values(), key=len)[0]
        batched = batched or [name for name, shape in shapes.items() if shape[0] == leading]
        return with_shared_symbols(
            model, {name: (self.size, *shapes[name][1:]) for name in batched}
        )

    def _update_reshapes(self, bench: Workbench, old: int, batched: set[str]) -> None:
        shapes = {}
        for node in bench.model.graph.nodes:
            if standard_type(node) != "Reshape" or len(node.inputs) != 2:
                continue
            target = bench.analysis.main.tensor(node.inputs[1])
            sizes = [size for size in target.values or () if isinstance(size, int)]
            is_fixed = target.constant and len(sizes) == target.size  # else it follows by itself
            if node.inputs[0] not in batched or not is_fixed or not sizes:
                continue
            # The first size may be a multiple of the batch, as when attention heads join it.
            if sizes[0] == old or (sizes[0] > 0 and sizes[0] % old == 0 and min(sizes) > 0):
                shapes[node.id] = (sizes[0] // old * self.size, *sizes[1:])
        give_shapes(bench, shapes)
        if shapes:
            changed = plural(len(shapes), "Reshape node")
            bench.notes.append(f"Changed the target shape of {changed}.")
