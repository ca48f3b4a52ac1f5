"""Settings by hand: which values are legal, what moves with them, and the pass that sets them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from stitchboard.model.ir.edits import Assignment, RunPass, SetAttributes
from stitchboard.model.ops.attribute_text import coerce, value_text
from stitchboard.model.ops.finn.common import IN_DEPTHS, OUT_DEPTHS, PARALLEL
from stitchboard.model.ops.finn.layer import Layer
from stitchboard.model.ops.finn.resources import KINDS
from stitchboard.model.ops.finn.stream_adapters import Fifo
from stitchboard.model.support.errors import EditError, PassError
from stitchboard.model.support.wording import listing, nearest, plural
from stitchboard.passes.analysis.streams import SHALLOW
from stitchboard.passes.core.attribute_edits import set_attributes
from stitchboard.passes.core.contract import PassContext, required_option
from stitchboard.passes.core.node_labels import Labels
from stitchboard.passes.folding import adapter_edits
from stitchboard.passes.folding.choices import can_feed
from stitchboard.passes.folding.estimates import Estimate
from stitchboard.passes.folding.hardware_pass import HardwarePass
from stitchboard.passes.hardware.fifos_and_converters import wanted_depth
from stitchboard.passes.hardware.streams import Design, End, Link, Stage

Settings = dict[Stage, dict[str, Any]]
DEPTHS = [1 << power for power in range(1, 16)]  # those to step through; any other can be typed
UP, DOWN = "up", "down"


def is_tunable(stage: Stage, attribute: str) -> bool:
    """Whether the layer has the attribute, and it makes a difference."""
    layer = stage.layer
    if not stage.has(attribute):
        return False
    if attribute in ("PE", "SIMD", "EmbFold", "SeqFold"):
        return any(folding.attribute == attribute for folding in layer.foldings)
    if isinstance(layer, Fifo):
        return attribute == "depth" or (attribute == "ram_style" and layer.obeys_ram_style)
    return not stage.is_adapter and (attribute != IN_DEPTHS or bool(layer.streams_in))


def coupled(design: Design, wanted: Settings) -> Settings:
    """The settings in `wanted`, and the values that must follow from them."""
    settings = {stage: dict(values) for stage, values in wanted.items()}

    def follow(stage: Stage, attribute: str, value: object) -> None:
        if stage.has(attribute) and stage.values[attribute] != value:
            settings.setdefault(stage, {}).setdefault(attribute, value)

    for stage, given in wanted.items():
        for name, value in stage.layer.coupled_values(given).items():
            follow(stage, name, value)
    for reader, window in design.windows_at(*wanted).items():
        read, sent = reader.layer.window_in, window.layer.window_out
        if not (read and sent and read.is_depthwise and sent.is_depthwise):
            continue
        of_reader, of_window = wanted.get(reader, {}), wanted.get(window, {})
        if read.lanes_attribute in of_reader:
            follow(window, sent.lanes_attribute, of_reader[read.lanes_attribute])
        if sent.lanes_attribute in of_window:
            follow(reader, read.lanes_attribute, of_window[sent.lanes_attribute])
        if read.taps_attribute in of_reader:
            follow(window, sent.taps_attribute, int(of_reader[read.taps_attribute] > 1))
        is_parallel = of_window.get(sent.taps_attribute)
        if is_parallel is not None and is_parallel != (read.taps_per_beat > 1):
            follow(reader, read.taps_attribute, read.taps if is_parallel else 1)
    for link in design.links_in(*wanted):  # the deeper of its two ends decides a stream's FIFO
        if link.source and link.sink and not link.converters:
            stage, port = link.source
            asked = wanted[link.sink.stage].get(IN_DEPTHS, ())[link.sink.port :]
            depths = [*(settings.get(stage, {}).get(OUT_DEPTHS) or stage.values[OUT_DEPTHS])]
            if asked and port < len(depths) and depths[port] > asked[0]:
                depths[port] = asked[0]
                settings.setdefault(stage, {})[OUT_DEPTHS] = (*depths,)
    return settings


def _faults(layer: Layer) -> set[str]:
    return {fault.code for fault in layer.check_attributes()}


def legal_values(design: Design, stage: Stage, attribute: str) -> list[Any]:
    """The values that FINN can build, once the coupled values have followed."""
    if attribute in ("depth", IN_DEPTHS):
        return DEPTHS
    folding = next((f for f in stage.layer.foldings if f.attribute == attribute), None)
    offered = folding.divisors if folding else stage.definition.by_name[attribute].choices
    pairs = design.windows_at(stage).items()

    def is_legal(value: object) -> bool:
        settings = coupled(design, {stage: {attribute: value}})
        trials = {own: own.trial(values) for own, values in settings.items()}
        for own, trial in trials.items():
            for fault in trial.check_attributes():
                is_this = fault.attribute in settings[own] and fault.code != "fold.divide"
                if is_this or fault.code not in _faults(own.layer):
                    return False
        return all(
            can_feed(window, trials.get(window, window.layer), trials.get(reader, reader.layer))
            or not can_feed(window, window.layer, reader.layer)
            for reader, window in pairs
        )

    return list(filter(is_legal, offered))


def effect_text(estimate: Estimate, attributes: Mapping[Stage, str], value: object) -> str:
    """The cycles and resources that the layers would have with that value."""
    if IN_DEPTHS in attributes.values():
        return ""
    settings = coupled(
        estimate.design, {stage: {name: value} for stage, name in attributes.items()}
    )
    layers = [stage.trial(settings[stage]) for stage in attributes]
    found = list(map(estimate.resources_of, attributes, layers))
    counts = {"cycles": max(layer.cycles or 0 for layer in layers)}
    counts |= {kind: sum(item.by_kind[kind] for item in found if item) for kind in KINDS}
    return listing(f"{n:,} {unit.removesuffix('_18K')}" for unit, n in counts.items() if n)


def input_depths(design: Design, stage: Stage) -> list[int]:
    """The depth of the FIFO before each of a layer's streams, or of the one that is asked for."""
    return [_depth_at(link, link.sink) for link in design.links_in(stage) if link.sink]


