"""Arrays and pictures reach a model in its own form, at every stage, or a question is asked."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from PIL import Image

import stitchboard
from stitchboard.model.formats.loading import load_bytes
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.samples.ports import ports_of
from support.builders import model, node
from support.classifiers import labelled, linear, weights

PIXELS = np.random.default_rng(0).integers(0, 256, (24, 3, 8, 10), np.uint8)
UNIT, LAST = PIXELS / 255, PIXELS.transpose(0, 2, 3, 1)
Y, SHAPE = labelled(UNIT), [3, 8, 10]
SCORES = UNIT.reshape(24, -1) @ weights(240, 3)


def opened(**options):
    return stitchboard.open(linear(SHAPE, unit_quantiser=True, **options))


def write_pictures(folder, names, pictures=LAST, labels=Y):
    for number, (picture, label) in enumerate(zip(pictures, labels, strict=True)):
        (folder / names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / names[label] / f"{number}.PNG")
    (folder / names[0] / "._0.png").write_text("what macOS leaves behind")
    (folder / "README.txt").write_text("no picture")
    return folder


ARCHIVES = {
    "float64": {"inputs": UNIT, "labels": Y},
    "bytes, channels last": {"images": LAST, "targets": Y[:, None]},
    "two splits": {"x_train": UNIT[::-1], "y_train": Y, "x_test": UNIT, "y_test": np.eye(3)[Y]},
    "without names": {"arr_0": UNIT[:, None], "arr_1": Y.astype(float)},
    "named labels": {"x": UNIT, "y": np.array(list("cab"))[Y], "classes": np.array(list("cab"))},
}


@pytest.mark.parametrize("form", ARCHIVES)
def test_an_archive_scores_and_runs_alike(tmp_path, form):
    np.savez(path := tmp_path / "set.npz", **ARCHIVES[form])
    document = opened()
    assert document.evaluate(path).top1 == 0.75
    np.testing.assert_allclose(document.run(path)["y"].reshape(24, 3), SCORES, atol=1e-4)


@pytest.mark.parametrize("batch", ["N", 5])
def test_an_open_batch_and_one_that_does_not_divide_the_set(batch):
    found = opened(batch=batch).evaluate(UNIT, labels=Y)
    assert (found.samples, found.top1) == (24, 0.75)


@pytest.mark.parametrize(
    ("arrays", "is_quantised", "flag", "answer"),
    [
        ({"a": UNIT[::-1], "b": UNIT, "labels": Y}, True, "array", "b"),
        ({"x": UNIT, "fine_labels": Y, "coarse_labels": 0 * Y}, True, "labels", "fine_labels"),
        ({"x": LAST.reshape(24, -1), "y": Y}, True, "layout", "NHWC"),
        ({"x": PIXELS, "y": Y}, False, "scaling", "0..1"),
        ({"x": UNIT, "y": Y + 1}, True, "classes", "by-number"),
        ({"x": UNIT, "y": np.array(list("cab"))[Y]}, True, "classes", "c,a,b"),
    ],
)
def test_an_ambiguity_names_the_flag_that_settles_it(
    cli, tmp_path, arrays, is_quantised, flag, answer
):
    onnx.save(linear(SHAPE, unit_quantiser=is_quantised), file := tmp_path / "m.onnx")
    np.savez(path := tmp_path / "set.npz", **arrays)
    status, output, errors = cli("evaluate", file, "--data", path, "--json")
    assert (status, output) == (2, "") and f"--{flag}" in errors and answer in errors
    status, output, _ = cli("evaluate", file, "--data", path, f"--{flag}", answer, "--json")
    assert (status, json.loads(output)["top1"]) == (0, 0.75)


def test_values_that_are_not_bytes_are_not_scaled_as_bytes():
    with pytest.raises(stitchboard.InputError, match=r"from 0 to 15, .* tells apart only"):
        opened().evaluate(PIXELS // 16, labels=Y)
    signed = opened()
    signed.set_constant("scale", 1.0)
    signed.set_attribute("#0", "signed", 1)
    with pytest.raises(stitchboard.InputError, match="only those from -128 to 127"):
        signed.evaluate(PIXELS, labels=Y)
    as_given = stitchboard.open(linear(SHAPE)).run({"x": PIXELS})["y"]
    np.testing.assert_allclose(as_given, 255 * SCORES, atol=0.01)


@pytest.mark.parametrize(
    ("options", "real"),
    [
        ({"scaling": "-1..1"}, 2 * UNIT - 1),
        ({"scaling": "-128..127"}, PIXELS - 128.0),
        ({"scaling": "0..1", "bgr": True}, UNIT[:, ::-1]),
        (
            {"scaling": "imagenet"},
            ((LAST / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).transpose(0, 3, 1, 2),
        ),
    ],
)
def test_the_scalings(options, real):
    document = stitchboard.open(
        model([node("Identity", "x", "y")], {"x": [1, *SHAPE]}, {"y": None})
    )
    for given in (LAST, UNIT):
        np.testing.assert_allclose(document.run(given, **options)["y"], real, atol=1e-5)


def test_a_folder_of_pictures(tmp_path):
    folder = write_pictures(tmp_path / "set" / "test", ["ant", "bee", "cat"])
    assert opened().evaluate(folder).top1 == 0.75
    with pytest.raises(stitchboard.InputError, match="holds test, which are not classes"):
        opened().evaluate(folder.parent)
    (folder / "bee" / "bad.jpg").write_bytes(b"\xff\xd8\xff")
    with pytest.raises(stitchboard.InputError, match=r"bad\.jpg cannot be read"):
        opened().evaluate(folder)


def test_numbered_folders_may_have_been_sorted_as_text(tmp_path):
    folder = write_pictures(tmp_path, sorted(map(str, range(12))), labels=np.arange(24) % 12)
    document = opened(classes=12)
    with pytest.raises(stitchboard.InputError, match="by-number, alphabetical"):
        document.evaluate(folder)
    answers = (UNIT.reshape(24, -1) @ weights(240, 12)).argmax(1)
    expected = np.zeros((12, 12), int)
    np.add.at(expected, (np.arange(24) % 12, answers), 1)
    assert np.array_equal(document.evaluate(folder, classes="alphabetical").confusion, expected)


@pytest.mark.parametrize(
    "passes",
    [
        {"merge-input-scaling": {}, "append-topk": {"k": 2}},
        {"quantize-input": {"min": 0, "max": 1, "type": "int8"}},
        {"quantize-input": {"min": 0, "max": 1}, "name-tensors": {}},
        {"merge-input-scaling": {}, "quantize-input": {"min": 0, "max": 255, "type": "int8"}},
    ],
)
def test_one_test_set_serves_a_later_stage_that_was_saved(tmp_path, passes):
    document = opened()
    for name, options in passes.items():
        document.apply(name, **options)
    document.save(tmp_path / "later.onnx")
    later = stitchboard.open(tmp_path / "later.onnx")
    for samples in (UNIT, LAST):
        np.savez(path := tmp_path / "set.npz", inputs=samples, labels=Y)
        for one, other in ((later, opened()), (opened(), later)):
            found = one.evaluate(path, reference=other)
            assert (found.top1, found.reference_top1, found.agreement) == (0.75, 0.75, 1)
            assert not one.diff(other, values=True, input=path).first_divergence


def test_a_scaling_for_each_channel_follows_a_transpose_into_an_extracted_part():
    nodes = [node("Transpose", "x", "t", perm=[0, 2, 3, 1]), node("Neg", "t", "y")]
    document = stitchboard.open(model(nodes, {"x": [1, *SHAPE]}, {"y": None}))
    document.apply("merge-input-scaling", mean="0.1,0.2,0.3", std="0.5")
    real = (LAST / 255 - (0.1, 0.2, 0.3)) / 0.5
    np.testing.assert_allclose(document.run(real)["y"], -real, atol=1e-5)
    proto = document.to_onnx()
    del proto.graph.node[:], proto.graph.value_info[:]
    proto.graph.node.extend(nodes)
    part = stitchboard.open(proto).extract(from_="t")
    assert np.array_equal(part.run(real)["y"], -LAST.astype(float))


def test_integers_of_unknown_meaning_are_not_guessed():
    proto = model([node("Flatten", "x", "y")], {"x": [1, 3]}, {"y": [1, 3]}, {}, {"x": "UINT8"})
    data = {"x": np.eye(3) / 2, "labels": [0, 1, 2]}
    with pytest.raises(
        stitchboard.InputError, match=r"does not say what those stand for.*0\.\.255"
    ):
        stitchboard.open(proto).evaluate(data)
    assert stitchboard.open(proto).evaluate(data, scaling="0..255").top1 == 1


def test_a_later_record_of_the_scaling_is_refused():
    document = opened()
    document.apply("merge-input-scaling")
    content = document.to_onnx().SerializeToString().replace(b'"version": 1', b'"version": 2')
    with pytest.raises(stitchboard.InputError, match="later Stitchboard"):
        stitchboard.open(onnx.load_from_string(content)).run(UNIT)


def test_typed_inputs_beside_a_file(cli, tmp_path):
    tokens = dict.fromkeys(("ids", "mask"), (TensorProto.INT64, ["batch", "length"]))
    proto = model([node("Mul", "ids mask", "y")], tokens, {"y": (TensorProto.INT64, None)})
    onnx.save(proto, file := tmp_path / "m.onnx")
    out = tmp_path / "out.npz"
    assert cli("run", file, "-o", out, "--feed", "ids=[101, 7 102]", "--feed", "mask=2")[0] == 0
    assert np.load(out)["y"].tolist() == [[202, 14, 204]]
    np.savez(path := tmp_path / "in.npz", ids=[[1, 2], [3, 4]])
    assert "no array called mask" in cli("run", file, "-o", out, "--input", path)[2]
    assert cli("run", file, "-o", out, "--input", path, "--feed", "mask=1,0;0,1")[0] == 0
    assert np.load(out)["y"].tolist() == [[1, 0], [0, 4]]
    np.savez(path, ids=[[1, 2], [4, 3]], labels=[1, 1])
    scored = stitchboard.open(file).evaluate(path, feed={"mask": 1})
    assert (scored.samples, scored.top1) == (2, 0.5)
    assert "not rows of numbers" in cli("run", file, "-o", out, "--feed", "ids=1,2;3")[2]


@pytest.mark.parametrize("other, top", [("clipped", 7.5), ("levels", 127.5)])
def test_a_clip_narrows_an_inputs_range_only_if_nothing_passes_it_by(other, top):
    nodes = [
        node("QuantizeLinear", "x step zero", "levels"),
        node("Clip", "levels zero most", "clipped"),
        node("DequantizeLinear", "clipped step zero", "y"),
        node("DequantizeLinear", f"{other} step zero", "z"),
    ]
    values = {"step": 0.5, "zero": np.array(0, np.uint8), "most": np.array(15, np.uint8)}
    proto = model(nodes, {"x": [1, 4]}, {"y": [1, 4], "z": [1, 4]}, values, opset=13)
    (port,) = ports_of(Analyser().analyse(load_bytes(proto.SerializeToString(), "forked")))
    assert port.span == (0, top)
