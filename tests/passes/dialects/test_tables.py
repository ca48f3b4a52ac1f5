"""Our tables of the three FINNs, and how a model's dialect is known and kept."""

import json

import pytest

import stitchboard
from stitchboard.model.ops.finn.dialects import OP_TYPES, Dialect, has_op, has_setting
from support.builders import REFERENCE, attributes, dense_pair, needs_reference
from support.hardware import Net

RELEASES = {"v0.10": "FINN v0.10.1", "dev": "FINN dev", "finn-plus": "finn-plus"}


def dialect(document):
    return document.versions()["dialect"]


@pytest.fixture(scope="module")
def schemas():
    stored = json.loads((REFERENCE / "finn_today" / "op_schemas.json").read_text())
    by_name = {Dialect(k): next(n for n in stored if n.startswith(v)) for k, v in RELEASES.items()}
    return {
        key: {op.rpartition(".")[2]: own for op, own in stored[name].items()}
        for key, name in by_name.items()
    }


@needs_reference
def test_each_finn_has_the_ops_that_it_registers(schemas):
    for key, ops in schemas.items():
        assert {op for op in OP_TYPES if has_op(key, op)} == ops.keys()


@needs_reference
def test_each_finn_has_the_attributes_and_choices_that_it_declares(schemas):
    for op in OP_TYPES:
        owners = {key: ops[op] for key, ops in schemas.items() if op in ops}
        for name in {name for own in owners.values() for name in own}:
            choices = {c for own in owners.values() if name in own for c in own[name][3] or ()}
            for key, own in owners.items():
                assert has_setting(key, op, name) == (name in own), (key, op, name)
                for value in choices if name in own and own[name][3] else ():
                    assert has_setting(key, op, name, value) == (value in own[name][3]), (key, op)


@needs_reference
@pytest.mark.parametrize(
    "name, expected",
    [
        ("corpus/tfc_w2a2_topk.hw", "v0.10"),
        ("corpus/tfc_w2a2_topk_plus.hw", "finn-plus"),  # which has no op or attribute of its own
        ("corpus/tfc_w2a2_topk_plus.folded", "finn-plus"),
        ("corpus/tfc_w2a2_topk_v09.folded", "v0.9"),
        ("corpus/resnet_w4a4_dev.hw", "dev"),
        ("finn_today/deconv", "finn-plus"),
    ],
)
def test_finns_own_files_are_known(name, expected):
    assert dialect(stitchboard.open(REFERENCE / f"{name}.onnx")) == expected


def test_an_attribute_that_one_finn_has_decides():
    assert dialect(stitchboard.open(dense_pair())) == "v0.10"
    assert dialect(stitchboard.open(dense_pair({"dynamic_input": 0}))) == "dev"
    document = stitchboard.open(dense_pair())
    document.set_attribute("first", "TH", 1)
    assert dialect(document) == "finn-plus"


def converter_shapes(document):
    nodes = document.to_onnx().graph.node
    found = [attributes(node) for node in nodes if "Converter" in node.op_type]
    return [sorted(name for name in own if "hape" in name) for own in found]


@pytest.mark.parametrize("target", RELEASES)
def test_the_dialect_outlasts_passes_partitions_and_saving(target, tmp_path):
    document = stitchboard.open(dense_pair({"PE": 4}))
    document.apply("convert-dialect", to=target)
    document.apply("partition")
    document.save(tmp_path / "parent.onnx")
    document = stitchboard.open(tmp_path / "parent.onnx")
    document.apply("insert-converters")
    document.apply("inline-partitions")
    assert dialect(document) == target
    expected = ["inShape", "outShape"] if target == "finn-plus" else ["shape"]
    assert converter_shapes(document) == [expected]


def test_a_file_without_a_mark_stays_finn_pluss_when_its_last_sign_goes():
    document = stitchboard.open(dense_pair({"PE": 4}))
    document.apply("convert-dialect", to="finn-plus")
    document.apply("insert-converters")
    unmarked = document.to_onnx()
    del unmarked.metadata_props[:]
    document = stitchboard.open(unmarked)
    document.apply("remove-converters")
    document.apply("insert-converters")
    assert converter_shapes(document) == [["inShape", "outShape"]]


@needs_reference
def test_a_partition_of_a_model_that_left_finn_plus_does_not_go_back():
    document = stitchboard.open(REFERENCE / "corpus" / "tfc_w2a2_topk_plus.hw.onnx")
    document.apply("convert-dialect", to="v0.10")
    document.apply("partition")
    assert dialect(document) == "v0.10"


def test_specialising_chooses_no_form_that_the_dialect_dropped():
    net = Net(4, 2)
    sizes = {"ImgDim": [4, 4], "NumChannels": 2, "SIMD": 1, "Padding": [1] * 4}
    net.add("FMPadding", inputDataType="UINT2", preferred_impl_style="hls", **sizes).side = 6
    proto = net.finish()
    for mark, expected in (("v0.10", "FMPadding_hls"), ("dev", "FMPadding_rtl")):
        del proto.metadata_props[:]
        proto.metadata_props.add(key="finn_dialect", value=mark)
        document = stitchboard.open(proto)
        document.apply("specialize")
        assert document.to_onnx().graph.node[0].op_type == expected
