import pickle
import subprocess
import sys
import threading

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import stitchboard
from stitchboard.model.formats.arrays import read_arrays, write_csv, write_npz
from stitchboard.model.support.progress import Cancelled, Progress
from stitchboard.passes.execution import process
from stitchboard.passes.execution.inputs import random_inputs
from stitchboard.passes.execution.planner import plan
from stitchboard.passes.execution.program import Stretch
from stitchboard.passes.execution.run import run_model
from support.builders import (
    QONNX,
    branching,
    calling,
    dense_pair,
    graph,
    ints,
    model,
    node,
    workspace,
)

X = np.array([[-1, 0, 2]], np.float32)
FLAG, COUNT = (TensorProto.BOOL, []), (TensorProto.INT64, [])


def sign(source, target):
    return node("BipolarQuant", f"{source} one", target, domain=QONNX)


def chain(*nodes, shape=(1, 3), **more):
    return model(
        list(nodes),
        {"x": list(shape)},
        {"y": None},
        {"one": 1, **more.pop("constants", {})},
        **more,
    )


def test_layers_run_with_no_clean_up_and_whatever_their_folding():
    proto = dense_pair({"PE": 5})
    proto.graph.node.reverse()
    proto.ir_version = 99
    x = np.array([[1, -1, 0, 0, 0, 0, 0, 0]], np.float32)  # sums of 0 reach two thresholds
    found = stitchboard.open(proto).run({"x": x}, all_tensors=True)
    assert (found["a"].tolist(), found["y"].tolist()) == ([[2] * 12], [[3] * 4])
    assert found.keys() == {"x", "a", "y", "w0", "t0", "w1", "t1"}


def test_standard_nodes_share_a_session_wherever_they_can():
    nodes = [node("Relu", "x", "a"), sign("a", "b"), node("Neg", "x", "c"), node("Add", "b c", "d")]
    steps = plan(workspace(chain(*nodes, node("Abs", "d", "y"))).analyse()).steps
    assert [len(step.sites) for step in steps if isinstance(step, Stretch)] == [2, 2]


def test_bodies_and_functions():
    found = stitchboard.open(branching()).run({"x": X[0], "c": False})
    assert found["y"].tolist() == [-1, -2, -1]
    assert stitchboard.open(calling()).run({"x": X})["y"].tolist() == [[-0.125, 0, 2]]


def test_custom_ops_inside_if_loop_and_function():
    def run(proto, **more):
        proto.opset_import.add(domain=QONNX, version=1)
        return {k: v.tolist() for k, v in stitchboard.open(proto).run({"x": X, **more}).items()}

    arms = {"then_branch": sign("x", "t"), "else_branch": node("Neg", "x", "t")}
    choose = node(
        "If", "c", "y", **{key: graph([arm], {}, {"t": None}) for key, arm in arms.items()}
    )
    for flag, expected in ((True, [[-1, 1, 1]]), (False, [[1, 0, -2]])):
        assert (
            run(model([choose], {"x": [1, 3], "c": FLAG}, {"y": None}, {"one": 1}), c=flag)["y"]
            == expected
        )
    steps = [node("Identity", "go", "on"), sign("v", "s"), node("Add", "v s", "w")]
    body = graph(steps, {"i": COUNT, "go": FLAG, "v": None}, {"on": FLAG, "w": None, "s": None})
    loop = model(
        [node("Loop", "n _ x", "y all", body=body)],
        {"x": [1, 3]},
        {"y": None, "all": None},
        {"one": 1, "n": np.array(2)},
    )
    assert run(loop) == {"y": [[-3, 2, 4]], "all": [[[-1, 1, 1]]] * 2}
    function = helper.make_function("local", "F", ["p", "one"], ["q"], [sign("p", "q")], [])
    assert run(chain(node("F", "x one", "y", domain="local"), functions=[function]))["y"] == [
        [-1, 1, 1]
    ]


