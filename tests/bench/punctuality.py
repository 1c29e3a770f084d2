"""How late reservations start on a large site, while a client keeps asking for long answers."""

import re
import time
from datetime import UTC, datetime

from tests.bench.booking import HOSTS, HOUR, fill, reservations, site
from tests.bench.measure import Figure

STARTS = 20  # a second apart


def punctuality(folder):
    with site(folder / "site", HOSTS) as daemon:
        rpc = daemon.rpc
        fill(rpc, reservations(180), 10_000)
        whole_site = {"duration": 24 * HOUR, "numnodes": 10_000}
        rpc.create_lease({"start": "best_effort", "preemptible": False, **whole_site})  # each pass plans it
        first = int(time.time()) + 2
        starts = {
            rpc.create_lease({"start": datetime.fromtimestamp(start, UTC).isoformat(), "duration": 1}): start
            for start in range(first, first + STARTS)
        }
        while time.time() < first + STARTS + 1:
            rpc.get_leases({"limit": 10_000})
            assert not rpc.check_lease({"start": "+2h", **whole_site})["fits"]
        begun = {int(id_): at for at, id_ in re.findall(r"(\S+) INFO lease (\d+): active", daemon.log)}
    late = max(datetime.fromisoformat(begun[each]).timestamp() - start for each, start in starts.items())
    yield Figure("latest start amid listings, refusals and passes", late, 1, "s", f"of {STARTS}; 10,000 held")
