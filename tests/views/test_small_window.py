"""What must stay readable and in reach at 1280x720."""

import threading

import pytest
from PySide6.QtCore import QPoint, QRect, Qt, QUrl
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDockWidget, QTabBar

from stitchboard.app.features.passes import PassesFeature
from stitchboard.app.features.toolbar import ToolbarFeature
from stitchboard.app.features.tools import ToolsFeature
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.support.log import Log
from stitchboard.resources.examples import EXAMPLES, quantised_cnn
from stitchboard.views.dialogs.tools import ToolsDialog
from stitchboard.views.panels.outline import fitted_words
from stitchboard.views.panels.tasks import LogView
from stitchboard.views.state import Work
from support.builders import calling, dense_pair, model, node
from support.window_driver import LEFT, PLAIN


@pytest.fixture
def small(user):
    user.window.resize(1280, 720)
    return user


def in_window(widget):
    return QRect(widget.mapTo(widget.window(), QPoint()), widget.size())


def test_a_message_leaves_a_low_canvas_clear(user):
    user.open(dense_pair())
    window, toast = user.window, user.window.toast
    toast.say("Set PE=8 on MVAU_hls_0. Cleared the stale estimates and generated IP: ip_path.")
    assert in_window(user.canvas).contains(in_window(toast))
    window.resize(1280, 720)
    user.settle()
    assert toast.isVisible() and window.rect().contains(in_window(toast))
    assert in_window(window.status).contains(in_window(toast))


def test_a_message_too_long_for_the_status_bar_leaves_the_panels_clear(small):
    small.open(dense_pair())
    toast = small.window.toast
    toast.say("Verified on 34 random inputs: the outputs agree exactly. " * 5)
    assert in_window(small.canvas).contains(in_window(toast))
    assert toast.height() >= toast.heightForWidth(toast.width())


def test_the_meters_of_a_low_panel_say_whose_layers_they_count(small):
    small.open(dense_pair())
    panel = small.window.docks.panels["Hardware"]
    small.window.docks.bring_forward("Hardware")
    for layers, title in (("finn", "FINN's layers"), ("builtin", "Built-in layers")):
        small.window.target.choose_layers(layers)
        small.qtbot.waitUntil(lambda title=title: panel.meters_title.text() == title)
        small.settle()
        for widget in (panel.meters_title, *panel.meters):
            assert widget.visibleRegion().boundingRect().height() >= widget.fontMetrics().height()
    assert small.canvas.height() >= 350
    small.click(panel.pin)
    small.settle()
    caption = panel.charts.caption
    assert "baseline" in caption.toolTip() and caption.sizeHint().width() <= caption.width()
    small.window.resizeDocks([panel.parent()], [120], Qt.Orientation.Vertical)
    small.settle()
    title = panel.meters_title
    assert panel.height() < 100
    assert title.visibleRegion().boundingRect().height() >= title.fontMetrics().height()


def test_a_message_leaves_the_cancel_of_a_running_task_clear(small):
    small.open(dense_pair())
    window, ended = small.window, threading.Event()
    window.toast.say("Done.")
    small.document.request(Work(None, "Waiting", lambda _: ended.wait(), bool, can_cancel=True))
    try:
        small.qtbot.waitUntil(window.status._cancel.isVisible)
        assert not in_window(window.toast).intersects(in_window(window.status._cancel))
    finally:
        ended.set()


def test_a_log_line_is_repeated_only_if_it_is_cut_and_there_is_room(qtbot):
    view, log = LogView(str), Log()
    qtbot.addWidget(view)
    for text in ("x" * 70, "too long " * 20):
        log.add(text)
    view.show_log(log)
    view.resize(720, 200)
    view.show()
    view.rows.selectRow(0)
    assert view._detail.isHidden()
    view.rows.selectRow(1)
    assert view._detail.isVisible()
    view.resize(720, 80)
    assert view._detail.isHidden()


