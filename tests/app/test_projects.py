"""A design's target and steps, compile and update, as commands and in Python."""

import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import stitchboard
from stitchboard.model.design_target import TARGET_KEY, typed_fps
from stitchboard.model.ir.history import MAX_STEPS
from stitchboard.passes.edits.recipes.stored_steps import MOST_BYTES, MOST_STEPS, STEPS_KEY
from stitchboard.passes.edits.recipes.trust import pass_obstacle
from stitchboard.passes.flow import compilation
from stitchboard.passes.flow.advice import advice_in
from stitchboard.passes.folding.auto_fold import cycles_for
from stitchboard.passes.folding.estimates import frame_rate, rate_text
from stitchboard.passes.registry import PASSES
from support.builders import dense_pair
from support.classifiers import linear, weights
from support.projects import FOLD, folding, metadata, trained, write_test_set
from support.simulation import needs_verilator


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(trained(0), "export.onnx")
    onnx.save(trained(1), "retrained.onnx")


def designed(*more):
    doc = stitchboard.open("export.onnx")
    doc.apply("lower")
    doc.apply("specialize", part="KV260")
    doc.apply("minimize-bits")
    doc.apply("auto-fold", **FOLD)
    for name in more:
        doc.apply(name)
    return doc


def updated(design, export="retrained.onnx", **options):
    design = stitchboard.open(design) if isinstance(design, str) else design
    return design.update(export, no_proof=True, **options)


def with_record(steps, name="crafted.onnx"):
    proto = designed().to_onnx()
    entry = next(item for item in proto.metadata_props if item.key == STEPS_KEY)
    stored = json.loads(entry.value)
    entry.value = steps if isinstance(steps, str) else json.dumps(
        {**stored, "steps": stored["steps"] + steps}
    )  # fmt: skip
    onnx.save(proto, name)
    return name


def test_commands_use_the_stored_target_and_flags_overrule_it(cli):
    designed().save("design.onnx")
    stored = json.loads(cli("estimate", "design.onnx", "--json")[1])
    given = json.loads(
        cli(*["estimate", "design.onnx", "--part", "KV260", "--clock-ns", "5", "--json"])[1]
    )
    assert stored == given and stored["fps"] == pytest.approx(200e6 / stored["max_cycles"])
    slower = json.loads(cli(*["estimate", "design.onnx", "--clock-ns", "10", "--json"])[1])
    assert slower["fps"] == pytest.approx(stored["fps"] / 2)
    assert cli(*["stitch", "design.onnx", "-o", "ip", "--script-only"])[0] == 0
    assert "xck26" in Path("ip/make_project.tcl").read_text()
    assert cli(*["export-finn", "design.onnx", "-o", "finn"])[0] == 0
    assert '"synth_clk_period_ns": 5' in "".join(map(Path.read_text, Path("finn").glob("*.json")))
    onnx.save(dense_pair(), "plain.onnx")
    status, _, errors = cli("estimate", "plain.onnx")
    assert status == 2 and "--part" in errors and "set-target" in errors


def test_the_target_is_an_undo_step_and_its_locks_hold_after_reopening():
    doc = designed()
    doc.apply("set-target", part="Pynq-Z2", target_fps=4e6, lock="MVAU_hls_0")
    assert (doc.target.board, doc.target.clock_ns, doc.target.fps) == ("Pynq-Z2", 5, 4e6)
    doc.rename_node("MVAU_hls_0", "first")
    doc.apply("partition")
    doc.save("design.onnx")
    reopened = stitchboard.open("design.onnx")
    with pytest.raises(stitchboard.Error, match="4,000,000 frames/s, because first is locked"):
        reopened.apply("auto-fold")
    reopened.apply("set-target", lock="")
    reopened.apply("auto-fold")
    assert reopened.estimate().fps >= 4e6
    for _ in range(3):
        doc.undo()
    assert (doc.target.board, doc.target.fps) == ("KV260", FOLD["target_fps"])


