"""The events of onnxruntime's profiler."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median

_ENDING = "_kernel_time"


def kernel_seconds(events: Iterable[object]) -> dict[str, float]:
    """The median time of each node over its runs, by name. Empty if these are no such events."""
    runs = defaultdict(list)
    for event in events:
        match event:
            case {"cat": "Node", "name": str(name), "dur": int(time) | float(time)}:
                if name.endswith(_ENDING):
                    runs[name.removesuffix(_ENDING)].append(time / 1e6)
    return {name: median(times) for name, times in runs.items()}
