"""Saves a model together with the files that it needs."""

import filecmp
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

from onnx import ModelProto

from stitchboard.model.errors import SaveError
from stitchboard.model.formats.atomic import replacing, save_error
from stitchboard.model.formats.onnx_tensors import side_files_of
from stitchboard.model.formats.onnx_writer import Writer
from stitchboard.model.formats.side_files import SideFile
from stitchboard.model.formats.tflite.records import TfliteModel
from stitchboard.model.formats.wire import Chunks, size_of
from stitchboard.model.records import Model
from stitchboard.model.tensor_data import TensorData

_PROTOBUF_LIMIT = 2**31 - 1


def save(model: Model, path: Path, companions: Mapping[Path, Path] | None = None) -> None:
    """Writes `model`, its external data, and `companions` (destination -> source).

    No existing file but `path` is ever replaced, and `path` is replaced last, so the old
    model stays whole whenever this fails.
    """
    kind, wrong = (
        ("a TFLite", ".onnx") if isinstance(model, TfliteModel) else ("an ONNX", ".tflite")
    )
    if path.suffix.lower() == wrong:
        raise SaveError(
            f"This is {kind} model, and saving does not convert it. Do not name it {wrong}."
        )
    if isinstance(model, TfliteModel):
        with replacing(path) as temporary:
            temporary.write_bytes(model.source)
        return
    created: list[Path] = []
    try:
        places = _place_side_files(model, path)
        moved = {file: place for file, place in places.items() if place != file.location}
        chunks = _within_limit(Writer(moved).model(model))
        copies = {path.parent / place: file.path for file, place in places.items() if file.path}
        with replacing(path) as temporary:
            for destination, source in {**copies, **(companions or {})}.items():
                if not destination.exists():
                    destination.parent.mkdir(parents=True, exist_ok=True)
                    with replacing(destination) as copy:
                        shutil.copyfile(source, copy)
                    created.append(destination)
            with temporary.open("wb") as stream:
                stream.writelines(chunks)
    except BaseException as cause:
        for leftover in created:
            with suppress(OSError):
                leftover.unlink()
        if isinstance(cause, OSError):
            raise save_error(path, cause) from cause
        raise
    for file, place in places.items():
        file.path = path.absolute().parent / place


def to_proto(model: Model) -> ModelProto:
    """The model with its external data loaded, as `onnx.load` would give it."""
    if isinstance(model, TfliteModel):
        raise SaveError("This is a TFLite model, and Stitchboard does not convert it to ONNX.")
    return ModelProto.FromString(b"".join(_within_limit(inlining_writer(model).model(model))))


def inlining_writer(model: Model) -> Writer:
    """Writes parts of `model` so that they need no side file."""
    return Writer(dict.fromkeys(_readable_side_files(model)))


def _within_limit(chunks: Chunks) -> Chunks:
    if size_of(chunks) > _PROTOBUF_LIMIT:
        raise SaveError(
            "The model is larger than the 2 GB that one ONNX message can hold. "
            "Keep its weights as external data and pass it on as a file."
        )
    return chunks


def stored_tensors(model: Model) -> Iterator[TensorData]:
    for scope in model.scopes.values():
        yield from (item.data for item in scope.graph.initializers)
        for attribute in chain.from_iterable(node.attributes for node in scope.graph.nodes):
            values = attribute.value if isinstance(attribute.value, tuple) else (attribute.value,)
            if values and isinstance(values[0], TensorData):
                yield from values


def _readable_side_files(model: Model) -> list[SideFile]:
    files = dict.fromkeys(chain.from_iterable(map(side_files_of, stored_tensors(model))))
    return [file for file in files if file.fault() is None]


def _place_side_files(model: Model, path: Path) -> dict[SideFile, str]:
    """Each file keeps its name, unless other data of that name is already there."""
    places: dict[SideFile, str] = {}
    taken = {path.name}
    for file in _readable_side_files(model):
        spare = (f"{path.name}.{number}.data" for number in count(1))
        for place in chain([file.location, f"{path.name}.data"], spare):
            if place not in taken and _can_hold(path.parent / place, file):
                places[file] = place
                taken.add(place)
                break
    return places


def _can_hold(destination: Path, file: SideFile) -> bool:
    if not destination.exists():
        return not destination.is_symlink()
    source = file.path
    return source is not None and (
        destination.samefile(source) or filecmp.cmp(source, destination, shallow=False)
    )
