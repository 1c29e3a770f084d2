"""Takes the lead and gives it up, as the election on a PostgreSQL database goes."""

import logging
from collections.abc import Callable
from typing import Any

from twisted.internet.defer import Deferred, DeferredLock

from haizea_rm.daemon.app.leader import Leader
from haizea_rm.daemon.runtime.alarm import Alarm
from haizea_rm.model.settings.database import DatabaseUrl
from haizea_rm.store.database.transactions import AwayError
from haizea_rm.store.election import DEPOSED, Election, Term

log = logging.getLogger(__name__)


class Failover:
    def __init__(
        self,
        url: DatabaseUrl,
        reactor: Any,
        new_leader: Callable[[Term], Leader],
        install: Callable[[Leader | None], None],
        give_up: Callable[[Exception], None],
    ) -> None:
        """`install` starts work in a leader, or stops serving from one."""
        self._election = Election(url)
        self._reactor, self._new_leader, self._install, self._give_up = reactor, new_leader, install, give_up
        self._leader: Leader | None = None
        self._alarm = Alarm(reactor, self._follow)
        self._turn = DeferredLock()  # a leader is closed before the next is opened
        self._closed = False
        self._troubled = False

    def start(self) -> None:
        """On return it leads, if no other daemon does."""
        self._election.start(lambda: self._reactor.callFromThread(self._follow))
        self._follow()

    def trouble(self) -> str:
        """Why the database does not answer, if it does not."""
        return self._election.trouble

    async def close(self) -> None:
        self._closed = True
        self._alarm.close()
        async with self._turn:
            await self._leave()
        self._election.close()

    def _follow(self) -> None:
        self._turn.run(lambda: Deferred.fromCoroutine(self._catch_up()))

    async def _catch_up(self) -> None:
        if self._closed:
            return
        try:
            if self._leader and self._leader.term is not self._election.term:
                log.warning("%s: this one stands by", DEPOSED)
                await self._leave()
            term = self._election.term
            if term and self._leader:
                self._leader.services.engine.store_changed(term.trouble)
            elif term:
                self._leader = self._new_leader(term)
                self._install(self._leader)
                self._alarm.recovered()
                log.info("this daemon leads")
            else:
                self._note_trouble(self._election.trouble)
        except AwayError as error:
            log.error("%s; this daemon cannot lead until it can be", error)
            await self._leave()
            self._alarm.back_off()
        except Exception as error:  # it must not keep the lead from a daemon that could work
            self._give_up(error)

    async def _leave(self) -> None:
        if leader := self._leader:
            self._leader = None
            self._install(None)
            await leader.close()

    def _note_trouble(self, trouble: str) -> None:
        if trouble and not self._troubled:
            log.error("the database cannot be reached, so this daemon could not take over: %s", trouble)
        elif self._troubled and not trouble:
            log.info("the database can be reached again")
        self._troubled = bool(trouble)
