"""One host's account, as NGA's Scale keeps it."""

from collections.abc import Iterable
from typing import NamedTuple

from haizea_rm.daemon.services.offers.amounts import NOTHING, Amounts, sum_of


class Offer(NamedTuple):
    id: str
    amounts: Amounts
    received: float


class Figures(NamedTuple):
    """The first four add up to the last."""

    running: Amounts
    offered: Amounts
    free: Amounts  # expected to be offered again
    unavailable: Amounts  # presumed to be in other use
    total: Amounts


def figures(running: Amounts, offered: Amounts, watermark: Amounts, total: Amounts) -> Figures:
    """What runs beyond a total that has shrunk is on its way out, and is not shown."""
    lent = (running + offered) & total
    peak = (watermark | lent) & total
    return Figures(running & total, lent - running, peak - lent, total - peak, total)


class Account:
    def __init__(self, hold: float, total: Amounts | None = None) -> None:
        self.hold = hold  # seconds for which an offer is kept
        self.total = total  # while it is unknown, the watermark stands in
        self.offers: dict[str, Offer] = {}
        self.running = self.offered = self.watermark = self._recent = NOTHING

    @property
    def figures(self) -> Figures:
        total = self.watermark if self.total is None else self.total
        return figures(self.running, self.offered, self.watermark, total)

    def is_aged(self, offer: Offer, now: float) -> bool:
        return now - offer.received >= self.hold

    def refresh(self, running: Amounts, offers: Iterable[Offer] = ()) -> None:
        """An id that is held already is ignored."""
        self.running, self.offers = running, dict(self.offers)
        for offer in offers:
            self.offers.setdefault(offer.id, offer)
        self._balance()

    def allocate(self, request: Amounts, now: float) -> list[Offer]:
        """Takes the aged offers and, if the offers cover the request, whole others until it is met."""
        taken = [offer for offer in self.offers.values() if self.is_aged(offer, now)]
        if request <= self.offered:
            missing = request - sum_of(offer.amounts for offer in taken)
            for offer in self.offers.values():
                if missing and not self.is_aged(offer, now) and offer.amounts & missing:
                    taken.append(offer)
                    missing = missing - offer.amounts
        self.rescind(offer.id for offer in taken)
        return taken

    def decline(self) -> list[Offer]:
        declined = list(self.offers.values())
        self.rescind(self.offers)
        return declined

    def rescind(self, ids: Iterable[str]) -> None:
        gone = set(ids)
        self.offers = {offer.id: offer for offer in self.offers.values() if offer.id not in gone}
        self._balance()

    def reset_watermark(self) -> None:
        """A peak outlives one reset, and goes at the second."""
        self.watermark, self._recent = self._recent, NOTHING
        self._balance()

    def _balance(self) -> None:
        lent = self.running + sum_of(offer.amounts for offer in self.offers.values())
        self.watermark, self._recent = self.watermark | lent, self._recent | lent
        if self.total is not None:
            self.watermark, self._recent = self.watermark & self.total, self._recent & self.total
        self.offered = (lent & self.watermark) - self.running
