"""Conversion to another opset, and the IR version that the result needs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from stitchboard.model.formats.onnx.tensors import SparseTensor
from stitchboard.model.ir.diagnostics import warning
from stitchboard.model.ir.names import fresh_name, node_names, tensor_names
from stitchboard.model.ir.records import Attribute, Graph, Model, Node, Scope
from stitchboard.model.ir.tensor_data import TensorData
from stitchboard.model.ir.value_types import ELEMENT_NAMES, element_name
from stitchboard.model.ops.attributes import with_settings
from stitchboard.model.ops.standard.conversion import (
    NotConvertible,
    convert_node,
    lowest_ir_version,
    schema_version,
)
from stitchboard.model.ops.standard.older_forms import older_form
from stitchboard.model.ops.standard.runtime_support import reads_opset
from stitchboard.model.ops.standard.schemas import NEWEST_OPSET
from stitchboard.model.ops.standard.versions import Use, obstacle, without_defaults
from stitchboard.model.support.errors import PassError
from stitchboard.model.support.wording import plural
from stitchboard.passes.analysis.results import Analysis, NodeAnalysis
from stitchboard.passes.core.contract import Pass, PassContext, required_option
from stitchboard.passes.transform.common import (
    advance_without_orphans,
    constant_value,
    require_known_opset,
)
from stitchboard.passes.transform.inline_functions import InlineFunctions
from stitchboard.passes.transform.respelling import Site, respell

_OLDEST_THAT_RUNS = 7
# The IR version that brought each element type, by the highest code that it knows.
_NEWEST_ELEMENTS = {16: 4, 20: 9, 22: 10, 23: 11, 24: 12, 26: 13, 28: 14}


@dataclass(frozen=True)
class ConvertOpset(Pass):
    """Moves the model to another version of the standard opset, rewriting the nodes whose op
    differs there. Custom ops stay as they are. Functions are inlined if their ops differ. With
    an older opset the IR version goes down too, as far as the model's content allows."""

    name = "convert-opset"
    title = "Convert opset"
    group = "Convert"

    version: int = required_option("The opset to convert to.")

    def explain(self, analysis: Analysis) -> str:
        self._check(analysis.model)
        count = len(self._affected(analysis.model))
        current = analysis.model.opsets.get("", "none")
        return (
            f"From opset {current} to {self.version}: the op differs for {plural(count, 'node')}."
        )

    def run(self, context: PassContext) -> None:
        self._check(context.model)
        if any(scope.function for scope, _ in self._affected(context.model)):
            InlineFunctions().run(context)  # only a call tells the types and attributes in a body
            context.advance()
        before = context.model
        old = before.opsets.get("")
        if old is None and any(node.standard_type for _, node in before.all_nodes()):
            raise PassError("the model does not say which opset it has. Export it again.")
        own = {node.id for _, node in before.all_nodes()}
        origins: dict[int, str] = {}
        while old and self.version < old and self._respell(context, old, origins):
            advance_without_orphans(context)
        changed = self._convert(context, old, own, origins)
        if old != self.version:
            self._set_imports(context)
            rewritten = plural(len(changed.union(origins) & own), "node")
            context.notes.append(
                f"Went from opset {old} to {self.version}, and rewrote {rewritten}."
            )
            if self.version < _OLDEST_THAT_RUNS or not reads_opset(self.version):
                message = (
                    f"onnxruntime does not run opset {self.version}, so Run may refuse this model."
                )
                context.diagnostics.append(warning("opset.runtime", message))
        advance_without_orphans(context)
        if old is not None and self.version < old:
            _lower_ir_version(context)

    def _convert(
        self, context: PassContext, old: int | None, own: set[int], origins: dict[int, str]
    ) -> set[int]:
        """Converts the affected nodes, and gives the ids of those that changed."""
        model = context.model
        taken = tensor_names(model) | node_names(model)
        changes = {key: _GraphConversion(taken) for key in model.scopes}
        affected = self._affected(model)
        for count, (scope, node) in enumerate(affected):
            context.progress.report("Converting", count / len(affected))
            result = context.analysis.graphs[scope.graph.id].nodes[node.id]
            try:
                changes[scope.graph.id].convert(result, old or self.version, self.version)
            except NotConvertible as cause:
                origin = origins.get(node.id, _described(scope, node))
                part = "" if node.id in own else f"it needs {node.op_type}, and "
                raise PassError(
                    f"{origin} cannot go from opset {old} to {self.version}: {part}{cause}. "
                    "Choose a nearer opset, or replace the node."
                ) from cause
        for key, change in changes.items():
            editor = context.edit(model.scopes[key])
            editor.splice(change.nodes)
            editor.set_constants(change.constants)
        return {key for change in changes.values() for key in change.nodes}

    def _respell(self, context: PassContext, old: int, origins: dict[int, str]) -> bool:
        """Takes one step towards nodes that the older opset has. `origins` keeps, for the nodes
        that were replaced or made, which of the user's they stand for."""
        model = context.model
        taken = tensor_names(model) | node_names(model)
        found: dict[int, dict[int, list[Node]]] = {}
        for scope, node in self._affected(model):
            context.progress.report("Converting")
            result = context.analysis.graphs[scope.graph.id].nodes[node.id]
            site = Site(scope.graph, result, old, self.version, taken)
            if not result.evaluation.has_error and (nodes := respell(site)):
                origin = origins.setdefault(node.id, _described(scope, node))
                origins.update((item.id, origin) for item in nodes)
                found.setdefault(scope.graph.id, {})[node.id] = nodes
                context.edit(scope).set_constants(site.constants)
        for key, replacements in found.items():
            context.edit(model.scopes[key]).splice(replacements)
        return bool(found)

    def _check(self, model: Model) -> None:
        require_known_opset(model)
        if not 1 <= self.version <= NEWEST_OPSET:
            raise PassError(f"there is no opset {self.version}. Choose 1 to {NEWEST_OPSET}.")

    def _affected(self, model: Model) -> list[tuple[Scope, Node]]:
        found = []
        for scope, node in model.all_nodes():
            op_type, old = node.standard_type, model.opsets_in(scope).get("", self.version)
            if schema_version("", op_type, old) != schema_version("", op_type, self.version):
                found.append((scope, node))
        return found

    def _set_imports(self, context: PassContext) -> None:
        editor = context.editor
        editor.import_opset("", self.version)
        editor.set_opset("", self.version)
        editor.require_ir_version(lowest_ir_version(self.version))
        editor.functions = tuple(
            replace(item, opsets={**item.opsets, "": self.version}) if "" in item.opsets else item
            for item in editor.functions
        )


