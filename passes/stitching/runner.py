"""Runs the script in Vivado, and decides whether it really succeeded."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from stitchboard.model.saving.save import save
from stitchboard.model.storage.output_folder import LockedFolder, digests_under, locked_folder
from stitchboard.model.storage.text_files import read_lines
from stitchboard.model.support.errors import SaveError, ToolError, UsageError
from stitchboard.model.support.log import Level
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing
from stitchboard.passes.core.subprocesses import describe_exit, run_tool
from stitchboard.passes.hardware.stitch_mark import marked
from stitchboard.passes.stitching.messages import EMPTY_MEMORY, ErrorLine, MessageReader, NodeNames
from stitchboard.passes.stitching.plan import FAST_CLOCK, BlockDesign, PinKind
from stitchboard.passes.stitching.preparation import Preparation, script_files
from stitchboard.passes.stitching.reports import VivadoReport, add_to_report
from stitchboard.passes.stitching.request import (
    FAILED,
    LOG,
    MARKED_MODEL,
    PROJECT,
    REPOSITORY_LIST,
    RESULT,
    SCRIPT,
    SOURCE_LIST,
    needed_of,
    reports_of,
    require_room,
)
from stitchboard.passes.stitching.vivado import Vivado


@dataclass(frozen=True)
class Stitched:
    metadata: dict[str, str | None]  # as FINN's later steps read it; None removes a key
    report: VivadoReport | None


def stitch(prepared: Preparation, vivado: Vivado, progress: Progress) -> Stitched:
    """Runs the script and publishes its result. Raises ToolError with the first real error."""
    request = prepared.request
    with locked_folder(request.folder) as folder:
        require_room(folder, request, prepared.sources)
        files = script_files(prepared, progress)
        with workplace(folder, files, needed_of(request), RESULT, LOG, progress) as place:
            draft, result = place.draft, _run(prepared, vivado, place, progress)
            save(marked(prepared.hardware.model, result.metadata), draft / MARKED_MODEL)
            for listed in filter(Path.is_file, (draft / SOURCE_LIST, draft / REPOSITORY_LIST)):
                detour = f"/{draft.relative_to(request.folder).as_posix()}/".encode()
                listed.write_bytes(listed.read_bytes().replace(detour, b"/"))
    return result


class Workplace(NamedTuple):
    draft: Path  # where Vivado works
    log: Path
    kept_log: Path  # where the log is once the run has ended


@contextmanager
def workplace(
    folder: LockedFolder,
    files: Mapping[str, bytes],
    needed: tuple[str, ...],
    job: str,
    log: str,
    progress: Progress,
) -> Iterator[Workplace]:
    """A folder of these files, where Vivado can harm nothing and finds no earlier result.

    It becomes the job's result, or after a fault is put aside. The log is kept either way.
    `needed` has the beginnings of the products' names. Whatever else Vivado leaves, such as its
    journal, gives way to a file of the user's.
    """
    progress.folder = folder.path
    draft, logs, failed = folder.draft_of(files), folder.new_draft(), folder.new_draft()
    try:
        yield Workplace(draft, logs / log, folder.path / log)
        for name in digests_under(draft).keys() - files.keys():
            if not name.startswith(needed) and folder.is_taken(name):
                (draft / name).unlink()
        folder.publish(job, draft)
    except BaseException as fault:
        with suppress(OSError):
            draft.rename(failed / FAILED)
        progress.log.add(f"No result was replaced. This run's files are in {FAILED}.")
        if isinstance(fault, ToolError):
            texts = (fault.message, fault.advice)
            said = (t.replace(str(draft), str(folder.path / FAILED)) for t in texts)
            raise ToolError(next(said), next(said), fault.node) from fault
        raise
    finally:
        _publish_aside(folder, job, FAILED, failed, progress)
        _publish_aside(folder, job, log, logs, progress)
        progress.log.file = folder.path / log


def _publish_aside(
    folder: LockedFolder, job: str, name: str, draft: Path, progress: Progress
) -> None:
    """Publishes a log or a failed run's files. A fault here must not change how the run ended."""
    try:
        folder.publish(f"{job} {name}", draft)
    except (SaveError, OSError) as fault:
        progress.log.add(f"This run's {name} was not kept. {fault}", Level.WARNING)


