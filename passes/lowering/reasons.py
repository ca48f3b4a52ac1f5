"""Why a node is in software, in terms that the user can act on.

One obstacle keeps many nodes in software: the scales that wait before it, and the layers after it
that get no integers. So each node is a root cause, the consequence of one, or usual on the host.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from stitchboard.model.ir.diagnostics import Diagnostic, Severity
from stitchboard.model.ir.records import Model
from stitchboard.model.ops.partitions import DATAFLOW
from stitchboard.model.ops.qonnx.general import MultiThreshold
from stitchboard.model.ops.qonnx.quantisers import QUANTISERS
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.lowering.algebra import VIEWS, read_affine
from stitchboard.passes.lowering.layers import FloatInput, HostWork
from stitchboard.passes.lowering.network import Network, NetworkNode, is_layer
from stitchboard.passes.lowering.obstacles import (
    PASSES,
    applies,
    no_layer,
    quantisation_obstacle,
    why_untouchable,
)
from stitchboard.passes.lowering.pointwise import is_elementwise
from stitchboard.passes.lowering.rule import Blocked, LoweringOptions, Site
from stitchboard.passes.lowering.rules.activations import NO_QUANTISER

SOFTWARE = "lower.software"
NOT_YET = "has not rewritten it yet. Run lower"
# With integer inputs, the passes would have turned these into something else.
_NEEDS_INTEGERS = (
    "Conv", "ConvTranspose", "MaxPool", "GlobalMaxPool", "AveragePool", "GlobalAveragePool",
)  # fmt: skip
_FURTHEST = 64  # nodes to look through for a cause
_CASTS = ("Cast", "DequantizeLinear")
_HOST = "which is usual and cheap: the host does it"
_SCALING = "If it holds integers, such as pixels, set its datatype or run merge-input-scaling"


class Reason(NamedTuple):
    text: str  # a clause
    cause: int | None = None  # the node that keeps this one in software, if it is another
    is_usual: bool = False  # host work before the first layer or after the last

    @property
    def is_root(self) -> bool:
        return self.cause is None and not self.is_usual


def software_reasons(
    analysis: Analysis,
    progress: Progress,
    choices: LoweringOptions | None = None,
    network: Network | None = None,
) -> dict[int, Reason]:
    """The reason, by node id, for each node of the main graph that is no hardware layer. Each root
    cause comes before its consequences, and what is usual comes last."""
    if analysis.model.graph.index.cycles:
        return {}
    explainer = _Explainer(analysis, network or Network(analysis), choices or LoweringOptions())
    found = explainer.explain(progress)
    places = {key: at for at, key in enumerate(found)}

    def rank(key: int) -> tuple[bool, int, bool]:
        _, cause, is_usual = found[key]
        return is_usual, places[cause or key], cause is not None

    return {key: found[key] for key in sorted(found, key=rank)}


def software_warnings(model: Model, reasons: Mapping[int, Reason]) -> list[Diagnostic]:
    """A warning for each root cause whose node the model has, which names its consequences."""
    if not any(reason.is_root for reason in reasons.values()):
        return []
    graph, following = model.graph, defaultdict[int | None, list[str]](list)
    label, found = model.scopes[graph.id].label, []
    nodes = [node for node in graph.nodes if node.id in reasons]
    for node in nodes:
        following[reasons[node.id].cause].append(label(node))
    for node in (node for node in nodes if reasons[node.id].is_root):
        text = f"{label(node)} stays in software: {reasons[node.id].text}."
        if others := following[node.id]:
            text += f" It keeps {listing(others, 6)} there too."
        found.append(Diagnostic(Severity.WARNING, SOFTWARE, text, graph.id, node.id))
    return found


def needs_lowering(reasons: Mapping[int, Reason]) -> bool:
    """Whether a node is in software only because lowering has not run since it came."""
    return any(reason.text.endswith(NOT_YET) for reason in reasons.values())


def pending_pass(network: Network, progress: Progress) -> str | None:
    """The first of the lowering passes that has something to do."""
    is_export = any(entry.kind in (*QUANTISERS, "Gemm") for entry in network.entries.values())
    for name, rules in list(PASSES.items())[not is_export :]:
        sites = (Site(network, entry, LoweringOptions()) for entry in _visit(network, progress))
        if any(applies(rules, site, []) for site in sites):
            return name
    return None


def _visit(network: Network, progress: Progress) -> Iterator[NetworkNode]:
    for count, entry in enumerate(network.in_order()):
        progress.report("Trying the rules", count / len(network.entries))
        yield entry


def _is_hardware(entry: NetworkNode) -> bool:
    return is_layer(entry) or entry.node.op_type == DATAFLOW


class _Explainer:
    """The reasons for one graph. Nodes that do work are judged first, in order. Light ones, which
    only scale, lay out or compute constants, then take the cause of the work around them."""

    def __init__(self, analysis: Analysis, network: Network, choices: LoweringOptions) -> None:
        self._analysis, self._network, self._choices = analysis, network, choices
        self._found: dict[int, Reason] = {}
        self._light: dict[int, list[Blocked]] = {}  # with what stopped their rules
        self._first_to_say: dict[str, int] = {}

    def explain(self, progress: Progress) -> dict[int, Reason]:
        software = []
        for entry in _visit(self._network, progress):
            if not _is_hardware(entry):
                software.append(entry)
                if reason := self._of_work(self._site(entry)):
                    self._found[entry.node.id] = reason
        for entry in software:
            if entry.node.id in self._light:
                progress.report("Trying the rules", 1)
                self._found[entry.node.id] = self._of_light(self._site(entry))
        return {entry.node.id: self._with_root(entry.node.id) for entry in software}

    def _with_root(self, key: int) -> Reason:
        reason, root, seen = self._found[key], key, {key}
        while (cause := self._found[root].cause) and cause not in seen:
            seen.add(root := cause)
        if reason.cause is None or cause:  # of nodes that blame each other, each speaks for itself
            return reason._replace(cause=None)
        label = self._network.label(self._network.entries[root])
        return Reason(f"{reason.text}, because {label} stays in software", root)

    def _site(self, entry: NetworkNode) -> Site:
        return Site(self._network, entry, self._choices)

    def _said_once(self, site: Site, text: str) -> Reason:
        """A reason that is the whole model's, and so a root cause only at its first node."""
        first = self._first_to_say.setdefault(text, site.node.id)
        return Reason(text) if first == site.node.id else Reason("lowering leaves it alone", first)

    def _of_work(self, site: Site) -> Reason | None:
        """The reason of a node that does work. None for a light one."""
        entry, blocks = site.entry, list[Blocked]()
        if all(site.facts(name).constant for name in entry.node.outputs if name):
            self._light[entry.node.id] = blocks
            return None
        if not entry.kind:
            text = why_untouchable(self._analysis, entry)
            return Reason(text) if text == no_layer(entry) else self._said_once(site, text)
        for name, rules in PASSES.items():
            if applies(rules, site, blocks):
                return self._said_once(site, f"{name} {NOT_YET}")
            if name == "import-qonnx" and (own := quantisation_obstacle(site) or blocks):
                return Reason(str(blocks[0] if blocks else own))
        moves = entry.kind in VIEWS or any(isinstance(block, HostWork) for block in blocks)
        if moves or entry.kind in _CASTS or read_affine(site, entry):
            self._light[entry.node.id] = blocks
            return None
        computed = [name for name in entry.node.inputs if name and not site.facts(name).constant]
        floats = [name for name in computed if not site.is_integer(name)]
        stuck = [str(block) for block in blocks if not isinstance(block, FloatInput)]
        is_pointwise = is_elementwise(site, entry)
        if is_pointwise and len(set(computed)) == 1:
            return self._of_function(site, floats)
        follows = is_pointwise and any(map(self._float_maker, floats))
        if not floats or not (blocks or follows or entry.kind in _NEEDS_INTEGERS):
            return Reason(stuck[0] if stuck else no_layer(entry))
        return self._of_float_input(site, floats, stuck)

    def _of_function(self, site: Site, floats: list[str]) -> Reason:
        """The reason of an activation function, which only thresholds can take in."""

        def passes(entry: NetworkNode) -> bool:
            is_pointwise = entry.kind != "QuantizeLinear" and is_elementwise(site, entry)
            return entry.kind in VIEWS or is_pointwise

        below = self._beyond(site.entry, self._readers, passes)
        quantisers = [e for e in below if e.kind in (*QUANTISERS, "MultiThreshold")]
        for entry in quantisers:
            blocks, there = list[Blocked](), self._site(entry)
            if (
                applies(PASSES["import-qonnx"], there, blocks)
                or blocks
                or entry.kind == "FloatQuant"
            ):
                return Reason("no thresholds take it in", entry.node.id)
        if quantisers:
            return Reason(
                "its result meets another tensor before any quantiser, so it cannot become "
                "thresholds. Put a quantiser right after it"
            )
        cause = next(filter(None, map(self._float_maker, floats)), None)
        if cause and is_elementwise(site, self._network.entries[cause]):
            return Reason("no thresholds take it in", cause)
        return Reason(NO_QUANTISER)

    def _of_float_input(self, site: Site, floats: list[str], stuck: list[str]) -> Reason:
        clause = f"its input is {site.datatype(floats[0])}"
        if cause := next(filter(None, map(self._float_maker, floats)), None):
            return Reason(clause, cause)
        for source in map(self._before_light, floats):
            if self._network.producer(source) is None and not site.is_integer(source):
                if isinstance(site.entry.op, MultiThreshold):
                    text = f"it quantises the model's input “{source}”, {_HOST}. {_SCALING}"
                    return Reason(text, is_usual=True)
                return Reason(
                    f"{clause}, as the graph input “{source}” has no integer datatype. "
                    f"{_SCALING}. If not, put a quantiser after it"
                )
        if stuck:
            return Reason(stuck[0])
        return Reason(f"{clause}, as a scale or bias cannot pass it. Put a quantiser before it")

    def _before_light(self, tensor: str) -> str:
        while (entry := self._network.producer(tensor)) and entry.node.id in self._light:
            affine = read_affine(self._site(entry), entry)
            if not entry.node.inputs or self._network.facts[tensor].datatype.is_integer:
                break
            tensor = affine.source if affine else entry.node.inputs[0]
        return tensor

    def _float_maker(self, tensor: str) -> int | None:
        """The node in software that is to blame if the tensor is not even a scaled integer."""
        source = self._before_light(tensor)
        entry = self._network.producer(source)
        if entry is None or entry.node.id not in self._found:
            return None
        return None if self._network.facts[source].datatype.is_integer else entry.node.id

    def _of_light(self, site: Site) -> Reason:
        entry, affine = site.entry, read_affine(site, site.entry)
        is_constant = all(site.facts(name).constant for name in entry.node.outputs if name)
        above, below = (
            list(self._beyond(entry, side, self._is_open)) for side in (self._makers, self._readers)
        )
        work = "changes how numbers are stored" if entry.kind in _CASTS else "lays out the data"
        work = "computes a constant" if is_constant else "scales or shifts" if affine else work
        blamed = self._float_maker(entry.node.inputs[0]) if entry.node.inputs else None
        suspects = (other.node.id for other in (*below, *above) if other.node.id in self._found)
        if cause := blamed or next((k for k in suspects if not self._found[k].is_usual), None):
            return Reason(f"it {work} on the host", cause)
        makers, readers = ([e for e in side if _is_hardware(e)] for side in (above, below))
        if makers and readers:
            return Reason(self._between_layers(site, makers[0], readers[0]))
        if affine and not readers:
            return Reason(f"it turns the integer results into real values, {_HOST}", is_usual=True)
        return Reason(f"it only {work}, {_HOST}", is_usual=True)

    def _between_layers(self, site: Site, maker: NetworkNode, reader: NetworkNode) -> str:
        if blocks := self._light[site.node.id]:
            return str(blocks[0])
        if site.entry.kind not in VIEWS:
            return no_layer(site.entry)
        return (
            f"{self._network.label(reader)} needs the values of {self._network.label(maker)} in "
            "another shape or order, and no hardware layer rearranges a stream like that"
        )

    def _is_open(self, entry: NetworkNode) -> bool:
        """Whether it is light, and not known to have a cause or to be one."""
        known = self._found.get(entry.node.id)
        return entry.node.id in self._light and (known is None or known.is_usual)

    def _makers(self, entry: NetworkNode) -> Iterable[NetworkNode]:
        computed = (n for n in entry.node.inputs if n and not self._site(entry).facts(n).constant)
        return filter(None, map(self._network.producer, computed))

    def _readers(self, entry: NetworkNode) -> Iterable[NetworkNode]:
        return (reader for name in entry.node.outputs for reader in self._network.readers(name))

    @staticmethod
    def _beyond(
        entry: NetworkNode,
        side: Callable[[NetworkNode], Iterable[NetworkNode]],
        passes: Callable[[NetworkNode], bool],
    ) -> Iterator[NetworkNode]:
        """The nearest nodes on one side, past those that it `passes`, up to `_FURTHEST` of them."""
        pending, seen = list(side(entry)), set[int]()
        while pending and len(seen) < _FURTHEST:
            other = pending.pop(0)
            if other.node.id not in seen:
                seen.add(other.node.id)
                if passes(other):
                    pending += side(other)
                else:
                    yield other
