"""Why a node is in software, in terms that the user can act on."""

from collections.abc import Iterable, Iterator, Mapping

from stitchboard.model.ir.diagnostics import Diagnostic, Severity
from stitchboard.model.ir.records import Model
from stitchboard.model.ir.value_types import FLOAT, element_name
from stitchboard.model.ops.partitions import DATAFLOW
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.lowering import schedule
from stitchboard.passes.lowering.algebra import VIEWS, is_whole, read_affine
from stitchboard.passes.lowering.driver import attempt
from stitchboard.passes.lowering.layers import FloatInput
from stitchboard.passes.lowering.network import Network, NetworkNode, is_layer
from stitchboard.passes.lowering.rule import Blocked, LoweringOptions, Rule, Site
from stitchboard.passes.lowering.rules.matrix_layers import UNQUANTISED
from stitchboard.passes.lowering.rules.moves import move_past_view
from stitchboard.passes.lowering.rules.weights import QUANTISERS

SOFTWARE = "lower.software"
_CONVERTING = schedule.rules_of(schedule.HARDWARE)
_PASSES = {
    "import-qonnx": schedule.rules_of(schedule.IMPORT),
    # Without what to-hardware does too: a model that lacks only that counts as streamlined.
    "streamline": [r for r in schedule.rules_of(schedule.STREAMLINE) if r not in _CONVERTING],
    "to-hardware": _CONVERTING,
}
# With integer inputs, the passes would have turned these into something else.
_NEEDS_INTEGERS = ("Conv", "MaxPool", "GlobalMaxPool", "AveragePool", "GlobalAveragePool")
_HOST = "which is usual and cheap: the host does it"


def software_reasons(
    analysis: Analysis,
    progress: Progress,
    choices: LoweringOptions | None = None,
    network: Network | None = None,
) -> dict[int, str]:
    """A clause, by node id, for each node of the main graph that is no hardware layer."""
    if analysis.model.graph.index.cycles:
        return {}
    explainer = _Explainer(analysis, network or Network(analysis), choices or LoweringOptions())
    return {
        entry.node.id: explainer.explain(entry)
        for entry in _visit(explainer.network, progress)
        if not _is_hardware(entry)
    }


def _visit(network: Network, progress: Progress) -> Iterator[NetworkNode]:
    for count, entry in enumerate(network.in_order()):
        progress.report("Trying the rules", count / len(network.entries))
        yield entry


def software_warnings(model: Model, reasons: Mapping[int, str]) -> list[Diagnostic]:
    """A warning for each of the reasons whose node the model has."""
    if not reasons:
        return []
    graph = model.graph
    label = model.scopes[graph.id].label
    nodes = (node for node in graph.nodes if node.id in reasons)
    said = {n.id: f"{label(n)} stays in software: {reasons[n.id]}." for n in nodes}
    return [Diagnostic(Severity.WARNING, SOFTWARE, text, graph.id, k) for k, text in said.items()]


def _is_hardware(entry: NetworkNode) -> bool:
    return is_layer(entry) or entry.node.op_type == DATAFLOW


def pending_pass(network: Network, progress: Progress) -> str | None:
    """The first of the lowering passes that has something to do."""
    is_export = any(entry.kind in (*QUANTISERS, "Gemm") for entry in network.entries.values())
    for name, rules in list(_PASSES.items())[not is_export :]:
        sites = (Site(network, entry, LoweringOptions()) for entry in _visit(network, progress))
        if any(_applies(rules, site, []) for site in sites):
            return name
    return None


def _applies(rules: Iterable[Rule], site: Site, blocks: list[Blocked]) -> bool:
    """Whether any of the rules applies. The obstacles met on the way are added to `blocks`."""
    network, entry, choices = site.network, site.entry, site.choices
    if not entry.kind:
        return False
    # An integer scale, or the last one, may rest on either side of a view: that is no work to do.
    may_rest = site.output in network.pinned or site.is_integer(site.output)
    for rule in rules:
        try:
            if not (rule is move_past_view and may_rest) and attempt(rule, network, entry, choices):
                return True
        except Blocked as block:
            blocks.append(block)
    return False


