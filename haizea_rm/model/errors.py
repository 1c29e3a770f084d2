"""Errors meant for users. Whatever raises one has changed nothing."""

from typing import ClassVar


class HaizeaError(Exception):
    code: ClassVar[int]  # the XML-RPC fault code


class InputError(HaizeaError):
    """Malformed, or past a limit. The text names the field, or the file and line."""

    code = 400


class ForbiddenError(HaizeaError):
    """Someone else's lease, an operator's call, or over quota."""

    code = 403


class NotFoundError(HaizeaError):
    code = 404


class ConflictError(HaizeaError):
    """It does not fit, or the lease is not in a state that allows it."""

    code = 409


class UnavailableError(HaizeaError):
    code = 503
