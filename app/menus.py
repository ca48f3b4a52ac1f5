"""Turns the commands into menus, a toolbar and palette entries."""

from collections.abc import Sequence

from PySide6.QtCore import QPoint, QSize, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QSizePolicy, QToolBar, QToolButton, QWidget

from stitchboard.app.commands import Command
from stitchboard.views.dialogs.palette import Entry
from stitchboard.views.widgets import configured, icon

_CONTEXT = (
    ("view.enter", "view.leave"),
    ("edit.select-same", "edit.copy-name"),
    ("view.fit", "view.slowest", "view.tidy", "file.export"),
)


class Menus:
    def __init__(self, window: QMainWindow, commands: Sequence[Command], find_bar: QWidget) -> None:
        self._window = window
        self._commands = commands
        self._menus: dict[str, QMenu] = {}
        self.actions: dict[str, QAction] = {}
        for command in commands:
            self._add(command)
            if command.id == "file.open":
                self.recent = self._menu("File/Open recent")
        self._passes = configured(
            QToolButton(), text="Passes", popupMode=QToolButton.ToolButtonPopupMode.InstantPopup
        )
        self.toolbar = self._build_toolbar(find_bar)

    def _menu(self, path: str) -> QMenu:
        if path not in self._menus:
            parent, _, title = path.rpartition("/")
            holder = self._menu(parent) if parent else self._window.menuBar()
            self._menus[path] = QMenu(title if parent else f"&{title}", self._window)
            holder.addMenu(self._menus[path])
        return self._menus[path]

    def _add(self, command: Command) -> None:
        menu = self._menu(command.menu)
        if command.starts_group:
            menu.addSeparator()
        action = QAction(command.title, self._window, checkable=command.checked is not None)
        action.setShortcuts([QKeySequence(keys) for keys in command.keys])
        action.setIconVisibleInMenu(False)
        action.setToolTip(f"{command.title.rstrip('…')} ({_keys(action)})")
        action.triggered.connect(lambda: command.run())
        menu.addAction(action)
        self.actions[command.id] = action

    def _build_toolbar(self, find_bar: QWidget) -> QToolBar:
        beside = Qt.ToolButtonStyle.ToolButtonTextBesideIcon
        toolbar = configured(
            QToolBar("Toolbar"), objectName="toolbar", movable=False, toolButtonStyle=beside
        )
        toolbar.setIconSize(QSize(18, 18))
        toolbar.toggleViewAction().setVisible(False)
        for group in (("file.open", "file.save"), ("edit.undo", "edit.redo")):
            toolbar.addActions([self.actions[name] for name in group])
            toolbar.addSeparator()
        self._passes.setToolButtonStyle(beside)
        self._passes.setMenu(self._menus["Passes"])
        toolbar.addWidget(self._passes)
        self.actions["view.palette"].setIconText("Commands")
        toolbar.addAction(self.actions["view.palette"])
        find_bar.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        toolbar.addWidget(find_bar)
        self._window.addToolBar(toolbar)
        return toolbar

    def recolour(self) -> None:
        self._passes.setIcon(icon("auto-fix"))
        for command in self._commands:
            if command.icon:
                self.actions[command.id].setIcon(icon(command.icon))

    def update(self) -> None:
        for command in self._commands:
            self.actions[command.id].setEnabled(command.enabled())
            if command.checked is not None:
                self.actions[command.id].setChecked(command.checked())
        self._passes.setEnabled(self._menus["Passes"].actions()[-1].isEnabled())

    def entries(self) -> list[Entry]:
        """What can run now, passes first."""
        usable = [c for c in self._commands if c.enabled() and c.id != "view.palette"]
        return [
            Entry(c.title, c.menu.rpartition("/")[2], c.alias or _keys(self.actions[c.id]), c.run)
            for c in sorted(usable, key=lambda command: command.menu != "Passes")
        ]

    def show_context(self, position: QPoint) -> None:
        menu = QMenu(self._window)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for group in _CONTEXT:
            menu.addActions(
                [self.actions[name] for name in group if self.actions[name].isEnabled()]
            )
            menu.addSeparator()
        menu.popup(position)


def _keys(action: QAction) -> str:
    return action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
