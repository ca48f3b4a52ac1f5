"""What counts as success, what a failure says, and where Vivado is looked for."""

import signal
import subprocess
import sys
import time
import tracemalloc

import onnx
import psutil
import pytest

from stitchboard.model.storage.output_folder import RECORD, locked_folder
from stitchboard.model.storage.tool_settings import ToolSettings, read_tool_settings
from stitchboard.model.support.errors import ToolError, UsageError
from stitchboard.model.support.log import RECENT_LINES, Level
from stitchboard.model.support.progress import Progress
from stitchboard.passes.core.subprocesses import run_tool
from stitchboard.passes.stitching import vivado
from stitchboard.passes.stitching.messages import MessageReader, NodeNames
from stitchboard.passes.stitching.reports import describe_timing, read_reports
from support.stitching import VIVADO, Build, misbehave, needs_tcl, recorded, write

READMEM = "CRITICAL WARNING: [Synth 8-4445] could not open $readmem data file 'w.dat'"
MALFORMED = "WARNING: [Synth 8-2898] ignoring malformed $readmem task: invalid memory name"
FAILURES = {
    "an error with exit code 0": (
        "create_bd_pin",
        "set ::S(exit) 0; fail {BD 5-390} {IP definition not found for VLNV: x:hls:y:1.0}",
        ["MVAU_hls_0: ERROR: [BD 5-390] IP definition not found", "vitis_hls.log"],
    ),
    "a silent end with exit code 0": ("make_wrapper", "exit 0", ["exit code 0 before the end"]),
    "a crash": (
        "create_bd_pin",
        "spill hs_err_pid7.log {}; exec kill -SEGV [pid]",
        ["MVAU_hls_0: Vivado crashed (signal SIGSEGV)", "hs_err_pid7.log"],
    ),
    "a plain Tcl error": ("create_bd_pin", "set x $nothing", ['MVAU_hls_0: can\'t read "nothing"']),
    "a Tcl error without a trace": (
        "make_wrapper", "puts {divide by zero}; exit 1", ["Error: divide by zero", "exit code 1"],
    ),
    "a readmem warning": (
        "validate_bd_design",
        f"puts {{{READMEM} [/b/code_gen_ipgen_StreamingFIFO_rtl_1_x1/a.v:3]}}",
        [f"StreamingFIFO_rtl_1: {READMEM}", "wrong answers"],
    ),
    "a readmem warning in a layer's own run": (
        "wait_on_run",
        f"spill finn_vivado_stitch_proj.runs/d_MVAU_hls_0_0_synth_1/runme.log {{{READMEM}}}",
        [f"MVAU_hls_0: {READMEM}"],
    ),
    "a malformed readmem": (
        "wait_on_run", f"puts {{{MALFORMED}}}", [MALFORMED, "wrong answers"],
    ),
    "unfinished synthesis": ("wait_on_run", "set ::S(progress) 40%", ["Synthesis did not finish"]),
    "a missing library": (
        "create_project",
        "puts {libtinfo.so.5: cannot open shared object file}; exit 127",
        ["Install libtinfo5"],
    ),
    "a missing product": (
        "ipx::save_core",
        "file delete -force finn_vivado_stitch_proj.gen",
        ["did not write finn_vivado_stitch_proj.gen"],
    ),
    "a bad exit code after the end": ("make_wrapper", "set ::S(exit) 3", ["exit code 3 after"]),
}  # fmt: skip


@needs_tcl
@pytest.mark.parametrize("failure", FAILURES)
def test_a_failure_gives_its_first_real_error(tmp_path, cli, monkeypatch, failure):
    build, (before, tcl, words) = Build(tmp_path), FAILURES[failure]
    misbehave(monkeypatch, before, tcl)
    status, _, errors = build.stitch(cli, build.chain(), "--vitis")
    assert status == 1 and all(word in errors for word in words), errors
    assert "17-39" not in errors and not (build.output / "stitched.onnx").exists()


@needs_tcl
@pytest.mark.parametrize("layers", ["finn", "builtin"])
def test_the_memories_are_checked_without_synthesis_too(tmp_path, cli, monkeypatch, layers):
    build = Build(tmp_path)
    misbehave(monkeypatch, "synth_design", f"puts {{{READMEM}}}")
    status, _, errors = build.stitch(cli, build.chain(), "--layers", layers)
    assert status == 1 and READMEM in errors and not (build.output / "ip").exists()


