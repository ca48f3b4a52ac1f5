"""Ops that other installed packages add, through an entry point each."""

from functools import cache
from importlib.metadata import entry_points

from stitchboard.model.ops.definition import OpDefinition

GROUP = "stitchboard.ops"


@cache
def load_ops() -> tuple[dict[tuple[str, str], OpDefinition], list[str]]:
    """The definitions by domain and op type, and a message for each plug-in that failed."""
    definitions, faults = {}, []
    for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name):
        try:
            found = entry.load()
            offered = [found] if isinstance(found, OpDefinition) else list(found)
            if not all(isinstance(item, OpDefinition) and item.read for item in offered):
                raise TypeError("it must be an OpDefinition that has `read`, or a list of them.")
            definitions.update({(item.domain, item.op_type): item for item in offered})
        except (Exception, SystemExit) as cause:  # importing runs another package's code
            kind = type(cause).__name__
            faults.append(
                f"The op plug-in {entry.name} ({entry.value}) was not loaded: {kind}: {cause}"
            )
    return definitions, faults
