"""Places the panels in docks, which are hidden while no model is open."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from PySide6.QtCore import QByteArray, QEvent, QObject, Qt, Signal
from PySide6.QtWidgets import QDockWidget, QMainWindow, QStyle, QTabWidget, QWidget

from stitchboard.views.widgets.controls import configured, next_turn
from stitchboard.views.widgets.panel import BOTTOM, LEFT, RIGHT, Panel

_WIDTH_OF_FOUR_TABS = 290
_ROOMY_HEIGHT, _SLIM_HEIGHT, _SLACK = 340, 68, 4
_WORKING_HEIGHT = 180  # the least that shows all of the Hardware panel's meters


class Docks(QObject):
    changed = Signal()

    def __init__(
        self, window: QMainWindow, stored: QByteArray, canvas_height: Callable[[], int]
    ) -> None:
        super().__init__(window)
        self._window = window
        self._arrangement = stored
        self._are_shown = self._is_arranging = False
        self._canvas_height = canvas_height
        self._own_heights: dict[bool, int] = {}  # the user's for the bottom area, by `needs_height`
        self.are_put_away = False
        self.panels: dict[str, Panel] = {}  # by title
        self._docks: dict[str, QDockWidget] = {}
        self._tabs: dict[Qt.DockWidgetArea, list[QDockWidget]] = {}  # in their default order
        self._settling = next_turn(self, self._settle)  # arranging moves each dock many times
        self._fitting = next_turn(self, self._make_room)
        window.setDockOptions(
            QMainWindow.DockOption.AllowTabbedDocks | QMainWindow.DockOption.GroupedDragging
        )
        window.setTabPosition(Qt.DockWidgetArea.AllDockWidgetAreas, QTabWidget.TabPosition.North)
        # There they stay under the pointer, though each panel has its own height.
        window.setTabPosition(BOTTOM, QTabWidget.TabPosition.South)
        window.setCorner(Qt.Corner.BottomRightCorner, RIGHT)
        window.installEventFilter(self)

    def add_panels(self, panels: Iterable[Panel]) -> None:
        features = QDockWidget.DockWidgetFeature
        for panel in panels:
            dock = configured(QDockWidget(panel.title, self._window), objectName=panel.title)
            self.panels[panel.title], self._docks[panel.title] = panel, dock
            panel.setParent(dock)
            panel.hide()  # styling it can wait until it first comes to the front
            panel.count_changed.connect(partial(self._show_count, panel.title))
            dock.setWidget(QWidget())
            dock.setFeatures(features.DockWidgetMovable | features.DockWidgetClosable)
            dock.dockLocationChanged.connect(self._settle_soon)
        for panel in sorted(self.panels.values(), key=lambda panel: panel.tab_order):
            self._tabs.setdefault(panel.area, []).append(self._docks[panel.title])
        self._place()  # now, since it takes far longer in a window that is on screen
        self._retitle()
        for name, dock in self._docks.items():
            dock.hide()
            dock.visibilityChanged.connect(partial(self._follow, name))

    def _place(self) -> None:
        for name, dock in self._docks.items():
            dock.setFloating(False)
            self._window.addDockWidget(self.panels[name].area, dock)
            dock.show()
        for first, *others in self._tabs.values():
            for dock in others:
                self._window.tabifyDockWidget(first, dock)

    def reset(self) -> None:
        self.put_away(False)
        self._own_heights.clear()
        self._place()
        self._show_all()
        self.fit_soon()

    def _show_all(self) -> None:
        window = self._window
        for dock in self._docks.values():
            dock.show()
        left, right, bottom = (self._tabs[area][0] for area in (LEFT, RIGHT, BOTTOM))
        for dock in (left, right, bottom):
            dock.raise_()
        for name, panel in self.panels.items():
            if panel.starts_closed:
                self._docks[name].hide()
        widths = [max(236, window.width() // 7), max(320, window.width() // 5)]
        window.resizeDocks([left, right], widths, Qt.Orientation.Horizontal)
        self._set_height(bottom, self._usual_height(bottom))

    def warm_up(self) -> Iterator[None]:
        """Styles, one at a time, the panels that a model first shows in."""
        for dock, *_ in self._tabs.values():
            self._fill(dock.objectName())
            dock.ensurePolished()
            yield

    def put_away(self, away: bool) -> None:
        """Hides all panels, or brings them back as they were."""
        if away != self.are_put_away:
            self._set_shown(not away)
            self.are_put_away = away
            self.changed.emit()

    def follow_front(self, is_open: bool) -> None:
        """Shows the panels with a model, unless they are put away, and hides them without."""
        self.are_put_away &= is_open
        self._set_shown(is_open and not self.are_put_away)
        self.fit_soon()

    def fit_soon(self) -> None:
        self._fitting.start()

    def _set_shown(self, shown: bool) -> None:
        if shown == self._are_shown:
            return
        self._arrangement, self._are_shown = self.arrangement, shown
        if shown:
            self._is_arranging = True  # a panel may be in front for just a moment
            self._show_all()
            is_restored = self._window.restoreState(self._arrangement)
            self._is_arranging = False
            for name in filter(self.is_in_front, self.panels):
                self._fill(name)
            if is_restored:
                self._keep_restored_height()
        else:
            for dock in self._docks.values():
                dock.hide()

    @property
    def arrangement(self) -> QByteArray:
        return self._window.saveState() if self._are_shown else self._arrangement

    def bring_forward(self, name: str) -> None:
        self.put_away(False)
        dock = self._docks[name]
        dock.show()
        dock.raise_()
        self._settle_soon()
        if self.panels[name].starts_closed and dock.width() < _WIDTH_OF_FOUR_TABS:
            self._window.resizeDocks([dock], [_WIDTH_OF_FOUR_TABS], Qt.Orientation.Horizontal)

    def is_in_front(self, name: str) -> bool:
        return self.panels[name].is_in_front

    def toggle(self, name: str) -> None:
        if self.is_in_front(name):
            self._docks[name].close()
        else:
            self.bring_forward(name)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Notes a height that the user has dragged to. The separators are the window's own."""
        is_release = event.type() == QEvent.Type.MouseButtonRelease
        is_drag = is_release and self._window.cursor().shape() is Qt.CursorShape.SplitVCursor
        if is_drag and (dock := self._front_below()):
            height = self._height
            if abs(height - self._wanted_height(dock)) > _SLACK:
                self._own_heights[self._needs_height(dock)] = height
        return False

    def _keep_restored_height(self) -> None:
        """Takes a stored height as the user's, unless it is one that could have been given here."""
        if (dock := self._front_below()) is None:
            return
        height, window = self._height, self._window
        if self._needs_height(dock):
            is_own = height > _ROOMY_HEIGHT or self._central.height() < window.height() // 2
        else:
            is_own = all(abs(height - usual) > _SLACK for usual in (_SLIM_HEIGHT, self._low_height))
        if is_own:
            self._own_heights.setdefault(self._needs_height(dock), height)

    def _make_room(self) -> None:
        if dock := self._front_below():
            self._set_height(dock, self._wanted_height(dock))

    def _front_below(self) -> QDockWidget | None:
        front = (dock for name, dock in self._docks.items() if self.is_in_front(name))
        return next((dock for dock in front if self._window.dockWidgetArea(dock) == BOTTOM), None)

    def _needs_height(self, dock: QDockWidget) -> bool:
        return self.panels[dock.objectName()].needs_height

    def _wanted_height(self, dock: QDockWidget) -> int:
        """The user's height for this kind of panel, or else the usual one."""
        own = self._own_heights
        return own.get(self._needs_height(dock)) or max(self._usual_height(dock), own.get(False, 0))

    def _usual_height(self, dock: QDockWidget) -> int:
        if not self._needs_height(dock):
            has_count = dock.windowTitle() != dock.objectName()
            return self._low_height if has_count else _SLIM_HEIGHT
        spare = self._canvas_height() - self._window.height() // 2  # the canvas keeps half
        return max(min(_ROOMY_HEIGHT, self._height + spare), self._low_height, _WORKING_HEIGHT)

    @property
    def _height(self) -> int:
        """The height of the bottom area, with its tabs."""
        metric = QStyle.PixelMetric.PM_DockWidgetSeparatorExtent
        gap = self._window.style().pixelMetric(metric, None, self._window)
        return self._window.statusBar().y() - self._central.geometry().bottom() - 1 - gap

    def _set_height(self, dock: QDockWidget, height: int) -> None:
        self._window.resizeDocks([dock], [height], Qt.Orientation.Vertical)

    @property
    def _central(self) -> QWidget:
        central = self._window.centralWidget()
        assert central is not None
        return central

    @property
    def _low_height(self) -> int:
        return max(146, self._window.height() // 6)

    def _follow(self, name: str, is_in_front: bool) -> None:
        if is_in_front and self.panels[name].area == BOTTOM and not self.is_in_front(name):
            self.fit_soon()
        if is_in_front and not self._is_arranging:
            self._fill(name)
        self.panels[name].set_in_front(is_in_front)
        self._settle_soon()

    def _fill(self, name: str) -> None:
        dock, panel = self._docks[name], self.panels[name]
        if (blank := dock.widget()) is not panel and blank is not None:
            dock.setWidget(panel)
            panel.show()
            blank.deleteLater()

    def _show_count(self, name: str, count: int) -> None:
        dock, title = self._docks[name], f"{name} ({count:,})" if count else name
        if title != dock.windowTitle():
            dock.setWindowTitle(title)
            self.fit_soon()

    def _settle_soon(self) -> None:
        self._settling.start()

    def _settle(self) -> None:
        if self._are_shown:
            self._retitle()
        self.changed.emit()

    def _retitle(self) -> None:
        """Hides the title bars of tabbed panels, since their tabs name them."""
        for dock in self._docks.values():
            is_tabbed = any(
                not other.isHidden() for other in self._window.tabifiedDockWidgets(dock)
            )
            if is_tabbed != (dock.titleBarWidget() is not None):
                blank = QWidget(dock) if is_tabbed else None
                dock.setTitleBarWidget(blank)  # type: ignore[arg-type]