def test_the_canvas_gets_its_height_back_from_the_hardware_panel(small):
    small.open(dense_pair())
    before = small.canvas.height()
    small.window.docks.bring_forward("Hardware")
    small.settle()
    assert small.canvas.height() < before
    small.window.docks.bring_forward("Problems")
    small.settle()
    assert small.canvas.height() == pytest.approx(before, abs=4)


@pytest.mark.parametrize("panel", ["Hardware", "Tensors", "Simulation", "Versions", "Tasks"])
def test_the_canvas_keeps_half_the_height(small, panel):
    small.open(dense_pair())
    small.window.docks.bring_forward(panel)
    small.settle()
    assert small.canvas.height() >= 360 and small.window.docks.panels[panel].height() > 140


def test_the_hardware_table_has_the_whole_height_of_a_low_panel(small):
    small.open(dense_pair())
    small.window.docks.bring_forward("Hardware")
    small.settle()
    panel = small.window.docks.panels["Hardware"]
    assert panel.table.viewport().height() // panel.table.rowHeight(0) >= 6
    assert "FINN's layers, estimated: " in small.window.status.summary.text()
    small.window.target.choose_layers("builtin")
    small.settle()
    assert "Built-in layers, estimated: " in small.window.status.summary.text()


def test_the_bottom_tabs_stay_where_they_are(small):
    small.open(dense_pair())
    bars = small.window.findChildren(QTabBar)
    (bar,) = (bar for bar in bars if bar.isVisible() and bar.tabText(0) == "Problems")
    before = in_window(bar)
    small.window.docks.bring_forward("Hardware")
    small.settle()
    assert in_window(bar) == before


def test_a_second_tab_hides_no_meter(small):
    for name in ("one.onnx", "two.onnx"):
        small.open(dense_pair(), name)
    small.window.docks.bring_forward("Hardware")
    small.settle()
    small.settle()
    last = small.window.docks.panels["Hardware"].meters[-1]
    assert last.visibleRegion().boundingRect().height() == last.height()


def test_a_dragged_height_stays_and_is_restored(small):
    small.open(dense_pair())
    window, docks = small.window, small.window.docks
    docks.bring_forward("Hardware")
    small.settle()
    usual, handle = small.canvas.height(), window.windowHandle()
    start = in_window(small.canvas).bottomLeft() + QPoint(100, 2)
    QTest.mouseMove(handle, start)
    QTest.mousePress(handle, LEFT, PLAIN, start)
    QTest.mouseMove(handle, start - QPoint(0, 120))
    small.settle()
    QTest.mouseRelease(handle, LEFT, PLAIN, start - QPoint(0, 120))
    for name in ("Problems", "Hardware"):
        docks.bring_forward(name)
        small.settle()
    assert small.canvas.height() == pytest.approx(usual - 120, abs=4)
    docks._own_heights.clear()  # as after a restart
    small.press("Ctrl+W")
    small.open(dense_pair())
    assert small.canvas.height() == pytest.approx(usual - 120, abs=4)


def test_panels_for_later_work_have_no_tab_at_first(small):
    small.open(dense_pair())
    docks = small.window.findChildren(QDockWidget)
    assert {dock.objectName() for dock in docks if dock.isHidden()} == {
        "Accuracy",
        "Build",
        "Tasks",
    }


def test_the_menu_of_a_node_fits_a_low_screen(small):
    small.open(dense_pair())
    small.document.edit(RunPass("partition", {}))
    small.settle()
    small.document.state.select([small.document.workspace.model.graph.nodes[0].id])
    small.window.show_context_menu(QPoint())
    menu = QApplication.activePopupWidget()
    assert sum(menu.actionGeometry(action).height() for action in menu.actions()) < 680
    menu.close()


def test_the_menu_offers_to_open_or_to_close_a_block_once_and_only_where_it_can(small):
    def offered():
        small.settle()
        small.window.show_context_menu(QPoint())
        menu = QApplication.activePopupWidget()
        titles = [action.text() for action in menu.actions() if "block" in action.text()]
        menu.close()
        return titles

    small.open(quantised_cnn())
    small.canvas.close_all()
    small.settle()
    small.document.state.select(next(c.selects for c in small.canvas.scene.cards if c.block))
    assert offered() == ["Open the block"]
    small.window.commands.run("graph.expand")
    assert offered() == ["Close the block"]