def test_nested_partitions_bind_by_position_and_prefix_their_tensors(tmp_path):
    def part(inputs, outputs, name, file):
        return node("GenericPartition", inputs, outputs, name, domain=QONNX, model=file)

    both = {"a": [1, 3], "b": [1, 3]}
    inner = [node("Sub", "a b", "t"), node("Mul", "t w", "u"), node("Neg", "a", "v")]
    onnx.save(model(inner, both, {"u": None, "v": None}, {"w": 2}), tmp_path / "inner.onnx")
    onnx.save(
        model([part("b a", "c d", "p1", "inner.onnx")], both, {"d": None, "c": None}),
        tmp_path / "mid.onnx",
    )
    onnx.save(
        model([part("a b", "y z", "p0", "mid.onnx")], both, {"y": None, "z": None}),
        tmp_path / "top.onnx",
    )
    found = stitchboard.open(tmp_path / "top.onnx").run({"a": X, "b": X * 3}, all_tensors=True)
    assert (found["y"].tolist(), found["z"].tolist()) == ([[3, 0, -6]], [[-4, 0, 8]])
    inside = {"p0_a", "p0_b", "p0_p1_a", "p0_p1_b", "p0_p1_t", "p0_p1_w"}
    assert found.keys() == {"a", "b", "y", "z", *inside}


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "int4"])
def test_narrow_types_go_in_and_come_out(name):
    values = np.array([-2, 0, 3], getattr(ml_dtypes, name))
    element = helper.np_dtype_to_tensor_dtype(values.dtype)
    nodes = [node("Cast", "x", "f", to=1), sign("f", "s"), node("Cast", "s", "y", to=element)]
    proto = model(nodes, {"x": (element, [3])}, {"y": (element, [3])}, {"one": 1}, opset=21)
    found = stitchboard.open(proto).run({"x": values})["y"]
    assert (found.dtype, found.astype(float).tolist()) == (values.dtype, [-1, 1, 1])


def test_a_sequence_crosses_from_one_session_to_the_next():
    nodes = [
        node("SequenceConstruct", "x", "list"),
        sign("x", "s"),
        node("SequenceInsert", "list s", "more"),
    ]
    proto = chain(*nodes, node("ConcatFromSequence", "more", "y", axis=1))
    assert stitchboard.open(proto).run({"x": X})["y"].tolist() == [[-1, 0, 2, -1, 1, 1]]


@pytest.mark.parametrize(
    ("given", "result"), [((3,), (1, 1)), ((4, 3), (4, 1)), ((4, 1, 3), (4, 1, 1))]
)
def test_a_batch_runs_one_sample_at_a_time(given, result):
    x = np.arange(np.prod(given)).reshape(given)  # int64, which converts exactly
    found = stitchboard.open(chain(node("ReduceSum", "x", "y"))).run({"x": x})["y"]
    assert found.shape == result and found.ravel().tolist() == x.reshape(-1, 3).sum(1).tolist()


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"X": X}, "Did you mean x"),
        ({}, r"No value is given for x.*x \(1×3 float32\)"),
        ({"x": np.zeros((1, 4), np.float32)}, "1×4, but the model takes 1×3"),
        ({"x": np.full((1, 3), 1e60)}, "float64, but the model takes float32"),
        ({"x": np.array([["a"] * 3])}, "takes float32"),
        (X.tolist(), "as a dict"),
    ],
)
def test_a_wrong_input_is_refused_with_what_was_expected(inputs, words):
    with pytest.raises(stitchboard.InputError, match=words):
        stitchboard.open(chain(node("Relu", "x", "y"))).run(inputs)


@pytest.mark.parametrize("name", ["BIPOLAR", "UINT3", "INT2", "FIXED<4,2>", "FLOAT<2,1,1>"])
def test_random_inputs_are_seeded_and_of_their_datatype(name):
    from qonnx.core.datatype import DataType

    analysis = workspace(
        chain(node("Relu", "x", "y"), shape=("N", 400), datatypes={"x": name})
    ).analyse()
    first, again, other = (random_inputs(analysis, seed)["x"] for seed in (1, 1, 2))
    assert (
        first.shape == (1, 400)
        and np.array_equal(first, again)
        and not np.array_equal(first, other)
    )
    assert all(DataType[name].allowed(value) for value in first[0])


def test_bad_values_are_reported_where_they_first_appear_and_the_run_goes_on():
    nodes = [
        node("Relu", "x", "a", "wide"),
        node("Identity", "a", "b"),
        node("Log", "x", "c", "log"),
    ]
    document = stitchboard.open(chain(*nodes, node("Add", "b c", "y"), datatypes={"a": "BINARY"}))
    assert np.isnan(document.run({"x": X})["y"][0, 0])
    found = {(item.node, item.code) for item in document.check()}
    assert found == {("wide", "run.datatype"), ("log", "run.nan"), ("log", "run.infinity")}
    document.apply("name-nodes")
    assert document.check() == []


