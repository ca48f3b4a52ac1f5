"""A folder from which FINN's own builder makes the design: its model, configs and script."""

import json
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from stitchboard.model.ir.diagnostics import Fix
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.ir.records import Model
from stitchboard.model.ops.finn.common import IN_DEPTHS, OUT_DEPTHS
from stitchboard.model.ops.finn.dialects import Dialect, is_finn_layer
from stitchboard.model.ops.finn.matrix import Accumulator
from stitchboard.model.ops.finn.stream_adapters import Fifo, WidthConverter
from stitchboard.model.parts import Part, shipped_parts
from stitchboard.model.saving.save import save
from stitchboard.model.storage.output_folder import locked_folder
from stitchboard.model.support.errors import PassError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing, plural
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.analysis.streams import SHALLOW
from stitchboard.passes.core.attribute_edits import clear_derived
from stitchboard.passes.core.contract import PassContext, run_quietly
from stitchboard.passes.dialects.conversion import convert, has_hardware
from stitchboard.passes.dialects.spelling import DEEPEST_SHIFT_REGISTER
from stitchboard.passes.flow.finn_order import FifoPlace, fifo_places, in_finn_order
from stitchboard.passes.folding.adapter_edits import InsertFifos, remove_adapters
from stitchboard.passes.folding.config import DEFAULTS, config_of, depths_at_ports
from stitchboard.passes.folding.hardware_pass import assign
from stitchboard.passes.folding.mend_for_finn import MendForFinn
from stitchboard.passes.folding.minimize_bits import MinimizeBits
from stitchboard.passes.folding.specialize import Specialize
from stitchboard.passes.hardware.fifos_and_converters import wanted_depth
from stitchboard.passes.hardware.stitch_mark import unmarked
from stitchboard.passes.hardware.streams import Design, no_layers_text
from stitchboard.passes.partitioning.hardware import hardware_partition
from stitchboard.passes.partitioning.partition import InlinePartitions, MakePartition, is_hardware
from stitchboard.passes.transform.infer import InferDatatypes, InferShapes
from stitchboard.passes.transform.names import NameNodes, NameTensors

MODEL, SCRIPT, SETTINGS = "model.onnx", "build.py", "build_config.json"
FOLDING, FIFOS = "folding_config.json", "fifo_config.json"
_JOB = "export-finn"
_DEEPEST_VIVADO_FIFO = 32768
_FINN_BOARDS = {"KV260": "KV260_SOM", "AUP-ZU3": "AUP-ZU3_8GB"}  # where its name is not ours
_SHELLS = {"xc7z": "vivado_zynq", "xczu": "vivado_zynq", "xck": "vivado_zynq", "xcu": "vitis_alveo"}
# Each step, and the dialects that go without. The layers are specialised and folded already, so
# specialising only infers their types.
_V0_10, _DEV, _PLUS = Dialect
_MINIMISING = "minimize_bit_width"
_STEPS: dict[str, tuple[Dialect, ...]] = {
    "create_dataflow_partition": (),
    "specialize_layers": (),
    "apply_folding_config": (),
    _MINIMISING: (),
    "transpose_decomposition": (_V0_10,),
    "generate_estimate_reports": (),
    "assign_ddr_weight_offsets": (_V0_10, _DEV),
    "hw_codegen": (),
    "hw_ipgen": (),
    "set_fifo_depths": (),
    "create_stitched_ip": (),
    "prepare_synthesis": (_V0_10, _DEV),
    "synthesize_bitfile": (),
    "make_pynq_driver": (_DEV, _PLUS),
    "make_driver": (_V0_10,),
    "deployment_package": (),
}
_TO_A_BITFILE = ("bitfile", "pynq_driver", "deployment_package")

Memories = dict[tuple[int, str, int], str]  # by the node, the side and the port beside a FIFO


