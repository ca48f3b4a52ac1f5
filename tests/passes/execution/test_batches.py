"""Many samples give, bit for bit, what each gives alone."""

import io
import os
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import stitchboard
from stitchboard.model.support.progress import Cancelled, Progress
from stitchboard.passes.execution import batches
from stitchboard.passes.execution.independence import rows_stay_apart
from stitchboard.passes.execution.inputs import prepare, random_inputs
from stitchboard.passes.execution.planner import plan
from stitchboard.passes.execution.program import Chunk, receive_job, send_job
from stitchboard.passes.execution.run import Runner, Span, run_model
from stitchboard.passes.execution.server import Server
from support.builders import (
    QONNX,
    REFERENCE,
    branching,
    calling,
    dense_pair,
    ints,
    model,
    needs_reference,
    node,
    parent_and_child,
    run_in_onnxruntime,
    workspace,
)
from support.layer_zoo import zoo
from support.quantised_networks import Jumble, RandomNet

COUNT = 18
NETWORKS = int(os.environ.get("STITCHBOARD_RANDOM_NETWORKS", "6"))


def analysed(source):
    return stitchboard.open(source)._workspace.analyse()


def samples_for(analysis, count=COUNT):
    drawn = [random_inputs(analysis, seed) for seed in range(count)]
    return {name: np.stack([sample[name] for sample in drawn]) for name in drawn[0]}


def assert_as_alone(analysis, stacks, checked=(1, 7, COUNT - 1)):
    together = run_model(analysis, stacks).succeeded()
    with Runner(analysis, budget=np.inf) as runner:
        for number in checked:
            alone = runner.run({n: s[number] for n, s in stacks.items()}, Progress()).succeeded()
            assert alone.values.keys() == together.values.keys()
            for name, values in alone.values.items():
                joined = together.values[name]
                is_shared = not isinstance(joined, list) and joined.ndim == values.ndim
                np.testing.assert_array_equal(joined if is_shared else joined[number], values, name)
    return together


def reports(analysis, stacks):
    """What a worker would send back."""
    sent, batch = [], prepare(analysis, stacks)
    chunk = Chunk(batch.stacks, 0, batch.size, batch.size, 0)
    stream = io.BytesIO()
    send_job(plan(analysis), stream, Progress())
    stream.seek(0)
    assert Server(receive_job(stream), sent.append).serve(chunk) is None
    return sent


@pytest.mark.parametrize("seed", range(NETWORKS))
def test_random_networks_as_exported_and_lowered(seed):
    for proto in (RandomNet(seed).build(), Jumble(seed).build()):
        document = stitchboard.open(proto)
        assert_as_alone(document._workspace.analyse(), samples_for(analysed(proto)))
        document.apply("lower", verify=False)
        assert_as_alone(document._workspace.analyse(), samples_for(analysed(proto)))


def test_every_layer_and_each_of_its_modes():
    analysis = analysed(zoo(0))
    stacks = samples_for(analysis)
    assert_as_alone(analysis, stacks)
    assert reports(analysis, stacks)[-1].is_batch


@pytest.mark.parametrize("kind", ["partition", "function", "layers"])
def test_only_the_first_sample_goes_alone(kind, tmp_path, monkeypatch):
    sources = {"partition": parent_and_child(tmp_path), "function": calling()}
    analysis = analysed(sources.get(kind) or dense_pair())
    assert_as_alone(analysis, samples_for(analysis))
    monkeypatch.setattr(batches, "_in_turn", None)  # nor does any step need the slow way
    assert {r.sample for r in reports(analysis, samples_for(analysis)) if not r.is_batch} == {0}


@pytest.mark.parametrize(
    ("nodes", "opset"),
    [
        ([node("Softmax", "x", "y", axis=0)], 13),
        ([node("ReduceMax", "x", "top"), node("Div", "x top", "y")], 13),
        ([node("Transpose", "x", "t"), node("MatMul", "t x", "y")], 13),
        ([node("DynamicQuantizeLinear", "x", "y scale zero")], 13),
        ([node("Relu", "x", "r"), node("NonZero", "r", "y")], 13),  # its shape varies
        ([node("Cast", "x", "h", to=TensorProto.FLOAT16), node("Mul", "h h", "y")], 13),
        ([node("Exp", "x", "e"), node("MatMul", "e w", "y")], 7),  # before there was a Scan
        ([node("Abs", "x", "scale"), node("BipolarQuant", "w0 scale", "y", domain=QONNX)], 13),
    ],
)
def test_ops_that_would_mix_samples_or_cannot_be_batched(nodes, opset):
    weights = np.random.default_rng(0).normal(size=(40, 40)).astype(np.float32)
    proto = model(nodes, {"x": [1, 40]}, {"y": (0, None)}, {"w": weights, "w0": 1}, opset=opset)
    assert_as_alone(analysed(proto), samples_for(analysed(proto)))


def test_each_sample_takes_its_own_branch():
    assert_as_alone(analysed(branching()), samples_for(analysed(branching())), range(COUNT))


