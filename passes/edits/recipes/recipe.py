"""A recipe: recorded from a history and kept as JSON. `perform` replays it as one step."""

import json
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from stitchboard.model.ir.history import MAX_STEPS, History, RecoveredStep, Step
from stitchboard.model.ir.records import Model
from stitchboard.model.storage.atomic import atomic_write
from stitchboard.model.storage.text_files import UnreadableFile, read_json
from stitchboard.model.support.errors import RecipeError
from stitchboard.passes.core.node_labels import Labels
from stitchboard.passes.edits.recipes.entries import Entry, to_entry
from stitchboard.passes.edits.recipes.stored_steps import UpdateStep
from stitchboard.passes.partitioning.children import ChildStep

FORMAT, VERSION = "stitchboard-recipe", 1


@dataclass(frozen=True)
class Recipe:
    name: str
    entries: tuple[Entry, ...]

    @property
    def document(self) -> dict[str, object]:
        return {"format": FORMAT, "version": VERSION, "steps": list(self.entries)}


@dataclass(frozen=True)
class RecipeStep(Step):
    entries: tuple[Entry, ...] = ()
    parts: tuple[Step, ...] = ()  # the steps that those made


def record(history: History) -> Recipe:
    """A recipe of the history's steps, up to the current one."""
    entries: list[Entry] = []
    if len(history.steps) >= MAX_STEPS:
        raise RecipeError(f"A history keeps only {MAX_STEPS} steps, so this one may have gaps.")
    for earlier, step in pairwise(history.steps[: history.position + 1]):
        entries += _entries(step, earlier.model)
    return Recipe("history", tuple(entries))


def _entries(step: Step, before: Model) -> tuple[Entry, ...]:
    if isinstance(step, RecoveredStep):
        raise RecipeError(
            "The recovered changes are not known step by step, so a recipe would lack them. "
            "Save the model and open it again to record from there."
        )
    if isinstance(step, UpdateStep):
        raise RecipeError(
            "An update takes its weights from a file, so a recipe would lack it. "
            "Save the model and open it again to record from there."
        )
    if isinstance(step, RecipeStep):
        return step.entries
    if isinstance(step, ChildStep):
        inner = list(_entries(step.inner, step.before))
        return ({"partition": Labels(before).of(step.partition), "steps": inner},)
    return () if step.edit is None else (to_entry(step.edit, before, step.model),)


def write_recipe(recipe: Recipe, path: Path) -> None:
    with atomic_write(path) as temporary:
        temporary.write_text(json.dumps(recipe.document, indent=2) + "\n", "utf-8")


def read_recipe(path: Path) -> Recipe:
    try:
        return from_document(read_json(path), path.name)
    except UnreadableFile as cause:
        raise RecipeError(str(cause)) from None


def from_document(document: object, name: str) -> Recipe:
    match document:
        case {"format": form, "version": int(version)} if form == FORMAT and version > VERSION:
            raise RecipeError(
                f"{name} is a version {version} recipe. Update Stitchboard to use it."
            )
        case {"format": form, "version": 1, "steps": list(steps)} if form == FORMAT:
            return Recipe(name, tuple(steps))
        case {"format": form, "steps": list()} if form == FORMAT:
            raise RecipeError(f'{name} needs "version": {VERSION}, a number without quotes.')
    raise RecipeError(
        f'{name} is not a recipe. One begins {{"format": "{FORMAT}", "version": 1, "steps": [.'
    )
