"""What the window remembers between runs."""

import re
from pathlib import Path
from zlib import crc32

from PySide6.QtCore import QByteArray, QObject, QSettings, Signal

from stitchboard.views.diagram.reduction import Aid

VERSION = 1
THEMES = ("system", "light", "dark")
_SWITCHES = {"sideways": False, "minimap": True, "verify": False}
_SWITCHES |= dict.fromkeys(("beads", "tags", "folds", "blocks", "wraps"), True)
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}
_MOST_RECENT = 10


class Settings(QObject):
    theme_changed = Signal()
    switch_changed = Signal(str)

    def __init__(self, store: QSettings | None = None) -> None:
        super().__init__()
        ini, user = QSettings.Format.IniFormat, QSettings.Scope.UserScope
        self._store = store or QSettings(ini, user, "stitchboard", "stitchboard")
        if not self._store.contains("version"):
            self._store.setValue("version", VERSION)

    def _value(self, key: str) -> object:
        try:
            return self._store.value(key)
        except (RuntimeError, EOFError):  # a damaged @Variant(...) that Python has no type for
            return None

    @property
    def theme(self) -> str:
        name = self.text("view/theme").strip().lower()
        return name if name in THEMES else "system"

    @theme.setter
    def theme(self, name: str) -> None:
        self._store.setValue("view/theme", name)
        self.theme_changed.emit()

    @property
    def budget_mb(self) -> int:
        stored = self.text("run/budget_mb")
        return min(int(stored), 10**9) if re.fullmatch("[0-9]{1,20}", stored) else 1024

    @budget_mb.setter
    def budget_mb(self, megabytes: int) -> None:
        self._store.setValue("run/budget_mb", megabytes)

    def text(self, key: str, default: str = "") -> str:
        stored = self._value(key)
        if isinstance(stored, list):  # how Qt reads commas that an editor left unquoted
            return ", ".join(map(str, stored))
        return str(stored) if isinstance(stored, str | int | float) else default

    def set_text(self, key: str, value: str) -> None:
        self._store.setValue(key, value)

    def switch(self, name: str) -> bool:
        return _TRUTHS.get(self.text(f"view/{name}").lower(), _SWITCHES[name])

    @property
    def aids(self) -> Aid:
        """The ways to draw less that are switched on."""
        return Aid(
            sum(aid.value for name, aid in Aid.__members__.items() if self.switch(name.lower()))
        )

    def set_switch(self, name: str, value: bool) -> None:
        self._store.setValue(f"view/{name}", value)
        self.switch_changed.emit(name)

    @property
    def recent(self) -> list[Path]:
        stored = self._value("files/recent")
        names = stored if isinstance(stored, list) else [stored]  # Qt reads a list of one as text
        paths = (Path(name) for name in names if isinstance(name, str) and "\0" not in name)
        return [path for path in paths if path.is_absolute()][:_MOST_RECENT]

    def remember(self, path: Path, keep: bool = True) -> None:
        others = [other for other in self.recent if other != path]
        paths = [path, *others] if keep else others
        self._store.setValue("files/recent", [str(item) for item in paths[:_MOST_RECENT]])

    def window(self, part: str) -> QByteArray:
        """The stored geometry or panels. Empty if damaged, or Qt would restore half of it."""
        stored, check = self._value(f"window/{part}"), self.text(f"window/{part}_check")
        if isinstance(stored, QByteArray) and check in ("", _check(stored)):
            return stored
        return QByteArray()

    def set_window(self, part: str, value: QByteArray) -> None:
        self._store.setValue(f"window/{part}", value)
        self._store.setValue(f"window/{part}_check", _check(value))
        self._store.sync()


def _check(value: QByteArray) -> str:
    return f"crc{crc32(value.data()):08x}"
