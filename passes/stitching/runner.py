"""Runs the script in Vivado, and decides whether it really succeeded."""

import json
from dataclasses import dataclass
from pathlib import Path

from stitchboard.model.errors import ToolError, UsageError
from stitchboard.model.formats.text_files import read_lines
from stitchboard.model.log import Level
from stitchboard.model.progress import Progress
from stitchboard.model.wording import listing
from stitchboard.passes.stitching.causes import EMPTY_MEMORY
from stitchboard.passes.stitching.messages import Complaint, MessageReader, NodeNames
from stitchboard.passes.stitching.output_folder import (
    SOURCE_LIST,
    claimed,
    keeping_the_last_result,
    reports_of,
)
from stitchboard.passes.stitching.plan import FAST_CLOCK, PinKind, Plan
from stitchboard.passes.stitching.preparation import Preparation, write_script
from stitchboard.passes.stitching.reports import Report, add_to_report
from stitchboard.passes.stitching.request import PROJECT, SCRIPT, StitchRequest
from stitchboard.passes.stitching.vivado import Vivado
from stitchboard.passes.tools import describe_exit, run_tool

LOG = "stitch.log"


@dataclass(frozen=True)
class Stitched:
    metadata: dict[str, str | None]  # as FINN's later steps read it; None removes a key
    report: Report | None


def stitch(prepared: Preparation, vivado: Vivado, progress: Progress) -> Stitched:
    """Raises ToolError with the first real error."""
    request = prepared.request
    with (
        claimed(request.folder),
        keeping_the_last_result(request.folder, request.ip_name, progress),
    ):
        progress.folder = request.folder
        write_script(prepared, progress)
        return _run(prepared, vivado, progress)


def _run(prepared: Preparation, vivado: Vivado, progress: Progress) -> Stitched:
    request, plan, script = prepared.request, prepared.plan, prepared.script
    assert plan is not None and script is not None
    folder = request.folder
    (folder / LOG).unlink(missing_ok=True)
    names = NodeNames(plan.names)
    reader = MessageReader(progress, names, script.milestones)
    command = [*vivado.command, "-mode", "batch", "-notrace", "-source", SCRIPT]
    progress.report("Starting Vivado")
    code = run_tool(command, folder, progress, reader.take, vivado.environment, folder / LOG)
    if hidden := _complaint_in_runs(folder, names):
        progress.log.add(hidden.text, Level.ERROR, hidden.node)
        if reader.complaint is None or not reader.complaint.text.startswith(("ERROR", "CRITICAL")):
            raise hidden.as_error()
    _judge(code, reader, reader.reached == len(script.milestones), folder)
    wrapper = _wrapper(request)
    expected = [wrapper, folder / "ip" / "component.xml", folder / SOURCE_LIST]
    expected += [folder / "ip" / "dcp" / f"{request.ip_name}.dcp"] * request.vitis
    if lost := [file.relative_to(folder) for file in expected if not file.is_file()]:
        advice = "Behind a command prefix, the output folder must be shared, under the same path."
        raise ToolError(
            f"Vivado finished, but did not write {listing(lost)}.", advice * bool(vivado.prefix)
        )
    return Stitched(_metadata(plan, wrapper), _report(request, plan, progress))


def _report(request: StitchRequest, plan: Plan, progress: Progress) -> Report | None:
    """The IP is good even if one of its reports cannot be read."""
    report = Report()
    for file in filter(Path.is_file, reports_of(request.folder, request.ip_name)):
        try:
            add_to_report(report, file, plan.names)
        except UsageError as fault:
            progress.log.add(str(fault), Level.WARNING)
    return report if report.files else None


def _complaint_in_runs(folder: Path, names: NodeNames) -> Complaint | None:
    """Each layer is synthesised in a run of its own, whose messages never reach the console."""
    for log in sorted(folder.glob(f"{PROJECT}.runs/*/runme.log")):
        for line in read_lines(log):
            is_empty = line.startswith(("CRITICAL", "WARNING")) and EMPTY_MEMORY.search(line)
            if is_empty or line.startswith("ERROR:"):
                return Complaint(line.strip(), names.find(log.parent.name) or names.find(line))
    return None


def _judge(code: int, reader: MessageReader, has_finished: bool, folder: Path) -> None:
    ending = describe_exit(code)
    if reader.complaint is not None:
        raise reader.complaint.as_error()
    if ending.startswith("signal"):
        dumps = sorted(folder.glob("hs_err_pid*.log"), key=lambda file: file.stat().st_mtime)
        advice = f"Its crash report is {dumps[-1]}." if dumps else "It may have run out of memory."
        raise ToolError(f"Vivado crashed ({ending}).", advice, reader.node)
    if not has_finished and reader.last_words is not None:
        raise reader.last_words.as_error(f"Vivado stopped there, with {ending}.")
    if code or not has_finished:
        when = "after" if has_finished else "before"
        message = f"Vivado ended with {ending} {when} the end of the script, and gave no reason."
        raise ToolError(message, f"Its whole output is in {folder / LOG}.", reader.node)


def _wrapper(request: StitchRequest) -> Path:
    name = request.ip_name
    old, new = (
        request.folder / f"{PROJECT}.{part}/sources_1/bd/{name}/hdl/{name}_wrapper.v"
        for part in ("srcs", "gen")
    )
    return old if old.is_file() else new


def _metadata(plan: Plan, wrapper: Path) -> dict[str, str | None]:
    names: dict[str, list[object]] = {kind: [] for kind in PinKind if kind is not PinKind.SIGNAL}
    for port in plan.ports:
        if port.name == FAST_CLOCK:
            names["clk2x"] = [port.name]
        elif port.kind in names:
            names[port.kind].append([port.name, port.width] if port.width else port.name)
    return {
        "vivado_stitch_proj": str(plan.request.folder),
        "clk_ns": str(float(plan.request.clock_ns)) if plan.records_clock else None,
        "wrapper_filename": str(wrapper),
        "vivado_stitch_vlnv": plan.vlnv,
        "vivado_stitch_ifnames": json.dumps(names),
    }
