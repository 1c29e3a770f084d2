from haizea_rm.model.messages.events import VmEnded


def test_a_finished_lease_shows_every_vm_while_the_last_is_still_stopping(site):
    site.restart(overheads={"shutdown": 30})
    lease = site.book("now", numnodes=2)
    site.wait(60)
    site.services.engine.report(VmEnded(lease, 1))
    site.wait(60)
    assert [vm["id"] for vm in site.lease(lease)["vms"]] == [2]
    site.rpc.cancel_lease(lease)
    assert site.services.engine.scheduler.leases[lease].vms
    assert [vm["id"] for vm in site.lease(lease)["vms"]] == [1, 2]
