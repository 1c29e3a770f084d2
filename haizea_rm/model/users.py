"""Users' names, which are in lower case however they are typed."""

import re

from haizea_rm.model.errors import InputError

_NAME = re.compile(r"[a-z0-9_][a-z0-9._-]{0,63}")  # needs no quoting in a URL


def fold_name(text: str) -> str:
    return text.strip().lower()


def user_name(text: str) -> str:
    """Raises an InputError if no user can have it."""
    if not _NAME.fullmatch(name := fold_name(text)):
        raise InputError(
            f"{name[:70]!r} cannot be a user's name: use up to 64 letters, digits and . - _ "
            "and do not begin with . or -"
        )
    return name
