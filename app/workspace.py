"""One open model: its history, its file and its analyser. No Qt."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from stitchboard.model.children import held_child, partition_of
from stitchboard.model.formats.loading import load
from stitchboard.model.formats.tflite.records import TfliteModel
from stitchboard.model.ir.diagnostics import Diagnostic
from stitchboard.model.ir.history import History, Step
from stitchboard.model.ir.records import Model, Node
from stitchboard.model.ops.partitions import Partition
from stitchboard.model.saving.partition_files import PartitionFiles, plan_partition_files
from stitchboard.model.saving.save import refuse_target, save_with_partitions, to_proto
from stitchboard.model.saving.weights_on_disk import WeightsOnDisk
from stitchboard.model.storage.atomic import real
from stitchboard.model.storage.stamps import Stamp, stamp_of
from stitchboard.model.support.errors import EditError, SaveError
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.core.node_labels import Labels
from stitchboard.passes.edits.perform import Request, perform
from stitchboard.passes.edits.recipes.memory import StepMemory
from stitchboard.passes.edits.recipes.stored_steps import UpdateStep, steps_text, stored_steps
from stitchboard.passes.partitioning.children import find_in_children

if TYPE_CHECKING:
    from onnx import ModelProto


class Workspace:
    def __init__(self, model: Model, path: Path | None = None, name: str = "untitled.onnx") -> None:
        self.history = History(model)
        self.origin = self.path = path and path.absolute()  # Save As changes only `path`
        self.analyser = Analyser(path)
        self.memory = StepMemory(self.history)
        self.saved = model
        self._name = name
        self._stamp = self.origin_stamp = stamp_of(path)
        self._last_export: tuple[Path | None, Stamp | None] | None = None  # of an update
        self.external_data = False  # whether saves move the weights out of the model file
        self._is_offshoot = False  # whose weights on disk are another document's too
        self.weights_on_disk = WeightsOnDisk(model)
        self._child_files: list[Path] = []  # those of the last save
        self._made: dict[Path, Stamp | None] = {}  # children that saves of this document created
        self._former: dict[Path, Stamp | None] = {}  # children that they left unused
        self._labels_of = lru_cache(maxsize=1)(Labels)  # for scripts that look up every node
        self._findings: tuple[Model, tuple[Diagnostic, ...]] = (model, ())

    @classmethod
    def open(
        cls, path: Path, progress: Progress | None = None, outside_data: bool = False
    ) -> "Workspace":
        stamp = stamp_of(path)  # first, so that a change during the read is noticed
        opened = cls(load(path, progress, outside_data), path)
        opened._stamp = opened.origin_stamp = stamp
        opened.analyser.files.outside_data = outside_data
        return opened

    def offshoot(self, model: Model, name: str) -> "Workspace":
        """A new, unsaved document with the partitions that it has in this one."""
        made = Workspace(self._holding_children(model), name=name)
        made.analyser, made.saved = self.analyser.fork(), self.model
        made._is_offshoot = True
        return made

    def _holding_children(self, model: Model) -> Model:
        files, home = self.analyser.files, self.analyser.home
        return files.holding(model, home, {file for _, file in files.files_of(model, home)})

    def as_update(self, title: str, notes: tuple[str, ...]) -> UpdateStep:
        """The model and the steps that made it, as one step for another document. It is slow."""
        stored = tuple(stored_steps(self.remembering(self.model)) or ())
        return UpdateStep(self._holding_children(self.model), title, notes, stored=stored)

    def take_update(self, step: UpdateStep, export: "Workspace") -> None:
        """Adds the step that `export` gave. The document keeps its file, unless that is the
        export."""
        if self.path and export.origin and real(self.path) == real(export.origin):
            self.detach(export.name)
        self._last_export = (export.origin, export.origin_stamp)
        self.weights_on_disk.include(export.weights_on_disk)
        self.history.push(step)

    @property
    def export(self) -> Path | None:
        """The file of the last update, or else the one that it began as, if that is no design."""
        if self._last_export:
            return self._last_export[0]
        first = self.history.steps[0].model
        is_saved_over = self.origin == self.path and self.saved is not first
        is_lost = is_saved_over and not self.changed_on_disk
        return None if is_lost or steps_text(first) is not None else self.origin

    @property
    def has_new_export(self) -> bool:
        """Whether `export` has been written anew since it was read."""
        if self._last_export is None and self.origin == self.path:
            return self.export is not None and self.changed_on_disk
        read = self._last_export[1] if self._last_export else self.origin_stamp
        return stamp_of(self.export) not in (None, read)

    def detach(self, name: str) -> None:
        """Makes it an unsaved document, so that no save writes over the file that it came from."""
        self.path, self._name, self._stamp = None, name, None

    def remembering(self, model: Model) -> Model:
        """A snapshot as it is saved: if it is a design, with the steps that made it."""
        return self.memory.remembering(self.memory.steps_to(model), self.analyser)

    @property
    def name(self) -> str:
        return self.path.name if self.path else self._name

    @property
    def model(self) -> Model:
        return self.history.model

    @property
    def is_modified(self) -> bool:
        """Whether the model has unsaved changes, or its file is gone."""
        return self.model is not self.saved or self.is_deleted

    def analyse(self, progress: Progress | None = None) -> Analysis:
        return self.analyser.analyse(self.model, progress)

    def look_ahead(self) -> None:
        self.memory.look_ahead(self.analyser)

    def attempt(self, edit: Request, model: Model, progress: Progress, verify: bool | None) -> Step:
        """The step that `edit` would make. It changes nothing, so any thread may call it."""
        self.look_ahead()
        return perform(edit, model, self.analyser, progress, verify)

    def do(
        self, edit: Request, verify: bool | None = None, progress: Progress | None = None
    ) -> Step:
        step = self.attempt(edit, self.model, progress or Progress(), verify)
        self.history.push(step)
        return step

    def note_findings(self, model: Model, found: tuple[Diagnostic, ...]) -> None:
        self._findings = (model, found)

    @property
    def findings(self) -> tuple[Diagnostic, ...]:
        """What the last pass and the last run found, until the model changes."""
        model, found = self._findings
        of_step = self.history.steps[self.history.position].diagnostics
        return (*of_step, *found) if model is self.model else of_step

    def save(self, path: Path | None = None, model: Model | None = None) -> list[str]:
        """Saves, and returns notes. `model` is the snapshot to write if editing goes on."""
        if path is None and self.changed_on_disk:
            raise SaveError(
                f"{self.name} has changed on disk since it was opened. "
                "Save under another name, or give its path to overwrite it."
            )
        path, model = path or self.path, model or self.model
        if path is None:
            raise SaveError("This model did not come from a file. Give a path to save it to.")
        self.refuse_target(path, model)
        files, home = self.analyser.files, self.analyser.home
        in_place = _is_same_entry(path, self.origin)
        family = plan_partition_files(
            self.remembering(model), path, files, home, in_place, _unchanged(self._former)
        )
        *children, _ = family.files.items()
        replaced = {file.resolve() for file, _ in children if file.exists()}
        self._refuse_overtaken(replaced)
        made = _unchanged(self._made)
        removed = family.unused & made
        left = self._left_behind(family) if path.absolute() != self.path else set()
        steps = self._independent_of(replaced | removed | left)
        saved = files.holding(model, home, left) if left else model
        notes = save_with_partitions(family, self.external_data, not self._is_offshoot, removed)
        # The step that was saved holds `saved` itself, so that it counts as saved.
        self.history.steps[:] = [
            _with_model(step, saved) if step.model is model else steps.get(id(step), step)
            for step in self.history.steps
        ]
        for file, child in children:
            files.note_written(file, child)
        files.note_saved(family.places, removed)
        self._child_files = [file for file, _ in children]
        self._made |= {f: stamp_of(f) for f in {*map(real, self._child_files)} - (replaced - made)}
        self._former |= {file: stamp_of(file) for file in family.unused - removed}
        for file in family.places.values():
            self._former.pop(real(file), None)
        self.path, self.saved, self._stamp = path.absolute(), saved, stamp_of(path)
        if self.path == self.origin:
            self.origin_stamp = self._stamp
        self.analyser.moved_to(path)
        return [*family.notes, *notes]

    def refuse_target(self, path: Path, model: Model | None = None) -> None:
        """Raises SaveError if a save must not replace `path`. It is quick, so ask before work."""
        model = model or self.model
        if path.absolute() != self.path and real(path) in self.partition_files(model):
            raise SaveError(f"{path.name} holds a partition of this model. Choose another name.")
        if any(file.contents and file.contents.is_all_of(path) for file in model.side_files):
            raise SaveError(f"{path.name} holds the weights of this model. Choose another name.")
        if not isinstance(model, TfliteModel):  # it allows no long work, and first says so
            refuse_target(model, path)

    def partition_files(self, model: Model) -> set[Path]:
        """The files that its children are read from, or were last saved in."""
        named = self.analyser.files.files_of(model, self.analyser.home)
        return {*(file for _, file in named), *map(real, self._child_files)}

    def _refuse_overtaken(self, replaced: set[Path]) -> None:
        if overtaken := sorted(self.analyser.files.overtaken() & replaced):
            raise SaveError(
                f"{overtaken[0].name} has changed on disk since it was opened, and saving would "
                "overwrite it. Save the model under another name."
            )

    def _left_behind(self, family: PartitionFiles) -> set[Path]:
        """The children's files that steps read, and that a model saved elsewhere cannot find."""
        files, home = self.analyser.files, self.analyser.home
        models = [step.model for step in self.history.steps] if files.has_read_any else []
        named = {pair for model in models for pair in files.files_of(model, home)}
        places = {node.id: real(file) for node, file in family.places.items()}
        return {
            file
            for node, file in named
            if places.get(node.id) != file or Partition(node.get("model")).names_other_than(file)
        }

    def _independent_of(self, lost: set[Path]) -> dict[int, Step]:
        """The steps by id, holding the children of the `lost` files so that Undo finds them."""
        files, home = self.analyser.files, self.analyser.home
        return {
            id(step): _with_model(step, files.holding(step.model, home, lost))
            for step in (self.history.steps if lost else ())
        }

    def to_proto(self) -> "ModelProto":
        return to_proto(self.remembering(self.model), self.analyser.files, self.analyser.home)

    @property
    def changed_on_disk(self) -> bool:
        """Whether something else has rewritten the file since it was opened or saved."""
        return stamp_of(self.path) not in (None, self._stamp)

    @property
    def is_deleted(self) -> bool:
        return self._stamp is not None and stamp_of(self.path) is None

    @property
    def lost_weights(self) -> list[Path]:
        """The overwritten files from which the model had yet to read its weights."""
        return self.weights_on_disk.lost_to(self.model)

    @property
    def has_outdated_child(self) -> bool:
        """Whether a child that is read from its file has been rewritten since it was read."""
        if not self.analyser.files.any_changed_on_disk():  # spares a large graph the search
            return False
        named = (partition_of(node) for node in self.model.graph.nodes if not held_child(node))
        files = (partition.locate(self.analyser.home) for partition in named if partition)
        return any(map(self.analyser.files.changed_on_disk, filter(None, files)))

    @property
    def overtaken_files(self) -> list[Path]:
        """The files that something else has rewritten, and that saving would write over."""
        own = [self.path] if self.path and self.changed_on_disk else []
        overtaken = self.analyser.files.overtaken()
        ours = {file.resolve() for file in self._child_files}
        if overtaken and self.path == self.origin:
            named = self.analyser.files.files_of(self.model, self.analyser.home)
            ours |= {file for node, file in named if held_child(node)}
        return [*own, *sorted(overtaken & ours)]

    def find_node(self, label: str) -> Node:
        """The node with a label, in the model or else in the children of its partitions."""
        try:
            return self._labels_of(self.model).find(label)
        except EditError:
            is_own = any(node.name == label for _, node in self.model.all_nodes())
            if is_own or (found := find_in_children(self.analyse(), label)) is None:
                raise
            return found


def _with_model(step: Step, model: Model) -> Step:
    return step if step.model is model else replace(step, model=model)


def _unchanged(stamps: Mapping[Path, Stamp | None]) -> set[Path]:
    return {file for file, stamp in stamps.items() if stamp_of(file) == stamp}


def _is_same_entry(path: Path, other: Path | None) -> bool:
    """Whether both name one entry of one folder. A link to a file is another entry."""
    return other is not None and (real(path.parent), path.name) == (real(other.parent), other.name)
