"""The commands for the built-in layers: simulate them, export them, count their cells."""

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
from stitchboard.app.cli.run import Seed
from stitchboard.app.cli.samples import takes_inputs
from stitchboard.model.support.log import Level
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import printable

if TYPE_CHECKING:
    from rich.table import Table

    from stitchboard.app.operations.samples import Samples
    from stitchboard.passes.simulation.results import ResultTable, Simulation
    from stitchboard.passes.simulation.synthesis import Synthesis


@app.command("simulate")
@takes_inputs
def simulate_design(
    file: File,
    samples: "Samples",
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="A .npz file for the outputs.")
    ] = None,
    seed: Seed = 0,
    stalls: Annotated[
        int, typer.Option(min=0, max=95, help="Percent of cycles in which each port pauses.")
    ] = 0,
    max_cycles: Annotated[
        int | None, typer.Option(min=1, max=2**62, help="Stop after this many cycles.")
    ] = None,
    waveform: Annotated[Path | None, typer.Option(help="A .vcd file for every stream.")] = None,
    as_json: AsJson = False,
) -> None:
    """Simulate the built-in layers with Verilator. Exits with 1 unless the result is exact."""
    from stitchboard.app.operations.simulation import simulate_to, simulation_json
    from stitchboard.passes.simulation.simulate import SimulationSettings

    settings = SimulationSettings(seed, stalls, max_cycles, waveform)
    result = simulate_to(open_model(file), output, samples, settings, _announcing())
    if output is not None and not result.outputs:
        warn([f"{output} was not written, because the run did not finish."])
    if as_json:
        print_json(simulation_json(result))
    else:
        print_simulation(result)
    raise typer.Exit(0 if result.exact else PROBLEMS_FOUND)


@app.command("export-verilog")
def export_verilog(
    file: File,
    output: Annotated[Path, typer.Option("-o", "--output", help="The folder to write.")],
    top: Annotated[str, typer.Option(help="The top module's name.")] = "stitched_design",
) -> None:
    """Write the hardware as Verilog of built-in layers, with its memory files."""
    from stitchboard.app.operations import simulation

    design = simulation.export_verilog(open_model(file).analyse(), output, top, Progress())
    warn(filter(None, [design.split_warning]))
    print(f"Wrote {len(design.files):,} files to {output}. The top module is in {design.top}.v.")


@app.command()
def synthesize(
    file: File,
    part: Annotated[str, typer.Option(help="A board or an FPGA part, for its family.")] = "",
    as_json: AsJson = False,
) -> None:
    """Count the cells of the built-in layers with Yosys."""
    from stitchboard.app.operations.simulation import synthesis_json, synthesise_for

    result = synthesise_for(open_model(file), part, _announcing())
    if as_json:
        print_json(synthesis_json(result))
    else:
        print_synthesis(result)


def _announcing() -> Progress:
    """A progress whose stages go to standard error as they begin."""
    progress = Progress()
    progress.log.listener = lambda line: warn([line.text] if line.level is Level.STAGE else [])
    return progress


def _printable(table: "ResultTable") -> "Table":
    from rich.table import Table

    made = Table(box=None, pad_edge=False)
    for place, heading in enumerate(table.headings):
        made.add_column(heading, justify="right" if place else "left")
    for line in table.lines:
        made.add_row(*map(printable, line.cells))
    return made


def print_simulation(result: "Simulation") -> None:
    from stitchboard.passes.simulation import results

    print_trimmed(
        _printable(results.layer_table(result)),
        "",
        _printable(results.fifo_table(result)),
        "",
        *(
            f"{name}: {got} (FINN's estimate {guess})"
            for name, got, guess in results.figures(result)
        ),
        printable(result.verdict),
    )


def print_synthesis(result: "Synthesis") -> None:
    from stitchboard.passes.simulation import results

    print_trimmed(
        _printable(results.cell_table(result)), "", result.caption, printable(result.verdict)
    )
