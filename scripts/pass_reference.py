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

Run a pass from the **Passes** panel, with `apply`, or in Python:

```sh
stitchboard apply in.onnx -o out.onnx tidy quantize-input:type=uint8,min=-1,max=1
```

```python
doc.apply("quantize-input", type="uint8", min=-1, max=1)
```

Each pass is listed with its options and their defaults. The panel and `stitchboard passes` say more
about each.
"""
_RULES_HEAD = """\
# Lowering rules

<!-- Written by scripts/pass_reference.py. Change the rule's declaration, then run that. -->

[Lowering](lowering.md) is made of small rules, and you can apply them one at a time. Right-click a
node and open **Rewrite**. Each entry's tooltip says what the rule does, or why it cannot apply.
In a script:

```sh
stitchboard apply demo/quantised_cnn.onnx -o step.onnx rewrite:rule=gemm-to-matmul,node=Gemm_0
```

`node` is the last node of the rule's pattern. Without it, the rule applies wherever it can. If a
node in the pattern has several readers, apply `copy-past-fork` first.

Each rule is listed under the first pass that uses it, with FINN's names for it where it has any.
"""


def pages() -> dict[Path, str]:
    return {_DOCS / "passes.md": _passes_page(), _DOCS / "rules.md": _rules_page()}


def _passes_page() -> str:
    groups: dict[str, list[str]] = {}
    for item in PASSES.values():
        if item.__module__.startswith("stitchboard."):
            groups.setdefault(item.group, [f"## {item.group}\n"]).append(_entry(item))
    return "\n".join([_HEAD, *chain(*groups.values())])


def _rules_page() -> str:
    stages = {"import-qonnx": IMPORT, "streamline": STREAMLINE, "to-hardware": HARDWARE}
    items: dict[str, list[str]] = {name: [] for name in (*stages, "rewrite")}
    for rule in RULES.values():
        first = next((name for name in stages if rule in rules_of(stages[name])), "rewrite")
        in_finn = f": {', '.join(rule.finn_names)}" if rule.finn_names else ""
        items[first].append(f"- `{rule.name}`{in_finn}\n")
    lists = (f"## {name}\n\n{''.join(lines)}" for name, lines in items.items())
    return "\n".join([_RULES_HEAD, *lists])


def _entry(item: type[Pass]) -> str:
    purpose = item.summary().partition(". ")[0].removesuffix(".")
    text = f"### {item.name}\n\n{purpose}."
    if item.takes_selection:
        text += " It can also run on a selection."
    if item.tolerance:
        text += f" Outputs may change by {item.tolerance * 100:g}%."
    options = "".join(map(_option, item.options()))
    return f"{text}\n\n{options}" if options else f"{text}\n"


def _option(option: Option) -> str:
    default = str(option.default).lower() if option.type is bool else option.default
    name = option.name if option.default in (None, "") else f"{option.name}={default}"
    text = f"- `{name}`{' (required)' if option.required else ''}: {option.help}"
    if option.choices == tuple(RULES):
        text += " See [Lowering rules](rules.md)."
    elif option.choices:
        text += f" One of {', '.join(f'`{choice}`' for choice in option.choices)}."
    return f"{text}\n"


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
