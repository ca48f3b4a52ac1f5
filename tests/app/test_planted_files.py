"""Every command that writes, succeeding and failing, among files of the user's."""

import os
import random
import sys
from pathlib import Path
from typing import get_type_hints

import onnx
import pytest
import typer

from stitchboard.app.cli.common import app
from support.builders import dense_pair
from support.simulation import needs_verilator
from support.stitching import VIVADO, misbehave, needs_tcl, write
from support.tflite_samples import content

SEEDS = range(int(os.environ.get("STITCHBOARD_PLANTINGS", "1")))
STITCH = f"stitch m.onnx -o out --part ZCU104 --clock-ns 5 --vivado {VIVADO}"
DEPLOY = f"deploy m.onnx -o out --part KV260 --no-proof --vivado {VIVADO}"
ESTIMATE = "estimate m.onnx --part ZCU104"
# By command: each way in which it writes.
WRITING = {
    "set": [f"set m.onnx -o out/r.onnx first.SIMD=2 {flag}" for flag in ("", "--external-data")],
    "apply": ["apply m.onnx -o out/r.onnx name-nodes", "apply m.onnx -o out/r.onnx partition"],
    "compile": ["compile m.onnx -o out/r.onnx --part KV260 --target-fps 1000"],
    "update": ["update design.onnx m.onnx -o out/r.onnx --no-proof"],
    "extract": ["extract m.onnx -o out/r.onnx --to a"],
    "run": ["run m.onnx -o out/r.npz"],
    "versions": ["versions m.tflite -o out/r.tflite"],
    "estimate": [
        f"{ESTIMATE} --reports out", f"{ESTIMATE} --html out/r.html", f"{ESTIMATE} --csv out/r.csv",
        f"{ESTIMATE} --export-config out/r.json",
    ],
    "simulate": ["simulate m.onnx -o out/r.npz --waveform out/r.vcd"],
    "export-verilog": ["export-verilog m.onnx -o out --top top"],
    "export-finn": ["export-finn m.onnx -o out --part ZCU104 --dialect finn-plus"],
    "stitch": [STITCH, f"{STITCH} --vitis", f"{STITCH} --script-only"],
    "deploy": [DEPLOY, f"{DEPLOY} --script-only"],
    "render": ["render m.onnx -o out/r.svg"],
    "examples": ["examples out"],
    "desktop": ["desktop"],
    "tools": ["tools --build-folder out"],
}  # fmt: skip
READING = {"open", "evaluate", "info", "check", "passes", "diff", "synthesize"}
INPUTS = {
    "--input",
    "--data",
    "--reference",
    "--recipe",
    "--finn-root",
    "file",
    "files",
    "first",
    "new_export",
    "second",
}
MARKS = {
    "compile": [needs_verilator],
    "simulate": [needs_verilator],
    "stitch": [needs_tcl],
    "deploy": [needs_tcl],
    "desktop": [pytest.mark.skipif(sys.platform != "linux", reason="it is for Linux")],
}
# Names that a command might take for its own.
LIKELY = (
    "top_u1_boot.mem", "rtl/bench.sv", "ip/core/core.xci", "ip/src/mine.v", "failed_run/notes.txt",
    "finn_vivado_stitch_proj.srcs/pins.xdc", "vivado.log", "r.onnx.data", "r.data", "r.onnx.bak",
    "estimate_mine.json", "mine.onnx", "sb_mine.sv", "r.partition_0.onnx", "driver/mine.py",
)  # fmt: skip


def test_every_command_and_every_path_that_it_writes_is_covered():
    commands = typer.main.get_group(app).commands
    assert set(commands) == WRITING.keys() | READING
    for name, command in commands.items():
        used = " ".join(WRITING.get(name, ())).split()
        hints = get_type_hints(command.callback)
        for parameter in command.params:
            is_output = "Path" in str(hints[parameter.name]) and not INPUTS & set(parameter.opts)
            is_used = set(parameter.opts) & set(used) or parameter.param_type_name == "argument"
            assert not is_output or (used and is_used), f"{name} {parameter.opts}"


