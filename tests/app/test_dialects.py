"""The Versions panel and command on hardware ops, and the export of a FINN build in the window."""

import json

import onnx

from stitchboard.views.panels.versions import VersionsPanel
from support.builders import dense_pair
from support.hardware import residual


def test_the_command_says_who_can_build_each_op(cli, tmp_path):
    proto = residual().dense(4, op_type="MVAU_hls", mem_mode="external").finish()
    onnx.save(proto, tmp_path / "m.onnx")
    report = json.loads(cli("versions", tmp_path / "m.onnx", "--json")[1])
    builders = ("v0.10", "dev", "finn-plus", "built-in")
    rows = {row["op"]: [row[name] for name in builders] for row in report["hardware"]}
    assert report["dialect"] == "v0.10"
    assert rows["AddStreams_hls"] == ["yes", "convert", "convert", "yes"]
    assert rows["MVAU_hls"] == ["yes", "yes", "yes", "no"]
    printed = cli("versions", tmp_path / "m.onnx")[1]
    assert "convert-dialect:to=dev or convert-dialect:to=finn-plus" in printed


def shown_panel(user, proto):
    user.open(proto)
    panel = user.window.findChild(VersionsPanel)
    user.window.docks.bring_forward(panel.title)
    user.settle()
    return panel


def offered(panel):
    buttons = panel.dialect_buttons.items()
    return {dialect.value: own.isEnabled() for dialect, own in buttons if not own.isHidden()}


def test_convert_in_the_panel_is_one_step(user):
    panel = shown_panel(user, residual().finish())
    assert offered(panel) == {"dev": True, "finn-plus": True}
    user.click(user.button("Convert to finn-plus", panel))
    user.settle()
    assert "ElementwiseAdd_hls" in [line.cells[0] for line in panel.rows.lines]
    assert offered(panel) == {"v0.10": True, "dev": True}
    user.press("Ctrl+Z")
    user.settle()
    assert "AddStreams_hls" in [line.cells[0] for line in panel.rows.lines]
    panel.pages.setCurrentIndex(1)
    assert "Opset" in panel.rows.headings and offered(panel) == {}


def test_the_dialog_says_what_a_finn_lacks_and_exports_for_another(user, tmp_path):
    assert offered(shown_panel(user, dense_pair({"TH": 2}))) == {"v0.10": False, "dev": False}
    user.run_from_palette("export-finn")
    dialog = user.dialog
    user.choose_board()
    dialog.finn.setCurrentText("FINN dev")
    user.settle()
    assert "has no MVAU with TH=2" in dialog.refusal.text() and not dialog.go.isEnabled()
    dialog.finn.setCurrentText("finn-plus")
    dialog.folder.setText(str(tmp_path / "build"))
    user.settle()
    user.click(dialog.go)
    user.settle()
    config = json.loads((tmp_path / "build" / "folding_config.json").read_text())
    assert config["MVAU_hls_0"]["TH"] == 2
