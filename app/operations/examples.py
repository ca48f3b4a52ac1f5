"""Writes the example models and their data."""

from pathlib import Path

from stitchboard.model.storage.output_folder import write_files
from stitchboard.resources.examples import example_files


def write_examples(folder: Path) -> list[Path]:
    files = example_files()
    write_files(folder, "examples", files)
    return [folder / name for name in files]
