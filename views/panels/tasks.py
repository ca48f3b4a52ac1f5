"""The Tasks panel: all background work, and the outcome and log of the chosen task."""

from bisect import bisect_left
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QRect, QSize, Qt, QTimer, QUrl, Signal
from PySide6.QtGui import QDesktopServices, QFontMetrics, QKeyEvent, QKeySequence, QPainter
from PySide6.QtWidgets import QApplication, QCheckBox, QToolButton, QWidget

from stitchboard.model.support.log import NOTABLE_LINES, RECENT_LINES, Level, Log, LogLine
from stitchboard.model.support.task import Task, TaskState
from stitchboard.model.support.wording import plural, printable
from stitchboard.views.widgets.controls import (
    Elided,
    button,
    clear,
    column,
    configured,
    container,
    icon,
    label,
    row,
    search_field,
    show_line,
    tooltip,
)
from stitchboard.views.widgets.panel import Panel, hint
from stitchboard.views.widgets.rows import Rows
from stitchboard.views.widgets.theme import fixed_font, theme

NodeName = Callable[[int], str]  # empty if the node is in no open model
_COLOURS = {
    Level.PLAIN: "text",
    Level.STAGE: "accent",
    Level.WARNING: "warning",
    Level.CRITICAL: "critical",
    Level.ERROR: "error",
}
_FILTERS = {
    Level.ERROR: ("alert-circle", "error"),
    Level.CRITICAL: ("alert-octagon", "critical warning"),
    Level.WARNING: ("alert", "warning"),
}
_MOST_LINES = RECENT_LINES + NOTABLE_LINES * len(Level)
_LONGEST_DETAIL = 420
_ROW_HEIGHT, _ROW_MARGINS = 19, 18
_LOOKS = {
    TaskState.RUNNING: ("progress-clock", "accent"),
    TaskState.DONE: ("check-circle", "success"),
    TaskState.FAILED: ("alert-circle", "error"),
    TaskState.CANCELLED: ("cancel", "muted"),
}
_LONGEST_OUTCOME = 320
_LEAST_LOG_HEIGHT = 32


class Standing(NamedTuple):
    """How a task's model stands to the one in front."""

    name: str = ""  # empty for a task that is of no model
    is_closed: bool = False
    is_behind: bool = False  # in another tab
    has_changed: bool = False  # since the task began

    def caveat(self, task: Task) -> str:
        """Why the task's outcome is not that of the model in front, if it is not."""
        if self.is_closed:
            return f"Of {self.name}, which is closed"
        then = " before it changed" * (self.has_changed and bool(task.outcome))
        where = ", in another tab" * self.is_behind
        return f"Of {self.name}{then}{where}" if then or where else ""


