"""Checks an output's path before the long work, and so that a slip cannot replace a model."""

from pathlib import Path

import typer


def check_target(path: Path | None, flag: str, *suffixes: str) -> None:
    if path is None:
        return
    if path.suffix.lower() not in suffixes:
        choices = " or ".join(filter(None, (", ".join(suffixes[:-1]), suffixes[-1])))
        raise typer.BadParameter(f"{path.name} must end in {choices}.", param_hint=flag)
    if not path.parent.is_dir():
        raise typer.BadParameter(f"The folder {path.parent} does not exist.", param_hint=flag)
