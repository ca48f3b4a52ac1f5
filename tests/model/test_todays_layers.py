"""Random layers against finn-plus. STITCHBOARD_FINN_SEEDS=N tries N of each kind instead of 16."""

import json
import os

import numpy as np
import pytest

from stitchboard.model.ops.attributes import Role
from stitchboard.model.ops.registry import CURRENT, FAMILIES
from stitchboard.model.parts import find_part
from stitchboard.passes.hardware.streams import Design
from support.builders import REFERENCE, needs_reference, workspace
from support.finn_plus import ask, needs_finn_plus
from support.todays_layers import MAKERS, Case, Operand, case_of

SEEDS = range(int(os.environ.get("STITCHBOARD_FINN_SEEDS", 16)))
PARTS = ("xc7z020clg400-1", "xczu7ev-ffvc1156-2-e", "xcvc1902-vsva2197-2MP-e-S")
V0_10_ONLY = ("FMPadding_hls", "ConvolutionInputGenerator_hls")
# The attributes of a random layer need not suit its RTL form.
RTL_LIMITS = {"layer.rtl-constants", "layer.rtl-requant", "layer.datatypes"}
# Their defaults differ between FINNs or forms, and change no figure.
IDLE_DEFAULTS = ("exec_mode", "resType", "cpp_interface", "hls_style")
KINDS = {"i": "INT", "f": "FLOAT", "s": "STRING", "t": "TENSOR", "g": "GRAPH"}


def result_of(proto):
    (result,) = workspace(proto).analyse().main.nodes.values()
    return result


def forms_of(op_type):
    family = FAMILIES[op_type]
    forms = {"_hls": family.hls, "_rtl": family.rtl}
    kept = [form for form, own in forms.items() if own is not None]
    return [form for form in kept if op_type + form not in V0_10_ONLY] or [""]


def figures_of(layer, part):
    found = layer.resources(find_part(part).is_versal)
    return {
        "cycles": layer.cycles,
        **found.by_kind,
        "BRAM_efficiency": pytest.approx(found.bram_efficiency),
        "URAM_efficiency": pytest.approx(found.uram_efficiency),
        "type": layer.streams_out[0].datatype.name,
    }


@needs_finn_plus
@pytest.mark.parametrize("op_type", MAKERS)
def test_cycles_resources_and_widths_are_finn_pluss(op_type):
    cases = [case_of(op_type, seed) for seed in SEEDS]
    for form in forms_of(op_type):
        models = [case.model(form) for case in cases]
        results, files = [*map(result_of, models)], [item.SerializeToString() for item in models]
        for result in results:
            faults = {item.code for item in result.diagnostics if item.is_error}
            assert faults <= {"fold.too-wide", *(RTL_LIMITS if form == "_rtl" else ())}
            assert "attribute.unknown" not in {item.code for item in result.diagnostics}
        for part in PARTS[1:]:
            answers = ask("layers.figures", files, part)
            for case, result, theirs in zip(cases, results, answers, strict=True):
                ours = figures_of(layer := result.layer, part)
                if layer.streams_in[0].port == 0:
                    streams = (layer.streams_in[0], *layer.streams_out)
                    ours["widths"] = [stream.width for stream in streams]
                assert ours == {key: theirs[key] for key in ours}, (form, part, case.attributes)


@needs_finn_plus
@pytest.mark.parametrize("op_type", [name for name in MAKERS if FAMILIES[name].abstract])
def test_kernels_and_shapes_are_finn_pluss(op_type):
    cases = [case_of(op_type, seed) for seed in SEEDS]
    if op_type == "VVAU":  # without a window before it, finn-plus reorders its input by PE
        cases = [c._replace(attributes=c[1] | {"PE": c[1]["Channels"]}) for c in cases]
    jobs, ours = [], []
    for case in cases:
        result, inputs = result_of(proto := case.model()), [o.values for o in case.operands]
        shapes = [facts.shape for facts in result.outputs]
        jobs.append((proto.SerializeToString(), inputs, shapes))
        ours.append(result.layer.run(inputs))
        assert [values.shape for values in ours[-1]] == shapes, case.attributes
    for case, own, theirs in zip(cases, ours, ask("layers.outputs", jobs), strict=True):
        is_float = "FLOAT32" in (case.operands[0].datatype, case.attributes.get("outputDataType"))
        is_float |= op_type in ("HWSoftmax", "ScaledDotProductAttention", "Pool")
        for values, expected in zip(own, theirs, strict=True):
            assert values.shape == expected.shape, case.attributes
            tolerance = 2e-6 if is_float else 0
            np.testing.assert_allclose(
                values.astype(np.float32), expected, tolerance, tolerance, err_msg=str(case[1])
            )


def has_built_in_constant(case):
    """Whether it is an Elementwise layer whose RTL form finn-plus may choose, and then refuses."""
    own = case.attributes
    styles = own.get("lhs_style"), own.get("rhs_style")
    return "const" in styles and own["mem_mode"] == "internal_embedded"


@needs_finn_plus
@pytest.mark.parametrize("op_type", ["ElementwiseAdd", "ElementwiseSub", "ElementwiseMul"])
def test_finn_plus_builds_the_elementwise_form_that_we_choose_on_a_versal(op_type):
    forms = set()
    for case in (case_of(op_type, seed) for seed in SEEDS):
        if not case.attributes["mlo_max_iter"]:
            stage = Design(workspace(case.model()).analyse(), find_part(PARTS[2])).layers[0]
            forms.add(form := stage.op_type.removeprefix(op_type))
            assert form == "_hls" or not has_built_in_constant(case)
            if form == "_rtl":
                ask("designs.generate", case.model(form).SerializeToString(), PARTS[2])
    assert forms == {"_hls", "_rtl"}


