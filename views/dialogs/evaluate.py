"""The Evaluate dialog, which asks for the test set and a reference."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from PySide6.QtWidgets import QCheckBox, QWidget

from stitchboard.model.formats.arrays import array_names
from stitchboard.model.ir.history import History, Step
from stitchboard.passes.samples.reading import Reading
from stitchboard.views.dialogs.form import ONNX_FILES, FormDialog, PathField
from stitchboard.views.dialogs.samples import DataField, PixelOptions
from stitchboard.views.widgets.controls import Field, configured, container, dropdown

_FILE = 1  # among the choices of a reference: after None, and before the steps


class EvaluateRequest(NamedTuple):
    data: Path
    reading: Reading = Reading()
    reference: Path | Step | None = None


class EvaluateDialog(FormDialog):
    def __init__(
        self,
        parent: QWidget,
        history: History,
        last: EvaluateRequest | None,
        folder: Callable[[], Path],
    ) -> None:
        super().__init__(parent, "Evaluate accuracy", "Evaluate")
        self.setMinimumWidth(640)
        self._steps, self._reading = list(history.steps), Reading()
        self._has_one_input = len(history.model.graph.index.fed_inputs) == 1
        self.data = DataField(
            "Test set", "A .npz, .npy or CSV file, or a folder of pictures", folder
        )
        self.array = dropdown("Array", ())
        self.labels, self.classes = (
            configured(Field(), accessibleName=name, placeholderText=f"Automatic; or {hint}")
            for name, hint in (
                ("Labels", "an array, a column, a file, a folder of masks, or none"),
                ("Classes", "the labels in the order of the scores: cat, dog, …"),
            )
        )
        self.options = PixelOptions()
        titles = (f"The step “{step.title}”" for step in self._steps)
        self.reference = dropdown("Reference", ("None", "Another model", *titles))
        self.model = PathField("Reference model", "Such as the float model", ONNX_FILES, folder)
        self._model_row = container(self.model.with_button())
        self.every_step = QCheckBox("Evaluate every History step")
        self.every_step.setEnabled(len(self._steps) > 1)
        self.form.addRow("Test set", self.data.with_button())
        self.form.addRow("Array", self.array)
        self.form.addRow("Labels", self.labels)
        self.form.addRow("Classes", self.classes)
        self.form.addRow("Pixels", self.options)
        self.form.addRow("Reference", self.reference)
        self.form.addRow("", self._model_row)
        self.form.addRow("", self.every_step)
        self.data.textChanged.connect(self._follow_data)
        self.reference.currentIndexChanged.connect(self._follow_reference)
        self._follow_data()
        if last is not None:
            self._show(last)
        self._follow_reference()
        self.data.setFocus()

    def _follow_data(self) -> None:
        """Forgets what was chosen or answered for another test set."""
        path = self.data.path
        names = array_names(path) if path and self._has_one_input else []
        self.array.clear()
        self.array.addItems(["Automatic", *names])
        self.form.setRowVisible(self.array, len(names) > 2)
        self._show_reading(Reading())

    def _follow_reference(self) -> None:
        self.form.setRowVisible(self._model_row, self.reference.currentIndex() == _FILE)

    def _show_reading(self, reading: Reading) -> None:
        self._reading = reading
        self.options.show_reading(reading)
        self.array.setCurrentText("".join(reading.array[:1]))
        self.labels.setText(reading.labels)
        self.classes.setText(", ".join(reading.classes))

    def _show(self, last: EvaluateRequest) -> None:
        self.data.setText(str(last.data))
        self._show_reading(last.reading)
        if isinstance(last.reference, Path):
            self.model.setText(str(last.reference))
            self.reference.setCurrentIndex(_FILE)
        for place, step in enumerate(self._steps, _FILE + 1):
            if step is last.reference:
                self.reference.setCurrentIndex(place)

    @property
    def request(self) -> EvaluateRequest:
        array = (self.array.currentText(),) if self.array.currentIndex() > 0 else ()
        reading = replace(
            self.options.added_to(self._reading),
            array=array if self._has_one_input else self._reading.array,
            labels=self.labels.text().strip(' "'),
            classes=tuple(filter(None, map(str.strip, self.classes.text().split(",")))),
        )
        choices = (None, self.model.path, *self._steps)
        assert self.data.path is not None
        return EvaluateRequest(self.data.path, reading, choices[self.reference.currentIndex()])

    def accept(self) -> None:
        wants_file = self.reference.currentIndex() == _FILE
        if self.data.path is None:
            self.refuse("Choose the test set.")
        elif not os.path.exists(self.data.path):
            self.refuse(f"{self.data.path} does not exist. Correct it.")
        elif wants_file and not os.path.isfile(self.model.path or ""):
            self.refuse("Choose the file of the reference model, or None.")
        else:
            super().accept()
