"""The version report of a model of either format, and its table for the panel and the command."""

from collections import defaultdict
from typing import NamedTuple

from stitchboard.model.formats.tflite.records import TfliteModel
from stitchboard.model.ops.standard.runtime_support import Support
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import capitalised, listing, plural
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.analysis.versions.onnx_report import OnnxReport, OpRow, onnx_report
from stitchboard.passes.analysis.versions.tflite_report import Need, TfliteReport, tflite_report
from stitchboard.passes.analysis.versions.tflite_runtimes import oldest_runtime

VersionReport = OnnxReport | TfliteReport
_NONE = "–"
_ONNX_HEADINGS = (
    "Op", "Domain", "Nodes", "Opset", "Version", "Newest", "Lowest", "Runs", "Notes",
)  # fmt: skip
_TFLITE_HEADINGS = ("Operator", "Nodes", "Stored", "Required", "Oldest runtime", "Reason")
_RUNS = {Support.STITCHBOARD: "Stitchboard"}


def version_report(analysis: Analysis, progress: Progress | None = None) -> VersionReport:
    """The report for either format. It may import onnxruntime, so call it in the background."""
    if isinstance(analysis.model, TfliteModel):
        return tflite_report(analysis.model)
    return onnx_report(analysis, progress or Progress())


class VersionRow(NamedTuple):
    cells: tuple[str, ...]
    nodes: tuple[int, ...]
    needs_attention: bool


class VersionTable(NamedTuple):
    summary: str
    headings: tuple[str, ...]
    lines: tuple[VersionRow, ...]


def version_table(report: VersionReport) -> VersionTable:
    if isinstance(report, TfliteReport):
        return VersionTable(_tflite_summary(report), _TFLITE_HEADINGS, _tflite_lines(report))
    lines = tuple(_onnx_line(row, report.lowest_opset) for row in report.ops)
    return VersionTable(_onnx_summary(report), _ONNX_HEADINGS, lines)


def floor_text(report: OnnxReport) -> str:
    if report.lowest_opset is None:
        return ""
    ops, nodes = report.floor_ops, plural(len(report.floor_nodes), "node")
    return f"Lowest opset {report.lowest_opset}, set by {ops[0] if len(ops) == 1 else nodes}"


def _text(value: object) -> str:
    return _NONE if value is None else str(value)


def _sentence(clause: str) -> str:
    return f"{clause}." if clause.startswith("onnx") else f"{capitalised(clause)}."


def _onnx_summary(report: OnnxReport) -> str:
    opset = "No standard opset" if report.opset is None else f"Opset {report.opset}"
    parts = [opset, plural(len(report.ops), "op")]
    if deprecated := sum(row.is_deprecated for row in report.ops):
        parts.append(f"{deprecated:,} deprecated")
    supports = [row.verdict.support for row in report.ops]
    runs = sum(support is Support.YES for support in supports)
    parts.append(f"onnxruntime {report.runtime} runs {'all' if runs == len(supports) else runs}")
    if own := supports.count(Support.STITCHBOARD):
        parts.append(f"Stitchboard runs {own}")
    if unknown := supports.count(Support.UNKNOWN):
        parts.append(f"{unknown} unknown")
    return " · ".join(parts)


def _onnx_line(row: OpRow, lowest: int | None) -> VersionRow:
    effective, newest, deprecated_since = row.versions
    notes = []
    if deprecated_since is not None:
        notes.append(
            f"Deprecated {'since' if row.is_deprecated else 'from'} opset {deprecated_since}."
        )
    if row.verdict.detail:
        notes.append(_sentence(row.verdict.detail))
    if row.floor and row.floor.opset == lowest and not row.domain:
        notes.append(_sentence(row.floor.reason))
    cells = (
        row.op or "(no op)",
        row.domain or "ai.onnx",
        f"{len(row.nodes):,}",
        *map(_text, (row.imported, effective, newest, row.floor and row.floor.opset)),
        _RUNS.get(row.verdict.support, row.verdict.support.value),
        " ".join(notes),
    )
    return VersionRow(cells, row.nodes, row.is_deprecated or row.verdict.support is Support.NO)


def _tflite_summary(report: TfliteReport) -> str:
    stale, stored, required = len(report.stale), report.stored_runtime, report.required_runtime
    codes = plural(len(report.codes), "operator code")
    parts = [f"{stale:,} of {codes} too low" if stale else f"{codes}, none too low"]
    if required is not None:
        parts.append(f"needs runtime {required}{' or later' if report.unknown else ''}")
    if report.unknown:
        versions = listing(f"{need.op} {need.final}" for need in report.unknown)
        parts.append(f"the runtime for {versions} is unknown")
    if stored and stored != required:
        parts.append(f"the file says {stored}")
    return " · ".join(parts)


def _tflite_lines(report: TfliteReport) -> tuple[VersionRow, ...]:
    """The table's rows. Operators share one if their code, version and reason are the same."""
    alike: dict[Need, list[int]] = defaultdict(list)
    for need in report.operators:
        alike[need._replace(nodes=())] += need.nodes
    alike.update({code: [] for code in report.codes if not code.nodes})
    return tuple(
        _tflite_line(need._replace(nodes=tuple(alike[need])), report.codes[need.code])
        for need in sorted(alike, key=lambda item: (item.code, -item.required))
    )


def _tflite_line(need: Need, code: Need) -> VersionRow:
    reason = need.reason
    if need.required < code.required:
        reason += f" Shares its code with one that needs {code.required}."
    elif need.required < need.stored and not oldest_runtime(need.op, need.stored):
        reason += " The stored version is unknown here."
    elif need.required < need.stored:
        reason += " Stored higher than required."
    numbers = (f"{len(need.nodes):,}", str(need.stored), str(need.required))
    return VersionRow((need.op, *numbers, _text(need.runtime), reason), need.nodes, need.is_stale)
