"""The driver as it is written for a board: its bytes, its host nodes, and its use of pynq."""

import ast
import json
import sys

import numpy as np
import pytest
from onnx import TensorProto
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.transformation.infer_shapes import InferShapes

import stitchboard
from stitchboard.resources.driver.driver import OPS
from support.builders import ROOT, ints, layer, model, node, run_in_onnxruntime
from support.deployment import (
    bitfile_in,
    echo,
    prepared_for,
    program_in,
    values_of,
    wire,
    wires,
    written,
)
from support.mock_pynq import Board, Violation

PAIRS = {"depth": 2, "dataType": "INT4", "folded_shape": [2, 3, 2], "normal_shape": [2, 6]}
QONNX = "qonnx.custom_op.general"


def accelerator(proto, folder, transfer=echo, board="Pynq-Z2"):
    written(proto, folder, board)
    return program_in(folder).Accelerator(transfer=transfer)


def test_values_lie_densely_from_the_lowest_bit_and_each_port_fills_its_last_word(tmp_path):
    sent = []
    made = accelerator(
        wires(("INT4", 3, 1), ("BIPOLAR", 1, 9), ("UINT12", 2, 3)),
        tmp_path,
        lambda payload, size: sent.append(payload) or payload,
    )
    x = ([[1, -2, 3]], [[1, -1, -1, 1, 1, 1, 1, 1, 1]], [[0xABC, 1, 2, 3, 4, 0xFED]])
    assert [y.tolist() for y in made.run(*x)] == list(x)
    parts = ("e103 000000000000", "f901 000000000000", "bc1a00 023000 04d0fe 00000000000000")
    assert sent == [bytes.fromhex("".join(parts))]


@pytest.mark.parametrize("name", ["BINARY", "TERNARY", "INT7", "UINT8", "INT16", "INT33", "INT64"])
def test_every_datatype_comes_back(tmp_path, name):
    x = values_of(name, (5, 21))
    assert np.array_equal(accelerator(wires((name, 7, 3)), tmp_path, board="KV260").run(x), x)


def test_a_batch_is_taken_as_the_model_takes_it(tmp_path):
    made, x = accelerator(wires(("UINT8", 2, 3)), tmp_path), values_of("UINT8", (4, 6))
    shapes = [made.run(given).shape for given in (x, x[:1], x[0], x[:, None], x[:0])]
    assert shapes == [(4, 6), (1, 6), (1, 6), (4, 1, 6), (0, 6)]
    for given in (x.astype(np.uint8), x.astype(np.float64), x.tolist(), np.asfortranarray(x)):
        assert made.run(given).dtype == np.float32 and np.array_equal(made.run(given), x)
    for given, complaint in (
        (x[:, :5], r"shape \(4, 5\), but the model takes \(1, 6\)"),
        (x + 0.5, "UINT8, which cannot hold"),
        (x * 0 + 256, "cannot hold 256"),
        (x * np.nan, "cannot hold nan"),
        (x.astype(str), "must hold numbers"),
        ({"y": x}, "inputs are"),
    ):
        with pytest.raises(ValueError, match=complaint):
            made.run(given)


@pytest.mark.parametrize("batch", ["N", 2])
def test_a_model_with_an_open_or_a_larger_batch(tmp_path, batch):
    nodes = [node("Flatten", "x", "f"), wire("f", "h", "INT4", 2, 3), node("Softmax", "h", "y")]
    proto = model(nodes, {"x": [batch, 2, 3]}, {"y": None}, {}, {"x": "INT4"})
    if batch == 2:
        proto.graph.node[1].CopyFrom(layer("StreamingFIFO", "f", "h", "wire", **PAIRS))
    x = values_of("INT4", (6, 2, 3))
    powers = np.exp(x.reshape(6, 6))
    expected = powers / powers.sum(1, keepdims=True)
    np.testing.assert_allclose(accelerator(proto, tmp_path).run(x), expected, 1e-5)


