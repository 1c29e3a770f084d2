import pytest

from tests.support.site import Site


@pytest.fixture
def make_site(tmp_path, request):
    def make(**config):
        site = Site(tmp_path, config)
        request.addfinalizer(site.close)
        return site

    return make


@pytest.fixture
def site(make_site):
    """Two hosts of one VM each. Saving a VM takes 5 minutes, restoring it one, and the rest no time."""
    return make_site(overheads={"suspend_rate": 1024 / 300, "resume_rate": 1024 / 60})
