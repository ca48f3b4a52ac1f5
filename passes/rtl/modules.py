"""A node's Verilog module, and the files that it needs, from `resources/rtl` or a plug-in."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from math import ceil
from pathlib import Path
from typing import Any

from stitchboard.model.ops.finn.layer import Layer
from stitchboard.model.support.errors import Error
from stitchboard.passes.analysis.results import NodeAnalysis
from stitchboard.passes.builtin import layers
from stitchboard.passes.builtin.contract import Constants, LayerRtl, Module
from stitchboard.passes.builtin.registry import rtl_of

_FOLDER = files("stitchboard.resources") / "rtl"
_COMMENT = re.compile(r"//.*|/\*[\s\S]*?\*/")


def constant_ports(layer: Layer) -> list[int]:
    streams = {stream.port for stream in layer.streams_in}
    return [port for port in range(len(layer.input_names)) if port not in streams]


def constants_of(result: NodeAnalysis) -> Constants:
    assert result.layer is not None
    values = {port: result.inputs[port].numbers() for port in constant_ports(result.layer)}
    return {port: own for port, own in values.items() if own is not None}


def layer_module(result: NodeAnalysis) -> Module:
    """The module of a node that has passed the preflight."""
    assert result.layer is not None
    return module_of(result.layer, constants_of(result))


def module_of(layer: Layer, constants: Constants) -> Module:
    rtl = rtl_of(layer)
    with plugin_errors(rtl):
        module = rtl.module(constants)
        if not isinstance(module, Module):
            raise TypeError("its module method must return a Module.")
    if module.source is None:
        return module
    streams, cycles = (*layer.streams_in, *layer.streams_out), layer.cycles or 0
    # A plug-in's estimate describes its own Verilog, where the others describe FINN's.
    if cycles > max(stream.beats for stream in streams):
        return module._replace(cycles_per_beat=ceil(cycles / streams[-1].beats))
    return module


@contextmanager
def plugin_errors(rtl: LayerRtl[Any]) -> Iterator[None]:
    """Turns an exception in a plug-in's RTL class into an error that names the class."""
    kind = type(rtl)
    try:
        yield
    except Exception as cause:
        if kind.__module__.startswith(layers.__name__):
            raise
        name = f"{kind.__module__}.{kind.__name__}"
        raise Error(f"The plug-in {name} failed: {type(cause).__name__}: {cause}") from cause


@cache
def library_text(name: str) -> str:
    return (_FOLDER / name).read_text("utf-8")


def source_files(modules: Iterable[Module]) -> dict[str, str]:
    """The files of these modules and of the library modules that they use, by name."""
    found: dict[str, str] = {}
    pending = []
    for name, source in dict.fromkeys((module.name, module.source) for module in modules):
        if source is None:
            if not _is_in_library(name):
                raise Error(f"The library has no module {name}. Its plug-in must give a source.")
            pending.append(name)
        else:
            path = Path(source)
            text = _plugin_text(name, path)
            if found.setdefault(path.name, text) != text:
                raise Error(f"Two plug-ins have a Verilog file {path.name}. Rename {path}.")
            pending += _library_modules_in(text)
    while pending:
        if (name := f"{pending.pop()}.sv") not in found:
            found[name] = library_text(name)
            pending += _library_modules_in(found[name])
    return dict(sorted(found.items()))


def without_comments(text: str) -> str:
    return _COMMENT.sub(" ", text)


def declared_modules(text: str) -> list[str]:
    return re.findall(r"\bmodule\s+(\w+)", without_comments(text))


def _is_in_library(module: str) -> bool:
    return (_FOLDER / f"{module}.sv").is_file()


def _library_modules_in(text: str) -> list[str]:
    return [*filter(_is_in_library, re.findall(r"\bsb_\w+", without_comments(text)))]


def _plugin_text(module: str, path: Path) -> str:
    lead = f"The Verilog file {path} of a plug-in"
    # The name goes into file lists and scripts as it is.
    if not re.fullmatch(r"(?!sb_)\w+\.s?v", path.name, re.ASCII):
        raise Error(
            f"{lead} needs another name: letters, digits and underscores, "
            "not beginning with sb_, and ending in .sv or .v."
        )
    try:
        text = path.read_text("utf-8", "replace")
    except OSError as cause:
        raise Error(f"{lead} cannot be read: {cause.strerror}. Install it again.") from cause
    if module not in declared_modules(text):
        raise Error(f"{lead} declares no module {module}.")
    return text
