#!/usr/bin/env python3
"""Times networks from their export to estimates: open, lower, specialize, auto-fold,
minimize-bits, estimate.

Without a file, it takes three 4-bit networks for 64×64 images. One is a narrow MobileNet-v1 with 27
convolutions; FINN v0.10.1 takes about 42 seconds for such a network. The others are the Brevitas
exports in `exports`. Each is run once, with imports excluded. The exit status is 1 if a target is
missed.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx

from stitchboard.app.workspace import Workspace
from stitchboard.model.formats.loading import load
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.parts import find_part
from stitchboard.model.support.progress import Progress
from stitchboard.passes.folding.estimates import estimate_of
from stitchboard.passes.folding.reports import summary
from stitchboard.resources.examples import Builder

MOBILENET_SECONDS, EXPORT_SECONDS = 2, 5
EXPORTS = Path(__file__).parent / "exports"
PART = "xczu7ev-ffvc1156-2-e"
# Output channels and stride of each depthwise-separable block.
BLOCKS = (
    (16, 1),
    (32, 2),
    (32, 1),
    (64, 2),
    (64, 1),
    (128, 2),
    *[(128, 1)] * 5,
    (192, 2),
    (192, 1),
)


def mobilenet() -> onnx.ModelProto:
    net, channels = Builder("mobilenet", [1, 3, 64, 64]), 8
    net.quant(net.last, 1 / 127, 8)
    net.convolve(3, channels, kernel=3, stride=2)
    for outputs, stride in BLOCKS:
        net.convolve(channels, channels, kernel=3, stride=stride, group=channels)
        net.convolve(channels, outputs, kernel=1)
        channels = outputs
    total = net.node("Mul", net.node("AveragePool", net.last, kernel_shape=[2, 2]), 4)
    net.node("Trunc", total, 0.17, 0, 6, 4, domain="qonnx.custom_op.general", rounding_mode="FLOOR")
    features, weights = net.node("Flatten", net.last), net.weights(20, channels, per_channel=False)
    net.node("Gemm", features, weights, transB=1)
    return net.finish([1, 20])


def meets_target(path: Path, target_cycles: int, target_seconds: int) -> bool:
    spaces: list[Workspace] = []
    figures: dict[str, object] = {}

    def apply(name: str, **options: object) -> None:
        spaces[0].do(RunPass(name, options))

    def estimate() -> None:
        found = estimate_of(spaces[0].analyse(), find_part(PART))
        assert found is not None, "the model has no hardware layers"
        figures.update(summary(found, 10), layers=len(found.rows))

    steps: dict[str, Callable[[], object]] = {
        "open": lambda: spaces.append(Workspace(load(path, Progress()), path)),
        "lower": partial(apply, "lower"),
        "specialize": partial(apply, "specialize", part=PART),
        "auto-fold": partial(apply, "auto-fold", part=PART, target_cycles=target_cycles),
        "minimize-bits": partial(apply, "minimize-bits"),
        "estimate": estimate,
    }
    total_wall = total_cpu = 0.0
    print(f"{path.stem:16}{'wall s':>8}{'CPU s':>8}")
    for name, step in steps.items():
        wall, cpu = time.perf_counter(), time.process_time()
        step()
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        total_wall, total_cpu = total_wall + wall, total_cpu + cpu
        print(f"{name:16}{wall:8.2f}{cpu:8.2f}")
    print(f"{'total':16}{total_wall:8.2f}{total_cpu:8.2f}   target {target_seconds} s")
    print(f"{figures['layers']} layers, {figures['max_cycles']} cycles, {figures['total']}")
    return total_wall <= target_seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="a QONNX export to time instead")
    parser.add_argument("--target-cycles", type=int, default=10_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        targets = {arguments.file: EXPORT_SECONDS}
        if arguments.file is None:
            onnx.save(mobilenet(), built := Path(folder, "mobilenet.onnx"))
            targets = {built: MOBILENET_SECONDS}
            targets |= dict.fromkeys(sorted(EXPORTS.glob("*.onnx")), EXPORT_SECONDS)
        met = [meets_target(path, arguments.target_cycles, most) for path, most in targets.items()]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
