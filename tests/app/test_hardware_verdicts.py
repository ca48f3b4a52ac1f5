"""What is said of a design with software in its middle, of latency, and of a total too large."""

import json

import onnx
import pytest

import stitchboard
from stitchboard.app.cli.simulate import print_synthesis
from stitchboard.app.features.simulation import SimulationFeature
from stitchboard.model.parts import find_part
from stitchboard.passes.simulation.synthesis import BlockCells, Synthesis
from stitchboard.views.panels.simulation import CELLS
from support.builders import node
from support.simulation import dense_chain, needs_verilator

SAID = "Software splits the hardware, so it has no frame rate: middle."


def split():
    """Software before and after the layers does not split them."""
    proto = dense_chain()[0]
    first, second = proto.graph.node
    first.input[0], second.input[0], second.output[0] = "given", "back", "sums"
    before, middle = node("Identity", "x", "given"), node("Identity", "a", "back", "middle")
    nodes = [before, first, middle, second, node("Neg", "sums", "y")]
    del proto.graph.node[:]
    proto.graph.node.extend(nodes)
    return proto


@pytest.fixture
def path(tmp_path):
    onnx.save(split(), tmp_path / "split.onnx")
    return tmp_path / "split.onnx"


def test_the_estimate_of_a_split_design_has_no_rate(cli, path, tmp_path):
    files = ("--reports", tmp_path / "r", "--html", tmp_path / "r.html")
    printed = cli("estimate", path, "--part", "Pynq-Z2", *files)[1]
    for text in (printed, (tmp_path / "r.html").read_text()):
        assert SAID in text and "frames/s" not in text
    report = json.loads(cli("estimate", path, "--part", "Pynq-Z2", "--json")[1])
    assert (report["fps"], report["split_by"], report["max_cycles"]) == (None, ["middle"], 12)
    finns = json.loads((tmp_path / "r" / "estimate_network_performance.json").read_text())
    assert finns["estimated_throughput_fps"] is finns["estimated_latency_ns"] is None


def test_folding_a_split_design_promises_no_rate(cli, path, tmp_path):
    status, out, err = cli("apply", path, "-o", tmp_path / "o.onnx", "auto-fold:target_fps=5000000")
    assert status == 0 and SAID in out + err and "frames/s" not in out + err


@needs_verilator
def test_the_simulation_of_a_split_design_has_no_rate(cli, path):
    report = json.loads(cli("simulate", path, "--json")[1])
    assert report["exact"] and report["message"].startswith(f"Not one design. {SAID}")
    assert report["cycles_per_frame"] is report["latency_cycles"] is None
    assert report["split_by"] == ["middle"]


@needs_verilator
def test_the_window_shows_no_rate_for_a_split_design(user):
    user.open(split())
    user.window.docks.bring_forward("Hardware")
    user.settle()
    assert "no frame rate: split by middle" in user.window.status.summary.text()
    assert user.button("Split: 3 in software", user.document.view).isVisible()
    assert SAID in user.text_of(user.window) and "frames/s" not in user.window.status.summary.text()
    user.press("F6")
    shown = user.text_of(user.window.feature(SimulationFeature).panel)
    assert SAID in shown and "Exact" not in shown and "Frames/s" not in shown


def test_latency_is_called_an_estimate(cli, tmp_path):
    stitchboard.open(dense_chain()[0]).save(tmp_path / "m.onnx")
    printed = cli("estimate", tmp_path / "m.onnx", "--part", "Pynq-Z2")[1]
    assert "Latency: 200 ns (FINN's estimate)" in printed


def test_a_total_beyond_the_part_is_marked(user, capsys):
    user.open(dense_chain()[0])
    counts = {"LUT": 53_200, "FF": 1, "BRAM_18K": 0, "URAM": 0, "DSP": 435}
    blocks, panel = (
        [BlockCells(1, "first", False, counts)],
        user.window.feature(SimulationFeature).panel,
    )
    result = Synthesis(
        user.document.state.history.model, "Yosys", "7", blocks, find_part("Pynq-Z2")
    )
    print_synthesis(result)
    panel.state_of(user.document.state).synthesis = result
    user.window.docks.bring_forward("Simulation")
    panel.pages.setCurrentIndex(CELLS)
    for text in (capsys.readouterr().out, user.text_of(panel)):
        assert "The total exceeds Pynq-Z2: 435 DSP of 220." in text
    assert panel.rows.lines[0].is_faulty and "Does not fit" in user.text_of(panel)


def test_the_export_of_a_split_design_says_what_the_host_must_compute(cli, path, tmp_path):
    status, _, errors = cli("export-verilog", path, "-o", tmp_path / "rtl")
    assert status == 0 and "Software splits the hardware: middle." in errors