@pytest.mark.parametrize("text", ["", "[]", '{"version": 2}', '{"version": 1, "clock_ns": -1}'])
def test_a_damaged_target_is_never_taken_for_the_default(cli, text):
    proto = dense_pair()
    proto.metadata_props.add(key=TARGET_KEY, value=text)
    onnx.save(proto, "m.onnx")
    status, _, errors = cli(*["estimate", "m.onnx", "--part", "KV260"])
    assert status == 2 and "damaged" in errors
    assert cli(*["apply", "m.onnx", "-o", "m.onnx", "set-target:part=KV260"])[0] == 0
    assert cli("estimate", "m.onnx")[0] == 0


def test_only_a_design_gains_a_record_and_it_reopens_to_the_same_bytes():
    doc = stitchboard.open("export.onnx")
    doc.apply("tidy")
    doc.rename_node("MatMul_0", "first")
    assert not metadata(doc.to_onnx())
    doc.apply("import-qonnx")
    names = [step["name"] for step in json.loads(metadata(doc.to_onnx())[STEPS_KEY])["steps"]]
    assert names == ["tidy", "rename", "import-qonnx"]
    doc.undo()
    assert not metadata(doc.to_onnx())
    designed().save("design.onnx")
    stitchboard.open("design.onnx").save("again.onnx")
    assert Path("again.onnx").read_bytes() == Path("design.onnx").read_bytes()


def test_onnxruntime_loads_a_model_with_a_record():
    doc = stitchboard.open(linear([4]))
    doc.apply("set-target", part="KV260")
    doc.apply("append-topk")
    doc.save("m.onnx")
    x = np.float32([[1, -2, 3, 0]])
    (labels,) = onnxruntime.InferenceSession("m.onnx").run(None, {"x": x})
    assert {STEPS_KEY, TARGET_KEY} <= metadata(onnx.load("m.onnx")).keys()
    assert labels.item() == (x @ weights(4, 3)).argmax()


def test_an_update_warns_of_a_resource_that_the_device_has_none_of():
    doc = designed()
    doc.apply("set-target", part="Pynq-Z2")
    ultra = {"mem_mode": "internal_decoupled", "ram_style": "ultra", "runtime_writeable_weights": 1}
    doc.set_attributes({next(n for n in doc.nodes if n.op_type == "MVAU_hls"): ultra})
    assert "It needs more URAM than Pynq-Z2 has." in updated(doc).warnings


def test_steps_survive_saves_edits_a_partition_and_two_updates(cli):
    doc = designed("insert-converters")
    doc.save("design.onnx")
    assert cli(*["set", "design.onnx", "-o", "design.onnx", "MVAU_hls_0.ram_style=block"])[0] == 0
    doc = stitchboard.open("design.onnx")
    doc.apply("partition")
    doc.apply("set-folding", values="MVAU_hls_1.PE=8")
    doc.apply("set-target", lock="MVAU_hls_1")
    doc.rename_node("MVAU_hls_1", "mine")
    doc.save("parent.onnx")
    onnx.save(trained(2), "third.onnx")
    for design, export, output in (("parent", "retrained", "b"), ("b", "third", "c")):
        words = f"update {design}.onnx {export}.onnx -o {output}.onnx --no-proof --json".split()
        status, printed, _ = cli(*words)
        assert status == 0 and json.loads(printed)["skipped"] == []
        made = stitchboard.open(f"{output}.onnx")
        assert folding(made) == folding(doc) and made.target.to_dict() == doc.target.to_dict()
        assert made.node("MVAU_hls_0").attributes["ram_style"] == "block"
        x = np.random.default_rng(0).uniform(-1, 1, (8, 1, 24)).astype(np.float32)
        (ours,), (theirs,) = (d.run(x).values() for d in (made, stitchboard.open(f"{export}.onnx")))
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    with pytest.raises(stitchboard.Error, match="mine is locked"):
        made.apply("auto-fold", target_cycles=1, max_weight_bits=0)


