"""Stitches a model into a Vivado IP, and keeps the settings of the outside tools."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from stitchboard.app.operations.targets import chosen_target
from stitchboard.app.workspace import Workspace
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.storage.tool_settings import (
    ToolSettings,
    read_tool_settings,
    write_tool_settings,
)
from stitchboard.model.support.errors import Error, ToolError, UsageError
from stitchboard.model.support.progress import Progress
from stitchboard.passes.stitching import runner
from stitchboard.passes.stitching.bridge.session import probe
from stitchboard.passes.stitching.dialects import find_dialect
from stitchboard.passes.stitching.preparation import Preparation, export_script
from stitchboard.passes.stitching.reports import VivadoReport
from stitchboard.passes.stitching.request import (
    MARKED_MODEL,
    StitchRequest,
    check_request,
    parse_remap,
)
from stitchboard.passes.stitching.vivado import find_finn_root, find_vivado, vivado_version


def request_for(
    workspace: Workspace,
    output: Path,
    part: str | None,
    clock_ns: float | None,
    ip_name: str,
    vitis: bool,
    layers: str | None,
    dialect: str | None,
    remap: Iterable[str],
    script_only: bool,
    settings: ToolSettings,
) -> StitchRequest:
    """The checked request that a user's words make, with the design's target for the rest."""
    device, period, layers = chosen_target(workspace, part, clock_ns, layers)
    named = "" if dialect is None else find_dialect(dialect).name
    request = StitchRequest(
        output.absolute(), device, period, ip_name, vitis, layers or "",
        named, find_finn_root(settings), tuple(map(parse_remap, remap)),
        workspace.path, script_only,
    )  # fmt: skip
    if faults := [item.message for item in check_request(request) if item.is_error]:
        raise UsageError(" ".join(faults))
    return request


def helpful_passes(prepared: Preparation) -> dict[str, Mapping[str, object]]:
    """The passes that may clear the preflight's errors, with their options."""
    edits = (item.fix.edit for item in prepared.errors if item.fix)
    return {edit.name: edit.options for edit in edits if isinstance(edit, RunPass)}


def stitch(
    prepared: Preparation, settings: ToolSettings, progress: Progress
) -> Path | VivadoReport | None:
    """Runs Vivado and gives its report, if any. For `script_only` it gives the script's path."""
    if prepared.request.script_only:
        return export_script(prepared, progress)
    try:
        vivado = find_vivado(settings)
    except ToolError as fault:
        advice = "Give --vivado, or set it with `stitchboard tools`."
        if not (prepared.request.folder / MARKED_MODEL).exists():  # a result keeps its own script
            advice += f" The script is {export_script(prepared, progress)}."
        raise ToolError(fault.message, advice) from fault
    with naming_layers(prepared):
        return runner.stitch(prepared, vivado, progress).report


@contextmanager
def naming_layers(prepared: Preparation) -> Iterator[None]:
    """Begins a tool's error with the name of the layer that it concerns."""
    try:
        yield
    except ToolError as fault:
        if fault.node is None or (place := prepared.hardware.model.find(fault.node)) is None:
            raise
        raise ToolError(f"{place[0].label(place[1])}: {fault.message}", fault.advice) from fault


def report_json(prepared: Preparation, report: VivadoReport | None) -> dict[str, Any]:
    report = report or VivadoReport()
    return {
        "total": report.total,
        "slack_ns": report.timing and report.timing.slack_ns,
        "meets_timing": report.timing and report.timing.is_met,
        "nodes": [
            {"name": node.name, **usage, "slack_ns": report.slack_ns.get(node.id)}
            for node in prepared.hardware.model.graph.nodes
            if (usage := report.layers.get(node.id, {})) or node.id in report.slack_ns
        ],
    }


def tool_settings(**given: object) -> ToolSettings:
    """The stored settings, overridden by those given that are not None."""
    return replace(read_tool_settings(), **{k: str(v) for k, v in given.items() if v is not None})


def store_tool_settings(**given: object) -> ToolSettings:
    """Stores those that are not None. Paths are made absolute, to mean the same from any folder."""
    for name, value in given.items():
        if value and not name.endswith("_prefix") and Path(str(value)).exists():
            given[name] = Path(str(value)).absolute()
    settings = tool_settings(**given)
    if any(value is not None for value in given.values()):
        write_tool_settings(settings)
    return settings


def try_tools(settings: ToolSettings, progress: Progress) -> Iterator[tuple[str, object, bool]]:
    """Each tool's name, its version or its Error, and whether the user has set it up."""
    for name, test, setup in (
        ("Vivado", vivado_version, settings.vivado + settings.vivado_prefix),
        ("FINN", probe, settings.finn_python + settings.finn_prefix),
    ):
        try:
            yield name, test(settings, progress), bool(setup)
        except Error as fault:
            yield name, fault, bool(setup)
