"""The methods that change a document. Each is one undo step, which a recipe can record."""

import os
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from stitchboard.app.api.graph import NodeName, NodeView, find_node, find_tensor
from stitchboard.app.api.results import ResultList
from stitchboard.app.api.signatures import as_path, checked_methods
from stitchboard.app.operations.arguments import ArgumentError
from stitchboard.app.operations.problems import messages_of, steps_json
from stitchboard.app.shown_progress import shown_progress
from stitchboard.app.workspace import Workspace
from stitchboard.model.ir import edits
from stitchboard.model.ir.history import History
from stitchboard.model.ir.records import Model, Scope
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.offers import op_offers
from stitchboard.model.support.errors import EditError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import nearest
from stitchboard.passes.edits.perform import Request
from stitchboard.passes.edits.recipes.recipe import (
    RecipeStep,
    from_document,
    read_recipe,
    record,
)

Messages = ResultList[str]
ShapeArgument = str | Iterable[int | str | None] | None
NodeNames = NodeName | Iterable[NodeName]


def _shape_text(shape: ShapeArgument) -> str:
    """The text that edits take: empty if none is given."""
    if shape is None or isinstance(shape, str):
        return shape or ""
    return "".join(f"{size}," for size in shape) or "scalar"


def _array(values: object) -> Array:
    """A copy, since the history keeps it."""
    try:
        return np.array(values)
    except (ValueError, TypeError, RuntimeError) as cause:
        raise ArgumentError(f"they make no array: {cause}", "values") from None