class _Explainer:
    """The reasons for one graph. It must be asked in order, so that causes above are known."""

    def __init__(self, analysis: Analysis, network: Network, choices: LoweringOptions) -> None:
        self.network = network
        self._analysis = analysis
        self._choices = choices
        self._causes: dict[str, str] = {}  # by tensor: why it holds no integers
        self._before_work = self._upstream_of_work()

    def _upstream_of_work(self) -> set[str]:
        """The tensors from which more than a final scaling or reshaping is computed."""
        found: set[str] = set()
        for entry in reversed(self.network.in_order()):
            is_light = entry.kind in VIEWS or read_affine(self._site(entry), entry)
            if not is_light or not found.isdisjoint(entry.node.outputs):
                found.update(entry.node.inputs)
        return found

    def _site(self, entry: NetworkNode) -> Site:
        return Site(self.network, entry, self._choices)

    def explain(self, entry: NetworkNode) -> str:
        reason, cause = self._reason(entry)
        cause = cause or f"{self.network.label(entry)} stays in software: {reason}"
        self._causes.update(dict.fromkeys(entry.node.outputs, cause))
        return reason

    def _reason(self, entry: NetworkNode) -> tuple[str, str | None]:
        """The node's reason, and the cause further up if the node only suffers from that."""
        site = self._site(entry)
        if not entry.kind:
            return self._untouchable(entry), None
        if site.facts(site.output).constant:
            return self._constant(entry), None
        blocks: list[Blocked] = []
        for name, rules in _PASSES.items():
            if _applies(rules, site, blocks):
                return f"{name} has not rewritten it yet. Run lower", None
        stuck = next((b for b in blocks if not isinstance(b, FloatInput)), None)
        floats = [b.tensor for b in blocks if isinstance(b, FloatInput)]
        affine = read_affine(site, entry)
        if entry.kind in _NEEDS_INTEGERS and not site.is_integer(site.input):
            floats.append(site.input)
        if affine and site.output not in self._before_work and self._follows_layer(affine.source):
            return f"it turns the integer results into real values, {_HOST}", None
        if affine and (blocker := self._blocker(entry)):
            return blocker, blocker
        weights = site.values(site.operand(1)) if entry.kind in ("MatMul", "Conv") else None
        if weights is not None and not is_whole(weights):  # whatever else is in the way
            return UNQUANTISED, None
        if stuck is not None:
            is_cause = floats and " before it " in str(stuck)
            return f"its input is FLOAT32 because {stuck}" if is_cause else str(stuck), None
        if entry.kind == "Conv" and not site.is_integer(site.operand(1)):
            return UNQUANTISED, None
        if floats:
            cause = self._cause(floats[0])
            return f"its input is {site.datatype(floats[0])} because {cause}", cause
        if entry.kind in VIEWS:
            return self._view(site), self._cause(site.input)
        if entry.kind == "Relu":
            return "no quantiser that became thresholds follows it, so nothing absorbs it", None
        if entry.kind == "Cast" and site.is_integer(site.output):
            return f"it only changes how the integers are stored, {_HOST}", None
        return f"no hardware layer computes this {entry.node.op_type}", None

    def _follows_layer(self, tensor: str) -> bool:
        while (entry := self.network.producer(tensor)) and not _is_hardware(entry):
            affine = read_affine(self._site(entry), entry)
            if affine is None and entry.kind not in VIEWS:
                return False
            tensor = affine.source if affine else entry.node.inputs[0]
        return entry is not None

    def _blocker(self, entry: NetworkNode) -> str | None:
        """The reason why a Mul or Add cannot move on, from the reader that stops it."""
        for reader in self.network.readers(entry.node.outputs[0]):
            blocks: list[Blocked] = []
            _applies(_PASSES["streamline"], self._site(reader), blocks)
            if blocks:
                return f"{self.network.label(reader)} stops a scale or bias: {blocks[0]}"
            if entry.kind == "Mul" and reader.kind == "Add" and (blocker := self._blocker(reader)):
                return blocker
        return None

    def _cause(self, tensor: str) -> str:
        return self._causes.get(tensor) or (
            f"the graph input {tensor} has no integer datatype. If it holds integers, such as "
            "pixels, set its datatype or run merge-input-scaling"
        )

    def _view(self, site: Site) -> str:
        if site.output not in self._before_work:
            return f"it only lays out the results, {_HOST}"
        source = self.network.producer(site.input)
        if not self._follows_layer(site.input):
            return f"it only lays out the data for what follows, {_HOST}"
        readers = [self.network.label(item) for item in self.network.readers(site.output)]
        return (
            f"{readers[0]} needs the values of {self.network.label(source or site.entry)} in "
            "another shape or order, and no hardware layer rearranges a stream"
        )

    def _constant(self, entry: NetworkNode) -> str:
        readers = self.network.readers(entry.node.outputs[0])
        blocks: list[Blocked] = []
        if not readers:
            return "it computes a constant"
        label = self.network.label(readers[0])
        _applies(_PASSES["import-qonnx"], self._site(readers[0]), blocks)
        why = f": {blocks[0]}" if blocks else ""
        return f"it computes a constant for {label}, which is in software{why}"

    def _untouchable(self, entry: NetworkNode) -> str:
        result = self._analysis.main.nodes[entry.node.id]
        errors = [item for item in self._analysis.by_node.get(entry.node.id, ()) if item.is_error]
        if errors:
            return f"it has an error to mend first: {errors[0].message.rstrip('.')}"
        tensors = [t for name, t in zip(entry.node.inputs, result.inputs, strict=True) if name]
        if result.definition is not None and not entry.node.subgraphs and tensors:
            if not all(tensor.size for tensor in (*tensors, *result.outputs)):
                return self._shapeless()
            if (element := tensors[0].type.element) != FLOAT:
                return f"it computes in {element_name(element)}, and lowering needs float32"
        return f"no hardware layer computes this {entry.node.op_type}"

    def _shapeless(self) -> str:
        fed = self._analysis.model.graph.index.fed_inputs
        if all(self._analysis.main.tensor(name).size for name in fed):
            return (
                "its shapes do not follow from those of the graph's inputs. "
                "Give the first tensor without a shape one, in the inspector"
            )
        return "its shapes are not fixed. Give the inputs sizes with set-input-shape"
