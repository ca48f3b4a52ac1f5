"""Every pass by name, built in or from a plug-in, and a pass built from a user's options."""

import re
from collections.abc import Collection, Mapping
from inspect import isabstract
from pkgutil import resolve_name
from typing import Any

from stitchboard.model.support.errors import PassUsageError
from stitchboard.model.support.plugins import load_plugins
from stitchboard.model.support.wording import listing, nearest
from stitchboard.passes.core.contract import Option, Pass

# As entry points name them, and in the order of the menus.
_BUILT_IN = (
    "stitchboard.passes.transform.infer:InferShapes",
    "stitchboard.passes.transform.infer:InferDatatypes",
    "stitchboard.passes.transform.infer:InferLayouts",
    "stitchboard.passes.transform.clean_up:Tidy",
    "stitchboard.passes.transform.fold_constants:FoldConstants",
    "stitchboard.passes.transform.clean_up:Sort",
    "stitchboard.passes.transform.names:NameNodes",
    "stitchboard.passes.transform.names:NameTensors",
    "stitchboard.passes.transform.clean_up:RemoveUnused",
    "stitchboard.passes.transform.redundancy:RemoveIdentity",
    "stitchboard.passes.transform.redundancy:MergeDuplicates",
    "stitchboard.passes.transform.inline_functions:InlineFunctions",
    "stitchboard.passes.transform.clean_up:RemoveInitializerInputs",
    "stitchboard.passes.transform.domains:AddOpsetImports",
    "stitchboard.passes.transform.domains:UpdateDomains",
    "stitchboard.passes.transform.convert_opset:ConvertOpset",
    "stitchboard.passes.transform.set_input_shape:SetBatchSize",
    "stitchboard.passes.transform.set_input_shape:SetInputShape",
    "stitchboard.passes.transform.quantize_input:QuantizeInput",
    "stitchboard.passes.transform.float16:CompressFp16",
    "stitchboard.passes.transform.float16:DecompressFp16",
    "stitchboard.passes.lowering.lower:Lower",
    "stitchboard.passes.lowering.host_processing:MergeInputScaling",
    "stitchboard.passes.lowering.host_processing:AppendTopK",
    "stitchboard.passes.lowering.lower:ImportQonnx",
    "stitchboard.passes.lowering.lower:Streamline",
    "stitchboard.passes.lowering.lower:ToHardware",
    "stitchboard.passes.lowering.single_rule:Rewrite",
    "stitchboard.passes.dialects.conversion:ConvertDialect",
    "stitchboard.passes.partitioning.partition:MakePartition",
    "stitchboard.passes.partitioning.partition:InlinePartitions",
    "stitchboard.passes.folding.set_target:SetTarget",
    "stitchboard.passes.folding.specialize:Specialize",
    "stitchboard.passes.folding.auto_fold:AutoFold",
    "stitchboard.passes.folding.manual_settings:SetFolding",
    "stitchboard.passes.folding.config:ApplyConfig",
    "stitchboard.passes.folding.minimize_bits:MinimizeBits",
    "stitchboard.passes.folding.mend_for_finn:MendForFinn",
    "stitchboard.passes.folding.adapter_edits:InsertConverters",
    "stitchboard.passes.folding.adapter_edits:InsertFifos",
    "stitchboard.passes.folding.adapter_edits:RemoveConverters",
    "stitchboard.passes.folding.adapter_edits:RemoveFifos",
    "stitchboard.passes.simulation.size_fifos:SizeFifos",
    "stitchboard.passes.stitching.bridge.generate_ip:GenerateIp",
    "stitchboard.passes.stitching.bridge.session:RunTransformation",
)
PASSES: dict[str, type[Pass]] = {item.name: item for item in map(resolve_name, _BUILT_IN)}
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_WANTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def build_pass(name: str, options: Mapping[str, object]) -> Pass:
    if name not in PASSES:
        hints = " ".join([nearest(name, PASSES, "The passes are"), *PLUGIN_FAULTS])
        raise PassUsageError(f"There is no pass {name}. {hints}")
    declared = {item.name: item for item in PASSES[name].options()}
    values = {}
    for key, value in options.items():
        found = declared.get(key.replace("-", "_"))
        if found is None:
            hint = nearest(key, declared, "Its options")
            raise PassUsageError(f"The pass {name} has no option {key}. {hint}")
        if value is not None or found.default is not None:
            values[found.name] = _chosen(name, found, _converted(name, found, value))
    for item in declared.values():
        if item.required and item.name not in values:
            raise PassUsageError(
                f"The pass {name} needs the option {item.name}, as in {name}:{item.name}=VALUE. "
                f"{item.help}"
            )
    return PASSES[name](**values)


def _converted(name: str, option: Option, value: object) -> object:
    try:
        if option.type is bool:
            return _TRUTHS[str(value).lower()]
        if value is None or isinstance(value, bool):  # as `name:option` without a value gives
            raise TypeError
        converted = option.type(value)
        if option.type is int and not isinstance(value, str) and converted != value:
            raise ValueError
    except (KeyError, ValueError, TypeError, OverflowError):
        wanted = _WANTED[option.type]
        raise PassUsageError(f"{name}: {option.name} must be {wanted}, not {value!r}.") from None
    return converted


def _chosen(name: str, option: Option, value: object) -> object:
    if option.choices and value not in option.choices:
        legal = listing(option.choices, 16)
        raise PassUsageError(f"{name}: {option.name} must be one of {legal}, not {value!r}.")
    return value


def parse_pass(text: str) -> tuple[str, dict[str, object]]:
    """Splits `name:option=value,...`. An option without a value is switched on. A comma before
    a number belongs to the value, as does all that follows `arguments=`."""
    name, _, rest = text.partition(":")
    rest, *verbatim = re.split(r"(?:^|,)\s*arguments=", rest, maxsplit=1)
    pairs = (part.partition("=") for part in re.split(r",(?!\s*[-\d])", rest) if part)
    options: dict[str, object] = {key.strip(): v if equals else True for key, equals, v in pairs}
    return name, options | ({"arguments": verbatim[0]} if verbatim else {})


def load_passes(taken: Collection[str]) -> tuple[dict[str, type[Pass]], list[str]]:
    """The passes by name, and a message for each plug-in that could not be used."""
    passes: dict[str, type[Pass]] = {}

    def adopt(found: Any) -> None:
        checked = _checked(found, {*taken, *passes})
        passes[checked.name] = checked

    return passes, load_plugins("stitchboard.passes", "pass", adopt)


def _checked(found: Any, taken: set[str]) -> type[Pass]:
    if not (isinstance(found, type) and issubclass(found, Pass)) or isabstract(found):
        raise TypeError("it must be a subclass of Pass with a run method.")
    for attribute in ("name", "title", "group"):
        if not isinstance(getattr(found, attribute, None), str):
            raise TypeError(f"it has no {attribute}.")
    if found.name in taken:
        raise ValueError(f"there is already a pass {found.name}.")
    found.options()  # raises if one has a type that no dialog can show
    return found


_ADDED, PLUGIN_FAULTS = load_passes(PASSES)
PASSES.update(_ADDED)
