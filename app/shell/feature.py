"""What a feature can add to the window, and what it may use."""

from collections.abc import Iterable
from typing import ClassVar, NamedTuple

from PySide6.QtWidgets import QMenu, QToolBar, QWidget

from stitchboard.app.shell.commands import Commands, Group
from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.docks import Docks
from stitchboard.app.shell.documents import Documents
from stitchboard.app.shell.messages import Messenger
from stitchboard.app.shell.settings import Settings
from stitchboard.app.shell.tasks import Tasks
from stitchboard.views.widgets.panel import Panel
from stitchboard.views.widgets.target import Target


class FeatureContext(NamedTuple):
    """The services that features share."""

    parent: QWidget  # for dialogs
    documents: Documents
    tasks: Tasks
    messages: Messenger
    settings: Settings
    target: Target
    commands: Commands
    docks: Docks


class Feature:
    """A part of the window: its panels, its commands, and what it does with each document."""

    CONTEXT_MENU: ClassVar[tuple[tuple[str, ...], ...]] = ()  # groups of command ids
    GRAPH_MENU: ClassVar[tuple[tuple[str, ...], ...]] = ()  # and those while nothing is selected

    def __init__(self, context: FeatureContext, *panels: Panel) -> None:
        self.parent, self.documents, self.tasks = context.parent, context.documents, context.tasks
        self.messages, self.settings = context.messages, context.settings
        self.target, self.commands, self.docks = context.target, context.commands, context.docks
        self.panels = panels

    def command_groups(self) -> Iterable[Group]:
        """Its commands, in the groups that a menu puts separators between."""
        return ()

    def start(self) -> None:
        """Finishes setting up, once every feature's commands and panels are in the window."""

    def welcome_page(self) -> QWidget | None:
        """The page to show while no document is open."""
        return None

    def toolbar(self) -> QToolBar | None:
        return None

    def watch(self, document: Controller) -> None:
        """Connects to a document that has just opened."""

    def extend_context_menu(self, menu: QMenu, document: Controller) -> None:
        """Adds the entries that depend on what was clicked."""

    def may_quit(self) -> bool:
        """Whether the window may close. It may ask the user."""
        return True

    def stop(self) -> None:
        """Cleans up after the window has closed its documents and ended its tasks."""
