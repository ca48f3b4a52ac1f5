"""Draws a model's graph into files, with Qt but without a display."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PySide6.QtWidgets import QApplication

from stitchboard.app.launch import application
from stitchboard.app.operations.arguments import check_target
from stitchboard.app.workspace import Workspace
from stitchboard.model.support.progress import Progress
from stitchboard.passes.folding.estimates import Estimate
from stitchboard.views.canvas import card_style
from stitchboard.views.canvas.card_style import CardStyle
from stitchboard.views.canvas.export import export_picture, write_report
from stitchboard.views.diagram.levels import EVERY_NODE, OVERVIEW
from stitchboard.views.diagram.scene import build_scene
from stitchboard.views.widgets.theme import load_theme


@contextmanager
def _qt() -> Iterator[None]:
    """Runs Qt for the block. An offscreen application that stayed would swallow a later window."""
    is_ours = QApplication.instance() is None
    started = application(needs_display=False)
    try:
        yield
    finally:
        if is_ours:
            started.shutdown()
            card_style.node_card_width.cache_clear()  # a later application may have another font


def render(
    workspace: Workspace, path: Path, theme: str, sideways: bool, overview: bool, progress: Progress
) -> str | None:
    """Draws the graph, and returns a note if it lost detail."""
    check_target(path, "output", ".png", ".svg", ".pdf")
    analysis = workspace.analyse(progress)
    with _qt():
        scene = build_scene(
            analysis,
            analysis.model.graph.id,
            sideways,
            CardStyle.measure,
            progress,
            None,
            OVERVIEW if overview else EVERY_NODE,
        )
        return export_picture(scene, load_theme(theme), None, path)


def write_html(estimate: Estimate, clock_ns: float, name: str, path: Path) -> None:
    with _qt():
        write_report(estimate, clock_ns, name, path, Progress())
