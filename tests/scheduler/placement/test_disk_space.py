"""Suspended work keeps its disks and its saved memory on its hosts."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from haizea_rm.model.errors import ConflictError
from haizea_rm.model.messages.events import RoomFound
from haizea_rm.model.request import OnPreempt, maintenance
from haizea_rm.model.settings.scheduling import CONSERVATIVE, QueueOrder
from haizea_rm.model.states import State
from tests.support.pool import HOUR, Pool, at, best_effort, host, reservation, role
from tests.support.random_events import Player, histories, mishaps, ordinary

G = 1024


def lab(hosts=1, disk=10 * G, **settings):
    return Pool([host(disk=disk)] * hosts, suspend_rate=G, resume_rate=G, **settings)


def test_a_promise_does_not_get_the_disk_of_the_work_that_it_would_suspend():
    pool = lab()
    work = pool.submit(best_effort(3 * HOUR, role(disk=6 * G)))
    with pytest.raises(ConflictError, match=f"1 short of disk.*saved memory: lease {work}.*fits is 12:00:00"):
        pool.submit(reservation("10:00", vms=role(disk=3 * G + 1)))
    promise = pool.submit(reservation("10:00", vms=role(disk=3 * G)))
    pool.run_until("14:00")
    assert (pool.times(promise, "Active"), pool.state(work)) == (["10:00:00"], "Done")
    assert pool.times(work, "Active") == ["09:00:00", "11:00:01"]


def test_work_that_is_requeued_gives_up_its_disk():
    pool = lab()
    pool.submit(best_effort(3 * HOUR, role(disk=10 * G), on_preempt=OnPreempt.REQUEUE))
    assert pool.check(reservation("10:00", vms=role(disk=10 * G))).fits


def test_work_whose_memory_there_is_no_room_to_save_is_not_preempted():
    pool = lab(2)
    full, small = (pool.submit(best_effort(3 * HOUR, role(disk=disk))) for disk in (10 * G, G))
    pool.submit(reservation("10:00"))
    assert not pool.check(reservation("10:00")).fits
    pool.run_until("10:00")
    assert (pool.state(full), pool.state(small)) == ("Active", "Suspended-Queued")


def test_a_suspension_does_not_take_the_disk_of_a_later_promise():
    pool = lab()
    pool.submit(best_effort(3 * HOUR, role(disk=6 * G)))
    pool.submit(reservation("12:00", vms=role(disk=8 * G)))
    assert "short of disk" in pool.check(reservation("10:00")).reason


def test_a_later_promise_moves_off_the_disk_that_a_suspension_takes():
    pool = Pool([host(disk=10 * G, tags=["a"]), host(disk=10 * G, tags=["b"])])
    pool.submit(best_effort(3 * HOUR, role(disk=6 * G)))
    later = pool.submit(reservation("12:00", vms=role(disk=8 * G)))
    assert pool.hosts_of(later) == [1]
    pool.submit(reservation("10:00", vms=role(tags=["a"])))
    assert pool.hosts_of(later) == [2]


def test_work_does_not_start_in_a_gap_after_which_it_could_not_stay():
    pool = lab()
    pool.submit(reservation("10:00", vms=role(disk=8 * G)))
    large, small = (pool.submit(best_effort(3 * HOUR, role(disk=disk))) for disk in (2 * G, G))
    assert (pool.state(large), pool.state(small)) == ("Queued", "Active")


def test_suspended_work_is_counted_after_a_restart_and_frees_its_disk_when_it_is_cancelled():
    pool = lab()
    work = pool.submit(best_effort(3 * HOUR, role(disk=6 * G)))
    pool.submit(reservation("10:00"))
    pool.run_until("10:30")
    pool.restart()
    large = reservation("11:00", vms=role(disk=8 * G))
    assert not pool.check(large).fits
    pool.cancel(work)
    assert pool.check(large).fits


def test_maintenance_needs_no_disk():
    pool = lab()
    work = pool.submit(best_effort(3 * HOUR, role(disk=6 * G)))
    pool.submit(maintenance(0b10, at("10:00"), HOUR))
    pool.run_until("10:30")
    pool.do(RoomFound(1, disk=-1))
    assert pool.state(work) == "Suspended-Queued"
    assert pool.check(maintenance(0b10, at("15:00"), HOUR)).fits


def test_availability_has_the_disk_again_once_the_work_has_finished():
    pool = lab()
    pool.submit(best_effort(3 * HOUR, role(disk=6 * G)))
    entries = pool.scheduler.availability(role(disk=8 * G), at("10:00"), at("14:00"), None, pool.now)
    assert entries == [(at("10:00"), at("12:00"), 0), (at("12:00"), at("14:00"), 1)]


class WatchedPool(Pool):
    def handle(self, event):
        outcome, taken = super().handle(event), Counter()
        for lease in self.scheduler.leases.values():
            saved = lease.state in (State.SUSPENDING, State.SUSPENDED_QUEUED)
            for vm in lease.vms if lease.slot or saved else ():
                size = lease.request.roles[vm.role].size
                taken[vm.host] += dict(size.extra)["disk"] + size.mem * saved
        assert all(taken[each.id] <= dict(each.capacity.extra)["disk"] for each in self.hosts)
        return outcome


class DiskPlayer(Player):
    def _ask(self, request):
        roles = [each._replace(size=with_disk(each.size, request.duration)) for each in request.roles]
        super()._ask(request if request.hosts else request._replace(roles=tuple(roles)))

    def series(self, duration, roles, every):
        super().series(duration, [each._replace(size=with_disk(each.size, every)) for each in roles], every)


def with_disk(size, number):
    return size._replace(extra=(("disk", (1 + number % 3) * G), *size.extra))


sites = st.fixed_dictionaries(
    {
        "hosts": st.lists(
            st.sampled_from(
                [host(disk=4 * G), host(2, 2 * G, disk=6 * G), host(4, 4 * G, ["fast"], disk=9 * G)]
            ),
            min_size=2,
            max_size=4,
        ),
        "queue_order": st.sampled_from(QueueOrder),
        "planned_slots": st.sampled_from([0, 1, CONSERVATIVE]),
        "migration": st.booleans(),
        "transfers": st.booleans(),
        "boot": st.sampled_from([0, 5]),
        "shutdown": st.sampled_from([0, 3]),
    }
)


@histories(60)
@given(site=sites, steps=st.lists(ordinary, min_size=15, max_size=40))
def test_no_disk_is_overfilled_and_every_promise_is_kept(site, steps):
    player = DiskPlayer(pool := WatchedPool(**site))
    player.play(steps)
    player.finish()
    assert not pool.scheduler.leases
    assert "at_risk" not in [notice.name.lower() for *_, notice in pool.notices]
    for lease in pool.leases.values():
        if lease.request.fixed_start and lease.id not in player.interrupted:
            assert lease.started == lease.request.start


@histories(30)
@given(site=sites, steps=st.lists(ordinary | mishaps, min_size=15, max_size=40))
def test_tight_disks_leave_nothing_hanging_after_mishaps(site, steps):
    player = DiskPlayer(pool := Pool(**site), reckless=True)
    player.play(steps)
    pool.delays.clear()
    player.play([("set_host", number, "up") for number in range(len(pool.hosts))])
    player.finish()
    assert not pool.scheduler.leases
