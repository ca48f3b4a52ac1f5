"""A run with all tensors, side by side with qonnx: python benchmarks/execution.py [MODEL...]

Both start from a model in memory and end with every tensor in the caller's hands. Ours includes
analysis, planning and the trip to the worker, but not starting the worker, which is shown apart.
Wall time, best of three. qonnx gets its shape inference, which it needs, for free.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import onnx
from make_big_model import make_model
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.transformation.infer_shapes import InferShapes
from qonnx.util.cleanup import cleanup_model

import stitchboard
from stitchboard.passes.execution.inputs import random_inputs


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def runnable_in_qonnx(proto: onnx.ModelProto) -> ModelWrapper:
    wrapper = ModelWrapper(proto, make_deepcopy=True).transform(InferShapes())
    if wrapper.check_all_tensor_shapes_specified() and all(
        wrapper.get_tensor_shape(node.output[0])
        for node in wrapper.graph.node
        if node.op_type == "Reshape"
    ):
        return wrapper
    return cleanup_model(wrapper)


def race(name: str, proto: onnx.ModelProto, wrapper: ModelWrapper) -> None:
    inputs = random_inputs(stitchboard.open(proto)._workspace.analyse())
    renamed = dict(zip((item.name for item in wrapper.graph.input), inputs.values(), strict=False))
    theirs = min(seconds(lambda: execute_onnx(wrapper, renamed, True)) for _ in range(3))
    ours = [
        seconds(lambda: stitchboard.open(proto).run(inputs, all_tensors=True)) for _ in range(3)
    ]
    first, best = ours[0], min(ours)
    print(f"{name:36}{theirs:9.3f}{first:9.3f}{best:9.3f}{theirs / first:8.1f}{theirs / best:8.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path)
    warnings.simplefilter("ignore")
    tiny = stitchboard.open(make_model("residual", 16))
    print(f"Starting the worker and onnxruntime: {seconds(tiny.run):.2f} s, once")
    print(f"{'':36}{'qonnx s':>9}{'first s':>9}{'best s':>9}{'first ×':>8}{'best ×':>8}")
    quant = make_model("quant", 1000)
    shaped = stitchboard.open(quant)
    shaped.apply("infer-shapes")  # qonnx cannot infer these by itself without folding first
    race("quant, 1,000 nodes", quant, ModelWrapper(shaped.to_onnx()))
    for path in parser.parse_args().models:
        proto = onnx.load(path)
        try:
            race(path.name, proto, runnable_in_qonnx(proto))
        except Exception as refusal:
            print(f"{path.name:36}not run: {str(refusal)[:70]}")


if __name__ == "__main__":
    main()
