"""The live list of errors and warnings."""

from dataclasses import replace

from PySide6.QtCore import Qt, SignalInstance
from PySide6.QtWidgets import QToolButton

from stitchboard.model.ir.diagnostics import Diagnostic, Severity
from stitchboard.model.ir.edits import Edit, RunPass
from stitchboard.model.support.wording import plural
from stitchboard.passes.flow.advice import advice_in, needs_options
from stitchboard.views.state import DocumentState
from stitchboard.views.widgets.controls import SEVERITY_ICONS, column, configured, icon, row
from stitchboard.views.widgets.panel import Panel, hint
from stitchboard.views.widgets.problem_rows import ProblemRows

_MOST_ADVISED = 200  # problems; the list is refreshed at each edit


def _with_advice(problem: Diagnostic) -> Diagnostic:
    fix = None if problem.fix else advice_in(problem.message)
    return replace(problem, fix=fix) if fix else problem


class ProblemsPanel(Panel):
    title, tab_order, needs_height = "Problems", 0, False

    def __init__(self) -> None:
        super().__init__()
        self.problems: list[Diagnostic] = []
        self.rows = ProblemRows("Problems", self.where)
        self.filters = {severity: self._filter(severity) for severity in Severity}
        self._empty = hint()
        self._empty.setMargin(0)
        switches = column(*self.filters.values(), None, gap=3, margins=(6, 5, 2, 0))
        self.setLayout(row(switches, self.rows, self._empty, gap=2, stretch=self._empty))
        self.rows.chosen_problem.connect(self._go_to)
        self.rows.fix_wanted.connect(self._request)

    def _filter(self, severity: Severity) -> QToolButton:
        switch = configured(
            QToolButton(), checkable=True, checked=True, toolTip=f"Show or hide {severity}s"
        )
        switch.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        switch.setMinimumWidth(112)
        switch.toggled.connect(self.refresh)
        return switch

    def connections(self, state: DocumentState) -> list[tuple[SignalInstance, object]]:
        return [
            (state.problems_changed, self.refresh),
            (state.selection_changed, self.follow_selection),
        ]

    def where(self, problem: Diagnostic) -> str:
        analysis = self.state.analysis if self.state else None
        return (analysis.label(problem) if analysis else None) or problem.tensor or "model"

    def refresh(self) -> None:
        analysis = self.state.analysis if self.state else None
        every = self.state.problems if self.state else ()
        for severity, switch in self.filters.items():
            count = sum(problem.severity is severity for problem in every)
            switch.setVisible(bool(count))
            switch.setText(plural(count, severity.value))
            switch.setIcon(icon(SEVERITY_ICONS[severity], severity.value))
        shown = {severity for severity, switch in self.filters.items() if switch.isChecked()}
        self.problems = [problem for problem in every if problem.severity in shown]
        self.problems[:_MOST_ADVISED] = map(_with_advice, self.problems[:_MOST_ADVISED])
        if self.state and self.rows.hasFocus() and not self.problems:
            self.state.focus_requested.emit()  # or Qt would hand the focus to some field
        self.rows.show_problems(self.problems)
        self._empty.setVisible(not self.problems)
        hidden = "All problems are hidden. Switch them on at the left."
        none = "No problems. Every edit is checked again." if analysis else "Checking…"
        self._empty.setText(hidden if every else none)
        self.count_changed.emit(len(every))
        self.follow_selection()

    def follow_selection(self) -> None:
        selected = set(self.state.selection) if self.state else set()
        about = [number for number, item in enumerate(self.problems) if item.node in selected]
        current = [n for n in self.rows.chosen() if n in about or self.problems[n].node is None]
        self.rows.follow(about[:1] if about and not set(current) & set(about) else current)

    def _go_to(self, problem: Diagnostic) -> None:
        if self.state is not None:
            self.state.go_to_problem(problem)

    def _request(self, edit: Edit) -> None:
        if isinstance(edit, RunPass) and needs_options(edit):
            self.command_requested.emit(f"passes.{edit.name}")
        elif self.state is not None:
            self.state.edit_requested.emit(edit)
