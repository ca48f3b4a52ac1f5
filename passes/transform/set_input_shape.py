import re
from dataclasses import dataclass

from stitchboard.model.errors import PassError
from stitchboard.model.records import Model
from stitchboard.model.value_types import Dim, Shape
from stitchboard.model.wording import listing
from stitchboard.passes.contract import Workbench, option, required_option
from stitchboard.passes.transform.common import require_input
from stitchboard.passes.transform.input_shapes import (
    InputShapePass,
    input_shapes,
    set_input_shapes,
    with_shared_symbols,
)


@dataclass(frozen=True)
class SetInputShape(InputShapePass):
    """Gives one graph input another shape, and updates the recorded shapes after it. A symbol
    that gets a size gets it in the other inputs too."""

    name = "set-input-shape"
    title = "Set input shape"
    group = "Convert"

    shape: str = required_option("The sizes, such as 1x3x224x224. A name or ? leaves one open.")
    input: str | None = option(None, "The input to change, if the model has several.")

    def run(self, bench: Workbench) -> None:
        if shapes := self.new_shapes(bench.model):
            set_input_shapes(bench, shapes)

    def new_shapes(self, model: Model) -> dict[str, Shape]:
        names = list(input_shapes(model))
        if not self.input and len(names) != 1:
            raise PassError(
                f"set the option input to one of the inputs: {listing(names) or 'none'}."
            )
        if self.input:
            require_input(self.input, names)
        return with_shared_symbols(model, {self.input or names[0]: _parse_shape(self.shape)})


def _parse_shape(text: str) -> Shape:
    """Reads 1x3x8, 1×3×8 or a Python list. With commas or ×, a symbol may contain an x."""
    inner = text.strip().strip("[](),")
    parts = re.split("[,×]" if re.search("[,×]", inner) else "x", inner)
    sizes: list[Dim] = []
    for part in (part.strip(" '\"") for part in parts):
        if part in ("?", "None", "-1"):
            sizes.append(None)
        elif re.fullmatch("[0-9]{1,18}", part):
            sizes.append(int(part))
        elif part.isidentifier():
            sizes.append(part)
        else:
            raise PassError(f"{text!r} is not a shape. Write it like 1x3x224x224 or Nx784.")
    return tuple(sizes)
