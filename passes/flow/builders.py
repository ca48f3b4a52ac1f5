"""Who can build each of a model's hardware ops: the three FINNs, and the built-in layers."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from stitchboard.model.ir.records import Node
from stitchboard.model.ops.finn.dialects import OLD_LABEL, Dialect, is_finn_layer
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import capitalised, listing, plural
from stitchboard.passes.analysis.results import Analysis, NodeAnalysis
from stitchboard.passes.analysis.versions.report import VersionRow, VersionTable
from stitchboard.passes.dialects.plan import Plan, analyses_in, plan_for
from stitchboard.passes.dialects.spelling import is_old
from stitchboard.passes.partitioning.partition import is_hardware
from stitchboard.passes.rtl.preflight import check_node

BUILT_IN = "built-in"
BUILDERS = (*(dialect.value for dialect in Dialect), BUILT_IN)
BUILDER_HEADINGS = (*BUILDERS[:-1], "Built-in")
_HEADINGS = ("Hardware op", "Nodes", *BUILDER_HEADINGS, "Notes")


class Ability(StrEnum):
    """From the best to the worst."""

    YES = "yes"
    CONVERT = "convert"  # once convert-dialect has rewritten it
    NO = "no"


class Verdict(NamedTuple):
    ability: Ability
    reason: str = ""  # a sentence


class HardwareOp(NamedTuple):
    op: str
    nodes: tuple[int, ...]
    shown_at: tuple[int, ...]  # the same, but with a partition for the nodes in it
    verdicts: dict[str, Verdict]  # by builder: the worst among the nodes


@dataclass(frozen=True)
class BuilderReport:
    dialect: Dialect
    is_old: bool  # of FINN v0.9 or older
    ops: tuple[HardwareOp, ...]
    obstacles: dict[Dialect, str]  # the first, for each dialect that it cannot be converted to

    @property
    def dialect_name(self) -> str:
        return "v0.9" if self.is_old else self.dialect.value

    @property
    def conversions(self) -> list[Dialect]:
        """The dialects for which convert-dialect would succeed, and change something."""
        changes = (d for d in Dialect if d is not self.dialect or self.ability_of(d) != Ability.YES)
        return [dialect for dialect in changes if dialect not in self.obstacles]

    def ability_of(self, builder: str) -> Ability:
        return _worst(row.verdicts[builder] for row in self.ops).ability


def builder_report(analysis: Analysis, progress: Progress | None = None) -> BuilderReport | None:
    """The report on the model and its partitions. None if they have no hardware ops."""
    found: dict[str, list[tuple[int, int, dict[str, Verdict]]]] = defaultdict(list)
    has_old, progress = False, progress or Progress()
    obstacles: dict[Dialect, str] = {}
    for partition, inner in _models(analysis):
        results = [r for g in inner.graphs.values() for r in g.nodes.values() if is_hardware(r)]
        plans = [plan_for(inner, dialect, dialect) for dialect in Dialect if results]
        verdicts = {plan.target.value: _verdicts(plan) for plan in plans}
        obstacles |= {plan.target: why for plan in plans for why in [*plan.obstacles.values()][:1]}
        has_old |= inner.old_dialect
        for result in results:
            progress.report("Checking the layers")
            key, is_finns = result.node.id, is_finn_layer(result.node) or is_old(result.definition)
            usual = (
                Verdict(Ability.YES) if is_finns else Verdict(Ability.NO, "No FINN has this op.")
            )
            own = {name: known.get(key, usual) for name, known in verdicts.items()}
            own[BUILT_IN] = _built_in(result)
            found[result.node.op_type].append((key, partition or key, own))
    ops = tuple(
        HardwareOp(
            op,
            tuple(key for key, _, _ in rows),
            tuple(dict.fromkeys(place for _, place, _ in rows)),
            {name: _worst(own[name] for _, _, own in rows) for name in BUILDERS},
        )
        for op, rows in sorted(found.items())
    )
    return BuilderReport(analysis.dialect, has_old, ops, obstacles) if ops else None


def _models(analysis: Analysis) -> Iterable[tuple[int | None, Analysis]]:
    yield None, analysis
    for key, result in analysis.main.nodes.items():
        if result.evaluation.inner is not None:
            yield from ((key, inner) for inner in analyses_in(result.evaluation.inner))


def _verdicts(plan: Plan) -> dict[int, Verdict]:
    """The verdicts on the nodes that the plan's FINN does not take as they are."""
    found = {}
    for key, node in plan.respelled.items():
        if old := plan.design.analysis.node(key):
            found[key] = Verdict(Ability.CONVERT, _respelling(old.node, node))
    for made in plan.replacements:
        reason = f"It becomes {made.new_kinds}." if made.change else "Its attributes differ."
        found[made.stage.node.id] = Verdict(Ability.CONVERT, reason)
    return found | {key: Verdict(Ability.NO, f"{why}.") for key, why in plan.obstacles.items()}


def _respelling(old: Node, new: Node) -> str:
    if old.op_type != new.op_type:
        return f"It becomes {new.op_type}."
    names = dict.fromkeys(item.name for item in (*old.attributes, *new.attributes))
    return f"Converting changes {listing((n for n in names if old.get(n) != new.get(n)), 4)}."


def _built_in(result: NodeAnalysis) -> Verdict:
    if result.layer is None and any(item.is_error for item in result.diagnostics):
        return Verdict(Ability.NO, "It has errors.")
    fault = next(check_node(result), None)
    return (
        Verdict(Ability.NO, f"{fault.message.split('. ')[0]}.") if fault else Verdict(Ability.YES)
    )


def _worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=_rank)


def _rank(verdict: Verdict) -> tuple[int, bool]:
    return list(Ability).index(verdict.ability), bool(verdict.reason)


def builder_table(report: BuilderReport) -> VersionTable:
    """The table, with the ops that some builder does not take as they are first."""
    ops = sorted(report.ops, key=lambda row: -_rank(_worst(row.verdicts.values()))[0])
    return VersionTable(_summary(report), _HEADINGS, tuple(_line(row, report) for row in ops))


def _line(row: HardwareOp, report: BuilderReport) -> VersionRow:
    verdicts = [row.verdicts[name] for name in BUILDERS]
    reasons = dict.fromkeys(item.reason for item in verdicts if item.reason)
    notes = (text if text.startswith("finn") else capitalised(text) for text in reasons)
    cells = (row.op, f"{len(row.nodes):,}", *(v.ability.value for v in verdicts), " ".join(notes))
    is_faulty = row.verdicts[report.dialect.value].ability is Ability.NO
    return VersionRow(cells, row.shown_at, is_faulty)


def _summary(report: BuilderReport) -> str:
    written = OLD_LABEL if report.is_old else report.dialect.label
    parts = [f"Written for {written}", plural(len(report.ops), "hardware op")]
    unable = [name for name in BUILDERS if report.ability_of(name) is Ability.NO]
    return " · ".join([*parts, f"not for {listing(unable)}"] if unable else parts)
