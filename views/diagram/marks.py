"""What a node is to the layers and blocks around it, and its short name."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from stitchboard.model.ir.value_types import Shape, shape_text
from stitchboard.model.ops.definition import Family
from stitchboard.passes.analysis.results import NodeAnalysis


class Role(Enum):
    PORT = auto()
    BEAD = auto()  # or a tag
    OPENER = auto()  # padding or a sliding window, which a product or a pool follows
    PRODUCT = auto()
    POOL = auto()
    MOVER = auto()  # changes only the shape or order
    OTHER = auto()


class Mark(NamedTuple):
    """Nodes with equal marks count as equal in blocks that repeat."""

    role: Role
    op: str
    family: Family = Family.OTHER
    kernel: str = ""  # with any stride, such as 3×3 /2
    is_depthwise: bool = False
    has_weights: bool = False
    shape: tuple[int | None, ...] = ()  # of a product's output

    @property
    def caption(self) -> str:
        return f"{'Depthwise' if self.is_depthwise else self.op} {self.kernel}".strip()


PORT = Mark(Role.PORT, "")
_OPENERS = frozenset({"Pad", "PAD", "Im2Col", "Window", "FMPadding_Pixel", "DownSampler"})
_SHORT = {
    "ConvolutionInputGenerator": "Window",
    "MultiThreshold": "Threshold",
    "Thresholding": "Threshold",
    "AddStreams": "Add",
    "FMPadding": "Pad",
    "DuplicateStreams": "Duplicate",
    "CONCATENATION": "Concat",
    "UpsampleNearestNeighbour": "Upsample",
    "DataWidthConverter": "Converter",
    "DataflowPartition": "Partition",
}
_ROLES = {Family.COMPUTE: Role.PRODUCT, Family.POOL: Role.POOL, Family.SHAPE: Role.MOVER}


def core_of(marks: Iterable[Mark]) -> Mark | None:
    """The first product or pool."""
    return next((mark for mark in marks if mark.role in (Role.PRODUCT, Role.POOL)), None)


def short_op(op_type: str) -> str:
    op = op_type.removesuffix("_hls").removesuffix("_rtl").removesuffix("_Batch")
    op = op.removeprefix("Streaming").removeprefix("Elementwise")
    op = op.replace("Normalization", "Norm").replace("Average", "Avg")
    return _SHORT.get(op, op) or "(no op)"


def _sizes(value: object) -> tuple[int, ...]:
    is_valid = isinstance(value, tuple) and all(isinstance(size, int) for size in value)
    return value[:4] if is_valid and isinstance(value, tuple) else ()


def _known(shape: Shape | None) -> tuple[int | None, ...]:
    return tuple(size if isinstance(size, int) else None for size in shape or ())


def _kernel(result: NodeAnalysis) -> str:
    node, window = result.node, getattr(result.evaluation.op, "window", None)
    kernel = _sizes(getattr(window, "kernel", None) or node.get("kernel_shape"))
    strides = _sizes(getattr(window, "strides", None) or node.get("strides"))
    if not kernel and len(result.inputs) > 1 and node.op_type.startswith("Conv"):
        kernel = _sizes((result.inputs[1].shape or ())[2:])
    stride = f" /{max(strides)}" if max(strides, default=1) > 1 else ""
    return shape_text(kernel) + stride if kernel else ""


def mark_of(result: NodeAnalysis) -> Mark:
    node, op, family = result.node, short_op(result.node.op_type), result.family
    role = Role.OPENER if op in _OPENERS else _ROLES.get(family, Role.OTHER)
    if role is Role.POOL and op.startswith("Reduce"):  # mostly a step of a normalisation
        role = Role.OTHER
    if op == "Gather" and result.inputs and len(result.inputs[0].shape or ()) == 2:
        table = result.inputs[0]
        if table.constant and table.values is None:
            return Mark(Role.PRODUCT, "Embedding", Family.COMPUTE, shape=_known(table.shape))
    if role in (Role.MOVER, Role.OTHER):
        return Mark(role, op, family)
    is_depthwise = getattr(result.evaluation.op, "depthwise", False) is True
    has_weights = any(facts.constant for facts in result.inputs[:2])
    if role is not Role.PRODUCT:
        return Mark(role, op, family, _kernel(result), is_depthwise and op == "Im2Col")
    weights = result.inputs[1].shape if len(result.inputs) > 1 else None
    is_depthwise = op == "VVAU" or (
        node.get("group", 1) != 1 and weights is not None and weights[1:2] == (1,)
    )
    known = _known(result.outputs[0].shape if result.outputs else None)
    return Mark(role, op, family, _kernel(result), is_depthwise, has_weights, known)
