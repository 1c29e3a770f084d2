"""Haizea's workload tools, as thin names over `haizea workload`, and those that are not carried over."""

from decimal import Decimal
from pathlib import Path

import click

from haizea_rm.cli.command import command
from haizea_rm.cli.output import warn
from haizea_rm.cli.simulation.workload import FILE, read, write
from haizea_rm.formats.values.basic import named, parse_count, parse_flag
from haizea_rm.formats.values.sizes import parse_memory
from haizea_rm.model.errors import InputError
from haizea_rm.model.workload import Job

_INSTEAD = {
    "haizea-generate-configs": "`haizea sweep FILE` runs a multi-configuration file itself",
    "haizea-generate-scripts": "`haizea sweep FILE` runs a multi-configuration, here or on a Dask cluster",
    "haizea-lwf-generate": "`haizea workload generate` draws reservations, and `scale` reshapes a trace",
    "haizea-lwf-annotate": "write starts and deadlines in the XML workload; `simulation.images` draws images",
    "haizea-lwf-stats": "use `haizea workload describe`",
}

_in_option = click.option("-i", "--in", "path", type=FILE, metavar="FILE", required=True, help="The input.")


@command("haizea-lwf2xml", "haizea-lwf2xml -i old.lwf > new.lwf")
@_in_option
@click.option("-o", "--out", type=FILE, metavar="FILE", help="Write it here too.")
def lwf2xml(path: Path, out: Path | None) -> None:
    """Print a text LWF workload as XML."""
    workload = read(path)
    if out and str(out) != "-":
        write(workload, out, "xml", path)
    write(workload, None, "xml")


@command("haizea-swf2lwf", "haizea-swf2lwf -i month.swf -o week.lwf -p true -m 1024 -l 07:00:00:00")
@_in_option
@click.option("-o", "--out", type=FILE, metavar="FILE", help="Default: standard output.")
@click.option("-p", "--preemptible", default="true", metavar="true|false", help="Default: true.")
@click.option("-f", "--from", "since", default="0", metavar="DD:HH:MM:SS", help="Leave out earlier jobs.")
@click.option("-l", "--interval-length", "length", metavar="DD:HH:MM:SS", help="Keep only so long a period.")
@click.option("-q", "--queues", metavar="N,...", help="Keep only the jobs of these queues.")
@click.option("-m", "--memory", metavar="SIZE", help="Of each VM. Default: what the job asked for.")
@click.option("-s", "--scale", default="1", metavar="N", help="Divide each job's processors by this.")
@click.option("-n", "--site", type=FILE, metavar="FILE", help="A <site> document to include.")
def swf2lwf(
    path: Path,
    out: Path | None,
    preemptible: str,
    since: str,
    length: str | None,
    queues: str | None,
    memory: str | None,
    scale: str,
    site: Path | None,
) -> None:
    """Write an SWF trace as an XML workload."""
    from haizea_rm.formats.legacy.ini import words
    from haizea_rm.formats.legacy.site import read_site
    from haizea_rm.formats.legacy.swf import Wishes, read_wishes
    from haizea_rm.formats.values.times import parse_duration
    from haizea_rm.formats.workloads.workload import JOB_SIZE
    from haizea_rm.model.workload import Workload
    from haizea_rm.simulation.traces import reshaping

    gives_way = named("--preemptible", parse_flag, preemptible)
    start = named("--from", parse_duration, since)
    end = None if length is None else start + named("--interval-length", parse_duration, length)
    kept = {named("--queues", parse_count, queue, least=-1) for queue in words(queues or "")}
    mem = None if memory is None else named("--memory", parse_memory, memory)
    share = 1 / Decimal(named("--scale", parse_count, scale, least=1))
    wishes = read_wishes(path)

    def wishes_of(job: Job) -> Wishes:
        return wishes[job.request.name.rpartition(":")[2]]

    def converted(job: Job) -> Job:
        job = reshaping.scale(job, Decimal(1), share, Decimal(1))
        size = JOB_SIZE._replace(mem=mem or wishes_of(job).memory or JOB_SIZE.mem)
        roles = tuple(role._replace(size=size) for role in job.request.roles)
        return job._replace(request=job.request._replace(roles=roles, preemptible=gives_way))

    jobs = [
        job for job in reshaping.cut(read(path).jobs, start, end) if not kept or wishes_of(job).queue in kept
    ]
    if not mem and (silent := sum(not wishes_of(job).memory for job in jobs)):
        warn(
            f"Warning: {silent} job(s) ask for no memory, and get {JOB_SIZE.mem} MB; --memory sets it for all"
        )
    write(Workload(list(map(converted, jobs)), read_site(site) if site else ()), out, "xml", path)


def not_carried_over(name: str) -> None:
    """Whatever its arguments are."""

    @command(name)
    def refuse() -> None:
        raise InputError(f"{name} is not carried over: {_INSTEAD[name]}")

    refuse([], prog_name=name)