def _depth_at(link: Link, sink: End) -> int:
    if link.adapters and isinstance(nearest := link.adapters[-1].layer, Fifo):
        return nearest.depth
    sent = SHALLOW if link.adapters else wanted_depth(link.source, OUT_DEPTHS)
    return max(sent, wanted_depth(sink, IN_DEPTHS))


def apply_settings(context: PassContext, design: Design, settings: Settings) -> int:
    """Applies the settings, refits converters and FIFOs, and returns how many nodes changed."""
    assignments = [
        Assignment(stage.node.id, name, value)
        for stage, values in settings.items()
        for name, value in values.items()
        if not _is_default(stage, name, value)
    ]
    if assignments:
        context.adopt(set_attributes(context.model, SetAttributes((*assignments,))).model)
    now = {node.id: node for scope in context.model.scopes.values() for node in scope.graph.nodes}
    changed = [stage for stage in settings if now[stage.node.id] is not stage.node]
    if changed and design.has_adapters:
        around = {stage.node.id for stage in (*changed, *design.bodies)}
        adapter_edits.fit_converters(context, around)
    sets_depths = any(IN_DEPTHS in values or OUT_DEPTHS in values for values in settings.values())
    if sets_depths and design.has_fifos:
        _follow_depths(context, {stage.node.id: values for stage, values in settings.items()})
    is_refolded = any(_refolds(stage, settings[stage]) for stage in changed)
    if design.has_fifos and is_refolded:
        adapter_edits.deepen_fifos(context, _given_depths(settings))
    if is_refolded and not sets_depths:
        adapter_edits.note_stale_depths(context, design)
    return len(changed)


def _refolds(stage: Stage, values: Mapping[str, object]) -> bool:
    return PARALLEL in values or any(item.attribute in values for item in stage.layer.foldings)


def _given_depths(settings: Settings) -> set[int]:
    """The nodes whose depths these settings give, and which are therefore not deepened."""
    depths = {"depth", IN_DEPTHS}
    return {stage.node.id for stage, values in settings.items() if depths & values.keys()}


def _is_default(stage: Stage, name: str, value: object) -> bool:
    """Whether it is the default of an absent attribute. Writing it would drop the layer's IP."""
    is_absent = stage.has(name) and stage.node.attribute(name) is None
    stored = tuple(value) if isinstance(value, list) else value
    return is_absent and stage.definition.by_name[name].default == stored


