"""Turns a model into a program with the fewest switches between onnxruntime and kernels."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any

from stitchboard.model.formats.onnx import runtime_model
from stitchboard.model.formats.onnx.lazy_reader import LARGE_FIELD
from stitchboard.model.formats.onnx.tensors import numpy_type, stored_tensors
from stitchboard.model.formats.tflite.records import TfliteModel
from stitchboard.model.ir.datatypes import FLOAT32
from stitchboard.model.ir.layouts import channel_axis
from stitchboard.model.ir.reach import is_defined, upstream
from stitchboard.model.ir.records import Attribute, Graph, Node, Scope, canonical_domain
from stitchboard.model.ir.tensor_data import TensorData
from stitchboard.model.ops.finn.bodies import FinnLoop
from stitchboard.model.ops.functions import bind_attributes, with_bindings
from stitchboard.model.ops.partitions import Partition
from stitchboard.model.ops.registry import Registry, is_finn_domain
from stitchboard.model.ops.standard.schemas import RANDOM_OPS, schema_of
from stitchboard.model.saving.save import self_contained
from stitchboard.model.support.errors import DataError, RunError
from stitchboard.passes.analysis.evaluation import read_op
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.execution.program import (
    Branch,
    Call,
    Constant,
    Kernel,
    Literal,
    Loop,
    NodeRef,
    Program,
    Step,
    Stretch,
    Unrunnable,
)
from stitchboard.passes.execution.unrolling import MOST_TURNS, unrolled

# After these, it is not defined what the model computes.
_FATAL = ("graph.cycle", "graph.two-writers", "graph.duplicate-tensor", "function.recursive")
_LEAST_STRETCH_BYTES = 64e6


def plan(
    analysis: Analysis,
    targets: Sequence[str] = (),
    budget: float = float("inf"),
    given: Collection[str] = (),
) -> Program:
    """The program for a model. With `targets`, it computes only those tensors, as its outputs.

    `given` are the inputs that its runs get, which may take the place of initializers.
    """
    if isinstance(analysis.model, TfliteModel):
        raise RunError("Stitchboard does not run TFLite models. Use LiteRT for that.")
    for data in stored_tensors(analysis.model):
        if fault := data.fault():
            raise _unreadable(fault)
    for problem in analysis.errors:
        is_missing = problem.code == "graph.loose-output" and not targets
        if problem.code in _FATAL or is_missing or problem.code == "model.opset-import":
            raise RunError(f"The model cannot run. {problem.message}")
    with reading_constants():
        return _Planner(analysis, budget, given).program(analysis.model.graph, None, targets)


@contextmanager
def reading_constants() -> Iterator[None]:
    try:
        yield
    except DataError as cause:
        raise _unreadable(cause) from None


def _unreadable(cause: object) -> RunError:
    return RunError(f"The model cannot run, because a constant is unreadable: {cause}.")


class _Planner:
    def __init__(self, analysis: Analysis, budget: float, given: Collection[str]) -> None:
        self._analysis, self._overridden = analysis, given
        self._model = model = analysis.model
        self._stretch_bytes = max(budget, _LEAST_STRETCH_BYTES)
        self._writer = self_contained(model)
        self._is_own: dict[int, bool] = {}
        self._preambles = self._make_preambles()
        self._is_random = any(_draws(node) for _, node in model.all_nodes())

    def _make_preambles(self) -> tuple[bytes, ...]:
        """Preambles with the model's opset and, if that is too new, the oldest equivalent."""
        model = self._model
        used = {(canonical_domain(node.domain), node.op_type) for _, node in model.all_nodes()}
        opsets = {"": 13, **dict.fromkeys((domain for domain, _ in used), 1), **model.opsets}
        schemas = (schema_of("", op_type, opsets[""]) for domain, op_type in used if not domain)
        oldest = max([7, *(schema.since_version for schema in schemas if schema)])
        plain = [item for item in model.functions if not self._holds_own(item.body)]
        functions = [self._writer.function(item) for item in plain]
        versions = dict.fromkeys((opsets[""], min(oldest, opsets[""])))
        return tuple(runtime_model.preamble({**opsets, "": n}, functions) for n in versions)

    def _registry(self, scope: Scope) -> Registry:
        return Registry.of(self._model, scope, self._analysis.old_dialect)

    def _holds_own(self, graph: Graph) -> bool:
        if graph.id not in self._is_own:
            scope = self._model.scopes[graph.id]
            self._is_own[graph.id] = any(self._runs_here(scope, node) for node in graph.nodes)
        return self._is_own[graph.id]

    def _runs_here(self, scope: Scope, node: Node) -> bool:
        """Whether the node is, or holds, an op that onnxruntime does not have."""
        if function := self._model.functions_by_key.get(node.function_key):
            return self._holds_own(function.body)
        if node.domain:
            definition = self._registry(scope).lookup(node)
            if is_finn_domain(node.domain) or (definition and definition.read):
                return True
        return any(self._holds_own(graph) for _, graph in node.subgraphs)

    def program(
        self, graph: Graph, bindings: Mapping[str, Attribute] | None, targets: Sequence[str] = ()
    ) -> Program:
        scope, index = self._model.scopes[graph.id], graph.index
        inputs = index.fed_inputs if scope.parent is None else [i.name for i in graph.inputs]
        program = Program(tuple(inputs), tuple(targets or (item.name for item in graph.outputs)))
        for name, facts in self._analysis.graphs[graph.id].tensors.items():
            if facts.datatype != FLOAT32:
                program.datatypes[name] = facts.datatype
            if facts.type.container is not None:
                program.containers[name] = facts.type.container.encoded
            if (axis := channel_axis(facts.layout, len(facts.layout))) and not facts.constant:
                program.channel_axes[name] = axis
        program.shapes = {n: t.shape for n, t in index.declared.items() if t.shape is not None}
        nodes = _needed(graph, targets) if targets else index.order
        read = {*program.outputs, *(name for node in nodes for name in index.reads(node))}
        program.constants = {n: _constant(data) for n, data in index.constants.items() if n in read}
        program.is_random = self._is_random
        if scope.parent is None and not self._is_random:
            fixed = index.constants.keys() - {*inputs, *self._overridden}
            for node in nodes:
                if all(name in fixed for name in index.reads(node) if name):
                    fixed.update(node.outputs)
                    program.shared.update(filter(None, node.outputs))
        for is_own, stage in self._stages(scope, nodes):
            bound = [node if bindings is None else with_bindings(node, bindings) for node in stage]
            if is_own:
                program.steps += (self._own_step(scope, node, bindings) for node in bound)
            else:
                program.steps += (self._stretch(scope, part) for part in self._split(scope, bound))
        return program

    def _stages(self, scope: Scope, nodes: Sequence[Node]) -> list[tuple[bool, list[Node]]]:
        """The nodes, each in its earliest stage. Odd stages are ours, even ones the runtime's."""
        index, stage_of, stages = scope.graph.index, dict[str, int](), defaultdict(list)
        for node in nodes:
            stage = max([stage_of.get(name, 0) for name in index.reads(node)], default=0)
            is_own = self._runs_here(scope, node) or _loose_input(scope, node) is not None
            is_own = is_own or _large_value(node) is not None
            stage += stage % 2 != is_own
            stages[stage].append(node)
            stage_of.update(dict.fromkeys(filter(None, node.outputs), stage))
        return [(stage % 2 == 1, stages[stage]) for stage in sorted(stages)]

    def _split(self, scope: Scope, nodes: list[Node]) -> Iterator[list[Node]]:
        """Splits a stage where its results pass the budget, since a session holds them all."""
        tensors, part, size = self._analysis.graphs[scope.graph.id], [], 0
        for node in nodes:
            part.append(node)
            for name in node.outputs:
                shape = tensors.tensor(name).shape or ()
                size += 4 * prod(dim for dim in shape if isinstance(dim, int))
            if size > self._stretch_bytes:
                yield part
                part, size = [], 0
        if part:
            yield part

    def _stretch(self, scope: Scope, nodes: list[Node]) -> Stretch:
        sites = tuple(_site(scope, node) for node in nodes)
        names = dict.fromkeys(name for site in sites for name in (*site.inputs, *site.outputs))
        # Without their names, the repeated blocks of a network can share one session.
        keeps_names = any(node.id in scope.graph.index.captures for node in nodes)
        aliases = {
            name: name if keeps_names or not name else f"t{number}"
            for number, name in enumerate(names)
        }
        encoded = tuple(
            runtime_model.bare_node(
                node,
                [aliases[name] for name in node.inputs],
                [aliases[name] for name in node.outputs],
                map(self._writer.attribute, node.attributes),
            )
            for node in nodes
        )
        return Stretch(sites, encoded, aliases, self._preambles)

    def _own_step(self, scope: Scope, node: Node, bindings: Mapping[str, Attribute] | None) -> Step:
        site, result = _site(scope, node), self._analysis.graphs[scope.graph.id].nodes[node.id]
        elements = (facts.type.element if scope.function is None else 0 for facts in result.outputs)
        dtypes: tuple[Any, ...] = tuple(map(numpy_type, elements))
        if (name := _loose_input(scope, node)) is not None:
            return Unrunnable(site, f"its input {name} is undefined", is_listed=True)
        if (value := _large_value(node)) is not None:
            return Literal(site, _constant(value))
        if function := self._model.functions_by_key.get(node.function_key):
            body = self.program(function.body, bind_attributes(function, node))
            return Call(site, body, None, dtypes)
        if node.subgraphs and not node.domain:
            bodies = {title: self.program(graph, bindings) for title, graph in node.subgraphs}
            if bodies.keys() == {"then_branch", "else_branch"}:
                return Branch(site, bodies["then_branch"], bodies["else_branch"])
            if node.op_type == "Loop" and "body" in bodies:
                return Loop(site, bodies["body"])
            return Unrunnable(site, f"custom ops cannot run inside a {node.op_type}")
        definition = self._registry(scope).lookup(node)
        if definition is None:
            return Unrunnable(site, f"there is no kernel for {node.op_type} ({node.domain})")
        op, faults = read_op(definition, node, self._analysis.own_dialect)
        blocking = ("attribute.", "node.", "partition.file", "partition.ports")
        for fault in (*faults, *result.diagnostics):
            affects_values = op is None or not fault.code.startswith("attribute.")
            if fault.is_error and fault.code.startswith(blocking) and affects_values:
                return Unrunnable(site, fault.message.rstrip("."), is_listed=True)
        assert op is not None
        if isinstance(op, Partition) and result.evaluation.inner is not None:
            inner = plan(result.evaluation.inner, budget=self._stretch_bytes)
            return Call(site, inner, partition_prefix(scope, node), dtypes)
        if isinstance(op, FinnLoop):
            if op.turns > MOST_TURNS:
                return Unrunnable(site, f"it has more than {MOST_TURNS:,} iterations")
            program = unrolled(site, self.program(node.get("body"), bindings), op.turns, dtypes)
            return Call(site, program, partition_prefix(scope, node), dtypes)
        return Kernel(site, op, dtypes)


