"""Turns the scheduler's notices into pending ones for the destinations that want them."""

import logging
from datetime import tzinfo
from typing import Any
from uuid import uuid4

from haizea_rm.daemon.engine.engine import Engine
from haizea_rm.daemon.runtime.alarm import Alarm
from haizea_rm.daemon.services.notices.delivery import DeliveryQueue
from haizea_rm.daemon.services.notices.facts import facts, headline
from haizea_rm.formats.config.notices import Notices
from haizea_rm.model.lease import Lease
from haizea_rm.model.messages.notices import Notice
from haizea_rm.store.database.transactions import StoreError
from haizea_rm.store.tables.pending_notices import PendingNotice

log = logging.getLogger(__name__)


class NoticeDispatcher:
    def __init__(self, engine: Engine, reactor: Any, zone: tzinfo) -> None:
        self._engine = engine
        self._pending_notices = engine.store.pending_notices
        self._reactor = reactor
        self._zone = zone
        self._queues: dict[str, DeliveryQueue] = {}
        self._sweep = Alarm(reactor, self._drop_strays)

    def configure(self, notices: Notices) -> None:
        old, self._queues = self._queues, {}
        for destination in notices.destinations:
            if queue := old.pop(destination.name, None):
                queue.configure(destination, notices.give_up_after)
            else:
                queue = DeliveryQueue(
                    destination, notices.give_up_after, self._pending_notices, self._reactor, self._engine.now
                )
            self._queues[destination.name] = queue
        for queue in old.values():
            queue.close()
        self._sweep.wake_in(0)

    def close(self) -> None:
        self._sweep.close()
        for queue in self._queues.values():
            queue.close()

    def pending_notices_for(self, notice: Notice, lease: Lease, now: int) -> list[PendingNotice]:
        """The caller stores them before the reactor's next turn, or not at all."""
        queues = [queue for queue in self._queues.values() if notice in queue.destination.events]
        if not queues:
            return []
        notice_id, subject = f"msg_{uuid4().hex}", headline(notice, lease)
        body = facts(notice, lease, now, self._engine.hosts, self._zone)
        pending_notices = []
        for queue in queues:
            name, recipients = queue.destination.name, queue.destination.recipients(lease.request.owner)
            pending_notices += [
                PendingNotice(name, recipient, notice_id, now, subject, body) for recipient in recipients
            ]
            queue.expect(len(recipients))
        return pending_notices

    def _drop_strays(self) -> None:
        try:
            for name in self._pending_notices.destinations() - self._queues.keys():
                dropped = self._pending_notices.trim(name, 0)
                log.warning("%s: dropped %d notices, as it is no longer configured", name, dropped)
        except StoreError:
            self._sweep.back_off()