def _described(scope: Scope, node: Node) -> str:
    return f"{scope.label(node)} ({node.op_type})"


def _lower_ir_version(context: PassContext) -> None:
    """Lowers the IR version too, since an old runtime refuses a newer one unread."""
    old, (needed, reason) = context.model.ir_version, needed_ir_version(context.analysis)
    if needed < old:
        context.editor.ir_version = needed
        context.notes.append(f"The IR version went from {old} to {needed}.")
    if reason and needed <= old:
        context.notes.append(f"IR version {needed} is needed for {reason}.")


class _GraphConversion:
    """The new nodes and constants of one graph."""

    def __init__(self, taken: set[str]) -> None:
        self._taken = taken
        self.nodes: dict[int, list[Node]] = {}
        self.constants: dict[str, TensorData] = {}

    def convert(self, result: NodeAnalysis, old: int, new: int) -> None:
        node = result.node
        if result.evaluation.has_error:
            raise NotConvertible("it has an error, which Problems and `check` show")
        if (data := constant_value(node)) is not None:
            if new < old and (new < 9 or not node.attribute("value")):
                self.nodes[node.id], self.constants[node.outputs[0]] = [], data
            return
        plain, facts = node, dict(zip(node.inputs, result.inputs, strict=True))
        if new < old and old > _OLDEST_THAT_RUNS:
            step = max(new, _OLDEST_THAT_RUNS)
            plain, old = older_form(node, result.inputs, result.outputs, old, step), step
        elif node.op_type == "Pad" and node.get("mode", "constant") != "constant":
            plain = with_settings(node, value=None)  # idle, but ONNX's converter fails on it
        inputs = [facts[name] for name in plain.inputs]
        use = Use(plain, [i.type for i in inputs], [i.type for i in result.outputs])
        if old == new or not obstacle(use, old, new):
            # The nodes of a subgraph are converted where they stand.
            if (plain := without_defaults(plain, old, new)) is not node:
                self.nodes[node.id] = [plain]
        elif node.subgraphs:
            raise NotConvertible("its body would have to change too")
        else:
            self._adopt(node, *convert_node(plain, inputs, result.outputs, old, new))

    def _adopt(self, node: Node, graph: Graph, names: dict[str, str]) -> None:
        """Takes over what ONNX's converter made of the node."""
        stem = node.name or node.outputs[0]
        constants = {n: data for n, data in graph.index.constants.items() if n not in names}
        made = []
        for item in graph.nodes:
            if (data := constant_value(item)) is None:
                made.append(item)
            else:
                constants[item.outputs[0]] = data
        for name in (n for item in made for n in (*item.inputs, *item.outputs) if n):
            if name not in names:
                role = "const" if name in constants else "out"
                names[name] = fresh_name(f"{stem}_{role}", self._taken)
        self.constants.update((names[n], data) for n, data in constants.items() if n in names)
        main = next((item for item in made if item.op_type == node.op_type), made[-1])
        nodes = [self._placed(item, names, node, item is main) for item in made]
        if nodes != [node]:
            self.nodes[node.id] = nodes

    def _placed(self, item: Node, names: dict[str, str], old: Node, is_main: bool) -> Node:
        """The converter's node under the model's names. The main one keeps the old id."""
        inputs = tuple(names.get(name, name) for name in item.inputs)
        outputs = tuple(names.get(name, name) for name in item.outputs)
        if not is_main:
            name = old.name and fresh_name(f"{old.name}_{item.op_type}", self._taken)
            return replace(item, name=name, inputs=inputs, outputs=outputs)
        is_same = (item.op_type, inputs, outputs) == (old.op_type, old.inputs, old.outputs)
        if is_same and _settings(item.attributes) == _settings(old.attributes):
            return old
        return replace(
            old, op_type=item.op_type, inputs=inputs, outputs=outputs, attributes=item.attributes
        )


