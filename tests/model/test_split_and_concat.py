import numpy as np
import pytest

from stitchboard.model.ir.datatypes import parse_datatype
from stitchboard.model.ops.finn.concat_and_lookup import Concat, Lookup
from stitchboard.model.ops.finn.layer import Style
from stitchboard.model.ops.finn.split import Split

INT4 = parse_datatype("INT4")


def concat(*types, parts=(2, 4)):
    values = {"ChannelsPerStream": parts, "inputDataTypes": types, "numInputVectors": (1, 3)}
    return Concat.read(Style.HLS, values | {"SIMD": 2})


def test_a_split_deals_out_the_channels_in_order():
    split = Split(Style.HLS, (2, 4), INT4, (1,), 2)
    parts = split.run([np.arange(6).reshape(1, 6)])
    assert [part.tolist() for part in parts] == [[[0, 1]], [[2, 3, 4, 5]]]
    assert (split.cycles, split.foldings[0].divisors) == (3, [1, 2])


@pytest.mark.parametrize(
    ("types", "result"),
    [(("UINT4", "INT2"), "INT5"), (("TERNARY", "TERNARY"), "INT2"), (("UINT2", "UINT3"), "UINT3")],
)
def test_a_folded_concat_gives_the_datatype_that_finn_does(types, result):
    assert concat(*types).streams_out[0].datatype.name == result


@pytest.mark.parametrize(
    ("types", "words"), [(("INT4",), "names 1 datatype"), (("INT4", "NT4"), "NT4 in")]
)
def test_a_concat_needs_a_datatype_for_each_stream(types, words):
    (fault,) = concat(*types).check_attributes()
    assert words in fault.message


@pytest.mark.parametrize(
    ("memory", "counts"),
    [("block", (0, 6, 0, 0)), ("distributed", (1280, 0, 0, 0)), ("ultra", (0, 0, 1, 0))],
)
def test_a_lookup_costs_its_kind_of_memory(memory, counts):
    table = Lookup(Style.HLS, 2000, 10, (1, 4), parse_datatype("UINT11"), INT4, None, memory)
    assert table.resources(False).counts == counts
