"""Longest stall of the window during a load, an edit, a pass, a run or a save.

A stall is the longest gap between the ticks of a 5 ms timer on the window's thread.
"""

import statistics
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from stitchboard.app.features.run import RunFeature
from stitchboard.model.ir import edits
from stitchboard.model.ir.edits import Assignment, RunPass, SetAttributes
from stitchboard.passes.samples.request import RunRequest, Source
from stitchboard.views.diagram.ports import all_ends
from table import subjects
from table.measuring import NotMeasured, Usage, fresh, median
from table.report import Report
from table.window import Driver

Actions = Iterator[tuple[str, Callable[[], object]]]
_MODELS: dict[str, Callable[[], Path]] = {
    "20,000 nodes": partial(subjects.generated, "transformer", 20_000),
    "Kokoro": partial(subjects.real, "Kokoro"),
    "1 GB": subjects.gigabyte,
}


def _on_any_model(driver: Driver, path: str) -> Actions:
    yield "load", partial(driver.open, path)
    document, folder = driver.document, Path(tempfile.mkdtemp())
    if "speed" in document.workspace.model.graph.index.fed_inputs:  # Kokoro's must be above 0
        np.save(folder / "speed.npy", np.ones(1, np.float32))
        document.run_request = RunRequest({"speed": Source(folder / "speed.npy")})
    yield "run", partial(driver.window.feature(RunFeature).run, document)
    if document.state.run is None or document.state.run.failure is not None:
        raise NotMeasured(f"the run failed: {document.state.run and document.state.run.failure}")
    yield "tidy", partial(driver.edit, RunPass("tidy"))
    yield "save", partial(document.save, folder / "tidied.onnx")
    yield "compress-fp16", partial(driver.edit, RunPass("compress-fp16"))
    yield "save new weights", partial(document.save, folder / "halved.onnx")


def _editing(driver: Driver) -> Actions:
    canvas, graph = driver.document.view.canvas, driver.document.workspace.model.graph
    one, two, three = [node for node in graph.nodes if node.op_type == "Softmax"][:3]
    yield "go to a node", partial(driver.document.state.go_to, graph.id, one.id)
    assert canvas.scene is not None
    port = canvas.wire_tool.ports(canvas.scene.card_of[one.id])[0]
    yield "start to drag a wire", partial(canvas.wire_tool.begin, port)
    canvas.wire_tool.end()
    wire = all_ends(graph, two.outputs[0])
    for title, edit in (
        ("edit an attribute", SetAttributes((Assignment(one.id, "axis", 2),))),
        ("rename a tensor", edits.RenameTensor(graph.id, one.outputs[0], "renamed")),
        ("splice a node in", edits.AddNode(graph.id, "", "Relu", {}, *wire)),
        ("bypass a node", edits.Bypass(graph.id, (two.id,))),
        ("delete a node", edits.Delete(graph.id, (three.id,))),
    ):
        yield title, partial(driver.edit, edit)
    yield "undo", partial(driver.document.state.step_requested.emit, 0)
    driver.finish()
    yield "close all blocks", canvas.navigation.close_all


def stalls(path: str, with_edits: bool) -> dict[str, tuple[float, Usage]]:
    driver = Driver()
    found = {title: driver.longest_stall(action) for title, action in _on_any_model(driver, path)}
    if with_edits:
        driver.document.state.step_requested.emit(0)
        driver.finish()
        found |= {title: driver.longest_stall(action) for title, action in _editing(driver)}
    return found


def measure(report: Report) -> None:
    for name in filter(report.wants, _MODELS):
        try:
            path, with_edits = _MODELS[name](), name.endswith("nodes")
            runs = [fresh(stalls, path, with_edits) for _ in range(report.repeats)]
        except NotMeasured as fault:
            report.fail(name, fault)
            continue
        for title in runs[0]:
            longest = [run[title][0] * 1000 for run in runs]
            usage = median(Usage(*run[title][1]) for run in runs)
            detail = f"worst run {max(longest):.0f} ms; takes {usage.wall:.2f} s"
            report.at_most(f"{name}, {title}", statistics.median(longest), 50, "ms", detail)
