"""The example models. The digit reader is trained; the others have seeded random weights."""

from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

DIGITS = Path(__file__).with_name("digits")
_QONNX = "qonnx.custom_op.general"
_LAYERS = "finn.custom_op.fpgadataflow"


class Builder:
    """Appends nodes to a chain, named as FINN names them."""

    def __init__(self, name: str, shape: list[int], datatype: str | None = None) -> None:
        self.random = np.random.default_rng(0)
        self.graph = helper.make_graph([], name, [self._info("global_in", shape)], [])
        self.last = "global_in"
        self.domains = {"": 13}
        self._annotate(self.last, datatype)

    @staticmethod
    def _info(name: str, shape: list[int], element: int = TensorProto.FLOAT) -> Any:
        return helper.make_tensor_value_info(name, element, shape)

    def _annotate(self, tensor: str, datatype: str | None) -> None:
        if datatype is not None:
            record = self.graph.quantization_annotation.add(tensor_name=tensor)
            record.quant_parameter_tensor_names.add(key="finn_datatype", value=datatype)

    def mark_channels_last(self) -> None:
        entries = self.graph.quantization_annotation[0].quant_parameter_tensor_names
        entries.add(key="tensor_layout", value=str(list("NHWC")))

    def node(self, op_type: str, *operands: Any, domain: str = "", **attributes: Any) -> str:
        """An operand is a tensor's name, a constant, or a constant and its datatype."""
        name = f"{op_type}_{sum(node.op_type == op_type for node in self.graph.node)}"
        inputs, constants = [], 0
        for operand in operands:
            if not isinstance(operand, str):
                values, datatype = operand if isinstance(operand, tuple) else (operand, None)
                operand, constants = f"{name}_param{constants}", constants + 1
                tensor = numpy_helper.from_array(np.asarray(values, np.float32), operand)
                self.graph.initializer.append(tensor)
                self._annotate(operand, datatype)
            inputs.append(operand)
        self.last = f"{name}_out0"
        self.domains.setdefault(domain, 1)
        node = helper.make_node(op_type, inputs, [self.last], name, domain=domain, **attributes)
        self.graph.node.append(node)
        return self.last

    def quant(self, operand: Any, scale: Any, bits: int, signed: int = 1, narrow: int = 0) -> str:
        options = {"signed": signed, "narrow": narrow, "rounding_mode": "ROUND"}
        return self.node("Quant", operand, scale, 0, bits, domain=_QONNX, **options)

    def weights(self, *shape: int, per_channel: bool = True) -> str:
        """4 bits, scaled to the largest value, for sums that spread by about 1."""
        values = self.random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        axes = tuple(range(1, len(shape))) if per_channel else None
        scale = np.abs(values).max(axes, keepdims=per_channel) / 7
        return self.quant(values, scale, 4, narrow=1)

    def convolve(
        self, inputs: int, outputs: int, kernel: int, stride: int = 1, group: int = 1
    ) -> None:
        """With a batch norm, a Relu and a 4-bit quantiser."""
        image, weights = self.last, self.weights(outputs, inputs // group, kernel, kernel)
        self.node(
            "Conv", image, weights, group=group, kernel_shape=[kernel] * 2,
            pads=[kernel // 2] * 4, strides=[stride] * 2,
        )  # fmt: skip
        self.activate(outputs, 0.17, 4)

    def activate(self, channels: int, scale: float, bits: int) -> None:
        statistics = [self.random.uniform(low, low + 1, channels) for low in (0.5, 0, -0.5, 0.5)]
        self.node("Relu", self.node("BatchNormalization", self.last, *statistics))
        self.quant(self.last, scale, bits, signed=0)

    def layer(self, op_type: str, *constants: Any, **attributes: Any) -> None:
        domain = f"{_LAYERS}.{op_type[-3:]}"
        self.node(
            op_type, self.last, *constants, domain=domain, backend="fpgadataflow", **attributes
        )

    def window(self, side: int, channels: int, simd: int, datatype: str) -> None:
        self.layer(
            "ConvolutionInputGenerator_rtl", ConvKernelDim=[3, 3], IFMChannels=channels,
            IFMDim=[side] * 2, OFMDim=[side - 2] * 2, SIMD=simd, Stride=[1, 1], Dilation=[1, 1],
            inputDataType=datatype, outputDataType=datatype,
        )  # fmt: skip

    def dense(
        self, width: int, height: int, side: int, input_type: str, last: bool = False, **own: Any
    ) -> None:
        constants: list[Any] = [(self.random.integers(-1, 2, (width, height)), "INT2")]
        if not last:
            spread = np.sqrt(width) * (8 if input_type == "UINT4" else 1.5)
            steps = np.sort(np.round(self.random.normal(0, spread, (height, 3))))
            constants.append((steps, "INT16"))
        attributes = {
            "MW": width, "MH": height, "numInputVectors": [1, side, side] if side else [1],
            "inputDataType": input_type, "weightDataType": "INT2", "accDataType": "INT16",
            "outputDataType": "INT16" if last else "UINT2", "noActivation": int(last),
        }  # fmt: skip
        self.layer("MVAU_hls", *constants, **{**attributes, **own})

    def finish(self, shape: list[int], element: int = TensorProto.FLOAT) -> ModelProto:
        self.graph.node[-1].output[0] = "global_out"
        self.graph.output.append(self._info("global_out", shape, element))
        imports = [helper.make_opsetid(*item) for item in self.domains.items()]
        return helper.make_model(
            self.graph, opset_imports=imports, ir_version=8, producer_name="Stitchboard"
        )


def quantised_export() -> ModelProto:
    net = Builder("quantised_mlp", [1, 1, 14, 14])
    net.quant(net.node("Flatten", net.last), 0.125, 4)
    for width, height in ((196, 32), (32, 32), (32, 10)):
        activations = net.last
        weights = net.quant(net.random.normal(0, 0.25, (width, height)), 0.25, 2)
        net.node("MatMul", activations, weights)
        if height != 10:
            net.activate(height, 0.5, 2)
    return net.finish([1, 10])


def quantised_cnn() -> ModelProto:
    net = Builder("quantised_cnn", [1, 3, 32, 32])
    net.quant(net.last, 1 / 127, 8)
    net.convolve(3, 16, kernel=3, stride=2)
    net.convolve(16, 16, kernel=3, group=16)
    net.convolve(16, 32, kernel=1)
    net.node("MaxPool", net.last, kernel_shape=[2, 2], strides=[2, 2])
    net.convolve(32, 32, kernel=3, stride=2)
    features, weights = net.node("Flatten", net.last), net.weights(10, 512, per_channel=False)
    net.node("Gemm", features, weights, net.random.normal(0, 0.1, 10), transB=1)
    return net.finish([1, 10])


def quantised_unet() -> ModelProto:
    net = Builder("quantised_unet", [1, 1, 16, 16])
    net.quant(net.last, 1 / 127, 8)
    skips = []
    for inputs, outputs in ((1, 4), (4, 8)):
        net.convolve(inputs, outputs, kernel=3)
        skips.append((net.last, outputs))
        net.node("MaxPool", net.last, kernel_shape=[2, 2], strides=[2, 2])
    net.convolve(8, 8, kernel=3)
    modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    for skip, channels in reversed(skips):
        larger = net.node("Resize", net.last, "", [1, 1, 2, 2], domain="", mode="nearest", **modes)
        net.node("Concat", skip, larger, axis=1)
        net.convolve(channels + 8, channels, kernel=3)
    features, weights = net.last, net.weights(2, 4, 1, 1)
    net.node("Conv", features, weights, net.random.normal(0, 0.1, 2), kernel_shape=[1, 1])
    return net.finish([1, 2, 16, 16])


def hardware_cnn() -> ModelProto:
    net = Builder("hardware_cnn", [1, 16, 16, 3], "UINT4")
    net.mark_channels_last()
    net.window(16, 3, simd=3, datatype="UINT4")
    net.dense(27, 16, 14, "UINT4", PE=4, SIMD=3)
    net.window(14, 16, simd=4, datatype="UINT2")
    net.dense(144, 32, 12, "UINT2", PE=1, SIMD=4)  # the bottleneck
    net.layer(
        "StreamingDataWidthConverter_rtl", shape=[1, 12, 12, 32], inWidth=2, outWidth=64,
        dataType="UINT2",
    )  # fmt: skip
    net.layer(
        "StreamingMaxPool_hls", ImgDim=[12, 12], PoolDim=[2, 2], NumChannels=32, dataType="UINT2"
    )
    net.dense(1152, 10, 0, "UINT2", last=True, PE=1, SIMD=32)
    net.layer(
        "LabelSelect_hls", Labels=10, PE=1, K=1, inputDataType="INT16", outputDataType="UINT4"
    )
    return net.finish([1, 1], TensorProto.INT64)


def planted_faults() -> ModelProto:
    net = Builder("planted_faults", [1, 96], "UINT4")
    net.dense(96, 64, 0, "UINT4", PE=7, SIMD=8)
    net.dense(64, 32, 0, "UINT2", PE=4, SIMD=8, ram_style="bram")
    net.dense(32, 32, 0, "UINT2", PE=4, SIMD=4, inputDataType="INT4")
    net.dense(32, 10, 0, "UINT2", last=True, PE=1, SIMD=4)
    return net.finish([1, 12])


def _attention_weights() -> Any:
    """For queries, keys, values and the output."""
    return np.random.default_rng(1).normal(0, 0.25, (4, 16, 16)).astype(np.float32)


def faulty_attention() -> ModelProto:
    net = Builder("attention", [1, 8, 16])
    tokens, (*projections, last) = net.last, _attention_weights()
    queries, keys, values = (net.node("MatMul", tokens, weights) for weights in projections)
    net.node("MatMul", queries, net.node("Transpose", keys, perm=[0, 1, 2]))  # should be 0, 2, 1
    net.node("Softmax", net.node("Div", net.last, 4), axis=1)  # should be -1
    net.node("MatMul", net.node("MatMul", net.last, values), last)
    net.node("Add", net.last, tokens)
    return net.finish([1, 8, 16])


def expected_attention() -> bytes:
    """A .npz of an input, and of what attention without those faults makes of it."""
    tokens = np.random.default_rng(2).normal(size=(1, 8, 16)).astype(np.float32)
    *projections, last = _attention_weights()
    queries, keys, values = (tokens @ weights for weights in projections)
    scores = queries @ keys.swapaxes(1, 2) / 4
    shares = np.exp(scores) / np.exp(scores).sum(-1, keepdims=True)
    np.savez(
        file := BytesIO(), global_in=tokens, Div_0_out0=scores, Softmax_0_out0=shares,
        MatMul_4_out0=shares @ values, global_out=shares @ values @ last + tokens,
    )  # fmt: skip
    return file.getvalue()


def trained_digits() -> ModelProto:
    return ModelProto.FromString((DIGITS / "digits.onnx").read_bytes())


@dataclass(frozen=True)
class Example:
    file_name: str
    title: str
    description: str
    build: Callable[[], ModelProto]
    test_set: Path | None = None


FEATURED = (
    Example(
        "digits.onnx",
        "Trained digit reader",
        "Score it and compile it for a board. MNIST is by LeCun, Cortes and Burges.",
        trained_digits,
        DIGITS / "digits_test.npz",
    ),
    Example(
        "hardware_cnn.onnx",
        "CNN in hardware layers",
        "One layer is far slower than the rest. Raise its PE and watch the cycles fall.",
        hardware_cnn,
    ),
    Example(
        "planted_faults.onnx",
        "Planted faults",
        "Four mistakes that would surface late in a build. Fix each with one click.",
        planted_faults,
    ),
    Example(
        "quantised_unet.onnx",
        "U-Net",
        "Upsampling and two skips. Lower it, and size the FIFOs on which the skips wait.",
        quantised_unet,
    ),
    Example(
        "attention.onnx",
        "Faulty attention",
        "Plain ONNX with two mistakes. One breaks a shape, and one only the values.",
        faulty_attention,
    ),
)
EXAMPLES = (
    *FEATURED,
    Example("quantised_cnn.onnx", "Quantised export", "A 4-bit CNN.", quantised_cnn),
    Example("quantised_mlp.onnx", "Small MLP", "Three 2-bit layers.", quantised_export),
)


def example_files() -> dict[str, bytes]:
    """Every example by its file name, and the data that goes with them."""
    return {
        **{example.file_name: example.build().SerializeToString() for example in EXAMPLES},
        "attention_expected.npz": expected_attention(),
        **{path.name: path.read_bytes() for path in sorted(DIGITS.glob("digits*"))},
    }
