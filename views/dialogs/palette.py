"""The command palette (Ctrl+K), which finds every command and pass by typing."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from PySide6.QtCore import QPoint, QRect, Qt
from PySide6.QtGui import QKeyEvent, QPainter
from PySide6.QtWidgets import QFrame, QLineEdit, QWidget

from stitchboard.views.widgets.controls import column, configured, is_enter
from stitchboard.views.widgets.panel import hint
from stitchboard.views.widgets.rows import Rows

_ROW_HEIGHT, _MOST_ROWS, _WIDTH = 30, 11, 620


class PaletteEntry(NamedTuple):
    title: str
    group: str
    aside: str  # a shortcut, or the name on the command line
    run: Callable[[], object]
    also_known_as: tuple[str, ...] = ()
    name: str = ""  # on the command line
    description: str = ""


def _begin_words_of(text: str, words: Sequence[str]) -> bool:
    return all(re.search(rf"\b{re.escape(word)}", text) for word in words)


def _rank(entry: PaletteEntry, words: Sequence[str]) -> int | None:
    """The rank of the best way in which the entry matches, or None."""
    wanted, title, name = " ".join(words), entry.title.lower().rstrip("…"), entry.name.lower()
    aliases = [alias.lower() for alias in (entry.aside, *entry.also_known_as)]
    heading = f"{title} {name} {entry.group.lower()}"
    everything = " ".join((heading, *aliases))
    by_title = (
        wanted == title,
        title.startswith(wanted),
        _begin_words_of(title, words),
        all(word in title for word in words),
    )
    ways = (
        wanted == name,
        *(is_match and entry.group != "Preview" for is_match in by_title),
        name.startswith(wanted),
        any(by_title),  # a preview, after the passes themselves
        wanted in aliases,
        all(word in heading for word in words),
        any(alias.startswith(wanted) for alias in aliases),
        all(word in everything for word in words),
        _begin_words_of(f"{everything} {entry.description.lower()}", words),
    )
    return ways.index(True) if any(ways) else None


def matching(entries: Sequence[PaletteEntry], query: str) -> list[PaletteEntry]:
    """The entries with every word, ranked by command-line name, title, alias and description."""
    if not (words := query.lower().split()):
        return list(entries)
    ranks = [(_rank(entry, words), place) for place, entry in enumerate(entries)]
    return [entries[place] for _, place in sorted(r for r in ranks if r[0] is not None)]


class _EntryRows(Rows):
    def __init__(self, groups: Iterable[str]) -> None:
        super().__init__("Commands", _ROW_HEIGHT)
        widest = max(map(self.fontMetrics().horizontalAdvance, groups), default=0)
        self.group_width = min(widest + 2, _WIDTH // 3)
        self.entries: list[PaletteEntry] = []
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)

    def describe(self, row: int) -> tuple[str, ...]:
        return self.entries[row][:3]

    def paint_row(self, painter: QPainter, area: QRect, row: int) -> None:
        entry = self.entries[row]
        aside = self.fontMetrics().horizontalAdvance(entry.aside) + 2
        self.write(
            painter, area.adjusted(0, 0, self.group_width - area.width(), 0), entry.group, "muted"
        )
        title = area.adjusted(self.group_width + 12, 0, -aside - 8, 0)
        self.write(painter, title, entry.title, "text")
        self.write(painter, area.adjusted(area.width() - aside, 0, 0, 0), entry.aside, "muted")


class Palette(QFrame):
    def __init__(self, window: QWidget, entries: Sequence[PaletteEntry]) -> None:
        super().__init__(window, Qt.WindowType.Popup)
        configured(self, objectName="palette")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._entries = entries
        self.field = configured(
            QLineEdit(), placeholderText="Type a command or a pass", accessibleName="Command"
        )
        self.rows = _EntryRows({entry.group for entry in entries})
        self._empty = hint("Nothing matches. Try fewer words.")
        layout = column(self.field, self.rows, self._empty, margins=(8, 8, 8, 8))
        layout.setSizeConstraint(layout.SizeConstraint.SetFixedSize)
        self.field.setFixedWidth(_WIDTH)
        self.setLayout(layout)
        self.field.textChanged.connect(self._filter)
        self.rows.clicked.connect(self._run)
        self._filter()
        self.move(window.mapToGlobal(QPoint((window.width() - _WIDTH) // 2, 70)))
        self.field.setFocus()

    def _filter(self) -> None:
        found = self.rows.entries = matching(self._entries, self.field.text())
        self.rows.reset_rows(len(found))
        self.rows.setFixedHeight(min(len(found), _MOST_ROWS) * _ROW_HEIGHT)
        self.rows.setVisible(bool(found))
        self._empty.setVisible(not found)
        self.rows.follow([0] if found else [])

    def _run(self) -> None:
        for row in self.rows.chosen():
            self.close()
            self.rows.entries[row].run()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        step = {Qt.Key.Key_Down: 1, Qt.Key.Key_Up: -1}.get(Qt.Key(event.key()))
        if is_enter(event):
            self._run()
        elif step is not None:
            self.rows.step(step)
        else:
            super().keyPressEvent(event)
