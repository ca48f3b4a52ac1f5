"""The command that scores a model on a test set."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stitchboard.app.cli.common import (
    PROBLEMS_FOUND,
    AsJson,
    File,
    app,
    open_model,
    print_json,
    print_trimmed,
    warn,
)
from stitchboard.app.cli.samples import takes_test_set
from stitchboard.model.support.wording import printable

if TYPE_CHECKING:
    from stitchboard.app.operations.samples import Samples
    from stitchboard.passes.evaluation.evaluate import Accuracy


@app.command()
@takes_test_set
def evaluate(
    file: File,
    samples: "Samples",
    reference: Annotated[
        Path | None, typer.Option(metavar="B", help="A model whose answers to compare with.")
    ] = None,
    rtl: Annotated[
        bool, typer.Option("--rtl", help="Run the built-in layers in Verilator.")
    ] = False,
    sensitivity: Annotated[
        bool, typer.Option("--sensitivity", help="Rank the quantisers by the harm that each does.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Score the model on a test set. Exits with 1 if the RTL differs from software."""
    from stitchboard.app.operations.evaluation import accuracy_json, evaluate_on
    from stitchboard.app.shown_progress import shown_progress
    from stitchboard.passes.evaluation.evaluate import Reference

    with shown_progress("Evaluating") as progress:
        analysis = open_model(file).analyse(progress)
        other = None
        if reference is not None:
            other = Reference(reference.name, open_model(reference).analyse(progress))
        result = evaluate_on(analysis, samples, other, rtl, sensitivity, progress)
    if as_json:
        print_json(accuracy_json(result))
    else:
        _print_accuracy(result)
    warn([*result.notes, *(f"Warning: {doubt}" for doubt in result.doubts)])
    raise typer.Exit(PROBLEMS_FOUND if result.rtl and result.rtl.differing else 0)


def _print_accuracy(result: "Accuracy") -> None:
    from rich.table import Table

    from stitchboard.passes.comparison.noise import decibels
    from stitchboard.passes.evaluation.wording import further_lines, score_line

    if result.harms is not None:
        table = Table("Quantiser", "Of", "Levels", box=None, pad_edge=False)
        for heading in ("SQNR alone", "Clipped"):
            table.add_column(heading, justify="right")
        for harm in result.harms:
            figures = decibels(harm.sqnr_db), f"{harm.clipped:.1%}"
            table.add_row(printable(harm.label), harm.kind, harm.levels, *figures)
        print_trimmed(table, "")
    print(*map(printable, (score_line(result), *further_lines(result))), sep="\n")
