import pytest

from tests.support.libvirt_driver import DrivenSite
from tests.support.libvirt_hosts import Lab


@pytest.fixture(scope="session")
def running_lab():
    with Lab() as lab:
        yield lab


@pytest.fixture
def lab(running_lab):
    yield running_lab
    running_lab.clear()


@pytest.fixture
def open_site(lab, tmp_path):
    """Drivers for the lab's hosts. One with an earlier one's `site_id` is that daemon after a restart."""
    sites = []

    def open_site(config=None, site_id=None):
        sites.append(DrivenSite(tmp_path, config or lab.config(), site_id))
        return sites[-1]

    yield open_site
    for site in sites:
        site.end()


@pytest.fixture
def site(open_site):
    return open_site()
