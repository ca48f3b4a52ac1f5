import os
from dataclasses import replace

import numpy as np
import onnx
import pytest

import stitchboard
from stitchboard.app.workspace import Workspace
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.parts import find_part
from stitchboard.model.support.errors import InputError, ToolError
from stitchboard.model.support.progress import Cancelled, Progress
from stitchboard.passes.rtl.preflight import NotBuildable
from stitchboard.passes.rtl.sources import generate_design
from stitchboard.passes.simulation import cell_counts
from stitchboard.passes.simulation.cell_counts import count_cells
from stitchboard.passes.simulation.simulate import SimulationSettings, simulate
from stitchboard.passes.simulation.synthesis import synthesise
from support.builders import (
    LAYERS,
    REFERENCE,
    attributes,
    layer,
    model,
    needs_reference,
    node,
    workspace,
)
from support.simulation import dense_chain, needs_verilator, needs_yosys, residual

pytestmark = needs_verilator
SAMPLES = np.float32(np.random.default_rng(1).integers(-8, 8, (7, 8)))
NETWORKS = ["tfc_w1a1", "tfc_w2a2_topk", "unsw_nb15", "kws_w3a3"]
NETWORKS += ["cnv_w1a1", "mobilenet_w4a4", "resnet_w4a4"]


def run(proto, inputs=None, progress=None, **settings):
    return simulate(workspace(proto).analyse(), inputs, SimulationSettings(**settings), progress)


def test_outputs_cycles_and_shares_of_a_dense_chain():
    proto, by_hand = dense_chain()
    result = run(proto, {"x": SAMPLES})
    assert result.exact and np.array_equal(result.outputs["y"], by_hand(SAMPLES))
    assert (result.cycles_per_frame, result.estimated_cycles, result.estimated_latency) == (
        12,
        12,
        20,
    )
    assert 20 < result.latency_cycles < 40
    first, second = (layer[3:] for layer in result.layers)
    assert first == (1, 0, 0) and second == pytest.approx((8 / 12, 4 / 12, 0))
    assert [fifo.peak for fifo in result.fifos[:2]] == [4, 1]


def test_wide_products_are_exact_and_as_fast():
    wide, by_hand = dense_chain(inputDataType="INT9")
    del wide.graph.quantization_annotation[:]
    result = run(wide, {"x": SAMPLES * 32})
    assert result.exact and np.array_equal(result.outputs["y"], by_hand(SAMPLES * 32))
    assert result.cycles_per_frame == 12


def test_a_slow_reader_blocks_the_layer_before_it():
    result = run(dense_chain(PE=12, SIMD=8)[0])  # 1 cycle, before a layer of 8
    assert result.exact and result.cycles_per_frame == 8
    assert result.layers[0][3:] == pytest.approx((1 / 8, 0, 7 / 8))


def test_other_weights_need_no_new_build():
    run(dense_chain()[0])
    (proto, by_hand), progress = dense_chain(seed=5), Progress()
    result = run(proto, {"x": SAMPLES}, progress)
    assert np.array_equal(result.outputs["y"], by_hand(SAMPLES))
    assert not any("Compiling" in line.text for line in progress.log.lines())


def damage(monkeypatch, change):
    def damaged(*arguments, **options):
        design = generate_design(*arguments, **options)
        files = dict(design.files)
        change(files, "stitched_design_u1_first_weights.mem")
        return replace(design, files=files)

    monkeypatch.setattr("stitchboard.passes.simulation.simulate.generate_design", damaged)


def test_a_mismatch_names_the_first_wrong_layer(monkeypatch):
    damage(monkeypatch, lambda files, name: files.update({name: "5555\n" + files[name][5:]}))
    proto, by_hand = dense_chain()
    result = run(proto, {"x": SAMPLES})
    assert not result.exact and "The first wrong layer is first: in frame" in result.verdict
    assert not np.array_equal(result.outputs["y"], by_hand(SAMPLES))


