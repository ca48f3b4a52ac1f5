"""The controls for choosing samples, and the dialog that asks where they are ambiguous."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QFileDialog, QHBoxLayout, QRadioButton, QWidget

from stitchboard.model.formats.pictures import PICTURE_SUFFIXES
from stitchboard.model.formats.tables import TABLE_SUFFIXES
from stitchboard.model.support.wording import printable
from stitchboard.passes.samples.reading import Order, Question, Reading, Scaling, divided_title
from stitchboard.views.dialogs.form import FormDialog, PathField
from stitchboard.views.widgets.controls import (
    button,
    column,
    configured,
    container,
    dropdown,
    label,
    literal,
    row,
    scrolling,
)

_SUFFIXES = (".npz", ".npy", ".pb", *TABLE_SUFFIXES, *PICTURE_SUFFIXES)
_FILTERS = f"Arrays, tables and pictures (*{' *'.join(_SUFFIXES)});;All files (*)"
_SCALINGS, _ORDERS = (None, *Scaling), (None, *Order)
_MOST_UNSCROLLED, _LONGEST_CHOICE = 10, 80


class DataField(PathField):
    """The path of a file of samples, or of a folder of pictures."""

    def __init__(self, name: str, placeholder: str, folder: Callable[[], Path]) -> None:
        super().__init__(name, placeholder, _FILTERS, folder)

    def with_button(self) -> QHBoxLayout:
        return row(self, button("File…", self.browse), button("Folder…", self._browse_folders))

    def _browse_folders(self) -> None:
        start = str(self.path or self._folder())
        if name := QFileDialog.getExistingDirectory(self, "A folder of pictures", start):
            self.setText(name)


class PixelOptions(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.scaling, self.axes = (
            dropdown(name, (item.title_text if item else "Automatic" for item in items))
            for name, items in (("Scaling", _SCALINGS), ("Layout", _ORDERS))
        )
        self.is_bgr = QCheckBox("BGR")
        scale, layout = label("Scale to", "muted"), label("Layout", "muted")
        self.setLayout(row(scale, self.scaling, layout, self.axes, self.is_bgr))

    def show_reading(self, reading: Reading) -> None:
        self.scaling.removeItem(len(_SCALINGS))
        if reading.full_scale:  # the answer to a question, which the list does not have
            self.scaling.addItem(divided_title(reading.full_scale), reading.full_scale)
        at = len(_SCALINGS) if reading.full_scale else _SCALINGS.index(reading.scaling)
        self.scaling.setCurrentIndex(at)
        self.axes.setCurrentIndex(_ORDERS.index(reading.layout))
        self.is_bgr.setChecked(reading.bgr)

    def added_to(self, reading: Reading) -> Reading:
        full_scale, layout = self.scaling.currentData(), _ORDERS[self.axes.currentIndex()]
        scaling = Scaling.UNIT if full_scale else _SCALINGS[self.scaling.currentIndex()]
        bgr = self.is_bgr.isChecked()
        return replace(reading, scaling=scaling, full_scale=full_scale, layout=layout, bgr=bgr)


class QuestionDialog(FormDialog):
    """Asks a question about the samples. No choice is made beforehand, so none is a default."""

    def __init__(self, parent: QWidget, question: Question, then: Callable[[str], object]) -> None:
        is_yes_or_no = len(question.choices) == 1
        action = "Yes" if is_yes_or_no else "Continue"
        super().__init__(parent, "A question about the samples", action)
        self.choices = {
            value: QRadioButton(literal(title[:_LONGEST_CHOICE]))
            for value, title in question.choices.items()
        }
        listed = container(column(*self.choices.values(), gap=8))
        self.body.insertWidget(0, label(printable(question.text), wrap=True))
        is_long = len(self.choices) > _MOST_UNSCROLLED
        self.body.insertWidget(1, scrolling(listed) if is_long else listed)
        self.go.setEnabled(False)
        self.buttons.button(self.buttons.StandardButton.Cancel).setAutoDefault(False)
        for choice in self.choices.values():
            choice.toggled.connect(lambda: configured(self.go, enabled=True, default=True))
            choice.setChecked(is_yes_or_no)
        if is_yes_or_no:
            listed.hide()
        self.accepted.connect(
            lambda: then(next(value for value, box in self.choices.items() if box.isChecked()))
        )
