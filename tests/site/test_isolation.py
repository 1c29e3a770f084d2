"""docs/explanation/network.md. Guests boot slowly, so each test follows a few of them through many steps."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest

from haizea_rm.drivers.interface import DriverError
from haizea_rm.drivers.libvirt.driver import FIRST_LOOKUP
from tests.site.daemon import SOURCE
from tests.site.network import BRIDGE, GATEWAY, SUBNET
from tests.site.waiting import wait_until
from tests.site.wire import frames_on
from tests.support.libvirt_hosts import COUNTER

FORGED_IP = f"{SUBNET}.66"
FORGED_MAC = "02:00:00:00:00:66"
NEW_IPS = {"ana1": f"{SUBNET}.201", "bob1": f"{SUBNET}.202"}
SECRET = "in-memory-and-on-disk"


def in_parallel(work, items):
    with ThreadPoolExecutor() as threads:
        return list(threads.map(work, items))


def mac_of(guest):
    return guest.run("cat /sys/class/net/eth0/address")


def heard(guests):
    """The pairs of names for which a broadcast of the first reaches the second, and those for a unicast.

    Linux notes who asks for its address by ARP, so a frame shows even if the answer is dropped.
    """
    macs = dict(zip(guests, in_parallel(mac_of, guests.values()), strict=True))
    forget = "ip neigh flush dev eth0; cat /proc/net/snmp"

    def broadcast(name):
        others = (guest.address for other, guest in guests.items() if other != name)
        guests[name].run("".join(f"arping -c1 -w1 -I eth0 {address} & " for address in others) + "wait")

    def echoes(guest):
        names, values = (line.split() for line in guest.run(forget).splitlines() if line.startswith("Icmp:"))
        return int(values[names.index("InEchos")])

    def unicast(name):
        """Each sends its own power of two, so the sum says whose arrived."""
        commands = [
            f"(arp -s {guest.address} {macs[other]}; "
            f"ping -c{weights[name]} -i0.01 -w1 {guest.address}; arp -d {guest.address}) & "
            for other, guest in guests.items()
            if other != name
        ]
        guests[name].run("".join(commands) + "wait")

    weights = {name: 1 << index for index, name in enumerate(guests)}
    before = dict(zip(guests, in_parallel(echoes, guests.values()), strict=True))
    in_parallel(broadcast, guests)
    known = dict(zip(guests, in_parallel(lambda each: each.run("ip neigh"), guests.values()), strict=True))
    in_parallel(unicast, guests)
    after = dict(zip(guests, in_parallel(echoes, guests.values()), strict=True))
    pairs = list(permutations(guests, 2))
    return (
        {(one, other) for one, other in pairs if macs[one] in known[other]},
        {(one, other) for one, other in pairs if (after[other] - before[other]) & weights[one]},
    )


def assert_apart(guests):
    """A name is its owner's and a digit. The gateway reaches all, or there would be no logins."""
    own = {(one, other) for one, other in permutations(guests, 2) if one[:-1] == other[:-1]}
    assert heard(guests) == (own, own)


def forgeries(guest):
    """Those that reach the gateway."""
    mac = mac_of(guest)
    with frames_on(BRIDGE) as frames:
        guest.run(
            f"ip address add {FORGED_IP}/32 dev eth0; ping -c1 -w1 -I {FORGED_IP} {GATEWAY} &"
            f" arping -U -c1 -w1 -I eth0 {FORGED_IP}; wait; ip address del {FORGED_IP}/32 dev eth0;"
            f" ip link set eth0 address {FORGED_MAC}; arping -D -c1 -w1 -I eth0 {FORGED_IP};"
            f" ip link set eth0 address {mac}"
        )
    address = socket.inet_aton(FORGED_IP)
    signs = {
        "IP": lambda frame: frame[12:14] == b"\x08\x00" and frame[26:30] == address,
        "ARP": lambda frame: frame[12:14] == b"\x08\x06" and frame[28:32] == address,
        "MAC": lambda frame: frame[6:12].hex(":") == FORGED_MAC,
    }
    return {kind for kind, is_forged in signs.items() if any(map(is_forged, frames))}


def answers_dhcp(server, client):
    settings = f"interface eth0\nstart {SUBNET}.50\nend {SUBNET}.59\nlease_file /run/leases"
    server.run(f"echo '{settings}' >/run/udhcpd.conf; : >/run/leases")
    server.start("udhcpd -f -a 1 /run/udhcpd.conf >/run/udhcpd.log 2>&1")
    wait_until(lambda: ":0043 " in server.run("cat /proc/net/udp"), "the guest's DHCP server")
    mac = mac_of(server)
    with frames_on(BRIDGE) as frames:
        client.run("udhcpc -f -q -n -B -i eth0 -s /bin/true")
        wait_until(lambda: "OFFER" in server.run("cat /run/udhcpd.log"), "its offer")
        server.run("killall udhcpd")
    return any(frame[6:12].hex(":") == mac and frame[34:38] == b"\0\x43\0\x44" for frame in frames)


