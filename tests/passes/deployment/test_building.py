"""The script against the stand-in Vivado, the preflight, and the output folder."""

import json
import shutil
import subprocess

import onnx
import pytest

from stitchboard.model.parts import Part, save_user_parts
from stitchboard.passes.stitching import vivado
from support.builders import dense_pair, model, node
from support.deployment import bitfile_in, prepared_for, wire, wires, written
from support.simulation import dense_chain, needs_verilator
from support.stitching import VIVADO, Build, misbehave, needs_tcl, recorded, write

pytestmark = needs_tcl


@pytest.fixture
def deploy(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(vivado, "_candidates", lambda: iter(()))

    def run(*options, proto=None, part="Pynq-Z2", proves=False):
        onnx.save(proto or dense_pair(), tmp_path / "m.onnx")
        options = (*options, *["--no-proof"] * (not proves))
        return cli("deploy", tmp_path / "m.onnx", "-o", tmp_path / "out", "--part", part, *options)

    return run


def by_hand(folder):
    command = [VIVADO, "-mode", "batch", "-source", folder / "build.tcl"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def moved(folder):
    """The folder elsewhere, after a check that nothing in it names where it was."""
    for file in filter(lambda path: path.is_file(), folder.rglob("*")):
        assert str(folder.parent).encode() not in file.read_bytes(), file
    return folder.rename(folder.with_name("else where [é]"))


@pytest.mark.parametrize("has_board_files", [True, False])
@pytest.mark.parametrize(
    ("part", "preset", "bits"),
    [("Pynq-Z2", "pynq-z2", 64), ("KV260", "kv260_som", 128), ("AUP-ZU3", "aup-zu3-8gb", 128)],
)
def test_a_moved_folder_builds_a_bitfile(
    tmp_path, monkeypatch, part, preset, bits, has_board_files
):
    if not has_board_files:
        monkeypatch.setenv("STANDIN_BOARDS", "")
    written(dense_pair(), tmp_path / "out", part, clock_ns=8)
    folder = moved(tmp_path / "out")
    done = by_hand(folder)
    assert done.returncode == 0, done.stdout
    assert bitfile_in(folder).is_file() and bitfile_in(folder).with_suffix(".hwh").is_file()
    design = recorded(folder)
    assert (
        preset in design["properties"].get("project", {}).get("board_part", "")
    ) == has_board_files
    dma, processor = (design["cells"][name]["config"] for name in ("axi_dma_0", "zynq_ps"))
    assert (dma["c_m_axis_mm2s_tdata_width"], dma["c_sg_length_width"]) == (str(bits), "26")
    assert [value for key, value in processor.items() if "FREQMHZ" in key] == ["125"]
    assert ["axi_dma_0/mm2s_prmry_reset_out_n", "accelerator_0/ap_rst_n"] in design["events"]["net"]


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("axi_dma:7.1", "axi_dma:7.2", "IP definition not found"),
        ("xck26-sfvc784-2LV-c", "xc7z020clg400-1", "has another part"),
        ("ip:zynq_ultra_ps_e}", "ip:processing_system7}", "IP definition not found"),
        ("bd_rule:zynq_ultra_ps_e", "bd_rule:processing_system7", "does not suit"),
        ("c_sg_length_width", "c_length_width", "Parameter does not exist"),
        ("c_sg_length_width {26}", "c_sg_length_width {27}", "out of the range"),
        ("c_include_sg {0}", "c_include_sg {1}", "is not connected"),
        ("M_AXI_GP1 {0}", "M_AXI_GP1 {1}", "M_AXI_HPM1_FPD' is not connected"),
        ("S_AXI_GP2 {1}", "S_AXI_GP2 {0}", "No pins matched"),
        ("mm2s_tdata_width {128}", "mm2s_tdata_width {64}", "TDATA_NUM_BYTES does not match"),
        ("m_axi_s2mm_data_width {128}", "m_axi_s2mm_data_width {64}", "wider than its memory port"),
        ("/peripheral_aresetn", "/peripheral_reset", "POLARITY does not match"),
        ("/pl_resetn0", "/pl_clk0", "Type mismatch"),
        ("/mm2s_prmry_reset_out_n", "/axi_resetn", "cannot drive"),
        ("/M_AXI_MM2S}", "/S_AXI_LITE}", "incompatible"),
        ("assign_bd_address", "", "not assigned"),
        ("add_files -norecurse $memories", "", "did not finish"),
        ("rtl/sb_gearbox.sv", "rtl/sb_fifo.sv", "did not finish"),
        (" -to_step write_bitstream", "", "no such file"),
        ("open_run impl_1", "", "No open design"),
    ],
)
def test_the_stand_in_refuses_a_wrong_script(tmp_path, right, wrong, complaint):
    written(dense_pair(), tmp_path, "KV260")
    script = tmp_path / "build.tcl"
    assert right in script.read_text()
    script.write_text(script.read_text().replace(right, wrong))
    done = by_hand(tmp_path)
    assert done.returncode == 1 and complaint in done.stdout
    assert not bitfile_in(tmp_path).exists()