@needs_tcl
def test_an_earlier_runs_files_do_not_pass_for_this_ones(tmp_path, cli):
    build = Build(tmp_path)
    assert build.stitch(cli, build.chain())[0] == 0
    liar = write(tmp_path / "liar", "#!/bin/sh\ngrep -o 'Stitchboard: [^}]*' make_project.tcl\n")
    liar.chmod(0o755)
    status, _, errors = build.stitch(cli, build.chain(), "--vivado", liar)
    assert status == 1 and "did not write" in errors


@needs_tcl
def test_a_failed_run_leaves_the_earlier_result_whole(tmp_path, cli, monkeypatch):
    def result():
        files = (file for file in build.output.rglob("*") if file.is_file())
        kept = (
            f for f in files if "failed_run" not in f.parts and f.name not in ("stitch.log", RECORD)
        )
        return {file: file.read_bytes() for file in kept}

    build = Build(tmp_path)
    assert build.stitch(cli, build.chain(), "--layers", "builtin")[0] == 0
    before = result()
    misbehave(monkeypatch, "ipx::save_core", "exit 1")
    assert build.stitch(cli, build.chain())[0] == 1
    assert result() == before and (build.output / "failed_run/make_project.tcl").exists()


def test_a_folder_takes_one_run_at_a_time(tmp_path, cli):
    build = Build(tmp_path)
    with locked_folder(tmp_path / "out"):
        status, _, errors = build.stitch(cli, build.chain(), "--script-only")
    assert status == 1 and "Another run of Stitchboard is writing" in errors


@needs_tcl
def test_the_log_is_streamed_and_kept_and_reports_are_shown(tmp_path, cli):
    build = Build(tmp_path)
    status, output, _ = build.stitch(cli, build.chain(), "--vitis", "--prefix", "env 'A=b c'")
    assert status == 0 and "Stitchboard: 3/13 Adding MVAU_hls_0" in output
    assert "Adding MVAU_hls_0" in (build.output / "stitch.log").read_text()
    assert "MVAU_hls_0: 1,200 LUT, 1,700 FF, 5 BRAM_18K, 0 URAM, 4 DSP, slack -0.250 ns" in output


@needs_tcl
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ending_the_command_ends_vivado(tmp_path, monkeypatch, number):
    onnx.save(Build(tmp_path).chain(), tmp_path / "m.onnx")
    misbehave(monkeypatch, "make_wrapper", 'puts "pid [pid]"; after 600000')
    options = f"-o out --part ZCU104 --clock-ns 5 --finn-root finn --vivado {VIVADO}".split()
    command = [sys.executable, "-m", "stitchboard", "stitch", "m.onnx", *options]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as ours:
        worker = psutil.Process(int(next(s for s in ours.stdout if s.startswith("pid "))[4:]))
        ours.send_signal(number)
        assert "Traceback" not in ours.communicate(timeout=60)[1]
    assert ours.returncode and not is_alive(worker)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_what_a_tool_leaves_behind_is_ended_with_it(tmp_path):
    lines = []
    assert run_tool(["sh", "-c", "sleep 600 & echo $!"], tmp_path, Progress(), lines.append) == 0
    for _ in range(200):
        if not psutil.pid_exists(int(lines[0])) or not is_alive(psutil.Process(int(lines[0]))):
            return
        time.sleep(0.05)
    pytest.fail("the child is still alive")


def test_endless_and_invalid_output_takes_bounded_memory(tmp_path):
    progress = Progress()
    reader = MessageReader(progress, NodeNames({}))
    script = r"printf '\033[31mERROR: caf\351\n'; head -c 30M /dev/zero | tr '\0' x; seq 30000"
    tracemalloc.start()
    run_tool(["sh", "-c", script], tmp_path, progress, reader.read, log_file=tmp_path / "log")
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    lines = progress.log.lines()
    assert lines[0].text == "ERROR: caf�" and len(lines) == RECENT_LINES + 1
    assert held < 10_000_000 < (tmp_path / "log").stat().st_size


