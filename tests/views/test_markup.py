"""Whatever a model calls its parts, the window shows those very characters."""

import re

import onnx
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QAction, QTextDocument
from PySide6.QtGui import Qt as GuiQt
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QApplication,
    QDialog,
    QGraphicsTextItem,
    QGraphicsView,
    QLabel,
    QPushButton,
    QTabBar,
    QTextEdit,
    QWidget,
)

from stitchboard.model.ir.edits import RenameNode
from support.builders import dense_pair, graph, node

CORE = "zq"
MARK = f"<b>{CORE}&lt;&x"  # a tag, an entity and a mnemonic; and legal in a file's name


def marked_hardware():
    """Runs, but has warnings. The second layer gets a new width converter before it."""
    made = dense_pair({"PE": 2, "ip_path": MARK})
    body = made.graph
    for item in (*body.node, *body.input, *body.output, *body.initializer, body):
        item.name, item.doc_string = MARK + item.name, MARK
    for item in body.node:
        item.name = f"/{MARK}/{item.name}"
        item.input[:] = [MARK + name for name in item.input]
        item.output[:] = [MARK + name for name in item.output]
    body.quantization_annotation[0].tensor_name = MARK + "x"
    body.quantization_annotation[0].quant_parameter_tensor_names.add(key=MARK, value=MARK)
    made.doc_string = made.producer_name = MARK
    made.metadata_props.add(key=MARK, value=MARK)
    return made


def marked_oddities():
    """With markup in an op, a domain, attributes, a size, a function, a body and a loose end."""
    made, helper = marked_hardware(), onnx.helper
    inner = graph([node("Relu", MARK + "y", MARK + "in", MARK + "in")], {}, {MARK + "in": None})
    odd = node(MARK, f"{MARK}y {MARK}loose", MARK + "o", MARK + "odd", domain=MARK + "d")
    odd.attribute.extend(
        [helper.make_attribute(MARK, MARK), helper.make_attribute(MARK + "g", inner)]
    )
    call = node(MARK + "f", MARK + "v", MARK + "c", MARK + "call", domain=MARK + "d")
    body = [node("Relu", MARK + "p", MARK + "q")]
    opsets, ports = [helper.make_opsetid("", 13)], ([MARK + "p"], [MARK + "q"])
    made.functions.append(
        helper.make_function(MARK + "d", MARK + "f", *ports, body, opsets, [MARK], doc_string=MARK)
    )
    made.graph.node.extend([odd, call])
    made.graph.node[0].attribute.append(helper.make_attribute("ram_style", MARK))
    made.graph.input.append(helper.make_tensor_value_info(MARK + "v", 1, [MARK]))
    made.opset_import.add(domain=MARK + "d", version=1)
    return made


def as_rich(text):
    document = QTextDocument()
    document.setHtml(text)
    return document.toPlainText()


def as_guessed(text):
    return as_rich(text) if GuiQt.mightBeRichText(text) else text


def as_caption(text):
    return re.sub("&(.)", r"\1", text)


def shown_by(widget):
    """Each text as Qt would show it, with its kind."""
    yield "tooltip", as_guessed(widget.toolTip())
    yield "title", widget.windowTitle()
    for action in widget.findChildren(QAction, options=Qt.FindChildOption.FindDirectChildrenOnly):
        yield "menu", as_caption(action.text())
    if isinstance(widget, QLabel):
        read = {Qt.TextFormat.PlainText: str, Qt.TextFormat.RichText: as_rich}
        text = read.get(widget.textFormat(), as_guessed)(widget.text())
        yield "label", as_caption(text) if widget.buddy() else text
    elif isinstance(widget, QAbstractButton):
        yield "button", as_caption(widget.text())
    elif isinstance(widget, QTextEdit):
        yield "page", widget.toPlainText()
    elif isinstance(widget, QTabBar):
        for tab in range(widget.count()):
            yield "tab", as_caption(widget.tabText(tab))
            yield "tooltip", as_guessed(widget.tabToolTip(tab))
    elif isinstance(widget, QGraphicsView):
        texts = (item for item in widget.items() if isinstance(item, QGraphicsTextItem))
        yield from (("chart", item.toPlainText()) for item in texts)
    elif isinstance(widget, QAbstractItemView) and widget.isVisible():
        rows, role = widget.model(), Qt.ItemDataRole.ToolTipRole
        for row in range(min(rows.rowCount(), 20)):
            for tip in (
                rows.index(row, 0).data(role),
                rows.headerData(row, Qt.Orientation.Vertical, role),
            ):
                yield "row", as_guessed(tip or "")


