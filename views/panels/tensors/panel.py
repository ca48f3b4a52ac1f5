"""The Tensors panel: the selected tensor's statistics, plots and values."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from PySide6.QtCore import Signal, SignalInstance
from PySide6.QtWidgets import QButtonGroup, QFormLayout, QStackedWidget, QToolButton, QWidget

from stitchboard.model.ir.tensor_data import is_real
from stitchboard.model.ir.value_types import shape_text
from stitchboard.model.support.errors import Error
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing, number, plural, printable
from stitchboard.passes.comparison.noise import decibels
from stitchboard.passes.comparison.values import TensorError, Way
from stitchboard.passes.edits.structure.context import stored_constant
from stitchboard.views.dialogs.constant import ConstantDialog
from stitchboard.views.panels.tensors.measured_tensor import (
    NOT_RUN,
    MeasuredTensor,
    TensorChoice,
    measure_tensor,
    staircase_of,
    tensor_choices,
    value_loader,
)
from stitchboard.views.panels.tensors.table import ValueTable
from stitchboard.views.state import DocumentState, Work
from stitchboard.views.widgets.controls import (
    Elided,
    button,
    column,
    configured,
    container,
    dropdown,
    label,
    next_turn,
    row,
    scrolling,
    show_line,
    tooltip,
)
from stitchboard.views.widgets.panel import Panel, hint
from stitchboard.views.widgets.plotting import plot_loader

HISTOGRAM, HEAT_MAP, TABLE, STAIRCASE, DIFFERENCE = VIEWS = (
    "Histogram", "Heat map", "Table", "Staircase", "Difference",
)  # fmt: skip
ALL_PAIRS = "All pairs"  # the one view that is of the whole comparison

_RUNNERS = (("Run", "run.again"), ("Choose the inputs…", "run.ask"))


class TensorsPanel(Panel):
    title = "Tensors"

    export_requested = Signal(object)  # a MeasuredTensor

    def __init__(self) -> None:
        super().__init__()
        self.subject: MeasuredTensor | None = None
        self.views: dict[str, Any] = {}
        self._offers: list[TensorChoice] = []
        self._wanted_view = self._view = HISTOGRAM
        self._drawing = next_turn(self, self._draw)
        self._compared: object = None
        self._awaited: str | None = None  # the run's name for a tensor to show once it is on offer
        self._selection: object = None
        self.chooser = dropdown("Tensor", (), maximumWidth=420)
        self.switches = {name: self._switch(name) for name in (*VIEWS, ALL_PAIRS)}
        group = QButtonGroup(self)
        for switch in self.switches.values():
            group.addButton(switch)
        self._export = button("Export…", lambda: self.export_requested.emit(self.subject), "small")
        self._replace = button("Replace…", self._ask_for_values, "small")
        self.banner = Elided()
        self.doubts = label(style="warning", wrap=True)
        self.doubts.hide()
        self._figures = QFormLayout(horizontalSpacing=10, verticalSpacing=2)
        self._figures.setContentsMargins(0, 0, 0, 0)
        self._side = scrolling(container(self._figures, "page"))
        self._side.setFixedWidth(226)
        self._side.setMinimumHeight(30)
        self._stack = QStackedWidget()
        self._stack.setMinimumSize(300, 30)
        self._hint = hint()
        self._runners = [
            button(title, partial(self.command_requested.emit, command), "small")
            for title, command in _RUNNERS
        ]
        runners = row(None, *self._runners, None)
        self._empty = container(column(None, self._hint, runners, None, gap=0))
        self._stack.addWidget(self._empty)
        top = row(self.chooser, *self.switches.values(), None, self._replace, self._export, gap=3)
        top.setStretch(0, 3)
        body = row(self._side, self._stack, gap=10)
        parts = (top, self.banner, self.doubts, body)
        self.setLayout(column(*parts, gap=5, margins=(10, 6, 8, 4), stretch=body))
        self.chooser.activated.connect(self._load)

    def _switch(self, name: str) -> QToolButton:
        switch = configured(QToolButton(), text=name, checkable=True)
        switch.clicked.connect(partial(self._choose_view, name))
        return switch

    def _ask_for_values(self) -> None:
        if self.state is not None and self._offers:
            name = self._offers[self.chooser.currentIndex()].name
            dialog = ConstantDialog(self.window(), self.state, name)
            dialog.chosen.connect(self.state.edit_requested)
            dialog.open()

    def connections(self, state: DocumentState) -> list[tuple[SignalInstance, object]]:
        signals = (state.scene_changed, state.selection_changed, state.results_changed)
        return [(signal, self.refresh) for signal in signals]

    def refresh(self) -> None:
        state = self.state
        if state is None or state.scene is None or not self.is_in_front:
            self.subject = None
            return
        kept, listed = self.chooser.currentIndex(), tensor_choices(state)
        is_same = [offer.name for offer in listed] == [offer.name for offer in self._offers]
        # A node keeps its roles when one of its constants gives way to a copy.
        roles = [[offer.role for offer in group] for group in (listed, self._offers)]
        is_same |= state.selection == self._selection and roles[0] == roles[1]
        self._offers, self._selection = listed, state.selection
        self.chooser.clear()
        self.chooser.addItems(
            [printable(f"{o.role}: {o.name}" if o.role else o.name) for o in listed]
        )
        has_values = (n for n, offer in enumerate(listed) if callable(value_loader(state, offer)))
        first = next(has_values, 0) if state.run is None else 0
        if state.comparison is not self._compared:
            self._compared, is_same = state.comparison, False
            if (comparison := state.comparison) is not None:
                is_one_fault = comparison.first is not None and not comparison.is_across_stages
                self._wanted_view = DIFFERENCE if is_one_fault else ALL_PAIRS
                self._awaited = comparison.first
        names = [state.name_in_run(offer.name) for offer in listed]
        if self._awaited is not None and self._awaited in names:
            first, is_same, self._awaited = names.index(self._awaited), False, None
        self.chooser.setCurrentIndex(kept if is_same else first)
        self._load()

    def _load(self) -> None:
        state = self.state
        assert state is not None
        offer = self._offers[self.chooser.currentIndex()] if self._offers else None
        load = value_loader(state, offer) if offer else "Click a wire or a node to see its values."
        self._announce(state, offer)
        is_constant = offer is not None and stored_constant(state.scope, offer.name) is not None
        self._replace.setVisible(is_constant and not state.read_only)
        self.switches[ALL_PAIRS].setVisible(state.comparison is not None)
        if state.comparison is not None and self._wanted_view == ALL_PAIRS:
            self._load_pairs(state)
            return
        if offer is None or isinstance(load, str):
            state.work_withdrawn.emit(self)
            self._say(str(load))
            return
        ran_as = state.name_in_run(offer.name)
        gap = state.comparison.gaps.get(ran_as) if state.comparison and ran_as else None
        if self.subject is None or self.subject.name != offer.name:
            self._say("Measuring…")
        steps, load_plots = staircase_of(state, offer.name), plot_loader()
        graph = state.graph_analysis
        seen = state.run.summaries.get(ran_as) if state.run and ran_as else None

        def work(progress: Progress) -> MeasuredTensor:
            load_plots(progress)
            return measure_tensor(offer, load, gap, steps, graph, seen, progress)

        state.work_requested.emit(
            Work(self, f"Measure {offer.name}", work, partial(self._take, state), self._refuse)
        )

    def _load_pairs(self, state: DocumentState) -> None:
        self.subject = None
        self._side.hide()
        self._export.setEnabled(False)
        for name, switch in self.switches.items():
            switch.setEnabled(True)
            switch.setVisible(name != STAIRCASE)
        self.switches[ALL_PAIRS].setChecked(True)
        if ALL_PAIRS in self.views:
            state.work_withdrawn.emit(self)
            self._show(ALL_PAIRS)
        else:
            state.work_requested.emit(Work(self, ALL_PAIRS, plot_loader(), self._take_plots))

    def _take_plots(self, _: None) -> None:
        if self._wanted_view == ALL_PAIRS:
            self._show(ALL_PAIRS)

    def _go_to_pair(self, error: TensorError) -> None:
        state, node = self.state, error.tensor.node
        if state is not None and node is not None and state.history.model.find(node.id):
            self._awaited = error.tensor.name
            state.go_to(state.history.model.graph.id, node.id)
            self.refresh()

    def _announce(self, state: DocumentState, offer: TensorChoice | None) -> None:
        text, style = "", "strong"
        if comparison := state.comparison:
            text = comparison.verdict
            if comparison.agrees:
                text, style = f"✓ Agrees with {comparison.against}. {comparison.verdict}", "success"
            elif comparison.is_across_stages and self._wanted_view == ALL_PAIRS:
                text = f"{comparison.output_noise} {comparison.verdict}".strip()
        if state.is_stale and not (offer and offer.facts.data and not text):
            text = "Stale: the model has changed since this run. F5 runs it again."
            style = "warning"
        show_line(self.banner, text, style)
        self.banner.setToolTip(tooltip(text, state.comparison.coverage if state.comparison else ""))
        doubts = state.comparison.doubts if state.comparison and not state.is_stale else ()
        if comparison and comparison.is_across_stages and self._wanted_view == ALL_PAIRS:
            doubts = doubts if len(doubts) > 1 else ()  # the one is about the first difference
        show_line(self.doubts, doubts[0] if doubts else "", "warning")
        self.doubts.setToolTip(tooltip(*doubts))

    def _refuse(self, fault: Error) -> None:
        self._say(f"The values cannot be read: {str(fault).rstrip('.')}.")

    def _say(self, text: str) -> None:
        self.subject = None
        self._hint.setText(text)
        self._stack.setCurrentWidget(self._empty)
        for runner in self._runners:
            runner.setVisible(text == NOT_RUN)
        self._side.hide()
        for control in (*(self.switches[name] for name in VIEWS), self._export):
            control.setEnabled(False)
        self.switches[DIFFERENCE].hide()
        self.switches[STAIRCASE].hide()

    def _take(self, state: DocumentState, subject: MeasuredTensor) -> None:
        if state is not self.state:
            return
        self.subject = subject
        while self._figures.rowCount():
            self._figures.removeRow(0)
        for name, text in _figures(subject):
            self._figures.addRow(label(name, "muted"), Elided(text))
        self._side.show()
        self._export.setEnabled(True)
        is_drawable = is_real(subject.values) and subject.values.size > 0
        usable = {
            HISTOGRAM: is_drawable,
            HEAT_MAP: is_drawable,
            TABLE: True,
            STAIRCASE: subject.staircase is not None,
            DIFFERENCE: is_drawable and subject.gap is not None and subject.gap.size > 0,
        }
        for name in VIEWS:
            self.switches[name].setEnabled(usable[name])
            self.switches[name].setVisible(usable[name] or name in VIEWS[:3])
        self._show(next(name for name in (self._wanted_view, *VIEWS) if usable.get(name)))

    def _choose_view(self, name: str) -> None:
        self._wanted_view = name
        if name == ALL_PAIRS or self.subject is None:
            self._load()
        else:
            self._show(name)

    def _show(self, name: str) -> None:
        self._view = name
        self.switches[name].setChecked(True)
        if name in self.views:
            self._draw()
        else:  # making it is work enough for one turn
            self.views[name] = _make_view(name)
            self._stack.addWidget(self.views[name])
            if name == ALL_PAIRS:
                self.views[name].chosen.connect(self._go_to_pair)
                self.views[name].opened.connect(partial(self._choose_view, DIFFERENCE))
            self._drawing.start()

    def _draw(self) -> None:
        name, state = self._view, self.state
        if name == ALL_PAIRS and state is not None and state.comparison is not None:
            offered = self._offers[self.chooser.currentIndex()].name if self._offers else ""
            shown = state.name_in_run(offered) if state.selection else None
            self._stack.setCurrentWidget(self.views[name])
            self.views[name].show_comparison(state.comparison, shown)
        if self.subject is None or self.state is None or name == ALL_PAIRS:
            return
        self._stack.setCurrentWidget(self.views[name])
        if name == STAIRCASE:
            steps = self.subject.staircase or ()
            self.views[name].show_steps(*steps, self.subject.worst_channel)
        elif name == TABLE:
            self.views[name].show_subject(self.state, self.subject)
        else:
            self.views[name].show_subject(self.subject)


def _make_view(name: str) -> QWidget:
    if name == TABLE:
        return ValueTable()
    from stitchboard.views.panels.tensors import errors, plots

    if name == ALL_PAIRS:
        return errors.ErrorView()
    if name in (HEAT_MAP, DIFFERENCE):
        return plots.HeatMap(compares=name == DIFFERENCE)
    return plots.HistogramPlot() if name == HISTOGRAM else plots.StaircasePlot()


def _range_text(*ends: float) -> str:
    return " to ".join(number(end) if end == int(end) else f"{end:.4g}" for end in ends)


def _figures(subject: MeasuredTensor) -> Iterator[tuple[str, str]]:
    facts, found, gap = subject.facts, subject.statistics, subject.gap
    yield "Shape", f"{shape_text(subject.values.shape)} {''.join(subject.layout)}"
    yield "Type", facts.type_text or str(subject.values.dtype)
    if gap is not None:
        differing = f"{gap.differing:,} of {gap.size:,}" if gap.size >= 0 else "another shape"
        if gap.way is not Way.DIRECT:
            yield "Compared", gap.way.value
        if gap.noise is not None:
            yield "SQNR", decibels(gap.noise.sqnr_db)
            yield "Cosine", f"{gap.noise.cosine:.7f}"
        yield "Differing", differing
        if gap.worst is not None:
            yield "Worst", f"{gap.largest:.4g} at {list(gap.worst)}"
    if found is None:
        if is_real(subject.values) and subject.values.size:
            infinities = subject.values.size - subject.nans
            yield "Not finite", f"{subject.nans:,} NaN, {infinities:,} infinite"
        return
    yield "Range" if facts.constant else "Seen", _range_text(found.minimum, found.maximum)
    if subject.proven is not None:
        yield "Proven", _range_text(*subject.proven)
    if subject.seen is not None and (dead := subject.seen.dead_channels):
        yield "Dead", f"{plural(len(dead), 'channel')}: {listing(dead, 64)}"
    yield "Mean", f"{found.mean:.4g}, std {found.deviation:.4g}"
    yield "Zeros", f"{found.zeros:,} ({found.zeros / found.size:.1%})"
    if found.nans or found.infinities:
        yield "Not finite", f"{found.nans:,} NaN, {found.infinities:,} infinite"
    if found.needed is not None:
        yield "Needs", f"{plural(found.needed.bits, 'bit')} ({found.needed})"
    elif found.distinct is not None and found.distinct < found.size:
        yield "Needs", f"{plural(max(1, (found.distinct - 1).bit_length()), 'bit')} as a code"
    if found.distinct is not None:
        yield "Distinct", plural(found.distinct, "value")
