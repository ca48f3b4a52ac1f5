"""Writing a folder for FINN's own builder."""

from pathlib import Path
from typing import Any

from stitchboard.app.operations.arguments import ArgumentError
from stitchboard.model.ir.records import Model
from stitchboard.model.ops.finn.dialects import Dialect
from stitchboard.model.parts import Part
from stitchboard.model.support.errors import UsageError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.flow.finn_export import FinnExport, prepare_export, write_export
from stitchboard.passes.stitching.dialects import find_dialect


def chosen_dialect(text: str | None) -> Dialect | None:
    """The dialect that a user names, also as a release such as v0.10.1. None if they name none."""
    try:
        return None if text is None else Dialect(find_dialect(text).name)
    except (UsageError, ValueError):
        raise ArgumentError(
            f"it must be one of {listing(Dialect)}, not {text}.", "dialect"
        ) from None


def export_finn(
    model: Model,
    analyser: Analyser,
    folder: Path,
    dialect: Dialect | None,
    part: Part,
    clock_ns: float,
    progress: Progress,
) -> FinnExport:
    """Fills the folder for `dialect`, or for the model's own. The model is not changed."""
    if not 0.1 <= clock_ns <= 1e6:
        raise ArgumentError("it must be a period in nanoseconds.", "clock_ns")
    dialect = dialect or analyser.analyse(model, progress).dialect
    export = prepare_export(model, analyser.fork(), dialect, part, clock_ns, progress)
    progress.report("Writing", 0.9)
    write_export(export, folder)
    progress.folder = folder
    return export


def export_json(export: FinnExport, folder: Path) -> dict[str, Any]:
    return {
        "dialect": export.dialect.value,
        "files": [str(folder / name) for name in export.file_names],
        "notes": list(export.notes),
    }