def test_a_reply_of_another_length_is_refused(tmp_path):
    made = accelerator(wires(("UINT8", 2, 3)), tmp_path, lambda payload, _: payload[:-1])
    with pytest.raises(RuntimeError, match="7 bytes, and not 8"):
        made.run(np.ones((1, 6)))


SHAPE = [1, 4, 2, 3]
CHANNELS = np.float32([0.5, 1, 2, 3])
CONSTANTS = {
    "c": CHANNELS.reshape(4, 1, 1), "v": CHANNELS, "one": 1.5, "low": -1.0,
    "zero": np.int8([1, 0, -3, 2]), "w": np.float32(np.arange(12).reshape(3, 4) - 5),
    "g": np.float32(np.arange(96).reshape(4, 24) % 7), "i0": ints(0), "i1": ints(1), "i2": ints(2),
    "back": ints(-1), "far": ints(-9), "picks": ints(2, 0), "pads": ints(0, 0, 1, 0, 0, 0, 0, 2),
    "scales": [1, 1, 2, 3], "sizes": ints(1, 3), "twice": ints(1, 1, 2, 1),
    "k": np.float32(np.arange(48).reshape(4, 2, 2, 3) % 5 - 2), "big": ints(1, 2, 4, 2, 3),
}  # fmt: skip
GAPS = {"dilations": [1, 2]}
UNARY = "Abs Ceil Elu Erf Exp Floor HardSigmoid HardSwish Identity LeakyRelu Neg Relu Round Sigmoid"
UNARY += " Sign Softplus Tanh Softmax LogSoftmax Transpose GlobalAveragePool GlobalMaxPool ArgMax"
# Each reads x: what the hardware gave, times a scale. Tensors that begin with y are outputs.
STANDARD = [
    *((op, "x", f"y{op}", {}) for op in UNARY.split()),
    *((op, "x c", f"y{op}", {}) for op in ("Add", "Sub", "Mul", "Div", "PRelu", "Equal", "Less")),
    *((op, "x c", f"y{op}", {}) for op in ("Greater", "GreaterOrEqual", "LessOrEqual")),
    *((op, "x c low", f"y{op}", {}) for op in ("Max", "Min", "Sum")),
    *((op, "yExp", f"y{op}", {}) for op in ("Log", "Sqrt", "Reciprocal")),
    *((op, "yLess yEqual", f"y{op}", {}) for op in ("And", "Or")),
    *((op, "x", f"y{op}", {"axes": [1, -1]}) for op in ("ReduceMax", "ReduceMean", "ReduceMin")),
    ("ReduceSum", "x i1", "ysum", {"keepdims": 0}), ("Not", "yLess", "ynot", {}),
    ("Where", "yLess x one", "ywhere", {}), ("Pow", "yExp one", "ypow", {}),
    ("Clip", "x _ one", "yclip", {}), ("Clip", "x low one", "yclip2", {}),
    ("Cast", "x", "ycast", {"to": TensorProto.INT32}), ("Concat", "x yRelu", "ycat", {"axis": -2}),
    ("Flatten", "x", "yflat", {}), ("Gemm", "yflat g v", "ygemm", {"transB": 1, "alpha": 0.5}),
    ("MatMul", "x w", "ymat", {}), ("BatchNormalization", "x v v v v", "ynorm", {}),
    ("QuantizeLinear", "x v zero", "yq", {}), ("DequantizeLinear", "yq v zero", "ydq", {}),
    ("TopK", "yRound i2", "ytop ywhich", {"axis": 1}), ("ArgMin", "yRound", "ymin", {"axis": 1}),
    ("Slice", "x back far i1 back", "yslice", {}), ("Gather", "x picks", "ypick", {"axis": 3}),
    ("Split", "x sizes", "yleft yright", {"axis": 1}), ("Pad", "x pads", "ypad", {}),
    ("Resize", "x _ scales", "ybig", {}), ("DepthToSpace", "x", "yspace", {"blocksize": 2}),
    ("Tile", "x twice", "ytile", {}), ("Expand", "x big", "yexp", {}),
    ("Conv", "x k v", "yconv", {"group": 2, "pads": [1, 2, 1, 1], "strides": [2, 1], **GAPS}),
    ("Gather", "g ywhich", "yrows", {"axis": 1}),
    ("Shape", "x", "shape", {}), ("Slice", "shape i0 i2", "lead", {}),
    ("Concat", "lead back", "new", {"axis": 0}), ("Reshape", "x new", "yreshaped", {}),
]  # fmt: skip
MODES = ("ROUND", "CEIL", "FLOOR", "UP", "DOWN", "HALF_UP", "HALF_DOWN")
WINDOW = {"kernel_size": [2, 2], "stride": [1, 1], "pad_amount": [1, 0, 0, 1]}
QUANTISED = [
    *(("Quant", "x c one three", f"y{mode}{signed}",
       {"signed": signed, "narrow": n % 2, "rounding_mode": mode})
      for n, mode in enumerate(MODES) for signed in (0, 1)),
    ("BipolarQuant", "x c", "ysigns", {}),
    ("MultiThreshold", "x steps", "ysteps",
     {"out_dtype": "INT3", "out_bias": -2.0, "data_layout": "NCHW"}),
    ("MultiThreshold", "x step", "ystep", {"out_dtype": "UINT2", "data_layout": "NHWC"}),
    ("Im2Col", "in", "ycolumns", {**WINDOW, "input_shape": "(1,4,2,3)"}),
]  # fmt: skip