def _follow_depths(context: PassContext, given: Mapping[int, Mapping[str, object]]) -> None:
    """Gives FIFOs the depths that their layers were just given, unless they got their own."""
    depths = {}
    for link in Design(context.analysis).links:
        if any("depth" in given.get(stage.node.id, ()) for stage in link.adapters):
            continue
        ends = (
            (link.source, OUT_DEPTHS, link.tensors[0]),
            (link.sink, IN_DEPTHS, link.tensors[-1]),
        )
        for end, name, tensor in ends:
            if end is not None and name in given.get(end.stage.node.id, ()):
                sides = [(end, name)] if link.converters else [side[:2] for side in ends]
                depths[tensor] = max(SHALLOW, *(wanted_depth(*side) for side in sides))
    if depths:
        adapter_edits.insert_fifos(context, depths=depths)


@dataclass(frozen=True)
class SetFolding(HardwarePass):
    """Sets attributes of layers as the Hardware panel does: coupled values move together, and
    converters and FIFOs follow."""

    name = "set-folding"
    title = "Set folding"

    values: str = required_option(
        "NODE.ATTR=VALUE, with spaces between. The values up and down step to the next legal one."
    )

    def __post_init__(self) -> None:
        """Names the step in the history after what it sets."""
        entries = [(label, f"{name}={value}") for label, name, value in self._entries() if name]
        labels, changes = ([*dict.fromkeys(entry[n] for entry in entries)] for n in (0, 1))
        if entries:
            subject = labels[0] if len(labels) == 1 else plural(len(labels), "layer")
            what = listing(changes, 3).replace(f"={UP}", " higher").replace(f"={DOWN}", " lower")
            object.__setattr__(self, "title", f"Set {what} on {subject}")

    def _entries(self) -> Iterator[tuple[str, str, str]]:
        for entry in self.values.split():
            place, _, value = entry.rpartition("=")
            label, _, name = place.rpartition(".")
            yield (label, name, value) if label and name else (entry, "", "")

    def change(self, context: PassContext) -> None:
        design, labels = Design(context.analysis), Labels(context.model)
        wanted: Settings = {}
        for label, name, text in self._entries():
            if not name:
                raise PassError(f"{label} must have the form NODE.ATTR=VALUE.")
            stage = design.stages.get(labels.find(label).id)
            if stage is None:
                raise PassError(f"{label} is not a hardware layer.")
            if (value := _value(design, stage, name, text)) is not None:
                wanted.setdefault(stage, {})[name] = value
        settings = coupled(design, wanted)
        followers = [
            f"{name}={value_text(value)} on {stage.label}"
            for stage, values in settings.items()
            for name, value in values.items()
            if name not in wanted.get(stage, ())
        ]
        if followers:
            context.notes.append(f"With it: {listing(followers, 3)}.")
        apply_settings(context, design, settings)


def _value(design: Design, stage: Stage, name: str, text: str) -> Any:
    """The value that `text` stands for; None if there is no further one to step to."""
    if not stage.has(name):
        hint = nearest(name, filter(stage.has, stage.definition.by_name), "It has")
        raise PassError(f"{stage.label} has no attribute {name}. {hint}")
    attr, is_depths = stage.definition.by_name[name], name == IN_DEPTHS
    if text in (UP, DOWN):
        now = max(input_depths(design, stage), default=0) if is_depths else stage.values[name]
        legal = legal_values(design, stage, name)
        if isinstance(now, int):
            further = [value for value in legal if value != now and (value > now) == (text == UP)]
        else:
            place = legal.index(now) if now in legal else -1
            further = legal[place + 1 :] if text == UP else legal[: max(place, 0)]
        if not further:
            return None
        text = str(further[0] if text == UP else further[-1])
    try:
        value = coerce(name, text, attr.kind)
    except EditError as cause:
        raise PassError(f"{stage.label}: {cause}") from None
    return value * len(stage.layer.streams_in) if is_depths and len(value) == 1 else value


def setting(design: Design, attributes: Mapping[Stage, str], value: object) -> RunPass:
    entries = (f"{design.word_for(stage)}.{name}={value}" for stage, name in attributes.items())
    return RunPass(SetFolding.name, {"values": " ".join(entries)})
