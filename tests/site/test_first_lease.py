"""docs/how-to/install.md, from `haizea check` to a login."""

from tests.site.waiting import wait_until


def test_an_owner_logs_in_with_the_booked_key_and_nothing_is_left_at_the_end(site):
    daemon = site.start_daemon()
    assert daemon.run("check").count("answers") == 2
    lease = site.book("ana", user_data="#!/bin/sh\necho hello >/greeting")
    guest = site.login(lease)
    assert guest.run("hostname") == "lease1-vm1"
    assert wait_until(lambda: guest.run("cat /greeting", check=False)) == "hello"
    host = site.host_of(lease)
    daemon.rpc.cancel_lease(lease)
    wait_until(lambda: not host.vms() and not host.vm_files(), "the VM to go")
