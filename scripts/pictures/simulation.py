"""The pictures of docs/simulation.md."""

from scripts.pictures.studio import capture, go_to, open_example, settle
from stitchboard.app.features.simulation import SimulationFeature
from stitchboard.app.features.toolbar import ToolbarFeature
from stitchboard.app.shell.window import MainWindow
from stitchboard.views.diagram.overlay import Measure


def draw(window: MainWindow) -> None:
    window.resize(1360, 900)
    document = open_example(window, "hardware_cnn", "MVAU_hls_1")
    window.feature(SimulationFeature).simulate(document)
    settle(window)
    window.feature(ToolbarFeature).colour_chooser.choose(Measure.BUSY)
    go_to(document, "MVAU_hls_1")
    capture(window, "light", "simulation")
