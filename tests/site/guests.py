"""The site's Linux guest: its image, and logins to it."""

import hashlib
import subprocess
import sys
from pathlib import Path

from tests.site.waiting import PATIENCE, wait_until

LINUX = "linux.qcow2"  # its name in the repository. Its disk has 256 MB.
MEMORY = 128  # MB that it needs

_RECIPE = Path(__file__).with_name("guest")
_SSH_FAILED = 255


def linux_image():
    """Built once for each version of the recipe, and kept in the virtualenv."""
    share = Path(sys.prefix, "share")
    version = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(_RECIPE.iterdir())))).hexdigest()
    image = share / f"test-guest-{version[:12]}.qcow2"
    if not image.exists():
        subprocess.run([_RECIPE / "build", share, image], check=True)
    return image


class Guest:
    """A running VM, which the tests reach from the gateway as root, with the booked key."""

    def __init__(self, address, key):
        self.address = address
        self._key = key

    def run(self, command, check=True):
        """The output of a shell command. The shell and the tools are BusyBox's."""
        done = self._ssh(command, PATIENCE)
        assert not (check and done.returncode), f"{command} on {self.address}: {done.stderr}"
        return done.stdout.strip()

    def start(self, command):
        """Leaves a shell command running."""
        self.run(f"({command}) </dev/null >/dev/null 2>&1 &")

    def answers(self):
        return self._ssh("true", 5).returncode != _SSH_FAILED

    def wait(self):
        wait_until(self.answers, f"a login to {self.address}")
        return self

    def boot_id(self):
        """The same for as long as it has not booted again."""
        return self.run("cat /proc/sys/kernel/random/boot_id")

    def _ssh(self, command, patience):
        options = ["-i", self._key, "-o", f"ConnectTimeout={patience}"]
        return subprocess.run(
            ["ssh", *options, f"root@{self.address}", command],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE,
        )