def test_the_strip_names_every_stage_and_keeps_its_other_links_under_more(small):
    small.open(quantised_cnn())
    strip = small.document.view.flow
    assert strip._stages.width() >= strip._stages.sizeHint().width() and small.button("Compile…")
    small.click(small.button("More…"))
    menu = QApplication.activePopupWidget()
    assert [action.text() for action in menu.actions()] == ["Scale input…", "Add TopK…"]
    small.click(menu, menu.actionGeometry(menu.actions()[1]).center())
    assert "TopK" in small.dialog.windowTitle()
    small.dialog.close()


def test_the_digits_open_with_accuracy_below_half_the_height(small):
    small.window.documents.open_example(next(item for item in EXAMPLES if item.test_set))
    small.settle()
    assert small.window.docks.is_in_front("Accuracy") and small.canvas.height() >= 360


def test_problems_take_room_only_while_there_are_some(small):
    small.open(model([node("Relu", "x", "y", "only")], {"x": [1]}, {"y": [1]}))
    problems = small.window.docks.panels["Problems"]
    assert problems.height() < 40
    small.click_node("only")
    small.press("Delete")
    assert problems.problems and problems.height() > 100
    small.press("Ctrl+Z")
    assert problems.height() < 40


def test_one_key_hides_all_panels_and_brings_them_back(small):
    small.open(dense_pair())
    small.window.docks.bring_forward("Hardware")
    small.settle()
    before, docks = small.canvas.size(), small.window.docks
    small.press("F11")
    assert small.canvas.width() == 1280 and not any(map(docks.is_in_front, docks.panels))
    small.press("F11")
    assert small.canvas.size() == before and docks.is_in_front("Hardware")
    small.press("F11")
    small.run_from_palette("versions panel")
    assert docks.is_in_front("Versions") and docks.is_in_front("Inspector")


def test_the_manual_opens_and_follows_its_links(small):
    small.run_from_palette("manual")
    manual = small.dialog
    assert "Ctrl+O" in manual.page.toPlainText()
    manual.follow(QUrl("versions.md#update-versions"))
    assert manual.pages.currentItem().text() == "Op versions"
    assert manual.page.verticalScrollBar().value() > 0
    manual.close()


def test_find_lists_an_op_above_the_tensors_that_are_named_after_it(small):
    nodes = [
        node("Relu", "x", "softmax_in", "a"),
        node("LogSoftmax", "softmax_in", "t", "b"),
        node("Neg", "t", "u", "after_softmax"),
        node("Softmax", "u", "y", "c"),
    ]
    small.open(model(nodes, {"x": [1]}, {"y": [1]}))
    bar = small.window.feature(ToolbarFeature).find_bar
    small.press("Ctrl+F")
    small.type_into(bar.field, "softmax")
    rows = bar.results.rows
    assert [match.label for match in rows.matches] == ["c", "b", "after_softmax", "a"]
    assert rows.isVisible() and bar.count.text() == "1 of 1"
    small.click(rows.viewport(), rows.visualRect(rows.model().index(3, 0)).center())
    assert small.document.state.selection == (small.node("a").id,)
    assert rows.describe(3) == ("a", "Relu · softmax_in")
    small.press("Up")
    assert small.document.state.selection == (small.node("after_softmax").id,)
    small.press("Escape")
    assert not rows.isVisible()


def test_collapsing_a_fitted_graph_leaves_it_readable(small):
    nodes = [node("Relu", f"t{n}", f"t{n + 1}", f"/layer.{n // 50}/r{n}") for n in range(100)]
    small.open(model(nodes, {"t0": [1]}, {"t100": [1]}))
    small.run_from_palette("show every node")
    small.canvas.fit()
    assert small.canvas.camera.zoom < 0.1
    small.run_from_palette("close all blocks")
    assert small.canvas.camera.zoom > 0.5


