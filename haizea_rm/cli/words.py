"""A lease's values, for people."""

import re

from haizea_rm.client.structs import ChangeStruct, LeaseStruct
from haizea_rm.model.resources import CORE, Resources


def moment(rfc3339: str | None) -> str:
    return (rfc3339 or "").replace("T", " ")


def state_of(lease: LeaseStruct) -> str:
    return lease["state_name"] + (", at risk" if lease["at_risk"] else "")


def history(changes: list[ChangeStruct]) -> list[str]:
    return [f"{moment(change['at'])}  {change['by'] or 'someone'} {change['what']}" for change in changes]


def duration(seconds: float) -> str:
    from haizea_rm.formats.times import format_duration

    return format_duration(round(seconds))


def vm_size(resources: str) -> str:
    """From the original's spelling: `CPU:1.00 Mem:512.00 Disk:0.00 `."""
    amounts = {name: float(amount) for name, amount in re.findall(r"([^:]+):([\d.]+) ", resources)}
    cpu, mem = round(amounts.pop("CPU") * CORE), round(amounts.pop("Mem"))
    return str(Resources(cpu, mem, tuple((name, round(count)) for name, count in amounts.items() if count)))
