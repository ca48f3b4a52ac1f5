"""Deploys a model to a board."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from stitchboard.app.operations import stitching
from stitchboard.app.operations.problems import problems_json, problems_of
from stitchboard.app.workspace import Workspace
from stitchboard.model.storage.tool_settings import ToolSettings
from stitchboard.model.support.errors import UsageError
from stitchboard.passes.deployment.request import (
    DESIGN,
    DRIVER,
    SCRIPT,
    DeployRequest,
    check_target,
)
from stitchboard.passes.deployment.runner import Deployed
from stitchboard.passes.folding.estimates import frame_rate
from stitchboard.passes.stitching.request import SOURCES


def request_for(
    workspace: Workspace,
    output: Path,
    part: str | None,
    clock_ns: float | None,
    layers: str | None,
    dialect: str | None,
    remap: Iterable[str],
    script_only: bool,
    proves: bool,
    settings: ToolSettings,
) -> DeployRequest:
    """The checked request that a user's words make."""
    request = stitching.request_for(
        workspace, output, part, clock_ns, DESIGN, False, layers, dialect, remap, script_only,
        settings,
    )  # fmt: skip
    for fault in check_target(request):
        raise UsageError(fault.message)
    return DeployRequest(**vars(request), proves=proves)


def deployment_json(result: Deployed) -> dict[str, Any]:
    prepared, proof = result.prepared, result.proof
    folder, bus, host = prepared.request.folder, prepared.bus, prepared.host
    assert bus is not None and host is not None
    cycles = proof.cycles_per_frame if proof else bus.cycles
    return {
        "script": str(folder / SCRIPT),
        "rtl": str(folder / SOURCES),
        "driver": str(folder / DRIVER),
        "bitfile": str(result.bitfile) if result.bitfile else None,
        "other_bitfiles": [str(folder / name) for name in result.other_bitfiles],
        "proven": proof is not None,
        "bus_bits": bus.bits,
        "limited_by_bus": bus.word_cycles > bus.layer_cycles,
        "cycles_per_frame": cycles,
        "fps": frame_rate(max(cycles, 1), prepared.request.clock_ns),
        "missed_target": result.missed_target or None,
        "host_nodes": host.nodes,
        "left_to_do": result.left_to_do,
        **stitching.report_json(prepared, result.report),
        **problems_json(problems_of(prepared.hardware, prepared.diagnostics)),
    }
