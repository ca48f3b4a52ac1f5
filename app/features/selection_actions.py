"""Reads the selection, and selects nodes."""

from collections.abc import Iterator

from PySide6.QtWidgets import QApplication

from stitchboard.app.shell.controller import Controller
from stitchboard.model.ir.reach import downstream, upstream
from stitchboard.model.ir.records import Node


def one_node(document: Controller) -> Node | None:
    return first_node(document) if len(document.state.selection) == 1 else None


def one_tensor(document: Controller) -> str | None:
    selection = document.state.selection
    return selection[0] if len(selection) == 1 and isinstance(selection[0], str) else None


def _nodes(document: Controller) -> Iterator[Node]:
    state = document.state
    return (state.graph_analysis.nodes[i].node for i in state.selection if isinstance(i, int))


def selected_nodes(document: Controller) -> list[Node]:
    return list(_nodes(document))


def selected_ids(document: Controller) -> tuple[int, ...]:
    return tuple(item for item in document.state.selection if isinstance(item, int))


def first_node(document: Controller) -> Node | None:
    return next(_nodes(document), None)


def selected_of_type(document: Controller, *op_types: str) -> Iterator[Node]:
    """The selected nodes of these types. It is quick, since menus ask at each change."""
    found = document.state.graph_analysis
    ids = {key for op_type in op_types for key in found.census.by_op.get(op_type, ())}
    chosen = ids.intersection(document.state.selection) if ids else ()
    return (found.nodes[key].node for key in sorted(chosen))


def select_along(document: Controller, up: bool, down: bool) -> None:
    """Selects what is upstream or downstream of the selection. With both, what lies between."""
    state, nodes = document.state, selected_nodes(document)
    graph, index = state.scope.graph, state.scope.graph.index
    names = [item for item in state.selection if isinstance(item, str)]
    makers = [index.producer[name] for name in names if name in index.producer]
    readers = [node for name in names for node in index.consumers.get(name, ())]
    before = upstream(graph, nodes + makers) if up else index.position
    after = downstream(graph, nodes + readers) if down else index.position
    state.select(node.id for node in graph.nodes if node.id in before and node.id in after)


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
        state.select(node.id for node in state.scope.graph.nodes if node.op_type == chosen.op_type)
