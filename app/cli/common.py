"""What the commands share: their options, opening a model, and printing."""

import inspect
import json
import sys
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from stitchboard.app.operations.arguments import ArgumentError
from stitchboard.model.support.errors import UsageError
from stitchboard.model.support.wording import printable

if TYPE_CHECKING:
    from rich.console import Console

    from stitchboard.app.workspace import Workspace

PROBLEMS_FOUND, BAD_USAGE = 1, 2

reads_outside_data = ContextVar("outside_data", default=False)
_OUTSIDE_DATA = inspect.Parameter(
    "outside_data",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[
        bool, typer.Option("--outside-data", help="Read external data outside the model's folder.")
    ],
)


def _on_a_model(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives a command that takes a model --outside-data, and words its argument errors as flags."""
    own = inspect.signature(command)
    if own.parameters.keys().isdisjoint(("file", "first")):
        return command

    @wraps(command)
    def run(outside_data: bool, **arguments: Any) -> Any:
        reads_outside_data.set(outside_data)
        try:
            return command(**arguments)
        except ArgumentError as fault:
            flag = f"--{fault.keyword.replace('_', '-')}" if fault.keyword else None
            raise typer.BadParameter(fault.reason, param_hint=flag) from None

    vars(run)["__signature__"] = own.replace(parameters=[*own.parameters.values(), _OUTSIDE_DATA])
    run.__annotations__ = {**command.__annotations__, _OUTSIDE_DATA.name: _OUTSIDE_DATA.annotation}
    return run


class _Commands(typer.Typer):
    def command(self, *arguments: Any, **options: Any) -> Callable[[Any], Any]:
        register = super().command(*arguments, **options)
        return lambda function: register(_on_a_model(function))


class _Group(TyperGroup):
    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        """The command, or the way to run a pass that was given in its place."""
        if cmd_name not in self.commands:
            from stitchboard.passes.registry import PASSES

            if cmd_name.partition(":")[0] in PASSES:
                usage = f"stitchboard apply FILE -o OUT {cmd_name}"
                raise UsageError(f"That is a pass. Run it with: {usage}")
        return self.commands.get(cmd_name)


app = _Commands(
    cls=_Group,
    help="An editor for ONNX, QONNX and FINN models.\n\n"
    "`stitchboard [FILE...]` opens the window. The other commands need no display.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

File = Annotated[Path, typer.Argument(metavar="FILE", help="An ONNX model.")]
Output = Annotated[Path, typer.Option("-o", "--output", help="The file to write.")]
ExternalData = Annotated[
    bool, typer.Option("--external-data", help="Put the weights in a second file, as past 2 GB.")
]
PartName = Annotated[
    str | None, typer.Option(help="A board such as KV260, or a part. By default the design's.")
]
Clock = Annotated[float | None, typer.Option(help="The clock period. By default the design's.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def open_model(path: Path, output: Path | None = None) -> "Workspace":
    """Opens a model, and refuses before any work an `output` that it cannot be saved to."""
    from stitchboard.app.workspace import Workspace

    workspace = Workspace.open(path, outside_data=reads_outside_data.get())
    if output is not None:
        workspace.refuse_target(output)
    return workspace


def print_json(report: Any) -> None:
    print(json.dumps(report, indent=2))


def warn(lines: Iterable[object]) -> None:
    for line in lines:
        print(printable(str(line)), file=sys.stderr)


def make_console() -> "Console":
    from rich.console import Console

    # No markup: names come from the file. Piped output is for grep, so it is never wrapped.
    width = None if sys.stdout.isatty() else 10_000
    return Console(markup=False, emoji=False, highlight=False, width=width)


def print_trimmed(*parts: object) -> None:
    """Prints without the spaces that pad a table's last column."""
    console = make_console()
    with console.capture() as captured:
        console.print(*parts, sep="\n")
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("stitchboard", version("stitchboard"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    pass
