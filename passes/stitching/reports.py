"""Reads Vivado's utilisation and timing reports. Columns are found by their headers."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from stitchboard.model.storage.text_files import read_bytes, read_lines
from stitchboard.model.support.errors import UsageError
from stitchboard.model.support.limits import MOST_JSON_BYTES
from stitchboard.model.support.wording import plural
from stitchboard.passes.stitching.messages import NodeNames

Usage = dict[str, float]  # by the names in RESOURCES

# Before a layer's name: in the built-in top module, and in the bitfile that FINN builds.
_PREFIX = re.compile(r"^(?:[a-z]|StreamingDataflowPartition_)\d+_")
_FIRST_HEADINGS = ("Instance", "Site Type")
_NUMBER = r"-?\d{1,12}(?:\.\d{1,6})?"
# A heading or a site type, the resource that it counts, and how many of that each one is.
_COLUMNS = {
    "Total LUTs": ("LUT", 1),
    "FFs": ("FF", 1),
    "RAMB36": ("BRAM_18K", 2),
    "RAMB18": ("BRAM_18K", 1),
    "URAM": ("URAM", 1),
    **dict.fromkeys(("DSP Blocks", "DSP48 Blocks"), ("DSP", 1)),
}
_SITES = {
    **dict.fromkeys(("Slice LUTs", "CLB LUTs"), ("LUT", 1)),
    **dict.fromkeys(("Slice Registers", "CLB Registers", "Registers"), ("FF", 1)),
    "Block RAM Tile": ("BRAM_18K", 2),
    "URAM": ("URAM", 1),
    **dict.fromkeys(("DSPs", "DSP Slices"), ("DSP", 1)),
}


class Timing(NamedTuple):
    slack_ns: float  # the worst
    failing: int
    period_ns: float | None
    other_faults: tuple[str, ...] = ()  # those of hold and pulse width, in words
    is_unrouted: bool = False

    @property
    def is_met(self) -> bool:
        return self.slack_ns >= 0 and not self.failing and not self.other_faults

    @property
    def fastest_mhz(self) -> float | None:
        needed = None if self.period_ns is None else self.period_ns - self.slack_ns
        return 1000 / needed if needed and needed > 0 else None


class TimedPath(NamedTuple):
    slack_ns: float
    source: str  # a pin, with its whole hierarchy
    destination: str


@dataclass
class VivadoReport:
    files: list[Path] = field(default_factory=list)
    total: Usage = field(default_factory=dict)
    available: Usage = field(default_factory=dict)
    layers: dict[int, Usage] = field(default_factory=dict)
    timing: Timing | None = None
    slack_ns: dict[int, float] = field(default_factory=dict)  # of the worst listed path to a layer
    worst_path: TimedPath | None = None  # of all that are listed, for setup or hold


def read_reports(files: Sequence[Path], layers: Mapping[str, int]) -> VivadoReport:
    """The figures of all the files. `layers` gives the node for each cell name."""
    report = VivadoReport()
    for file in files:
        add_to_report(report, file, layers)
    return report


def add_to_report(report: VivadoReport, file: Path, layers: Mapping[str, int]) -> None:
    is_xml = file.suffix.lower() == ".xml"
    rows = _xml_rows(file) if is_xml else _rows(read_lines(file, MOST_JSON_BYTES))
    found = [
        _read_usage(report, rows, layers),
        _read_timing(report, read_lines(file, MOST_JSON_BYTES), NodeNames(layers)),
    ]
    if not any(found):
        raise UsageError(
            f"{file} has no utilisation table and no timing figures. Choose a file that "
            "report_utilization or report_timing_summary writes; timing needs a clock."
        )
    report.files.append(file)


def _rows(lines: Iterable[str]) -> Iterator[dict[str, str]]:
    """The rows of every table, by heading. Cells keep their indentation."""
    header: list[str] = []
    for line in map(str.strip, lines):
        if line.startswith("|"):
            cells = line[1:].removesuffix("|").split("|")
            if cells[0].strip() in _FIRST_HEADINGS:
                header = [" ".join(cell.split()) for cell in cells]
            elif len(cells) == len(header):
                yield dict(zip(header, cells, strict=True))
        elif line and not line.startswith("+"):
            header = []


def _xml_rows(file: Path) -> Iterator[dict[str, str]]:
    """The same rows, from a report that was written with -format xml."""
    try:
        root = ElementTree.fromstring(read_bytes(file))
    except (ElementTree.ParseError, LookupError, ValueError) as cause:
        raise UsageError(f"{file} is not XML ({cause}). Write the report again.") from cause
    for table in root.iter("table"):
        rows = ([cell.get("contents", "") for cell in row] for row in table.iter("tablerow"))
        header = [cell.strip() for cell in next(rows, [])]
        if header and header[0] in _FIRST_HEADINGS:
            yield from (dict(zip(header, r, strict=True)) for r in rows if len(r) == len(header))


def _figure(cell: str) -> float | None:
    """The count in a cell. With -hierarchical_percentages, a share follows it."""
    found = re.match(rf"\s*({_NUMBER})\s*(\(|$)", cell)
    return float(found[1]) if found else None


def _read_usage(
    report: VivadoReport, rows: Iterable[Mapping[str, str]], layers: Mapping[str, int]
) -> bool:
    total: Usage = {}
    depths: dict[int, int] = {}
    for row in rows:
        if "Instance" in row:
            usage: Usage = {}
            for column, (name, factor) in _COLUMNS.items():
                if (count := _figure(row.get(column, ""))) is not None:
                    usage[name] = usage.get(name, 0) + count * factor
            total = total or usage
            instance = row["Instance"].strip()
            node = layers.get(instance) or layers.get(_PREFIX.sub("", instance))
            # The outermost counts: a layer with a streamer has a core of the same name inside it.
            depth = row["Instance"].index(instance)
            if node is not None and usage and depth < depths.get(node, depth + 1):
                report.layers[node], depths[node] = dict(usage), depth
            elif node is not None and depth == depths.get(node):  # a FIFO or converter of its own
                for name, count in usage.items():
                    report.layers[node][name] = report.layers[node].get(name, 0) + count
        elif (site := _SITES.get(row["Site Type"].strip(" *"))) and site[0] not in total:
            for target, column in ((total, "Used"), (report.available, "Available")):
                if (count := _figure(row.get(column, ""))) is not None:
                    target[site[0]] = count * site[1]
    report.total.update(total)
    return bool(total)


def _read_timing(report: VivadoReport, lines: Iterable[str], names: NodeNames) -> bool:
    filled = (line.strip() for line in lines if line.strip(" -\t"))
    summary: dict[str, float | None] = {}
    periods: dict[str, float] = {}
    slack = node = None
    source = ""
    is_refused = is_unrouted = False
    for line in filled:
        if line.startswith("Timing constraints are not met"):
            is_refused = True
        elif state := re.match(r"\|\s*Design State\s*:(.*)", line):
            is_unrouted = not re.fullmatch(r"(fully )?routed|.*postroute", state[1].strip().lower())
        elif line.startswith("WNS(ns)") and not summary:
            headings = re.findall(r"\b\w+\(ns\)|\b\w+ \w+ Endpoints", " ".join(line.split()))
            summary = dict(zip(headings, map(_figure, next(filled, "").split()), strict=False))
        elif clock := re.match(rf"(\S+)\s+\{{[-\d. ]+\}}\s+({_NUMBER})\s", line):
            periods.setdefault(clock[1], float(clock[2]))
        elif path := re.match(rf"Slack(?: \(\w+\))?\s*:\s*(?:({_NUMBER})ns)?", line):
            slack, node = path[1] and float(path[1]), None
        elif line.startswith("Source:"):
            source = line.removeprefix("Source:").strip()
        elif line.startswith("Destination:"):
            node, known = names.find(line), report.worst_path
            if isinstance(slack, float) and (known is None or slack < known.slack_ns):
                end = line.removeprefix("Destination:").strip()
                report.worst_path = TimedPath(slack, source, end)
        elif (
            re.match(r"Path Type:\s*Setup", line) and node is not None and isinstance(slack, float)
        ):
            report.slack_ns[node] = min(slack, report.slack_ns.get(node, slack))
    if (worst := summary.get("WNS(ns)")) is not None:
        period = periods.get("ap_clk") or (periods.popitem()[1] if len(periods) == 1 else None)
        failing, others = int(summary.get("TNS Failing Endpoints") or 0), _other_faults(summary)
        if is_refused and worst >= 0 and not others:
            others = ("Vivado says that the constraints are not met",)
        report.timing = Timing(worst, failing, period, others, is_unrouted)
    return worst is not None or slack is not None


def _other_faults(summary: Mapping[str, float | None]) -> tuple[str, ...]:
    faults = []
    for check, code in (("hold", "HS"), ("pulse width", "PWS")):
        worst, count = (summary.get(k) or 0 for k in (f"W{code}(ns)", f"T{code} Failing Endpoints"))
        if worst < 0 or count:
            faults.append(f"{check} fails at {plural(int(count), 'endpoint')} ({worst:+.3f} ns)")
    return tuple(faults)


def describe_usage(report: VivadoReport) -> str:
    def part(name: str, used: float) -> str:
        share = f" ({used / limit:.1%})" if (limit := report.available.get(name)) else ""
        return f"{used:,.10g} {name}{share}"

    return f"The design uses {', '.join(part(*item) for item in report.total.items())}."


def describe_timing(timing: Timing) -> str:
    others = ", and ".join(timing.other_faults)
    if timing.slack_ns < 0 or timing.failing:
        setup = f"Timing fails at {plural(timing.failing, 'endpoint')}"
        verdict = ", and ".join((setup, *timing.other_faults))
    elif others:
        verdict = f"Timing fails: {others}"
    else:
        verdict = "Setup timing is met" if timing.is_unrouted else "Timing is met"
    fastest = f", so about {timing.fastest_mhz:,.1f} MHz at most" if timing.fastest_mhz else ""
    stage = " The design is not routed yet." * timing.is_unrouted
    return f"{verdict}. The worst setup slack is {timing.slack_ns:+.3f} ns{fastest}.{stage}"
