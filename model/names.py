"""The one source of fresh names."""

from itertools import count

from stitchboard.model.records import Model


def tensor_names(model: Model) -> set[str]:
    """Every name that some graph defines, reads or records."""
    taken: set[str] = set()
    for scope in model.scopes.values():
        index = scope.graph.index
        taken.update(index.input_names, index.constants, index.producer, index.free)
        taken.update(index.annotations, (item.name for item in scope.graph.value_info))
    return taken


def node_names(model: Model) -> set[str]:
    return {node.name for _, node in model.all_nodes()}


def fresh_name(wanted: str, taken: set[str]) -> str:
    """`wanted`, or the first numbered form of it that is free. The result is then taken."""
    name = wanted
    numbers = count(1)
    while name in taken:
        name = f"{wanted}_{next(numbers)}"
    taken.add(name)
    return name
