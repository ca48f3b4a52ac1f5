"""Gives graph inputs new shapes, and brings the recorded shapes after them up to date."""

from collections.abc import Iterable, Mapping

from stitchboard.model.ir.records import Model, Scope
from stitchboard.model.ir.value_types import Dim, Shape, ValueType
from stitchboard.passes.core.contract import PassContext

Shapes = Mapping[str, Shape]


def input_shapes(model: Model) -> dict[str, Shape | None]:
    fed = set(model.graph.index.fed_inputs)
    return {
        i.name: i.type.shape for i in model.graph.inputs if i.name in fed and not i.type.container
    }


def _symbols(model: Model, shapes: Shapes) -> dict[Dim, Dim]:
    """The new value of each symbolic size, which is the same wherever the symbol stands."""
    old = input_shapes(model)
    return {
        before: after
        for name, shape in shapes.items()
        if len(old[name] or ()) == len(shape)
        for before, after in zip(old[name] or (), shape, strict=True)
        if isinstance(before, str) and after is not None
    }


def with_shared_symbols(model: Model, shapes: Shapes) -> dict[str, Shape]:
    """The inputs that change: those in `shapes`, and others that use the same symbols."""
    symbols, old = _symbols(model, shapes), input_shapes(model)
    new = {name: tuple(symbols.get(size, size) for size in s) for name, s in old.items() if s}
    return {name: shape for name, shape in {**new, **shapes}.items() if shape != old[name]}


def dependent_tensors(model: Model, tensors: Iterable[str]) -> set[str]:
    """The tensors of the main graph that depend on these, and these themselves."""
    index, reached = model.graph.index, set(tensors)
    for node in index.order:
        if not reached.isdisjoint(index.reads(node)):
            reached.update(filter(None, node.outputs))
    return reached


def resize_inputs(context: PassContext, shapes: Shapes) -> dict[int, dict[str, ValueType]]:
    """Loosens the recorded types that may no longer hold, and gives them by graph."""
    model = context.model
    old, symbols = input_shapes(model), _symbols(model, shapes)
    reached = dependent_tensors(model, shapes)
    keeps_ranks = all(
        old[name] is None or len(old[name] or ()) == len(shapes[name]) for name in shapes
    )
    only_narrows = keeps_ranks and all(
        before == after or not isinstance(before, int)
        for name, shape in shapes.items()
        for before, after in zip(old[name] or (), shape, strict=False)
    )

    def loosened(recorded: ValueType) -> ValueType:
        """The part of a recorded type that is sure to hold with the new shapes."""
        if recorded.shape is None or not keeps_ranks:
            return recorded._replace(shape=None)
        sizes = (symbols.get(size, size) if only_narrows else None for size in recorded.shape)
        return recorded._replace(shape=tuple(sizes))

    stale = {key: _stale(scope, reached) for key, scope in model.scopes.items()}
    for key, types in stale.items():
        editor = context.edit(model.scopes[key])
        editor.set_input_types({name: loosened(found) for name, found in types.items()})
    given = {item.name: item.type for item in model.graph.inputs}
    types = {name: given[name]._replace(shape=shape) for name, shape in shapes.items()}
    context.editor.graph(model.graph).set_input_types(types)
    return stale


def set_input_shapes(context: PassContext, shapes: Shapes) -> None:
    stale = resize_inputs(context, shapes)
    context.advance()
    for key, names in stale.items():
        graph, tensors = context.model.scopes[key].graph, context.analysis.graphs[key]
        computed = names.keys() - graph.index.input_names
        context.editor.graph(graph).set_types(
            {name: tensors.tensor(name).type for name in computed}
        )
    context.advance()


def _stale(scope: Scope, reached: set[str]) -> dict[str, ValueType]:
    """The recorded types that may no longer hold."""
    index, outermost = scope.graph.index, scope
    while outermost.parent is not None and outermost.parent.parent is not None:
        outermost = outermost.parent
    if scope.function is not None:
        return {}
    if outermost.owner is None:
        return {name: found for name, found in index.declared.items() if name in reached}
    if reached.isdisjoint(outermost.owner.outputs):
        return {}
    return {name: found for name, found in index.declared.items() if name not in index.constants}
