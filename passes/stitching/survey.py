"""Finds the generated IP of all layers, and the dialect of the FINN that made it."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.storage.text_files import UnreadableFile, read_bytes, read_text
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.hardware.streams import Stage, padded
from stitchboard.passes.stitching import dialects
from stitchboard.passes.stitching.blocks import IpForm, LayerIp, form_of
from stitchboard.passes.stitching.dialects import IpDialect, Streamer
from stitchboard.passes.stitching.ip_files import (
    IpInterface,
    Widths,
    read_component,
    read_defines,
    read_verilog,
)
from stitchboard.passes.stitching.memory_files import hdl_under, memories_of, missing_memories
from stitchboard.passes.stitching.request import Remap, StitchRequest, name_fault, unwritable_in_tcl
from stitchboard.passes.stitching.stored_weights import disagreeing_file

LIBRARY = "finn-rtllib"
_AGAIN = "Generate its IP again."
_STREAMER_FILES = "*_memstream_wrapper.v"
# The generated code's names for attributes.
_PARAMETERS = {
    **{name: name for name in ("PE", "SIMD", "MW", "MH", "NumChannels")},
    **{"C": "NumChannels", "IBITS": "inWidth", "OBITS": "outWidth"},
}
NEEDS_IP = ("stitch.no-ip", "stitch.missing", "stitch.stale")  # what generating it again mends


@dataclass(frozen=True)
class IpSurvey:
    dialect: IpDialect
    library: Path | None
    blocks: Mapping[int, LayerIp]  # of the layers that have no error
    diagnostics: tuple[Diagnostic, ...]


def find_library(root: Path | None) -> Path | None:
    places = (root / LIBRARY, root / "finn" / LIBRARY, root) if root else ()
    return next((p.absolute() for p in places if p.name == LIBRARY and os.path.isdir(p)), None)


def _constants(hardware: Analysis, stage: Stage) -> list[Array | None]:
    """The constant at each input. A layer with an error has none: their shapes may be wrong."""
    if any(item.is_error for item in hardware.by_node.get(stage.node.id, ())):
        return []
    facts = (hardware.main.tensors.get(name) for name in stage.node.inputs)
    return [item.data.numbers() if item and item.data else None for item in facts]


def survey(
    hardware: Analysis, stages: Sequence[Stage], request: StitchRequest, progress: Progress
) -> IpSurvey:
    """Finds the IP. The files decide the dialect, since v0.10 and later share op names."""
    asked = dialects.find_dialect(request.dialect or hardware.dialect)
    library = find_library(request.finn_root)

    def attempt(dialect: IpDialect) -> tuple[IpSurvey, set[str]]:
        blocks, found, pins = {}, list[Diagnostic](), set[str]()
        for stage in stages:
            progress.report("Looking for generated IP")
            finder = _IpFinder(stage, _constants(hardware, stage), request, dialect, library)
            if isinstance(result := finder.find(), LayerIp):
                blocks[stage.node.id] = result
            else:
                found.append(replace(result, node=stage.node.id))
            pins.update(finder.dialect_pins)
        return IpSurvey(dialect, library, blocks, tuple(found)), pins

    first, pins = attempt(asked)
    is_old = any(not stage.node.domain.endswith((".hls", ".rtl")) for stage in stages)
    possible = list(dialects.OLD if is_old else dialects.CURRENT)
    possible = [dialect for dialect in possible if dialect.only_output in pins] or possible
    if asked in possible and not (asked.is_newer and first.diagnostics):
        return first
    if asked in possible:  # dev and finn-plus differ only in where their files are
        possible = [asked, *(d for d in possible if d.is_newer and d is not asked)]
    elif not possible[0].is_newer:
        possible = possible[:1]
    tried = (first if dialect is asked else attempt(dialect)[0] for dialect in possible)
    fallback = [] if asked in possible or is_old else [first]  # for one layer with odd pins
    return min((*tried, *fallback), key=lambda result: len(result.diagnostics))


class _Obstacle(Exception):
    def __init__(self, code: str, message: str, to_remap: str | None = None) -> None:
        self.diagnostic = error(f"stitch.{code}", message, suggestion=to_remap)


@dataclass(frozen=True)
class _IpFinder:
    """Finds one layer's generated IP on disk, and says what is missing or stale."""

    stage: Stage
    constants: Sequence[Array | None]
    request: StitchRequest
    dialect: IpDialect
    library: Path | None
    # The names of only outputs, which tell dialects apart.
    dialect_pins: set[str] = field(default_factory=set)

    def find(self) -> LayerIp | Diagnostic:
        try:
            return self._block()
        except _Obstacle as obstacle:
            return obstacle.diagnostic
        except UnreadableFile as cause:
            return error("stitch.unreadable", str(cause))
        except OSError as cause:
            return error("stitch.unreadable", f"{cause.filename} cannot be read: {cause.strerror}.")

    def _block(self) -> LayerIp:
        stage, form = self.stage, form_of(self.stage)
        if form is IpForm.VIVADO:
            unused = self._path("ip_path")
            is_there = unused is not None and os.path.isdir(unused)
            return replace(self._with_pins(IpInterface()), ip_folder=unused if is_there else None)
        ip = self._folder("ip_path")
        needs_code = form is IpForm.MODULE or stage.layer.has_streamer
        code = (self._folder if needs_code else self._path)("code_gen_dir_ipgen")
        if code is not None and any(code.glob(_STREAMER_FILES)):
            self.dialect_pins.add(dialects.DEV.only_output)
        block = self._module(code or ip) if form is IpForm.MODULE else self._packaged(ip, code)
        streamer = self._streamer(code or ip) if stage.layer.has_streamer else ()
        block = replace(block, code_folder=code, ip_folder=ip, streamer_sources=streamer)
        hdl = [*(hdl_under(ip) if form is IpForm.PACKAGED else []), *block.own_sources]
        self._check_memories(hdl)
        if code is not None and os.path.isdir(code):
            self._check_weights(code)
        names_memories = any(any(memories_of(file, self.request.located)) for file in hdl)
        return replace(block, reads_memories=names_memories or stage.layer.has_streamer)

    def _path(self, attribute: str) -> Path | None:
        stored = self.stage.value(attribute)
        return self.request.located(stored) if stored and isinstance(stored, str) else None

    def _folder(self, attribute: str) -> Path:
        path = self._path(attribute)
        if path is None:
            raise _Obstacle("no-ip", "It has no generated IP, or an edit has made that stale.")
        if unwritable_in_tcl(path.as_posix()):
            raise _Obstacle("path", f"{path} has characters that Vivado's Tcl lacks. Move it.")
        if not os.path.isdir(path):
            built_in = PurePosixPath(str(self.stage.value("code_gen_dir_ipgen"))).parent
            raise _Obstacle(
                "missing",
                f"{path} is missing. If it was built elsewhere, remap {built_in} to where it is "
                "here. If not, generate it again.",
                str(built_in),
            )
        return path

    def _packaged(self, ip: Path, code: Path | None) -> LayerIp:
        vlnv, file = str(self.stage.value("ip_vlnv")), ip / "component.xml"
        if not file.is_file():
            advice = f"See vitis_hls.log in {code or ip}."
            raise _Obstacle("missing", f"{file} is missing, so HLS did not finish. {advice}")
        if not re.fullmatch(r"[\w.-]+(:[\w.-]+){3}", vlnv, re.ASCII):
            raise _Obstacle("stale", f'Its ip_vlnv, "{vlnv}", is not the name of an IP. {_AGAIN}')
        try:
            interface = read_component(read_bytes(file))
        except ValueError as cause:
            raise _Obstacle("stale", f"{file} is damaged ({cause}). {_AGAIN}") from cause
        name = vlnv.split(":")[2]
        if interface.name not in ("", name):
            message = f"Its ip_vlnv names {name}, but {file} is of {interface.name}. {_AGAIN}"
            raise _Obstacle("stale", message)
        if code is not None and (source := code / f"top_{name}.cpp").is_file():
            self._check_parameters(read_defines(read_text(source)))
        return replace(self._with_pins(interface), reference=vlnv)

    def _module(self, code: Path) -> LayerIp:
        stage, top = self.stage, str(self.stage.value("gen_top_module"))
        names = self.dialect.sources(stage.layer)
        if not names:
            message = f"The files of {stage.node.op_type} in {self.dialect.name} are not known."
            raise _Obstacle("unsupported", f"{message} Use its HLS form, or FINN's stitcher.")
        if name_fault(top):
            raise _Obstacle("stale", f'Its gen_top_module, "{top}", names no module. {_AGAIN}')
        if stage.value("dynamic_mode") and names[0].endswith("_wrapper.v"):
            names.append("{top}_axilite.v")
        (wrapper,) = self._files(code, [names[0].format(top=top)])
        interface = read_verilog(read_text(wrapper))
        self._check_parameters(interface.parameters)
        block = self._with_pins(interface)
        is_old = dialects.V0_10.only_output in interface.masters
        own = (code / name.format(top=top) for name in names if not name.startswith("lib/"))
        is_foreign = interface.masters and self.dialect.is_newer == is_old
        if is_foreign and not all(map(Path.is_file, own)):
            message = f"Its IP is from another FINN than {self.dialect.name}, which made the rest."
            raise _Obstacle("dialect", f"{message} Generate all layers with one FINN.")
        sources = self._files(code, [name.format(top=top) for name in names])
        is_expected = stage.layer.chains_dsps and self.dialect.is_newer
        has_fast_clock = "ap_clk2x" in interface.pins if interface.slaves else is_expected
        return replace(block, reference=top, sources=sources, has_fast_clock=has_fast_clock)

    def _streamer(self, code: Path) -> tuple[Path, ...]:
        if self.dialect.streamer is Streamer.MODULE:
            wrapper = next(iter(sorted(code.glob(_STREAMER_FILES))), code / _STREAMER_FILES)
            return self._files(code, [wrapper.name, *dialects.STREAMER_SOURCES])
        self._files(code, ["lib/memstream/component.xml"])
        if self.dialect.streamer is Streamer.IP:
            self._files(code, ["memblock.dat"])
        return ()

    def _files(self, code: Path, names: Sequence[str]) -> tuple[Path, ...]:
        own = [code / name for name in names if not name.startswith("lib/")]
        if lost := [file.name for file in own if not file.is_file()]:
            raise _Obstacle("missing", f"{code} lacks {listing(lost)}. {_AGAIN}")
        shared = [name.removeprefix("lib/") for name in names if name.startswith("lib/")]
        if shared and self.library is None:
            root = self.request.finn_root
            where = f"{root} does not hold it" if root else "no FINN folder is set"
            way_out = "Set the FINN folder under Tools (--finn-root)."
            raise _Obstacle("library", f"It needs FINN's {LIBRARY}, but {where}. {way_out}")
        library = self.library or code
        if lost := [name for name in shared if not (library / name).is_file()]:
            raise _Obstacle(
                "library",
                f"{library} lacks {listing(lost)}, which {self.dialect.name} needs. "
                "Use the FINN that generated this layer, or choose its dialect.",
            )
        return (*own, *(library / name for name in shared))

    def _check_memories(self, files: Sequence[Path]) -> None:
        for file in files:
            if lost := list(missing_memories(file, self.request.located)):
                message = f"{file.name} reads {listing(lost, 2)}, which is missing."
                raise _Obstacle("missing", f"{message} Its memory would be empty. {_AGAIN}")

    def _check_weights(self, code: Path) -> None:
        if file := disagreeing_file(self.stage, self.constants, code):
            message = f"Its IP is stale: {file} holds other values than the model does."
            raise _Obstacle("stale", f"{message} {_AGAIN}")

    def _check_parameters(self, generated: Mapping[str, int]) -> None:
        for name, attribute in _PARAMETERS.items():
            now = self.stage.value(attribute)
            if now is not None and generated.get(name, now) != now:
                message = f"Its IP is stale: it was generated with {attribute}={generated[name]}"
                raise _Obstacle("stale", f"{message}, and the layer now has {now}. {_AGAIN}")

    def _with_pins(self, interface: IpInterface) -> LayerIp:
        stage, dialect = self.stage, self.dialect
        count, layer = len(stage.layer.streams_in), stage.layer
        if len(stage.outputs) == 1:
            self.dialect_pins.update(interface.masters)
        wanted = [
            (dialect.input(n), f"in{n}", end.input_width)
            for n, end in enumerate(stage.inputs[:count])
        ]
        if stage.layer.has_streamer or len(stage.inputs) > count:
            wanted.append((dialect.weights, "weights|in1", layer.weight_stream_width))
        inputs = _pins(wanted, interface.slaves)
        sent = [
            (dialect.output(n, layer), f"out{n}{'' if n else '?'}", end.output_width)
            for n, end in enumerate(stage.outputs)
        ]
        weights = inputs[-1] if stage.layer.has_streamer else ""
        return LayerIp(stage, inputs[: len(stage.inputs)], _pins(sent, interface.masters), weights)


