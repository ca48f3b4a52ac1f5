"""The cycles and resources of a design, by layer and in all."""

from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context, Decimal
from typing import ClassVar, NamedTuple

from stitchboard.model.design_target import BUILTIN_LAYERS, FINN_LAYERS
from stitchboard.model.ir.records import Node
from stitchboard.model.ops.finn.layer import Layer
from stitchboard.model.ops.finn.resources import KINDS, Resources
from stitchboard.model.ops.finn.stream_adapters import WidthConverter
from stitchboard.model.ops.registry import family_name
from stitchboard.model.parts import Part
from stitchboard.model.support.cached_property import cached
from stitchboard.model.support.wording import listing, plural
from stitchboard.passes.analysis.loops import longest_path
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.analysis.splits import split_text, splitting_nodes
from stitchboard.passes.builtin.costs import cost_of, fitted_tool
from stitchboard.passes.hardware.fifos_and_converters import link_streams, with_converter
from stitchboard.passes.hardware.streams import Design, Stage
from stitchboard.passes.partitioning.hardware import hardware_of
from stitchboard.passes.rtl.design_costs import DesignCosts, design_costs
from stitchboard.passes.rtl.modules import constants_of, module_of

NO_ESTIMATE = "no estimate"
UNCERTAIN = "?"  # follows a figure
_UNKNOWN = "FINN has no formula for this layer."
_ILLEGAL = "The folding is illegal."
_UNREADABLE = "The op is unknown or is no layer, or its attributes are faulty."
_NO_NETLIST = "A lower bound: the FIFOs and converters that a build adds are not counted."


class Row(NamedTuple):
    node: Node
    label: str
    stage: Stage | None  # None: it cannot be read as a layer
    cycles: int | None
    resources: Resources | None
    reason: str = ""  # why it has no resources, if that is none of the usual reasons

    @property
    def layer(self) -> Layer | None:
        return self.stage.layer if self.stage else None

    @property
    def unread_attributes(self) -> list[str]:
        return self.stage.result.unread_attributes if self.stage else []

    @property
    def doubt(self) -> str:
        """Why its figures are uncertain; empty if they are not."""
        names = listing(self.unread_attributes, 4)
        return names and f"Uncertain: Stitchboard does not understand {names}, which may matter."

    def marked(self, text: str) -> str:
        """One of its figures, with the mark of uncertainty if it needs that."""
        return text + UNCERTAIN if text != NO_ESTIMATE and self.unread_attributes else text

    def amount(self, kind: str) -> int | None:
        return self.resources.by_kind[kind] if self.resources else None

    def caveat(self, kind: str) -> str:
        """Why the figure is missing or too low; empty if it is sound."""
        if self.resources is not None:
            return self.resources.undercounts.get(kind, "")
        if self.layer is None or self.reason:
            return self.reason or _UNREADABLE
        return _UNKNOWN if self.layer.is_folded_legally else _ILLEGAL

    @property
    def has_formula(self) -> bool:
        return self.resources is not None and self.resources.has_formula

    def text(self, kind: str) -> str:
        count = self.amount(kind)
        if count is None or not self.has_formula:
            return NO_ESTIMATE
        return self.marked(figure(count, is_lower_bound=bool(self.caveat(kind))))


def figure(count: int, is_lower_bound: bool = False) -> str:
    return f"≥ {count:,}" if is_lower_bound else f"{count:,}"


def frame_rate(cycles: int, clock_ns: float) -> float:
    return 1e9 / clock_ns / cycles


def rounded_down(rate: float, digits: int = 3) -> float:
    """A rate of so many digits that a design still reaches, if it is made the target."""
    exact = Decimal(f"{rate:.14g}")  # without the error of its division
    return float(Context(digits, ROUND_FLOOR).plus(exact))


def rate_figure(rate: float) -> str:
    return f"{int(rounded_down(rate, 14)):,}" if rate >= 100 else f"{rounded_down(rate):.3g}"


def rate_text(rate: float) -> str:
    return f"{rate_figure(rate)} frames/s"


