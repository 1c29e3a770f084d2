"""The errors that a client can meet, besides the model's."""

from haizea_rm.model.errors import HaizeaError


class UnreachableError(HaizeaError):
    """No answer came, or not a daemon's. Unlike after other errors, a call that was sent may have worked."""


class NotSentError(UnreachableError):
    """No connection could be made, so the call has had no effect."""


class SignInError(HaizeaError):
    code = 401


class MissedStateError(HaizeaError):
    """The lease can no longer reach the state that was waited for."""


class WaitTimeoutError(HaizeaError, TimeoutError):
    """The time limit of a wait has passed."""