class _LogRows(Rows):
    def __init__(self, node_name: NodeName) -> None:
        super().__init__("Log", _ROW_HEIGHT, multiple=True)
        self.lines: list[LogLine] = []
        self._node_name = node_name
        self._font = fixed_font()

    def describe(self, row: int) -> tuple[str, ...]:
        return (self.lines[row].text,)

    def _link(self, line: LogLine, room: int) -> tuple[str, int]:
        """The link to the layer that the line names, and its width."""
        if name := "" if line.node is None else self._node_name(line.node):
            link = f"{name} ›"
            return link, min(self.fontMetrics().horizontalAdvance(link) + 2, room // 3)
        return "", 0

    def cuts(self, line: LogLine) -> bool:
        room = self.viewport().width() - _ROW_MARGINS
        link, width = self._link(line, room)
        needed = QFontMetrics(self._font).horizontalAdvance(line.text[:400].expandtabs(4))
        return needed + (width + 10 if link else 0) > room

    def paint_row(self, painter: QPainter, area: QRect, row: int) -> None:
        line = self.lines[row]
        link, width = self._link(line, area.width())
        if link:
            self.write(painter, area.adjusted(area.width() - width, 0, 0, 0), link, "accent", True)
            area = area.adjusted(0, 0, -width - 10, 0)
        painter.setFont(self._font)
        self.write(painter, area, line.text[:400].expandtabs(4), _COLOURS[line.level])

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            chosen = sorted(self.chosen())
            QApplication.clipboard().setText("\n".join(self.lines[row].text for row in chosen))
        else:
            super().keyPressEvent(event)


class LogView(QWidget):
    """A task's log as it is written, with a filter, a search and links to layers."""

    node_chosen = Signal(int)

    def __init__(self, node_name: NodeName) -> None:
        super().__init__()
        self._log = Log()
        self._seen = 0
        self.rows = _LogRows(node_name)
        self.filters = {level: self._filter(noun) for level, (_, noun) in _FILTERS.items()}
        self.search = search_field("Search the log", "Search the log")
        self.follows = configured(
            QCheckBox("Follow"), checked=True, toolTip="Stay at the newest line"
        )
        self._count, self._empty = label(style="muted"), hint()
        self._detail = label(wrap=True, selectable=True)
        self._detail.setContentsMargins(10, 2, 8, 4)
        self._detail.hide()
        controls = row(
            *self.filters.values(), self.search, self._count, self.follows, margins=(6, 0, 8, 0)
        )
        layout = column(controls, self.rows, self._empty, self._detail, gap=3)
        layout.setStretch(1, 1)
        layout.setStretch(2, 1)
        self.setLayout(layout)
        self.search.textChanged.connect(self._refilter)
        self.follows.toggled.connect(self._follow)
        self.rows.verticalScrollBar().actionTriggered.connect(self._scrolled)
        self.rows.verticalScrollBar().rangeChanged.connect(self._follow)
        self.rows.picked.connect(self._picked)

    def _filter(self, noun: str) -> QToolButton:
        switch = configured(
            QToolButton(), checkable=True, toolTip=f"Show only {noun}s", accessibleName=f"{noun}s"
        )
        switch.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        switch.toggled.connect(self._refilter)
        return switch

    def show_log(self, log: Log) -> None:
        if log is not self._log:
            self._log = log
            for switch in self.filters.values():
                switch.setChecked(False)
            self.search.clear()
            self.follows.setChecked(True)
            self._refilter()
        elif log.total != self._seen:
            self._take_new()

    def show_first_error(self) -> None:
        errors = (n for n, line in enumerate(self.rows.lines) if line.level is Level.ERROR)
        if self.follows.isChecked() and (number := next(errors, None)) is not None:
            self.follows.setChecked(False)
            self.rows.verticalScrollBar().setValue((number - 1) * _ROW_HEIGHT)

    def _refilter(self) -> None:
        self.rows.lines, self._seen = [], 0
        self.rows.reset_rows(0)
        self._detail.hide()
        self._take_new()

    def _take_new(self) -> None:
        rows, new = self.rows, self._log.lines(self._seen)
        self._seen = new[-1].number if new else self._seen
        levels = {level for level, switch in self.filters.items() if switch.isChecked()}
        wanted = self.search.text().lower()
        if levels or wanted:
            new = [n for n in new if n.level in (levels or _COLOURS) and wanted in n.text.lower()]
        chosen = [rows.lines[row].number for row in rows.chosen()[:1000]]
        lines, scroll = rows.lines + new, rows.verticalScrollBar()
        if len(lines) > _MOST_LINES:  # as the log itself does, keep what is notable
            early = [line for line in lines[:-RECENT_LINES] if line.level > Level.STAGE]
            lines = early[: _MOST_LINES - RECENT_LINES - 1000] + lines[-RECENT_LINES:]
        rows.lines, place = lines, scroll.value()
        rows.reset_rows(len(lines))
        places = (bisect_left(lines, number, key=lambda line: line.number) for number in chosen)
        rows.follow(row for row in places if row < len(lines) and lines[row].number in chosen)
        scroll.setValue(scroll.maximum() if self.follows.isChecked() else place)
        self.show_counts()

    def show_counts(self) -> None:
        log, shown = self._log, len(self.rows.lines)
        for level, (symbol, noun) in _FILTERS.items():
            count, switch = log.counts[level], self.filters[level]
            is_critical = level is Level.CRITICAL
            switch.setText(f"{count:,} critical" if is_critical else plural(count, noun))
            switch.setIcon(icon(symbol, _COLOURS[level] if count else "muted"))
        part = f"{shown:,} of " if shown < self._seen else ""
        self._count.setText(part + plural(self._seen, "line"))
        is_cut = log.total > RECENT_LINES
        self._count.setToolTip("Earlier plain lines are only in the log's file." * is_cut)
        self.rows.setVisible(shown > 0)
        self._empty.setVisible(shown == 0)
        self._empty.setText("No line matches." if log.total else "This task has written no log.")

    def _follow(self) -> None:
        if self.follows.isChecked():
            scroll = self.rows.verticalScrollBar()
            scroll.setValue(scroll.maximum())

    def _scrolled(self) -> None:
        scroll = self.rows.verticalScrollBar()
        self.follows.setChecked(scroll.sliderPosition() >= scroll.maximum())

    @property
    def _chosen_line(self) -> LogLine | None:
        chosen = self.rows.chosen()
        return self.rows.lines[chosen[0]] if len(chosen) == 1 else None

    def _picked(self) -> None:
        self.follows.setChecked(False)
        self._show_detail()
        if (line := self._chosen_line) is not None and line.node is not None:
            self.node_chosen.emit(line.node)

    def _show_detail(self) -> None:
        """Repeats a chosen line that is cut, if two rows stay in view. Its tooltip has it too."""
        line, detail = self._chosen_line, self._detail
        text = line.text[:_LONGEST_DETAIL] if line and self.rows.cuts(line) else ""
        show_line(detail, text, "muted")
        spare = self.height() - self.search.sizeHint().height() - 2 * _ROW_HEIGHT
        if detail.heightForWidth(self.width()) > spare:
            detail.hide()

    def resizeEvent(self, event: object) -> None:
        self._show_detail()


def clock_text(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
    return f"{minutes}:{rest:02}" if seconds >= 10 else f"{seconds:.1f} s"


def _status(task: Task) -> str:
    if task.state is not TaskState.RUNNING:
        return task.state
    return "Stopping…" if task.progress.cancelled else task.progress.stage or task.state


def _outcome_style(task: Task) -> str:
    if task.state is TaskState.FAILED:
        return "error"
    return "warning" if task.has_warning else "strong"


class _TaskRows(Rows):
    def __init__(self, standing: Callable[[Task], Standing]) -> None:
        super().__init__("Tasks", 42)
        self._standing = standing
        self.tasks: list[Task] = []
        self.setFixedWidth(216)

    def describe(self, row: int) -> tuple[str, ...]:
        task = self.tasks[row]
        name = "" if task.state is TaskState.RUNNING else printable(self._standing(task).name)
        return task.title, " · ".join(filter(None, (_status(task), name))), clock_text(task.seconds)

    def paint_row(self, painter: QPainter, area: QRect, row: int) -> None:
        task, (title, status, time) = self.tasks[row], self.describe(row)
        icon(*(("alert", "warning") if task.has_warning else _LOOKS[task.state])).paint(
            painter, QRect(area.left(), area.top() + 5, 16, 16)
        )
        first = QRect(area.left() + 22, area.top() + 3, area.width() - 22, 19)
        self.write(painter, first, title, "text", keep_end=True)
        second, width = first.translated(0, 17), self.fontMetrics().horizontalAdvance(time) + 2
        self.write(painter, second.adjusted(0, 0, -width - 6, 0), status, "muted")
        self.write(painter, second.adjusted(second.width() - width, 0, 0, 0), time, "muted")
        if task.state is TaskState.RUNNING:
            length = int(first.width() * task.progress.fraction)
            painter.fillRect(first.left(), area.bottom() - 2, length, 2, theme()["accent"])


class TasksPanel(Panel):
    title, starts_closed = "Tasks", True

    node_chosen = Signal(int)
    model_wanted = Signal(object)  # the task
    said = Signal(str)

    def __init__(
        self,
        listed: Callable[[], list[Task]],
        node_name: NodeName,
        standing: Callable[[Task], Standing],
    ) -> None:
        super().__init__()
        self._standing = standing
        self._listed = listed
        self._node_name = node_name
        self.chosen: Task | None = None
        self._is_pinned = False  # by the user, or by whoever started the task
        self._headed: object = None
        self.rows, self.log = _TaskRows(standing), LogView(node_name)
        self.outcome = label(wrap=True, selectable=True)
        self.advice = label(wrap=True, selectable=True)
        self._buttons = row()
        heading = column(self.outcome, self.advice, self._buttons, gap=3, margins=(10, 6, 8, 2))
        page = column(heading, self.log, gap=3, margins=(1, 0, 0, 0), stretch=self.log)
        self.log.setMinimumHeight(_LEAST_LOG_HEIGHT)  # so that a long outcome is not clipped
        self._page = container(page, "beside")  # whose border is in the margin
        self._empty = hint(
            "Work that takes a while is listed here with its log, such as stitching."
        )
        self.setLayout(layout := row(self.rows, self._page, self._empty, gap=0))
        layout.setStretch(1, 1)
        layout.setStretch(2, 1)
        self.rows.picked.connect(self._picked)
        self.log.node_chosen.connect(self.node_chosen)
        self._ticker = QTimer(self, interval=150)
        self._ticker.timeout.connect(self._tick)

    def minimumSizeHint(self) -> QSize:
        return QSize(300, super().minimumSizeHint().height())

    def choose(self, task: Task) -> None:
        self.chosen, self._is_pinned = task, True
        self.refresh()

    def _picked(self) -> None:
        for number in self.rows.chosen():
            self.choose(self.rows.tasks[number])

    def refresh(self) -> None:
        self._headed = None
        self.log.show_counts()
        self._tick()

    def _tick(self) -> None:
        if not self.is_in_front:
            self._ticker.stop()
            return
        self._ticker.start()
        tasks = self._listed()
        if tasks != self.rows.tasks:
            self.rows.tasks = tasks
            self.rows.reset_rows(len(tasks))
        if self.chosen not in tasks or not self._is_pinned:
            logged = (task for task in tasks if task.runs_a_tool)
            self.chosen, self._is_pinned = next(logged, tasks[0] if tasks else None), False
        self.rows.setVisible(bool(tasks))
        self._page.setVisible(bool(tasks))
        self._empty.setVisible(not tasks)
        if self.chosen is not None:
            self.rows.follow([tasks.index(self.chosen)])
            self.rows.viewport().update()
            self.log.show_log(self.chosen.progress.log)
            self._show_heading(self.chosen)

    def _show_heading(self, task: Task) -> None:
        progress, standing = task.progress, self._standing(task)
        is_running = task.state is TaskState.RUNNING
        outcome = " ".join(task.outcome.split()) or f"{task.title}: {_status(task)}"
        if len(outcome) > _LONGEST_OUTCOME:
            outcome = outcome[:_LONGEST_OUTCOME] + "…"
        if caveat := standing.caveat(task):
            outcome = f"{printable(caveat)}: {outcome}"
        if outcome != self.outcome.text() or self._headed is None:
            show_line(self.outcome, outcome, "muted" if caveat else _outcome_style(task))
            self.outcome.setToolTip(tooltip(task.outcome))
        folder, file = progress.folder, progress.log.file
        headed = (task, task.state, folder, file, task.again, len(task.offers), standing)
        if headed == self._headed:
            return
        self._headed = headed
        show_line(self.advice, task.advice, "muted" if caveat else "")
        if task.state is TaskState.FAILED:  # once the heading has its new height
            QTimer.singleShot(0, self, self.log.show_first_error)
        actions: dict[str, Callable[[], object]] = {}
        if is_running and task.can_cancel:
            actions["Cancel"] = task.cancel
        if standing.is_behind:
            actions["Go to its tab"] = lambda: self.model_wanted.emit(task)
        elif not (is_running or standing.is_closed) and task.again is not None:
            actions["Run on the model as it is now" if caveat else "Run again"] = task.again
        actions.update(task.offers)
        if folder is not None:
            actions["Open folder"] = lambda: self._open(folder)
        if file is not None:
            actions["Open full log"] = lambda: self._open(file)
        if self._buttons.indexOf(self.window().focusWidget() or self) >= 0:
            self.rows.setFocus()  # or Qt hands it to a field of another panel
        clear(self._buttons)
        for text, action in actions.items():
            self._buttons.addWidget(button(text, action, "small"))
        if (node := task.node) is not None and (name := self._node_name(node)):
            self._buttons.addWidget(
                Elided(f"Go to {name}", action=lambda: self.node_chosen.emit(node))
            )
        self._buttons.addStretch()

    def _open(self, path: Path) -> None:
        if not (path.exists() and QDesktopServices.openUrl(QUrl.fromLocalFile(path))):
            self.said.emit(f"This desktop could not open {path}.")
