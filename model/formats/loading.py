"""Opens a model file, or says exactly what the file is instead."""

from pathlib import Path

from google.protobuf.message import DecodeError

from stitchboard.model.errors import LoadError
from stitchboard.model.formats import wire
from stitchboard.model.formats.onnx_reader import NoGraph, read_model
from stitchboard.model.progress import Progress
from stitchboard.model.records import Model
from stitchboard.model.wording import byte_size

# Offset, signature, and what such a file is.
_SIGNATURES = (
    (0, b"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint or a .npz file"),
    (4, b"TFL3", "a TensorFlow Lite model"),
    (0, b"\x89HDF", "an HDF5 file, such as a Keras model"),
    (0, b"\x93NUMPY", "a numpy array"),
    (0, b"\x89PNG", "a PNG picture"),
    (0, b"%PDF", "a PDF document"),
    (0, b"\x1f\x8b", "a gzip archive"),
    (0, b"GGUF", "a GGUF model"),
    (0, b"<!DOCTYPE", "a web page, as a failed download leaves"),
    (0, b"<html", "a web page, as a failed download leaves"),
)
_MAX_IR_VERSION = 100  # a first field above this is not an IR version


def load(path: Path, progress: Progress | None = None) -> Model:
    try:
        if path.is_dir():
            raise LoadError(f"{path} is a folder, not a model. Choose an .onnx file inside it.")
        if path.exists() and not path.is_file():
            raise LoadError(f"{path} is a device or pipe, not a model. Choose an .onnx file.")
        content = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        raise LoadError(f"{path} does not exist. Check the name and the folder.") from None
    except OSError as cause:
        raise LoadError(f"{path} cannot be read: {cause.strerror}.") from cause
    return load_bytes(content, str(path), path.absolute(), progress)


def load_bytes(
    content: bytes, name: str, path: Path | None = None, progress: Progress | None = None
) -> Model:
    if not content:
        raise LoadError(f"{name} is empty (0 bytes). Export or download it again.")
    if content.removeprefix(b"\xef\xbb\xbf").startswith(b"version https://git-lfs"):
        raise LoadError(
            f"{name} is a Git LFS pointer, not the model that it stands for. "
            "Run `git lfs pull` in its repository to get the real file."
        )
    try:
        return read_model(content, path, progress or Progress())
    except RecursionError:
        raise LoadError(f"{name} nests its subgraphs too deeply to be opened.") from None
    except (wire.Malformed, DecodeError, NoGraph) as cause:
        raise LoadError(f"{name} {_what_it_is(content, cause)}") from None


def _what_it_is(content: bytes, cause: Exception) -> str:
    for offset, signature, kind in _SIGNATURES:
        if content[offset : offset + len(signature)].upper() == signature.upper():
            return f"is not an ONNX model: it is {kind}. Choose a model exported to ONNX."
    begins_like_onnx = content[0] == 0x08 and (len(content) == 1 or content[1] < _MAX_IR_VERSION)
    if not begins_like_onnx:
        is_text = all(byte >= 0x20 or byte in b"\t\r\n" for byte in content[:512])
        detail = ": it is a text file" if is_text else ""
        return f"is not an ONNX model{detail}. Choose a model exported to ONNX."
    if isinstance(cause, NoGraph):
        return "holds no graph: it is cut short, or not an ONNX model. Export or download it again."
    if _ends_early(content):
        return (
            f"is cut short: the model is truncated after {byte_size(len(content))}. "
            "Copy or download it again."
        )
    return "is damaged: it begins as an ONNX model but cannot be decoded. Export or copy it again."


def _ends_early(content: bytes) -> bool:
    try:
        wire.split(content, ())
    except wire.Malformed as cause:
        return isinstance(cause, wire.CutShort)
    return False
