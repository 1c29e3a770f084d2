import os
import subprocess
import threading

import pytest

from haizea_rm.drivers.interface import DriverError
from haizea_rm.drivers.libvirt.storage import catalogue
from haizea_rm.model.errors import InputError, UnavailableError
from haizea_rm.model.request import OnPreempt
from tests.support.libvirt_hosts import COUNTER


def qemu_img(lab, arguments):
    subprocess.run(["qemu-img", *arguments.split()], cwd=lab.repository, check=True, capture_output=True)


def bases(host):
    return sorted(host.pool.glob("*-image-*"))


def test_transfer_and_evict(lab, site):
    name, content = "Debian 12: <ñ> & 100%.partial", os.urandom(3 * 1024**2 + 5)
    (lab.repository / name).write_bytes(content)
    site.transfer(name, 4, list(site.hosts.values()))
    written = bases(lab.a)[0].stat().st_mtime_ns
    site.transfer(name, 4, list(site.hosts.values()))
    assert bases(lab.a)[0].stat().st_mtime_ns == written
    assert [base.read_bytes() for host in lab.hosts for base in bases(host)] == [content] * 2
    spec = site.spec(vmimage=name)
    site.start(spec)
    site.suspend(spec)
    for host in site.hosts.values():
        site.evict(name, host)
    assert [site.survey(host, []).images for host in site.hosts.values()] == [{name: 4}, {}]
    site.stop(spec)
    site.evict(name, spec.host)
    assert bases(lab.a) == []


def test_vms_that_start_together_share_one_copy_of_a_qcow2_image(lab, site):
    qemu_img(lab, f"convert -O qcow2 {COUNTER} counter.img")
    specs = [site.spec(vm_id=vm_id, vmimage="counter.img") for vm_id in range(1, 7)]
    for call in ("start", "suspend", "resume", "stop"):
        for future in [site.begin(call, spec) for spec in specs]:
            future.result()
        for spec in specs if call in ("start", "resume") else ():
            lab.wait_for_counting(1, spec.vm_id)
    assert (len(bases(lab.a)), lab.a.vm_files(), site.ended) == (1, [], [])


def test_a_replaced_image_leaves_old_vms_on_the_old_one(lab, site):
    old, new = (lab.repository / COUNTER).read_bytes(), os.urandom(40 * 1024**2)
    (lab.repository / COUNTER).write_bytes(old := old + new)  # large enough to be read in pieces
    spec = site.spec()
    site.start(spec)
    site.suspend(spec)
    (lab.repository / COUNTER).write_bytes(new[:4096])
    assert site.images("a") == set()
    site.transfer(COUNTER, 1, [spec.host])
    assert len(bases(lab.a)) == 2
    spec = site.moved(spec, "b")
    site.migrate(spec)
    site.discard((1, 1), spec.source)
    assert [base.read_bytes() == old for base in bases(lab.b)] == [True]
    site.resume(spec)
    lab.wait_for_counting(1)
    assert site.images("a") == {COUNTER}
    assert [base.read_bytes() for base in bases(lab.a)] == [new[:4096]]


def test_an_image_that_has_gone_fails_the_start(lab, site):
    spec = site.spec()
    (lab.repository / COUNTER).unlink()
    with pytest.raises(DriverError, match=r"there is no image 'counter\.raw'; the repository has none"):
        site.start(spec)
    with pytest.raises(DriverError, match="a: there is no image"):
        site.transfer(COUNTER, 1, [spec.host])


def test_only_plain_images_in_the_repository_can_be_booked(lab, site):
    qemu_img(lab, f"create -f qcow2 -b {COUNTER} -F raw layer.qcow2")
    qemu_img(lab, "create -f qcow2 -o data_file=.data split.qcow2 1M")
    qemu_img(lab, "create -f vmdk other.img 1M")
    (lab.repository / "empty.raw").touch()
    (lab.repository / "folder").mkdir()
    for name, message in {
        "": "vmimage: an image is required; the repository has '",
        "Counter": "vmimage: there is no image 'Counter'; the repository has 'counter.raw', '",
        f"../images/{COUNTER}": "there is no image",
        str(lab.repository / COUNTER): "there is no image",
        ".data": "there is no image",
        "folder": "there is no image",
        "layer.qcow2": "has a backing file",
        "split.qcow2": "has an external data file",
        "other.img": "is a VMDK file",
        "empty.raw": "is empty",
    }.items():
        with pytest.raises(InputError) as error:
            site.spec(vmimage=name)
        assert message in str(error.value)
    with pytest.raises(InputError, match=r"^roles\[1\]\.vmimage: there is no image 'x'"):
        site.spec(roles=[{}, {"vmimage": "x"}])


def test_a_repository_that_hangs_keeps_no_booking_waiting(site, monkeypatch):
    before, looks, answers = site.spec(), [], threading.Event()
    monkeypatch.setattr(catalogue, "find_image", lambda *given: looks.append(given) or answers.wait())
    monkeypatch.setattr(catalogue, "LONGEST_WAIT", 0.1)
    try:
        assert [site.spec(), site.spec()] == [before] * 2
        with pytest.raises(UnavailableError, match=r"repository \S+ does not answer"):
            site.spec(vmimage="new.raw")
        assert len(looks) == 1
    finally:
        answers.set()


def test_disk_is_counted_where_hosts_declare_it(lab, site, open_site):
    qemu_img(lab, "create -f qcow2 big.qcow2 3G")
    counting = open_site(lab.config(host={"disk": "100G"}))
    request = counting.spec(vmimage="big.qcow2", roles=[{}, {"disk": "1G"}, {"disk": "5G"}]).request
    assert [role.size.extra for role in request.roles] == [(("disk", size),) for size in (3072, 3072, 5120)]
    assert [request.image_size] + [role.image_size for role in request.roles] == [1] * 4
    assert counting.driver.amend(request) == request
    assert site.spec(vmimage="big.qcow2").role.size.extra == ()
    with pytest.raises(InputError, match=r"^disk: this site's hosts declare no disk"):
        site.spec(disk="5G")


def test_work_with_a_pci_device_is_requeued_and_told_so(lab, open_site):
    site = open_site(lab.config(host={"pci": {"gpu": ["3b:00.0"]}, "resources": {"licence": 1}}))
    request = site.spec(resources={"gpu": 1}).request
    assert request.on_preempt is OnPreempt.REQUEUE
    assert "PCI device (gpu) cannot be saved" in request.note
    for fields in ({"resources": {"licence": 1}}, {"start": "now"}, {"on_preempt": "cancel"}):
        request = site.spec(**{"resources": {"gpu": 1}, **fields}).request
        assert (request.on_preempt, request.note) == (fields.get("on_preempt", "suspend"), "")
