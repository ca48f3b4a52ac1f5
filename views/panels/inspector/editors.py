"""One editor for each type of value. Each reports a finished change once."""

from collections.abc import Callable, Sequence
from typing import Any

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QFocusEvent, QKeyEvent
from PySide6.QtWidgets import QCompleter, QPlainTextEdit

from stitchboard.model.support.wording import printable
from stitchboard.views.widgets.controls import Dropdown, Field, is_enter

DATATYPES = (
    *("BINARY", "BIPOLAR", "TERNARY", "FLOAT16", "FLOAT32"),
    *(f"{kind}{bits}" for kind in ("INT", "UINT") for bits in (2, 3, 4, 8, 16, 32)),
)
_NARROWEST = 50
_KEY_PAUSE = 450  # ms; keys pressed within this make one change


def reset_entry_row(*fields: Field) -> None:
    """Marks an entry row's text as used, so that the rebuilt page has it empty and focused."""
    for field in fields:
        field.setModified(False)
    fields[0].setFocus()


class TextEditor(Field):
    def __init__(
        self, text: str, placeholder: str, commit: Callable[[str], None], offers: Sequence[str] = ()
    ) -> None:
        super().__init__(placeholderText=placeholder, maxLength=1 << 24)
        self._stored = text
        self._commit = commit
        self.setText(text)
        self.setCursorPosition(0)
        self.setMinimumWidth(_NARROWEST)
        self.editingFinished.connect(self.finish)
        if offers:
            completer = QCompleter(list(offers), self)
            completer.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
            self.setCompleter(completer)
            completer.activated.connect(self._take_offer)

    def _take_offer(self) -> None:
        self.setModified(True)
        self.finish()

    def finish(self) -> None:
        if self.isModified():
            self.setModified(False)
            self._commit(self.text())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.setText(self._stored)
        else:
            super().keyPressEvent(event)


class DocEditor(QPlainTextEdit):
    """An editor of several lines. Leaving it, or Ctrl+Enter, finishes the change."""

    def __init__(self, text: str, commit: Callable[[str], None]) -> None:
        super().__init__(text, tabChangesFocus=True, placeholderText="Add a description")
        self._commit = commit
        self.setFixedHeight(84 if text else 48)

    def finish(self) -> None:
        if self.document().isModified():
            self.document().setModified(False)
            self._commit(self.toPlainText())

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        if event.reason() is not Qt.FocusReason.PopupFocusReason:
            self.finish()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if is_enter(event) and event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.finish()
        else:
            super().keyPressEvent(event)


class ChoiceEditor(Dropdown):
    def __init__(
        self,
        choices: Sequence[tuple[Any, str]],
        value: Any,
        placeholder: str,
        commit: Callable[[Any], None],
    ) -> None:
        super().__init__()
        self._values = [choice for choice, _ in choices]
        self._commit = commit
        self._by_key = False
        self.setPlaceholderText(printable(placeholder))
        self.setMinimumWidth(_NARROWEST)  # or Qt insists on room for the whole placeholder
        self.addItems([text for _, text in choices])
        self._sent = self._values.index(value) if value in self._values else -1
        self.setCurrentIndex(self._sent)
        self._pause = QTimer(self, singleShot=True, interval=_KEY_PAUSE)
        self._pause.timeout.connect(self.finish)
        self.activated.connect(self._chosen)

    def _chosen(self) -> None:
        if self._by_key:
            self._pause.start()
        else:
            self.finish()

    def finish(self) -> None:
        self._pause.stop()
        if self.currentIndex() != self._sent:
            self._sent = self.currentIndex()
            self._commit(self._values[self._sent])

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if is_enter(event):
            self.finish()
            return
        self._by_key = True
        super().keyPressEvent(event)
        self._by_key = False

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        if self._pause.isActive():
            self.finish()
