"""The commands for Vivado and the user's own FINN."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stitchboard.app.cli.common import (
    PROBLEMS_FOUND,
    AsJson,
    Clock,
    File,
    PartName,
    app,
    open_model,
    print_json,
    warn,
)
from stitchboard.app.operations.problems import problems_of
from stitchboard.model.support.errors import Error
from stitchboard.model.support.log import Level, LogLine
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing, plural, printable

if TYPE_CHECKING:
    from stitchboard.passes.stitching.preparation import Preparation
    from stitchboard.passes.stitching.reports import VivadoReport

Text = str | None
Folder = Annotated[
    Path, typer.Option("-o", "--output", metavar="DIR", help="The project's folder.")
]
Layers = Annotated[
    Text,
    typer.Option(
        metavar="finn|builtin",
        help="By default the design's, or else builtin if it has no generated IP.",
    ),
]
FinnRoot = Annotated[Path | None, typer.Option(help="The folder that holds finn-rtllib.")]
Dialect = Annotated[
    Text,
    typer.Option(
        help="v0.10, dev, finn-plus, v0.9 or v0.5, where the IP does not tell. "
        "By default the model's own."
    ),
]
Remaps = Annotated[
    list[str] | None,
    typer.Option(metavar="OLD=NEW", help="Look under NEW for paths under OLD. May repeat."),
]
Vivado = Annotated[Text, typer.Option(metavar="EXE", help="The vivado program.")]
Prefix = Annotated[Text, typer.Option(help="A command to run Vivado through, such as srun.")]
_COLOURS = {Level.STAGE: 36, Level.WARNING: 33, Level.CRITICAL: 35, Level.ERROR: 31}


@app.command()
def stitch(
    file: File,
    output: Folder,
    part: PartName = None,
    clock_ns: Clock = None,
    ip_name: Annotated[
        str, typer.Option(help="Name of the block design and the IP.")
    ] = "finn_design",
    vitis: Annotated[
        bool, typer.Option("--vitis", help="Synthesise, and package a Vitis kernel.")
    ] = False,
    layers: Layers = None,
    finn_root: FinnRoot = None,
    dialect: Dialect = None,
    remap: Remaps = None,
    vivado: Vivado = None,
    prefix: Prefix = None,
    script_only: Annotated[
        bool, typer.Option("--script-only", help="Write the script, and stop.")
    ] = False,
) -> None:
    """Stitch the hardware layers into one Vivado IP. FILE is not changed."""
    from stitchboard.app.operations import stitching
    from stitchboard.passes.core.subprocesses import cancelled_by_signals
    from stitchboard.passes.stitching.preparation import prepare
    from stitchboard.passes.stitching.request import MARKED_MODEL

    workspace, progress = open_model(file), _terminal_progress()
    settings = stitching.tool_settings(vivado=vivado, vivado_prefix=prefix, finn_root=finn_root)
    request = stitching.request_for(
        workspace, output, part, clock_ns, ip_name, vitis, layers, dialect, remap or (),
        script_only, settings,
    )  # fmt: skip
    analysis = workspace.analyse()
    with cancelled_by_signals(progress):  # at any moment, so that the work folder is cleared
        prepared = prepare(analysis, request, progress)
        _print_preflight(prepared)
        if prepared.errors:
            raise typer.Exit(PROBLEMS_FOUND)
        print(prepared.summary, flush=True)
        result = stitching.stitch(prepared, settings, progress)
    if isinstance(result, Path):
        print(f"Wrote {result}.")
    else:
        _print_report(prepared, result)
        ip = prepared.request.folder / "ip"
        marked = f"The marked model is {MARKED_MODEL} beside it."
        print(printable(f"Stitched. The IP is in {ip}. {marked}"))


@app.command()
def deploy(
    file: File,
    output: Folder,
    part: PartName = None,
    clock_ns: Clock = None,
    script_only: Annotated[
        bool, typer.Option("--script-only", help="Prove and write the folder, but run no Vivado.")
    ] = False,
    no_proof: Annotated[
        bool, typer.Option("--no-proof", help="Do not run the driver and shell in Verilator.")
    ] = False,
    layers: Layers = None,
    finn_root: FinnRoot = None,
    dialect: Dialect = None,
    remap: Remaps = None,
    vivado: Vivado = None,
    prefix: Prefix = None,
    as_json: AsJson = False,
) -> None:
    """Make a bitfile and a driver for a PYNQ board, proven in Verilator. FILE is not changed."""
    from stitchboard.app.operations import deployment, stitching
    from stitchboard.passes.core.subprocesses import cancelled_by_signals
    from stitchboard.passes.deployment import runner
    from stitchboard.passes.deployment.preparation import prepare_deployment

    workspace, progress = open_model(file), Progress() if as_json else _terminal_progress()
    settings = stitching.tool_settings(vivado=vivado, vivado_prefix=prefix, finn_root=finn_root)
    request = deployment.request_for(
        workspace, output, part, clock_ns, layers, dialect, remap or (), script_only, not no_proof,
        settings,
    )  # fmt: skip
    analysis = workspace.analyse()
    with cancelled_by_signals(progress):
        prepared = prepare_deployment(analysis, request, progress)
        _print_preflight(prepared)
        if prepared.errors:
            raise typer.Exit(PROBLEMS_FOUND)
        progress.log.add(prepared.summary)
        if prepared.host and prepared.host.nodes:
            progress.log.add(f"The driver computes {listing(prepared.host.nodes)}.")
        with stitching.naming_layers(prepared):
            result = runner.deploy(prepared, settings, progress)
    if as_json:
        warn([result.missed_target] if result.missed_target else [])
        print_json(deployment.deployment_json(result))
        return
    _print_report(prepared, result.report)
    steps = (f"  {number}. {step}" for number, step in enumerate(result.left_to_do, 1))
    print(*map(printable, (f"{result.outcome} Left to do:", *steps)), sep="\n")


def _terminal_progress() -> Progress:
    progress = Progress()
    is_terminal = sys.stdout.isatty()

    def show(line: LogLine) -> None:
        text = printable(line.text.expandtabs())
        if is_terminal and line.level:
            text = f"\033[{_COLOURS[line.level]}m{text}\033[0m"
        print(text, flush=True)

    progress.log.listener = show
    return progress


def _print_preflight(prepared: "Preparation") -> None:
    from stitchboard.app.operations.stitching import helpful_passes

    warn(problems_of(prepared.hardware, prepared.diagnostics))
    if not prepared.errors:
        return
    warn([f"The preflight found {plural(len(prepared.errors), 'obstacle')}. Nothing was written."])
    passes = helpful_passes(prepared)
    words = (
        f"{name}:{','.join(f'{key}={value}' for key, value in options.items())}".rstrip(":")
        for name, options in passes.items()
    )
    if passes:
        warn([f"Passes that may help, with `stitchboard apply`: {' '.join(words)}"])


def _print_report(prepared: "Preparation", report: "VivadoReport | None") -> None:
    from stitchboard.passes.stitching.reports import describe_timing, describe_usage

    if report is not None:
        for node in prepared.hardware.model.graph.nodes:
            figures = [f"{n:,.10g} {name}" for name, n in report.layers.get(node.id, {}).items()]
            if node.id in report.slack_ns:
                figures.append(f"slack {report.slack_ns[node.id]:+.3f} ns")
            if figures:
                print(printable(f"{node.name}: {', '.join(figures)}"))
        if report.total:
            print(describe_usage(report))
        if report.timing:
            print(describe_timing(report.timing))


@app.command()
def tools(
    vivado: Annotated[Text, typer.Option(help="The vivado program, or its folder.")] = None,
    vivado_prefix: Annotated[Text, typer.Option(help="A command to run Vivado through.")] = None,
    finn_python: Annotated[Text, typer.Option(help="The Python that has FINN or qonnx.")] = None,
    finn_prefix: Annotated[Text, typer.Option(help="A command to run that Python through.")] = None,
    finn_root: Annotated[Text, typer.Option(help="The folder that holds finn-rtllib.")] = None,
    build_folder: Annotated[Text, typer.Option(help="Where FINN puts generated IP.")] = None,
    test: Annotated[bool, typer.Option("--test", help="Start Vivado and FINN's Python.")] = False,
) -> None:
    """Show or set where Vivado and your FINN are. An empty value clears a setting."""
    from stitchboard.app.operations.stitching import store_tool_settings, try_tools

    settings = store_tool_settings(
        vivado=vivado, vivado_prefix=vivado_prefix, finn_python=finn_python,
        finn_prefix=finn_prefix, finn_root=finn_root, build_folder=build_folder,
    )  # fmt: skip
    for name, value in asdict(settings).items():
        print(f"{name.replace('_', '-'):15}{printable(value) or '(not set)'}")
    status = 0
    for name, answer, is_set_up in try_tools(settings, Progress()) if test else ():
        if isinstance(answer, Error):
            warn(f"{name}: {answer}".splitlines())
            status = PROBLEMS_FOUND if is_set_up else status
        else:
            print(printable(f"{name}: {answer}"))
    raise typer.Exit(status)
