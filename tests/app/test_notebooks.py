"""How documents, results and progress show in a notebook and in a terminal."""

import base64
import io
import os
import re
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest

import stitchboard
from stitchboard.app import shown_progress as progress
from support.builders import model, node

MARKUP = "<script>&$x$"


def marked_up():
    nodes = [node("Relu", "x", f"{MARKUP}y", MARKUP), node("Add", "x missing", "z", f"{MARKUP}2")]
    return stitchboard.open(model(nodes, {"x": [1]}, {f"{MARKUP}y": [1]}))


def text_of(markup):
    return "".join(ElementTree.fromstring(markup).itertext())


def test_a_document_shows_its_current_graph(qapp):
    doc = marked_up()
    picture = re.search(r'<img src="data:image/svg\+xml;base64,([^"]*)"', doc._repr_html_())[1]
    assert MARKUP in text_of(base64.b64decode(picture))
    doc.rename_node(0, "renamed")
    assert "renamed" in text_of(doc._repr_svg_())


def test_a_huge_document_shows_its_ops():
    nodes = [node("Relu", f"t{n}", f"t{n + 1}") for n in range(1000)]
    doc = stitchboard.open(model(nodes, {"t0": [1]}, {"t1000": [1]}))
    assert doc._repr_svg_() is None and "Relu1,000" in text_of(f"<p>{doc._repr_html_()}</p>")
    assert "800 more" in doc.nodes._repr_html_() and repr(doc.nodes).endswith("980 more")


def test_results_are_tables_in_which_names_stay_text():
    doc = marked_up()
    for shown in (doc.nodes, doc.nodes[0], doc.check(), doc.info(), doc.info().nodes):
        page = shown._repr_html_()
        assert "<table>" in page and "<script" not in page
        assert MARKUP in text_of(f"<p>{page}</p>") and MARKUP in repr(shown)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_in_a_terminal_only(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_SECONDS_APART", 0.01)
    with progress.shown_progress("Working") as shown:
        shown.report("Second half", 0.5)
        deadline = time.monotonic() + (10 if is_terminal else 0.1)
        while "half" not in stream.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
    if is_terminal:
        assert "50% Second half" in stream.getvalue()
        assert stream.getvalue().endswith("\r\033[K")
    else:
        assert stream.getvalue() == ""


DRAWING = """
import sys, stitchboard
assert not {"PySide6", "onnx"} & set(sys.modules)
doc = stitchboard.new()
doc.add_node("Relu")
assert "PySide6" not in sys.modules
for name in ("one", "two"):
    doc.rename_node(0, name)
    assert name in doc._repr_svg_()
try:
    stitchboard.show(doc)
except stitchboard.Error as fault:
    print(fault)

import os
from PySide6.QtCore import QTimer
from stitchboard.app.launch import application

os.environ["QT_QPA_PLATFORM"] = "offscreen"
QTimer.singleShot(0, application(needs_display=True).closeAllWindows)
stitchboard.show(doc)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_drawing_needs_no_display_and_a_window_can_open_afterwards():
    unset = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    kept = {key: value for key, value in os.environ.items() if key not in unset}
    ended = subprocess.run(
        [sys.executable, "-c", DRAWING], capture_output=True, text=True, env=kept, timeout=120
    )
    assert ended.returncode == 0 and "no display" in ended.stdout, ended.stderr
