"""The block designs that FINN's own stitcher asks for."""

import json
from pathlib import Path

import onnx
import pytest

from stitchboard.model.parts import find_part
from stitchboard.model.support.progress import Progress
from stitchboard.passes.hardware.streams import padded
from stitchboard.passes.stitching import blocks
from stitchboard.passes.stitching.preparation import prepare
from stitchboard.passes.stitching.request import Remap, StitchRequest
from support.builders import reference_files, workspace
from support.stitching import (
    STREAMER_PINS,
    VIVADO,
    component,
    metadata_of,
    needs_tcl,
    recorded,
    verilog,
    write,
)

pytestmark = [
    needs_tcl,
    pytest.mark.parametrize("case", reference_files("stitch/*/"), ids=lambda path: path.name),
]


def placeholders(case, home):
    text = (case / "expected.json").read_text().replace("/home/user", str(home))
    expected = json.loads(text.replace("<PROJ>", str(home / "project")))
    for folder in expected["placeholders"]["dirs"]:
        Path(folder).mkdir(parents=True)
    for file in expected["placeholders"]["files"]:
        write(Path(file))
    return expected


def fill(expected):
    """Gives the empty files the pins that FINN's design connects."""
    files = list(map(Path, expected["placeholders"]["files"]))
    wired = {pin for pair in expected["interface_connections"] for pin in pair}
    for path, cell in expected["cells"].items():
        node, _, inner = path.partition("/")
        pins = dict(expected["node_interfaces"][node])
        own = [file for file in files if f"code_gen_ipgen_{node}" in file.parts]
        if inner == node:
            streamer = expected["cells"][f"{path}_wstrm"].get("config", {})
            weights = next(pin for pin in ("weights_V", "in1_V") if f"{path}/{pin}" in wired)
            width = streamer.get("WIDTH", 72 if "Thresholding" in node else 24)
            pins |= {"s_axis": [*pins["s_axis"], (weights, int(width))], "axilite": []}
            if cell["kind"] == "module" and expected["dialect"] == "dev":
                pins["more"] = ["input ap_clk2x"]
        if cell["kind"] == "module":
            name = cell["module"]
            file = next(file for file in own if file.name in (f"{name}.v", f"{name}_wrapper.v"))
            write(file, verilog(name, **(STREAMER_PINS if inner.endswith("_wstrm") else pins)))
        elif ":hls:" in cell.get("vlnv", ""):
            write(next(file for file in own if file.suffix == ".xml"), component(node, **pins))


def stitch(cli, case, home, expected, *options):
    arguments = expected["args"]
    flags = {"part": "part", "clock-ns": "clk_ns", "ip-name": "ip_name", "finn-root": "finn_root"}
    return cli(
        "stitch", case / "model.onnx", "-o", home / "project", "--remap", f"/home/user={home}",
        *(f"--{flag}={arguments[key]}" for flag, key in flags.items()),
        *["--vitis"] * arguments["vitis"], *options,
    )  # fmt: skip


def test_vivado_is_asked_for_what_finn_asks_for(cli, case, tmp_path):
    expected = placeholders(case, tmp_path)
    fill(expected)
    status, _, errors = stitch(cli, case, tmp_path, expected, "--vivado", VIVADO)
    assert (status, errors) == (0, "")
    ours = recorded(tmp_path / "project")
    assert ours["project"] == expected["project"]
    for key in ("ip_repo_paths", "source_files"):
        assert ours[key] == set(expected[key])
    for cell in expected["cells"].values():
        if "config" in cell:
            cell["config"] = {key: str(value) for key, value in cell["config"].items()}
    assert ours["cells"] == expected["cells"]
    assert ours["interface_connections"] == set(map(tuple, expected["interface_connections"]))
    assert ours["clock_reset_nets"] == {k: set(v) for k, v in expected["clock_reset_nets"].items()}
    ports = expected["external_ports"].items()
    assert ours["external_ports"] == {k: (v["kind"], v["pin"]) for k, v in ports if "pin" in v}
    properties = ours["properties"]
    assert int(properties["ap_clk"]["FREQ_HZ"]) == expected["clock_hz"]["ap_clk"]
    segments = {
        k: {n: str(x) for n, x in v.items()} for k, v in expected["address_segments"].items()
    }
    assert {key: value for key, value in properties.items() if "/SEG_" in key} == segments
    package = expected["package"]
    assert properties["core"] == {k: str(v) for k, v in package.pop("core_properties").items()}
    assert ours["package"] | {"vlnv": package["vlnv"]} == package
    commands = iter(ours["commands"])
    assert all(milestone in commands for milestone in expected["milestones"])
    metadata = metadata_of(tmp_path / "project/stitched.onnx")
    metadata["vivado_stitch_ifnames"] = json.loads(metadata["vivado_stitch_ifnames"])
    assert metadata == expected["metadata_props"]


def test_empty_files_and_the_dialect_give_the_same_script(cli, case, tmp_path):
    expected, script = placeholders(case, tmp_path), tmp_path / "project/make_project.tcl"
    assert (
        stitch(cli, case, tmp_path, expected, "--script-only", "--dialect", expected["dialect"])[0]
        == 0
    )
    from_dialect = script.read_text()
    if expected["dialect"] == "dev":  # which its model shows
        assert stitch(cli, case, tmp_path, expected, "--script-only")[0] == 0
        assert script.read_text() == from_dialect
    fill(expected)
    assert stitch(cli, case, tmp_path, expected, "--script-only")[0] == 0
    assert script.read_text() == from_dialect


def test_each_layer_has_finns_interfaces(case, tmp_path):
    expected = placeholders(case, tmp_path)
    request = StitchRequest(
        tmp_path / "project", find_part(expected["args"]["part"]), 5, dialect=expected["dialect"],
        finn_root=tmp_path / "finn", remaps=(Remap("/home/user", tmp_path),),
    )  # fmt: skip
    prepared = prepare(workspace(onnx.load(case / "model.onnx")).analyse(), request, Progress())

    def interfaces(block):
        stage = block.stage
        sides = {
            "s_axis": (block.input_pins, [end.input_width for end in stage.inputs]),
            "m_axis": (block.output_pins, [end.output_width for end in stage.outputs]),
        }
        found = {k: [[p, padded(w)] for p, w in zip(*v, strict=True)] for k, v in sides.items()}
        found["aximm"] = (width := stage.layer.axi_master_width) and [["m_axi_gmem", width]]
        found["axilite"] = (pin := blocks.control_pin(stage)) and [pin]
        found["ap_none"] = (pin := stage.layer.status_pin) and [pin]
        return {key: value for key, value in found.items() if value}

    assert {b.stage.label: interfaces(b) for b in prepared.blocks} == expected["node_interfaces"]
    widths = {
        name: port["width"] for name, port in expected["external_ports"].items() if "width" in port
    }
    assert {port.name: port.width for port in prepared.plan.ports if port.width} == widths
