"""Images for bookings, which are answered on the reactor even if the repository's file system hangs."""

import time
from concurrent.futures import Future, wait

from haizea_rm.drivers.libvirt.connection.job import in_background
from haizea_rm.drivers.libvirt.storage.repository import Image, find_image
from haizea_rm.model.errors import UnavailableError

BRIEF_WAIT = 0.05  # seconds for a fresh look at an image that has been seen before
LONGEST_WAIT = 2  # for any other, counted from the start of the look in progress


class Catalogue:
    """One look at a time, in a thread: a repository that hangs is waited for once, not at every booking."""

    def __init__(self, repository: str) -> None:
        self.repository = repository
        self._seen: dict[str, Image] = {}
        self._look: Future[Image] | None = None
        self._began = 0.0

    def find(self, name: str) -> Image:
        """As `find_image`; or as it was last seen; or an UnavailableError."""
        seen = self._seen.get(name)
        patience = BRIEF_WAIT if seen else LONGEST_WAIT
        if self._is_done_within(patience):
            self._look, self._began = Future(), time.monotonic()
            in_background(self._read, name, self._look)
            if self._is_done_within(patience):
                return self._look.result()
        if seen:
            return seen
        raise UnavailableError(f"the image repository {self.repository} does not answer; try again later")

    def _is_done_within(self, seconds: float) -> bool:
        return not self._look or bool(wait([self._look], self._began + seconds - time.monotonic()).done)

    def _read(self, name: str, look: Future[Image]) -> None:
        try:
            self._seen[name] = image = find_image(self.repository, name)
        except Exception as error:
            self._seen.pop(name, None)
            look.set_exception(error)
        else:
            look.set_result(image)
