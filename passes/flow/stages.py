"""How far a model has come on its way from an export to a stitched design."""

from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto

from stitchboard.model.ops.finn.common import IN_DEPTHS, OUT_DEPTHS
from stitchboard.model.ops.finn.layer import Layer, Style
from stitchboard.model.ops.finn.stream_adapters import Fifo
from stitchboard.model.ops.qonnx.general import MultiThreshold, XnorPopcountMatMul
from stitchboard.model.ops.qonnx.quantisers import Quantiser
from stitchboard.model.ops.standard.linear_quantisers import is_linear_quantiser
from stitchboard.model.support.errors import PassError
from stitchboard.model.support.progress import Progress, paced
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.core.contract import run_pass
from stitchboard.passes.folding.minimize_bits import MinimizeBits
from stitchboard.passes.hardware.fifos_and_converters import SHALLOW
from stitchboard.passes.hardware.stitch_mark import is_marked
from stitchboard.passes.lowering.network import Network
from stitchboard.passes.lowering.reasons import Reason, pending_pass, software_reasons


class FlowStage(IntEnum):
    EXPORT = auto()
    STREAMLINED = auto()
    HARDWARE = auto()
    SPECIALISED = auto()
    FOLDED = auto()
    STITCHED = auto()
    DEPLOYED = auto()  # no file shows it: only the window that built the bitfile knows


class NextStep(Enum):
    """A next step. Those that are passes go by the pass's name."""

    IMPORT = "import-qonnx"
    STREAMLINE = "streamline"
    CONVERT = "to-hardware"
    SPECIALISE = "specialize"
    FOLD = "fold"
    MINIMISE = "minimize-bits"
    CONVERTERS = "insert-converters"
    FIFOS = "insert-fifos"
    PARTITION = "partition"
    OPEN = "open"
    STITCH = "stitch"
    DEPLOY = "deploy"


@dataclass(frozen=True)
class FlowStatus:
    stage: FlowStage
    move: NextStep | None  # None where no pass can take the model further
    reasons: dict[int, Reason] = field(default_factory=dict)  # by node id: why it is in software
    partition: int | None = None  # the node that NextStep.OPEN enters


def flow_status(analysis: Analysis, progress: Progress | None = None) -> FlowStatus | None:
    """The model's stage and next step. None for one that has nothing to do with FINN."""
    results, progress = analysis.main.nodes.values(), progress or Progress()
    holders = results if analysis.main.has_partitions else ()
    children = {
        r.node.id: flow_status(r.evaluation.inner, progress) for r in holders if r.evaluation.inner
    }
    behind = [(child.stage, key) for key, child in children.items() if child]
    if behind:
        stage, key = min(behind)
        child, move = children[key], None if stage is FlowStage.STITCHED else NextStep.OPEN
        if len(children) == 1 and child is not None and stage >= FlowStage.HARDWARE:
            # The passes reach into an only partition.
            move = move if child.move is NextStep.PARTITION else child.move
        return FlowStatus(stage, move, software_reasons(analysis, progress), key)
    if layers := list(analysis.main.layers.values()):
        is_mixed = len(layers) < len(results)
        reasons = software_reasons(analysis, progress) if is_mixed else {}
        return FlowStatus(*_with_layers(analysis, layers, is_mixed, progress), reasons)
    quantised = Quantiser | MultiThreshold | XnorPopcountMatMul
    found = (isinstance(r.evaluation.op, quantised) or is_linear_quantiser(r.node) for r in results)
    if not any(paced(found)):
        return None
    if analysis.model.graph.index.cycles:
        return FlowStatus(FlowStage.EXPORT, NextStep.IMPORT)  # which will say what is wrong
    network = Network(analysis)
    if (name := pending_pass(network, progress)) is None:
        reasons = software_reasons(analysis, progress, network=network)
        return FlowStatus(FlowStage.STREAMLINED, None, reasons)
    move = NextStep(name)
    return FlowStatus(FlowStage.STREAMLINED if move is NextStep.CONVERT else FlowStage.EXPORT, move)


def _with_layers(
    analysis: Analysis, layers: list[Layer], is_mixed: bool, progress: Progress
) -> tuple[FlowStage, NextStep | None]:
    if is_marked(analysis.model):  # the built-in layers stitch without being specialised
        return FlowStage.STITCHED, NextStep.DEPLOY
    if any(layer.style is Style.ABSTRACT for layer in layers):
        return FlowStage.HARDWARE, NextStep.SPECIALISE
    if not any(layer.shows_folding for layer in layers):
        return FlowStage.SPECIALISED, NextStep.FOLD
    if _needs_minimize_bits(analysis, progress):
        return FlowStage.FOLDED, NextStep.MINIMISE
    if any(item.code == "stream.width" for item in analysis.diagnostics):
        return FlowStage.FOLDED, NextStep.CONVERTERS
    if _lacks_fifos(analysis):
        return FlowStage.FOLDED, NextStep.FIFOS
    return FlowStage.FOLDED, NextStep.PARTITION if is_mixed else NextStep.STITCH


def _needs_minimize_bits(analysis: Analysis, progress: Progress) -> bool:
    results = analysis.main.nodes.values()
    summing = [(r.node, r.layer) for r in results if r.layer and r.layer.ACCUMULATES]
    if {node.get("accDataType") for node, _ in summing} != {None}:
        return False
    if any(layer.threshold_port is not None for _, layer in summing):
        return True
    # The readers of plain sums may hold them to their type. Then the pass leaves no trace.
    try:
        step = run_pass(MinimizeBits(), analysis.model, Analyser(), progress)
    except PassError:
        return False
    return step.model is not analysis.model


def _lacks_fifos(analysis: Analysis) -> bool:
    """Whether depths have been set, but no FIFO inserted for them."""
    if any(isinstance(layer, Fifo) for layer in analysis.main.layers.values()):
        return False
    nodes = (result.node for result in analysis.main.nodes.values() if result.layer)
    asked = (node.get(name) for node in nodes for name in (IN_DEPTHS, OUT_DEPTHS))
    return any(depth > SHALLOW for depths in asked for depth in depths or ())
