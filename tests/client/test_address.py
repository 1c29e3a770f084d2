import pytest

from haizea_rm.client.address import parse_address
from haizea_rm.model.errors import InputError


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("head", "http://head:42493"),
        (" Head.Lab:8000\n", "http://head.lab:8000"),
        ("HTTP://head/", "http://head:42493"),
        ("https://head:443/RPC2", "https://head:443/RPC2"),
        ("[::1]:8000", "http://[::1]:8000"),
        ("http://ana:secret@head", "http://head:42493"),
        ("cañón/my site", "http://xn--can-8mak:42493/my%20site"),
    ],
)
def test_addresses_as_people_type_them(typed, url):
    assert str(parse_address(typed)) == url


@pytest.mark.parametrize(
    "typed", [" ", ":8000", "head:port", "head:99999", "ftp://head", "two words", "a..b", "[::1", "http://"]
)
def test_a_bad_address_is_refused(typed):
    with pytest.raises(InputError, match=r"server: .* is not HOST, HOST:PORT"):
        parse_address(typed)


@pytest.mark.parametrize(
    "typed", ["https://ana:{}@head:port", "ana:{}", "https://ana:x/{}@head", "ftp://ana:{}@head"]
)
def test_a_refusal_hides_the_token(typed):
    with pytest.raises(InputError) as refusal:
        parse_address(typed.format("5ec2e7" * 10))
    assert "5ec2e7" not in str(refusal.value)
