"""Turns the scheduler's notices into letters for the destinations that want them."""

import logging
from datetime import tzinfo
from typing import Any
from uuid import uuid4

from haizea_rm.daemon.engine.engine import Engine
from haizea_rm.daemon.runtime.alarm import Alarm
from haizea_rm.daemon.services.notices.delivery import Line
from haizea_rm.daemon.services.notices.facts import facts, headline
from haizea_rm.formats.config.notices import Notices
from haizea_rm.model.lease import Lease
from haizea_rm.model.messages.notices import Notice
from haizea_rm.store.database.transactions import StoreError
from haizea_rm.store.tables.pending_notices import Letter

log = logging.getLogger(__name__)


class Postman:
    def __init__(self, engine: Engine, reactor: Any, zone: tzinfo) -> None:
        self._engine = engine
        self._letters = engine.store.letters
        self._reactor = reactor
        self._zone = zone
        self._lines: dict[str, Line] = {}
        self._sweep = Alarm(reactor, self._drop_strays)

    def configure(self, notices: Notices) -> None:
        old, self._lines = self._lines, {}
        for destination in notices.destinations:
            if line := old.pop(destination.name, None):
                line.configure(destination, notices.give_up_after)
            else:
                line = Line(
                    destination, notices.give_up_after, self._letters, self._reactor, self._engine.now
                )
            self._lines[destination.name] = line
        for line in old.values():
            line.close()
        self._sweep.wake_in(0)

    def close(self) -> None:
        self._sweep.close()
        for line in self._lines.values():
            line.close()

    def letters_for(self, notice: Notice, lease: Lease, now: int) -> list[Letter]:
        """The caller stores them before the reactor's next turn, or not at all."""
        lines = [line for line in self._lines.values() if notice in line.destination.events]
        if not lines:
            return []
        notice_id, subject = f"msg_{uuid4().hex}", headline(notice, lease)
        body = facts(notice, lease, now, self._engine.hosts, self._zone)
        letters = []
        for line in lines:
            name, recipients = line.destination.name, line.destination.recipients(lease.request.owner)
            letters += [Letter(name, recipient, notice_id, now, subject, body) for recipient in recipients]
            line.expect(len(recipients))
        return letters

    def _drop_strays(self) -> None:
        try:
            for name in self._letters.destinations() - self._lines.keys():
                dropped = self._letters.trim(name, 0)
                log.warning("%s: dropped %d notices, as it is no longer configured", name, dropped)
        except StoreError:
            self._sweep.back_off()
