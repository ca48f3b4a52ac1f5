"""The Accuracy panel: the score of each History step, and the samples behind the chosen one."""

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from PySide6.QtCore import Qt, Signal, SignalInstance
from PySide6.QtWidgets import QSplitter, QStackedWidget, QTabBar, QWidget

from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.support.wording import plural, printable
from stitchboard.passes.evaluation.evaluate import Accuracy
from stitchboard.passes.evaluation.scores import Score
from stitchboard.passes.evaluation.wording import further_lines, percent, score_line
from stitchboard.passes.partitioning.hardware import hardware_of
from stitchboard.views.panels.accuracy.confusion import ConfusionMatrix
from stitchboard.views.panels.accuracy.gallery import Caption, Gallery
from stitchboard.views.panels.accuracy.scoreboard import Entry, Scoreboard, StepTable, earlier_than
from stitchboard.views.panels.tensors.sensitivity import SensitivityTable
from stitchboard.views.state import DocumentState
from stitchboard.views.widgets.controls import (
    Elided,
    button,
    column,
    configured,
    container,
    label,
    row,
    scrolling,
    show_line,
    tooltip,
)
from stitchboard.views.widgets.panel import Panel, hint
from stitchboard.views.widgets.progress_strip import ProgressStrip

_INTRODUCTION = (
    "Evaluate scores the model on your test set: a .npz, .npy or CSV file, or a folder of pictures."
    "\nThe score of each History step is kept here, so a drop shows at the step that caused it."
)
_BUTTONS = {
    "evaluate": "Evaluate…",
    "evaluate-again": "This step",
    "evaluate-steps": "Every step",
    "evaluate-rtl": "In RTL",
}
_LEAST_WIDTH, _STEPS_WIDTH = 480, 400


class Page(IntEnum):
    WRONG = 0
    CHANGED = 1
    CONFUSION = 2
    QUANTISERS = 3
    DETAILS = 4


class _Listing(NamedTuple):
    samples: Array
    caption: Callable[[int], Caption]
    legend: str


def _wrong(result: Accuracy, cell: tuple[int, int] | None) -> _Listing | str:
    score, labels, name = result.score, result.labels, result.class_name
    if labels is None:
        return "The test set has no labels, so no sample is wrong. See Changed."

    def caption(sample: int) -> Caption:
        if score.head.places > 1:
            right = percent(float(score.right[sample]))
            return Caption(right, f"{right} of its labels are right.")
        given, answer = name(int(labels.take(np.array(sample))[0])), name(score.answers[sample])
        return Caption(f"{given} → {answer}", f"Its label is {given}, and the answer {answer}.")

    if cell is not None:
        is_in_cell = (labels.take(np.arange(score.samples))[:, 0] == cell[0]) & (
            score.answers == cell[1]
        )
        legend = f"Label {name(cell[0])}, answered as {name(cell[1])}"
        return _Listing(np.flatnonzero(is_in_cell), caption, legend)
    legend = "Label → answer" if score.head.places == 1 else "Share of right labels, worst first"
    return _Listing(score.wrong, caption, legend) if score.wrong.size else "Every sample is right."


def _changed(result: Accuracy, earlier: Entry | None) -> _Listing | str:
    score, name = result.score, result.class_name
    other: Score
    if result.reference is not None:
        other, title = result.reference.score, result.reference.name
    elif earlier and earlier.result:
        other, title = earlier.result.score, f"the step “{earlier.title}”"
    else:
        return "Evaluate an earlier step too, or choose a reference, to see which answers changed."

    def caption(sample: int) -> Caption:
        if score.head.places == 1:
            was, now = (name(item.answers[sample]) for item in (other, score))
        elif result.labels is None:
            return Caption(f"#{sample}", "Some of its answers changed.")
        else:
            was, now = (f"{item.right[sample]:.0%}" for item in (other, score))
        return Caption(f"{was} → {now}", f"It was {was} in {title}, and is {now} here.")

    samples = score.changed_from(other)
    if not samples.size:
        return f"Every answer is the same as in {title}."
    return _Listing(samples, caption, f"In {title} → here")


