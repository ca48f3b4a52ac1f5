"""The dialogs that ask what to build for and what to update from, and the one for the outcome."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QFormLayout, QWidget

from stitchboard.model.design_target import typed_fps
from stitchboard.model.support.wording import printable
from stitchboard.passes.flow.compilation import SHARE, CompileRequest
from stitchboard.passes.flow.stages import NextStep
from stitchboard.views.dialogs.form import MARGINS, ONNX_FILES, Dialog, FormDialog, PathField
from stitchboard.views.dialogs.samples import DataField
from stitchboard.views.widgets.controls import (
    Field,
    button,
    column,
    configured,
    container,
    label,
    row,
    scrolling,
)
from stitchboard.views.widgets.target import ClockBox, PartBox, Target

Folder = Callable[[], Path]
_SUMMARY_WIDTH, _TALLEST = 680, 440


def _test_set(form: QFormLayout, last: Path | None, folder: Folder) -> DataField:
    field = DataField("Test set", "Optional: a .npz, .npy or CSV file, or pictures", folder)
    field.setText(str(last or ""))
    form.addRow("Test set", field.with_button())
    return field


def _missing(field: PathField) -> str:
    is_missing = field.path is not None and not os.path.exists(field.path)
    return printable(f"{field.path} does not exist. Correct it.") if is_missing else ""


class BoardDialog(FormDialog):
    """Asks for the board and the clock. Nothing is chosen until it is accepted."""

    def __init__(
        self, parent: QWidget, title: str, purpose: str, usual: Target, action: str = ""
    ) -> None:
        super().__init__(parent, title, action or title)
        self.target = Target(usual.part.title, str(usual.clock_ns))
        self.part, self.clock = PartBox(self.target), ClockBox(self.target)
        self._is_refused = False
        self.go.setObjectName("primary")
        self.form.addRow(label(purpose, "muted", wrap=True))
        self.form.addRow("Board or part", row(configured(self.part, minimumWidth=200), None))
        self.form.addRow("Clock period", row(configured(self.clock, minimumWidth=200), None))
        self.target.refused.connect(self._refuse_target)
        self.target.changed.connect(partial(self._refuse_target, ""))
        self.part.answered.connect(partial(self._refuse_target, ""))
        self.part.setFocus()

    def _refuse_target(self, reason: str) -> None:
        self._is_refused = bool(reason)
        self.refuse(printable(reason))

    def fault(self) -> str:
        return ""

    def accept(self) -> None:
        if isinstance(typing := self.focusWidget(), PartBox | ClockBox):
            typing.clearFocus()  # which takes what was typed
            typing.setFocus()
        if self._is_refused:  # a box has gone back to its last value, unnoticed so far
            self._is_refused = False
        elif fault := "Choose the board." * self.part.is_asking or self.fault():
            self.refuse(fault)
        else:
            super().accept()


class CompileDialog(BoardDialog):
    def __init__(
        self,
        parent: QWidget,
        usual: Target,
        fps: float | None,
        offers: Collection[NextStep],
        data: Path | None,
        folder: Folder,
    ) -> None:
        purpose = "Lowers, folds and sizes the design, and checks its speed in Verilator."
        super().__init__(parent, "Compile", purpose, usual)
        self.setMinimumWidth(620)
        self.speed = configured(Field(f"{fps:.10g}" if fps else ""), accessibleName="Frames/s")
        self.speed.setFixedWidth(200)
        otherwise = label(f"Empty: the fastest that fits in {SHARE:.0%} of the device", "muted")
        self.form.addRow("Frames per second", row(self.speed, otherwise, None, gap=10))
        self.data = _test_set(self.form, data, folder)
        self.pixels = QCheckBox("Take pixels from 0 to 255; the model was trained on 0 to 1")
        self.top_1 = QCheckBox("Give the best label, and not the scores")
        for offer, title, box in (
            (NextStep.SCALE, "Input", self.pixels),
            (NextStep.TOP_K, "Output", self.top_1),
        ):
            if offer in offers:
                self.form.addRow(title, box)

    def restore(self, request: CompileRequest) -> None:
        """Shows what was entered for an earlier attempt."""
        self.target.choose_part(request.part or self.target.part.title)
        self.target.choose_clock(request.clock_ns or self.target.clock_ns)
        self.speed.setText(f"{request.target_fps:.10g}" if request.target_fps else "")
        # A box that is not on offer has no place in the form.
        self.pixels.setChecked(request.pixels and self.isAncestorOf(self.pixels))
        self.top_1.setChecked(request.top_k is not None and self.isAncestorOf(self.top_1))

    @property
    def fps(self) -> float:
        """0 for none. Raises ValueError."""
        return typed_fps(self.speed.text()) or 0

    def fault(self) -> str:
        try:
            _ = self.fps
        except ValueError:
            return "Give the frames per second as a number above 0, such as 20000 or 29.97."
        return _missing(self.data)


class UpdateDialog(FormDialog):
    def __init__(
        self, parent: QWidget, export: Path | None, data: Path | None, folder: Folder
    ) -> None:
        super().__init__(parent, "Update from a new export", "Update")
        self.setMinimumWidth(620)
        self.go.setObjectName("primary")
        purpose = (
            "Repeats this design's steps on retrained weights, with the same folding and edits. "
            "Undo brings the old design back."
        )
        self.export = PathField("New export", "The retrained model", ONNX_FILES, folder)
        self.export.setText(str(export or ""))
        self.form.addRow(label(purpose, "muted", wrap=True))
        self.form.addRow("New export", self.export.with_button())
        self.data = _test_set(self.form, data, folder)
        self.export.setFocus()
        self.export.selectAll()

    def accept(self) -> None:
        is_empty = self.export.path is None
        if (
            fault := "Choose the new export." * is_empty
            or _missing(self.export)
            or _missing(self.data)
        ):
            self.refuse(fault)
        else:
            super().accept()


class SummaryDialog(Dialog):
    """Lines with headings, and the steps that may follow."""

    def __init__(
        self,
        parent: QWidget,
        title: str,
        lines: Iterable[tuple[str, str]],
        actions: Mapping[str, Callable[[], object]],
    ) -> None:
        super().__init__(parent, printable(title))
        form = QFormLayout(horizontalSpacing=14, verticalSpacing=8)
        form.setContentsMargins(0, 0, 0, 0)
        for heading, text in lines:
            style = heading.lower() if heading in ("Warning", "Error") else ""
            shown = label(printable(text), style, wrap=True, selectable=True)
            form.addRow(label(printable(heading), "muted"), shown)
        page = container(form, "dialog-page")

        def follow(action: Callable[[], object]) -> None:
            self.accept()
            action()

        buttons = [button(text, partial(follow, action)) for text, action in actions.items()]
        close = button("Close", self.accept, "primary")
        self.setLayout(column(scrolling(page), row(None, *buttons, close), gap=12, margins=MARGINS))
        close.setDefault(True)
        close.setFocus()
        page.ensurePolished()
        self.resize(_SUMMARY_WIDTH, min(page.heightForWidth(_SUMMARY_WIDTH - 40), _TALLEST) + 84)
