"""Open to first drawn graph, against Netron."""

import time

from table import subjects
from table.measuring import Usage, fresh, median, repeated
from table.report import Report
from table.starting import from_cold, while_running


def measure(report: Report) -> None:
    for name in filter(report.wants, ("Kokoro", "piper")):
        path = subjects.real(name)
        running = repeated(report.repeats, while_running, path)
        report.figure(f"{name}, with the app running", running)
        starts = [fresh(from_cold, path, time.monotonic()) for _ in range(report.repeats)]
        cold, size = median(Usage(*usage) for usage, _ in starts), starts[0][1]
        report.figure(f"{name}, from a cold start", cold)
        if report.with_peers:
            from table.netron_page import open_in_netron

            netron = repeated(1, open_in_netron, path, size)
            report.figure(f"{name} in Netron, both at {size[0]}×{size[1]}", netron)
            report.at_least(f"{name}, faster when running", netron.wall / running.wall, 12)
            report.at_least(f"{name}, faster from cold", netron.wall / cold.wall, 2.5)
            ours = max(running.megabytes, cold.megabytes)
            report.at_least(f"{name}, less memory", netron.megabytes / ours, 3)
