"""The picture of docs/finn.md."""

from scripts.pictures.studio import child, open_example, save, settle
from stitchboard.app.shell.window import MainWindow
from stitchboard.views.panels.versions import VersionsPanel


def draw(window: MainWindow) -> None:
    window.resize(1560, 900)
    window.settings.theme = "light"
    open_example(window, "hardware_cnn", "MVAU_hls_1")
    window.docks.bring_forward(VersionsPanel.title)
    settle(window, 0.6)
    panel = child(window, VersionsPanel)
    save(panel, "versions-hardware")
