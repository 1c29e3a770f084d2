"""A guest that its host's full disk pauses, and one that is suspended."""

import time

from tests.site.host import IMAGES
from tests.site.waiting import wait_until
from tests.support.libvirt_hosts import COUNTER

POOL_SIZE = 1500  # MB


def test_a_guest_goes_on_after_a_full_disk_and_has_the_time_and_its_address_after_a_suspension(site):
    site.a.limit_pool(POOL_SIZE)
    config = site.config(host={"cpu": 1})
    daemon = site.start_daemon(config | {"hosts": config["hosts"][:1]})
    lease = site.book()
    guest = site.login(lease)
    boot_id = guest.boot_id()

    def reason():
        return daemon.rpc.get_lease(lease)["reason"]

    site.a.limit_pool(int(site.a.run(f"df --block-size=1M --output=used {IMAGES}").split()[-1]) + 2)
    guest.start("yes | head -c 8000000 >/data && sync && md5sum </data >/run/written")
    wait_until(lambda: "disk is full" in reason(), "the pause")
    assert site.a.virsh("domstate", site.a.domain(lease)) == "paused"
    site.a.limit_pool(POOL_SIZE)
    wait_until(lambda: not reason(), "the guest to run again")
    written = wait_until(lambda: guest.run("cat /run/written", check=False), "the write to end")
    assert guest.run("echo 3 >/proc/sys/vm/drop_caches; md5sum </data") == written

    guest.run("date -s 2001-01-01")  # as if it had been suspended for years
    reservation = site.book(start="+2s", earliest=True, vmimage=COUNTER, mem=32)
    daemon.wait_for(reservation, "Active")
    acknowledged = site.dhcp_log().count("DHCPACK")
    daemon.rpc.cancel_lease(reservation)
    guest = site.login(lease)
    before, seen, after = time.time(), int(guest.run("date +%s")), time.time()
    assert before - 30 < seen < after + 30
    wait_until(lambda: site.dhcp_log().count("DHCPACK") > acknowledged, "the renewal")
    assert guest.boot_id() == boot_id
