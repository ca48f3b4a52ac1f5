"""The user's own figures for nodes, from a CSV or JSON file."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from math import isfinite
from pathlib import Path
from typing import NamedTuple

from stitchboard.model.formats.profiles import kernel_seconds
from stitchboard.model.formats.tables import read_table
from stitchboard.model.ir.records import Model
from stitchboard.model.storage.text_files import read_json
from stitchboard.model.support.errors import InputError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing, plural

Record = Mapping[str, object]
_FORMS = 'Give a name in each row and numbers beside it, or JSON such as {"Conv_0": 1.5}.'


class OwnFigures(NamedTuple):
    columns: dict[str, dict[int, float]]  # by heading, then by node id
    unmatched: list[str]  # the names that fit no node, or several
    rows: int  # those that name a node
    are_seconds: bool = False


def read_figures(path: Path, model: Model, progress: Progress) -> OwnFigures:
    """A row is for the node of that name, or else for the node that makes a tensor of that name."""
    records, are_seconds = _records(path, progress)
    nodes = _nodes_by_name(model)
    texts = Counter(
        (key, value in nodes)
        for row in records
        for key, value in row.items()
        if isinstance(value, str)
    )
    key = max((key for key, _ in texts), key=lambda key: texts[key, True], default=None)
    if key is None:
        raise InputError(f"{path.name} names no nodes. {_FORMS}")
    named = [(name, row) for row in records if isinstance(name := row.get(key), str)]
    if not texts[key, True]:
        names = listing((name for name, _ in named), 3)
        raise InputError(f"{path.name} has {names}, which name no node. Is it for another model?")
    columns, seen = defaultdict[str, dict[int, float]](dict), set[int]()
    for name, row in named:
        if (node := nodes.get(name)) is None:
            continue
        if node in seen:
            raise InputError(f"{path.name} has two rows for the node of {name}. Keep one.")
        seen.add(node)
        for heading, value in row.items():
            if isinstance(value, int | float) and isfinite(value):
                columns[heading or path.stem][node] = float(value)
    if not columns:
        raise InputError(f"{path.name} has no number for {plural(len(seen), 'node')}. {_FORMS}")
    unmatched = [name for name, _ in named if name not in nodes]
    return OwnFigures(dict(columns), unmatched, len(seen), are_seconds)


def _records(path: Path, progress: Progress) -> tuple[list[Record], bool]:
    """The file's rows, and whether it is a profile of onnxruntime's."""
    if path.suffix.lower() != ".json":
        table = read_table(path, progress, allow_gaps=True)
        is_alone = len(table.headings) - len(table.texts) == 1
        headings = [
            heading or ("" if is_alone and at not in table.texts else f"Column {at + 1}")
            for at, heading in enumerate(table.headings)
        ]
        cells = [table.texts.get(at) or own for at, own in enumerate(table.numbers.T.tolist())]
        return [dict(zip(headings, row, strict=True)) for row in zip(*cells, strict=True)], False
    content = read_json(path)
    if isinstance(content, list):
        if seconds := kernel_seconds(content):
            return _keyed(seconds.items()), True
        return [row for row in content if isinstance(row, dict)], False
    return _keyed(content.items() if isinstance(content, dict) else ()), False


def _keyed(entries: Iterable[tuple[str, object]]) -> list[Record]:
    return [{**(v if isinstance(v, dict) else {"": v}), "\0": name} for name, v in entries]


def _nodes_by_name(model: Model) -> dict[str, int]:
    """Each node by its outputs and its name. A name that several nodes share is left out."""
    nodes = list(model.all_nodes())
    by_output = {name: node.id for _, node in nodes for name in node.outputs if name}
    counts = Counter(node.name for _, node in nodes)
    unique = (node for _, node in nodes if node.name and counts[node.name] == 1)
    return by_output | {node.name: node.id for node in unique}
