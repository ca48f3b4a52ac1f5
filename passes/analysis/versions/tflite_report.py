"""The versions that a TFLite file stores, against those that its operators need."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from stitchboard.model.formats.tflite.records import Operator, OperatorCode, TfliteModel
from stitchboard.model.support.wording import capitalised
from stitchboard.passes.analysis.versions.tflite_rules import RULES
from stitchboard.passes.analysis.versions.tflite_runtimes import (
    oldest_runtime,
    release_order,
    runtime_at_least,
)


class Need(NamedTuple):
    """The version needed by one operator, several alike, or all that share an operator code."""

    op: str
    code: int  # the code's position in the file
    stored: int
    required: int  # the stored version, where no rule can tell
    reason: str
    runtime: str | None  # the oldest that has the required version
    nodes: tuple[int, ...]

    @property
    def is_stale(self) -> bool:
        return self.stored < self.required

    @property
    def final(self) -> int:
        """The version after an update, which lowers none."""
        return max(self.stored, self.required)


@dataclass(frozen=True)
class TfliteReport:
    operators: tuple[Need, ...]  # in file order
    codes: tuple[Need, ...]  # in file order, each needing the most that its operators do
    stored_runtime: str | None
    required_runtime: str | None  # once the stale versions are raised
    unknown: tuple[Need, ...]  # codes of no known runtime, which may need a later one still

    @property
    def stale(self) -> list[Need]:
        return [code for code in self.codes if code.is_stale]

    @property
    def runtime_is_stale(self) -> bool:
        if self.stored_runtime is None or self.required_runtime is None:
            return False
        return release_order(self.stored_runtime) < release_order(self.required_runtime)

    @property
    def can_update(self) -> bool:
        return bool(self.stale) or self.runtime_is_stale


def tflite_report(model: TfliteModel) -> TfliteReport:
    operators = tuple(_operator_need(item, model.codes[item.code]) for item in model.operators)
    users = defaultdict(list)
    for need in operators:
        users[need.code].append(need)
    codes = tuple(_code_need(at, code, users[at]) for at, code in enumerate(model.codes))
    used = [need for need in codes if need.nodes and not model.codes[need.code].is_custom]
    unknown = tuple(need for need in used if not oldest_runtime(need.op, need.final))
    runtimes = [runtime_at_least(need.op, need.final) for need in used]
    if unknown:
        runtimes.append(model.min_runtime)  # its writer knew more than our table does
    required = max(filter(None, runtimes), key=release_order, default=None)
    return TfliteReport(operators, codes, model.min_runtime, required, unknown)


def _operator_need(operator: Operator, code: OperatorCode) -> Need:
    version, reason = _required(operator, code)
    runtime = None if code.is_custom else oldest_runtime(code.op, version)
    return Need(code.op, operator.code, code.version, version, reason, runtime, (operator.node.id,))


def _required(operator: Operator, code: OperatorCode) -> tuple[int, str]:
    if code.is_custom:
        return code.version, "A custom op: its own kernel decides."
    for version, condition in RULES.get(code.op, ()):
        if condition.holds(operator):
            first_word = condition.words.split()[0]
            is_name = "_" in first_word or operator.node.attribute(first_word) is not None
            words = condition.words if is_name else capitalised(condition.words)
            return version, f"{words}."
    if code.op in RULES:
        return 1, "Nothing in it needs a later version."
    if oldest_runtime(code.op, 1):
        return 1, "This op has only one version."
    return 1, "No rule is known for this op."


def _code_need(position: int, code: OperatorCode, users: list[Need]) -> Need:
    if not users:
        return Need(code.op, position, code.version, code.version, "No operator uses it.", None, ())
    most = max(users, key=lambda need: need.required)
    return most._replace(nodes=tuple(node for need in users for node in need.nodes))
