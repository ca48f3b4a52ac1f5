"""The analyses against FINN's and qonnx's own answers."""

import json

import onnx
import pytest

import stitchboard
from stitchboard.passes.analysis.results import totals
from support.builders import (
    REFERENCE,
    cases,
    needs_reference,
    over_files,
    problems,
    reference_files,
    workspace,
)

pytestmark = needs_reference
CORPUS = reference_files("corpus/*.onnx")


def stripped(path):
    proto = onnx.load(path)
    del proto.graph.value_info[:]
    return workspace(proto, path).analyse()


@over_files(CORPUS + reference_files("stitch/*/model.onnx"))
def test_finns_own_files_have_no_error(path):
    assert problems(path) == []


@over_files(CORPUS)
def test_inference_agrees_with_the_reference(path):
    expected = json.loads(path.with_suffix(".expected.json").read_text())
    found = stripped(path).main
    qonnx_gave_up = path.name.startswith("tfc") and ".qonnx." in path.name
    # qonnx drops the layout at a MultiThreshold, then guesses NHWC for the NCHW tensors after it.
    guessed = {("N", "C", "H", "W"): ["N", "H", "W", "C"]} if ".tidy." in path.name else {}
    for name, ours in found.tensors.items():
        theirs = expected["tensors"][name]
        disputed = theirs.get("under_qonnx_0_4_0", {})
        if not (qonnx_gave_up and theirs["shape"] == []):
            assert list(ours.shape) == theirs["shape"], name
        assert ours.datatype.name == theirs["datatype"] or "datatype" in disputed, name
        if theirs["layout"] and not qonnx_gave_up and "layout" not in disputed:
            assert theirs["layout"] in (list(ours.layout), guessed.get(ours.layout)), name
    if expected.get("op_and_param_counts_total"):
        assert found.counts == expected["op_and_param_counts_total"]
    results = list(found.nodes.values())
    for name, theirs in expected["nodes"].items():
        if theirs.get("exp_cycles"):
            ours = results[theirs["index"]].layer
            assert ours.cycles == theirs["exp_cycles"], name
            assert [stream.width for stream in ours.streams_in] == theirs["instream_widths"], name


@pytest.mark.parametrize("name", ["tfc_w1a1", "tfc_w1a2", "tfc_w2a2"])
def test_the_reshape_that_qonnx_gives_up_on(name):
    found = stripped(REFERENCE / "corpus" / f"{name}.qonnx.onnx").main
    reshape = next(item for item in found.nodes.values() if item.node.op_type == "Reshape")
    assert reshape.outputs[0].shape == (1, 784)
    assert totals(found.counts).macs == 59_008


def test_totals_of_the_exports():
    def counts(name):
        return stripped(REFERENCE / "corpus" / f"{name}.qonnx.onnx").main.counts

    assert totals(found := counts("tfc_w2a2")) == (59_008, 236_032)
    assert found["param_weight_2b"] == 59_008
    assert [totals(counts(name)).macs for name in ("kws_w3a3", "unsw_nb15")] == [259_584, 46_656]


@pytest.mark.parametrize("case", cases(), ids=lambda case: case["file"])
def test_odd_and_broken_files(case):
    path, words = REFERENCE / "cases" / case["file"], case.get("error_mentions")
    if not case["opens"]:
        with pytest.raises(stitchboard.LoadError, match="|".join(words)):
            stitchboard.open(path)
        return
    document = stitchboard.open(path)
    found, analysis = document.check(), document._workspace.analyse()
    blamed = {item.node for item in found if item.severity == "error"} - {None}
    assert blamed == set(case["problem_nodes"])
    text = " ".join(item.message for item in found).lower()
    assert not words or any(word.lower() in text for word in words)
    assert len(analysis.main.nodes) == case["nodes"]
    for name, shape in case.get("shapes", {}).items():
        assert list(analysis.main.tensor(name).shape) == shape
