"""The commands that execute and compare models."""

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
    reads_outside_data,
    warn,
)
from stitchboard.app.cli.samples import takes_inputs
from stitchboard.app.operations.problems import problems_of
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import plural, printable

if TYPE_CHECKING:
    from stitchboard.app.operations.execution import Diff
    from stitchboard.app.operations.samples import Samples
    from stitchboard.passes.comparison.values import Comparison

Seed = Annotated[int, typer.Option(min=0, help="Of the random input values.")]
_NOISIEST = 10  # tensors in the printed table
_LONGEST_LINE = 100  # beyond it, each of a node's differences gets a line of its own


@app.command()
@takes_inputs
def run(
    file: File,
    output: Annotated[Path, typer.Option("-o", "--output", help="The .npz file to write.")],
    samples: "Samples",
    every: Annotated[bool, typer.Option("--all", help="Write every tensor.")] = False,
    seed: Seed = 0,
) -> None:
    """Execute the model, and write its outputs by name."""
    from stitchboard.app.operations import execution
    from stitchboard.model.ir.value_types import shape_text

    result, values = execution.run(open_model(file), output, samples, every, seed, Progress())
    arrays = execution.arrays_among(values)
    warn(problems_of(result.analysis, result.diagnostics))
    warn(f"{name} is not one array, so it was left out." for name in values.keys() - arrays.keys())
    for name in filter(arrays.__contains__, result.outputs):
        print(f"{printable(name)}: {shape_text(arrays[name].shape)} {arrays[name].dtype}")
    print(printable(f"Wrote {plural(len(arrays), 'array')} to {output}."))
    raise typer.Exit(PROBLEMS_FOUND if any(item.is_error for item in result.diagnostics) else 0)


@app.command()
@takes_inputs
def diff(
    first: Annotated[Path, typer.Argument(metavar="A", help="An ONNX model.")],
    second: Annotated[Path, typer.Argument(metavar="B", help="Another, or a .npz of tensors.")],
    samples: "Samples",
    values: Annotated[bool, typer.Option("--values", help="Run both and compare tensors.")] = False,
    seed: Seed = 0,
    atol: Annotated[float, typer.Option(min=0, help="Absolute tolerance.")] = 1e-5,
    rtol: Annotated[float, typer.Option(min=0, help="Tolerance relative to B.")] = 1e-5,
    as_json: AsJson = False,
) -> None:
    """Compare two models. Exits with 1 if they differ."""
    from stitchboard.app.operations import execution
    from stitchboard.passes.comparison.values import Tolerance

    analysis, progress = open_model(first).analyse(), Progress()
    other = execution.read_counterpart(second, progress, reads_outside_data.get())
    found = execution.diff(analysis, other, values, samples, seed, Tolerance(atol, rtol), progress)
    if as_json:
        print_json(execution.diff_json(*found))
    else:
        _print_diff(found)
    raise typer.Exit(PROBLEMS_FOUND if found.differs else 0)


def _print_diff(found: "Diff") -> None:
    structure, comparison = found
    if structure is not None:
        for change in structure.entries():
            head = printable(f"{change.verb:8}{change.label}:")
            gap = " " if len(head + change.detail) < _LONGEST_LINE else "\n" + " " * 10
            reasons = list(map(printable, change.reasons))
            print(head + gap + ("; " if gap == " " else gap).join(reasons))
        print(printable(f"{structure.summary.capitalize()}."))
    if comparison is not None:
        _print_noisiest(comparison)
        lines = (comparison.coverage, comparison.verdict, comparison.output_noise)
        print(*map(printable, filter(None, lines)), sep="\n")
        warn(comparison.doubts)


def _print_noisiest(comparison: "Comparison") -> None:
    from stitchboard.passes.comparison.noise import decibels

    noisy = [(t.name, gap.noise) for t, gap in comparison.errors if gap.noise and gap.differing]
    if noisy:
        print(f"\n{'SQNR':>9}{'Cosine':>11}{'Largest':>10}  Tensor")
        for name, noise in noisy[:_NOISIEST]:
            figures = f"{decibels(noise.sqnr_db):>9}{noise.cosine:11.6f}{noise.largest:10.3g}"
            print(f"{figures}  {printable(name)}")
        rest = len(noisy) - _NOISIEST
        print(f"… and {rest:,} more, which --json lists.\n" if rest > 0 else "")
