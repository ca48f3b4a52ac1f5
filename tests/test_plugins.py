"""Plug-ins, installed through real entry points: tests/data/plugin, and the manual's examples."""

import configparser
import io
import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import onnx
import pytest

import stitchboard
from stitchboard import plugin
from stitchboard.model.ops.registry import load_ops
from support import manual
from support.builders import ROOT, layer, model, node
from support.simulation import needs_verilator
from support.stitching import VIVADO, recorded, write

PAGE = ROOT / "docs" / "plugins.md"
OWN = {"domain": "org.example", "backend": "fpgadataflow"}
CHANNELS = 32
MASKS = [0, 1, 2, 3] * 8


def install(folder, entry_points):
    write(folder / "example-1.dist-info/METADATA", "Name: example\nVersion: 1\n")
    write(folder / "example-1.dist-info/entry_points.txt", entry_points)


def shuffled():
    """Thresholds, a Mirror with a skip round it, and the sum of the halves of that."""

    def sizes(datatype, channels=CHANNELS, name="inputDataType"):
        return {"NumChannels": channels, "PE": 1, name: datatype}

    steps = {"numSteps": 3, "weightDataType": "INT4", "outputDataType": "UINT2"}
    nodes = [
        layer("Thresholding", "x t", "a", "steps", **sizes("INT4"), **steps),
        layer("DuplicateStreams", "a", "b skip", "fork", NumOutputStreams=2, **sizes("UINT2")),
        node("Mirror", "b m", "c", "mirror", **OWN, **sizes("UINT2", name="dataType")),
        layer("AddStreams", "c skip", "d", "join", **sizes("UINT2")),
        node("Halves", "d", "e f", "halves", **OWN, **sizes("UINT3", name="dataType")),
        layer("AddStreams", "e f", "y", "sum", **sizes("UINT3", CHANNELS // 2)),
    ]
    constants = {"t": [[-4, 0, 4]] * CHANNELS, "m": MASKS}
    return model(nodes, {"x": [1, CHANNELS]}, {"y": [1, CHANNELS // 2]}, constants, {"x": "INT4"})


def alone():
    nodes = [node("Mirror", "x m", "y", "mirror", **OWN, NumChannels=4, PE=2, dataType="UINT2")]
    return model(nodes, {"x": [1, 4]}, {"y": [1, 4]}, {"m": MASKS[:4]}, {"x": "UINT2"})


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The folder in which the plug-in is installed. The current one holds model.onnx."""
    folder = shutil.copytree(ROOT / "tests/data/plugin", tmp_path / "site")
    install(folder, "[stitchboard.ops]\nshuffles = shuffles:LAYERS\n")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.chdir(tmp_path)
    onnx.save(shuffled(), "model.onnx")
    load_ops.cache_clear()
    yield folder
    load_ops.cache_clear()
    sys.modules.pop("shuffles", None)


def rewrite(site, old, new):
    text = (site / "shuffles.py").read_text()
    assert old in text
    write(site / "shuffles.py", text.replace(old, new))


def answer(cli, *arguments):
    status, output, errors = cli(*arguments, "--json")
    assert status == 0, output + errors
    return json.loads(output)


def fold(cli, cycles):
    step = f"auto-fold:part=Pynq-Z2,target_cycles={cycles}"
    status, output, errors = cli("apply", "model.onnx", "-o", "folded.onnx", step)
    assert status == 0, output + errors


def by_hand(x):
    levels = [sum(value >= step for step in (-4, 0, 4)) for value in x]
    sums = [(levels[-1 - n] ^ MASKS[n]) + levels[n] for n in range(CHANNELS)]
    return [sums[n] + sums[n + CHANNELS // 2] for n in range(CHANNELS // 2)]


def test_a_layer_is_checked(site, cli):
    status, output, _ = cli("check", "model.onnx")
    assert status == 0 and "not checked" not in output
    proto = shuffled()
    next(item for item in proto.graph.node[2].attribute if item.name == "PE").i = 5
    onnx.save(proto, "bad.onnx")
    status, output, _ = cli("check", "bad.onnx")
    assert status == 1 and "PE=5 does not divide NumChannels=32" in output


def test_a_layer_is_estimated_and_folded(site, cli):
    def estimate(file):
        found = answer(cli, "estimate", file, "--part", "Pynq-Z2")
        mirror = next(item for item in found["nodes"] if item["name"] == "mirror")
        return found["max_cycles"], mirror["cycles"], mirror["LUT"]

    assert estimate("model.onnx") == (64, 64, 110)
    fold(cli, 16)
    assert estimate("folded.onnx") == (16, 16, 140)


@needs_verilator
def test_layers_without_beat_rates_simulate_exactly_in_branches(site, cli):
    fold(cli, 32)
    samples = np.random.default_rng(0).integers(-8, 8, (3, 1, CHANNELS))
    np.savez("in.npz", x=np.float32(samples))
    for stalls in (50, 0):
        options = ("--input", "in.npz", "-o", f"out{stalls}.npz", "--stalls", stalls)
        found = answer(cli, "simulate", "folded.onnx", *options)
        assert found["exact"]
        assert np.load(f"out{stalls}.npz")["y"].tolist() == [[by_hand(x)] for (x,) in samples]
    mirror = next(item for item in found["layers"] if item["name"] == "mirror")
    assert mirror["busy"] * found["cycles_per_frame"] == pytest.approx(32, abs=1)


def test_a_layer_is_exported_with_the_library_modules_that_it_uses(site, cli):
    onnx.save(alone(), "alone.onnx")
    assert cli("export-verilog", "alone.onnx", "-o", "out", "--top", "top")[0] == 0
    used = [f"sb_{name}.sv" for name in ("counter", "fifo", "period", "ram", "rom", "sequence")]
    assert Path("out/files.f").read_text().split() == [*used, "shuffles.sv", "top.v"]
    assert Path("out/shuffles.sv").read_text() == (site / "shuffles.sv").read_text()
    assert Path("out/top_u1_mirror.mem").read_text().split() == ["4", "e"]
    for taken in ("mirror", "halves"):
        status, _, errors = cli("export-verilog", "alone.onnx", "-o", "out", "--top", taken)
        assert status and f"already called {taken}" in errors


@pytest.mark.parametrize(
    ("parameters", "written"),
    [
        ("{}", "mirroru1_mirror("),
        ('{"FILE": ".mem"}', 'mirror#(.FILE("top_u1_mirror.mem"))u1_mirror('),
        ('{"ON": np.True_, "N": np.int64(3)}', "mirror#(.ON(1'b1),.N(3))u1_mirror("),
    ],
)
def test_any_set_of_parameters_is_written_as_verilog(site, cli, parameters, written):
    rewrite(site, 'sizes | {"FILE": ".mem"}', parameters)
    onnx.save(alone(), "alone.onnx")
    assert cli("export-verilog", "alone.onnx", "-o", "out", "--top", "top")[0] == 0
    assert written in "".join(Path("out/top.v").read_text().split())


@pytest.mark.skipif(not shutil.which("tclsh"), reason="tclsh is missing")
def test_a_layer_is_stitched(site, cli):
    target = ("--part", "Pynq-Z2", "--clock-ns", 10, "--vivado", VIVADO)
    status, output, errors = cli("stitch", "model.onnx", "-o", "out", *target)
    assert status == 0, output + errors
    sources = {Path(path).name for path in recorded(Path("out"))["source_files"]}
    assert {"shuffles.sv", "sb_period.sv", "sb_thresholding.sv"} <= sources


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("@plugin.implements(Mirror)", "", "mirror: There is no built-in layer for Mirror."),
        ("constants[1]", "constants[2]", "The plug-in shuffles.MirrorRtl failed: KeyError: 2"),
        ('return plugin.Module("mirror"', 'plugin.Module("mirror"', "must return a Module"),
        ('Module("mirror"', 'Module("glass"', "shuffles.sv of a plug-in declares no module glass"),
        ('(".sv")', '(".v")', "shuffles.v of a plug-in cannot be read"),
        ('with_suffix(".sv")', 'with_name("a b.sv")', "needs another name"),
        ("masks}, SOURCE)", "masks})", "The library has no module mirror"),
        ("import numpy", "import absent", "shuffles (shuffles:LAYERS) was not loaded"),
        ("def module(", "def verilog(", "MirrorRtl must be a subclass of LayerRtl with a module"),
        ("implements(Halves)", "implements(Mirror)", "Mirror already has its RTL"),
    ],
)
def test_a_broken_plug_in_is_explained(site, cli, old, new, message):
    rewrite(site, old, new)
    status, _, errors = cli("export-verilog", "model.onnx", "-o", "out")
    assert status == 1 and message in errors and not Path("out").exists()


def test_the_manual_says_what_each_name_is():
    spans = manual.code_spans(PAGE)
    assert set(plugin.__all__) - set(spans) == set()


@needs_verilator
def test_the_manuals_examples_work(tmp_path):
    for language, text in manual.blocks(PAGE):
        if language == "toml":
            entries = configparser.ConfigParser()
            entries.read_dict(tomllib.loads(text)["project"]["entry-points"])
            entries.write(listed := io.StringIO())
            install(tmp_path, listed.getvalue())
        else:  # its first line is a comment with its path
            write(tmp_path / text.split()[1], text)

    def run(*arguments):
        done = subprocess.run(
            [sys.executable, "-m", "stitchboard", *arguments],
            cwd=tmp_path,  # which `-m` puts on the path
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    sizes = {"NumChannels": 4, "PE": 2, "dataType": "UINT3"}
    nodes = [
        node("Cap", "x limits", "a", "cap", **OWN, **sizes),
        node("Repeat", "a", "y", "repeat", domain="org.example", times=2),
    ]
    proto = model(nodes, {"x": [1, 4]}, {"y": [2, 1, 4]}, {"limits": [1, 9, 3, 5]}, {"x": "UINT3"})
    onnx.save(proto, tmp_path / "model.onnx")
    np.savez(tmp_path / "in.npz", x=np.float32([[4, 7, 2, 6]]))
    run("apply", "model.onnx", "-o", "named.onnx", "prefix-nodes", "specialize:part=Pynq-Z2")
    named = onnx.load(tmp_path / "named.onnx").graph.node
    assert [item.op_type for item in named] == ["Cap_rtl", "Repeat"]
    assert named[1].name == "net_repeat"
    assert "Exact" in run("simulate", "named.onnx", "--input", "in.npz", "-o", "out.npz")
    assert np.load(tmp_path / "out.npz")["y"].tolist() == [[[1, 7, 2, 5]]] * 2


MIRRORED = "[inputs[0][:, ::-1].astype(np.int64) ^ inputs[1].astype(np.int64)]"


@pytest.mark.parametrize(
    ("code", "words"),
    [("[np.abss(inputs[0])]", "mirror.*AttributeError"), ("inputs[0]", "mirror.*return a list")],
)
def test_a_broken_kernel_names_its_node(site, code, words):
    rewrite(site, MIRRORED, code)
    with pytest.raises(stitchboard.RunError, match=words):
        stitchboard.open(alone()).run()


def test_a_run_never_uses_the_code_from_before_an_edit(site):
    document, x = stitchboard.open(alone()), np.float32([[0, 0, 0, 1]])
    assert document.run(x)["y"].tolist() == [[1, 1, 2, 3]]
    rewrite(site, MIRRORED, "[inputs[0] * 0]")
    assert document.run(x)["y"].tolist() == [[0, 0, 0, 0]]
