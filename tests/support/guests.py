"""Guests for real hosts: one that counts, and a small Linux."""

import shutil
import subprocess
import sys
from pathlib import Path

KERNEL = Path(sys.prefix, "share/test-kernel")  # see tests/libvirt/install

# A boot sector that writes 1, 2, 3... to its serial port, nine lines a second, and obeys the power button.
# Any key makes it power off.
_COUNTER = r"""
        .code16
        .set SERIAL, 0x3f8
        .set PM_STATUS, 0x600
        .set PM_ENABLE, 0x602
        .set PM_CONTROL, 0x604
        .set BUTTON, 0x100
        .macro put port, value
        mov $\port, %dx
        mov $\value, %ax
        out %ax, %dx
        .endm

        xor %esi, %esi
        mov %si, %ss
        mov $0x7c00, %sp
        sti
        put PM_CONTROL, 1               # ACPI mode
        put PM_ENABLE, BUTTON
count:  inc %esi
        mov %esi, %eax
        mov $10, %ebx
        push %bx                        # a line feed, beneath the digits
divide: xor %edx, %edx
        div %ebx
        add $48, %dl
        push %dx
        test %eax, %eax
        jnz divide
        mov $SERIAL, %dx
print:  pop %ax
        out %al, %dx
        cmp $10, %al
        jne print
        hlt                             # two ticks of the clock
        hlt
        mov $1, %ah
        int $0x16                       # has a key been pressed?
        jnz off
        mov $PM_STATUS, %dx
        in %dx, %ax
        test $BUTTON, %ax
        jz count
off:
        mov $SERIAL, %dx
        mov $46, %al                    # a full stop: it was asked, not destroyed
        out %al, %dx
        put PM_CONTROL, 0x2000          # power off
halt:   hlt
        jmp halt
        .org 510
        .word 0xaa55
"""
_MODULES = (
    "virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci virtio_blk virtio_console "
    "failover net_failover virtio_net cdrom isofs pvpanic pvpanic-mmio"
)
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f ana: #laptop"
LINUX_ADDRESS = "10.0.2.15"
# It prints its cloud-init disk, and answers the two questions that libvirt asks a guest agent for addresses.
_INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /seed
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
for module in {_MODULES}; do insmod /$module.ko; done
for disk in /dev/vd?; do  # by its label, as cloud-init does
  dd if=$disk bs=8 skip=4101 count=1 2>/dev/null | grep -q CIDATA && mount -t iso9660 -o ro $disk /seed
done
for file in meta-data user-data; do echo "<$file>"; cat /seed/$file; echo "</$file>"; done
echo "sectors: $(cat /sys/block/vda/size)"
echo READY
card() {{ printf '{{"name":"%s","hardware-address":"%s",' $1 $2
  printf '"ip-addresses":[{{"ip-address-type":"ipv4","ip-address":"%s","prefix":24}}]}}' $3; }}
exec <>$(ls /dev/vport*) >&0
while :; do
  while read -r line; do case $line in
    *guest-sync*) echo "{{\\"return\\":$(echo "$line" | tr -cd 0-9)}}";;
    *get-interfaces*) echo "{{\\"return\\":[$(card docker0 02:00:00:00:00:01 172.17.0.1),\\
$(card eth0 $(cat /sys/class/net/eth0/address) {LINUX_ADDRESS})]}}";;
  esac; done
  sleep 0.1  # it reads an end of file until libvirt connects
done
"""


def build_counter(image: Path):
    code = image.with_name(".counter.o")
    subprocess.run(["as", "--32", "-o", code], input=_COUNTER, text=True, check=True)
    subprocess.run(["objcopy", "-O", "binary", "-j", ".text", code, image], check=True)
    code.unlink()
    with image.open("r+b") as file:
        file.truncate(1024**2)


def build_linux(folder: Path):
    """Returns the children of <os> that boot it. It needs 256 MB, and an NMI makes it panic."""
    root = folder / "root"
    (root / "bin").mkdir(parents=True)
    shutil.copy("/bin/busybox", root / "bin")
    for module in _MODULES.split():
        shutil.copy(next(KERNEL.rglob(f"{module}.ko")), root)
    (root / "init").write_text(_INIT)
    (root / "init").chmod(0o755)
    listing = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    with (folder / "initrd").open("wb") as initrd:
        command = ["cpio", "--create", "--format=newc", "--quiet"]
        subprocess.run(command, input=listing.encode(), stdout=initrd, cwd=root, check=True)
    shutil.copy(next(KERNEL.glob("boot/vmlinuz-*")), folder / "vmlinuz")
    return (
        f"<kernel>{folder}/vmlinuz</kernel><initrd>{folder}/initrd</initrd>"
        "<cmdline>console=ttyS0 quiet unknown_nmi_panic no_timer_check</cmdline>"
    )
