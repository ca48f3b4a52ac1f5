"""Markup in a model stays text in every command and export."""

import csv
import json
import os
import shutil
import subprocess
from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import stitchboard
from stitchboard.model.formats.arrays import write_csv
from stitchboard.model.support.progress import Progress
from stitchboard.passes.edits.recipes.recipe import record
from stitchboard.passes.edits.recipes.scripts import as_commands, as_python
from support.builders import dense_pair, node
from support.simulation import needs_verilator
from support.tflite_samples import made, one_operator, packed, tensor

MARKUP = "=<b>&amp;[/red]:smile:</text>]]><script>\"',;$(touch${IFS}ran)`touch${IFS}ran`{}%s\\"
CONTROLS = "\x1b[31m\x1b]0;title\x07\x9b\u202e\r\nforged"
FILE = "<b>[red] é\x1b[31m.onnx"


def marked(name):
    """With markup at both ends, since a card shortens a name."""
    return f"{MARKUP[:4]}{name}{MARKUP[4:]}{CONTROLS}<b>\x1b"


def marked_model(is_sound=True):
    """If not sound, what has a fixed vocabulary holds markup too: ops, datatypes, choices."""
    proto = dense_pair(None if is_sound else {"ram_style": marked("style")})
    graph = proto.graph
    if not is_sound:
        attributes = {marked("key"): marked("value"), "list": [marked("entry")]}
        graph.node.append(node(marked("op"), "y", "z", "third", domain=marked("dom"), **attributes))
        graph.node.append(node("Relu", "loose", "r", "fourth"))
        proto.opset_import.add(domain=marked("dom"), version=1)
        graph.input.append(
            onnx.helper.make_tensor_value_info("n", TensorProto.FLOAT, [marked("N")])
        )
        graph.output.append(
            onnx.helper.make_tensor_value_info("z", TensorProto.FLOAT, [marked("M")])
        )
        for key in ("finn_datatype", "tensor_layout"):
            note = graph.quantization_annotation.add(tensor_name="a")
            note.quant_parameter_tensor_names.add(key=key, value=marked(key))
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        item.name, item.doc_string = marked(item.name), marked("doc")
    for item in graph.node:
        item.input[:], item.output[:] = (
            list(map(marked, item.input)),
            list(map(marked, item.output)),
        )
    for note in graph.quantization_annotation:
        note.tensor_name = marked(note.tensor_name)
    proto.doc_string = proto.producer_name = marked("doc")
    proto.metadata_props.add(key=marked("key"), value=marked("value"))
    return proto


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(dense_pair({"PE": 2}), "plain.onnx")
    np.savez("other.npz", **{marked("other"): np.ones(1)})
    Path("config.json").write_text(json.dumps({marked("gone"): {}, marked("first"): {"PE": 2}}))
    yield
    assert not Path("ran").exists()


def assert_plain(text):
    """Only an error's message may break its line where a name does."""
    assert [line for line in text.split("\n") if not line.isprintable()] == []
    assert "\nforged" not in text.partition("Error: ")[0]


COMMANDS = {
    "info": [],
    "check": [],
    "versions": [],
    "diff": ["plain.onnx"],
    "estimate": ["--part", "U50"],
    "set": ["-o", "out.onnx", f"{marked('first')}.PE=2"],
    "apply": ["-o", "out.onnx", "apply-config:path=config.json", "name-nodes", "tidy"],
    "extract": ["-o", "out.onnx", "--from", marked("a"), "--to", marked("y")],
    "run": ["-o", "out.npz", "--all"],
    "stitch": ["-o", "ip", "--part", "U50", "--clock-ns", "10", "--script-only"],
    "deploy": ["-o", "board", "--part", "KV260", "--script-only", "--no-proof"],
    "export-verilog": ["-o", "rtl"],
}
NEED_A_SOUND_MODEL = {"check", "run", "stitch", "deploy", "export-verilog"}
REFUSED = {
    "set": ["-o", "out.onnx", f"{marked('first')}.PE=5"],
    "extract": ["-o", "out.onnx", "--from", "nothing"],
    "run": ["-o", "out.npz", "--input", "other.npz"],
}


@pytest.mark.parametrize("is_sound", [True, False])
@pytest.mark.parametrize("command", COMMANDS)
def test_commands(cli, command, is_sound):
    onnx.save(marked_model(is_sound), FILE)
    status, out, errors = cli(command, FILE, *COMMANDS[command])
    assert status == (command == "diff" or (not is_sound and command in NEED_A_SOUND_MODEL))
    assert_plain(out + errors)
    if command in ("info", "estimate", "diff"):
        assert MARKUP[4:] in out


@pytest.mark.parametrize("command", REFUSED)
def test_refusals(cli, command):
    onnx.save(marked_model(), FILE)
    status, out, errors = cli(command, FILE, *REFUSED[command])
    assert status == 2 and MARKUP[4:] in errors
    assert_plain(out + errors)


@pytest.mark.parametrize("command", ["info", "check", "versions", "diff", "estimate", "apply"])
def test_json(cli, command):
    onnx.save(marked_model(is_sound=command == "apply"), FILE)
    out = cli(command, FILE, *COMMANDS[command], "--json")[1]
    assert_plain(out)
    assert json.loads(out) and json.dumps(CONTROLS)[1:-1] in out


