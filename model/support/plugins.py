"""Loads what other installed packages add through entry points."""

import os
import sys
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Any

_PACKAGES: set[str] = set()  # those that plug-ins came from


def load_plugins(group: str, noun: str, adopt: Callable[[Any], None]) -> list[str]:
    """Gives each plug-in to `adopt`, which may refuse it. Returns a message for each failure."""
    faults = []
    for entry in sorted(entry_points(group=group), key=lambda entry: entry.name):
        try:
            adopt(entry.load())
            _PACKAGES.add(entry.module.partition(".")[0])
        except (Exception, SystemExit) as cause:  # importing runs another package's code
            faults.append(
                f"The {noun} plug-in {entry.name} ({entry.value}) was not loaded: "
                f"{type(cause).__name__}: {cause}"
            )
    return faults


def plugin_file_times() -> dict[str, float]:
    """When each imported file of the plug-ins last changed."""
    names = [name for name in list(sys.modules) if name.partition(".")[0] in _PACKAGES]
    files = (getattr(sys.modules.get(name), "__file__", None) for name in names)
    return {file: os.path.getmtime(file) for file in files if file and os.path.exists(file)}
