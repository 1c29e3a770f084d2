"""What a daemon is among those that share a database."""

from enum import StrEnum

HEADER = "Haizea-Standing"  # of an HTTP reply; a leader sends none


class Leadership(StrEnum):
    LEADER = "leader"
    CUT_OFF = "cut-off"  # it led until it lost the database, and only answers reads
    STANDBY = "standby"  # it has refused the request, whatever that was