def files_under(*folders):
    return {file for folder in folders for file in folder.rglob("*") if file.is_file()}


def plant(chance, files):
    for file in files:
        if not os.path.lexists(file):
            yield write(file, f"Mine: {chance.random()}\n")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "line",
    [pytest.param(line, marks=MARKS.get(name, ()), id=line.replace(str(VIVADO), "V"))
     for name, lines in WRITING.items() for line in lines],
)  # fmt: skip
def test_no_planted_file_changes(cli, tmp_path, monkeypatch, line, seed):
    chance, words, out = random.Random(f"{seed} {line[:40]}"), line.split(), tmp_path / "out"
    monkeypatch.chdir(tmp_path)
    for kind in ("CONFIG", "DATA"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(out / kind.lower()))
    monkeypatch.setattr("stitchboard.app.desktop_entry._tell_the_desktop", lambda: None)
    onnx.save(dense_pair(), "m.onnx")
    if words[0] == "update":
        assert cli("apply", "m.onnx", "-o", "design.onnx", "set-target:part=KV260")[0] == 0
    Path("m.tflite").write_bytes(content("cnn_dynamic_range.tflite"))
    list(plant(chance, (folder / name for folder in (tmp_path, out) for name in LIKELY)))
    mine = {file: file.read_bytes() for file in files_under(tmp_path)}

    def run(*arguments):
        status, _, errors = cli(*arguments)
        assert [f for f in mine if not f.is_file() or f.read_bytes() != mine[f]] == [], arguments
        return status, errors

    def written():
        return {f: f.read_bytes() for f in files_under(out) - mine.keys() if f.name[0] != "."}

    assert run(*words)[0] == 0
    products = sorted(written())
    assert products
    for file in chance.sample(products, min(len(products), 4)):
        alike = (f"{file.name}.bak", f"{file.stem}_1{file.suffix}", f"{file.stem}.old", "notes.txt")
        mine |= {f: f.read_bytes() for f in plant(chance, map(file.with_name, alike))}
    assert run(*words)[0] == 0
    result = written()

    # Failures: a wrong option, a broken model, a full disk, and a Vivado that gives up.
    assert run(*words, "--no-such-option")[0] == 2
    if words[1:2] and words[1].startswith("m."):
        assert run(words[0], "mine.onnx", *words[2:])[0] != 0
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        assert run(*words)[0] != 0
    assert written() == result
    if words[0] in ("stitch", "deploy") and "--script-only" not in words:
        with monkeypatch.context() as patch:
            misbehave(patch, "make_wrapper", "exit 1")
            assert run(*words)[0] == 1
        del result[out / f"{words[0]}.log"]
        assert result.items() <= written().items()

    # A file that the command was not given by name becomes the user's once they edit it.
    # The children and the data of r.onnx are part of that model.
    if unnamed := [file for file in products if not file.name.startswith("r.")]:
        edited = chance.choice(unnamed)
        mine[edited] = b"Edited by hand\n"
        edited.write_bytes(mine[edited])
        status, errors = run(*words)
        assert status == 0 or edited.name in errors
        if words[0] == "desktop":
            assert edited.name in run("desktop", "--remove")[1] and written() == {}


def full_disk(descriptor):
    raise OSError(28, "No space left on device")


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("export-verilog m.onnx -o out --top top", "top.v"),
        ("export-verilog m.onnx -o out", "files.f"),
        (f"{ESTIMATE} --reports out", "estimate_layer_cycles.json"),
        ("examples out", "hardware_cnn.onnx"),
        (f"{STITCH} --script-only", "make_project.tcl"),
        pytest.param("desktop", "applications/stitchboard.desktop", marks=MARKS["desktop"]),
    ],
)
def test_a_file_in_the_way_is_refused_by_name(cli, tmp_path, monkeypatch, line, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "out"))
    onnx.save(dense_pair(), "m.onnx")
    mine = write(tmp_path / "out" / name, "mine")
    status, _, errors = cli(*line.split())
    assert status == 1 and f"holds {mine.name}" in errors and "aside once" in errors
    assert files_under(tmp_path / "out") == {mine} and mine.read_text() == "mine"
