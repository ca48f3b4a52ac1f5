"""IP whose files hold other weights than the model is stale. The files are worked out by hand."""

import numpy as np
import pytest

from stitchboard.model.parts import find_part
from stitchboard.model.support.progress import Progress
from stitchboard.passes.stitching.preparation import prepare
from stitchboard.passes.stitching.request import StitchRequest
from support.builders import model, workspace
from support.stitching import STREAMER_PINS, Build, verilog, write

NAME = "layer_0"
PRODUCT = {
    "PE": 2, "SIMD": 2, "inputDataType": "INT4", "weightDataType": "INT4", "accDataType": "INT16",
    "outputDataType": "INT16", "noActivation": 1,
}  # fmt: skip
MATRIX = PRODUCT | {"MW": 4, "MH": 2}
DEPTHWISE = PRODUCT | {"Channels": 2, "Kernel": [2, 2], "Dim": [1, 1]}
STEPS = {
    "NumChannels": 4, "PE": 2, "numSteps": 3, "inputDataType": "INT4", "weightDataType": "INT4",
    "outputDataType": "UINT2",
}  # fmt: skip
STREAMED, EMBEDDED = ({"mem_mode": f"internal_{mode}"} for mode in ("decoupled", "embedded"))
ROWS = np.array([[1, 2, 3, 4], [5, 6, -2, -1]])  # one for each output channel
LEVELS = np.array([[-3, -2, -1], [0, 1, 2], [1, 2, 3], [4, 5, 6]])
BY_LANE = "static T<2,2,3> threshs = {{{{-3, -2, -1}, {1, 2, 3}},\n {{0, 1, 2}, {4, 5, 6}}}};"


def packed(*words):
    return "const W<2,2> weights = {" + ", ".join(f'ap_uint<8>("0x{w}", 16)' for w in words) + "};"


def tree(*texts):
    """The files of rounds 0 and 1 of lane 0, and then those of lane 1."""
    return {f"was_threshs_{n // 2}_{n % 2}.dat": text for n, text in enumerate(texts)}


CASES = {
    "streamed weights": ("MVAU_hls", MATRIX | STREAMED, [ROWS.T], {"memblock.dat": "6521\nfe43\n"}),
    "pumped weights": (
        "MVAU_hls", MATRIX | STREAMED | {"pumpedMemory": 1}, [ROWS.T],
        {"memblock.dat": "21\n65\n43\nfe\n"},
    ),
    "bipolar weights": (
        "MVAU_hls", MATRIX | STREAMED | {"weightDataType": "BIPOLAR"},
        [np.array([[1, -1, -1, -1], [1, 1, 1, -1]]).T], {"memblock.dat": "d\n4\n"},
    ),
    "embedded weights": (
        "MVAU_hls", MATRIX | EMBEDDED, [ROWS.T], {"params.h": packed("21", "43", "65", "fe")},
    ),
    "thresholds after a product": (
        "MVAU_hls", MATRIX | STREAMED | {"noActivation": 0, "outputDataType": "UINT2"},
        [ROWS.T, LEVELS[:1]],
        {"memblock.dat": "6521 fe43", "thresh.h": "T threshs = {{-3, -2, -1}, {-3, -2, -1}};"},
    ),
    "depthwise weights": (
        "VVAU_hls", DEPTHWISE | STREAMED, [ROWS.reshape(2, 1, 2, 2)], {"memblock.dat": "5612 ef34"},
    ),
    "embedded thresholds": ("Thresholding_hls", STEPS | EMBEDDED, [LEVELS], {"thresh.h": BY_LANE}),
    "streamed thresholds": (
        "Thresholding_hls", STEPS | STREAMED, [LEVELS], {"memblock.dat": "012def\n456123\n"},
    ),
    "a tree": ("Thresholding_rtl", STEPS, [LEVELS], tree("e 2", "d f 1 3", "1 5", "0 2 4 6")),
    "a spare step first": (
        "Thresholding_rtl", STEPS | {"numSteps": 2}, [LEVELS[:1, :2]], tree("d", "8 e", "d", "8 e"),
    ),
    "a spare step last": (
        "Thresholding_rtl", STEPS | {"numSteps": 2}, [LEVELS[:1, :2]], tree("e", "d 0", "e", "d 0"),
    ),
    "a channelwise sum": (
        "ChannelwiseOp_hls",
        {"NumChannels": 4, "PE": 2, "Func": "add", "inputDataType": "INT4",
         "paramDataType": "INT4", "outputDataType": "INT5"},
        [ROWS[1]], {"params.h": "static C<2,2> threshs = {{{5, -2}, {6, -1}}};"},
    ),
}  # fmt: skip


def obstacles(folder, op_type, attributes, constants, files):
    build, names = Build(folder), [f"k{number}" for number in range(len(constants))]
    wires = (" ".join(["x", *names]), "y", NAME)
    if op_type.endswith("_rtl"):
        others = dict.fromkeys(("thresholding.sv", "thresholding_axi.sv", "axilite_if.v"), "")
        made = build.rtl(op_type, *wires, {f"{NAME}.v": verilog(NAME), **others}, **attributes)
    else:
        made = build.hls(op_type, *wires, {}, **attributes)
    for name, text in files.items():
        write(build.code(NAME) / name, text)
    if "pumpedMemory" in attributes:  # only FINN after v0.10 has it, and streams with a module
        wrapper = f"{NAME}_memstream_wrapper"
        write(build.code(NAME) / f"{wrapper}.v", verilog(wrapper, **STREAMER_PINS))
        for name in ("axi/hdl/axilite", "memstream/hdl/memstream", "memstream/hdl/memstream_axi"):
            write(build.finn / "finn-rtllib" / f"{name}.sv")
    values = {name: item.astype(np.float32) for name, item in zip(names, constants, strict=True)}
    shape = [1, 1, 1, 8] if op_type == "VVAU_hls" else [1, 4]
    proto = model([made], {"x": shape}, {"y": None}, values, {"x": "INT4"})
    request = StitchRequest(folder / "out", find_part("ZCU104"), 5, finn_root=build.finn)
    return prepare(workspace(proto).analyse(), request, Progress()).errors


@pytest.mark.parametrize("case", CASES)
def test_one_changed_value_makes_the_ip_stale(tmp_path, case):
    op_type, attributes, constants, files = CASES[case]
    assert obstacles(tmp_path, *CASES[case]) == []
    changed = constants[-1].copy()
    changed.flat[-1] += 2 if case == "bipolar weights" else 1
    (found,) = obstacles(tmp_path, op_type, attributes, [*constants[:-1], changed], files)
    assert (found.code, found.fix.edit.name) == ("stitch.stale", "generate-ip")
    assert "other values" in found.message and any(name in found.message for name in files)


@pytest.mark.parametrize("text", ["", "6521\n", "fe43\n6521\n", "6521\nfe43\n0\n", "6521\nxxxx\n"])
def test_an_edited_memory_file_makes_it_stale_too(tmp_path, text):
    files = {"memblock.dat": text, "weights.npy": ""}
    (found,) = obstacles(tmp_path, *CASES["streamed weights"][:3], files)
    assert found.code == "stitch.stale"
