import pytest

from tests.support.visitor import Visitor, Web


@pytest.fixture
def anyone(site):
    return Visitor(Web(site))


@pytest.fixture
def secured(make_site):
    return Web(make_site(auth="tokens", tls="proxy"))
