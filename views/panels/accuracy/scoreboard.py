"""One document's evaluations on one test set, and the table that lists them by History step."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import sqrt
from typing import NamedTuple

from stitchboard.model.ir.history import History, Step
from stitchboard.model.ir.records import Model
from stitchboard.model.storage.stamps import Stamp, stamp_of
from stitchboard.model.support.progress import Progress
from stitchboard.passes.evaluation.evaluate import Accuracy
from stitchboard.passes.evaluation.wording import percent
from stitchboard.views.dialogs.evaluate import EvaluateRequest
from stitchboard.views.widgets.table import Table

_HELP = {
    "Top-1": "The share of labels that are the model's best class.",
    "Change": "In percentage points, from the row above.",
    "Top-5": "The share of labels that are among its five best.",
    "Agrees": "The share of its answers that the reference gives too.",
}


class Entry(NamedTuple):
    """A step in software or in RTL, with its result, or else the reason that it has none."""

    position: int
    step: Step
    is_rtl: bool
    outcome: Accuracy | str | None

    @property
    def result(self) -> Accuracy | None:
        return self.outcome if isinstance(self.outcome, Accuracy) else None

    @property
    def title(self) -> str:
        return f"{self.step.title}, in RTL" if self.is_rtl else self.step.title


@dataclass
class Scoreboard:
    request: EvaluateRequest | None = None
    running: list[Progress] = field(default_factory=list)
    _outcomes: dict[tuple[Model, bool], Accuracy | str] = field(default_factory=dict)
    _stamp: Stamp | None = None

    def use(self, request: EvaluateRequest) -> None:
        """Drops the scores unless they are for this very test set, since they would not compare."""
        if (request, stamp := stamp_of(request.data)) != (self.request, self._stamp):
            self._outcomes.clear()
        self.request, self._stamp = request, stamp

    def has(self, model: Model) -> bool:
        return isinstance(self._outcomes.get((model, False)), Accuracy)

    def record(self, model: Model, is_rtl: bool, outcome: Accuracy | str) -> None:
        earlier = [item for item in self._outcomes.values() if isinstance(item, Accuracy)]
        if isinstance(outcome, Accuracy) and earlier:  # one copy of the samples serves for all
            before = self._outcomes.get((model, is_rtl))
            harms = outcome.harms or (before.harms if isinstance(before, Accuracy) else None)
            outcome = replace(outcome, feed=earlier[0].feed, harms=harms)
        self._outcomes[model, is_rtl] = outcome

    def entries(self, history: History) -> list[Entry]:
        """The steps that were evaluated, and the current one."""
        models = {step.model for step in history.steps}
        self._outcomes = {key: item for key, item in self._outcomes.items() if key[0] in models}
        found = []
        for position, step in enumerate(history.steps):
            for is_rtl in (False, True):
                outcome = self._outcomes.get((step.model, is_rtl))
                if outcome is not None:
                    found.append(Entry(position, step, is_rtl, outcome))
            if position == history.position and not (found and found[-1].step is step):
                found.append(Entry(position, step, False, None))
        return found


def earlier_than(entries: Sequence[Entry], place: int) -> Entry | None:
    return next((entry for entry in reversed(entries[:place]) if entry.result), None)


def _figure(result: Accuracy) -> float | None:
    """The share that is followed from step to step."""
    if result.score.top1 is not None:
        return result.score.top1
    return result.reference.share if result.reference else None


class StepLine(NamedTuple):
    entry: Entry
    cells: tuple[str, ...]
    mark: tuple[str, str] | None
    drop: float = 0.0  # from the row above, if it is more than chance


def _line(entry: Entry, earlier: Entry | None, headings: Sequence[str]) -> StepLine:
    if (result := entry.result) is None:
        mark = None if entry.outcome is None else ("alert-circle", "error")
        return StepLine(entry, (entry.title, "–"), mark)
    now, before = _figure(result), _figure(earlier.result) if earlier and earlier.result else None
    change = None if now is None or before is None else now - before
    # A few samples on a rounding tie are no news. A standard error of the score is.
    spread = sqrt(before * (1 - before) / result.score.samples) if isinstance(before, float) else 0
    has_dropped = change is not None and change < -spread
    texts = {
        "Top-1": percent(result.score.top1),
        "Change": "" if change is None else f"{100 * change:+.2f}" if change else "0",
        "Top-5": percent(result.score.top5),
        "Agrees": percent(result.reference.share if result.reference else None),
    }
    mark = None
    if result.rtl and result.rtl.differing:
        mark = ("alert-circle", "error")
    elif has_dropped or result.doubts:
        mark = ("arrow-down-bold", "error") if has_dropped else ("alert", "warning")
    cells = (entry.title, *(texts[name] for name in headings))
    return StepLine(entry, cells, mark, -change if change and has_dropped else 0.0)


class StepTable(Table[StepLine]):
    HELP = _HELP

    def show_entries(self, entries: Sequence[Entry]) -> None:
        results = [entry.result for entry in entries if entry.result]
        scores = [result.score for result in results]
        is_shown = {
            "Top-1": not scores or any(score.top1 is not None for score in scores),
            "Agrees": any(result.reference for result in results),
            "Change": True,
            "Top-5": any(s.top5 is not None and (s.head.classes or 6) > 5 for s in scores),
        }
        order = ("Top-1", "Change", "Top-5", "Agrees") if is_shown["Top-1"] else is_shown
        headings = [name for name in order if is_shown[name]]
        lines = [_line(e, earlier_than(entries, at), headings) for at, e in enumerate(entries)]
        self.show_lines(("Step", *headings), lines)

    @property
    def largest_drop(self) -> Entry | None:
        worst = max(self.lines, key=lambda line: line.drop, default=None)
        return worst.entry if worst and worst.drop else None

    def mark_of(self, line: StepLine) -> tuple[str, str] | None:
        return line.mark

    def colour_of(self, row: int, column: int) -> str:
        line = self.lines[row]
        if line.entry.outcome is None:
            return "muted"
        return "error" if line.drop and self.headings[column] == "Change" else "text"
