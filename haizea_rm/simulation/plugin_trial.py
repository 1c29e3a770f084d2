"""One plugin, one request and an idle site."""

from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

from haizea_rm.formats.config.file import Config
from haizea_rm.model.errors import InputError, UnavailableError
from haizea_rm.model.hosts import Host, host_ids
from haizea_rm.model.messages.events import ActionDone, Event, QueuePass, Submit
from haizea_rm.model.request import LeaseType, Request
from haizea_rm.model.settings.plugins import Kind, Use
from haizea_rm.model.settings.scheduling import Overheads
from haizea_rm.plugins.catalogue import discover
from haizea_rm.plugins.messages import PluginError
from haizea_rm.plugins.questions import Question, pose, pose_balance
from haizea_rm.plugins.worker_client import WorkerClient
from haizea_rm.scheduler.core import Scheduler


def try_plugin(
    config: Config,
    name: str,
    args: Mapping[str, str],
    request: Request,
    now: int,
    warn: Callable[[str], None],
) -> dict[str, object]:
    """What each of its methods says. `args` override the configured ones."""
    catalogue = discover(config.plugins)
    try:
        kinds = list(map(Kind, catalogue.find(name).descriptions))
    except PluginError as error:
        raise InputError(f"cannot try {name}: {error}") from None
    configured = {use.kind: dict(use.args) for use in config.plugins.uses if use.name == name}
    uses = tuple(Use(kind, name, tuple({**configured.get(kind, {}), **args}.items())) for kind in kinds)
    catalogue = catalogue._replace(settings=config.plugins._replace(uses=uses)).checked()
    results: dict[str, object] = {}
    with closing(WorkerClient(catalogue, warn, config.timezone)) as worker:
        for use in uses:
            scheduler = Scheduler(config.hosts, config.policy, Overheads(), "{} s".format)
            if use.kind is Kind.BALANCE:
                _run(scheduler, request, now)
                pose_balance(worker, scheduler, now)
            else:
                pose(worker, scheduler, now, Question(1, request, set()))
            try:
                result, most, spread = worker.call(use, worker.everything)
            except PluginError as error:
                raise UnavailableError(f"do_{use.kind} of {name} failed: {error}") from None
            results |= _describe(use.kind, result, scheduler.hosts)
            if most and use.kind is Kind.FILTER:
                results["max_per_host"] = most
            if spread and use.kind in (Kind.FILTER, Kind.SCORE):
                results["spread"] = True
    return results


def _run(scheduler: Scheduler, request: Request, now: int) -> None:
    if request.start is not None:
        request = request._replace(type=LeaseType.IMMEDIATE, start=None, deadline=None)
    events: list[Event] = [Submit(1, request), QueuePass()]
    while events:
        events += map(ActionDone, scheduler.handle(events.pop(0), now).actions)


def _describe(kind: Kind, result: Any, hosts: Mapping[int, Host]) -> dict[str, object]:
    match kind:
        case Kind.ADMIT:
            return {"admitted": result is None, "reason": result or ""}
        case Kind.FILTER:
            return {"allowed_hosts": [hosts[host_id].name for host_id in host_ids(result)]}
        case Kind.SCORE:
            return {
                "costs": {hosts[host_id].name: result[host_id] for host_id in sorted(result, key=result.get)}
            }
        case Kind.PREEMPT:
            return {"rank": result}
        case Kind.BALANCE:
            lease_id, vm_id, destinations = result or ("", 0, [])
            vm = f"{lease_id}.{vm_id}" if vm_id else str(lease_id)
            return {"vm_to_move": vm, "destinations": [hosts[host_id].name for host_id in destinations]}