def _pins(wanted: Sequence[tuple[str, str, int]], present: Widths) -> tuple[str, ...]:
    """The IP's pin for each stream, given the dialect's name, a stem's pattern and the width."""
    if not present:
        return tuple(name for name, _, _ in wanted)
    chosen = []
    for number, (name, stem, width) in enumerate(wanted):
        alike = (pin for pin in present if re.fullmatch(rf"({stem})(_V|_V_V|_r)?", pin))
        pin = next(alike, list(present)[number] if len(present) == len(wanted) else None)
        if pin is None or pin in chosen:
            message = f"Its IP is stale: it has no stream like {name}, only {listing(present)}."
            raise _Obstacle("stale", f"{message} {_AGAIN}")
        if present[pin] not in (None, width, padded(width)):
            message = f"Its IP is stale: {pin} has {present[pin]} bits, but the layer now needs"
            raise _Obstacle("stale", f"{message} {padded(width)}. {_AGAIN}")
        chosen.append(pin)
    return tuple(chosen)


def in_own_build(request: StitchRequest, stages: Iterable[Stage]) -> StitchRequest:
    """The request, remapped so that a copied build uses its own IP and not the original's."""
    if request.model_file is None:
        return request
    stored = {
        path
        for stage in stages
        if (path := stage.value("code_gen_dir_ipgen")) and isinstance(path, str)
        if request.located(path) == Path(path)  # the user's own remapping wins
    }
    found = (_remap_to_copy(Path(path), request.model_file) for path in sorted(stored))
    return replace(request, remaps=(*request.remaps, *filter(None, found)))


def _remap_to_copy(stored: Path, model_file: Path) -> Remap | None:
    """The remapping to a copy. The original is the nearest folder with the model's file name."""
    original = next((f for f in stored.parents if os.path.isfile(f / model_file.name)), None)
    if original is None:
        return None
    own = model_file.absolute().parent / stored.relative_to(original)
    return Remap(str(stored), own) if os.path.isdir(own) else None
