"""Which steps a design may hold and replay. Its file may come from anyone, and go to anyone."""

import re
from collections.abc import Iterator, Mapping

from stitchboard.model.ops.partitions import OP_TYPES
from stitchboard.passes.edits.recipes.entries import Entry
from stitchboard.passes.folding.config import ApplyConfig
from stitchboard.passes.registry import PASSES

READS, RUNS = "it reads a file", "it runs an outside program"
SETS_VALUES, HAS_PATH = "it sets a constant's values", "it holds a path"
PLUGIN = "it is no built-in pass"
REASONS = (READS, RUNS, SETS_VALUES, HAS_PATH, PLUGIN)
# The passes in these packages compute on the model alone. Any other is kept out.
_CONTAINED = tuple(
    f"stitchboard.passes.{name}."
    for name in ("transform", "lowering", "dialects", "partitioning", "folding")
)
_PATH = re.compile(
    r"(?<![\w/\\])(?:~\w*|\.\.?|\$\w+|[A-Za-z]:)?[/\\]+[^\s/\\]"  # from a root
    r"|[/\\][^\s/\\]+(?:[/\\]|\.[A-Za-z])"  # through a folder, or to a file
)
_NAMES_A_FILE = re.compile(r"^model$|path|_dir|file")
_CONSTANTS = ("Constant", "ConstantOfShape")


def pass_obstacle(name: str) -> str | None:
    kind = PASSES.get(name)
    if kind is None or not kind.__module__.startswith("stitchboard.passes."):
        return PLUGIN
    if kind is ApplyConfig:
        return READS
    return None if kind.__module__.startswith(_CONTAINED) else RUNS


def _texts(value: object) -> Iterator[str]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, Mapping):
            pending += [*item, *item.values()]
        elif isinstance(item, list | tuple):
            pending += item


def _has_path(value: object) -> bool:
    return any(map(_PATH.search, _texts(value)))


def attribute_obstacle(name: str, value: object) -> str | None:
    if name.startswith(("value", "sparse_value")):
        return SETS_VALUES
    is_path = any("/" in text or "\\" in text for text in _texts(value))
    return HAS_PATH if is_path or _NAMES_A_FILE.search(name) else None


def obstacle(entry: Entry) -> str | None:
    """Why an entry is neither stored nor replayed, as one of REASONS. None if it is harmless."""
    attributes: list[tuple[object, object]] = []
    match entry:
        case {"partition": _}:  # stored steps say by themselves where they apply
            return READS
        case {"pass": name}:
            return pass_obstacle(str(name))
        case {"edit": "set-constant" | "set-element" | "paste"}:
            return SETS_VALUES
        case {"edit": _, "op_type": op_type} if op_type in (*_CONSTANTS, *OP_TYPES):
            return SETS_VALUES if op_type in _CONSTANTS else READS
        case {"edit": _, "attributes": dict(given)}:
            attributes += given.items()
        case {"edit": "set-doc"} | {"metadata": _}:
            texts = {key: value for key, value in entry.items() if key not in ("node", "graph")}
            return HAS_PATH if _has_path(texts) else None
        case {"set": list(items)}:
            attributes += ((i.get("attribute"), i.get("value")) for i in items if type(i) is dict)
    found = (attribute_obstacle(str(name), value) for name, value in attributes)
    return next(filter(None, found), None)
