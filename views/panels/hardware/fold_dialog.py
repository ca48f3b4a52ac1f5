"""Asks what to fold for, and shows the outcome before it is applied."""

from functools import partial
from typing import Any

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import (
    QButtonGroup,
    QDialogButtonBox,
    QDoubleSpinBox,
    QRadioButton,
    QSpinBox,
    QWidget,
)

from stitchboard.model.ir.edits import RunPass
from stitchboard.model.support.errors import Error, PassError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import capitalised, listing, printable
from stitchboard.passes.folding.auto_fold import AutoFold, excess_text, use_text
from stitchboard.passes.folding.estimates import figure, frame_rate, rate_text
from stitchboard.passes.folding.problem import OBJECTIVES, Solution
from stitchboard.views.dialogs.form import FormDialog
from stitchboard.views.dialogs.pass_options import title_of
from stitchboard.views.panels.hardware.session import FoldingSession
from stitchboard.views.state import Work
from stitchboard.views.widgets.controls import (
    button,
    column,
    configured,
    dropdown,
    label,
    row,
    show_line,
)
from stitchboard.views.widgets.target import ClockBox, LayersBox, PartBox

_OBJECTIVES = ("LUTs", "The shares of LUT, BRAM, URAM and DSP, summed")
_CAP = title_of("max_weight_bits")
_PAUSE_MS = 200


class _Amount(QDoubleSpinBox):
    edited = Signal()  # unlike valueChanged, which Qt also sends for a mere Enter

    def __init__(self, name: str, unit: str, span: tuple[float, float], decimals: int = 0) -> None:
        super().__init__(suffix=f" {unit}", decimals=decimals)
        configured(self, accessibleName=name, minimumWidth=180, maximumWidth=180)
        self.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
        self.setRange(*span)
        self._announced = self.value()
        self.valueChanged.connect(self._announce)
        self.lineEdit().textEdited.connect(self.edited)

    def _announce(self, value: float) -> None:
        if value != self._announced:
            self._announced = value
            self.edited.emit()

    def textFromValue(self, value: float) -> str:
        return self.locale().toString(value, "g", 15).replace(self.locale().groupSeparator(), "")