@needs_verilator
def test_the_proof_comes_before_vivado_and_figures_by_layer_after(deploy, tmp_path):
    status, output, _ = deploy("--vivado", VIVADO, proto=dense_chain()[0], proves=True)
    assert status == 0 and output.index("Proven:") < output.index("Creating the project")
    assert (
        "first: 300 LUT" in output and "Timing is met." in output and "vivado -mode" not in output
    )
    for name in ("driver/*.bit", "driver/*.hwh", "deploy.log", "timing_*.rpt"):
        assert len(list((tmp_path / "out").glob(name))) == 1


@needs_verilator
def test_without_vivado_it_proves_writes_and_says_what_is_left(deploy, tmp_path):
    status, output, _ = deploy(proto=dense_chain()[0], proves=True)
    assert status == 0 and "Proven:" in output and "vivado -mode batch -source build.tcl" in output
    assert "is missed" not in output
    aimed = dense_chain()[0]
    aimed.metadata_props.add(key="stitchboard_target", value='{"version": 1, "fps": 9000000}')
    _, output, errors = deploy("--json", proto=aimed, proves=True)
    found = json.loads(output)
    assert "is missed: the design reaches 8,333,333" in errors and "Compile" in errors
    assert found["missed_target"] in errors
    assert (found["proven"], found["bitfile"], found["cycles_per_frame"]) == (True, None, 12)
    assert deploy("--vivado", tmp_path / "typo")[0] == 1


