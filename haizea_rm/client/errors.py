"""The one error that only a client can meet."""

from haizea_rm.model.errors import HaizeaError


class UnreachableError(HaizeaError):
    """No answer came, or not a daemon's. Unlike after other errors, a call that was sent may have worked."""
