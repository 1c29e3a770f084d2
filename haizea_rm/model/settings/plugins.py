"""Which plugins a site uses, with their code: what was checked is what runs, until the next reload."""

from enum import StrEnum
from typing import NamedTuple


class Kind(StrEnum):
    """A plugin of a kind has the method `do_KIND`."""

    ADMIT = "admit"
    FILTER = "filter"
    SCORE = "score"
    PREEMPT = "preempt"
    BALANCE = "balance"


class Source(NamedTuple):
    file: str  # its name in the folder
    text: str
    error: str = ""  # why it could not be read


class Use(NamedTuple):
    kind: Kind
    name: str
    args: tuple[tuple[str, str], ...] = ()
    weight: float = 1


class PluginSettings(NamedTuple):
    folder: str = ""
    sources: tuple[Source, ...] = ()
    timeout: float = 5  # seconds for one call of one plugin
    uses: tuple[Use, ...] = ()
    balance_every: int = 60

    def of(self, kind: Kind) -> list[Use]:
        return [use for use in self.uses if use.kind is kind]

    @property
    def judges_requests(self) -> bool:
        return any(use.kind is not Kind.BALANCE for use in self.uses)
