"""The site's daemon, which may also be that of an earlier release."""

import re
import subprocess
from contextlib import chdir
from pathlib import Path

from tests.site.waiting import wait_until
from tests.support.daemon import Daemon

SOURCE = Path(__file__).parents[2]


def unpack_release(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=SOURCE, stdout=subprocess.PIPE, check=True)
    subprocess.run(["tar", "--extract", "--directory", folder], input=archive.stdout, check=True)
    return folder


class SiteDaemon(Daemon):
    """Runs the code in the folder `source`. To upgrade it, change that and restart it."""

    def __init__(self, folder, config, source=SOURCE):
        self.source = source
        super().__init__(folder, config)

    def start(self):
        with chdir(self.source):  # `python -m` looks there first
            super().start()

    def run(self, *arguments):
        with chdir(self.source):
            return super().run(*arguments)

    def url_of(self, name, admin=False):
        if name not in self.tokens and self.source != SOURCE:  # today's code would upgrade its state
            output = self.run("user", "add", name, *["--admin"] * admin)
            self.tokens[name] = max(re.findall(r"[\w-]+", output), key=len)
        return super().url_of(name, admin)

    def wait_for(self, lease_id, state_name):
        def in_state():
            lease = self.rpc.get_lease(lease_id)
            assert lease["state_name"] not in {"Fail", "Rejected"} - {state_name}, lease["reason"]
            return lease["state_name"] == state_name and lease

        return wait_until(in_state, f"lease {lease_id} to be {state_name}")
