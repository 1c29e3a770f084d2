"""Upsets and kills a loaded daemon again and again, and audits it each time."""

import random
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from haizea_rm.model.states import State
from haizea_rm.store.database.opening import inspect_state
from haizea_rm.store.store import Store
from tests.crash import audit, billing
from tests.crash.clients import HOUR, Client
from tests.crash.hosts import Hosts
from tests.crash.upsets import ImpatientDaemon, Upsets
from tests.support.daemon import PATIENCE, wait_until

CLIENTS = 4
LONGEST_LIFE = 1.6  # seconds from the last upset to the kill; timers fire at whole seconds
FIRST_LIFE = 3  # more for the first daemon, to fill the hosts
UPSETS = (1, 1, 2)  # in a daemon's life
_ERRORS = re.compile(r"^\S+ (?:ERROR|CRITICAL) (?!the configuration is not reloaded).*|^Traceback.*", re.M)


class CrashTestError(AssertionError):
    """What the daemon lost, doubled or left behind."""


def crash_test(folder, kills, seed, progress=lambda kill: None, timed=True):
    """Returns counts of what happened. The seed fixes the dice, but not how processes interleave."""
    with closing(Hosts(seed)) as hosts:
        daemon = ImpatientDaemon(folder, {"auth": "tokens", **hosts.config}, steppable=True)
        try:
            trial = _Trial(daemon, hosts, seed, timed)
            for kill in range(1, kills + 1):
                trial.kill_and_restart()
                progress(kill)
            return trial.finish()
        finally:
            daemon.kill()


class _Trial:
    def __init__(self, daemon, hosts, seed, timed):
        self._daemon, self._hosts, self._timed = daemon, hosts, timed
        self._upsets = Upsets(daemon, hosts, seed)
        self._dice = random.Random(seed)
        self._clients = [Client(f"user{number}", seed) for number in range(1, CLIENTS + 1)]
        self._counts = Counter()
        self._settled_id = 0  # up to here, leases had finished before the last daemon started
        self._unconfirmed = set()

    def kill_and_restart(self):
        daemon = self._daemon
        urls = [daemon.url_of(client.name) for client in self._clients]
        with ThreadPoolExecutor(CLIENTS) as threads:
            working = threads.map(Client.work, self._clients, urls)
            try:
                self._await_moment()
                self._require([] if daemon.process.poll() is None else ["the daemon ended by itself"])
            finally:
                daemon.kill()
            busy = self._hosts.report().busy
            list(working)
        self._counts.update(["kills", *(f"kills in {action}" for action in busy)])
        stored = self._audit_store()
        daemon.start()
        self._require(audit.after_restart(daemon.rpc, self._clients, self._settled_id))
        self._settled_id = min(stored.live, default=len(stored.leases) + 1) - 1
        self._unconfirmed = _actions(stored.live.values())

    def finish(self):
        """What was under way must end by itself. Then all is cancelled, and nothing may be left."""
        daemon = self._daemon
        self._upsets.end_all()
        with inspect_state(daemon.folder / "haizea.db") as connection:
            live = Store(connection).load
            wait_until(lambda: not self._unconfirmed & _actions(live()), "the actions to be repeated")
            for client in self._clients:
                with daemon.proxy(daemon.url_of(client.name)) as rpc:
                    client.retry(rpc)
                    for lease in rpc.get_leases({"owner": client.name, "keys": ["id"]}):
                        client.send(rpc, client.cancellation(lease["id"]))
            wait_until(lambda: not live() and self._hosts_are_empty(), "the VMs to be stopped")
        self._require(audit.after_restart(daemon.rpc, self._clients, 0))
        usage = daemon.rpc.get_usage({"by": "total"})
        daemon.kill()
        leases, report = self._audit_store().leases, self._hosts.report()
        self._require(billing.for_each_owner(usage, leases, report.guests) if self._timed else ())
        runs = [run for guest in report.guests for run in guest.runs if run.began]
        self._counts["runs"], self._counts["seconds run"] = len(runs), round(sum(run.least for run in runs))
        self._counts["seconds billed"] = round(sum(row["node_hours"] for row in usage) * HOUR)
        self._counts["disks kept"] = sum(bool(guest.kept_as) for guest in report.guests)
        self._counts["leases"] = len(leases)
        self._counts["failed"] = sum(lease.state is State.FAIL for lease in leases)
        return sum(
            (client.counts for client in self._clients), self._counts + self._upsets.counts + report.done
        )

    def _hosts_are_empty(self):
        report = self._hosts.report()
        return not report.busy and all(guest.stopped for guest in report.guests)

    def _await_moment(self):
        dice = self._dice
        time.sleep(FIRST_LIFE * (not self._counts["kills"]))
        for _ in range(dice.choice(UPSETS)):
            time.sleep(dice.uniform(0, LONGEST_LIFE / 2))
            self._upsets.cause_one()
        time.sleep(dice.uniform(0, LONGEST_LIFE))
        if dice.random() < 0.5:  # a commit is brief, so few kills would fall near one by chance
            sending = dice.choice(self._clients).sending
            sending.clear()
            sending.wait(PATIENCE)
            time.sleep(dice.uniform(0, 0.004))

    def _audit_store(self):
        self._daemon.configure()  # the file may have been left half-saved
        stored = audit.read_stored(self._daemon.config_path, self._upsets.take_rates())
        self._hosts.note_kill(lease.id for lease in stored.live.values() if lease.unstarted)
        report = self._hosts.report()
        self._require(
            [
                *(fault for client in self._clients for fault in client.faults),
                *audit.after_kill(stored, self._clients, report),
                *billing.for_each_vm(stored.leases, report.guests, self._timed),
                *self._upsets.clock_faults(stored.clock),
                *_ERRORS.findall(self._daemon.log),
            ]
        )
        return stored

    def _require(self, faults):
        if faults := list(faults):
            raise CrashTestError("\n  ".join([f"after {self._counts['kills']} kills:", *faults[:20]]))


def _actions(leases):
    return {(lease.id, lease.serial) for lease in leases if lease.action}
