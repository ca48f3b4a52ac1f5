import pytest

import stitchboard
from stitchboard.passes.lowering.schedule import RULES
from stitchboard.passes.lowering.single_rule import offers
from support.builders import ROOT, problems, workspace
from support.quantised_networks import Net, agree, feeds_for, outputs_of
from support.rule_cases import CASES
from support.transforms import applied, op_types

SEEDS = range(4)


def prepared(name, seed, ok):
    """The case as built, and as the rule finds it."""
    build, before = CASES[name]
    net = Net(seed)
    original = ready = net.finish(*build(net, ok) or ())
    for earlier in before:
        ready = applied(ready, "rewrite", rule=earlier)[0]
    assert problems(ready) == []
    return original, ready


def test_every_rule_has_a_case_and_a_line_in_the_manual():
    assert CASES.keys() == RULES.keys()
    manual = (ROOT / "docs" / "rules.md").read_text(encoding="utf-8").splitlines()
    for rule in RULES.values():
        (line,) = (line for line in manual if line.startswith(f"- `{rule.name}`"))
        assert all(name in line for name in rule.finn_names)


def test_the_rules_that_stored_recipes_name_are_all_there():
    released = (ROOT / "tests" / "data" / "released_rules.txt").read_text(encoding="utf-8")
    assert set(released.split()) <= RULES.keys()


@pytest.mark.parametrize("name", CASES)
def test_a_rule_keeps_the_outputs(name):
    for seed in SEEDS:
        original, ready = prepared(name, seed, ok=True)
        result = applied(ready, "rewrite", rule=name)[0]
        feeds = feeds_for(original, seed)
        assert result != ready, seed
        assert agree(outputs_of(result, feeds), outputs_of(original, feeds)), seed


@pytest.mark.parametrize("name", CASES)
def test_a_rule_does_not_fire_where_its_conditions_fail(name):
    for seed in SEEDS:
        _, ready = prepared(name, seed, ok=False)
        assert applied(ready, "rewrite", rule=name)[0] == ready, seed


def scaled_fork():
    net = Net()
    x = net.op("Mul", net.input(1, 4), 0.5)
    return net.finish(net.thresholds(x), net.op("Relu", x))


def test_alone_a_rule_leaves_a_tensor_with_another_user():
    document = stitchboard.open(scaled_fork())
    with pytest.raises(stitchboard.Error, match=r"another user.*copy-past-fork"):
        document.apply("rewrite", rule="absorb-mul", node="n1")
    document.apply("rewrite", rule="copy-past-fork", node="n0")
    document.apply("rewrite", rule="absorb-mul", node="n1")
    assert sorted(op_types(document.to_onnx())) == ["Mul", "MultiThreshold", "Relu"]


def test_a_shared_constant_keeps_its_values_for_the_other_user():
    net = Net()
    table = net.constant([[-1, 0, 1]])
    scaled, plain = net.op("Mul", net.input(1, 30), 3), net.input(1, 30)
    outputs = [net.custom("MultiThreshold", x, table, out_dtype="UINT2") for x in (scaled, plain)]
    original = net.finish(*outputs)
    result, feeds = applied(original, "streamline")[0], feeds_for(original)
    assert op_types(result) == ["MultiThreshold"] * 2
    assert agree(outputs_of(result, feeds), outputs_of(original, feeds))


@pytest.mark.parametrize(
    "options, hint",
    [
        ({"rule": "absorb-add", "node": "n2"}, "pattern is not there"),
        ({"rule": "absorb-add", "node": "n22"}, "Did you mean n2"),
        ({"rule": "absorb"}, "must be one of"),
    ],
)
def test_a_rule_that_cannot_apply_says_why(options, hint):
    with pytest.raises(stitchboard.Error, match=hint):
        stitchboard.open(scaled_fork()).apply("rewrite", **options)


def test_a_node_offers_its_own_rewrites_and_those_that_take_it_away():
    net = Net()
    x = net.op("Mul", net.op("Add", net.input(1, 4, 2, 2), 1.5), net.signed(4, 1, 1))
    net.op("MaxPool", net.op("Mul", net.thresholds(x), -0.5), kernel_shape=[2, 2])
    space = workspace(net.finish())

    def offered(label):
        found = offers(space.analyse(), space.find_node(label).id)
        return {offer.rule.name: offer.obstacle for offer in found}

    assert [name for name, obstacle in offered("n1").items() if not obstacle] == [
        "move-add-past-mul",
        "absorb-mul",
    ]
    assert "negative scale" in offered("n4")["move-past-pool"]
