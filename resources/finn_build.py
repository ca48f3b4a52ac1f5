"""Builds the design in this folder with FINN. Stitchboard wrote the folder, which can be moved.

    ./run-docker.sh build_custom FOLDER         FINN v0.10 and dev, from FINN's own folder
    finn build build_config.json                finn-plus, from this folder
    python build.py [--stop-step STEP]          wherever FINN is set up already

    model.onnx            the network, with its layers specialised and folded
    folding_config.json   that folding, by the names that the builder gives the layers
    fifo_config.json      the FIFO depths, if the design has any
    build_config.json     the part, the clock, the steps and the outputs: FINN's DataflowBuildConfig

The results go to the folder "output". A change of folding can add or remove a width converter,
which renumbers the FIFOs. After one, export again, or set auto_fifo_depths to true.
"""

from __future__ import annotations

import argparse
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent


def step_use_fifo_config(model: Any, config: Any) -> Any:
    """FINN applies its config again with the FIFOs in, when layers may have other numbers."""
    config.folding_config_file = str(HERE / "fifo_config.json")
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description="Builds the design in this folder with FINN.")
    parser.add_argument("--stop-step", help="the last step to run, such as step_hw_codegen")
    stop_step = parser.parse_args().stop_step

    builder = import_module("finn.builder.build_dataflow")
    settings = import_module("finn.builder.build_dataflow_config").DataflowBuildConfig
    os.chdir(HERE)
    config = settings.from_json((HERE / "build_config.json").read_text("utf-8"))
    config.output_dir = str(HERE / config.output_dir)
    if stop_step and stop_step not in config.steps:
        parser.error(f"the steps are {', '.join(config.steps)}")
    config.stop_step = stop_step or config.stop_step
    reads_fifo_config = hasattr(config, "fifo_config_file")  # as only finn-plus does
    if (
        not (config.auto_fifo_depths or reads_fifo_config)
        and "step_set_fifo_depths" in config.steps
    ):
        config.steps.insert(config.steps.index("step_set_fifo_depths"), step_use_fifo_config)
    if builder.build_dataflow_cfg(str(HERE / "model.onnx"), config):
        sys.exit(1)


if __name__ == "__main__":
    main()
