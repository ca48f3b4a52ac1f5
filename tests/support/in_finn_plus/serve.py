"""Runs in finn-plus's Python: serve.py SCRATCH_FOLDER

It answers pickled calls from standard input with the functions of the files beside it.
"""

import importlib
import importlib.util
import os
import pickle
import sys
import traceback
from pathlib import Path
from unittest.mock import MagicMock


def start_finn(scratch):
    package = Path(importlib.util.find_spec("finn").submodule_search_locations[0])
    (scratch / "build").mkdir(exist_ok=True)
    os.chdir(scratch)
    os.environ.update(
        HOME=str(scratch),
        FINN_BUILD_DIR=str(scratch / "build"),
        FINN_RTLLIB=str(package / "finn-rtllib"),
        NUM_DEFAULT_WORKERS="1",
        XILINX_VIVADO=str(scratch / "Vivado" / "2024.2"),  # only its version is read
    )
    import finn

    finn.xsi = sys.modules["finn.xsi"] = MagicMock()  # the bindings to Vivado's simulator
    importlib.import_module("finn.util.settings").initialize_dummy_settings()
    importlib.import_module("finn.custom_op.fpgadataflow")


def main():
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what FINN prints must not get among the answers
    start_finn(Path(sys.argv[1]).resolve())
    while sys.stdin.buffer.peek(1):
        job, arguments, keywords = pickle.load(sys.stdin.buffer)
        module, function = job.split(".")
        try:
            result = getattr(importlib.import_module(module), function)(*arguments, **keywords)
            answer = pickle.dumps((result, None))
        except (Exception, SystemExit):
            answer = pickle.dumps((None, traceback.format_exc()))
        answers.write(answer)
        answers.flush()


if __name__ == "__main__":
    main()
