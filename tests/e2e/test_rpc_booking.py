from tests.support.daemon import Daemon, wait_until
from tests.support.faults import fault


def test_a_series_and_a_quota_across_a_reload_and_a_kill(tmp_path, request):
    daemon = Daemon(tmp_path, {"auth": "tokens", "quotas": {"default": {"node_hours_per_week": 0}}})
    request.addfinalizer(daemon.kill)
    weekly = {
        "start": "+1d",
        "duration": "2h",
        "repeat": "FREQ=WEEKLY;COUNT=3",
        "hold": "1h",
        "request_id": "r",
    }
    with daemon.proxy(daemon.url_of("ana")) as ana:
        with fault(403, "node_hours_per_week is 0"):
            ana.create_lease(weekly)
        daemon.reload(quotas={"users": {"ana": {"node_hours_per_week": 10}}})
        assert ana.create_lease(weekly) == 1
        ana.confirm_lease(2)
        ana.update_lease(3, {"extend": "1h"})
        ana.create_lease({"start": "now", "duration": 60, "earliest": True})
    daemon.restart()
    with daemon.proxy(daemon.url_of("ana")) as ana:
        assert ana.create_lease(weekly) == 1
        assert ana.get_leases({"series": 1, "keys": ["duration_req", "hold_until"]}) == [
            {"duration_req": hours * 3600, "hold_until": None} for hours in (2, 2, 3)
        ]
        assert {entry["numnodes"] for entry in ana.get_availability()} == {15, 16}
        assert wait_until(ana.get_usage)[0]["owner"] == "ana"
        assert ana.cancel_series(1) == [1, 2, 3]
