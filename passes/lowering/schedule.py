"""The rules of each pass, which settles its sets of rules one after the other.

Every rule that a module in `rules` declares is found.
"""

from importlib import import_module
from pkgutil import iter_modules

from stitchboard.passes.lowering import rules as package
from stitchboard.passes.lowering.rule import Phase, Rule

Schedule = tuple[tuple[Rule, ...], ...]

_DECLARED = sorted(
    {
        item
        for module in iter_modules(package.__path__, f"{package.__name__}.")
        for item in vars(import_module(module.name)).values()
        if isinstance(item, Rule)
    },
    key=lambda rule: (rule.rank, rule.name),
)


def _rules(*phases: Phase) -> tuple[Rule, ...]:
    return tuple(rule for phase in phases for rule in _DECLARED if phase in rule.phases)


# Without the algebra, which would move integer scales back across the Transposes.
_FINISH = _rules(Phase.LAYOUT, Phase.FINISH)
IMPORT: Schedule = (_rules(Phase.IMPORT),)
STREAMLINE: Schedule = (
    _rules(Phase.SIGNS),
    _rules(Phase.ALGEBRA),
    _rules(Phase.ALGEBRA, Phase.FALLBACKS),
    _rules(Phase.ALGEBRA, Phase.LAYOUT, Phase.CONVOLUTIONS),
    _rules(Phase.ALGEBRA, Phase.LAYOUT, Phase.BITS),
    _FINISH,
)
HARDWARE: Schedule = (
    _FINISH,
    _FINISH + _rules(Phase.IMAGES),
    _FINISH + _rules(Phase.RELUS, Phase.LAYERS, Phase.FLATTENS),
    _rules(Phase.FORKS),
)


def rules_of(*schedules: Schedule) -> list[Rule]:
    return list(dict.fromkeys(r for schedule in schedules for rules in schedule for r in rules))


RULES = {r.name: r for r in (*rules_of(IMPORT, STREAMLINE, HARDWARE), *_DECLARED)}


def finn_names(schedule: Schedule) -> tuple[str, ...]:
    """FINN's names for the rules that no earlier pass has."""
    flow = (IMPORT, STREAMLINE, HARDWARE)
    earlier = rules_of(*flow[: flow.index(schedule)])
    return tuple(name for r in rules_of(schedule) if r not in earlier for name in r.finn_names)
