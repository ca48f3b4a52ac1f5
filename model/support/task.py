"""A piece of background work, as the Tasks panel and the status bar see it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from time import monotonic
from typing import NamedTuple
from weakref import ref

from stitchboard.model.support.errors import Error, ToolError
from stitchboard.model.support.progress import Cancelled, Progress

_NOTICEABLE_SECONDS = 0.5


class TaskState(StrEnum):
    RUNNING = "Running"
    DONE = "Done"
    FAILED = "Failed"
    CANCELLED = "Cancelled"


class Subject(NamedTuple):
    """What a task worked on. It keeps neither the document nor its model alive."""

    name: str
    document: ref[object]
    model: ref[object]


@dataclass(eq=False)
class Task:
    title: str
    can_cancel: bool  # whether the user may; its owner always can
    progress: Progress = field(default_factory=Progress)
    subject: Subject | None = None
    again: Callable[[], object] | None = None  # starts the same work anew
    offers: dict[str, Callable[[], object]] = field(default_factory=dict)  # further buttons
    state: TaskState = TaskState.RUNNING
    outcome: str = ""  # what came of it, or its first error
    advice: str = ""
    has_warning: bool = False  # it is done, but its outcome is not all good
    node: int | None = None  # that the error concerns
    started: float = field(default_factory=monotonic)
    _ended: float | None = None

    def cancel(self) -> None:
        self.progress.cancelled = True

    @property
    def seconds(self) -> float:
        return (self._ended or monotonic()) - self.started

    @property
    def runs_a_tool(self) -> bool:
        return self.progress.folder is not None or self.progress.log.total > 0

    @property
    def is_noticeable(self) -> bool:
        """Whether the task is worth listing. Each edit starts several that are not."""
        was_superseded = self.state is TaskState.CANCELLED and not self.can_cancel
        is_long = self.seconds > _NOTICEABLE_SECONDS and not was_superseded
        return is_long or self.runs_a_tool or self.again is not None

    def end(self, fault: Exception | None) -> None:
        """Records how the task ended, as text: a traceback would keep whole models alive."""
        self._ended = monotonic()
        if fault is None or isinstance(fault, Cancelled):
            self.state = TaskState.CANCELLED if fault else TaskState.DONE
            return
        self.state = TaskState.FAILED
        self.outcome = str(fault) if isinstance(fault, Error) else f"A fault of our own: {fault!r}"
        tool = fault if isinstance(fault, ToolError) else fault.__cause__
        if isinstance(tool, ToolError):
            self.outcome, self.advice, self.node = tool.message, tool.advice, tool.node
