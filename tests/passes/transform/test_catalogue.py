import runpy

import pytest

from stitchboard.model.ir.edits import RunPass
from stitchboard.model.support.errors import PassUsageError
from stitchboard.passes.registry import PASSES, build_pass, load_passes, parse_pass
from support.builders import ROOT, branching, workspace


@pytest.mark.parametrize(
    "text, hint",
    [
        ("fold-constant", "Did you mean fold-constants"),
        ("fold-constants:max_byte=1", "Did you mean max_bytes"),
        ("convert-opset", "needs the option version"),
        ("convert-opset:version", "a whole number"),
        ("convert-opset:version=1.5", "a whole number"),
        ("quantize-input:type=float", "one of uint8, int8"),
    ],
)
def test_bad_usage_gets_a_hint(text, hint):
    with pytest.raises(PassUsageError, match=hint):
        build_pass(*parse_pass(text))


def test_a_pass_for_whole_models_refuses_a_selection():
    space = workspace(branching())
    with pytest.raises(PassUsageError, match="whole model"):
        space.do(RunPass("tidy", selection=(space.model.graph.nodes[0].id,)))


PLUGIN = """
from __future__ import annotations
from dataclasses import dataclass
from stitchboard.passes.core.contract import Pass, option

@dataclass(frozen=True)
class Greet(Pass):
    name, title, group = "greet", "Greet", "Extras"
    times: int | None = option(None, "How often.")
    def run(self, context): ...

class Rival(Greet):
    name = "tidy"
"""


def test_plug_ins_load_and_broken_ones_are_reported(tmp_path, monkeypatch):
    (tmp_path / "extra_passes.py").write_text(PLUGIN)
    (tmp_path / "extra-1.dist-info").mkdir()
    (tmp_path / "extra-1.dist-info/METADATA").write_text("Name: extra\nVersion: 1\n")
    (tmp_path / "extra-1.dist-info/entry_points.txt").write_text(
        "[stitchboard.passes]\na = absent_module:Pass\nb = extra_passes:Greet\n"
        "c = extra_passes:Rival\nd = extra_passes:option\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    passes, faults = load_passes(PASSES)
    assert list(passes) == ["greet"] and passes["greet"].options()[0].type is int
    for fault, reason in zip(faults, ["absent_module", "already", "subclass"], strict=True):
        assert reason in fault


def test_the_pass_reference_is_up_to_date():
    script = runpy.run_path(str(ROOT / "scripts" / "pass_reference.py"))
    for path, text in script["pages"]().items():
        assert path.read_text(encoding="utf-8") == text, "run scripts/pass_reference.py"
        headings = [line for line in text.splitlines() if line.startswith("#")]
        assert len(headings) == len(set(headings))
