"""A pan or zoom frame at 100,000 nodes, against 5,000.

Each figure is the median of 60 frames in the middle of a transformer, from a turn of the wheel
to the painted window: in the overview, and with every node drawn.
"""

import statistics
import time

from table import subjects
from table.measuring import fresh
from table.report import Report

_FRAMES = 60
_ZOOMS = {"100%": 1.0, "30%": 0.3, "10%": 0.1, "2%": 0.02, "fit": None}


def frame_times(path: str) -> dict[str, tuple[float, float]]:
    """The milliseconds of wall time and of CPU, by gesture."""
    from PySide6.QtCore import QPoint, Qt
    from PySide6.QtGui import QWheelEvent
    from PySide6.QtWidgets import QApplication

    from table.window import Driver

    driver, times = Driver(), {}
    driver.open(path)
    driver.finish()
    canvas, keys = driver.document.view.canvas, Qt.KeyboardModifier

    def frame(turn: int, held: Qt.KeyboardModifier) -> tuple[float, float]:
        at, button, phase = canvas.middle, Qt.MouseButton.NoButton, Qt.ScrollPhase.NoScrollPhase
        event = QWheelEvent(at, at, QPoint(), QPoint(0, turn), button, held, phase, False)
        wall, cpu = time.monotonic(), time.process_time()
        QApplication.sendEvent(canvas, event)
        QApplication.processEvents()
        return (time.monotonic() - wall) * 1000, (time.process_time() - cpu) * 1000

    def time_gestures(view: str) -> None:
        for gesture, held in (("pan", keys.NoModifier), ("zoom", keys.ControlModifier)):
            for title, zoom in _ZOOMS.items():
                canvas.fit()
                if zoom is not None:
                    canvas.zoom_to(zoom)
                driver.finish()
                turns = (20 if number % 10 < 5 else -20 for number in range(_FRAMES))
                walls, cpus = zip(*(frame(turn, held) for turn in turns), strict=True)
                medians = statistics.median(walls), statistics.median(cpus)
                times[f"{view}, {gesture} at {title}"] = medians

    time_gestures("overview")
    canvas.show_every_node()
    driver.finish()
    time_gestures("every node")
    return times


def measure(report: Report) -> None:
    few, many = (fresh(frame_times, subjects.generated("transformer", n)) for n in (5000, 100_000))
    for title, (wall, cpu) in many.items():
        base, base_cpu = few[title]
        detail = f"{base:.1f} to {wall:.1f} ms ({base_cpu:.1f} to {cpu:.1f} of CPU)"
        report.at_most(title, wall / base, 1.5, detail=detail)
