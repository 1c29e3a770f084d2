"""What a request hands to its guests. It may be secret, so no error quotes it."""

import base64
import re
import warnings

from haizea_rm.formats.values.basic import UNSAFE, safe_text
from haizea_rm.model.errors import InputError

MAX_GUEST_TEXT = 65_536  # characters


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
    # Slow to import, and most requests have no key.
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_ssh_public_key

    kind, encoded = [*words, "-"][:2]
    unknown = f"line {number}: expected an OpenSSH public key, such as 'ssh-ed25519 AAAA... comment'"
    if "-cert-" in kind:  # it would load, but authorized_keys cannot hold a certificate
        raise InputError(unknown)
    try:
        with warnings.catch_warnings(action="ignore"):  # about DSA, which old guests still take
            load_ssh_public_key(f"{kind} {encoded}".encode(errors="replace"))
        base64.b64decode(encoded, validate=True)  # the loader skips stray characters, and sshd does not
    except UnsupportedAlgorithm:
        raise InputError(unknown) from None
    except (ValueError, IndexError, NotImplementedError):  # the last two for an empty or compressed point
        raise InputError(f"line {number}: the key is cut short or damaged; it must be on one line") from None
    return safe_text(" ".join(words))
