"""The Tasks panel in the window, and the way from a log line to its node."""

from collections.abc import Callable

from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.feature import Feature, FeatureContext
from stitchboard.model.ir.diagnostics import Diagnostic, Severity
from stitchboard.model.ir.records import Node, Scope
from stitchboard.model.support.errors import Error
from stitchboard.model.support.progress import Cancelled
from stitchboard.model.support.task import Task
from stitchboard.model.support.wording import listing
from stitchboard.passes.partitioning.hardware import hardware_partition
from stitchboard.views.dialogs.messages import confirm
from stitchboard.views.panels.tasks import Standing, TasksPanel

Place = tuple[Controller, Scope, Node, Node | None]  # last: the partition that holds the node


class TaskListFeature(Feature):
    def __init__(self, context: FeatureContext) -> None:
        self.panel = TasksPanel(context.tasks.noticeable, self.node_name, self._standing)
        super().__init__(context, self.panel)
        self.panel.node_chosen.connect(self.reveal)
        self.panel.said.connect(self.messages.say)
        self.panel.model_wanted.connect(self._go_to_model)
        self.documents.front_changed.connect(self.panel.refresh)

    def _document_of(self, task: Task) -> Controller | None:
        owner = task.subject and task.subject.document()
        return next((item for item in self.documents.controllers if item is owner), None)

    def _standing(self, task: Task) -> Standing:
        if task.subject is None:
            return Standing()
        if (document := self._document_of(task)) is None:
            return Standing(task.subject.name, is_closed=True)
        workspace, is_behind = document.workspace, document is not self.documents.front
        has_changed = workspace.model is not task.subject.model()
        return Standing(workspace.name, is_behind=is_behind, has_changed=has_changed)

    def _go_to_model(self, task: Task) -> None:
        if document := self._document_of(task):
            self.documents.bring_forward(document)

    def show(self, task: Task, document: Controller, again: Callable[[Controller], object]) -> None:
        """Brings a task that has just started into view."""

        def run_again() -> None:
            if owner := self._document_of(task):
                again(owner)

        document.own(task).again = run_again
        self._bring_forward(task)

    def _bring_forward(self, task: Task) -> None:
        if self.documents.front is not None:
            self.docks.bring_forward(self.panel.title)
        self.panel.choose(task)

    def show_failure(self, document: Controller, task: Task, fault: Exception, code: str) -> None:
        """Shows a task's error above its log, and in Problems until the next edit."""
        if isinstance(fault, Cancelled):
            self.messages.say(f"{task.title}: cancelled.")
        elif not isinstance(fault, Error) or document not in self.documents.controllers:
            self.messages.report(f"{task.title} failed", fault)
        else:
            self._bring_forward(task)
            place = None if task.node is None else self._find(task.node, [document])
            message, graph, node = f"{task.outcome} {task.advice}".strip(), None, None
            if place is not None:
                _, scope, layer, partition = place
                graph, node = scope.graph.id, layer.id
                if partition is not None:
                    graph, node = document.workspace.model.graph.id, partition.id
                    message = f"In {scope.label(layer)}: {message}"
            document.note_findings((Diagnostic(Severity.ERROR, code, message, graph, node),))

    def _find(self, node: int, documents: list[Controller]) -> Place | None:
        for document in documents:
            if found := document.workspace.model.find(node):
                return document, *found, None
        for document in documents:
            holder = document.state.analysis and hardware_partition(document.state.analysis)
            if (
                holder
                and holder.evaluation.inner
                and (found := holder.evaluation.inner.model.find(node))
            ):
                return document, *found, holder.node
        return None

    def _find_anywhere(self, node: int) -> Place | None:
        documents = self.documents
        return self._find(
            node, sorted(documents.controllers, key=lambda d: d is not documents.front)
        )

    def node_name(self, node: int) -> str:
        place = self._find_anywhere(node)
        return place[1].label(place[2]) if place else ""

    def reveal(self, node: int) -> None:
        """Goes to a node in whichever tab has it, opening its partition if need be."""
        if (place := self._find_anywhere(node)) is None:
            return
        documents, (document, scope, _, partition) = self.documents, place
        if document is not documents.front:
            documents.bring_forward(document)
        if partition is not None:
            document.state.partition_requested.emit(partition.id)
        if documents.front is not None:
            documents.front.state.go_to(scope.graph.id, node)

    def may_quit(self) -> bool:
        """Asks before ending outside tools, and then ends them."""
        running = self.tasks.running
        busy = [task for task in running if task.runs_a_tool and not task.progress.cancelled]
        question = f"Still running: {listing(task.title for task in busy)}.\nStop that, and quit?"
        if busy and not confirm(self.parent, "Work is in progress", question, "Stop and quit"):
            return False
        for task in busy:
            task.cancel()
        return True