def test_without_verilator_no_hour_of_synthesis_starts(deploy, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    status, _, errors = deploy("--vivado", VIVADO, proves=True)
    assert status == 1 and "--no-proof" in errors and not (tmp_path / "out").exists()
    status, output, _ = deploy("--script-only", proves=True)
    assert status == 0 and "Not proven: Verilator is not installed" in output


@pytest.mark.parametrize(
    ("tcl", "words"),
    [
        (
            "set ::S(wns) -0.4; set ::S(worst) accelerator_0/inst/layers/u5_second",
            ["-0.400 ns", "96.2 MHz", "The worst path is in second"],
        ),
        ("set ::S(wns) -0.4; set ::S(worst) smartconnect_0/inst", ["outside the layers"]),
        ("set ::S(whs) -0.1", ["hold fails"]),
    ],
)
def test_missed_timing_fails_and_leaves_no_bitfile(deploy, tmp_path, monkeypatch, tcl, words):
    misbehave(monkeypatch, "open_run", tcl)
    status, _, errors = deploy("--vivado", VIVADO, proto=dense_chain()[0])
    assert status == 1 and all(word in errors for word in words), errors
    assert not list((tmp_path / "out").rglob("accelerator*.bit"))
    assert list(tmp_path.glob("out/failed_run/timing_*.rpt"))


def test_a_bitfile_stays_only_beside_its_own_design(deploy, tmp_path):
    assert deploy("--vivado", VIVADO)[0] == 0
    bit, other = bitfile_in(tmp_path / "out"), dense_pair(t1=[[0, 1, 2]] * 4)
    assert "and stays" in deploy("--script-only")[1] and bit.exists()
    status, _, errors = deploy("--script-only", proto=other)
    assert status == 0 and "replaces the bitfile" in errors and not bit.exists()


def test_a_design_is_built_by_hand_retrained_and_deployed_again(deploy, tmp_path, monkeypatch):
    folder, second, third = tmp_path / "out", *(dense_pair(t1=[[0, 1, n]] * 4) for n in (2, 3))

    def contents():
        return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}

    deploy()
    ours, first = contents(), bitfile_in(folder)
    assert by_hand(folder).returncode == 0
    assert json.loads(deploy("--json")[1])["bitfile"] == str(first)
    status, _, errors = deploy("--vivado", VIVADO)
    assert status != 0 and first.name in errors
    status, output, _ = deploy(proto=second)
    assert status == 0 and f"will not load driver/{first.name}" in output and "Build the" in output
    assert not bitfile_in(folder).exists()
    assert by_hand(folder).returncode == 0 and bitfile_in(folder).is_file()
    (folder / "vivado.jou").write_text("by hand")
    theirs = {file: data for file, data in contents().items() if file not in ours}
    misbehave(monkeypatch, "open_run", "close [open vivado.jou w]")
    assert deploy("--vivado", VIVADO, proto=third)[0] == 0 and bitfile_in(folder).is_file()
    assert len(list(folder.glob("driver/*.bit"))) == 3 and theirs.items() <= contents().items()


def test_a_project_that_the_user_has_worked_in_stays_whole(deploy, tmp_path):
    deploy("--vivado", VIVADO)
    (project,), bit = tmp_path.glob("out/*.xpr"), bitfile_in(tmp_path / "out")
    project.write_text("changed in Vivado")
    made = set(tmp_path.glob("out/vivado_*/**/*"))
    status, output, _ = deploy(proto=dense_pair(t1=[[0, 1, 2]] * 4))
    assert status == 0 and f"will not load driver/{bit.name}" in output
    assert project.read_text() == "changed in Vivado"
    assert made and made == set(tmp_path.glob("out/vivado_*/**/*"))


def test_a_design_that_is_too_large_is_refused_or_with_finns_layers_warned_of(deploy, tmp_path):
    figures = {"LUT": 20, "FF": 35200, "BRAM_18K": 120, "URAM": 0, "DSP": 80}
    save_user_parts([Part("xc7z010clg400-1", "Tiny", figures)])
    status, _, errors = deploy(part="Tiny")
    assert status == 1 and "do not fit Tiny" in errors and not (tmp_path / "out").exists()
    build = Build(tmp_path / "finn")
    options, proto = ("--finn-root", build.finn), build.chain()
    status, _, errors = deploy(*options, proto=proto, part="Tiny")
    assert status == 0 and "may not fit Tiny" in errors and "LUT of its 20" in errors
    assert "not fit" not in deploy(*options, proto=proto)[2]


def test_a_board_of_the_users_own(deploy, tmp_path):
    figures = {"LUT": 17600, "FF": 35200, "BRAM_18K": 120, "URAM": 0, "DSP": 80}
    save_user_parts(
        [Part("xc7z010clg400-1", "Zybo", figures), Part("xczu1cg-sbva484-1-e", "KV260", figures)]
    )
    for part in ("Zybo", "KV260", "xczu2cg-sfvc784-1-e"):
        assert deploy("--vivado", VIVADO, part=part)[0] == 0
        assert "board_part" not in recorded(tmp_path / "out")["properties"].get("project", {})