def test_a_fall_in_accuracy_is_reported_and_the_inputs_stay(cli):
    designed().save("design.onnx")
    write_test_set("export.onnx", "test.npz")
    files = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    words = ["update", "design.onnx", "retrained.onnx", "--data", "test.npz", "--no-proof", "-o"]
    status, printed, _ = cli(*words, "out.onnx")
    assert status == 0 and "100.00% → " in printed and "a fall of" in printed
    for name in ("retrained.onnx", "test.npz"):
        assert cli(*words, name)[0] != 0
    assert "itself a design" in cli(*["update", "design.onnx", "out.onnx", "-o", "x.onnx"])[2]
    assert "does not remember" in cli(*["update", "export.onnx", "design.onnx", "-o", "x.onnx"])[2]
    assert all(path.read_bytes() == content for path, content in files.items())
    assert cli(*words, "design.onnx")[0] == 0
    assert Path("design.onnx").read_bytes() == Path("out.onnx").read_bytes()


def test_steps_that_another_shape_does_not_take_are_named():
    doc = designed()
    doc.apply("set-folding", values="MVAU_hls_1.PE=8")
    doc.set_attribute("MVAU_hls_1", "ram_style", "block")
    result = updated(doc, trained(1, (24, 16, 12, 4)))
    said = " ".join(item.message for item in result.skipped)
    assert "(set-folding) no longer applies" in said and "made for other shapes" in said
    assert ("MVAU_hls_1", "channels", 8, 12) in [tuple(c.to_dict().values()) for c in result.shapes]
    assert "“Fold automatically” (auto-fold) applies only in part" in said
    assert result.document.node("MVAU_hls_1").attributes["ram_style"] == "block"
    # With a layer more in front, the edit follows its layer and not its name.
    deeper = updated(doc, trained(1, (24, 24, 16, 8, 4)))
    assert deeper.document.node("MVAU_hls_2").attributes["ram_style"] == "block"
    assert deeper.document.node("MVAU_hls_2").attributes["PE"] == 8
    assert deeper.unmatched_layers == ["MVAU_hls_0 (new)"] and not deeper.same_folding


@pytest.mark.parametrize(
    ("cycles", "clock", "typed"),
    [(96, 10, "1,041,666"), (125, 3.2, "2,500,000"), (6_000_000, 10, "16.6"), (15e7, 10, "0.666")],
)
def test_a_quoted_frame_rate_is_reached_as_typed(cycles, clock, typed):
    quoted = rate_text(frame_rate(cycles, clock))
    assert quoted == f"{typed} frames/s" and cycles_for(typed_fps(quoted), clock) >= cycles


def test_a_wrong_test_set_is_told_plainly_and_once():
    x, labels = np.random.default_rng(0).uniform(-900, 900, (64, 24)), np.arange(64) % 4
    doc = designed()
    np.savez("raw.npz", inputs=x, labels=labels)
    assert sum("lie outside" in text for text in updated(doc, data="raw.npz").warnings) == 1
    np.savez("other.npz", inputs=x[:, :7], labels=labels)
    with pytest.raises(stitchboard.Error, match=r"no array of a shape that fits.*64×7"):
        updated(doc, data="other.npz")
    np.savez("from_one.npz", inputs=x, labels=labels + 1)
    with pytest.raises(stitchboard.Error, match="stand for 1, 2, 3, 4, in that order"):
        updated(doc, data="from_one.npz")