def partition_prefix(scope: Scope, node: Node) -> str:
    return (node.name or f"{node.op_type}#{scope.graph.index.position[node.id]}") + "_"


def _constant(data: TensorData) -> Constant:
    return data if data.byte_count >= LARGE_FIELD else data.array()


def _large_value(node: Node) -> TensorData | None:
    is_constant = node.standard_type == "Constant"
    value = node.get("value") if is_constant and len(node.outputs) == 1 else None
    return value if isinstance(value, TensorData) and value.byte_count >= LARGE_FIELD else None


def _site(scope: Scope, node: Node) -> NodeRef:
    reads = scope.graph.index.reads(node)
    return NodeRef(node.id, scope.label(node), reads, node.outputs, node.standard_type)


def _draws(node: Node) -> bool:
    """Whether it may draw random numbers. A Dropout does if its third input says so."""
    return node.op_type in RANDOM_OPS or (node.op_type == "Dropout" and any(node.inputs[2:]))


def _loose_input(scope: Scope, node: Node) -> str | None:
    return next((name for name in node.inputs if name and not is_defined(scope, name)), None)


def _needed(graph: Graph, targets: Sequence[str]) -> list[Node]:
    producer = graph.index.producer
    needed = upstream(graph, (producer[name] for name in targets if name in producer))
    return [node for node in graph.index.order if node.id in needed]