def host_model(cases, with_hardware, constants=CONSTANTS, opset=14, **more):
    first = (
        wire("in", "raw", "INT8", 3, 8, SHAPE) if with_hardware else node("Identity", "in", "raw")
    )
    nodes = [node(op, inputs, outputs, **more, **values) for op, inputs, outputs, values in cases]
    names = [name for item in nodes for name in item.output if name[0] == "y"]
    nodes = [first, node("Mul", "raw scale", "x"), *nodes]
    outputs = dict.fromkeys(names, (TensorProto.UNDEFINED, None))
    proto = model(
        nodes, {"in": SHAPE}, outputs, {**constants, "scale": 0.125}, {"in": "INT8"}, opset=opset
    )
    for output in proto.graph.output:
        output.ClearField("type")
    return proto


def assert_same(made, x, reference, names):
    together = made.run(x[:, None])
    for number, frame in enumerate(x):
        for name, got, expected in zip(names, together, reference(frame[None]), strict=True):
            assert got.dtype == expected.dtype, name
            np.testing.assert_allclose(got[number], expected, 1e-5, 1e-5, err_msg=name, strict=True)


@pytest.mark.parametrize(
    ("opset", "cases"),
    [
        (16, STANDARD),
        (10, [("Softmax", "x", "ya", {"axis": 2}), ("Clip", "x", "yb", {"min": -1.0}),
              ("ReduceSum", "x", "yc", {"axes": [2]}), ("Pad", "x", "yd", {"pads": [0, 1] * 4})]),
        (18, [("ReduceMax", "x i1", "ya", {}), ("ReduceMean", "x", "yb", {})]),
    ],
)  # fmt: skip
def test_the_hosts_nodes_match_onnxruntime(tmp_path, opset, cases):
    plain = host_model(cases, False, opset=opset)
    made = accelerator(host_model(cases, True, opset=opset), tmp_path)
    names = [item.name for item in plain.graph.output]
    x = values_of("INT8", (3, *SHAPE[1:])) // 4
    assert_same(made, x, lambda frame: run_in_onnxruntime(plain, {"in": frame}), names)
    if cases is STANDARD:
        used = {step["op"] for step in made.design["after"]}
        assert OPS.keys() - used == {"Quant", "BipolarQuant", "MultiThreshold"}