@dataclass(frozen=True)
class FinnExport:
    dialect: Dialect
    model: Model
    configs: dict[str, dict[str, Any]]  # by file name
    notes: tuple[str, ...]

    @property
    def file_names(self) -> list[str]:
        return [SCRIPT, MODEL, *self.configs]

    def command_for(self, folder: Path) -> str:
        """How to start the build."""
        if self.dialect is Dialect.PLUS:
            return f"In that folder, run: finn build {SETTINGS}"
        return f"In FINN's folder, run: ./run-docker.sh build_custom {folder.absolute()}"


def prepare_export(
    model: Model,
    analyser: Analyser,
    dialect: Dialect,
    part: Part,
    clock_ns: float,
    progress: Progress,
) -> FinnExport:
    """What the folder will hold. Raises PassError if that FINN cannot build the design."""
    context = PassContext(model, analyser, progress)
    progress.report("Checking")
    _require_sound(context.analysis)
    run_quietly(context, InlinePartitions())
    _require_own_layers(context.analysis)
    _partitioned(context)  # while the nodes have the names that the user knows
    is_sized = _is_sized(context)
    progress.report("Converting", 0.2)
    if context.analysis.dialect is not dialect:
        context.notes.append(f"Converted from {context.analysis.dialect.label}.")
    convert(context, dialect)
    run_quietly(context, Specialize(part.name))
    if any(item.is_for_finn for item in context.analysis.diagnostics):
        MendForFinn().run(context)
    _require_sound(context.analysis, for_finn=True)
    progress.report("Placing the FIFOs", 0.5)
    memories = _move_depths_to_layers(context) if is_sized else None
    if is_minimised := _needs_our_minimising(context.analysis):
        run_quietly(context, MinimizeBits())
    _state_depths_in_loops(context)
    _tidy(context)
    design = _hardware_of(context, part)
    configs = {FOLDING: config_of(design)}
    if memories is None:
        context.notes.append("FINN will size the FIFOs, since none has been sized or set.")
    else:
        context.notes.append(
            "FINN will keep the model's FIFO depths. To let it size them, set auto_fifo_depths in "
            f"{SETTINGS}."
        )
        configs[FIFOS] = _fifo_config(design, dialect, memories)
    configs[SETTINGS] = settings = _settings(design, dialect, clock_ns, configs.get(FIFOS))
    if is_minimised:
        settings["steps"].remove(f"step_{_MINIMISING}")
    if "board" not in settings:
        context.notes.append(
            f"{dialect.label} has no shell for {part.title}, so the build ends with an IP."
        )
    doubts = (i for i in design.analysis.diagnostics if i.code.startswith(("fold.", "finn.")))
    context.notes += (f"{design.analysis.label(item)}: {item.message}" for item in doubts)
    return FinnExport(dialect, context.model, configs, tuple(context.notes))


def write_export(export: FinnExport, folder: Path) -> None:
    texts = {name: json.dumps(config, indent=2) + "\n" for name, config in export.configs.items()}
    texts[SCRIPT] = (files("stitchboard.resources") / "finn_build.py").read_text("utf-8")
    with locked_folder(folder) as locked:
        locked.require_free(export.file_names)
        draft = locked.draft_of({name: text.encode() for name, text in texts.items()})
        save(export.model, draft / MODEL)
        locked.publish(_JOB, draft)


def _require_sound(analysis: Analysis, for_finn: bool = False) -> None:
    if not has_hardware(analysis):
        raise PassError(no_layers_text(analysis), Fix("Lower to hardware", RunPass("lower")))
    if errors := [item for item in analysis.errors if for_finn or not item.is_for_finn]:
        where = f"{label}: " if (label := analysis.label(errors[0])) else ""
        lead = f"The model has {plural(len(errors), 'error')}, which must be mended first."
        raise PassError(f"{lead} {where}{errors[0].message}")


def _require_own_layers(analysis: Analysis) -> None:
    design = Design(analysis, as_written=True)
    if shell := [stage.label for stage in design.layers if stage.layer.SEES_ONLY_BITS]:
        raise PassError(
            f"The model has {listing(shell, 4)}, but FINN's builder adds DMAs and frame markers "
            "itself. Export the model from before they were inserted."
        )


