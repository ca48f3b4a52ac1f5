"""Shapes, datatypes and layouts on the 1,000-node quant model, against qonnx.

qonnx cannot follow the model's computed shapes, so both get it with its constants folded and no
shapes recorded. Both run their three passes, after a first use on a small model. Reading the
file is not counted.
"""

from collections.abc import Callable
from typing import Any

import onnx

from table import subjects
from table.measuring import Usage, repeated, timed
from table.report import Report


def _bare(path: str) -> onnx.ModelProto:
    model = onnx.load(path)
    del model.graph.value_info[:], model.graph.quantization_annotation[:]
    return model


def _second_use(
    read: Callable[[onnx.ModelProto], Any], infer: Callable[[Any], object], small: str, path: str
) -> Usage:
    infer(read(_bare(small)))
    model = read(_bare(path))
    return timed(lambda: infer(model))


def by_us(small: str, path: str) -> Usage:
    import stitchboard

    def infer(document: stitchboard.Document) -> None:
        for name in ("infer-shapes", "infer-datatypes", "infer-layouts"):
            document.apply(name)

    return _second_use(stitchboard.open, infer, small, path)


def by_qonnx(small: str, path: str) -> Usage:
    from qonnx.core.modelwrapper import ModelWrapper
    from qonnx.transformation.infer_data_layouts import InferDataLayouts
    from qonnx.transformation.infer_datatypes import InferDataTypes
    from qonnx.transformation.infer_shapes import InferShapes

    def infer(model: Any) -> None:
        for step in (InferShapes(), InferDataTypes(), InferDataLayouts()):
            model = model.transform(step)

    return _second_use(ModelWrapper, infer, small, path)


def measure(report: Report) -> None:
    paths = [subjects.generated("quant+fold-constants", nodes) for nodes in (14, 1000)]
    ours = repeated(report.repeats, by_us, *paths)
    report.figure("Stitchboard", ours)
    if report.with_peers:
        theirs = repeated(1, by_qonnx, *paths)
        report.figure("qonnx", theirs)
        report.at_least("faster", theirs.wall / ours.wall, 50)
