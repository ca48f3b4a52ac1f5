"""FINN's folding config: reading and writing one, matching it to nodes, and applying it."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from stitchboard.model.ir.diagnostics import Diagnostic, warning
from stitchboard.model.ops.finn.common import IN_DEPTHS, OLD_MEMORY_MODES, OUT_DEPTHS
from stitchboard.model.ops.finn.stream_adapters import Fifo
from stitchboard.model.ops.registry import CURRENT, family_name
from stitchboard.model.storage.atomic import atomic_write
from stitchboard.model.storage.text_files import UnreadableFile, read_json
from stitchboard.model.support.errors import EditError, PassError
from stitchboard.model.support.wording import listing, nearest, plural
from stitchboard.passes.analysis.streams import SHALLOW
from stitchboard.passes.core.contract import PassContext, option, required_option
from stitchboard.passes.folding.hardware_pass import HardwarePass
from stitchboard.passes.folding.manual_settings import Settings, apply_settings, is_tunable
from stitchboard.passes.hardware.streams import Design, Stage

DEFAULTS, EVERY_OP = "Defaults", "all"
_EXPORTED = (
    "PE", "SIMD", "parallel_window", "ram_style", "ram_style_thresholds", "resType", "mem_mode",
    "runtime_writeable_weights", "depth_trigger_uram", "depth_trigger_bram", "EmbFold", "SeqFold",
    "TH",
)  # fmt: skip
_ADAPTERS = {"StreamingFIFO": "FIFOs", "StreamingDataWidthConverter": "converters"}
_KNOWN_OPS = {op_type for _, op_type in CURRENT}


class Config(NamedTuple):
    defaults: list[tuple[str, Any, str]]  # attribute, value, and an op type or EVERY_OP
    entries: dict[str, dict[str, Any]]  # by node name


def read_config(path: Path) -> Config:
    stored = read_json(path)
    if not isinstance(stored, dict):
        raise UnreadableFile(path, 'it must be an object such as {"MVAU_hls_0": {"PE": 4}}')
    for name, entry in stored.items():
        if not isinstance(entry, dict):
            raise UnreadableFile(path, f'{name} must be an object such as {{"PE": 4}}')
    defaults = []
    for attribute, pairs in stored.pop(DEFAULTS, {}).items():
        form = f'the default for {attribute} must be [value, "all"] or [value, [op types]]'
        if not isinstance(pairs, list) or not pairs or len(pairs) % 2:
            raise UnreadableFile(path, form)
        for value, given in zip(pairs[::2], pairs[1::2], strict=True):
            op_types = given if isinstance(given, list) else [given]
            if not all(isinstance(op_type, str) for op_type in op_types):
                raise UnreadableFile(path, form)
            defaults += [(attribute, value, op_type) for op_type in op_types]
    return Config(defaults, stored)


def finn_names(design: Design, path: str = "", prefix: str = "") -> dict[str, Stage]:
    """The layers by the names that FINN's builder has given them when it applies a config.

    In a loop's body, a name begins with the `path` to it and then with the loop's as a `prefix`.
    """
    names, numbers = {}, Counter[str]()
    for node in design.graph.nodes:
        stage = design.stages.get(node.id)
        op_type = stage.op_type if stage else node.op_type
        if stage is not None:
            name = f"{prefix}{op_type}_{numbers[op_type]}"
            names[path + name] = stage
            if body := design.bodies.get(stage):
                names |= finn_names(body, f"{path}{name}_body_", f"{name}_")
        numbers[op_type] += 1
    return names


def config_of(design: Design) -> dict[str, dict[str, Any]]:
    """The design's config. FIFOs appear as their layers' depths, since FINN renumbers them."""
    entries = {
        stage: {name: stage.values[name] for name in _EXPORTED if is_tunable(stage, name)}
        for own in (design, *design.all_bodies)
        for stage in own.layers
    }
    for (stage, name), depths in depths_at_ports(design).items():
        if max(depths, default=0) > SHALLOW:
            entries[stage][name] = depths
    named = {name: entries.get(stage) for name, stage in finn_names(design).items()}
    return {DEFAULTS: {}, **{name: entry for name, entry in named.items() if entry}}


def depths_at_ports(design: Design) -> dict[tuple[Stage, str], list[int]]:
    """Each layer's inFIFODepths and outFIFODepths, from which FINN makes the same FIFOs."""
    depths = {
        (stage, name): [*stage.values[name], *[SHALLOW] * ports][:ports]
        for stage in design.layers
        for name, ports in (
            (IN_DEPTHS, 1 + max((stream.port for stream in stage.layer.streams_in), default=0)),
            (OUT_DEPTHS, len(stage.node.outputs)),
        )
    }
    for link in design.links:
        for end, name, step in ((link.source, OUT_DEPTHS, 1), (link.sink, IN_DEPTHS, -1)):
            if end and (depth := _fifo_depth(link.adapters[::step])):
                own, is_shared = depths[end.stage, name], link.sink and not link.converters
                # Of one FIFO between two layers, the reader tells.
                own[end.port] = min(own[end.port], depth) if is_shared and step > 0 else depth
    return depths