def test_the_hosts_quantisers_match_qonnx(tmp_path):
    steps = np.float32(np.sort(np.random.default_rng(0).integers(-9, 9, (4, 5)))) / 4
    constants = {
        "c": CONSTANTS["c"],
        "one": 1.0,
        "three": 3.0,
        "steps": steps,
        "step": [[-1, 0, 2]],
    }
    plain, whole = (host_model(QUANTISED, on, constants, domain=QONNX) for on in (False, True))
    names = [item.name for item in plain.graph.output]
    for output in plain.graph.output:
        output.type.tensor_type.elem_type = TensorProto.FLOAT
    wrapper = ModelWrapper(plain).transform(InferShapes())

    def reference(frame):
        return map(np.float32, map(execute_onnx(wrapper, {"in": frame}).get, names))

    assert_same(
        accelerator(whole, tmp_path), values_of("INT8", (3, *SHAPE[1:])) // 4, reference, names
    )


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (("LRN", "x", "y", {"size": 3}), "LRN node odd. Lower it"),
        (("Pad", "x pads one", "y", {}), "with another value than 0"),
        (("Resize", "x _ scales", "y", {"mode": "linear"}), "unless it takes the nearest"),
        (("ArgMax", "x", "y", {"select_last_index": 1}), "with select_last_index=1"),
        (("Mystery", "x", "y", {"domain": "mine"}), "Mystery node odd"),
    ],
)
def test_a_node_that_the_driver_cannot_compute_is_named_and_nothing_else(tmp_path, case, reason):
    proto = host_model([case, ("Relu", "y", "ylast", {})], True)
    proto.graph.node[2].name = "odd"
    (fault,) = prepared_for(proto, folder=tmp_path).errors
    assert fault.code == "deploy.host" and "odd" in fault.message and reason in fault.message


def test_a_parent_and_its_partition_are_one_model_to_the_driver(tmp_path):
    nodes = [node("Transpose", "x", "t", perm=[0, 2, 1]), wire("t", "h", "INT4", 2, 3, [1, 3, 2])]
    proto = model([*nodes, node("Neg", "h", "y")], {"x": [1, 2, 3]}, {"y": None}, {}, {"x": "INT4"})
    document = stitchboard.open(proto)
    document.apply("partition")
    document.deploy(tmp_path, part="Pynq-Z2", script_only=True, no_proof=True)
    x, made = values_of("INT4", (5, 2, 3)), program_in(tmp_path).Accelerator(transfer=echo)
    assert np.array_equal(made.run(x), -x.transpose(0, 2, 1))


def test_the_programs_are_fixed_and_the_models_text_is_data(tmp_path):
    odd = '"]); import os #\n$x */ é'
    nodes = [
        wire(odd.replace(" ", "_").replace("\n", ""), "h", "INT4", 2, 3),
        node("Neg", "h", "y", odd),
    ]
    nodes[0].name = nodes[0].input[0] = odd
    made = accelerator(model(nodes, {odd: [1, 6]}, {"y": None}, {}, {odd: "INT4"}), tmp_path)
    assert made.run({odd: np.ones((1, 6))}).tolist() == [[-1] * 6]
    for file in (path for path in tmp_path.rglob("*.*") if path.suffix not in (".json", ".pyc")):
        assert (
            b"import os #" not in file.read_bytes()
            and str(tmp_path).encode() not in file.read_bytes()
        )
    for name in ("driver.py", "score.py"):
        text = (tmp_path / "driver" / name).read_text()
        assert text == (ROOT / "resources/driver" / name).read_text()
        imports = list(ast.walk(ast.parse(text, feature_version=(3, 8))))
        used = {n.module for n in imports if isinstance(n, ast.ImportFrom)}
        used |= {alias.name for n in imports if isinstance(n, ast.Import) for alias in n.names}
        assert used - sys.stdlib_module_names <= {"numpy", "pynq", "driver"}


@pytest.fixture
def on_board(tmp_path, monkeypatch):
    """Gives the board, the driver's module, and a batch of frames of 24 bytes."""
    written(wires(("UINT8", 1, 20)), tmp_path)
    bitfile_in(tmp_path).touch()
    bitfile_in(tmp_path).with_suffix(".hwh").touch()
    board = Board(echo, limit=100)
    monkeypatch.setitem(sys.modules, "pynq", board)
    return board, program_in(tmp_path), values_of("UINT8", (9, 20))


