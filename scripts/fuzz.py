#!/usr/bin/env python3
"""Fuzzes our readers with atheris: `scripts/fuzz.py FOLDER CPU_SECONDS [TARGET...]`.

Anything but a result or an Error is a fault, as is a hang or a huge allocation. The input of
each distinct fault is kept in FOLDER. tests/test_fuzzing.py runs the same targets, seeded.
"""

import io
import json
import os
import re
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from onnx import numpy_helper

with ExitStack() as stack:
    if __name__ == "__main__":
        import atheris

        stack.enter_context(atheris.instrument_imports(include=["stitchboard"]))
    from stitchboard.app.workspace import Workspace
    from stitchboard.model import parts
    from stitchboard.model.formats import arrays, loading
    from stitchboard.model.formats.onnx.tensors import as_element
    from stitchboard.model.formats.tflite import reader as _reader  # noqa: F401  (loaded late)
    from stitchboard.model.ir import datatypes, edits, layouts, value_types
    from stitchboard.model.ir.value_types import ELEMENT_CODES
    from stitchboard.model.ops import attribute_text
    from stitchboard.model.storage import tool_settings
    from stitchboard.model.storage.user_folders import config_folder
    from stitchboard.model.support.errors import Error
    from stitchboard.model.support.progress import Progress
    from stitchboard.passes.analysis.versions import report
    from stitchboard.passes.edits.recipes import recipe, scripts
    from stitchboard.passes.execution import inputs
    from stitchboard.passes.flow import finn_build
    from stitchboard.passes.folding import estimates, reports
    from stitchboard.passes.samples import request
    from stitchboard.passes.samples.reading import Reading
    from stitchboard.passes.stitching import ip_files, messages
    from stitchboard.passes.stitching import reports as vivado_reports
    from stitchboard.resources.examples import planted_faults
    from stitchboard.views.diagram import arrangement, levels, scene

TESTS = Path(__file__).parents[1] / "tests"
MEMORY_CAP = 3 << 30
_TOKENS = (  # a JSON value, a number, a word, and the innermost brackets
    *[re.compile(rb'(?<=: )(?:"[^"]*"|[-.\w]+)')] * 3,
    re.compile(rb"-?[0-9][0-9.]*"),
    re.compile(rb"\w+"),
    re.compile(rb"\[[^][]*\]|\{[^{}]*\}"),
)
_ODD_TEXT = (
    rb"0 -1 1 3 65 512 999 0.5 1e38 1e308 4294967296 9223372036854775808 NaN -Infinity true null "
    rb'[] {} [[]] [1,[2]] [null] {"a":1} "" "-1" "nan" "1e99" "\u0000" "\udc80" "\u00b2" "#9" "."'
).split()
_ODD_WORDS = (0, 1, 2, 3, 8, 64, 127, 255, 2**16, 2**31 - 1, 2**31, 2**32 - 1)
_REACHES_OUTSIDE = re.compile("generate-ip|finn-transform|size-fifos|apply-config")
_LAYERS = {"MVAU_hls_0": 1, "MVAU_hls_1": 2, "first": 3}


class Target(NamedTuple):
    """A reader to fuzz. `read` runs in a scratch folder, which also holds the user's settings."""

    read: Callable[[bytes], object]
    seeds: list[bytes]

    def check(self, data: bytes) -> None:
        try:
            self.read(data)
        except Error as refusal:
            if isinstance(refusal.__context__, MemoryError):
                raise

    def mutated(self, data: bytes, random: Random) -> bytes:
        """The input with one value changed, and the syntax or the offsets kept."""
        if b"\0" in data and random.random() < 0.9:
            at = random.randrange(0, len(data), 4)
            nearby = int.from_bytes(data[at : at + 4], "little") + 4 * random.randint(-8, 8)
            word = random.choice([*_ODD_WORDS, *[nearby % 2**32] * 4])
            return data[:at] + word.to_bytes(4, "little") + data[at + 4 :]
        pattern = random.choice([p for p in _TOKENS if p.search(data)] or [re.compile(b"$")])
        found = random.choice(list(pattern.finditer(data)))
        others = pattern.findall(random.choice(self.seeds)) or _ODD_TEXT
        token: bytes = random.choice(random.choice([_ODD_TEXT, _ODD_TEXT, others]))
        return data[: found.start()] + token + data[found.end() :]


def _written(path: Path | str, data: bytes) -> Path:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data)
    return Path(path)


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


@cache
def _sample() -> Workspace:
    return Workspace(loading.load_bytes(planted_faults().SerializeToString(), "sample"))


