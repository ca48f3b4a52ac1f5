"""The pictures of docs/comparing.md."""

from pathlib import Path

import stitchboard
from scripts.pictures.studio import capture, child, save, settle
from stitchboard.app.features.finn_build import FinnBuildFeature
from stitchboard.app.shell.window import MainWindow
from stitchboard.resources.examples import hardware_cnn
from stitchboard.views.dialogs.changes import DifferencesDialog


def write_build(folder: Path) -> None:
    models = folder / "intermediate_models"
    models.mkdir(parents=True)
    document = stitchboard.open(hardware_cnn())
    document.save(models / "step_specialize_layers.onnx")
    document.set_attribute("MVAU_hls_1", "SIMD", 16)
    document.save(models / "step_apply_folding_config.onnx")
    document.set_attribute("MVAU_hls_0", "ActVal", -1)  # the fault
    document.save(models / "step_minimize_bit_width.onnx")
    document.set_attribute("MVAU_hls_0", "ram_style", "block")
    document.apply("insert-converters")
    document.apply("insert-fifos")
    document.save(models / "step_set_fifo_depths.onnx")


def draw(window: MainWindow) -> None:
    write_build(Path("output_cnn").absolute())
    window.resize(1360, 800)
    builds = window.feature(FinnBuildFeature)
    builds.open(Path("output_cnn").absolute())
    settle(window)
    builds.check()
    capture(window, "light", "build")
    builds.show_changes()
    dialog = child(window, DifferencesDialog)
    dialog.choose(0, 3)
    settle(window)
    rows = dialog.changes.rows
    row = [change.label for change in rows.changes].index("MVAU_hls_0")
    rows.setCurrentIndex(rows.model().index(row, 0))
    settle(window)
    save(dialog, "differences")
    dialog.reject()