def run_script(
    prepared: Preparation, name: str, vivado: Vivado, place: Workplace, progress: Progress
) -> None:
    """Runs the script of that name to its end, or raises ToolError with the first real error."""
    plan, script, folder = prepared.plan, prepared.script, place.draft
    assert plan is not None and script is not None
    names = NodeNames(plan.names)
    reader = MessageReader(progress, names, script.milestones)
    command = [*vivado.command, "-mode", "batch", "-notrace", "-source", name]
    progress.report("Starting Vivado")
    code = run_tool(command, folder, progress, reader.read, vivado.environment, place.log)
    if hidden := _error_in_runs(folder, names):
        progress.log.add(hidden.text, Level.ERROR, hidden.node)
        if reader.error is None or not reader.error.text.startswith(("ERROR", "CRITICAL")):
            raise hidden.as_error()
    has_finished = reader.reached == len(script.milestones)
    _require_success(code, reader, has_finished, folder, place.kept_log)


def require_files(files: Sequence[Path], folder: Path, vivado: Vivado) -> None:
    if lost := [file.relative_to(folder) for file in files if not file.is_file()]:
        advice = "Behind a command prefix, the output folder must be shared, under the same path."
        message = f"Vivado finished, but did not write {listing(lost)}."
        raise ToolError(message, advice * bool(vivado.prefix))


def _run(prepared: Preparation, vivado: Vivado, place: Workplace, progress: Progress) -> Stitched:
    request, plan, folder = prepared.request, prepared.plan, place.draft
    assert plan is not None
    run_script(prepared, SCRIPT, vivado, place, progress)
    wrapper = _wrapper(folder, request.ip_name)
    expected = [wrapper, folder / "ip" / "component.xml", folder / SOURCE_LIST]
    expected += [folder / "ip" / "dcp" / f"{request.ip_name}.dcp"] * request.vitis
    require_files(expected, folder, vivado)
    metadata = _metadata(plan, request.folder / wrapper.relative_to(folder))
    return Stitched(metadata, report_in(folder, reports_of(request.ip_name), plan, progress))


def report_in(
    folder: Path, names: Sequence[str], plan: BlockDesign, progress: Progress
) -> VivadoReport | None:
    """Vivado's reports. One that cannot be read gives a warning, since the result is still good."""
    report = VivadoReport()
    for file in filter(Path.is_file, map(folder.joinpath, names)):
        try:
            add_to_report(report, file, plan.names)
        except UsageError as fault:
            progress.log.add(str(fault), Level.WARNING)
    report.files = [plan.request.folder / file.name for file in report.files]
    return report if report.files else None


def _error_in_runs(folder: Path, names: NodeNames) -> ErrorLine | None:
    """The first error in the layers' synthesis runs, whose messages never reach the console."""
    for log in sorted(folder.glob("*.runs/*/runme.log")):
        for line in read_lines(log):
            is_empty = line.startswith(("CRITICAL", "WARNING")) and EMPTY_MEMORY.search(line)
            if is_empty or line.startswith("ERROR:"):
                return ErrorLine(line.strip(), names.find(log.parent.name) or names.find(line))
    return None


def _require_success(
    code: int, reader: MessageReader, has_finished: bool, folder: Path, log: Path
) -> None:
    ending = describe_exit(code)
    if reader.error is not None:
        raise reader.error.as_error()
    if ending.startswith("signal"):
        dumps = sorted(folder.glob("hs_err_pid*.log"), key=lambda file: file.stat().st_mtime)
        advice = f"Its crash report is {dumps[-1]}." if dumps else "It may have run out of memory."
        raise ToolError(f"Vivado crashed ({ending}).", advice, reader.node)
    if not has_finished and reader.last_line is not None:
        raise reader.last_line.as_error(f"Vivado stopped there, with {ending}.")
    if code or not has_finished:
        when = "after" if has_finished else "before"
        message = f"Vivado ended with {ending} {when} the end of the script, and gave no reason."
        raise ToolError(message, f"Its whole output is in {log}.", reader.node)


def _wrapper(folder: Path, name: str) -> Path:
    old, new = (
        folder / f"{PROJECT}.{part}/sources_1/bd/{name}/hdl/{name}_wrapper.v"
        for part in ("srcs", "gen")
    )
    return old if old.is_file() else new


def _metadata(plan: BlockDesign, wrapper: Path) -> dict[str, str | None]:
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
