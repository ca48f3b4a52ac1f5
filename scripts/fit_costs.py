"""Fits the rates of the built-in layers' cost model to Yosys, and writes resources/rtl_costs.json.

Run it after a change to resources/rtl or to passes/builtin/costs.py. It synthesises random layers,
none of them from a real network. The counts are cached, so only changed modules take time again.
"""

import argparse
import json
import sys
from collections import defaultdict
from importlib import import_module
from pathlib import Path
from statistics import median

import numpy as np

from stitchboard.app.shown_progress import shown_progress
from stitchboard.model.ir.tensor_data import Array
from stitchboard.passes.builtin.contract import Module
from stitchboard.passes.builtin.costs import (
    MODELS,
    RATES_FILE,
    RATES_VERSION,
    tally_of,
    usual_rates,
)
from stitchboard.passes.builtin.layers.routing import converter, fifo
from stitchboard.passes.builtin.tally import Tally
from stitchboard.passes.rtl.modules import layer_module
from stitchboard.passes.simulation.cell_counts import SERIES_7, Counts, count_modules

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "tests"))
_HOLD = 0.05
_SMALL = 60  # cells; an error in a smaller module counts as if the module had so many


def sweep(rounds: int) -> list[Module]:
    workspace = import_module("support.builders").workspace
    sized_layers = import_module("support.sized_layers").sized_layers
    modules: list[Module] = []
    for seed in range(rounds):
        nodes = workspace(sized_layers(seed)).analyse().main.nodes.values()
        modules += map(layer_module, nodes)
        random = np.random.default_rng(seed)
        for style in ("block", "distributed", "distributed"):
            depth = int(2 ** random.uniform(1, 13 if style == "block" else 9))
            modules.append(fifo(int(2 ** random.uniform(1, 6)), depth, style))
        modules.append(fifo(14 + 7 * seed, 512 * (3, 5)[seed % 2], "block"))  # in banks
        modules.append(converter(*(int(n) for n in 4 * random.choice([1, 2, 3, 8, 16], 2))))
    return modules


def least_squares(amounts: Array, wanted: Array, usual: Array) -> Array:
    """The best rates that are not negative, found one coordinate at a time."""
    gram, pull = amounts.T @ amounts, amounts.T @ wanted
    # Where the data cannot tell two kinds of logic apart, both stay near their usual rates.
    holding = _HOLD * gram.diagonal()
    gram, pull = gram + np.diag(holding), pull + holding * usual
    rates = np.zeros(len(pull))
    for _ in range(300):
        for n in np.flatnonzero(gram.diagonal()):
            rates[n] = max(rates[n] + (pull[n] - gram[n] @ rates) / gram[n, n], 0)
    return rates


def fit(tallies: list[Tally], counts: list[Counts]) -> dict[str, list[float]]:
    names = sorted({name for tally in tallies for name in tally.amounts})
    amounts = np.array([[tally.amounts.get(name, 0) for name in names] for tally in tallies])
    rates = []
    for kind, known in (("LUT", [tally.memory_luts for tally in tallies]), ("FF", 0)):
        measured = np.array([own[kind] for own in counts], float)
        # Between relative and absolute errors, since a design's total follows its large layers.
        weights = (measured + _SMALL) ** -0.75
        usual = np.array([usual_rates(name)[kind == "FF"] for name in names], float)
        rates.append(least_squares(amounts * weights[:, None], (measured - known) * weights, usual))
    return {name: [round(float(own[n]), 3) for own in rates] for n, name in enumerate(names)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=6, help="of about 50 modules each")
    modules = sweep(parser.parse_args().rounds)
    if missed := MODELS.keys() - {module.name for module in modules}:
        sys.exit(
            f"The sweep has no {', '.join(missed)}. Add a layer to tests/support/layer_zoo.py."
        )
    with shown_progress("Synthesising") as progress:
        tool, counts, _ = count_modules(modules, SERIES_7, progress)
    tallies = [tally for module in modules if (tally := tally_of(module))]
    rates = fit(tallies, counts)
    lines = ",\n".join(f'    "{name}": {json.dumps(pair)}' for name, pair in rates.items())
    head = {"version": RATES_VERSION, "tool": tool, "modules": len(modules), "of": "LUT, FF"}
    text = f'{json.dumps(head, indent=2)[:-2]},\n  "rates": {{\n{lines}\n  }}\n}}\n'
    (ROOT / "resources" / RATES_FILE).write_text(text, "utf-8")

    errors, wrong = defaultdict(list), defaultdict[str, int](int)
    for module, tally, own in zip(modules, tallies, counts, strict=True):
        luts = tally.memory_luts + sum(rates[name][0] * n for name, n in tally.amounts.items())
        errors[module.name].append(abs(luts - own["LUT"]) / max(own["LUT"], _SMALL))
        wrong[module.name] += (tally.blocks, tally.dsps) != (own["BRAM_18K"], own["DSP"])
    print(f"{'Module':20} count  LUT error: median, worst  BRAM or DSP wrong")
    for name, sizes in sorted(errors.items()):
        print(f"{name:20} {len(sizes):5} {median(sizes):18.0%} {max(sizes):6.0%} {wrong[name]:18}")


if __name__ == "__main__":
    main()
