"""The sweep over a model that gives its shapes, datatypes, layouts, counts and problems."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from heapq import heappop, heappush
from operator import attrgetter

from stitchboard.model.design_target import BUILTIN_LAYERS, readable_target
from stitchboard.model.formats.tflite.records import TfliteModel
from stitchboard.model.ir.datatypes import smallest_holding
from stitchboard.model.ir.diagnostics import Diagnostic, Fix, error, warning
from stitchboard.model.ir.edits import Assignment, SetAttributes, UpdateVersions
from stitchboard.model.ir.facts import UNKNOWN, TensorFacts
from stitchboard.model.ir.records import Attribute, Function, Graph, Model, Node, Scope
from stitchboard.model.ir.value_types import BOOL, INT64, Dim, ValueType
from stitchboard.model.ops.attribute_text import value_text
from stitchboard.model.ops.definition import Inputs
from stitchboard.model.ops.finn.bodies import FinnLoop
from stitchboard.model.ops.finn.dialects import Dialect, dialect_of, evidence
from stitchboard.model.ops.functions import bind_attributes, function_definition, with_bindings
from stitchboard.model.ops.partitions import OP_TYPES, Partition
from stitchboard.model.ops.registry import Registry, uses_old_dialect
from stitchboard.model.support.progress import Progress, paced
from stitchboard.model.support.wording import plural
from stitchboard.passes.analysis import recorded, structure
from stitchboard.passes.analysis.evaluation import Evaluator
from stitchboard.passes.analysis.loops import with_body
from stitchboard.passes.analysis.results import (
    Analysis,
    Evaluation,
    Findings,
    GraphAnalysis,
    NodeAnalysis,
)
from stitchboard.passes.analysis.streams import check_streams, checked_against, is_missing_adapter

_RIVAL = attrgetter("recorded")
ThroughChild = Callable[[Node, Inputs, Evaluation, Progress], Evaluation]
_STRIDE = 128  # nodes from one report to the next
EarlyProblemsHandler = Callable[[Analysis], object]
Bindings = Mapping[str, Attribute] | None  # inside a call: the function's attributes
ByNode = Mapping[int, tuple[Diagnostic, ...]]
Facts = Mapping[str, TensorFacts]
Redo = Callable[[Node, tuple[TensorFacts, ...], tuple[object, ...], Facts], NodeAnalysis]
# Analyses a body, given its inputs, and returns its outputs.
EnterBody = Callable[[Graph, Inputs], Sequence[TensorFacts]]
BodyOutcome = Sequence[TensorFacts] | Diagnostic


class Sweep:
    def __init__(
        self, model: Model, last: Analysis | None, through_child: ThroughChild, progress: Progress
    ) -> None:
        before = last.graphs.get(model.graph.id) if last else None
        self._retuned = model.graph.index.attribute_changes_since(before.index) if before else None
        if before and self._retuned is not None:
            model.graph.index.inherit(before.index, self._retuned)
        self._through_child = through_child
        self._model = model
        self._progress = progress
        self._old_dialect = uses_old_dialect(model)
        meaning = (model.opsets, self._old_dialect, model.functions_by_key.keys())
        was = last and (last.model.opsets, last.old_dialect, last.model.functions_by_key.keys())
        self._dialect = self._find_dialect(last)
        is_alike = last and was == meaning and last.own_dialect is self._dialect
        self._previous = last.graphs if last and is_alike else {}
        self._graphs: dict[int, GraphAnalysis] = {}
        self._evaluators: dict[Function | None, Evaluator] = {}
        self._calls: dict[object, GraphAnalysis] = {}
        self._first_calls: dict[int, GraphAnalysis] = {}
        self._calling: list[Function] = []

    def _find_dialect(self, last: Analysis | None) -> Dialect:
        if last and self._retuned is not None and last.model.metadata == self._model.metadata:
            was = last.main.nodes
            if all([*evidence(node)] == [*evidence(was[node.id].node)] for node in self._retuned):
                return last.own_dialect
        return dialect_of(self._model)

    def run(self, on_early_problems: EarlyProblemsHandler | None) -> Analysis:
        model = self._model
        for function in model.functions:
            self._function_faults(function)
        last = self._previous.get(model.graph.id)
        if last and self._retuned is not None and model.graph.index.is_sorted:
            self._revise(last, self._retuned, on_early_problems)
        else:
            self._graph(model.graph, {}, {}, None)
        for key, called in self._first_calls.items():  # a body shows the shapes of its first call
            self._graphs[key] = replace(called, findings=self._graphs[key].findings)
        return self._gather(self._graphs)

    def _gather(self, graphs: Mapping[int, GraphAnalysis]) -> Analysis:
        model = self._model
        found = [item for key in model.scopes for item in graphs[key].diagnostics]
        found += structure.check_model(model)
        if readable_target(model).layers == BUILTIN_LAYERS:
            found = [item for item in found if not is_missing_adapter(item)]
        if isinstance(model, TfliteModel):  # its ops may act on variables, and have no output
            found = [
                item for item in found if item.code not in ("graph.unused", "graph.no-outputs")
            ]
            found += _stale_versions(model)
        ordered = tuple(sorted(found, key=lambda item: not item.is_error))
        return Analysis(model, graphs, ordered, self._old_dialect, self._dialect)

    def _graph(self, graph: Graph, outer: Facts, given: Facts, bindings: Bindings) -> GraphAnalysis:
        scope, index = self._model.scopes[graph.id], graph.index
        own = recorded.source_facts(graph, given)
        tensors: Facts = ChainMap(own, outer) if outer else own  # type: ignore[arg-type]
        # What is kept of a function is its first call, which says nothing of the body alone.
        last = self._previous.get(graph.id) if scope.function is None else None
        previous = last.nodes if last else {}
        nodes: dict[int, NodeAnalysis] = {}
        unsettled = {node.id for node in self._context_dependent(graph)}
        known, declared, annotated = tensors.get, index.declared.get, index.annotations.get
        for count, node in enumerate(paced(index.order)):
            if count % _STRIDE == 0:
                self._progress.report("Checking", count / len(graph.nodes))
            inputs = tuple([known(name, UNKNOWN) for name in node.inputs])
            noted = tuple([(declared(name), annotated(name)) for name in node.outputs])
            result = previous.get(node.id)
            if result is None or result[:3] != (node, inputs, noted) or node.id in unsettled:
                result = self._node(scope, node, inputs, noted, tensors, bindings)
            nodes[node.id] = result
            for name, facts in zip(node.outputs, result.outputs, strict=True):
                if name not in own and name:
                    own[name] = facts
        findings = Findings(
            {key: result.diagnostics for key, result in nodes.items() if result.diagnostics},
            tuple(replace(item, graph=graph.id) for item in structure.check_graph(scope)),
            check_streams(scope, nodes, nodes),
            recorded.tensor_faults(graph),
        )
        analysis = GraphAnalysis(index, tensors, nodes, findings)
        if bindings is None:
            self._graphs[graph.id] = analysis
        return analysis

    def _revise(
        self,
        last: GraphAnalysis,
        retuned: list[Node],
        on_early_problems: EarlyProblemsHandler | None,
    ) -> None:
        graph = self._model.graph
        scope = self._model.scopes[graph.id]
        seeds = (*retuned, *self._context_dependent(graph))
        revision = Revision(scope, last, seeds, partial(self._node, scope, bindings=None))
        while revision.advance(_STRIDE):
            if on_early_problems is not None:
                on_early_problems(
                    self._gather({**self._previous, **self._graphs, graph.id: revision.result()})
                )
                on_early_problems = None
            self._progress.report("Checking", revision.fraction)
        self._graphs[graph.id] = revision.result()

    def _context_dependent(self, graph: Graph) -> Iterator[Node]:
        """The nodes whose result depends on more than their own record and inputs."""
        yield from graph.index.owners
        called = {key[:2] for key in self._model.functions_by_key}
        for kind, positions in graph.index.op_kinds.items():
            if kind in called or kind[1] in OP_TYPES:
                yield from map(graph.nodes.__getitem__, positions)

    def _node(
        self,
        scope: Scope,
        node: Node,
        inputs: tuple[TensorFacts, ...],
        noted: tuple[object, ...],
        tensors: Facts,
        bindings: Bindings,
    ) -> NodeAnalysis:
        bound = with_bindings(node, bindings) if bindings is not None else node
        evaluation = self._evaluate(scope, bound, inputs, tensors, bindings)
        found = list(evaluation.diagnostics)
        outputs = recorded.reconcile(scope.graph, node, evaluation, found)
        if any(map(_RIVAL, inputs)) and not node.subgraphs:
            # Upstream, the file and the inference disagree, and that is reported there. Either
            # may be right, so this node is at fault only if it fits neither.
            claimed = tuple(t._replace(type=t.recorded or t.type, recorded=None) for t in inputs)
            other = self._evaluate(scope, bound, claimed, tensors, bindings)
            other_found = list(other.diagnostics)
            other_outputs = recorded.reconcile(scope.graph, node, other, other_found)
            if evaluation.has_shape_fault and not other.has_shape_fault:
                evaluation, outputs, found = other, other_outputs, other_found
            elif not other.has_shape_fault:
                found = min(found, other_found, key=len)
                outputs = tuple(map(_with_rival, outputs, other_outputs))
        diagnostics = tuple([_located(item, scope, node) for item in found]) if found else ()
        return NodeAnalysis(node, inputs, noted, evaluation, outputs, diagnostics)

    def _evaluate(
        self, scope: Scope, node: Node, inputs: Inputs, tensors: Facts, bindings: Bindings
    ) -> Evaluation:
        functions = self._model.functions_by_key
        if functions and (function := functions.get(node.function_key)):
            return self._call(function, node, inputs)
        if scope.function not in self._evaluators:
            registry = Registry.of(self._model, scope, self._old_dialect)
            self._evaluators[scope.function] = Evaluator(registry, self._dialect)
        evaluator = self._evaluators[scope.function]
        evaluation = evaluator.evaluate(node, inputs)
        if node.id in scope.graph.index.captures:

            def analyse(body: Graph, given: Inputs) -> GraphAnalysis:
                named = dict(zip((item.name for item in body.inputs), given, strict=False))
                return self._graph(body, tensors, named, bindings)

            def enter(body: Graph, given: Inputs) -> Sequence[TensorFacts]:
                inner = analyse(body, given)
                return [inner.tensor(item.name) for item in body.outputs]

            if isinstance(loop := evaluation.op, FinnLoop) and len(node.subgraphs) == 1:
                body = node.get("body")
                return with_body(evaluation, inputs, body, analyse(body, loop.for_body(inputs)))
            understood = evaluation.definition and not (node.domain or evaluation.diagnostics)
            subject = node if understood else replace(node, op_type="")
            outputs = _through_bodies(subject, inputs, enter, evaluator.registry.opsets.get("", 0))
            if isinstance(outputs, Diagnostic):
                return evaluation._replace(diagnostics=(outputs,))
            return evaluation._replace(outputs=tuple(outputs))
        if evaluation.op and isinstance(evaluation.op, Partition):
            return self._through_child(node, inputs, evaluation, self._progress)
        return evaluation

    def _function_faults(self, function: Function) -> tuple[Diagnostic, ...]:
        """A function's own faults, which are reported once and not at every call."""
        if function.body.id not in self._graphs:
            self._calling.append(function)
            self._graph(function.body, {}, {}, None)
            self._calling.pop()
        return self._graphs[function.body.id].diagnostics

    def _call(self, function: Function, node: Node, inputs: Inputs) -> Evaluation:
        definition, body = function_definition(function), function.body
        if function in self._calling:
            fault = error("function.recursive", f"The function {function.name} calls itself.")
            return Evaluation(definition, diagnostics=(fault,))
        if len(node.inputs) > len(body.inputs) or len(node.outputs) > len(body.outputs):
            message = (
                f"The function {function.name} has {plural(len(body.inputs), 'input')} and "
                f"{plural(len(body.outputs), 'output')}, but this call has "
                f"{len(node.inputs)} and {len(node.outputs)}."
            )
            return Evaluation(definition, diagnostics=(error("node.inputs", message),))
        key = (function, node.attributes, tuple(inputs))
        if key not in self._calls:
            given = dict(zip((item.name for item in body.inputs), inputs, strict=False))
            self._calling.append(function)
            self._calls[key] = self._graph(body, {}, given, bind_attributes(function, node))
            self._calling.pop()
        called = self._calls[key]
        if all(tensor.type.known for tensor in inputs):
            self._first_calls.setdefault(body.id, called)
        known = {(item.node, item.code) for item in self._function_faults(function)}
        faults = tuple(
            error(item.code, f"Inside the function {function.name}: {item.message}")
            for item in called.diagnostics
            if item.is_error and (item.node, item.code) not in known
        )
        outputs = tuple(called.tensor(item.name) for item in body.outputs)
        return Evaluation(definition, None, outputs, 0, faults, called.counts or None)


