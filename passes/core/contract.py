"""A pass, which is a frozen dataclass of options, and the runner that holds it to its contract."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Any, ClassVar, get_args, get_type_hints

from stitchboard.model.ir.diagnostics import Diagnostic
from stitchboard.model.ir.editor import GraphEditor, ModelEditor
from stitchboard.model.ir.history import Step
from stitchboard.model.ir.records import Model, Node, Scope
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.finn.dialects import keeping_dialect
from stitchboard.model.support.cached_property import cached
from stitchboard.model.support.errors import Error, PassError, PassUsageError
from stitchboard.model.support.progress import Cancelled, Progress
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.analysis.results import Analysis

Feeds = dict[str, Array]
OPTION_TYPES = (bool, int, float, str)


class PassContext:
    """The model, analysis and editor that a pass works with. All changes go through `editor`."""

    def __init__(
        self, model: Model, analyser: Analyser, progress: Progress, selection: tuple[int, ...] = ()
    ) -> None:
        self.editor = ModelEditor(model)
        self.analyser = analyser
        self.progress = progress
        self.selection = selection  # node ids; empty is the whole model
        self.notes: list[str] = []
        self.diagnostics: list[Diagnostic] = []  # an error here does not stop the step
        self._selected = _with_inner_nodes(model, selection)

    def is_selected(self, node: Node) -> bool:
        """Whether the node is selected, or lies in a subgraph of one that is."""
        return not self.selection or node.id in self._selected

    @property
    def model(self) -> Model:
        """The model without the changes that `editor` holds."""
        return self.editor.model

    @cached
    def analysis(self) -> Analysis:
        return self.analyser.analyse(self.model, self.progress)

    def edit(self, scope: Scope) -> GraphEditor:
        return self.editor.graph(scope.graph)

    def report(self, found: Diagnostic, scope: Scope, node: Node) -> None:
        self.diagnostics.append(replace(found, graph=scope.graph.id, node=node.id))

    @contextmanager
    def quietly(self) -> Iterator[None]:
        """Drops the notes made inside. The list stays the same, since a parent may share it."""
        earlier = list(self.notes)
        yield
        self.notes[:] = earlier

    def advance(self) -> bool:
        """Commits the changes to `model` and `analysis`. Returns whether there were any."""
        model = self.editor.commit()
        if model is self.model:
            return False
        known: Analysis | None = self.__dict__.get("analysis")
        self.adopt(keeping_dialect(known.dialect, model) if known else model)
        return True

    def adopt(self, model: Model) -> None:
        """Continues from a model that was made elsewhere, and drops what `editor` holds."""
        self.editor = ModelEditor(model)
        self.__dict__.pop("analysis", None)


def _with_inner_nodes(model: Model, selection: tuple[int, ...]) -> set[int]:
    selected = set(selection)
    for scope in model.scopes.values() if selection else ():
        if scope.owner is not None and scope.owner.id in selected:
            selected.update(node.id for node in scope.graph.nodes)
    return selected


@dataclass(frozen=True)
class Option:
    name: str
    type: type  # one of OPTION_TYPES
    default: Any  # None if the option is required, or may be left out
    help: str
    required: bool = False
    choices: tuple[Any, ...] = ()  # empty if any value of the type will do


def option(default: Any, help: str, choices: tuple[Any, ...] = ()) -> Any:
    """A field that is an option of a pass. A default of None stands for "not given"."""
    return field(default=default, metadata={"help": help, "choices": choices})


def required_option(help: str, choices: tuple[Any, ...] = ()) -> Any:
    return field(kw_only=True, metadata={"help": help, "choices": choices})


def _option_type(name: str, annotation: Any) -> type:
    for candidate in OPTION_TYPES:
        if annotation is candidate or set(get_args(annotation)) == {candidate, type(None)}:
            return candidate
    raise TypeError(f"The option {name} must be a bool, int, float or str.")


@dataclass(frozen=True)
class Pass(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    group: ClassVar[str]
    also_known_as: ClassVar[tuple[str, ...]] = ()  # such as FINN's names, for the palette
    caution: ClassVar[str] = ""  # said once in the window, before the first use
    # The runner refuses a result with new errors, unless showing them is the pass's purpose.
    may_reveal_errors: ClassVar[bool] = False
    # Any other change to a stitched design takes FINN's record of the stitching off it.
    keeps_stitch_mark: ClassVar[bool] = False
    takes_selection: ClassVar[bool] = False
    # Its defaults are a guess at what only the user knows, so the window shows them first.
    options_matter: ClassVar[bool] = False
    # The relative change of the outputs that the pass allows by design; 0 if it keeps them.
    tolerance: ClassVar[float] = 0.0
    # Its outputs are checked unasked, where the model can run.
    verifies_by_default: ClassVar[bool] = False

    @abstractmethod
    def run(self, context: PassContext) -> None:
        """Changes the model. Raises PassError, with the way out, if the pass cannot apply."""

    def explain(self, analysis: Analysis) -> str:
        """A line on what these options would do. Raises PassError for bad values."""
        return ""

    def may_cause(self, fault: Diagnostic) -> bool:
        """Whether a new error of this kind is no reason to refuse the result."""
        return fault.is_for_finn

    def comparable_inputs(self, before: Analysis, feeds: Feeds) -> tuple[Feeds, Feeds]:
        """Equivalent inputs for the model before and after the pass, from `feeds` for before."""
        return feeds, feeds

    def expected_outputs(self, before: Analysis, outputs: Mapping[str, object]) -> Feeds:
        """The outputs that the pass changes by design, worked out from a run before it."""
        return {}

    @classmethod
    def summary(cls) -> str:
        return " ".join((cls.__doc__ or "").split())

    @classmethod
    def asks_first(cls) -> bool:
        return cls.options_matter or any(item.default is MISSING for item in fields(cls))

    @classmethod
    def options(cls) -> list[Option]:
        hints = get_type_hints(cls)
        return [
            Option(
                item.name,
                _option_type(item.name, hints[item.name]),
                None if item.default is MISSING else item.default,
                item.metadata.get("help", ""),
                item.default is MISSING,
                item.metadata.get("choices", ()),
            )
            for item in fields(cls)
        ]


def run_quietly(context: PassContext, *steps: Pass) -> None:
    """Runs passes as part of another, without their notes."""
    with context.quietly():
        for step in steps:
            step.run(context)
            context.advance()


def run_pass(
    chosen: Pass,
    model: Model,
    analyser: Analyser,
    progress: Progress,
    selection: tuple[int, ...] = (),
) -> Step:
    """The step that a pass makes. Raises PassError if the pass fails or adds errors."""
    if selection and not chosen.takes_selection:
        raise PassUsageError(f"{chosen.name} works on the whole model, not on a selection.")
    context = PassContext(model, analyser, progress, selection)
    before = context.analysis
    progress.report(chosen.title)
    try:
        chosen.run(context)
        context.advance()
    except Cancelled:
        raise
    except Error as cause:
        fix = cause.fix if isinstance(cause, PassError) else None
        raise PassError(f"{chosen.name}: {cause}", fix) from cause
    except Exception as cause:
        message = f"{chosen.name} failed, and the model is unchanged: {cause!r}"
        raise PassError(message) from cause
    if not chosen.may_reveal_errors:
        _refuse_new_errors(chosen, before, context.analysis)
    return Step(context.model, chosen.title, tuple(context.notes), tuple(context.diagnostics))


def _refuse_new_errors(chosen: Pass, before: Analysis, after: Analysis) -> None:
    # By kind and number: a fault that was there may move to another node, as when two
    # nodes that write one tensor change places.
    was, now = ([e for e in found.errors if not chosen.may_cause(e)] for found in (before, after))
    if len(now) > len(was):
        known = {(item.node, item.code) for item in was}
        new = next((e for e in now if (e.node, e.code) not in known), now[-1])
        where = f" on {after.label(new)}" if new.node else ""
        raise PassError(
            f"{chosen.name} was not applied, because it would cause an error{where}: {new.message}"
        )
