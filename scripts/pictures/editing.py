"""The picture of docs/editing.md."""

from PySide6.QtCore import QPointF

from scripts.pictures.studio import capture, settle
from stitchboard.app.features.files import FilesFeature
from stitchboard.app.shell.window import MainWindow
from stitchboard.model.ir import edits
from stitchboard.passes.edits.structure.constants import random_values


def draw(window: MainWindow) -> None:
    window.resize(1360, 860)
    window.feature(FilesFeature).new_model()
    settle(window)
    document = window.documents.front
    assert document is not None
    canvas, graph = document.view.canvas, document.state.graph_id
    weights = random_values("weights", "784x64", "float32")
    steps: list[tuple[edits.StructureEdit, QPointF | None]] = [
        (edits.MakeInput(graph, "x", "float32", "1x784"), QPointF(190, 50)),
        (edits.AddNode(graph, "", "MatMul", tensor="x"), QPointF(190, 160)),
        (edits.SetConstant(graph, "MatMul_0_B", weights), None),
        (edits.AddNode(graph, "", "Relu", tensor="MatMul_0_out0"), QPointF(190, 300)),
        (edits.AddNode(graph, "", "Softmax"), QPointF(520, 440)),
    ]
    for edit, place in steps:
        canvas.request(edit, place)
        settle(window)
    assert canvas.scene is not None
    relu, softmax = (
        canvas.wire_tool.ports(canvas.scene.card_of[document.workspace.find_node(name).id])
        for name in ("Relu_0", "Softmax_0")
    )
    canvas.wire_tool.begin(relu[-1])
    canvas.drag_wire(canvas.wire_tool.place(softmax[0]))
    capture(window, "light", "editing-wire")
    canvas.wire_tool.end()
