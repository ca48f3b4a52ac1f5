"""The part and the clock that the user builds for, and the controls that choose them."""

import re
from collections.abc import Callable

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent, QValidator
from PySide6.QtWidgets import QComboBox, QDoubleSpinBox

from stitchboard.model.design_target import FINN_LAYERS, LAYERS
from stitchboard.model.parts import (
    DEFAULT_BOARD,
    DEFAULT_CLOCK_NS,
    Part,
    find_part,
    known_parts,
    shipped_parts,
)
from stitchboard.model.support.errors import Error
from stitchboard.views.widgets.controls import Dropdown, configured, is_enter, tooltip

LAYER_TITLES = dict(zip(LAYERS, ("FINN's layers", "Built-in layers"), strict=True))
_CLOCK_RANGE = (0.5, 1000.0)


class Target(QObject):
    """The chosen part, clock and layers. A window has one, so that its views agree."""

    changed = Signal()
    parts_changed = Signal()  # the user has edited their own parts
    refused = Signal(str)

    def __init__(self, part: str = DEFAULT_BOARD, clock_ns: str = "", layers: str = "") -> None:
        super().__init__()
        self.layers = layers if layers in LAYERS else FINN_LAYERS
        try:
            self.part = find_part(part)
        except Error:
            self.part = next(item for item in shipped_parts() if item.board == DEFAULT_BOARD)
        try:
            self.clock_ns = float(clock_ns)
        except ValueError:
            self.clock_ns = DEFAULT_CLOCK_NS
        if not _CLOCK_RANGE[0] <= self.clock_ns <= _CLOCK_RANGE[1]:
            self.clock_ns = DEFAULT_CLOCK_NS

    def choose_part(self, text: str) -> bool:
        """Returns whether the text names a part."""
        try:
            part = find_part(text)
        except Error as fault:
            self.refused.emit(str(fault))
            return False
        if part != self.part:
            self.part = part
            self.changed.emit()
        return True

    def reread_parts(self) -> None:
        self.parts_changed.emit()
        known = {part.title for part in known_parts()}
        self.choose_part(self.part.title if self.part.title in known else self.part.name)

    def choose_clock(self, clock_ns: float) -> None:
        if clock_ns != self.clock_ns:
            self.clock_ns = clock_ns
            self.changed.emit()

    def choose_layers(self, layers: str) -> None:
        if layers != self.layers:
            self.layers = layers
            self.changed.emit()


def resources_text(part: Part) -> str:
    if part.resources is None:
        return "resources not known"
    return ", ".join(f"{count:,} {name}" for name, count in part.resources.items() if count)


class PartBox(QComboBox):
    """A box for a board from the list, or any part name typed in."""

    answered = Signal()  # the first choice after `ask`

    def __init__(self, target: Target) -> None:
        super().__init__(editable=True, maxVisibleItems=20, minimumContentsLength=10)
        configured(self, accessibleName="Board or part", objectName="part")
        self.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self._target = target
        self._suits: Callable[[Part], object] = lambda _: True
        self.is_asking = False
        self._fill()
        self.textActivated.connect(self._choose)
        field = self.lineEdit()
        assert field is not None
        field.editingFinished.connect(self._choose)
        target.changed.connect(self._follow)
        target.parts_changed.connect(self._fill)

    def list_only(self, suits: Callable[[Part], object]) -> None:
        self._suits = suits
        self._fill()

    def ask(self) -> None:
        """Shows no part until one is chosen here."""
        self.is_asking = True
        field = self.lineEdit()
        assert field is not None
        field.setPlaceholderText("Choose a board")
        self.setMinimumContentsLength(len(field.placeholderText()))
        self.setFocus()
        self._follow()

    def _fill(self) -> None:
        try:
            parts = known_parts()
        except Error:  # choosing a part tells why
            parts = shipped_parts()
        self.clear()
        for row, part in enumerate(filter(self._suits, parts)):
            self.addItem(part.title)
            tip = tooltip(part.name, resources_text(part))
            self.setItemData(row, tip, Qt.ItemDataRole.ToolTipRole)
        self._follow()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Keeps the Enter that chooses another part from also closing a dialog."""
        is_choice = is_enter(event) and self.currentText() != self._title
        super().keyPressEvent(event)
        if is_choice:
            event.accept()

    @property
    def _title(self) -> str:
        return "" if self.is_asking else self._target.part.title

    def _choose(self) -> None:
        if self.currentText() != self._title:
            is_answer = self._target.choose_part(self.currentText()) and self.is_asking
            self.is_asking &= not is_answer
            self._follow()
            if is_answer:
                self.answered.emit()

    def _follow(self) -> None:
        part = self._target.part
        self.setCurrentIndex(self.findText(self._title))
        self.setEditText(self._title)
        self.setToolTip("" if self.is_asking else tooltip(part.name, resources_text(part)))


class LayersBox(Dropdown):
    """The switch between the estimates of FINN's layers and those of the built-in ones."""

    def __init__(self, target: Target) -> None:
        super().__init__()
        tip = "Whose layers to estimate and fold for. Stitch and Deploy then build those."
        configured(self, accessibleName="Layers", toolTip=tip)
        self.addItems(["FINN", "Built-in"])
        self.setFixedWidth(self.fontMetrics().horizontalAdvance("Built-in") + 44)
        self._target = target
        self._follow()
        self.activated.connect(lambda place: target.choose_layers(LAYERS[place]))
        target.changed.connect(self._follow)

    def _follow(self) -> None:
        self.setCurrentIndex(LAYERS.index(self._target.layers))


class ClockBox(QDoubleSpinBox):
    """A box that shows the clock period, and also takes a frequency in MHz."""

    def __init__(self, target: Target) -> None:
        super().__init__(decimals=3, singleStep=0.5)
        configured(self, accessibleName="Clock period", keyboardTracking=False)
        self.setRange(*_CLOCK_RANGE)
        self.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
        self._target = target
        self._follow()
        self.valueChanged.connect(target.choose_clock)
        target.changed.connect(self._follow)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Keeps the Enter that chooses another clock from also closing a dialog."""
        is_choice = is_enter(event) and self.text() != self.textFromValue(self.value())
        super().keyPressEvent(event)
        if is_choice:
            event.accept()

    def focusOutEvent(self, event: QFocusEvent) -> None:
        """Says so when what was typed is no period, since the box goes back to the last one."""
        is_lost = not self.hasAcceptableInput()
        super().focusOutEvent(event)
        if is_lost:
            low, high = _CLOCK_RANGE
            self._target.refused.emit(f"The clock period must be from {low:g} to {high:,g} ns.")

    def textFromValue(self, value: float) -> str:
        return f"{value:g} ns"

    def valueFromText(self, text: str) -> float:
        return _period(text) or self.value()

    def validate(self, text: str, position: int) -> tuple[QValidator.State, str, int]:
        states = QValidator.State
        return (states.Acceptable if _period(text) else states.Intermediate), text, position

    def _follow(self) -> None:
        self.setValue(self._target.clock_ns)
        self.setToolTip(f"{1000 / self._target.clock_ns:,.4g} MHz. Type a period in ns, or MHz.")


def _period(text: str) -> float | None:
    typed = re.fullmatch(r"\s*([0-9]*[.,]?[0-9]+)\s*(ns|mhz)?\s*", text.lower())
    number = float(typed[1].replace(",", ".")) if typed else 0
    period = 1000 / number if typed and number and typed[2] == "mhz" else number
    return period if _CLOCK_RANGE[0] <= period <= _CLOCK_RANGE[1] else None