def test_a_late_fault_is_found_and_noise_is_removed_sample_by_sample():
    nodes = [node("Relu", "x", "a", "act"), node("Log", "a", "y", "log")]
    analysis = workspace(model(nodes, {"x": [1, 2]}, {"y": None}, None, {"a": "UINT4"})).analyse()
    x = np.full((3000, 2), 2.004, np.float32)
    x[2500], x[2900, 0] = (2.004, 2.5), -1
    run = run_model(analysis, {"x": x})
    assert np.array_equal(run.values["a"][[1, 2500, 2999]], [[2, 2], x[2500], [2, 2]])
    assert {(d.code, d.tensor) for d in run.diagnostics} == {
        ("run.datatype", "a"),
        ("run.infinity", "y"),
    }
    assert (run.summaries["a"].zeros, run.summaries["a"].size) == (1, 6000)


def test_a_late_failure_names_its_node():
    gather = node("Gather", "table x", "y", "pick")
    proto = model([gather], {"x": (TensorProto.INT64, [1])}, {"y": None}, {"table": [1, 2]})
    places = np.zeros(9000, np.int64)
    places[4500] = 7
    with Runner(analysed(proto)) as runner:
        assert runner.run({"x": places}, Progress()).failure.message.startswith("pick cannot run")
        assert runner.run({"x": places * 0}, Progress()).outputs["y"].tolist() == [1] * 9000


def test_random_numbers_are_drawn_anew_for_each_sample():
    nodes = [node("RandomUniform", "", "noise", shape=[1, 3]), node("Add", "x noise", "y")]
    found = stitchboard.open(model(nodes, {"x": [1, 3]}, {"y": None})).run(np.zeros((COUNT, 3)))
    assert len(np.unique(found["y"], axis=0)) == COUNT


def test_memory_does_not_grow_with_the_samples():
    nodes = [node("Relu", "x", "a"), node("ReduceSum", "a", "y")]
    analysis, peaks = analysed(model(nodes, {"x": [1, 4096]}, {"y": None})), []
    for count in (1000, 4000):
        stacks = {"x": np.ones((count, 4096), np.float32)}
        tracemalloc.start()
        reports(analysis, stacks)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + (8 << 20)  # the further samples take 47 MiB


def test_progress_rises_within_its_span_and_cancel_stops_it():
    class Watched(Progress):
        def report(self, stage, fraction=0.0):
            super().report(stage, fraction)
            seen.append(fraction)
            self.cancelled = fraction > 0.6

    seen = []
    with pytest.raises(Cancelled):
        span = Span("Evaluating", 0.5, 0.75)
        run_model(analysed(dense_pair()), {"x": np.ones((20000, 8))}, Watched(), 0, span=span)
    assert seen == sorted(seen) and seen[0] == 0.5 and 0.6 < seen[-1] < 0.75


OPEN = {
    "product": ([node("MatMul", "x w", "a"), node("Softmax", "a", "y")], True),
    "shaped by itself": (
        [
            node("Shape", "x", "s"),
            node("Gather", "s first", "n"),
            node("Concat", "n halves", "to", axis=0),
            node("Reshape", "x to", "y"),
        ],
        True,
    ),
    "softmax over the rows": ([node("Softmax", "x", "y", axis=0)], False),
    "centred": ([node("ReduceMean", "x", "m", axes=[0]), node("Sub", "x m", "y")], False),
    "one scale for all": ([node("DynamicQuantizeLinear", "x", "y scale zero")], False),
    "running sum": ([node("CumSum", "x zero", "y")], False),
    "similarities": ([node("Gemm", "x x", "y", transB=1)], False),
    "divided by their number": (
        [
            node("Shape", "x", "s"),
            node("Gather", "s first", "n"),
            node("Cast", "n", "f", to=1),
            node("Div", "x f", "y"),
        ],
        False,
    ),
}


@pytest.mark.parametrize("case", OPEN)
def test_an_open_batch_is_split_only_where_that_is_proven_right(case):
    nodes, is_proven = OPEN[case]
    constants = {"w": np.eye(4, dtype=np.float32), "first": ints(0), "halves": ints(2, 2)}
    constants |= {"zero": np.array(0)} if case == "running sum" else {}
    proto = model(nodes, {"x": ["N", 4]}, {"y": (0, None)}, constants)
    proto.graph.output[0].CopyFrom(onnx.helper.make_empty_tensor_value_info("y"))
    feeds = {"x": np.random.default_rng(1).normal(size=(40, 4)).astype(np.float32)}
    run = run_model(analysed(proto), feeds, budget=0).succeeded()
    assert (rows_stay_apart(analysed(proto)), run.samples) == (is_proven, 40 if is_proven else 1)
    np.testing.assert_allclose(run.outputs["y"], run_in_onnxruntime(proto, feeds)[0], 1e-5)


def test_rows_can_be_declared_samples():
    analysis = analysed(model([node("Softmax", "x", "y", axis=0)], {"x": ["N", 2]}, {"y": None}))
    with Runner(analysis, by_rows=True) as runner:
        assert runner.run({"x": np.eye(3, 2)}, Progress()).outputs["y"].tolist() == [[1, 1]] * 3


@needs_reference
@pytest.mark.parametrize("name", ["networks/res", "corpus/tfc_w2a2.qonnx", "corpus/kws_w3a3.qonnx"])
def test_brevitas_exports(name):
    analysis = analysed(REFERENCE / f"{name}.onnx")
    assert_as_alone(analysis, samples_for(analysis))
    assert reports(analysis, samples_for(analysis))[-1].is_batch
