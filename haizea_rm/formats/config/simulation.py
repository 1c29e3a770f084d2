"""The configuration's `simulation`: what is replayed, how it is changed first, and what is measured."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import InstanceOf

from haizea_rm.formats.legacy.accounting import Accounting
from haizea_rm.formats.schema import (
    FieldError,
    Flag,
    Memory,
    Pause,
    Section,
    parse_list,
    parse_path,
    parsed_by,
)
from haizea_rm.formats.values.basic import parse_count, parse_word, spelling
from haizea_rm.formats.values.simulation import Stop, parse_instant, parse_percent
from haizea_rm.formats.values.times import parse_duration
from haizea_rm.model.errors import InputError

MAX_IMAGES = 100_000
MAX_WORKLOADS = 64


class ImageList(NamedTuple):
    path: str
    images: tuple[tuple[str, int], ...] = ()  # each lease's, with its MB
    warnings: tuple[str, ...] = ()


def _parse_stop(value: object) -> Stop | int:
    if any(letter.isdigit() for letter in spelling(value, "a word or a duration")):
        return parse_duration(value)
    return Stop(parse_word(value, list(Stop)))


def _parse_workloads(value: object) -> tuple[str, ...]:
    return tuple(map(parse_path, parse_list([value] if isinstance(value, str) else value, MAX_WORKLOADS)))


class GivenImages(Section):
    count: Annotated[int, parsed_by(parse_count, least=1, most=MAX_IMAGES)]
    size: Memory
    popularity: Annotated[str, parsed_by(parse_word, words=["even", "skewed"])] = "even"


class Stretch(Section):
    leases: Annotated[str, parsed_by(parse_word, words=["best-effort", "all"])] = "best-effort"
    percent: Annotated[float, parsed_by(parse_percent)] = 0
    plus: Pause = 0


class Simulation(Section):
    workloads: Annotated[tuple[str, ...], parsed_by(_parse_workloads)] = ()
    hosts_from_workload: Flag = False  # the first one's site, and no other
    start: Annotated[str, parsed_by(parse_instant)] | None = None
    stop: Annotated[InstanceOf[Stop] | int, parsed_by(_parse_stop)] = Stop.ALL_DONE
    seed: Annotated[int, parsed_by(parse_count)] = 0
    shift: Pause = 0  # the most by which a best-effort lease arrives late
    images: GivenImages | None = None
    image_list: (
        Annotated[InstanceOf[ImageList], parsed_by(lambda path: ImageList(parse_path(path)))] | None
    ) = None
    memory: Memory | None = None
    stretch: Stretch | None = None
    accounting: Accounting | None = None
    keep_state: Flag = True

    def replaced_by(self, paths: Sequence[Path]) -> list[str]:
        """A warning for each of its workloads that is not among those replayed."""
        return [
            f"the workloads given replace the configuration's {file.name}"
            for file in map(Path, self.workloads)
            if file.resolve() not in map(Path.resolve, paths)
        ]

    def located(self, folder: Path) -> "Simulation":
        """With its paths taken from `folder`, and its image list read."""
        found: dict[str, object] = {"workloads": tuple(str(folder / path) for path in self.workloads)}
        if self.accounting:
            found["accounting"] = self.accounting.model_copy(
                update={"file": str(folder / self.accounting.file)}
            )
        if self.image_list:
            from haizea_rm.formats.legacy.image_list import read_image_list

            try:
                images, warnings = read_image_list(folder / self.image_list.path)
            except InputError as error:
                raise FieldError(("simulation", "image_list"), str(error)) from None
            found["image_list"] = ImageList(self.image_list.path, images, tuple(warnings))
        return self.model_copy(update=found)
