"""The configuration's `offers`: how the daemon treats hosts that lend."""

from haizea_rm.formats.schema import Interval, Section


class Offers(Section):
    silence: Interval = 45  # seconds without a report, after which a host lends nothing
    hold: Interval = 600  # seconds after which what is unused of an offer is declined, unless it is repeated
