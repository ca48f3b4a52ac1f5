"""Overlays for "Colour by": a figure for each node, on a scale.

Most figures follow from the analysis or from a run. Those in `SUPPLIED` come from a feature, which
gives a `FigureSource` to `DocumentState.supply_figures`:

    def busy(analysis: Analysis) -> Figures | None:
        return Figures(shares_by_node_id) if analysis.model is simulated_model else None

    state.supply_figures(Measure.BUSY, busy)

The source is asked again for each new snapshot, on the window's thread. While there is no source,
or it gives None, the legend says how to get the figures. For a new measure, add it to `Measure`
and to `SUPPLIED`.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from math import isfinite, log
from typing import NamedTuple

from stitchboard.model.support.wording import number
from stitchboard.passes.analysis.parameters import parameters
from stitchboard.passes.analysis.results import Analysis, GraphAnalysis, NodeAnalysis, totals
from stitchboard.passes.comparison.noise import LOWEST_SQNR, decibels
from stitchboard.passes.comparison.values import Comparison, Gap
from stitchboard.passes.execution.program import TensorSummary
from stitchboard.passes.execution.run import Run

_PLURALS = {"agrees": "agree", "differs": "differ"}


class Measure(StrEnum):
    FAMILY = "Op family"
    BITS = "Bit width"
    MACS = "MACs"
    PARAMETERS = "Parameters"
    CYCLES = "Cycles"
    LUT = "LUTs"
    BRAM = "Block RAM"
    URAM = "UltraRAM"
    DSP = "DSP slices"
    BUSY = "Busy"
    STARVED = "Starved"
    BLOCKED = "Blocked"
    RANGE = "Value range"
    ZEROS = "Share of zeros"
    ERROR = "Error"
    TIME = "Run time"
    FILE = "Your figures…"


_WIDE = 100  # the user's figures get a log scale if they span more than this factor
FROM_A_RUN = (Measure.RANGE, Measure.ZEROS, Measure.ERROR)


class Figures(NamedTuple):
    values: Mapping[int, float]  # by node id; a share is from 0 to 1
    texts: Mapping[int, str] = {}  # in place of the plain figure, or of a missing one
    title: str = ""  # of the user's own figures, which may not add up
    are_seconds: bool = False


FigureSource = Callable[[Analysis], Figures | None]


class SuppliedMeasure(NamedTuple):
    title: str
    while_missing: str
    is_share: bool = False


_NO_LAYERS, _NOT_SIMULATED = "There are no hardware layers here.", "Simulate to see this."
SUPPLIED = {
    Measure.LUT: SuppliedMeasure("Estimated LUTs", _NO_LAYERS),
    Measure.BRAM: SuppliedMeasure("Estimated BRAM_18K", _NO_LAYERS),
    Measure.URAM: SuppliedMeasure("Estimated URAM", _NO_LAYERS),
    Measure.DSP: SuppliedMeasure("Estimated DSPs", _NO_LAYERS),
    Measure.BUSY: SuppliedMeasure("Share of cycles at work", _NOT_SIMULATED, True),
    Measure.STARVED: SuppliedMeasure("Share of cycles without input", _NOT_SIMULATED, True),
    Measure.BLOCKED: SuppliedMeasure("Share of cycles held up", _NOT_SIMULATED, True),
    Measure.TIME: SuppliedMeasure("Time in onnxruntime", "Choose Run time to measure this model."),
    Measure.FILE: SuppliedMeasure("Your figures", "Choose a CSV or JSON file of figures by node."),
}


@dataclass(frozen=True)
class Overlay:
    """A tone for each node: a place on the scale from 0 to 1, or the name of a theme colour."""

    title: str
    tones: Mapping[int, float | str] = field(default_factory=dict)
    texts: Mapping[int, str] = field(default_factory=dict)  # so that colour is not the only sign
    ends: tuple[str, str] | None = None
    keys: tuple[tuple[str, str], ...] = ()  # named colours, and what they stand for
    note: str = ""
    amounts: "Amounts | None" = None  # without them, a block shows its node of the highest tone

    def combined(self, blocks: Mapping[int, Collection[int]]) -> "Overlay":
        """The overlay with one figure for each group of nodes, under the group's key."""
        if not blocks or not self.tones:
            return self
        if self.amounts is not None:
            title, values, text = self.amounts
            sums = dict(values)
            for key, nodes in blocks.items():
                if found := [sums.pop(node) for node in nodes if node in sums]:
                    sums[key] = sum(found)
            scale, inside = _scaled(title, sums, text), set[int]().union(*blocks.values())
            texts = dict(scale.texts) | {n: own for n, own in self.texts.items() if n not in inside}
            return replace(self, title=scale.title, tones=scale.tones, texts=texts, ends=scale.ends)
        tones, texts = dict(self.tones), dict(self.texts)
        for key, nodes in blocks.items():
            toned = [node for node in nodes if node in self.tones]
            if on_scale := [node for node in toned if not isinstance(self.tones[node], str)]:
                worst = max(on_scale, key=lambda node: float(self.tones[node]))
                tones[key], texts[key] = self.tones[worst], self.texts.get(worst, "")
            elif toned:
                counts = Counter(self.texts.get(node, "") for node in toned)
                tones[key] = Counter(self.tones[node] for node in toned).most_common(1)[0][0]
                texts[key] = ", ".join(
                    f"{count:,} {_PLURALS.get(text, text) if count > 1 else text}"
                    if len(nodes) > 1
                    else text
                    for text, count in counts.most_common()
                )
        return replace(self, tones=tones, texts=texts)


