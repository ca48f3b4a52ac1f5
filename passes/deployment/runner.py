"""Deploys: proves the design, writes its folder, and has Vivado build the bitfile."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from stitchboard.model.design_target import readable_target
from stitchboard.model.ir.records import Model
from stitchboard.model.storage.output_folder import OutputFolder, locked_folder
from stitchboard.model.storage.tool_settings import ToolSettings
from stitchboard.model.support.errors import ToolError
from stitchboard.model.support.log import Level
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing
from stitchboard.passes.deployment.preparation import Deployment, folder_files
from stitchboard.passes.deployment.proof import Proof, prove
from stitchboard.passes.deployment.request import (
    DRIVER,
    LOG,
    PRODUCT_STEMS,
    RESULT,
    SCRIPT,
    Products,
)
from stitchboard.passes.folding.auto_fold import shortfall
from stitchboard.passes.folding.estimates import speed_text
from stitchboard.passes.simulation.toolchain import find_compiler, find_verilator
from stitchboard.passes.stitching.messages import NodeNames
from stitchboard.passes.stitching.reports import VivadoReport, describe_timing
from stitchboard.passes.stitching.request import FAILED
from stitchboard.passes.stitching.runner import report_in, require_files, run_script, workplace
from stitchboard.passes.stitching.vivado import Vivado, find_vivado

_SLOWER = 1.1  # than the estimate, from where it is worth saying


class MissedTiming(ToolError):
    """The error for a design that was built, and is too slow for its clock."""

    def __init__(
        self, message: str, advice: str, node: int | None, report: VivadoReport, hardware: Model
    ) -> None:
        super().__init__(message, advice, node)
        self.report, self.hardware = report, hardware


@dataclass(frozen=True)
class Deployed:
    prepared: Deployment
    products: Products
    proof: Proof | None
    unproven: str = ""  # why there is no proof
    no_vivado: str = ""  # why Vivado did not run, if it was wanted
    report: VivadoReport | None = None  # None if Vivado did not run
    bitfile: Path | None = None  # of this hardware, whoever built it
    other_bitfiles: tuple[str, ...] = ()  # the user's, beside the driver

    @property
    def proof_text(self) -> str:
        request, bus = self.prepared.request, self.prepared.bus
        if self.proof is None or bus is None:
            return f"Not proven: {self.unproven}"
        cycles = self.proof.cycles_per_frame
        caveat = ", with built-in layers in place of FINN's" * (self.prepared.found_ip is not None)
        text = (
            f"Proven{caveat}: the driver and the shell match software on "
            f"{self.proof.frames} frames. A frame takes {cycles:,} cycles, "
            f"which is {speed_text(cycles, request.clock_ns)}."
        )
        if cycles > _SLOWER * bus.cycles:
            text += f" The estimate is {bus.cycles:,}; Size FIFOs may close the gap."
        return text

    @property
    def missed_target(self) -> str:
        """How the proof falls short of the design's frame rate, and the way out; else empty."""
        prepared, bus = self.prepared, self.prepared.bus
        if self.proof is None or bus is None:
            return ""
        stored = readable_target(prepared.analysis.model)
        target = replace(stored, clock_ns=prepared.request.clock_ns)
        way_out = "Run Size FIFOs (the pass size-fifos), or Compile the design again."
        if shortfall(bus.word_cycles, target):
            way_out = "The bus is too slow for it. Shorten the clock period, or lower the target."
        elif shortfall(bus.layer_cycles, target):
            way_out = "Compile the design again."
        text = shortfall(self.proof.cycles_per_frame, target)
        return text and f"{text} {way_out}"

    @property
    def outcome(self) -> str:
        request = self.prepared.request
        said = [self.no_vivado, f"Wrote {request.folder} for {request.part.title}."]
        if self.report is not None:
            said = [f"Deployed for {request.part.title}. The bitfile is {self.bitfile}."]
        elif self.bitfile:
            said.append("Its bitfile is of this same hardware, and stays.")
        return " ".join(filter(None, (*said, self.caution)))

    @property
    def caution(self) -> str:
        others = listing(self.other_bitfiles)
        said = f"The driver will not load {others}: this design's is {self.products.bitfile}."
        return said * bool(self.other_bitfiles)

    @property
    def left_to_do(self) -> list[str]:
        build = f"Build the bitfile, in the folder: vivado -mode batch -source {SCRIPT}"
        copy = f"Copy {DRIVER}/ to the board, and run there: python3 score.py TEST_SET.npz"
        return [copy] if self.bitfile else [build, copy]


