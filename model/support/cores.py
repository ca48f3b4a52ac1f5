"""The number of cores that this process may use, which in a container is not the machine's."""

import os


def usable_cores() -> int:
    allowed = getattr(os, "sched_getaffinity", None)
    return len(allowed(0)) if allowed else os.cpu_count() or 1