class Amounts(NamedTuple):
    """Figures that add up, such as MACs or time. A closed block shows their sum."""

    title: str
    values: Mapping[int, float]
    text: Callable[[float], str]


def short_number(value: float) -> str:
    for limit, suffix in ((1e9, " G"), (1e6, " M"), (1e4, " k")):
        if limit <= abs(value) < 1e12:
            return f"{value / (1e3 if suffix == ' k' else limit):.3g}{suffix}"
    is_small_integer = abs(value) < 1e4 and value == round(value)
    return number(value) if is_small_integer else f"{value:.3g}"


def _time_text(seconds: float) -> str:
    return f"{seconds * 1e6:.0f} µs" if seconds < 1e-3 else f"{short_number(seconds * 1e3)} ms"


def _scaled(
    title: str, values: Mapping[int, float], text: Callable[[float], str], logarithmic: bool = True
) -> Overlay:
    usable = [v for v in values.values() if isfinite(v) and (v > 0 or not logarithmic)]
    low, high = min(usable, default=0), max(usable, default=0)
    warp = log if logarithmic else float

    def tone(value: float) -> float:
        if value <= low or value >= high:
            return float(value >= high and value > 0)
        return (warp(value) - warp(low)) / (warp(high) - warp(low))

    return Overlay(
        title + (" (log scale)" if logarithmic and low < high else ""),
        {node: tone(value) for node, value in values.items()},
        {node: text(value) for node, value in values.items()},
        (text(low), text(high)) if usable else None,
        note="" if values else "No node has such a figure.",
    )


def _summed(title: str, values: Mapping[int, float], text: Callable[[float], str]) -> Overlay:
    return replace(_scaled(title, values, text), amounts=Amounts(title, values, text))


