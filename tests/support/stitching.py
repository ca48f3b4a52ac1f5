"""The stand-in Vivado, what it recorded, and small designs with made-up generated IP."""

import json
import re
import shutil
from pathlib import Path

import networkx
import numpy as np
import onnx
import pytest

from support.builders import ROOT, layer, model

VIVADO = ROOT / "tests" / "support" / "vivado" / "vivado"
needs_tcl = pytest.mark.skipif(shutil.which("tclsh") is None, reason="tclsh is not installed")
_KINDS = {
    "slave": "axis_slave", "master": "axis_master", "lite": "axilite_slave",
    "memory": "aximm_master", "out": "signal",
}  # fmt: skip


def misbehave(monkeypatch, before, tcl):
    """Has the stand-in run `tcl` just before a command."""
    monkeypatch.setenv("STANDIN_AT", before)
    monkeypatch.setenv("STANDIN_DO", tcl)


def recorded(folder):
    """In the terms of the reference designs."""
    events = {}
    text = (folder / "record.jsonl").read_text("utf-8")
    for line in re.sub(r"/\.stitchboard-\w+/n/", "/", text).splitlines():  # where the files end up
        kind, *words = json.loads(line)
        events.setdefault(kind, []).append(words)
    properties = {}
    for owner, key, value in events["property"]:
        properties.setdefault(owner, {})[key.removeprefix("CONFIG.")] = value
    cells = {}
    for path, kind, reference in events["cell"]:
        pins = {
            p.rpartition("/")[2]: k
            for p, k in events.get("pin", ())
            if p.rpartition("/")[0] == path
        }
        own = {"ip": {"vlnv": reference}, "module": {"module": reference}, "hier": {"pins": pins}}
        cells[path] = {"kind": kind, **own[kind]} | (
            {"config": properties[path]} if path in properties else {}
        )
    clocks = {name: pin for name, pin, kind in events.get("port", ()) if kind == "in"}
    nets = networkx.Graph([*events.get("net", ()), *clocks.items()])
    return {
        "project": dict(zip(("name", "part"), events["project"][0], strict=True))
        | {"block_design": events["design"][0][0], "top": properties["fileset"]["top"]},
        "ip_repo_paths": {path for (path,) in events.get("repository", ())},
        "source_files": {path for (path,) in events["source"] if ".gen/" not in path},
        "cells": cells,
        "interface_connections": {tuple(sorted(pair)) for pair in events.get("interface", ())},
        "clock_reset_nets": {name: networkx.descendants(nets, name) for name in clocks},
        "external_ports": {
            name: (_KINDS[kind], pin) for name, pin, kind in events.get("port", ()) if kind != "in"
        },
        "package": dict(events.get("package", ())),
        "properties": properties,
        "commands": [name for (name,) in events["command"]],
        "events": events,
    }


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def verilog(name, s_axis=(), m_axis=(), axilite=(), ap_none=(), more=(), parameters=None):
    ports = ["input ap_clk", "input ap_rst_n", *more]
    ports += [f"input [{bits}-1:0] {pin}_TDATA" for pin, bits in s_axis]
    ports += [f"output [{bits - 1}:0] {pin}_TDATA" for pin, bits in m_axis]
    ports += [f"input [4:0] {pin}_AWADDR" for pin in axilite]
    ports += [f"output [7:0] {pin}" for pin in ap_none]
    values = "".join(f"parameter {key} = {value};\n" for key, value in (parameters or {}).items())
    return f"module {name} (\n" + ",\n".join(ports) + f"\n);\n{values}endmodule\n"


def component(name, s_axis=(), m_axis=(), axilite=(), aximm=(), ap_none=()):
    buses = [(pin, "axis", "slave") for pin, _ in s_axis] + [
        (pin, "axis", "master") for pin, _ in m_axis
    ]
    buses += [(pin, "aximm", "slave") for pin in axilite] + [
        (pin, "aximm", "master") for pin, _ in aximm
    ]
    ports = [(f"{pin}_TDATA", bits) for pin, bits in (*s_axis, *m_axis)] + [
        (pin, 1) for pin in ap_none
    ]
    text = (
        f'<component xmlns:spirit="urn:spirit"><name>{name}</name><busInterfaces>'
        + "".join(
            f'<busInterface><name>{pin}</name><busType spirit:name="{kind}"/>'
            f"<{side}/></busInterface>"
            for pin, kind, side in buses
        )
        + "</busInterfaces><model><ports>"
        + "".join(
            f"<port><name>{pin}</name><wire><vector><left>{bits - 1}</left></vector></wire></port>"
            for pin, bits in ports
        )
        + "</ports></model></component>"
    )
    return text.replace("<", "<spirit:").replace("<spirit:/", "</spirit:")


