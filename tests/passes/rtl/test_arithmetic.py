"""Each way of multiplying, at the extreme values: as written, and as Yosys synthesises it."""

import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from stitchboard.model.ir.datatypes import parse_datatype
from stitchboard.model.parts import Part, save_user_parts
from stitchboard.passes.builtin.contract import Module
from stitchboard.passes.rtl.sources import generate_design, top_module, write_design
from stitchboard.passes.simulation import simulate as simulating
from stitchboard.passes.simulation.simulate import simulate
from support.builders import layer, model, workspace
from support.simulation import needs_verilator, needs_yosys

FORMS = (  # op, resType, input, weights, PE, SIMD
    ("MVAU_rtl", "dsp", "INT4", "INT4", 4, 1),
    ("MVAU_rtl", "auto", "UINT8", "INT8", 2, 1),
    ("MVAU_hls", "dsp", "UINT4", "UINT4", 4, 1),
    ("MVAU_hls", "dsp", "INT2", "INT2", 1, 1),
    ("MVAU_hls", "lut", "BIPOLAR", "BIPOLAR", 1, 4),
    ("MVAU_hls", "lut", "INT2", "TERNARY", 1, 4),
    ("MVAU_hls", "lut", "BINARY", "TERNARY", 1, 4),
    ("MVAU_hls", "lut", "INT3", "INT3", 1, 4),
)
MORE_FORMS = (
    ("MVAU_hls", "lut", "BIPOLAR", "BIPOLAR", 2, 12),
    ("MVAU_rtl", "dsp", "INT8", "INT8", 3, 4),
    ("MVAU_rtl", "dsp", "UINT2", "INT2", 12, 6),
    ("MVAU_hls", "dsp", "BIPOLAR", "INT4", 6, 2),
    ("MVAU_hls", "dsp", "INT8", "BIPOLAR", 3, 2),
    ("MVAU_hls", "dsp", "INT20", "INT2", 2, 1),
    ("MVAU_hls", "lut", "UINT8", "UINT3", 2, 2),
    ("MVAU_hls", "lut", "UINT4", "INT4", 12, 12),  # constant logic
)


def extremes(random, name, shape):
    """Mostly the ends of the range, where packed products come nearest to each other."""
    low, high = parse_datatype(name).minimum, parse_datatype(name).maximum
    middle = [] if name == "BIPOLAR" else [0, 1, high // 3]
    values = np.float32(random.choice([low, low, high, high, *middle], shape))
    values[0], values[1] = low, high
    return values


def dense_layers(*kinds, side=12, **more):
    """Side by side. Gives the model, its inputs, and the outputs by plain numpy."""
    random, nodes = np.random.default_rng(0), []
    weights, feeds, types, expected = {}, {}, {}, {}
    for n, (op_type, resource, given, weight, pe, simd) in enumerate(kinds):
        own = {"inputDataType": given, "weightDataType": weight, "outputDataType": "INT32"}
        own |= {"MW": side, "MH": side, "PE": pe, "SIMD": simd, "resType": resource, **more}
        nodes.append(layer(op_type, f"x{n} w{n}", f"y{n}", f"dense{n}", noActivation=1, **own))
        weights[f"w{n}"] = extremes(random, weight, (side, side)).T
        feeds[f"x{n}"], types[f"x{n}"] = extremes(random, given, (20, side)), given
        sums = np.float64(feeds[f"x{n}"]) @ weights[f"w{n}"]
        expected[f"y{n}"] = (sums + side) / 2 if given == weight == "BIPOLAR" else sums
    shapes = {name: [1, side] for name in feeds}
    return model(nodes, shapes, dict.fromkeys(expected), weights, types), feeds, expected


def assert_right(analysis, feeds, expected):
    result = simulate(analysis, feeds)
    assert result.exact, result.verdict
    np.testing.assert_equal(dict(result.outputs), expected)


@needs_verilator
def test_every_form_is_right_and_passes_lint(tmp_path):
    proto, feeds, expected = dense_layers(*FORMS, *MORE_FORMS)
    assert_right(analysis := workspace(proto).analyse(), feeds, expected)
    write_design(generate_design(analysis), tmp_path)
    lint = ["verilator", "--lint-only", "-Wall", "-f", "files.f"]
    assert subprocess.run(lint, cwd=tmp_path, capture_output=True, text=True).stderr == ""


@needs_verilator
@needs_yosys
def test_the_synthesised_netlist_of_each_form_is_right(tmp_path, monkeypatch):
    """The cells, DSP slices included, run on Yosys's own models of them."""
    constant = ("MVAU_hls", "lut", "INT2", "INT3", 4, 4)
    proto, feeds, expected = dense_layers(*FORMS, constant, side=4)
    design = generate_design(analysis := workspace(proto).analyse())
    write_design(design, tmp_path)
    top = design.top
    script = (
        f"read_verilog -defer -sv {' '.join(design.sources)}; hierarchy -top {top}; "
        f"setattr -set keep_hierarchy 1 {top}/c:u*; "
        f"synth_xilinx -top {top} -flatten -noiopad -noclkbuf; select -assert-count 4 t:DSP48E1; "
        f"tee -o top.txt dump {top}/c:u*; delete {top}; splitnets; write_verilog -noattr cells.v"
    )
    subprocess.run(["yosys", "-q", "-p", script], cwd=tmp_path, check=True)
    cells = re.findall(r"cell (\S+) \\(\S+)", (tmp_path / "top.txt").read_text())
    modules = {name: Module(f"\\{module} ", {}) for module, name in cells}
    blocks = [replace(block, module=modules[block.name]) for block in design.netlist.blocks]
    models = Path(shutil.which("yosys")).resolve().parents[1] / "share/yosys/xilinx/cells_sim.v"
    files = {
        "models.v": models.read_text(),
        "cells.v": (tmp_path / "cells.v").read_text(),
        f"{top}.v": top_module(replace(design.netlist, blocks=blocks), top),
    }
    monkeypatch.setattr(
        simulating, "generate_design", lambda *_, **__: replace(design, files=files)
    )
    assert_right(analysis, feeds, expected)


@needs_yosys
def test_yosys_packs_the_slices_obeys_the_attributes_and_finds_a_total_beyond_the_part(
    cli, tmp_path
):
    proto = dense_layers(
        ("MVAU_hls", "lut", "UINT8", "INT4", 1, 1),
        ("MVAU_hls", "auto", "UINT4", "INT4", 1, 1),
        ("MVAU_hls", "dsp", "INT8", "INT8", 4, 1),
        ("MVAU_rtl", "dsp", "INT4", "INT4", 4, 1),
        ("MVAU_hls", "dsp", "INT2", "INT2", 1, 1),
        ram_style="distributed",
    )[0]
    next(item for item in proto.graph.node[0].attribute if item.name == "ram_style").s = b"block"
    onnx.save(proto, tmp_path / "m.onnx")
    sizes = {"LUT": 9000, "FF": 9000, "BRAM_18K": 9, "URAM": 0, "DSP": 2}
    save_user_parts([Part("xc7z001", "Tiny", sizes)])
    report = json.loads(cli("synthesize", tmp_path / "m.onnx", "--part", "Tiny", "--json")[1])

    def users(kind):
        return {item["name"]: item[kind] for item in report["nodes"] if item[kind]}

    assert users("DSP") == {"dense2": 2, "dense3": 1, "dense4": 1}
    assert users("BRAM_18K") == {"dense0": 1}
    assert (report["exceeded"], report["available"]) == (["DSP"], sizes)
