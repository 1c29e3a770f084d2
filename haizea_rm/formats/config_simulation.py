"""The configuration's `simulation`: what is changed in a workload before it is replayed."""

from typing import Annotated

from haizea_rm.formats.schema import Memory, Pause, Section, parsed_by
from haizea_rm.formats.values import parse_count, parse_word

MAX_IMAGES = 100_000


class GivenImages(Section):
    count: Annotated[int, parsed_by(parse_count, least=1, most=MAX_IMAGES)]
    size: Memory
    popularity: Annotated[str, parsed_by(parse_word, words=["even", "skewed"])] = "even"


class Simulation(Section):
    seed: Annotated[int, parsed_by(parse_count)] = 0
    shift: Pause = 0  # the most by which a best-effort lease arrives late
    images: GivenImages | None = None
