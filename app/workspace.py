"""One open model: its history, its file and its analyser. No Qt."""

import filecmp
from collections.abc import Iterator, Mapping
from math import inf
from pathlib import Path
from typing import Any

from stitchboard.model.diagnostics import Diagnostic
from stitchboard.model.edits import Edit
from stitchboard.model.errors import EditError, SaveError
from stitchboard.model.formats import saving
from stitchboard.model.formats.loading import load
from stitchboard.model.history import History, Step
from stitchboard.model.ops.partitions import Partition
from stitchboard.model.progress import Progress
from stitchboard.model.records import Model, Node
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.editing import perform
from stitchboard.passes.execution.inputs import random_inputs
from stitchboard.passes.execution.running import Run, run_model
from stitchboard.passes.lookup import Labels
from stitchboard.passes.recipes.recipe import Recipe, replay


def _stamp_of(path: Path | None) -> tuple[int, int] | None:
    try:
        status = path.stat() if path else None
    except OSError:
        return None
    return status and (status.st_mtime_ns, status.st_size)


class Workspace:
    def __init__(self, model: Model, path: Path | None = None, name: str = "untitled.onnx") -> None:
        self.history = History(model)
        self.origin = self.path = path and path.absolute()  # Save As changes only `path`
        self.analyser = Analyser(path)
        self.saved = model
        self._name = name
        self._stamp = _stamp_of(path)
        self._findings: tuple[Model, tuple[Diagnostic, ...]] = (model, ())

    @classmethod
    def open(cls, path: Path, progress: Progress | None = None) -> "Workspace":
        return cls(load(path, progress), path)

    @property
    def name(self) -> str:
        return self.path.name if self.path else self._name

    @property
    def model(self) -> Model:
        return self.history.model

    @property
    def is_modified(self) -> bool:
        return self.model is not self.saved

    def analyse(self) -> Analysis:
        return self.analyser.analyse(self.model)

    def attempt(self, edit: Edit | Recipe, model: Model, progress: Progress, verify: bool) -> Step:
        """The step that `edit` would make. It changes nothing, so any thread may call it."""
        if isinstance(edit, Recipe):
            return replay(edit, model, self.analyser, progress, verify)
        return perform(edit, model, self.analyser, progress, verify)

    def do(self, edit: Edit | Recipe, verify: bool = False) -> Step:
        step = self.attempt(edit, self.model, Progress(), verify)
        self.history.push(step)
        return step

    def run(self, inputs: Mapping[str, Any] | None, keep_all: bool, seed: int = 0) -> Run:
        analysis = self.analyse()
        inputs = random_inputs(analysis, seed) if inputs is None else inputs
        run = run_model(analysis, inputs, budget=inf if keep_all else 0)
        self.note_findings(analysis.model, run.diagnostics)
        return run

    def note_findings(self, model: Model, found: tuple[Diagnostic, ...]) -> None:
        self._findings = (model, found)

    @property
    def findings(self) -> tuple[Diagnostic, ...]:
        """What the last pass and the last run found, until the model changes."""
        model, found = self._findings
        of_step = self.history.steps[self.history.position].diagnostics
        return (*of_step, *found) if model is self.model else of_step

    def save(self, path: Path | None = None, model: Model | None = None) -> list[str]:
        """Returns notes. `model` is the snapshot to write, if editing goes on meanwhile."""
        path, model = path or self.path, model or self.model
        if path is None:
            raise SaveError("This model did not come from a file. Give a path to save it to.")
        copies, notes = {}, []
        for partition, source in self._children(model):
            found, name = partition.locate([path.parent]), partition.file_name
            if found is None and name != path.name:
                copies[path.parent / name] = source
                notes.append(f"Copied the partition {name} along.")
            elif found is not None and not filecmp.cmp(found, source, shallow=False):
                notes.append(f"It will use the {name} in that folder, which differs from {source}.")
        saving.save(model, path, copies)
        self.path, self.saved, self._stamp = path.absolute(), model, _stamp_of(path)
        self.analyser.moved_to(path)
        return notes

    def _children(self, model: Model) -> Iterator[tuple[Partition, Path]]:
        for _, node in model.all_nodes():
            stored = node.get("model") if node.op_type.endswith("Partition") else None
            if isinstance(stored, str) and (
                source := Partition(stored).locate(self.analyser.folders)
            ):
                yield Partition(stored), source

    @property
    def changed_on_disk(self) -> bool:
        """Whether something else has rewritten the file since it was opened or saved."""
        return _stamp_of(self.path) not in (None, self._stamp)

    def find_node(self, label: str) -> Node:
        try:
            return Labels(self.model).find(label)
        except EditError:
            for result in self.analyse().main.nodes.values():
                inner, path = result.evaluation.inner, result.evaluation.child
                if inner and any(node.name == label for node in inner.model.graph.nodes):
                    raise EditError(f"{label} is inside a partition. Edit {path}.") from None
            raise
