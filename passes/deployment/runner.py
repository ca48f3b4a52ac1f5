"""Deploys: proves the design, writes its folder, and has Vivado build the bitfile."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from hashlib import sha256

from stitchboard.model.ir.records import Model
from stitchboard.model.storage.output_folder import locked_folder
from stitchboard.model.storage.tool_settings import ToolSettings
from stitchboard.model.support.errors import ToolError
from stitchboard.model.support.log import Level
from stitchboard.model.support.progress import Progress
from stitchboard.passes.deployment.preparation import Deployment, folder_files
from stitchboard.passes.deployment.proof import Proof, prove
from stitchboard.passes.deployment.request import (
    BITFILE,
    DRIVER,
    HANDOFF,
    LOG,
    REPORTS,
    RESULT,
    SCRIPT,
)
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
    proof: Proof | None
    unproven: str = ""  # why there is no proof
    no_vivado: str = ""  # why Vivado did not run, if it was wanted
    has_bitfile: bool = False
    report: VivadoReport | None = None  # None if Vivado did not run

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
    def outcome(self) -> str:
        folder = self.prepared.request.folder
        if self.report is not None:
            return f"Deployed. The bitfile is {folder / BITFILE}."
        kept = "Its bitfile is of this same design, and stays." * self.has_bitfile
        return " ".join(filter(None, (self.no_vivado, f"Wrote {folder}.", kept)))

    @property
    def left_to_do(self) -> list[str]:
        build = f"Build the bitfile, in the folder: vivado -mode batch -source {SCRIPT}"
        copy = f"Copy {DRIVER}/ to the board, and run there: python3 score.py TEST_SET.npz"
        return [copy] if self.has_bitfile else [build, copy]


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
    files = folder_files(prepared, progress)
    proof = None if unproven else prove(prepared, files, progress)
    result = Deployed(prepared, proof, unproven, no_vivado)
    progress.log.add(result.proof_text, Level.WARNING if unproven else Level.PLAIN)
    if vivado is None:
        return replace(result, has_bitfile=_write(prepared, files, progress))
    return replace(result, has_bitfile=True, report=_build(prepared, files, vivado, progress))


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


def _write(prepared: Deployment, files: Mapping[str, bytes], progress: Progress) -> bool:
    """Writes the folder. Returns whether it keeps a bitfile, which is that of these very files."""
    progress.report("Writing the folder")
    with locked_folder(prepared.request.folder) as folder:
        prepared.require_room(folder)
        progress.folder, last = folder.path, folder.results.get(RESULT, {})
        is_same = all(last.get(name) == sha256(data).hexdigest() for name, data in files.items())
        folder.publish(
            RESULT, folder.draft_of(files), last.keys() - files.keys() if is_same else ()
        )
        return folder.owns(BITFILE)


def _build(
    prepared: Deployment, files: Mapping[str, bytes], vivado: Vivado, progress: Progress
) -> VivadoReport:
    assert prepared.plan is not None
    report = None
    try:
        with locked_folder(prepared.request.folder) as folder:
            prepared.require_room(folder)
            with workplace(folder, files, RESULT, LOG, progress) as place:
                try:
                    run_script(prepared, SCRIPT, vivado, place, progress)
                finally:
                    report = report_in(place.draft, REPORTS, prepared.plan, progress)
                if _is_late(report):  # in a way that the script does not see, such as pulse width
                    (place.draft / BITFILE).unlink(missing_ok=True)
                    raise ToolError("Timing is not met.")
                require_files([place.draft / BITFILE, place.draft / HANDOFF], place.draft, vivado)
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