STREAMER_PINS = {"m_axis": [("m_axis_0", 8)], "axilite": ["s_axilite"], "more": ["input ap_clk2x"]}


class Build:
    """A folder as FINN v0.10 leaves it. Each method writes one layer's IP and gives its node."""

    def __init__(self, folder):
        self.folder, self.finn = folder / "build", folder / "finn"
        write(self.finn / "finn-rtllib/memstream/component.xml")

    def code(self, name):
        return self.folder / f"code_gen_ipgen_{name}_x1"

    def component_file(self, name):
        return self.code(name) / f"project_{name}/sol1/impl/ip/component.xml"

    def hls(self, op_type, inputs, outputs, name, pins, **attributes):
        file = write(self.component_file(name), component(name, **pins))
        paths = {
            "code_gen_dir_ipgen": str(self.code(name)), "ipgen_path": str(file.parents[3]),
            "ip_path": str(file.parent), "ip_vlnv": f"xilinx.com:hls:{name}:1.0",
        }  # fmt: skip
        return layer(op_type, inputs, outputs, name, **(paths | attributes))

    def rtl(self, op_type, inputs, outputs, name, files, **attributes):
        for file, text in files.items():
            write(self.code(name) / file, text)
        paths = dict.fromkeys(("code_gen_dir_ipgen", "ipgen_path", "ip_path"), str(self.code(name)))
        return layer(
            op_type, inputs, outputs, name, **(paths | {"gen_top_module": name} | attributes)
        )

    def fifo(self, inputs, outputs, name, folded=(1, 4, 2), datatype="INT4", bits=8, **attributes):
        text = verilog(name, [("in0_V", bits)], [("out_V", bits)], ap_none=["maxcount"])
        shapes = {"folded_shape": folded, "normal_shape": (1, folded[1] * folded[2]), "depth": 8}
        files = {f"{name}.v": text, "Q_srl.v": ""}
        return self.rtl(
            "StreamingFIFO_rtl",
            inputs,
            outputs,
            name,
            files,
            dataType=datatype,
            **(shapes | attributes),
        )

    def dense(
        self, inputs, outputs, name="MVAU_hls_0", pins=None, op_type="MVAU_hls", **attributes
    ):
        """8 INT4 to 4 INT16, as 8 bits in, 32 out, and 8 words of 8 bits of weights."""
        write(self.code(name) / "memblock.dat", "55\n" * 8)
        pins = pins or {"s_axis": [("in0_V", 8), ("weights_V", 8)], "m_axis": [("out_V", 32)]}
        return self.hls(op_type, inputs, outputs, name, pins, **(DENSE | attributes))

    def chain(self, first=None, last=None, **attributes):
        """A FIFO, a dense layer with a streamer, and a FIFO."""
        nodes = [
            self.fifo("x", "a", "StreamingFIFO_rtl_0", **(first or {})),
            self.dense("a w", "b", **attributes),
            self.fifo("b", "y", "StreamingFIFO_rtl_1", (1, 2, 2), "INT16", 32, **(last or {})),
        ]
        return dense_model(nodes)

    def stitch(self, cli, proto, *options, output=None):
        self.output = output or self.folder.parent / "out"
        file = self.folder.parent / "model.onnx"
        onnx.save(proto, file)
        target = ("--part", "Pynq-Z2", "--clock-ns", "5", "--finn-root", self.finn)
        return cli("stitch", file, "-o", self.output, *target, "--vivado", VIVADO, *options)


DENSE = {
    "MW": 8, "MH": 4, "SIMD": 2, "PE": 2, "inputDataType": "INT4", "weightDataType": "INT2",
    "outputDataType": "INT16", "accDataType": "INT16", "noActivation": 1,
    "mem_mode": "internal_decoupled",
}  # fmt: skip


def dense_model(nodes, inputs=None, outputs=None):
    inputs, weights = inputs or {"x": [1, 8]}, {"w": np.ones((8, 4), np.float32)}
    types = {name: "INT2" if name == "w" else "INT4" for name in inputs}
    return model(nodes, inputs, outputs or {"y": [1, 4]}, {} if "w" in inputs else weights, types)


def metadata_of(file):
    """Its metadata, without the target and the steps that a design remembers."""
    proto, remembered = onnx.load(Path(file)), ("stitchboard_target", "stitchboard_steps")
    on_model, on_graph = (
        {entry.key: entry.value for entry in holder.metadata_props if entry.key not in remembered}
        for holder in (proto, proto.graph)
    )
    assert on_model == on_graph
    return on_model
