"""A balancer plugin moves a real guest."""

from tests.support.daemon import wait_until
from tests.support.libvirt_hosts import COUNTER
from tests.support.plugins import EXAMPLES


def test_a_guest_counts_on_on_the_other_host_though_the_daemon_is_killed_in_mid_move(lab, start_daemon):
    daemon = start_daemon(lab.config(host={"cpu": 2}) | {"auth": "tokens"})
    work = daemon.rpc.create_lease(
        {"start": "best_effort", "duration": "1h", "numnodes": 2, "mem": 16, "vmimage": COUNTER}
    )
    assert [vm["host"] for vm in daemon.wait_for(work, "Active")["vms"]] == ["a", "a"]
    lab.wait_for_counting(work)
    with lab.b.frozen():  # so the move cannot be over by the time of the kill
        daemon.reload(plugins={"folder": str(EXAMPLES), "balance": {"name": "vm_balance", "every": 1}})
        wait_until(
            lambda: "moving VM 1 from a to b (asked by the balancer" in daemon.log, "the move to begin"
        )
        daemon.kill()
    daemon.start()
    wait_until(lambda: "VM 1 has moved" in daemon.log, "the move to end")
    for vm_id in (1, 2):
        lab.wait_for_counting(work, vm_id)
    lease = daemon.rpc.get_lease(work)
    assert (lease["state_name"], lease["reason"], [vm["host"] for vm in lease["vms"]]) == (
        "Active",
        "",
        ["b", "a"],
    )
    assert [[name[-3:] for name in host.domains()] for host in (lab.a, lab.b)] == [["vm2"], ["vm1"]]
    assert not any("vm1" in name for name in lab.a.vm_files())
    assert "Traceback" not in daemon.log
