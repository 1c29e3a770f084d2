"""A bound on searching among hosts that VMs share, where there is no exact quick answer."""

_HOLDS_PER_SEARCH = 6000


class Budget:
    """Counted in holds looked at, not in seconds, so that the same input gives the same answer."""

    def __init__(self) -> None:
        self.renew()

    def renew(self) -> None:
        self._left = _HOLDS_PER_SEARCH

    def spend(self, holds: int) -> None:
        self._left -= holds

    @property
    def spent(self) -> bool:
        return self._left < 0