class Sweep:
    def __init__(self, root):
        self.root, self.kinds, self.faults = root, set(), set()

    def __call__(self):
        for widget in (self.root, *self.root.findChildren(QWidget)):
            for kind, text in shown_by(widget):
                if CORE in text:
                    self.kinds.add(kind)
                    if CORE in text.replace(MARK, "") and "…" not in text.rstrip("…"):
                        self.faults.add((kind, type(widget).__name__, text))


@pytest.fixture
def sweep(user):
    return Sweep(user.window)


def look_and_close(user, sweep):
    user.settle()
    sweep()
    shown = [item for item in user.window.findChildren(QDialog) if item.isVisible()]
    for item in filter(None, (QApplication.activePopupWidget(), *shown)):
        item.close()
    user.settle()


def test_the_sweep_notices_markup_that_is_obeyed(qtbot):
    root = QWidget()
    qtbot.addWidget(root)
    QLabel(MARK, root)
    QPushButton(MARK, root).setToolTip(f"Remove {MARK}")
    sweep = Sweep(root)
    sweep()
    assert {kind for kind, *_ in sweep.faults} == {"label", "button", "tooltip"}


def test_markup_stays_text_in_every_page_and_menu(user, sweep):
    user.open(marked_oddities(), f"{MARK}.onnx")
    window, state = user.window, user.document.state
    window.docks.panels["Inspector"].open_at(("Versions", "Metadata", "About", "Build results"), "")
    tensors = [MARK + name for name in ("x", "w0", "loose", "v")]
    for item in (None, *state.graph_analysis.nodes, *tensors):
        state.select([item] if item else [])
        window.show_context_menu(QPoint())
        look_and_close(user, sweep)
    state.select([user.node(MARK + "odd").id])
    for command in ("graph.add-node", "graph.connect", "graph.make-constant", "run.ask"):
        window.commands.actions[command].trigger()
        user.settle()
        if command == "graph.add-node":
            user.dialog.search.setText(CORE)
        look_and_close(user, sweep)
    user.document.edit(RenameNode(state.selection[0], MARK + "new"))
    user.press("Ctrl+Z")
    for name in window.docks.panels:
        window.docks.bring_forward(name)
        look_and_close(user, sweep)
    state.enter(state.bodies(state.selection[0])[0][1])
    window.documents.open_path(user.folder / f"{MARK}missing.onnx")
    look_and_close(user, sweep)
    assert not sweep.faults
    assert sweep.kinds == {"label", "tooltip", "title", "menu", "button", "tab", "page", "row"}


def test_markup_stays_text_in_results_and_hardware_dialogs(user, sweep):
    user.open(marked_hardware(), f"{MARK}.onnx")
    window = user.window
    user.click_node(f"/{MARK}/{MARK}first")
    user.choose("SIMD", "2")
    with_preflight = ("hardware.stitch", "hardware.deploy")
    for command in ("run.again", "hardware.fold", *with_preflight, "graph.compare"):
        window.commands.actions[command].trigger()
        user.settle()
        if command in ("hardware.fold", "hardware.stitch"):  # Stitch's choice is remembered
            sweep()
            user.qtbot.keyClicks(user.dialog.part, "Pynq-Z2\r")
            user.settle()
        if command in with_preflight:
            user.qtbot.waitUntil(lambda: user.dialog.prepared is not None)
        look_and_close(user, sweep)
    assert user.document.state.run.failure is None
    assert not sweep.faults and sweep.kinds >= {"label", "tooltip", "row"}
