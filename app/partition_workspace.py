"""A partition's child as a document. It has no history of its own: its steps are its parent's."""

from dataclasses import replace
from pathlib import Path

from stitchboard.app.workspace import Workspace
from stitchboard.model.children import partition_of
from stitchboard.model.ir.history import History, Step
from stitchboard.model.ir.records import Model, Node
from stitchboard.model.saving.partition_files import plan_partition_files
from stitchboard.model.saving.save import save_with_partitions
from stitchboard.model.storage.atomic import real
from stitchboard.model.support.errors import SaveError
from stitchboard.passes.partitioning.children import ChildStep, in_partition


class _SharedHistory(History):
    """The steps of the parent around the current one in which the partition exists."""

    def __init__(self, parent: Workspace, node_id: int) -> None:
        self._parent, self._node_id = parent, node_id
        self._first = 0
        self.listeners = []
        self.is_gone = False
        self.follow()

    def node_in(self, model: Model) -> Node | None:
        place = model.find(self._node_id)
        return place[1] if place else None

    def child_in(self, model: Model) -> Model | None:
        node, analyser = self.node_in(model), self._parent.analyser
        child = node and analyser.files.readable_child_of(node, analyser.home)
        return child.model if child else None

    def follow(self) -> None:
        outer = self._parent.history
        seen = [self._as_seen(step) for step in outer.steps]
        self.is_gone = seen[outer.position] is None
        if not self.is_gone:
            gaps = [-1, *(place for place, step in enumerate(seen) if step is None), len(seen)]
            self._first = max(gap for gap in gaps if gap < outer.position) + 1
            end = min(gap for gap in gaps if gap > outer.position)
            self.steps = [step for step in seen[self._first : end] if step]
            self._move_to(outer.position - self._first)

    def _as_seen(self, step: Step) -> Step | None:
        child = self.child_in(step.model)
        if child is None:
            return None
        if isinstance(step, ChildStep) and step.partition == self._node_id:
            return replace(step.inner, model=child)
        return Step(child, step.title, step.notes, step.diagnostics)

    def push(self, step: Step) -> bool:
        outer = self._parent.history
        node = self.node_in(outer.model)
        if step.model is self.model or node is None:
            return False
        return outer.push(in_partition(outer.model, node, self.model, step))

    def jump(self, position: int) -> bool:
        return 0 <= position < len(self.steps) and self._parent.history.jump(self._first + position)


class PartitionWorkspace(Workspace):
    def __init__(self, parent: Workspace, node: Node) -> None:
        """Opens a partition's child, which the parent's analysis must have found."""
        found, partition = parent.analyser.child_of(node), partition_of(node)
        assert found is not None
        assert partition is not None
        super().__init__(found[0], name=partition.file_name)
        self.parent, self.node_id, self.analyser = parent, node.id, found[1]
        self.history = self._shared = _SharedHistory(parent, node.id)
        self.follow()

    @property
    def is_gone(self) -> bool:
        """Whether the parent no longer has the partition, as after undoing or inlining it."""
        return self._shared.is_gone

    def follow(self) -> None:
        """Catches up with the parent. Call it after each step, undo or save of the parent."""
        self.saved = self._shared.child_in(self.parent.saved) or self.parent.saved
        self._shared.follow()
        node, analyser = self._shared.node_in(self.parent.model), self.parent.analyser
        if node and (file := analyser.files.file_of(node, analyser.home)):
            self._name = file.name

    def look_ahead(self) -> None:
        self.parent.look_ahead()

    @property
    def root(self) -> Workspace:
        return self.parent.root if isinstance(self.parent, PartitionWorkspace) else self.parent

    def save(self, path: Path | None = None, model: Model | None = None) -> list[str]:
        """Saves the parent, or with a path a copy of the child alone."""
        if path is None:
            return self.parent.save()
        root = self.root
        if real(path) in {*root.partition_files(root.model), root.path and real(root.path)}:
            raise SaveError(
                f"{path.name} is part of {root.name}. Choose another name for a copy, "
                "or use Save to write the partition with its parent."
            )
        files, home = self.analyser.files, self.analyser.home
        family = plan_partition_files(model or self.model, path, files, home, in_place=False)
        notes = save_with_partitions(family, self.external_data)
        return [f"That is a copy, in {path.name}; {self.parent.name} does not use it.", *notes]
