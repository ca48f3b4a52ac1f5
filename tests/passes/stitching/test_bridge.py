"""The user's own FINN: qonnx in a child Python stands for it, unless a real one is named."""

import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import stitchboard
from stitchboard.model.storage.tool_settings import ToolSettings, write_tool_settings
from stitchboard.model.support.errors import PassError
from support.builders import attributes, layer, model, node
from support.finn_plus import FINN_PYTHON, needs_finn_plus
from support.stitching import VIVADO, Build, needs_tcl, recorded, write

# Enough of FINN to generate a FIFO.
PREPARE_IP = """
import os
from onnx import helper
from qonnx.transformation.base import Transformation

class PrepareIP(Transformation):
    def __init__(self, part, clock):
        self.says = f"{part} {clock}"

    def apply(self, model):
        for node in model.graph.node:
            assert node.op_type == "StreamingFIFO_rtl"
            if not any(item.name == "ip_path" for item in node.attribute):
                folder = os.path.join(os.environ["FINN_BUILD_DIR"], node.name)
                os.makedirs(folder)
                for name in (node.name + ".v", "Q_srl.v"):
                    open(os.path.join(folder, name), "w").write("// " + self.says)
                values = dict.fromkeys(("code_gen_dir_ipgen", "ipgen_path", "ip_path"), folder)
                for item in {**values, "gen_top_module": node.name}.items():
                    node.attribute.append(helper.make_attribute(*item))
        return model, False
"""


@pytest.fixture(autouse=True)
def python(user_folders, tmp_path):
    write_tool_settings(
        ToolSettings(finn_python=sys.executable, build_folder=str(tmp_path / "b é"))
    )


def subtracting():
    return stitchboard.open(model([node("Sub", "x k", "y")], {"x": [2]}, {"y": [2]}, {"k": [1, 2]}))


def test_a_transformation_is_one_undo_step():
    document = subtracting()
    document.apply("finn-transform", transformation="ConvertSubToAdd", verify=True)
    assert [item.op_type for item in document.to_onnx().graph.node] == ["Add"]
    assert document.run({"x": np.float32([5, 5])})["y"].tolist() == [4, 3]
    assert document.undo() and not document.undo()
    assert document.to_onnx().graph.node[0].op_type == "Sub"


def test_arguments_from_the_command_line_through_a_prefix(cli, tmp_path):
    subtracting().save(file := tmp_path / "m.onnx")
    cli("tools", "--finn-prefix", "env A=1")
    wanted = "finn-transform:transformation=GiveUniqueNodeNames,arguments=prefix='a, b_'"
    assert cli("apply", file, "-o", file, wanted)[0] == 0
    assert onnx.load(file).graph.node[0].name == "a, b_Sub_0"


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("InferShape", "", "Did you mean InferShapes"),
        ("os.system", "'ls'", "no transformation os.system"),
        ("GiveUniqueNodeNames", "1, 2, 3", r"called as GiveUniqueNodeNames\(prefix"),
        ("ChangeBatchSize", "[]", "TypeError"),
        ("InferShapes", "open('x')", "Cannot read the arguments"),
        ("InferShapes()", "", "not a class name"),
    ],
)
def test_a_bad_request_says_why_and_changes_nothing(name, arguments, words):
    document = subtracting()
    with pytest.raises(PassError, match=words):
        document.apply("finn-transform", transformation=name, arguments=arguments)
    assert not document.undo()


def test_testing_says_what_the_python_has(cli):
    status, output, _ = cli("tools", "--test")
    assert status == 0 and "qonnx 1.0.0. It has no FINN" in output
    status, _, errors = cli("tools", "--finn-python", "/bin/false", "--test")
    assert status == 1 and "exit code 1, and gave no answer" in errors
    cli("tools", "--finn-python", "")
    with pytest.raises(PassError, match="which Python has FINN"):
        subtracting().apply("finn-transform", transformation="InferShapes")


def test_ip_is_generated_only_for_layers_that_lack_it(tmp_path, monkeypatch):
    write(tmp_path / "site/finn/transformation/prepare_ip.py", PREPARE_IP)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    build = Build(tmp_path)
    before = build.chain(last={"ip_path": "/gone"})
    document = stitchboard.open(before)
    assert document.apply("generate-ip", part="Pynq-Z1", clock_ns=4) == [
        "Generated the IP of 1 layer."
    ]
    after, folder = document.to_onnx().graph.node, tmp_path / "b é/StreamingFIFO_rtl_1"
    assert after[:2] == before.graph.node[:2]
    assert attributes(after[2])["ip_path"].decode() == str(folder)
    assert (folder / "Q_srl.v").read_text() == "// xc7z020clg400-1 4.0"