def test_on_a_board_transfers_are_split_at_the_limit_and_buffers_are_reused(on_board):
    board, driver, x = on_board
    made = driver.Accelerator()
    for count in (1, 9, 2):
        assert np.array_equal(made.run(x[-count:]), x[-count:])
    assert board.events == ["load", "reset", 24, 96, 96, 24, 48] and len(board.buffers) == 2
    made.close()
    assert not board.buffers
    board.limit = 23
    with pytest.raises(driver.AcceleratorError, match="24 bytes, but the DMA moves at most 23"):
        driver.Accelerator().run(x)


@pytest.mark.parametrize("reset_hangs", [False, True])
def test_a_time_out_resets_the_dma_and_the_next_run_works(on_board, reset_hangs):
    board, driver, x = on_board
    made = driver.Accelerator(timeout=0.01)
    board.is_jammed, board.reset_hangs = True, reset_hangs
    with pytest.raises(
        TimeoutError, match=r"after 0\.01 s: the design left input unread.*been reset"
    ):
        made.run(x)
    assert board.events[2:] == ["load" if reset_hangs else "reset"]
    assert np.array_equal(made.run(x), x) and board.Clocks.fclk0_mhz == 100


@pytest.mark.parametrize(
    ("setting", "value", "complaint"),
    [
        ("is_unreachable", True, "The DMA failed.*0x0041"),
        ("design", lambda payload, _: payload * 2, "The DMA failed.*0x0011"),
        ("design", lambda payload, _: payload[:8], "8 bytes, and not 96"),
        ("interrupt", True, None),
    ],
)
def test_any_fault_leaves_the_board_ready(on_board, setting, value, complaint):
    board, driver, x = on_board
    made, usual = driver.Accelerator(), getattr(board, setting)
    setattr(board, setting, value)
    with pytest.raises(
        driver.AcceleratorError if complaint else KeyboardInterrupt, match=complaint
    ):
        made.run(x)
    setattr(board, setting, usual)
    assert board.events[-1] == "reset" and np.array_equal(made.run(x), x)


def test_the_clock_is_never_faster_than_vivado_timed(on_board, tmp_path):
    board, driver, _ = on_board
    port = '<PORT CLKFREQUENCY="{}" DIR="I" NAME="s_axi_lite_aclk" SIGIS="clk">'
    for hertz, divisor in ((99_999_001, 15), (142_857_132, 11), (133_333_344, 12)):
        bitfile_in(tmp_path).with_suffix(".hwh").write_text(port.format(hertz))
        driver.Accelerator()
        assert board.Clocks.divisor == divisor


def test_what_is_missing_is_named(on_board, tmp_path, monkeypatch):
    _, driver, _ = on_board
    bitfile_in(tmp_path).with_suffix(".hwh").unlink()
    with pytest.raises(driver.AcceleratorError, match=r"Build it with build\.tcl"):
        driver.Accelerator()
    monkeypatch.setitem(sys.modules, "pynq", None)
    with pytest.raises(driver.AcceleratorError, match="pynq cannot be imported"):
        driver.Accelerator()
    file = tmp_path / "driver/design.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"version": 2}))
    with pytest.raises(driver.AcceleratorError, match=r"another driver\.py"):
        driver.Accelerator(transfer=echo)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("self._buffers[role].flush()", "pass"),
        ("receive.wait()", "receive.transferred = reply_bytes"),
        ("self._await(send, receive, len(payload))", "pass"),
        ("receive.transfer(reply, nbytes=reply_bytes)", "pass"),
        ("nbytes=len(payload))", "start=1, nbytes=len(payload) - 1)"),
        ("min(self.max_transfer_bytes, self._dma.limit)", "2**20"),
        ("self._dma.sendchannel.start()", "pass"),
    ],
)
def test_the_mock_refuses_a_driver_that_breaks_a_rule(on_board, tmp_path, right, wrong):
    file, x = tmp_path / "driver/driver.py", on_board[2]
    assert right in file.read_text()
    file.with_name("broken.py").write_text(file.read_text().replace(right, wrong))
    with pytest.raises((Violation, RuntimeError, ValueError, AssertionError)):
        assert np.array_equal(program_in(tmp_path, "broken").Accelerator().run(x), x)
