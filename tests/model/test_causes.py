import pytest

from haizea_rm.model.causes.cause import Cause, CauseKind, about_hosts, about_leases, all_of, due_to, quoted
from haizea_rm.model.causes.wording import describe
from haizea_rm.model.hosts import HostState

DOWN = Cause(CauseKind.HOST_NOT_UP, host="h1", status=HostState.DOWN)


def test_each_kind_has_words_of_its_own():
    full = Cause(
        CauseKind.QUOTED, (quoted("a"), quoted("b")), "t", "h", HostState.DOWN, 1, (2,), 3, 4, "09:00"
    )
    assert len({describe(full._replace(kind=kind)) for kind in CauseKind}) == len(CauseKind)


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        (None, ""),
        (all_of(None, None), ""),
        (all_of(DOWN, None, quoted("more")), "host h1 is down; more"),
        (
            due_to(CauseKind.REQUEUED, DOWN._replace(past=True, text="fans")),
            "requeued: host h1 was down (fans)",
        ),
        (about_hosts([DOWN, DOWN._replace(host="h2")], 2), "host h1 is down, host h2 is down"),
        (about_hosts([DOWN], 2), "host h1 is down and 1 other host too"),
        (about_leases(CauseKind.PREEMPTED_FOR_LEASES, [7]), "preempted for lease 7"),
        (
            about_leases(CauseKind.PREEMPTED_FOR_LEASES, range(1, 13)),
            "preempted for leases 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 and 2 more",
        ),
        (due_to(CauseKind.AT_RISK, quoted("{host} {0} %s")), "at risk: {host} {0} %s"),
    ],
)
def test_a_cause_is_put_into_words(cause, words):
    assert describe(cause) == words
