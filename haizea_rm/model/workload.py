"""Requests to replay."""

from typing import NamedTuple

from haizea_rm.model.hosts import Host
from haizea_rm.model.request import Request


class Job(NamedTuple):
    arrival: int
    request: Request  # its name is FILE:N
    runtime: int  # how long it really runs: from 1 to its duration


class Workload(NamedTuple):
    jobs: list[Job]  # in the order of the file
    hosts: tuple[Host, ...] = ()  # the site that the file describes, if any
    warnings: tuple[str, ...] = ()
