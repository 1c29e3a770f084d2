"""What `haizea run` tells its command."""

import os
import re
from collections import defaultdict

import click

from haizea_rm.cli.output import warn
from haizea_rm.client.structs import LeaseStruct

LONGEST_VARIABLE = 128 * 1024  # bytes; Linux refuses to run a program with a longer one

_LISTS = ("HAIZEA_VMS", "HAIZEA_HOSTS", "HAIZEA_ADDRESSES")


def environment(lease: LeaseStruct) -> dict[str, str]:
    """Ours, with the lease's variables in place of those of any `haizea run` around us."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith(_LISTS)}
    flags = click.get_current_context().meta  # so that the command's own `haizea` calls the same daemon
    variables |= {f"HAIZEA_{key.upper()}": flags[key] for key in ("server", "ca_file") if key in flags}
    for name, value in _about(lease).items():
        if len(f"{name}={value}".encode()) < LONGEST_VARIABLE:
            variables[name] = value
        else:
            warn(f"Warning: {name} is too long to be set; use `haizea show $HAIZEA_LEASE --json`.")
    return variables


def _about(lease: LeaseStruct) -> dict[str, str]:
    suffixes = {role["name"]: re.sub("[^A-Z0-9]", "_", role["name"].upper()) for role in lease["roles"]}
    lists = defaultdict(list)
    for vm in lease["vms"]:
        for name, value in zip(_LISTS, (str(vm["id"]), vm["host"], vm["address"]), strict=True):
            lists[name].append(value)
            if vm["role"]:
                lists[f"{name}_{suffixes[vm['role']]}"].append(value)
    return {
        "HAIZEA_LEASE": str(lease["id"]),
        "HAIZEA_ENDS_AT": lease["ends_at"] or "",
        **{name: " ".join(filter(None, values)) for name, values in lists.items()},
    }
