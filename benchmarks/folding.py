#!/usr/bin/env python3
"""Times fold-constants side by side with the folders of qonnx and onnxscript.

Times are CPU seconds, from a ModelProto to a ModelProto, so ours include reading, the analyses
before and after the pass, and writing. qonnx needs recorded shapes, and gets them for free.
The exit status is 1 if a target is missed.
"""

import argparse
import gc
import sys
import time
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from make_big_model import KINDS, make_model
from onnx import ModelProto

import stitchboard

Folder = Callable[[Any], ModelProto]


def ours(model: ModelProto) -> ModelProto:
    document = stitchboard.open(model)
    document.apply("fold-constants")
    return document.to_onnx()


def by_onnxscript(model: ModelProto) -> ModelProto:
    from onnxscript import optimizer

    optimizer.fold_constants(model, onnx_shape_inference=True)
    return model


def by_qonnx(wrapper: Any) -> ModelProto:
    from qonnx.transformation.fold_constants import FoldConstants

    folded: ModelProto = wrapper.transform(FoldConstants()).model
    return folded


def with_shapes(model: ModelProto) -> Any:
    from qonnx.core.modelwrapper import ModelWrapper
    from qonnx.transformation.infer_shapes import InferShapes

    return ModelWrapper(model).transform(InferShapes())


def measure(folder: Folder, subject: Any, repeats: int) -> tuple[float, int]:
    """The best time, and the number of nodes left."""
    times = []
    for _ in range(repeats):
        copy = deepcopy(subject)
        gc.collect()
        start = time.process_time()
        folded = folder(copy)
        times.append(time.process_time() - start)
    return min(times), len(folded.graph.node)


def compare(rival: str, kind: str, nodes: int, target: int) -> bool:
    model = make_model(kind, nodes)
    seconds, left = measure(ours, model, 5)
    if rival == "qonnx":
        their_seconds, their_left = measure(by_qonnx, with_shapes(model), 1)
    else:
        their_seconds, their_left = measure(by_onnxscript, model, 5)
    ratio = their_seconds / seconds
    is_met = ratio >= target and (rival == "qonnx" or left <= their_left)
    print(
        f"{nodes:,} nodes: {seconds:.3f} s and {left:,} left; {rival} {their_seconds:.3f} s and "
        f"{their_left:,} left. {ratio:.1f} times as fast; target {target}: "
        f"{'met' if is_met else 'MISSED'}.",
        flush=True,
    )
    return is_met


def main() -> None:
    parser = argparse.ArgumentParser(description="Times constant folding against other tools.")
    parser.add_argument("--kind", choices=KINDS, default="transformer")
    kind = parser.parse_args().kind
    results = [compare("onnxscript", kind, 3000, 2), compare("qonnx", kind, 300, 200)]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
