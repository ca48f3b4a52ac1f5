"""A recipe as shell commands, or as Python."""

import json
import re
import shlex
from itertools import groupby
from pathlib import Path

from stitchboard.model.errors import RecipeError
from stitchboard.passes.recipes.entries import Entry
from stitchboard.passes.recipes.recipe import Recipe


def _edited(source: str) -> str:
    return f"{Path(source).stem}.edited{Path(source).suffix}"


def _is_plain(entry: Entry) -> bool:
    """Whether `set` and `apply`, or their Python twins, can say it."""
    if "set" in entry:
        return not any("kind" in item for item in entry["set"])
    return "pass" in entry and "selection" not in entry


def _words(entry: Entry) -> list[str]:
    if "set" in entry:
        return [f"{i['node']}.{i['attribute']}={_text(i['value'])}" for i in entry["set"]]
    options = ",".join(f"{key}={_text(value)}" for key, value in entry.get("options", {}).items())
    return [entry["pass"] + (f":{options}" if options else "")]


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def as_commands(recipe: Recipe, source: str) -> str:
    for number, entry in enumerate(recipe.entries, start=1):
        has_comma = any("," in _text(value) for value in entry.get("options", {}).values())
        if not _is_plain(entry) or has_comma:
            raise RecipeError(
                f"Step {number} has no form on the command line. Save the recipe, and run "
                "stitchboard apply FILE -o OUT --recipe RECIPE.json."
            )
    lines, target = list[str](), _edited(source)
    for is_set, group in groupby(recipe.entries, lambda entry: "set" in entry):
        words = [word for entry in group for word in _words(entry)]
        command = "set" if is_set else "apply"
        lines.append(
            shlex.join(["stitchboard", command, target if lines else source, "-o", target, *words])
        )
    return " &&\n".join(lines) + "\n"


def as_python(recipe: Recipe, source: str) -> str:
    lines = ["import stitchboard", "", f"doc = stitchboard.open({source!r})"]
    for entry in recipe.entries:
        if not _is_plain(entry):
            lines.append(f"doc.apply_recipe({Recipe('', (entry,)).document!r})")
        elif "set" in entry:
            arguments = ((item["node"], item["attribute"], item["value"]) for item in entry["set"])
            lines += (f"doc.set_attribute{group!r}" for group in arguments)
        else:
            options = entry.get("options", {}).items()
            keywords = "".join(f", {re.sub(r'[^A-Za-z0-9_]', '_', k)}={v!r}" for k, v in options)
            lines.append(f"doc.apply({entry['pass']!r}{keywords})")
    return "\n".join([*lines, f"doc.save({_edited(source)!r})", ""])
