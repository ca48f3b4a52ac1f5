"""Probes for opening a file: in a window that is running, and from a cold start."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from table.measuring import Usage, answer, timed, usage_since

_CANVAS = "stitchboard.views.canvas.viewport"


def while_running(path: str) -> Usage:
    from table.window import Driver

    driver = Driver()
    return timed(lambda: driver.open(path))


def from_cold(path: str, launched: float) -> None:
    """Runs `stitchboard PATH`, and answers with the usage and the window's size."""
    sys.meta_path.insert(0, _PaintWatcher(launched))
    from stitchboard.app.cli import main

    main([path])


class _PaintWatcher:
    """Hooks the canvas when the program imports it, which keeps the real order of imports."""

    def __init__(self, launched: float) -> None:
        self._launched = launched

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name == _CANVAS else None
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_hook(module: ModuleType) -> None:
            execute(module)
            self._hook(module.Viewport)

        spec.loader.exec_module = execute_and_hook
        found: ModuleSpec = spec
        return found

    def _hook(self, viewport: Any) -> None:
        from PySide6.QtCore import QTimer

        paint = viewport.paintEvent

        def paint_and_tell(canvas: Any, event: object) -> None:
            paint(canvas, event)
            if canvas.scene is not None:
                size = canvas.window().size().toTuple()
                QTimer.singleShot(0, lambda: answer([usage_since(self._launched), size]))

        viewport.paintEvent = paint_and_tell