def _tflite(data: bytes) -> None:
    space = Workspace(loading.load_bytes(data[:4] + b"TFL3" + data[8:], "sample.tflite"))
    analysis = space.analyse()
    report.version_table(report.version_report(analysis))
    for graph, scope in space.model.scopes.items():
        scene.build_scene(
            analysis, graph, False, lambda _: (90, 40), Progress(), None, levels.OVERVIEW
        )
        for constant in scope.graph.initializers:
            constant.data.numbers()
    space.do(edits.UpdateVersions())
    try:
        loading.load_bytes(bytes(space.model.source), "updated.tflite")
    except Error as cause:
        raise AssertionError("the update damaged the file") from cause


def _datatype(data: bytes) -> None:
    if (found := datatypes.parse_datatype(_text(data))) is not None:
        assert datatypes.parse_datatype(found.name) == found and found.range_text
        assert found.holds_value(found.maximum) and found.holds_value(found.minimum)
        datatypes.smallest_holding([found, datatypes.TERNARY], [found.maximum])


def _type_text(data: bytes) -> None:
    text = _text(data)
    if (layout := layouts.parse_layout(text)) is not None:
        assert layouts.parse_layout(layouts.stored_layout(layout)) == layout
    for parse in (value_types.parse_shape, value_types.parse_element):
        with suppress(Error):
            parse(text)
    for kind in (attribute_text.guess_kind(text), *attribute_text.EDITABLE_KINDS):
        with suppress(Error):
            attribute_text.value_text(attribute_text.coerce("a", text, kind))
    value = np.array(value_types.parse_number(text))
    for element in ELEMENT_CODES.values():
        with suppress(Error):
            as_element(value, element)


def _arrangement(data: bytes) -> None:
    model, path = _sample().model, Path("sample.onnx")
    _written(arrangement.arrangement_path(path), data)
    found = arrangement.read_arrangement(model, path)
    for is_sideways in (False, True):
        arguments = (is_sideways, lambda _: (90.0, 40.0), Progress())
        found.apply(scene.build_scene(_sample().analyse(), model.graph.id, *arguments))
    arrangement.write_arrangement(found, model, path)


def _recipe(data: bytes) -> None:
    found, space = recipe.read_recipe(_written("recipe.json", data)), Workspace(_sample().model)
    if not _REACHES_OUTSIDE.search(json.dumps(found.document)):
        space.do(found)
        space.analyse()
        space.save(Path("out.onnx"))
        compile(scripts.as_python(found, "in.onnx"), "script", "exec")
        with suppress(Error):
            scripts.as_commands(found, "in.onnx")


def _config(data: bytes) -> None:
    space, path = Workspace(_sample().model), _written("config.json", data)
    space.do(edits.RunPass("apply-config", {"path": str(path), "remap": len(data) % 2}))
    if found := estimates.estimate_of(space.analyse(), parts.shipped_parts()[0]):
        reports.summary(found, 10)


def _settings(data: bytes) -> None:
    paths = [_written(config_folder() / name, data) for name in ("tools.json", "parts.json")]
    try:
        with suppress(Error):
            tools = tool_settings.read_tool_settings()
            tool_settings.typed_path(tools.vivado).is_dir()
            tool_settings.split_command(tools.vivado_prefix)
        if found := estimates.estimate_of(_sample().analyse(), parts.find_part("Mine")):
            found.use_text("LUT")
    finally:
        for path in paths:
            path.unlink()


def _arrays(data: bytes) -> None:
    path = _written("arrays.pb", data)  # the others are known by their content
    arrays.array_names(path)
    _read_samples(path)


def _read_samples(path: Path) -> None:
    analysis = _sample().analyse()
    inputs.prepare(analysis, request.read_inputs(analysis, path, Reading(), Progress()).values)


def _table_seeds() -> Iterator[bytes]:
    yield b"Title\n\nid,a,b,label\n0,1.5,2,cat\n1,-3,4e2,dog\n"
    for cell in (b"0.5,", b'"1,5";'):
        yield (cell * 96 + b"1\r\n") * 2


def _array_seeds() -> Iterator[bytes]:
    ones = np.ones((2, 96), np.float32)
    yield numpy_helper.from_array(ones).SerializeToString()
    for values in (ones.astype(">f2", "F"), ones[0] > 0, np.array(["a"])):
        for save in (np.save, np.savez, np.savez_compressed):
            save(stream := io.BytesIO(), values)
            yield stream.getvalue()


