import pytest

from tests.site.daemon import unpack_release
from tests.site.rig import Site


@pytest.fixture(scope="session")
def libvirt_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("libvirt-cache")


@pytest.fixture
def site(libvirt_cache):
    with Site(libvirt_cache) as site:
        yield site
        if site.daemon:
            print(site.daemon.log)  # shown if the test has failed


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    """A `source` for a daemon."""
    return unpack_release("e3d1cc9", tmp_path_factory.mktemp("release"))
