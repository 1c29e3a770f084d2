from base64 import b64encode
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.daemon import PATIENCE, wait_until


def scrape(daemon, signed_in=True):
    credentials = b64encode(f"op:{daemon.tokens['op']}".encode()).decode()
    headers = {"Authorization": f"Basic {credentials}"} if signed_in else {}
    with urlopen(Request(f"{daemon.url}/metrics", headers=headers), timeout=PATIENCE) as reply:
        families = text_string_to_metric_families(reply.read().decode())
    return {
        " ".join([sample.name.removeprefix("haizea_"), *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }


def standing(daemon):
    figures = scrape(daemon)
    return figures["leader"], figures["healthy"]


def test_metrics_tell_a_standby_from_a_lost_database(start_daemon, state, server):
    config, tokens = {"state": state.with_secrets, "auth": "tokens"}, {}
    leader, standby = start_daemon(config, tokens=tokens), start_daemon(config, tokens=tokens)
    leader.rpc.create_lease({"start": "+5h", "duration": "1h"})
    assert scrape(standby) == scrape(standby, signed_in=False) == {"leader": 0, "healthy": 1}
    with pytest.raises(HTTPError, match="401"):
        scrape(leader, signed_in=False)
    with server.stopped():
        wait_until(lambda: [standing(leader), standing(standby)] == [(0, 0), (0, 0)], "both to fail")
        figures = scrape(leader)
        assert (figures["leases Scheduled"], figures["hosts up"]) == (1, 4)
        assert "leases Done" not in figures  # rather than a false 0
    wait_until(lambda: {standing(leader), standing(standby)} == {(1, 1), (0, 1)}, "one to lead")
