import json

import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from stitchboard.app.features.folding import FoldingFeature
from stitchboard.app.features.toolbar import ToolbarFeature
from stitchboard.model.design_target import stored_target
from stitchboard.views.diagram.overlay import Figures, Measure
from stitchboard.views.panels.hardware.sheet import COLUMNS
from support.builders import dense_pair, model, node, parent_and_child
from support.hardware import Net

CONTROL = Qt.KeyboardModifier.ControlModifier
TITLES = [column.title for column in COLUMNS]


class Bench:
    def __init__(self, user, source):
        self.user, self.panel = user, user.window.feature(FoldingFeature).panel
        self.table = self.panel.table
        user.open(source)
        user.window.docks.bring_forward("Hardware")
        user.settle()
        user.settle()  # the estimate comes first, then the table, then the charts

    def index(self, label, title):
        labels = [row.label for row in self.table.cells.rows]
        return self.table.cells.index(labels.index(label), TITLES.index(title))

    def column(self, title):
        return [self.index(row.label, title).data() for row in self.table.cells.rows]

    def click(self, label, title, *modifier):
        self.table.scrollTo(self.index(label, title))
        centre = self.table.visualRect(self.index(label, title)).center()
        self.user.click(self.table.viewport(), centre, *modifier)

    def choose(self, value):
        """From the open list of values, which it gives."""
        menu = QApplication.activePopupWidget()
        offered = [action.text().partition("\t")[0] for action in menu.actions()]
        self.user.click(menu, menu.actionGeometry(menu.actions()[offered.index(value)]).center())
        return offered

    def click_plot(self, plot, x, y):
        point = plot.mapFromScene(plot.getViewBox().mapViewToScene(QPointF(x, y)))
        QTest.mouseMove(plot.viewport(), point)
        self.user.click(plot.viewport(), point)


@pytest.fixture
def bench(user):
    return Bench(user, dense_pair())


@pytest.mark.parametrize(("typed", "fps"), [("20,000 FPS", 20_000), ("29,97", None)])
def test_a_decimal_comma_does_not_multiply_the_target(bench, user, typed, fps):
    QTest.keyClicks(bench.panel.aim, typed)
    QTest.keyClick(bench.panel.aim, Qt.Key.Key_Return)
    user.settle()
    assert stored_target(user.document.state.analysis.model).fps == fps


def test_keys_step_through_legal_values_and_everything_follows(bench, user):
    user.click(user.button("Pin baseline"))
    bench.click("first", "PE")
    assert user.document.state.selection == (user.node("first").id,)
    for _ in range(4):  # faster than the edits are carried out
        QTest.keyClick(bench.table, Qt.Key.Key_Plus)
    user.settle()
    user.press("-")
    assert (bench.column("PE"), bench.column("Cycles")) == (["4", "1"], ["24  ↓4.0×", "48"])
    assert bench.panel.speed.text() == "2,083,333 frames/s  ↑2.0×"
    assert "with 1 converter to come" in bench.panel.meters[0].reading.text
    user.press("Ctrl+Z")
    assert bench.column("PE") == ["6", "1"]


def test_several_rows_are_offered_what_suits_them_all(bench, user):
    bench.click("first", "PE")
    bench.click("second", "PE", CONTROL)
    bench.click("first", "PE")
    assert bench.choose("4") == ["1", "2", "4"]
    bench.click("second", "RAM style")
    bench.choose("distributed")
    assert (bench.column("PE"), bench.column("BRAM")) == (["4", "4"], ["0", "0"])
    assert len(user.document.state.history.steps) == 3


def test_sorting_and_the_shared_selection(bench, user):
    header = bench.table.horizontalHeader()
    place = QPoint(header.sectionViewportPosition(TITLES.index("Cycles")) + 12, 8)
    user.click(header.viewport(), place)
    assert bench.column("Cycles") == ["48", "96"]
    user.click_node("first")
    assert [row.label for row in bench.table.chosen] == ["first"]
    bench.click_plot(bench.panel.charts.cycles, 1, 20)
    assert user.document.state.selection == (user.node("second").id,)


def test_history_says_which_layers_are_locked(bench, user):
    user.window.toast.hide()
    QTest.keyClick(bench.table, Qt.Key.Key_L)  # no row is chosen
    user.settle()
    assert not user.window.toast.isVisible()
    for _ in range(2):
        bench.click("first", "")
        user.settle()
    titles = [step.title for step in user.document.state.history.steps[1:]]
    assert titles == ["Lock only first", "Unlock all layers"]


def test_the_dialog_explains_a_lock_and_folds(bench, user):
    bench.click("second", "")
    user.click(user.button("Fold"))
    dialog = user.dialog
    user.choose_board()
    user.window.target.choose_layers("finn")
    dialog.amounts["target_cycles"].setValue(10)
    user.qtbot.waitUntil(lambda: "second is locked" in dialog.outcome.text())
    assert not dialog.go.isEnabled()
    user.click(dialog.way_out)
    user.qtbot.waitUntil(lambda: "48 cycles" in dialog.outcome.text())
    user.click(dialog.go)
    assert bench.column("Cycles") == ["48", "48"]
    assert bench.panel.charts.target_line.value() == 48


