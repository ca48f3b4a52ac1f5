"""Scores, against numpy's arithmetic and against those of trained networks."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
from PIL import Image

import stitchboard
from stitchboard.passes.rtl.sources import generate_design
from stitchboard.passes.simulation import bulk, simulate
from support.builders import REFERENCE, layer, model, needs_reference, node, workspace
from support.classifiers import DIGITS, DIGITS_TEST, labelled, linear, weights
from support.simulation import needs_verilator


def passing_on(shape, op_type="Identity"):
    return stitchboard.open(model([node(op_type, "x", "y")], {"x": [1, *shape]}, {"y": None}))


def test_ties_go_to_the_lower_class_as_in_topk():
    scores = np.float32([[0] * 8, [0] * 8, [0] * 8, range(8), range(8)])
    document, labels = passing_on([8]), [0, 4, 5, 3, 2]
    for k, top5 in ((0, 0.6), (5, 0.6), (1, None)):
        if k:
            document = passing_on([8])
            document.apply("append-topk", k=k)
        found = document.evaluate(scores, labels=labels)
        assert (found.top1, found.top5) == (0.2, top5)


def test_nan_is_never_right():
    found = passing_on([2], "Sqrt").evaluate(np.float32([[-1, 0], [1, 0]]), labels=[0, 0])
    assert (found.top1, found.top5) == (0.5, 0.5) and "NaN for 1 sample" in found.doubts[0]


@pytest.mark.parametrize("axis", [1, 3])
def test_a_label_for_each_pixel(axis):
    generator = np.random.default_rng(0)
    labels, answers = generator.integers(0, 3, (2, 6, 4, 5))
    scores = np.moveaxis(np.eye(3)[answers], -1, axis)
    document, right = passing_on(scores.shape[1:]), labels == answers
    for form in (labels, labels[:, None], np.eye(3)[labels]):
        assert document.evaluate(scores, labels=form).top1 == right.mean()
    labels[:, 0] = 255
    assert document.evaluate(scores, labels=labels).top1 == right[:, 1:].mean()


@pytest.mark.parametrize("op_type", ["Identity", "Sigmoid", "Sign"])
@pytest.mark.parametrize("labels", [[0, 0, 1, 0], [-1, -1, 1, -1], ["no", "no", "yes", "no"]])
def test_a_single_score(op_type, labels):
    logits = np.float32([[-2], [-0.3], [0.3], [2]])
    assert passing_on([1], op_type).evaluate(logits, labels=labels).top1 == 0.75


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ([0, 1, 2], "4 samples, but the labels are 3"),
        ([0, 1, 2, 7], r"4 labels \(0, 1, 2, 7\), and the model tells apart 3"),
        (["a", "b", "a", "b"], "name the classes"),
        ([0.5, 1, 2, 0], "not classes"),
        (np.eye(4), "one-hot labels have 4 classes, and the model has 3"),
        ([[1, 1, 0]] * 4, "cannot be scored against labels of 3"),
        (None, "no labels"),
    ],
)
def test_labels_that_do_not_fit(labels, words):
    with pytest.raises(stitchboard.InputError, match=words):
        passing_on([3]).evaluate(np.ones((4, 3)), labels=labels)


def test_labels_in_another_order_are_pointed_out():
    answers = np.arange(30) % 3
    found = passing_on([3]).evaluate(np.eye(3)[answers], labels=(answers + 1) % 3)
    assert found.top1 == 0 and "another order the model would score 100.0%" in found.doubts[0]


def test_agreement_and_error_without_labels(cli, tmp_path):
    samples = np.random.default_rng(0).normal(size=(2500, 6))  # more than a chunk
    coarse, exact = linear([6]), weights(6, 3)
    coarse.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(exact.round(), "w"))
    onnx.save(coarse, file := tmp_path / "a.onnx")
    onnx.save(linear([6]), reference := tmp_path / "b.onnx")
    np.save(data := tmp_path / "x.npy", samples)
    found = json.loads(cli("evaluate", file, "--data", data, "--reference", reference, "--json")[1])
    ours, theirs = samples @ exact.round(), samples @ exact
    assert (found["samples"], found["top1"], found["top5"]) == (2500, None, None)
    assert found["agreement"] == (ours.argmax(1) == theirs.argmax(1)).mean()
    noise = ((ours - theirs) ** 2).sum()
    assert found["sqnr_db"] == pytest.approx(10 * np.log10((theirs**2).sum() / noise), abs=1e-3)
    assert found["largest_difference"] == pytest.approx(np.abs(ours - theirs).max(), abs=1e-4)


def test_one_of_several_outputs():
    nodes = [node("MatMul", "x w", "a"), node("Neg", "a", "b"), node("Neg", "x", "c")]
    outputs = dict.fromkeys("ab")
    document = stitchboard.open(model(nodes, {"x": [1, 4]}, outputs, {"w": weights(4, 3)}))
    samples = np.random.default_rng(0).normal(size=(8, 4))
    with pytest.raises(stitchboard.InputError, match=r"--score.*a, b"):
        document.evaluate(samples, labels=labelled(samples))
    assert document.evaluate(samples, labels=labelled(samples), score="a").top1 == 0.75


@needs_verilator
def test_a_trained_network_keeps_its_score_into_rtl(cli, tmp_path):
    document = stitchboard.open(DIGITS)
    assert document.evaluate(DIGITS_TEST).top1 == 0.964
    for name in ("merge-input-scaling", "append-topk", "lower"):
        document.apply(name, verify=False)
    document.apply("auto-fold", part="Pynq-Z2", share=0.3)
    document.apply("partition")
    document.save(file := tmp_path / "hw.onnx")
    found = json.loads(cli("evaluate", file, "--data", DIGITS_TEST, "--rtl", "--json")[1])
    assert (found["samples"], found["top1"], found["exact"]) == (500, 0.964, True)
    child = stitchboard.open(tmp_path / "hw.partition_0.onnx")
    found = child.evaluate(DIGITS_TEST, reference=DIGITS)
    assert (found.top1, found.reference_top1, found.agreement) == (0.964, 0.964, 1)


@needs_reference
def test_a_trained_u_net():
    folder = REFERENCE / "networks"
    found = stitchboard.open(folder / "unet.onnx").evaluate(folder / "unet_test.npz")
    assert round(found.top1, 3) == 0.976


@needs_verilator
def test_wrong_rtl_gets_its_own_score_and_its_layer_is_named(monkeypatch):
    def negated_product(first_weight):
        types = {"inputDataType": "UINT4", "weightDataType": "INT2", "outputDataType": "INT8"}
        sums = layer("MVAU", "x w", "h", "sums", MW=2, MH=2, PE=1, SIMD=1, noActivation=1, **types)
        constants = {"w": np.float32([[first_weight, 0], [0, 1]])}
        return model([sums, node("Neg", "h", "y")], {"x": [1, 2]}, {"y": [1, 2]}, constants)

    faulty = generate_design(workspace(negated_product(0)).analyse())
    for module in (bulk, simulate):
        monkeypatch.setattr(
            module,
            "generate_design",
            lambda analysis, **_: replace(generate_design(analysis), files=faulty.files),
        )
    monkeypatch.setattr(bulk, "_MOST_IN_CHUNK", 3)
    samples, labels = np.float32([[0, 2], [5, 3], [0, 1], [4, 6]] * 5), [0, 1, 0, 0] * 5
    document = stitchboard.open(negated_product(1))
    assert document.evaluate(samples, labels=labels).top1 == 1
    found = document.evaluate(samples, labels=labels, rtl=True)
    assert (found.top1, found.wrong.tolist()) == (0.75, [1, 5, 9, 13, 17])
    assert (found.exact, found.differing, found.first_wrong_layer) == (False, 10, "sums")


@pytest.mark.parametrize("is_merged", [False, True])
def test_samples_of_another_scale_get_a_warning_or_a_question(is_merged):
    document = stitchboard.open(linear([8, 8], unit_quantiser=True))
    if is_merged:
        document.apply("merge-input-scaling")
    digits = np.random.default_rng(0).integers(0, 17, (40, 8, 8))
    unit = digits / 16
    labels = labelled(np.rint(unit * 255))
    assert document.evaluate(unit, labels=labels).doubts == []
    normalised = (unit - 0.3) / 0.38
    share = np.mean((normalised < 0) | (normalised > 1))
    assert f"{share:.0%} of the values" in document.evaluate(normalised, labels=labels).doubts[0]
    with pytest.raises(stitchboard.InputError, match=r"one of: 0\.\.16, "):
        document.evaluate({"digits": digits, "labels": labels})
    found = document.evaluate(digits, labels=labels, scaling="0..16")
    assert (found.top1, found.doubts) == (0.75, [])
    assert "a small part" in document.evaluate(digits, labels=labels, scaling="0..1").doubts[0]
    with pytest.raises(stitchboard.InputError, match="run from 0 to 16"):
        document.evaluate(digits, labels=labels, scaling="0..15")


@pytest.mark.parametrize(("mode", "ending"), [("L", ""), ("P", "_mask"), ("RGB", "")])
def test_a_folder_of_masks_is_matched_by_name(mode, ending, tmp_path):
    labels, answers = np.random.default_rng(0).integers(0, 3, (2, 12, 4, 5), np.uint8)
    labels[:, 0, 0] = 255
    images, masks = tmp_path / "images", tmp_path / "masks"
    images.mkdir(), masks.mkdir()
    Image.new("L", (5, 4)).save(masks / "0 spare.png")
    for at in range(12):
        Image.fromarray(np.eye(3, dtype=np.uint8)[answers[at]] * 255).save(images / f"{at}.bmp")
        mask = Image.fromarray(labels[at]).convert(mode)
        if mode == "P":
            mask.putpalette(bytes(range(256))[::-1] * 3)
        mask.save(masks / f"{at}{ending}.png")
    document = passing_on([3, 4, 5])
    found = document.evaluate(images, labels=masks, scaling="0..1")
    assert found.top1 == (labels == answers)[labels != 255].mean()
    Image.new("RGB", (5, 4), "red").save(masks / f"7{ending}.png")
    with pytest.raises(stitchboard.InputError, match="it has colours"):
        document.evaluate(images, labels=masks, scaling="0..1")
    (masks / f"7{ending}.png").unlink()
    with pytest.raises(stitchboard.InputError, match=r"no mask for 7\.bmp"):
        document.evaluate(images, labels=masks, scaling="0..1")
