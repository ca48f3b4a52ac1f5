"""The command that estimates a design's cycles and resources."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stitchboard.app.cli.common import (
    AsJson,
    Clock,
    File,
    PartName,
    app,
    open_model,
    print_json,
    print_trimmed,
)
from stitchboard.model.support.wording import listing, printable

if TYPE_CHECKING:
    from stitchboard.passes.folding.estimates import Estimate

_PRINTED = 8  # the columns that fit a terminal


def _output(flag: str, help: str) -> typer.models.OptionInfo:
    made: typer.models.OptionInfo = typer.Option(flag, help=help, metavar="FILE")
    return made


@app.command()
def estimate(
    file: File,
    part: PartName = None,
    clock_ns: Clock = None,
    layers: Annotated[
        str | None, typer.Option(metavar="finn|builtin", help="Whose layers to estimate.")
    ] = None,
    folder: Annotated[
        Path | None, typer.Option("--reports", metavar="DIR", help="Write FINN's five reports.")
    ] = None,
    html: Annotated[Path | None, _output("--html", "Write a report with graph and charts.")] = None,
    csv: Annotated[Path | None, _output("--csv", "Write the table of layers.")] = None,
    config: Annotated[Path | None, _output("--export-config", "Write a folding config.")] = None,
    as_json: AsJson = False,
) -> None:
    """Estimate cycles and resources, of FINN's layers or of the built-in ones."""
    from stitchboard.app.operations import estimation
    from stitchboard.passes.folding.reports import summary

    workspace = open_model(file)
    device, clock_ns, layers = estimation.estimated_target(workspace, part, clock_ns, layers)
    found = estimation.estimate(workspace, device, clock_ns, folder, csv, config, html, layers)
    if html is not None:
        from stitchboard.app.pictures import write_html

        write_html(found, clock_ns, file.name, html)
    if as_json:
        print_json(summary(found, clock_ns))
    else:
        _print_estimate(found, clock_ns)


def _print_estimate(found: "Estimate", clock_ns: float) -> None:
    from rich.table import Table

    from stitchboard.model.ops.finn.resources import KINDS
    from stitchboard.passes.folding import columns
    from stitchboard.passes.folding.estimates import BuiltinEstimate

    shown, table = columns.ALL[:_PRINTED], Table(box=None, pad_edge=False)
    for column in shown:
        is_name = column is columns.NAME
        table.add_column(column.title, justify="left" if is_name else "right", overflow="fold")
    for row in found.rows:
        table.add_row(*(printable(column.text(found, row)) for column in shown))
    lines = [f"{key}: {text}" for key, text in found.network_facts(clock_ns).items()]
    lines += [f"{kind}: {found.use_text(kind)}" for kind in KINDS]
    if isinstance(found, BuiltinEstimate):
        lines.append(f"FF: {found.costs.total['FF']:,}")
    if found.exceeded:
        lines.append(f"That is more {listing(found.exceeded)} than {found.design.part.title} has.")
    lines += [*found.remarks, f"Estimated for {found.source}."]
    print_trimmed(table, "", *map(printable, lines))
