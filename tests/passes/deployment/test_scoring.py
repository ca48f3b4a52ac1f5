"""score.py, on a design whose scores are its inputs."""

import subprocess
import sys
import warnings

import numpy as np
import pytest

import stitchboard
from support.builders import ROOT, model, node
from support.deployment import bitfile_in, echo, program_in, score_program, wire, written

QONNX = "qonnx.custom_op.general"
PIXELS = np.uint8([[250, 3, 9, 0], [1, 200, 0, 7], [5, 0, 30, 31], [0, 2, 90, 4], [9, 8, 7, 6]])
LABELS = np.array([0, 1, 2, 2, 0])  # the third is wrong
FOUR_OF_FIVE = "Top-1 accuracy: 80.00% (4 of 5)"


def classifier(*passes):
    quant = {"domain": QONNX, "signed": 0, "narrow": 0, "rounding_mode": "ROUND"}
    nodes = [
        node("Mul", "x full", "big"),
        node("Quant", "big one zero bits", "q", **quant),
        wire("q", "y", "UINT8", 2, 2),
    ]
    constants = {"full": 255.0, "one": 1.0, "zero": 0.0, "bits": 8.0}
    document = stitchboard.open(model(nodes, {"x": [1, 4]}, {"y": [1, 4]}, constants))
    for name in passes:
        document.apply(name)
    return document.to_onnx()


@pytest.fixture
def score(tmp_path, monkeypatch, capsys):
    def run(proto, *options, **arrays):
        written(proto, tmp_path)
        np.savez(tmp_path / "test.npz", **arrays)
        accelerator = program_in(tmp_path).Accelerator(transfer=echo)
        arguments = [str(tmp_path / "test.npz")] * bool(arrays) + [*options]
        status = score_program(monkeypatch).main(arguments, accelerator)
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    "passes", [(), ("merge-input-scaling",), ("merge-input-scaling", "append-topk")]
)
def test_the_exports_test_set_serves_each_stage(score, passes):
    status, said = score(classifier(*passes), "--batch", "2", inputs=PIXELS / 255, labels=LABELS)
    assert status == 0 and FOUR_OF_FIVE in said and "frames/s in transfers alone" in said


def test_pixels_are_the_integers_of_a_scaled_input_and_else_need_a_word(score):
    data = {"X_test": PIXELS.reshape(5, 2, 2), "y_test": np.eye(4)[LABELS]}
    assert FOUR_OF_FIVE in score(classifier("merge-input-scaling"), **data)[1]
    status, said = score(classifier(), **data)
    assert status == 1 and "--divide 255" in said
    assert FOUR_OF_FIVE in score(classifier(), "--divide", "255", **data)[1]


@pytest.mark.parametrize("passes", [(), ("merge-input-scaling",)])
@pytest.mark.parametrize(
    ("samples", "options", "words"),
    [
        (PIXELS / 255, ("--divide", "255"), "all near zero"),
        (PIXELS, ("--divide", "2"), "are large"),
        (PIXELS / 127.5 - 1, (), "run from -1 to 0.96"),
        (np.where(PIXELS, PIXELS / 255, np.nan), (), "hold NaN"),
    ],
)
def test_samples_on_another_scale_are_refused(score, passes, samples, options, words):
    status, said = score(classifier(*passes), *options, inputs=samples, labels=LABELS)
    assert status == 1 and words in said and "accuracy" not in said


def test_a_doubtful_scale_is_scored_on_request_and_a_senseless_divisor_never(score, capsys):
    status, said = score(classifier(), "--anyway", inputs=PIXELS / 127.5 - 1, labels=LABELS)
    assert status == 0 and "often negative" in said and "accuracy" in said
    for divisor in ("0", "-1", "nan"):
        with pytest.raises(SystemExit):
            score(classifier(), "--divide", divisor, inputs=PIXELS)
        assert "above 0" in capsys.readouterr().err


def test_the_driver_warns_of_another_scale_and_still_answers_as_the_model(tmp_path):
    written(classifier(), tmp_path)
    driver = program_in(tmp_path)
    accelerator = driver.Accelerator(transfer=echo)
    for x, words in ((PIXELS, "large"), (PIXELS / 64 - 1, "negative"), (PIXELS / 255**2, "zero")):
        with pytest.warns(driver.InputWarning, match=words):
            assert (accelerator.run(x) == np.rint(np.float32(x) * 255).clip(0, 255)).all()
    with warnings.catch_warnings(action="error"):
        for x in (PIXELS / 255, PIXELS / 200 - 0.05, np.zeros((1, 4)), np.zeros((0, 4))):
            accelerator.run(x)


def test_the_driver_warns_of_nan_and_of_bytes_where_the_range_is_not_known(tmp_path):
    nodes = [node("Greater", "x half", "b"), node("Cast", "b", "q", to=1)]
    nodes.append(wire("q", "y", "BINARY", 2, 2))
    written(model(nodes, {"x": [1, 4]}, {"y": [1, 4]}, {"half": 0.5}, {"q": "BINARY"}), tmp_path)
    driver = program_in(tmp_path)
    for x, words in ((np.full((1, 4), np.nan), "NaN"), (PIXELS, "bytes")):
        with pytest.warns(driver.InputWarning, match=words):
            assert (driver.Accelerator(transfer=echo).run(x) == (x > 0.5)).all()


def test_a_label_for_each_pixel_and_pictures_with_their_channels_last(score):
    shape = [1, 2, 3, 4]
    proto = model(
        [wire("x", "y", "UINT8", 4, 6, shape)], {"x": shape}, {"y": shape}, {}, {"x": "UINT8"}
    )
    pictures = np.random.default_rng(0).permutation(48).reshape(2, 3, 4, 2)
    labels = pictures.argmax(3)
    labels[0, 0] = 1 - labels[0, 0]
    assert "(20 of 24)" in score(proto, images=pictures, labels=labels)[1]


@pytest.mark.parametrize(
    ("arrays", "status", "words"),
    [
        ({}, 0, "frames/s in all, over 1,000 frames"),
        ({"x": PIXELS / 255}, 0, "No labels were found"),
        ({"a": PIXELS, "b": LABELS}, 1, "has the arrays ['a', 'b']"),
        ({"x": PIXELS / 255, "y": LABELS[:4]}, 1, "have [5, 4]"),
        ({"x": PIXELS[:, :3] / 255}, 1, "has the shape [3], but x takes [4]"),
        ({"x": PIXELS / 255, "y": LABELS.astype(str)}, 1, "Give a number for each"),
    ],
)
def test_other_test_sets_get_a_plain_answer(score, arrays, status, words):
    found = score(classifier(), **arrays)
    assert found[0] == status and words in found[1]


def test_it_runs_as_a_program_beside_the_driver(tmp_path):
    written(classifier(), tmp_path)
    np.savez(tmp_path / "test.npz", inputs=PIXELS / 255, labels=LABELS)
    board = "from mock_pynq import Board\nimport sys\nsys.modules['pynq'] = Board(lambda p, _: p)\n"
    (tmp_path / "driver/pynq.py").write_text(board)
    for suffix in (".bit", ".hwh"):
        bitfile_in(tmp_path).with_suffix(suffix).touch()
    command = [sys.executable, "driver/score.py", "test.npz"]
    place = {"PYTHONPATH": str(ROOT / "tests/support"), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=place, capture_output=True, text=True)
    assert FOUR_OF_FIVE in done.stdout, done.stderr