def all_rtl_network():
    shared = {"inputDataType": "INT4", "outputDataType": "INT4"}
    nodes = [
        layer(
            "FMPadding_rtl", "x", "a", ImgDim=[4, 4], Padding=[1] * 4, NumChannels=4, SIMD=2,
            inputDataType="INT4",
        ),
        layer(
            "ConvolutionInputGenerator_rtl", "a", "b", ConvKernelDim=[3, 3], IFMChannels=4,
            IFMDim=[6, 6], OFMDim=[4, 4], SIMD=2, Stride=[1, 1], Dilation=[1, 1], **shared,
        ),
        layer(
            "MVAU_rtl", "b w", "c", MW=36, MH=4, SIMD=4, PE=2, numInputVectors=[1, 4, 4],
            inputDataType="INT4", weightDataType="INT4", accDataType="INT16",
            outputDataType="INT16", noActivation=1, mem_mode="internal_decoupled",
        ),
        layer(
            "Thresholding_rtl", "c t", "y", NumChannels=4, PE=1, numSteps=3,
            numInputVectors=[1, 4, 4], inputDataType="INT16", weightDataType="INT16",
            outputDataType="UINT2",
        ),
    ]  # fmt: skip
    constants = {"w": np.ones((36, 4), np.float32), "t": [[-1, 0, 1]] * 4}
    types = {"x": "INT4", "w": "INT4", "t": "INT16"}
    return model(nodes, {"x": [1, 4, 4, 4]}, {"y": [1, 4, 4, 4]}, constants, types)


@needs_tcl
@needs_finn_plus
def test_finn_plus_generates_ip_that_stitches(cli, tmp_path):
    assert "finn-plus" in cli("tools", "--finn-python", FINN_PYTHON, "--test")[1]
    onnx.save(all_rtl_network(), file := tmp_path / "m.onnx")
    steps = [
        "infer-shapes", "infer-datatypes",
        "finn-transform:transformation=InsertDWC",
        "finn-transform:transformation=InsertFIFO,arguments=create_shallow_fifos=True",
        "finn-transform:transformation=SpecializeLayers,arguments='xczu7ev-ffvc1156-2-e'",
        "name-nodes", "generate-ip:part=ZCU104,clock_ns=5",
    ]  # fmt: skip
    status, _, errors = cli("apply", file, "-o", file, *steps)
    assert status == 0, errors
    target = ("--part", "ZCU104", "--clock-ns", "5", "--vivado", VIVADO)
    status, output, errors = cli("stitch", file, "-o", tmp_path / "out", *target)
    assert (status, errors) == (0, "") and "dialect finn-plus" in output
    cells = recorded(tmp_path / "out")["cells"]
    assert {n.name for n in onnx.load(file).graph.node} == {
        name for name in cells if "/" not in name
    }
    assert cells["MVAU_rtl_0/MVAU_rtl_0_wstrm"]["module"] == "MVAU_rtl_0_memstream_wrapper"
    (wrapper,) = tmp_path.glob("b é/*Thresholding*/Thresholding_rtl_0.v")
    copy = tmp_path / "out/rtl/Thresholding_rtl_0" / wrapper.name
    assert f'THRESHOLDS_PATH = "{wrapper.parent}/' in copy.read_text()

    # The same IP inside the DMA shell, built where FINN's own files are gone.
    options = ("--part", "ZCU104", "--script-only", "--no-proof")
    assert cli("deploy", file, "-o", tmp_path / "deployed", *options)[0] == 0
    shutil.rmtree(tmp_path / "b é")
    folder = (tmp_path / "deployed").rename(tmp_path / "moved")
    command = [VIVADO, "-mode", "batch", "-source", "build.tcl"]
    assert subprocess.run(command, cwd=folder, capture_output=True).returncode == 0
    assert all(path.startswith(str(folder)) for path in recorded(folder)["source_files"])
    (working,) = folder.glob("vivado_*.finn/Thresholding_rtl_0/Thresholding_rtl_0.v")
    assert f'THRESHOLDS_PATH = "{folder}/finn/Thresholding_rtl_0/' in working.read_text()
    assert list(folder.glob("finn/Thresholding_rtl_0/*.dat"))
