"""Makes the sample of today's format: a small site at 09:30, with leases in many states."""

import tempfile
from contextlib import closing
from pathlib import Path

from haizea_rm.store.backups import back_up
from haizea_rm.store.database.opening import open_state
from haizea_rm.store.database.sqlite import read_file
from haizea_rm.store.tables.users import User, Users
from tests.support.site import Site

CONFIG = {
    "hosts": [{"name": "h[1-3]", "cpu": 1, "memory": 1024, "tags": ["ssd"], "resources": {"gpu": 1}}],
    "scheduling": {"backfilling": "off"},
}
STATES = ["Done", "Cancelled", "Fail", "Suspended-Queued", "Active", "Queued", *["Scheduled"] * 4]


def play(site):
    site.caller = User("ana", admin=True)
    site.book("now", "1m", request_id="first", name="Zoë's class", numnodes=2)
    site.rpc.cancel_lease(site.book("10:00"))
    site.book("now")
    site.rpc.set_host_state(site.lease(3)["vms"][0]["host"], "down", "no power")
    site.run_until("09:05")
    site.book("best_effort", "2h", numnodes=2)
    site.book("09:20", numnodes=2, resources={"gpu": 1}, tags=["ssd"], user_data="#cloud-config\n")
    site.run_until("09:30")
    site.caller = User("ben", admin=False)
    site.book("best_effort")
    site.book("15:00", hold="2h")
    site.book("16:00", repeat="FREQ=DAILY;COUNT=2")
    site.book("17:00", deadline="2027-03-01 23:00")


def main():
    with tempfile.TemporaryDirectory() as folder, closing(Site(Path(folder), CONFIG)) as site:
        with open_state(site.state, alone=False) as connection:
            users = Users(connection)
            users.add("ana", admin=True)
            users.add("ben", admin=False)
            users.add("desk", admin=False, host="h1")
        play(site)
        with read_file(site.state) as (_, number, _):
            back_up(site.state, Path(__file__).parent / "formats" / f"{number}.db")


if __name__ == "__main__":
    main()
