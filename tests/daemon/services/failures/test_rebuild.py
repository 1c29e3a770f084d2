from tests.support.disk import full_disk
from tests.support.faults import fault


def test_hosts_are_surveyed_at_once_for_a_rebuilt_scheduler(lab, monkeypatch):
    site, surveyed = lab(), []
    survey = site.driver.survey
    monkeypatch.setattr(
        site.driver, "survey", lambda host, vms: surveyed.append(host.name) or survey(host, vms)
    )
    site.wait(10)
    with full_disk():
        with fault(503):
            site.book("10:00")
        site.wait(10)
    assert surveyed == []
    site.wait(10)
    assert sorted(surveyed) == ["h1", "h2"]
