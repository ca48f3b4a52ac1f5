"""From an attribute edit to fresh Problems at 20,000 nodes, against the first analysis.

The first analysis is timed alone, without reading or layout. Each edit is made in the window, in
five places along a transformer, and undone.
"""

import gc
from functools import partial
from pathlib import Path

from stitchboard.app.workspace import Workspace
from stitchboard.model.edits import Assignment, SetAttributes
from table import subjects
from table.measuring import NotMeasured, Usage, fresh, median, repeated, timed
from table.report import Report

# The op, its attribute, the new value, and whether that makes a problem.
_EDITS = {
    "an edit that changes no shape": ("Softmax", "axis", 2, False),
    "an edit that makes a problem": ("Transpose", "perm", (0, 1, 2, 3), True),
}


def first_analysis(small: str, path: str) -> Usage:
    gc.disable()  # as in the window
    Workspace.open(Path(small)).analyse()
    return timed(Workspace.open(Path(path)).analyse)


def edit_times(path: str) -> dict[str, Usage]:
    from table.window import Driver

    driver = Driver()
    driver.open(path)
    document, panel = driver.document, driver.window.problems
    original = document.workspace.model

    def is_fresh() -> bool:
        shown = panel.state and panel.state.analysis
        if not shown or shown.model is original or shown.model is not document.workspace.model:
            return False
        return panel.problems == list(shown.diagnostics)

    def change(assignment: Assignment) -> None:
        driver.edit(SetAttributes((assignment,)))
        driver.wait(is_fresh)

    times = {}
    for title, (op_type, name, value, is_faulty) in _EDITS.items():
        nodes, usages = [node for node in original.graph.nodes if node.op_type == op_type], []
        for tenth in (1, 3, 5, 7, 9):
            node = nodes[len(nodes) * tenth // 40 * 4]
            document.state.go_to(original.graph.id, node.id)
            driver.finish()
            usages.append(timed(partial(change, Assignment(node.id, name, value))))
            if bool(panel.problems) != is_faulty:
                raise NotMeasured(f"{title} left {len(panel.problems)} problems")
            document.step_by(-1)
            driver.finish()
        times[title] = median(usages)
    return times


def measure(report: Report) -> None:
    small, path = (subjects.generated("transformer", nodes) for nodes in (100, 20_000))
    first = repeated(report.repeats, first_analysis, small, path)
    report.figure("the first analysis", first)
    for title, figures in fresh(edit_times, path).items():
        usage = Usage(*figures)
        report.at_most(title, usage.wall / first.wall, 0.1, detail=str(usage).strip())