class FoldDialog(FormDialog):
    def __init__(self, parent: QWidget, session: FoldingSession, has_board: bool) -> None:
        super().__init__(parent, "Fold automatically", "Fold")
        assert session.estimate is not None
        self._session = session
        goal, clock = session.goal, session.target.clock_ns
        cycles = session.target_cycles or session.estimate.max_cycles or 1
        self.amounts = {
            "target_fps": _Amount("Frames per second", "frames/s", (0.001, 1e10), 3),
            "target_cycles": _Amount("Cycles", "cycles", (1, 1e14)),
            "share": _Amount("Share of the device", "%", (1, 100)),
        }
        values = (goal.fps or int(frame_rate(cycles, clock)) or 1, cycles, goal.share * 100)
        titles = ("The cheapest that reaches", "The cheapest within", "The fastest that fits in")
        self.aims, lines = QButtonGroup(self), []
        for place, (amount, value) in enumerate(zip(self.amounts.values(), values, strict=True)):
            choice = configured(QRadioButton(titles[place]), minimumWidth=200)
            self.aims.addButton(choice, place)
            amount.setValue(value)
            amount.edited.connect(partial(self._typed, choice))
            lines.append(row(choice, amount, None))
        first = 0 if goal.fps else 1 if goal.cycles else 2
        self.aims.button(first).setChecked(True)
        self.objective = dropdown("Minimise", _OBJECTIVES)
        self.cap = QSpinBox(maximum=8191, suffix=" bits")
        self.cap.setSpecialValueText("No limit")
        configured(self.cap, accessibleName=_CAP)
        self._layers = ""
        self._follow_layers()
        locked = listing((stage.label for stage in session.locked_stages), 3)
        self.outcome = label(wrap=True)
        self.outcome.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.outcome.setContentsMargins(0, 5, 0, 0)  # level with its caption
        self.outcome.setMinimumHeight(5 * self.fontMetrics().lineSpacing())
        self.go.setObjectName("primary")
        self.way_out = button("Aim for the best instead", self._aim_for_best)
        self.part = PartBox(target := session.target)
        self.form.addRow("Target", row(self.part, ClockBox(target), LayersBox(target), None))
        self.form.addRow("Folding", column(*lines))
        self.form.addRow("Minimise", self.objective)
        self.form.addRow(_CAP, row(self.cap, label("for each PE of an MVAU", "muted"), None))
        unlocked = "No layer. Lock layers in the Hardware panel."
        self.form.addRow("Locked", label(printable(locked) or unlocked, "muted", wrap=True))
        self.form.addRow("Outcome", self.outcome)
        self.buttons.addButton(self.way_out, QDialogButtonBox.ButtonRole.ResetRole)
        self._best = 0
        # Choices: those whose outcome is on show, and those to apply once it is.
        self._previewed: dict[str, Any] | None = None
        self._accepted: dict[str, Any] | None = None
        self._pause = QTimer(self, singleShot=True)
        self._pause.timeout.connect(self._search)
        for signal in (self.aims.idToggled, self.objective.activated, self.cap.valueChanged):
            signal.connect(self._changed)
        session.changed.connect(self._changed)
        session.target.refused.connect(self._refuse_part)
        self.finished.connect(self._finish)
        self.part.answered.connect(self._changed)
        amount = list(self.amounts.values())[first]
        amount.setFocus()
        amount.selectAll()
        if not has_board:
            self.part.ask()
        self._changed()
        self._pause.start(0)

    def _follow_layers(self) -> None:
        """Shows the defaults of other layers, when those are chosen."""
        if self._layers != self._session.target.layers:
            self._layers = self._session.target.layers
            self.objective.setCurrentIndex(OBJECTIVES.index(self._session.objective))
            self.cap.setValue(self._session.weight_cap)

    def _typed(self, choice: QRadioButton) -> None:
        choice.setChecked(True)
        self._changed()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Sends a digit that is typed on a radio button to the amount beside it."""
        if event.text().isdecimal() and isinstance(choice := self.focusWidget(), QRadioButton):
            amount = list(self.amounts.values())[self.aims.id(choice)]
            amount.setFocus()
            amount.selectAll()
            amount.keyPressEvent(event)
        else:
            super().keyPressEvent(event)

    def _aims(self) -> dict[str, Any]:
        name, amount = list(self.amounts.items())[self.aims.checkedId()]
        value = {"share": amount.value() / 100, "target_cycles": int(amount.value())}
        return {
            name: value.get(name, amount.value()),
            "objective": OBJECTIVES[self.objective.currentIndex()],
            "max_weight_bits": self.cap.value(),
        }

    def _choices(self) -> dict[str, Any]:
        target = self._session.target
        built = {"part": target.part, "clock_ns": target.clock_ns, "layers": target.layers}
        return self._aims() | built

    def accept(self) -> None:
        """Accepts once the outcome is shown. The dialog stays open if there is none."""
        if isinstance(typing := self.focusWidget(), PartBox | ClockBox):
            typing.clearFocus()  # which takes what was typed; on macOS a click on Fold does not
        if self._previewed == self._choices():
            super().accept()
        elif self.go.isEnabled():
            self._accepted = self._choices()
            self._search()

    def _refuse_part(self, reason: str) -> None:
        """Disables Fold, or the click that ended the typing would fold for the earlier part."""
        self._changed()
        self.refuse(reason)
        self.go.setEnabled(False)

    def _changed(self) -> None:
        self._follow_layers()
        self._session.state.work_withdrawn.emit(self)
        self._previewed = None
        if self._accepted != self._choices():
            self._accepted = None
        self.refuse("")
        is_asking = self.part.is_asking
        self._say(["Choose the board." if is_asking else "Searching…"], "muted")
        self.way_out.hide()
        self.go.setEnabled(not is_asking)
        self._pause.start(0 if self._accepted else _PAUSE_MS)

    def _search(self) -> None:
        self._pause.stop()
        if self.part.is_asking:
            return
        if self._session.update() and (estimate := self._session.estimate) is not None:
            chosen = AutoFold(**self._session.fold_options(**self._aims()))
            analysis = estimate.design.analysis

            def solve(progress: Progress) -> tuple[Solution, str]:
                problem, found = chosen.solve(analysis, progress)
                return found, chosen.remark(problem, found)

            work = Work(self, "Folding", solve, self._show, self._explain)
            self._session.state.work_requested.emit(work)

    def _show(self, outcome: tuple[Solution, str]) -> None:
        estimate, clock = self._session.estimate, self._session.target.clock_ns
        assert estimate is not None
        (found, remark), part = outcome, estimate.design.part
        now = estimate.fps(clock)
        lines = [
            estimate.pace_text(found.cycles, clock),
            self._session.hedge + use_text(found, part),
        ]
        if now and estimate.is_timed_fully:
            luts = figure(estimate.built_total["LUT"], bool(estimate.caveat("LUT")))
            lines.append(f"Now: {rate_text(now)}, {luts} LUT")
        caution = excess_text(found, part) or estimate.split
        self._say([*lines, caution or remark], "warning" if caution else "")
        self._previewed = self._choices()
        self.go.setEnabled(True)
        if self._accepted == self._previewed:
            super().accept()

    def _say(self, lines: list[str], style: str) -> None:
        lines = [line.replace("max_weight_bits=", f"{_CAP} at ") for line in lines]
        show_line(self.outcome, lines[0], style)
        self.outcome.setText("\n".join(map(printable, lines)))

    def _explain(self, fault: Error) -> None:
        message, fix = str(fault), fault.fix if isinstance(fault, PassError) else None
        self._say([capitalised(message)], "error")
        self._accepted = None
        self.go.setEnabled(False)
        if fix is not None and isinstance(fix.edit, RunPass):
            self._best = int(str(fix.edit.options["target_cycles"]))
            self.way_out.show()

    def _aim_for_best(self) -> None:
        self.amounts["target_cycles"].setValue(self._best)
        self.aims.button(1).setChecked(True)

    def _finish(self, is_accepted: int) -> None:
        session, aims = self._session, self._aims()
        self._pause.stop()
        session.changed.disconnect(self._changed)
        session.target.refused.disconnect(self._refuse_part)
        session.state.work_withdrawn.emit(self)
        if is_accepted and session.estimate is not None:
            session.aim(
                fps=aims.get("target_fps"),
                cycles=aims.get("target_cycles"),
                share=self.amounts["share"].value() / 100,
            )
            # What was left as it is goes on following the choice of layers.
            shown = {"objective": session.objective, "max_weight_bits": session.weight_cap}
            session.aim(**{name: aims[name] for name in shown if aims[name] != shown[name]})
            session.fold(**aims)
