"""The commands that act on the selection, and when they can."""

from PySide6.QtWidgets import QApplication

from stitchboard.app.controller import Controller
from stitchboard.model.edits import SetPropagation
from stitchboard.model.records import Node
from stitchboard.passes.propagation import is_cast, stops_propagation


def one_node(document: Controller) -> int | None:
    selection = document.state.selection
    return selection[0] if len(selection) == 1 and isinstance(selection[0], int) else None


def can_enter(document: Controller) -> bool:
    node, scene = one_node(document), document.state.scene
    if node is None or scene is None or node not in scene.card_of:
        return False
    return scene.cards[scene.card_of[node]].opens


def enter(document: Controller) -> None:
    if (node := one_node(document)) is not None:
        document.view.canvas.open_node(node)


def copy_names(document: Controller) -> None:
    state = document.state
    names = (
        state.scope.label(state.graph_analysis.nodes[item].node) if isinstance(item, int) else item
        for item in state.selection
    )
    QApplication.clipboard().setText("\n".join(names))


def select_all(document: Controller) -> None:
    document.state.select(document.state.graph_analysis.nodes)


def select_same_op(document: Controller) -> None:
    state = document.state
    if (chosen := one_node(document)) is not None:
        op_type = state.graph_analysis.nodes[chosen].node.op_type
        state.select(node.id for node in state.scope.graph.nodes if node.op_type == op_type)


def slowest(document: Controller) -> int | None:
    return document.state.graph_analysis.slowest if document.state.scene else None


def go_to_slowest(document: Controller) -> None:
    if (node := slowest(document)) is not None:
        document.state.go_to(document.state.graph_id, node)


def selected_casts(document: Controller) -> list[Node]:
    state = document.state
    if state.scene is None or state.read_only is not None:
        return []
    nodes = (state.graph_analysis.nodes[i].node for i in state.selection if isinstance(i, int))
    return list(filter(is_cast, nodes))


def toggle_propagation(document: Controller) -> None:
    casts = selected_casts(document)
    stop = not all(map(stops_propagation, casts))
    document.edit(SetPropagation(tuple(node.id for node in casts), stop))
