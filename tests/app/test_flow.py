"""The flow strip and single rewrites, in the window."""

import pytest
from PySide6.QtWidgets import QApplication

from stitchboard.model.design_target import stored_target
from stitchboard.model.ir.edits import RenameNode
from stitchboard.passes.flow.stages import FlowStage
from stitchboard.resources.examples import quantised_cnn, quantised_export
from stitchboard.views.dialogs.palette import matching
from stitchboard.views.widgets.controls import Elided
from support.builders import branching, dense_pair
from support.quantised_networks import with_final
from support.transforms import applied


def ops(user):
    return [node.op_type for node in user.document.workspace.model.graph.nodes]


def specialise(user):
    user.click(user.button("Specialise"))
    user.choose_board()
    user.click(user.button("Specialise", user.dialog))


def context_menu(user, label):
    user.click_node(label)
    user.window.show_context_menu(user.canvas.mapToGlobal(user.place(label)))
    menu = QApplication.activePopupWidget()
    user.settle()
    return menu, {action.text(): action for action in menu.actions()}


def test_the_example_goes_to_a_folded_design_with_the_strip_alone(user):
    user.open(quantised_cnn())
    strip = user.document.view.flow
    for title, stage in [
        ("Start lowering", FlowStage.EXPORT),
        ("Streamline", FlowStage.STREAMLINED),
        ("Make layers", FlowStage.HARDWARE),
    ]:
        user.click(user.button(title, strip))
        assert strip.standing.stage is stage
    specialise(user)
    user.click(user.button("Minimise bits", strip))
    assert strip.standing.stage is FlowStage.SPECIALISED
    user.click(user.button("Fold…", strip))
    user.qtbot.waitUntil(user.button("Fold", user.dialog).isEnabled, timeout=60_000)
    user.click(user.button("Fold", user.dialog))
    assert strip.standing.stage is FlowStage.FOLDED
    assert user.button("Simulate", strip) and not user.document.state.analysis.diagnostics
    assert layers_to_deploy(user) == "Built-in layers"
    user.press("Ctrl+Z")
    assert strip.standing.stage is FlowStage.SPECIALISED
    assert user.window.target.layers == "finn"


def layers_to_deploy(user):
    user.click(user.button("Deploy…", user.document.view.flow))
    dialog = user.dialog
    user.qtbot.waitUntil(lambda: dialog.prepared is not None, timeout=60_000)
    dialog.reject()
    return dialog.layers.currentText()


def test_the_layers_that_were_last_folded_for_are_deployed(user):
    user.open(dense_pair({"PE": 2, "accDataType": "INT8"}, {"SIMD": 2}))
    user.window.target.choose_part("KV260")
    user.settle()
    assert layers_to_deploy(user) == "Automatic"
    user.press("F4")
    assert user.window.target.layers == "builtin"
    user.window.target.choose_layers("finn")
    user.dialog.amounts["target_cycles"].setValue(96)
    user.click(user.button("Fold", user.dialog))
    user.qtbot.waitUntil(lambda: stored_target(user.document.workspace.model).layers == "finn")
    user.settle()
    user.window.commands.run("hardware.deploy")
    assert user.dialog.layers.currentText() == "FINN's generated IP"
    user.dialog.reject()


@pytest.mark.parametrize("mark", [{"ip_path": "/ip"}, {"runtime_writeable_weights": 1}])
def test_fold_starts_with_finns_layers_where_a_build_would_need_them(user, mark):
    user.open(dense_pair(mark))
    user.press("F4")
    assert user.dialog.windowTitle() == "Fold automatically"
    assert user.window.target.layers == "finn"
    user.dialog.reject()


def test_a_double_click_takes_one_step(user):
    user.open(quantised_export())
    button = user.button("Start lowering")
    button.click()
    button.click()
    user.settle()
    assert len(user.document.state.history.steps) == 2


def test_the_strip_is_absent_from_an_ordinary_model(user):
    user.open(branching())
    assert not user.document.view.flow.isVisible()


def test_the_reasons_lead_to_their_nodes(user):
    user.open(quantised_cnn())
    user.run_from_palette("lower")
    user.click(user.button("4 in software"))
    popup = QApplication.activePopupWidget()
    assert "merge-input-scaling" in user.text_of(popup)
    user.click(next(link for link in popup.findChildren(Elided) if link.text() == "Mul_0"))
    assert user.document.state.selection == (user.node("Mul_0").id,)
    menu, actions = context_menu(user, "Transpose_0")
    actions["Why is it in software?"].trigger()
    popup = QApplication.activePopupWidget()
    assert user.text_of(popup).startswith("Transpose_0\nIt only lays out")
    popup.close()
    menu.close()


def software_warnings(user):
    analysis = user.document.state.analysis
    found = (item for item in analysis.diagnostics if item.code == "lower.software")
    return sorted(item.message.split()[0] for item in found)


def test_the_reasons_stay_on_their_nodes_through_edits_and_reopening(user):
    host = ["Hardmax_0"]
    user.open(with_final(quantised_cnn(), "Hardmax"))
    user.run_from_palette("lower")
    assert software_warnings(user) == host
    scenes = []
    user.document.state.scene_changed.connect(lambda: scenes.append(software_warnings(user)))
    specialise(user)
    assert scenes in ([host], [host, host])  # at most once for each step, and never without them
    user.document.edit(RenameNode(user.node("Hardmax_0").id, "Choice"))
    user.settle()
    assert software_warnings(user) == ["Choice"]
    for _ in range(4):
        user.press("Ctrl+Z")
    assert software_warnings(user) == []
    user.open(applied(with_final(quantised_cnn(), "Hardmax"), "lower")[0])
    assert software_warnings(user) == host


def test_a_node_offers_its_rewrites_and_one_is_an_undo_step(user):
    user.open(quantised_export())
    menu, actions = context_menu(user, "BatchNormalization_0")
    (offer,) = actions["Rewrite"].menu().actions()
    assert offer.text() == "Batch norm to affine" and "BatchNormToAffine" in offer.toolTip()
    offer.trigger()
    menu.close()
    user.settle()
    assert ops(user).count("BatchNormalization") == 1 and "Mul" in ops(user)
    user.press("Ctrl+Z")
    assert ops(user).count("BatchNormalization") == 2


@pytest.mark.parametrize(
    "finn_name, ours",
    [
        ("ConvertQONNXtoFINN", "import-qonnx"),
        ("AbsorbAddIntoMultiThreshold", "streamline"),
        ("InferConvInpGen", "to-hardware"),
        ("InsertTopK", "append-topk"),
    ],
)
def test_the_palette_knows_finns_names(user, finn_name, ours):
    user.open(quantised_export())
    assert matching(user.window.commands.entries(), finn_name)[0].aside == ours
