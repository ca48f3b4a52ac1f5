"""How far a model has come on its way from an export to a stitched design."""

from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto

from stitchboard.model.design_target import (
    BUILTIN_LAYERS,
    FINN_LAYERS,
    DesignTarget,
    readable_target,
)
from stitchboard.model.ir.value_types import FLOAT
from stitchboard.model.ops.finn.layer import Style
from stitchboard.model.ops.qonnx.general import MultiThreshold, XnorPopcountMatMul
from stitchboard.model.ops.qonnx.quantisers import Quantiser
from stitchboard.model.ops.standard.linear_quantisers import is_linear_quantiser
from stitchboard.model.support.errors import Error, PassError
from stitchboard.model.support.progress import Progress, paced
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.core.contract import run_pass
from stitchboard.passes.deployment.request import processor_of
from stitchboard.passes.folding.auto_fold import cycles_for
from stitchboard.passes.folding.minimize_bits import MinimizeBits
from stitchboard.passes.hardware.fifos_and_converters import has_depths
from stitchboard.passes.hardware.stitch_mark import is_marked
from stitchboard.passes.hardware.streams import Design
from stitchboard.passes.lowering.network import Network
from stitchboard.passes.lowering.reasons import (
    Reason,
    needs_lowering,
    pending_pass,
    software_reasons,
)
from stitchboard.passes.rtl.preflight import preflight
from stitchboard.passes.samples.outputs import ranking_of
from stitchboard.passes.samples.ports import ports_of

_NEAR_ONE = 0.5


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
    LOWER = "lower"
    SPECIALISE = "specialize"
    MINIMISE = "minimize-bits"
    FOLD = "fold"
    CONVERTERS = "insert-converters"
    SIZE = "size-fifos"
    FIFOS = "insert-fifos"
    PARTITION = "partition"
    OPEN = "open"
    STITCH = "stitch"
    DEPLOY = "deploy"
    # These are only ever offered beside the next step.
    COMPILE = "compile"
    SCALE = "merge-input-scaling"
    TOP_K = "append-topk"


@dataclass(frozen=True)
class FlowStatus:
    stage: FlowStage
    move: NextStep | None  # None where no pass can take the model further
    reasons: dict[int, Reason] = field(default_factory=dict)  # by node id: why it is in software
    partition: int | None = None  # the node that NextStep.OPEN enters
    offers: tuple[NextStep, ...] = ()  # steps that would take work off the host


def flow_status(
    analysis: Analysis, progress: Progress | None = None, target: DesignTarget | None = None
) -> FlowStatus | None:
    """The model's stage and next step. None for one that has nothing to do with FINN.

    A partition's model takes the `target` of its parent.
    """
    target = target or readable_target(analysis.model)
    results, progress = analysis.main.nodes.values(), progress or Progress()
    holders = results if analysis.main.has_partitions else ()
    children = {
        r.node.id: flow_status(r.evaluation.inner, progress, target)
        for r in holders
        if r.evaluation.inner
    }
    behind = [(child.stage, key) for key, child in children.items() if child]
    if behind:
        stage, key = min(behind)
        child, move = children[key], None if stage is FlowStage.STITCHED else NextStep.OPEN
        if len(children) == 1 and child is not None and stage >= FlowStage.HARDWARE:
            # The passes reach into an only partition.
            move = move if child.move is NextStep.PARTITION else child.move
        return FlowStatus(stage, move, software_reasons(analysis, progress), key)
    if layers := analysis.main.layers:
        is_mixed = len(layers) < len(results)
        reasons = software_reasons(analysis, progress) if is_mixed else {}
        stage, move = _with_layers(analysis, target, is_mixed, progress)
        if stage < FlowStage.STITCHED and needs_lowering(reasons):
            move = NextStep.LOWER
        offers = host_savings(analysis) if is_mixed and stage is FlowStage.HARDWARE else ()
        return FlowStatus(stage, move, reasons, offers=offers)
    quantised = Quantiser | MultiThreshold | XnorPopcountMatMul
    found = (isinstance(r.evaluation.op, quantised) or is_linear_quantiser(r.node) for r in results)
    if not any(paced(found)):
        return None
    if analysis.model.graph.index.cycles:
        return FlowStatus(FlowStage.EXPORT, NextStep.IMPORT)  # which will say what is wrong
    network = Network(analysis)
    if (name := pending_pass(network, progress)) is None:
        reasons = software_reasons(analysis, progress, network=network)
        return FlowStatus(FlowStage.STREAMLINED, None, reasons, offers=host_savings(analysis))
    move = NextStep(name)
    stage = FlowStage.STREAMLINED if move is NextStep.CONVERT else FlowStage.EXPORT
    return FlowStatus(stage, move, offers=host_savings(analysis))


