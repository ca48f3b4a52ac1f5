"""The strip above the canvas: where the model stands, and the next step."""

from collections.abc import Mapping
from functools import partial
from itertools import groupby, islice

from PySide6.QtCore import QPoint, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QFont, QFontMetrics, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QFrame, QMenu, QPushButton, QSizePolicy, QWidget

from stitchboard.model.design_target import DesignTarget
from stitchboard.model.ir.edits import Edit, RunPass
from stitchboard.model.ir.records import Model
from stitchboard.model.support.wording import capitalised, printable
from stitchboard.passes.analysis.splits import split_text, splitting_nodes
from stitchboard.passes.flow.advice import advice_in
from stitchboard.passes.flow.stages import FlowStage, FlowStatus, NextStep
from stitchboard.passes.folding.adapter_edits import SIZE_AGAIN
from stitchboard.passes.folding.auto_fold import shortfall
from stitchboard.passes.lowering.reasons import Reason
from stitchboard.passes.partitioning.hardware import hardware_of
from stitchboard.views.state import DocumentState
from stitchboard.views.widgets import theme
from stitchboard.views.widgets.controls import (
    Elided,
    button,
    column,
    configured,
    container,
    label,
    row,
    scrolling,
    tooltip,
)

_INDENT = 18  # of a consequence, under its cause
_MOVES = {
    NextStep.IMPORT: ("Start lowering", "Makes weights integers, and quantisers thresholds."),
    NextStep.STREAMLINE: ("Streamline", "Absorbs scales and batch norms, and lowers convolutions."),
    NextStep.CONVERT: ("Make layers", "Turns the integer ops into hardware layers."),
    NextStep.LOWER: ("Lower again", "Takes what was added since into the hardware layers."),
    NextStep.SPECIALISE: ("Specialise", "Chooses HLS or RTL for each layer, for the chosen part."),
    NextStep.FOLD: ("Fold…", "Chooses PE and SIMD for a speed, or for a share of the device."),
    NextStep.MINIMISE: ("Minimise bits", "Narrows weights, sums and thresholds to their values."),
    NextStep.SIZE: ("Size FIFOs", "Finds depths in Verilator, since branches meet and must wait."),
    NextStep.FIFOS: ("Add FIFOs", "Puts a FIFO on each stream whose depth has been set."),
    NextStep.CONVERTERS: ("Add converters", "Puts a width converter wherever two streams differ."),
    NextStep.PARTITION: ("Partition", "Moves the hardware layers into a model of their own."),
    NextStep.OPEN: ("Open partition", "The next steps work on the hardware inside the partition."),
    NextStep.STITCH: ("Stitch…", "Joins the layers into one IP block in Vivado."),
    NextStep.DEPLOY: ("Deploy…", "Makes a bitfile and a driver for a Zynq board."),
}
_LINKS = {
    NextStep.SIZE: ("Size FIFOs", "Their depths are for an earlier folding"),
    NextStep.SCALE: ("Scale input…", "Let the hardware take raw pixels, and scale them itself"),
    NextStep.TOP_K: ("Add TopK…", "Let the hardware give the best labels, and not the scores"),
    NextStep.COMPILE: ("Compile…", "Take all the steps at once, for a board and a speed"),
}
_READY = (NextStep.PARTITION, NextStep.STITCH, NextStep.DEPLOY)
_NO_BITFILE = "The folder is written. Deployed lights up once Vivado has built the bitfile here."
_BAR, _GAP = 3, 10  # the height of the bar under a stage, and the least room between names
_WIDEST_GAP, _BAR_GAP, _SPACING = 26, 3, 10
_MARGINS = (12, 4, 8, 5)
_WIDTH, _TALLEST = 440, 420
_NARROWEST = 340  # links give way, so that the strip never widens the window
_MOST_ROWS = 100
_MOST_FOR_A_CAUSE = 12  # so that the consequences of one do not push the next out of reach


