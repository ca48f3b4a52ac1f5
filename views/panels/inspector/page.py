"""The parts that inspector pages are built from."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import TypeVar

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QLabel, QLayout, QToolButton, QWidget

from stitchboard.model.ir.diagnostics import Diagnostic
from stitchboard.model.ir.edits import Edit
from stitchboard.model.ops.definition import Counts
from stitchboard.model.support.wording import byte_size, printable
from stitchboard.passes.analysis.parameters import Parameters, parameters
from stitchboard.passes.analysis.results import totals
from stitchboard.views.diagram.cards import constant_text
from stitchboard.views.dialogs.form import EditDialog
from stitchboard.views.panels.inspector.editors import DocEditor
from stitchboard.views.state import DocumentState, Work
from stitchboard.views.widgets.controls import (
    Elided,
    button,
    column,
    configured,
    icon,
    label,
    next_turn,
    row,
    tooltip,
)

T = TypeVar("T")
MOST_LISTED = 30
_LABEL_WIDTH = 112
_COUNTED_AT_ONCE = 200  # nodes
_PARAMETERS_HELP = "Weights, biases, tables, scales and thresholds, at their quantised widths."
_SECTIONS_AT_ONCE = 3


class Section(QWidget):
    """A titled grid of names and values. Its rows are built when it is first opened."""

    def __init__(
        self,
        page: "Page",
        parent: QWidget,
        title: str,
        fill: Callable[["Section"], None],
        is_open: bool,
    ):
        super().__init__(parent)  # Qt styles a widget anew each time that it gets another parent
        self.page = page
        self._title = title
        self._fill: Callable[[Section], None] | None = fill
        self._header = configured(QToolButton(self), objectName="section", text=title)
        self._header.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self._header.setSizePolicy(self.sizePolicy())
        self._body = QWidget(self)
        self._grid = QGridLayout(self._body)
        self._grid.setContentsMargins(0, 0, 0, 10)
        self._grid.setHorizontalSpacing(6)
        self._grid.setVerticalSpacing(5)
        self._grid.setColumnMinimumWidth(0, _LABEL_WIDTH)
        self._grid.setColumnStretch(1, 1)
        self.setLayout(column(self._header, self._body, gap=0))
        self._header.clicked.connect(self._toggle)
        self._set_open(is_open)

    def _toggle(self) -> None:
        self.page.opened[self._title] = self._body.isHidden()
        self._set_open(self._body.isHidden())

    def _set_open(self, is_open: bool) -> None:
        if is_open and self._fill is not None:
            fill, self._fill = self._fill, None
            fill(self)
        if self.isVisible() or not is_open:  # otherwise it appears with the section
            self._body.setVisible(is_open)
        self._header.setIcon(icon("chevron-down" if is_open else "chevron-right"))

    def add(self, name: str, value: QWidget | QLayout | str, help: str = "") -> None:
        line = self._grid.rowCount()
        title = Elided(name, "muted")
        title.setToolTip(tooltip(name, help))
        is_long = self.fontMetrics().horizontalAdvance(name) > _LABEL_WIDTH
        if is_long and isinstance(value, Elided):
            self.add_wide(row(title, value, None, gap=10))
            return
        if is_long:  # it gets a line of its own
            self.add_wide(title)
            line += 1
        else:
            title.setFixedWidth(_LABEL_WIDTH)
            self._grid.addWidget(title, line, 0)
        if isinstance(value, QLayout):
            self._grid.addLayout(value, line, 1)
        else:
            self._grid.addWidget(selectable(value) if isinstance(value, str) else value, line, 1)

    def add_wide(self, part: QWidget | QLayout) -> None:
        if isinstance(part, QLayout):
            self._grid.addLayout(part, self._grid.rowCount(), 0, 1, 2)
        else:
            self._grid.addWidget(part, self._grid.rowCount(), 0, 1, 2)

    def add_overflow(self, total: int) -> None:
        if total > MOST_LISTED:
            self.add_wide(label(f"and {total - MOST_LISTED:,} more", "muted"))

    def add_tensor(self, role: str, name: str, *tools: QWidget) -> None:
        state = self.page.state
        tensor = state.graph_analysis.tensor(name)
        summary = tensor.summary or "unknown"
        if tensor.constant and (value := constant_text(tensor)) != tensor.summary:
            summary = f"{value}  ({summary})"
        if name:
            link = Elided(name, action=partial(state.go_to, state.graph_id, name))
            part = Elided(role, "muted")
            part.setMinimumWidth(min(part.sizeHint().width(), _LABEL_WIDTH))
            part.setAlignment(Qt.AlignmentFlag.AlignTop)
            shape = selectable(summary)
            facts = row(part, shape, gap=8, stretch=shape)
            text: QWidget | QLayout = column(link, facts, gap=1)
        else:
            text = Elided(f"{role}: left out", "muted")
        self.add_wide(row(text, *tools, gap=0, margins=(0, 0, 0, 4), stretch=text))

    def add_doc(self, title: str, text: str, edit: Callable[[str], Edit]) -> None:
        page = self.page
        if page.state.read_only:
            self.add_wide(selectable(text))
            return
        editor = DocEditor(text, lambda new: page.state.edit_requested.emit(edit(new)))
        editor.setAccessibleName(title)
        self.add_wide(column(label(title, "muted"), editor, gap=3))

    def add_totals(self, counts: Counts) -> None:
        if (total := totals(counts)).macs:
            self.add("MACs", f"{total.macs:,}", "Multiply-accumulate operations in one inference.")
            self.add("Bit operations", f"{total.bit_operations:,}", "MACs times both widths.")

    def add_each_count(self, counts: Counts) -> None:
        self.add_wide(label("Under the keys of FINN's own reports.", "help", wrap=True))
        for key, count in sorted(counts.items()):
            self.add_wide(row(Elided(key, "muted"), None, label(f"{count:,}")))


def _size_text(found: Parameters) -> str:
    return f"{found.values:,} ({byte_size(found.bits / 8)})"


def selectable(text: str, style: str = "") -> QLabel:
    shown = "\n".join(map(printable, text[:2000].splitlines()))
    breakable = shown.replace("×", "×\u200b")  # lets a long shape wrap
    return label(breakable, style, wrap=True, selectable=True)


class Page(QWidget):
    def __init__(self, parent: QWidget, state: DocumentState, opened: dict[str, bool]) -> None:
        super().__init__(parent)
        configured(self, objectName="page")
        self.state = state
        self.opened = opened  # the user's choice for each section, shared by all pages
        self.sent: dict[int, tuple[Edit, QLabel]] = {}
        self._awaited: list[object] = []
        self._waiting: list[tuple[str, Callable[[Section], None], bool]] = []
        self._completing = next_turn(self, self.complete)
        self._shown = 0  # sections
        self.body = column(gap=0)
        self.setLayout(column(self.body, None, gap=0, margins=(12, 10, 10, 6)))

    def add_top(self, *parts: QWidget | QLayout) -> None:
        self.body.addLayout(column(*parts, gap=5, margins=(0, 0, 0, 10)))

    def section(
        self,
        title: str,
        fill: Callable[[Section], None],
        is_open: bool = True,
        force_open: bool = False,
    ) -> None:
        self._waiting.append((title, fill, force_open or self.opened.get(title, is_open)))
        if self._shown < _SECTIONS_AT_ONCE:
            self.complete()
        else:
            self._completing.start()

    def complete(self) -> None:
        """Adds the sections further down, which otherwise wait until the top is on screen."""
        if not self._waiting:
            return
        batch, sections = QWidget(self), column(gap=0)  # each widget shown lays the page out anew
        batch.setLayout(sections)
        while self._waiting:
            self._shown += 1
            sections.addWidget(Section(self, batch, *self._waiting.pop(0)))
        self.body.addWidget(batch)
        if self.isVisible():
            batch.show()

    def add_counts(self, ids: Collection[int], counts: Counts, note: str = "") -> None:
        assert self.state.analysis is not None
        count = partial(parameters, self.state.analysis, self.state.graph_analysis, ids)
        known = count() if len(ids) <= _COUNTED_AT_ONCE else None

        def fill(section: Section) -> None:
            section.add_totals(counts)
            line = selectable("Counting…" if known is None else _size_text(known))
            section.add("Parameters", line, _PARAMETERS_HELP)
            if known is None:
                self.in_background(lambda: _size_text(count()), line.setText, line)
            if note:
                section.add_wide(selectable(note, "help"))

        if counts or note or known is None or known.values:
            self.section("Counts", fill)
        if counts:
            self.section("Counts by bit width", lambda s: s.add_each_count(counts), is_open=False)

    def in_background(
        self, compute: Callable[[], T], show: Callable[[T], object], line: QLabel
    ) -> None:
        """Gives `show` the result of a slow `compute`, or says in `line` why that failed."""
        self._awaited.append(owner := object())
        self.state.work_requested.emit(
            Work(owner, "Inspector", lambda _: compute(), show, lambda f: line.setText(str(f)))
        )

    def withdraw(self) -> None:
        """Cancels the page's pending sections and background work, before it is removed."""
        self._waiting.clear()
        for owner in self._awaited:
            self.state.work_withdrawn.emit(owner)

    def refusal_label(self) -> QLabel:
        made = label(style="error", wrap=True)
        made.hide()
        return made

    def send(self, edit: Edit, refusal: QLabel) -> None:
        """Requests an edit. If it is refused, `refusal` says why."""
        refusal.hide()
        self.sent[id(edit)] = (edit, refusal)
        self.state.edit_requested.emit(edit)

    def ask(self, dialog: EditDialog) -> None:
        dialog.chosen.connect(self.state.edit_requested)
        dialog.open()

    def problem(self, problem: Diagnostic) -> QLayout:
        layout = column(selectable(problem.message, problem.severity.value), gap=4)
        if problem.fix is not None:
            apply = partial(self.state.edit_requested.emit, problem.fix.edit)
            fix = button(problem.fix.label, apply, "small")
            fix.setMinimumWidth(60)
            layout.addLayout(row(fix, None))
        return layout

    def add_problems(self, problems: Iterable[Diagnostic]) -> None:
        for problem in list(problems)[:8]:
            self.add_top(self.problem(problem))
