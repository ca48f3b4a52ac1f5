"""The driver against the shell in Verilator.

STITCHBOARD_SHELL_WIDTHS=N tries N further streams of random widths, and STITCHBOARD_DEPLOY_ALL=1
all of the reference networks.
"""

import os
import random
import re
import subprocess

import numpy as np
import onnx
import pytest
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.util.cleanup import cleanup_model

import stitchboard
from stitchboard.model.support.errors import ToolError
from stitchboard.model.support.progress import Progress
from stitchboard.passes.deployment.preparation import folder_files
from stitchboard.passes.deployment.proof import prove
from support.builders import REFERENCE, layer, model, needs_reference, node
from support.deployment import (
    in_verilator,
    prepared_for,
    score_program,
    values_of,
    wire,
    wires,
    written,
)
from support.simulation import dense_chain, needs_verilator, residual

pytestmark = needs_verilator
BATCHES = (1, 2, 37)


def random_stream(seed):
    chance = random.Random(seed)
    datatype = chance.choice(["BIPOLAR", "TERNARY", "INT3", "UINT5", "INT8", "INT13", "UINT24"])
    stream = (datatype, chance.choice([1, 2, 3, 7, 9, 16, 49]), chance.choice([1, 2, 3, 5, 8, 67]))
    return stream, chance.choice(["Pynq-Z2", "KV260"]), None


def cycles_per_frame(board):
    ends = board.frame_ends
    return (ends[-1] - ends[-17]) / 16


@pytest.mark.parametrize(
    ("stream", "name", "cycles"),
    [
        (("UINT8", 49, 16), "Pynq-Z2", 98),  # 392 bits wide: the bus is full
        (("INT3", 7, 13), "KV260", 13),  # 21 bits wide: the layers never wait
        *map(random_stream, range(int(os.environ.get("STITCHBOARD_SHELL_WIDTHS", 0)))),
    ],
)
def test_any_width_arrives_whole_and_at_full_speed(tmp_path, stream, name, cycles):
    datatype, lanes, beats = stream
    with in_verilator(wires(stream), tmp_path, name) as board:
        for board.stall_percent in (70, 0):
            for count in BATCHES:
                x = values_of(datatype, (count, lanes * beats), count)
                np.testing.assert_array_equal(board.accelerator().run(x), x)
        assert cycles_per_frame(board) == (cycles or max(beats, board.bus.request_words))


def sum_and_copy():
    """Two inputs that a layer needs at once, and three outputs, not in the layers' order."""
    sizes = {"NumChannels": 300, "PE": 3, "inputDataType": "UINT7"}
    nodes = [
        layer("DuplicateStreams", "a", "a1 copy", "fork", NumOutputStreams=2, **sizes),
        layer("AddStreams", "a1 b", "s", "sum", **sizes),
        wire("c", "signs", "BIPOLAR", 1, 5),
        node("Mul", "s half", "mean"),
    ]  # fmt: skip
    inputs = {"b": [1, 300], "c": [1, 5], "a": [1, 300]}
    outputs = {"signs": [1, 5], "mean": [1, 300], "copy": [1, 300]}
    return model(
        nodes, inputs, outputs, {"half": 0.5}, {"a": "UINT7", "b": "UINT7", "c": "BIPOLAR"}
    )


def test_several_inputs_and_outputs_share_the_bus_and_keep_the_rate(tmp_path):
    with in_verilator(sum_and_copy(), tmp_path) as board:
        for board.stall_percent in (60, 0):
            for count in BATCHES:
                a, b = (values_of("UINT7", (count, 300), seed) for seed in (count, 0))
                c = values_of("BIPOLAR", (count, 5))
                made = board.accelerator().run(b, c, a)
                assert isinstance(made, tuple)
                for got, expected in zip(made, (c, (a + b) / 2, a), strict=True):
                    np.testing.assert_array_equal(got, expected)
        assert cycles_per_frame(board) == 100


