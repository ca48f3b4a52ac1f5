"""Draws the manual's pictures from the real window: python scripts/screenshots.py [SET...]"""

import argparse
import os
import shutil
import sys
import tempfile
from contextlib import chdir
from importlib import import_module
from pathlib import Path

from PySide6.QtCore import QSettings

from stitchboard.app.launch import open_window
from stitchboard.app.shell.settings import Settings

ROOT = Path(__file__).absolute().parents[1]
SETS = (
    "tutorials",
    "tour",
    "overview",
    "editing",
    "comparing",
    "accuracy",
    "errors",
    "lowering",
    "folding",
    "dialects",
    "simulation",
    "stitching",
    "deploying",
)


def draw_set(name: str, target: Path) -> None:
    """Draws one set in a window of its own, away from the settings of whoever runs this."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for kind in ("CONFIG", "DATA", "STATE"):
            os.environ[f"XDG_{kind}_HOME"] = str(Path(folder, kind))
        store = QSettings(str(Path(folder, "settings.ini")), QSettings.Format.IniFormat)
        window = open_window(Settings(store))
        import_module(f"scripts.pictures.{name}").draw(window)
        for document in window.documents.controllers:
            document.workspace.saved = document.workspace.model
        window.close()
        for picture in Path().glob("*.png"):
            print(shutil.copy(picture, target))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS, help=f"of {', '.join(SETS)}")
    parser.add_argument("--to", type=Path, default=ROOT / "docs" / "images", help="the folder")
    options = parser.parse_args()
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    os.environ.setdefault("QT_SCALE_FACTOR", "1.5")
    sys.path.append(str(ROOT))
    options.to.mkdir(parents=True, exist_ok=True)
    for name in options.sets:
        draw_set(name, options.to.absolute())


if __name__ == "__main__":
    main()
