"""What one host lends. An offer stands while work runs on it, so that it can be rescinded or used again."""

from collections.abc import Collection, Iterable
from copy import copy

from haizea_rm.daemon.services.offers.account import Account, Offer
from haizea_rm.daemon.services.offers.amounts import NOTHING, Amounts, sum_of
from haizea_rm.formats.requests.host_report import MAX_OFFERS

_GRADES = 10  # of a share; finer ones would make the scheduler sort hosts by noise


class Lender:
    def __init__(self, hold: float, heard: float, inherited: Amounts = NOTHING) -> None:
        """`inherited` runs on offers that were made to an earlier run of the daemon."""
        self.account = Account(hold)  # its offers are what work leaves of the standing ones
        self.heard = heard
        self.has_reported = False
        self.amounts = NOTHING  # all that may be in use
        self.next_ageing = float("inf")
        self._inherited = inherited
        self._standing: dict[str, Offer] = {}

    def __copy__(self) -> "Lender":
        twin = Lender(self.account.hold, self.heard)
        vars(twin).update(vars(self), account=copy(self.account), _standing=dict(self._standing))
        return twin

    @property
    def doubt(self) -> int:
        """First by how much of its watermark the host has withdrawn, then by how much it never lends."""
        shown = self.account.figures
        withdrawn = _grade(shown.free, self.account.watermark)
        return withdrawn * (_GRADES + 1) + _grade(shown.unavailable, shown.total)

    @property
    def open_offers(self) -> int:
        """One whose cores or memory are used up is allocated, though some of the other is left."""
        return sum(
            all(rest.amounts[name] or not self._standing[rest.id].amounts[name] for name in ("cpu", "mem"))
            for rest in self.account.offers.values()
        )

    def hear(self, offers: Iterable[Offer], rescind: Collection[str], now: float) -> None:
        """An id that stands keeps its amounts, and is young again. Call `settle` next."""
        self.heard, self.has_reported = now, True
        for offer in offers:
            known = self._standing.get(offer.id)
            fresh = known and not self.account.is_aged(known, now)
            self._standing[offer.id] = known._replace(received=now) if known and fresh else offer
        for offer_id in rescind:
            if self._standing.pop(offer_id, None) is None:
                self._inherited = NOTHING  # this may be the offer on which it runs

    def settle(self, running: Amounts, now: float) -> None:
        """Allocate offers to what runs. What is left of them is offered again or, once aged, declined."""
        account = self.account
        for offer in sorted(self._standing.values(), key=_received)[:-MAX_OFFERS]:
            self._standing[offer.id] = offer._replace(received=now - account.hold)
        account.decline()
        account.refresh(NOTHING, self._standing.values())
        uncovered, rests = running, []
        for offer in account.allocate(running & account.offered, now):
            used, rest = offer.amounts & uncovered, offer.amounts - uncovered
            uncovered = uncovered - used
            if not account.is_aged(offer, now):
                rests += [offer._replace(amounts=rest)] if rest else []
            elif used:
                self._standing[offer.id] = offer._replace(amounts=used)
            else:
                del self._standing[offer.id]
        account.refresh(running, rests)
        self._inherited = self._inherited & running
        self.amounts = sum_of(offer.amounts for offer in self._standing.values()) | self._inherited
        young = [offer.received for offer in self._standing.values() if not account.is_aged(offer, now)]
        self.next_ageing = min(young, default=float("inf")) + account.hold


def _received(offer: Offer) -> float:
    return offer.received


def _grade(part: Amounts, whole: Amounts) -> int:
    return max([_GRADES * amount // whole[name] for name, amount in part.items()], default=0)
