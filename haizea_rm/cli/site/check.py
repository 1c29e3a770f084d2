"""`haizea check`."""

from operator import attrgetter
from pathlib import Path

import click

from haizea_rm.cli.command import BAD_INPUT, REFUSED, command, config_option, json_option
from haizea_rm.cli.output import print_json, print_table


@command("check", "haizea check --config /etc/haizea/haizea.yaml")
@config_option
@json_option
def check(config: Path | None, as_json: bool) -> None:
    """Try the configuration, the store, the plugins, the images and each host.

    It also says which hosts a reload would drain, and which leases it would move or put at risk.

    Run it as the daemon's user, whether or not the daemon runs. Exit status: 0 all is well, 1 something
    would not work, 2 the daemon would not start.
    """
    from haizea_rm.daemon.app import preflight

    findings = preflight.check(config)
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        columns = {name.title(): attrgetter(name) for name in preflight.Finding._fields}
        print_table(columns, findings)
    results = {finding.result for finding in findings}
    if preflight.Result.FATAL in results:
        click.get_current_context().exit(BAD_INPUT)
    if preflight.Result.PROBLEM in results:
        click.get_current_context().exit(REFUSED)
