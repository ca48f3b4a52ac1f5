"""What the board must know of the model to judge its inputs, and score the export's test set."""

from typing import Any

import numpy as np

from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.deployment.host import HostProgram
from stitchboard.passes.evaluation.heads import head_of
from stitchboard.passes.samples.ports import ports_of


def scoring_data(analysis: Analysis, host: HostProgram) -> dict[str, Any]:
    """For each input, the real values that it stands for. For the first output, its classes."""
    inputs = []
    for port in ports_of(analysis):
        form: dict[str, Any] = {
            "real_range": port.span and list(map(float, port.span)),
            "takes_integers": port.integers is not None,
            "takes_pixels": False,
        }
        if (encoding := port.encoding) is not None:
            form["real_range"] = list(encoding.real_range)
            form["takes_pixels"] = encoding.steps[0][0] == "Div"  # as merge-input-scaling begins
            form["integers"] = [encoding.lowest, encoding.highest]
            form["steps"] = [[op, operand.tolist()] for op, operand in encoding.steps]
        inputs.append(form)
    first, batch = host.parts["outputs"][0], (*host.parts["inputs"][0]["shape"], 1)[0]
    head = head_of(analysis, first["name"], np.zeros(first["shape"], np.int8), batch, None)
    classes = head and {"kind": head.kind.name.lower(), "sizes": list(head.sizes)}
    return {"inputs": inputs, "classes": classes}
