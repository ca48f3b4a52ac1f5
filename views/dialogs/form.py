"""The bases of all dialogs, and a field for a path."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import (
    QAbstractSpinBox,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QWidget,
)

from stitchboard.model.ir.edits import Edit
from stitchboard.model.storage.tool_settings import typed_path
from stitchboard.model.support.errors import Error
from stitchboard.model.support.wording import printable
from stitchboard.views.state import DocumentState, Work
from stitchboard.views.widgets.controls import (
    Dropdown,
    Field,
    button,
    column,
    configured,
    dropdown,
    is_enter,
    label,
    row,
)

T = TypeVar("T")
MARGINS = (16, 14, 16, 14)  # around a dialog's contents
ONNX_FILES = "ONNX models (*.onnx *.ONNX);;All files (*)"


class Dialog(QDialog):
    """The base of all dialogs. Closing one deletes it."""

    def __init__(self, parent: QWidget, title: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)

    def event(self, event: QEvent) -> bool:
        """Grows with its wrapped text, for which Qt would squeeze the other rows."""
        is_handled = super().event(event)
        if event.type() == QEvent.Type.LayoutRequest and (layout := self.layout()) is not None:
            needed = layout.totalMinimumHeightForWidth(self.width())
            if (
                self.isVisible()
                and self.height() < needed <= self.screen().availableSize().height()
            ):
                self.resize(self.width(), needed)
        return is_handled


class FormDialog(Dialog):
    def __init__(self, parent: QWidget, title: str, action: str) -> None:
        super().__init__(parent, title)
        self.form = QFormLayout(horizontalSpacing=12, verticalSpacing=8)
        self.refusal = label(style="error", wrap=True)
        self.refusal.hide()
        kinds = QDialogButtonBox.StandardButton
        self.buttons = QDialogButtonBox(kinds.Ok | kinds.Cancel)
        self.go = self.buttons.button(kinds.Ok)
        self.go.setText(action)
        self.buttons.accepted.connect(self._submit)
        self.buttons.rejected.connect(self.reject)
        self.body = column(self.form, self.refusal, None, self.buttons, gap=12, margins=MARGINS)
        self.setLayout(self.body)
        self.setMinimumWidth(540)
        self.go.setDefault(True)
        self._guard = _NumberGuard(self)
        self._objection = ""  # to what was last submitted

    def showEvent(self, event: QShowEvent) -> None:
        for box in self.findChildren(QAbstractSpinBox):
            box.installEventFilter(self._guard)
        for field in self.findChildren(QLineEdit):
            field.textChanged.connect(self._withdraw_objection)
        super().showEvent(event)

    def _submit(self) -> None:
        self.accept()
        self._objection = self.refusal.text()

    def object_to_input(self, message: str) -> None:
        """Refuses until a field is edited."""
        self.refuse(message)
        self._objection = message

    def _withdraw_objection(self) -> None:
        if self._objection and self._objection == self.refusal.text():
            self.refuse("")
        self._objection = ""

    def refuse(self, message: str) -> None:
        self.refusal.setText(message)
        self.refusal.setVisible(bool(message))


class _NumberGuard(QObject):
    """A filter that blocks Enter in a box with no legal number: Qt would use an older one."""

    def eventFilter(self, box: QObject, event: QEvent) -> bool:
        if not is_enter(event) or not isinstance(box, QAbstractSpinBox) or box.hasAcceptableInput():
            return False
        dialog = self.parent()
        assert isinstance(dialog, FormDialog)
        low, high = (f"{box.property(end):,.15g}" for end in ("minimum", "maximum"))
        name = printable(box.accessibleName())
        dialog.object_to_input(f"{name}: give a number from {low} to {high}.")
        return True


class PathField(Field):
    def __init__(
        self, name: str, placeholder: str, filters: str | None, folder: Callable[[], Path]
    ) -> None:
        """Without `filters`, the field takes a folder."""
        super().__init__(placeholderText=placeholder, clearButtonEnabled=True)
        configured(self, accessibleName=name)
        self._filters = filters
        self._folder = folder

    @property
    def path(self) -> Path | None:
        return typed_path(self.text()) if self.text().strip(' "') else None

    def with_button(self) -> QHBoxLayout:
        return row(self, button("Browse…", self.browse))

    def browse(self) -> None:
        start = str(self.path or self._folder())
        if self._filters is None:
            name = QFileDialog.getExistingDirectory(self, self.accessibleName(), start)
        else:
            name, _ = QFileDialog.getOpenFileName(self, self.accessibleName(), start, self._filters)
        if name:
            self.setText(name)


class EditDialog(FormDialog):
    """A form for one edit. It stays open, and says why, while the edit is not legal."""

    chosen = Signal(object)

    def __init__(self, parent: QWidget, state: DocumentState, title: str, action: str) -> None:
        super().__init__(parent, title, action)
        self.state, self.scope = state, state.scope
        self.setMinimumWidth(440)
        self._is_ready, self._is_accept_pending = True, False
        self.finished.connect(lambda: state.work_withdrawn.emit(self))

    def prepare(self, compute: Callable[[], T], done: Callable[[T], object]) -> None:
        """Runs `compute` in the background and gives its result to `done`. Enter waits for it."""

        def arrive(result: T) -> None:
            was_accepted, self._is_accept_pending = self._is_accept_pending, False
            self._is_ready = True
            done(result)
            if was_accepted:
                self.accept()

        self._is_ready = False
        title = self.windowTitle()
        work = Work(
            self, title, lambda _: compute(), arrive, lambda f: self.object_to_input(str(f))
        )
        self.state.work_requested.emit(work)

    def build(self) -> Edit:
        """The edit that the form describes. Raises Error if it is not legal."""
        raise NotImplementedError

    def accept(self) -> None:
        if not self._is_ready:  # a quick Enter waits for what is being prepared
            self._is_accept_pending = True
            return
        try:
            edit = self.build()
        except Error as fault:
            self.refuse(str(fault))
        else:
            self.send(edit)

    def send(self, edit: Edit) -> None:
        super().accept()
        self.chosen.emit(edit)

    def add_field(self, name: str, text: str = "", hint: str = "") -> Field:
        field = configured(Field(), accessibleName=name, text=text, placeholderText=hint)
        self.form.addRow(name, field)
        return field

    def add_choice(self, name: str, texts: Iterable[str], current: str = "") -> Dropdown:
        box = dropdown(name, texts, current)
        self.form.addRow(name, box)
        return box
