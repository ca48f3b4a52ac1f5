"""Comparisons across quantisation, lowering and the steps that change a model's ports."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import stitchboard
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.proven_ranges import proven_range
from stitchboard.passes.comparison import runs
from stitchboard.passes.comparison.values import Tolerance, Way
from stitchboard.passes.execution.inputs import random_inputs
from stitchboard.passes.execution.run import run_model
from support.builders import REFERENCE, needs_reference, run_in_onnxruntime
from support.quantised_networks import Jumble, Net, RandomNet

NETWORKS = int(os.environ.get("STITCHBOARD_RANDOM_NETWORKS", "6"))


def analysed(source):
    document = source if isinstance(source, stitchboard.Document) else stitchboard.open(source)
    return document._workspace.analyse()


def compared(first, second, inputs=None):
    one, other = analysed(first), analysed(second)
    inputs = random_inputs(one) if inputs is None else inputs
    return runs.compare_models(one, other, inputs, "B", Tolerance(), Progress())


def after(proto, *steps, folder):
    """The model after some passes, saved and opened again, so that no node is known by its id."""
    document = stitchboard.open(proto)
    for name, options in (step if isinstance(step, tuple) else (step, {}) for step in steps):
        document.apply(name, verify=False, **options)
    document.save(path := folder / f"{len(list(folder.iterdir()))}.onnx")
    return path


def every_tensor(path, feeds):
    proto = onnx.load(path)
    names = [name for item in proto.graph.node for name in item.output if name]
    del proto.graph.output[:]
    proto.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    return dict(zip(names, run_in_onnxruntime(proto, feeds), strict=True))


def figures(ours, reference):
    a, b = np.float64(ours).ravel(), np.float64(reference).ravel()
    return 10 * np.log10(b @ b / ((a - b) @ (a - b))), a @ b / np.sqrt((a @ a) * (b @ b))


def classifier(is_quantised=True):
    net = Net(3)

    def quant(x, scale, **options):
        return net.quant(x, scale, **options) if is_quantised else x

    def weights(*shape):
        scales = net.positive(shape[0], *[1] * (len(shape) - 1)) / 16
        return quant(net.normal(*shape) / 5, scales)

    x = quant(net.input(1, 3, 6, 6), 1 / 127, bits=8)
    for channels in ((4, 3), (4, 4)):
        x = net.batch_norm(net.op("Conv", x, weights(*channels, 3, 3), pads=[1] * 4), 4, 0.5)
        x = quant(net.op("Relu", x), 0.23, signed=0)
    return net.finish(net.op("Gemm", net.op("Flatten", x), weights(5, 144), transB=1))


PICTURES = {"x0": np.float32(np.random.default_rng(1).integers(0, 256, (20, 3, 6, 6)) / 255)}


@pytest.mark.parametrize(
    "steps",
    [
        ["lower"],
        ["merge-input-scaling"],
        [("quantize-input", {"min": 0.0, "max": 1.0})],
        [("append-topk", {"k": 2})],
        ["merge-input-scaling", "append-topk", "lower"],
        ["merge-input-scaling", "append-topk", "lower", "partition"],
    ],
    ids=str,
)
def test_each_stage_agrees_with_the_export_whichever_is_first(steps, tmp_path):
    later = after(classifier(), *steps, folder=tmp_path)
    forwards, backwards = compared(classifier(), later, PICTURES), compared(later, classifier())
    for found in (forwards, backwards):
        assert found.agrees and not any(gap.differing for gap in found.gaps.values())
    ways = [gap.way for gap in forwards.gaps.values()]
    if "lower" in steps:
        assert (
            ways.count(Way.SCALE) == 3 == [g.way for g in backwards.gaps.values()].count(Way.SCALE)
        )
    assert (ways[-1] is Way.LABELS) == ("append-topk" in str(steps))


@pytest.mark.parametrize("more", [[], ["append-topk"], ["partition"]], ids=str)
def test_a_fault_in_a_lowered_layer_is_found_with_its_sqnr(more, tmp_path):
    lowered = onnx.load(
        after(classifier(), *more[: "partition" not in more], "lower", folder=tmp_path)
    )
    faulty = [item for item in lowered.graph.node if item.op_type == "MVAU"][1]
    table = next(item for item in lowered.graph.initializer if item.name == faulty.input[2])
    thresholds = onnx.numpy_helper.to_array(table) + np.float32([[0], [25], [0], [0]])
    table.CopyFrom(onnx.numpy_helper.from_array(thresholds, table.name))
    ran = stitchboard.open(lowered).run(PICTURES, all_tensors=True)[faulty.output[0]]
    quantiser = [item for item in classifier().graph.node if item.op_type == "Quant"][-2]
    wanted = stitchboard.open(classifier()).run(PICTURES, all_tensors=True)[quantiser.output[0]]
    ours = after(lowered, *more[: "partition" in more], folder=tmp_path)
    found = compared(ours, classifier(), PICTURES)
    assert found.tensors[found.first].label == faulty.name
    noise = found.gaps[found.first].noise
    assert (noise.sqnr_db, noise.cosine) == pytest.approx(
        figures(ran.transpose(0, 3, 1, 2) * np.float32(0.23), wanted)
    )


def test_a_partition_is_compared_inside_with_the_layers_that_it_was_made_of(tmp_path):
    lowered = after(classifier(), "lower", folder=tmp_path)
    found = compared(after(lowered, "partition", folder=tmp_path), lowered)
    assert found.agrees and sum(e.tensor.label.startswith("MVAU") for e in found.errors) == 3


@pytest.mark.parametrize("seed", range(NETWORKS))
def test_lowering_a_random_network_shows_no_error_and_stays_in_its_proven_ranges(seed):
    proto = RandomNet(2 * seed + 1).build()  # the odd ones are exact in float32
    document = stitchboard.open(proto)
    document.apply("lower", verify=False)
    found = compared(document.to_onnx(), proto)
    assert found.agrees and not [e.tensor.name for e in found.errors if e.gap.differing]
    assert any(gap.way is Way.SCALE for gap in found.gaps.values())
    for analysis in map(analysed, (proto, document, Jumble(seed).build())):
        for name, seen in run_model(analysis, random_inputs(analysis)).summaries.items():
            low, high = proven_range(analysis.main, name) or (-np.inf, np.inf)
            slack = 1e-5 * (high - low) + 1e-6
            assert low - slack <= seen.minimum and seen.maximum <= high + slack, name


def test_proven_ranges_by_hand_and_dead_channels():
    net = Net()
    levels = net.quant(net.input(1, 2), 0.5, bits=3)  # -2 to 1.5
    sums = net.op("MatMul", levels, [[1, -2, 0], [3, 0, 0]])  # -8 to 6, -3 to 4, and 0
    shifted = net.op("Relu", net.op("Add", sums, [0, 10, 1]))
    analysis = analysed(net.finish(shifted))
    ranges = [proven_range(analysis.main, name) for name in ("x0", levels, sums, shifted)]
    assert ranges == [None, (-2, 1.5), (-8, 6), (0, 14)]
    seen = [run_model(analysis, {"x0": np.float32(net.normal(n, 2))}).summaries for n in (1, 40)]
    assert [summaries[shifted].dead_channels for summaries in seen] == [[], [2]]


def test_a_proof_does_not_walk_every_path_of_a_residual_chain():
    net = Net()
    x = net.op("Sigmoid", net.input(1, 2))
    for _ in range(40):
        x = net.op("Add", x, x)
    assert proven_range(analysed(net.finish(x)).main, x) == (0, 2**40)


def test_quantised_against_float_in_qonnx():
    found = compared(classifier(), classifier(is_quantised=False), PICTURES)
    makers = {found.tensors[name].maker.node.op_type for name in found.gaps}
    assert found.first == "t0" and found.gaps["t0"].counterpart == "x0"
    assert {"Quant", "Conv", "Relu", "Gemm"} <= makers
    assert all(error.gap.noise.cosine > 0.7 for error in found.errors)


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_onnxruntimes_integers_are_dequantised_before_they_meet_floats(form, tmp_path):
    from onnxruntime import quantization

    net = Net(5)
    x = net.op("Relu", net.op("MatMul", net.input(1, 24), net.normal(24, 32)))
    x = net.op("Relu", net.op("MatMul", x, net.normal(32, 32)))
    onnx.save(net.finish(net.op("MatMul", x, net.normal(32, 16))), plain := tmp_path / "a.onnx")
    feeds, quantised = {"x0": np.float32(net.normal(1, 24))}, tmp_path / "b.onnx"

    class Reader(quantization.CalibrationDataReader):
        samples = iter([feeds])

        def get_next(self):
            return next(self.samples, None)

    if form == "dynamic":
        quantization.quantize_dynamic(plain, quantised)
    else:
        options = {"quant_format": quantization.QuantFormat[form]}
        quantization.quantize_static(plain, quantised, Reader(), **options)
    for found in (compared(quantised, plain, feeds), compared(plain, quantised, feeds)):
        assert len(found.errors) >= 3 and all(25 < e.gap.sqnr_db < 60 for e in found.errors)


def test_chunks_add_up_to_the_whole_and_the_one_that_differs_first_is_kept(monkeypatch):
    whole = compared(classifier(), classifier(is_quantised=False), PICTURES)
    monkeypatch.setattr(runs, "CHUNK_BYTES", 1)
    inputs = {"x0": np.concatenate([np.zeros((1, 3, 6, 6), np.float32), PICTURES["x0"][:2]])}
    parts = compared(classifier(), classifier(is_quantised=False), PICTURES)
    assert (parts.samples, parts.run.samples) == (20, 1)
    for name in ("t0", *whole.run.outputs):
        assert parts.gaps[name].sqnr_db == pytest.approx(whole.gaps[name].sqnr_db)
        assert parts.gaps[name].differing == whole.gaps[name].differing
    assert compared(classifier(), classifier(is_quantised=False), inputs).run.values["x0"].any()


@needs_reference
@pytest.mark.parametrize("name", ["tfc_w1a1", "kws_w3a3", "resnet_w4a4"])
def test_finns_own_hardware_agrees_with_its_export_at_every_activation(name):
    export, hardware = (REFERENCE / f"corpus/{name}.{stage}.onnx" for stage in ("qonnx", "parent"))
    hardware = hardware if hardware.exists() else REFERENCE / f"corpus/{name}.streamlined.onnx"
    found = compared(export, hardware)
    assert found.agrees and sum(gap.way is Way.SCALE for gap in found.gaps.values()) >= 4


MINILM = Path(os.environ.get("STITCHBOARD_MINILM", "none"))


@pytest.mark.skipif(not MINILM.with_name("model_quantized.onnx").exists(), reason="no MiniLM here")
def test_minilm_figures_are_onnxruntimes(cli, tmp_path):
    ids = np.array([[101, 1996, 4248, 2829, 4419, 14523, 2058, 1996, 13971, 3899, 1012, 102]])
    feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    np.savez(tmp_path / "ids.npz", **feeds)
    paths = MINILM.with_name("model_quantized.onnx"), MINILM
    printed = cli("diff", *paths, "--values", "--input", tmp_path / "ids.npz", "--json")[1]
    listed = json.loads(printed)["tensors"]
    ours, theirs = (every_tensor(path, feeds) for path in paths)
    wanted = {
        name: figures(values, theirs[name])
        for name, values in ours.items()
        if name in theirs
        and values.dtype == np.float32
        and not np.array_equal(values, theirs[name])
    }
    noisy = {item["name"]: (item["sqnr_db"], item["cosine"]) for item in listed if item["sqnr_db"]}
    assert noisy.keys() == wanted.keys() and listed[0]["name"] == min(wanted, key=wanted.get)
    for name, pair in wanted.items():
        assert noisy[name] == pytest.approx(pair, abs=1e-3), name


def open_batch_qdq():
    """Three products with int8 QDQ pairs, which take any number of samples at once."""
    net = Net(5)

    def pair(x, scale, zero=0):
        name = net.constant(0)
        net.constants[name] = np.array(zero, np.int8)
        return net.op("DequantizeLinear", net.op("QuantizeLinear", x, scale, name), scale, name)

    x = pair(net.input(1, 12), 0.031)
    for scale in (0.021, 0.017):
        x = pair(net.op("MatMul", x, pair(net.normal(12, 12) / 3, 0.011)), scale, -128)
    proto = net.finish(net.op("MatMul", x, pair(net.normal(12, 4), 0.03)))
    for port in (*proto.graph.input, *proto.graph.output):
        for dim in port.type.tensor_type.shape.dim[:1]:
            dim.dim_param = "N"
    del proto.graph.value_info[:]
    return proto


def with_doubled_thresholds(path, position):
    proto = onnx.load(path)
    layer = [item for item in proto.graph.node if item.op_type == "MVAU"][position]
    (table,) = (item for item in proto.graph.initializer if item.name == layer.input[2])
    table.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(table) * 2, table.name))
    return proto, layer.output[0]


def test_layers_pair_with_an_export_whose_batch_is_open(tmp_path):
    export = open_batch_qdq()
    faulty, culprit = with_doubled_thresholds(after(export, "lower", folder=tmp_path), 0)
    inputs = {"x0": Net().normal(40, 12).astype(np.float32)}
    found = compared(faulty, export, inputs)
    assert (found.first, found.gaps[culprit].way, found.samples) == (culprit, Way.SCALE, 40)
    assert "rounding tie" not in "".join(found.doubts)
    back = compared(export, faulty, inputs)
    assert (back.gaps[back.first].counterpart, back.samples) == (culprit, 40)


def test_ties_are_named_and_hide_no_later_fault(tmp_path):
    net = Net(1)
    x = net.input(1, 4, datatype="INT4")
    for scale in (0.6, 0.37):  # 0.3 times an odd sum lies half-way between levels of 0.6
        product = net.op("MatMul", x, net.quant(net.normal(4, 4) / 2, 0.3))
        x = net.quant(product, scale, 6)
    export = net.finish(net.op("MatMul", x, net.quant(net.normal(4, 3), 0.25)))
    inputs = {"x0": net.random.integers(-8, 8, (200, 4)).astype(np.float32)}
    lowered = after(export, "lower", folder=tmp_path)
    sound = compared(lowered, export, inputs)
    assert sound.first and sound.doubts[0].startswith("Every difference begins at a rounding tie")
    faulty, culprit = with_doubled_thresholds(lowered, 1)
    found = compared(faulty, export, inputs)
    assert found.first == culprit and "the first difference is not on a tie" in found.doubts[0]