def test_a_frame_that_is_cut_short_is_filled_and_spoils_nothing(tmp_path):
    with in_verilator(sum_and_copy(), tmp_path) as board:
        size, answer = (8 * words for words in (board.bus.request_words, board.bus.reply_words))
        payload, board.stall_percent = random.Random(0).randbytes(2 * size), 30
        (whole,) = board.transfers([(payload, 2 * answer)])
        for cut in (1, 8, 9, 264, size - 1, size + 3, 2 * size - 8, 2 * size - 1):
            frames = -(-cut // size)
            filled = payload[:cut].ljust(frames * size, b"\0")
            requests = [(payload[:cut], frames * answer), (payload, 2 * answer)]
            short, after, padded = board.transfers([*requests, (filled, frames * answer)])
            assert (short, after) == (padded, whole), cut


def test_layers_that_answer_before_or_without_all_their_input(tmp_path):
    """Padding starts a frame unasked, and a window's order is not its tensor's."""
    shared = {"inputDataType": "INT4", "SIMD": 2}
    padding = {"ImgDim": [2, 2], "Padding": [9, 0, 0, 0], "NumChannels": 4}
    window = {"ConvKernelDim": [2, 2], "IFMChannels": 4, "IFMDim": [5, 5], "OFMDim": [2, 2]}
    window |= {"Stride": [2, 2], "Dilation": [1, 1], "depthwise": 1, "outputDataType": "INT4"}
    nodes = [
        layer("FMPadding", "x", "padded", **padding, **shared),
        layer("ConvolutionInputGenerator", "z", "windows", **shared, **window),
    ]  # fmt: skip
    inputs, outputs = {"x": [1, 2, 2, 4], "z": [1, 5, 5, 4]}, dict.fromkeys(("padded", "windows"))
    proto = model(nodes, inputs, outputs, {}, {"x": "INT4", "z": "INT4"})
    x, z = values_of("INT4", (3, 2, 2, 4)), values_of("INT4", (3, 5, 5, 4))
    with in_verilator(proto, tmp_path) as board:
        padded, windows = board.accelerator().run({"z": z, "x": x})
    np.testing.assert_array_equal(padded, np.pad(x, ((0, 0), (9, 0), (0, 0), (0, 0))))
    blocks = z[:, :4, :4].reshape(3, 2, 2, 2, 2, 4).transpose(0, 1, 3, 2, 4, 5)
    np.testing.assert_array_equal(windows, blocks.reshape(3, 2, 2, 16))


def test_the_proof_passes_and_fails_for_a_wrong_weight_or_driver(tmp_path):
    prepared = prepared_for(dense_chain()[0], folder=tmp_path)
    files, _ = folder_files(prepared, Progress())
    assert prove(prepared, files, Progress()).cycles_per_frame == 12
    weights = next(name for name in files if name.endswith("second_weights.mem"))
    for name, content, complaint in (
        (weights, b"0\n" * 8, r"disagree with software: in frame \d, y\[0, \d\]"),
        ("driver/design.json", files["driver/design.json"].replace(b"-32768", b"0"), "disagree"),
    ):
        with pytest.raises(ToolError, match=complaint):
            prove(prepared, files | {name: content}, Progress())


def test_the_proof_finds_a_deadlock_and_nothing_is_written(tmp_path, cli):
    onnx.save(residual(skip_fifo=2), tmp_path / "m.onnx")
    status, _, errors = cli(
        "deploy", tmp_path / "m.onnx", "-o", tmp_path / "out", "--part", "KV260"
    )
    assert status == 1 and "it stopped" in errors and not (tmp_path / "out").exists()


@pytest.mark.parametrize(("name", "bits"), [("Pynq-Z1", 64), ("ZCU104", 128)])
def test_the_top_module_has_its_ports_and_no_lint(tmp_path, name, bits):
    written(sum_and_copy(), tmp_path, name)
    command = ["verilator", "--lint-only", "-Wall", "--top-module", "accelerator", "-f", "files.f"]
    done = subprocess.run(command, cwd=tmp_path / "rtl", capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    lines = (line.strip(" ,") for line in (tmp_path / "rtl/accelerator.v").read_text().splitlines())
    expected = {"input wire ap_clk", "input wire ap_rst_n"}
    for side, along, against in (("s", "input", "output"), ("m", "output", "input")):
        expected |= {
            f"{along} wire [{bits - 1}:0] {side}_axis_tdata", f"{along} wire {side}_axis_tlast",
            f"{along} wire [{bits // 8 - 1}:0] {side}_axis_tkeep",
            f"{along} wire {side}_axis_tvalid", f"{against} wire {side}_axis_tready",
        }  # fmt: skip
    assert {line for line in lines if line.startswith(("input", "output"))} == expected


IS_WIDE = bool(os.environ.get("STITCHBOARD_DEPLOY_ALL"))
CORPUS = ["tfc_w1a1", "tfc_w2a2", "tfc_w2a2_topk", "unsw_nb15", "kws_w3a3", "cnv_w1a1"]
CORPUS += ["resnet_w4a4", "mobilenet_w4a4"]


def lowered(file, cycles, *more):
    document = stitchboard.open(file)
    for name in (*more, "lower"):
        document.apply(name)
    document.apply("auto-fold", part="ZCU104", target_cycles=cycles)
    return document.to_onnx()


@needs_reference
@pytest.mark.parametrize("name", CORPUS if IS_WIDE else CORPUS[2:3])
def test_the_corpus_exports_give_qonnxs_answers(tmp_path, name):
    stored = np.load(REFERENCE / f"corpus/{name}.io.npz")
    x, y = (np.concatenate(stored[f"qonnx.{side}"]) for side in ("in", "out"))
    proto = lowered(REFERENCE / f"corpus/{name}.qonnx.onnx", 4000 if "tfc" in name else 60_000)
    with in_verilator(proto, tmp_path, ("Pynq-Z2", "KV260")[CORPUS.index(name) % 2]) as board:
        board.stall_percent = 30
        for count in BATCHES:
            chosen = np.arange(count) % len(x)
            np.testing.assert_allclose(board.accelerator().run(x[chosen]), y[chosen], 1e-5, 1e-5)


@needs_reference
@pytest.mark.skipif(not IS_WIDE, reason="it takes minutes")
@pytest.mark.parametrize(
    ("name", "passes", "score"),
    [("res", (), 96.4), ("res", ("merge-input-scaling", "append-topk"), 96.4), ("unet", (), 97.6)],
)
def test_the_trained_networks_keep_their_scores(tmp_path, capsys, monkeypatch, name, passes, score):
    file, data = (REFERENCE / f"networks/{name}{ending}" for ending in (".onnx", "_test.npz"))
    proto, x = lowered(file, 8000, *passes), np.load(data)["inputs"][:37]
    with in_verilator(proto, tmp_path) as board:
        assert score_program(monkeypatch).main([str(data)], board.accelerator()) == 0
        assert round(float(re.search(r"([\d.]+)%", capsys.readouterr().out)[1]), 1) == score
        export = cleanup_model(ModelWrapper(str(file)))
        feeds = ({export.graph.input[0].name: frame[None]} for frame in x)
        y = np.concatenate([next(iter(execute_onnx(export, feed).values())) for feed in feeds])
        x, y = (np.rint(x * 255), y.argmax(1)[:, None]) if passes else (x, y)
        board.stall_percent = 30
        for count in BATCHES:
            np.testing.assert_allclose(board.accelerator().run(x[:count]), y[:count], 0, 1e-4)
