"""Reachability: a node's ancestors and descendants, and the tensors that it may read."""

from collections.abc import Callable, Iterable, Iterator

from stitchboard.model.ir.records import Function, Graph, Model, Node, Scope


def _reached(start: Iterable[Node], next_to: Callable[[Node], Iterable[Node]]) -> dict[int, Node]:
    reached: dict[int, Node] = {}
    pending = list(start)
    while pending:
        node = pending.pop()
        if node.id not in reached:
            reached[node.id] = node
            pending += next_to(node)
    return reached


def upstream(graph: Graph, nodes: Iterable[Node]) -> dict[int, Node]:
    """These nodes and all that they depend on, by id."""
    index, producer = graph.index, graph.index.producer
    return _reached(nodes, lambda node: [producer[n] for n in index.reads(node) if n in producer])


def downstream(graph: Graph, nodes: Iterable[Node]) -> dict[int, Node]:
    """These nodes and all that depend on them, by id."""
    consumers = graph.index.consumers
    return _reached(nodes, lambda node: [r for n in node.outputs for r in consumers.get(n, ())])


def called_functions(model: Model, nodes: Iterable[Node]) -> tuple[Function, ...]:
    """The functions that the nodes call, also from subgraphs and through other functions."""
    called, pending = set[Function](), list(nodes)
    for node in pending:
        pending += (inner for _, graph in node.subgraphs for inner in graph.nodes)
        function = model.functions_by_key.get(node.function_key)
        if function is not None and function not in called:
            called.add(function)
            pending += function.body.nodes
    return tuple(function for function in model.functions if function in called)


def enclosing(scope: Scope | None) -> Iterator[Scope]:
    """The scope itself, then those around it."""
    while scope is not None:
        yield scope
        scope = scope.parent


def is_defined(scope: Scope, tensor: str) -> bool:
    return scope.defining(tensor).graph.index.defines(tensor)


def cyclic_sources(scope: Scope, readers: Iterable[Node]) -> set[str]:
    """The tensors that would close a cycle if these nodes read them, outer tensors included."""
    found: set[str] = set()
    for level in enclosing(scope):
        written = (n for node in downstream(level.graph, readers).values() for n in node.outputs)
        found.update(n for n in written if level is scope or scope.defining(n) is level)
        readers = [level.owner] if level.owner else []
    return found


def legal_sources(scope: Scope, readers: Iterable[Node]) -> list[str]:
    """The tensors that these nodes may read."""
    cyclic = cyclic_sources(scope, readers)
    indexes = [level.graph.index for level in enclosing(scope)]
    names = (n for i in indexes for n in (*i.fed_inputs, *reversed(i.producer), *i.constants))
    return [name for name in dict.fromkeys(names) if name not in cyclic]


def is_used(graph: Graph, tensor: str) -> bool:
    return tensor in graph.index.consumers or tensor in graph.index.output_names


def is_branch(scope: Scope) -> bool:
    """Whether the graph is a branch of an If, which cannot have inputs."""
    owner = scope.owner
    return owner is not None and owner.standard_type == "If"


def is_function_body(scope: Scope) -> bool:
    """Whether this is a function's body, which has no initializers, annotations or port types."""
    return scope.function is not None and scope.parent is None
