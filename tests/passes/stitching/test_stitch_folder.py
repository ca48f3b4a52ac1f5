"""What stitching does to the user's files, in the output folder and in FINN's build."""

import os
import shutil
import subprocess
import sys

import onnx
import psutil
import pytest

from support.builders import dense_pair
from support.stitching import VIVADO, Build, metadata_of, misbehave, needs_tcl, recorded, write

pytestmark = needs_tcl
PLANTED = (
    "rtl/bench.sv", "ip/core/core.xci", "ip/src/mine.v", "ip/sim/tb.v", "failed_run/notes.txt",
    "finn_vivado_stitch_proj.srcs/pins.xdc", "finn_vivado_stitch_proj.zip", "vivado.log",
)  # fmt: skip


@pytest.fixture
def build(tmp_path):
    return Build(tmp_path)


def files_in(folder):
    found = {file.relative_to(folder).as_posix(): file for file in folder.rglob("*")}
    return {name: file.read_bytes() for name, file in found.items() if file.is_file()}


def by_hand(script, cwd):
    command = [VIVADO, "-mode", "batch", "-source", script]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def test_the_users_files_outlast_every_kind_of_run(build, cli, monkeypatch):
    assert build.stitch(cli, dense_pair(), "--script-only")[0] == 0
    planted = [write(build.output / name, name) for name in PLANTED]
    for options in ((), ("--vitis",), ("--script-only",), ()):
        assert build.stitch(cli, dense_pair(), *options)[0] == 0
    assert not (build.output / "finn_design.dcp").exists()
    misbehave(monkeypatch, "ipx::save_core", "exit 1")
    assert build.stitch(cli, dense_pair())[0] == 1
    assert [file.read_text() for file in planted] == list(PLANTED)


def test_the_result_names_only_files_that_are_there(build, cli):
    assert build.stitch(cli, dense_pair())[0] == 0
    listed = (build.output / "all_verilog_srcs.txt").read_text().splitlines()
    assert str(build.output / "rtl/layers_of_finn_design.v") in listed
    assert all(map(os.path.isfile, listed))
    assert metadata_of(build.output / "stitched.onnx")["wrapper_filename"] in listed


@pytest.mark.parametrize(
    "name",
    [
        "make_project.tcl",
        "stitch.log",
        "ip/component.xml",
        "rtl/files.f",
        "finn_vivado_stitch_proj.xpr",
    ],
)
def test_an_edited_product_is_refused_by_name_before_vivado_starts(build, cli, name):
    assert build.stitch(cli, dense_pair())[0] == 0
    write(build.output / name, "edited")
    before = files_in(build.output)
    status, output, errors = build.stitch(cli, dense_pair())
    assert status == 1 and f"holds {name}, changed since" in errors
    assert "Creating the project" not in output and files_in(build.output) == before


def test_a_file_whose_name_only_vivado_knew_is_not_replaced(build, cli, monkeypatch):
    mine = write(build.folder.parent / "out/ip/xgui/design.tcl", "mine")
    misbehave(monkeypatch, "ipx::save_core", "spill ip/xgui/design.tcl theirs")
    status, _, errors = build.stitch(cli, dense_pair())
    assert status == 1 and "ip/xgui/design.tcl" in errors and mine.read_text() == "mine"
    assert (build.output / "failed_run/ip/component.xml").exists()


@pytest.mark.parametrize("was_ours", [False, True])
@pytest.mark.parametrize("name", ["vivado.jou", "finn_vivado_stitch_proj.cache/wt/project.wpc"])
def test_what_the_users_vivado_left_stays_and_stops_nothing(
    build, cli, monkeypatch, name, was_ours
):
    misbehave(monkeypatch, "ipx::save_core", f"spill {name} ours")
    if was_ours:
        assert build.stitch(cli, dense_pair())[0] == 0
    mine = write(build.folder.parent / "out" / name, "mine")
    status, _, errors = build.stitch(cli, dense_pair())
    assert status == 0, errors
    assert mine.read_text() == "mine" and (build.output / "ip/component.xml").exists()