def test_a_design_holds_no_path_no_constant_and_no_removed_text(tmp_path):
    doc = stitchboard.open("export.onnx")
    doc.set_constant("Quant_0_param0", np.float32(0.123456))
    doc.apply("lower")
    doc.apply("specialize", part="KV260")
    (config := tmp_path / "private.json").write_text('{"MVAU_hls_0": {"PE": 4}}')
    doc.apply("apply-config", path=str(config))
    for text in (str(config), "private words", None):
        doc.set_metadata({"note": text})
    doc.set_attribute("MVAU_hls_1", "ip_path", str(tmp_path))
    doc.set_attribute("MVAU_hls_1", "ram_style", "block")  # which clears the path
    doc.save("design.onnx")
    content = Path("design.onnx").read_bytes()
    assert not any(os.fsencode(text) in content for text in (tmp_path, "private", "0.12345"))
    config.write_text('{"MVAU_hls_0": {"PE": 2}}')
    result = updated("design.onnx")
    assert [item.name for item in result.skipped] == ["set-constant", "metadata", "set"]
    assert [item.name for item in result.kept] == ["apply-config"]
    assert result.document.node("MVAU_hls_0").attributes["PE"] == 4


def test_crafted_steps_are_named_and_skipped(monkeypatch):
    for name in ("apply-config", "size-fifos", "generate-ip", "finn-transform"):
        monkeypatch.setattr(PASSES[name], "run", lambda *_: pytest.fail("It ran."))
    plug_in = type("Mine", (PASSES["tidy"],), {"run": lambda *_: pytest.fail("It ran.")})
    monkeypatch.setitem(PASSES, "mine", plug_in)
    values = {"type": "float32", "shape": [], "data": [0]}
    entries = [
        ({"pass": "apply-config", "options": {"path": "config.json"}}, "reads a file"),
        ({"pass": "size-fifos"}, "outside program"),
        ({"pass": "generate-ip"}, "outside program"),
        ({"pass": "finn-transform", "options": {"transformation": "X"}}, "outside program"),
        ({"pass": "mine"}, "no built-in pass"),
        ({"partition": "p", "steps": [{"pass": "size-fifos"}]}, "skipped"),
        ({"edit": "set-constant", "tensor": "MVAU_0_param0", "values": values}, "constant's"),
        ({"edit": "paste", "content": ""}, "constant's"),
        ({"edit": "add-node", "domain": "", "op_type": "Constant"}, "constant's"),
        ({"edit": "add-node", "domain": "", "op_type": "GenericPartition"}, "reads a file"),
        ({"set": [{"node": "MVAU_hls_0", "attribute": "ip_path", "value": "ip"}]}, "path"),
        ({"metadata": {"vivado_stitch_proj": "/tmp/p"}, "graph_metadata": {}}, "path"),
        ({"pass": "tidy", "edit": "set-constant"}, "no longer applies"),
        ({"pass": "set-batch-size", "options": {"size": "999999999"}}, "no longer applies"),
        ({"reset": 4}, "no longer applies"),
    ]
    result = updated(with_record([{"name": "tidy", "entry": entry} for entry, _ in entries]))
    assert len(result.skipped) == len(entries) and result.same_folding and not result.faults
    for item, (_, words) in zip(result.skipped, entries, strict=True):
        assert words in item.message


def test_no_pass_that_may_be_replayed_takes_a_path():
    harmless = [kind for name, kind in PASSES.items() if pass_obstacle(name) is None]
    helps = [f"{item.name} {item.help}" for kind in harmless for item in kind.options()]
    assert len(harmless) > 30 and not [h for h in helps if "path" in h or " file" in h]


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ("{", "damaged"),
        ("[" * 100_000, "damaged"),
        ('{"version": 2}', "later Stitchboard"),
        (" " * (MOST_BYTES + 1), "limit"),
        ([{"name": "sort", "entry": {"pass": "sort"}}] * MOST_STEPS, "limit"),
        ([{"name": "set", "settings": {"a": {"PE": 1}}}], "damaged"),
        ([{"name": "set", "entry": {}, "nodes": {"a": [1]}}], "damaged"),
    ],
    ids=range(7),
)
def test_a_damaged_record_stops_only_an_update(cli, steps, words):
    status, _, errors = cli("update", with_record(steps), "retrained.onnx", "-o", "out.onnx")
    assert status == 2 and words in errors and not os.path.exists("out.onnx")
    assert cli(*["set", "crafted.onnx", "-o", "out.onnx", "MVAU_hls_0.ram_style=block"])[0] == 0


