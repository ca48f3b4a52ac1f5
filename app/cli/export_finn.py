"""The command that hands a design over to FINN's own builder."""

from pathlib import Path
from typing import Annotated

import typer

from stitchboard.app.cli.common import AsJson, Clock, File, PartName, app, open_model, print_json
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing, printable


@app.command("export-finn")
def export_finn(
    file: File,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="The folder to write.")
    ],
    part: PartName = None,
    dialect: Annotated[
        str | None,
        typer.Option(metavar="v0.10|dev|finn-plus", help="The FINN; by default the model's own."),
    ] = None,
    clock_ns: Clock = None,
    as_json: AsJson = False,
) -> None:
    """Write the model, configs and script for FINN's own builder. FILE is not changed."""
    from stitchboard.app.operations import finn_export
    from stitchboard.app.operations.targets import chosen_target

    target, workspace = finn_export.chosen_dialect(dialect), open_model(file)
    chosen, clock_ns, _ = chosen_target(workspace, part, clock_ns)
    export = finn_export.export_finn(
        workspace.model, workspace.analyser, output, target, chosen, clock_ns, Progress()
    )
    if as_json:
        print_json(finn_export.export_json(export, output))
        return
    written = f"Wrote {listing(export.file_names)} to {output}, for {export.dialect.label}."
    print(*map(printable, (*export.notes, written, export.command_for(output))), sep="\n")
