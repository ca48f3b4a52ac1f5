import numpy as np
import pytest

import stitchboard
from stitchboard.model.support.errors import PassError
from stitchboard.resources.examples import quantised_cnn, quantised_export
from support.quantised_networks import Net, agree, feeds_for, outputs_of, software
from support.transforms import applied, op_types


def test_pixels_go_in_and_the_first_thresholds_become_hardware():
    export = applied(quantised_cnn(), "infer-shapes")[0]
    document = stitchboard.open(export)
    said = document.apply("merge-input-scaling", mean="0.4,0.5,0.6", std="0.51", verify=True)
    assert "UINT8" in said[0] and said[-1].startswith("Verified")
    document.apply("lower")
    pixels = np.random.default_rng(0).integers(0, 256, (1, 3, 32, 32)).astype(np.float32)
    real = (pixels / 255 - np.reshape([0.4, 0.5, 0.6], (3, 1, 1))) / 0.51
    expected = outputs_of(export, {"global_in": real.astype(np.float32)})
    assert agree(document.run({"global_in": pixels}), expected)
    assert software(document.to_onnx()) == ["Transpose", "Mul", "Add"]


@pytest.mark.parametrize("opset", [9, 13])
def test_labels_come_out_and_the_last_scale_goes(opset):
    net = Net(opset=opset)
    net.op("MatMul", net.input(1, 8, datatype="INT8"), net.quant(net.normal(8, 300), 0.01, 8))
    export, feeds = net.finish(), {"x0": np.arange(-40, 120, 20, dtype=np.float32)[None]}
    document = stitchboard.open(export)
    assert document.apply("append-topk", k=3, verify=True)[-1].startswith("Verified")
    document.apply("lower")
    assert op_types(document.to_onnx()) == ["MVAU", "LabelSelect"]
    ((name, scores),) = outputs_of(export, feeds).items()
    assert document.run(feeds)[name].tolist() == np.argsort(-scores)[:, :3].tolist()


def test_a_classifier_with_a_bias_gives_its_labels_in_hardware():
    document = stitchboard.open(quantised_cnn())
    document.apply("append-topk", k=10)
    assert "agree exactly" in document.apply("lower", verify=True)[-1]
    assert software(document.to_onnx()) == ["MultiThreshold", "Transpose"]


def test_labels_appended_after_specialising_lower_too():
    document, feeds = stitchboard.open(quantised_cnn()), feeds_for(quantised_cnn())
    ((name, scores),) = document.run(feeds).items()
    document.apply("lower")
    document.apply("specialize", part="Pynq-Z2")
    document.apply("append-topk", k=3)
    document.apply("lower")
    assert software(document.to_onnx()) == ["MultiThreshold", "Transpose"]
    assert document.run(feeds)[name].tolist() == np.argsort(-scores)[:, :3].tolist()


def test_a_quantised_input_lowers_too():
    document = stitchboard.open(quantised_export())
    document.apply("quantize-input", min=-1, max=1)
    assert document.apply("lower", verify=True)[-1].startswith("Verified")
    assert software(document.to_onnx()) == ["Cast", "Flatten", "Mul"]


@pytest.mark.parametrize(
    "name, options, hint",
    [
        ("merge-input-scaling", {"datatype": "FLOAT32"}, "integer type"),
        ("merge-input-scaling", {"divisor": 0}, "other than 0"),
        ("merge-input-scaling", {"mean": "a"}, "finite numbers"),
        ("merge-input-scaling", {"std": "1,2"}, "one for each channel"),
        ("merge-input-scaling", {"input": "global"}, "Did you mean global_in"),
        ("append-topk", {"k": 11}, "from 1 to 10"),
        ("append-topk", {"output": "global"}, "Did you mean global_out"),
    ],
)
def test_bad_options_get_a_hint(name, options, hint):
    with pytest.raises(PassError, match=hint):
        applied(quantised_cnn(), name, **options)


@pytest.mark.parametrize("name", ["merge-input-scaling", "append-topk"])
def test_preparation_is_not_done_twice(name):
    with pytest.raises(PassError, match="already"):
        applied(applied(quantised_cnn(), name)[0], name)


@pytest.mark.parametrize(
    ("form", "axis"), [("NCHW", 1), ("NHWC", 3), ("NCW", 1), ("pooled", 1), ("sequence", 2)]
)
def test_topk_ranks_the_classes_of_a_map(form, axis):
    net = Net()
    if form == "sequence":
        net.op("MatMul", net.input(1, 6, 8), net.normal(8, 5))
    else:
        sides = (6,) if form == "NCW" else (6, 7)
        y = net.op("Conv", net.input(1, 3, *sides), net.normal(5, 3, *[1] * len(sides)))
        if form == "NHWC":
            net.op("Transpose", y, perm=[0, 2, 3, 1])
        if form == "pooled":
            net.op("GlobalAveragePool", y)
    export = net.finish()
    document, feeds = stitchboard.open(export), feeds_for(export)
    assert document.apply("append-topk", verify=True)[-1].startswith("Verified")
    ((name, scores),) = outputs_of(export, feeds).items()
    assert document.run(feeds)[name].tolist() == scores.argmax(axis, keepdims=True).tolist()


def test_topk_refuses_a_map_of_one_channel():
    net = Net()
    net.op("Conv", net.input(1, 3, 6, 6), net.normal(1, 3, 1, 1))
    with pytest.raises(PassError, match="no classes to rank"):
        stitchboard.open(net.finish()).apply("append-topk")


@pytest.mark.parametrize("name", ["merge-input-scaling", "append-topk"])
def test_on_a_lowered_model_it_says_to_lower_again(name):
    assert "lower again" not in " ".join(stitchboard.open(quantised_cnn()).apply(name))
    document = stitchboard.open(quantised_cnn())
    document.apply("lower", verify=False)
    assert "Run lower again" in " ".join(document.apply(name))
