"""Decides which files a parent and the children of its partitions are saved to."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from stitchboard.model.children import (
    Child,
    ChildFiles,
    is_new,
    partition_nodes,
    partition_of,
)
from stitchboard.model.editor import ModelEditor
from stitchboard.model.errors import LoadError
from stitchboard.model.formats.atomic import real
from stitchboard.model.formats.lazy import is_stored_in
from stitchboard.model.formats.ledger import clear_leftovers
from stitchboard.model.formats.loading import load
from stitchboard.model.formats.neighbours import models_that_mention
from stitchboard.model.formats.onnx_writer import Writer
from stitchboard.model.limits import MOST_PARTITION_DEPTH
from stitchboard.model.ops.partitions import Partition
from stitchboard.model.records import AttributeKind, Model, Node


@dataclass
class Family:
    files: dict[Path, Model] = field(default_factory=dict)  # children before their parent
    links: dict[Path, dict[int, Path]] = field(default_factory=dict)  # each one's, by node id
    notes: list[str] = field(default_factory=list)


def plan_family(
    model: Model, path: Path, children: ChildFiles, folders: Sequence[Path], in_place: bool
) -> Family:
    """`in_place`: the parent goes back to the file that it came from, so its children may too.

    Otherwise a changed child gets a file that is named after the parent. An existing file is
    replaced only if it is a child of the very parent that is being replaced, and of no other.
    """
    clear_leftovers(real(path).parent)  # or the plan might count on one
    planner = _Planner(children, in_place)
    planner.place(model, path.absolute(), folders, ())
    return planner.family


def pointed_at(model: Model, files: dict[int, Path]) -> Model:
    """Paths are stored whole, because FINN would read any other from its working directory."""
    editor = ModelEditor(model)
    for scope, node in model.all_nodes() if files else ():
        if node.id in files:
            stored = str(files[node.id])
            editor.graph(scope.graph).set_attribute(node.id, "model", AttributeKind.STRING, stored)
    return editor.commit()


class _Planner:
    def __init__(self, children: ChildFiles, in_place: bool) -> None:
        self.family = Family()
        self._children = children
        self._in_place = in_place
        self._taken: set[Path] = set()

    def place(
        self, model: Model, path: Path, folders: Sequence[Path], above: tuple[Path, ...]
    ) -> None:
        self._taken.add(real(path))
        unsaved = []
        for number, (node, partition) in enumerate(partition_nodes(model)):
            child = self._children.readable_child_of(node, folders)
            if child is None or (child.file in above and node.child is None):
                continue  # missing, or part of itself: the path stays as it is
            found = None if is_new(node) else partition.locate([path.parent])
            if (
                found
                and self._can_stay(partition, found, path, folders)
                and self._holds(found, child)
            ):
                self._taken.add(found.resolve())
            else:
                unsaved.append((number, node, partition, child))
        replaceable = _own_children(path) if unsaved else set()
        moved = {}
        for number, node, partition, child in unsaved:
            kept = child.file and self._under_its_own_name(partition, child, path, replaceable)
            file = kept or self._first_free(_names(path, node, number), child, replaceable)
            if kept is None:
                moved[node.id] = file
            self.family.links.setdefault(path, {})[node.id] = file
            lineage = (*above, child.file) if child.file else above
            self.place(child.model, file, child.folders, lineage)
            self.family.notes.append(f"Its partition is in {file.name}.")
        self.family.files[path] = pointed_at(model, moved)

    def _can_stay(
        self, partition: Partition, found: Path, parent: Path, folders: Sequence[Path]
    ) -> bool:
        """A copy in another folder must not lean on a child that the original may save over."""
        file, home = found.resolve(), parent.parent.resolve()
        left = (folder.resolve() for folder in folders if folder.resolve() != home)
        is_left_behind = file.parent != home and any(map(file.is_relative_to, left))
        is_absolute = partition.locate([]) is not None
        return file != parent.resolve() and (self._in_place or not (is_absolute and is_left_behind))

    def _under_its_own_name(
        self, partition: Partition, child: Child, parent: Path, replaceable: set[Path]
    ) -> Path | None:
        """The file to write, if the stored path can stay as it is."""
        found = partition.locate([parent.parent])
        if found is None:
            copy = parent.parent / partition.file_name
            is_copy = child.file is not None and self._holds(child.file, child)
            is_free = not (os.path.lexists(copy) or copy.resolve() in self._taken)
            return copy if is_copy and is_free else None
        # A copy of a build's parent still names the child in that build, which is not ours.
        is_ours = self._in_place and found.resolve().is_relative_to(parent.parent.resolve())
        return found if is_ours and found.resolve() in replaceable - self._taken else None

    def _first_free(self, files: Iterator[Path], child: Child, replaceable: set[Path]) -> Path:
        return next(
            file
            for file in files
            if file.resolve() not in self._taken
            if not os.path.lexists(file)
            or file.resolve() in replaceable
            or self._holds(file, child)
        )

    def _holds(self, file: Path, child: Child, depth: int = 0) -> bool:
        """Whether `file`, with the files that it names, is this child already."""
        is_as_read = child.file == file and self._children.is_as_read(file, child.model)
        if not (is_as_read or is_stored_in(Writer().model(child.model), file)):
            return False
        for node, partition in partition_nodes(child.model) if depth < MOST_PARTITION_DEPTH else ():
            inner = self._children.readable_child_of(node, child.folders)
            found = partition.locate([file.parent])
            if inner and not (found and self._holds(found, inner, depth + 1)):
                return False
        return True


def _names(parent: Path, node: Node, number: int) -> Iterator[Path]:
    """The name that the user gave a new child, if any, and then names after the parent."""
    partition, held = partition_of(node), node.child
    is_named = partition and held and held.is_new and held.stored_path != partition.stored_path
    if partition and is_named and partition.file_name.lower().endswith(".onnx"):
        yield parent.with_name(partition.file_name)
    for attempt in count(1):
        suffix = f"-{attempt}" if attempt > 1 else ""
        yield parent.with_name(f"{parent.stem}.partition_{number}{suffix}.onnx")


def _own_children(parent: Path) -> set[Path]:
    """The children of the file now at `parent`, but for those that a model beside it shares."""
    own = _children_on_disk(parent)
    for other in models_that_mention(own, parent):
        own -= _children_on_disk(other)
    return own


def _children_on_disk(parent: Path) -> set[Path]:
    try:
        stored = load(parent)
    except LoadError:
        return set()
    found = (partition.locate([parent.parent]) for _, partition in partition_nodes(stored))
    return {file.resolve() for file in found if file}
