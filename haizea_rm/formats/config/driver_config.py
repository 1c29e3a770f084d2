"""The base of each driver's configuration model."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, NamedTuple, TypeVar

from haizea_rm.formats.config.hosts import HostGroup
from haizea_rm.formats.schema import FilePath, Flag, Section, parsed_by
from haizea_rm.formats.values.sizes import parse_size
from haizea_rm.model.hosts import Host
from haizea_rm.model.settings.drivers import Capabilities
from haizea_rm.model.settings.scheduling import Overheads

G = TypeVar("G", bound=HostGroup)


class ImagesSection(Section):
    repository: FilePath = ""
    transfers: Flag | None = None
    multicast: Flag | None = None
    cache: Annotated[int, parsed_by(parse_size)] | None = None


class SiteConfig(NamedTuple, Generic[G]):
    """What a driver may read of the rest of the configuration."""

    folder: Path  # where relative paths start
    groups: Sequence[G]  # the entries of `hosts`
    indexed_hosts: Sequence[tuple[int, Host]]  # each after the index of its entry
    images: ImagesSection
    overheads: Overheads

    def hosts(self) -> Iterator[tuple[Host, G]]:
        """Each host, with the entry that lists it."""
        return ((host, self.groups[index]) for index, host in self.indexed_hosts)


class DriverConfig(Section):
    """Its fields are the driver's keys under `driver`. An entry point names the subclass.

    Every command that reads the configuration imports it, so its module leaves slow and optional
    imports to `driver_class`.
    """

    host_model: ClassVar[type[HostGroup]] = HostGroup  # a subclass adds keys to the entries of `hosts`
    default_overheads: ClassVar[Overheads] = Overheads()
    default_cache: ClassVar[int] = 0  # MB of images on each host

    @classmethod
    @abstractmethod
    def driver_class(cls) -> type[Any]:
        """The subclass of `Driver`."""

    @abstractmethod
    def settings(self, site: SiteConfig[Any]) -> object:
        """What the driver is given, at its start and at each reload. A FieldError refuses a key."""

    def capabilities(self) -> Capabilities:
        return Capabilities()

    @classmethod
    def has_files(cls, state_folder: Path, site_id: str) -> bool:
        """Whether the driver has left files beside that state, which shows that the site has used it."""
        return False
