"""The pictures of the tour, and of the pages on checks, passes and tensors."""

from scripts.pictures.studio import capture, child, open_example, save, settle
from stitchboard.app.features.passes import PassesFeature
from stitchboard.app.features.run import RunFeature
from stitchboard.app.features.toolbar import ToolbarFeature
from stitchboard.app.shell.window import MainWindow
from stitchboard.views.diagram.overlay import Measure
from stitchboard.views.dialogs.pass_options import PassDialog


def tensors(window: MainWindow) -> None:
    feature = window.feature(RunFeature)
    feature.run(open_example(window, "hardware_cnn", "MVAU_hls_0"))
    settle(window)
    feature.panel.switches["Heat map"].click()
    window.feature(ToolbarFeature).colour_chooser.choose(Measure.ZEROS)
    capture(window, "dark", "tensors")


def preview(window: MainWindow) -> None:
    window.settings.theme = "light"
    document = open_example(window, "quantised_cnn", "Flatten_0")
    window.feature(PassesFeature).ask(document, "quantize-input")
    dialog = child(window, PassDialog)
    for name, value in (("min", "-1"), ("max", "1")):
        dialog.editors[name].setProperty("text", value)
    settle(window, 0.6)
    save(dialog, "preview")
    dialog.reject()


def draw(window: MainWindow) -> None:
    window.resize(1360, 900)
    open_example(window, "planted_faults", "MVAU_hls_0")
    capture(window, "light", "problems")
    open_example(window, "hardware_cnn", "MVAU_hls_1")
    capture(window, "dark", "window-dark")
    tensors(window)
    preview(window)