def test_the_outline_cuts_the_op_before_the_name(small):
    metrics = small.window.docks.panels["Outline"].fontMetrics()
    name, op = "GenericPartition_0", "StreamingDataflowPartition"
    width = metrics.horizontalAdvance(name)
    assert fitted_words(name, op, metrics, width + 20) == (name, "")
    assert fitted_words(name, op, metrics, width + 100) == (name, op)


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("/encoder/layer.11/attention/self/Add", "/…/layer.11/…/self/Add"),
        ("/2/a.0/weight_quant/export_handler/Quant", "/2/a.0/weight_quant/…/Quant"),
    ],
)
def test_the_outline_keeps_the_numbers_of_a_long_path(small, name, shown):
    metrics = small.window.docks.panels["Outline"].fontMetrics()
    assert fitted_words(name, "Add", metrics, metrics.horizontalAdvance(shown) + 4)[0] == shown


def test_a_double_click_in_the_outline_enters_a_function(small):
    small.open(calling())
    state, rows = small.document.state, small.window.docks.panels["Outline"].rows
    main = state.graph_id
    call = next(
        n
        for n, entry in enumerate(small.window.docks.panels["Outline"].entries)
        if state.bodies(entry.subject.id)
    )
    place = rows.visualRect(rows.model().index(call, 0)).center()
    small.click(rows.viewport(), place)
    QTest.mouseDClick(rows.viewport(), LEFT, PLAIN, place)
    small.settle()
    assert state.graph_id != main


def test_the_clipboard_follows_undo_and_redo(small):
    edit = [name for name in small.window.commands.actions if name.startswith("edit.")]
    assert edit[:5] == ["edit.undo", "edit.redo", "edit.cut", "edit.copy", "edit.paste"]


def test_a_pass_names_its_options_in_words(small):
    small.open(dense_pair())
    small.window.target.choose_part("KV260")
    small.settle()
    small.window.feature(PassesFeature).ask(small.document, "auto-fold")
    small.qtbot.waitUntil(lambda: "It cannot apply" in small.text_of(small.dialog))
    text, editors = small.text_of(small.dialog), small.dialog.editors
    assert "Target cycles" in text and "Clock (ns)" in text and "target_" not in text
    assert not small.dialog.explanation.visibleRegion().isEmpty()
    assert "target_cycles" in editors["target_cycles"].toolTip()
    assert len({editor.x() for editor in editors.values()}) == 1
    small.dialog.close()


def test_testing_a_tool_that_is_not_given_points_at_its_field(small):
    small.window.feature(ToolsFeature).ask_for_tools()
    dialog = small.window.findChild(ToolsDialog)
    small.click(small.button("Test FINN", dialog))
    assert dialog.results["FINN"].text().endswith("Give its path above.")
    assert dialog.focusWidget() is dialog.fields["finn_python"]
    dialog.close()


def test_a_preview_gives_its_room_to_the_list_of_changes(small):
    small.open(dense_pair())
    small.window.feature(PassesFeature).ask(small.document, "insert-converters")
    small.qtbot.waitUntil(lambda: small.dialog.changes.view is not None)
    small.settle()
    assert small.dialog.top.geometry().height() < 120
    small.dialog.close()


def test_the_slowest_layer_is_found_inside_a_partition(small):
    small.open(dense_pair())
    small.run_from_palette("go to the slowest layer")
    parent, slowest = small.document, small.document.state.selection
    parent.edit(RunPass("partition", {}))
    small.settle()
    small.run_from_palette("go to the slowest layer")
    assert small.document is not parent and small.document.state.selection == slowest != ()


def test_a_child_is_not_compared_with_its_parent_unasked(small):
    small.open(dense_pair())
    small.document.edit(RunPass("partition", {}))
    small.settle()
    small.press("Ctrl+S")
    small.press("Ctrl+W")
    small.open(small.folder / "model.onnx")
    small.run_from_palette("go to the slowest layer")
    small.press("Ctrl+Shift+D")
    assert len(small.window.documents.controllers) == 2 and small.dialog.changes.view is None
    small.dialog.close()
