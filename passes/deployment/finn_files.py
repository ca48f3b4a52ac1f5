"""FINN's generated IP, copied into the output folder so that it can be built anywhere.

Its HDL must name memory files by absolute paths. The copies in finn/ have a mark in the folder's
place, and the script makes working copies in which that is the real path.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from stitchboard.passes.deployment.request import PLANNED
from stitchboard.passes.stitching.memory_files import (
    Locate,
    files_at,
    memories_of,
    with_absolute_memories,
)
from stitchboard.passes.stitching.plan import FOLDER, BlockDesign, Cell, IpCell
from stitchboard.passes.stitching.survey import LIBRARY, IpSurvey

Files = Mapping[str, Callable[[], bytes]]  # by name in the output folder
_COPIES, _WORKING = "finn", Path(f"{PLANNED.project}.finn")


def gathered(plan: BlockDesign, found: IpSurvey) -> tuple[BlockDesign, Files]:
    """The plan as it reads the copies, and the copies."""
    copier = _Copier(plan.request.located)
    homes = {block.stage.node.name: block for block in found.blocks.values()}
    repositories = [
        copier.tree(block.ip_folder, name, "ip")
        for name, block in homes.items()
        if block.ip_folder and (block.ip_folder / "component.xml").is_file()
    ]
    library = found.library
    if library and any(_is_streamer(cell) for unit in plan.units for cell in unit.cells):
        repositories.append(copier.tree(library / "memstream", LIBRARY, "memstream"))

    def source(file: Path, layer: str) -> Path:
        is_shared = library is not None and file.is_relative_to(library)
        home, root = (LIBRARY, library) if library and is_shared else (layer, file.parent)
        for header in file.parent.glob("*.*vh"):  # which it may include
            copier.file(header, home, header.relative_to(root).as_posix())
        return copier.file(file, home, file.relative_to(root).as_posix())

    units = []
    for unit in plan.units:
        block, sources = homes[unit.name], [source(file, unit.name) for file in unit.sources]
        cells = [copier.with_weights(cell, block.code_folder, unit.name) for cell in unit.cells]
        units.append(replace(unit, sources=sources, cells=cells))
    return replace(plan, repositories=(*repositories,), units=(*units,)), copier.files


def _is_streamer(cell: Cell) -> bool:
    return isinstance(cell, IpCell) and ":memstream:" in cell.vlnv


class _Copier:
    def __init__(self, locate: Locate) -> None:
        self._locate = locate
        self.files: dict[str, Callable[[], bytes]] = {}

    def file(self, original: Path, home: str, name: str) -> Path:
        """Copies a file with the memories that it names. Gives the path that the script reads."""
        memories = f"{FOLDER}/{_COPIES}/{home}"
        read = partial(with_absolute_memories, original, self._locate, memories)
        self.files[f"{_COPIES}/{home}/{name}"] = read
        for place in (
            memories_of(original, self._locate) if original.suffix in (".v", ".sv") else ()
        ):
            for memory in files_at(place):
                self.file(memory, home, memory.name)
        return _WORKING / home / name

    def tree(self, folder: Path, home: str, name: str) -> Path:
        for here, _, names in sorted(os.walk(folder)):
            for file in filter(Path.is_file, map(Path(here).joinpath, sorted(names))):
                self.file(file, home, f"{name}/{file.relative_to(folder).as_posix()}")
        return _WORKING / home / name

    def with_weights(self, cell: Cell, code: Path | None, home: str) -> Cell:
        """The cell, with the paths in a weight streamer's settings leading to copies."""
        if not (isinstance(cell, IpCell) and _is_streamer(cell) and code):
            return cell
        for memory in sorted(code.glob("memblock*.dat")):
            self.file(memory, home, memory.name)
        old, new = code.as_posix(), f"{FOLDER}/{_COPIES}/{home}"
        config = {key: str(value).replace(old, new, 1) for key, value in cell.config.items()}
        return replace(cell, config=config)