def test_a_script_alone_or_a_missing_vivado_leaves_the_ip(build, cli):
    assert build.stitch(cli, dense_pair())[0] == 0
    before, other = files_in(build.output), dense_pair({"PE": 2})
    assert build.stitch(cli, other, "--vivado", "/nowhere")[0] == 1
    assert build.stitch(cli, dense_pair(), "--script-only")[0] == 0
    assert files_in(build.output) == before
    assert build.stitch(cli, dense_pair({"SIMD": 2}), "--script-only")[0] == 0
    assert files_in(build.output / "ip") == {k[3:]: v for k, v in before.items() if k[:3] == "ip/"}
    assert not (build.output / "all_verilog_srcs.txt").exists()  # rtl/ is no longer the IP's


def test_a_killed_run_leaves_the_result_and_does_not_block_the_next(build, cli, monkeypatch):
    assert build.stitch(cli, dense_pair())[0] == 0
    before = files_in(build.output)
    options = f"-o out --part ZCU104 --clock-ns 4 --vivado {VIVADO}".split()
    waiting = {"STANDIN_AT": "ipx::save_core", "STANDIN_DO": 'puts "pid [pid]"; after 600000'}
    with subprocess.Popen(
        [sys.executable, "-m", "stitchboard", "stitch", "model.onnx", *options],
        cwd=build.output.parent, env=os.environ | waiting, stdout=subprocess.PIPE, text=True,
    ) as ours:  # fmt: skip
        worker = psutil.Process(int(next(s for s in ours.stdout if s.startswith("pid "))[4:]))
        ours.kill()
        worker.kill()
    assert before.items() <= files_in(build.output).items()
    assert build.stitch(cli, dense_pair())[0] == 0
    assert files_in(build.output).keys() == before.keys()


def test_the_script_run_by_hand_works_where_it_is_and_replaces_nothing(build, cli, tmp_path):
    assert build.stitch(cli, dense_pair(), "--script-only", "--vitis")[0] == 0
    original, copy = files_in(build.output), shutil.copytree(build.output, tmp_path / "copy")
    kept = write(copy / "ip/core/core.xci", "mine")
    for name in ("ip/src/mine.v", "finn_vivado_stitch_proj.srcs/pins.xdc", "finn_design.v"):
        planted, before = write(copy / name, "mine"), files_in(copy)
        ran = by_hand(copy / "make_project.tcl", tmp_path)
        assert ran.returncode == 1 and files_in(copy) == before
        planted.unlink()
        if planted.parent != copy:
            planted.parent.rmdir()
        assert f"holds {name.rpartition('/')[0] or name}, which" in ran.stdout
    assert by_hand(copy / "make_project.tcl", tmp_path).returncode == 0
    assert (copy / "ip/component.xml").exists() and kept.read_text() == "mine"
    assert files_in(build.output) == original


@pytest.mark.parametrize("path", ["./table.dat", "{code}/table.dat"])
def test_a_copied_build_is_stitched_from_its_own_memories(cli, tmp_path, path):
    first, second = Build(tmp_path / "v1"), Build(tmp_path / "v2")
    proto, code = first.chain(), first.code("StreamingFIFO_rtl_0")
    write(code / "Q_srl.v", f'initial $readmemh("{path.format(code=code)}", rom);')
    write(code / "table.dat", "1")
    generated = files_in(first.folder)
    assert first.stitch(cli, proto)[0] == 0 and files_in(first.folder) == generated
    shutil.copytree(tmp_path / "v1", tmp_path / "v2", dirs_exist_ok=True)
    assert second.stitch(cli, onnx.load(tmp_path / "v1/model.onnx"))[0] == 0
    copy = second.output / "rtl/StreamingFIFO_rtl_0/Q_srl.v"
    assert str(copy) in recorded(second.output)["source_files"]
    assert f'"{second.code("StreamingFIFO_rtl_0")}/table.dat"' in copy.read_text()
    assert "/v1/" not in (second.output / "make_project.tcl").read_text()
    assert files_in(second.folder) == generated


def test_a_model_that_was_copied_alone_keeps_the_originals_ip(cli, tmp_path):
    first, second = Build(tmp_path / "v1"), Build(tmp_path / "v2")
    assert first.stitch(cli, first.chain(), "--script-only")[0] == 0
    assert second.stitch(cli, first.chain(), "--script-only")[0] == 0
    assert str(first.code("MVAU_hls_0")) in (second.output / "make_project.tcl").read_text()