def deploy(prepared: Deployment, settings: ToolSettings, progress: Progress) -> Deployed:
    """Raises ToolError for a failed proof, a failed build or missed timing.

    Without Vivado it stops when the folder is written, unless the settings name one.
    """
    vivado, no_vivado = None, ""
    try:
        vivado = None if prepared.request.script_only else find_vivado(settings)
    except ToolError as fault:
        if settings.vivado.strip() or settings.vivado_prefix.strip():
            advice = "Correct that under Tools, or write the folder only (--script-only)."
            raise ToolError(fault.message, advice) from fault
        no_vivado = fault.message
    unproven = _obstacle_to_proof(prepared, is_required=vivado is not None)
    (files, products), folder = folder_files(prepared, progress), prepared.request.folder
    if vivado is not None:  # now, and not only after the proof
        OutputFolder(folder).require_free((LOG, *products.files))
    proof = None if unproven else prove(prepared, files, progress)
    result = Deployed(prepared, products, proof, unproven, no_vivado)
    progress.log.add(result.proof_text, Level.WARNING if unproven else Level.PLAIN)
    if result.missed_target:
        progress.log.add(result.missed_target, Level.WARNING)
    if vivado is None:
        _write(prepared, files, products, progress)
    else:
        result = replace(result, report=_build(prepared, files, products, vivado, progress))
    bitfile = folder / products.bitfile
    is_built = bitfile.is_file() and (folder / products.handoff).is_file()
    others = (f"{DRIVER}/{file.name}" for file in bitfile.parent.glob("*.bit") if file != bitfile)
    return replace(result, bitfile=bitfile if is_built else None, other_bitfiles=(*sorted(others),))


def _obstacle_to_proof(prepared: Deployment, is_required: bool) -> str:
    if not prepared.request.proves:
        return "the proof was turned off."
    if prepared.builtin is None:
        return "built-in layers cannot stand in for FINN's."
    try:
        find_verilator(), find_compiler()
    except ToolError as fault:
        if is_required:
            raise ToolError(fault.message, "Or build without the proof (--no-proof).") from fault
        return fault.message
    return ""


def _give_up_changed_build(folder: OutputFolder) -> None:
    """Leaves our last build to the user, whole, if they have worked in its project."""
    last = folder.results.get(RESULT, {})
    built = [name for name in last if name.startswith(PRODUCT_STEMS)]
    if any(map(folder.is_taken, built)):
        for name in built:
            del last[name]


def _write(
    prepared: Deployment, files: Mapping[str, bytes], products: Products, progress: Progress
) -> None:
    """Writes the folder. What our last run built stays if it is of the same hardware."""
    progress.report("Writing the folder")
    with locked_folder(prepared.request.folder) as folder:
        _give_up_changed_build(folder)
        progress.folder, last = folder.path, folder.results.get(RESULT, {})
        kept = last.keys() - files.keys() if products.bitfile in last else ()
        folder.publish(RESULT, folder.draft_of(files), kept)


def _build(
    prepared: Deployment,
    files: Mapping[str, bytes],
    products: Products,
    vivado: Vivado,
    progress: Progress,
) -> VivadoReport:
    assert prepared.plan is not None
    report = None
    try:
        with locked_folder(prepared.request.folder) as folder:
            _give_up_changed_build(folder)
            folder.require_free((*files, LOG, *products.files))
            needed = (*products.files, products.project)
            with workplace(folder, files, needed, RESULT, LOG, progress) as place:
                try:
                    run_script(prepared, SCRIPT, vivado, place, progress)
                finally:
                    report = report_in(place.draft, products.reports, prepared.plan, progress)
                made = [place.draft / products.bitfile, place.draft / products.handoff]
                if _is_late(report):  # in a way that the script does not see, such as pulse width
                    made[0].unlink(missing_ok=True)
                    raise ToolError("Timing is not met.")
                require_files(made, place.draft, vivado)
    except ToolError as fault:
        if report is not None and _is_late(report):
            raise _missed_timing(prepared, report, progress) from fault
        raise
    return report or VivadoReport()


def _is_late(report: VivadoReport | None) -> bool:
    return bool(report and report.timing and not report.timing.is_met)


def _missed_timing(prepared: Deployment, report: VivadoReport, progress: Progress) -> MissedTiming:
    assert prepared.plan is not None and report.timing is not None
    message, node, path = describe_timing(report.timing), None, report.worst_path
    if path is not None and path.slack_ns < 0:
        names = NodeNames(prepared.plan.names)
        node = names.find(path.destination) or names.find(path.source)
        place = None if node is None else prepared.hardware.model.find(node)
        where = f"in {place[0].label(place[1])}" if place else "outside the layers"
        message += f" The worst path is {where}."
        progress.log.add(
            f"The worst path runs from {path.source} to {path.destination}.", Level.ERROR, node
        )
    failed = prepared.request.folder / FAILED
    report.files = [failed / file.name for file in report.files]
    way_out = "Choose a longer clock period" + ", or lower that layer's SIMD or PE" * bool(node)
    advice = f"{way_out}. The reports are in {FAILED}."
    return MissedTiming(message, advice, node, report, prepared.hardware.model)
