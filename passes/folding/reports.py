"""An estimate as JSON, a CSV table, or the five report files of FINN's builder."""

import csv
import io
import json
from collections import Counter
from itertools import product
from pathlib import Path
from typing import Any

from stitchboard.model.formats.arrays import as_cell
from stitchboard.model.ops.attributes import Values
from stitchboard.model.ops.finn.dialects import Dialect
from stitchboard.model.ops.finn.resources import KINDS, Resources
from stitchboard.model.storage.atomic import atomic_write
from stitchboard.model.storage.output_folder import write_files
from stitchboard.model.support.wording import printable
from stitchboard.passes.folding import columns
from stitchboard.passes.folding.estimates import BuiltinEstimate, Estimate, Row
from stitchboard.passes.hardware.streams import Design, Stage

_COMPARED_BY_PLUS = {"resType": ("dsp", "lut"), "ram_style": ("block", "distributed", "ultra")}


def summary(estimate: Estimate, clock_ns: float) -> dict[str, Any]:
    converters = estimate.missing_converters
    added = estimate.costs.added if isinstance(estimate, BuiltinEstimate) else []
    return {
        "part": estimate.design.part.name,
        "clock_ns": clock_ns,
        "layers": estimate.LAYERS,
        "dialect": estimate.design.analysis.dialect.value,
        "nodes": [
            {
                "name": row.label,
                "cycles": row.cycles,
                **{kind: row.amount(kind) for kind in KINDS},
                "lower_bounds": [kind for kind in KINDS if row.resources and row.caveat(kind)],
                "uncertain": bool(row.unread_attributes),
                "unknown_attributes": row.unread_attributes,
            }
            for row in estimate.rows
        ],
        "added": [{"name": b.label, **b.cost.resources.by_kind} for b in added],
        "total": estimate.total,
        "lower_bounds": [kind for kind in KINDS if estimate.caveat(kind)],
        "missing_converters": {"count": len(converters), "LUT": sum(c.lut for c in converters)},
        "max_cycles": estimate.max_cycles,
        "bottleneck": estimate.bottleneck.label if estimate.bottleneck else None,
        "fps": estimate.fps(clock_ns),
        "fps_is_upper_bound": estimate.is_fps_upper_bound,
        "uncertain": bool(estimate.uncertain),
        "critical_path_cycles": estimate.critical_path,
        "split_by": estimate.split_by,
    }


def write_csv(estimate: Estimate, path: Path) -> None:
    lines = io.StringIO()
    writer = csv.writer(lines)
    writer.writerow(
        [*(column.title for column in columns.ALL), "Lower bounds", "Unknown attributes"]
    )
    for row in estimate.rows:
        cells = (column.value(estimate, row) for column in columns.ALL)
        low = " ".join(kind for kind in KINDS if row.has_formula and row.caveat(kind))
        texts = (*cells, low, " ".join(row.unread_attributes))
        writer.writerow([as_cell(printable(c)) if isinstance(c, str) else c for c in texts])
    for block in estimate.costs.added if isinstance(estimate, BuiltinEstimate) else ():
        counts, name = block.cost.by_kind, as_cell(printable(f"{block.label} (added)"))
        writer.writerow([name, *(counts.get(column.kind) for column in columns.ALL[1:]), "", ""])
    with atomic_write(path) as temporary:
        temporary.write_text(lines.getvalue(), "utf-8", newline="")


def _entry(found: Resources | None) -> dict[str, float]:
    found = found or Resources()  # as FINN reports what it cannot estimate
    return {
        "BRAM_18K": found.bram,
        "BRAM_efficiency": found.bram_efficiency,
        "LUT": found.lut,
        "URAM": found.uram,
        "URAM_efficiency": found.uram_efficiency,
        "DSP": found.dsp,
    }


def _every_setting(stage: Stage) -> list[Values]:
    """What finn-plus compares: each choice of multipliers with each choice of memory."""
    known = stage.definition.by_name
    offered = {
        name: [value for value in values if known[name].fault(value) is None]
        for name, values in _COMPARED_BY_PLUS.items()
        if name in known
    }
    return [dict(zip(offered, values, strict=True)) for values in product(*offered.values())]


def _alternatives(row: Row, is_versal: bool) -> list[Resources | None]:
    if row.stage is None:
        return [row.resources]
    is_plus = row.stage.layer.dialect is Dialect.PLUS
    settings = _every_setting(row.stage) if is_plus else row.stage.layer.alternatives or [{}]
    return [row.stage.trial(changes).resources(is_versal) for changes in settings]


def finn_reports(estimate: Estimate, clock_ns: float) -> dict[str, Any]:
    """FINN's reports by file name. They omit converters and FIFOs, which FINN inserts later."""
    design, slowest = estimate.design, estimate.bottleneck
    rows = {design.unique_labels[row.node.id]: row for row in estimate.layer_rows}
    resources = {name: _entry(row.resources) for name, row in rows.items()}
    summed = ("BRAM_18K", "LUT", "URAM", "DSP")
    total = {kind: float(sum(entry[kind] for entry in resources.values())) for kind in summed}
    counts = {name: row.layer.counts((), ()) if row.layer else {} for name, row in rows.items()}
    operations = sum(map(Counter, counts.values()), Counter[str]())
    totals = {name: float(count) for name, count in operations.items()}
    return {
        "estimate_layer_cycles.json": {name: row.cycles or 0 for name, row in rows.items()},
        "estimate_layer_resources.json": {**resources, "total": total},
        "estimate_layer_config_alternatives.json": {
            name: [*map(_entry, _alternatives(row, design.part.is_versal))]
            for name, row in rows.items()
        },
        "estimate_network_performance.json": {
            "critical_path_cycles": estimate.critical_path,
            "max_cycles": estimate.max_cycles or 0,
            "max_cycles_node_name": design.unique_labels[slowest.node.id] if slowest else "",
            "estimated_throughput_fps": estimate.fps(clock_ns),
            "estimated_latency_ns": estimate.latency_ns(clock_ns),
        },
        "op_and_param_counts.json": {**counts, "total": totals},
    }


def write_finn_reports(estimate: Estimate, clock_ns: float, folder: Path) -> None:
    """Writes what FINN's builder would, and so the figures of FINN's layers."""
    estimate = Estimate(Design(estimate.design.analysis, estimate.design.part))
    estimate.design.require_legal_folding("The reports")
    reports = finn_reports(estimate, clock_ns).items()
    write_files(folder, "estimate", {name: json.dumps(r, indent=2).encode() for name, r in reports})
