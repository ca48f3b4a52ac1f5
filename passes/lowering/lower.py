"""The passes from a quantised export to hardware layers."""

from dataclasses import asdict, dataclass, replace
from typing import ClassVar

from stitchboard.model.ir.datatypes import FLOAT32
from stitchboard.model.ir.records import Model
from stitchboard.model.ir.value_types import FLOAT
from stitchboard.model.ops.qonnx.quantisers import QUANTISERS, IntQuant
from stitchboard.model.ops.standard.linear_quantisers import is_linear_quantiser
from stitchboard.model.support.errors import PassError
from stitchboard.model.support.wording import plural
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.core.contract import Feeds, Pass, PassContext, option, run_quietly
from stitchboard.passes.dialects.conversion import (
    AUTO,
    DIALECT_NAMES,
    convert_lowered,
    dialect_so_far,
)
from stitchboard.passes.folding.mend_for_finn import widen_for_finn
from stitchboard.passes.lowering import schedule
from stitchboard.passes.lowering.algebra import VIEWS
from stitchboard.passes.lowering.driver import Driver
from stitchboard.passes.lowering.network import Network
from stitchboard.passes.lowering.pool_sizes import settle_pool_sizes
from stitchboard.passes.lowering.reasons import software_reasons, software_warnings
from stitchboard.passes.lowering.rule import LoweringOptions
from stitchboard.passes.lowering.rules.activations import MOST_BITS
from stitchboard.passes.lowering.write_back import store
from stitchboard.passes.partitioning.hardware import hardware_of
from stitchboard.passes.transform.clean_up import Sort, Tidy
from stitchboard.passes.transform.common import require_opset
from stitchboard.passes.transform.domains import UpdateDomains
from stitchboard.passes.transform.float16 import DecompressFp16
from stitchboard.passes.transform.infer import InferDatatypes, InferLayouts
from stitchboard.passes.transform.input_shapes import input_shapes
from stitchboard.passes.transform.names import NameNodes, NameTensors
from stitchboard.passes.transform.set_input_shape import SetBatchSize

GROUP = "Lower to hardware"
_HARMLESS = "graph.duplicate-name"  # an error that lowering mends by itself
_BROADCASTING_OPSET = 7
_NOT_QUANTISED = (
    "This model is not quantised, so nothing became hardware. Quantise its weights and "
    "activations, with Brevitas or onnxruntime, and export it again."
)
_MAX_BITS_HELP = "The widest activation quantiser to turn into thresholds."
_DIALECT_HELP = "The FINN to build with. auto is v0.10 if it has every layer, and else finn-plus."
_STANDALONE_HELP = "Keep thresholds out of MVAUs and VVAUs, as their RTL forms need."


def open_network(context: PassContext) -> Network:
    """The network of the main graph. Raises PassError if rules cannot work on it."""
    require_sound_graph(context.analysis)
    if "" in context.model.opsets:
        require_opset(context, _BROADCASTING_OPSET, "lowering")
    else:
        context.editor.import_opset("", 13)  # rules add standard nodes
        context.advance()
    settle_pool_sizes(context)
    return Network(context.analysis)


def require_sound_graph(analysis: Analysis) -> None:
    for item in analysis.errors:
        if item.code.startswith(("graph.", "model.external-data")) and item.code != _HARMLESS:
            where = f"{label}: " if (label := analysis.label(item)) else ""
            raise PassError(f"{where}{item.message} Mend that first.", item.fix)


