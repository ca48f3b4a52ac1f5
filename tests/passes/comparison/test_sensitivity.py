import os
from math import inf

import numpy as np
import onnx
import pytest

import stitchboard
from stitchboard.model.support.progress import Progress
from stitchboard.passes.comparison.noise import LOWEST_SQNR, Noise
from stitchboard.passes.comparison.sensitivity import rank_quantisers, sensitivity_json
from support.builders import REFERENCE, dense_pair, needs_reference, run_in_onnxruntime
from support.quantised_networks import Net

NETWORKS = int(os.environ.get("STITCHBOARD_RANDOM_NETWORKS", "8"))


def ranked(source, inputs, reference=None):
    ours, theirs = (
        item and stitchboard.open(item)._workspace.analyse() for item in (source, reference)
    )
    return rank_quantisers(ours, inputs, Progress(), theirs)


def sqnr(ours, reference):
    ours, reference = np.float64(ours), np.float64(reference)
    return 10 * np.log10((reference**2).sum() / ((ours - reference) ** 2).sum())


def test_noise_by_hand():
    noise = Noise.between(np.float32([3, 5]), np.float32([3, 4]))
    assert (noise.sqnr_db, noise.largest) == (pytest.approx(10 * np.log10(25)), 1)
    assert noise.cosine == pytest.approx(29 / 5 / 34**0.5)
    assert noise + noise == Noise.between(np.uint8([3, 5, 3, 5]), np.uint8([3, 4, 3, 4]))
    odd = np.float32([np.nan, np.inf, 1])
    assert (Noise.between(odd, odd).sqnr_db, Noise.between(odd, odd).cosine) == (inf, 1)
    assert Noise.between(odd, np.ones(3)).sqnr_db == LOWEST_SQNR
    assert Noise.between(np.ones(3), np.zeros(3)).sqnr_db == LOWEST_SQNR


class Planted(Net):
    """Convolutions, skips and products with 8-bit QONNX or QDQ quantisers, of which one has 2."""

    def __init__(self, seed, cut=None):
        super().__init__(seed)
        self.is_qdq, self.keeps_range = seed % 2, seed % 4 < 2
        self.cut, self.labels = cut, []

    def quantised(self, x, reach, signed):
        bits = 2 if self.cut == len(self.labels) else 8
        scale = reach / (2 ** ((bits if self.keeps_range else 8) - signed) - 1)
        self.labels.append(f"n{len(self.nodes)}")
        if not self.is_qdq:
            return self.quant(x, scale, bits, signed)
        zero = self.codes(0, signed)
        codes = self.op("QuantizeLinear", x, scale, zero)
        if bits == 2:
            codes = self.op("Clip", codes, *(self.codes(n - 2 * signed, signed) for n in (0, 3)))
        return self.op("DequantizeLinear", codes, scale, zero)

    def codes(self, value, signed):
        name = self.constant(0)
        self.constants[name] = np.array(value, np.int8 if signed else np.uint8)
        return name

    def weights(self, *shape):
        values = self.normal(*shape) * np.sqrt(2 / np.prod(shape[1:]))
        return self.quantised(values, np.abs(values).max(), 1)

    def build(self):
        channels = self.pick(3, 4, 6)
        x = self.quantised(self.input(1, channels, 5, 5), 5, 1)
        for _ in range(self.pick(1, 2, 3)):
            y = self.op("Conv", x, self.weights(channels, channels, 3, 3), pads=[1] * 4)
            y = self.op("Mul", self.op("Add", x, y), 0.6) if self.chance(0.4) else y
            x = self.quantised(self.op("Relu", y), 10, 0)
        flat = self.op("Flatten", x)
        return self.finish(self.op("Gemm", flat, self.weights(8, channels * 25), transB=1))


@pytest.mark.parametrize("seed", range(NETWORKS))
def test_a_quantiser_cut_to_two_bits_ranks_first(seed):
    sound = Planted(seed)
    sound.build()
    net = Planted(seed, cut=np.random.default_rng(seed).integers(len(sound.labels)))
    proto = net.build()
    harms = ranked(proto, {"x0": net.normal(24, *net.inputs["x0"][1:]).astype(np.float32)})
    assert sorted(harm.label for harm in harms) == sorted(net.labels)
    assert harms[0].label == net.labels[net.cut] and harms[0].sqnr_db < harms[1].sqnr_db - 10
    assert net.keeps_range or harms[0].clipped == max(harm.clipped for harm in harms) > 0.1