def speed_text(cycles: int, clock_ns: float) -> str:
    return f"{rate_text(frame_rate(max(cycles, 1), clock_ns))} at {1000 / clock_ns:,.4g} MHz"


def duration_text(nanoseconds: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if nanoseconds >= size:
            return f"{nanoseconds / size:,.4g} {unit}"
    return f"{nanoseconds:.4g} ns"


@dataclass(frozen=True, eq=False)
class Estimate:
    """A design's figures. They come from attributes alone, so other faults do not block them."""

    LAYERS: ClassVar[str] = FINN_LAYERS

    design: Design

    @property
    def source(self) -> str:
        """Whose layers the figures are for, and where they come from."""
        return f"FINN's layers, by the formulas of {self.design.analysis.dialect.label}"

    def resources_of(self, stage: Stage, layer: Layer) -> Resources | None:
        """The resources of a stage, or of a trial of it."""
        return layer.resources(self.design.part.is_versal)

    def _row(self, stage: Stage) -> Row:
        layer = stage.layer
        return Row(stage.node, stage.label, stage, layer.cycles, self.resources_of(stage, layer))

    @cached
    def rows(self) -> list[Row]:
        """A row for each dataflow node, in the order of the file."""
        design = self.design
        rows = list(map(self._row, design.stages.values()))
        rows += [Row(node, design.scope.label(node), None, None, None) for node in design.unknown]
        return sorted(rows, key=lambda row: design.graph.index.position[row.node.id])

    @cached
    def layer_rows(self) -> list[Row]:
        """The rows other than FIFOs and converters."""
        return [row for row in self.rows if not (row.stage and row.stage.is_adapter)]

    @cached
    def by_node(self) -> dict[int, Row]:
        return {row.node.id: row for row in self.rows}

    @cached
    def bottleneck(self) -> Row | None:
        """The first of the slowest layers."""
        timed = (row for row in self.rows if row.cycles)
        return max(timed, key=lambda row: row.cycles or 0, default=None)

    @property
    def max_cycles(self) -> int | None:
        return self.bottleneck.cycles if self.bottleneck else None

    @cached
    def split_by(self) -> list[str]:
        """The software nodes between its layers, whose time nothing here can tell."""
        return splitting_nodes(self.design.analysis)

    @property
    def split(self) -> str:
        """The remark that software splits the design; empty for one in one piece."""
        return split_text(self.split_by)

    def fps(self, clock_ns: float) -> float | None:
        cycles = self.max_cycles
        return frame_rate(cycles, clock_ns) if cycles and not self.split_by else None

    def latency_ns(self, clock_ns: float) -> float | None:
        return None if self.split_by else self.critical_path * clock_ns

    def pace_text(self, cycles: int, clock_ns: float) -> str:
        """The design's speed in words, if its slowest layer took `cycles`."""
        if self.split_by:
            return f"{plural(cycles, 'cycle')} in the slowest layer"
        return f"{rate_text(frame_rate(max(cycles, 1), clock_ns))}, {plural(cycles, 'cycle')}"

    @cached
    def is_timed_fully(self) -> bool:
        """Whether every layer is sound. A faulty one may be the slowest, and hides the latency."""
        return all(row.layer and row.layer.is_folded_legally for row in self.rows)

    @cached
    def unpaced(self) -> list[Row]:
        """The layers without FINN's cycles whose streams alone take longer than the bottleneck."""
        rows, most = (row for row in self.rows if not row.cycles), self.max_cycles or 0
        return [row for row in rows if row.layer and row.layer.least_cycles > most]

    @property
    def is_fps_upper_bound(self) -> bool:
        return not self.is_timed_fully or bool(self.unpaced)

    @cached
    def uncertain(self) -> list[Row]:
        return [row for row in self.rows if row.unread_attributes]

    @cached
    def doubts(self) -> list[str]:
        """The remarks on layers whose figures may be wrong."""
        unread = listing(
            (f"{listing(r.unread_attributes, 3)} on {r.label}" for r in self.uncertain), 3
        )
        slow = listing(
            (f"{r.label} needs at least {r.layer.least_cycles:,}" for r in self.unpaced if r.layer),
            3,
        )
        texts = (
            unread and f"Uncertain ({UNCERTAIN}): Stitchboard does not understand {unread}.",
            slow and f"FINN counts no cycles for some layers, but {slow}.",
        )
        return [text for text in texts if text]

    @cached
    def critical_path(self) -> int:
        """The cycles along the longest path: FINN's estimate of the latency, which is no bound."""
        cycles = {row.node.id: row.cycles or 0 for row in self.rows}
        return longest_path(self.design.graph.index, cycles)

    @cached
    def total(self) -> dict[str, int]:
        """The resources of the nodes that are in the model."""
        return {kind: sum(row.amount(kind) or 0 for row in self.rows) for kind in KINDS}

    @cached
    def missing_converters(self) -> list[Resources]:
        """The resources of each converter that the folding needs and the model lacks."""
        missing = []
        for link in self.design.links:
            streams = link_streams(link)
            for layer, stage in with_converter(link, *streams) if streams else ():
                if stage is None and isinstance(layer, WidthConverter):
                    missing.append(layer.resources(False) or Resources())
        return missing

    @cached
    def built_total(self) -> dict[str, int]:
        """The total with the missing converters."""
        luts = sum(converter.lut for converter in self.missing_converters)
        return {**self.total, "LUT": self.total["LUT"] + luts}

    def undercounted(self, kind: str) -> list[Row]:
        return [row for row in self.rows if row.caveat(kind)]

    def caveat(self, kind: str) -> str:
        """Why the total is a lower bound; empty if it is not known to be one."""
        labels = listing((row.label for row in self.undercounted(kind)), 4)
        return labels and f"A lower bound: {kind} is not fully counted for {labels}."

    def use_text(self, kind: str) -> str:
        """The built total of a resource in words, with its share of the device."""
        used, available = self.built_total[kind], (self.design.part.resources or {}).get(kind)
        text = figure(used, is_lower_bound=bool(self.caveat(kind)))
        if available is None:
            return text
        return f"{text} of {available:,}" + (f" ({used / available:.0%})" if available else "")

    @property
    def converters_text(self) -> str:
        """The missing converters in words; empty if there are none."""
        count, luts = len(self.missing_converters), self.built_total["LUT"] - self.total["LUT"]
        return f"{plural(count, 'converter')} still to insert: {luts:,} LUTs" if count else ""

    def network_facts(self, clock_ns: float) -> dict[str, str]:
        slowest = self.bottleneck
        if slowest is None or slowest.cycles is None:
            return {}
        speed, latency = speed_text(slowest.cycles, clock_ns), self.latency_ns(clock_ns)
        facts = {
            "Throughput": f"at most {speed}" if self.is_fps_upper_bound else speed,
            "Bottleneck": f"{slowest.label}, {plural(slowest.cycles, 'cycle')}",
            "Latency": "unknown",
        }
        if latency is None:
            facts["Throughput"] = "none"
        elif self.is_timed_fully:
            facts["Latency"] = f"{duration_text(latency)} (FINN's estimate)"
        if self.uncertain and latency is not None:
            facts["Throughput"] += ", uncertain"
        return facts

    def obstacle(self, row: Row) -> str:
        """What keeps FINN from building the layer for this part, beyond the model's problems."""
        layer, part = row.layer, self.design.part
        if layer is None or part.is_versal:
            return ""
        if layer.needs_versal_dsps:
            return f"an RTL {family_name(row.node.op_type)} needs a Versal part"
        if layer.needs_filled_ultra_ram:
            return "weights in UltraRAM need runtime_writeable_weights=1, except on Versal"
        return ""

    @cached
    def obstacles(self) -> list[str]:
        labels: dict[str, list[str]] = {}
        for row in self.rows:
            labels.setdefault(self.obstacle(row), []).append(row.label)
        return [f"{listing(own, 4)}: {reason}." for reason, own in labels.items() if reason]

    @property
    def remarks(self) -> list[str]:
        """The caveats that go with the figures."""
        included = self.converters_text and f"Included: {self.converters_text}."
        untimed = listing((row.label for row in self.rows if row.cycles is None), 4)
        timing = untimed and f"Throughput and latency leave out {untimed}: no estimate."
        texts = (
            self.split,
            *self.obstacles,
            *self.doubts,
            timing,
            included,
            *map(self.caveat, KINDS),
        )
        return [text for text in dict.fromkeys(texts) if text]

    @property
    def exceeded(self) -> list[str]:
        """The resources of which the design needs more than the device has, if that is known."""
        return list(self.design.part.lacks(self.built_total))

    def share(self, kind: str) -> float | None:
        """The built total's share of the device. None if the device has none, or is unknown."""
        available = (self.design.part.resources or {}).get(kind)
        return self.built_total[kind] / available if available else None


@dataclass(frozen=True, eq=False)
class BuiltinEstimate(Estimate):
    """The figures of the netlist that is made of built-in layers. The cycles are FINN's."""

    LAYERS = BUILTIN_LAYERS

    @cached
    def costs(self) -> DesignCosts:
        return design_costs(self.design.analysis)

    @property
    def source(self) -> str:
        return (
            f"built-in layers, by a model fitted to {fitted_tool()}; Vivado's figures will differ"
        )

    def resources_of(self, stage: Stage, layer: Layer) -> Resources | None:
        if stage.node.id not in self.costs.layers or not layer.is_folded_legally:
            return None
        cost = cost_of(module_of(layer, constants_of(stage.result)))
        return cost.resources if cost else None

    def _row(self, stage: Stage) -> Row:
        cost, reason = self.costs.layers.get(stage.node.id), self.costs.reasons.get(stage.node.id)
        resources = cost.resources if cost else None
        return Row(stage.node, stage.label, stage, stage.layer.cycles, resources, reason or "")

    @cached
    def total(self) -> dict[str, int]:
        """The resources of the whole netlist."""
        total = self.costs.total
        return {kind: total[kind] for kind in KINDS}

    @cached
    def missing_converters(self) -> list[Resources]:
        return []  # the netlist has them

    @property
    def converters_text(self) -> str:
        added = self.costs.added
        fifos, luts = sum(block.is_fifo for block in added), sum(b.cost.lut for b in added)
        counts = {"FIFO": fifos, "converter": len(added) - fifos}
        named = listing(plural(count, noun) for noun, count in counts.items() if count)
        blocks = sum(block.cost.bram for block in added)
        memory = f" and {blocks:,} BRAM_18K" if blocks else ""
        return named and f"{named} that the build adds: {luts:,} LUTs{memory}"

    def caveat(self, kind: str) -> str:
        is_partial = self.costs.obstacle and kind in ("LUT", "BRAM_18K")
        return super().caveat(kind) or (_NO_NETLIST if is_partial else "")

    def obstacle(self, row: Row) -> str:
        return ""

    @cached
    def obstacles(self) -> list[str]:
        reason = self.costs.obstacle
        return [f"The built-in layers cannot make this model. {reason}"] if reason else []


def estimate_of(analysis: Analysis, part: Part, layers: str = FINN_LAYERS) -> Estimate | None:
    """The estimate of the model's layers, or of its partition's. None if there are neither."""
    is_builtin = layers == BUILTIN_LAYERS
    design = Design(hardware_of(analysis), part, as_written=is_builtin)
    estimate = (BuiltinEstimate if is_builtin else Estimate)(design)
    return estimate if estimate.rows else None


def why_no_layers(analysis: Analysis) -> str:
    for fault in (item for item in analysis.errors if item.code == "partition.file"):
        return fault.message
    if analysis.main.has_partitions:
        return "It has no single partition with hardware layers. Open the partition that you mean."
    return "It has no hardware layers. The pass lower makes them."
