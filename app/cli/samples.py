"""The flags that say how to read samples, which every command that takes samples has."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from stitchboard.app.cli.common import warn

_KINDS = "A .npz, .npy, .pb or CSV file, a picture, or a folder of pictures"
Command = Callable[..., Any]


def _option(kind: Any, metavar: str, help: str) -> Any:
    return Annotated[kind | None, typer.Option(metavar=metavar, help=help)]


_INPUT = {"input": _option(Path, "IN", f"{_KINDS}. Random values otherwise.")}
_DATA = {"data": Annotated[Path, typer.Option(metavar="D", help=f"The test set. {_KINDS}.")]}
_ANY_DATA = {"data": _option(Path, "D", f"A test set to score on. {_KINDS}.")}
_READING = {
    "feed": _option(list[str], "INPUT=1,2,3", "Typed values for an input. One number fills it."),
    "array": _option(list[str], "NAME", "The array of a .npz for each input, in their order."),
    "labels": _option(str, "NAME", "The labels' array, column, file or folder of masks; or none."),
    "scaling": _option(
        str,
        "RANGE",
        "For pixels: 0..1, -1..1, 0..255, -128..127, imagenet, none or integers. "
        "Any other 0..N divides by N.",
    ),
    "layout": _option(str, "ORDER", "NCHW or NHWC: the order in a flat row, or where in doubt."),
    "bgr": Annotated[bool | None, typer.Option("--bgr", help="Swap red and blue.")],
    "features": _option(
        str, "A,B,C", "A table's columns in the model's order; or by-number or as-written."
    ),
}
_SCORING = {
    "classes": _option(
        str, "A,B,C", "The labels in the order of the scores; or by-number or alphabetical."
    ),
    "score": _option(str, "OUTPUT", "The output to score, if there are several."),
}


def _typed(entries: list[str]) -> dict[str, str]:
    parts = [entry.rpartition("=") for entry in entries]
    if not all(name for name, _, _ in parts):
        raise typer.BadParameter("give an input and its values: ids=101,102.", param_hint="--feed")
    return {name: values for name, _, values in parts}


def _with_flags(flags: dict[str, Any], command: Command) -> Command:
    """The command with `flags` in the place of its parameter `samples`. The first is the file."""
    own, (file, *_) = inspect.signature(command), flags

    @wraps(command)
    def run(**arguments: Any) -> Any:
        from stitchboard.app.operations.samples import samples_of

        given = {name: value for name in flags if (value := arguments.pop(name)) is not None}
        given["feed"] = _typed(given.get("feed", []))
        samples = samples_of(given.pop(file, None), **given)
        try:
            return command(samples=samples, **arguments)
        finally:
            warn(samples.notes)

    kind, empty = inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.empty
    first, *later = (
        inspect.Parameter(
            name, kind, default=empty if hint is _DATA["data"] else None, annotation=hint
        )
        for name, hint in flags.items()
    )
    kept = (first if n == "samples" else p.replace(kind=kind) for n, p in own.parameters.items())
    parameters = [*kept, *later]
    vars(run)["__signature__"] = own.replace(parameters=parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def takes_inputs(command: Command) -> Command:
    return _with_flags(_INPUT | _READING, command)


def takes_test_set(command: Command) -> Command:
    return _with_flags(_DATA | _READING | _SCORING, command)


def may_take_test_set(command: Command) -> Command:
    return _with_flags(_ANY_DATA | _READING | _SCORING, command)
