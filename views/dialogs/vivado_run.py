"""What the Stitch and Deploy dialogs share: the choices, what stands in the way, and the script."""

from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

from PySide6.QtCore import QEvent, QTimer, Signal
from PySide6.QtWidgets import (
    QFileDialog,
    QFormLayout,
    QPlainTextEdit,
    QTabWidget,
    QWidget,
)

from stitchboard.model.design_target import BUILTIN_LAYERS, FINN_LAYERS
from stitchboard.model.ir.diagnostics import Diagnostic
from stitchboard.model.support.errors import UsageError
from stitchboard.model.support.wording import plural, printable
from stitchboard.passes.stitching.dialects import DIALECTS
from stitchboard.passes.stitching.preparation import Preparation
from stitchboard.passes.stitching.request import StitchRequest, parse_remaps
from stitchboard.views.dialogs.form import MARGINS, Dialog, PathField
from stitchboard.views.widgets.controls import (
    Field,
    button,
    column,
    configured,
    container,
    dropdown,
    label,
    row,
    show_line,
)
from stitchboard.views.widgets.panel import hint
from stitchboard.views.widgets.problem_rows import ProblemRows
from stitchboard.views.widgets.target import ClockBox, PartBox, Target, resources_text
from stitchboard.views.widgets.theme import fixed_font

_DIALECTS = {"": "The model's own"} | {name: name for name in DIALECTS}
_LAYERS = {"": "Automatic", FINN_LAYERS: "FINN's generated IP", BUILTIN_LAYERS: "Built-in layers"}
_SIDE_WIDTH = 390


