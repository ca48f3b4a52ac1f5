"""Models of today's FINN through the commands: running, folding, and uncertain estimates."""

import csv
import json

import numpy as np
import onnx
import pytest

import stitchboard
from stitchboard.model.parts import find_part
from support.builders import dense_pair, needs_reference, over_files, reference_files, workspace
from support.finn_plus import ask, needs_finn_plus
from support.todays_layers import MAKERS, case_of

MODELS = reference_files("finn_today/*.onnx")
PART = "ZCU104"


def saved(proto, folder):
    onnx.save(proto, folder / "model.onnx")
    return folder / "model.onnx"


def estimated(cli, file):
    return json.loads(cli("estimate", file, "--part", PART, "--json")[1])


def folded(path, folder):
    document = stitchboard.open(path)
    slow = document.estimate(part=PART)["max_cycles"]
    document.apply("auto-fold", part=PART, target_cycles=slow // 2)
    document.apply("insert-converters")
    document.save(folder / "folded.onnx")
    return document, slow


@needs_reference
@over_files(MODELS)
def test_converted_models_run_match_and_fold(path, tmp_path):
    arrays = np.load(path.with_suffix(".npz"))
    faster, slow = folded(path, tmp_path)
    assert faster.estimate(part=PART)["max_cycles"] <= slow // 2
    for document in (stitchboard.open(path), faster):
        (output,) = document.run({"global_in": arrays["in/global_in"]}).values()
        np.testing.assert_array_equal(output, arrays["out/global_out"])
        assert "error" not in {problem.severity for problem in document.check()}


@needs_reference
@needs_finn_plus
@over_files(MODELS)
def test_finn_plus_generates_their_foldings_and_counts_the_same(path, tmp_path):
    ours = folded(path, tmp_path)[0].estimate(part=PART)["nodes"]
    theirs = ask("designs.generate", (tmp_path / "folded.onnx").read_bytes(), find_part(PART).name)
    keys = ("cycles", "LUT", "BRAM_18K", "URAM", "DSP")
    assert sorted([row[key] for key in keys] for row in ours) == sorted(
        [row[key] for key in keys] for row in theirs
    )


def test_tiling_multiplies_the_cycles(cli, tmp_path):
    found = estimated(cli, saved(dense_pair({"TH": 2}), tmp_path))
    assert [row["cycles"] for row in found["nodes"]] == [2 * 8 * 12, 12 * 4]
    assert not found["uncertain"]


@pytest.mark.parametrize("unknown", [{"MMV": 4}, {"mem_mode": "compressed"}])
def test_an_unknown_attribute_or_value_makes_an_estimate_uncertain(cli, tmp_path, unknown):
    file, (name,) = saved(dense_pair(unknown), tmp_path), unknown
    found = estimated(cli, file)
    assert found["uncertain"] and [row["uncertain"] for row in found["nodes"]] == [True, False]
    assert found["nodes"][0]["unknown_attributes"] == [name]
    printed = cli("estimate", file, "--part", PART, "--csv", tmp_path / "layers.csv")[1]
    first, second = (line.split() for line in printed.splitlines()[1:3])
    assert (first[3], second[3]) == ("96?", "48")
    assert f"does not understand {name} on first" in printed and "MHz, uncertain" in printed
    rows = csv.DictReader((tmp_path / "layers.csv").read_text().splitlines())
    assert [(row["Cycles"], row["Unknown attributes"]) for row in rows] == [
        ("96", name),
        ("48", ""),
    ]


def test_a_layer_that_finn_counts_no_cycles_for_is_still_folded_and_bounds_the_rate(tmp_path):
    proto = dense_pair({"PE": 12, "SIMD": 8}, {"PE": 4, "SIMD": 12})
    norm = case_of("LayerNorm", 0).model("_hls").graph.node[0]
    norm.input[0], norm.output[0], proto.graph.output[0].name = "y", "z", "z"
    own = {"ifm_dim": [1, 4], "SIMD": 1, "inputDataType": "UINT2"}
    kept = [item for item in norm.attribute if item.name not in own]
    norm.ClearField("attribute")
    norm.attribute.extend([*kept, *(onnx.helper.make_attribute(*item) for item in own.items())])
    proto.graph.node.append(norm)
    document = stitchboard.open(saved(proto, tmp_path))
    found = document.estimate(part=PART)
    assert [row["cycles"] for row in found["nodes"]] == [1, 1, 0] and found["fps_is_upper_bound"]
    document.apply("auto-fold", part=PART, target_cycles=1)
    assert not document.estimate(part=PART)["fps_is_upper_bound"]


def test_attention_is_folded_with_the_most_steps_that_are_fast_enough(tmp_path):
    case = case_of("ScaledDotProductAttention", 0)
    sizes = {"Heads": 1, "QLen": 4, "KVLen": 4, "QKDim": 8, "VDim": 8, "EmbFold": 1, "SeqFold": 1}
    own = {name: case.attributes[name] for name in ("QType", "KType", "VType", "OType")}
    operands = [o._replace(values=np.zeros((1, 4, 8), np.float32)) for o in case.operands[:3]]
    proto = case._replace(attributes=sizes | own | {"mask_mode": "none"}, operands=operands).model()
    document = stitchboard.open(saved(proto, tmp_path))
    for target, cycles in ((10_000, 4 * 8 * 4), (40, 32), (4, 4)):
        document.apply("auto-fold", part=PART, target_cycles=target)
        assert document.estimate(part=PART)["max_cycles"] == cycles


@pytest.mark.parametrize("op_type", MAKERS)
def test_no_damaged_attribute_breaks_the_analysis(op_type):
    proto = case_of(op_type, 0).model("_rtl" if op_type == "RemoveDataPath" else "")
    for attribute in proto.graph.node[0].attribute:
        whole = attribute.SerializeToString()
        wrong = [[], [0], [7, 1 << 40], [1] * 9] if attribute.type == attribute.INTS else []
        for value in (0, -3, 7, 1 << 40) if attribute.type == attribute.INT else wrong:
            attribute.CopyFrom(
                onnx.helper.make_attribute(attribute.name, value, None, attribute.type)
            )
            (result,) = workspace(proto).analyse().main.nodes.values()
            if result.layer is None:
                assert any(item.is_error for item in result.diagnostics)
            elif result.layer.is_folded_legally:
                assert result.layer.least_cycles >= 0 and all(result.layer.details())
                result.layer.resources(False)
        attribute.ParseFromString(whole)
