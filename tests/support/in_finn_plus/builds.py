"""Runs the script of a folder that export-finn wrote."""

import os
import runpy
import sys
from contextlib import ExitStack
from unittest.mock import patch

from qonnx.transformation.base import Transformation


class NoSynthesis(Transformation):
    def __init__(self, *arguments):
        super().__init__()

    def apply(self, model):
        return model, False


def run(folder, stop_step):
    """Gives the script's exit status. HLS is left out, so that the step for FIFOs can run too."""
    script, start = os.path.join(folder, "build.py"), os.getcwd()
    with ExitStack() as stack:
        stack.callback(os.chdir, start)
        stack.enter_context(patch("finn.builder.build_dataflow_steps.HLSSynthIP", NoSynthesis))
        stack.enter_context(patch.object(sys, "argv", [script, "--stop-step", stop_step]))
        for name in ("stdout", "stderr"):  # the builder leaves its own in their place
            stack.enter_context(patch.object(sys, name, getattr(sys, name)))
        try:
            runpy.run_path(script, run_name="__main__")
        except SystemExit as stop:
            return stop.code
    return 0