def _with_rival(facts: TensorFacts, other: TensorFacts) -> TensorFacts:
    rival = other.recorded or other.type
    return facts if rival == facts.type or facts.recorded else facts._replace(recorded=rival)


def _located(diagnostic: Diagnostic, scope: Scope, node: Node) -> Diagnostic:
    fix, name = diagnostic.fix, diagnostic.attribute
    if diagnostic.suggestion is not None and name is not None:
        edit = SetAttributes((Assignment(node.id, name, diagnostic.suggestion),))
        fix = Fix(f"Set {name}={value_text(diagnostic.suggestion)}", edit)
    return replace(diagnostic, graph=scope.graph.id, node=node.id, fix=fix)


def _stale_versions(model: TfliteModel) -> Iterator[Diagnostic]:
    from stitchboard.passes.analysis.versions.tflite_report import tflite_report

    fix = Fix("Update versions", UpdateVersions())
    for need in tflite_report(model).stale:
        message = f"{need.op} is stored as version {need.stored}, but needs {need.required}."
        found = warning("tflite.version", f"{message} {need.reason}", fix=fix)
        place = model.find(need.nodes[0])
        yield replace(found, graph=place[0].graph.id if place else None, node=need.nodes[0])


class Revision:
    """An update of a sorted graph's analysis, in which one visit in order settles each node."""

    def __init__(self, scope: Scope, last: GraphAnalysis, seeds: Iterable[Node], redo: Redo):
        self._scope, self._index, self._last, self._redo = scope, scope.graph.index, last, redo
        self._tensors, self._nodes = dict(last.tensors), dict(last.nodes)
        self._reached = {node.id for node in seeds}
        self._pending = sorted(self._index.position[key] for key in self._reached)

    @property
    def fraction(self) -> float:
        return self._pending[0] / len(self._nodes) if self._pending else 1.0

    def advance(self, count: int) -> bool:
        """Visits up to `count` nodes, and returns whether more are waiting."""
        tensors, nodes, stored = self._tensors, self._nodes, self._scope.graph.nodes
        while count and self._pending:
            node = stored[heappop(self._pending)]
            inputs = tuple([tensors.get(name, UNKNOWN) for name in node.inputs])
            nodes[node.id] = result = self._redo(node, inputs, nodes[node.id].recorded, tensors)
            for port, name in enumerate(node.outputs):
                if result.outputs[port] != tensors.get(name) and self._is_source(node, port):
                    tensors[name] = result.outputs[port]
                    self._reach(self._index.consumers.get(name, ()))
            count -= 1
        return bool(self._pending)

    def _is_source(self, node: Node, port: int) -> bool:
        """Whether this output gives the tensor its value. Of several writers, the first does."""
        name, index = node.outputs[port], self._index
        is_first = index.producer.get(name) is node and node.outputs.index(name) == port
        return is_first and name not in index.constants and name not in index.input_names

    def _reach(self, readers: Iterable[Node]) -> None:
        for reader in readers:
            if reader.id not in self._reached:
                self._reached.add(reader.id)
                heappush(self._pending, self._index.position[reader.id])

    def result(self) -> GraphAnalysis:
        """The analysis so far. The nodes not yet visited keep their last results."""
        index, nodes, reached, before = self._index, self._nodes, self._reached, self._last.findings
        has_layers = self._last.has_layers or any(nodes[key].layer for key in reached)
        wired = checked_against(index, nodes, reached) if has_layers else set()
        # The index leads from a tensor to its first writer only.
        wired |= {i.node for i in before.of_structure if i.code == "graph.two-writers" and i.node}
        findings = Findings(
            _updated(before.of_nodes, reached, {key: nodes[key].diagnostics for key in reached}),
            before.of_structure,
            _updated(before.of_streams, wired, check_streams(self._scope, nodes, wired)),
            recorded.tensor_faults(self._scope.graph) if index.reads_files else before.of_tensors,
        )
        analysis = GraphAnalysis(index, self._tensors, nodes, findings)
        if len(reached) < len(nodes) // 8:  # beyond that, summing anew is quicker
            analysis.inherit_sums(self._last, reached)
        return analysis


