"""The base class of panels, which follow whichever document is in front."""

from typing import ClassVar

from PySide6.QtCore import QSize, Qt, Signal, SignalInstance
from PySide6.QtWidgets import QLabel, QWidget

from stitchboard.views.state import DocumentState
from stitchboard.views.widgets import theme
from stitchboard.views.widgets.controls import configured, label

_LEAST_HEIGHT = 30  # tabbed panels share the largest of theirs, which must not keep Problems tall
LEFT = Qt.DockWidgetArea.LeftDockWidgetArea
RIGHT = Qt.DockWidgetArea.RightDockWidgetArea
BOTTOM = Qt.DockWidgetArea.BottomDockWidgetArea


class Panel(QWidget):
    title: ClassVar[str]  # also the key of its stored place
    area: ClassVar[Qt.DockWidgetArea] = BOTTOM
    tab_order: ClassVar[int] = 9  # lowest first; equals keep the order of their features
    needs_height: ClassVar[bool] = True  # whether the bottom area grows while it is in front
    starts_closed: ClassVar[bool] = False  # until its feature first brings it forward

    command_requested = Signal(str)  # a command's id
    count_changed = Signal(int)  # to show after the title

    def __init__(self) -> None:
        super().__init__()
        configured(self, objectName="panel")
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        self.state: DocumentState | None = None
        self.is_in_front = False
        theme.current.changed.connect(self.refresh)

    def minimumSizeHint(self) -> QSize:
        least = super().minimumSizeHint()
        return QSize(least.width(), _LEAST_HEIGHT) if self.area == BOTTOM else least

    def set_in_front(self, is_in_front: bool) -> None:
        """Notes whether it can be seen, so that a hidden panel can skip costly work."""
        was, self.is_in_front = self.is_in_front, is_in_front
        if is_in_front and not was:
            self.refresh()

    def bind(self, state: DocumentState | None) -> None:
        for signal, slot in self._connections():
            signal.disconnect(slot)
        self.state = state
        for signal, slot in self._connections():
            signal.connect(slot)
        self.refresh()

    def _connections(self) -> list[tuple[SignalInstance, object]]:
        return [] if self.state is None else self.connections(self.state)

    def connections(self, state: DocumentState) -> list[tuple[SignalInstance, object]]:
        return [
            (state.scene_changed, self.refresh),
            (state.selection_changed, self.follow_selection),
        ]

    def refresh(self) -> None:
        """Shows the current `state`."""

    def follow_selection(self) -> None:
        """Shows the shared selection."""


def hint(text: str = "") -> QLabel:
    """The label that an empty panel shows."""
    made = label(text, "muted", wrap=True)
    made.setAlignment(Qt.AlignmentFlag.AlignCenter)
    made.setMargin(10)
    return made
