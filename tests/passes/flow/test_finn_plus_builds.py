"""Build folders that finn-plus's own builder makes."""

import json
import shutil

import pytest

import stitchboard
from stitchboard.model.parts import find_part
from stitchboard.model.support.progress import Progress
from stitchboard.passes.comparison.values import Tolerance
from stitchboard.passes.flow.build_outputs import check_outputs, random_samples
from stitchboard.passes.flow.finn_build import Build
from stitchboard.passes.folding.estimates import estimate_of
from stitchboard.passes.folding.reports import finn_reports
from support.builders import REFERENCE, needs_reference
from support.finn_plus import ask, needs_finn_plus

pytestmark = [needs_reference, needs_finn_plus]
STEPS = [
    "step_qonnx_to_finn", "step_tidy_up", "step_streamline", "step_convert_to_hw",
    "step_minimize_bit_width_initial", "dataflow_parent", "step_create_dataflow_partition",
    "step_specialize_layers", "step_target_fps_parallelization", "step_apply_folding_config",
    "step_minimize_bit_width", "step_generate_estimate_reports", "step_hw_codegen",
]  # fmt: skip


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made, export = tmp_path_factory.mktemp("build"), REFERENCE / "corpus" / "tfc_w2a2.qonnx.onnx"
    status = ask(
        "own_flow.estimate", str(export), str(made), ["step_hw_codegen"], target_fps=100_000
    )
    assert status == 0, (made / "build_dataflow.log").read_text()
    return made


def test_every_step_is_sound_and_keeps_the_outputs(folder):
    build = Build(folder)
    assert [path.stem for path in build.steps] == STEPS
    for step in range(len(STEPS)):
        found = build.analyse(step, Progress()).diagnostics
        assert [item for item in found if item.is_error or item.code == "op.not-checked"] == []
    checks = check_outputs(build, lambda a: random_samples(a, 0, {})[:2], Tolerance(), Progress())
    assert [check.outcome.name for check in checks] == ["FIRST"] + ["SAME"] * (len(STEPS) - 1)


def test_a_copy_without_its_records_is_put_in_the_same_order(folder, tmp_path):
    (models := tmp_path / "intermediate_models").mkdir()
    for name in sorted(STEPS):
        shutil.copyfile(folder / models.name / f"{name}.onnx", models / f"{name}.onnx")
    assert [path.stem for path in Build(tmp_path).steps] == STEPS


def test_our_five_reports_are_its_own(folder):
    analysis = Build(folder).analyse(STEPS.index("step_generate_estimate_reports"), Progress())
    for name, report in finn_reports(estimate_of(analysis, find_part("ZCU104")), 10).items():
        assert report == json.loads((folder / "report" / name).read_text()), name


def test_its_config_reaches_the_reshape_and_folding_speeds_that_up(folder, tmp_path):
    document = stitchboard.open(folder / "intermediate_models" / "step_specialize_layers.onnx")
    config = json.loads((folder / "report" / "auto_folding_config.json").read_text())
    config["Reshape_rtl_0"]["PE"] = 4
    (file := tmp_path / "config.json").write_text(json.dumps(config))

    def cycles():
        return {row["name"]: row["cycles"] for row in document.estimate(part="ZCU104")["nodes"]}

    document.apply("apply-config", path=str(file))
    assert cycles()["Reshape_rtl_0"] == 784 // 4
    document.apply("auto-fold", part="ZCU104", target_cycles=98)
    assert max(cycles().values()) <= 98
