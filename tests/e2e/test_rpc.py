"""Leases through their whole lives, on a real daemon, with plain xmlrpc.client."""

from tests.support.faults import fault

QUICK = {
    "hosts": [{"name": "h[1-2]", "cpu": 1, "memory": 1024}],
    "overheads": {"suspend_rate": 2048, "resume_rate": 2048},
}


def test_work_is_queued_runs_is_suspended_resumes_and_ends_early(start_daemon):
    daemon = start_daemon(QUICK)
    rpc = daemon.rpc
    first = rpc.create_lease("now", "01:00:00", False, 2, 1.0, 1024, "lab.img", 800)
    work = rpc.create_lease("best_effort", "unlimited", True, 2, 1.0, 1024, "batch.img", 700)
    assert [(lease["id"], lease["state_name"]) for lease in rpc.get_queue()] == [(work, "Queued")]

    assert rpc.cancel_lease(first) == 0
    daemon.wait_for(work, "Active")
    promise = rpc.create_lease({"start": "+2s", "duration": 1, "numnodes": 2})
    with fault(409, f"{promise}"):
        rpc.create_lease({"start": rpc.get_lease(promise)["starts_at"], "duration": 60})
    daemon.wait_for(work, "Suspended-Queued")
    assert daemon.wait_for(promise, "Done")["start_actual"] is not None

    daemon.wait_for(work, "Active")
    assert rpc.notify_event(work, 0, 0) == 0
    assert [rr["type"] for rr in daemon.wait_for(work, "Done")["rr"]] == ["VM", "SUSP", "RESM", "VM"]
    assert rpc.get_leases() == []
    for step in ("started", "suspended", "resumed", "stopped"):
        assert f"lease {work}: VM 2 on h2 {step}" in daemon.log
    assert "Traceback" not in daemon.log


def test_a_group_on_the_default_hosts(start_daemon):
    daemon = start_daemon()
    assert [(host["cpu"], host["mem"], host["state"]) for host in daemon.rpc.get_hosts()] == [
        (4, 8192, "up")
    ] * 4
    roles = [{"name": "head", "cpu": 4}, {"name": "worker", "count": 2, "mem": "4G"}]
    lease = daemon.rpc.create_lease({"start": "now", "duration": "1h", "roles": roles, "name": "<Zoë & co>"})
    active = daemon.wait_for(lease, "Active")
    assert ([vm["role"] for vm in active["vms"]], active["name"]) == (
        ["head", "worker", "worker"],
        "<Zoë & co>",
    )
