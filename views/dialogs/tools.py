"""The Tools dialog, which asks where Vivado and the user's FINN are."""

from dataclasses import fields
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from stitchboard.model.storage.tool_settings import ToolSettings, write_tool_settings
from stitchboard.model.support.errors import Error, ToolError
from stitchboard.passes.stitching.bridge.session import TRUST
from stitchboard.views.dialogs.form import FormDialog, PathField
from stitchboard.views.widgets.controls import (
    Field,
    button,
    column,
    configured,
    label,
    row,
    show_line,
)

_ANY_FILE = "All files (*)"
_FILTERS = {"vivado": _ANY_FILE, "finn_python": _ANY_FILE, "finn_root": None, "build_folder": None}
_COMMANDS = {"Vivado": ("vivado", "vivado_prefix"), "FINN": ("finn_python", "finn_prefix")}
_TESTED_AFTER = {prefix: tool for tool, (_, prefix) in _COMMANDS.items()}


class ToolsDialog(FormDialog):
    test_wanted = Signal(str)  # "Vivado" or "FINN"

    def __init__(self, parent: QWidget, settings: ToolSettings) -> None:
        super().__init__(parent, "Tools", "Save")
        self.setMinimumWidth(660)
        self.fields: dict[str, Field] = {}
        self.results = {tool: label(wrap=True) for tool in _TESTED_AFTER.values()}
        self._outdated: set[str] = set()  # tools whose last test was of other settings
        for item in fields(settings):
            title, help = item.metadata["title"], item.metadata["help"]
            if item.name in _FILTERS:
                field: Field = PathField(title, help, _FILTERS[item.name], Path.home)
            else:
                field = configured(Field(placeholderText=help), accessibleName=title)
            field.setText(getattr(settings, item.name))
            field.setToolTip(help)
            field.textChanged.connect(self._outdate)
            self.form.addRow(
                title, field.with_button() if isinstance(field, PathField) else row(field)
            )
            self.fields[item.name] = field
            if tool := _TESTED_AFTER.get(item.name):
                self._add_test(tool)
        self.body.insertLayout(1, column(label(TRUST, "help"), *self.results.values()))
        self.fields["vivado"].setFocus()

    def _add_test(self, tool: str) -> None:
        line = row(
            button(f"Test {tool}", partial(self._test, tool), "small"), None, margins=(0, 0, 0, 8)
        )
        self.form.addRow("", line)
        self.results[tool].hide()

    def _test(self, tool: str) -> None:
        self._outdated.discard(tool)
        self.test_wanted.emit(tool)

    def _outdate(self) -> None:
        self._outdated.update(self.results)
        for result in self.results.values():
            result.hide()

    @property
    def settings(self) -> ToolSettings:
        return ToolSettings(**{name: field.text().strip() for name, field in self.fields.items()})

    def show_result(self, tool: str, text: str, style: str) -> None:
        if tool in self._outdated:
            return
        text = " ".join(text.split())[:400]
        show_line(self.results[tool], text if text.startswith(tool) else f"{tool}: {text}", style)

    def show_failure(self, tool: str, fault: Exception) -> None:
        """Shows why a test failed. If no program was given, it points to the field for one."""
        text, given = str(fault), [self.fields[name] for name in _COMMANDS[tool]]
        if isinstance(fault, ToolError) and not any(field.text().strip() for field in given):
            text = f"{fault.message} Give its path above."
            given[0].setFocus()
        self.show_result(tool, text, "error")

    def accept(self) -> None:
        try:
            write_tool_settings(self.settings)
        except Error as fault:
            self.refuse(str(fault))
        else:
            super().accept()