def test_rounding_noise_in_an_integer_tensor_is_removed():
    proto = chain(node("Relu", "x", "y"), datatypes={"y": "UINT2"})
    assert stitchboard.open(proto).run({"x": X + np.float32(0.004)})["y"].tolist() == [[0, 0, 2]]


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (node("Thing", "a", "b", "bad", domain="org.example"), "Thing"),
        (node("Thing", "a", "b", "bad", domain=QONNX), "no kernel for Thing"),
        (node("Gather", "a far", "b", "bad"), "out of data bounds"),
        (node("Add", "a nowhere", "b", "bad"), "nowhere is undefined"),
        (node("XnorPopcountMatMul", "a a", "b", "bad", domain=QONNX), "do not fit"),
    ],
)
def test_a_failing_node_is_named_and_the_tensors_before_it_are_kept(bad, words):
    proto = chain(node("Neg", "x", "a"), bad, node("Neg", "b", "y"), constants={"far": ints(9)})
    run = run_model(workspace(proto).analyse(), {"x": X})
    assert run.failure.message.startswith("bad cannot run") and words in run.failure.message
    assert run.values.keys() == {"x", "a"}


def test_missing_external_data_refuses_the_run(tmp_path):
    onnx.save(
        dense_pair(),
        tmp_path / "m.onnx",
        save_as_external_data=True,
        location="w.bin",
        size_threshold=0,
    )
    assert stitchboard.open(tmp_path / "m.onnx").run()["y"].shape == (1, 4)
    (tmp_path / "w.bin").unlink()
    with pytest.raises(stitchboard.RunError, match=r"w\.bin is missing"):
        stitchboard.open(tmp_path / "m.onnx").run()


def test_the_budget_limits_what_is_kept_and_a_target_is_always_kept():
    nodes = [node("Neg", a, b) for a, b in zip("xabc", "abcy", strict=True)]
    analysis = workspace(chain(*nodes)).analyse()
    run = run_model(analysis, {"x": X}, budget=2 * X.nbytes)
    assert (run.values.keys(), run.dropped, run.summaries["c"].maximum) == ({"x", "a", "y"}, 2, 1)
    assert run_model(analysis, {"x": X}, budget=0, targets=["b"]).values.keys() == {"b"}


def endless():
    steps = [node("Identity", "go", "on"), node("Neg", "v", "w")]
    body = graph(steps, {"i": COUNT, "go": FLAG, "v": None}, {"on": FLAG, "w": None})
    return chain(node("Loop", "n _ x", "y", body=body), constants={"n": np.array(2**62)})


def test_a_cancel_or_a_dead_worker_costs_only_that_run():
    analysis, progress = workspace(endless()).analyse(), Progress()
    threading.Timer(0.5, lambda: setattr(progress, "cancelled", True)).start()
    with pytest.raises(Cancelled):
        run_model(analysis, {"x": X}, progress)

    class Killer(Progress):
        def report(self, stage, fraction=0.0):
            for worker in process.busy:
                worker.process.kill()

    assert "memory" in run_model(analysis, {"x": X}, Killer()).failure.message
    assert stitchboard.open(chain(node("Relu", "x", "y"))).run({"x": X})["y"].tolist() == [
        [0, 0, 2]
    ]


def test_a_script_without_a_main_guard_runs_once(tmp_path):
    onnx.save(dense_pair(), tmp_path / "m.onnx")
    script = "import stitchboard\nprint('start')\nprint(list(stitchboard.open('m.onnx').run()))"
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("start\n['y']\n", "")


def test_array_files(tmp_path):
    (tmp_path / "x.pb").write_bytes(numpy_helper.from_array(X).SerializeToString())
    write_npz(tmp_path / "x.npz", {"file": X, "/a/b": X.astype(ml_dtypes.bfloat16)})
    assert read_arrays(tmp_path / "x.pb")[""].tolist() == X.tolist()
    assert {k: v.tolist() for k, v in np.load(tmp_path / "x.npz").items()} == {
        "file": X.tolist(),
        "/a/b": X.tolist(),
    }
    write_csv(tmp_path / "x.csv", np.float32([[[0.1, 2]], [[3, -4]]]), Progress())
    assert (tmp_path / "x.csv").read_text() == "0.1,2.0\n3.0,-4.0\n"


def test_pickles_and_damaged_files_are_refused(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    np.savez(tmp_path / "objects.npz", x=np.array([{}]))
    (tmp_path / "plain.npy").write_bytes(pickle.dumps(X))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "objects.npz").read_bytes()[:60])
    names = {
        "objects.npy": "pickled",
        "objects.npz": "pickled",
        "plain.npy": "a pickle",
        "cut.npz": "cut short",
    }
    for name, words in names.items():
        with pytest.raises(stitchboard.InputError, match=words):
            read_arrays(tmp_path / name)
