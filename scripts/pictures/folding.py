"""The pictures of docs/folding.md."""

from scripts.pictures.studio import capture, child, choose_board, open_example, save, settle
from stitchboard.app.features.folding import FoldingFeature
from stitchboard.app.shell.window import MainWindow
from stitchboard.views.panels.hardware.fold_dialog import FoldDialog


def draw(window: MainWindow) -> None:
    window.resize(1560, 1040)
    window.settings.theme = "light"
    window.target.choose_part("Pynq-Z1")
    document = open_example(window, "hardware_cnn", "MVAU_hls_1")
    session, panel = (
        window.feature(FoldingFeature).session(document),
        window.feature(FoldingFeature).panel,
    )
    session.toggle_baseline()
    session.aim(fps=10_000)
    window.feature(FoldingFeature).fold(document)
    settle(window)
    dialog = child(window, FoldDialog)
    choose_board(dialog.part, "ZCU104")
    settle(window, 0.6)
    save(dialog, "fold-dialog")
    dialog.accept()
    settle(window)
    session.select([document.workspace.find_node("MVAU_hls_1").id])
    capture(window, "light", "folding")
    panel.show_trade_off()
    window.settings.theme = "dark"
    settle(window)
    save(panel, "trade-off")
    document.step_by(-1)
