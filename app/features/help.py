"""The Help menu: the manual, the list of shortcuts, and About."""

from collections.abc import Iterable

from stitchboard.app.shell.commands import Command, Group
from stitchboard.app.shell.feature import Feature
from stitchboard.views.dialogs.messages import tell


class HelpFeature(Feature):
    def command_groups(self) -> Iterable[Group]:
        keys, names = ("F1", "Ctrl+/"), ("keyboard", "mouse and keys", "hotkeys", "controls")
        yield [
            Command("help.manual", "Manual", self._show_manual, also_known_as=("documentation",)),
            Command("help.controls", "Shortcuts", self._show_shortcuts, keys, also_known_as=names),
            Command("help.about", "About Stitchboard", self._show_about),
        ]

    def _show_manual(self) -> None:
        from stitchboard.views.dialogs.manual import ManualDialog

        ManualDialog(self.parent).show()

    def _show_shortcuts(self) -> None:
        from stitchboard.views.dialogs.shortcuts import ShortcutsDialog

        ShortcutsDialog(self.parent, self.commands.shortcuts()).show()

    def _show_about(self) -> None:
        from importlib.metadata import version

        text = (
            f"Stitchboard {version('stitchboard')}\n"
            "An editor for ONNX, QONNX and FINN models. MIT licence.\n"
            "Estimates come from formulas, and are not synthesis results."
        )
        tell(self.parent, "About Stitchboard", text, is_error=False)
