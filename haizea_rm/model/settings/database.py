"""Where a state in PostgreSQL is."""

import re
from dataclasses import dataclass, field

_PRIVATE = re.compile(r"^(\w+://[^:/@]*):[^/]*(?=@)|[?#].*")


@dataclass(frozen=True)
class DatabaseUrl:
    """Shown without its password, and without its parameters, which may hold one."""

    with_secrets: str = field(repr=False)

    def __str__(self) -> str:
        return _PRIVATE.sub(r"\1", self.with_secrets)