def test_a_point_of_the_trade_off_is_applied(bench, user):
    user.run_from_palette("Plot throughput against cost")
    curve = bench.panel.trade_off
    user.qtbot.waitUntil(lambda: bool(curve.points))
    point = curve.points[-2]
    bench.click_plot(curve.plot, *curve.place(point.cycles, point.use))
    assert not user.document.workspace.is_modified
    user.choose_board("KV260")
    user.click(user.dialog.go)
    user.settle()
    stored = stored_target(user.document.workspace.model)
    assert (stored.board, stored.layers) == ("KV260", "finn")
    user.qtbot.waitUntil(lambda: curve._is_current)
    point = curve.points[-3]
    bench.click_plot(curve.plot, *curve.place(point.cycles, point.use))
    found = bench.panel.session.estimate
    assert (found.max_cycles, found.built_total["LUT"]) == (point.cycles, point.use[0])
    assert curve.points[-3] is point  # the curve does not depend on the folding


def test_a_parent_shows_and_edits_its_partition(user, tmp_path):
    bench = Bench(user, parent_and_child(tmp_path))
    bench.click("first", "SIMD")
    user.press("+")
    user.press("+")
    assert bench.column("Cycles") == ["24", "48"]
    assert user.document.state.selection == (user.node("part").id,)


def test_a_stale_config_is_shown_before_it_is_applied(user, tmp_path):
    bench, path = Bench(user, Net(1, 4).dense(4).finish()), tmp_path / "old.json"
    path.write_text(json.dumps({"MatrixVectorActivation_0": {"PE": 2}}))
    user.window.feature(FoldingFeature).import_config(user.document, path)
    user.settle()
    assert user.dialog.entries.toPlainText() == "MatrixVectorActivation_0  →  MVAU_hls_0"
    user.click(user.dialog.go)
    assert bench.column("PE") == ["2"]


@pytest.mark.parametrize(
    "title, word",
    [
        ("Export the folding config", "MVAU_hls_1"),
        ("layers as CSV", "second,1,1,48"),
        ("HTML report", "<img"),
    ],
)
def test_exports(bench, user, tmp_path, monkeypatch, title, word):
    monkeypatch.setattr(user.window.documents, "choose_target", lambda *_: tmp_path / "out")
    user.run_from_palette(title)
    assert word in (tmp_path / "out").read_text("utf-8")


def test_colour_by_follows_the_part_and_takes_supplied_figures(user):
    sums = {"noActivation": 1, "outputDataType": "INT32"}
    user.open(Net(1, 6).dense(8, "MVAU_rtl", PE=8, SIMD=6, **sums).finish())
    state, key = user.document.state, user.node("MVAU_rtl_0").id
    user.window.feature(ToolbarFeature).colour_chooser.choose(Measure.DSP)
    user.settle()
    assert state.overlay.texts == {key: "12"}
    user.window.target.choose_part("VCK190")
    user.settle()
    assert state.overlay.texts == {key: "16"}
    user.window.feature(ToolbarFeature).colour_chooser.choose(Measure.BUSY)
    assert state.overlay.note == "Simulate to see this."
    state.supply_figures(Measure.BUSY, lambda _: Figures({key: 0.25}))
    assert (state.overlay.tones, state.overlay.texts) == ({key: 0.25}, {key: "25%"})


def test_an_illegal_folding_leaves_only_a_bound_on_the_speed(user):
    panel = Bench(user, dense_pair({"PE": 5})).panel
    assert panel.speed.text() == "≤ 2,083,333 frames/s" and "latency" not in panel.facts.text()
    assert "≤ 2,083,333" in user.window.status.summary.text()


def test_without_layers_the_panel_says_what_to_do(user):
    bench = Bench(user, model([node("Relu", "x", "y")], {"x": [1]}, {"y": [1]}))
    assert "lower" in user.text_of(bench.panel)
    assert not user.button("Fold").isEnabled()


def test_an_unknown_attribute_marks_the_figures_as_uncertain(user):
    bench = Bench(user, dense_pair({"MMV": 4}))
    assert bench.column("Cycles") == ["96?", "48"]
    assert bench.panel.speed.text().endswith(", uncertain")
    assert user.window.status.summary.text().endswith(", uncertain")
    assert "MMV" in bench.index("first", "LUT").data(Qt.ItemDataRole.ToolTipRole)
    assert "MMV on first" in bench.panel.speed.toolTip()


def test_the_switch_chooses_whose_layers_everything_is_for(user):
    bench = Bench(user, Net(4, 16).dense(16).dense(8).finish())
    user.window.target.choose_part("KV260")
    user.settle()
    panel, before = bench.panel, bench.column("LUT")
    assert panel.charts.caption.text().startswith("FINN's layers")
    panel.layers.setFocus()
    QTest.keyClick(panel.layers, Qt.Key.Key_Down)
    for _ in range(3):
        user.settle()
    estimate = panel.session.estimate
    assert estimate.LAYERS == "builtin" and bench.column("LUT") != before
    assert f"LUT {estimate.total['LUT']:,} of" in panel.meters[0].reading.text
    assert panel.charts.caption.text().startswith("Built-in layers")
    panel.show_trade_off()
    for _ in range(3):
        user.settle()
    assert panel.trade_off.caption.text().startswith("Built-in layers")
    point = panel.trade_off.points[2]
    bench.click_plot(panel.trade_off.plot, *panel.trade_off.place(point.cycles, point.use))
    for _ in range(3):
        user.settle()
    assert tuple(panel.session.estimate.total.values()) == point.use
