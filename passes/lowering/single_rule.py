"""One rule, applied on its own."""

from dataclasses import dataclass

from stitchboard.model.support.errors import PassError
from stitchboard.model.support.wording import plural
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.core.contract import Pass, PassContext, option, required_option, run_quietly
from stitchboard.passes.core.node_labels import Labels
from stitchboard.passes.dialects.conversion import AUTO, convert_lowered, dialect_so_far
from stitchboard.passes.folding.mend_for_finn import widen_for_finn
from stitchboard.passes.lowering.driver import Driver, attempt
from stitchboard.passes.lowering.lower import GROUP, open_network, require_sound_graph
from stitchboard.passes.lowering.network import Network, NetworkNode
from stitchboard.passes.lowering.rule import Blocked, LoweringOptions, Phase, Rule, Site
from stitchboard.passes.lowering.rules.stream_layers import make_duplicate
from stitchboard.passes.lowering.schedule import RULES
from stitchboard.passes.lowering.write_back import store
from stitchboard.passes.transform.clean_up import Sort


def match_alone(rule: Rule, network: Network, entry: NetworkNode) -> Site | None:
    """The site of a rule applied alone, which takes no node from other readers. Raises Blocked."""
    site = attempt(rule, network, entry, LoweringOptions())
    if site is not None and site.crosses_fork:
        raise Blocked("the node before it has another user. Apply copy-past-fork to that first")
    return site


@dataclass(frozen=True)
class RuleMatch:
    rule: Rule
    node: int  # at which it is tried
    obstacle: str = ""  # why it does not apply; empty if it does


def offers(analysis: Analysis, node: int) -> list[RuleMatch]:
    """The rules that would rewrite a node: those tried at it, and those that take it away from
    its reader. Rules whose pattern is there but whose conditions fail come too."""
    require_sound_graph(analysis)
    network = Network(analysis)
    entry, found = network.entries[node], []
    readers = [reader for name in entry.node.outputs for reader in network.readers(name)]
    for anchor in (entry, *(readers if len(readers) == 1 else ())):
        for rule in RULES.values():
            try:
                site = match_alone(rule, network, anchor)
            except Blocked as block:
                found += [RuleMatch(rule, node, str(block))] if anchor is entry else []
                continue
            if site is not None and (anchor is entry or _bypasses(site, entry)):
                found.append(RuleMatch(rule, anchor.node.id))
    return found


def _bypasses(site: Site, entry: NetworkNode) -> bool:
    read = {name for made in site.patch.entries for name in made.node.inputs}
    read.update(site.patch.replaced.values())
    return bool(site.patch.replaced) and read.isdisjoint(entry.node.outputs)


@dataclass(frozen=True)
class Rewrite(Pass):
    """Applies one lowering rule: once at a node or at the selected nodes, or else wherever it
    applies."""

    name = "rewrite"
    title = "Apply one rewrite"
    group = GROUP
    takes_selection = True
    also_known_as = RULES["copy-past-fork"].finn_names

    rule: str = required_option("The rule to apply.", tuple(RULES))
    node: str | None = option(None, "The name of the node at which to apply it.")

    def __post_init__(self) -> None:
        """Names the step in the history after its rule."""
        if self.rule in RULES:
            object.__setattr__(self, "title", RULES[self.rule].title)

    def explain(self, analysis: Analysis) -> str:
        return RULES[self.rule].summary

    def run(self, context: PassContext) -> None:
        rule, network = RULES[self.rule], open_network(context)
        driver = Driver(network, LoweringOptions(), context.progress)
        chosen, earlier = self._chosen(context), dialect_so_far(context.analysis)
        obstacles = []
        for key in chosen:
            try:
                entry = network.entries.get(key)
                if site := entry and match_alone(rule, network, entry):
                    driver.apply(rule, site)
            except Blocked as block:
                obstacles.append(f"{block}.")
        if not chosen:
            driver.settle([rule])
        elif not driver.fired:
            why = obstacles[0] if obstacles else f"its pattern is not there. {rule.summary}"
            raise PassError(f"{rule.name} does not apply at that node: {why}")
        if not driver.fired:
            return
        if makes_layers := Phase.LAYERS in rule.phases:
            driver.settle([make_duplicate])  # a stream with two readers would be an error
        store(network, context.editor)
        context.advance()
        run_quietly(context, Sort())
        if makes_layers:
            widen_for_finn(context)
            convert_lowered(context, AUTO, earlier)
        context.notes.append(f"Applied {rule.name} at {plural(driver.fired[rule.name], 'node')}.")
        context.notes += dict.fromkeys(driver.notes)

    def _chosen(self, context: PassContext) -> tuple[int, ...]:
        if not self.node:
            return context.selection
        found = Labels(context.model).find(self.node)
        if found.id not in context.model.graph.index.position:
            raise PassError(f"{self.node} is not in the main graph, where rules work.")
        return (found.id,)
