"""Each module of the library against its numpy kernel, and under the linters.

STITCHBOARD_RTL_SEEDS=N tries N sets of random parameters instead of one.
"""

import os
import subprocess

import pytest

from stitchboard.model.ops.finn.sliding_window import SlidingWindow
from stitchboard.passes.rtl.sources import generate_design, write_design
from stitchboard.passes.simulation.simulate import SimulationSettings, simulate
from support.builders import ROOT, workspace
from support.layer_zoo import zoo
from support.simulation import dense_chain, needs_verilator, needs_yosys

SEEDS = range(int(os.environ.get("STITCHBOARD_RTL_SEEDS", 1)))


@pytest.fixture(scope="module", params=SEEDS)
def analysis(request):
    return workspace(zoo(request.param)).analyse()


@pytest.fixture(scope="module")
def written(analysis, tmp_path_factory):
    folder, design = tmp_path_factory.mktemp("zoo"), generate_design(analysis, "zoo")
    write_design(design, folder)
    return folder, design


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


def test_the_sample_uses_every_module(written):
    library = {path.name for path in (ROOT / "resources" / "rtl").glob("*.sv")}
    assert set(written[1].sources) == library | {"zoo.v"}


@needs_verilator
def test_every_layer_matches_its_kernel_with_and_without_stalls(analysis):
    speeds = []
    for percent in (0, 40, 85):
        result = simulate(
            analysis, settings=SimulationSettings(seed=percent, stall_percent=percent)
        )
        assert result.exact, f"{percent}% stalls: {result.verdict}"
        speeds.append(result.cycles_per_frame)
    assert speeds[0] < speeds[1] < speeds[2]


@needs_verilator
def test_layers_take_frames_back_to_back(analysis):
    """A window may wait while its lines fill, but stays within 10% of FINN's estimate."""
    for activity in simulate(analysis).layers:
        layer = analysis.node(activity.node).layer
        beats = max(layer.streams_in[0].beats, layer.streams_out[0].beats)
        is_window = isinstance(layer, SlidingWindow) and not layer.is_parallel
        assert activity.busy > (min(beats / layer.cycles, 1) / 1.1 if is_window else 0.99), activity


@needs_verilator
def test_verilator_finds_no_lint(written):
    found = run(written[0], "verilator", "--lint-only", "-Wall", "-f", "files.f")
    assert found == (0, ""), found[1]


@needs_yosys
def test_yosys_reads_it_and_finds_no_latch_or_loose_wire(written):
    folder, design = written
    script = (
        f"read_verilog -defer -sv {' '.join(design.sources)}; hierarchy -check -top zoo; proc; "
        "check -assert; select -assert-none t:$dlatch"
    )
    assert run(folder, "yosys", "-q", "-p", script) == (0, "")


BAD_PARAMETERS = {
    "sb_fifo": ({"DEPTH": 1}, "DEPTH must be at least 2"),
    "sb_converter": ({"COMMON_WIDTH": 16}, "must divide COMMON_WIDTH"),
    "sb_widen": ({"RATIO": 1}, "RATIO must be at least 2"),
    "sb_crop": ({"TOP": 7}, "must leave a pixel"),
    "sb_delay": ({"LENGTH": 0}, "LENGTH must be at least 1"),
    "sb_counter": ({"COUNT": 5, "BITS": 2}, "COUNT must be from 1"),
    "sb_elementwise": ({"OPERATION": 7}, "OPERATION must be from 0 to 6"),
    "sb_label_select": ({"K": 11}, "K must be from 1"),
    "sb_multipliers": ({"LANES": 5}, "must fit 25 bits"),
    "sb_products": ({"PLANES": 3}, "its number of PLANES"),
    "sb_table_read": ({"BANKS": 2}, "only block RAM has BANKS"),
    "sb_heap": ({"COUNT": 20}, "the sum of HEIGHTS"),
    "sb_dot": ({"PE": 3, "UNITS": 2}, "UNITS must divide PE"),
    "sb_window": ({"KERNEL_ROWS": 9}, "must fit the image"),
    "sb_parallel_window": ({"COLUMN_DILATION": 4}, "must fit the image"),
}


@needs_verilator
@needs_yosys
@pytest.mark.parametrize("module", BAD_PARAMETERS)
def test_a_bad_parameter_stops_elaboration(module):
    values, message = BAD_PARAMETERS[module]
    overrides = [f"-G{name}={value}" for name, value in values.items()]
    changes = " ".join(f"-chparam {name} {value}" for name, value in values.items())
    script = f"read_verilog -defer -sv {module}.sv; hierarchy -top {module} {changes}"
    for command in (
        ["verilator", "--lint-only", *overrides, f"{module}.sv"],
        ["yosys", "-q", "-p", script],
    ):
        status, output = run(ROOT / "resources" / "rtl", *command)
        assert status and f"{module}: " in output and message in output, output


@needs_yosys
def test_no_port_offers_or_takes_a_beat_in_reset(tmp_path):
    design = generate_design(workspace(dense_chain()[0]).analyse())
    write_design(design, tmp_path)
    script = (
        f"read_verilog -defer -sv {' '.join(design.sources)}; prep -flatten -top {design.top}; "
        "sat -seq 1 -ignore_unknown_cells -set ap_rst_n 0 "
        "-prove s_axis_0_tready 0 -prove m_axis_0_tvalid 0 -verify"
    )
    assert run(tmp_path, "yosys", "-qq", "-p", script)[0] == 0


def test_lanes_take_turns_at_as_few_threshold_units_as_keep_up():
    def units(simd):
        design = generate_design(workspace(dense_chain(SIMD=simd)[0]).analyse())
        return design.netlist.layers[0].module.parameters["UNITS"]

    # Four lanes give their sums every 8, 4, 2 and 1 cycles, and a hand-over takes one.
    assert [units(simd) for simd in (1, 2, 4, 8)] == [1, 2, 4, 4]
