"""The ops that can be added to a model, with their documentation."""

from collections.abc import Iterator
from typing import NamedTuple

from stitchboard.model.formats.loading import BLANK_OPSET
from stitchboard.model.ir.records import Model, Scope
from stitchboard.model.ops.attribute_text import KIND_NAMES
from stitchboard.model.ops.attributes import Role
from stitchboard.model.ops.definition import OpDefinition
from stitchboard.model.ops.functions import function_definition
from stitchboard.model.ops.registry import CURRENT, OLDER, load_ops, uses_old_dialect
from stitchboard.model.ops.standard import schemas
from stitchboard.model.support.errors import EditError
from stitchboard.model.support.wording import nearest

_FIRST_IMPORTS = {"": BLANK_OPSET, "ai.onnx.ml": 3}  # for a model without one


class OpOffer(NamedTuple):
    origin: str
    definition: OpDefinition
    version: int  # of the domain's import, or what it will be
    obstacle: str = ""  # why it cannot be added as the model stands


def op_offers(model: Model, scope: Scope, only: str | None = None) -> list[OpOffer]:
    """The ops on offer. `only` leaves out other standard ops, whose schemas are slow to read."""
    opsets = model.opsets_in(scope)
    # A key's last definition is its usual form.
    custom = {key: forms[-1] for key, forms in CURRENT.items()}
    if uses_old_dialect(model):
        custom = {key: item for key, item in custom.items() if "backend" not in item.by_name}
        custom |= {key: forms[-1] for key, forms in OLDER.items()}
    others = [("FINN" if "finn" in item.domain else "QONNX", item) for item in custom.values()]
    others += [("Plug-in", item) for item in load_ops()[0].values()]
    others += [
        ("Function", function_definition(item))
        for item in model.functions
        if item is not scope.function and not item.overload
    ]
    offers = [OpOffer(origin, item, opsets.get(item.domain, 1)) for origin, item in others]
    for domain, version in _FIRST_IMPORTS.items():
        offers += _standard_offers(domain, opsets.get(domain, version), only)
    return sorted(offers, key=lambda offer: offer.definition.op_type.lower())


def _standard_offers(domain: str, version: int, only: str | None) -> Iterator[OpOffer]:
    for name in schemas.op_names(domain) if only is None else [only]:
        schema = schemas.schema_of(domain, name, version)
        usable = version if schema else schemas.first_version(domain, name) or version
        definition = schemas.standard_definition(domain, name, usable)
        if definition is not None and not (schema and schema.deprecated):
            obstacle = (
                f"{name} needs opset {usable}, but the model has opset {version}. "
                f"Run Convert opset with version {usable} first."
            )
            yield OpOffer("ONNX", definition, usable, "" if schema else obstacle)


def find_offer(model: Model, scope: Scope, domain: str, op_type: str) -> OpOffer:
    def offered(only: str | None) -> dict[str, OpOffer]:
        offers = (
            item for item in op_offers(model, scope, only) if item.definition.domain == domain
        )
        return {item.definition.op_type: item for item in offers}

    by_name = offered(op_type)
    if op_type not in by_name:
        hint = nearest(op_type, offered(None), "It has")
        raise EditError(f"The domain {domain or 'ai.onnx'} has no op {op_type}. {hint}")
    if by_name[op_type].obstacle:
        raise EditError(by_name[op_type].obstacle)
    return by_name[op_type]


def documentation(offer: OpOffer) -> list[tuple[str, str]]:
    """Sections of plain text, with their titles. The first has none."""
    definition = offer.definition
    schema = None
    if offer.origin == "ONNX":
        schema = schemas.schema_of(definition.domain, definition.op_type, offer.version)
    attributes = "\n".join(
        f"{attr.name} ({KIND_NAMES[attr.kind].split(' ', 1)[1]}"
        f"{', required' if attr.required else ''}): {attr.help}"
        for attr in sorted(definition.attributes, key=lambda attr: not attr.required)
        if not attr.later and attr.role is not Role.DERIVED
    )
    sections = [("", schemas.prose(schema.doc or "") if schema else definition.summary)]
    for title, formal in (("Inputs", schema.inputs), ("Outputs", schema.outputs)) if schema else ():
        lines = (f"{item.name}: {' '.join(item.description.split())}" for item in formal)
        sections.append((title, "\n".join(lines)))
    return [section for section in (*sections, ("Attributes", attributes)) if section[1]]
