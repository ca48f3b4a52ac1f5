"""finn-plus's own flow, from an export on."""

import multiprocessing
import sys

from finn.builder.build_dataflow import build_dataflow_cfg
from finn.builder.build_dataflow_config import DataflowBuildConfig, estimate_only_dataflow_steps


def _build(model_file, options):
    sys.exit(build_dataflow_cfg(model_file, DataflowBuildConfig.from_dict(options)))


def estimate(model_file, folder, more_steps=(), **options):
    """Runs a build up to its estimates and then `more_steps`, and gives its exit status."""
    options = {
        "output_dir": folder,
        "steps": [*estimate_only_dataflow_steps, *more_steps],
        "generate_outputs": ["estimate_reports"],
        "synth_clk_period_ns": 10.0,
        "board": "ZCU104",
        "enable_build_pdb_debug": False,
        **options,
    }
    # The builder takes over its process's logging and output.
    child = multiprocessing.get_context("fork").Process(target=_build, args=(model_file, options))
    child.start()
    child.join()
    return child.exitcode
