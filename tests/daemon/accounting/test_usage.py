"""Every second that a VM ran is counted once, and what a lease no longer needs is erased."""


def test_a_vm_that_ends_before_its_lease_is_billed_for_the_time_that_it_ran(site):
    lease = site.book("now", "72s", numnodes=2)
    site.wait(18)
    assert site.billed() == 36
    site.rpc.notify_event(lease, 2, 0)
    site.wait(18)
    assert site.billed() == 54
    site.wait(60)
    assert (site.states(lease), site.billed()) == (["Done"], 90)
    assert [vm["id"] for vm in site.lease(lease)["vms"]] == [1, 2]


def test_a_lost_run_is_billed_too(site):
    work = site.book("best_effort")
    site.wait(900)
    site.rpc.set_host_state(site.lease(work)["vms"][0]["host"], "down", "")
    site.run_until("11:00")
    assert (site.states(work), site.billed()) == (["Done"], 4500)


def test_user_data_is_erased_when_its_lease_ends(site):
    lease = site.book("now", "1m", user_data="password: secret")
    assert site.engine.store.get(lease).request.user_data
    site.wait(61)
    assert site.engine.store.get(lease).request.user_data == ""