class _Stages(QWidget):
    """The stages' names over a bar, filled up to this one. If room is short, only it is named."""

    def __init__(self) -> None:
        super().__init__()
        self.stage = FlowStage.EXPORT
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)

    def show_stage(self, stage: FlowStage) -> None:
        self.stage = stage
        self.setAccessibleName(self._place)
        self.setToolTip(tooltip(self._place, " › ".join(map(_title, FlowStage))))
        self.update()

    @property
    def _place(self) -> str:
        return f"Stage {self.stage.value} of {len(FlowStage)}: {_title(self.stage)}"

    def sizeHint(self) -> QSize:
        """The size at which every stage has its name."""
        width = sum(self._width(_title(stage), stage) for stage in FlowStage)
        return QSize(width, self.minimumSizeHint().height())

    def minimumSizeHint(self) -> QSize:
        return QSize(self._width(self._place, self.stage), self.fontMetrics().height() + _BAR + 3)

    def _font(self, stage: FlowStage) -> QFont:
        return theme.font(12, QFont.Weight.DemiBold if stage is self.stage else QFont.Weight.Normal)

    def _width(self, text: str, stage: FlowStage) -> int:
        return QFontMetrics(self._font(stage)).horizontalAdvance(text) + _GAP

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, colours, count = QPainter(self), theme.theme(), len(FlowStage)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        spare = (self.width() - self.sizeHint().width()) / count
        short, left, top = self.minimumSizeHint().width(), 0.0, self.height() - _BAR - 1

        def write(text: str, stage: FlowStage, width: float) -> None:
            painter.setFont(self._font(stage))
            painter.setPen(colours["text" if stage is self.stage else "muted"])
            painter.drawText(QRectF(left, 0, width, top), Qt.AlignmentFlag.AlignCenter, text)

        if spare < 0:
            write(self._place, self.stage, short)
        for stage in FlowStage:
            width = short / count
            if spare >= 0:
                width = self._width(_title(stage), stage) + min(spare, _WIDEST_GAP - _GAP)
                write(_title(stage), stage, width - _BAR_GAP)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(colours["accent" if stage <= self.stage else "border"])
            painter.drawRoundedRect(QRectF(left, top, width - _BAR_GAP, _BAR), 1.5, 1.5)
            left += width


def _title(stage: FlowStage) -> str:
    return stage.name.capitalize()


