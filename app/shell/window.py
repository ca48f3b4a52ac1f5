"""The main window. It makes the shared services, and takes all else from its features."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from PySide6.QtCore import QPoint, QSize, Qt, QTimer, Signal
from PySide6.QtGui import (
    QCloseEvent,
    QDragEnterEvent,
    QDropEvent,
    QGuiApplication,
    QIcon,
    QResizeEvent,
)
from PySide6.QtWidgets import QApplication, QMainWindow, QMenu, QStackedWidget

from stitchboard.app.shell.commands import Commands
from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.docks import Docks
from stitchboard.app.shell.documents import Documents
from stitchboard.app.shell.feature import Feature, FeatureContext
from stitchboard.app.shell.messages import Faults, Messenger
from stitchboard.app.shell.settings import Settings
from stitchboard.app.shell.status import Status
from stitchboard.app.shell.tasks import Tasks
from stitchboard.model.ops.registry import load_ops
from stitchboard.model.support.wording import printable
from stitchboard.passes.registry import PLUGIN_FAULTS
from stitchboard.views.dialogs.messages import tell
from stitchboard.views.widgets.controls import next_turn
from stitchboard.views.widgets.notice import Toast
from stitchboard.views.widgets.target import Target
from stitchboard.views.widgets.theme import RESOURCES, apply_theme

F = TypeVar("F", bound=Feature)
_FRAME = QSize(8, 40)  # what the window manager adds around it
_FIRST_SIZE = QSize(1500, 940)


class MainWindow(QMainWindow):
    closed = Signal()

    def __init__(
        self, settings: Settings, build_features: Callable[[FeatureContext], list[Feature]]
    ) -> None:
        super().__init__()
        self.setAcceptDrops(True)
        self.setMinimumSize(860, 560)
        self.setWindowIcon(QIcon(str(RESOURCES / "icons" / "app.svg")))
        self.settings = settings
        self._restyle()  # first, or every widget would be styled twice
        self._pages = QStackedWidget()
        self._pages.setMinimumSize(360, 230)  # or the hidden welcome page would hold back the docks
        self.setCentralWidget(self._pages)
        self.toast = Toast(self._pages)
        self.messages = messages = Messenger(self, self.toast)
        self.faults = Faults(self, messages)
        self.target = Target(settings.text("target/part"), settings.text("target/clock_ns"))
        self.tasks = tasks = Tasks(self, messages.report)
        self.documents = documents = Documents(tasks, messages, settings)
        documents.setTabBarAutoHide(True)  # the title and the breadcrumb name a single model
        self.commands = Commands(self, documents)
        self.docks = Docks(self, settings.window("panels"), self._canvas_height)
        self.features = build_features(
            FeatureContext(
                self, documents, tasks, messages, settings, self.target, self.commands, self.docks
            )
        )
        self._install_features()
        self.status = Status(tasks, self.target)
        self.setStatusBar(self.status)
        self._connect()
        if not self.restoreGeometry(settings.window("geometry")):
            self.resize((self.screen().availableSize() - _FRAME).boundedTo(_FIRST_SIZE))
        self._follow_front()
        if faults := [*PLUGIN_FAULTS, *load_ops()[1]]:
            tell(self, "A plug-in was not loaded", "\n".join(faults))

    def feature(self, kind: type[F]) -> F:
        return next(feature for feature in self.features if isinstance(feature, kind))

    def _install_features(self) -> None:
        features = self.features
        for page in filter(None, (feature.welcome_page() for feature in features)):
            self._pages.addWidget(page)
        self._pages.addWidget(self.documents)
        self.docks.add_panels(panel for feature in features for panel in feature.panels)
        for panel in self.docks.panels.values():
            panel.command_requested.connect(self.commands.run)
        self.commands.add_groups(group for f in features for group in f.command_groups())
        for feature in features:
            feature.start()
            if (toolbar := feature.toolbar()) is not None:
                self.addToolBar(toolbar)

    def _connect(self) -> None:
        self.toast.share(self.status.summary)
        self.documents.added.connect(self._watch)
        self.documents.front_changed.connect(self._follow_front)
        self.settings.theme_changed.connect(self._apply_theme)
        self.settings.switch_changed.connect(self.commands.update)
        self.target.changed.connect(self._update)
        self.target.refused.connect(partial(self.messages.say, is_error=True))
        self._updating = next_turn(self, self._update)
        self.docks.changed.connect(self._updating.start)
        self.docks.changed.connect(self.toast.raise_)  # a panel that comes forward would cover it
        self.tasks.changed.connect(self._updating.start)
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._apply_theme)

    def _canvas_height(self) -> int:
        front = self.documents.front
        return front.view.canvas.height() if front else 0

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.docks.fit_soon()

    def _watch(self, document: Controller) -> None:
        state = document.state
        for signal in (
            state.scene_changed,
            state.level_changed,
            state.history_changed,
            state.selection_changed,
        ):
            signal.connect(self._update)
        state.edit_requested.connect(self.toast.hide)
        document.view.flow.toggled.connect(self.docks.fit_soon)
        document.view.canvas.menu_requested.connect(self.show_context_menu)
        for feature in self.features:
            feature.watch(document)

    def _follow_front(self) -> None:
        front = self.documents.front
        self._pages.setCurrentIndex(self._pages.indexOf(self.documents) if front else 0)
        self.docks.follow_front(front is not None)
        self.toast.hide()
        for panel in self.docks.panels.values():
            panel.bind(front.state if front else None)
        self._update()

    def _update(self) -> None:
        front = self.documents.front
        self.commands.update()
        self.status.describe(front.state if front else None)
        mark = "*" if front and front.workspace.is_modified else ""
        name = f"{printable(front.workspace.name)}{mark} – " if front else ""
        self.setWindowTitle(f"{name}Stitchboard")

    def show_context_menu(self, position: QPoint) -> None:
        if (front := self.documents.front) is None:
            return
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for feature in self.features:
            feature.extend_context_menu(menu, front)
        groups = [group for feature in self.features for group in feature.CONTEXT_MENU]
        if not front.state.selection:  # with both, the menu would be taller than a low screen
            groups += [group for feature in self.features for group in feature.GRAPH_MENU]
        for group in groups:
            menu.addActions(self.commands.enabled(group))
            menu.addSeparator()
        menu.popup(position)

    def _restyle(self) -> None:
        name, application = self.settings.theme, QApplication.instance()
        if name == "system":
            is_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
            name = "dark" if is_dark else "light"
        assert isinstance(application, QApplication)
        apply_theme(application, name)

    def _apply_theme(self) -> None:
        self._restyle()
        self.commands.recolour()
        self.commands.update()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        urls = event.mimeData().urls()
        self.documents.open_in_order([Path(u.toLocalFile()) for u in urls if u.isLocalFile()])
        event.acceptProposedAction()

    def closeEvent(self, event: QCloseEvent) -> None:
        if not all(feature.may_quit() for feature in self.features):
            event.ignore()
            return
        unfinished = [c for c in self.documents.controllers if c.would_lose_work or c.has_pending]
        if unfinished:
            event.ignore()
            self.documents.close_document(
                unfinished[0], then=partial(QTimer.singleShot, 0, self, self.close)
            )
            return
        self.settings.set_window("geometry", self.saveGeometry())
        self.settings.set_window("panels", self.docks.arrangement)
        for controller in list(self.documents.controllers):
            self.documents.close_document(controller)
        self.tasks.shut_down()
        for feature in self.features:
            feature.stop()
        event.accept()
        self.closed.emit()