def test_figures_equal_those_worked_out_in_numpy_also_behind_labels():
    net = Net()
    x, w = net.normal(50, 6).astype(np.float32), net.normal(6, 4).astype(np.float32)
    product = net.op("MatMul", net.quant(net.input(1, 6), 0.25, 3), net.quant(w, 0.125, 8))
    document = stitchboard.open(net.finish(product))
    document.apply("append-topk")
    first, second = sensitivity_json(ranked(document.to_onnx(), {"x0": x}))
    levels = np.rint(x * 4)
    assert first == {
        "node": "n0",
        "sqnr_db": pytest.approx(sqnr(levels.clip(-4, 3) / 4 @ w, x @ w), abs=1e-3),
        "clipped": np.mean((levels < -4) | (levels > 3)),
        "kind": "activations",
        "datatype": "INT3",
    }
    assert second["sqnr_db"] == pytest.approx(sqnr(x @ np.rint(w * 8) / 8, x @ w), abs=1e-3)
    assert (second["kind"], second["clipped"]) == ("weights", 0)


def test_a_dynamic_quantiser_against_the_same_integer_weights(tmp_path):
    from onnxruntime.quantization import quantize_dynamic

    net = Net()
    w = net.random.integers(-127, 128, (16, 4)) / 127
    w[0, 0] = 1  # so that the weights lose nothing
    onnx.save(net.finish(net.op("MatMul", net.input(1, 16), w)), tmp_path / "float.onnx")
    quantize_dynamic(tmp_path / "float.onnx", tmp_path / "int8.onnx")
    feeds = {"x0": net.normal(1, 16).astype(np.float32)}
    (harm,) = ranked(tmp_path / "int8.onnx", feeds)
    (rounded,) = run_in_onnxruntime(onnx.load(tmp_path / "int8.onnx"), feeds)
    assert harm.sqnr_db == pytest.approx(sqnr(rounded, feeds["x0"] @ w), abs=0.01)


def test_a_lowered_model_is_refused_with_the_way_out():
    with pytest.raises(stitchboard.InputError, match="Use the export"):
        ranked(dense_pair(), {"x": np.zeros((1, 8))})


@needs_reference
def test_a_cut_in_a_trained_network():
    document = stitchboard.open(REFERENCE / "networks" / "res.onnx")
    proto = document.to_onnx()
    cut = next(n for n in proto.graph.node if n.name.startswith("/b/b.2") and n.op_type == "Quant")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(2), "two"))
    cut.input[3] = "two"
    inputs = np.load(REFERENCE / "networks" / "res_test.npz")["inputs"][:32]
    assert ranked(proto, {proto.graph.input[0].name: inputs})[0].label == cut.name


@pytest.mark.parametrize("has_reference", [False, True])
@pytest.mark.parametrize("limits", [(0, 6), (-1, 1), (-2, 2.5)])
def test_an_activation_that_onnxruntime_folded_is_no_harm(limits, has_reference, tmp_path):
    from onnxruntime.quantization import CalibrationDataReader, quantize_static

    net = Net()
    x, w = net.normal(64, 8).astype(np.float32), net.normal(8, 16) * 2
    ends = [
        net.op("Constant", value=onnx.numpy_helper.from_array(np.float32(end))) for end in limits
    ]
    clipped = net.op("Clip", net.op("MatMul", net.input(1, 8), w), *ends)
    onnx.save(net.finish(net.op("MatMul", clipped, net.normal(16, 4))), tmp_path / "float.onnx")

    class Rows(CalibrationDataReader):
        rows = iter(x)

        def get_next(self):
            return next(({"x0": row[None]} for row in self.rows), None)

    quantize_static(tmp_path / "float.onnx", tmp_path / "qdq.onnx", Rows())
    proto, reference = onnx.load(tmp_path / "qdq.onnx"), has_reference and tmp_path / "float.onnx"
    assert "Clip" not in {item.op_type for item in proto.graph.node}
    label = f"{clipped}_QuantizeLinear"
    (harm,) = (h for h in ranked(proto, {"x0": x}, reference or None) if h.label == label)
    assert (harm.activation, harm.clipped) == (limits, 0) and harm.sqnr_db > 40
    (scale,) = (item for item in proto.graph.initializer if item.name == f"{clipped}_scale")
    scale.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(scale) / 3, scale.name))
    worst = ranked(proto, {"x0": x}, reference or None)[0]
    assert worst.label == label and worst.clipped > 0.1


@pytest.mark.parametrize(("top", "limits"), [(6, (0, 6)), (3, None), (1, None)])
def test_a_quant_whose_levels_end_at_six_is_a_relu6(top, limits):
    net = Net()
    x = net.normal(200, 6).astype(np.float32) * 8
    proto = net.finish(net.quant(net.op("Relu", net.input(1, 6)), top / 15, 4, 0))
    (harm,) = ranked(proto, {"x0": x})
    rounded = np.rint(x.clip(0, top) * 15 / top) * top / 15
    assert harm.activation == limits
    assert harm.sqnr_db == pytest.approx(sqnr(rounded, x.clip(*limits or (0, inf))), abs=0.01)
