"""What is slow stays off the GUI thread, and out of the start."""

import subprocess
import sys
import threading

import numpy as np
import pytest

from stitchboard.app.features.toolbar import ToolbarFeature
from stitchboard.model.support.errors import DataError
from stitchboard.passes.analysis.search import SearchIndex
from stitchboard.views.panels.hardware import session
from support.builders import dense_pair, model, node
from support.hardware import Net

START = """
import sys
from stitchboard.app.launch import application, open_window
application(needs_display=False)
open_window().close()
print(*{"pyqtgraph", "qtawesome", "qtpy", "onnxruntime"}.intersection(sys.modules))
"""


@pytest.fixture
def threads(monkeypatch):
    """Watches a function, and gives the list of whether each call was on the GUI thread."""

    def watch(owner, name):
        calls, original = [], getattr(owner, name)

        def spy(*arguments):
            calls.append(threading.current_thread() is threading.main_thread())
            return original(*arguments)

        monkeypatch.setattr(owner, name, spy)
        return calls

    return watch


def test_the_window_opens_without_the_heavy_packages():
    done = subprocess.run([sys.executable, "-c", START], capture_output=True, text=True, check=True)
    assert done.stdout.split() == []


def test_weights_are_read_in_the_background_and_may_be_unreadable(user, threads, monkeypatch):
    user.open(dense_pair(t0=np.tile(np.float32([-1, 0, 2]), (12, 1))))
    state, window = user.document.state, user.window
    kind = type(state.graph_analysis.tensor("t0").data)
    reads = threads(kind, "array")
    window.docks.bring_forward("Tensors")
    state.select(["t0"])
    user.settle()
    user.click(user.button("Staircase"))
    assert "From -1 to 2" in user.text_of(window.docks.panels["Inspector"])
    assert "rises at -1, 0, 2" in user.text_of(window.docks.panels["Tensors"])
    assert reads and not any(reads)

    def changed(_):
        raise DataError("the file has changed")

    monkeypatch.setattr(kind, "array", changed)
    state.select(["w0"])
    user.settle()
    for panel in (window.docks.panels["Inspector"], window.docks.panels["Tensors"]):
        assert "the file has changed" in user.text_of(panel)


def test_estimates_and_searches_wait_until_wanted_and_run_in_the_background(user, threads):
    estimates, searches = threads(session, "estimate_of"), threads(SearchIndex, "find")
    user.open(dense_pair())
    assert estimates == searches == []
    user.window.docks.bring_forward("Hardware")
    user.type_into(user.window.feature(ToolbarFeature).find_bar.field, "second")
    assert estimates == [False] and searches and not any(searches)
    assert user.document.state.selection == (user.node("second").id,)


def test_a_large_selection_shows_what_varies_and_is_edited_whole(user):
    net = Net(1, 4)
    for number in range(8):
        net.dense(4, PE=2 if number == 6 else 1)
    user.open(net.finish())
    user.press("Ctrl+A")
    assert user.editor("PE").placeholderText() == "several values"
    assert user.editor("SIMD").currentText() == "1 · 16 cycles"
    user.choose("SIMD", "4")
    assert [item.get("SIMD") for item in user.document.workspace.model.graph.nodes] == [4] * 8


def test_the_tensors_panel_offers_a_run_and_hands_its_room_back(user):
    user.open(model([node("Relu", "x", "y")], {"x": [1, 4]}, {"y": [1, 4]}))
    window, height = user.window, user.document.view.height()
    window.docks.bring_forward("Tensors")
    user.settle()
    assert user.document.view.height() < height
    user.click(user.button("Choose the inputs…"))
    user.dialog.reject()
    user.click(user.button("Run", window.docks.panels["Tensors"]))
    assert window.docks.panels["Tensors"].subject.values.shape == (1, 4)
    window.docks.bring_forward("Problems")
    user.settle()
    assert user.document.view.height() == height
