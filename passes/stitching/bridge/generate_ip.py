"""Has the user's FINN generate the layers' IP, and records it in the model."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from stitchboard.model.ir.editor import ModelEditor
from stitchboard.model.ir.records import AttributeKind, Model, Node
from stitchboard.model.parts import DEFAULT_CLOCK_NS, find_part
from stitchboard.model.storage.tool_settings import ToolSettings, read_tool_settings
from stitchboard.model.support.errors import PassError, ToolError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import plural
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.core.contract import Pass, PassContext, option, required_option
from stitchboard.passes.hardware.streams import Design, no_layers_text
from stitchboard.passes.partitioning.hardware import in_hardware
from stitchboard.passes.stitching import preflight
from stitchboard.passes.stitching.blocks import IpForm, form_of
from stitchboard.passes.stitching.bridge.session import TRUST, TransformationCall, transform
from stitchboard.passes.stitching.request import StitchRequest
from stitchboard.passes.stitching.survey import NEEDS_IP, in_own_build, survey
from stitchboard.passes.stitching.vivado import find_finn_root

_PRODUCTS = ("code_gen_dir_ipgen", "ipgen_path", "ip_path", "ip_vlnv", "gen_top_module")
Generated = Mapping[int, Mapping[str, str]]  # by node id: the attributes that point to its IP


@dataclass(frozen=True)
class GenerateIp(Pass):
    """Has your own FINN generate the IP of the layers that lack it, or whose IP is stale. HLS
    layers need Vitis HLS, and take minutes each. FINN evaluates text from the model, so use this
    only on files that you trust."""

    name = "generate-ip"
    title = "Generate IP with FINN"
    group = "Your FINN"
    caution = TRUST
    also_known_as = ("PrepareIP", "HLSSynthIP")

    part: str = required_option("The board or part.")
    clock_ns: float = option(DEFAULT_CLOCK_NS, "The clock period.")

    def run(self, context: PassContext) -> None:
        settings = read_tool_settings()
        request = StitchRequest(
            Path(), find_part(self.part), self.clock_ns, finn_root=find_finn_root(settings)
        )
        with in_hardware(context) as hardware:
            generated = generate_ip(hardware.analysis, request, settings, context.progress)
            hardware.adopt(with_ip(hardware.model, generated))
        context.notes.append(f"Generated the IP of {plural(len(generated), 'layer')}.")


def generate_ip(
    hardware: Analysis, request: StitchRequest, settings: ToolSettings, progress: Progress
) -> Generated:
    design = Design(hardware, as_written=True)
    if not design.stages:
        raise PassError(no_layers_text(hardware))
    faults = [
        *hardware.errors,
        *preflight.check_layers(design, request),
        *preflight.check_names(design),
    ]
    if fault := next((f for f in faults if f.is_error and f.code != "stitch.unsupported"), None):
        raise PassError(f"{hardware.label(fault) or 'The model'}: {fault.message}", fault.fix)
    request = in_own_build(request, design.stages.values())
    found = survey(hardware, list(design.stages.values()), request, progress).diagnostics
    wanted = {item.node for item in found if item.code in NEEDS_IP}
    lacking = [stage for key, stage in design.stages.items() if key in wanted]
    if not lacking:
        return {}
    calls = [TransformationCall("PrepareIP", (request.part.name, request.clock_ns))]
    if any(form_of(stage) is IpForm.PACKAGED for stage in lacking):
        calls.append(TransformationCall("HLSSynthIP"))
    # FINN reuses whatever code folder a layer names, and may not know the layers that need nothing.
    editor = ModelEditor(
        with_ip(hardware.model, {s.node.id: dict.fromkeys(_PRODUCTS, "") for s in lacking})
    )
    for node in hardware.model.graph.nodes:
        if node.id not in wanted:
            editor.graph(editor.model.graph).remove_node(node.id)
    result = transform(editor.commit(), calls, settings, progress)
    by_name = {node.name: node for node in result.graph.nodes}
    return {stage.node.id: _products(stage.node, by_name.get(stage.node.name)) for stage in lacking}


def _products(ours: Node, theirs: Node | None) -> dict[str, str]:
    if theirs is None or not theirs.get("ip_path"):
        raise ToolError(f"FINN made no IP for {ours.name}.", "Its log may say why.", ours.id)
    return {name: str(theirs.get(name, "")) for name in _PRODUCTS}


def with_ip(model: Model, generated: Generated) -> Model:
    editor = ModelEditor(model)
    graph = editor.graph(model.graph)
    for node, products in generated.items():
        for name, value in products.items():
            if value:
                graph.set_attribute(node, name, AttributeKind.STRING, value)
            else:
                graph.remove_attribute(node, name)
    return editor.commit()


def still_valid(generated: Generated, snapshot: Model, now: Model) -> Generated:
    """The IP of the layers whose node and weights have not been edited since `snapshot`."""

    def contents(model: Model, key: int) -> object:
        place, constants = model.find(key), model.graph.index.constants
        return place and (place[1], [constants.get(name) for name in place[1].inputs])

    return {
        key: ip for key, ip in generated.items() if contents(now, key) == contents(snapshot, key)
    }
