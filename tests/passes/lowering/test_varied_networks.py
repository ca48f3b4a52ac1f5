"""Random networks of all the kinds that lowering knows, against qonnx and onnxruntime."""

import os

import pytest

import stitchboard
from support.quantised_networks import agree, feeds_for, is_near_tie, is_one_piece, outputs_of
from support.varied_networks import VariedNet

NETWORKS = int(os.environ.get("STITCHBOARD_RANDOM_NETWORKS", "16"))
STAGES = ("import-qonnx", "streamline", "to-hardware")


def lowered_and_checked(seed):
    """The lowered network. Only a value on a rounding tie excuses another output, and then
    verification must be able to follow it."""
    net = VariedNet(seed)
    export = net.build()
    document = stitchboard.open(export)
    for step in STAGES if seed % 4 == 0 else ["lower"]:
        assert not any("Stopped early" in line for line in document.apply(step, verify=False))
    samples = [feeds_for(export, number) for number in range(2)]
    differing = [own for own in samples if not agree(document.run(own), outputs_of(export, own))]
    assert all(is_near_tie(export, own) for own in differing)
    if differing or seed % 4 == 1:
        assert stitchboard.open(export).apply("lower")[-1].startswith("Verified")
    return net, document, len(differing)


@pytest.mark.parametrize("seed", range(NETWORKS))
def test_a_network_of_any_kind_keeps_its_outputs_and_is_whole_or_says_why(seed, record_property):
    net, document, tied = lowered_and_checked(seed)
    lowered = document.to_onnx()
    reasons = [item.message for item in document.check() if item.code == "lower.software"]
    is_whole = is_one_piece(lowered)
    record_property("outcome", (is_whole, tied, sorted(net.kinds), reasons))
    assert is_whole or reasons
    assert not any("Run lower" in text for text in reasons)
