"""Units, blocks and levels, without a window."""

from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stitchboard.model.ir.edits import Bypass
from stitchboard.model.support.progress import Progress
from stitchboard.passes.comparison.structure import compare_structure
from stitchboard.views.canvas.card_style import CardStyle
from stitchboard.views.diagram.cards import CardKind, Form
from stitchboard.views.diagram.changes import merged_analysis
from stitchboard.views.diagram.levels import EVERY_NODE, OVERVIEW, Focus, Level
from stitchboard.views.diagram.overlay import Measure, Overlay, build_overlay
from stitchboard.views.diagram.reduction import Aid
from stitchboard.views.diagram.scene import build_scene
from support import block_networks as networks
from support.builders import model, needs_reference, node, reference_files, workspace

pytestmark = pytest.mark.usefixtures("qapp")
CLOSED = replace(OVERVIEW, level=Level(is_flat=False))


def drawn(proto, view=OVERVIEW, sideways=False):
    analysis = workspace(proto).analyse()
    graph_id = analysis.model.graph.id
    return build_scene(analysis, graph_id, sideways, CardStyle.measure, Progress(), None, view)


def redrawn(scene, **changes):
    arguments = (scene.graph_id, scene.sideways, CardStyle.measure, Progress(), scene)
    return build_scene(scene.analysis, *arguments, replace(scene.view, **changes))


def names(scene):
    return [f"{c.title} {c.tag}".strip() for c in scene.cards if c.kind is CardKind.NODE]


def fits(scene):
    left, top, right, bottom = scene.bounds
    return right - left <= 2400 and bottom - top <= 1500


def test_a_nameless_resnet_is_its_stem_and_stages():
    scene = drawn(networks.resnet(), CLOSED)
    assert names(scene) == ["Conv 3×3", "Bottleneck ×6", "MaxPool", "Bottleneck ×9", "MaxPool"]
    stem, stage = scene.cards[1:3]
    assert stem.lines == (("", "4×8×8"), ("144 parameters", "2 nodes"))
    assert stage.subtitle == "1×1 → 3×3 → 1×1"
    assert stage.lines[1] == (f"{6 * (8 + 36 + 8)} parameters", "42 nodes")


@pytest.mark.parametrize(
    ("scope", "name"), [("", "Transformer layer"), ("/body/layer.{}/", "layer")]
)
def test_a_mask_for_all_layers_does_not_tie_them_together(scope, name):
    scene = drawn(networks.transformer(scope=scope), CLOSED)
    assert names(scene) == ["Neg", f"{name} ×12"]


def test_the_overview_shows_one_block_of_a_run_for_all():
    scene = drawn(networks.resnet())
    assert [frame.title for frame in scene.outline.frames] == ["Bottleneck ×6", "Bottleneck ×9"]
    middle = scene.cards[scene.outline.frames[0].cards[1]]
    assert (middle.title, middle.lines[1][0]) == ("Conv 3×3", "36 parameters each")
    assert len(middle.selects) == 12


def test_blocks_that_differ_in_their_wiring_are_no_run():
    net, x = networks.Net(), "x"
    for number in range(8):
        net.scope = f"/part.{number}/"
        y = net.op("Relu", x)
        z = net.op("Neg", y)
        x = net.op("Add", z, y if number < 4 else z)
    assert names(drawn(net.done(x), CLOSED)) == ["part ×4", "part ×4"]


def test_the_dynamo_exporters_metadata_names_blocks():
    proto = networks.transformer(3, "{}:")
    for item in proto.graph.node[1:]:
        path = f"body: torch.nn.Sequential/body.{item.name[0]}: nets.Mixer/op: aten.op.default"
        item.metadata_props.add(key="namespace", value=f": nets.Net/{path}")
    assert names(drawn(proto, CLOSED)) == ["Neg", "Mixer ×3"]


@pytest.mark.parametrize("sideways", [False, True])
@pytest.mark.parametrize("make", [networks.densenet, networks.unet, networks.wide, networks.tangle])
def test_any_graph_has_an_overview_that_fits(make, sideways):
    assert fits(drawn(make(), sideways=sideways))


@pytest.mark.parametrize("sideways", [False, True])
def test_no_two_wires_of_a_wrapped_chain_share_a_line(sideways):
    scene = drawn(networks.unet(6), replace(OVERVIEW, level=Level()), sideways)
    assert scene.overpasses > 1
    lines = [(w.tensor, np.sort(ends, axis=0)) for w in scene.wires for ends in pairwise(w.route)]
    straight = [(tensor, line) for tensor, line in lines if (line[0] == line[1]).any()]
    for (one, a), (other, b) in combinations(straight, 2):
        shared = np.minimum(a[1], b[1]) - np.maximum(a[0], b[0])
        assert one == other or shared.min() < -4 or shared.max() <= 0


