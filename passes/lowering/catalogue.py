"""The passes of this package, in menu order."""

from stitchboard.passes.contract import Pass
from stitchboard.passes.lowering.append_topk import AppendTopK
from stitchboard.passes.lowering.flow import ImportQonnx, Lower, Streamline, ToHardware
from stitchboard.passes.lowering.merge_input_scaling import MergeInputScaling
from stitchboard.passes.lowering.single import Rewrite

PASSES: tuple[type[Pass], ...] = (
    Lower,
    MergeInputScaling,
    AppendTopK,
    ImportQonnx,
    Streamline,
    ToHardware,
    Rewrite,
)
