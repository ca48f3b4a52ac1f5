"""Where the panels sit. They step aside while no model is open."""

from PySide6.QtCore import QByteArray, QObject, Qt, QTimer
from PySide6.QtWidgets import QDockWidget, QMainWindow, QTabWidget, QWidget

from stitchboard.views.panels.panel import Panel
from stitchboard.views.widgets import configured

_Area = Qt.DockWidgetArea
_LEFT = ("Outline", "Passes", "History")


class Docks(QObject):
    def __init__(self, window: QMainWindow, panels: dict[str, Panel], stored: QByteArray) -> None:
        super().__init__(window)
        self._window = window
        self._arrangement = stored
        self._are_shown = False
        self._docks = {
            name: configured(QDockWidget(name, window), objectName=name) for name in panels
        }
        self.names = list(panels)
        window.setDockOptions(
            QMainWindow.DockOption.AllowTabbedDocks | QMainWindow.DockOption.GroupedDragging
        )
        window.setTabPosition(_Area.AllDockWidgetAreas, QTabWidget.TabPosition.North)
        window.setCorner(Qt.Corner.BottomRightCorner, _Area.RightDockWidgetArea)
        features = QDockWidget.DockWidgetFeature
        for name, dock in self._docks.items():
            dock.setWidget(panels[name])
            dock.setFeatures(features.DockWidgetMovable | features.DockWidgetClosable)
            dock.dockLocationChanged.connect(self._retitle_soon)
            dock.visibilityChanged.connect(self._retitle_soon)
            dock.hide()

    def reset(self) -> None:
        window, docks = self._window, self._docks
        for name, dock in docks.items():
            side = _Area.BottomDockWidgetArea if name == "Problems" else _Area.RightDockWidgetArea
            dock.setFloating(False)
            window.addDockWidget(_Area.LeftDockWidgetArea if name in _LEFT else side, dock)
            dock.show()
        for name in _LEFT[1:]:
            window.tabifyDockWidget(docks[_LEFT[0]], docks[name])
        docks[_LEFT[0]].raise_()
        widths = [max(220, window.width() // 7), max(320, window.width() // 5)]
        window.resizeDocks(
            [docks["Outline"], docks["Inspector"]], widths, Qt.Orientation.Horizontal
        )
        window.resizeDocks(
            [docks["Problems"]], [max(125, window.height() // 6)], Qt.Orientation.Vertical
        )

    def set_shown(self, shown: bool) -> None:
        if shown == self._are_shown:
            return
        self._arrangement, self._are_shown = self.arrangement, shown
        if shown:
            self.reset()
            self._window.restoreState(self._arrangement)
        else:
            for dock in self._docks.values():
                dock.hide()

    @property
    def arrangement(self) -> QByteArray:
        return self._window.saveState() if self._are_shown else self._arrangement

    def bring_forward(self, name: str) -> None:
        self._docks[name].show()
        self._docks[name].raise_()

    def set_count(self, name: str, count: int) -> None:
        self._docks[name].setWindowTitle(f"{name} ({count:,})" if count else name)

    def _retitle_soon(self) -> None:
        QTimer.singleShot(0, self, self._retitle)

    def _retitle(self) -> None:
        """A tab already names its panel, so tabbed panels need no title bar."""
        for dock in self._docks.values():
            is_tabbed = any(
                not other.isHidden() for other in self._window.tabifiedDockWidgets(dock)
            )
            if is_tabbed != (dock.titleBarWidget() is not None):
                blank = QWidget(dock) if is_tabbed else None
                dock.setTitleBarWidget(blank)  # type: ignore[arg-type]
