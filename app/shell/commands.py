"""Commands as data, and the menus, shortcuts and palette entries that follow from them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu

from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.documents import Documents
from stitchboard.app.shell.settings import Settings
from stitchboard.views.dialogs.palette import PaletteEntry
from stitchboard.views.widgets.controls import icon

MENUS = ("File", "Edit", "Graph", "View", "Passes", "Run", "Hardware", "Help")
_NATIVE = QKeySequence.SequenceFormat.NativeText


@dataclass(frozen=True)
class Command:
    """A menu entry. With `when`, it is for the document in front, and `run` is given that."""

    id: str  # its menu and a name, such as "edit.undo"
    title: str
    run: Callable[..., object]
    keys: tuple[str, ...] = ()
    when: Callable[[Controller], object] | None = None
    icon: str = ""
    checked: Callable[[], bool] | None = None
    alias: str = ""  # its name on the command line
    submenu: str = ""
    toolbar: str = ""  # the text of its button, if it has one
    also_known_as: tuple[str, ...] = ()  # further names that the palette finds it by
    description: str = ""  # the palette searches it last
    ends_menu: bool = False  # its group comes after those of all other features

    @property
    def menu(self) -> str:
        return self.id.partition(".")[0].capitalize()

    @property
    def heading(self) -> str:
        """What the palette lists it under: its outermost submenu, or else its menu."""
        return self.submenu.partition("/")[0] or self.menu


Group = list[Command]


def is_open(_: Controller) -> bool:
    return True


def is_drawn(document: Controller) -> bool:
    return document.state.scene is not None


def is_editable(document: Controller) -> bool:
    return is_drawn(document) and document.state.read_only is None


def switch(settings: Settings, id: str, title: str, alias: str = "") -> Command:
    """The command that toggles the switch named by the second part of `id`."""
    name = id.partition(".")[2]
    is_on = partial(settings.switch, name)
    return Command(
        id, title, lambda: settings.set_switch(name, not is_on()), checked=is_on, alias=alias
    )


class Commands(QObject):
    """Every feature's commands, with an action for each."""

    about_to_run = Signal()  # a command for the document in front

    def __init__(self, window: QMainWindow, documents: Documents) -> None:
        super().__init__(window)
        self._window = window
        self._documents = documents
        self._menus: dict[str, QMenu] = {}
        self.listed: list[Command] = []
        self.actions: dict[str, QAction] = {}

    def add_groups(self, groups: Iterable[Group]) -> None:
        """Fills the menu bar. The groups of one menu keep their order."""
        for group in sorted(groups, key=lambda g: (MENUS.index(g[0].menu), g[-1].ends_menu)):
            for command in group:
                self._add(command, starts_group=command is group[0])
        self.recolour()

    def menu(self, path: str) -> QMenu:
        """The menu at a path such as "View/Theme". It is made on first use."""
        if path not in self._menus:
            parent, _, title = path.rpartition("/")
            holder = self.menu(parent) if parent else self._window.menuBar()
            self._menus[path] = QMenu(title if parent else f"&{title}", self._window)
            holder.addMenu(self._menus[path])
        return self._menus[path]

    def _add(self, command: Command, starts_group: bool) -> None:
        path = f"{command.menu}/{command.submenu}".rstrip("/")
        if starts_group:
            self.menu(path if path in self._menus else command.menu).addSeparator()
        action = QAction(command.title, self._window, checkable=command.checked is not None)
        action.setShortcuts([QKeySequence(keys) for keys in command.keys])
        action.setIconVisibleInMenu(False)
        action.setToolTip(f"{command.title.rstrip('…')} ({_keys(action)})")
        action.triggered.connect(lambda: self._run(command))
        self.menu(path).addAction(action)
        self.actions[command.id] = action
        self.listed.append(command)

    def run(self, id: str) -> None:
        """Runs a command, if it is enabled."""
        self.actions[id].trigger()

    def enabled(self, ids: Iterable[str]) -> list[QAction]:
        return [self.actions[id] for id in ids if self.actions[id].isEnabled()]

    def _is_enabled(self, command: Command) -> bool:
        front = self._documents.front
        return command.when is None or (front is not None and bool(command.when(front)))

    def _run(self, command: Command) -> None:
        if command.when is None:
            command.run()
        elif self._documents.front is not None:
            self.about_to_run.emit()
            command.run(self._documents.front)
        self.update()

    def recolour(self) -> None:
        for command in self.listed:
            if command.icon:
                self.actions[command.id].setIcon(icon(command.icon))

    def update(self) -> None:
        answers: dict[object, bool] = {}
        for command in self.listed:
            if command.when not in answers:  # many share theirs
                answers[command.when] = self._is_enabled(command)
            self.actions[command.id].setEnabled(answers[command.when])
            if command.checked is not None:
                self.actions[command.id].setChecked(command.checked())

    def entries(self) -> list[PaletteEntry]:
        """The palette's entries for what can run now, passes first."""
        usable = [c for c in self.listed if self._is_enabled(c) and c.id != "view.palette"]
        usable.sort(key=lambda command: (command.heading == "Preview", command.menu != "Passes"))
        return [
            PaletteEntry(
                c.title,
                c.heading,
                c.alias or _keys(self.actions[c.id]),
                partial(self._run, c),
                c.also_known_as,
                c.alias,
                c.description,
            )
            for c in usable
        ]

    def shortcuts(self) -> dict[str, list[tuple[str, str]]]:
        """The keys and title of each command that has keys, by menu."""
        found: dict[str, list[tuple[str, str]]] = {}
        for command in self.listed:
            keys = [item.toString(_NATIVE) for item in self.actions[command.id].shortcuts()]
            if keys:
                row = (", ".join(keys), command.title.rstrip("…"))
                found.setdefault(command.menu, []).append(row)
        return found


def _keys(action: QAction) -> str:
    return action.shortcut().toString(_NATIVE)