@needs_finn_plus
@pytest.mark.parametrize("op_type", [name for name in MAKERS if len(forms_of(name)) > 1])
def test_layers_are_specialised_as_in_finn_plus(op_type):
    cases = (case_of(op_type, seed) for seed in SEEDS)
    models = [case.model() for case in cases if not has_built_in_constant(case)]
    analyses, files = (
        [workspace(m).analyse() for m in models],
        [m.SerializeToString() for m in models],
    )
    for part in PARTS:
        stages = (next(iter(Design(item, find_part(part)).stages.values())) for item in analyses)
        assert [stage.op_type for stage in stages] == ask("layers.specialised", files, part), part


@pytest.mark.parametrize("op_type", [name for name in MAKERS if FAMILIES[name].abstract])
def test_several_frames_at_once_give_what_each_gives_alone(op_type):
    for case in (case_of(op_type, seed) for seed in range(3)):
        layer = result_of(case.model()).layer
        first = [operand.values for operand in case.operands]
        if not layer.KEEPS_ROWS_APART or any(s.shape[0] != 1 for s in layer.streams_in):
            continue
        ports = {stream.port for stream in layer.streams_in}
        second = [np.flip(values) if port in ports else values for port, values in enumerate(first)]
        both = [
            np.concatenate([first[p], second[p]]) if p in ports else v for p, v in enumerate(first)
        ]
        for whole, *halves in zip(*map(layer.run, (both, first, second)), strict=True):
            np.testing.assert_allclose(whole, np.concatenate(halves), 1e-6, 1e-6)


def test_packed_heads_are_split_along_the_first_axis_and_merged_again():
    values = np.arange(12, dtype=np.float32).reshape(2, 1, 6)
    shared = {"heads": 3, "packed": 1, "dtype": "UINT4"}
    own = shared | {"num_inputs": [2, 1], "num_elems": 6}
    split = result_of(Case("SplitMultiHeads", own, [Operand(values, "UINT4")]).model())
    (heads,) = split.layer.run([values])
    assert heads.tolist() == [[[0, 1], [6, 7]], [[2, 3], [8, 9]], [[4, 5], [10, 11]]]
    own = shared | {"num_inputs": [3, 2], "num_elems": 2, "squeezed": 0}
    merge = result_of(Case("MergeMultiHeads", own, [Operand(heads, "UINT4")]).model())
    np.testing.assert_array_equal(merge.layer.run([heads])[0], values, strict=True)
    assert [result.outputs[0].shape for result in (split, merge)] == [heads.shape, values.shape]
    assert not (split.diagnostics or merge.diagnostics)


@pytest.mark.parametrize(
    ("op_type", "form", "changes", "code"),
    [
        ("Reshape", "", {"out_shape": [1, 5]}, "shape.attributes"),
        ("Squeeze", "", {"out_dtype": "INT31"}, "layer.datatypes"),
        ("Requant", "_rtl", {"narrow": 1}, "layer.rtl-requant"),
        ("Requant", "", {"outputDataType": "FLOAT32"}, "layer.datatypes"),
        ("PWPolyF", "", {"outputDataType": "FLOAT16"}, "layer.datatypes"),
        ("LayerNorm", "", {"epsilon": -1.0}, "attribute.value"),
        ("HWSoftmax", "", {"SIMD": 5}, "fold.divide"),
        ("Crop", "", {"CropWest": 99}, "shape.attributes"),
        ("SelectToken", "", {"TokenIndex": 99}, "attribute.value"),
        ("Pad1D", "", {"outputDataType": "INT31"}, "layer.datatypes"),
        ("Shuffle", "", {"perm": [0, 0]}, "shape.attributes"),
        ("HWWhere", "", {"XShape": [7]}, "shape.broadcast"),
        ("ScaledDotProductAttention", "", {"SeqFold": 5}, "fold.divide"),
        ("SplitMultiHeads", "", {"heads": 7}, "shape.attributes"),
        ("ElementwiseBitShift", "", {"rhs_dtype": "FLOAT32"}, "layer.datatypes"),
        ("ElementwiseAdd", "", {"lhs_dtype": "BIPOLAR", "lhs_style": "input"}, "finn.bipolar"),
    ],
)
def test_a_faulty_layer_is_reported(op_type, form, changes, code):
    case = case_of(op_type, 0)
    result = result_of(case._replace(attributes=case.attributes | changes).model(form))
    assert code in {item.code for item in result.diagnostics if item.is_error}


@needs_reference
def test_every_op_and_attribute_of_three_finns_is_defined():
    schemas = json.loads((REFERENCE / "finn_today" / "op_schemas.json").read_text())
    for finn, ops in schemas.items():
        for full_name, attributes in ops.items():
            forms = CURRENT[tuple(full_name.rsplit(".", 1))]
            (ours, *_) = [
                item.by_name for item in forms if attributes.keys() <= item.by_name.keys()
            ]
            for name, (kind, is_required, default, choices) in attributes.items():
                attr, where = ours[name], (finn, full_name, name)
                assert attr.kind.name == KINDS.get(kind, kind.upper()), where
                assert is_required or not attr.required, where
                assert all(attr.fault(choice) is None for choice in choices or ()), where
                if not (is_required or attr.role is Role.DERIVED or name.endswith("FIFODepths")):
                    own = list(attr.default) if isinstance(attr.default, tuple) else attr.default
                    assert own == default or name in IDLE_DEFAULTS, where