def _needs_our_minimising(analysis: Analysis) -> bool:
    """Whether FINN's own step could break the design, and has no thresholds to round.

    v0.10's gives an AddStreams unlike inputs, and all size a count of matches as a signed sum.
    """
    if analysis.dialect is Dialect.V0_10:
        return True
    layers = analysis.main.layers.values()
    counts = any(isinstance(layer, Accumulator) and layer.counts_matches for layer in layers)
    return counts and all(item.code != "finn.unrounded" for item in analysis.diagnostics)


def _state_depths_in_loops(context: PassContext) -> None:
    """Gives each input in a loop's body a depth. FINN looks one up for the parameters too."""
    for body in Design(context.analysis).all_bodies:
        for stage in body.layers:
            stated, count = stage.values[IN_DEPTHS], len(stage.node.inputs)
            assign(context, stage, {IN_DEPTHS: (*stated, *[SHALLOW] * (count - len(stated)))})
    context.advance()


def _is_sized(context: PassContext) -> bool:
    """Whether somebody chose a FIFO depth, other than those that insert-fifos gives to joins."""
    bare = PassContext(context.model, context.analyser.fork(), context.progress)
    remove_adapters(bare, Fifo)
    bare.advance()
    if _deep_fifos(bare.analysis):  # its layers ask for them
        return True
    if not (deep := _deep_fifos(context.analysis)):
        return False
    run_quietly(bare, InsertFifos())
    return deep != _deep_fifos(bare.analysis)


def _deep_fifos(analysis: Analysis) -> dict[tuple[int, str], list[int]]:
    """The depths beside each layer that has a FIFO deeper than its ports."""
    found = depths_at_ports(Design(analysis)).items()
    return {(s.node.id, side): own for (s, side), own in found if max(own, default=0) > SHALLOW}


def _move_depths_to_layers(context: PassContext) -> Memories:
    """States each FIFO's depth on the layers beside it, and gives the memories that were chosen."""
    run_quietly(context, InsertFifos())
    design, memories = Design(context.analysis), Memories()
    for (stage, name), depths in depths_at_ports(design).items():
        if depths:
            assign(context, stage, {name: tuple(depths)})
    for link in design.links:
        for end, side, beside in (
            (link.source, OUT_DEPTHS, link.adapters[:1]),
            (link.sink, IN_DEPTHS, link.adapters[-1:]),
        ):
            for stage in beside:
                if end and isinstance(stage.layer, Fifo) and stage.layer.obeys_ram_style:
                    memories[end.stage.node.id, side, end.port] = stage.values["ram_style"]
    context.advance()
    return memories


def _tidy(context: PassContext) -> None:
    """Takes out FIFOs and converters, whose widths would be wrong once FINN narrows datatypes."""
    with context.quietly():
        for kind in (Fifo, WidthConverter):
            remove_adapters(context, kind)
    graph = context.editor.graph(context.model.graph)
    for result in context.analysis.main.nodes.values():
        if result.definition and is_finn_layer(result.node):
            clear_derived(graph, result.node.id, result.definition)
    graph.reorder(in_finn_order(context.model.graph))
    context.advance()
    context.adopt(unmarked(context.model))
    run_quietly(context, NameNodes(), NameTensors(), InferShapes(), InferDatatypes())
    own = (r.node for r in context.analysis.main.nodes.values() if is_hardware(r))
    if foreign := dict.fromkeys(node.op_type for node in own if not is_finn_layer(node)):
        context.notes.append(f"No FINN has {listing(foreign)}, so yours must be given that layer.")


def _partitioned(context: PassContext) -> PassContext:
    """A context for the one partition that FINN's builder will make."""
    trial = PassContext(context.model, context.analyser.fork(), context.progress)
    try:
        MakePartition().run(trial)
    except PassError as cause:
        fault = str(cause).partition(". ")[0]
        raise PassError(
            f"FINN's builder takes one partition, but {fault}. Mend that first."
        ) from None
    partition = hardware_partition(trial.analysis)
    found = partition and trial.analyser.child_of(partition.node)
    if not found:
        raise PassError("FINN's builder takes one partition. Give all layers one partition_id.")
    return PassContext(*found, context.progress)


