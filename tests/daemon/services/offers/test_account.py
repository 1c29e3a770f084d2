"""Scale's worked examples, and its defects. Figures are (running, offered, free, unavailable, total)."""

from collections import Counter

import pytest

from haizea_rm.daemon.services.offers.account import Account, Offer


def cpu(amount):
    return Counter(cpu=amount)


def account_of(total, running, **offers):
    account = Account(hold=10, total=total and cpu(total))
    account.refresh(cpu(running), [Offer(name, cpu(amount), 0) for name, amount in offers.items()])
    return account


def shown(account):
    return tuple(column["cpu"] for column in account.figures), len(account.offers)


def test_rescind_and_decline():
    account = account_of(16, 6, a=4, b=2)
    assert shown(account) == ((6, 6, 0, 4, 16), 2)
    account.rescind(["b", "unknown"])
    assert shown(account) == ((6, 4, 2, 4, 16), 1)
    assert [offer.id for offer in account.decline()] == ["a"]
    assert shown(account) == ((6, 0, 6, 4, 16), 0)


def test_the_watermark_stands_in_for_an_unknown_total():
    assert shown(account_of(None, 1, a=3)) == ((1, 3, 0, 0, 4), 1)


def test_a_peak_goes_at_the_second_reset():
    account = account_of(16, 6, a=6)
    account.decline()
    account.refresh(cpu(6), [Offer("b", cpu(2), 0)])
    assert shown(account) == ((6, 2, 4, 4, 16), 1)
    account.reset_watermark()
    assert shown(account) == ((6, 2, 4, 4, 16), 1)
    account.reset_watermark()
    assert shown(account) == ((6, 2, 0, 8, 16), 1)


def test_offers_are_capped_by_the_total():
    account = account_of(8, 6, a=5)
    assert shown(account) == ((6, 2, 0, 0, 8), 1)
    assert account.allocate(cpu(3), now=0) == []


@pytest.mark.parametrize(
    ("now", "request_", "taken"),
    [(9, 0, ""), (9, 6, ""), (10, 0, "a"), (10, 2, "a"), (10, 3, "ab"), (10, 6, "a")],
)
def test_allocation(now, request_, taken):
    account = account_of(None, 0, a=2)
    account.refresh(cpu(0), [Offer("b", cpu(3), 7)])
    assert "".join(offer.id for offer in account.allocate(cpu(request_), now)) == taken
    assert account.offers.keys() == set("ab") - set(taken)


def test_nothing_is_negative_when_more_runs_than_the_total():
    assert shown(account_of(8, 9, a=1)) == ((8, 0, 0, 0, 8), 1)
