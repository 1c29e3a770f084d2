"""The checks that follow every event in the other tests, each shown a scheduler that has been damaged."""

import pytest

from haizea_rm.model.advice import Advice, Filtered
from haizea_rm.model.hosts import HostState, host_set
from haizea_rm.model.messages.actions import ActionKind
from haizea_rm.model.messages.events import Tick
from haizea_rm.model.placement import Share
from haizea_rm.model.states import State
from haizea_rm.scheduler.invariants import broken_invariants
from tests.support.pool import HOUR, Pool, at, best_effort, by_deadline, host, immediate, reservation, role

RUNNING, PREEMPTED, BOOKED, FLEXIBLE, QUEUED, QUEUED_NEXT = range(1, 7)


@pytest.fixture
def pool():
    """Hosts 1 and 2 are in use, 3 is idle, 4 is down and 5 only lends."""
    pool = Pool([host(), host(), host(mem=512), host(), host()._replace(lends=True)])
    pool.set_host(4, HostState.DOWN)
    pool.submit(immediate(2 * HOUR))
    pool.submit(best_effort(8 * HOUR))
    pool.submit(reservation("10:00"))
    pool.submit(by_deadline("12:00", "14:00"))
    pool.submit(best_effort())
    pool.submit(best_effort())
    assert [pool.hosts_of(each) for each in (RUNNING, PREEMPTED, BOOKED)] == [[1], [2], [2]]
    return pool


def on(*hosts):
    return (Share(0, 1, host_set(hosts)),)


@pytest.mark.parametrize(
    ("lease_id", "changes", "fault"),
    [
        (PREEMPTED, {"placement": on(1)}, "h1 is used past its capacity"),
        (BOOKED, {"placement": on(1)}, f"h1 is planned past its capacity at {at('10:00')}"),
        (BOOKED, {"begin": at("09:59:59")}, f"h2 is planned past its capacity at {at('09:59:59')}"),
        (BOOKED, {"placement": on(3)}, f"h3 is planned past its capacity at {at('10:00')}"),
        (BOOKED, {"end": at("11:01")}, "the slot table differs from the leases' slots"),
        (BOOKED, {"stop": at("10:59")}, "lease 3 is not promised the time that it asked for"),
        (FLEXIBLE, {"start": at("11:59")}, "lease 4 is planned outside its window"),
        (FLEXIBLE, {"stop": at("14:01")}, "lease 4 is planned outside its window"),
        (BOOKED, {"placement": ()}, "lease 3 is not promised all its VMs"),
        (BOOKED, {"placement": on(4)}, "lease 3 is promised host 4, which does not suit it"),
        (BOOKED, {"placement": on(9)}, "lease 3 is promised host 9, which does not suit it"),
        (BOOKED, {"placement": on(5)}, "lease 3 is promised host 5, which only lends"),
        (RUNNING, {"start": at("11:01")}, "lease 1 has a slot out of order"),
        (RUNNING, {"placement": on(3)}, "lease 1 has a slot whose placement"),
        (RUNNING, {"cut": True}, "lease 1 is a promise that is to be preempted"),
        (PREEMPTED, {"stop": at("09:59:40")}, "lease 2 has no time to be saved"),
    ],
)
def test_a_wrong_slot_is_reported(pool, lease_id, changes, fault):
    pool[lease_id].slot = pool[lease_id].slot._replace(**changes)
    assert fault in "\n".join(broken_invariants(pool.scheduler))


@pytest.mark.parametrize(
    ("lease_id", "field", "value", "fault"),
    [
        (RUNNING, "action", ActionKind.RESUME, "lease 1 rests in Active with action"),
        (BOOKED, "state", State.PENDING, "lease 3 rests in Pending with action None"),
        (BOOKED, "state", State.QUEUED, "the queue is not the waiting leases in the order of arrival"),
        (QUEUED, "state", State.SCHEDULED, "lease 5 waits for nothing"),
        (BOOKED, "slot", None, "lease 3 is Scheduled without a slot"),
        (RUNNING, "slot", None, "lease 1 is Active without a slot"),
        (BOOKED, "at_risk", True, "lease 3 is at risk for no reason"),
    ],
)
def test_a_wrong_lease_is_reported(pool, lease_id, field, value, fault):
    setattr(pool[lease_id], field, value)
    assert fault in "\n".join(broken_invariants(pool.scheduler))


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        (
            {"advice": Advice((Filtered("near", host_set([1])),))},
            "lease 3 is on a host that a filter ruled out",
        ),
        ({"roles": (role(tags=["fast"]),)}, "lease 3 is promised host 2, which does not suit it"),
        ({"roles": (role(cpu=2),)}, f"h2 is planned past its capacity at {at('10:00')}"),
        ({"roles": (role(gpu=1),)}, f"h2 is planned past its capacity at {at('10:00')}"),
    ],
)
def test_a_host_that_cannot_serve_the_request_is_reported(pool, changes, fault):
    pool[BOOKED].request = pool[BOOKED].request._replace(**changes)
    assert broken_invariants(pool.scheduler) == [fault]


def test_a_queue_out_of_order_is_reported(pool):
    pool.scheduler._state.queue.reverse()
    assert broken_invariants(pool.scheduler) == [
        "the queue is not the waiting leases in the order of arrival"
    ]


def test_the_pool_checks_the_invariants_after_an_event(pool):
    pool[BOOKED].at_risk = True
    with pytest.raises(AssertionError, match="at risk for no reason"):
        pool.handle(Tick())


@pytest.mark.parametrize("finished", [False, True])
def test_the_pool_notices_a_change_that_is_not_reported(pool, finished):
    if finished:
        pool.cancel(QUEUED_NEXT)
    pool[QUEUED_NEXT].preemptions += 1
    with pytest.raises(AssertionError, match=r"did not report leases \[6\]"):
        pool.handle(Tick())
