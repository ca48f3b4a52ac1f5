"""What a pass is: a frozen dataclass whose fields are its options."""

from abc import ABC, abstractmethod
from dataclasses import MISSING, dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar

from stitchboard.model.editor import ModelEditor
from stitchboard.model.progress import Progress
from stitchboard.model.records import Model
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.analysis.results import Analysis


class Workbench:
    """What a pass works with. All changes go through `editor`."""

    def __init__(self, model: Model, analyser: Analyser, progress: Progress) -> None:
        self.editor = ModelEditor(model)
        self.analyser = analyser
        self.progress = progress
        self.notes: list[str] = []

    @property
    def model(self) -> Model:
        """The model before the changes that `editor` holds."""
        return self.editor.model

    @cached_property
    def analysis(self) -> Analysis:
        return self.analyser.analyse(self.model, self.progress)

    def advance(self) -> bool:
        """Makes the changes so far visible in `model` and `analysis`. False if there are none."""
        model = self.editor.commit()
        if model is self.model:
            return False
        self.editor = ModelEditor(model)
        self.__dict__.pop("analysis", None)
        return True


@dataclass(frozen=True)
class Option:
    name: str
    type: type
    default: Any  # None if the option is required
    help: str


def option(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True)
class Pass(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    group: ClassVar[str]
    # The runner refuses a result with new errors, unless showing them is the pass's purpose.
    may_reveal_errors: ClassVar[bool] = False

    @abstractmethod
    def run(self, bench: Workbench) -> None:
        """Raises PassError, with the way out, if the pass cannot apply."""

    @classmethod
    def summary(cls) -> str:
        return " ".join((cls.__doc__ or "").split())

    @classmethod
    def options(cls) -> list[Option]:
        return [
            Option(
                item.name,
                item.type,  # type: ignore[arg-type]
                None if item.default is MISSING else item.default,
                item.metadata["help"],
            )
            for item in fields(cls)
        ]
