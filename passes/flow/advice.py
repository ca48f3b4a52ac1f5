"""The pass that a message advises, so that the window can put a button beside any such message."""

import re

from stitchboard.model.ir.diagnostics import Fix
from stitchboard.model.ir.edits import RunPass
from stitchboard.passes.edits.recipes.trust import pass_obstacle
from stitchboard.passes.registry import PASSES

_ADVICE = re.compile(
    r"\b([Rr]un|[Tt]he pass|[Aa]pply|[Uu]se|with) ([a-z][a-z0-9-]*[a-z0-9])"
    r"(?:(?::| with )(\w+)=(\w+))?"
)
_PLAIN_LEADS = ("run", "the pass")  # after others, a word such as "sort" need not be a pass


def advice_in(message: str) -> Fix | None:
    """The last pass that the message advises. Messages quote names from the file, so it is never
    one that reaches outside the model."""
    for lead, name, key, value in reversed(_ADVICE.findall(message)):
        is_meant = "-" in name or lead.lower() in _PLAIN_LEADS
        if is_meant and name in PASSES and pass_obstacle(name) is None:
            options = {key: value} if key else {}
            asks = PASSES[name].asks_first() and not options
            return Fix(PASSES[name].title + "…" * asks, RunPass(name, options))
    return None


def needs_options(edit: object) -> bool:
    """Whether it is a pass whose dialog must come first."""
    return isinstance(edit, RunPass) and not edit.options and PASSES[edit.name].asks_first()