def _fifo_depth(adapters: tuple[Stage, ...]) -> int:
    """The total depth of the FIFOs before the first converter."""
    total = 0
    for stage in adapters:
        if not isinstance(stage.layer, Fifo):
            break
        total += stage.layer.depth
    return total


def write_config(design: Design, path: Path) -> None:
    design.require_legal_folding("The config")
    with atomic_write(path) as temporary:
        temporary.write_text(json.dumps(config_of(design), indent=2) + "\n", "utf-8")


class ConfigMatching(NamedTuple):
    exact: dict[str, Stage]
    unmatched: list[str]
    # Where entries were probably meant to go. After a shift this moves matched entries too.
    likely: dict[str, Stage]
    is_renumbered: bool  # the entries go by FINN's numbering, not by the nodes' own names


def adapter_hint(name: str) -> str:
    """The reason why an entry for a FIFO or a converter may have no node; empty for any other."""
    kind = _ADAPTERS.get(family_name(_split(name)[0]))
    return f"Entries for {kind} match only once those are inserted." if kind else ""


def _split(name: str) -> tuple[str, int]:
    op_type, _, number = name.rpartition("_")
    return (op_type, int(number)) if re.fullmatch("[0-9]{1,9}", number) else (name, -1)


def match(config: Config, design: Design) -> ConfigMatching:
    own = {design.unique_labels[key]: stage for key, stage in design.stages.items()}
    renumbered = finn_names(design)
    names = max(own, renumbered, key=lambda known: len(known.keys() & config.entries.keys()))
    exact = {name: names[name] for name in config.entries if name in names}
    unmatched = [name for name in config.entries if name not in exact]
    entries, stages = defaultdict(list), defaultdict(list)
    for name in config.entries:
        entries[family_name(exact[name].op_type if name in exact else _split(name)[0])].append(name)
    for stage in renumbered.values():
        stages[family_name(stage.op_type)].append(stage)
    likely: dict[str, Stage] = {}
    for kind, group in entries.items():
        if not all(name in exact for name in group):
            likely |= _within_family(group, stages[kind], exact, config.entries)
    taken = {*exact.values(), *likely.values()}
    for name in unmatched:  # a slip of the pen
        if family_name(_split(name)[0]) not in _KNOWN_OPS and name not in likely:
            free = {label: stage for label, stage in own.items() if stage not in taken}
            for close in get_close_matches(name, free, n=1, cutoff=0.7):
                likely[name] = free[close]
                taken.add(free[close])
    return ConfigMatching(exact, unmatched, likely, names is renumbered)


def _within_family(
    group: list[str],
    stages: list[Stage],
    exact: Mapping[str, Stage],
    entries: Mapping[str, Mapping[str, Any]],
) -> dict[str, Stage]:
    if len({_split(name)[0] for name in group}) == 1:
        group = sorted(group, key=lambda name: _split(name)[1])
    free = [stage for stage in stages if stage not in exact.values()]
    if len(group) == len(stages):  # one entry for each layer, so their order tells
        paired = dict(zip(group, stages, strict=True))
        moved = {name: stage for name, stage in paired.items() if exact.get(name) is not stage}
        if all(_suits(entries[name], stage) for name, stage in moved.items()):
            return moved
    likely = {}
    for name in (name for name in group if name not in exact):
        number = _split(name)[1]
        ranked = [
            (not _suits(entries[name], stage), abs(stages.index(stage) - number), place)
            for place, stage in enumerate(free)
            if not stage.is_adapter or len(group) == len(stages)
        ]
        if ranked:
            likely[name] = free.pop(min(ranked)[2])
    return likely