def _plain(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """A copy that JSON can hold, for the recipe."""

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        return list(map(plain, value)) if isinstance(value, list | tuple | range) else value

    return {name: plain(value) for name, value in attributes.items()}


def _domain_of(op_type: str, model: Model, scope: Scope) -> str:
    """The domain that has an op: ONNX's, or else one that the model imports, or else the first."""
    offers = (offer.definition for offer in op_offers(model, scope, op_type))
    domains = [item.domain for item in offers if item.op_type == op_type]
    return min(domains, key=lambda name: (name != "", name not in model.opsets), default="")


@checked_methods
class Editor:
    """The edits of `Document`. Unless it says otherwise, each returns its messages."""

    _workspace: Workspace

    def _do(
        self, edit: Request, home: Workspace | None = None, verify: bool | None = None
    ) -> Messages:
        """Makes an edit in `home`: a partition's workspace, or by default the document's."""
        home = home or self._workspace
        before = home.model
        with shown_progress("Applying") as progress:
            step = home.do(edit, verify, progress)
        return ResultList(
            messages_of(step),
            lambda: steps_json([(before, step)], home.analyser.fork().analyse(step.model)),
        )

    def _on_tensor(self, tensor: str, kind: Callable[..., edits.Edit], *rest: Any) -> Messages:
        home, scope = find_tensor(self._workspace, tensor)
        return self._do(kind(scope.graph.id, tensor, *rest), home)

    def _on_node(self, node: NodeName, kind: Callable[..., edits.Edit], *rest: Any) -> Messages:
        home, _, found = find_node(self._workspace, node)
        return self._do(kind(found.id, *rest), home)

    def _nodes(self, *given: NodeNames) -> tuple[Workspace, int, tuple[int, ...]]:
        """The workspace and the graph that nodes share, and their ids."""
        names: list[Any] = [
            n for item in given for n in (item if isinstance(item, list) else [item])
        ]
        places = [find_node(self._workspace, name) for name in names]
        if len({scope.graph.id for _, scope, _ in places}) != 1:
            raise EditError("Give one node or more, all of the same graph.")
        home, scope, _ = places[0]
        return home, scope.graph.id, tuple(dict.fromkeys(node.id for *_, node in places))

    def _graph(self, path: str) -> int:
        scopes = self._workspace.model.scopes
        found = [key for key, scope in scopes.items() if scope.prefix == path]
        if len(found) != 1:
            hint = nearest(path, (repr(scope.prefix) for scope in scopes.values()), "It has")
            raise EditError(f"The model has no single graph at {path}. {hint}")
        return found[0]

    def _ends(
        self,
        scope: Scope,
        tensor: str,
        readers: NodeNames | None,
        to_output: bool | None,
        but: object = None,
    ) -> tuple[tuple[int, ...], bool]:
        """The ends of a wire that are given, or if none is, all of them `but` one node."""
        if readers is not None or to_output:
            return self._nodes(readers)[2] if readers not in (None, []) else (), bool(to_output)
        index = scope.graph.index
        every = (n.id for n in scope.graph.nodes if n is not but and tensor in index.reads(n))
        return tuple(every), to_output is None and tensor in index.output_names

    # Passes and history

    def apply(self, name: str, /, *, verify: bool | None = None, **options: object) -> Messages:
        """Runs a pass. `stitchboard.list_passes()` has their names and options.

        With `verify=True` it must keep the outputs. False skips the check that lowering and
        compress-fp16 make by default.
        """
        return self._do(edits.RunPass(name, options), verify=verify)

    def apply_recipe(self, recipe: Any, *, verify: bool | None = None) -> Messages:
        """Replays a recipe's file, or its contents, as one step."""
        if isinstance(recipe, str | os.PathLike):
            return self._do(read_recipe(as_path(recipe)), verify=verify)
        contents = deepcopy(dict(recipe)) if isinstance(recipe, Mapping) else recipe
        return self._do(from_document(contents, "the recipe"), verify=verify)

    def undo(self) -> bool:
        """Takes one step back. Returns False if there is none."""
        return self._workspace.history.jump(self._workspace.history.position - 1)

    def redo(self) -> bool:
        """Makes the last undone step again. Returns False if there is none."""
        return self._workspace.history.jump(self._workspace.history.position + 1)

    # Attributes

    def set_attribute(self, node: NodeName, name: str, value: object) -> None:
        """Sets an attribute of a node: a name, an index such as 3 or "#3", or a NodeView."""
        self._set([(node, name, value)])

    def set_attributes(self, values: Mapping[NodeName, Mapping[str, object]]) -> Messages:
        """Sets attributes that are checked together, as in {"MVAU_hls_0": {"PE": 4}}."""
        return self._set((node, *item) for node, own in values.items() for item in own.items())

    def _set(self, changes: Iterable[tuple[NodeName, str, object]]) -> Messages:
        found = [(find_node(self._workspace, n)[2].id, name, value) for n, name, value in changes]
        if not found:
            raise EditError('Give one attribute or more, such as {"MVAU_hls_0": {"PE": 4}}.')
        return self._do(edits.SetAttributes(tuple(edits.Assignment(*item) for item in found)))

    def reset_attribute(self, nodes: NodeNames, name: str) -> Messages:
        """Removes an attribute, so that its default holds."""
        home, _, ids = self._nodes(nodes)
        return self._do(edits.RemoveAttribute(ids, name), home)

    def stop_propagation(self, nodes: NodeNames, stop: bool = True) -> Messages:
        """Marks Casts so that constant folding stops at them, or takes the mark off."""
        home, _, ids = self._nodes(nodes)
        return self._do(edits.SetPropagation(ids, stop), home)

    # Nodes

    def add_node(
        self,
        op_type: str,
        inputs: str | Iterable[str] = (),
        *,
        splice: bool = False,
        name: str | None = None,
        domain: str | None = None,
        graph: str | None = None,
        **attributes: object,
    ) -> NodeView:
        """Adds a node and returns it. With `splice`, it takes over its first input's readers."""
        tensors = [inputs] if isinstance(inputs, str) else list(inputs)
        first = tensors[0] if tensors else ""
        if first and graph is None:
            home, scope = find_tensor(self._workspace, first)
        else:
            home, scope = self._workspace, self._workspace.model.scopes[self._graph(graph or "")]
        if splice and not first:
            raise ArgumentError("give the tensor to splice into as the first input.", "inputs")
        draft = History(home.model)  # of the edits that become one step

        def do(edit: edits.Edit) -> None:
            draft.push(home.attempt(edit, draft.model, Progress(), None))

        key, ends = scope.graph.id, self._ends(scope, first, None, None) if splice else ((), False)
        domain = _domain_of(op_type, home.model, scope) if domain is None else domain
        do(edits.AddNode(key, domain, op_type, _plain(attributes), first, *ends))
        nodes = draft.model.scopes[key].graph.nodes
        added = next(n for n in nodes if n.op_type == op_type and not home.model.find(n.id))
        for port, tensor in enumerate(tensors):
            if port and tensor:
                do(edits.Connect(added.id, port, tensor))
        if name is not None:
            do(edits.RenameNode(added.id, name))
        main = draft.steps[1]
        entries, parts = record(draft).entries, tuple(draft.steps[1:])
        step = RecipeStep(draft.model, main.title, main.notes, entries=entries, parts=parts)
        home.history.push(step)
        return NodeView(*find_node(self._workspace, NodeView(scope, added))[1:])

    def delete(self, *nodes: NodeNames) -> Messages:
        """Removes nodes. What read their outputs is left with loose ends."""
        home, graph, ids = self._nodes(*nodes)
        return self._do(edits.Delete(graph, ids), home)

    def bypass(self, *nodes: NodeNames) -> Messages:
        """Removes nodes, whose readers then read their first input that is not a constant."""
        home, graph, ids = self._nodes(*nodes)
        return self._do(edits.Bypass(graph, ids), home)

    def duplicate(self, *nodes: NodeNames) -> Messages:
        """Adds copies that read the same inputs, with constants of their own."""
        home, graph, ids = self._nodes(*nodes)
        return self._do(edits.Duplicate(graph, ids), home)

    def change_op(
        self, nodes: NodeNames, op_type: str, *, domain: str | None = None, **attributes: object
    ) -> Messages:
        """Changes the op of nodes, which keep the attributes and inputs that the new op has."""
        home, graph, ids = self._nodes(nodes)
        if domain is None:
            domain = _domain_of(op_type, home.model, home.model.scopes[graph])
        edit = edits.ChangeOp(graph, ids, domain, op_type, _plain(attributes))
        return self._do(edit, home)

    def rename_node(self, node: NodeName, name: str) -> Messages:
        """Renames a node. An empty name removes the one that it has."""
        return self._on_node(node, edits.RenameNode, name)

    def set_node_output(self, node: NodeName, port: int, name: str) -> Messages:
        """Names one output of a node. The next port adds one, and an empty name removes one."""
        return self._on_node(node, edits.SetNodeOutput, port, name)

    # Wires

    def connect(self, node: NodeName, port: int, tensor: str) -> Messages:
        """Feeds a node's input, counted from 0, from a tensor. An empty name disconnects it."""
        return self._on_node(node, edits.Connect, port, tensor)

    def disconnect(
        self, tensor: str, *, readers: NodeNames | None = None, to_output: bool | None = None
    ) -> Messages:
        """Cuts a tensor off from all its ends, or from the `readers` or the graph output."""
        ends = self._ends(find_tensor(self._workspace, tensor)[1], tensor, readers, to_output)
        return self._on_tensor(tensor, edits.Disconnect, *ends)

    def redirect(
        self,
        tensor: str,
        source: str,
        *,
        readers: NodeNames | None = None,
        to_output: bool | None = None,
    ) -> Messages:
        """Feeds the ends of a tensor from `source` instead. They are chosen as in `disconnect`."""
        scope = find_tensor(self._workspace, tensor)[1]
        ends = self._ends(scope, tensor, readers, to_output, scope.graph.index.producer.get(source))
        return self._on_tensor(tensor, edits.Redirect, source, *ends)

    def splice_node(
        self,
        node: NodeName,
        tensor: str,
        *,
        readers: NodeNames | None = None,
        to_output: bool | None = None,
    ) -> Messages:
        """Puts a node that feeds nothing into a wire. Its ends are chosen as in `disconnect`."""
        _, scope, found = find_node(self._workspace, node)
        ends = self._ends(scope, tensor, readers, to_output, found)
        return self._on_node(node, edits.SpliceNode, tensor, *ends)

    # Tensors

    def rename_tensor(self, tensor: str, name: str) -> Messages:
        """Renames a tensor, in subgraphs and annotations too."""
        return self._on_tensor(tensor, edits.RenameTensor, name)

    def set_datatype(self, tensor: str, datatype: str | None) -> Messages:
        """Annotates a tensor with a datatype such as "INT4". None removes it."""
        return self._on_tensor(tensor, edits.SetDatatype, datatype or "")

    def set_layout(self, tensor: str, layout: str | Iterable[str] | None) -> Messages:
        """Annotates a tensor with a layout such as "NHWC". None removes it."""
        return self._on_tensor(tensor, edits.SetLayout, "".join(layout or ""))

    def set_tensor_type(
        self, tensor: str, shape: ShapeArgument = None, element_type: str = ""
    ) -> Messages:
        """Records a tensor's shape, such as [1, "N", None], or its element type, or both."""
        text = _shape_text(shape)
        return self._on_tensor(tensor, edits.SetTensorType, element_type, text)

    def add_constant(
        self, name: str, values: object, element_type: str = "", *, graph: str = ""
    ) -> Messages:
        """Adds a constant. Floats in a plain list are float32, and an array keeps its type."""
        key, array = self._graph(graph), _array(values)
        if self._workspace.model.scopes[key].graph.index.defines(name):
            raise EditError(f"There already is a tensor {name}. Use set_constant to change it.")
        if array.dtype.kind == "f" and not hasattr(values, "dtype"):
            element_type = element_type or "float32"
        return self._do(edits.SetConstant(key, name, array, element_type))

    def set_constant(
        self, tensor: str, values: object, element_type: str = "", *, node: NodeName | None = None
    ) -> Messages:
        """Gives a constant or an input these values. With a `node`, only that reader gets them."""
        arguments = (_array(values), element_type, *self._reader(node, tensor))
        return self._on_tensor(tensor, edits.SetConstant, *arguments)

    def set_element(
        self,
        tensor: str,
        index: int | Iterable[int],
        value: object,
        *,
        node: NodeName | None = None,
    ) -> Messages:
        """Changes one value of a constant. With a `node`, only that reader gets the change."""
        place = (index,) if isinstance(index, int) else tuple(index)
        arguments = (place, str(value), *self._reader(node, tensor))
        return self._on_tensor(tensor, edits.SetElement, *arguments)

    def _reader(self, node: NodeName | None, tensor: str) -> tuple[int | None, int]:
        """A node's id, and the port at which it reads the tensor."""
        if node is None:
            return None, 0
        _, scope, found = find_node(self._workspace, node)
        if tensor not in found.inputs:
            raise EditError(f"{scope.label(found)} does not read {tensor}. Leave `node` out.")
        return found.id, found.inputs.index(tensor)

    # Inputs and outputs

    def add_input(
        self, name: str, shape: ShapeArgument = None, element_type: str = "", *, graph: str = ""
    ) -> Messages:
        """Makes a graph input of a new name (float32 by default), a constant or a loose end."""
        key = self._graph(graph)
        index = self._workspace.model.scopes[key].graph.index
        is_typed = index.defines(name) or name in index.declared
        element = element_type or ("" if is_typed else "float32")
        return self._do(edits.MakeInput(key, name, element, _shape_text(shape)))

    def add_output(self, tensor: str, *more: str) -> Messages:
        """Makes graph outputs of tensors."""
        home, scope = find_tensor(self._workspace, tensor)
        return self._do(edits.MakeOutputs(scope.graph.id, (tensor, *more)), home)

    def remove_input(self, tensor: str) -> Messages:
        """Removes a graph input. What read it is left with a loose end."""
        return self._on_tensor(tensor, edits.RemovePort, False)

    def remove_output(self, tensor: str) -> Messages:
        """Removes a graph output, and leaves the node that computes it."""
        return self._on_tensor(tensor, edits.RemovePort, True)

    def move_input(self, tensor: str, by: int) -> Messages:
        """Moves a graph input `by` places towards the end of the list."""
        return self._on_tensor(tensor, edits.MovePort, False, by)

    def move_output(self, tensor: str, by: int) -> Messages:
        """Moves a graph output `by` places towards the end of the list."""
        return self._on_tensor(tensor, edits.MovePort, True, by)

    def delete_tensor(self, tensor: str) -> Messages:
        """Removes an input, an output or a constant, and disconnects any other tensor."""
        home, scope = find_tensor(self._workspace, tensor)
        return self._do(edits.Delete(scope.graph.id, (), (tensor,)), home)

    # The model's header

    def set_metadata(
        self,
        model: Mapping[str, str | None] | None = None,
        graph: Mapping[str, str | None] | None = None,
    ) -> Messages:
        """Sets metadata keys of the model and of its main graph. None removes a key."""
        return self._do(edits.SetMetadata(model or {}, graph or {}))

    def set_doc(
        self, text: str, *, node: NodeName | None = None, graph: str | None = None
    ) -> Messages:
        """Sets the doc string of the node, or else of the graph, or else of the model."""
        if node is not None:
            return self._on_node(node, lambda key: edits.SetDoc(text, node=key))
        return self._do(edits.SetDoc(text, None if graph is None else self._graph(graph)))

    def rename_graph(self, name: str, *, graph: str = "") -> Messages:
        """Renames the main graph, or the one at a path such as "If_0/then_branch/"."""
        return self._do(edits.RenameGraph(self._graph(graph), name))

    def set_opset(self, domain: str, version: int | None) -> Messages:
        """Sets an opset import's number, and leaves the nodes as they are. None removes it."""
        return self._do(edits.SetOpset(domain, version))

    def set_ir_version(self, version: int) -> Messages:
        """Sets the model's IR version."""
        return self._do(edits.SetIrVersion(version))