@pytest.mark.parametrize("command", ["info", "check", "versions"])
def test_tflite(cli, command):
    proto = one_operator("CUSTOM", [tensor("INT8", name=marked("x"))], tensor("INT8"))
    proto.operatorCodes[0].customCode = marked("op")
    proto.metadata = [made("Metadata", name=marked("key"), buffer=1)]
    Path("m.tflite").write_bytes(packed(proto))
    status, out, errors = cli(command, "m.tflite")
    assert status == 0
    assert_plain(out + errors)


@needs_verilator
def test_generated_verilog_compiles(cli):
    onnx.save(marked_model(), FILE)
    assert cli("export-verilog", FILE, "-o", "rtl")[0] == 0
    sources = [path.name for path in Path("rtl").glob("*.*v")]
    flags = ["--lint-only", "-Wno-fatal", "--top-module", "stitched_design"]
    subprocess.run(["verilator", *flags, *sources], cwd="rtl", check=True, capture_output=True)


@pytest.mark.skipif(not os.environ.get("STITCHBOARD_MARKUP_TOOLS"), reason="it is slow")
@pytest.mark.parametrize("command", ["simulate", "synthesize"])
def test_commands_that_run_a_tool(cli, command):
    onnx.save(marked_model(), FILE)
    status, out, errors = cli(command, FILE)
    assert status == 0 and MARKUP[4:] in out
    assert_plain(out + errors)


def test_a_comparison_of_values(cli):
    onnx.save(marked_model(), FILE)
    onnx.save(dense_pair(t0=[[90, 91, 92]] * 12, t1=[[-3, -2, -1]] * 4), "other.onnx")
    status, out, errors = cli("diff", FILE, "other.onnx", "--values")
    assert status == 1
    assert_plain(out + errors)


def assert_is_a_drawing(svg):
    root = ElementTree.fromstring(svg)
    assert not {"b", "script"} & {item.tag.rpartition("}")[2] for item in root.iter()}
    assert "<b>" in "".join(root.itertext())


@pytest.mark.parametrize("is_sound", [True, False])
def test_svg(cli, qapp, is_sound):
    onnx.save(marked_model(is_sound), FILE)
    assert cli("render", FILE, "-o", "graph.svg")[0] == 0
    assert_is_a_drawing(Path("graph.svg").read_bytes())


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is missing")
def test_pdf(cli, qapp):
    onnx.save(marked_model(is_sound=False), FILE)
    assert cli("render", FILE, "-o", "graph.pdf")[0] == 0
    assert b"<b>" in subprocess.check_output(["pdftotext", "graph.pdf", "-"])


@pytest.mark.parametrize("is_sound", [True, False])
def test_html_and_csv(cli, qapp, is_sound):
    onnx.save(marked_model(is_sound), FILE)
    assert cli("estimate", FILE, "--part", "U50", "--html", "r.html", "--csv", "r.csv")[0] == 0
    parser, tags, texts = HTMLParser(), {}, []
    parser.handle_starttag, parser.handle_data = tags.__setitem__, texts.append
    parser.feed(Path("r.html").read_text("utf-8"))
    assert not {"b", "script"} & tags.keys() and MARKUP[4:] in "".join(texts)
    assert_is_a_drawing(b64decode(dict(tags["img"])["src"].partition(",")[2]))
    rows = list(csv.reader(Path("r.csv").read_text("utf-8").splitlines()))
    assert len(rows) == 3 and len(set(map(len, rows))) == 1 and MARKUP[4:] in rows[1][0]
    assert not any(cell.startswith("=") for row in rows for cell in row)


def test_a_tensor_of_strings_as_csv():
    write_csv(Path("t.csv"), np.array([["=1", " @a", '-"', "b,c"]], object), Progress())
    assert Path("t.csv").read_text() == '''"'=1","' @a","'-""","b,c"\n'''


def recorded(name, attribute="PE", value=2):
    proto = dense_pair()
    proto.graph.node[0].name = name
    proto.graph.node.append(node("Mine", "y", "z", "own", domain="my", limit=1.0, words=["a"]))
    onnx.save(proto, "-m.onnx")
    document = stitchboard.open("-m.onnx")
    document.set_attribute(name if attribute == "PE" else "own", attribute, value)
    return document.to_onnx(), record(document._workspace.history)


@pytest.mark.parametrize(
    "edit", [[marked("a")], ["-o"], ["a=b"], ["a", "words", ["x,y", "z"]], ["a", "limit", np.inf]]
)
def test_python_scripts(edit):
    expected, recipe = recorded(*edit)
    script = as_python(recipe, "-m.onnx")
    assert_plain(script)
    exec(script, {})
    assert onnx.load("-m.edited.onnx") == expected


@pytest.mark.parametrize("edit", [[marked("a")], ["-o"], ["a=b"], ["a", "words", ["x,y", "z"]]])
def test_what_a_shell_would_misread_is_not_exported(edit):
    with pytest.raises(stitchboard.RecipeError, match="--recipe"):
        as_commands(recorded(*edit)[1], "-m.onnx")


@pytest.mark.skipif(not shutil.which("sh"), reason="there is no shell")
def test_shell_scripts(cli):
    expected, recipe = recorded(MARKUP[1:])
    script = "stitchboard() { printf '%s\\n' \"$@\"; }\n" + as_commands(recipe, "-m.onnx")
    words = subprocess.check_output(["sh", "-c", script], text=True).splitlines()
    assert cli(*words)[0] == 0 and onnx.load("-m.edited.onnx") == expected