def test_an_output_type_that_overflows_is_found():
    with pytest.raises(NotBuildable, match=r"second: The sums .* outside outputDataType=INT3"):
        run(dense_chain("INT3")[0])
    types = {"inputDataType": "INT4", "paramDataType": "INT4", "outputDataType": "INT3"}
    scale = layer("ChannelwiseOp", "x k", "y", "second", Func="mul", NumChannels=8, PE=1, **types)
    proto = model([scale], {"x": [1, 8]}, {"y": None}, {"k": [5] * 8}, {"x": "INT4"})
    result = run(proto, {"x": SAMPLES})
    assert result.mismatch.label == "second" and "INT3 output cannot hold" in result.verdict


@pytest.mark.parametrize("change", [dict.pop, lambda files, name: files.update({name: "0000\n"})])
def test_a_missing_or_short_memory_file_is_an_error(monkeypatch, change):
    damage(monkeypatch, change)
    with pytest.raises(ToolError, match=r"memory file did not load.*u1_first_weights"):
        run(dense_chain()[0])


def test_inputs_outside_the_datatype_are_refused():
    with pytest.raises(InputError, match=r"x is INT4 \(-8 to 7\), which cannot hold 9"):
        run(dense_chain()[0], {"x": np.full((1, 8), 9, np.float32)})


def test_random_inputs_suit_a_layer_whose_input_has_no_annotation():
    proto = dense_chain()[0]
    del proto.graph.quantization_annotation[:]
    assert run(proto).exact


def test_the_cycle_limit_and_cancelling():
    result = run(dense_chain()[0], cycle_limit=100)
    assert (result.ending, result.cycles, result.exact, result.outputs) == ("limit", 100, False, {})
    progress = Progress()
    progress.log.listener = lambda line: setattr(progress, "cancelled", line.text == "Simulating")
    with pytest.raises(Cancelled):
        run(dense_chain()[0], progress=progress)


def test_the_waveform_shows_the_beats_that_went_in(tmp_path):
    run(dense_chain()[0], {"x": SAMPLES}, waveform=tmp_path / "w.vcd")
    header, changes = (tmp_path / "w.vcd").read_text().split("$enddefinitions $end")
    assert "$scope module u1_first $end\n$var wire 8 d1 in0_data $end" in header
    now, taken = {}, []
    for line in changes.split("\n"):
        if line == "0c" and now["v1"] == now["r1"] == "1":
            taken += [int(now["d1"][4:], 2), int(now["d1"][:4], 2)]
        elif line and line[0] != "#":
            value, key = line[1:].split() if line[0] == "b" else (line[0], line[1:])
            now[key] = value
    assert taken[: SAMPLES.size] == (SAMPLES % 16).ravel().tolist()


@pytest.mark.parametrize("is_partitioned", [False, True])
def test_software_computes_what_goes_in_and_what_follows(tmp_path, is_partitioned):
    proto, by_hand = dense_chain()
    middle = proto.graph.node
    if is_partitioned:
        onnx.save(proto, tmp_path / "child.onnx")
        middle = [node("StreamingDataflowPartition", "x", "y", domain=LAYERS, model="child.onnx")]
    outer = model(
        [node("Floor", "real", "x"), *middle, node("Neg", "y", "z")], {"real": [1, 8]}, {"z": None}
    )
    outer.graph.initializer.extend(proto.graph.initializer)
    onnx.save(outer, tmp_path / "outer.onnx")
    result = simulate(Workspace.open(tmp_path / "outer.onnx").analyse(), {"real": SAMPLES + 0.5})
    assert result.exact and list(result.outputs) == ["z"]
    assert np.array_equal(result.outputs["z"], -by_hand(SAMPLES))


def test_a_deadlock_names_its_fifos_and_sizing_mends_it():
    opened = workspace(residual(skip_fifo=4))
    stuck = simulate(opened.analyse())
    assert (stuck.ending, stuck.exact, stuck.cycles_per_frame) == ("deadlock", False, None)
    assert "Full: queue" in stuck.verdict
    assert "Empty: FIFO before input 0 of join" in stuck.verdict
    said = opened.do(RunPass("size-fifos")).notes[0]
    assert said.startswith("A frame takes 16 cycles (before: a deadlock). The FIFOs hold ")
    result = simulate(opened.analyse())
    assert result.exact and result.cycles_per_frame == 16
    main, skip = opened.find_node("join").get("inFIFODepths")
    assert main == 2 and 16 < skip < 40  # a vector, 8 turns at the thresholds, and the pipeline


