"""The status bar: the model in a line, and background work that takes long enough to notice."""

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QProgressBar, QStatusBar, QWidget

from stitchboard.app.shell.tasks import Tasks
from stitchboard.model.support.task import Task
from stitchboard.model.support.wording import listing, plural, printable
from stitchboard.passes.analysis.splits import splitting_nodes
from stitchboard.passes.folding.estimates import speed_text
from stitchboard.passes.partitioning.hardware import hardware_of
from stitchboard.views.state import DocumentState
from stitchboard.views.widgets.controls import Elided, button, configured, label, row
from stitchboard.views.widgets.target import LAYER_TITLES, Target


class Status(QStatusBar):
    def __init__(self, tasks: Tasks, target: Target) -> None:
        super().__init__(sizeGripEnabled=False)
        self._tasks = tasks
        self._target = target
        self._shown: Task | None = None
        self.summary = Elided(style="muted")
        self.summary.setContentsMargins(8, 0, 16, 0)
        self._stage = label(style="muted")
        self._bar = configured(QProgressBar(), textVisible=False, maximumWidth=120)
        self._cancel = button("Cancel", self._cancel_shown, "link")
        self._work = QWidget()
        self._work.setLayout(row(self._stage, self._bar, self._cancel, gap=8))
        self._work.setContentsMargins(0, 0, 8, 0)
        self.addWidget(self.summary, 1)
        self.addPermanentWidget(self._work)
        self.setMinimumHeight(self.sizeHint().height())  # or each task would resize every panel
        self._work.hide()
        self._ticker = QTimer(self, interval=150)
        self._ticker.timeout.connect(self._show_progress)
        tasks.changed.connect(self._follow_tasks)

    def describe(self, state: DocumentState | None) -> None:
        analysis = state.analysis if state else None
        if state is None or analysis is None:
            self.summary.clear()
            return
        found, errors = state.graph_analysis, len(analysis.errors)
        parts = [plural(len(found.nodes), "node")]
        if "" in analysis.model.opsets:
            parts.append(f"opset {analysis.model.opsets['']}")
        if state.read_only:
            parts.append("read-only")
        parts.append(plural(errors, "error") if errors else "no errors")
        if warnings := len(analysis.diagnostics) - errors:
            parts.append(plural(warnings, "warning"))
        scope, hardware = state.scope, analysis
        if found is analysis.main and found.has_partitions:
            hardware = hardware_of(analysis)
            found, scope = hardware.main, hardware.model.scopes[hardware.model.graph.id]
        if found.slowest is not None:
            name = scope.label(found.nodes[found.slowest].node)
            parts.append(f"slowest layer {name}, {plural(found.cycles[found.slowest], 'cycle')}")
            speed = speed_text(found.cycles[found.slowest], self._target.clock_ns)
            speed += ", uncertain" if found.is_uncertain else ""
            if found is hardware.main and (between := splitting_nodes(hardware)):
                parts.append(f"no frame rate: split by {listing(between, 2)} in software")
            elif found is hardware.main:  # a body's rate is not the design's
                bound = "" if found.is_folded_legally else "≤ "
                parts.append(f"{LAYER_TITLES[self._target.layers]}, estimated: {bound}{speed}")
        self.summary.setText(printable("  ·  ".join(parts)))

    def _follow_tasks(self) -> None:
        if not self._tasks.running:
            self._show_progress()
        elif not self._ticker.isActive():
            self._ticker.start()

    def _show_progress(self) -> None:
        self._shown = task = next(reversed(self._tasks.running), None)
        if task is None:
            self._ticker.stop()
            self._work.hide()
            return
        stage = task.progress.stage
        self._stage.setText(printable(f"{task.title}: {stage}" if stage else task.title))
        self._bar.setRange(0, 100 if task.progress.fraction else 0)
        self._bar.setValue(int(task.progress.fraction * 100))
        self._cancel.setVisible(task.can_cancel)
        self._work.show()

    def _cancel_shown(self) -> None:
        if self._shown in self._tasks.running:
            self._shown.cancel()
