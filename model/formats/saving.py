"""Saves a model together with the files that it needs."""

import filecmp
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from hashlib import blake2b
from itertools import chain, count
from pathlib import Path

from onnx import ModelProto

from stitchboard.model.children import ChildFiles, held_child, partition_nodes
from stitchboard.model.errors import SaveError
from stitchboard.model.formats.atomic import replacing, save_error
from stitchboard.model.formats.families import Family, plan_family, pointed_at
from stitchboard.model.formats.lazy import Bytes, blocks, joined
from stitchboard.model.formats.onnx_tensors import side_files_of
from stitchboard.model.formats.onnx_writer import Writer
from stitchboard.model.formats.outline import chunks_of
from stitchboard.model.formats.side_files import SideFile
from stitchboard.model.formats.tflite.records import TfliteModel
from stitchboard.model.formats.wire import Chunks, size_of
from stitchboard.model.records import Function, Model
from stitchboard.model.tensor_data import TensorData
from stitchboard.model.user_folders import cache_folder

_PROTOBUF_LIMIT = 2**31 - 1


def save(model: Model, path: Path) -> None:
    """Writes `model` with its external data and the children that it holds."""
    save_family(plan_family(model, path, ChildFiles(), [path.parent], in_place=False))


def save_family(family: Family) -> None:
    """Every file is written out in full before the first takes its place, and the parent takes
    its place last, so the old files stay whole whenever writing fails."""
    *_, (path, model) = family.files.items()
    _refuse_conversion(model, path)
    created: list[Path] = []
    placed: dict[SideFile, Path] = {}
    try:
        with ExitStack() as stack:
            for file, member in reversed(family.files.items()):
                created += [] if file.exists() else [file]
                temporary = stack.enter_context(replacing(file))
                with temporary.open("wb") as stream:
                    stream.writelines(blocks(_with_side_files(member, file, placed, created)))
                    stream.flush()
                    os.fsync(stream.fileno())
    except BaseException as cause:
        for leftover in created:
            with suppress(OSError):
                leftover.unlink()
        if isinstance(cause, OSError):
            raise save_error(path, cause) from cause
        raise
    for side_file, destination in placed.items():
        side_file.path = destination


def _refuse_conversion(model: Model, path: Path) -> None:
    kind, wrong = (
        ("a TFLite", ".onnx") if isinstance(model, TfliteModel) else ("an ONNX", ".tflite")
    )
    if path.suffix.lower() == wrong:
        raise SaveError(
            f"This is {kind} model, and saving does not convert it. Do not name it {wrong}."
        )


def _with_side_files(
    model: Model, path: Path, placed: dict[SideFile, Path], created: list[Path]
) -> Chunks:
    """The bytes for `path`, once the external data has been copied beside it."""
    if isinstance(model, TfliteModel):
        return chunks_of(model.source)
    places = _place_side_files(model, path)
    moved = {file: place for file, place in places.items() if place != file.location}
    chunks = _within_limit(Writer(moved).model(model))
    for file, place in places.items():
        placed[file] = destination = path.parent / place
        if file.path and not destination.exists():
            destination.parent.mkdir(parents=True, exist_ok=True)
            with replacing(destination) as copy:
                shutil.copyfile(file.path, copy)
            created.append(destination)
    return chunks


def to_proto(model: Model) -> ModelProto:
    """The model with its external data loaded, as `onnx.load` would give it.

    A ModelProto can only name a partition's child, so one that is held goes to the cache folder.
    """
    if isinstance(model, TfliteModel):
        raise SaveError("This is a TFLite model, and Stitchboard does not convert it to ONNX.")
    return ModelProto.FromString(_standalone_bytes(model))


def _standalone_bytes(model: Model) -> bytes:
    held = ((node.id, held_child(node)) for node, _ in partition_nodes(model))
    model = pointed_at(model, {key: _cached(child) for key, child in held if child})
    return joined(_within_limit(self_contained(model).model(model)))


def _cached(child: Model) -> Path:
    content = _standalone_bytes(child)
    path = cache_folder() / "partitions" / f"{blake2b(content, digest_size=12).hexdigest()}.onnx"
    with suppress(OSError):  # writing says what is wrong
        path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary:
        temporary.write_bytes(content)
    return path


def self_contained(model: Model) -> Writer:
    """Writes parts of `model` so that they need no side file."""
    return Writer(dict.fromkeys(_readable_side_files(model)))


class InliningWriter:
    """Writes parts of a model into memory, with all their values."""

    def __init__(self, model: Model) -> None:
        self._writer = self_contained(model)

    def model(self, model: Model) -> list[Bytes]:
        return list(blocks(self._writer.model(model)))

    def function(self, function: Function) -> list[Bytes]:
        return list(blocks(self._writer.function(function)))


inlining_writer = InliningWriter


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
