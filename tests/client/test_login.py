import pytest

from haizea_rm.client.address import parse_address
from haizea_rm.client.login import Login, find_login, forget_login, save_login
from haizea_rm.model.errors import InputError

KEPT = Login(parse_address("https://head"), "ana", "secret", "/ca.pem")


@pytest.fixture(autouse=True)
def _kept(_no_login, monkeypatch):
    monkeypatch.delenv("HAIZEA_SERVER", raising=False)
    save_login(KEPT)


@pytest.mark.parametrize("server", [None, "head", "HEAD:42493", "https://head/"])
def test_a_login_serves_its_daemon(server):
    assert find_login(server) == KEPT
    assert "secret" not in repr(KEPT)


@pytest.mark.parametrize("server", ["http://head", "https://head:443", "https://head/other", "head.example"])
def test_and_no_other(server):
    assert find_login(server) == Login(parse_address(server))


def test_a_token_in_the_address_wins_and_implies_tls_beyond_loopback():
    assert find_login("ben:a%40b@head") == KEPT._replace(name="ben", token="a@b")
    assert [find_login(f"ben:x@{host}").address.scheme for host in ("other", "localhost")] == [
        "https",
        "http",
    ]
    with pytest.raises(InputError, match="NAME:TOKEN"):
        find_login("https://secret@head")


def test_a_damaged_login_says_how_to_mend_it(tmp_path):
    (tmp_path / "user-config/haizea/login.json").write_text("[]")
    with pytest.raises(InputError, match="haizea logout"):
        find_login()
    assert (forget_login(), forget_login()) == (True, False)
