from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper

import stitchboard
from stitchboard.app.workspace import Workspace
from stitchboard.model.formats.loading import load_bytes
from stitchboard.model.support.progress import Progress
from stitchboard.resources.examples import hardware_cnn, quantised_export
from stitchboard.views.diagram.levels import OVERVIEW
from stitchboard.views.diagram.scene import build_scene
from support.builders import branching, calling, dense_pair, model, node, problems, tensors

WHOLE = dense_pair().SerializeToString()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (WHOLE[:200], "cut short"),
        (WHOLE[:1], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 5\n", "git lfs pull"),
        (b"hello there\n", "not an ONNX model: it is a text file"),
        (b"PK\x03\x04" + bytes(30), "zip archive"),
        (b"<!doctype html><html>", "web page"),
        (bytes(100), "not an ONNX model"),
    ],
)
def test_a_file_that_is_no_model_is_named_for_what_it_is(tmp_path, content, words):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(stitchboard.LoadError, match=words):
        stitchboard.open(tmp_path / "m.onnx")


def test_a_folder_a_missing_file_and_a_wrong_object(tmp_path):
    for source, words in (
        (tmp_path, "a folder"),
        (tmp_path / "x", "not exist"),
        (3, "Give a path"),
    ):
        with pytest.raises(stitchboard.LoadError, match=words):
            stitchboard.open(source)


def test_packed_and_sparse_constants_decode():
    proto = model([node("Identity", "x", "y")], {"x": [1]}, {"y": [1]})
    proto.graph.initializer.append(helper.make_tensor("q", TensorProto.INT4, [3], [-8, 0, 7]))
    proto.graph.initializer.add(
        name="raw", data_type=TensorProto.INT4, dims=[3], raw_data=b"\x08\x07"
    )
    values = helper.make_tensor("s", TensorProto.FLOAT, [2], [1.5, -2])
    indices = helper.make_tensor("", TensorProto.INT64, [2, 2], [0, 1, 1, 0])
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 2]))
    found = tensors(proto)
    assert found["q"].values == found["raw"].values == (-8, 0, 7)
    np.testing.assert_array_equal(found["s"].data.array(), [[0, 1.5], [-2, 0]])


def test_a_declared_size_is_checked_against_the_data():
    proto = model([node("Identity", "w", "y", "n")], {}, {"y": None})
    proto.graph.initializer.add(name="w", data_type=1, dims=[1 << 40], raw_data=bytes(4))
    assert problems(proto) == [("n", "tensor.data")]


def test_damage_in_an_attributes_unused_field_is_a_problem_of_its_node():
    # The reference to `slope` becomes a tensor that is no message, in a FLOAT attribute.
    damaged = calling().SerializeToString().replace(b"\xaa\x01\x05slope", b"\xaa\x00\x05slope")
    errors = Workspace(load_bytes(damaged, "damaged")).analyse().errors
    assert errors and all("bytes are damaged" in item.message for item in errors)


SAMPLES = [
    build().SerializeToString() for build in (branching, calling, hardware_cnn, quantised_export)
]


@settings(max_examples=400)
@given(
    st.sampled_from(SAMPLES),
    st.lists(st.tuples(st.integers(0, 2200), st.integers(0, 127)), min_size=1, max_size=3),
)
def test_damaged_bytes_are_refused_or_open_and_draw(content, changes):
    damaged = bytearray(content)
    for place, value in changes:
        damaged[place % len(damaged)] = value
    with suppress(stitchboard.LoadError):
        analysis = Workspace(load_bytes(bytes(damaged), "damaged")).analyse()
        for graph_id in analysis.model.scopes:
            scene = build_scene(
                analysis, graph_id, False, lambda _: (100, 40), Progress(), None, OVERVIEW
            )
            assert len(scene.boxes) == len(scene.cards)
