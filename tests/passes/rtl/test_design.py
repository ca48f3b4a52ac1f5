import re

import numpy as np
import pytest

from stitchboard.model.ir.datatypes import parse_datatype
from stitchboard.model.ops.finn.layer import Stream
from stitchboard.model.storage.output_folder import RECORD
from stitchboard.model.support.errors import SaveError, UsageError
from stitchboard.passes.builtin.packing import Order, pack, unpack
from stitchboard.passes.rtl.names import top_name_for
from stitchboard.passes.rtl.preflight import NotBuildable, preflight
from stitchboard.passes.rtl.sources import generate_design, write_design
from support.builders import layer, model, node, workspace
from support.simulation import dense_chain, residual


def design_of(proto, *arguments):
    return generate_design(workspace(proto).analyse(), *arguments)


def obstacles(proto):
    analysis = workspace(proto).analyse()
    return [(analysis.label(item), item.code) for item in preflight(analysis)]


@pytest.mark.parametrize(
    ("name", "per_beat", "order", "values", "packed"),
    [
        ("INT3", 3, (1, 1), [1, -1, -4, 3, 0, 2], "3901 8300"),
        ("BIPOLAR", 4, (1, 1), [1, -1, -1, 1, -1, 1, 1, 1], "09 0e"),
        ("UINT4", 2, (2, 2), [1, 2, 3, 4, 5, 6, 7, 8], "21 65 43 87"),
    ],
)
def test_the_stream_layout_is_finns(name, per_beat, order, values, packed):
    stream = Stream((1, len(values)), parse_datatype(name), per_beat)
    assert pack(np.float32(values), stream, Order(*order)) == bytes.fromhex(packed)
    assert unpack(bytes.fromhex(packed), stream, Order(*order)).tolist() == [values]


def test_missing_converters_and_fifos_are_added():
    blocks = design_of(dense_chain(outFIFODepths=[9])[0]).netlist.blocks
    assert [(b.module.name, b.is_added, b.is_fifo and b.depth) for b in blocks] == [
        ("sb_fifo", True, 4),  # a vector of 8 at SIMD 2
        ("sb_dot", False, False),
        ("sb_fifo", True, 9),
        ("sb_converter", True, False),
        ("sb_fifo", True, 4),
        ("sb_dot", False, False),
        ("sb_fifo", True, 2),
    ]
    assert blocks[3].module.parameters == {"IN_WIDTH": 8, "OUT_WIDTH": 6, "COMMON_WIDTH": 24}


def test_ports_are_whole_bytes_in_the_graphs_order():
    sizes = {"NumChannels": 6, "PE": 3, "inputDataType": "UINT3"}
    nodes = [
        layer("AddStreams", "a b", "sum", **sizes),
        layer("DuplicateStreams", "c", "p q", NumOutputStreams=2, **{**sizes, "PE": 1}),
    ]
    inputs = {name: [1, 6] for name in "cba"}
    design = design_of(
        model(nodes, inputs, {"q": None, "sum": None}, {}, dict.fromkeys("abc", "UINT3"))
    )
    assert [port[:3] for port in (*design.inputs, *design.outputs)] == [
        ("s_axis_0", "c", 8),
        ("s_axis_1", "b", 16),
        ("s_axis_2", "a", 16),
        ("m_axis_0", "q", 8),
        ("m_axis_1", "sum", 16),
    ]
    top = design.files["stitched_design.v"]
    assert "// s_axis_0: c, 1x6 UINT3, as 6 beats of 1 element\n" in top
    assert "// m_axis_1: sum, 1x6 UINT4, as 2 beats of 3 elements\n" in top
    assert "output wire [15:0] m_axis_1_tdata" in top
    assert "ASSOCIATED_BUSIF s_axis_0:s_axis_1:s_axis_2:m_axis_0:m_axis_1," in top


def test_the_folder_holds_all_that_the_design_names(tmp_path):
    design = design_of(residual(), "net")
    write_design(design, tmp_path / "new" / "folder")
    written = {path.name for path in (tmp_path / "new" / "folder").iterdir()}
    assert design.files["files.f"].split() == design.sources and design.sources[-1] == "net.v"
    assert written == {*design.sources, *design.memories, "files.f", RECORD}
    assert [*design.memories] == ["net_u3_dense_weights.mem", "net_u3_dense_thresholds.mem"]
    with pytest.raises(SaveError, match="Cannot write"):
        write_design(design, tmp_path / "new" / "folder" / "net.v")


