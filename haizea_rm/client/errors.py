"""The errors that a client can meet, besides the model's."""

from haizea_rm.model.errors import HaizeaError


class UnreachableError(HaizeaError):
    """No answer came, or not a daemon's. Unlike after other errors, a call that was sent may have worked."""


class SignInError(HaizeaError):
    code = 401


class ForbiddenError(HaizeaError):
    """Someone else's lease, or an operator's call."""

    code = 403
