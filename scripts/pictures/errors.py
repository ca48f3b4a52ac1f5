"""The picture of docs/debugging.md that compares two models."""

from pathlib import Path

import numpy as np
import onnx

from scripts.pictures.studio import capture, settle
from stitchboard.app.features.run import RunFeature
from stitchboard.app.shell.window import MainWindow
from stitchboard.resources.examples import quantised_cnn


def draw(window: MainWindow) -> None:
    window.resize(1360, 860)
    onnx.save(proto := quantised_cnn(), "trusted.onnx")
    cut = [node for node in proto.graph.node if node.op_type == "Quant"][2]
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.array(2, np.float32), "two"))
    cut.input[3] = "two"
    onnx.save(proto, "cut.onnx")
    window.documents.open_path(Path("cut.onnx").absolute())
    settle(window)
    document, feature = window.documents.front, window.feature(RunFeature)
    assert document is not None
    reference = Path("trusted.onnx").absolute()
    document.compare_request = document.compare_request._replace(reference=reference)
    feature.compare(document)
    settle(window)
    feature.panel.switches["All pairs"].click()
    capture(window, "light", "errors")