def host_savings(analysis: Analysis) -> tuple[NextStep, ...]:
    """Input scaling for an input of real pixels, and TopK for one row of real scores."""
    found, ports, outputs = [], ports_of(analysis), analysis.model.graph.outputs
    for port in ports if len(ports) == 1 else ():
        is_picture = len(port.sample_shape or ()) > 1
        is_unit = port.span is not None and port.span[0] >= 0 and _NEAR_ONE < port.span[1] < 2
        if port.facts.type.element == FLOAT and not port.integers and (is_picture or is_unit):
            found.append(NextStep.SCALE)
    for facts in (analysis.main.tensor(item.name) for item in outputs if len(outputs) == 1):
        _, classes = facts.shape if facts.shape and len(facts.shape) == 2 else (0, 0)
        is_ranked = ranking_of(analysis, outputs[0].name) is not None
        if (
            facts.type.element == FLOAT
            and isinstance(classes, int)
            and classes > 1
            and not is_ranked
        ):
            found.append(NextStep.TOP_K)
    return tuple(found)


def layers_to_fold_for(design: Design) -> str:
    """Whose layers a build would take, if the design has made no choice."""
    if design.has_ip or any(f.code.startswith("builtin.") for f in preflight(design.analysis)):
        return FINN_LAYERS
    return BUILTIN_LAYERS


def _can_deploy(target: DesignTarget) -> bool:
    """True also without a known part, since Deploy then asks for one."""
    with suppress(Error):
        if device := target.device:
            return processor_of(device) is not None
    return True


def _with_layers(
    analysis: Analysis, target: DesignTarget, is_mixed: bool, progress: Progress
) -> tuple[FlowStage, NextStep | None]:
    layers, is_builtin = analysis.main.layers.values(), target.layers == BUILTIN_LAYERS
    if is_marked(analysis.model):
        return FlowStage.STITCHED, NextStep.DEPLOY if _can_deploy(target) else None
    is_abstract = any(layer.style is Style.ABSTRACT for layer in layers)
    if is_abstract and not is_builtin:  # built-in layers are neither HLS nor RTL of FINN's
        return FlowStage.HARDWARE, NextStep.SPECIALISE
    # A target that the layers meet as they are leaves no folding to show.
    is_folded = any(layer.shows_folding for layer in layers) or _meets_target(analysis, target)
    unfolded = FlowStage.HARDWARE if is_abstract else FlowStage.SPECIALISED
    if _needs_minimize_bits(analysis, progress):  # first, since widths decide what a folding costs
        return FlowStage.FOLDED if is_folded else unfolded, NextStep.MINIMISE
    if not is_folded:
        return unfolded, NextStep.FOLD
    if not is_builtin and (move := _plumbing_for_finn(analysis)):
        return FlowStage.FOLDED, move
    if _can_deploy(target):
        return FlowStage.FOLDED, NextStep.DEPLOY
    return FlowStage.FOLDED, NextStep.PARTITION if is_mixed and not is_builtin else NextStep.STITCH


def _plumbing_for_finn(analysis: Analysis) -> NextStep | None:
    """The step for converters or FIFOs, which a build of built-in layers adds by itself."""
    codes = {item.code for item in analysis.diagnostics}
    if "stream.width" in codes:
        return NextStep.CONVERTERS
    if "stream.join" in codes:
        return NextStep.SIZE
    design = Design(analysis, as_written=True)
    return NextStep.FIFOS if not design.has_fifos and has_depths(design) else None


def _meets_target(analysis: Analysis, target: DesignTarget) -> bool:
    cycles = analysis.main.cycles.values()
    return bool(target.fps and max(cycles, default=0) <= cycles_for(target.fps, target.clock))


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