def _updated(old: ByNode, checked: set[int], new: ByNode) -> ByNode:
    kept = {key: found for key, found in old.items() if key not in checked}
    return kept | {key: found for key, found in new.items() if found}


def _through_bodies(node: Node, inputs: Inputs, enter: EnterBody, opset: int) -> BodyOutcome:
    """The outputs of an If, Loop or Scan, from those of its bodies."""
    bodies = [graph for _, graph in node.subgraphs]
    match node.op_type, bodies:
        case "If", [one, other]:
            branches = [enter(one, ()), enter(other, ())]
            fault = _miscount(node, *map(len, branches))
            return fault or [_either(a, b) for a, b in zip(*branches, strict=True)]
        case "Loop", [body]:
            return _loop(node, body, inputs[2:], enter)
        case "Scan", [body] if opset >= 9:  # before that, every tensor had a batch axis
            return _scan(node, body, inputs, enter)
    for body in bodies:
        enter(body, ())
    return ()


def _miscount(node: Node, *counts: int) -> Diagnostic | None:
    wrong = next((count for count in counts if count != len(node.outputs)), None)
    if wrong is None:
        return None
    message = f"The node has {plural(len(node.outputs), 'output')}, but its body gives {wrong}."
    return error("node.outputs", message)


def _either(one: TensorFacts, other: TensorFacts) -> TensorFacts:
    if one.type == other.type:
        merged = one.type
    elif one.type.container or other.type.container:
        return UNKNOWN
    elif one.shape is None or other.shape is None or len(one.shape) != len(other.shape):
        merged = ValueType(one.type.element or other.type.element)
    else:
        shape = tuple(a if a == b else None for a, b in zip(one.shape, other.shape, strict=True))
        merged = ValueType(one.type.element or other.type.element, shape)
    layout = one.layout if one.layout == other.layout else ()
    return TensorFacts(merged, smallest_holding([one.datatype, other.datatype]), layout)