class FlowStrip(QWidget):
    move_requested = Signal(object)
    simulation_requested = Signal()
    toggled = Signal()  # it has come or gone
    advice_taken = Signal(object)  # an Edit

    def __init__(self, state: DocumentState) -> None:
        super().__init__()
        configured(self, objectName="strip", accessibleName="Flow")
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        self.standing: FlowStatus | None = None
        self._state = state
        self._stages = _Stages()
        self._software = button("", self.show_reasons, "link")
        self._simulate = button("Simulate", self.simulation_requested.emit, "link")
        self._simulate.setToolTip("Check the design in Verilator before Vivado runs")
        self._links = {
            step: configured(
                button(title, partial(self.move_requested.emit, step), "link"), toolTip=help
            )
            for step, (title, help) in _LINKS.items()
        }
        self.target = DesignTarget()
        self._mending = NextStep.FOLD  # what would help a design that misses its target
        self._missed = button("Target missed", self._mend, "missed")
        self._simulated: tuple[Model | None, int | None] = None, None
        self._deployed: tuple[Model | None, bool] = None, False  # and whether with a bitfile
        self._unbuilt = configured(
            label("Folder written, no bitfile", "muted"), toolTip=_NO_BITFILE
        )
        self._next = button("", self._request, "primary")
        self._next.setStyleSheet("padding: 3px 12px;")
        self._more = button("More…", self._offer_more, "link")
        self._more.setToolTip("Other steps that suit this model")
        self._overflow: list[QPushButton] = []  # the links that apply, but have no room
        # The document shows these a row lower, where they leave the stages their names.
        self.findings = container(row(self._unbuilt, self._missed, self._software, gap=_SPACING))
        self.findings.hide()
        links = (self._simulate, *self._links.values(), self._more)
        self.setLayout(row(self._stages, *links, self._next, gap=_SPACING, margins=_MARGINS))
        self.setMinimumSize(_NARROWEST, self._next.sizeHint().height() + 9)
        self.hide()
        state.history_changed.connect(self._follow_history)
        self._model = state.history.model

    def show_standing(self, standing: FlowStatus | None) -> None:
        """Shows the stage and the next step of the current model."""
        self.standing, self._model = standing, self._state.history.model
        if self.isHidden() != (standing is None):
            for part in (self, self.findings):
                part.setHidden(standing is None)
            self.toggled.emit()
        if standing is None:
            return
        is_written, has_bitfile = self._model is self._deployed[0], self._deployed[1]
        self._stages.show_stage(
            FlowStage.DEPLOYED if is_written and has_bitfile else standing.stage
        )
        self._unbuilt.setVisible(is_written and not has_bitfile)
        analysis = self._state.analysis
        split = split_text(splitting_nodes(analysis)) if analysis else ""
        count = f"{len(standing.reasons):,} in software"
        self._software.setText(f"Split: {count}" if split else count)
        self._software.setToolTip(tooltip(split, "Why each of these nodes is no hardware layer"))
        self._next.setVisible(standing.move is not None)
        if standing.move is not None:
            title, help = _MOVES[standing.move]
            self._next.setText(title)
            self._next.setToolTip(tooltip(f"Next step. {help}"))
        self._fit()

    def _shortfall(self, standing: FlowStatus) -> str:
        """How the target is missed, by the estimate or else by a simulation of this snapshot."""
        analysis, (model, simulated) = self._state.analysis, self._simulated
        if analysis is None or standing.stage < FlowStage.FOLDED or not self.target.fps:
            return ""
        hardware = hardware_of(analysis).main
        if text := shortfall(max(hardware.cycles.values(), default=0), self.target):
            self._mending = NextStep.FOLD
            return f"{text} Click to fold it again."
        self._mending = NextStep.COMPILE
        text = shortfall(simulated if model is self._model else None, self.target)
        return text and f"{text} That is in simulation. Click to size and fold it by Compile."

    def _has_stale_depths(self) -> bool:
        """Whether it was refolded since its FIFOs were sized, and not found fast enough since."""
        history, (simulated, cycles) = self._state.history, self._simulated
        is_fast = bool(cycles) and not shortfall(cycles, self.target)
        for step in reversed(history.steps[: history.position + 1]):
            is_sizing = isinstance(step.edit, RunPass) and step.edit.name == NextStep.SIZE.value
            if is_sizing or (is_fast and step.model is simulated):
                return False
            if SIZE_AGAIN in step.notes:
                return True
        return False

    def _fit(self) -> None:
        """Shows the links that apply, the most needed first. Those without room go under More."""
        if (standing := self.standing) is None:
            return
        missed, links = self._shortfall(standing), self._links
        is_ready = standing.stage is FlowStage.FOLDED and standing.move in _READY
        self._missed.setToolTip(tooltip(missed))
        self._missed.setVisible(bool(missed))
        self._software.setVisible(bool(standing.reasons))
        applies = {
            links[NextStep.SIZE]: is_ready and self._has_stale_depths(),
            links[NextStep.COMPILE]: standing.stage < FlowStage.STITCHED and not is_ready,
            self._simulate: is_ready and self._simulated[0] is not self._model,
            **{links[step]: step in standing.offers for step in (NextStep.SCALE, NextStep.TOP_K)},
        }
        shown, self._overflow = [link for link in applies if applies[link]], []
        kept = (links[NextStep.SIZE], links[NextStep.COMPILE])
        while (
            not self._has_room(shown, self._stages.sizeHint()) and shown and shown[-1] not in kept
        ):
            self._overflow.insert(0, shown.pop())
        while not self._has_room(shown, self._stages.minimumSizeHint()) and shown:
            self._overflow.insert(0, shown.pop())
        for link in applies:
            link.setVisible(link in shown)
        self._more.setVisible(bool(self._overflow))

    def _has_room(self, links: list[QPushButton], stages: QSize) -> bool:
        others = [self._more] * bool(self._overflow) + [self._next] * (not self._next.isHidden())
        taken = sum(link.sizeHint().width() + _SPACING for link in (*links, *others))
        return stages.width() + taken + _MARGINS[0] + _MARGINS[2] <= self.width()

    def _offer_more(self) -> None:
        menu = configured(QMenu(self), toolTipsVisible=True)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for link in self._overflow:
            menu.addAction(link.text(), link.click).setToolTip(link.toolTip())
        menu.popup(self._more.mapToGlobal(self._more.rect().bottomLeft()))

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit()

    def _mend(self) -> None:
        self.move_requested.emit(self._mending)

    def note_simulated(self, model: Model, cycles_per_frame: int | None) -> None:
        self._simulated = model, cycles_per_frame
        self._fit()

    def note_deployed(self, model: Model, has_bitfile: bool) -> None:
        """Shows the last stage, or what it lacks, while this snapshot is the current one."""
        self._deployed = model, has_bitfile
        if self.standing is not None:
            self.show_standing(self.standing)

    def _follow_history(self) -> None:
        if self._state.history.model is not self._model:
            self.standing = None  # until the new one is known, the button asks for nothing

    def _request(self) -> None:
        if self.standing is not None:
            self.move_requested.emit(self.standing.move)

    def show_reasons(self, only: int | None = None, place: QPoint | None = None) -> None:
        """Opens a pop-up that says why nodes are in software: all, or `only` and its cause."""
        if self.standing is not None:
            reasons = self.standing.reasons
            if only in reasons:
                reasons = {key: reasons[key] for key in (reasons[only].cause, only) if key}
            popup = ReasonsPopup(self, self._state, reasons)
            popup.advice_taken.connect(self.advice_taken)
            corner = self.findings.mapToGlobal(self.findings.rect().bottomRight())
            popup.open_at(place or corner - QPoint(popup.width(), 0))