def _vivado_log(data: bytes) -> None:
    milestones = [messages.Milestone("Adding", 1), messages.Milestone("Packaging")]
    reader = messages.MessageReader(Progress(), messages.NodeNames(_LAYERS), milestones)
    for line in data.decode(errors="replace").splitlines():
        reader.read(line)
    if reader.error:
        raise reader.error.as_error()


def _vivado_report(data: bytes) -> None:
    found = vivado_reports.read_reports([_written("report.rpt", data)], _LAYERS)
    vivado_reports.describe_usage(found)
    if found.timing:
        vivado_reports.describe_timing(found.timing)


def _build_log(data: bytes) -> None:
    for name in ("step_tidy_up", "mine", "dataflow_parent"):
        _written(f"build/intermediate_models/{name}.onnx", b"")
    _written("build/build_dataflow.log", data)
    _written("build/time_per_step.json", data)
    found = finn_build.find_steps(Path("build"))
    assert len(set(found)) == 3
    finn_build.is_order_guessed(found)


def _ip_file(data: bytes) -> None:
    ip_files.read_verilog(data.decode(errors="replace"))
    ip_files.read_defines(data.decode(errors="replace"))
    with suppress(ValueError):
        ip_files.read_component(data)


def _files(*patterns: str) -> list[bytes]:
    return [path.read_bytes() for pattern in patterns for path in sorted(TESTS.glob(pattern))]


def _lines(name: str, form: bytes = b"%b") -> list[bytes]:
    return [form % line for line in _files(f"data/fuzz/{name}.txt")[0].splitlines()]


_RECIPE = b'{"format":"stitchboard-recipe","version":1,"steps": [%b]}'
TARGETS = {
    "tflite": Target(_tflite, _files("data/tflite/*.tflite")),
    "datatype": Target(_datatype, _lines("datatypes")),
    "type-text": Target(_type_text, _lines("type-text")),
    "arrangement": Target(_arrangement, _lines("arrangements")),
    "recipe": Target(_recipe, _lines("recipe-steps", _RECIPE)),
    "config": Target(_config, _lines("configs")),
    "settings": Target(_settings, _lines("settings")),
    "arrays": Target(_arrays, list(_array_seeds())),
    "table": Target(lambda data: _read_samples(_written("set.csv", data)), list(_table_seeds())),
    "vivado-log": Target(_vivado_log, _files("data/fuzz/vivado.log")),
    "vivado-report": Target(_vivado_report, _files("support/vivado/*.rpt")),
    "build-log": Target(_build_log, _lines("build-logs")),
    "ip-file": Target(_ip_file, _files("data/fuzz/wrapper.v", "data/fuzz/component.xml")),
}


def fuzz(name: str, folder: Path, seconds: float) -> None:
    """Ends the process, as libFuzzer would."""
    import resource

    target, faults, runs = TARGETS[name], set[str](), 0

    def run(data: bytes) -> None:
        nonlocal runs
        runs += 1
        try:
            target.check(data)
        except Exception as fault:
            place = traceback.extract_tb(fault.__traceback__)[-1]
            key = f"{name}-{type(fault).__name__}-{Path(place.filename).stem}-{place.lineno}"
            if key not in faults:
                faults.add(key)
                _written(folder / key, data)
                _written(folder / f"{key}.txt", ascii(traceback.format_exc()).encode())
        if (used := time.process_time()) > seconds:
            print(f"{name}: {runs:,} runs, {used:.0f} CPU s, {len(faults)} faults", flush=True)
            os._exit(bool(faults))

    def mutate(data: bytes, most: int, seed: int) -> bytes:
        random = Random(seed)
        data = random.choice([data, data, random.choice(target.seeds)])  # most finds are refusals
        changed = target.mutated(data, random) if seed % 3 else atheris.Mutate(data, most)
        return changed[:most]

    for number, seed in enumerate(target.seeds):
        _written(folder / name / f"seed-{number}", seed)
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    flags = ["-timeout=60", "-verbosity=0", f"-artifact_prefix={folder}/{name}-"]
    atheris.Setup([sys.argv[0], *flags, str(folder / name)], run, custom_mutator=mutate)
    atheris.Fuzz()


def main(folder: Path, seconds: float, names: list[str]) -> int:
    failures = 0
    for name in names or TARGETS:
        with tempfile.TemporaryDirectory() as scratch:
            if not (child := os.fork()):
                os.chdir(scratch)
                os.environ.update(HOME=scratch, XDG_CONFIG_HOME=scratch, XDG_DATA_HOME=scratch)
                fuzz(name, folder, seconds)
            failures += os.waitpid(child, 0)[1] != 0
    return failures


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute(), float(sys.argv[2]), sys.argv[3:]))
