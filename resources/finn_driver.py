"""Runs in the user's own FINN Python, never in ours: python finn_driver.py job.json

It reads the job, and writes answer.json beside it. It must suit Python 3.8.
"""

from __future__ import annotations

import difflib
import importlib
import importlib.util
import inspect
import json
import logging
import os
import re
import sys
import traceback
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

PACKAGES = ("finn", "qonnx")


class Refusal(Exception):
    """A fault of the request, which needs no traceback."""


def say(stage: str) -> None:
    print(f"Stitchboard: {stage}", flush=True)


def folders_of(package: str) -> list[Path]:
    spec = importlib.util.find_spec(package)
    return [Path(folder) for folder in (spec and spec.submodule_search_locations) or ()]


def release_of(*names: str) -> dict[str, str]:
    """The first of these distributions that is installed, with its version."""
    for name in names:
        with suppress(metadata.PackageNotFoundError):
            return {name: metadata.version(name)}
    return {names[-1]: "from source"}


def probe(job: dict[str, Any]) -> dict[str, Any]:
    versions = {"Python": sys.version.split()[0]}
    for names in (["qonnx"], ["finn-plus", "finn"]):
        if folders_of(names[-1]):
            versions.update(release_of(*names))
    say("Importing qonnx")
    importlib.import_module("qonnx.core.modelwrapper")
    if folders_of("finn"):
        say("Importing FINN")
        importlib.import_module("finn.custom_op.fpgadataflow")
    return {"versions": versions, "has_finn": bool(folders_of("finn"))}


def class_modules() -> dict[str, list[str]]:
    """Read as text, since importing every module takes a minute, and some need Vivado."""
    found: dict[str, list[str]] = {}
    for package in PACKAGES:
        for folder in folders_of(package):
            for file in sorted((folder / "transformation").rglob("*.py")):
                parts = file.relative_to(folder).with_suffix("").parts
                module = ".".join((package, *(part for part in parts if part != "__init__")))
                for name in re.findall(r"^class (\w+)\(", file.read_text("utf-8"), re.MULTILINE):
                    found.setdefault(name, []).append(module)
    return found


def transformation(name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    known = class_modules()
    wanted, _, short = name.rpartition(".")
    modules = [module for module in known.get(short, ()) if wanted in ("", module)]
    if not modules:
        close = difflib.get_close_matches(short, known)
        offered = [f"{m}.{short}" for m in known.get(short, ())] or close
        hint = f" Did you mean {' or '.join(offered)}?" if offered else ""
        present = " or ".join(package for package in PACKAGES if folders_of(package))
        raise Refusal(f"There is no transformation {name} in {present or 'this Python'}.{hint}")
    chosen = getattr(importlib.import_module(modules[0]), short)
    base = importlib.import_module("qonnx.transformation.base").Transformation
    if not issubclass(chosen, base) or inspect.isabstract(chosen):
        raise Refusal(f"{modules[0]}.{short} is not a transformation that can be run.")
    try:
        inspect.signature(chosen).bind(*arguments, **keywords)
    except TypeError as cause:
        raise Refusal(f"It is called as {short}{inspect.signature(chosen)}: {cause}.") from cause
    print(f"Using {modules[0]}.{short}")
    return chosen(*arguments, **keywords)


def transform(job: dict[str, Any]) -> dict[str, Any]:
    say("Importing")
    model = importlib.import_module("qonnx.core.modelwrapper").ModelWrapper(job["model"])
    for name, arguments, keywords in job["steps"]:
        say(name)
        model = model.transform(transformation(name, arguments, keywords))
    model.save(job["result"])
    return {}


def described(fault: Exception) -> str:
    """FINN's bare assertions say neither what failed nor in which layer."""
    layer = ""
    for frame, _ in traceback.walk_tb(fault.__traceback__):
        node = getattr(frame.f_locals.get("self"), "onnx_node", frame.f_locals.get("node"))
        layer = getattr(node, "name", "") or layer
    what = str(fault) or traceback.extract_tb(fault.__traceback__)[-1].line
    return f"{type(fault).__name__}{f' in {layer}' if layer else ''}: {what}"


def main() -> int:
    job_file = Path(sys.argv[1])
    job = json.loads(job_file.read_text("utf-8"))
    os.environ["FINN_BUILD_DIR"] = job["build_folder"]
    for folder in folders_of("finn"):
        if (folder / "finn-rtllib").is_dir():  # finn-plus leaves this to its own command
            os.environ.setdefault("FINN_RTLLIB", str(folder / "finn-rtllib"))
    logging.basicConfig(level=logging.INFO, format="%(levelname)s: %(message)s")
    try:
        answer = {"probe": probe, "transform": transform}[job["action"]](job)
    except Refusal as refusal:
        answer = {"fault": str(refusal)}
    except Exception as fault:
        traceback.print_exc()
        answer = {"fault": described(fault)}
    job_file.with_name("answer.json").write_text(json.dumps(answer), "utf-8")
    return int("fault" in answer)


if __name__ == "__main__":
    sys.exit(main())
