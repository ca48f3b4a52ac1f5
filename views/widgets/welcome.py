"""The page that shows while no model is open."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QPushButton, QWidget

from stitchboard.resources.examples import FEATURED, Example
from stitchboard.views.widgets.controls import (
    Elided,
    button,
    clear,
    column,
    configured,
    container,
    label,
    row,
)
from stitchboard.views.widgets.theme import RESOURCES

_MOST_RECENT = 6


class Welcome(QWidget):
    open_requested = Signal()
    new_requested = Signal()
    manual_requested = Signal()
    controls_requested = Signal()
    file_chosen = Signal(object)
    example_chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        configured(self, objectName="welcome")
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        logo = label()
        logo.setPixmap(QIcon(str(RESOURCES / "icons" / "app.svg")).pixmap(56, 56))
        tagline = label("See, check and edit ONNX, QONNX and FINN models.", "muted")
        name = column(label("Stitchboard", "hero"), tagline, gap=0)
        keys = button("Shortcuts (F1)", self.controls_requested.emit, "link")
        tutorial = button("Tutorial", self.manual_requested.emit, "link")
        for link in (tutorial, keys):
            link.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # Enter and Space are for opening a model
        opener = button("Open a model…", self.open_requested.emit, "primary")
        starter = button("New model", self.new_requested.emit)
        self._recent = column(gap=7)
        drop = label("or drop a file anywhere in this window", "muted")
        sections = (
            row(logo, name, None, tutorial, keys, gap=16),
            row(opener, drop, None, starter, gap=12),
            column(label("Examples", "heading"), row(*map(self._tile, FEATURED), gap=12), gap=10),
            column(label("Recent files", "heading"), self._recent, gap=10),
        )
        body = configured(container(column(*sections, gap=28)), maximumWidth=930)
        centred = row(None, body, None)
        centred.setStretch(1, 100)
        self.setLayout(column(None, centred, None, margins=(16, 16, 16, 48)))

    def _tile(self, example: Example) -> QPushButton:
        tile = button("", partial(self.example_chosen.emit, example), "tile")
        tile.setAccessibleName(example.title)
        tile.setCursor(Qt.CursorShape.PointingHandCursor)
        tile.setFixedHeight(108)
        title, about = label(example.title, "strong"), label(example.description, "muted", True)
        tile.setLayout(column(title, about, None, margins=(14, 13, 14, 6)))
        return tile

    def show_recent(self, paths: Sequence[Path]) -> None:
        clear(self._recent)
        for path in paths[:_MOST_RECENT]:
            name = Elided(path.name, action=partial(self.file_chosen.emit, path))
            self._recent.addLayout(row(name, Elided(str(path.parent), "muted"), None, gap=12))
        if not paths:
            self._recent.addWidget(label("The models that you open will be listed here.", "muted"))
