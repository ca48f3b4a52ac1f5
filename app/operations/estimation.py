"""Estimates a design, and writes its reports."""

from pathlib import Path

from stitchboard.app.operations.arguments import ArgumentError, check_target
from stitchboard.app.operations.targets import chosen_target
from stitchboard.app.workspace import Workspace
from stitchboard.model.design_target import CLOCK_RANGE, FINN_LAYERS
from stitchboard.model.parts import Part
from stitchboard.model.support.errors import UsageError
from stitchboard.passes.folding import reports
from stitchboard.passes.folding.config import write_config
from stitchboard.passes.folding.estimates import Estimate, estimate_of, why_no_layers


def estimated_target(
    workspace: Workspace, part: str | None, clock_ns: float | None, layers: str | None
) -> tuple[Part, float, str]:
    """The design's own choice of layers counts only along with its own part."""
    chosen = chosen_target(workspace, part, clock_ns, layers)
    return chosen.part, chosen.clock_ns, (layers if part else chosen.layers) or FINN_LAYERS


def estimate(
    workspace: Workspace,
    part: Part,
    clock_ns: float,
    folder: Path | None,
    csv: Path | None,
    config: Path | None,
    html: Path | None,
    layers: str,
) -> Estimate:
    """The estimate, with its files written. `html` needs Qt, so it is only checked here."""
    if not CLOCK_RANGE[0] <= clock_ns <= CLOCK_RANGE[1]:
        raise ArgumentError("it must be a period in nanoseconds.", "clock_ns")
    check_target(html, "html", ".html")
    check_target(csv, "csv", ".csv")
    check_target(config, "export_config", ".json")
    analysis = workspace.analyse()
    found = estimate_of(analysis, part, layers)
    if found is None:
        raise UsageError(f"{workspace.name} cannot be estimated. {why_no_layers(analysis)}")
    if folder is not None:
        reports.write_finn_reports(found, clock_ns, folder)
    if csv is not None:
        reports.write_csv(found, csv)
    if config is not None:
        write_config(found.design, config)
    return found
