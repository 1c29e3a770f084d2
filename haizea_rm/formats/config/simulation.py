"""The configuration's `simulation`: what is replayed, how it is changed first, and what is measured."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import InstanceOf

from haizea_rm.formats.schema import (
    FieldError,
    FilePath,
    Flag,
    Memory,
    Pause,
    Section,
    parse_list,
    parse_path,
    parsed_by,
)
from haizea_rm.formats.values.basic import parse_count, parse_number, parse_text, parse_word, shown, spelling
from haizea_rm.formats.values.times import parse_duration, parse_time
from haizea_rm.model.errors import InputError

MAX_IMAGES = 100_000
MAX_WORKLOADS = 64
MAX_ATTRIBUTES = 64
MAX_PERCENT = 1000
PROBES = ("ar", "immediate", "best-effort", "cpu-utilization", "disk-usage")


class Stop(StrEnum):
    ALL_DONE = "all-done"
    BEST_EFFORT_SUBMITTED = "best-effort-submitted"
    BEST_EFFORT_DONE = "best-effort-done"


class ImageList(NamedTuple):
    path: str
    images: tuple[tuple[str, int], ...] = ()  # each lease's, with its MB
    warnings: tuple[str, ...] = ()


def parse_percent(value: object) -> float:
    percent = parse_number(spelling(value, "a percentage").removesuffix("%"))
    if not 0 <= percent <= MAX_PERCENT:
        raise InputError(f"expected from 0 to {MAX_PERCENT} percent, not {shown(value)}")
    return float(percent)


def parse_instant(value: object) -> str:
    """A date and time on no particular clock."""
    now = int(datetime.now(UTC).timestamp())
    return datetime.fromtimestamp(parse_time(value, now, UTC, day_suffices=True), UTC).strftime(
        "%Y-%m-%d %H:%M:%S"
    )


def parse_attributes(value: object) -> dict[str, str]:
    """A mapping, or text such as `site=lab,run=2`."""
    if isinstance(value, Mapping):
        pairs = [[name, text or ""] for name, text in value.items()]
    else:
        pairs = [item.split("=", 1) for item in parse_text(value, 4096).split(",") if item.strip()]
    if len(pairs) > MAX_ATTRIBUTES or not all(len(pair) == 2 and parse_text(pair[0]) for pair in pairs):
        raise InputError(f"expected up to {MAX_ATTRIBUTES} names with values, as in site=lab,run=2")
    return {parse_text(name): parse_text(text) for name, text in pairs}


def _parse_stop(value: object) -> Stop | int:
    if any(letter.isdigit() for letter in spelling(value, "a word or a duration")):
        return parse_duration(value)
    return Stop(parse_word(value, list(Stop)))


def _parse_workloads(value: object) -> tuple[str, ...]:
    return tuple(map(parse_path, parse_list([value] if isinstance(value, str) else value, MAX_WORKLOADS)))


def _parse_probes(value: object) -> tuple[str, ...]:
    names = parse_list(value.replace(",", " ").split() if isinstance(value, str) else value, MAX_ATTRIBUTES)
    return tuple(dict.fromkeys(parse_word(name, PROBES) for name in names))


class GivenImages(Section):
    count: Annotated[int, parsed_by(parse_count, least=1, most=MAX_IMAGES)]
    size: Memory
    popularity: Annotated[str, parsed_by(parse_word, words=["even", "skewed"])] = "even"


class Stretch(Section):
    leases: Annotated[str, parsed_by(parse_word, words=["best-effort", "all"])] = "best-effort"
    percent: Annotated[float, parsed_by(parse_percent)] = 0
    plus: Pause = 0


class Accounting(Section):
    file: FilePath
    probes: Annotated[tuple[str, ...], parsed_by(_parse_probes)] = PROBES
    attributes: Annotated[Mapping[str, str], parsed_by(parse_attributes)] = {}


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