def test_nested_skips_open_at_a_level_that_cuts_them_less():
    assert drawn(networks.unet(5), replace(OVERVIEW, level=Level())).overpasses > 1
    assert not drawn(networks.unet(5)).level.is_flat


@pytest.mark.parametrize("sideways", [False, True])
def test_the_wires_of_a_nudged_card_pass_behind_no_other(sideways):
    scene = drawn(networks.unet(6), replace(OVERVIEW, level=Level()), sideways)
    for number in range(len(scene.cards)):
        moved = scene.moved({number: (-6, 5)})
        for wire in (moved.wires[n] for n in moved.wires_of(number)):
            for ends in pairwise(wire.route):
                low, high = np.sort(ends, axis=0)
                assert set(moved.cards_in((*(low + 0.01), *(high - 0.01)))) <= set(wire[:2])


def test_what_follows_the_last_layer_does_not_make_it_another():
    net, x = networks.Net(), "x"
    for _ in range(4):
        qkv = net.op("MatMul", x, net.weights(4, 4))
        scores = net.op("Softmax", net.op("MatMul", qkv, net.op("Transpose", qkv)))
        x = net.op("Add", x, net.op("MatMul", net.op("MatMul", scores, qkv), net.weights(4, 4)))
        y = net.op("Relu", net.op("MatMul", x, net.weights(4, 8)))
        x = net.op("Add", x, net.op("MatMul", y, net.weights(8, 4)))
    scene = drawn(net.done(net.op("Tanh", x), x=[4, 4]), CLOSED)
    assert names(scene) == ["Transformer layer ×4", "Tanh"]


def test_an_edit_in_a_long_run_leaves_its_other_stretches_closed():
    space = workspace(networks.resnet((300,)))
    old = build_scene(
        space.analyse(), space.model.graph.id, False, CardStyle.measure, Progress(), None, CLOSED
    )
    relu = space.find_node("Relu1053").id
    old = redrawn(old, level=old.level.opening(old.graph.tree.path(relu)))
    space.history.push(space.attempt(Bypass(old.graph_id, (relu,)), space.model, Progress(), None))
    arguments = (old.graph_id, False, CardStyle.measure, Progress(), old, old.view)
    assert len(build_scene(space.analyse(), *arguments).cards) < 100  # of 300 blocks


def test_a_scope_that_holds_a_run_exists_once_and_scales_are_no_parameters():
    net = networks.Net()
    net.scope = "/enc/"
    x = net.conv(net.conv("x", 4, 4, 3), 4, 4, 3)
    net.scope = "/up/"
    x = net.op("Resize", x, "_", net.constant(np.float32([1, 1, 2, 2])))
    x = net.op("Neg", net.conv(x, 4, 4, 1))
    net.scope = ""
    scene = drawn(net.done(net.op("Abs", net.op("Tanh", x))), CLOSED)
    enc, up = scene.cards[1:3]
    assert (enc.title, enc.tag, enc.subtitle) == ("enc", "", "Conv 3×3 ×2")
    assert up.lines[1][0] == "16 parameters"


@needs_reference
def test_the_largest_reference_models_fit_and_say_what_they_are():
    for path in reference_files("corpus/mobilenet_w4a4.[fqt]*.onnx"):
        scene = drawn(onnx.load(path))
        assert fits(scene) and "Separable 3×3 ×5" in [f.title for f in scene.outline.frames]


def test_quantisers_are_tags_and_side_computations_fold():
    scene = drawn(networks.quantised())
    forms = [(c.form, c.tag or c.title, len(c.holds)) for c in scene.cards[1:-1]]
    tag, card = Form.TAG, Form.CARD
    assert forms == [(tag, "INT4", 1), (card, "MatMul", 2), (tag, "INT8", 2), (card, "Reshape", 3)]
    assert (scene.cards[2].lines, scene.cards[2].line_tags) == ((("B", "3×5"),), ("INT2",))
    assert scene.cards[4].lines == (("shape", "[2, 5, 1]"),)


@pytest.mark.parametrize(
    ("aids", "cards", "small"),
    [(Aid(0), 8, 0), (Aid.TAGS, 6, 2), (Aid.FOLDS, 6, 0), (Aid.BEADS, 8, 0)],
)
def test_each_aid_works_alone(aids, cards, small):
    scene = drawn(networks.quantised(), replace(EVERY_NODE, aids=aids))
    assert len(names(scene)) == cards
    assert sum(card.form is not Form.CARD for card in scene.cards) == small


