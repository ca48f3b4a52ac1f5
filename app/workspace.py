"""One open model: its history, its file and its analyser. No Qt."""

import re
from collections.abc import Mapping
from math import inf
from pathlib import Path
from typing import Any

from stitchboard.model.edits import Edit
from stitchboard.model.errors import EditError, SaveError
from stitchboard.model.formats import saving
from stitchboard.model.formats.loading import load
from stitchboard.model.history import History, Step
from stitchboard.model.ops.partitions import Partition
from stitchboard.model.progress import Progress
from stitchboard.model.records import Model, Node
from stitchboard.model.wording import listing, nearest
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.analysis.results import Analysis
from stitchboard.model.diagnostics import Diagnostic
from stitchboard.passes.execution.inputs import random_inputs
from stitchboard.passes.execution.running import Run, run_model
from stitchboard.passes.editing import perform


class Workspace:
    def __init__(self, model: Model, path: Path | None = None, name: str = "untitled.onnx") -> None:
        self.history = History(model)
        self.path = path and path.absolute()
        self.analyser = Analyser(path)
        self.saved = model
        self._name = name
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

    def do(self, edit: Edit) -> Step:
        step = perform(edit, self.model, self.analyser, Progress())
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
        """What the last run found, for as long as the model is the one that ran."""
        model, found = self._findings
        return found if model is self.model else ()

    def save(self, path: Path | None = None, model: Model | None = None) -> None:
        """`model` is the snapshot to write, for callers that save while editing goes on."""
        path, model = path or self.path, model or self.model
        if path is None:
            raise SaveError("This model did not come from a file. Give a path to save it to.")
        saving.save(model, path, self._children_to_take_along(model, path))
        self.path, self.saved = path.absolute(), model
        self.analyser.moved_to(path)

    def _children_to_take_along(self, model: Model, path: Path) -> dict[Path, Path]:
        """Partition files that the saved model would no longer find."""
        copies = {}
        for _, node in model.all_nodes():
            stored = node.get("model") if node.op_type.endswith("Partition") else None
            partition = Partition(stored) if isinstance(stored, str) else None
            if partition is not None and partition.locate([path.parent]) is None:
                source = partition.locate(self.analyser.folders)
                if source is not None and partition.file_name != path.name:
                    copies[path.parent / partition.file_name] = source
        return copies

    def find_node(self, label: str) -> Node:
        """By name, or by `#index` in the main graph."""
        nodes = self.model.graph.nodes
        labelled = [(scope.label(node), scope, node) for scope, node in self.model.all_nodes()]
        matches = [(scope, node) for name, scope, node in labelled if name == label]
        if len(matches) == 1:
            return matches[0][1]
        if matches:
            places = listing(f"{s.prefix}#{s.graph.index.position[n.id]}" for s, n in matches)
            raise EditError(f"More than one node is called {label}. Choose one of {places}.")
        for _, scope, node in labelled:
            if label == f"{scope.prefix}#{scope.graph.index.position[node.id]}":
                return node
        if re.fullmatch(r"#-?[0-9]+", label):
            raise EditError(f"There is no node {label}. They go from #0 to #{len(nodes) - 1}.")
        names = (name for name, _, _ in labelled)
        raise EditError(f"There is no node {label}. {nearest(label, names, 'The nodes are')}")
