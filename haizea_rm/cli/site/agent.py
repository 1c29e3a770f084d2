"""`haizea agent`."""

import signal
from collections.abc import Callable

import click

from haizea_rm.cli.command import command, connect, server_option
from haizea_rm.cli.output import warn
from haizea_rm.model.errors import InputError

CALL_TIMEOUT = 10  # seconds; well within the silence that a daemon allows
_KEPT = "25%"


@command("agent", "haizea agent", "haizea agent desk1 --keep-cpu 2 --keep-mem 4G -s head.lab.example")
@click.argument("host", required=False)
@click.option(
    "--keep-cpu", metavar="CORES", default=_KEPT, help=f"Left idle for the owner. Default: {_KEPT}."
)
@click.option(
    "--keep-mem", metavar="SIZE", default=_KEPT, help=f"Left unused for the owner. Default: {_KEPT}."
)
@click.option("--every", metavar="DURATION", default="5s", help="Time between reports. Default: 5s.")
@server_option
def agent(host: str | None, keep_cpu: str, keep_mem: str, every: str) -> None:
    """Lend what is idle on this machine, until stopped.

    HOST is its name in the daemon's configuration. Default: its own name, up to the first dot.
    """
    import socket

    from haizea_rm.client.agent.meter import Meter
    from haizea_rm.client.agent.reporter import Reporter
    from haizea_rm.formats.values.basic import named
    from haizea_rm.formats.values.sizes import parse_cpu, parse_size
    from haizea_rm.formats.values.times import parse_duration
    from haizea_rm.model.resources import Resources

    meter = Meter()
    keep = Resources(
        named("--keep-cpu", _parse_kept, keep_cpu, whole=meter.total.cpu, parse_amount=parse_cpu),
        named("--keep-mem", _parse_kept, keep_mem, whole=meter.total.mem, parse_amount=parse_size),
    )
    if (seconds := named("--every", parse_duration, every)) not in range(1, 3601):
        raise InputError("--every: expected from a second to an hour")
    host = host or socket.gethostname().partition(".")[0]
    reporter = Reporter(connect(CALL_TIMEOUT), host, meter, warn)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        reporter.run(keep, seconds)
    except KeyboardInterrupt:
        reporter.take_all_back()


def _parse_kept(text: str, whole: int, parse_amount: Callable[[str], int]) -> int:
    from haizea_rm.formats.values.basic import is_number, parse_number, shown

    if not text.strip().endswith("%"):
        return 0 if is_number(text) and not float(text) else parse_amount(text)
    percent = parse_number(text.strip().removesuffix("%"))
    if not 0 <= percent <= 100:
        raise InputError(f"expected from 0% to 100%, not {shown(text)}")
    return round(whole * percent / 100)
