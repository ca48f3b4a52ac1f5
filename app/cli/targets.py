"""Checks an output's path before the long work, and so that a slip cannot replace a model."""

from pathlib import Path

import typer


def check_target(path: Path | None, flag: str, *suffixes: str) -> None:
    if path is None:
        return
    if path.suffix.lower() not in suffixes:
        message = f"{path.name} must end in {' or '.join(suffixes)}."
        raise typer.BadParameter(message, param_hint=flag)
    if not path.parent.is_dir():
        raise typer.BadParameter(f"The folder {path.parent} does not exist.", param_hint=flag)
