"""The README and docs/: their commands run, and what they point to exists."""

import json
import os
import re
import shutil
import sys
import tomllib
from pathlib import Path

import numpy as np
import onnx
import pytest
import typer

import stitchboard
from stitchboard.app.cli import app
from stitchboard.passes.edits.recipes.recipe import read_recipe
from stitchboard.resources.examples import quantised_export
from support import manual
from support.builders import ROOT, model, node
from support.stitching import VIVADO, write

COMMANDS = typer.main.get_group(app).commands
over_pages = pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)

# Commands that are not run, and why. Their scripts, extras and flags must still exist.
NOT_RUN = {
    r"scripts/(start|test)$": "they make an environment; with arguments, start is stitchboard",
    r"(\.venv/bin/)?(python -m )?pip install ": "an install; .ci/wheel tries one",
    r"sudo apt-get install ": "it changes the system",
    r"(\.venv/bin/)?(python )?(benchmarks|scripts)/\w+\.py": "it measures or fuzzes for minutes",
    r"stitchboard \S+\.onnx$": "it opens the window, which tests/app and .ci/wheel do",
    r"stitchboard apply .* generate-ip": "it needs FINN; test_bridge.py runs it on a stand-in",
    r"stitchboard evaluate .* --rtl": "it takes long; test_evaluating.py runs it on that model",
}
NEEDS = {"simulate": ("verilator", "g++"), "synthesize": ("yosys",), "stitch": ("tclsh",)}
NEEDS["compile"] = NEEDS["simulate"]
NEEDS["deploy"] = (*NEEDS["simulate"], "tclsh")


def applied(proto, *passes):
    document = stitchboard.open(proto)
    for name in passes:
        document.apply(name)
    return document.to_onnx()


def float_model():
    nodes = [
        node("MatMul", "x w", "a", "MatMul_0"),
        node("Relu", "a", "Relu_0_out0", "Relu_0"),
        node("Dropout", "Relu_0_out0", "b", "Dropout_0"),
        node("Neg", "b", "y", "Neg_0"),
    ]
    return model(nodes, {"x": [1, 4]}, {"y": [1, 4]}, {"w": np.eye(4, dtype=np.float32)})


# What the reader is taken to have, under the names that the pages use.
MODELS = {"in.onnx": float_model, "model.onnx": float_model}
OPEN_DOCUMENTS = {"comparing.md": lambda: applied(quantised_export(), "lower")}  # `doc`


@pytest.fixture
def reader(tmp_path, monkeypatch, cli, qapp):
    """A folder to work in, with the stand-in for Vivado, and qonnx for the reader's own FINN."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{VIVADO.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("XILINX_VIVADO", raising=False)
    write(python := tmp_path / "finn-env/bin/python", f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    shutil.copy(ROOT / "tests/data/tflite/cnn_int16x8.tflite", "model.tflite")
    assert cli("examples", "demo")[0] == 0


def provide_models(text):
    for name, build in MODELS.items():
        if re.search(rf"(?<![\w/]){re.escape(name)}", text) and not os.path.exists(name):
            onnx.save(build(), name)


def run_command(words, expected, cli):
    line = " ".join(words)
    if any(re.match(pattern, line) for pattern in NOT_RUN):
        assert not list(faults_of(line))
        return
    assert words[0] in ("stitchboard", "scripts/start"), f"Cannot run {line}: see NOT_RUN."
    assert words[1] in {*COMMANDS, "--help", "--version"} - {"open"}, f"{line} opens the window."
    if missing := [tool for tool in NEEDS.get(words[1], ()) if not shutil.which(tool)]:
        pytest.skip(f"{missing[0]} is not installed")
    status, output, errors = cli(*map(os.path.expanduser, words[1:]))
    assert status == expected, f"{line}\n{output}{errors}"


def faults_of(text):
    """What a command line or a code span names that does not exist."""
    for path in re.findall(
        r"(?<![\w/.~-])(?:app|views|model|passes|resources|tests|scripts|benchmarks|\.ci)/[\w/.-]*",
        text,
    ):
        if not (ROOT / path).exists():
            yield path
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = re.findall(r"pip install .*\[(\w+)\]", text)
    yield from (extra for extra in extras if extra not in project["optional-dependencies"])
    if called := re.match(r"stitchboard ([a-z][a-z-]*)(?: |$)", text):
        command = COMMANDS.get(called[1])
        if command is None:
            yield called[0]
        else:
            flags = {flag for item in command.params for flag in (*item.opts, *item.secondary_opts)}
            yield from set(re.findall(r"(?<=[ \[])--?[a-z][a-z-]*", text)) - flags - {"--help"}


# The blocks of plugins.md make a package, which test_plugins.py installs and runs.
@pytest.mark.parametrize(
    "page", [page for page in manual.PAGES if page.name != "plugins.md"], ids=lambda page: page.name
)
def test_its_commands_and_python_run(page, reader, cli):
    names = {}  # as in a notebook, a block may use what those before it imported
    for language, text in manual.blocks(page):
        provide_models(text)
        if language == "sh":
            for words, status in manual.commands(text):
                run_command(words, status, cli)
        elif language == "python":
            opened = stitchboard.open(OPEN_DOCUMENTS.get(page.name, float_model)())
            names["doc"] = opened
            exec(text, names)
        elif language == "json" and json.loads(text).get("format") == "stitchboard-recipe":
            write(recipe := Path("recipe.json"), text)
            assert read_recipe(recipe)
        elif language == "toml":
            assert tomllib.loads(text)
        else:
            assert language in ("json", "output"), f"Nothing tests a block of {language}."


@over_pages
def test_the_files_commands_and_flags_that_it_names_exist(page):
    assert [fault for span in manual.code_spans(page) for fault in faults_of(span)] == []


@over_pages
def test_its_links_and_pictures_lead_somewhere(page):
    def is_broken(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return not target.exists() or (anchor and anchor not in manual.anchors(target))

    assert [link for link in manual.links(page) if "://" not in link and is_broken(link)] == []


def test_the_readme_lists_every_page_and_every_picture_is_shown():
    def targets(*pages):
        return {page.parent / link for page in pages for link in manual.links(page)}

    assert set(manual.PAGES[1:]) - targets(manual.PAGES[0]) == set()
    assert set((ROOT / "docs" / "images").iterdir()) - targets(*manual.PAGES) == set()


def test_the_scripting_page_has_every_command():
    spans = manual.code_spans(ROOT / "docs" / "scripting.md")
    named = {span.split()[0] for span in spans}
    assert set(COMMANDS) - named == {"open"}


def test_the_python_page_has_every_name():
    page = (ROOT / "docs" / "python.md").read_text("utf-8")
    names = {*stitchboard.__all__, *dir(stitchboard.Document)}
    words = set(re.findall(r"[`.](\w+)", page))
    assert {name for name in names - words if not name.startswith("_")} == set()


def test_the_menu_entries_that_the_pages_name_exist(user):
    def below(menu):
        """A page may leave out the submenu that an entry is in."""
        for action in menu.actions():
            yield action.text().replace("&", "").rstrip("…"), action.menu()
            if action.menu():
                yield from below(action.menu())

    def exists(menu, title, *rest):
        alike = [inner for name, inner in below(menu) if name == title.rstrip("…")]
        return any(inner and exists(inner, *rest) for inner in alike) if rest else bool(alike)

    bar = user.window.menuBar()
    menus = {action.text().replace("&", "") for action in bar.actions()}  # or it names a panel
    named = [path for page in manual.PAGES for path in manual.menu_paths(page) if path[0] in menus]
    assert named and [path for path in named if not exists(bar, *path)] == []
