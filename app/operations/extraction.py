"""Cuts a piece out of a model."""

from collections.abc import Sequence
from pathlib import Path

from stitchboard.app.operations.arguments import ArgumentError, is_same_file
from stitchboard.app.workspace import Workspace
from stitchboard.passes.partitioning.extraction import extract_between


def extract(
    source: Workspace, starts: Sequence[str], ends: Sequence[str], output: Path | None
) -> Workspace:
    """The part between tensors, not yet saved. `output` is where it will be, and is checked."""
    if output is not None:
        source.refuse_target(output)
        if is_same_file(output, source.path):
            raise ArgumentError(f"the piece would replace {source.name}. Give -o another name.")
    name = output.name if output else f"{Path(source.name).stem}_piece.onnx"
    return source.offshoot(extract_between(source.analyse(), starts, ends), name)