def build_overlay(
    measure: Measure,
    analysis: Analysis,
    found: GraphAnalysis,
    run: Run | None,
    comparison: Comparison | None,
    figures: Figures | None = None,
) -> Overlay | None:
    if measure in SUPPLIED:
        return _supplied(SUPPLIED[measure], found, figures)
    nodes = found.nodes.values()
    match measure:
        case Measure.FAMILY:
            return None
        case Measure.CYCLES:
            return _scaled(
                "Cycles per frame", {k: n for k, n in found.cycles.items() if n}, short_number
            )
        case Measure.BITS:
            bits = {
                r.node.id: r.outputs[0].bits for r in nodes if r.outputs and r.outputs[0].type.known
            }
            return _scaled("Output bit width", bits, lambda value: f"{value:g}-bit")
        case Measure.MACS:
            counted = (
                (r.node.id, totals(r.evaluation.counts)) for r in nodes if r.evaluation.counts
            )
            return _summed(measure, {key: t.macs for key, t in counted if t.macs}, short_number)
        case Measure.PARAMETERS:
            users = (r.node.id for r in nodes if not any(t.constant for t in r.outputs))
            sums = {key: parameters(analysis, found, [key]).values for key in users}
            return _summed(measure, {key: n for key, n in sums.items() if n}, short_number)
        case Measure.ERROR:
            return _errors(nodes, comparison)
    if run is None:
        return Overlay(measure, note="Run the model (F5) to see this.")
    seen: dict[int, TensorSummary] = {
        r.node.id: run.summaries[name]
        for r in nodes
        for name in run.outputs_of(r.node)[:1]
        if name in run.summaries
    }
    if measure is Measure.ZEROS:
        shares = {key: summary.zeros / summary.size for key, summary in seen.items()}
        return _scaled(measure, shares, lambda share: f"{share:.0%}", logarithmic=False)
    spans = {key: s.maximum - s.minimum for key, s in seen.items() if isfinite(s.minimum)}
    texts = {
        key: f"{short_number(seen[key].minimum)} to {short_number(seen[key].maximum)}"
        for key in spans
    }
    return replace(_scaled("Width of the output's range", spans, short_number), texts=texts)


def _supplied(kind: SuppliedMeasure, found: GraphAnalysis, figures: Figures | None) -> Overlay:
    if figures is None:
        return Overlay(kind.title, note=kind.while_missing)
    values = {key: value for key, value in figures.values.items() if key in found.nodes}
    if kind.is_share and values:
        texts = {key: f"{share:.0%}" for key, share in values.items()}
        scale = Overlay(kind.title, values, texts, ("0%", "100%"))
    elif figures.are_seconds:
        scale = _summed(figures.title or kind.title, values, _time_text)
    elif figures.title:
        is_wide = 0 < _WIDE * min(values.values(), default=0) < max(values.values(), default=0)
        scale = _scaled(figures.title, values, short_number, logarithmic=is_wide)
    else:
        scale = _summed(kind.title, values, short_number)
        if values and not any(values.values()):
            scale = replace(scale, note="Every layer has 0.")
    return replace(scale, texts={**scale.texts, **figures.texts})


def _errors(nodes: Iterable[NodeAnalysis], comparison: Comparison | None) -> Overlay:
    if comparison is None:
        return Overlay(Measure.ERROR, note="Choose Run > Compare values to see this.")
    worst: dict[int, Gap] = {}  # a partition shows the worst of its tensors
    for tensor, gap in comparison.errors:
        known = worst.get(tensor.node.id) if tensor.node else None
        if tensor.node and (known is None or (gap.differing and not known.differing)):
            worst[tensor.node.id] = gap
    gaps = {
        result.node.id: worst[result.node.id]
        for result in nodes
        if result.node.id in worst and comparison.run.outputs_of(result.node)
    }
    noisy = {key: gap for key, gap in gaps.items() if gap.differing}
    figures = [gap.sqnr_db for gap in noisy.values() if gap.sqnr_db > LOWEST_SQNR]
    low, high = min(figures, default=0), max(figures, default=0)
    # Beside the scale, which has greens of its own, agreement is grey.
    agreement = "agrees" if noisy else "success"
    tones: dict[int, float | str] = dict.fromkeys(gaps, agreement)
    texts = dict.fromkeys(gaps, "agrees")
    for key, gap in noisy.items():
        tones[key] = min((high - gap.sqnr_db) / (high - low), 1.0) if low < high else 1.0
        texts[key] = decibels(gap.sqnr_db) if gap.noise else "differs"
    return Overlay(
        "SQNR: lower is noisier" if noisy else "No tensor differs",
        tones,
        texts,
        (decibels(high), decibels(low)) if figures else None,
        ((agreement, f"agrees with {comparison.against}"),) * (len(noisy) < len(gaps)),
    )
