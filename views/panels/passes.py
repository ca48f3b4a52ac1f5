"""The passes by group, with the chosen one's description and options."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QTreeWidget, QTreeWidgetItem

from stitchboard.model.edits import RunPass
from stitchboard.passes.catalogue import PASSES
from stitchboard.passes.contract import Option, Pass
from stitchboard.views.panels.panel import Panel
from stitchboard.views.widgets import Field, button, clear, column, configured, label, tooltip

_NAME = Qt.ItemDataRole.UserRole


class PassesPanel(Panel):
    def __init__(self) -> None:
        super().__init__()
        self.filter = Field(placeholderText="Filter passes", clearButtonEnabled=True)
        self.filter.setAccessibleName("Filter passes")
        self.tree = configured(
            QTreeWidget(), headerHidden=True, indentation=0, accessibleName="Passes"
        )
        self.tree.setItemsExpandable(False)
        self._details = column()
        self._options: dict[str, QCheckBox | Field] = {}
        self.apply_button = button("Apply", self._apply, "primary")
        top, bottom = column(self.filter), column(self._details, self.apply_button, gap=8)
        top.setContentsMargins(8, 8, 8, 4)
        bottom.setContentsMargins(10, 6, 10, 10)
        self.setLayout(column(top, self.tree, bottom, gap=0))
        self.filter.textChanged.connect(self._fill)
        self.tree.currentItemChanged.connect(self._describe)
        self.tree.itemActivated.connect(self._apply)
        self._fill()

    @property
    def chosen(self) -> type[Pass] | None:
        item = self.tree.currentItem()
        return PASSES.get(item.data(0, _NAME)) if item else None

    def _fill(self) -> None:
        self.tree.clear()
        groups: dict[str, QTreeWidgetItem] = {}
        words = self.filter.text().lower().split()
        for item in PASSES.values():
            if not all(word in f"{item.title} {item.name} {item.group}".lower() for word in words):
                continue
            if item.group not in groups:
                groups[item.group] = heading = QTreeWidgetItem(self.tree, [item.group])
                heading.setFlags(Qt.ItemFlag.ItemIsEnabled)
                font = heading.font(0)
                font.setBold(True)
                heading.setFont(0, font)
            entry = QTreeWidgetItem(groups[item.group], [f"    {item.title}"])
            entry.setData(0, _NAME, item.name)
            entry.setToolTip(0, tooltip(item.name, item.summary()))
        self.tree.expandAll()
        self._describe()

    def _describe(self) -> None:
        clear(self._details)
        chosen = self.chosen
        self.apply_button.setEnabled(chosen is not None)
        if chosen is None:
            text = (
                "Choose a pass to read what it does."
                if self.tree.topLevelItemCount()
                else "No pass matches."
            )
            self._details.addWidget(label(text, "muted", wrap=True))
            return
        self._details.addWidget(label(chosen.name, "strong"))
        self._details.addWidget(label(chosen.summary(), "muted", wrap=True))
        self._options = {option.name: self._editor(option) for option in chosen.options()}

    def _editor(self, option: Option) -> QCheckBox | Field:
        editor: QCheckBox | Field
        if option.type is bool:
            editor = QCheckBox(option.name)
            editor.setChecked(option.default)
        else:
            editor = Field(str(option.default or ""), placeholderText=option.name)
        self._details.addWidget(editor)
        self._details.addWidget(label(option.help, "muted", wrap=True))
        return editor

    def _apply(self) -> None:
        if self.state is not None and self.chosen is not None:
            options = {
                name: editor.isChecked() if isinstance(editor, QCheckBox) else editor.text()
                for name, editor in self._options.items()
            }
            self.state.edit_requested.emit(RunPass(self.chosen.name, options))