def test_a_full_history_loses_no_step():
    doc = designed()
    for number in range(MAX_STEPS + 10):
        doc.rename_node("#2", f"name_{number}")
    steps = json.loads(metadata(doc.to_onnx())[STEPS_KEY])["steps"]
    assert steps[0]["name"] == "lower" and len(steps) == MAX_STEPS + 14
    assert not any("withheld" in step for step in steps)


@needs_verilator
def test_compile_meets_the_target_in_simulation_and_update_keeps_it(cli):
    write_test_set("export.onnx", "test.npz")
    words = "compile export.onnx -o d.onnx --part Pynq-Z2 --target-fps 1e6 --data test.npz --json"
    report = json.loads(cli(*words.split())[1])
    assert [tuple(item.values()) for item in report["accuracy"]] == [
        ("export", 1), ("lowered", 1), ("compiled", 1),
    ]  # fmt: skip
    assert report["next"] == "stitchboard deploy d.onnx -o d_deployed"
    design = stitchboard.open("d.onnx")
    assert design.simulate().cycles_per_frame == report["cycles_per_frame"] <= 100
    assert cli(*report["next"].split()[1:], "--script-only", "--no-proof")[0] == 0
    result = design.update("export.onnx")
    assert result.exact and result.meets_target and result.same_folding and not result.widths
    assert not result.document.diff(design) and result.total == result.before.total


@needs_verilator
def test_compile_folds_again_where_the_estimate_was_too_hopeful(monkeypatch):
    def slower(*arguments, real=compilation.simulated):
        made.append(real(*arguments))
        return replace(made[-1], cycles_per_frame=made[-1].cycles_per_frame * 3 // 2)

    made, doc = [], stitchboard.open("export.onnx")
    monkeypatch.setattr(compilation, "simulated", slower)
    result = doc.compile(part="Pynq-Z2", target_fps=1e6)
    assert made[0].cycles_per_frame * 3 // 2 > 100 >= result.cycles_per_frame
    assert "folded again" in result.notes[0] and doc.target.fps == 1e6
    assert doc.history.count("Fold automatically") == 1


@needs_verilator
@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("", 2, "--part"),
        ("--part Pynq-Z2 --target-fps 1e9", 1, "more than a frame in each cycle"),
        ("--part Pynq-Z2 --target-fps -1", 1, "target_fps must be"),
        ("--part Pynq-Z2 -o export.onnx", 2, "is the export"),
    ],
)
def test_compile_names_its_limit_and_writes_nothing(cli, flags, status, words):
    code, _, errors = cli(*f"compile export.onnx -o d.onnx {flags}".split())
    assert (code, os.path.exists("d.onnx")) == (status, False) and words in errors


@needs_verilator
def test_compile_names_the_layer_that_limits_it_and_changes_nothing():
    doc = designed()
    doc.apply("set-target", lock="MVAU_hls_0")
    history = doc.history
    with pytest.raises(stitchboard.Error, match=r"cannot be met.*MVAU_hls_0 is locked"):
        doc.compile(target_fps=2e7)
    assert doc.history == history


@pytest.mark.parametrize(
    ("message", "name", "options"),
    [
        ("streamline has not rewritten it yet. Run lower", "lower", {}),
        ("Give it fewer, or run lower with max_bits=9", "lower", {"max_bits": "9"}),
        ("Run set-batch-size:size=1 first", "set-batch-size", {"size": "1"}),
        ("Give the inputs sizes with set-input-shape", "set-input-shape", {}),
        ("The pass mend-for-finn adds the rest.", "mend-for-finn", {}),
        ("Fold it with lower PE. Run finn-transform", None, None),
    ],
)
def test_advice_is_found_in_a_message(message, name, options):
    fix = advice_in(message)
    assert ((fix.edit.name, fix.edit.options) if fix else (None, None)) == (name, options)
