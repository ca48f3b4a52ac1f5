"""An estimate as one HTML page, which has no script and nothing to fetch."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape

from stitchboard.model.ops.finn.resources import KINDS
from stitchboard.model.support.wording import printable
from stitchboard.passes.folding import columns
from stitchboard.passes.folding.estimates import Estimate, Row

_STYLE = """
body { font: 14px/1.45 system-ui, sans-serif; color: #1c2230; background: #fff; margin: 28px; }
h1 { font-size: 22px; margin: 0; } h2 { font-size: 16px; margin: 26px 0 8px; }
p { color: #626b7d; margin: 4px 0; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 3px 9px; text-align: right; white-space: nowrap; }
th:first-child, td:first-child, .facts td { text-align: left; }
.layers tr { border-bottom: 1px solid #d9dde4; } .layers .slowest { font-weight: 600; }
.scroll { overflow: auto; border: 1px solid #d9dde4; border-radius: 6px; }
.charts { display: flex; flex-wrap: wrap; gap: 0 40px; }
.track { width: 260px; height: 11px; background: #e9ecf2; }
.bar { height: 11px; background: #2563eb; print-color-adjust: exact; }
.slowest .bar { background: #d9620a; }
"""


def _text(value: object) -> str:
    return escape(printable(str(value)))


def _row(cells: Iterable[str], tag: str = "td", is_slowest: bool = False) -> str:
    opening = '<tr class="slowest">' if is_slowest else "<tr>"
    return opening + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>"


def _table(rows: Iterable[str], style: str = "") -> str:
    return "\n".join([f'<table class="{style}">', *rows, "</table>"])


def _bar(share: float) -> str:
    return f'<div class="track"><div class="bar" style="width:{min(share, 1):.1%}"></div></div>'


def _chart(estimate: Estimate, column: columns.Column, rows: Sequence[Row]) -> str:
    values = [(row, n) for row in rows if isinstance(n := column.value(estimate, row), int) and n]
    if not values:
        return ""
    most = max(value for _, value in values)
    bars = (
        _row(
            (_text(row.label), _bar(value / most), _text(column.text(estimate, row))),
            is_slowest=column is columns.CYCLES and row is estimate.bottleneck,
        )
        for row, value in values
    )
    return f"<div><h2>{column.title} by layer</h2>{_table(bars)}</div>"


def html_report(estimate: Estimate, clock_ns: float, name: str, graph_svg: bytes) -> str:
    part, rows = estimate.design.part, estimate.rows
    facts = (_row((key, _text(text))) for key, text in estimate.network_facts(clock_ns).items())
    meters = (
        _row((kind, _bar(estimate.share(kind) or 0), _text(estimate.use_text(kind))))
        for kind in KINDS
    )
    cells = (
        _row((_text(c.text(estimate, row)) for c in columns.ALL), "td", row is estimate.bottleneck)
        for row in rows
    )
    layers = estimate.layer_rows
    charts = (_chart(estimate, column, layers) for column in (columns.CYCLES, *columns.RESOURCES))
    picture = f"data:image/svg+xml;base64,{b64encode(graph_svg).decode()}"
    return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>{_text(name)}: estimates</title>
<style>{_STYLE}</style></head><body>
<h1>{_text(name)}</h1>
<p>Estimates on {_text(f"{part.board} {part.name}".strip())} for {estimate.source}.
They are not synthesis results. ≥ marks a figure that is known to be too low.</p>
<h2>Network</h2>{_table(facts, "facts")}
<h2>Use of the device</h2>{_table(meters, "facts")}
{"".join(f"<p>{_text(note)}</p>" for note in estimate.remarks)}
<h2>Graph</h2><div class="scroll"><img alt="The graph of the model" src="{picture}"></div>
<div class="charts">{"".join(charts)}</div>
<h2>Layers</h2><div class="scroll">
{_table([_row((column.title for column in columns.ALL), "th"), *cells], "layers")}</div>
</body></html>
"""