def test_lines_get_their_severity_and_their_layer():
    progress = Progress()
    reader = MessageReader(progress, NodeNames({"FIFO_1": 1, "FIFO_10": 10, "first": 2}))
    lines = [
        ("# puts {ERROR: only an echo}", Level.PLAIN, None),
        ("WARNING: [BD 41-1] the first pin of /FIFO_10/out_V", Level.WARNING, 10),
        ("Resolution: look at finn_design_FIFO_1_0", Level.WARNING, 1),
        ("INFO: [PSU-1] /first/ap_clk", Level.PLAIN, 2),
        ("CRITICAL WARNING: no id", Level.CRITICAL, None),
        ("0: ERROR: [Common 17-39] 'x' failed due to earlier errors.", Level.ERROR, None),
        ("ERROR: [Synth 8-439] module not found", Level.ERROR, None),
    ]
    for text, _, _ in lines:
        reader.read(text)
    assert [line[1:] for line in progress.log.lines()] == lines
    assert progress.log.counts == {Level.WARNING: 1, Level.CRITICAL: 1, Level.ERROR: 2}
    assert reader.error.text == lines[-1][0]


def test_vivado_is_looked_for_in_order(tmp_path, monkeypatch):
    def installed(path):
        write(tmp_path / path / "bin/vivado").chmod(0o755)
        return str(tmp_path / path / "bin/vivado")

    def found(**settings):
        return vivado.find_vivado(ToolSettings(**settings)).program

    monkeypatch.setattr(vivado, "USUAL_FOLDERS", (str(tmp_path / "Xilinx"),))
    monkeypatch.setenv("PATH", str(tmp_path / "path/bin"))
    monkeypatch.setenv("XILINX_VIVADO", str(tmp_path / "variable"))
    with pytest.raises(ToolError, match="Vivado was not found"):
        found()
    for place in (
        "Xilinx/Vivado/2022.2",
        "Xilinx/Vivado/2024.2",
        "Xilinx/2025.1/Vivado",
        "path",
        "variable",
    ):
        assert installed(place) == found()
    assert installed("set") == found(vivado=str(tmp_path / "set"))
    with pytest.raises(ToolError, match="typo"):
        found(vivado=str(tmp_path / "typo"))
    with pytest.raises(ToolError, match="begins with srun"):
        found(vivado_prefix="srun -c 4")


@needs_tcl
def test_the_tools_command_sets_and_tests(cli):
    status, output, _ = cli("tools", "--vivado", VIVADO, "--test")
    assert status == 0 and f"Vivado: vivado v0.0 (a stand-in) at {VIVADO}" in output
    assert read_tool_settings() == ToolSettings(vivado=str(VIVADO))
    status, _, errors = cli("tools", "--vivado", "/bin/false", "--test")
    assert status == 1 and "gave no version" in errors


def test_reports_give_figures_by_layer():
    files = [VIVADO.with_name("utilisation.rpt"), VIVADO.with_name("timing.rpt")]
    report = read_reports(files, {"MVAU_hls_0": 1, "StreamingFIFO_rtl_0": 2})
    assert report.layers[1] == {"LUT": 1200, "FF": 1700, "BRAM_18K": 5, "URAM": 0, "DSP": 4}
    assert (report.layers[2]["LUT"], report.total["LUT"]) == (340, 1540)
    assert report.slack_ns == {1: -0.25, 2: 1.5}  # not the hold path's 0.04
    assert report.timing[:3] == (-0.25, 7, 5) and report.timing.fastest_mhz == 1000 / 5.25


def test_finns_xml_report_gives_figures_by_layer(tmp_path):
    def row(tag, *cells):
        return "<tablerow>" + "".join(f'<{tag} contents="{c}"/>' for c in cells) + "</tablerow>"

    lead = "        StreamingDataflowPartition_1_"
    rows = [
        row("tableheader", "Instance", "Module", "Total LUTs", "FFs", "RAMB36", "DSP Blocks"),
        row("tablecell", "top_wrapper", "(top)", 900, 800, 4, 3),
        row("tablecell", "    StreamingDataflowPartition_1", "top_1", 700, 600, 4, 3),
        row("tablecell", f"{lead}MVAU_hls_1", "a", 500, 400, 3, 1),
        row("tablecell", f"{lead}MVAU_hls_10", "b", 200, 200, 1, 2),
    ]
    text = f'<?xml version="1.0"?><RptDoc><section><table><footnote/>{"".join(rows)}</table>'
    file = write(tmp_path / "post_synth_resources.xml", f"{text}</section></RptDoc>")
    report = read_reports([file], {"MVAU_hls_1": 1, "MVAU_hls_10": 2})
    assert report.layers[1] == {"LUT": 500, "FF": 400, "BRAM_18K": 6, "DSP": 1}
    assert (report.layers[2]["LUT"], report.total["LUT"]) == (200, 900)
    with pytest.raises(UsageError, match="is not XML"):
        read_reports([write(file, text)], {})


