"""The commands that take an export to a design, and a design through a retraining."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stitchboard.app.cli.common import (
    PROBLEMS_FOUND,
    AsJson,
    Clock,
    ExternalData,
    Output,
    PartName,
    app,
    open_model,
    print_json,
    warn,
)
from stitchboard.app.cli.samples import may_take_test_set
from stitchboard.model.support.wording import printable

if TYPE_CHECKING:
    from stitchboard.app.operations.samples import Samples


@app.command("compile")
@may_take_test_set
def compile_export(
    file: Annotated[
        Path, typer.Argument(metavar="EXPORT", help="A quantised export, or a design to refold.")
    ],
    output: Output,
    samples: "Samples",
    part: PartName = None,
    clock_ns: Clock = None,
    target_fps: Annotated[
        float | None,
        typer.Option(help="The frames per second to reach. With none, or 0: 70% of the device."),
    ] = None,
    layers: Annotated[
        str | None, typer.Option(metavar="builtin|finn", help="Whose layers to fold for.")
    ] = None,
    pixels: Annotated[
        bool, typer.Option("--pixels", help="Take bytes, which the export saw divided by 255.")
    ] = False,
    top_k: Annotated[
        int | None, typer.Option(metavar="K", help="Give the K best labels, and not the scores.")
    ] = None,
    external_data: ExternalData = False,
    as_json: AsJson = False,
) -> None:
    """Make a design that meets a frame rate in simulation. If it cannot, nothing is written."""
    from stitchboard.app.operations import projects
    from stitchboard.app.shown_progress import shown_progress
    from stitchboard.passes.core.subprocesses import cancelled_by_signals
    from stitchboard.passes.flow.compilation import CompileRequest, compile_design

    workspace, trial = open_model(file), projects.trial_of(samples)
    projects.check_output(output, workspace)
    request = CompileRequest(part, clock_ns, target_fps, layers, pixels, top_k, trial)
    with shown_progress("Compiling") as progress, cancelled_by_signals(progress):
        result = compile_design(workspace.model, workspace.analyser, request, progress)
    projects.take_steps(workspace, result.steps)
    workspace.external_data = external_data
    warn(workspace.save(output))
    warn(result.scores[0][1].notes if result.scores else ())
    if as_json:
        print_json(projects.compile_json(result, output))
        return
    following = projects.next_command(result.figures, output)
    warn(f"Warning: {text}" for text in projects.compile_warnings(result))
    _print_summary(output, [*projects.compile_summary(result), ("Next", following)])


@app.command()
@may_take_test_set
def update(
    file: Annotated[Path, typer.Argument(metavar="DESIGN", help="A design that was made here.")],
    new_export: Annotated[Path, typer.Argument(metavar="NEW_EXPORT", help="The retrained model.")],
    output: Output,
    samples: "Samples",
    no_proof: Annotated[
        bool, typer.Option("--no-proof", help="Do not simulate the result in Verilator.")
    ] = False,
    external_data: ExternalData = False,
    as_json: AsJson = False,
) -> None:
    """Replay a design's steps on retrained weights. Exits with 1 if the result has a fault."""
    from stitchboard.app.operations import projects
    from stitchboard.app.shown_progress import shown_progress
    from stitchboard.passes.core.subprocesses import cancelled_by_signals

    design, export, trial = open_model(file), open_model(new_export), projects.trial_of(samples)
    projects.check_output(output, export, design)
    with shown_progress("Updating") as progress, cancelled_by_signals(progress):
        result = projects.updated(design, design.model, export, trial, not no_proof, progress)
    projects.refuse_faulty(result, output, design)
    export.external_data = external_data
    warn(export.save(output))
    warn(result.export_accuracy.notes if result.export_accuracy else ())
    if as_json:
        print_json(projects.update_json(result, output))
    else:
        following = [] if result.faults else [("Next", projects.next_command(result.after, output))]
        _print_summary(output, [*projects.update_summary(result), *following])
    raise typer.Exit(PROBLEMS_FOUND if result.faults else 0)


def _print_summary(output: Path, lines: Iterable[tuple[str, str]]) -> None:
    shown = [("Wrote", str(output)), *lines]
    width = max(len(heading) for heading, _ in shown)
    print(*(printable(f"{heading:{width}}  {text}") for heading, text in shown), sep="\n")
