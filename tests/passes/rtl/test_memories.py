"""Deep tables in banks, buffers in UltraRAM, and thresholds that synthesis makes constant."""

import subprocess

import numpy as np
import pytest

from stitchboard.model.ir.datatypes import parse_datatype
from stitchboard.model.parts import find_part
from stitchboard.model.support.errors import Error
from stitchboard.passes.builtin.varying_bits import counted_bits, table_bits
from stitchboard.passes.rtl.sources import generate_design, write_design
from stitchboard.passes.simulation.simulate import SimulationSettings, simulate
from stitchboard.passes.simulation.synthesis import synthesise
from support.builders import layer, model, workspace
from support.simulation import needs_verilator, needs_yosys


def thresholding(name, levels, **more):
    own = {"NumChannels": len(levels), "PE": 1, "numSteps": levels.shape[1], "ActVal": 0, **more}
    own |= {"inputDataType": "UINT6", "weightDataType": "INT8", "outputDataType": "UINT4"}
    return layer("Thresholding_hls", f"{name} {name}_t", f"{name}_y", ram_style="block", **own)


def buffers(style, impl_style="vivado"):
    """A FIFO, a window, and a window that gives all its taps at once."""
    shapes = {"folded_shape": [1, 1, 10], "normal_shape": [1, 10], "dataType": "UINT8"}
    shapes |= {"impl_style": impl_style}
    own = {"IFMChannels": 2, "SIMD": 2, "IFMDim": [4, 6], "OFMDim": [3, 5], "Stride": [1, 1]}
    own |= {"ConvKernelDim": [2, 2], "Dilation": [1, 1], "ram_style": style}
    own |= {"inputDataType": "UINT8", "outputDataType": "UINT8"}
    nodes = [
        layer("StreamingFIFO_rtl", "a", "x", "queue", depth=5000, ram_style=style, **shapes),
        layer("ConvolutionInputGenerator_rtl", "b", "y", "window", **own),
        layer("ConvolutionInputGenerator_rtl", "c", "z", "parallel", parallel_window=1, **own),
    ]
    inputs = {"a": [1, 10], "b": [1, 4, 6, 2], "c": [1, 4, 6, 2]}
    proto = model(nodes, inputs, dict.fromkeys("xyz"), {}, dict.fromkeys(inputs, "UINT8"))
    return workspace(proto).analyse()


@needs_verilator
def test_tables_in_banks_give_the_right_words_under_stalls(tmp_path):
    random = np.random.default_rng(0)
    constants = {
        "w": np.float32(random.integers(-64, 64, (50, 50))),  # the last bank is not full
        "few_t": np.float32(random.integers(0, 64, (2560, 1))),
        "many_t": np.sort(np.float32(random.integers(0, 64, (320, 15)))),
    }
    own = {"inputDataType": "UINT6", "weightDataType": "INT7", "outputDataType": "INT32"}
    nodes = [
        layer("MVAU", "x w", "y", MW=50, MH=50, PE=1, SIMD=1, noActivation=1, **own),
        *(thresholding(name, constants[f"{name}_t"]) for name in ("few", "many")),
    ]
    inputs = {"x": [1, 50], "few": [1, 2560], "many": [1, 320]}
    outputs, types = dict.fromkeys(("y", "few_y", "many_y")), dict.fromkeys(inputs, "UINT6")
    analysis = workspace(model(nodes, inputs, outputs, constants, types)).analyse()
    design = generate_design(analysis)
    dense, few, many = (block.module.parameters for block in design.netlist.layers)
    banks = dense["WEIGHT_BANKS"], few["THRESHOLD_BANKS"], many["THRESHOLD_BANKS"]
    assert banks == (5, (5,), (1, 1, 1, 5))

    feeds = {name: np.float32(random.integers(0, 64, (3, inputs[name][1]))) for name in inputs}
    result = simulate(analysis, feeds, SimulationSettings(stall_percent=40))
    expected = {
        f"{name}_y": (feeds[name][..., None] >= constants[f"{name}_t"]).sum(-1)
        for name in ("few", "many")
    }
    np.testing.assert_equal(dict(result.outputs), {"y": feeds["x"] @ constants["w"], **expected})
    write_design(design, tmp_path)
    lint = ["verilator", "--lint-only", "-Wall", "-f", "files.f"]
    assert subprocess.run(lint, cwd=tmp_path, capture_output=True, text=True).stderr == ""


@needs_verilator
def test_buffers_in_ultraram_are_right_under_stalls():
    result = simulate(buffers("ultra"), settings=SimulationSettings(stall_percent=40))
    assert result.exact, result.verdict


@needs_yosys
def test_yosys_builds_ultraram_where_the_part_has_it():
    result = synthesise(analysis := buffers("ultra"), find_part("KV260"))
    own = [block for block in result.blocks if not block.is_added]
    # 80 bits in each of two banks of 4,096 words take three blocks of 72 bits.
    assert [(b.counts["URAM"], b.estimate["URAM"]) for b in own] == [(3, 3), (1, 1), (1, 1)]
    assert result.total["BRAM_18K"] == result.estimate["BRAM_18K"] == 0
    with pytest.raises(Error, match=r"Pynq-Z2 has no UltraRAM.*queue, window, parallel"):
        synthesise(analysis, find_part("Pynq-Z2"))


@needs_yosys
def test_a_deep_memory_with_one_address_is_made_of_luts_on_ultrascale():
    """The layer keeps its 512 inputs for the second channel."""
    own = {"inputDataType": "UINT4", "weightDataType": "INT2", "outputDataType": "INT16"}
    dense = layer("MVAU", "x w", "y", MW=512, MH=2, PE=1, SIMD=1, noActivation=1, **own)
    weights = {"w": np.float32(np.random.default_rng(0).integers(-2, 2, (512, 2)))}
    proto = model([dense], {"x": [1, 512]}, {"y": None}, weights, {"x": "UINT4"})
    total = synthesise(workspace(proto).analyse(), find_part("KV260")).total
    assert total["BRAM_18K"] == 0 and total["FF"] < 512 and total["LUT"] > 4 * 512 / 64


def test_a_fifo_ignores_a_ram_style_that_finn_ignores():
    queue = generate_design(buffers("ultra", "rtl")).netlist.blocks[0]
    assert queue.label == "queue" and not queue.module.parameters["ULTRA"]


def test_the_bits_that_vary_are_counted_by_word_and_by_lut():
    rising, same = np.arange(128), np.full(128, 5)
    found = counted_bits(np.stack([rising, same, rising[::-1]])[..., None])
    # Seven bits count to 127, and six of them vary within each of the two runs of 64.
    assert found == ((0, 0, 1), (7, 12, 2))


@pytest.mark.parametrize(("values", "columns"), [([3, 3], 0), ([-1, 0], 4), ([-8, 0], 1)])
def test_a_tables_bits_are_counted_within_its_datatype(values, columns):
    assert table_bits(np.float32(values), parse_datatype("INT4"), 1)[0].columns == columns
