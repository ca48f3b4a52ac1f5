#!/usr/bin/env python3
"""Writes docs/passes.md and docs/rules.md from the declarations of the passes and rules."""

from itertools import chain
from pathlib import Path

from stitchboard.passes.core.contract import Option, Pass
from stitchboard.passes.lowering.schedule import HARDWARE, IMPORT, RULES, STREAMLINE, rules_of
from stitchboard.passes.registry import PASSES

_DOCS = Path(__file__).parents[1] / "docs"
_HEAD = """\
# Pass reference

<!-- Written by scripts/pass_reference.py. Change the pass's declaration, then run that. -->

Each pass is one undo step, in the Passes menu, on the command line and in Python:

```sh
stitchboard apply in.onnx -o out.onnx tidy quantize-input:type=uint8,min=-1,max=1
```

```python
doc.apply("quantize-input", type="uint8", min=-1, max=1)
```

A pass that cannot apply says why and leaves the model as it was. See
[Working with passes](recipes.md) for previews, and [Plug-ins](plugins.md#a-pass) to add your own.
"""
_RULES_HEAD = """\
# Lowering rules

<!-- Written by scripts/pass_reference.py. Change the rule's declaration, then run that. -->

[Lowering](lowering.md) is made of small rules, and you can apply them one at a time. Right-click a
node and open **Rewrite**. A grey entry's tooltip says which of its conditions fails. In a script:

```sh
stitchboard apply demo/quantised_cnn.onnx -o step.onnx rewrite:rule=gemm-to-matmul,node=Gemm_0
```

`node` is the last node of the rule's pattern. Without it, the rule applies wherever it can. Alone,
a rule leaves a node that has another reader; `copy-past-fork` gives each reader its own.
Each rule is listed under the first pass that uses it.
"""


def pages() -> dict[Path, str]:
    return {_DOCS / "passes.md": _passes_page(), _DOCS / "rules.md": _rules_page()}


def _passes_page() -> str:
    groups: dict[str, list[str]] = {}
    for item in PASSES.values():
        if item.__module__.startswith("stitchboard."):
            groups.setdefault(item.group, [f"## {item.group}\n"]).append(_section(item))
    return "\n".join([_HEAD, *chain(*groups.values())])


def _rules_page() -> str:
    stages = {"import-qonnx": IMPORT, "streamline": STREAMLINE, "to-hardware": HARDWARE}
    rows: dict[str, list[str]] = {name: [] for name in (*stages, "rewrite")}
    for rule in RULES.values():
        first = next((name for name in stages if rule in rules_of(stages[name])), "rewrite")
        summary = rule.summary.replace("|", r"\|")
        rows[first].append(f"| `{rule.name}` | {summary} | {', '.join(rule.finn_names)} |\n")
    heading = "| Rule | What it does | In FINN |\n|---|---|---|\n"
    tables = (f"## {name}\n\n{heading}{''.join(lines)}" for name, lines in rows.items())
    return "\n".join([_RULES_HEAD, *tables])


def _section(item: type[Pass]) -> str:
    text = f"**{item.title}.** {item.summary()}"
    if item.takes_selection:
        text += " It can run on the selection only."
    if item.tolerance:
        text += f" Outputs may change by {item.tolerance * 100:g}%."
    lines = [f"### `{item.name}`", "", text]
    if item.options():
        lines += ["", "| Option | Values | Default | Meaning |", "|---|---|---|---|"]
        lines += map(_row, item.options())
    return "\n".join(lines) + "\n"


def _row(option: Option) -> str:
    values = ", ".join(f"`{choice}`" for choice in option.choices) or option.type.__name__
    if option.choices == tuple(RULES):
        values = "A [lowering rule](rules.md)"
    default = f"`{str(option.default).lower() if option.type is bool else option.default}`"
    if option.default in (None, ""):
        default = "required" if option.required else "not given"
    return f"| `{option.name}` | {values} | {default} | {option.help} |"


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
