"""Array files as people save them."""

import io
import zipfile

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto

import stitchboard
from stitchboard.model.formats.arrays import array_names, read_arrays
from stitchboard.model.support.progress import Progress
from stitchboard.passes.execution.inputs import random_inputs
from stitchboard.passes.samples.reading import Reading
from stitchboard.passes.samples.request import RunRequest, Source, gather, read_inputs
from support.builders import model, node, workspace

X = np.float32([[0, 1, 1], [1, 0, 0]])
FORMS = {
    "plain": X,
    "fortran": np.asfortranarray(X),
    "big-endian": X.astype(">f4"),
    "both": np.asfortranarray(X.astype(">i8")),
    "float64": X.astype(np.float64),
    "bool": X.astype(bool),
}
WRITERS = {
    "é x.npy": np.save,
    "X.NPY": np.save,
    "unnamed.npz": np.savez,
    "X.NPZ": lambda file, values: np.savez_compressed(file, x=values, notes=np.array([{}])),
    "no suffix": lambda file, values: np.lib.format.write_array(file, values, version=(3, 0)),
}


def analysed(**inputs):
    return workspace(model([node("Neg", "x", "y")], inputs, {"y": None})).analyse()


def inputs_in(analysis, path):
    return read_inputs(analysis, path, Reading(), Progress()).values


def saved(path, write, values):
    with path.open("wb") as stream:
        write(stream, values)
    return path


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_values(tmp_path, form, name):
    path = saved(tmp_path / name, WRITERS[name], FORMS[form])
    values = inputs_in(analysed(x=[2, 3]), path)["x"]
    assert values.tolist() == X.tolist() and values.dtype.isnative and values.flags.c_contiguous


@pytest.mark.parametrize("values", [FORMS["both"], np.float64(2)])
def test_a_run_in_a_folder_with_spaces_and_accents(tmp_path, cli, values):
    (folder := tmp_path / "données d'essai").mkdir()
    onnx.save(
        model([node("Neg", "x", "y")], {"x": [*values.shape]}, {"y": None}), folder / "m.onnx"
    )
    path = saved(folder / "X.NPZ", WRITERS["X.NPZ"], values)
    assert cli("run", folder / "m.onnx", "--input", path, "-o", folder / "Y.NPZ")[0] == 0
    assert np.load(folder / "Y.NPZ")["y"].tolist() == (-values).tolist()


def test_a_large_array_and_an_empty_one(tmp_path):
    large = np.arange(3_000_000, dtype=np.int32).reshape(1000, -1).T
    np.savez(tmp_path / "a.npz", large=large, empty=np.ones((0, 3)), text=np.array(["é"], ">U2"))
    found = read_arrays(tmp_path / "a.npz")
    assert np.array_equal(found["large"], large)
    assert (found["empty"].shape, found["text"].tolist()) == ((0, 3), ["é"])


def zipped(file, values, name="x.npy", method=zipfile.ZIP_STORED):
    np.save(content := io.BytesIO(), values)
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.writestr(name, content.getvalue())
        archive.writestr("__MACOSX/._x.npy", "")


def test_an_archive_made_by_hand(tmp_path):
    path = saved(tmp_path / "a.zip", zipped, X)
    assert array_names(path) == ["x"] and read_arrays(path)["x"].tolist() == X.tolist()


@pytest.mark.parametrize(
    ("write", "values", "words"),
    [
        (np.save, X.astype(ml_dtypes.bfloat16), "bfloat16.*astype"),
        (np.save, np.zeros(2, "f4,i4"), "records"),
        (np.save, np.uint32([0x110000]).view("U1"), "damaged"),
        (np.save, {"x": X}, "pickled"),
        (np.savetxt, X, "not an array file"),
        (lambda file, values: zipped(file, values, "archive/data.pkl"), X, "torch.save"),
        (lambda file, values: zipped(file, values, method=zipfile.ZIP_BZIP2), X, "not packed"),
    ],
)
def test_a_refusal_names_the_cause(tmp_path, write, values, words):
    with pytest.raises(stitchboard.InputError, match=words):
        read_arrays(saved(tmp_path / "a.npz", write, values))


def test_a_changed_byte_in_an_archive_is_noticed(tmp_path):
    path = saved(tmp_path / "a.npz", np.savez, np.full(9000, 7, np.uint8))
    path.write_bytes(path.read_bytes().replace(bytes([7] * 99), bytes([8] * 99), 1))
    with pytest.raises(stitchboard.InputError, match="damaged"):
        read_arrays(path)


def test_which_array_an_input_gets(tmp_path):
    two = analysed(x=[2, 3], k=[2, 3])
    np.save(unnamed := tmp_path / "a.npy", X)
    np.savez(named := tmp_path / "a.npz", other=X, short=X[0, :2])
    assert inputs_in(analysed(x=[2, 3]), named)["x"].tolist() == X.tolist()
    with pytest.raises(stitchboard.InputError, match="without a name"):
        inputs_in(two, unnamed)
    with pytest.raises(
        stitchboard.InputError, match=r"no array of a shape that fits.* It has other"
    ):
        inputs_in(analysed(x=[2, 5]), named)


def test_the_window_gives_each_input_its_own_source(tmp_path):
    np.savez(path := tmp_path / "a.npz", one=X, other=-X)
    chosen = RunRequest({"x": Source(path, Reading(array=("other",))), "k": Source("1 2 3; 4 5 6")})
    found = gather(analysed(x=[2, 3], k=[2, 3]), chosen, Progress()).values
    assert (found["x"].tolist(), found["k"].tolist()) == ((-X).tolist(), [[1, 2, 3], [4, 5, 6]])


@pytest.mark.parametrize("side", [0, 100_000])
def test_no_picture_for_an_absurd_shape(tmp_path, side):
    request = RunRequest({"x": Source(tmp_path / "a.png")})
    with pytest.raises(stitchboard.InputError, match="pixels"):
        gather(analysed(x=[1, 3, side, side]), request, Progress())


def test_random_inputs_are_those_of_one_draw():
    shape = [3, 400_001]
    made = random_inputs(analysed(x=shape, k=(TensorProto.UINT8, shape)), 5)
    generator = np.random.default_rng(5)
    assert np.array_equal(made["x"], generator.uniform(-1, 1, shape).astype(np.float32))
    assert np.array_equal(made["k"], generator.integers(0, 256, shape))


@pytest.mark.parametrize("shape", [[2**20, 2**20], [0, 2**62, 2**62], [1] * 65])
def test_no_random_values_for_an_absurd_shape(shape):
    with pytest.raises(stitchboard.InputError, match=r"too large|no array can be"):
        random_inputs(analysed(x=shape))
