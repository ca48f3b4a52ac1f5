"""The dialog for a pass's options, with a preview of its changes."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from stitchboard.model.ir.edits import RunPass
from stitchboard.model.support.errors import Error, PassError, VerificationError
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.core.contract import Option, Pass
from stitchboard.passes.registry import build_pass
from stitchboard.views.dialogs.changes import Changes, ChangesDialog
from stitchboard.views.dialogs.form import PathField
from stitchboard.views.widgets.controls import (
    Dropdown,
    Field,
    button,
    clear,
    column,
    configured,
    label,
    row,
    show_line,
    tooltip,
)

_TITLES = {
    "clock_ns": "Clock (ns)",
    "constants": "Merge constants",
    "global_names": "Use global names",
    "k": "Labels",
    "keep": "Keep unique names",
    "lock": "Locked layers",
    "max": "Maximum",
    "max_bits": "Most bits",
    "max_bytes": "Most bytes",
    "max_weight_bits": "Most weight bits",
    "min": "Minimum",
    "min_elements": "Fewest values",
    "narrow": "Narrow range",
    "nodes": "Merge nodes",
    "part": "Board or part",
    "path": "File",
    "quantisers": "Fold quantisers",
    "remap": "Remap entries",
    "shallow": "Add shallow FIFOs",
    "share": "Device share",
    "std": "Standard deviation",
    "target_fps": "Target frames/s",
    "to": "FINN",
}
_UNSET = "not given"
UNVERIFIED = "Apply without verifying"


def title_of(name: str) -> str:
    return _TITLES.get(name) or name.replace("_", " ").capitalize()


def with_titles(text: str, options: Iterable[Option]) -> str:
    """Rewords the names of options in a sentence, other than those that are plain words."""
    for name in (option.name for option in options if "_" in option.name):
        text = re.sub(rf"\b(?:a )?{name}\b", title_of(name).lower(), text)
    return text


class PassDialog(ChangesDialog):
    """A form made from the pass's declaration, beside the preview."""

    preview_wanted = Signal(object)  # a RunPass
    fix_wanted = Signal(object)  # an Edit
    unverified_wanted = Signal(object)  # a RunPass

    def __init__(
        self,
        parent: QWidget,
        chosen: type[Pass],
        analysis: Callable[[], Analysis],
        selection: tuple[int, ...],
        given: Mapping[str, object],
        folder: Callable[[], Path],
    ) -> None:
        """`given` has the options that the design's target fills in."""
        super().__init__(parent, chosen.title)
        self._given, self._folder = given, folder
        self._pass, self._analysis, self._selection = chosen, analysis, selection
        self._is_previewed = False
        self._accepted: RunPass | None = None  # to apply once its preview is there
        self._typing = QTimer(self, singleShot=True, interval=300)
        self._typing.timeout.connect(lambda: self.preview_wanted.emit(self.edit))
        self.top.addWidget(label(chosen.summary(), "muted", wrap=True))
        self.editors = {option.name: self._editor(option) for option in chosen.options()}
        scopes = {0: "selection (there is none)", 1: "selected node"}
        scope = scopes.get(len(selection), f"{len(selection):,} selected nodes")
        self.selected_only = configured(QCheckBox(f"Only on the {scope}"), enabled=bool(selection))
        self.selected_only.toggled.connect(self.changed)
        self.explanation = label(wrap=True)
        self._fix_buttons = column()  # an empty row would have the text above measured at no width
        self.top.addWidget(self.selected_only)
        self.selected_only.setVisible(chosen.takes_selection)
        self.foot.addWidget(self.explanation)
        self.foot.addLayout(self._fix_buttons)
        self.dismiss.setText("Cancel")
        self.apply_button = button("Apply", self.accept, "primary")
        self.apply_button.setDefault(True)
        self.bottom.addWidget(self.apply_button)
        fields = (editor for editor in self.editors.values() if isinstance(editor, Field))
        required = (self.editors[option.name] for option in chosen.options() if option.required)
        (next(required, None) or next(fields, self.apply_button)).setFocus()
        self.changed()

    def _editor(self, option: Option) -> QCheckBox | Dropdown | Field:
        editor: QCheckBox | Dropdown | Field
        options = self._pass.options()
        title, help = title_of(option.name), with_titles(option.help, options)
        given = self._given.get(option.name, "")
        if option.type is bool:
            editor = configured(QCheckBox(title), checked=bool(option.default))
            editor.toggled.connect(self.changed)
        elif option.choices:
            editor = configured(Dropdown(), placeholderText="required")
            editor.addItems([_UNSET] * (option.default is None and not option.required))
            editor.addItems([str(choice) for choice in option.choices])
            chosen = given or option.default
            editor.setCurrentIndex(editor.findText(_UNSET if chosen is None else str(chosen)))
            editor.activated.connect(self.changed)
        else:
            unset = "required" if option.required else _UNSET
            has_default = option.default not in (None, "") and not given
            hint = f"{option.default} (default)" if has_default else unset
            editor = Field(placeholderText=hint)
            if option.name == "path":
                editor = PathField(title, hint, "All files (*)", self._folder)
            editor.setText(f"{given:.10g}" if isinstance(given, float) else str(given))
            editor.textChanged.connect(self.changed)
        configured(editor, accessibleName=title, toolTip=tooltip(f"In commands: {option.name}"))
        name = label(title)
        titles = (title_of(other.name) for other in options if other.type is not bool)
        name.setMinimumWidth(max(map(self.fontMetrics().horizontalAdvance, titles), default=0) + 8)
        line = row(*([] if isinstance(editor, QCheckBox) else [name]), editor, stretch=editor)
        if isinstance(editor, PathField):
            line.addWidget(button("Browse…", editor.browse))
        self.top.addLayout(column(line, label(help, "help", wrap=True), gap=1))
        return editor

    @property
    def edit(self) -> RunPass:
        options: dict[str, object] = {}
        for option in self._pass.options():
            editor = self.editors[option.name]
            if isinstance(editor, QCheckBox):
                value: object = editor.isChecked()
            elif isinstance(editor, Field):
                value = editor.text().strip()
            else:
                value = editor.currentText().replace(_UNSET, "")
            # Left out, a given option would have the design's value, and not the pass's default.
            if value != "" and (option.name in self._given or str(value) != str(option.default)):
                options[option.name] = value
        return RunPass(
            self._pass.name, options, self._selection if self.selected_only.isChecked() else ()
        )

    def changed(self) -> None:
        """Updates the explanation at once, and asks for a preview after a pause in typing."""
        self._typing.stop()
        self._is_previewed = False
        if self._accepted != self.edit:
            self._accepted = None
        clear(self._fix_buttons)
        required = (option.name for option in self._pass.options() if option.required)
        if missing := [title_of(name) for name in required if name not in self.edit.options]:
            show_line(self.explanation, "", "")
            self._disable_apply(f"Fill in {' and '.join(missing)} to see the preview.")
            return
        try:
            explanation = build_pass(self.edit.name, self.edit.options).explain(self._analysis())
        except Error as fault:
            self.refuse(fault)
            return
        show_line(self.explanation, explanation, "strong")
        self.apply_button.setEnabled(True)
        self.changes.say("Working…")
        self._typing.start()

    def accept(self) -> None:
        """Closes once the preview has arrived, and stays open if the pass is refused."""
        if self._is_previewed:
            super().accept()
            return
        self._accepted = self.edit
        if self._typing.isActive():
            self._typing.stop()
            self.preview_wanted.emit(self.edit)

    def _apply_unverified(self) -> None:
        self.unverified_wanted.emit(self.edit)
        self.reject()

    def _disable_apply(self, text: str) -> None:
        self._accepted = None
        self.apply_button.setEnabled(False)
        self.changes.say(text)

    def refuse(self, fault: Error) -> None:
        reason = str(fault).removeprefix(f"{self._pass.name}: ")
        reason = reason.removeprefix(f"{self._pass.name} was not applied, because ")
        reason = with_titles(reason, self._pass.options())
        show_line(self.explanation, f"It cannot apply: {reason}", "error")
        self._disable_apply("There is nothing to preview.")
        clear(self._fix_buttons)
        if isinstance(fault, PassError) and (fix := fault.fix) is not None:
            offer = button(fix.label, lambda: self.fix_wanted.emit(fix.edit), "small")
            self._fix_buttons.addLayout(row(offer, None))
        if isinstance(fault, VerificationError):
            self._fix_buttons.addLayout(
                row(button(UNVERIFIED, self._apply_unverified, "small"), None)
            )

    def show_preview(self, edit: RunPass, outcome: Changes | Error) -> None:
        if edit != self.edit or self._typing.isActive():  # the options or the model have changed
            return
        if isinstance(outcome, Error):
            self.refuse(outcome)
        elif self._accepted == edit:
            super().accept()
        else:
            self._is_previewed = True
            self.changes.show_changes(outcome, self.explanation.text())
