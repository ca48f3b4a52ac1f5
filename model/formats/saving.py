"""Saves a model together with the files that it needs."""

from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

from onnx import ModelProto

from stitchboard.model.children import ChildFiles, held_child, partition_nodes
from stitchboard.model.errors import DataError, SaveError
from stitchboard.model.formats.atomic import replacing, writing
from stitchboard.model.formats.committing import Files, commit, follow
from stitchboard.model.formats.data_files import DataFiles, side_files_in, superseded_data
from stitchboard.model.formats.families import Family, plan_family, pointed_at
from stitchboard.model.formats.lazy import Bytes, blocks, joined
from stitchboard.model.formats.onnx_writer import Writer
from stitchboard.model.formats.outline import chunks_of
from stitchboard.model.formats.text_forms import AS_WRITTEN, form_of, refuse_large, to_text
from stitchboard.model.formats.tflite.records import TfliteModel
from stitchboard.model.formats.wire import Chunks, size_of
from stitchboard.model.limits import MOST_MESSAGE_BYTES
from stitchboard.model.records import Function, Model
from stitchboard.model.user_folders import cache_folder
from stitchboard.model.wording import byte_size, listing


class TooLargeError(SaveError):
    """The model does not fit in one file, but would with external data."""

    def __init__(self, size: int) -> None:
        super().__init__(
            f"The model takes {byte_size(size)}, which is more than the 2 GB that one ONNX file "
            "can hold. Save it with external data: --external-data, or "
            "save(path, external_data=True) in Python."
        )
        self.size = size


def save(model: Model, path: Path) -> None:
    """Writes `model` with its external data and the children that it holds."""
    family = plan_family(model, path, ChildFiles(), [path.parent], in_place=False)
    try:
        save_family(family)
    except TooLargeError:
        save_family(family, external_data=True)


def save_family(family: Family, external_data: bool = False, adopts: bool = False) -> list[str]:
    """Returns notes. With `adopts`, weights on disk are read from the new files from now on."""
    *_, (path, model) = family.files.items()
    _refuse_conversion(model, path)
    data = DataFiles(set(family.files))
    try:
        with writing(path) as ledger:
            writers = {f: data.writer(m, f, external_data) for f, m in family.files.items()}
            models = {f: _encoded(m, f, writers[f]) for f, m in family.files.items()}

            def stand_ins() -> Files:
                names = {f: f.with_stem(f"{f.stem}.{ledger.token}") for f in models} | {path: path}
                links = {
                    file: {node: names[child] for node, child in family.links.get(file, {}).items()}
                    for file in models
                }
                return {
                    names[f]: _encoded(pointed_at(m, links[f]), f, writers[f])
                    for f, m in family.files.items()
                }

            kept = {*data.files, *data.unread}
            unused = set[Path]().union(*(superseded_data(f, kept) for f in models))
            written = commit(ledger, data.files, models, stand_ins, unused)
    except TooLargeError:
        if not external_data:
            raise
        raise SaveError(
            "Even without its dense weights, the model is more than the 2 GB that one ONNX file "
            "can hold. Extract it in parts."
        ) from None
    except DataError as cause:
        raise SaveError(f"The model cannot be saved: {cause}.") from cause
    follow(data.files | models, written, adopts)
    new_data = sorted({file.name for file in data.files}) if external_data else []
    return [f"Its weights are in {listing(new_data)}."] if new_data else []


def _encoded(model: Model, path: Path, writer: Writer) -> Chunks:
    if isinstance(model, TfliteModel):
        return chunks_of(model.source)
    chunks, form = writer.model(model), form_of(path)
    if form is None:
        if (size := size_of(chunks)) > MOST_MESSAGE_BYTES:
            raise TooLargeError(size)
        return chunks
    if chunks == [model.source] and model in AS_WRITTEN and AS_WRITTEN[model][0] == form:
        return [AS_WRITTEN[model][1]]
    refuse_large(size_of(chunks), form)
    return [to_text(joined(chunks), form)]


def _refuse_conversion(model: Model, path: Path) -> None:
    suffix, is_tflite = path.suffix.lower(), isinstance(model, TfliteModel)
    if (suffix == ".onnx" or form_of(path)) if is_tflite else suffix == ".tflite":
        kind = "a TFLite" if is_tflite else "an ONNX"
        raise SaveError(
            f"This is {kind} model, and saving does not convert it. Do not name it {suffix}."
        )


def to_proto(model: Model) -> ModelProto:
    """The model with its external data loaded, as `onnx.load` would give it.

    A ModelProto can only name a partition's child, so one that is held goes to the cache folder.
    """
    if isinstance(model, TfliteModel):
        raise SaveError("This is a TFLite model, and Stitchboard does not convert it to ONNX.")
    try:
        return ModelProto.FromString(_standalone_bytes(model))
    except DataError as cause:
        raise SaveError(f"The model's weights cannot be read: {cause}.") from cause


def _standalone_bytes(model: Model) -> bytes:
    held = ((node.id, held_child(node)) for node, _ in partition_nodes(model))
    model = pointed_at(model, {key: _cached(child) for key, child in held if child})
    chunks = self_contained(model).model(model)
    if size_of(chunks) > MOST_MESSAGE_BYTES:
        raise SaveError(
            "The model is larger than the 2 GB that one ONNX message can hold. "
            "Save it with external data, and pass it on as a file."
        )
    return joined(chunks)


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
    return Writer({file: None for file in side_files_in(model) if file.contents is not None})


class InliningWriter:
    """Writes parts of a model into memory, with all their values."""

    def __init__(self, model: Model) -> None:
        self._writer = self_contained(model)

    def model(self, model: Model) -> list[Bytes]:
        return list(blocks(self._writer.model(model)))

    def function(self, function: Function) -> list[Bytes]:
        return list(blocks(self._writer.function(function)))
