"""The size of real models' overviews, and the time to open a block at 20,000 nodes.

The models are onnx's light networks, four from Hugging Face, and the corpus in the folder that
STITCHBOARD_REFERENCE names. A block has opened once the window has painted its inside.
"""

import os
import statistics
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from table import subjects
from table.measuring import NotMeasured, fresh
from table.report import Report

_WIDEST, _TALLEST = 2400, 1500


def sizes(paths: list[str]) -> list[tuple[float, float, int]]:
    """The width, the height and the number of cards of each overview."""
    from stitchboard.app.launch import application
    from stitchboard.app.workspace import Workspace
    from stitchboard.model.support.progress import Progress
    from stitchboard.views.canvas.card_style import CardStyle
    from stitchboard.views.diagram.levels import OVERVIEW
    from stitchboard.views.diagram.scene import build_scene

    application(needs_display=False)
    found = []
    for path in paths:
        analysis = Workspace.open(Path(path)).analyse()
        graph_id = analysis.model.graph.id
        scene = build_scene(
            analysis, graph_id, False, CardStyle.measure, Progress(), None, OVERVIEW
        )
        left, top, right, bottom = scene.bounds
        found.append((right - left, bottom - top, len(scene.cards)))
    return found


def opening_times(path: str) -> dict[str, tuple[float, float]]:
    """The milliseconds of wall time and of CPU, for each block on the way to the middle node."""
    from PySide6.QtWidgets import QApplication

    from table.window import Driver

    driver, times = Driver(), {}
    driver.open(path)
    driver.finish()
    state, canvas = driver.document.state, driver.document.view.canvas
    assert state.scene is not None
    graph, nodes = state.scene.graph, state.scope.graph.nodes

    def has_opened(before: object) -> bool:
        return canvas.scene is not before

    for block in graph.tree.path(nodes[len(nodes) // 2].id):
        state.select(graph.tree.items(block))  # as the first click does
        driver.finish()
        taken = []
        for _ in range(5):
            canvas.navigation.close_block(block)
            driver.finish()
            driver.pause(0.2)
            before, wall, cpu = canvas.scene, time.monotonic(), time.process_time()
            canvas.navigation.open_block(block)
            driver.wait(partial(has_opened, before))
            QApplication.processEvents()  # any painting that is left
            taken.append(((time.monotonic() - wall) * 1000, (time.process_time() - cpu) * 1000))
        walls, cpus = zip(*taken, strict=True)
        times[graph.title(block)] = statistics.median(walls), statistics.median(cpus)
    return times


def _models(report: Report) -> dict[str, list[Path]]:
    onnx = find_spec("onnx")
    assert onnx is not None and onnx.origin is not None
    light = sorted(Path(onnx.origin).parent.glob("backend/test/data/light/*.onnx"))
    models = {path.stem: [path] for path in light if report.wants(path.stem)}
    models |= {name: [subjects.real(name)] for name in filter(report.wants, subjects.REAL)}
    corpus = sorted(Path(os.environ.get("STITCHBOARD_REFERENCE", "")).glob("corpus/*.onnx"))
    if report.wants("corpus") and not corpus:
        report.fail("corpus", NotMeasured("STITCHBOARD_REFERENCE names no folder with a corpus"))
    elif report.wants("corpus"):
        models[f"the largest of {len(corpus)} corpus models"] = corpus
    return models


def measure(report: Report) -> None:
    models = _models(report)
    found = iter(fresh(sizes, [str(path) for paths in models.values() for path in paths]))
    for name, paths in models.items():
        width, height, cards = map(max, zip(*(next(found) for _ in paths), strict=True))
        detail = f"{width:,.0f} by {height:,.0f} units, {cards} cards"
        share = max(width / _WIDEST, height / _TALLEST)
        report.at_most(name, share, 1, f"of {_WIDEST:,} by {_TALLEST:,}", detail)
    for kind in filter(report.wants, ("transformer", "residual")):
        for title, (wall, cpu) in fresh(opening_times, subjects.generated(kind, 20_000)).items():
            report.at_most(f"{kind}, open {title}", wall, 100, "ms", f"{cpu:.0f} ms of CPU")