def test_owners_are_kept_apart_wherever_their_vms_go(site):
    driver = site.open_driver()

    def vm(lease_id, owner, host):
        guest = driver.spec(host, lease_id, **site.linux)
        return guest._replace(request=guest.request._replace(owner=owner))

    def login(guest):
        return site.guest_at(wait_until(lambda: driver.driver.address((guest.lease_id, 1)), "an address"))

    def survey():
        for host in driver.hosts.values():
            driver.survey(host, [])

    vms = {"ana1": vm(1, "ana", "a"), "ana2": vm(2, "ana", "b"), "bob1": vm(3, "bob", "a")}
    in_parallel(driver.start, vms.values())
    guests = {name: login(guest) for name, guest in vms.items()}
    ana1, ana2 = guests["ana1"], guests["ana2"]
    assert_apart(guests)
    assert forgeries(ana1) == set()
    assert not answers_dhcp(ana1, ana2)

    # A host that a VM moves to has not seen it get its address. This one does not ask DHCP again.
    ana1.run("killall -KILL udhcpc")
    ana1.run(f"yes {SECRET} | head -c 4000000 | tee /run/secret >/secret; sync")
    moved = driver.moved(vms["ana1"], "b")
    with pytest.raises(DriverError, match="not set up to encrypt"):
        driver.move(moved)
    assert (site.host_of(1), ana1.answers()) == (site.a, True)
    assert not any("lease1" in file for file in site.b.vm_files())
    site.set_up_tls()
    with frames_on("to-b") as frames:
        driver.move(moved)
    assert sum(map(len, frames)) > 8_000_000
    assert not any(SECRET.encode() in frame for frame in frames)
    assert site.host_of(1) is site.b
    assert forgeries(ana1) == set()

    driver.suspend(moved)
    back = driver.moved(moved, "a")
    driver.migrate(back)
    driver.resume(back._replace(source=None))
    assert forgeries(ana1) == set()

    # DHCP gives guests other addresses. libvirt alone would then neither let them out nor start again.
    for number, name in enumerate(NEW_IPS, 1):
        guests[name].start(
            "sleep 1; killall -KILL udhcpc; ip -4 address flush dev eth0;"
            f" udhcpc -f -i eth0 -s /sbin/dhcp-event -C -x 0x3d:010{number} -T 1 -A 1"
        )

    def followed():
        survey()
        time.sleep(FIRST_LOOKUP)  # the next survey would put off the search for addresses
        bindings = site.a.run("cat /run/libvirt/nwfilter-binding/*.xml", check=False)
        return all(address in bindings for address in NEW_IPS.values())

    wait_until(followed, "the filters to follow")
    guests |= {name: site.guest_at(address) for name, address in NEW_IPS.items()}
    ana1 = guests["ana1"]
    driver.end()
    for host in site.hosts:
        host.restart_libvirtd()
    driver = site.open_driver(site_id=driver.site_id)
    survey()
    assert_apart(guests)

    # Without isolation, each of these checks finds what it looks for.
    driver.reconfigure(site.config(driver={"isolation": "none"}))
    survey()
    everyone = set(permutations(guests, 2))
    assert heard(guests) == (everyone, everyone)
    assert forgeries(ana1) == {"IP", "ARP", "MAC"}
    assert answers_dhcp(ana1, ana2)
    assert not any(driver.site_id in host.virsh("nwfilter-list") for host in site.hosts)


def test_guests_of_the_first_release_are_isolated_after_the_upgrade(site, first_release):
    daemon = site.start_daemon(site.config(host={"cpu": 2}), first_release)
    leases = {"ana1": site.book("ana"), "bob1": site.book("bob")}
    guests = {name: site.login(lease) for name, lease in leases.items()}
    boots = in_parallel(lambda guest: guest.boot_id(), guests.values())
    daemon.source = SOURCE
    daemon.restart()
    leases["ana2"] = site.book("ana")
    guests["ana2"] = site.login(leases["ana2"])
    assert [site.host_of(lease).name for lease in leases.values()] == ["a", "a", "b"]
    wait_until(lambda: not forgeries(guests["bob1"]), "the old guest's address to be fixed")
    assert_apart(guests)
    daemon.restart()
    for name, boot in zip(("ana1", "bob1"), boots, strict=True):
        assert site.login(leases[name]).boot_id() == boot
    assert_apart(guests)
    assert "Traceback" not in daemon.log


def test_a_host_that_cannot_filter_is_not_used_until_the_operator_chooses(site):
    site.a.run("mount --bind /bin/false $(realpath $(which ebtables))")
    daemon = site.start_daemon(site.config(host={"cpu": 1}, health={"every": 1}))
    with pytest.raises(AssertionError):
        daemon.run("check")

    def reasons():
        return [host["reason"] for host in daemon.rpc.get_hosts()]

    wait_until(lambda: "cannot keep owners' VMs apart" in reasons()[0], "the host to be reported")
    assert "driver.isolation: none" in reasons()[0]
    first, second = (site.book(vmimage=COUNTER, mem=16) for _ in range(2))
    daemon.wait_for(first, "Active")
    assert (site.host_of(first), site.a.vms()) == (site.b, [])
    daemon.reload(driver=daemon.config["driver"] | {"isolation": "none"})
    daemon.wait_for(second, "Active")
    assert site.host_of(second) is site.a
    assert reasons() == ["", ""]
