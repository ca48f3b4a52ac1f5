"""Pools whose size tools disagree on.

With `ceil_mode`, PyTorch and onnxruntime leave out a last window that would start in the padding.
Before opset 22, ONNX's shape inference counts it. Hardware layers and FINN must find the size that
is computed, so such a pool is first put in a form on which all agree.
"""

from dataclasses import replace

from stitchboard.model.ir.records import Node
from stitchboard.model.ir.value_types import static_shape
from stitchboard.model.ops.attributes import with_settings
from stitchboard.model.ops.standard.shapes import POOLS
from stitchboard.model.ops.windows import Window
from stitchboard.model.support.errors import PassError
from stitchboard.passes.analysis.results import NodeAnalysis
from stitchboard.passes.core.contract import PassContext
from stitchboard.passes.transform.input_shapes import dependent_tensors


def settle_pool_sizes(context: PassContext) -> None:
    for node in context.model.graph.index.order:
        if node.standard_type in POOLS and node.get("ceil_mode"):
            label = context.model.main_scope.label(node)
            if window := _plain_window(context.analysis.main.nodes[node.id], label):
                _give_window(context, node, window)
                context.notes.append(
                    f"Restated the padding of {label}: ONNX infers a last window for it that "
                    "runtimes leave out."
                )


def _plain_window(result: NodeAnalysis, label: str) -> Window | None:
    """A window that computes the same with none to leave out; None if the pool's own is such."""
    node, image = result.node, static_shape((result.inputs[0].shape or ())[2:])
    strides, dilations, pads = map(node.get, ("strides", "dilations", "pads"))
    window = Window.of(node.get("kernel_shape", ()), strides, dilations, pads, round_up=True)
    if not image or min(window.strides, default=0) < 1 or any(window.check(image)):
        return None
    starts, counts, ends = window.pads[: window.rank], [], []
    for axis, count in enumerate(static_shape(window.positions(image)) or ()):
        stride, filled = window.strides[axis], starts[axis] + image[axis]
        counts.append(count - ((count - 1) * stride >= filled))
        reach = (counts[-1] - 1) * stride + window.spans[axis]
        ends.append(min(window.pads[window.rank + axis], max(0, reach - filled)))
    if window.positions(image) == tuple(counts):
        return None
    for plain in (replace(window, round_up=False), replace(window, pads=(*starts, *ends))):
        if plain.positions(image) == tuple(counts):
            return plain
    raise PassError(f"the size of {label} is ambiguous. Give it pads in place of ceil_mode.")


def _give_window(context: PassContext, node: Node, window: Window) -> None:
    """Gives the pool this window, and infers the shapes that are recorded after it anew."""
    graph = context.model.graph
    pads = {"pads": window.pads} if any(node.get("pads", ())) else {}
    restated = with_settings(node, ceil_mode=window.round_up, **pads)
    reached = dependent_tensors(context.model, node.outputs)
    stale = {name: found for name, found in graph.index.declared.items() if name in reached}
    editor = context.editor.graph(graph)
    editor.update_node(node.id, attributes=restated.attributes)
    editor.set_input_types({name: found._replace(shape=None) for name, found in stale.items()})
    context.advance()
    types = {name: context.analysis.main.tensor(name).type for name in stale}
    types = {name: stale[name] if found.shape is None else found for name, found in types.items()}
    context.editor.graph(context.model.graph).set_types(types)
    context.advance()
