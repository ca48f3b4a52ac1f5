"""The picture of the README and the tour."""

from importlib.resources import files
from pathlib import Path

from scripts.pictures.studio import capture, settle
from stitchboard.app.shell.window import MainWindow


def draw(window: MainWindow) -> None:
    window.resize(1500, 940)
    network = files("onnx") / "backend/test/data/light/light_resnet50.onnx"
    window.documents.open_path(Path(str(network)))
    settle(window)
    capture(window, "light", "overview")
