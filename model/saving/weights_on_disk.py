"""Detects overwritten weight files, cheaply enough to be asked every second."""

from collections.abc import Iterable
from pathlib import Path

from stitchboard.model.formats.onnx.tensors import (
    SparseTensor,
    StoredTensor,
    side_files_of,
    stored_tensors,
)
from stitchboard.model.ir.records import Model
from stitchboard.model.storage.file_slices import FileSlice, slices_of
from stitchboard.model.storage.held_files import HeldFile, take_digests_soon
from stitchboard.model.storage.side_files import MOST_HELD


class WeightsOnDisk:
    def __init__(self, *opened: Model) -> None:
        self._slices = [item for model in opened for item in slices_of(model.source)]
        self._side_files = [file for model in opened for file in model.side_files[:MOST_HELD]]
        self._last: tuple[Model, set[HeldFile], list[Path]] | None = None

    def include(self, other: "WeightsOnDisk") -> None:
        self._slices += other._slices
        self._side_files += other._side_files

    def _held(self) -> set[HeldFile]:
        return _files([*self._slices, *(file.contents for file in self._side_files)])

    def take_digests_soon(self) -> None:
        take_digests_soon(self._held())

    def lost_to(self, model: Model) -> list[Path]:
        """The overwritten files that this snapshot needs."""
        lost = {file for file in self._held() if file.fault(waits=False)}
        if not lost:
            return []
        if self._last is None or self._last[:2] != (model, lost):
            self._last = (model, lost, sorted(file.path for file in lost & _needed(model)))
        return self._last[2]


def _files(chunks: Iterable[object]) -> set[HeldFile]:
    return {chunk.file for chunk in chunks if isinstance(chunk, FileSlice)}


def _needed(model: Model) -> set[HeldFile]:
    needed = set()
    for data in stored_tensors(model):
        if isinstance(data, StoredTensor | SparseTensor):
            needed |= _files([*slices_of(data.source), *(f.contents for f in side_files_of(data))])
    return needed
