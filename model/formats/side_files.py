"""The files that hold a model's external data."""

from pathlib import Path, PurePosixPath, PureWindowsPath

from stitchboard.model.errors import DataError


class SideFile:
    """Shared by all snapshots of a document, so that Save As can point them at the copy."""

    def __init__(self, location: str, model_path: Path | None) -> None:
        self.location = location
        self.path: Path | None = None
        self._refusal = _refusal(location, model_path)
        if model_path is not None and self._refusal is None:
            self.path = model_path.parent / location

    def fault(self) -> str | None:
        if self.path is not None and not self.path.is_file():
            return (
                f"the external data file {self.location} is missing; put it in {self.path.parent}"
            )
        return self._refusal

    def size(self) -> int:
        return self.path.stat().st_size if self.path else 0

    def read(self, offset: int, length: int) -> bytes:
        if self.path is None:
            raise DataError(self._refusal)
        try:
            with self.path.open("rb") as stream:
                stream.seek(offset)
                return stream.read(length)
        except OSError as cause:
            raise DataError(f"{self.location} cannot be read: {cause.strerror}") from cause


class SideFiles:
    """Hands out one SideFile for each location that a model names."""

    def __init__(self, model_path: Path | None) -> None:
        self._model_path = model_path
        self._files: dict[str, SideFile] = {}

    def get(self, location: str) -> SideFile:
        if location not in self._files:
            self._files[location] = SideFile(location, self._model_path)
        return self._files[location]


def _refusal(location: str, model_path: Path | None) -> str | None:
    """A model must not make us read, or copy along, any file that it likes."""
    if not location or "\0" in location:
        return "it is marked as external data but names no file"
    if model_path is None:
        return f"the external data file {location} is unknown; open the model by its path"
    outside = (
        f"the external data file {location} is outside the model's folder, so it is not read; "
        "move it beside the model"
    )
    forms = (PurePosixPath(location), PureWindowsPath(location))
    if any(form.anchor or ".." in form.parts for form in forms):
        return outside
    try:
        target = (model_path.parent / location).resolve()
        target.exists()
    except (OSError, RuntimeError):
        return f"the external data file {location[:80]} has a name that cannot be opened"
    # Download caches link both the model and its data into one folder of blobs.
    folders = (model_path.parent.resolve(), model_path.resolve().parent)
    return None if any(target.is_relative_to(folder) for folder in folders) else outside
