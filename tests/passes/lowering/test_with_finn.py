"""Our lowered models in finn-plus."""

import pytest

import stitchboard
from support.builders import REFERENCE, needs_reference
from support.finn_plus import ask, needs_finn_plus

PART = "xczu7ev-ffvc1156-2-e"
FIGURES = ("cycles", "LUT", "BRAM_18K", "URAM", "DSP")

pytestmark = [needs_reference, needs_finn_plus]


@pytest.mark.parametrize("name", ["tfc_w2a2", "tfc_w1a1", "unsw_nb15"])
def test_finn_accepts_a_lowered_model_and_estimates_it_as_we_do(name):
    document = stitchboard.open(REFERENCE / "corpus" / f"{name}.qonnx.onnx")

    def compared():
        """finn-plus's op types, once its figures are found to be ours."""
        theirs = ask("designs.generate", document.to_onnx().SerializeToString(), PART, code=False)
        ours = document.estimate(part=PART)["nodes"]
        for key in FIGURES:
            assert [row[key] for row in ours] == [row[key] for row in theirs], key
        return [row["op_type"] for row in theirs]

    document.apply("lower")
    chosen = compared()
    document.apply("specialize", part=PART)
    nodes = document.to_onnx().graph.node
    assert [node.op_type for node in nodes if node.domain.startswith("finn.")] == chosen
    document.apply("auto-fold", part=PART, target_cycles=200)
    document.apply("minimize-bits")
    compared()
