"""The pictures of docs/stitching.md."""

import os
from pathlib import Path

from scripts.pictures.studio import capture, child, choose_board, open_example, save, settle
from stitchboard.app.features.stitching import StitchingFeature
from stitchboard.app.shell.window import MainWindow
from stitchboard.model.storage.tool_settings import ToolSettings, write_tool_settings
from stitchboard.views.dialogs.stitch import StitchDialog

STAND_IN = Path(__file__).parents[2] / "tests" / "support" / "vivado" / "vivado"
FAULT = (
    "puts {WARNING: [BD 41-927] A property of /layers/ap_clk has been updated.}; "
    "puts {CRITICAL WARNING: [Synth 8-4445] could not open $readmem data file 'MVAU_hls_1.mem'}"
)


def draw(window: MainWindow) -> None:
    os.environ.update(STANDIN_AT="make_wrapper", STANDIN_DO=FAULT)
    window.resize(1360, 860)
    window.settings.theme = "light"
    window.feature(StitchingFeature).ask(open_example(window, "hardware_cnn", "MVAU_hls_1"))
    dialog = child(window, StitchDialog)
    choose_board(dialog.part, "ZCU104")
    dialog.layers.setCurrentIndex(1)
    dialog.outdate()
    settle(window, 0.6)
    save(dialog, "stitch-dialog")
    write_tool_settings(ToolSettings(vivado=str(STAND_IN)))
    dialog.layers.setCurrentIndex(0)
    dialog.outdate()
    settle(window, 0.6)
    dialog.accept()
    settle(window, 0.6)
    capture(window, "dark", "stitch-failed")