@pytest.mark.parametrize(
    ("options", "part", "complaint"),
    [
        ((), "U250", "U250 is no Zynq"),
        ((), "VCK190", "Choose Pynq-Z1"),
        (("--clock-ns", "3"), "Pynq-Z2", "from 4 to 1,000 ns"),
        (("--clock-ns", "0"), "KV260", "clock period"),
    ],
)
def test_a_target_that_cannot_work_is_refused(deploy, options, part, complaint):
    status, _, errors = deploy(*options, part=part)
    assert status == 2 and complaint in errors


def test_the_preflight_says_where_the_bus_is_too_slow_or_software_is_in_the_way(tmp_path):
    def found(proto, board="Pynq-Z2"):
        return {d.code: d.message for d in prepared_for(proto, board, tmp_path).diagnostics}

    said = found(wires(("UINT8", 16, 10)))["deploy.bus"]
    assert "5,000,000 frames/s, where the layers could do 10,000,000" in said
    assert not found(wires(("UINT8", 16, 10)), "KV260")
    assert "67,108,863" in found(wires(("UINT8", 64, 2**20)))["deploy.frame"]
    nodes = [wire("x", "a", "INT4", 1, 4), node("Neg", "a", "b"), wire("b", "y", "INT5", 1, 4)]
    assert "stitch.split" in found(model(nodes, {"x": [1, 4]}, {"y": None}, {}, {"x": "INT4"}))
    assert "stitch.no-layers" in found(model([node("Neg", "x", "y")], {"x": [1]}, {"y": [1]}))


def with_finns_ip(build, **attributes):
    proto = build.chain(**attributes)
    code = build.code("StreamingFIFO_rtl_0")
    write(code / "table.dat", "0\n")
    write(code / "Q_srl.v", 'module Q_srl; initial $readmemh("./table.dat", m); endmodule\n')
    proto.graph.node.append(node("Neg", "y", "z", "host"))
    proto.graph.output[0].name = "z"
    return proto


def test_finns_layers_go_inside_the_shell_and_move_with_the_folder(deploy, tmp_path):
    build = Build(tmp_path / "finn")
    status, _, errors = deploy(
        "--finn-root", build.finn, "--script-only", proto=with_finns_ip(build)
    )
    assert status == 0 and "FINN's IP is not simulated" in errors
    shutil.rmtree(tmp_path / "finn")
    folder = moved(tmp_path / "out")
    done = by_hand(folder)
    assert done.returncode == 0, done.stdout
    design = recorded(folder)
    assert design["cells"]["accelerator_0"]["module"] == "accelerator_shell"
    assert design["interface_connections"] >= {
        ("StreamingFIFO_rtl_0/in0_V", "accelerator_0/to_layers_0"),
        ("StreamingFIFO_rtl_1/out_V", "accelerator_0/from_layers_0"),
    }
    assert ["axi_dma_0/mm2s_prmry_reset_out_n", "MVAU_hls_0/ap_rst_n"] in design["events"]["net"]
    weights = design["cells"]["MVAU_hls_0/MVAU_hls_0_wstrm"]["config"]["INIT_FILE"]
    assert weights == str(folder / "finn/MVAU_hls_0/memblock.dat")
    (working,) = folder.glob("vivado_*.finn/StreamingFIFO_rtl_0/Q_srl.v")
    assert f'"{folder}/finn/StreamingFIFO_rtl_0/table.dat"' in working.read_text()


@needs_verilator
def test_built_in_layers_stand_in_for_finns_in_the_proof(deploy, tmp_path):
    build = Build(tmp_path / "finn")
    options = ("--finn-root", build.finn, "--vivado", VIVADO)
    status, output, _ = deploy(*options, proto=with_finns_ip(build), proves=True)
    assert status == 0 and "Proven, with built-in layers in place of FINN's" in output
    assert "MVAU_hls_0: 100 LUT" in output


def test_what_the_shell_cannot_serve_in_finns_layers(deploy, tmp_path):
    build = Build(tmp_path / "finn")
    proto = build.chain(runtime_writeable_weights=1)
    status, _, errors = deploy("--finn-root", build.finn, proto=proto)
    assert status == 1 and "MVAU_hls_0: The shell has no AXI-Lite" in errors
