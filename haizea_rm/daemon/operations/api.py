"""Everything that a client can ask of the daemon, once. Each method's docstring is its help text."""

from haizea_rm.daemon.operations.booking import BookingOperations
from haizea_rm.daemon.operations.changing import ChangeOperations
from haizea_rm.daemon.operations.hosts import HostOperations
from haizea_rm.daemon.operations.offers import OfferOperations
from haizea_rm.daemon.operations.reading import ReadOperations
from haizea_rm.daemon.operations.reports import ReportOperations


class Operations(
    BookingOperations, ChangeOperations, ReadOperations, HostOperations, OfferOperations, ReportOperations
):
    """Arguments come unchecked from the client. A method that raises a HaizeaError has changed nothing.

    `caller` has signed in. Each method checks its own access rule, whichever way the call came.
    A listing is an iterator, so that a long one can be turned into an answer between other work.
    """