def test_a_layer_that_has_lost_its_input_is_no_side_computation():
    nodes = [node("MatMul", "_ w", "a"), node("Relu", "a", "b"), node("Add", "x b", "y")]
    scene = drawn(model(nodes, {"x": [1]}, {"y": [1]}, {"w": [[1]]}))
    assert names(scene) == ["MatMul", "Relu", "Add"]


def test_a_block_counts_a_table_that_only_a_side_computation_reads():
    net = networks.Net()
    net.scope = "/embed/"
    rows = net.op("Gather", net.weights(7, 4), net.op("Shape", "x"))
    y = net.op("Relu", net.op("Add", "x", rows))
    net.scope = ""
    assert (
        drawn(net.done(net.op("Neg", y), x=[2, 4]), CLOSED).cards[1].lines[1][0] == "28 parameters"
    )


def test_a_preview_draws_a_removed_node_that_has_no_name():
    nodes = [node("Relu", "x", "a"), node("Neg", "a", "y")]
    before, after = (
        workspace(model(kept, {"x": [1]}, {kept[-1].output[0]: [1]})).analyse()
        for kept in (nodes, nodes[:1])
    )
    both = merged_analysis(after, compare_structure(before, after))
    arguments = (both.model.graph.id, False, CardStyle.measure, Progress(), None, OVERVIEW)
    assert names(build_scene(both, *arguments)) == ["Relu", "Neg"]


def test_a_small_model_is_drawn_as_it_is_without_the_aids():
    proto = networks.resnet(stages=())
    assert np.array_equal(drawn(proto).boxes, drawn(proto, EVERY_NODE).boxes)


def test_a_closed_block_has_the_sum_or_the_worst_of_its_figures():
    scene = drawn(networks.resnet(), CLOSED)
    stage, analysis = scene.cards[2], scene.analysis
    macs = scene.overlaid(build_overlay(Measure.MACS, analysis, analysis.main, None, None))
    assert macs.texts[stage.item] == "20 k"  # 6 blocks of 52 weights, at 64 places
    low, high = stage.selects[3:5]
    worst = scene.overlaid(Overlay("", {low: 0.2, high: 0.9}, {low: "low", high: "high"}, ("", "")))
    assert (worst.tones[stage.item], worst.texts[stage.item]) == (0.9, "high")


def test_a_focus_steps_over_beads():
    scene = drawn(networks.buffered())
    before = (scene.cards[1].item,)
    assert names(redrawn(scene, focus=Focus(before, 0))) == ["Relu"]
    assert [card.subtitle for card in redrawn(scene, focus=Focus(before, 1)).cards[:5]] == [
        "input", "before", "fifo", "converter", "after",
    ]  # fmt: skip


def assert_sound(scene, nodes):
    held = [item for card in scene.cards if card.kind is CardKind.NODE for item in card.holds]
    assert sorted(held) == sorted(nodes)
    for number, box in enumerate(scene.boxes):
        assert scene.cards_in(tuple(box)).tolist() == [number]
    for wire in scene.wires:
        for start, end in pairwise(wire.route):
            low, high = np.minimum(start, end), np.maximum(start, end)
            assert set(scene.cards_in((*(low + 0.01), *(high - 0.01)))) <= set(wire[:2])
    for piece in scene.frame_boxes:
        inside = (n for n in scene.cards_in(piece.box) if scene.cards[n].kind is not CardKind.STUB)
        assert set(inside) <= set(scene.outline.frames[piece.frame].cards)


_STEP = st.tuples(
    st.sampled_from(["Sum", "Sum", "Relu", "MatMul", "Shape", "DequantizeLinear"]),
    st.lists(st.sampled_from([0, 0, 0, 1, 2, 3, 9, -2]), min_size=1, max_size=2),  # -2: a cycle
    st.sampled_from(["", "", "/a/", "/a/b/", "/c.0/", "/c.1/"]),
)


@settings(max_examples=40)
@given(st.lists(_STEP, min_size=5, max_size=25), st.integers(1, 4), st.booleans(), st.randoms())
def test_at_any_level_each_node_is_shown_once_and_nothing_overlaps(steps, times, sideways, random):
    nodes = [
        node(op, " ".join(f"t{max(0, n - back)}" for back in backs), f"t{n + 1}", f"{scope}n{n}")
        for n, (op, backs, scope) in enumerate(steps * times)
    ]
    scene = drawn(model(nodes, {"t0": [1]}, {f"t{len(nodes)}": [1]}), sideways=sideways)
    ids, blocks = list(scene.analysis.main.nodes), list(scene.graph.tree.blocks.values())
    assert fits(scene)
    assert_sound(scene, ids)
    level = Level(is_flat=False).opening(block for block in blocks if random.random() < 0.7)
    assert_sound(redrawn(scene, level=level), ids)