def _suits(entry: Mapping[str, Any], stage: Stage) -> bool:
    values = ((entry.get(item.attribute, 1), item.size) for item in stage.layer.foldings)
    return all(isinstance(value, int) and value > 0 and size % value == 0 for value, size in values)


@dataclass(frozen=True)
class ApplyConfig(HardwarePass):
    """Applies one of FINN's folding configs, with its Defaults. Each entry that matches no node
    is reported with the node that it probably means. One illegal value refuses the whole file."""

    name = "apply-config"
    title = "Apply a folding config"
    also_known_as = ("ApplyConfig",)

    path: str = required_option("The JSON file.")
    remap: bool = option(False, "Apply entries that match no node to the likely one.")

    def change(self, context: PassContext) -> None:
        config, design = read_config(Path(os.path.expanduser(self.path))), Design(context.analysis)
        matching = match(config, design)
        moved = matching.likely if self.remap else {}
        missed = list(_unmatched_warnings(matching, moved))
        settings = _defaults(config, design, missed)
        for name, stage in (matching.exact | moved).items():
            settings.setdefault(stage, {}).update(config.entries[name])
        settings = {stage: _with_current_modes(stage, own) for stage, own in settings.items()}
        try:
            changed = apply_settings(context, design, settings)
        except EditError as cause:
            more = "".join(f" {item.message}" for item in missed[:3])
            raise PassError(f"{cause} Nothing was applied.{more}") from None
        context.notes.insert(0, f"Changed {plural(changed, 'node')}.")
        if moved:
            pairs = [f"{name} to {stage.label}" for name, stage in moved.items()]
            context.notes.append(f"Applied {listing(pairs, len(pairs))}.")
        if matching.is_renumbered:
            context.notes.append("The entries were matched by the names that FINN would give.")
        context.diagnostics.extend(missed)


def _unmatched_warnings(
    matching: ConfigMatching, moved: Mapping[str, Stage]
) -> Iterator[Diagnostic]:
    shifted = [name for name in matching.likely if name in matching.exact and name not in moved]
    for name in (name for name in matching.unmatched if name not in moved):
        message = f"{name} matches no node, so it was not applied."
        if name in matching.likely:
            message += f" It probably means {matching.likely[name].label}; remap=true applies it."
        elif hint := adapter_hint(name):
            message += f" {hint}"
        yield warning("config.unmatched", message)
    for name in shifted:
        yield warning(
            "config.shifted",
            f"{name} matches a node, but the numbers seem to have shifted: it probably means "
            f"{matching.likely[name].label}.",
        )


def _defaults(config: Config, design: Design, missed: list[Diagnostic]) -> Settings:
    settings: Settings = {}
    stages = finn_names(design).values()
    for attribute, value, op_type in config.defaults:
        if op_type == EVERY_OP:
            chosen = [stage for stage in stages if stage.has(attribute)]
        else:
            chosen = [stage for stage in stages if op_type in (stage.op_type, stage.node.op_type)]
        for stage in chosen:
            settings.setdefault(stage, {})[attribute] = value
        if not chosen:
            family = family_name(op_type)
            kin = {stage.op_type for stage in stages if family_name(stage.op_type) == family}
            hint = f" It probably means {listing(sorted(kin))}." if kin else ""
            if op_type == EVERY_OP:
                known = {name for stage in stages for name in stage.definition.by_name}
                hint = f" {nearest(attribute, sorted(known), 'The attributes are')}"
            message = f"The default for {attribute} on {op_type} matches no node.{hint}"
            missed.append(warning("config.unmatched", message))
    return settings


def _with_current_modes(stage: Stage, values: dict[str, Any]) -> dict[str, Any]:
    """The values with the layer's own name for a memory mode, where the config has an old one."""
    mode = OLD_MEMORY_MODES.get(str(values.get("mem_mode")))
    is_new = stage.has("mem_mode") and mode in stage.definition.by_name["mem_mode"].choices
    return {**values, "mem_mode": mode} if is_new else values
