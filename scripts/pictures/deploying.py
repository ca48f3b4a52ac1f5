"""The picture of docs/deploying.md."""

from scripts.pictures.studio import child, choose_board, open_example, save, settle
from stitchboard.app.features.deployment import DeploymentFeature
from stitchboard.app.shell.window import MainWindow
from stitchboard.views.dialogs.deploy import DeployDialog


def draw(window: MainWindow) -> None:
    window.resize(1100, 500)
    window.settings.theme = "light"
    feature = window.feature(DeploymentFeature)
    feature.ask(open_example(window, "hardware_cnn", "MVAU_hls_1"))
    dialog = child(window, DeployDialog)
    choose_board(dialog.part, "KV260")
    settle(window, 1.2)
    save(dialog, "deploy-dialog")
