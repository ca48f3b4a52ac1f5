import io
import zipfile

import numpy as np
import pytest

from stitchboard.app.cli.edit import print_versions
from stitchboard.app.operations.description import versions_json
from stitchboard.model.support.errors import EditError
from stitchboard.passes.analysis.versions.tflite_report import tflite_report
from stitchboard.passes.analysis.versions.tflite_rules import RULES
from stitchboard.passes.analysis.versions.tflite_runtimes import oldest_runtime
from stitchboard.passes.edits.properties import update_versions
from support.builders import dense_pair, workspace
from support.tflite_samples import (
    EXPECTED,
    STALE,
    content,
    made,
    one_operator,
    opened,
    over_samples,
    packed,
    run_in_litert,
    schema,
    tensor,
    unpacked,
)


def runtime_buffer(source):
    [entry] = [item for item in source.metadata if item.name == b"min_runtime_version"]
    return source.buffers[entry.buffer]


@over_samples
def test_versions_agree_with_the_converter_and_the_rules(name):
    report, expected = tflite_report(opened(content(name))), EXPECTED[name]
    printed = versions_json(report)
    assert [
        (item["op"], item["version"], item["required_version"]) for item in printed["operators"]
    ] == [
        (code["op"], code["written_version"], max(code["rule_versions"]))
        for code in expected["operator_codes"]
    ]
    for code in expected["operator_codes"]:
        needs = [need.required for need in report.operators if need.code == code["index"]]
        assert needs == code["rule_versions"]
    assert printed["min_runtime_version"] == expected["min_runtime_version"]
    assert printed["required_runtime_version"] == expected["min_runtime_version_after_update"]
    assert report.can_update != expected["converter_matches_rules"]


F32, I8, I16 = tensor("FLOAT32"), tensor("INT8"), tensor("INT16")
DILATED = made("DepthwiseConv2DOptions", dilationWFactor=2)


@pytest.mark.parametrize(
    ("op", "inputs", "options", "version", "reason"),
    [
        ("CONV_2D", [F32, F32], None, 1, "Nothing"),
        ("CONV_2D", [I8, I8], None, 3, "The data is int8 with int8 weights."),
        ("CONV_2D", [F32, I8], None, 2, "float32 with int8 weights"),
        ("CONV_2D", [F32, tensor("INT8", (3, 1, 1, 2), [1, 2, 3])], None, 5, "its own scale"),
        ("CONV_2D", [I8, tensor("INT8", (4, 1, 1, 1))], None, 6, "groups"),
        ("CONV_2D", [tensor("FLOAT32", ())], None, 1, "Nothing"),
        ("DEPTHWISE_CONV_2D", [F32, F32], DILATED, 2, "dilated"),
        ("DEPTHWISE_CONV_2D", [I8, I8], DILATED, 3, "int8"),
        ("TRANSPOSE", [tensor("FLOAT32", [1] * 5)], None, 4, "more than 4 axes"),
        ("BROADCAST_TO", [F32], None, 2, "older version"),
        ("FULLY_CONNECTED", [I8, I8], None, 6, "bias"),
        ("SVDF", [F32, I8], made("SVDFOptions", asymmetricQuantizeInputs=True), 4, "asymmetric"),
        ("ADD", [I16, I16], None, 5, "not quantised"),
        ("MUL", [tensor("INT8", scales=[2])] * 2, None, 3, "scales"),
        ("WHERE", [tensor("BOOL")], None, 1, "Nothing"),
        ("WHERE", [F32], None, 2, "not bool"),
    ],
)
def test_the_first_rule_that_holds_gives_the_version(op, inputs, options, version, reason):
    [need] = tflite_report(opened(packed(one_operator(op, inputs, inputs[0], options)))).operators
    assert need.required == version and reason in need.reason


@pytest.mark.parametrize(
    ("element", "versions"),
    [
        ("FLOAT16", "CONCATENATION 6 COS 2 GELU 3 SIN 2 SLICE 8 SOFTMAX 4 TRANSPOSE 9"),
        (
            "FLOAT8_E4M3FN",
            "BROADCAST_TO 4 CONCATENATION 7 DEQUANTIZE 9 GATHER 8 GATHER_ND 6 PACK 5",
        ),
        ("FLOAT8_E5M2", "PAD 6 PADV2 6 REVERSE_V2 4 SPLIT_V 3 UNPACK 6 FILL 5 SPLIT 5 CAST 9"),
    ],
)
def test_short_floats_need_the_versions_of_runtime_2_23(element, versions):
    words = versions.split()
    for op, version in zip(words[::2], words[1::2], strict=True):
        inputs = [F32, tensor(element)] if op in ("FILL", "SPLIT") else [tensor(element), F32]
        report = tflite_report(opened(packed(one_operator(op, inputs, F32))))
        assert (report.codes[0].required, report.required_runtime) == (int(version), "2.23.0"), op


