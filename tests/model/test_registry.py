import json

import pytest

from stitchboard.model.ir.records import AttributeKind
from stitchboard.model.ops.attributes import Role
from stitchboard.model.ops.registry import CURRENT, OLDER, NodeClass, classify
from support.builders import (
    LAYERS,
    QONNX,
    REFERENCE,
    layer,
    model,
    needs_reference,
    node,
    workspace,
)

KINDS = {"i": "INT", "f": "FLOAT", "s": "STRING", "t": "TENSOR", "ints": "INTS"}


def layer_of(op_type, **attributes):
    space = workspace(model([layer(op_type, "", "y", **attributes)], {}, {"y": None}))
    (result,) = space.analyse().main.nodes.values()
    return result.layer


def test_every_attribute_has_one_line_of_help():
    definitions = [item for table in (CURRENT, OLDER) for group in table.values() for item in group]
    helps = [item.summary for item in definitions]
    helps += [attr.help for item in definitions for attr in item.attributes]
    assert [text for text in helps if not text.endswith(".") or len(text) > 100] == []


@needs_reference
@pytest.mark.parametrize("dialect", ["qonnx-1.0.0", "v0.10.1", "v0.9"])
def test_definitions_agree_with_the_reference_schemas(dialect):
    schemas = json.loads((REFERENCE / "corpus" / "op_schemas.json").read_text())[dialect]
    for full_name, schema in schemas.items():
        key = (schema["domain"], schema["op_type"].split("_v")[0])
        forms = (OLDER.get(key) if dialect == "v0.9" else None) or CURRENT[key]
        ours = forms[0 if full_name.endswith("Trunc_v2") else -1].by_name
        for name, theirs in schema["attributes"].items():
            attr, where = ours[name], (key, name)
            assert attr.kind is AttributeKind[KINDS[theirs["type"]]], where
            assert attr.required == theirs["required"], where
            if not attr.required and attr.role is not Role.DERIVED:
                default = list(attr.default) if attr.kind.name == "INTS" else attr.default
                assert default == theirs["default"], where
            if "allowed" in theirs and (dialect, name) != ("v0.9", "parallel_window"):
                assert set(attr.choices) == set(theirs["allowed"]), where


def summary(found):
    return {
        "exp_cycles": found.cycles,
        "instream_widths": [stream.width for stream in found.streams_in],
        "outstream_widths": [stream.width for stream in found.streams_out],
        "normal_output_shapes": [list(stream.shape) for stream in found.streams_out],
        "output_datatype": found.streams_out[0].datatype.name,
        "weightstream_width": found.weight_stream_width,
        "op_and_param_counts": found.counts([], []),
    }


@needs_reference
def test_all_layers_of_the_sweep_agree_with_finn():
    for line in (REFERENCE / "corpus" / "estimates.jsonl").read_text().splitlines():
        case = json.loads(line)
        ours = summary(layer_of(case["op_type"], **case["attributes"]))
        assert ours == {key: case["expected"].get(key, 0) for key in ours}, case


IMAGE = {"NumChannels": 8, "inputDataType": "UINT4"}
VECTORS = {**IMAGE, "PE": 2, "numInputVectors": [1, 3, 3]}
WINDOW = {
    "ConvKernelDim": [3, 3], "IFMChannels": 4, "IFMDim": [6, 6], "OFMDim": [4, 4], "SIMD": 2,
    "Stride": [1, 1], "Dilation": [1, 1], "inputDataType": "INT2", "outputDataType": "INT2",
}  # fmt: skip
TYPES = {"inputDataType": "INT4", "weightDataType": "INT2", "outputDataType": "UINT2"}


@pytest.mark.parametrize(
    ("op_type", "attributes", "cycles", "widths", "shape", "datatype"),
    [
        ("MVAU_hls", {**TYPES, "MW": 600, "MH": 64, "PE": 16, "SIMD": 1}, 2400, (4, 32), (1, 64), "UINT2"),
        ("StreamingFCLayer_Batch", {**TYPES, "MW": 8, "MH": 4, "PE": 2, "SIMD": 4}, 4, (16, 4), (1, 4), "UINT2"),
        ("VVAU", {**TYPES, "Channels": 8, "Kernel": [3, 3], "Dim": [2, 2], "PE": 4, "SIMD": 3}, 24, (48, 8), (1, 2, 2, 8), "UINT2"),
        ("ConvolutionInputGenerator_rtl", WINDOW, 15 * 2 + 4 * 72, (4, 4), (1, 4, 4, 36), "INT2"),
        ("ConvolutionInputGenerator_hls", WINDOW, 6 * 3 * 2 + 4 * 72, (4, 4), (1, 4, 4, 36), "INT2"),
        ("AddStreams", VECTORS, 36, (8, 10), (1, 3, 3, 8), "UINT5"),
        ("GlobalAccPool", VECTORS, 40, (8, 16), (1, 1, 1, 8), "UINT8"),
        ("FMPadding_rtl", {**IMAGE, "ImgDim": [4, 5], "Padding": [1, 0, 2, 1], "SIMD": 4}, 84, (16, 16), (1, 7, 6, 8), "UINT4"),
        ("DownSampler", {**IMAGE, "ImgDim": 5, "Stride": 2}, 200, (4, 4), (1, 3, 3, 8), "UINT4"),
        ("LabelSelect", {"Labels": 10, "PE": 5, "K": 2, "inputDataType": "INT8"}, 2, (40, 4), (1, 2), "UINT4"),
    ],
)  # fmt: skip
def test_layers_by_hand(op_type, attributes, cycles, widths, shape, datatype):
    found = layer_of(op_type, **attributes)
    (output,) = found.streams_out
    assert (found.cycles, (found.streams_in[0].width, output.width)) == (cycles, widths)
    assert (output.shape, output.datatype.name) == (shape, datatype)


def test_an_old_name_makes_the_windows_of_its_model_hls():
    window = layer("ConvolutionInputGenerator", "x", "a", **WINDOW)
    old = layer("AddStreams_Batch", "a a", "y", **VECTORS)
    styles = [
        next(iter(workspace(model(nodes, {}, {})).analyse().main.nodes.values())).layer.style
        for nodes in ([window], [window, old])
    ]
    assert styles == ["abstract", "hls"]


def test_node_classes():
    nodes = [
        layer("MVAU", "", "a"),
        node("StreamingDataflowPartition", "", "b", domain=LAYERS),
        node("Quant", "", "c", domain=QONNX),
        node("Relu", "", "d", domain="ai.onnx"),
        node("Gelu", "", "e", domain="finnish", backend="fpgadataflow"),
    ]
    found = [classify(item) for item in workspace(model(nodes, {}, {})).model.graph.nodes]
    assert found == [NodeClass[n] for n in ("DATAFLOW", "PARTITION", "FINN", "STANDARD", "FOREIGN")]
