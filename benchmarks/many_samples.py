"""A test set, side by side with qonnx in batches: python benchmarks/many_samples.py EXPORT...

Each export runs on the same random samples in qonnx, whose copy of the model has a batch of 200,
and through `doc.run`, both as exported and lowered. Ours includes planning and the trip to the
worker, but not starting it. qonnx gets its clean-up for free. The best of the repeats counts.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.transformation.change_batchsize import ChangeBatchSize
from qonnx.transformation.infer_shapes import InferShapes
from qonnx.util.cleanup import cleanup_model

import stitchboard

QONNX_BATCH = 200


def cpu_time() -> float:
    """Of this process and its workers."""
    return time.process_time() + sum(sum(c.cpu_times()[:2]) for c in psutil.Process().children())


def best(action: Callable[[], object], clock: Callable[[], float], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = clock()
        action()
        times.append(clock() - start)
    return min(times)


def in_qonnx(wrapper: ModelWrapper, samples: Any) -> None:
    for start in range(0, len(samples), QONNX_BATCH):
        execute_onnx(wrapper, {wrapper.graph.input[0].name: samples[start : start + QONNX_BATCH]})


def race(path: Path, count: int, seconds: Callable[[Callable[[], object]], float]) -> str:
    wrapper = cleanup_model(ModelWrapper(str(path)))
    name = wrapper.graph.input[0].name
    shape, datatype = wrapper.get_tensor_shape(name), wrapper.get_tensor_datatype(name)
    samples = np.random.default_rng(0).random((count, *shape[1:]), np.float32)
    if datatype.is_integer():
        samples = np.where(samples < 0.5, datatype.min(), datatype.max()).astype(np.float32)
    wrapper = wrapper.transform(ChangeBatchSize(QONNX_BATCH)).transform(InferShapes())
    theirs = seconds(partial(in_qonnx, wrapper, samples))
    document = stitchboard.open(path)
    document.run(samples[:1])
    exported = seconds(partial(document.run, samples))
    document.apply("lower")
    document.run(samples[:1])
    lowered = seconds(partial(document.run, samples))
    figures = f"{theirs:9.2f}{exported:10.2f}{theirs / exported:8.1f}"
    return f"{figures}{lowered:11.2f}{lowered / exported:10.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--samples", type=int, default=4000, help="a multiple of 200")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    clock = cpu_time if options.cpu else time.perf_counter
    seconds = partial(best, clock=clock, repeats=options.repeats)
    print(f"{'':34}{'qonnx s':>9}{'export s':>10}{'faster':>8}{'lowered s':>11}{'÷ export':>10}")
    for path in options.models:
        try:
            print(f"{path.name:34}{race(path, options.samples, seconds)}", flush=True)
        except Exception as refusal:
            print(f"{path.name:34}not run: {str(refusal)[:70]}")


if __name__ == "__main__":
    main()