class ReasonsPopup(QFrame):
    advice_taken = Signal(object)  # an Edit

    def __init__(
        self, parent: QWidget, state: DocumentState, reasons: Mapping[int, Reason]
    ) -> None:
        super().__init__(parent, Qt.WindowType.Popup)
        configured(self, objectName="palette", accessibleName="Nodes in software")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._state = state
        model = state.history.model
        scope, rows = model.scopes[model.graph.id], column(gap=10, margins=(12, 12, 12, 12))
        groups = groupby(reasons.items(), key=lambda item: item[1].cause or item[0])
        few = (item for _, group in groups for item in islice(group, _MOST_FOR_A_CAUSE))
        shown = list(islice(few, _MOST_ROWS))
        first_usual = next((key for key, reason in shown if reason.is_usual), None)
        for key, reason in shown:
            if key == first_usual and key != shown[0][0]:
                rows.addWidget(label("Usual on the host", "muted"))
            name = scope.label(model.graph.nodes[model.graph.index.position[key]])
            link, style = (
                Elided(name, action=partial(self._go_to, key)),
                "muted" * bool(reason.cause),
            )
            sentence = label(printable(f"{capitalised(reason.text)}."), style, wrap=True)
            indent = _INDENT if reason.cause else 0
            lines = column(link, sentence, gap=2, margins=(indent, 0, 0, 0))
            if advice := advice_in(reason.text):
                take = button(advice.label, partial(self._take, advice.edit), "small")
                lines.addLayout(row(take, None))
            rows.addLayout(lines)
        if len(reasons) > len(shown):
            more = f"{len(reasons) - len(shown):,} more. Right-click a node to see its reason."
            rows.addWidget(label(more, "muted"))
        page = container(rows)
        self.setLayout(column(scrolling(page)))
        page.ensurePolished()
        self.setFixedSize(_WIDTH, min(_TALLEST, page.heightForWidth(_WIDTH - 2) + 4))

    def open_at(self, place: QPoint) -> None:
        """Opens as near to `place` as the screen allows."""
        room = self.screen().availableGeometry()
        self.move(
            max(room.left(), min(place.x(), room.right() - self.width())),
            max(room.top(), min(place.y(), room.bottom() - self.height())),
        )
        self.show()

    def _take(self, edit: Edit) -> None:
        self.close()
        self.advice_taken.emit(edit)

    def _go_to(self, node: int) -> None:
        self.close()
        self._state.go_to(self._state.history.model.graph.id, node)
