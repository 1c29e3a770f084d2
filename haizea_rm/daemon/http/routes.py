"""What is served at which address. Pages, feeds and metrics load their libraries when first asked for."""

import json
from collections.abc import Callable
from functools import cached_property
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from haizea_rm.daemon.http.metrics.meters import Meters
from haizea_rm.daemon.http.page_refresh import PageRefresh
from haizea_rm.daemon.http.server import HttpServer, Reply, Request
from haizea_rm.daemon.http.xmlrpc.dispatcher import Dispatcher
from haizea_rm.daemon.http.xmlrpc.legacy import dispatcher_for_1_0
from haizea_rm.daemon.operations.api import Operations
from haizea_rm.daemon.runtime.cooperative import Slicer
from haizea_rm.daemon.services.services import Services
from haizea_rm.store.tables.users import User

if TYPE_CHECKING:
    from haizea_rm.daemon.http.pages.router import Pages


class Routes:
    def __init__(
        self, services: Services, sign_in: Callable[[bytes | None, str], User | None], clock: Any
    ) -> None:
        """Make it before the services start, so that it hears of the stored leases."""
        self._services, engine = services, services.engine
        self._operations = Operations(services, services.config.timezone)
        self._slicer, self._page_refresh, self._meters = Slicer(clock), PageRefresh(clock), Meters()
        engine.observers += self._page_refresh, self._meters
        engine.outbox.on_settled = self._meters.count
        answer = self._meters.timing(Dispatcher(self._operations, clock).answer)
        self.server = server = HttpServer(answer, sign_in, lambda: engine.problem, clock)
        old = self._meters.timing(dispatcher_for_1_0(self._operations, clock).answer)
        server.routes[b"/1.0"] = server.routes[b"/1.0/"] = server.for_calls(old)
        server.routes[b"/metrics"] = server.for_readers(self._metrics)
        server.routes[b"/status.json"] = server.for_readers(self._status)
        server.elsewhere = self._page

    async def _metrics(self, caller: User) -> Reply:
        from haizea_rm.daemon.http.metrics.exposition import Exposition
        from haizea_rm.daemon.http.metrics.leadership import CONTENT_TYPE

        return Reply(HTTPStatus.OK, Exposition(self._services.engine, self._meters).text(), CONTENT_TYPE)

    async def _status(self, caller: User) -> Reply:
        status = await self._slicer.result(self._operations.get_status(caller))
        return Reply(HTTPStatus.OK, f"{json.dumps(status)}\n".encode(), "application/json")

    async def _page(self, request: Request, body: bytes) -> Reply:
        return await self._pages.reply(request, body)

    @cached_property
    def _pages(self) -> "Pages":
        from haizea_rm.daemon.http.pages.router import Pages

        return Pages(self._services, self._operations, self._slicer, self._page_refresh, self.server.sign_in)