def _settings(attributes: tuple[Attribute, ...]) -> dict[str, object]:
    # No conversion changes a tensor that stays an attribute.
    return {i.name: None if isinstance(i.value, TensorData) else i.value for i in attributes}


def needed_ir_version(analysis: Analysis) -> tuple[int, str]:
    """The oldest IR version that holds the model, and what needs it unless the opset does.
    Metadata on nodes and graphs does not count, since older readers ignore it."""
    opset = lowest_ir_version(analysis.model.opsets[""]), ""
    return max((opset, *_needs(analysis)), key=lambda need: need[0])


def _needs(analysis: Analysis) -> Iterator[tuple[int, str]]:
    model = analysis.model
    for domain, version in model.opsets.items():
        yield lowest_ir_version(version, domain), f"opset {version} of {domain}"
    for function in model.functions:
        yield 10 if function.overload else 9 if function.defaults else 8, "its functions"
    for key, scope in model.scopes.items():
        graph = scope.graph
        if not graph.index.constants.keys() <= graph.index.input_names:
            yield 4, "constants that are not inputs"
        if graph.annotations:
            yield 5, "tensor annotations"
        values = (item.value for node in graph.nodes for item in node.attributes)
        stored = [item for item in values if isinstance(item, TensorData)]
        stored += graph.index.constants.values()
        if any(isinstance(data, SparseTensor) for data in stored):
            yield 6, "sparse constants"
        types = [tensor.type for tensor in analysis.graphs[key].tensors.values()]
        types += graph.index.declared.values()
        elements = {item.element for item in types} | {data.element for data in stored}
        for held in {item.container.description for item in types if item.container}:
            yield 8 if "optional" in held or "sparse" in held else 6, f"the type {held}"
            elements.update(code for code, name in ELEMENT_NAMES.items() if name in held)
        for element in (code for code in elements if code > 15):
            since = (ir for newest, ir in _NEWEST_ELEMENTS.items() if element <= newest)
            yield next(since, model.ir_version), f"the type {element_name(element)}"
