"""The Preferences dialog. Each setting takes effect at once."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QFormLayout, QSpinBox, QWidget

from stitchboard.model.support.wording import byte_size, listing
from stitchboard.passes.registry import PASSES
from stitchboard.views.dialogs.form import Dialog
from stitchboard.views.widgets.controls import (
    Dropdown,
    Elided,
    button,
    column,
    configured,
    dropdown,
    label,
    row,
    show_line,
)
from stitchboard.views.widgets.target import ClockBox, PartBox, Target

_THEMES = {"system": "As the system", "light": "Light", "dark": "Dark"}
_DIRECTIONS = ("Top to bottom", "Left to right")


class PreferenceValues(NamedTuple):
    theme: str
    is_on: Callable[[str], bool]
    budget_mb: int


class PreferencesDialog(Dialog):
    theme_chosen = Signal(str)
    switched = Signal(str, bool)
    budget_chosen = Signal(int)
    tools_wanted = Signal()
    parts_wanted = Signal()
    folder_wanted = Signal(object)
    clearing_wanted = Signal()

    def __init__(
        self, parent: QWidget, now: PreferenceValues, target: Target, folders: Mapping[str, Path]
    ) -> None:
        super().__init__(parent, "Preferences")
        self._form = QFormLayout(horizontalSpacing=14, verticalSpacing=7)
        self._add_appearance(now)
        self._add_running(now)
        self._add_hardware(target)
        self._add_folders(folders)
        self._note = label(wrap=True)
        self._note.hide()
        target.refused.connect(self.refuse)
        target.changed.connect(self._note.hide)
        end = row(
            label("Changes apply at once.", "help"), None, button("Close", self.accept, "primary")
        )
        self.setLayout(column(self._form, self._note, None, end, gap=10, margins=(18, 6, 18, 14)))
        self.setMinimumWidth(600)
        self.resize(600, self.heightForWidth(600))  # Qt's own choice stops at 2/3 of the screen

    def _heading(self, title: str) -> None:
        heading = label(title, "strong")
        heading.setContentsMargins(0, 8, 0, 0)
        self._form.addRow(heading)

    def _choice(self, name: str, titles: list[str], chosen: int) -> Dropdown:
        box = dropdown(name, titles, maximumWidth=180)
        box.setCurrentIndex(chosen)
        self._form.addRow(name, box)
        return box

    def _switch(self, title: str, text: str, name: str, now: PreferenceValues) -> None:
        box = configured(QCheckBox(text), checked=now.is_on(name))
        box.toggled.connect(lambda is_on: self.switched.emit(name, is_on))
        self._form.addRow(title, box)

    def _add_appearance(self, now: PreferenceValues) -> None:
        self._heading("Appearance")
        names = list(_THEMES)
        self.theme = self._choice("Theme", list(_THEMES.values()), names.index(now.theme))
        self.theme.activated.connect(lambda number: self.theme_chosen.emit(names[number]))
        self.direction = self._choice("Graphs flow", list(_DIRECTIONS), now.is_on("sideways"))
        self.direction.activated.connect(lambda n: self.switched.emit("sideways", bool(n)))
        self._switch("Minimap", "Show it when the graph does not fit", "minimap", now)

    def _add_running(self, now: PreferenceValues) -> None:
        self._heading("Passes and runs")
        self._switch("Verify", "Check that each pass keeps the model's outputs", "verify", now)
        always = label(always_verified(), "help", wrap=True)
        always.setMinimumWidth(420)  # the form finds the row's height at this width
        self._form.addRow("", always)
        self.budget = QSpinBox(maximum=10**9, value=now.budget_mb, suffix=" MB", singleStep=256)
        configured(self.budget, accessibleName="Memory budget", showGroupSeparator=True)
        self.budget.valueChanged.connect(self.budget_chosen)
        about = label("of activations are kept from a run", "muted")
        self._form.addRow("Memory budget", row(self.budget, about, None, gap=8))

    def _add_hardware(self, target: Target) -> None:
        self._heading("Hardware")
        self.part, self.clock = PartBox(target), ClockBox(target)
        parts = button("Boards and parts…", self.parts_wanted.emit)
        self._form.addRow(
            "Board or part", row(configured(self.part, minimumWidth=180), parts, None)
        )
        self._form.addRow("Clock period", row(self.clock, None))
        self._form.addRow("Vivado and FINN", row(button("Tools…", self.tools_wanted.emit), None))

    def _add_folders(self, folders: Mapping[str, Path]) -> None:
        self._heading("Folders")
        for title, folder in folders.items():
            place = Elided(str(folder), action=partial(self.folder_wanted.emit, folder))
            self._form.addRow(title, row(place, None))
        self._clear = button("Clear the cache", self.clearing_wanted.emit)
        self._cache_size = label(style="muted")
        self._form.addRow("", row(self._clear, self._cache_size, None, gap=8))

    def show_cache(self, size: int) -> None:
        self._clear.setEnabled(size > 0)
        held = f"{byte_size(size)} of simulators and FINN's logs"
        self._cache_size.setText(held if size else "It is empty.")

    def refuse(self, message: str) -> None:
        show_line(self._note, message, "error")


def always_verified() -> str:
    names = listing(item.name for item in PASSES.values() if item.verifies_by_default)
    return f"Even without it, these are checked if the model runs: {names}."
