"""What a request hands to its guests. It may be secret, so no error quotes it."""

import base64
import re

from haizea_rm.formats.values import UNSAFE, safe_text
from haizea_rm.model.errors import InputError

MAX_GUEST_TEXT = 65_536  # characters

# By type, how many fields a public key has, its type included (RFC 4253, 5656, 8709; OpenSSH's PROTOCOL.u2f).
_KEY_FIELDS = {
    "ssh-ed25519": 2,
    "ssh-rsa": 3,
    "ssh-dss": 5,
    "sk-ssh-ed25519@openssh.com": 3,
    "sk-ecdsa-sha2-nistp256@openssh.com": 4,
    **{f"ecdsa-sha2-nistp{bits}": 3 for bits in (256, 384, 521)},
}


def parse_user_data(value: object) -> str:
    text = _multiline(value)
    for number, line in enumerate(text.split("\n"), 1):
        if unsafe := UNSAFE.search(line.replace("\t", " ")):
            raise InputError(f"line {number} contains the control character U+{ord(unsafe[0]):04X}")
    return text.lstrip()  # cloud-init tells its kind by the first characters


def parse_ssh_keys(value: object) -> str:
    """OpenSSH public keys, one to a line."""
    if isinstance(value, list | tuple) and all(isinstance(key, str) for key in value):
        value = "\n".join(value)
    text = _multiline(value)
    if re.search("PRIVATE KEY|PuTTY-User-Key-File", text):
        raise InputError("this is a private key: keep it secret, and give the public one, from the .pub file")
    if "BEGIN SSH2 PUBLIC KEY" in text:
        raise InputError("this key is not in OpenSSH's format: convert it with ssh-keygen -i -f FILE")
    lines = [(number, line.split()) for number, line in enumerate(text.split("\n"), 1)]
    keys = [_key(number, words) for number, words in lines if words and not words[0].startswith("#")]
    return "\n".join(dict.fromkeys(keys))


def _multiline(value: object) -> str:
    if not isinstance(value, str):
        raise InputError("expected text")
    if len(value) > MAX_GUEST_TEXT:
        raise InputError(f"has {len(value)} characters; the limit is {MAX_GUEST_TEXT}")
    return re.sub("\r\n?", "\n", value.removeprefix("\ufeff"))


def _key(number: int, words: list[str]) -> str:
    kind = words[0]
    if kind not in _KEY_FIELDS:
        raise InputError(
            f"line {number}: expected an OpenSSH public key, such as 'ssh-ed25519 AAAA... comment'"
        )
    if len(words) < 2 or not _is_whole(kind, words[1]):
        raise InputError(f"line {number}: the key is cut short or damaged; it must be on one line")
    return safe_text(" ".join(words))


def _is_whole(kind: str, encoded: str) -> bool:
    try:
        blob = base64.b64decode(encoded, validate=True)
    except ValueError:
        return False
    end = 0
    for _ in range(_KEY_FIELDS[kind]):
        end += 4 + int.from_bytes(blob[end : end + 4])
    return end == len(blob) and blob[4:].startswith(kind.encode())
