"""What a VM needs of the host that it moves to."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from haizea_rm.drivers.interface import DriverError, Presence

CPU_CGROUPS = Path("/sys/fs/cgroup/cpu")


@contextmanager
def cgroups(site, host):
    """Gives the host a branch of the machine's CPU controller."""
    branch = CPU_CGROUPS / site.folder.name
    branch.mkdir()
    try:
        host.run(
            f"mount -t tmpfs cgroups /sys/fs/cgroup && mkdir /run/all {CPU_CGROUPS}"
            f" && mount -t cgroup -o {_controllers()} cpu /run/all"
            f" && mount --bind /run/all/{branch.name} {CPU_CGROUPS} && umount /run/all"
        )
        host.restart_libvirtd()
        yield branch
    finally:
        host.power_off()
        subprocess.run(["find", branch, "-type", "d", "-delete"], check=True)


def _controllers():
    return CPU_CGROUPS.resolve().name  # often `cpu,cpuacct`


@pytest.mark.skipif(not (CPU_CGROUPS / "tasks").exists(), reason="the machine has no version 1 CPU cgroups")
def test_a_fraction_of_a_core_is_enforced_on_each_host_that_has_cgroups(site):
    site.set_up_tls()
    with cgroups(site, site.a) as branch:

        def shares():
            """Of a core, for each virtual CPU that the kernel holds to one."""
            limits = [
                [int((group / f"cpu.cfs_{name}_us").read_text()) for name in ("quota", "period")]
                for group in branch.rglob("vcpu*")
                if (group / "tasks").read_text()
            ]
            return sorted(quota / period for quota, period in limits if quota > 0)

        driver = site.open_driver()
        guest = driver.spec(cpu=1.5)
        for each in (guest, driver.spec(lease_id=2, cpu=0.01), driver.spec(lease_id=3, cpu=1)):
            driver.start(each)
        assert shares() == [0.01, 0.75, 0.75]
        driver.move(guest := driver.moved(guest, "b"))
        assert shares() == [0.01]
        driver.move(guest := driver.moved(guest, "a"))
        assert shares() == [0.01, 0.75, 0.75]
        for host, expected in (("b", [0.01]), ("a", [0.01, 0.75, 0.75])):
            driver.suspend(guest)
            driver.migrate(guest := driver.moved(guest, host))
            driver.resume(guest._replace(source=None))
            assert shares() == expected
        site.a.virsh("schedinfo", site.a.domain(2), "--live", "vcpu_quota=-1")  # as an older release left it
        driver.survey(driver.hosts["a"], [driver.spec(lease_id=2, cpu=0.01)])
        assert shares() == [0.01, 0.75, 0.75]


def test_hosts_that_differ_say_so_and_a_move_between_them_loses_nothing(site):
    emulator = "/var/lib/qemu"
    site.a.run(f"ln -s /usr/bin/qemu-system-x86_64 {emulator}")
    older_cpu = "/usr/bin/qemu-system-x86_64 -global x86_64-cpu.popcnt=off"
    site.b.path(emulator).write_text(f'#!/bin/sh\nexec {older_cpu} "$@"\n')
    site.b.path(emulator).chmod(0o755)
    template = site.folder / "template.xml"
    template.write_text(
        f"<domain><cpu mode='host-model'/><devices><emulator>{emulator}</emulator></devices></domain>"
    )
    site.set_up_tls()
    driver = site.open_driver()

    def platforms():
        return {driver.survey(host, []).platform for host in driver.hosts.values()}

    (shared,) = platforms()
    assert shared.startswith("qemu x86_64 pc-i440fx-")
    driver.reconfigure(site.config(driver={"template": str(template)}))
    assert len(platforms()) == 2

    driver.start(guest := driver.spec())
    moved = driver.moved(guest, "b")
    with pytest.raises(DriverError):
        driver.move(moved)
    assert (driver.vms("a"), driver.vms("b")) == ({(1, 1): Presence.RUNNING}, {})
    driver.suspend(guest)
    driver.migrate(moved)
    with pytest.raises(DriverError):
        driver.resume(moved._replace(source=None))
    driver.resume(guest)
    assert driver.vms("a") == {(1, 1): Presence.RUNNING}
