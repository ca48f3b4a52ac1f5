"""The models that are measured: real ones from Hugging Face, and generated ones kept on disk."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from table.measuring import NotMeasured, fresh

REAL = {
    "Kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "MiniLM": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "MiniLM quantised": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
}
_GENERATORS = (
    Path(__file__).parents[1] / "make_big_model.py",
    Path(__file__).with_name("workloads.py"),
)


def real(name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    found = try_to_load_from_cache(*REAL[name])
    try:
        source = Path(found if isinstance(found, str) else hf_hub_download(*REAL[name]))
    except Exception as cause:
        raise NotMeasured(f"{name} could not be downloaded: {cause}") from cause
    # The hub's file is a link out of its folder, which Netron does not serve.
    return _kept(f"{name}.onnx", lambda path: path.write_bytes(source.read_bytes()))


def generated(kind: str, nodes: int) -> Path:
    """A model of a key of `workloads.KINDS`. Each + in `kind` adds a pass to apply to it."""
    earlier, _, last = kind.rpartition("+")
    sources = b"".join(path.read_bytes() for path in _GENERATORS)
    name = f"{kind}-{nodes}-{hashlib.sha256(sources).hexdigest()[:8]}.onnx"
    if earlier:
        return _kept(name, lambda path: fresh(_apply, generated(earlier, nodes), last, path))
    return _kept(name, lambda path: fresh(_generate, kind, nodes, path))


def gigabyte() -> Path:
    """A transformer of 1,000 nodes with 1 GB of weights in the file itself."""
    return _kept("gigabyte.onnx", lambda path: fresh(_generate_gigabyte, path))


def _kept(name: str, write: Callable[[Path], object]) -> Path:
    folder = Path(tempfile.gettempdir(), f"stitchboard-benchmarks-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if not (folder / name).exists():
        with tempfile.TemporaryDirectory(dir=folder) as aside:
            write(Path(aside, name))
            for file in sorted(Path(aside).iterdir(), key=lambda file: file.name == name):
                file.replace(folder / file.name)  # a partition's child before its parent
    return folder / name


def _generate(kind: str, nodes: int, path: str) -> None:
    from table.workloads import KINDS

    Path(path).write_bytes(KINDS[kind](nodes).SerializeToString())


def _generate_gigabyte(path: str) -> None:
    from make_big_model import make_model

    Path(path).write_bytes(make_model("transformer", 1000, 1000).SerializeToString())


def _apply(source: str, text: str, path: str) -> None:
    from stitchboard.app.workspace import Workspace
    from stitchboard.model.ir.edits import RunPass
    from stitchboard.passes.registry import parse_pass

    workspace = Workspace.open(Path(source))
    workspace.do(RunPass(*parse_pass(text)))
    workspace.save(Path(path))
