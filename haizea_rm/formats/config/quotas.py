"""The configuration's `quotas`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated

from haizea_rm.formats.schema import FieldError, Section, parsed_by, validate
from haizea_rm.formats.values.basic import parse_count, parse_number, parse_text, shown
from haizea_rm.formats.values.times import parse_duration
from haizea_rm.model.errors import InputError
from haizea_rm.model.users import user_name


def _parse_limit(value: object, read: Callable[[object], object]) -> object:
    return None if isinstance(value, str) and value.strip().lower() == "unlimited" else read(value)


def _parse_hours(value: object) -> float:
    hours = parse_number(value)
    if not 0 <= hours < 10**12:
        raise InputError(f"expected a number of node-hours, or unlimited, not {shown(value)}")
    return float(hours)


_Count = Annotated[int | None, parsed_by(partial(_parse_limit, read=parse_count))]
_Seconds = Annotated[int | None, parsed_by(partial(_parse_limit, read=parse_duration))]
_Hours = Annotated[float | None, parsed_by(partial(_parse_limit, read=_parse_hours))]


class Quota(Section):
    """None is no limit."""

    max_duration: _Seconds = None
    max_nodes: _Count = None
    max_ahead: _Seconds = None
    max_queued: _Count = None
    node_hours_per_week: _Hours = None


def _parse_users(value: object) -> dict[str, Quota]:
    if not isinstance(value, Mapping):
        raise InputError(f"expected names with limits, such as {{ci: {{max_nodes: 32}}}}, not {shown(value)}")
    quotas = {}
    for spelled, limits in value.items():
        try:
            name = user_name(parse_text(spelled))
        except InputError as error:
            raise FieldError((str(spelled),), str(error)) from None
        if name in quotas:
            raise FieldError((name,), "is given twice")
        try:
            quotas[name] = validate(Quota, {} if limits is None else limits)
        except FieldError as error:
            raise FieldError((str(spelled), *error.path), error.problem) from None
    return quotas


class Quotas(Section):
    """`Quotas.model_construct()` limits nobody."""

    default: Quota = Quota.model_construct()
    users: Annotated[dict[str, Quota], parsed_by(_parse_users)] = {}  # noqa: RUF012 - pydantic copies it

    def of(self, user: str) -> Quota:
        """Their own entry overrides the default, key by key."""
        own = self.users.get(user)
        return self.default.model_copy(update=own.model_dump(exclude_unset=True)) if own else self.default