def _is_float_network(analysis: Analysis) -> bool:
    """Whether it has products, and nothing that is a quantiser or could hide one."""
    graph, kinds = analysis.model.graph, (*QUANTISERS, "DynamicQuantizeLinear", "Sign")
    if any(analysis.main.tensor(name).datatype.is_integer for name in graph.index.fed_inputs):
        return False
    if any(node.domain or node.subgraphs or node.op_type in kinds for node in graph.nodes):
        return False
    return any(node.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul") for node in graph.nodes)


def _has_open_batch(model: Model) -> bool:
    return any(shape and not isinstance(shape[0], int) for shape in input_shapes(model).values())


def _quantised_reach(analysis: Analysis, tensor: str) -> float:
    """The factor that lets random values up to 1 meet every level of an input's quantiser."""
    facts = analysis.main.tensor(tensor)
    if facts.datatype != FLOAT32 or facts.type.element != FLOAT:
        return 1
    for node in analysis.model.graph.index.consumers.get(tensor, [])[:1]:
        result = analysis.main.nodes[node.id]
        if node.op_type in VIEWS and node.outputs:
            return _quantised_reach(analysis, node.outputs[0])
        is_quantiser = isinstance(result.evaluation.op, IntQuant) or is_linear_quantiser(node)
        if is_quantiser and len(result.inputs) > 1 and result.outputs:
            scale, levels = result.inputs[1].numbers(), result.outputs[0].scaled
            levels = levels or result.outputs[0].datatype
            if scale is not None and levels.bits <= MOST_BITS:
                return float(abs(scale).max(initial=0) * levels.maximum) or 1
    return 1


class RewritingPass(Pass):
    """A pass that applies the rules of its schedules, and names the result as FINN would."""

    group = GROUP
    verifies_by_default = True
    tolerance = 1e-5  # float32's rounding, in sums that are worked out in another order
    schedules: ClassVar[tuple[schedule.Schedule, ...]]

    @property
    def choices(self) -> LoweringOptions:
        """The pass's options, which are some of those that rules read."""
        return LoweringOptions(**{k: v for k, v in asdict(self).items() if k != "dialect"})

    def run(self, context: PassContext) -> None:
        if not 1 <= (bits := self.choices.max_bits) <= MOST_BITS:
            raise PassError(f"max_bits must be from 1 to {MOST_BITS}, not {bits}.")
        self._prepare(context)
        before, earlier = len(context.model.graph.nodes), dialect_so_far(context.analysis)
        is_float = _is_float_network(context.analysis)
        asked = getattr(self, "dialect", None)
        driver = Driver(open_network(context), self.choices, context.progress)
        for rules in (rules for item in self.schedules for rules in item):
            driver.settle(rules)
        if driver.fired:
            store(driver.network, context.editor, self.schedules != (schedule.IMPORT,))
            context.advance()
            run_quietly(context, Sort())
            if asked:
                widen_for_finn(context)
                run_quietly(context, NameNodes())  # for the message on a layer that FINN lacks
                convert_lowered(context, asked, earlier)
            run_quietly(context, NameNodes(), NameTensors(), InferDatatypes(), InferLayouts())
            context.notes.append(
                f"{plural(driver.fired.total(), 'rewrite')} took the model from {before:,} to "
                f"{plural(len(context.model.graph.nodes), 'node')}."
            )
            context.notes += dict.fromkeys(driver.notes)
        elif asked in DIALECT_NAMES:
            convert_lowered(context, asked, earlier)
        self._report(context, is_float)

    def _prepare(self, context: PassContext) -> None:
        require_sound_graph(context.analysis)
        if _has_open_batch(context.model):
            run_quietly(context, SetBatchSize(size="1"))
            context.notes.append("Set the open batch size to 1, as hardware layers need.")
        if schedule.IMPORT in self.schedules:
            run_quietly(context, UpdateDomains(), DecompressFp16())
            settle_pool_sizes(context)  # tidying turns shapes into constants
            run_quietly(context, Tidy())

    def _report(self, context: PassContext, is_float: bool) -> None:
        """Warns at the root causes of the nodes that this pass should have replaced."""
        graph, makes_layers = context.model.graph, schedule.HARDWARE in self.schedules
        left = {node.id for node in graph.nodes if makes_layers or node.op_type in QUANTISERS}
        found = software_reasons(context.analysis, context.progress, self.choices) if left else {}
        left.update(found[key].cause or key for key in left & found.keys())
        reasons = {key: reason for key, reason in found.items() if key in left}
        warnings = software_warnings(context.model, reasons)
        if is_float and len(warnings) > 1 and not context.analysis.main.has_layers:
            warnings = [replace(warnings[0], message=_NOT_QUANTISED)]
        context.diagnostics += warnings
        if makes_layers:
            results = hardware_of(context.analysis).main.nodes.values()
            layers = sum(result.layer is not None for result in results)
            context.notes.append(
                f"{plural(layers, 'hardware layer')}; {plural(len(reasons), 'node')} in software."
            )

    def comparable_inputs(self, before: Analysis, feeds: Feeds) -> tuple[Feeds, Feeds]:
        reaches = {name: _quantised_reach(before, name) for name in feeds}
        feeds = {n: v if reaches[n] == 1 else v * reaches[n] for n, v in feeds.items()}
        if _has_open_batch(before.model):
            return SetBatchSize(size="1").comparable_inputs(before, feeds)
        return feeds, feeds


@dataclass(frozen=True)
class ImportQonnx(RewritingPass):
    """Tidies a Brevitas or QKeras export, and turns its weights into typed integers and its
    activation quantisers into thresholds."""

    name = "import-qonnx"
    title = "Import QONNX"
    schedules = (schedule.IMPORT,)
    also_known_as = ("ConvertQONNXtoFINN", "step_qonnx_to_finn", *schedule.finn_names(*schedules))

    max_bits: int = option(LoweringOptions.max_bits, _MAX_BITS_HELP)


@dataclass(frozen=True)
class Streamline(RewritingPass):
    """Moves scales, biases and batch norms into thresholds, turns convolutions into Im2Col and
    MatMul, and cancels transposes."""

    name = "streamline"
    title = "Streamline"
    schedules = (schedule.STREAMLINE,)
    also_known_as = ("step_streamline", *schedule.finn_names(*schedules))


@dataclass(frozen=True)
class ToHardware(RewritingPass):
    """Turns a streamlined model's integer ops into FINN's layers, and says why each other
    node stays in software."""

    name = "to-hardware"
    title = "Convert to hardware layers"
    schedules = (schedule.HARDWARE,)
    also_known_as = ("step_convert_to_hw", *schedule.finn_names(*schedules))

    standalone_thresholds: bool = option(False, _STANDALONE_HELP)
    dialect: str = option(AUTO, _DIALECT_HELP, (AUTO, *DIALECT_NAMES))


@dataclass(frozen=True)
class Lower(RewritingPass):
    """Takes a quantised export to hardware layers: import-qonnx, streamline and to-hardware."""

    name = "lower"
    title = "Lower to hardware"
    schedules = (schedule.IMPORT, schedule.STREAMLINE, schedule.HARDWARE)

    max_bits: int = option(LoweringOptions.max_bits, _MAX_BITS_HELP)
    standalone_thresholds: bool = option(False, _STANDALONE_HELP)
    dialect: str = option(AUTO, _DIALECT_HELP, (AUTO, *DIALECT_NAMES))