class VivadoDialog(Dialog):
    """A dialog that is not modal, so that an obstacle can be mended while its list follows."""

    ACTION: ClassVar[str]
    EXPORT: ClassVar[tuple[str, str]]  # the button that runs no Vivado, and its tooltip
    WITHOUT_VIVADO: ClassVar[tuple[str, str]]  # the advice, and the start of the verdict
    NEEDS_VIVADO: ClassVar[bool] = True
    PARTS: ClassVar[str] = "A board from the list, or any part's name"

    changed = Signal()
    problem_chosen = Signal(object)
    fix_wanted = Signal(object)  # an Edit
    command_wanted = Signal(str)  # a command's id
    export_wanted = Signal()

    def __init__(self, parent: QWidget, name: str, target: Target, request: StitchRequest) -> None:
        super().__init__(parent, f"{self.ACTION} {printable(name)}")
        self._target = target
        self._has_vivado = False
        self._refusal = ""  # of the part or the clock that was last typed
        self.prepared: Preparation | None = None
        self._typing = QTimer(self, singleShot=True, interval=250)
        self._typing.timeout.connect(self.changed)
        self.vivado = label(wrap=True)
        self._without_vivado = self.offers_without_vivado()
        tools = button("Tools…", self.command("hardware.tools"), "small")
        tool_buttons = row(tools, *self._without_vivado, None)
        choices = column(self._form(request), self.vivado, tool_buttons, None, gap=10)
        side = container(choices, "dialog-page")
        for unknown in (self.vivado, *self._without_vivado):  # until Vivado has been looked for
            unknown.hide()
        side.setFixedWidth(_SIDE_WIDTH)
        self.verdict = label(wrap=True)
        self.export_button = button(self.EXPORT[0], self._export)
        self.export_button.setToolTip(self.EXPORT[1])
        self.start_button = button(self.ACTION, self._start, "primary")
        buttons = (self.export_button, button("Close", self.reject), self.start_button)
        bottom = row(self.verdict, *buttons, stretch=self.verdict)
        self.setLayout(column(row(side, self._tabs(), gap=14), bottom, gap=12, margins=MARGINS))
        self.resize(min(1140, parent.width() - 60), min(560, parent.height() - 60))
        target.changed.connect(self.outdate)
        target.refused.connect(self._refuse_part)
        self.outdate()

    def offers_without_vivado(self) -> list[QWidget]:
        return []

    def add_choices(self, form: QFormLayout, request: StitchRequest) -> None:
        """Adds the output folder's row, and the dialog's own around it."""
        form.addRow("Output folder", self.folder.with_button())

    def all_clear(self, prepared: Preparation) -> str:
        """What the preflight's tab says while it has no finding."""
        return "The design passes every check."

    def _form(self, request: StitchRequest) -> QFormLayout:
        self.part, self.clock = PartBox(self._target), ClockBox(self._target)
        self._resources = label(style="help", wrap=True)
        self._resources.setMinimumWidth(40)
        self.folder = PathField("Output folder", "", None, lambda: request.folder.parent)
        self.folder.setText(str(request.folder))
        self.layers = dropdown("Layers", _LAYERS.values(), _LAYERS[request.layers])
        self.dialect = dropdown("Dialect", _DIALECTS.values(), _DIALECTS[request.dialect])
        self.dialect.setToolTip("The FINN that generated the IP, for where its files do not tell")
        self.remaps = Field("; ".join(f"{old}={new}" for old, new in request.remaps))
        configured(
            self.remaps, accessibleName="Remap paths", placeholderText="/tmp/finn_dev=/data/build"
        )
        self.remaps.setToolTip("For IP from a container or another machine: OLD=NEW; OLD=NEW")
        self.form = form = QFormLayout(horizontalSpacing=10, verticalSpacing=7)
        self._locate = configured(button("Locate…", self._locate_build), enabled=False)
        self._locate.setToolTip("Show where the missing build folder is on this machine")
        self._megahertz = label(style="muted")
        own_parts = button("My parts…", self.command("hardware.parts"))
        form.addRow("Board or part", row(self.part, own_parts, stretch=self.part))
        form.addRow(self._resources)
        form.addRow("Clock period", row(self.clock, self._megahertz))
        self.add_choices(form, request)
        form.addRow("Layers", self.layers)
        form.addRow("FINN dialect", self.dialect)
        form.addRow("Remap paths", row(self.remaps, self._locate))
        self.finn_rows = (form.rowCount() - 2, form.rowCount() - 1)
        for field in (self.folder, self.remaps):
            field.textChanged.connect(self.outdate)
        for box in (self.layers, self.dialect):
            box.activated.connect(self.outdate)
        self.clock.lineEdit().textChanged.connect(self.outdate)
        self.part.answered.connect(self.outdate)
        return form

    def show_layers(self, layers: str) -> None:
        self.layers.setCurrentText(_LAYERS[layers])

    def _missing_build(self) -> str | None:
        found = self.prepared.errors if self.prepared else ()
        return next(
            (str(d.suggestion) for d in found if d.code == "stitch.missing" and d.suggestion), None
        )

    def _locate_build(self) -> None:
        old = self._missing_build()
        if old and (new := QFileDialog.getExistingDirectory(self, f"Where is {old} here?")):
            others = [part.strip() for part in self.remaps.text().split(";") if part.strip()]
            kept = (part for part in others if not part.startswith(f"{old}="))
            self.remaps.setText("; ".join((*kept, f"{old}={new}")))

    def command(self, name: str) -> Callable[[], object]:
        return lambda: self.command_wanted.emit(name)

    def _tabs(self) -> QTabWidget:
        self.rows = ProblemRows("Preflight", self._where)
        self.rows.chosen_problem.connect(self.problem_chosen)
        self.rows.fix_wanted.connect(self.fix_wanted)
        self._empty = hint()
        preflight = container(column(self.rows, self._empty), "panel")
        self.rows.hide()
        self.script = QPlainTextEdit(readOnly=True, lineWrapMode=QPlainTextEdit.LineWrapMode.NoWrap)
        configured(
            self.script,
            accessibleName="Script",
            placeholderText="There is a script once no obstacle is left.",
        )
        self.script.setFont(fixed_font())
        self.tabs = QTabWidget(documentMode=True)
        self.tabs.tabBar().setExpanding(False)
        self.tabs.addTab(preflight, "Preflight")
        self.tabs.addTab(self.script, "Script")
        return self.tabs

    def _where(self, problem: Diagnostic) -> str:
        return (self.prepared and self.prepared.hardware.label(problem)) or ""

    def request(self, finn_root: Path | None) -> StitchRequest:
        """The request that the form describes. Raises UsageError if it is incomplete."""
        if self.folder.path is None:
            raise UsageError("Choose an output folder.")
        return StitchRequest(
            self.folder.path.absolute(),
            self._target.part,
            self._target.clock_ns,
            layers=list(_LAYERS)[self.layers.currentIndex()],
            dialect=list(_DIALECTS)[self.dialect.currentIndex()],
            finn_root=finn_root,
            remaps=parse_remaps(self.remaps.text()),
        )

    def outdate(self) -> None:
        """Disables both buttons until the current choices have been checked."""
        part = self._target.part
        figures = f"{part.name}\n{resources_text(part)}"
        self._resources.setText(f"{self.PARTS}\n" if self.part.is_asking else figures)
        self._megahertz.setText(f"{1000 / self._target.clock_ns:,.4g} MHz")
        self._refusal = ""
        self.hold("Checking…", "muted")
        self._typing.start()

    def wait_for_board(self) -> None:
        self._empty.setText("The design is checked once it has a board.")
        choose = "Choose the board. The design will remember it."
        self.hold(self._refusal or choose, "error" if self._refusal else "muted")

    def changeEvent(self, event: QEvent) -> None:
        """Checks again on activation, since another program may have mended an obstacle."""
        super().changeEvent(event)
        is_back = event.type() == QEvent.Type.ActivationChange and self.isActiveWindow()
        if is_back and self.prepared is not None and self.prepared.errors:
            self.outdate()

    def _refuse_part(self, reason: str) -> None:
        """Keeps the click that left the part field from starting anything for the old part."""
        self.outdate()
        self._refusal = reason

    def _commit_typing(self, pressed: QWidget) -> bool:
        """Commits what is being typed, which a click does not do on macOS."""
        pressed.setFocus()
        return pressed.isEnabled()

    def _start(self) -> None:
        if self._commit_typing(self.start_button):
            self.accept()

    def _export(self) -> None:
        if self._commit_typing(self.export_button):
            self.export_wanted.emit()

    def hold(self, reason: str, style: str = "error") -> None:
        self.export_button.setEnabled(False)
        self.start_button.setEnabled(False)
        show_line(self.verdict, reason, style)

    def show_vivado(self, found: str, fault: str) -> None:
        self._has_vivado = not fault
        advice = f"{fault} {self.WITHOUT_VIVADO[0]}"
        text, style = (advice, "warning") if fault else (f"Vivado: {found}", "muted")
        show_line(self.vivado, text, style)
        for offer in self._without_vivado:
            offer.setVisible(bool(fault))

    def show_preparation(self, prepared: Preparation) -> None:
        if self._typing.isActive():
            return
        self.prepared, errors = prepared, len(prepared.errors)
        problems = prepared.diagnostics
        self.rows.show_problems(problems)
        self._empty.setVisible(not problems)
        self._empty.setText(self.all_clear(prepared))
        self.tabs.setTabText(0, f"Preflight ({len(problems):,})" if problems else "Preflight")
        if (text := prepared.script.text if prepared.script else "") != self.script.toPlainText():
            self.script.setPlainText(text)
        self._locate.setEnabled(self._missing_build() is not None)
        for control in (self.dialect, self.remaps):
            control.setEnabled(prepared.request.layers != BUILTIN_LAYERS)
        if errors:
            self.hold(f"{plural(errors, 'obstacle')}. {prepared.summary}")
            return
        if not self.clock.hasAcceptableInput():
            self.hold(
                f"The clock must be from {self.clock.minimum():g} to {self.clock.maximum():,g} ns."
            )
            return
        self.export_button.setEnabled(True)
        self.start_button.setEnabled(self._has_vivado or not self.NEEDS_VIVADO)
        lead = "Ready." if self._has_vivado else self.WITHOUT_VIVADO[1]
        if self._refusal:
            kept = f"The target is still {self._target.part.title} at {self._target.clock_ns:g} ns."
            show_line(self.verdict, f"{self._refusal} {kept}", "warning")
        else:
            show_line(self.verdict, f"{lead} {prepared.summary}", "success")
