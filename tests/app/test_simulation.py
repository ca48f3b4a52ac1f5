import json

import numpy as np
import onnx
import pytest
from PySide6.QtWidgets import QFileDialog

import stitchboard
from stitchboard.app.features.simulation import SimulationFeature
from stitchboard.resources.examples import quantised_export
from stitchboard.views.diagram.overlay import Measure
from support.simulation import dense_chain, needs_verilator, residual


def shown(user):
    return user.text_of(user.window.feature(SimulationFeature).panel)


@pytest.fixture
def saved(tmp_path):
    def save(proto):
        onnx.save(proto, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save


@needs_verilator
def test_the_example_export_goes_all_the_way_to_an_exact_simulation(cli, saved, tmp_path):
    folded, simulated, ran = (tmp_path / name for name in ("folded.onnx", "s.npz", "r.npz"))
    fold = "auto-fold:part=ZCU104,target_cycles=100"
    assert cli("apply", saved(quantised_export()), "-o", folded, "lower", fold)[0] == 0
    status, out, _ = cli("simulate", folded, "-o", simulated, "--json")
    report = json.loads(out)
    assert (status, report["exact"], report["cycles_per_frame"]) == (0, True, 98)
    assert report["latency_cycles"] > 98
    cli("run", folded, "-o", ran)
    np.testing.assert_equal(dict(np.load(simulated)), dict(np.load(ran)))


@needs_verilator
def test_the_commands_exit_status(cli, saved, tmp_path):
    status, out, err = cli("simulate", saved(residual(skip_fifo=4)), "-o", tmp_path / "o.npz")
    assert status == 1 and "Deadlock" in out and not (tmp_path / "o.npz").exists()
    assert "o.npz was not written, because the run did not finish" in err
    status, out, err = cli("simulate", saved(dense_chain(mem_mode="external")[0]), "--json")
    assert (status, out) == (1, "") and "first: Built-in layers keep their weights" in err
    assert cli("simulate", saved(residual()), "--waveform", tmp_path / "model.onnx")[0] == 2


def test_export_from_the_command_line(cli, saved, tmp_path):
    assert cli("export-verilog", saved(residual()), "-o", tmp_path / "v", "--top", "net")[0] == 0
    assert "module net (" in (tmp_path / "v" / "net.v").read_text()
    assert cli("export-verilog", saved(residual()), "-o", tmp_path / "w", "--top", "1")[0] == 2
    assert not (tmp_path / "w").exists()


@needs_verilator
def test_simulate_shows_figures_and_colours_until_the_model_changes(user):
    user.open(dense_chain()[0])
    state, panel = user.document.state, user.window.feature(SimulationFeature).panel
    user.press("F6")
    assert "Exact" in shown(user) and "Cycles per frame\n12\n12" in shown(user)
    summary_ends = panel.summary.mapTo(panel, panel.summary.rect().topRight()).x()
    assert summary_ends < panel.rows.mapTo(panel, panel.rows.rect().topLeft()).x()
    state.colour_by(Measure.BUSY)
    assert list(state.overlay.texts.values()) == ["100%", "67%"]
    user.click(
        panel.rows.viewport(), panel.rows.visualRect(panel.rows.model().index(1, 0)).center()
    )
    assert state.selection == (user.node("second").id,)
    user.run_from_palette("name-nodes")
    assert "has changed" in shown(user) and not state.overlay.texts
    user.press("Ctrl+Z")
    assert "has changed" not in shown(user) and state.overlay.texts
    user.press("Shift+F6")
    user.dialog.cycle_limit.setValue(50)
    user.click(user.dialog.go)
    assert "The run ended after 50 cycles" in shown(user)


@needs_verilator
def test_size_fifos_mends_a_deadlock_in_one_undo_step(user):
    user.open(residual(skip_fifo=4))
    panel = user.window.feature(SimulationFeature).panel
    user.run_from_palette("simulate")
    assert "Deadlock" in shown(user)
    faulty = [line.cells[0] for line in panel.rows.lines if line.is_faulty]
    assert "queue" in faulty
    user.click(user.button("Size FIFOs", panel))
    user.settle()
    assert "Exact" in shown(user)
    user.press("Ctrl+Z")
    assert not user.document.workspace.is_modified


@needs_verilator
def test_size_fifos_simulates_even_if_the_depths_are_right_already(user):
    document = stitchboard.open(residual())
    document.apply("size-fifos")
    user.open(document.to_onnx())
    user.window.commands.actions["hardware.size-and-simulate"].trigger()
    user.settle()
    assert "Exact" in shown(user) and not user.document.workspace.is_modified


@pytest.mark.parametrize("command", ["simulate", "size-and-simulate", "synthesise"])
def test_a_layer_without_a_built_in_one_is_named_and_selected(user, command):
    user.open(dense_chain(runtime_writeable_weights=1)[0])
    user.window.target.choose_part("KV260")
    user.settle()
    user.window.commands.actions[f"hardware.{command}"].trigger()
    user.settle()
    assert "\nfirst: No built-in layer has weights that software rewrites" in shown(user)
    assert user.document.state.selection == (user.node("first").id,)
    user.choose("runtime_writeable_weights", "0")
    assert "No built-in layer" not in shown(user)


def test_export_from_the_window(user, tmp_path, monkeypatch):
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    user.open(residual(), "my net.onnx")
    user.window.commands.actions["hardware.export-verilog"].trigger()
    user.settle()
    assert "module my_net (" in (tmp_path / "my_net_verilog" / "my_net.v").read_text()
