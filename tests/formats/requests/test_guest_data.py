import base64
from datetime import UTC

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from haizea_rm.formats.requests.request import parse_request
from haizea_rm.model.errors import InputError


def public_key(kind, *fields):
    blob = b"".join(len(field).to_bytes(4) + field for field in (kind.encode(), *fields))
    return f"{kind} {base64.b64encode(blob).decode()}"


ED25519 = public_key("ssh-ed25519", bytes(32)) + " ana@laptop"
RSA = public_key("ssh-rsa", b"\1\0\1", b"\0" + b"\xff" * 256)


def parse(**fields):
    return parse_request({"start": "now", "duration": "1h", **fields}, 0, UTC)


@pytest.mark.parametrize(
    "pasted",
    [
        f"{ED25519}\n{RSA}",
        f"\ufeff# mine\r\n  {ED25519} \r\n\r\n{RSA}\r\n".replace(" ana", "\tana"),
        [ED25519 + "\n", RSA, ED25519],
    ],
)
def test_keys_as_people_paste_them(pasted):
    assert parse(ssh_key=pasted).ssh_key == f"{ED25519}\n{RSA}"


def point(curve):
    key = ec.derive_private_key(7, curve).public_key()
    return key.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "fields",
    [
        ("ssh-dss", b"\0" + b"\xff" * 128, b"\0" + b"\xff" * 20, b"\2", b"\3"),
        ("ecdsa-sha2-nistp256", b"nistp256", point(ec.SECP256R1())),
        ("ecdsa-sha2-nistp384", b"nistp384", point(ec.SECP384R1())),
        ("ecdsa-sha2-nistp521", b"nistp521", point(ec.SECP521R1())),
        ("sk-ssh-ed25519@openssh.com", bytes(32), b"ssh:"),
        ("sk-ecdsa-sha2-nistp256@openssh.com", b"nistp256", point(ec.SECP256R1()), b"ssh:"),
    ],
    ids=lambda fields: fields[0],
)
def test_every_type_of_key_is_taken_whole_and_only_so(fields):
    assert parse(ssh_key=public_key(*fields)).ssh_key == public_key(*fields)
    for damaged in fields[:-1], (*fields, b"more"):
        with pytest.raises(InputError, match="cut short or damaged"):
            parse(ssh_key=public_key(*damaged))


def test_user_data_keeps_its_layout():
    request = parse(user_data="\ufeff\r\n#!/bin/sh\r\n\techo 'ñ'  \r\n\r\n", keep_disk="yes")
    assert (request.user_data, request.keep_disk) == ("#!/bin/sh\n\techo 'ñ'  \n\n", True)


def test_disk_is_a_resource_that_roles_inherit():
    roles = parse(disk="2G", resources={"gpu": 1}, roles=[{}, {"disk": 512}]).roles
    assert [role.size.extra for role in roles] == [(("disk", size), ("gpu", 1)) for size in (2048, 512)]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"ssh_key": "-----BEGIN OPENSSH PRIVATE KEY-----\nsecret"}, "ssh_key: this is a private key"),
        ({"ssh_key": "PuTTY-User-Key-File-3: ssh-rsa\nsecret"}, "ssh_key: this is a private key"),
        ({"ssh_key": "---- BEGIN SSH2 PUBLIC KEY ----"}, "ssh-keygen -i"),
        ({"ssh_key": f"{RSA}\nsecret"}, "ssh_key: line 2: expected an OpenSSH public key"),
        ({"ssh_key": f"{RSA[:88]}\n{RSA[88:]}"}, "ssh_key: line 1: the key is cut short or damaged"),
        ({"ssh_key": RSA.replace("rsa", "ed25519", 1)}, "cut short or damaged"),
        ({"ssh_key": "ssh-rsa ñ"}, "cut short or damaged"),
        ({"ssh_key": "ssh-rsa"}, "cut short or damaged"),
        ({"ssh_key": f"{RSA[:88]}>{RSA[88:]}"}, "cut short or damaged"),
        ({"ssh_key": public_key("ecdsa-sha2-nistp256", b"nistp256", b"")}, "cut short or damaged"),
        ({"ssh_key": "ssh-rsa-cert-v01@openssh.com AAAA"}, "expected an OpenSSH public key"),
        ({"ssh_key": [1]}, "ssh_key: expected text"),
        ({"user_data": "secret\n\x1b"}, "user_data: line 2 contains the control character U+001B"),
        ({"user_data": "secret" * 11_000}, "user_data: has 66000 characters; the limit is 65536"),
        (
            {"roles": [{"disk": 5, "resources": {"disk": 6}}]},
            "roles[0].disk: makes 5 MB of disk, but resources says 6",
        ),
    ],
)
def test_errors_give_no_secret_away(fields, message):
    with pytest.raises(InputError) as error:
        parse(**fields)
    assert message in str(error.value)
    assert "secret" not in str(error.value).replace("keep it secret", "")
