"""The Edit and Graph menus, the canvas's context menu, and the Outline panel."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QMenu

from stitchboard.app.features.clipboard import Clipboard, holds_nodes
from stitchboard.app.features.inspector import InspectorFeature
from stitchboard.app.features.selection_actions import (
    copy_names,
    first_node,
    one_node,
    one_tensor,
    select_all,
    select_along,
    select_same_op,
    selected_ids,
    selected_nodes,
)
from stitchboard.app.shell.commands import Command, Group, is_drawn, is_editable
from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.feature import Feature, FeatureContext
from stitchboard.model.ir import edits
from stitchboard.model.ir.reach import is_defined
from stitchboard.model.ir.records import Node
from stitchboard.passes.edits.structure.context import stored_constant
from stitchboard.views.diagram.cards import Item
from stitchboard.views.diagram.ports import Port, WireEnds, all_ends
from stitchboard.views.dialogs.connect import (
    ConnectDialog,
    InputDialog,
    first_open_port,
    node_inputs,
)
from stitchboard.views.dialogs.constant import ConstantDialog
from stitchboard.views.dialogs.form import EditDialog
from stitchboard.views.dialogs.op_chooser import AddNodeDialog, ChangeOpDialog
from stitchboard.views.panels.outline import OutlinePanel

When = Callable[[Controller], object]
# Their keys mean something else in the panels, so they work only on the graph and its outline.
_GRAPH_KEYS = (
    "edit.cut", "edit.copy", "edit.paste", "edit.duplicate", "edit.delete", "graph.add-node",
    "graph.bypass", "graph.connect", "graph.make-output", "graph.collapse", "graph.expand",
)  # fmt: skip
_ON_SELECTION = (
    ("edit.rename", "graph.change-op", "graph.bypass", "edit.delete"),
    ("edit.cut", "edit.copy", "edit.duplicate"),
)
_WIRING = (
    "graph.connect", "graph.make-constant", "graph.replace-values", "graph.make-input",
    "graph.make-output", "graph.port-up", "graph.port-down", "graph.remove-port",
)  # fmt: skip
_SELECTIONS = ("edit.select-upstream", "edit.select-downstream", "edit.select-between")


def _ask(
    document: Controller, make: Callable[..., EditDialog], *more: object, at: QPointF | None = None
) -> None:
    dialog = make(document.view.window(), document.state, *more)
    dialog.chosen.connect(partial(document.view.canvas.request, at=at))
    dialog.open()


def add_node_at(document: Controller, ends: WireEnds | None, at: QPointF | None) -> None:
    _ask(document, AddNodeDialog, ends, at=at)


def add_node(document: Controller) -> None:
    """Asks for a node to add after the selected node, or in the selected wire."""
    scope, node = document.state.scope, one_node(document)
    tensor = next(iter(node.outputs), "") if node else one_tensor(document)
    ends = all_ends(scope.graph, tensor) if tensor and is_defined(scope, tensor) else None
    add_node_at(document, document.view.canvas.clicked_wire or ends, None)


def change_op(document: Controller) -> None:
    _ask(document, ChangeOpDialog, selected_nodes(document))


def delete(document: Controller) -> None:
    """Deletes the selection. A clicked wire is only disconnected, even from a graph input."""
    graph, wire = document.state.scope.graph.id, document.view.canvas.clicked_wire
    tensors = tuple(item for item in document.state.selection if isinstance(item, str))
    document.edit(
        edits.Disconnect(graph, *wire)
        if wire
        else edits.Delete(graph, selected_ids(document), tensors)
    )


def bypass(document: Controller) -> None:
    document.edit(edits.Bypass(document.state.scope.graph.id, selected_ids(document)))


def duplicate(document: Controller) -> None:
    document.edit(edits.Duplicate(document.state.scope.graph.id, selected_ids(document)))


def can_rename(document: Controller) -> bool:
    return len(document.state.selection) == 1


def rename(document: Controller) -> None:
    document.view.canvas.rename(document.state.selection[0])


def _sink(document: Controller) -> Node | str | None:
    """The node or tensor that Connect would feed: the last of one or two selected items."""
    state = document.state
    if not 0 < len(state.selection) <= 2:
        return None
    item = state.selection[-1]
    if isinstance(item, int):
        node = state.graph_analysis.nodes[item].node
        return node if node_inputs(state, node) else None
    ends = all_ends(state.scope.graph, item)
    return item if ends.readers or ends.to_output else None


def can_connect(document: Controller) -> bool:
    return _sink(document) is not None


def connect(document: Controller) -> None:
    state, sink = document.state, _sink(document)
    source = state.selection[0] if len(state.selection) == 2 else ""
    if isinstance(source, int):
        source = next(iter(state.graph_analysis.nodes[source].node.outputs), "")
    port = first_open_port(state, sink) if isinstance(sink, Node) else 0
    _ask(document, ConnectDialog, sink, port, source)


def add_input(document: Controller, at: QPointF | None = None) -> None:
    _ask(document, InputDialog, at=at)


def can_become_input(document: Controller) -> bool:
    scope, tensor = document.state.scope, one_tensor(document)
    return tensor is not None and (is_constant(document) or not is_defined(scope, tensor))


def make_input(document: Controller) -> None:
    tensor = one_tensor(document) or ""
    if is_constant(document):
        document.edit(edits.MakeInput(document.state.scope.graph.id, tensor))
    else:
        _ask(document, InputDialog, tensor)


def _not_yet_outputs(document: Controller, items: tuple[Item, ...]) -> tuple[str, ...]:
    scope, nodes = document.state.scope, document.state.graph_analysis.nodes
    names = (n for i in items for n in (nodes[i].node.outputs if isinstance(i, int) else [i]))
    outputs = scope.graph.index.output_names
    return tuple(name for name in names if name not in outputs and is_defined(scope, name))


def can_make_outputs(document: Controller) -> bool:
    return any(_not_yet_outputs(document, (item,)) for item in document.state.selection)


def make_outputs(document: Controller) -> None:
    names = _not_yet_outputs(document, document.state.selection)
    document.edit(edits.MakeOutputs(document.state.scope.graph.id, names))


def selected_port(document: Controller) -> tuple[int, str, bool] | None:
    """The selected graph input or output: its graph, its name, and whether it is an output."""
    graph, tensor = document.state.scope.graph, one_tensor(document)
    if tensor is None or not (
        tensor in graph.index.output_names or tensor in graph.index.input_names
    ):
        return None
    return graph.id, tensor, tensor in graph.index.output_names


def can_move_port(document: Controller, by: int) -> bool:
    if (port := selected_port(document)) is None:
        return False
    graph = document.state.scope.graph
    names = [item.name for item in graph.outputs] if port[2] else graph.index.fed_inputs
    return port[1] in names and 0 <= names.index(port[1]) + by < len(names)


def move_port(document: Controller, by: int) -> None:
    if port := selected_port(document):
        document.edit(edits.MovePort(*port, by))


def remove_port(document: Controller) -> None:
    if port := selected_port(document):
        document.edit(edits.RemovePort(*port))


def is_constant(document: Controller) -> bool:
    tensor = one_tensor(document)
    return tensor is not None and stored_constant(document.state.scope, tensor) is not None


def can_make_constant(document: Controller) -> bool:
    scope, tensor, node = document.state.scope, one_tensor(document), one_node(document)
    if tensor is None:
        return node is not None and bool(node_inputs(document.state, node))
    index = scope.defining(tensor).graph.index
    return tensor not in index.producer and tensor not in index.constants


def _ask_for_values(document: Controller, target: Node | str, port: int) -> None:
    path = document.workspace.path
    _ask(document, ConstantDialog, target, port, path and path.parent)


def set_constant(document: Controller) -> None:
    if node := one_node(document):
        _ask_for_values(document, node, first_open_port(document.state, node))
    elif tensor := one_tensor(document):
        _ask_for_values(document, tensor, 0)


def constant_for_port(document: Controller, port: Port, item: Item) -> None:
    nodes = document.state.graph_analysis.nodes
    _ask_for_values(document, nodes[item].node if isinstance(item, int) else item, port.number)


def _editing(id: str, title: str, run: When, when: When, *keys: str, known_as: str = "") -> Command:
    def can_run(document: Controller) -> object:
        return is_editable(document) and when(document)

    return Command(id, title, run, keys, can_run, also_known_as=(known_as,) if known_as else ())


def _select_along(name: str, title: str, up: bool, down: bool) -> Command:
    run, least = partial(select_along, up=up, down=down), up + down  # "between" needs two items
    return Command(f"edit.select-{name}", title, run, (), lambda d: len(d.state.selection) >= least)


def _can_undo(document: Controller) -> bool:
    return document.state.history.can_undo or document.has_pending


def _can_redo(document: Controller) -> bool:
    return document.state.history.can_redo


class GraphEditingFeature(Feature):
    def __init__(self, context: FeatureContext, inspector: InspectorFeature) -> None:
        self.outline = OutlinePanel()
        super().__init__(context, self.outline)
        self._inspector = inspector
        self._clipboard = Clipboard(self.tasks)
        self.documents.front_changed.connect(self._focus_canvas)
        self.outline.rows.doubleClicked.connect(lambda: self.commands.run("view.enter"))

    def _focus_canvas(self) -> None:
        """Focuses the canvas, or Qt would hand the keys to some panel when a tab closes."""
        documents = self.documents
        if documents.front is not None and not documents.tabBar().hasFocus():
            documents.front.view.setFocus()

    def command_groups(self) -> Iterable[Group]:
        return (*self._edit(), *self._graph())

    def _edit(self) -> Iterator[Group]:
        clipboard, redo = self._clipboard, ("Ctrl+Shift+Z", "Ctrl+Y")
        yield [
            Command("edit.undo", "Undo", lambda d: d.step_by(-1), ("Ctrl+Z",), _can_undo, "undo"),
            Command("edit.redo", "Redo", lambda d: d.step_by(1), redo, _can_redo, "redo"),
        ]
        yield [
            _editing("edit.cut", "Cut", partial(clipboard.copy, cuts=True), first_node, "Ctrl+X"),
            _editing("edit.copy", "Copy", clipboard.copy, first_node, "Ctrl+C"),
            _editing("edit.paste", "Paste", clipboard.paste, is_drawn, "Ctrl+V"),
            _editing("edit.duplicate", "Duplicate", duplicate, first_node, "D"),
            _editing(
                "edit.delete", "Delete", delete, lambda d: d.state.selection, "Del", "Backspace"
            ),
            _editing("edit.rename", "Rename", rename, can_rename, "F2"),
        ]
        yield [
            _select_along("upstream", "Select upstream", up=True, down=False),
            _select_along("downstream", "Select downstream", up=False, down=True),
            _select_along("between", "Select between these", up=True, down=True),
        ]
        yield [
            Command("edit.select-all", "Select all nodes", select_all, ("Ctrl+A",), is_drawn),
            Command("edit.select-same", "Select all of this op type", select_same_op, (), one_node),
            Command("edit.copy-name", "Copy name", copy_names, when=lambda d: d.state.selection),
        ]

    def _graph(self) -> Iterator[Group]:
        yield [
            _editing(
                "graph.add-node", "Add node…", add_node, is_drawn, "A", known_as="insert splice"
            ),
            _editing("graph.change-op", "Change op type…", change_op, first_node),
            _editing("graph.bypass", "Bypass", bypass, first_node, "B"),
            _editing("graph.connect", "Connect…", connect, can_connect, "C", known_as="disconnect"),
        ]
        on_ports = [
            _editing("graph.add-input", "Add graph input…", add_input, is_drawn),
            _editing("graph.make-input", "Make a graph input", make_input, can_become_input),
            _editing(
                "graph.make-output", "Make a graph output", make_outputs, can_make_outputs, "O"
            ),
            *(
                _editing(
                    f"graph.port-{way}",
                    f"Move input or output {way}",
                    partial(move_port, by=by),
                    partial(can_move_port, by=by),
                )
                for way, by in (("up", -1), ("down", 1))
            ),
            _editing("graph.remove-port", "Remove input or output", remove_port, selected_port),
        ]
        yield [
            *(replace(command, submenu="Inputs and outputs") for command in on_ports),
            _editing("graph.make-constant", "Make a constant…", set_constant, can_make_constant),
            _editing(
                "graph.replace-values",
                "Replace values…",
                set_constant,
                is_constant,
                known_as="load .npy",
            ),
            _editing(
                "graph.header",
                "Edit metadata and opsets",
                self._inspector.edit_header,
                is_drawn,
                known_as="doc string, IR version, imports",
            ),
        ]

    def watch(self, document: Controller) -> None:
        canvas = document.view.canvas
        canvas.node_wanted.connect(partial(add_node_at, document))
        canvas.constant_wanted.connect(partial(constant_for_port, document))
        for action in map(self.commands.actions.__getitem__, _GRAPH_KEYS):
            action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
            canvas.addAction(action)
            self.outline.rows.addAction(action)

    def extend_context_menu(self, menu: QMenu, document: Controller) -> None:
        def add(names: Iterable[str], title: str = "") -> None:
            usable = self.commands.enabled(names)
            (menu.addMenu(title) if title and usable else menu).addActions(usable)

        if is_editable(document):
            self._add_pointed(menu, document)
        for names in _ON_SELECTION:
            menu.addSeparator()
            add(names)
        menu.addSeparator()
        add(_WIRING, "Inputs and outputs" if first_node(document) else "")
        add(_SELECTIONS, "Select")

    def _add_pointed(self, menu: QMenu, document: Controller) -> None:
        """Adds the entries for the spot or the wire that was clicked."""
        canvas = document.view.canvas
        at = canvas.menu_at
        hit = None if at is None else canvas.hit(at)
        if ends := canvas.ends_of(hit):
            cut = edits.Disconnect(document.state.scope.graph.id, *ends)
            menu.addAction("Splice a node in…", partial(add_node_at, document, ends, None))
            menu.addAction("Disconnect", partial(document.edit, cut))
        elif hit is None and (at is not None or not document.state.selection):
            menu.addAction("Add node here…", partial(add_node_at, document, None, at))
            menu.addAction("Add graph input here…", partial(add_input, document, at))
            if holds_nodes():
                menu.addAction("Paste here", partial(self._clipboard.paste, document, at))
            menu.addAction(self.commands.actions["graph.header"])
        else:
            menu.addAction(self.commands.actions["graph.add-node"])
