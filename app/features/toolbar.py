"""The toolbar, with its Find field and its choice of colours."""

from collections.abc import Iterable

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QSizePolicy, QToolBar, QToolButton, QWidget

from stitchboard.app.shell.commands import Command, Commands, Group, is_drawn
from stitchboard.app.shell.feature import Feature, FeatureContext
from stitchboard.views.document.colour_chooser import ColourChooser
from stitchboard.views.document.find import FindBar
from stitchboard.views.widgets.controls import configured, icon
from stitchboard.views.widgets.theme import current

_ICON_GROUPS = (("file.open", "file.save"), ("edit.undo", "edit.redo"))
_BESIDE = Qt.ToolButtonStyle.ToolButtonTextBesideIcon


class _Toolbar(QToolBar):
    def __init__(self, commands: Commands, *widgets: QWidget) -> None:
        super().__init__("Toolbar")
        configured(self, objectName="toolbar", movable=False, toolButtonStyle=_BESIDE)
        self.setIconSize(QSize(18, 18))
        self.toggleViewAction().setVisible(False)
        actions = commands.actions
        for group in _ICON_GROUPS:
            for name in group:
                actions[name].setPriority(QAction.Priority.LowPriority)  # an icon without text
                self.addAction(actions[name])
            self.addSeparator()
        self._passes = configured(QToolButton(), text="Passes", toolButtonStyle=_BESIDE)
        self._passes.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self._passes.setMenu(commands.menu("Passes"))
        actions["passes.replay"].enabledChanged.connect(self._passes.setEnabled)
        self.addWidget(self._passes)
        for command in sorted(commands.listed, key=lambda command: command.id == "view.palette"):
            if command.toolbar:
                actions[command.id].setIconText(command.toolbar)
                self.addAction(actions[command.id])
        self.addSeparator()
        for widget in widgets:
            self.addWidget(widget)
        self._recolour()
        current.changed.connect(self._recolour)

    def _recolour(self) -> None:
        self._passes.setIcon(icon("auto-fix"))


class ToolbarFeature(Feature):
    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        self.find_bar, self.colour_chooser = FindBar(), ColourChooser()
        self.find_bar.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self.documents.front_changed.connect(self._follow_front)
        self._follow_front()

    def toolbar(self) -> QToolBar:
        return _Toolbar(self.commands, self.colour_chooser, self.find_bar)

    def command_groups(self) -> Iterable[Group]:
        find = self.find_bar
        yield [
            Command("edit.find", "Find", lambda _: find.begin(), ("Ctrl+F",), is_drawn),
            Command("edit.find-next", "Find next", lambda _: find.step(1), ("F3",), is_drawn),
        ]

    def _follow_front(self) -> None:
        front = self.documents.front
        for widget in (self.find_bar, self.colour_chooser):
            widget.bind(front.view if front else None)
