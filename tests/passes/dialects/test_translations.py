"""Each layer that another FINN builds in another way, over random parameters."""

import os

import numpy as np
import pytest

import stitchboard
from stitchboard.model.ops.finn.dialects import Dialect, dialects_of
from stitchboard.passes.dialects.conversion import obstacles_to
from support.builders import attributes, problems
from support.finn_plus import ask, needs_finn_plus
from support.layer_zoo import Zoo

SEEDS = range(int(os.environ.get("STITCHBOARD_DIALECT_SEEDS", 1)))
KINDS = {
    "max_pool": 9, "downsampler": 4, "combine": 6, "concat": 3, "channelwise": 8, "duplicate": 2,
    "folded_concat": 3, "upsample": 3, "elementwise": 20, "reshape": 2, "converter": 6, "fifo": 2,
}  # fmt: skip


class SoundZoo(Zoo):
    """Without BIPOLAR streams, which FINN's layers misread whatever the dialect."""

    def pick(self, *choices):
        return super().pick(*(choice for choice in choices if choice != "BIPOLAR"))

    def _image(self, name, image):
        """Three beats to a pixel, since FINN cannot generate a window for a frame of one or two."""
        sizes = {"NumChannels": 6, "SIMD": self.pick(1, 2), "inputDataType": name}
        return ([1, *image, 6], name), sizes

    def square_upsample(self, turn):
        side, factor = self.between(1, 3), self.between(2, 3)
        stream, sizes = self._image("INT3", [side, 1 if turn else side])
        sizes |= {"HI": side, "WI": stream[0][2], "HO": side * factor}
        self.add("UpsampleNearestNeighbour", [stream], WO=1 if turn else side * factor, **sizes)

    def unlike_signs(self, turn):
        shape = [1, 2, 1, 4]
        self.add(
            f"Elementwise{('Add', 'Sub', 'AbsDiff')[turn]}", [(shape, "UINT4"), (shape, "INT3")],
            lhs_dtype="UINT4", rhs_dtype="INT3", out_dtype="INT32", PE=2, lhs_shape=shape,
            rhs_shape=shape, out_shape=shape,
        )  # fmt: skip


def zoo_for(seed, target):
    """The layers that `target` can have, and random inputs for them."""
    zoo = SoundZoo(seed)
    for kind, count in (KINDS | {"square_upsample": 2, "unlike_signs": 3}).items():
        for turn in range(count):
            getattr(zoo, kind)(turn)
    analysis = stitchboard.open(zoo.model())._workspace.analyse()
    refused = {name for names in obstacles_to(analysis, Dialect(target)).values() for name in names}
    zoo.nodes = [node for node in zoo.nodes if node.name not in refused]
    used = {name for node in zoo.nodes for name in (*node.input, *node.output)}
    for table in (zoo.inputs, zoo.outputs, zoo.constants, zoo.datatypes):
        for name in table.keys() - used:
            del table[name]
    feeds = {name: zoo.values(zoo.datatypes[name], shape) for name, shape in zoo.inputs.items()}
    return zoo.model(), feeds, {name.rpartition("_")[0] for name in refused}


def assert_equal(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name], name)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("target", ["v0.10", "dev", "finn-plus"])
def test_the_outputs_stay_there_and_back(seed, target):
    proto, feeds, refused = zoo_for(seed, target)
    assert len(proto.graph.node) > 50 and bool(refused) == (target == "v0.10")
    assert all(name.startswith(("Upsample", "Elementwise")) for name in refused)
    document = stitchboard.open(proto)
    expected = dict(document.run(feeds))
    for dialect in (target, "finn-plus" if target == "v0.10" else "dev"):
        document.apply("convert-dialect", to=dialect)
        assert all(dialect in dialects_of(node) for node in document._workspace.model.graph.nodes)
        assert problems(document.to_onnx()) == []
        assert_equal(dict(document.run(feeds)), expected)


@needs_finn_plus
@pytest.mark.parametrize("seed", SEEDS)
def test_finn_plus_computes_the_same_and_generates_code(seed):
    proto, feeds, _ = zoo_for(seed, "finn-plus")
    document = stitchboard.open(proto)
    expected = dict(document.run(feeds))
    document.apply("convert-dialect", to="finn-plus")
    document.apply("infer-shapes")
    data = document.to_onnx().SerializeToString()
    assert_equal(ask("designs.execute", data, feeds), expected)
    assert len(ask("designs.generate", data)) == len(document.to_onnx().graph.node)


def test_a_layer_keeps_its_folding_depths_and_place():
    zoo = Zoo(0)
    zoo.add(
        "StreamingMaxPool_hls", [([1, 8, 1, 6], "INT3")], ImgDim=[8, 1], PoolDim=[2, 1], PE=3,
        NumChannels=6, dataType="INT3", inFIFODepths=[40], outFIFODepths=[50], slr=1,
        ipgen_path="/stale", cycles_estimate=24,
    )  # fmt: skip
    document = stitchboard.open(zoo.model())
    document.apply("convert-dialect", to="dev")
    window, pool = map(attributes, document.to_onnx().graph.node)
    assert (window["SIMD"], window["inFIFODepths"], window["slr"]) == (3, [40], 1)
    assert (pool["PE"], pool["outFIFODepths"], pool["slr"]) == (3, [50], 1)
    assert pool["cpp_interface"] == b"hls_vector" and "ipgen_path" not in pool
    document.apply("convert-dialect", to="v0.10")
    (back,) = document.to_onnx().graph.node
    own = attributes(back)
    assert back.name == "StreamingMaxPool_hls_0"
    assert (own["PE"], own["inFIFODepths"], own["outFIFODepths"]) == (3, [40], [50])
