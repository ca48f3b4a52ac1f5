"""What the tests of deployment share: small designs, and their driver with or without a shell."""

import importlib.util
import json
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import stitchboard
from stitchboard.model.ir.datatypes import parse_datatype
from stitchboard.model.parts import find_part
from stitchboard.model.support.progress import Progress
from stitchboard.passes.deployment.preparation import folder_files, prepare_deployment
from stitchboard.passes.deployment.proof import simulated_board
from stitchboard.passes.deployment.request import DeployRequest
from stitchboard.resources.driver import driver
from support.builders import layer, model, workspace


def wire(source, target, datatype, lanes, beats, shape=None):
    """A layer that gives what it gets."""
    shapes = {"folded_shape": [1, beats, lanes], "normal_shape": shape or [1, beats * lanes]}
    name = f"{target}_wire"
    return layer("StreamingFIFO", source, target, name, depth=2, dataType=datatype, **shapes)


def wires(*streams):
    """Wires side by side, each with its datatype, lanes and beats."""
    nodes = [wire(f"x{n}", f"y{n}", *stream) for n, stream in enumerate(streams)]
    sizes = [[1, lanes * beats] for _, lanes, beats in streams]
    inputs, outputs = ({f"{side}{n}": size for n, size in enumerate(sizes)} for side in "xy")
    return model(nodes, inputs, outputs, {}, {f"x{n}": s[0] for n, s in enumerate(streams)})


def values_of(name, shape, seed=0):
    random, datatype = np.random.default_rng(seed), parse_datatype(name)
    if name == "BIPOLAR":
        return random.choice(np.float32([-1, 1]), shape)
    low, high = max(datatype.minimum, -(2**24)), min(datatype.maximum, 2**24)
    return np.float32(random.integers(low, high + 1, shape))


def prepared_for(proto, board="Pynq-Z2", folder=Path("/nowhere"), **more):
    request = DeployRequest(folder, find_part(board), 10.0, **more)
    return prepare_deployment(workspace(proto).analyse(), request, Progress())


@contextmanager
def in_verilator(proto, tmp_path, board="Pynq-Z2"):
    prepared = prepared_for(proto, board, tmp_path)
    assert not prepared.errors, prepared.errors
    files, _ = folder_files(prepared, Progress())
    with simulated_board(prepared, files, Progress()) as simulated:
        yield simulated


def written(proto, folder, board="Pynq-Z2", **more):
    return stitchboard.open(proto).deploy(
        folder, part=board, script_only=True, no_proof=True, **more
    )


def bitfile_in(folder):
    """The bitfile that the folder's driver loads."""
    return folder / "driver" / json.loads((folder / "driver/design.json").read_text())["bitfile"]


def program_in(folder, name="driver"):
    """A file of driver/, loaded from there as on a board."""
    spec = importlib.util.spec_from_file_location(name, folder / "driver" / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def score_program(monkeypatch):
    """score.py, which finds driver.py beside it on a board."""
    monkeypatch.setitem(sys.modules, "driver", driver)
    return importlib.import_module("stitchboard.resources.driver.score")


def echo(payload, reply_bytes):
    """The hardware of a design that is only wires."""
    assert len(payload) == reply_bytes
    return payload
