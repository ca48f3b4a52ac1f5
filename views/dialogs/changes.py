"""The dialogs that show the changes of a step, or between two models, as a list and a graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QRect, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QPlainTextEdit, QStackedWidget, QWidget

from stitchboard.model.ir.history import History, Step
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import printable
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.comparison.structure import Change, Difference, compare_structure
from stitchboard.views.canvas.card_style import CardStyle
from stitchboard.views.diagram.changes import changes_overlay, merged_analysis
from stitchboard.views.diagram.levels import View
from stitchboard.views.diagram.overlay import Overlay
from stitchboard.views.diagram.reduction import Aid
from stitchboard.views.diagram.scene import Scene, build_scene
from stitchboard.views.dialogs.form import Dialog
from stitchboard.views.document.view import DocumentView
from stitchboard.views.state import DocumentState
from stitchboard.views.widgets.controls import (
    Dropdown,
    IconButton,
    button,
    column,
    configured,
    container,
    dropdown,
    label,
    row,
    scrolling,
    search_field,
)
from stitchboard.views.widgets.panel import hint
from stitchboard.views.widgets.rows import Rows
from stitchboard.views.widgets.theme import theme

_SIDE_WIDTH = 340
_MOST_MESSAGES = 200
_MOST_IN_TOOLTIP = 20
_MOST_LINES, _LINE_LENGTH = 6, 44  # of the messages; more of them scroll
_MOST_UNFILTERED = 8  # changes
_SIDES = ("From", "To")


class _ChangeEntry(NamedTuple):
    change: Change
    item: int | None  # its card
    words: str  # what the filter searches


@dataclass(frozen=True)
class Changes:
    step: Step
    difference: Difference
    scene: Scene
    overlay: Overlay
    listed: list[_ChangeEntry]

    @classmethod
    def between(
        cls,
        before: Analysis,
        after: Analysis,
        step: Step,
        sideways: bool,
        aids: Aid,
        progress: Progress,
    ) -> "Changes":
        """Compares two analyses and lays out the result. It is slow: call it in the background."""
        difference = compare_structure(before, after, with_records=True)
        return cls.drawn(difference, after, step, sideways, aids, progress)

    @classmethod
    def drawn(
        cls,
        difference: Difference,
        after: Analysis,
        step: Step,
        sideways: bool,
        aids: Aid,
        progress: Progress,
    ) -> "Changes":
        both = merged_analysis(after, difference)
        both.main.summed_up()
        scene = build_scene(
            both, both.model.graph.id, sideways, CardStyle.measure, progress, None, View(aids)
        )
        scene.graph.find_blocks(progress)
        listed = [
            _ChangeEntry(c, difference.drawn_id(c), f"{c.verb} {c.label} {c.detail}".lower())
            for c in difference.entries()
        ]
        return cls(step, difference, scene, changes_overlay(difference), listed)


class _ChangeRows(Rows):
    def __init__(self) -> None:
        super().__init__("Changes", 40)
        self.changes: list[Change] = []

    def describe(self, row: int) -> tuple[str, ...]:
        change = self.changes[row]
        return f"{change.label}, {change.verb}", *change.reasons[:_MOST_IN_TOOLTIP]

    def paint_row(self, painter: QPainter, area: QRect, row: int) -> None:
        change = self.changes[row]
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme()[change.verb])
        painter.drawRoundedRect(QRectF(area.left(), area.top() + 7, 10, 10), 3, 3)
        self.write(painter, area.adjusted(18, 2, 0, -19), change.label, "text", keep_end=True)
        self.write(
            painter, area.adjusted(18, 19, 0, -2), f"{change.verb} · {change.detail}", "muted"
        )


class ChangesView:
    """The two widgets that show `Changes`, for a dialog to place: `side` and `graph`."""

    def __init__(self) -> None:
        self.summary = label(style="strong", wrap=True)
        self.messages = configured(QPlainTextEdit(), readOnly=True, accessibleName="Messages")
        self.rows = _ChangeRows()
        self.details = configured(
            QPlainTextEdit(), readOnly=True, accessibleName="Differences", maximumHeight=124
        )
        self.filter = search_field("Filter the changes", "Filter by node, op or attribute")
        self.filter.textChanged.connect(self._apply_filter)
        parts = (self.summary, self.messages, self.filter, self.rows, self.details, None)
        self.side = container(column(*parts, stretch=self.rows))
        self.graph = configured(QStackedWidget(), objectName="cells")
        self._hint = hint()
        self.graph.addWidget(self._hint)
        self.view: DocumentView | None = None
        self._listed: list[_ChangeEntry] = []
        self._items: list[int | None] = []  # each row's card
        self.rows.picked.connect(self._go_to_chosen)

    def say(self, text: str) -> None:
        self._hint.setText(text)
        self.graph.setCurrentWidget(self._hint)
        self.summary.clear()
        self._listed = []
        self.rows.reset_rows(0)
        for part in (self.messages, self.filter, self.details, self.rows):
            part.hide()

    def show_changes(self, changes: Changes, known: str = "") -> None:
        """Shows the changes, and the step's messages other than one that is `known` already."""
        step, self._listed = changes.step, changes.listed
        self.summary.setText(changes.difference.summary.capitalize() + ".")
        said = [*(f"{item.severity}: {item.message}" for item in step.diagnostics), *step.notes]
        said = [text for text in said if text != known]
        self.messages.setPlainText("\n".join(map(printable, said[:_MOST_MESSAGES])))
        lines = min(sum(1 + len(text) // _LINE_LENGTH for text in said), _MOST_LINES)
        self.messages.setFixedHeight(lines * self.messages.fontMetrics().lineSpacing() + 14)
        self.messages.setVisible(bool(said))
        self.rows.setVisible(bool(self._listed))
        self._apply_filter()
        if self.view is not None:
            self.graph.removeWidget(self.view)
            self.view.deleteLater()
        state = DocumentState(History(changes.scene.analysis.model), step.title)
        state.fixed_overlay = changes.overlay
        self.view = DocumentView(state)
        self.graph.addWidget(self.view)
        self.graph.setCurrentWidget(self.view)
        self.view.canvas.navigation.aids = changes.scene.view.aids
        state.graph_requested.connect(self._redraw)
        state.show_scene(changes.scene)
        state.selection_changed.connect(partial(self._follow, state))
        # A few changes are shown close up, and many on the blocks that hold them.
        drawn = [item for item in self._items if item in changes.scene.card_of]
        if drawn and drawn[0] and (len(drawn) <= _MOST_UNFILTERED or changes.scene.level.is_flat):
            QTimer.singleShot(0, self.view, partial(self.view.canvas.reveal, drawn[0]))

    def _redraw(self) -> None:
        """Opens or closes blocks. The graph and its blocks are known, so that is quick."""
        if self.view is not None and (old := self.view.state.scene) is not None:
            view = self.view.canvas.navigation.view_of(old.graph_id)
            arguments = (old.analysis, old.graph_id, old.sideways, CardStyle.measure, Progress())
            self.view.state.show_scene(build_scene(*arguments, old, view))

    def _apply_filter(self) -> None:
        shown, words = self._listed, self.filter.text().lower().split()
        for word in words:
            shown = [entry for entry in shown if word in entry.words]
        self.rows.changes = [entry.change for entry in shown]
        self._items = [entry.item for entry in shown]
        self.rows.reset_rows(len(shown))
        self.filter.setVisible(bool(words) or len(self._listed) > _MOST_UNFILTERED)
        self.details.hide()

    def _go_to_chosen(self) -> None:
        self._show_details()
        for number in self.rows.chosen():
            if self.view is not None and (item := self._items[number]) is not None:
                self.view.state.go_to(self.view.state.graph_id, item)

    def _follow(self, state: DocumentState) -> None:
        selected = set(state.selection)
        self.rows.follow([row for row, item in enumerate(self._items) if item in selected][:1])
        self._show_details()

    def _show_details(self) -> None:
        changes = (self.rows.changes[row] for row in self.rows.chosen())
        reasons = [why for change in changes if change.verb == "changed" for why in change.reasons]
        self.details.setPlainText("\n".join(map(printable, reasons)))
        self.details.setVisible(bool(reasons))


class ChangesDialog(Dialog):
    def __init__(self, parent: QWidget, title: str) -> None:
        super().__init__(parent, printable(title))
        self.changes = ChangesView()
        self.changes.say("Working…")
        self.top = column(gap=7)
        self.foot = column(gap=7)  # stays in sight when the rest scrolls
        self.dismiss = button("Close", self.reject)
        self.bottom = row(None, self.dismiss)
        stacked = column(self.top, self.changes.side, gap=10, margins=(0, 0, 4, 0))
        stacked.setStretch(1, 1)
        page = scrolling(container(stacked, "dialog-page"))
        side = container(column(page, self.foot, self.bottom, gap=10, stretch=page))
        side.setFixedWidth(_SIDE_WIDTH)
        self.setLayout(row(side, self.changes.graph, gap=14, margins=(14, 14, 14, 14)))
        self.resize(min(1120, parent.width() - 60), min(760, parent.height() - 60))


class DifferencesDialog(ChangesDialog):
    chosen = Signal()  # see `pair`
    file_wanted = Signal(int)  # for which side

    def __init__(
        self, parent: QWidget, titles: Sequence[str], pair: tuple[int, int], steps: int
    ) -> None:
        """`titles` start with `steps` consecutive history steps. In `pair`, -1 is no choice."""
        super().__init__(parent, "Compare")
        self._steps = steps
        self.boxes = [self._add_side(side, titles) for side in range(2)]
        self.earlier = button("Earlier", partial(self._step_by, -1), "small")
        self.later = button("Later", partial(self._step_by, 1), "small")
        swap = button("Swap", lambda: self.choose(*reversed(self.pair)), "small")
        self.top.addLayout(row(self.earlier, self.later, None, swap))
        for control in (self.earlier, self.later):
            control.setVisible(steps > 2)
        self.values_button = button("Compare values", self.accept, "primary")
        self.values_button.setToolTip("Run both, and find the first tensor that differs")
        self.bottom.addWidget(self.values_button)
        self.choose(*pair)
        self.changes.rows.setFocus()

    def _add_side(self, side: int, titles: Sequence[str]) -> Dropdown:
        name = _SIDES[side]
        box = dropdown(name, titles, placeholderText="Choose a model")
        box.activated.connect(lambda: self.choose(*self.pair))
        browse = partial(self.file_wanted.emit, side)
        caption = configured(label(name), minimumWidth=36)
        self.top.addLayout(
            row(caption, box, IconButton("folder-open-outline", f"{name} a file…", browse))
        )
        return box

    @property
    def pair(self) -> tuple[int, int]:
        return self.boxes[0].currentIndex(), self.boxes[1].currentIndex()

    def add_choice(self, title: str, side: int) -> None:
        pair = list(self.pair)
        pair[side] = self.boxes[side].count()
        for box in self.boxes:
            box.addItem(printable(title))
        self.choose(*pair)

    def choose(self, *pair: int) -> None:
        for box, number in zip(self.boxes, pair, strict=True):
            box.setCurrentIndex(number)
        low, high = sorted(pair)
        self.earlier.setEnabled(low > 0 and high < self._steps)
        self.later.setEnabled(low >= 0 and high + 1 < self._steps)
        self.values_button.setEnabled(low >= 0 and low != high)
        prompt = "Choose a file, an open model or a History step on the left."
        self.changes.say("Working…" if low >= 0 else prompt)
        self.chosen.emit()

    def _step_by(self, steps: int) -> None:
        self.choose(*(number + steps for number in self.pair))
