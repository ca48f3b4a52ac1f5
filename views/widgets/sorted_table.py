"""A table that a click on a heading sorts."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from PySide6.QtCore import Qt

from stitchboard.views.widgets.table import Table

T = TypeVar("T")
_ARROWS = ("↑", "↓")


class SortedLine(NamedTuple, Generic[T]):
    subject: T
    cells: Sequence[str]
    keys: Sequence[Any]  # what each column sorts by, with the worst or the first lowest


class SortedTable(Table[SortedLine[T]]):
    TITLES: Sequence[str] = ()
    EXPLAINED: ClassVar[Mapping[str, str]] = {}  # tooltips, by title
    FIRST_SORTED_BY = 0
    FALLING: Sequence[str] = ()  # the titles whose figures fall as their keys rise

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.setSelectionMode(Table.SelectionMode.SingleSelection)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAsNeeded)
        self.horizontalHeader().setSectionsClickable(True)
        self.horizontalHeader().sectionClicked.connect(self.sort_by)
        self._column, self._is_reversed = self.FIRST_SORTED_BY, False
        self._given: Sequence[SortedLine[T]] = ()

    def is_text(self, column: int) -> bool:
        return column == 0 or self.TITLES[column] in self.TEXT_COLUMNS

    def describe(self, row: int) -> tuple[str, ...]:
        pairs = zip(self.TITLES, self.lines[row].cells, strict=True)
        return tuple(f"{title}: {text}" for title, text in pairs if text)

    def subject(self) -> T | None:
        """That of the selected line."""
        return next((self.lines[row].subject for row in self.chosen()), None)

    def show_sorted(self, lines: Sequence[SortedLine[T]]) -> None:
        self._given, column, headings = lines, self._column, list(self.TITLES)
        headings[column] += f" {_ARROWS[self._is_reversed != (headings[column] in self.FALLING)]}"
        titled = zip(headings, self.TITLES, strict=True)
        self.HELP = {heading: self.EXPLAINED.get(title, "") for heading, title in titled}
        ordered = sorted(lines, key=lambda line: line.keys[column], reverse=self._is_reversed)
        self.show_lines(headings, ordered)

    def sort_by(self, column: int) -> None:
        chosen = self.subject()
        self._is_reversed = column == self._column and not self._is_reversed
        self._column = column
        self.show_sorted(self._given)
        self.follow(row for row, line in enumerate(self.lines) if line.subject is chosen)
        self.scrollToTop()
