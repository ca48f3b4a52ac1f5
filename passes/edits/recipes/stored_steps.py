"""The steps that made a design, as its metadata holds them."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from stitchboard.model.ir.editor import ModelEditor
from stitchboard.model.ir.history import Step
from stitchboard.model.ir.records import Model
from stitchboard.model.support.errors import RecipeError
from stitchboard.model.support.wording import byte_size, listing
from stitchboard.passes.edits.recipes.anchors import Anchor
from stitchboard.passes.edits.recipes.entries import Entry

STEPS_KEY = "stitchboard_steps"
MOST_STEPS, MOST_BYTES = 1000, 2_000_000
NOT_KNOWN = "it could not be stored"
_VERSION, _MOST_NESTED, _LONGEST_NAME = 1, 8, 80
_NODE_KEYS = ("node", "nodes", "readers", "selection", "rename")


@dataclass(frozen=True)
class StoredStep:
    """An `entry` to replay, the `settings` that a pass chose, or a step that was `withheld`."""

    name: str  # the pass, or the kind of edit
    entry: Entry | None = None
    settings: Mapping[str, Mapping[str, Any]] | None = None  # attributes, by the node's label
    withheld: str = ""  # why nothing more of it is here
    nodes: Mapping[str, Anchor] = field(default_factory=dict)  # by label
    inside: tuple[str, ...] = ()  # the partitions that lead to its model

    @property
    def title(self) -> str:
        where = f" on {listing(self.nodes, 3)}" if self.nodes and self.entry else ""
        return f"{self.name}{where}"

    @property
    def document(self) -> dict[str, Any]:
        own = {key: value for key, value in vars(self).items() if value}
        return own if self.settings is None else {**own, "settings": self.settings}


@dataclass(frozen=True, kw_only=True)
class UpdateStep(Step):
    """A step whose model is another one, which the `stored` steps made of a new export."""

    stored: tuple[StoredStep, ...]


def name_of(entry: Entry) -> str:
    """The pass or the edit that an entry stands for."""
    verb = next(iter(entry), "step")
    return str(entry.get("pass") or entry.get("edit") or verb)[:_LONGEST_NAME]


def relabelled(entry: Entry, change: Callable[[str], str]) -> Entry:
    """The entry with `change` made to each label of a node."""

    def changed(key: str, value: Any) -> Any:
        if key in _NODE_KEYS and isinstance(value, list):
            return [change(item) if isinstance(item, str) else item for item in value]
        if key in _NODE_KEYS and isinstance(value, str):
            return change(value)
        if key == "set" and isinstance(value, list):
            return [naming(item) for item in value]
        return naming(value) if key == "options" else value

    def naming(item: Any) -> Any:
        has_node = isinstance(item, dict) and isinstance(item.get("node"), str)
        return {**item, "node": change(item["node"])} if has_node else item

    return {key: changed(key, value) for key, value in entry.items()}


def steps_text(model: Model) -> str | None:
    return dict(model.metadata).get(STEPS_KEY)


def with_steps(model: Model, steps: Sequence[StoredStep]) -> Model:
    """The model with the steps, or with as many as the limits allow and a mark for the rest."""
    texts, size = list[str](), 1000
    for step in steps:
        size += len(text := json.dumps(step.document, separators=(",", ":"))) + 1
        if size > MOST_BYTES or len(texts) == MOST_STEPS - 1:
            texts.append(json.dumps(StoredStep("all later steps", withheld=NOT_KNOWN).document))
            break
        texts.append(text)
    editor = ModelEditor(model)
    editor.set_metadata({STEPS_KEY: f'{{"version":{_VERSION},"steps":[{",".join(texts)}]}}'})
    return editor.commit()


def stored_steps(model: Model) -> list[StoredStep] | None:
    """None if it has no record. Raises RecipeError for one that is damaged or past the limits."""
    if (text := steps_text(model)) is None:
        return None
    too_large = RecipeError(
        f"The design's steps are past the limit of {MOST_STEPS:,} steps and "
        f"{byte_size(MOST_BYTES)}. Compile the new export instead."
    )
    if len(text) > MOST_BYTES:
        raise too_large
    try:
        match json.loads(text):
            case {"version": int(version)} if version > _VERSION:
                raise RecipeError("A later Stitchboard stored the design's steps. Use that one.")
            case {"version": 1, "steps": list(steps)}:
                if len(steps) > MOST_STEPS:
                    raise too_large
                return list(map(_step, steps))
    except (ValueError, TypeError, RecursionError):
        pass
    raise RecipeError(
        f"The design's steps (its metadata {STEPS_KEY}) are damaged. Compile the export instead."
    )


def _step(document: Any) -> StoredStep:
    step = StoredStep(**document)
    nodes = {label: Anchor(*anchor) for label, anchor in dict(step.nodes).items()}
    is_sound = (
        all(isinstance(text, str) for text in (step.name, step.withheld, *step.inside, *nodes))
        and len(step.inside) <= _MOST_NESTED
        and isinstance(step.entry, dict | None)
        and isinstance(step.settings, dict | None)
        and all(
            type(own) is dict and label in nodes for label, own in (step.settings or {}).items()
        )
        and all([*map(type, anchor)] == [str, int, int, str] for anchor in nodes.values())
        and [step.entry is not None, step.settings is not None, bool(step.withheld)].count(True)
        == 1
    )
    if not is_sound:
        raise ValueError
    name = step.name[:_LONGEST_NAME] if step.entry is None else name_of(step.entry)
    return StoredStep(name, step.entry, step.settings, step.withheld, nodes, tuple(step.inside))