def _stacked(tensor: TensorFacts, axis: int, length: Dim) -> TensorFacts:
    if tensor.shape is None:
        return tensor.derive(None)
    axis %= len(tensor.shape) + 1
    return tensor.derive((*tensor.shape[:axis], length, *tensor.shape[axis:]))


def _loop(node: Node, body: Graph, carried: Inputs, enter: EnterBody) -> BodyOutcome:
    # A carried value may change its shape from one turn to the next.
    given = [TensorFacts(ValueType(element)) for element in (INT64, BOOL)]
    given += [TensorFacts(ValueType(tensor.type.element)) for tensor in carried]
    results = enter(body, given)[1:]
    if len(body.inputs) != len(given):
        message = f"The body takes {plural(len(body.inputs), 'input')}, but gets {len(given)}."
        return error("node.inputs", message)
    finals = [_either(first, last) for first, last in zip(carried, results, strict=False)]
    stacked = [_stacked(tensor, 0, None) for tensor in results[len(carried) :]]
    return _miscount(node, len(results)) or finals + stacked


def _scan(node: Node, body: Graph, inputs: Inputs, enter: EnterBody) -> BodyOutcome:
    states = max(0, len(inputs) - node.get("num_scan_inputs", 0))
    given = [TensorFacts(tensor.type) for tensor in inputs[:states]]
    input_axes, length = dict(enumerate(node.get("scan_input_axes", ()))), None
    for number, tensor in enumerate(inputs[states:]):
        shape = tensor.shape or None
        if shape is not None:
            axis = input_axes.get(number, 0) % len(shape)
            length, shape = shape[axis], shape[:axis] + shape[axis + 1 :]
        given.append(tensor.derive(shape))
    results = enter(body, given)
    output_axes = dict(enumerate(node.get("scan_output_axes", ())))
    stacked = [_stacked(t, output_axes.get(n, 0), length) for n, t in enumerate(results[states:])]
    finals = [tensor.derive(tensor.shape) for tensor in results[:states]]
    return _miscount(node, len(results)) or finals + stacked
