"""What differs between FINN's releases: pin names and weight streamers."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from stitchboard.model.ops.finn.layer import Layer
from stitchboard.model.support.errors import UsageError
from stitchboard.model.support.wording import listing

STREAMER_SOURCES = (
    "lib/axi/hdl/axilite.sv",
    "lib/memstream/hdl/memstream.sv",
    "lib/memstream/hdl/memstream_axi.sv",
)


class Streamer(Enum):
    OLD_IP = auto()
    IP = auto()
    MODULE = auto()


@dataclass(frozen=True)
class IpDialect:
    """How one FINN generates IP. Unlike a model's `Dialect`, it tells the old releases apart."""

    name: str
    suffix: str
    only_output: str
    weights: str
    streamer: Streamer
    lineage: tuple[str, ...]  # the dialects whose RTL files it inherits, nearest first

    @property
    def is_newer(self) -> bool:
        """Whether it follows v0.10: cores have a second clock pin, and models record no clock."""
        return self.streamer is Streamer.MODULE

    def input(self, number: int) -> str:
        return f"in{number}{self.suffix}"

    def output(self, number: int, layer: Layer) -> str:
        return f"out{number}{self.suffix}" if len(layer.streams_out) > 1 else self.only_output

    def sources(self, layer: Layer) -> list[str]:
        """The files of an RTL layer, as in `Layer.FINN_SOURCES`; none if they are not known."""
        listed = layer.FINN_SOURCES
        return next((listed[name].split() for name in self.lineage if name in listed), [])


V0_10 = IpDialect("v0.10", "_V", "out_V", "weights_V", Streamer.IP, ("v0.10",))
V0_9 = replace(V0_10, name="v0.9", streamer=Streamer.OLD_IP, lineage=("v0.9", "v0.10"))
V0_5 = IpDialect("v0.5", "_V_V", "out_V_V", "weights_V_V", Streamer.OLD_IP, ())
DEV = IpDialect("dev", "_V", "out0_V", "in1_V", Streamer.MODULE, ("dev", "v0.10"))
PLUS = replace(DEV, name="finn-plus", lineage=("finn-plus", "dev", "v0.10"))
CURRENT, OLD = (V0_10, DEV, PLUS), (V0_9, V0_5)
DIALECTS = {dialect.name: dialect for dialect in (*CURRENT, *OLD)}


def find_dialect(text: str) -> IpDialect:
    """The dialect of that name, or of a release such as v0.10.1 or finn-plus-1.6.1."""
    wanted = {"plus": PLUS.name}.get(text.strip().lower(), text.strip().lower())
    for name, dialect in DIALECTS.items():
        for spelling in (name, name.removeprefix("v")):
            if wanted == spelling or wanted.startswith((f"{spelling}.", f"{spelling}-")):
                return dialect
    raise UsageError(f"There is no dialect {text}. The dialects are {listing(DIALECTS)}.")