def test_a_built_in_layers_figures_include_its_fifos(tmp_path):
    rows = [
        "| Instance | Total LUTs |",
        "| top | 120 |",
        "|  u0_FIFO_before_a | 9 |",
        "|  u1_a | 100 |",
    ]
    file = write(tmp_path / "u.rpt", "\n".join(rows))
    assert read_reports([file], {"u0_FIFO_before_a": 1, "u1_a": 1}).layers == {1: {"LUT": 109}}


@needs_tcl
@pytest.mark.parametrize("is_old", [False, True])
def test_small_layers_are_asked_for_where_vivado_has_the_option(tmp_path, cli, monkeypatch, is_old):
    if is_old:
        monkeypatch.setenv("STANDIN_OLD", "1")
    build = Build(tmp_path)
    assert build.stitch(cli, build.chain(), "--vitis")[0] == 0
    (options,) = recorded(build.output)["events"]["utilisation"]
    assert ("-hierarchical_min_primitive_count" in options) != is_old


def test_a_flat_report_in_an_older_layout(tmp_path):
    rows = [
        "+---+", "|   Site Type   | Used | Fixed | Available | Util% |", "+---+",
        "| Slice LUTs*    | 5320 | 0 | 53200 | 10.00 |", "|   LUT as Logic | 50 | 0 | 53200 | |",
        "| Block RAM Tile | 10.5 | 0 |   140 |  7.50 |", "| DSPs | 0 | 0 | 220 | <0.01 |",
    ]  # fmt: skip
    report = read_reports([write(tmp_path / "u.rpt", "\r\n".join(rows))], {})
    assert report.total == {"LUT": 5320, "BRAM_18K": 21, "DSP": 0}
    assert report.available["BRAM_18K"] == 280
    with pytest.raises(UsageError, match="no utilisation table"):
        read_reports([write(tmp_path / "other.rpt", "| a | b |")], {})


def test_the_newest_vivado_wins_whichever_folder_it_is_in(tmp_path, monkeypatch):
    places = ("Xilinx/Vivado/2019.1", "amd/2025.2/Vivado", "other/Vivado/2024.2")
    programs = [write(tmp_path / place / "bin/vivado") for place in places]
    for program in programs:
        program.chmod(0o755)
    monkeypatch.setattr(vivado, "USUAL_FOLDERS", [str(tmp_path / p.split("/")[0]) for p in places])
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("XILINX_VIVADO", raising=False)
    assert vivado.find_vivado(ToolSettings()).program == str(programs[1])


def test_a_version_counts_whatever_the_exit_code(tmp_path, cli):
    program = write(tmp_path / "vivado", "#!/bin/sh\necho 'Vivado v2023.1 (64-bit)'; exit 1\n")
    program.chmod(0o755)
    status, output, _ = cli("tools", "--vivado", program, "--test")
    assert status == 0 and "Vivado v2023.1" in output


@pytest.mark.parametrize(
    ("hold", "pulse", "more", "verdict"),
    [
        ("0.02 0 0", "1.2 0 0", "| Design State : Routed", "Timing is met."),
        ("0.02 0 0", "1.2 0 0", "| Design State : Synthesized", "Setup timing is met."),
        ("-2.068 -5 4", "1.2 0 0", "", "Timing fails: hold fails at 4 endpoints (-2.068 ns)."),
        ("0.02 0 0", "-0.3 -0.3 1", "", "Timing fails: pulse width fails at 1 endpoint (-0.300"),
        ("0.02 0 0", "1.2 0 0", "Timing constraints are not met.", "Timing fails: Vivado says"),
    ],
)
def test_timing_is_met_only_if_every_check_is(tmp_path, hold, pulse, more, verdict):
    headings = "  ".join(
        f"W{code}(ns)  T{code}(ns)  T{code} Failing Endpoints  T{code} Total Endpoints"
        for code in ("NS", "HS", "PWS")
    )
    text = f"{headings}\n ---- ----\n 0.452 0.000 0 90 {hold} 90 {pulse} 40\n\n{more}\n"
    timing = read_reports([write(tmp_path / "t.rpt", text)], {}).timing
    assert describe_timing(timing).startswith(verdict) and timing.is_met == ("is met" in verdict)