def test_an_unknown_stored_version_does_not_lower_the_runtime():
    source = one_operator("CONV_2D", [I8, I8], I8)
    source.operatorCodes[0].version = 99
    printed = versions_json(tflite_report(opened(packed(source))))
    assert printed["required_runtime_version"] == "2.15.0"  # that of version 8
    assert printed["unknown_versions"] == [{"op": "CONV_2D", "version": 99}]
    source = unpacked(content(STALE))
    source.operatorCodes[0].version = 99
    runtime_buffer(source).data = list(b"2.30.0")
    assert tflite_report(opened(packed(source))).required_runtime == "2.30.0"


def test_every_rule_is_for_a_builtin_with_a_known_runtime():
    assert all(hasattr(schema.BuiltinOperator, op) for op in RULES)
    missing = {(op, v) for op in RULES for v, _ in RULES[op] if not oldest_runtime(op, v)}
    assert missing == {("LSTM", 5), ("UNIDIRECTIONAL_SEQUENCE_LSTM", 5)}


def test_a_custom_op_has_no_rule_whatever_its_name():
    source = one_operator("CUSTOM", [I8, I8], I8)
    source.operatorCodes[0].customCode = "CONV_2D"
    report = tflite_report(opened(packed(source)))
    assert not report.can_update and report.required_runtime is None


def test_the_update_raises_stale_versions_and_changes_nothing_else():
    before = opened(content(STALE))
    after = update_versions(before).model
    wanted = unpacked(content(STALE))
    for code, expected in zip(wanted.operatorCodes, EXPECTED[STALE]["operator_codes"], strict=True):
        code.version = expected["version_after_update"]
    runtime_buffer(wanted).data = list(b"2.15.0".ljust(16, b"\0"))
    assert packed(unpacked(after.source)) == packed(wanted)
    # Seven versions in place, two digits of the runtime, and the offset of one new table.
    changed = sum(a != b for a, b in zip(before.source, after.source, strict=False))
    assert changed <= 7 + 2 + 4 and len(after.source) == len(before.source) + 28
    reopened = opened(after.source)
    assert (after.codes, after.metadata) == (reopened.codes, reopened.metadata)
    assert after.graph is before.graph and update_versions(after).model is after


def test_the_updated_file_gives_the_same_outputs_in_litert():
    updated = update_versions(opened(content(STALE))).model.source
    for one, other in zip(run_in_litert(content(STALE)), run_in_litert(updated), strict=True):
        np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize("name", [name for name in EXPECTED if name != STALE])
def test_the_update_restores_what_the_converter_wrote(name):
    sound = opened(content(name))
    assert update_versions(sound).model is sound
    source = unpacked(content(name))
    for code in source.operatorCodes:
        code.version = 1
    runtime_buffer(source).data = list(b"1.0")  # too short to be overwritten
    updated = update_versions(opened(packed(source))).model.source
    assert packed(unpacked(updated)) == packed(unpacked(content(name)))


def test_a_later_runtime_is_not_lowered():
    source = unpacked(content(STALE))
    runtime_buffer(source).data = list(b"2.100.0")
    assert opened(update_versions(opened(packed(source))).model.source).min_runtime == "2.100.0"


def test_the_update_refuses_to_bury_an_archive_and_to_touch_onnx():
    stream = io.BytesIO(content(STALE))
    with zipfile.ZipFile(stream, "a") as archive:
        archive.writestr("labels.txt", "cat")
    with pytest.raises(EditError, match="zip archive"):
        update_versions(opened(stream.getvalue()))
    with pytest.raises(EditError, match="convert-opset"):
        update_versions(workspace(dense_pair()).analyse().model)


def test_the_printed_table_marks_what_is_stale(capsys):
    print_versions(tflite_report(opened(content(STALE))))
    lines = capsys.readouterr().out.splitlines()
    assert lines[1].split()[:6] == ["!", "CONV_2D", "2", "3", "8", "2.15.0"]
    assert sum(line.startswith("!") for line in lines) == 8 and "1.12.0" in lines[-1]