class AccuracyPanel(Panel):
    title, starts_closed = "Accuracy", True

    sample_requested = Signal(object, int)  # an Entry, and the sample to run
    ranking_requested = Signal(object)  # an Entry

    def __init__(self) -> None:
        super().__init__()
        self._boards = WeakKeyDictionary[DocumentState, Scoreboard]()
        self._entries: list[Entry] = []
        self._chosen: tuple[int, bool] | None = None  # a position, and whether in RTL
        self._cell: tuple[int, int] | None = None  # of the matrix, whose samples are shown
        self.steps, self.gallery = StepTable("Scores by step"), Gallery()
        self.matrix, self.harms = ConfusionMatrix(), SensitivityTable()
        self.steps.setSelectionMode(StepTable.SelectionMode.SingleSelection)
        self.pages = configured(QTabBar(), drawBase=False, expanding=False, accessibleName="Page")
        for page in Page:
            self.pages.addTab(page.name.capitalize())

        self._actions = {
            name: button(text, partial(self.command_requested.emit, f"run.{name}"), "small")
            for name, text in _BUTTONS.items()
        }
        self._working, self.legend = ProgressStrip(), Elided(style="muted")
        self.legend.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        parts = (*self._actions.values(), self._working, self.legend, self.pages)
        strip = row(*parts, margins=(10, 2, 8, 2), stretch=self.legend)

        self.message, self._rank = hint(), button("Rank the quantisers", self._ask_to_rank)
        self._empty = container(
            column(None, self.message, row(None, self._rank, None), None, gap=0)
        )
        self.doubts, self.details = (label(wrap=True, selectable=True) for _ in range(2))
        self._details = scrolling(
            container(column(self.doubts, self.details, None, margins=(12, 6, 10, 6)))
        )
        self._stack = QStackedWidget()
        for view in (self._empty, self.gallery, self.matrix, self.harms, self._details):
            self._stack.addWidget(view)
        self._body = configured(QSplitter(), childrenCollapsible=False)
        for stretch, part in enumerate((self.steps, self._stack)):
            self._body.addWidget(part)
            self._body.setStretchFactor(stretch, stretch)
        self._body.setSizes([_STEPS_WIDTH, _STEPS_WIDTH])
        self.setLayout(column(strip, self._body, gap=0, stretch=self._body))
        self.setMinimumWidth(_LEAST_WIDTH)

        self.steps.picked.connect(self._pick_step)
        self.pages.currentChanged.connect(self._show_page)
        self.pages.tabBarClicked.connect(self._forget_cell)
        self.matrix.cell_chosen.connect(self._show_cell)
        self.harms.node_chosen.connect(self._go_to_quantiser)
        self.gallery.sample_chosen.connect(lambda n: self.sample_requested.emit(self.entry, n))
        self.gallery.work_requested.connect(self._request)

    def _request(self, work: object) -> None:
        if self.state is not None:
            self.state.work_requested.emit(work)

    def board_of(self, state: DocumentState) -> Scoreboard:
        return self._boards.setdefault(state, Scoreboard())

    def bind(self, state: DocumentState | None) -> None:
        self._chosen = self._cell = None
        super().bind(state)

    def connections(self, state: DocumentState) -> list[tuple[SignalInstance, object]]:
        return [*super().connections(state), (state.history_changed, self._follow_history)]

    def _follow_history(self) -> None:
        if self.state is not None and (self._chosen or (-1,))[0] != self.state.history.position:
            self._chosen = self._cell = None
        self.refresh()

    @property
    def entry(self) -> Entry | None:
        """The chosen row: by default, that of the current step."""
        current = self.state.history.position if self.state else -1
        chosen = (e for e in self._entries if (e.position, e.is_rtl) == self._chosen)
        return next(chosen, None) or next((e for e in self._entries if e.position == current), None)

    def choose(self, position: int, is_rtl: bool, page: Page | None) -> None:
        self._chosen, self._cell = (position, is_rtl), None
        self.refresh()
        if page is not None:
            self.pages.setCurrentIndex(page)

    def refresh(self) -> None:
        if not self.is_in_front:
            self._working.follow(())
            return
        state = self.state
        board = Scoreboard() if state is None else self.board_of(state)
        self._entries = board.entries(state.history) if state and board.request else []
        analysis = state and not state.read_only and state.analysis
        has_layers = bool(analysis and hardware_of(analysis).main.has_layers)
        for name, action in self._actions.items():
            action.setVisible(not board.running and (name == "evaluate" or bool(self._entries)))
            action.setEnabled(has_layers if name == "evaluate-rtl" else bool(analysis))
        self._working.follow(board.running)
        self.steps.setVisible(bool(self._entries))
        self.pages.setVisible(bool(self._entries))
        self.steps.show_entries(self._entries)
        self.steps.follow(at for at, entry in enumerate(self._entries) if entry is self.entry)
        self._show_page()

    def _pick_step(self) -> None:
        for entry in (self._entries[place] for place in self.steps.chosen()):
            self._chosen, self._cell = (entry.position, entry.is_rtl), None
            self._show_page()

    def _forget_cell(self) -> None:
        self._cell = None
        self._show_page()

    def _show_cell(self, given: int, answer: int) -> None:
        result = self.entry and self.entry.result
        if result and result.score.head.places == 1 and result.score.confusion[given, answer]:
            self._cell = given, answer
            self.pages.setCurrentIndex(Page.WRONG)

    def _show_page(self) -> None:
        entry, page = self.entry, Page(self.pages.currentIndex())
        result = entry and entry.result
        earlier = entry and earlier_than(self._entries, self._entries.index(entry))
        listings = [_wrong(result, self._cell), _changed(result, earlier)] if result else ["", ""]
        for tab, listed in zip(Page, listings, strict=False):
            count = f" ({len(listed.samples):,})" if isinstance(listed, _Listing) else ""
            name = "Samples" if tab is Page.WRONG and self._cell else tab.name.capitalize()
            self.pages.setTabText(tab, name + count)
        shown: QWidget | str = _INTRODUCTION
        legend = ""
        if entry is not None and isinstance(entry.outcome, str):
            shown = self._show_details([entry.outcome], "error", [])
        elif entry is not None and result is None:
            is_running = self.state is not None and self.board_of(self.state).running
            shown = "The score will appear here." if is_running else "This step has no score yet."
        elif result is not None and page in (Page.WRONG, Page.CHANGED):
            if isinstance(listed := listings[page], str):
                shown = listed
            else:
                self.gallery.show_samples(result.feed, listed.samples, listed.caption)
                shown, legend = self.gallery, listed.legend
        elif result is not None:
            shown, legend = self._page_of(result, page)
        if isinstance(shown, str):
            self.message.setText("\n".join(map(printable, shown.split("\n"))))
        self._rank.setVisible(bool(result) and page is Page.QUANTISERS)
        self._stack.setCurrentWidget(self._empty if isinstance(shown, str) else shown)
        self.legend.setText(printable(legend))
        self.legend.setToolTip(tooltip(legend))

    def _page_of(self, result: Accuracy, page: Page) -> tuple[QWidget | str, str]:
        if page is Page.DETAILS:
            lines = [score_line(result), *further_lines(result), *result.notes]
            return self._show_details(result.doubts, "warning", lines), ""
        if page is Page.QUANTISERS:
            if result.harms is None:
                return (
                    "This runs the model with each quantiser alone, to find the harmful ones.",
                    "",
                )
            self.harms.show_harms(result.harms)
            self.follow_selection()
            return self.harms, plural(len(result.harms), "quantiser")
        if result.labels is None:
            return "The test set has no labels.", ""
        if not result.score.confusion.size:
            return "The classes are too many for a matrix, or their number is unknown.", ""
        self.matrix.show_result(result)
        return self.matrix, "Labels down, answers across"

    def _show_details(self, doubts: list[str], style: str, lines: list[str]) -> QWidget:
        show_line(self.doubts, " ".join(" ".join(doubts).split("\n")), style)
        self.details.setText("\n".join(map(printable, lines)))
        return self._details

    def _ask_to_rank(self) -> None:
        self.ranking_requested.emit(self.entry)

    def follow_selection(self) -> None:
        if self.state is not None and self.is_in_front:
            self.harms.follow_nodes(self.state.selection)

    def _go_to_quantiser(self, node: int) -> None:
        state = self.state
        if state and state.analysis and node in state.analysis.main.nodes:
            state.go_to(state.analysis.model.graph.id, node)
