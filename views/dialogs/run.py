"""The Run and Simulate dialogs, which share the choice of inputs."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QScrollArea, QSpinBox, QWidget

from stitchboard.model.formats.arrays import array_names
from stitchboard.model.formats.pictures import is_picture
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.execution.inputs import open_sizes
from stitchboard.passes.samples.ports import Port, ports_of
from stitchboard.passes.samples.reading import Reading, Scaling
from stitchboard.passes.samples.request import RunRequest, Source
from stitchboard.passes.samples.typed import is_typed
from stitchboard.passes.simulation.simulate import MOST_STALL_PERCENT, SimulationSettings
from stitchboard.views.dialogs.form import FormDialog
from stitchboard.views.dialogs.samples import DataField, PixelOptions
from stitchboard.views.widgets.controls import (
    Elided,
    column,
    configured,
    container,
    dropdown,
    label,
    row,
)

_MOST_UNSCROLLED = 4
_AUTOMATIC = "Automatic"


class InputRow(QWidget):
    def __init__(self, port: Port, source: Source | None, folder: Callable[[], Path]) -> None:
        super().__init__()
        self._port = port
        self.file = DataField(port.name, "Random values; or a file, or numbers: 1, 2, 3", folder)
        self.options = PixelOptions()
        self.array = dropdown("Array", (), minimumWidth=260)
        self._archive = container(row(label("Array", "muted"), self.array, None))
        title = row(Elided(port.name, "strong"), Elided(port.facts.summary, "muted"), None, gap=10)
        self.setLayout(column(title, self.file.with_button(), self.options, self._archive))
        self._reading = Reading()  # it keeps the answers that have no control here
        self._follow_file()
        self.file.textChanged.connect(self._follow_file)
        if source is not None:
            self.file.setText(str(source.origin))
            self._reading = source.reading
            self.options.show_reading(source.reading)
            self.array.setCurrentText("".join(source.reading.array[:1]))

    @property
    def path(self) -> Path | None:
        return None if is_typed(self.file.text()) else self.file.path

    def _follow_file(self) -> None:
        path, port, self._reading = self.path, self._port, Reading()
        if path is not None and is_picture(path) and port.integers is None and port.span is None:
            self._reading = Reading(scaling=Scaling.UNIT)  # the commonest, and in plain sight
        self.options.show_reading(self._reading)
        self.options.setVisible(path is not None)
        names = array_names(path) if path else []
        self.array.clear()
        self.array.addItems([_AUTOMATIC, *names])
        self._archive.setVisible(len(names) > 1)

    @property
    def source(self) -> Source | None:
        if self.path is None:
            return Source(self.file.text()) if is_typed(self.file.text()) else None
        array = (self.array.currentText(),) if self.array.currentIndex() > 0 else ()
        return Source(self.path, replace(self.options.added_to(self._reading), array=array))


def _whole_number(
    name: str, value: int, least: int, suffix: str = "", most: int = 10**9
) -> QSpinBox:
    box = QSpinBox(minimum=least, maximum=most, value=value, suffix=suffix)
    return configured(box, accessibleName=name, maximumWidth=130, showGroupSeparator=True)


class RunDialog(FormDialog):
    def __init__(
        self,
        parent: QWidget,
        analysis: Analysis,
        last: RunRequest,
        budget_mb: int,
        folder: Callable[[], Path],
    ) -> None:
        super().__init__(parent, "Run the model", "Run")
        last = last.following(analysis)
        self.inputs = {
            port.name: InputRow(port, last.sources.get(port.name), folder)
            for port in ports_of(analysis)
        }
        for item in self.inputs.values():
            item.file.textChanged.connect(lambda _, item=item: self._share_archive(item))
        listed = container(column(*self.inputs.values(), gap=12))
        if len(self.inputs) > _MOST_UNSCROLLED:
            scroller = QScrollArea(widgetResizable=True)
            scroller.setWidget(listed)
            listed = scroller
        self.body.insertWidget(0, listed)
        self._last, self.only_sample = last, QCheckBox(f"Only sample {last.sample or 0:,}")
        self.only_sample.setChecked(last.sample is not None)
        self.form.addRow(self.only_sample)
        self.form.setRowVisible(self.only_sample, last.sample is not None)
        for item in self.inputs.values():
            item.file.textChanged.connect(self._forget_sample)
        self.seed = _whole_number("Seed", last.seed, 0)
        self.form.addRow("Seed of random values", self.seed)
        self.sizes = {
            name: _whole_number(name, last.sizes.get(name, size), 1)
            for name, size in open_sizes(analysis).items()
        }
        for name, box in self.sizes.items():
            self.form.addRow(Elided(f"Random {name}"), box)
        self.budget = _whole_number("Memory budget", budget_mb, 0, " MB")
        self.form.addRow("Keep activations up to", self.budget)
        if self.inputs:
            next(iter(self.inputs.values())).file.setFocus()

    def _forget_sample(self) -> None:
        self.only_sample.setChecked(False)
        self.form.setRowVisible(self.only_sample, False)

    def _share_archive(self, chosen: InputRow) -> None:
        """Gives a .npz to the other empty inputs for which it has arrays."""
        names = array_names(chosen.path) if chosen.path else []
        is_for_all = len(names) >= len(self.inputs) and self.inputs.keys().isdisjoint(names)
        for name, item in self.inputs.items():
            if not item.file.text() and (is_for_all or name in names):
                item.file.setText(chosen.file.text())

    @property
    def request(self) -> RunRequest:
        sources = {name: item.source for name, item in self.inputs.items() if item.source}
        sizes = {name: box.value() for name, box in self.sizes.items()}
        sample = self._last.sample if self.only_sample.isChecked() else None
        return RunRequest(sources, self.seed.value(), sizes, tuple(self.inputs), sample)

    def accept(self) -> None:
        paths = filter(None, (item.path for item in self.inputs.values()))
        if missing := [path for path in paths if not os.path.exists(path)]:
            self.refuse(f"{missing[0]} is not a file. Correct it, or empty it for random values.")
        else:
            super().accept()


class SimulateDialog(RunDialog):
    def __init__(
        self,
        parent: QWidget,
        analysis: Analysis,
        last: RunRequest,
        settings: SimulationSettings,
        folder: Callable[[], Path],
    ) -> None:
        super().__init__(parent, analysis, last, 0, folder)
        self.setWindowTitle("Simulate the built-in layers")
        self.go.setText("Simulate")
        self.form.setRowVisible(self.budget, False)
        self.stalls = _whole_number(
            "Random stalls", settings.stall_percent, 0, " %", MOST_STALL_PERCENT
        )
        self.stalls.setToolTip("The share of cycles in which each input and each output pauses.")
        self.cycle_limit = _whole_number(
            "Cycle limit", settings.cycle_limit or 0, 0, most=2 * 10**9
        )
        configured(self.cycle_limit, singleStep=100_000, specialValueText="Automatic")
        self.form.addRow("Random stalls", self.stalls)
        self.form.addRow("Cycle limit", self.cycle_limit)

    @property
    def settings(self) -> SimulationSettings:
        return SimulationSettings(
            stall_percent=self.stalls.value(), cycle_limit=self.cycle_limit.value() or None
        )