def _hardware_of(context: PassContext, part: Part) -> Design:
    """That partition, in the order in which FINN will number its layers."""
    child = _partitioned(context)
    child.editor.graph(child.model.graph).reorder(in_finn_order(child.model.graph))
    child.advance()
    return Design(child.analysis, part)


def _fifo_config(design: Design, dialect: Dialect, memories: Memories) -> dict[str, Any]:
    entries = {
        f"StreamingFIFO_rtl_{number}": _fifo_entry(place, dialect, memories)
        for number, place in enumerate(fifo_places(design))
    }
    if dialect is not Dialect.PLUS:
        return {DEFAULTS: {}, **entries}
    keys = {"fifo_depths": "depth", "impl_style": "impl_style", "ram_style": "ram_style"}
    return {key: {name: own[item] for name, own in entries.items()} for key, item in keys.items()}


def _fifo_entry(place: FifoPlace, dialect: Dialect, memories: Memories) -> dict[str, Any]:
    ends = ((place.source, OUT_DEPTHS), (place.sink, IN_DEPTHS))
    depth = max(SHALLOW, *(wanted_depth(end, side) for end, side in ends))
    chosen = (memories.get((end.stage.node.id, side, end.port)) for end, side in ends if end)
    memory = next(filter(None, chosen), None)
    # FINN cannot simulate Vivado's FIFO at a port.
    may_be_vivado = dialect is not Dialect.PLUS and not place.is_at_port
    is_vivado = may_be_vivado and (memory or depth > DEEPEST_SHIFT_REGISTER)
    style = "vivado" if is_vivado else "rtl"
    return {"depth": depth, "impl_style": style, "ram_style": memory or "auto"}


def _settings(
    design: Design, dialect: Dialect, clock_ns: float, fifos: dict[str, Any] | None
) -> dict[str, Any]:
    """The fields of FINN's DataflowBuildConfig, with paths from the folder."""
    steps = [f"step_{name}" for name, lacking in _STEPS.items() if dialect not in lacking]
    has_loop = any(node.op_type == "FINNLoop" for node in design.graph.nodes)
    settings: dict[str, Any] = {
        "output_dir": "output",
        "synth_clk_period_ns": clock_ns,
        "fpga_part": design.part.name,
        "generate_outputs": ["estimate_reports", "stitched_ip"],
        "folding_config_file": FOLDING,
        "auto_fifo_depths": fifos is None,
        "enable_build_pdb_debug": False,
    }
    if shell := _shell_of(design.part, dialect):
        settings["board"], settings["shell_flow_type"] = shell
        settings["generate_outputs"] += _TO_A_BITFILE
    if dialect is Dialect.PLUS:
        settings |= {"model_path": MODEL} | ({"fifo_config_file": FIFOS} if fifos else {})
        if has_loop:  # the same three steps, which it takes through the loop's body first
            start = steps.index("step_hw_codegen")
            steps[start : start + 3] = ["step_generate_hardware"]
    elif any(own.get("depth", 0) > _DEEPEST_VIVADO_FIFO for own in (fifos or {}).values()):
        settings["split_large_fifos"] = True
    return settings | ({"mlo": True} if has_loop else {}) | {"steps": steps}


def _shell_of(part: Part, dialect: Dialect) -> tuple[str, str] | None:
    """FINN's names for the board and for its shell. A bare part has neither."""
    is_known = any(part.board == known.board for known in shipped_parts())
    if not is_known or (part.board == "AUP-ZU3" and dialect is Dialect.V0_10):
        return None
    shell = next((shell for prefix, shell in _SHELLS.items() if part.name.startswith(prefix)), None)
    return (_FINN_BOARDS.get(part.board, part.board), shell) if shell else None