def test_a_second_export_replaces_its_own_memories_and_no_others(tmp_path):
    (tmp_path / "net_image.mem").touch()
    other, latest = design_of(dense_chain(seed=1)[0], "other"), design_of(residual(), "net")
    for design in (other, design_of(dense_chain()[0], "net"), latest):
        write_design(design, tmp_path)
    kept = {path.name: path.read_text() for path in tmp_path.glob("*.mem")}
    wanted = {name: design.files[name] for design in (other, latest) for name in design.memories}
    assert kept == {**wanted, "net_image.mem": ""}


def test_a_models_text_reaches_the_design_only_as_an_identifier():
    names = ('a"); initial $finish; //\n../é', "*/ `include")
    proto = dense_chain(names=names)[0]
    proto.graph.node[1].output[0] = proto.graph.output[0].name = names[0]
    design = design_of(proto)
    assert all(re.fullmatch(r"\w+\.\w+", name, re.ASCII) for name in design.files)
    top = design.files["stitched_design.v"]
    assert ") u1_a_initial_finish (" in top and not {*"$`é"} & {*top}


@pytest.mark.parametrize("name", ["", "2nd", "a b", "design", "final", "sb_fifo", "é", "../x"])
def test_a_bad_module_name_is_refused_and_can_be_mended(name):
    with pytest.raises(UsageError, match="cannot name a Verilog module"):
        design_of(residual(), name)
    assert design_of(residual(), top_name_for(name))


@pytest.mark.parametrize(
    ("attributes", "code"),
    [
        ({"runtime_writeable_weights": 1}, "builtin.mode"),
        ({"mem_mode": "external"}, "builtin.mode"),
        ({"inFIFODepths": [2**40]}, "builtin.depth"),
        ({"PE": 5}, "fold.divide"),
    ],
)
def test_the_preflight_names_a_mode_without_a_built_in_layer(attributes, code):
    proto = dense_chain(**attributes)[0]
    assert obstacles(proto) == [("first", code)]
    with pytest.raises(NotBuildable, match=f"first: .*{next(iter(attributes))}"):
        design_of(proto)


def test_the_preflight_names_ops_types_and_wiring():
    assert obstacles(dense_chain("FLOAT32")[0]) == [("second", "builtin.datatype")]
    dma = layer("IODMA_hls", "x", "y", "dma", NumChannels=8, dataType="UINT8")
    assert obstacles(model([dma], {"x": [1, 8]}, {"y": None})) == [("dma", "builtin.op")]
    relu = model([node("Relu", "x", "y")], {"x": [1]}, {"y": None})
    assert obstacles(relu) == [(None, "builtin.no-layers")]
    fed = dense_chain()[0]
    fed.graph.input.add(name=fed.graph.initializer.pop().name)
    assert obstacles(fed) == [("second", "builtin.constant")]
    forked = dense_chain()[0]
    forked.graph.output.add(name="a")
    assert obstacles(forked) == [("first", "stream.fork")]


def test_the_preflight_sees_a_window_in_the_wrong_order():
    window = layer(
        "ConvolutionInputGenerator", "x", "a", IFMChannels=4, SIMD=2, IFMDim=[2, 2], OFMDim=[1, 1],
        ConvKernelDim=[2, 2], Stride=[1, 1], Dilation=[1, 1], parallel_window=1,
        inputDataType="INT4", outputDataType="INT4",
    )  # fmt: skip
    dense = layer(
        "MVAU", "a w", "y", "dense", MW=16, MH=1, PE=1, SIMD=8, numInputVectors=[1, 1, 1],
        noActivation=1, inputDataType="INT4", weightDataType="INT2", outputDataType="INT16",
    )  # fmt: skip
    constants = {"w": np.ones((16, 1), np.float32)}
    proto = model([window, dense], {"x": [1, 2, 2, 4]}, {"y": None}, constants, {"x": "INT4"})
    assert obstacles(proto) == [("dense", "builtin.order")]