def test_sizing_gives_nodes_to_a_model_that_has_fifo_nodes():
    proto = residual(skip_depth=4)
    proto.graph.node[0].input[0] = "queued"
    shapes = {"folded_shape": [1, 16, 1], "normal_shape": [1, 16], "dataType": "UINT2"}
    proto.graph.node.insert(0, layer("StreamingFIFO", "x", "queued", "queue", depth=500, **shapes))
    document = stitchboard.open(proto)
    document.apply("size-fifos")
    fifos = [n for n in document.to_onnx().graph.node if "FIFO" in n.op_type]
    assert [(n.input[0], attributes(n)["depth"] > 16) for n in fifos] == [
        ("x", False),
        ("skip", True),
    ]


@pytest.mark.parametrize(("kept", "package"), [([], "verilator"), (["verilator"], "g++")])
def test_a_missing_program_gives_the_install_line(monkeypatch, tmp_path, kept, package):
    for name in kept:
        (tmp_path / name).touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ToolError) as raised:
        run(dense_chain()[0])
    assert str(raised.value).endswith(f"install {package}")
    with pytest.raises(ToolError, match="install yosys"):
        synthesise(workspace(residual()).analyse(), find_part("ZCU104"))


@needs_yosys
def test_yosys_puts_deep_memories_in_block_ram():
    dense = layer(
        "MVAU", "x w", "y", "dense", MW=64, MH=64, PE=1, SIMD=1, noActivation=1,
        inputDataType="UINT2", weightDataType="INT4", outputDataType="INT16", outFIFODepths=[1024],
    )  # fmt: skip
    weights = np.float32(np.random.default_rng(0).integers(-8, 8, (64, 64)))
    proto = model([dense], {"x": [1, 64]}, {"y": None}, {"w": weights}, {"x": "UINT2"})
    progress = Progress()
    result = synthesise(workspace(proto).analyse(), find_part("xc7z020clg400-1"), progress)
    assert progress.fraction == 1
    assert [block.counts["BRAM_18K"] for block in result.blocks] == [0, 1, 1]  # 16 kbit each
    assert all(0 < block.counts["LUT"] < 200 for block in result.blocks)
    assert "7 series" in result.caption


def test_yosys_runs_are_shared_among_the_cores_that_may_be_used(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    sizes = []
    monkeypatch.setattr(cell_counts, "_run", lambda jobs, *_: sizes.append(len(jobs)) or {})
    jobs = [cell_counts._Job(None, {}, None, 1000)] * 8
    cell_counts._run_all(jobs, "yosys", cell_counts.SERIES_7, Progress())
    assert sizes == [4, 4]


def test_a_carry_chain_takes_a_lut_for_each_signal_that_comes_from_none():
    blif = """
.model blocks
.subckt adder
.cname b0
.end
.model adder
.subckt LUT2 I0=a I1=b O=sum
.subckt FDRE C=clk D=a Q=held
.subckt CARRY4 CI=$false DI[0]=a O[0]=y S[0]=sum S[1]=held S[2]=b S[3]=$false
.subckt RAM32M DIA[0]=a
.subckt RAMB36E1 DIADI[0]=a
.subckt DSP48E2 A[0]=a
.end
"""
    assert count_cells(blif) == {"b0": {"LUT": 7, "FF": 1, "BRAM_18K": 2, "URAM": 0, "DSP": 1}}


@needs_reference
@pytest.mark.parametrize(
    "name", NETWORKS if "STITCHBOARD_RTL_SEEDS" in os.environ else NETWORKS[1:2]
)
def test_finns_networks_are_exact_and_as_fast_as_estimated(name):
    opened = Workspace.open(REFERENCE / "corpus" / f"{name}.folded.onnx")
    answers = np.load(REFERENCE / "corpus" / f"{name}.io.npz")
    opened.do(RunPass("size-fifos"))
    result = simulate(opened.analyse(), {opened.model.graph.inputs[0].name: answers["folded.in"]})
    assert result.exact and np.array_equal(*result.outputs.values(), answers["folded.out"])
    assert result.cycles_per_frame <= 1.1 * result.estimated_cycles
