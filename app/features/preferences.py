"""The Preferences dialog, and the command that adds Stitchboard to the desktop's menu."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices

from stitchboard.app.desktop_entry import install
from stitchboard.app.shell.commands import Command, Group
from stitchboard.app.shell.feature import Feature, FeatureContext
from stitchboard.model.storage.tool_settings import ToolSettings, read_tool_settings
from stitchboard.model.storage.user_folders import (
    cache_folder,
    cache_size,
    clear_cache,
    log_file,
    recovery_folder,
)
from stitchboard.model.support.errors import Error
from stitchboard.model.support.progress import Cancelled, Progress
from stitchboard.passes.stitching.bridge.session import build_folder
from stitchboard.views.state import Work
from stitchboard.views.widgets.target import Target

if TYPE_CHECKING:
    from stitchboard.views.dialogs.preferences import PreferencesDialog


class PreferencesFeature(Feature):
    def __init__(self, context: FeatureContext, usual: Target) -> None:
        super().__init__(context)
        self._usual = usual

    def command_groups(self) -> Iterable[Group]:
        keys, names = ("Ctrl+,",), ("settings", "options", "cache", "log")
        yield [Command("file.preferences", "Preferences…", self.ask, keys, also_known_as=names)]
        if sys.platform.startswith("linux"):
            title = "Add to the applications menu"
            yield [Command("help.desktop", title, self._install, alias="desktop")]

    def ask(self) -> None:
        from stitchboard.views.dialogs.preferences import PreferencesDialog, PreferenceValues

        settings = self.settings
        folders = {"Log": log_file().parent, "Recovery": recovery_folder(), "Cache": cache_folder()}
        now = PreferenceValues(settings.theme, settings.switch, settings.budget_mb)
        dialog = PreferencesDialog(self.parent, now, self._usual, folders)
        dialog.theme_chosen.connect(partial(setattr, settings, "theme"))
        dialog.switched.connect(settings.set_switch)
        dialog.budget_chosen.connect(partial(setattr, settings, "budget_mb"))
        dialog.tools_wanted.connect(partial(self.commands.run, "hardware.tools"))
        dialog.parts_wanted.connect(partial(self.commands.run, "hardware.parts"))
        dialog.folder_wanted.connect(partial(_show_folder, dialog))
        dialog.clearing_wanted.connect(partial(self._clear, dialog))
        self._measure(dialog, clears=False)
        dialog.open()

    def _clear(self, dialog: PreferencesDialog) -> None:
        if any(task.runs_a_tool for task in self.tasks.running):
            dialog.refuse("A task may be using the cache. Let it finish, or cancel it first.")
        else:
            self._measure(dialog, clears=True)

    def _measure(self, dialog: PreferencesDialog, clears: bool) -> None:
        def work(_: Progress) -> int:
            if clears:
                clear_cache(_builds())
            return cache_size(_builds())

        def failed(fault: Exception) -> None:
            if not isinstance(fault, Cancelled):
                dialog.refuse(str(fault))

        task = self.tasks.request(Work(None, "The cache", work, dialog.show_cache, failed=failed))
        dialog.finished.connect(task.cancel)

    def _install(self) -> None:
        def done(_: object) -> None:
            self.messages.say("Stitchboard is in the applications menu, and opens .onnx files.")

        failed = self.messages.reporter("Stitchboard was not added")
        self.tasks.request(
            Work(None, "Adding to the menu", lambda _: install(), done, failed=failed)
        )


def _builds() -> Path:
    try:
        return build_folder(read_tool_settings())
    except Error:  # the Tools dialog says what is wrong
        return build_folder(ToolSettings())


def _show_folder(dialog: PreferencesDialog, folder: Path) -> None:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not (folder.is_dir() and QDesktopServices.openUrl(QUrl.fromLocalFile(folder))):
        dialog.refuse(f"No file manager could show {folder}.")
