"""Counts and lists, as messages give them."""

from collections.abc import Sequence

MOST_LEASES_NAMED = 10  # keeps a message to a line or two


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def named_leases(ids: Sequence[int], total: int = 0) -> str:
    """`total` is how many there are, if `ids` has only the first of them."""
    total = total or len(ids)
    more = f" and {total - MOST_LEASES_NAMED} more" if total > MOST_LEASES_NAMED else ""
    return f"lease{'' if total == 1 else 's'} {', '.join(map(str, ids[:MOST_LEASES_NAMED]))}{more}"
