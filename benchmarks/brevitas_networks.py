"""Exports a YOLOv8-style detector and a MobileNetV3-style classifier with Brevitas.

    python benchmarks/brevitas_networks.py FOLDER

It needs a Python with torch and Brevitas. The weights are random, and the batch norms and the
quantisers are calibrated on random images. The files in `exports` came from it, with torch 2.13 and
Brevitas 0.13.4.
"""

import sys
from pathlib import Path

import torch
from brevitas import nn as qnn
from brevitas.export import export_qonnx
from torch import Tensor, nn

BITS = 4
WEIGHTS = {"weight_bit_width": BITS, "weight_scaling_per_output_channel": True}


def quantiser(bits: int = BITS) -> nn.Module:
    return qnn.QuantIdentity(bit_width=bits)


def relu() -> nn.Module:
    return qnn.QuantReLU(bit_width=BITS)


def silu() -> nn.Module:
    return nn.Sequential(nn.SiLU(), quantiser())


def hardswish() -> nn.Module:
    return nn.Sequential(nn.Hardswish(), quantiser())


def conv(
    given: int, made: int, kernel: int, after: nn.Module, stride: int = 1, groups: int = 1
) -> nn.Module:
    layer = qnn.QuantConv2d(
        given, made, kernel, stride, kernel // 2, groups=groups, bias=False, **WEIGHTS
    )
    return nn.Sequential(layer, nn.BatchNorm2d(made), after)


class C2f(nn.Module):
    def __init__(self, given: int, made: int, depth: int = 1, shortcut: bool = False) -> None:
        super().__init__()
        half, self.shortcut = made // 2, shortcut
        self.cv1, self.cv2 = conv(given, made, 1, silu()), conv((2 + depth) * half, made, 1, silu())
        self.m = nn.ModuleList(
            nn.Sequential(conv(half, half, 3, silu()), conv(half, half, 3, silu()))
            for _ in range(depth)
        )
        self.added = nn.ModuleList(quantiser() for _ in range(depth * shortcut))
        self.joined = quantiser()

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.cv1(x).chunk(2, 1))
        for number, bottleneck in enumerate(self.m):
            y = bottleneck(parts[-1])
            parts.append(self.added[number](parts[-1] + y) if self.shortcut else y)
        return self.cv2(self.joined(torch.cat(parts, 1)))


class Sppf(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.cv1 = conv(channels, channels // 2, 1, silu())
        self.cv2 = conv(2 * channels, channels, 1, silu())
        self.pool = nn.MaxPool2d(5, 1, 2)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.cv1(x)]
        parts.extend(self.pool(parts[-1]) for _ in range(3))
        return self.cv2(torch.cat(parts, 1))


class Head(nn.Module):
    """Boxes and class scores for each cell, as YOLOv8 gives them before decoding."""

    def __init__(self, given: int, hidden: int = 16, bins: int = 4, classes: int = 3) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(
                conv(given, hidden, 3, silu()),
                conv(hidden, hidden, 3, silu()),
                qnn.QuantConv2d(hidden, made, 1, **WEIGHTS),
            )
            for made in (4 * bins, classes)
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self.branches], 1)


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            quantiser(8),
            conv(3, 8, 3, silu(), 2),
            conv(8, 16, 3, silu(), 2),
            C2f(16, 16, 1, True),
            conv(16, 32, 3, silu(), 2),
            C2f(32, 32, 2, True),
        )
        self.coarse = nn.Sequential(conv(32, 64, 3, silu(), 2), C2f(64, 64, 1, True), Sppf(64))
        self.up, self.down = nn.Upsample(scale_factor=2), conv(32, 32, 3, silu(), 2)
        self.top_down = nn.Sequential(quantiser(), C2f(96, 32))
        self.bottom_up = nn.Sequential(quantiser(), C2f(96, 64))
        self.heads = nn.ModuleList([Head(32), Head(64)])

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        coarse = self.coarse(fine := self.fine(x))
        fine = self.top_down(torch.cat([self.up(coarse), fine], 1))
        coarse = self.bottom_up(torch.cat([self.down(fine), coarse], 1))
        return self.heads[0](fine), self.heads[1](coarse)


class SqueezeExcite(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            quantiser(8),
            qnn.QuantConv2d(channels, channels // 4, 1, **WEIGHTS),
            relu(),
            qnn.QuantConv2d(channels // 4, channels, 1, **WEIGHTS),
            nn.Hardsigmoid(),
            qnn.QuantIdentity(bit_width=BITS, signed=False),
        )
        self.gated = quantiser()

    def forward(self, x: Tensor) -> Tensor:
        return self.gated(self.gate(x) * x)


class InvertedResidual(nn.Module):
    def __init__(
        self, given: int, wide: int, made: int, kernel: int, stride: int, gated: bool, hard: bool
    ) -> None:
        super().__init__()
        activation = hardswish if hard else relu
        self.block = nn.Sequential(
            *([conv(given, wide, 1, activation())] if wide != given else []),
            conv(wide, wide, kernel, activation(), stride, wide),
            *([SqueezeExcite(wide)] if gated else []),
            conv(wide, made, 1, quantiser()),
        )
        self.added = quantiser() if (stride, given) == (1, made) else None

    def forward(self, x: Tensor) -> Tensor:
        return self.block(x) if self.added is None else self.added(x + self.block(x))


def classifier() -> nn.Module:
    return nn.Sequential(
        quantiser(8),
        conv(3, 16, 3, hardswish(), 2),
        InvertedResidual(16, 16, 16, 3, 2, gated=True, hard=False),
        InvertedResidual(16, 72, 24, 3, 2, gated=False, hard=False),
        InvertedResidual(24, 88, 24, 3, 1, gated=False, hard=False),
        InvertedResidual(24, 96, 40, 5, 2, gated=True, hard=True),
        InvertedResidual(40, 120, 40, 5, 1, gated=True, hard=True),
        conv(40, 144, 1, hardswish()),
        nn.AdaptiveAvgPool2d(1),
        quantiser(8),
        nn.Flatten(),
        qnn.QuantLinear(144, 128, **WEIGHTS),
        hardswish(),
        nn.Dropout(0.2),
        qnn.QuantLinear(128, 10, **WEIGHTS),
    )


def export(network: nn.Module, side: int, path: Path) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.uniform_(layer.weight, 0.5, 1.5)
            nn.init.normal_(layer.bias, 0, 0.3)
            layer.momentum = None
    with torch.no_grad():
        for _ in range(4):
            network(torch.rand(4, 3, side, side))
    image = torch.rand(1, 3, side, side)
    export_qonnx(network.eval(), image, str(path), input_names=["image"], dynamo=False)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    export(Detector(), 64, folder / "yolov8.onnx")
    export(classifier(), 64, folder / "mobilenetv3.onnx")
